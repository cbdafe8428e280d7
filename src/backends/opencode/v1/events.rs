//! The events of OpenCode 1. Does no I/O.

use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    backends::opencode::{
        answer::{Answer, Kind, Progress},
        event::{Event, ModelRef, Tokens},
        failure,
    },
    driver::Report,
    dsh::{Code, Failure},
    json::Float,
};

pub const IDLE: &str = "session.idle";

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MessageUpdated {
    info: Author,
}

/// Only an answer has these.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Author {
    #[serde(flatten)]
    model: Option<ModelRef>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PartDelta {
    #[serde(rename = "partID")]
    part: String,
    delta: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PartUpdated {
    part: MessagePart,
}

/// The fields of every kind of part. A tagged enum would buffer a call's input, which may be nested to any depth.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct MessagePart {
    #[serde(rename = "type")]
    kind: String,
    id: String,
    #[serde(rename = "messageID")]
    message: String,
    #[serde(default)]
    text: String,
    time: Option<Time>,
    #[serde(default, rename = "callID")]
    call: String,
    #[serde(default)]
    tool: String,
    state: Option<CallState>,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    tokens: Tokens,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Time {
    end: Option<f64>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct CallState {
    input: Box<RawValue>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Failed {
    error: Error,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Error {
    name: String,
    #[serde(default)]
    data: ErrorData,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
struct ErrorData {
    message: Option<String>,
    status_code: Option<u64>,
    response_body: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StatusChanged {
    status: Status,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "lowercase")]
enum Status {
    /// `next` is the time of the next attempt, in Unix milliseconds.
    Retry { message: String, next: Float },
    #[serde(other)]
    #[cfg_attr(test, schemars(skip))]
    Other,
}

pub fn read(answer: &mut Answer, event: &Event) -> Result<Progress, Failure> {
    Ok(match event.kind.as_str() {
        "message.updated" => match event.fields::<MessageUpdated>()?.info.model {
            Some(model) => answer.check_model(&model),
            None => Progress::More,
        },
        "message.part.delta" => {
            let PartDelta { part, delta } = event.fields()?;
            answer.delta(&part, &delta);
            Progress::More
        }
        "message.part.updated" => read_part(answer, event.fields::<PartUpdated>()?.part),
        "session.error" => Progress::Failed(event.fields::<Failed>()?.error.into_report()),
        "session.status" => match event.fields::<StatusChanged>()?.status {
            Status::Retry { message, next } => Progress::Failed(retry(message, next.0)),
            Status::Other => Progress::More,
        },
        IDLE => Progress::Failed(failure::cut_short()),
        _ => Progress::More,
    })
}

fn read_part(answer: &mut Answer, part: MessagePart) -> Progress {
    match part.kind.as_str() {
        "step-start" => answer.message = Some(part.message),
        // The user's own text is echoed as a part too.
        _ if answer.message.as_ref() != Some(&part.message) => {}
        "text" => read_text(answer, part, Kind::Text),
        "reasoning" => read_text(answer, part, Kind::Reasoning),
        "tool" => {
            let call = answer.call(&part.call);
            call.name = part.tool;
            if let Some(state) = part.state {
                call.arguments = state.input.get().into();
            }
        }
        "step-finish" => {
            answer.usage(&part.tokens);
            return Progress::Complete(part.reason);
        }
        _ => {}
    }
    Progress::More
}

fn read_text(answer: &mut Answer, part: MessagePart, kind: Kind) {
    answer.begin(&part.id, kind);
    if part.time.is_some_and(|time| time.end.is_some()) {
        answer.end(&part.id, part.text, Value::Null);
    }
}

impl Error {
    fn into_report(self) -> Report {
        let message = self.data.message.as_ref().unwrap_or(&self.name);
        let code = match self.name.as_str() {
            "ContextOverflowError" => Some(Code::ContextWindowExceeded),
            "ProviderAuthError" => Some(Code::MissingCredential),
            _ if message.contains("Model not found") => Some(Code::UnknownModel),
            _ => None,
        };
        // An unknown error goes on with a stack trace.
        let text = message.split("\n    at ").next().unwrap_or_default();
        Report {
            code,
            status: self.data.status_code,
            body: self.data.response_body,
            ..Report::new(text)
        }
    }
}

/// The announcement of a retry has no status. That OpenCode would try again shows that the failure may pass.
fn retry(message: String, next: f64) -> Report {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    Report {
        fallback: Some(Code::Server),
        delay: Duration::from_millis(next as u64).checked_sub(now),
        ..Report::new(message)
    }
}
