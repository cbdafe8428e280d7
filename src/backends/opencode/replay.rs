//! What a provider wants back with an answer: signatures, encrypted reasoning and tags, each in its place. Pure.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dsh::{Block, Message, ToolCall};

/// Stored with an answer as its `replayState`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Replay {
    /// The model that answered. No other gets any of this.
    #[serde(rename = "opencode")]
    model: String,
    parts: Vec<Part>,
    /// In the form of release 0.1.0, the calls are not among the parts, and only parts with a `native` are listed.
    #[serde(skip_serializing)]
    calls: Option<Vec<Value>>,
}

/// A part of an answer. `native` is what OpenCode got from the provider for it.
#[derive(Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Part {
    /// It has its own text, because a signature covers it and DSH keeps no empty block.
    Reasoning {
        text: String,
        native: Value,
    },
    /// The next `bytes` of the answer's text.
    Text {
        #[serde(default)]
        bytes: usize,
        native: Value,
    },
    Call {
        native: Value,
    },
}

/// What goes back to the provider, with its `native` or null.
pub type Restored<'a> = (Content<'a>, Value);

#[derive(Debug, PartialEq)]
pub enum Content<'a> {
    Reasoning(String),
    Text(String),
    Call(&'a ToolCall),
}

impl Part {
    pub fn native(&mut self) -> &mut Value {
        let (Self::Reasoning { native, .. } | Self::Text { native, .. } | Self::Call { native }) =
            self;
        native
    }
}

impl Replay {
    /// `None` if the answer's blocks say it all.
    pub fn new(model: &str, mut parts: Vec<Part>) -> Option<Self> {
        let is_needed = parts.iter_mut().any(|part| part.native().is_object());
        is_needed.then(|| Self {
            model: model.into(),
            parts,
            calls: None,
        })
    }

    /// The answer as `model` gets it back.
    pub fn restore<'a>(answer: &'a Message, model: &str) -> Vec<Restored<'a>> {
        let replay = Self::deserialize(&answer.replay)
            .ok()
            .filter(|replay| replay.model == model)
            .unwrap_or_default();
        replay
            .in_order(answer)
            .unwrap_or_else(|| replay.by_kind(answer))
    }

    /// `None` unless the parts account for all of the answer's text and calls.
    fn in_order<'a>(&self, answer: &'a Message) -> Option<Vec<Restored<'a>>> {
        if self.calls.is_some() || self.parts.is_empty() {
            return None;
        }
        let texts = answer.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let text: String = texts.collect();
        let mut rest = text.as_str();
        let mut calls = answer.calls();
        let mut restored = Vec::new();
        for part in &self.parts {
            restored.push(match part {
                Part::Reasoning { text, native } => {
                    (Content::Reasoning(text.clone()), native.clone())
                }
                Part::Text { bytes, native } => {
                    let (own, after) = rest.split_at_checked(*bytes)?;
                    rest = after;
                    (Content::Text(own.into()), native.clone())
                }
                Part::Call { native } => (Content::Call(calls.next()?), native.clone()),
            });
        }
        (rest.is_empty() && calls.next().is_none()).then_some(restored)
    }

    /// The stored reasoning, and then the answer's blocks, each with the next `native` of its kind.
    fn by_kind(self, answer: &Message) -> Vec<Restored<'_>> {
        let mut restored = Vec::new();
        let mut texts = Vec::new();
        let mut calls = self.calls.unwrap_or_default();
        for part in self.parts {
            match part {
                Part::Reasoning { text, native } => {
                    restored.push((Content::Reasoning(text), native))
                }
                Part::Text { native, .. } => texts.push(native),
                Part::Call { native } => calls.push(native),
            }
        }
        let has_reasoning = !restored.is_empty();
        let mut texts = texts.into_iter();
        let mut calls = calls.into_iter();
        for block in &answer.blocks {
            let (content, native) = match block {
                Block::Reasoning(text) if !has_reasoning => {
                    (Content::Reasoning(text.clone()), None)
                }
                Block::Text(text) => (Content::Text(text.clone()), texts.next()),
                Block::ToolCall(call) => (Content::Call(call), calls.next()),
                _ => continue,
            };
            restored.push((content, native.unwrap_or_default()));
        }
        restored
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each restored part as its text or id, and its `native.n`.
    fn restored(replay: Value, model: &str) -> Vec<String> {
        let call =
            |id: &str| json!({"type": "tool-call", "id": id, "name": "look", "arguments": "{}"});
        let answer = Message::from(json!({
            "role": "assistant",
            "content": [{"type": "reasoning", "text": "shown"}, {"type": "text", "text": "aé"}, call("c1"), call("c2")],
            "source": {"replayState": {"response": replay}},
        }));
        let describe = |(content, native): Restored| match content {
            Content::Reasoning(text) | Content::Text(text) => format!("{text} {}", native["n"]),
            Content::Call(call) => format!("{} {}", call.id, native["n"]),
        };
        Replay::restore(&answer, model)
            .into_iter()
            .map(describe)
            .collect()
    }

    fn interleaved(last_text_bytes: usize) -> Value {
        let native = |n: u8| json!({ "n": n });
        let reasoning = |text: &str, n| Part::Reasoning {
            text: text.into(),
            native: native(n),
        };
        let text = |bytes, n| Part::Text {
            bytes,
            native: native(n),
        };
        let call = |n| Part::Call { native: native(n) };
        let parts = vec![
            reasoning("r", 1),
            text(1, 2),
            call(3),
            reasoning("", 4),
            text(last_text_bytes, 5),
            call(6),
        ];
        json!(Replay::new("p/m", parts))
    }

    #[test]
    fn parts_go_back_in_their_own_order() {
        assert_eq!(
            restored(interleaved(2), "p/m"),
            ["r 1", "a 2", "c1 3", " 4", "é 5", "c2 6"]
        );
    }

    #[test]
    fn an_answer_that_has_changed_keeps_all_its_content() {
        for bytes in [0, 1, 9] {
            assert_eq!(
                restored(interleaved(bytes), "p/m"),
                ["r 1", " 4", "aé 2", "c1 3", "c2 6"]
            );
        }
    }

    #[test]
    fn another_model_gets_the_blocks_alone() {
        assert_eq!(
            restored(interleaved(2), "p/other"),
            ["shown null", "aé null", "c1 null", "c2 null"]
        );
    }

    #[test]
    fn the_form_of_the_first_release_is_read() {
        let stored = json!({
            "opencode": "p/m",
            "parts": [{"type": "reasoning", "text": "r", "native": {"n": 1}}, {"type": "text", "native": {"n": 2}}],
            "calls": [null, {"n": 3}],
        });
        assert_eq!(restored(stored, "p/m"), ["r 1", "aé 2", "c1 null", "c2 3"]);
    }
}
