//! DSH's messages as the turns of the Anthropic API. Pure.

use std::sync::Arc;

use serde_json::{Value, json};

use super::content;
use crate::{
    adapter::Step,
    backends::control::response::Response,
    seam::{Block, Message, ToolResult, json::Lenient},
    tools::NameRules,
};

/// Marks a `replayState` as this driver's.
const REPLAY_KEY: &str = "claudeCode";

/// What a rebuild needs beyond the visible answer: the API takes thinking back only with its signature.
pub fn replay_state(response: &Response) -> Option<Value> {
    (!response.thinking.is_empty())
        .then(|| json!({ REPLAY_KEY: { "model": response.model, "thinking": response.thinking } }))
}

pub fn user_content(messages: &[Arc<Message>]) -> Vec<Value> {
    let blocks = messages.iter().flat_map(|message| &message.blocks).filter_map(|block| match block {
        Block::ToolResult(result) => Some(tool_result(result)),
        other => content::plain(other),
    });
    blocks.collect()
}

fn tool_result(result: &ToolResult) -> Value {
    let content: Vec<_> = result.content.iter().filter_map(content::plain).collect();
    let mut block =
        json!({ "type": "tool_result", "tool_use_id": NameRules::PLAIN.alias(&result.call_id), "content": content });
    if result.is_error {
        // The form that the CLI gives a live error, so that a rebuild keeps the prompt cache.
        if result.images().next().is_none() {
            block["content"] = result.text().into();
        }
        block["is_error"] = true.into();
    }
    block
}

/// Whether the CLI's echo of a result says exactly what the host's result does.
pub fn echoes(echo: &Value, result: &ToolResult) -> bool {
    echo["tool_use_id"] == result.call_id
        && echo["content"] == tool_result(result)["content"]
        && (echo["is_error"] == true) == result.is_error
}

/// A past answer, or `None` if the API would take nothing of it.
pub fn assistant_frame(message: &Message, step: &Step) -> Option<Value> {
    let replay = &message.replay[REPLAY_KEY];
    let visible = message.blocks.iter().filter_map(|block| match block {
        Block::Text(text) => Some(content::text(text)),
        Block::ToolCall(call) => {
            Some(json!({ "type": "tool_use", "id": NameRules::PLAIN.alias(&call.id), "name": step.alias(&call.name), "input": call.input() }))
        }
        _ => None,
    });
    let mut blocks = Vec::new();
    for (at, block) in visible.enumerate() {
        blocks.extend(
            replay["thinking"].items().iter().filter(|signed| signed["at"] == at).map(|signed| signed["block"].clone()),
        );
        blocks.push(block);
    }
    // The CLI drops thinking that another model signed, and tells so by this label.
    let model = replay["model"].as_str().or(step.model.extra.as_str()).unwrap_or(&step.model.id);
    let uuid = uuid::Uuid::new_v4();
    (!blocks.is_empty()).then(|| {
        let message = json!({ "id": format!("msg_{}", uuid.simple()), "type": "message", "role": "assistant", "model": model, "content": blocks });
        json!({ "type": "assistant", "message": message, "parent_tool_use_id": null, "uuid": uuid.to_string() })
    })
}
