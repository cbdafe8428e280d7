//! The seven frames of the protocol. A bridge's output is not trusted, so reading is strict.

use std::{borrow::Cow, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::task;
use crate::{
    driver::Step,
    dsh::ToolResult,
    json::{self, Mismatch},
};

const PROTOCOL: &str = "agent-virtualization/model-provider/v1";

/// A frame of ours.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Input<'a> {
    protocol: &'static str,
    request_id: &'a str,
    #[serde(flatten)]
    order: Order<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
enum Order<'a> {
    #[serde(rename = "model.run")]
    Run {
        task: String,
        workspace: Cow<'a, str>,
        tools: Vec<Tool<'a>>,
        metadata: Metadata<'a>,
    },
    #[serde(rename = "tool.result")]
    ToolResult {
        call_id: &'a str,
        success: bool,
        content: String,
    },
    #[serde(rename = "model.cancel")]
    Cancel { reason: &'static str },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    provider: &'a str,
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
}

impl<'a> Input<'a> {
    pub fn run(request_id: &'a str, step: &'a Step, workspace: &'a Path) -> Self {
        let request = &step.request;
        let tools = request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            input_schema: tool.schema(),
        });
        let metadata = Metadata {
            provider: &request.options.provider,
            model: &step.model.id,
            session_id: request.options.session_id.as_deref(),
        };
        let order = Order::Run {
            task: task::task(request),
            workspace: workspace.to_string_lossy(),
            tools: tools.collect(),
            metadata,
        };
        Self::new(request_id, order)
    }

    /// `call_id` is the bridge's, which DSH may know by another.
    pub fn tool_result(request_id: &'a str, call_id: &'a str, result: &ToolResult) -> Self {
        let order = Order::ToolResult {
            call_id,
            success: !result.is_error,
            content: task::content(&result.content),
        };
        Self::new(request_id, order)
    }

    pub fn cancel(request_id: &'a str) -> Self {
        let reason = "The host no longer needs this run.";
        Self::new(request_id, Order::Cancel { reason })
    }

    fn new(request_id: &'a str, order: Order<'a>) -> Self {
        Self {
            protocol: PROTOCOL,
            request_id,
            order,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    protocol: String,
    #[serde(rename = "type")]
    kind: String,
    request_id: Option<String>,
}

#[derive(Deserialize)]
struct WithEvent<M> {
    event: Event<M>,
}

#[derive(Deserialize)]
struct Event<M> {
    #[serde(rename = "type")]
    kind: String,
    message: Option<M>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call<'a> {
    call_id: String,
    name: String,
    #[serde(borrow)]
    arguments: &'a RawValue,
}

#[derive(Deserialize)]
struct WithResult {
    result: RunResult,
}

#[derive(Deserialize)]
struct RunResult {
    status: String,
    output: String,
    error: Option<String>,
}

#[derive(Deserialize)]
struct WithError {
    error: String,
}

/// What a bridge reports.
#[derive(Debug, PartialEq)]
pub enum Output {
    Text(String),
    Reasoning(String),
    /// An event that only shows that the bridge is at work.
    Progress,
    Call {
        id: String,
        name: String,
        arguments: String,
    },
    Completed(String),
    /// `status` is empty for a `model.error`.
    Failed {
        status: String,
        error: String,
    },
}

/// How a line breaks the protocol, in words that quote none of it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("a line that is no JSON object (logs belong on stderr)")]
    NoObject,
    #[error("a frame whose `protocol` is not \"{PROTOCOL}\"")]
    Protocol,
    #[error("a frame of an unknown `type`")]
    Type,
    #[error("a frame without the `requestId` of its run")]
    RequestId,
    #[error("a frame with {0}")]
    Field(#[from] Mismatch),
}

pub fn read(line: &str, request_id: &str) -> Result<Output, Fault> {
    let envelope: Envelope = match json::read(line) {
        _ if !line.trim_start().starts_with('{') => return Err(Fault::NoObject),
        Err(Mismatch::Broken) => return Err(Fault::NoObject),
        envelope => envelope?,
    };
    if envelope.protocol != PROTOCOL {
        return Err(Fault::Protocol);
    }
    let output = match envelope.kind.as_str() {
        "model.event" => read_event(line)?,
        "tool.call" => {
            let Call {
                call_id,
                name,
                arguments,
            } = json::read(line)?;
            Output::Call {
                id: call_id,
                name,
                arguments: arguments.get().into(),
            }
        }
        "model.result" => json::read::<WithResult>(line)?.result.into(),
        "model.error" => Output::Failed {
            status: String::new(),
            error: json::read::<WithError>(line)?.error,
        },
        _ => return Err(Fault::Type),
    };
    match envelope.request_id {
        Some(id) if id == request_id => Ok(output),
        // A bridge can fail before it has read the id.
        None if envelope.kind == "model.error" => Ok(output),
        _ => Err(Fault::RequestId),
    }
}

/// The `message` of an event that we do not know may be anything.
fn read_event(line: &str) -> Result<Output, Mismatch> {
    let as_output = match json::read::<WithEvent<json::Ignored>>(line)?
        .event
        .kind
        .as_str()
    {
        "message.delta" => Output::Text,
        "reasoning.delta" => Output::Reasoning,
        _ => return Ok(Output::Progress),
    };
    let message = json::read::<WithEvent<String>>(line)?.event.message;
    Ok(message.map_or(Output::Progress, as_output))
}

impl From<RunResult> for Output {
    fn from(
        RunResult {
            status,
            output,
            error,
        }: RunResult,
    ) -> Self {
        if status == "completed" {
            return Self::Completed(output);
        }
        let error = error.filter(|error| !error.is_empty());
        Self::Failed {
            error: error.unwrap_or_else(|| format!("the run ended as {status:?}")),
            status,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn frame(kind: &str, fields: Value) -> Value {
        let mut frame = json!({"protocol": PROTOCOL, "type": kind, "requestId": "r"});
        frame
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        frame
    }

    fn valid() -> [Value; 4] {
        [
            frame(
                "model.event",
                json!({"event": {"type": "message.delta", "message": "a"}}),
            ),
            frame(
                "tool.call",
                json!({"callId": "c", "name": "read", "arguments": {"z": 1, "a": null}}),
            ),
            frame(
                "model.result",
                json!({"result": {"status": "failed", "output": "", "error": "no"}}),
            ),
            frame("model.error", json!({"error": "no"})),
        ]
    }

    #[test]
    fn frames_are_read_strictly_but_may_be_extended() {
        let failed = |status: &str, error: &str| {
            Ok(Output::Failed {
                status: status.into(),
                error: error.into(),
            })
        };
        let call = Output::Call {
            id: "c".into(),
            name: "read".into(),
            arguments: r#"{"z":1,"a":null}"#.into(),
        };
        for (frame, expected) in [
            (valid()[1].clone(), Ok(call)),
            (
                frame(
                    "model.event",
                    json!({"event": {"type": "novel", "message": {}}, "x": 1}),
                ),
                Ok(Output::Progress),
            ),
            (
                frame("model.event", json!({"event": {"type": "message.delta"}})),
                Ok(Output::Progress),
            ),
            (
                frame("model.error", json!({"error": "no", "requestId": null})),
                failed("", "no"),
            ),
            (
                frame(
                    "model.result",
                    json!({"result": {"status": "cancelled", "output": "half"}}),
                ),
                failed("cancelled", "the run ended as \"cancelled\""),
            ),
            (json!([PROTOCOL]), Err(Fault::NoObject)),
            (
                frame("model.error", json!({"error": "no", "protocol": "v2"})),
                Err(Fault::Protocol),
            ),
            (frame("model.run", json!({})), Err(Fault::Type)),
            (
                frame("model.error", json!({"error": "no", "requestId": "other"})),
                Err(Fault::RequestId),
            ),
            (
                frame("tool.call", json!({"callId": "c", "name": "read"})),
                Err(Mismatch::Missing("arguments".into()).into()),
            ),
            (
                frame("model.result", json!({"result": {"status": "completed"}})),
                Err(Mismatch::Missing("result.output".into()).into()),
            ),
        ] {
            assert_eq!(read(&frame.to_string(), "r"), expected, "{frame}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_mutated_frame_is_ours_or_a_fault_that_quotes_nothing(
            mut frame in prop::sample::select(valid().to_vec()),
            changes in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..6),
        ) {
            let places = [
                "", "/protocol", "/type", "/requestId", "/event", "/event/type", "/event/message", "/callId", "/name",
                "/arguments", "/result", "/result/status", "/result/output", "/result/error", "/error",
            ];
            let values = [json!(null), json!(1), json!("canary"), json!(["canary"]), json!({}), json!("tool.call")];
            for (place, value) in changes {
                if let Some(slot) = frame.pointer_mut(place.get::<&str>(&places)) {
                    *slot = value.get(&values).clone();
                }
            }
            match read(&frame.to_string(), "r") {
                Ok(Output::Failed { .. }) if frame["requestId"].is_null() => prop_assert_eq!(&frame["type"], "model.error"),
                Ok(_) => prop_assert!(frame["protocol"] == PROTOCOL && frame["requestId"] == "r"),
                Err(fault) => prop_assert!(!fault.to_string().contains("canary")),
            }
        }
    }
}
