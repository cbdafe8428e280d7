//! DSH's messages as items of the Responses API. Pure.
//!
//! Codex keeps the ids that it is given and makes up the rest. So a rebuilt thread repeats the items of the one that it
//! replaces: the user's get ids that follow from their place, and the others get back those in `replayState`.

use std::collections::HashMap;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::response::Response;
use crate::{
    adapter::Step,
    seam::{Block, Message, Role, ToolResult, json::Lenient},
    tools::NameRules,
};

/// Marks a `replayState` as this driver's.
const REPLAY_KEY: &str = "codex";
/// The API has no flag for a failed call, and Codex drops its own.
const FAILED: &str = "[The tool call failed.]\n";

pub fn replay_state(response: Response, step: &Step) -> Value {
    json!({ REPLAY_KEY: { "model": step.model.id, "items": response.items, "resultIds": response.result_ids } })
}

/// The answers among the first `foreign` messages go without their stored items.
pub fn history(step: &Step, foreign: usize) -> Vec<Value> {
    let messages = &step.request.messages;
    // The id that Codex gave a result is stored with the answer after it.
    let stored = messages
        .iter()
        .filter_map(|message| message.replay[REPLAY_KEY]["resultIds"].as_object());
    let result_ids: HashMap<_, _> = stored
        .flatten()
        .filter_map(|(call, id)| Some((call, id.non_empty()?)))
        .collect();
    let mut items = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        if message.role == Role::Assistant {
            let replay = if at < foreign {
                &Value::Null
            } else {
                &message.replay[REPLAY_KEY]
            };
            items.extend(answer(step, at, message, replay));
            continue;
        }
        for (part, run) in runs(message).enumerate() {
            items.extend(match run {
                [Block::ToolResult(result)] => {
                    let id = result_ids
                        .get(&result.call_id)
                        .cloned()
                        .unwrap_or_else(|| id("fco", step, at, part));
                    Some(output(id, result))
                }
                _ => words(id("msg", step, at, part), run),
            });
        }
    }
    items
}

/// The last `count` messages, less their tool results.
pub fn tail(step: &Step, count: usize) -> Vec<Value> {
    let messages = &step.request.messages;
    let new = messages
        .iter()
        .enumerate()
        .skip(messages.len().saturating_sub(count));
    new.flat_map(|(at, message)| {
        runs(message)
            .enumerate()
            .filter_map(move |(part, run)| words(id("msg", step, at, part), run))
    })
    .collect()
}

/// The answer to an `item/tool/call`, which Codex turns into what [`output`] gives.
pub fn call_result(result: &ToolResult) -> Value {
    let images = result
        .images()
        .map(|image| json!({ "type": "inputImage", "imageUrl": image.data_url() }));
    let content: Vec<_> = [json!({ "type": "inputText", "text": result_text(result) })]
        .into_iter()
        .chain(images)
        .collect();
    json!({ "contentItems": content, "success": !result.is_error })
}

fn output(id: String, result: &ToolResult) -> Value {
    let text = result_text(result);
    let images = result
        .content
        .iter()
        .filter(|block| matches!(block, Block::Image(_)));
    let output = match result.images().next() {
        None => Value::String(text),
        Some(_) => (!text.is_empty())
            .then_some(Block::Text(text))
            .iter()
            .chain(images)
            .filter_map(input)
            .collect(),
    };
    json!({ "type": "function_call_output", "id": id, "call_id": NameRules::PLAIN.alias(&result.call_id), "output": output })
}

fn result_text(result: &ToolResult) -> String {
    if result.is_error {
        format!("{FAILED}{}", result.text())
    } else {
        result.text()
    }
}

/// Each result by itself, and the blocks between results together.
fn runs(message: &Message) -> impl Iterator<Item = &[Block]> {
    let is_result = |block: &Block| matches!(block, Block::ToolResult(_));
    message
        .blocks
        .chunk_by(move |a, b| !is_result(a) && !is_result(b))
}

fn words(id: String, blocks: &[Block]) -> Option<Value> {
    let content: Vec<_> = blocks.iter().filter_map(input).collect();
    (!content.is_empty())
        .then(|| json!({ "type": "message", "id": id, "role": "user", "content": content }))
}

