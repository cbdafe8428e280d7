//! DSH's messages as the transcript that `session.resume` reads. Pure.

use std::{borrow::Cow, sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    frames::ReasoningBlocks,
    masks::Masked,
    reply::{Words, result_text},
    requests::{Binary, Prompt},
};
use crate::{
    driver::Step,
    dsh::{Block, Message, Role, tool_results},
    json,
};

/// A `replayState`. Its one key marks it as this driver's.
#[derive(Serialize, Deserialize)]
struct Stored {
    copilot: Replay,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Replay {
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<ReasoningBlocks>,
    /// Of the results before this answer.
    #[serde(skip_serializing_if = "Masked::is_empty")]
    pub masked: Masked,
}

impl Replay {
    pub fn into_state(self) -> Option<Value> {
        (self.reasoning.is_some() || !self.masked.is_empty())
            .then(|| json!(Stored { copilot: self }))
    }

    fn of(answer: &Message) -> Self {
        Stored::deserialize(&answer.replay).map_or_default(|stored| stored.copilot)
    }
}

pub struct History<'a> {
    /// `None` for a conversation that has just begun.
    pub transcript: Option<String>,
    /// What is left to send. A user's prompt in the transcript would be billed as the agent's.
    pub prompts: Vec<Prompt<'a>>,
    /// Of the last results.
    pub masked: Masked,
}

impl<'a> History<'a> {
    /// `version` is the CLI's, and `recent` what it has masked lately.
    pub fn of(step: &'a Step, session_id: &str, version: &str, recent: &Masked) -> Self {
        let mut rows = Rows::new(session_id, version);
        let mut history = Self {
            transcript: None,
            prompts: Vec::new(),
            masked: Masked::new(),
        };
        for round in step
            .request
            .messages
            .split_inclusive(|message| message.role == Role::Assistant)
        {
            let (answer, reply) = match round.split_last() {
                Some((last, before)) if last.role == Role::Assistant => (Some(last), before),
                _ => (None, round),
            };
            let replay = answer.map_or_default(|answer| Replay::of(answer));
            let masked = rows.add_results(reply, [&replay.masked, recent]);
            let words = Words::of(reply, &masked);
            if answer.is_none() && !words.is_agents {
                history.prompts = words.prompts;
            } else {
                for Prompt {
                    prompt,
                    attachments,
                } in words.prompts
                {
                    rows.add(
                        "user.message",
                        UserRow {
                            content: prompt,
                            attachments,
                        },
                    );
                }
            }
            match answer {
                Some(answer) => rows.add("assistant.message", AnswerRow::new(answer, replay, step)),
                None => history.masked = masked,
            }
        }
        history.transcript = (rows.count > 1).then_some(rows.text);
        history
    }
}

struct Rows {
    text: String,
    count: usize,
    last_id: Option<String>,
    timestamp: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a, T> {
    #[serde(rename = "type")]
    kind: &'a str,
    data: T,
    id: &'a str,
    timestamp: &'a str,
    parent_id: Option<&'a str>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct StartRow<'a> {
    session_id: &'a str,
    version: u8,
    producer: &'static str,
    copilot_version: &'a str,
    start_time: &'a str,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct UserRow<'a> {
    content: String,
    attachments: Vec<Binary<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AnswerRow<'a> {
    message_id: String,
    content: String,
    tool_requests: Vec<CallRow<'a>>,
    model: &'a str,
    /// The CLI sends reasoning back only to the provider that wrote it.
    provider_id: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_blocks: Option<ReasoningBlocks>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct CallRow<'a> {
    tool_call_id: &'a str,
    name: Cow<'a, str>,
    arguments: Value,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ResultRow<'a> {
    tool_call_id: &'a str,
    success: bool,
    result: Content<'a>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Content<'a> {
    content: String,
    binary_results_for_llm: Vec<Binary<'a>>,
}

impl Rows {
    fn new(session_id: &str, copilot_version: &str) -> Self {
        let start_time = &humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut rows = Self {
            text: String::new(),
            count: 0,
            last_id: None,
            timestamp: start_time.clone(),
        };
        rows.add(
            "session.start",
            StartRow {
                session_id,
                version: 1,
                producer: env!("CARGO_PKG_NAME"),
                copilot_version,
                start_time,
            },
        );
        rows
    }

    fn add(&mut self, kind: &str, data: impl Serialize) {
        let id = Uuid::new_v4().to_string();
        let row = Row {
            kind,
            data,
            id: &id,
            timestamp: &self.timestamp,
            parent_id: self.last_id.as_deref(),
        };
        self.text += &json::line(&row).unwrap_or_default();
        self.last_id = Some(id);
        self.count += 1;
    }

    /// Each as the model saw it, if one of `known` says. Returns those that were masked.
    fn add_results(&mut self, messages: &[Arc<Message>], known: [&Masked; 2]) -> Masked {
        let mut masked = Masked::new();
        for result in tool_results(messages) {
            let mut content = result_text(result);
            let mut masks = known.iter().filter_map(|known| known.get(&result.call_id));
            if let Some(mask) = masks.find(|mask| mask.is_of(&content)) {
                content.clone_from(&mask.shown);
                masked.insert(result.call_id.clone(), mask.clone());
            }
            let binary_results_for_llm = result.images().map(Binary::in_result).collect();
            let row = ResultRow {
                tool_call_id: &result.call_id,
                success: true,
                result: Content {
                    content,
                    binary_results_for_llm,
                },
            };
            self.add("tool.execution_complete", row);
        }
        masked
    }
}

impl<'a> AnswerRow<'a> {
    fn new(answer: &'a Message, replay: Replay, step: &'a Step) -> Self {
        let mut reasoning = replay.reasoning.filter(|_| replay.model == step.model.id);
        // A call may have been given another id since.
        let ordered = reasoning
            .iter_mut()
            .flat_map(|reasoning| &mut reasoning.ordered_blocks)
            .flatten();
        for (block, call) in ordered
            .filter(|block| block["type"] == "tool_use")
            .zip(answer.calls())
        {
            block["id"] = call.id.as_str().into();
        }
        let calls = answer.calls().map(|call| CallRow {
            tool_call_id: &call.id,
            name: step.alias(&call.name),
            arguments: call.input(),
        });
        Self {
            message_id: Uuid::new_v4().to_string(),
            content: answer.blocks.iter().filter_map(Block::as_text).collect(),
            tool_requests: calls.collect(),
            model: &step.model.id,
            provider_id: "copilot",
            reasoning_blocks: reasoning,
        }
    }
}
