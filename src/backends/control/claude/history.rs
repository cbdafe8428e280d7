//! DSH's messages as the turns of the Anthropic API. Pure.

use std::time::SystemTime;

use serde_json::{Value, json};
use uuid::Uuid;

use super::content;
use crate::{
    adapter::Step,
    backends::control::response::Response,
    seam::{Block, Message, Role, ToolResult, json::Lenient},
};

/// Marks a `replayState` as this driver's.
const REPLAY_KEY: &str = "claudeCode";
/// The CLI takes a text block of just these words for its own, and drops the answer. In two blocks, they pass.
const PLACEHOLDER: &str = "(no content)";

/// What a rebuild needs beyond the visible answer: the API takes thinking back only with its signature.
pub fn replay_state(response: &Response) -> Option<Value> {
    (!response.thinking.is_empty())
        .then(|| json!({ REPLAY_KEY: { "model": response.model, "thinking": response.thinking } }))
}

/// The whole history as real turns. Only the last frame, which is the user's, asks the model.
pub fn frames(step: &Step) -> Vec<Value> {
    let (mut frames, mut pending) = (Vec::new(), Vec::new());
    for message in &step.request.messages {
        if message.role == Role::User {
            pending.extend(message.blocks.iter().filter_map(|block| match block {
                Block::ToolResult(result) => Some(tool_result(result)),
                other => content::plain(other),
            }));
        } else {
            let mut frame = content::user_frame(std::mem::take(&mut pending));
            frame["shouldQuery"] = false.into();
            frames.push(frame);
            frames.push(assistant_frame(message, step));
        }
    }
    frames.push(content::user_frame(pending));
    frames
}

/// Takes the start of a long history out of `frames`, as a transcript for `--resume`.
///
/// Each frame on stdin costs the CLI time in proportion to the history before it, while a transcript loads in one go.
/// It has to end in a plain answer, or the CLI adds filler messages. Prompt images stay on stdin, where the CLI fits
/// them to the API's size limit.
pub fn take_transcript(frames: &mut Vec<Value>) -> Option<String> {
    /// Below this, feeding a spare is quicker than starting a process.
    const MIN_FRAMES: usize = 150;
    let holds = |frame: &Value, kind| {
        frame["message"]["content"]
            .items()
            .iter()
            .any(|block| block["type"] == kind)
    };
    let without_images = frames
        .iter()
        .take_while(|frame| !holds(frame, "image"))
        .count();
    let last = frames[..without_images]
        .iter()
        .rposition(|frame| frame["type"] == "assistant" && !holds(frame, "tool_use"));
    let last = last.filter(|&last| last >= MIN_FRAMES)?;
    let (session, now) = (
        Uuid::new_v4().to_string(),
        humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
    );
    let mut parent = None;
    let rows = frames.drain(..=last).map(|mut frame| {
        let uuid = Uuid::new_v4().to_string();
        let mut row =
            json!({ "type": frame["type"], "uuid": uuid, "sessionId": session, "timestamp": now });
        (row["parentUuid"], row["message"]) =
            (parent.replace(uuid).into(), frame["message"].take());
        format!("{row}\n")
    });
    Some(rows.collect())
}

fn tool_result(result: &ToolResult) -> Value {
    let content: Vec<_> = result.content.iter().filter_map(content::plain).collect();
    let mut block =
        json!({ "type": "tool_result", "tool_use_id": result.call_id, "content": content });
    if result.is_error {
        // The form that the CLI gives a live error, so that a rebuild keeps the prompt cache.
        block["content"] = result.text().into();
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

fn assistant_frame(message: &Message, step: &Step) -> Value {
    let replay = &message.replay[REPLAY_KEY];
    let visible = message.blocks.iter().filter_map(|block| match block {
        Block::Text(text) => Some(content::text(text)),
        Block::ToolCall(call) => {
            Some(json!({ "type": "tool_use", "id": call.id, "name": step.alias(&call.name), "input": call.input() }))
        }
        _ => None,
    });
    let mut blocks = Vec::new();
    // One round more, for thinking that ends the answer.
    for (at, block) in visible.map(Some).chain([None]).enumerate() {
        let thinking = replay["thinking"].items().iter();
        let before = thinking.filter(|signed| signed["at"] == at);
        blocks.extend(before.map(|signed| signed["block"].clone()));
        match block.as_ref().and_then(|block| block["text"].as_str()) {
            // The API refuses a blank text block, and the CLI drops one from a live answer.
            Some(text) if text.trim().is_empty() => {}
            Some(PLACEHOLDER) => {
                let halves: [&str; 2] = PLACEHOLDER.split_at(PLACEHOLDER.len() / 2).into();
                blocks.extend(halves.map(content::text));
            }
            _ => blocks.extend(block),
        }
    }
    // The CLI drops thinking that another model signed, and tells so by this label.
    let model = replay["model"]
        .as_str()
        .or(step.model.stands_for.as_deref())
        .unwrap_or(&step.model.id);
    let uuid = Uuid::new_v4();
    let message = json!({ "id": format!("msg_{}", uuid.simple()), "type": "message", "role": "assistant", "model": model, "content": blocks });
    json!({ "type": "assistant", "message": message, "parent_tool_use_id": null, "uuid": uuid.to_string() })
}
