//! DSH's messages as OpenCode takes them: imported turns for a step, or the parts of one prompt for a chat. Pure.

use std::{collections::HashMap, slice, sync::Arc};

use serde_json::{Value, json};

use super::AGENT;
use crate::{
    adapter::Step,
    seam::{Block, Message, Role, ToolCall, ToolResult, json::Lenient, tool_results},
    tools::{
        NameRules, fence,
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
pub fn host(step: &Step, is_fenced: bool) -> Value {
    let request = &step.request;
    let mut options = json!({});
    if let Some(limit) = step.max_tokens() {
        options["maxTokens"] = limit
            .min(step.model.extra["output"].as_u64().unwrap_or(limit))
            .into();
    }
    if let Some(temperature) = request.options.temperature {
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
        .map(|result| NameRules::PLAIN.alias(&result.call_id));
    json!({ "system": request.system, "tools": Vec::from_iter(tools), "failed": Vec::from_iter(failed), "options": options })
}

/// The messages to import. OpenCode keeps a result inside its call; one that answers no call becomes text.
pub fn import(messages: &[Arc<Message>], step: &Step) -> Vec<Value> {
    let mut turns = Vec::new();
    let mut answered = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        if message.role == Role::Assistant {
            let rest = &messages[at + 1..];
            let reply = &rest[..rest
                .iter()
                .take_while(|next| next.role == Role::User)
                .count()];
            let results = tool_results(reply)
                .map(|result| (result.call_id.as_str(), result))
                .collect();
            answered = message.calls().map(|call| &call.id).collect();
            turns.push(assistant(message, &results, step));
            continue;
        }
        let is_placed = |block: &&Block| matches!(block, Block::ToolResult(result) if answered.contains(&&result.call_id));
        let first = turns.len();
        // A turn is one text and then its images.
        for part in message
            .blocks
            .iter()
            .filter(|block| !is_placed(block))
            .flat_map(block_parts)
        {
            match part {
                Part::Text(text) => turns.push(user(text)),
                Part::Image(image) => {
                    if turns.len() == first {
                        turns.push(user(String::new()));
                    }
                    if let Some(Value::Array(files)) =
                        turns.last_mut().and_then(|turn| turn.get_mut("files"))
                    {
                        files.push(
                            json!({ "data": image.base64, "mime": image.media_type, "source": { "type": "inline" } }),
                        );
                    }
                }
            }
        }
    }
    numbered(turns)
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
        user("Test.".into()),
        assistant_turn(model, vec![tool(&call, "tool", None)]),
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

fn user(text: String) -> Value {
    let mut turn = json!({ "type": "user", "time": { "created": 1 }, "files": [] });
    turn["text"] = text.into();
    turn
}

/// Providers sign or encrypt reasoning, and tag texts and calls. An answer of this same model gets all that back.
fn assistant(message: &Message, results: &HashMap<&str, &ToolResult>, step: &Step) -> Value {
    let is_own = message.replay["opencode"] == step.model.id.as_str();
    let replay = if is_own {
        &message.replay
    } else {
        &Value::Null
    };
    let signed = |kind: &'static str| {
        replay["parts"]
            .items()
            .iter()
            .filter(move |part| part["type"] == kind)
    };
    let mut content: Vec<_> = signed("reasoning").cloned().collect();
    let has_signed_reasoning = !content.is_empty();
    let (mut texts, mut calls) = (
        signed("text").map(|part| &part["native"]),
        replay["calls"].items().iter(),
    );
    for block in &message.blocks {
        let (mut item, native) = match block {
            Block::Reasoning(text) if !has_signed_reasoning => {
                (json!({ "type": "reasoning", "text": text }), None)
            }
            Block::Text(text) => (json!({ "type": "text", "text": text }), texts.next()),
            Block::ToolCall(call) => (
                tool(
                    call,
                    &step.alias(&call.name),
                    results.get(call.id.as_str()).copied(),
                ),
                calls.next(),
            ),
            _ => continue,
        };
        if let Some(native) = native.filter(|native| native.is_object()) {
            item["native"] = native.clone();
        }
        content.push(item);
    }
    assistant_turn(
        json!({ "providerID": step.model.extra["provider"], "id": step.model.extra["id"] }),
        content,
    )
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

fn tool(call: &ToolCall, name: &str, result: Option<&ToolResult>) -> Value {
    let text = result.map_or_else(|| "[This call has no result.]".into(), ToolResult::text);
    let images = result.into_iter().flat_map(ToolResult::images);
    let mut content: Vec<_> = images
        .map(|image| json!({ "type": "file", "uri": image.data_url(), "mime": image.media_type }))
        .collect();
    if !text.is_empty() || content.is_empty() {
        content.insert(0, json!({ "type": "text", "text": text }));
    }
    let mut item = json!({ "type": "tool", "id": NameRules::PLAIN.alias(&call.id), "name": name, "time": { "created": 1 } });
    item["state"] = json!({ "status": "completed", "input": call.input() });
    item["state"]["content"] = content.into();
    item
}
