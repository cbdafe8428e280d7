//! The user's side between two answers, in the same form for a warm session and for a rebuild. Pure.

use std::sync::Arc;

use super::{
    masks::{self, Masked},
    requests::{Binary, Prompt},
};
use crate::dsh::{Block, Message, ToolResult, tool_results};

pub struct Words<'a> {
    pub prompts: Vec<Prompt<'a>>,
    /// Whether the agent is only going on after its tools, with no word of the user's.
    pub is_agents: bool,
}

impl<'a> Words<'a> {
    /// All of `messages` but their results.
    pub fn of(messages: &'a [Arc<Message>], masked: &Masked) -> Self {
        let is_result = |block: &Block| matches!(block, Block::ToolResult(_));
        let said = messages
            .iter()
            .filter(|message| !message.blocks.iter().any(is_result));
        let is_agents = tool_results(messages).next().is_some()
            && said.clone().all(|message| message.is_injected);
        let mut prompts = Vec::new();
        if !masked.is_empty() {
            add_text(&mut prompts, masks::NOTE, false);
        }
        for message in said {
            for (at, block) in message.blocks.iter().enumerate() {
                // A notification is one message.
                let may_join = at > 0 || is_agents;
                match (block, prompts.last_mut().filter(|_| may_join)) {
                    (Block::Image(image), Some(last)) => {
                        last.attachments.push(Binary::attached(image))
                    }
                    (Block::Image(image), None) => prompts.push(Prompt {
                        prompt: ONLY_IMAGES.into(),
                        attachments: vec![Binary::attached(image)],
                    }),
                    (Block::Text(text), _) => add_text(&mut prompts, text, may_join),
                    _ => {}
                }
            }
        }
        Self { prompts, is_agents }
    }
}

/// The CLI would send an empty text, which Anthropic's API refuses.
const ONLY_IMAGES: &str = "[Image:]";

/// The text that the CLI gets for a result.
pub fn result_text(result: &ToolResult) -> String {
    let mut text = result.marked_text();
    if text.trim().is_empty() && result.images().next().is_some() {
        text += ONLY_IMAGES;
    }
    text
}

fn add_text(prompts: &mut Vec<Prompt>, text: &str, may_join: bool) {
    match prompts
        .last_mut()
        .filter(|last| may_join && last.attachments.is_empty())
    {
        Some(last) => last.prompt.extend(["\n\n", text]),
        None => prompts.push(Prompt {
            prompt: text.into(),
            ..Prompt::default()
        }),
    }
}
