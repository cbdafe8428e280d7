//! DSH's messages as items of the Responses API. Pure.
//!
//! Codex keeps the ids that it is given and makes up the rest. So a rebuilt thread repeats the items of the one that it
//! replaces: the user's get ids that follow from their place, and the others get back those in `replayState`.

use std::borrow::Cow;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    frames::Reasoning,
    replay::{Ids, Kind, Labels, Replay, Stored},
};
use crate::{
    driver::Step,
    dsh::{Block, Message, Role, ToolResult},
};

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum InputItem<'a> {
    Message {
        #[serde(flatten)]
        labels: Labels,
        role: &'static str,
        content: Vec<Content<'a>>,
    },
    Reasoning(Reasoning),
    FunctionCall {
        #[serde(flatten)]
        labels: Labels,
        call_id: &'a str,
        name: Cow<'a, str>,
        arguments: &'a str,
    },
    FunctionCallOutput {
        id: String,
        call_id: &'a str,
        output: Output<'a>,
    },
}

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content<'a> {
    InputText { text: Cow<'a, str> },
    InputImage { image_url: String },
    OutputText { text: &'a str },
}

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Output<'a> {
    Text(String),
    Parts(Vec<Content<'a>>),
}

/// The answer to an `item/tool/call`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    pub content_items: Vec<ResultContent>,
    pub success: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum ResultContent {
    InputText { text: String },
    InputImage { image_url: String },
}

/// The messages from `start` on. `ids` gains the stored ids that are used.
pub fn history<'a>(step: &'a Step, start: usize, ids: &mut Ids) -> Vec<InputItem<'a>> {
    let messages = &step.request.messages[start..];
    let mut builder = Builder { step, ids };
    let mut items = Vec::new();
    let mut at = start;
    for turn in messages.split_inclusive(|message| message.role == Role::Assistant) {
        // The ids that Codex gave results are stored with the answer after them.
        let mut replay = turn
            .last()
            .map(|answer| Replay::read(&answer.replay))
            .unwrap_or_default();
        for message in turn {
            match &message.blocks[..] {
                _ if message.role == Role::Assistant => {
                    items.extend(builder.answer(at, message, std::mem::take(&mut replay)));
                }
                [Block::ToolResult(result)] => {
                    let stored = replay.result_ids.remove(&result.call_id);
                    items.push(output(builder.id(Kind::Output, stored, at, 0), result));
                }
                _ => items.extend(words(step, at, message)),
            }
            at += 1;
        }
    }
    items
}

/// The user's words in the messages from `start` on.
pub fn words_from(step: &Step, start: usize) -> Vec<InputItem<'_>> {
    let messages = step.request.messages.iter().enumerate().skip(start);
    messages
        .filter_map(|(at, message)| words(step, at, message))
        .collect()
}

/// Codex turns this into what [`output`] gives.
pub fn call_result(result: &ToolResult) -> CallResult {
    let text = ResultContent::InputText {
        text: result.marked_text(),
    };
    let images = result.images().map(|image| ResultContent::InputImage {
        image_url: image.data_url(),
    });
    CallResult {
        content_items: [text].into_iter().chain(images).collect(),
        success: !result.is_error,
    }
}

fn output(id: String, result: &ToolResult) -> InputItem<'_> {
    let text = result.marked_text();
    let output = if result.images().next().is_none() {
        Output::Text(text)
    } else {
        let text = (!text.is_empty()).then(|| Content::InputText { text: text.into() });
        let images = result.images().map(|image| Content::InputImage {
            image_url: image.data_url(),
        });
        Output::Parts(text.into_iter().chain(images).collect())
    };
    InputItem::FunctionCallOutput {
        id,
        call_id: &result.call_id,
        output,
    }
}

fn words<'a>(step: &Step, at: usize, message: &'a Message) -> Option<InputItem<'a>> {
    let content = message.blocks.iter().filter_map(|block| match block {
        Block::Text(text) => Some(Content::InputText { text: text.into() }),
        Block::Image(image) => Some(Content::InputImage {
            image_url: image.data_url(),
        }),
        _ => None,
    });
    let content: Vec<_> = content.collect();
    (!content.is_empty()).then(|| InputItem::Message {
        labels: Labels {
            id: Some(id_of_place(step, Kind::Message, at, 0)),
            ..Labels::default()
        },
        role: "user",
        content,
    })
}

struct Builder<'a, 'b> {
    step: &'a Step,
    ids: &'b mut Ids,
}

impl<'a> Builder<'a, '_> {
    /// A past answer. DSH's blocks give the content; the stored items add reasoning, ids and phases if they still fit.
    fn answer(&mut self, at: usize, message: &'a Message, replay: Replay) -> Vec<InputItem<'a>> {
        let visible = message.blocks.iter().filter_map(|block| match block {
            Block::Text(_) => Some((Kind::Message, block)),
            Block::ToolCall(_) => Some((Kind::Call, block)),
            _ => None,
        });
        let stored_kinds = replay.items.iter().map(Stored::kind);
        // Another model may be unable to decrypt the reasoning, and the API wants a model's ids only together with that.
        let fits = replay.model == self.step.model.id
            && stored_kinds
                .filter(|kind| *kind != Kind::Reasoning)
                .eq(visible.clone().map(|(kind, _)| kind));
        let mut stored = replay.items.into_iter().filter(|_| fits);

        // Reasoning after the last block is left out: the API refuses it with no item to follow.
        let mut items = Vec::new();
        for (kind, block) in visible {
            let mut labels = loop {
                match stored.next() {
                    Some(Stored::Reasoning(mut reasoning)) => {
                        reasoning.id =
                            Some(self.id(Kind::Reasoning, reasoning.id, at, items.len()));
                        items.push(InputItem::Reasoning(reasoning));
                    }
                    Some(Stored::Message(labels) | Stored::FunctionCall(labels)) => break labels,
                    None => break Labels::default(),
                }
            };
            labels.id = Some(self.id(kind, labels.id, at, items.len()));
            match block {
                Block::Text(text) => items.push(InputItem::Message {
                    labels,
                    role: "assistant",
                    content: vec![Content::OutputText { text }],
                }),
                Block::ToolCall(call) => items.push(InputItem::FunctionCall {
                    labels,
                    call_id: &call.id,
                    name: self.step.alias(&call.name),
                    arguments: &call.arguments,
                }),
                _ => {}
            }
        }
        items
    }

    /// The stored id if the API takes it, else one that follows from the item's place.
    fn id(&mut self, kind: Kind, stored: Option<String>, at: usize, part: usize) -> String {
        stored
            .filter(|id| self.ids.claim(kind, id))
            .unwrap_or_else(|| id_of_place(self.step, kind, at, part))
    }
}

