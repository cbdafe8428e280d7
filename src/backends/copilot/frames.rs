//! What the CLI says by itself. Most of its events tell us nothing, and are passed over.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::plan::Quotas;
use crate::{dsh::Failure, protocols};

pub const TITLE: &str = "Copilot";

/// The params of `session.event`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Addressed<'a> {
    pub session_id: String,
    #[serde(borrow)]
    pub event: Envelope<'a>,
}

#[derive(Deserialize)]
pub struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

pub enum Event {
    Text(Delta),
    Reasoning(Delta),
    Arguments(ArgumentsDelta),
    /// It comes before the messages of its response.
    Usage(Used),
    /// A response can have several.
    Message(Said),
    /// The response is complete.
    Answered,
    Call(Call),
    Result(Outcome),
    /// A model request has failed.
    Refused(Refusal),
    /// The turn has.
    Error(TurnError),
    Compacting,
    Idle,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Delta {
    pub delta_content: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ArgumentsDelta {
    pub tool_call_id: String,
    pub input_delta: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Used {
    pub model: String,
    /// Includes the cached ones.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
    pub finish_reason: Option<String>,
    pub content_filter_triggered: Option<bool>,
    pub quota_snapshots: Option<Quotas>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Said {
    pub content: String,
    #[serde(default)]
    pub tool_requests: Vec<ToolRequest>,
    pub reasoning_text: Option<String>,
    pub reasoning_blocks: Option<ReasoningBlocks>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ToolRequest {
    pub tool_call_id: String,
    pub name: String,
    /// `{}` if the model's could not be read.
    pub arguments: Option<Box<RawValue>>,
}

/// Signed reasoning, in its vendor's own form.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ReasoningBlocks {
    pub provider: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks: Option<Vec<Value>>,
    /// With the text and the calls between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordered_blocks: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub request_id: String,
    pub tool_call_id: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub tool_call_id: String,
    pub result: Option<Shown>,
    pub error: Option<Rejection>,
}

/// In place of a result that has ended the turn.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Rejection {
    /// As the model will see it.
    pub message: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    /// As the model will see it.
    pub content: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    pub status_code: Option<u64>,
    pub failure_kind: Option<String>,
    pub error_code: Option<String>,
    /// JSON: the vendor's error, or a string.
    pub error_message: Option<String>,
    pub quota_snapshots: Option<Quotas>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub error_type: String,
    pub message: String,
    pub status_code: Option<u64>,
}

/// The params of `hooks.invoke`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook<'a> {
    pub session_id: String,
    pub hook_type: String,
    #[serde(borrow)]
    pub input: &'a RawValue,
}

/// The input of the hook `userPromptTransformed`.
#[derive(Deserialize)]
pub struct Submitted {
    pub prompt: String,
}

#[derive(Default, Serialize)]
pub struct HookReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Transformed>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Transformed {
    pub modified_transformed_prompt: String,
}

impl Envelope<'_> {
    pub fn read(&self) -> Result<Option<Event>, Failure> {
        Ok(Some(match self.kind {
            "assistant.message_delta" => Event::Text(self.data()?),
            "assistant.reasoning_delta" => Event::Reasoning(self.data()?),
            "assistant.tool_call_delta" => Event::Arguments(self.data()?),
            "assistant.usage" => Event::Usage(self.data()?),
            "assistant.message" => Event::Message(self.data()?),
            "model.call_final_result" => Event::Answered,
            "external_tool.requested" => Event::Call(self.data()?),
            "tool.execution_complete" => Event::Result(self.data()?),
            "model.call_failure" => Event::Refused(self.data()?),
            "session.error" => Event::Error(self.data()?),
            "session.compaction_start" | "session.truncation" => Event::Compacting,
            "session.idle" => Event::Idle,
            _ => return Ok(None),
        }))
    }

    fn data<T: serde::de::DeserializeOwned>(&self) -> Result<T, Failure> {
        protocols::read(TITLE, self.kind, self.data.unwrap_or(RawValue::NULL).get())
    }
}
