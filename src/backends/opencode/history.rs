//! DSH's messages as OpenCode takes them: imported turns for a step, or the parts of one prompt for a chat. Pure.

use std::{collections::HashMap, slice, sync::Arc};

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    AGENT,
    models::About,
    replay::{Content, Replay},
};
use crate::{
    adapter::Step,
    fit::Api,
    seam::{Block, Message, Role, ToolCall, ToolResult, tool_results},
    tools::{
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

fn block_parts(block: &Block) -> Vec<Part<'_>> {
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

/// What `plugin.js` needs to know.
pub fn host(step: &Step, is_fenced: bool, temperature: Option<f64>) -> Value {
    let request = &step.request;
    let about = About::of(&step.model);
    let mut options = json!({});
    if let Some(limit) = step.max_tokens() {
        options["maxTokens"] = limit.min(about.output.unwrap_or(limit)).into();
    }
    if let Some(temperature) = temperature {
        options["temperature"] = temperature.into();
    }
    if is_fenced {
        let system = fence::system_prompt(&request.system, &request.tools, &step.names);
        return json!({ "system": system, "tools": [], "failed": [], "options": options });
    }
    let tools = request
        .tools
        .iter()
        .map(|tool| json!({ "name": step.alias(&tool.name), "description": tool.description, "input": tool.schema() }));
    let failed = tool_results(&request.messages)
        .filter(|result| result.is_error)
        .map(|result| call_id(&result.call_id, &about));
    json!({ "system": request.system, "tools": Vec::from_iter(tools), "failed": Vec::from_iter(failed), "options": options })
}

/// The messages to import. OpenCode keeps a result inside its call.
pub fn import(messages: &[Arc<Message>], step: &Step) -> Vec<Value> {
    let about = About::of(&step.model);
    let results: HashMap<_, _> = tool_results(messages)
        .map(|result| (result.call_id.as_str(), result))
        .collect();
    let mut turns = Vec::new();
    let mut has_calls = false;
    for message in messages {
        if message.role == Role::Assistant {
            has_calls = message.calls().next().is_some();
            turns.push(assistant(message, &results, step, &about));
        } else {
            // Results are text where their calls have become a fence.
            let is_placed = |block: &&Block| has_calls && matches!(block, Block::ToolResult(_));
            let blocks = message.blocks.iter().filter(|block| !is_placed(block));
            turns.extend(user_turns(blocks.flat_map(block_parts)));
        }
    }
    numbered(turns)
}

/// A turn is one text and then its images.
fn user_turns<'a>(parts: impl Iterator<Item = Part<'a>>) -> Vec<Value> {
    let mut turns: Vec<(String, Vec<Value>)> = Vec::new();
    for part in parts {
        match part {
            Part::Text(text) => turns.push((text, Vec::new())),
            Part::Image(image) => {
                let file = json!({ "data": image.base64, "mime": image.media_type, "source": { "type": "inline" } });
                match turns.last_mut() {
                    Some((_, files)) => files.push(file),
                    None => turns.push((String::new(), vec![file])),
                }
            }
        }
    }
    turns
        .into_iter()
        .map(|(text, files)| user(text, files))
        .collect()
}

/// A history with each kind of turn, to see whether an import works.
pub fn sample() -> Vec<Value> {
    let call = ToolCall {
        id: "call".into(),
        name: "tool".into(),
        arguments: String::new(),
    };
    let model = json!({ "providerID": AGENT, "id": AGENT });
    numbered(vec![
        user("Test.".into(), Vec::new()),
        assistant_turn(model, vec![tool(&call, "call", "tool", None)]),
    ])
}

/// Ids are unique over all sessions, and `plugin.js` knows ours by their start.
fn numbered(mut turns: Vec<Value>) -> Vec<Value> {
    let batch = uuid::Uuid::new_v4().simple();
    for (at, turn) in turns.iter_mut().enumerate() {
        turn["id"] = format!("msg_dsh{batch}{at:08}").into();
    }
    turns
}

fn user(text: String, files: Vec<Value>) -> Value {
    let mut turn = json!({ "type": "user", "time": { "created": 1 } });
    turn["text"] = text.into();
    turn["files"] = files.into();
    turn
}

fn assistant(
    message: &Message,
    results: &HashMap<&str, &ToolResult>,
    step: &Step,
    about: &About,
) -> Value {
    let refuses_blank = matches!(about.api(), Api::Anthropic | Api::Unknown);
    let mut items = Vec::new();
    for (content, native) in Replay::restore(message, &step.model.id) {
        let mut item = match content {
            Content::Text(text) if refuses_blank && text.trim().is_empty() => continue,
            Content::Text(text) => json!({ "type": "text", "text": text }),
            Content::Reasoning(text) => json!({ "type": "reasoning", "text": text }),
            Content::Call(call) => {
                let result = results.get(call.id.as_str()).copied();
                tool(
                    call,
                    &call_id(&call.id, about),
                    &step.alias(&call.name),
                    result,
                )
            }
        };
        if native.is_object() {
            item["native"] = native;
        }
        items.push(item);
    }
    assistant_turn(
        json!({ "providerID": about.provider, "id": about.id }),
        items,
    )
}

/// Ids that begin alike would be the same once OpenCode has cut them.
fn call_id(id: &str, about: &About) -> String {
    let is_left_alone = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if about.is_mistral() && !is_left_alone {
        format!("{:09x}", xxh3_64(id.as_bytes()) >> 28)
    } else {
        id.into()
    }
}

fn assistant_turn(model: Value, content: Vec<Value>) -> Value {
    let finish = if content.iter().any(|item| item["type"] == "tool") {
        "tool-calls"
    } else {
        "stop"
    };
    let mut turn = json!({ "type": "assistant", "time": { "created": 1, "completed": 1 }, "agent": AGENT, "model": model, "finish": finish });
    turn["content"] = content.into();
    turn
}

fn tool(call: &ToolCall, id: &str, name: &str, result: Option<&ToolResult>) -> Value {
    let text = result.map(ToolResult::text).unwrap_or_default();
    let images = result.into_iter().flat_map(ToolResult::images);
    let mut content: Vec<_> = images
        .map(|image| json!({ "type": "file", "uri": image.data_url(), "mime": image.media_type }))
        .collect();
    if !text.is_empty() || content.is_empty() {
        content.insert(0, json!({ "type": "text", "text": text }));
    }
    let mut item = json!({ "type": "tool", "id": id, "name": name, "time": { "created": 1 } });
    item["state"] = json!({ "status": "completed", "input": call.input() });
    item["state"]["content"] = content.into();
    item
}