/// In the form of Codex's own ids.
fn id_of_place(step: &Step, kind: Kind, at: usize, part: usize) -> String {
    let place = format!("{:?} {at} {part}", step.request.options.session_id);
    let hash = uuid::Uuid::from_u128(xxh3_128(place.as_bytes()));
    format!("{}{hash}", kind.prefix())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::{Value, json};

    use super::*;
    use crate::testing;

    /// A history of one call for each of `stored`, whose answers have these stored items, in release 0.1.0's format.
    fn rebuilt(model: &str, stored: &[Value]) -> Vec<Value> {
        let mut messages = Vec::new();
        for (round, items) in stored.iter().enumerate() {
            let id = format!("c{round}");
            let replay = json!({"response": {"codex": {"model": model, "items": items, "resultIds": {"c0": "fco_0"}}}});
            messages.extend([
                json!({"role": "assistant", "source": {"replayState": replay}, "content": [
                    {"type": "reasoning", "text": "hm"}, {"type": "text", "text": "so"},
                    {"type": "tool-call", "id": id, "name": "read", "arguments": "{oops"},
                ]}),
                json!({"role": "user", "content": [{"type": "tool-result", "toolCallId": id, "isError": true, "content": "no"}]}),
            ]);
        }
        messages.push(json!({"role": "user", "content": "go"}));
        let mut step = Step {
            request: testing::request(json!({ "messages": messages })).into(),
            ..testing::step()
        };
        step.model.id = "model".into();
        let items = history(&step, 0, &mut Ids::default());
        assert_eq!(
            words_from(&step, step.request.messages.len() - 1),
            items[items.len() - 1..],
            "the warm path gives the user's words the same id"
        );
        items.iter().map(|item| json!(item)).collect()
    }

    fn reasoning(id: &str) -> Value {
        json!({"type": "reasoning", "id": id, "summary": [{"type": "summary_text", "text": "hm"}], "encrypted_content": "x"})
    }

    fn stored(reasoning_id: &str, message_id: &str, call_id: &str) -> Value {
        json!([
            reasoning(reasoning_id),
            {"type": "message", "id": message_id, "phase": "commentary"},
            reasoning("rs_2"),
            {"type": "function_call", "id": call_id},
            reasoning("rs_last"),
        ])
    }

    #[test]
    fn stored_items_come_back_in_their_order() {
        let items = rebuilt(
            "model",
            &[stored("rs_1", "msg_1", "fc_1"), Value::from([(); 0])],
        );
        assert_eq!(
            json!(items[..5]),
            json!([
                reasoning("rs_1"),
                {"type": "message", "id": "msg_1", "phase": "commentary", "role": "assistant", "content": [{"type": "output_text", "text": "so"}]},
                reasoning("rs_2"),
                {"type": "function_call", "id": "fc_1", "call_id": "c0", "name": "read", "arguments": "{oops"},
                {"type": "function_call_output", "id": "fco_0", "call_id": "c0", "output": "[The tool call failed.]\nno"},
            ])
        );
    }

    #[test]
    fn stored_items_come_back_only_for_their_model_and_their_answer() {
        let plain = rebuilt("model", &[Value::Null]);
        assert_eq!(plain.len(), 4);
        assert_eq!(rebuilt("other", &[stored("rs_1", "msg_1", "fc_1")]), plain);
        for odd in [json!([reasoning("rs_1"), {"type": "message"}]), json!([7])] {
            assert_eq!(rebuilt("model", &[odd]), plain);
        }
    }

    #[test]
    fn ids_obey_the_api_whatever_is_stored() {
        let long = format!("fc_{}", "x".repeat(62));
        let rounds = [
            stored("rs_1", "msg_1", "fc_1"),
            stored("rs_1", "msg_1", "fc_1"),
            stored("", "fc_2", &long),
            stored("rs_+/=", "7", "call_1"),
        ];
        let items = rebuilt("model", &rounds);
        let mut ids = HashSet::new();
        for item in &items {
            let id = item["id"].as_str().unwrap();
            let prefix = match item["type"].as_str().unwrap() {
                "reasoning" => "rs_",
                "message" => "msg_",
                "function_call" => "fc_",
                _ => "fco_",
            };
            assert!(id.starts_with(prefix) && id.len() <= 64 && !id.contains('+'));
            assert!(ids.insert(id), "{id}");
        }
        assert_eq!(items.len(), 21);
        assert_eq!(rebuilt("model", &rounds[..3])[..15], items[..15]);
    }
}