fn input(block: &Block) -> Option<Value> {
    match block {
        Block::Text(text) => Some(json!({ "type": "input_text", "text": text })),
        Block::Image(image) => {
            Some(json!({ "type": "input_image", "image_url": image.data_url() }))
        }
        _ => None,
    }
}

/// A past answer. DSH's blocks give the content; the stored items add reasoning, ids and phases if they still fit.
fn answer(step: &Step, at: usize, message: &Message, replay: &Value) -> Vec<Value> {
    let visible = message.blocks.iter().enumerate().filter_map(|(part, block)| match block {
        Block::Text(text) => Some(json!({
            "type": "message", "id": id("msg", step, at, part), "role": "assistant",
            "content": [{ "type": "output_text", "text": text }],
        })),
        Block::ToolCall(call) => Some(json!({
            "type": "function_call", "id": id("fc", step, at, part), "name": step.alias(&call.name),
            "arguments": call.arguments, "call_id": NameRules::PLAIN.alias(&call.id),
        })),
        _ => None,
    });
    let visible: Vec<_> = visible.collect();
    let is_reasoning = |item: &&Value| item["type"] == "reasoning";
    let kinds = replay["items"]
        .items()
        .iter()
        .filter(|item| !is_reasoning(item))
        .map(|item| &item["type"]);
    // Another model may be unable to decrypt the reasoning, and the API wants a model's ids only together with that.
    if replay["model"] != step.model.id || !kinds.eq(visible.iter().map(|item| &item["type"])) {
        return visible;
    }
    let (mut stored, mut items) = (replay["items"].items().iter(), Vec::new());
    for mut item in visible {
        for kept in stored.by_ref() {
            if is_reasoning(&kept) {
                items.push(kept.clone());
                continue;
            }
            for key in Response::KEPT_FIELDS
                .into_iter()
                .filter(|key| kept[key].is_string())
            {
                item[key] = kept[key].clone();
            }
            break;
        }
        items.push(item);
    }
    items
}

/// In the form of Codex's own ids.
fn id(prefix: &str, step: &Step, at: usize, part: usize) -> String {
    let place = format!("{:?} {at} {part}", step.request.options.session_id);
    format!(
        "{prefix}_{}",
        uuid::Uuid::from_u128(xxh3_128(place.as_bytes()))
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn rebuilt(model: &str, items: Value) -> Vec<Value> {
        let replay = json!({"response": {"codex": {"model": model, "items": items}}});
        let request = testing::request(json!({"messages": [
            {"role": "assistant", "source": {"replayState": replay}, "content": [
                {"type": "reasoning", "text": "hm"}, {"type": "text", "text": "so"},
                {"type": "tool-call", "id": "c", "name": "read", "arguments": "{oops"},
            ]},
            {"role": "user", "content": [{"type": "tool-result", "toolCallId": "c", "isError": true, "content": "no"}, {"type": "text", "text": "go"}]},
        ]}));
        let mut step = Step {
            request: request.into(),
            ..testing::step()
        };
        step.model.id = "model".into();
        let items = history(&step, 0);
        assert_eq!(
            tail(&step, 1),
            items[items.len() - 1..],
            "the warm path gives the user's words the same id"
        );
        items
    }

    #[test]
    fn stored_items_come_back_only_for_their_model_and_their_answer() {
        let reasoning =
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"});
        let stored = json!([reasoning, {"type": "message", "id": "msg_1", "phase": "commentary"}, {"type": "function_call", "id": "fc_1"}, reasoning]);
        let whole = rebuilt("model", stored.clone());
        assert_eq!((whole.len(), &whole[0]), (5, &reasoning));
        assert_eq!(
            json!([
                whole[1]["phase"],
                whole[2]["id"],
                whole[2]["arguments"],
                whole[3]["output"]
            ]),
            json!(["commentary", "fc_1", "{oops", "[The tool call failed.]\nno"])
        );
        let plain = rebuilt("model", Value::Null);
        assert_eq!(plain.len(), 4);
        assert_eq!(rebuilt("other", stored), plain);
        assert_eq!(
            rebuilt("model", json!([reasoning, {"type": "message"}, 7])),
            plain
        );
    }
}
