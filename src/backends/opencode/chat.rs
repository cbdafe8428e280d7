//! DSH's messages as text, for a chat or a model that calls tools by fence. Pure.

use std::{slice, sync::Arc};

use crate::{
    driver::Step,
    dsh::{Block, Message},
    fit::{
        fence,
        transcript::{self, Part},
    },
};

/// What the user's side says in these messages, with tool results as text.
pub fn parts(messages: &[Arc<Message>]) -> Vec<Part<'_>> {
    messages
        .iter()
        .flat_map(|message| &message.blocks)
        .flat_map(block_parts)
        .collect()
}

pub fn block_parts(block: &Block) -> Vec<Part<'_>> {
    match block {
        Block::Text(text) => vec![Part::Text(text.clone())],
        Block::Image(image) => vec![Part::Image(image)],
        Block::ToolResult(_) => transcript::render_results(slice::from_ref(block)),
        Block::Reasoning(_) | Block::ToolCall(_) => Vec::new(),
    }
}

/// The history with its calls as fences.
pub fn fenced(step: &Step) -> Vec<Arc<Message>> {
    step.request
        .messages
        .iter()
        .map(|message| fence::as_text(message, &step.names))
        .collect()
}
