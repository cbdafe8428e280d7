//! The blocks of one message, in words where the target would refuse them as they are.

use std::borrow::Cow;

use super::Api;
use crate::dsh::{Block, ToolCall, ToolResult};

const FAILED: &str = "The tool call failed.";
const REFUSED_IMAGE: &str = "[An image was here. The model's API refused it.]";

/// What may stand in the user's side of a message.
#[derive(Clone, Copy)]
pub struct Content {
    pub api: Api,
    pub images: bool,
}

impl Content {
    /// The blocks as text and images.
    pub fn plain(self, blocks: &[Block]) -> Cow<'_, [Block]> {
        if blocks.iter().all(|block| self.takes(block)) {
            return blocks.into();
        }
        let mut plain = Vec::new();
        for block in blocks {
            self.add(block, &mut plain);
        }
        if plain.is_empty() {
            let blank: String = blocks.iter().filter_map(Block::as_text).collect();
            plain.push(Block::Text(format!("[Only white space: {blank:?}]")));
        }
        plain.into()
    }

    /// `result` as the answer to the call `id`.
    pub fn result<'a>(self, result: &'a ToolResult, id: &str) -> Cow<'a, ToolResult> {
        let is_strict = result.is_error && self.api.is_strict_on_content();
        let content = if is_strict && result.content.iter().all(Block::is_blank) {
            vec![Block::Text(FAILED.into())].into()
        } else {
            self.plain(&result.content)
        };
        let is_image = |block: &Block| matches!(block, Block::Image(_));
        let loses_flag = is_strict && content.iter().any(is_image);
        if matches!(content, Cow::Borrowed(_)) && !loses_flag && result.call_id == id {
            return Cow::Borrowed(result);
        }
        let mut content = content.into_owned();
        if loses_flag {
            content.insert(0, Block::Text(format!("[{FAILED}]")));
        }
        Cow::Owned(ToolResult {
            call_id: id.into(),
            content,
            is_error: result.is_error && !loses_flag,
        })
    }

    fn takes(self, block: &Block) -> bool {
        match block {
            Block::Text(_) => !(self.api.is_strict_on_content() && block.is_blank()),
            Block::Image(_) => self.images,
            _ => false,
        }
    }

    fn add(self, block: &Block, plain: &mut Vec<Block>) {
        match block {
            _ if self.takes(block) => plain.push(block.clone()),
            Block::Text(_) => {}
            Block::Image(_) => plain.push(Block::Text(REFUSED_IMAGE.into())),
            Block::Reasoning(text) => plain.push(Block::Text(format!("[Reasoning: {text}]"))),
            Block::ToolCall(call) => plain.push(call_as_text(call)),
            Block::ToolResult(result) => {
                let outcome = if result.is_error { "Error" } else { "Result" };
                let id = &result.call_id;
                plain.push(Block::Text(format!("[{outcome} of the tool call {id:?}:]")));
                for block in &result.content {
                    self.add(block, plain);
                }
            }
        }
    }
}

pub fn call_as_text(call: &ToolCall) -> Block {
    let ToolCall {
        id,
        name,
        arguments,
    } = call;
    Block::Text(format!(
        "[Record of the tool call {id:?}, to {name:?}, with the arguments: {arguments}]"
    ))
}
