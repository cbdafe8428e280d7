//! DSH's messages as the turns of the Anthropic API. Pure.

use std::time::SystemTime;

use serde_json::{Value, json};
use uuid::Uuid;

use super::content;
use crate::{
    adapter::Step,
    backends::control::response::Response,
    seam::{Block, Message, Role, ToolResult, json::Lenient},
    tools::NameRules,
};

/// Marks a `replayState` as this driver's.
const REPLAY_KEY: &str = "claudeCode";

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
        } else if let Some(answer) = assistant_frame(message, step) {
            if !pending.is_empty() {
                let mut frame = content::user_frame(std::mem::take(&mut pending));
                frame["shouldQuery"] = false.into();
                frames.push(frame);
            }
            frames.push(answer);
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
    let mut block = json!({ "type": "tool_result", "tool_use_id": NameRules::PLAIN.alias(&result.call_id), "content": content });
    if result.is_error {
        // The form that the CLI gives a live error, so that a rebuild keeps the prompt cache.
        if result.images().next().is_none() {
            // The API refuses an error that says nothing.
            block["content"] = Some(result.text())
                .filter(|text| !text.trim().is_empty())
                .unwrap_or_else(|| "The tool call failed.".into())
                .into();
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
fn assistant_frame(message: &Message, step: &Step) -> Option<Value> {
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
            replay["thinking"]
                .items()
                .iter()
                .filter(|signed| signed["at"] == at)
                .map(|signed| signed["block"].clone()),
        );
        // The API refuses a blank text block, and the CLI drops one from a live answer.
        blocks.extend(Some(block).filter(|block| {
            block["text"]
                .as_str()
                .is_none_or(|text| !text.trim().is_empty())
        }));
    }
    // The CLI drops thinking that another model signed, and tells so by this label.
    let model = replay["model"]
        .as_str()
        .or(step.model.extra.as_str())
        .unwrap_or(&step.model.id);
    let uuid = Uuid::new_v4();
    (!blocks.is_empty()).then(|| {
        let message = json!({ "id": format!("msg_{}", uuid.simple()), "type": "message", "role": "assistant", "model": model, "content": blocks });
        json!({ "type": "assistant", "message": message, "parent_tool_use_id": null, "uuid": uuid.to_string() })
    })
}
