//! The seven frames of the protocol. A bridge's output is not trusted, so reading is strict.

use std::path::Path;

use serde_json::{Value, json};

use super::task;
use crate::seam::{
    Request, ToolResult,
    json::{Frame, Lenient, MAX_DEPTH},
};

const PROTOCOL: &str = "agent-virtualization/model-provider/v1";

pub fn run(request_id: &str, model: &str, request: &Request, workspace: &Path) -> Value {
    let options = &request.options;
    let tools = (request.tools.iter())
        .map(|tool| json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.schema() }));
    let mut frame = envelope("model.run", request_id);
    frame["task"] = task::task(request).into();
    frame["workspace"] = workspace.to_string_lossy().into();
    frame["tools"] = tools.collect();
    frame["metadata"] = json!({ "provider": options.provider, "model": model });
    if let Some(id) = &options.session_id {
        frame["metadata"]["sessionId"] = id.as_str().into();
    }
    frame
}

/// `call_id` is the bridge's, which DSH may know by another.
pub fn tool_result(request_id: &str, call_id: &str, result: &ToolResult) -> Value {
    let mut frame = envelope("tool.result", request_id);
    frame["callId"] = call_id.into();
    frame["success"] = (!result.is_error).into();
    frame["content"] = task::content(&result.content).into();
    frame
}

pub fn cancel(request_id: &str) -> Value {
    let mut frame = envelope("model.cancel", request_id);
    frame["reason"] = "The host no longer needs this run.".into();
    frame
}

fn envelope(kind: &str, request_id: &str) -> Value {
    json!({ "protocol": PROTOCOL, "type": kind, "requestId": request_id })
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
    #[error("a frame that is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("a frame whose `protocol` is not \"{PROTOCOL}\"")]
    Protocol,
    #[error("a frame of an unknown `type`")]
    Type,
    #[error("a frame without the `requestId` of its run")]
    RequestId,
    #[error("a frame without a valid `{}`", .0[1..].replace('/', "."))]
    Field(&'static str),
}

pub fn read(line: &str, request_id: &str) -> Result<Output, Fault> {
    let Frame {
        value: frame,
        is_cut,
    } = Frame::parse(line.as_bytes()).map_err(|_| Fault::NoObject)?;
    if !frame.is_object() {
        return Err(Fault::NoObject);
    }
    if is_cut {
        return Err(Fault::TooDeep);
    }
    if frame["protocol"] != PROTOCOL {
        return Err(Fault::Protocol);
    }
    let text = |pointer| {
        frame
            .pointer(pointer)
            .and_then(Value::as_str)
            .map(str::to_owned)
            .ok_or(Fault::Field(pointer))
    };
    let output = match frame["type"].text() {
        "model.event" => match text("/event/type")?.as_str() {
            _ if frame["event"]["message"].is_null() => Output::Progress,
            "message.delta" => Output::Text(text("/event/message")?),
            "reasoning.delta" => Output::Reasoning(text("/event/message")?),
            _ => Output::Progress,
        },
        "tool.call" => Output::Call {
            id: text("/callId")?,
            name: text("/name")?,
            arguments: frame
                .get("arguments")
                .ok_or(Fault::Field("/arguments"))?
                .to_string(),
        },
        "model.result" => match (text("/result/status")?, text("/result/output")?) {
            (status, output) if status == "completed" => Output::Completed(output),
            (status, _) => {
                let error = frame["result"]["error"].non_empty();
                Output::Failed {
                    error: error.unwrap_or_else(|| format!("the run ended as {status:?}")),
                    status,
                }
            }
        },
        "model.error" => Output::Failed {
            status: String::new(),
            error: text("/error")?,
        },
        _ => return Err(Fault::Type),
    };
    // A bridge can fail before it has read the id.
    let may_omit = frame["type"] == "model.error" && frame["requestId"].is_null();
    if may_omit || frame["requestId"] == request_id {
        Ok(output)
    } else {
        Err(Fault::RequestId)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: &str, fields: Value) -> Value {
        let mut frame = envelope(kind, "r");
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
                Err(Fault::Field("/arguments")),
            ),
            (
                frame("model.result", json!({"result": {"status": "completed"}})),
                Err(Fault::Field("/result/output")),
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
