//! The events of OpenCode 2. Does no I/O.

use std::time::Duration;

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
};

pub const FAILED: &str = "session.execution.failed";
pub const IDLE: &str = "session.execution.succeeded";

#[derive(Deserialize)]
pub struct StepStarted {
    model: ModelRef,
}

#[derive(Deserialize)]
pub struct PartStarted {
    ordinal: u64,
}

#[derive(Deserialize)]
pub struct PartDelta {
    ordinal: u64,
    delta: String,
}

#[derive(Deserialize)]
pub struct PartEnded {
    ordinal: u64,
    text: String,
    #[serde(default)]
    native: Value,
}

#[derive(Deserialize)]
pub struct InputStarted {
    id: String,
    name: String,
}

#[derive(Deserialize)]
pub struct InputEnded {
    id: String,
    text: String,
}

#[derive(Deserialize)]
pub struct Called {
    id: String,
    input: Box<RawValue>,
    #[serde(default)]
    native: Value,
}

#[derive(Deserialize)]
pub struct StepEnded {
    finish: String,
    #[serde(default)]
    tokens: Tokens,
}

#[derive(Deserialize)]
pub struct Failed {
    error: Error,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Error {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    message: String,
    status: Option<u64>,
    response: Option<Response>,
    retry_after_ms: Option<f64>,
}

#[derive(Deserialize)]
struct Response {
    body: Option<String>,
}

#[derive(Deserialize)]
struct Enqueued {
    #[serde(rename = "inboxID")]
    prompt: String,
}

/// Whether this is the first event that the prompt with this id causes.
pub fn confirms(event: &Event, prompt: &str) -> Result<bool, Failure> {
    Ok(event.kind == "session.inbox.enqueued" && event.fields::<Enqueued>()?.prompt == prompt)
}

pub fn read(answer: &mut Answer, event: &Event) -> Result<Progress, Failure> {
    let name = event.kind.strip_prefix("session.");
    let (subject, change) = name
        .and_then(|name| name.split_once('.'))
        .unwrap_or_default();
    let part = |ordinal: u64| format!("{subject}{ordinal}");
    match (subject, change) {
        ("step", "started") => return Ok(answer.check_model(&event.fields::<StepStarted>()?.model)),
        ("text", "started") => {
            answer.begin(&part(event.fields::<PartStarted>()?.ordinal), Kind::Text)
        }
        ("reasoning", "started") => answer.begin(
            &part(event.fields::<PartStarted>()?.ordinal),
            Kind::Reasoning,
        ),
        ("text" | "reasoning", "delta") => {
            let PartDelta { ordinal, delta } = event.fields()?;
            answer.delta(&part(ordinal), &delta);
        }
        ("text" | "reasoning", "ended") => {
            let ended: PartEnded = event.fields()?;
            answer.end(&part(ended.ordinal), ended.text, ended.native);
        }
        ("tool", "input.started") => {
            let InputStarted { id, name } = event.fields()?;
            answer.call(&id).name = name;
        }
        ("tool", "input.ended") => {
            let InputEnded { id, text } = event.fields()?;
            answer.call(&id).arguments = text;
        }
        ("tool", "called") => {
            let called: Called = event.fields()?;
            let call = answer.call(&called.id);
            call.native = called.native;
            call.is_complete = true;
            // Some providers send a call whole, and then it has no text.
            if call.arguments.is_empty() {
                call.arguments = called.input.get().into();
            }
        }
        ("step", "ended") => {
            let StepEnded { finish, tokens } = event.fields()?;
            answer.usage(&tokens);
            return Ok(Progress::Complete(finish));
        }
        ("step" | "execution", "failed") | ("retry", "scheduled") => {
            return Ok(Progress::Failed(
                event.fields::<Failed>()?.error.into_report(),
            ));
        }
        ("execution", "succeeded" | "interrupted") => {
            return Ok(Progress::Failed(failure::cut_short()));
        }
        _ => {}
    }
    Ok(Progress::More)
}

impl Error {
    fn into_report(self) -> Report {
        let status = self.status.filter(|&status| status >= 400);
        let code = match self.kind.as_str() {
            "provider.quota"
            | "provider.free-limit"
            | "provider.go-limit"
            | "provider.chatgpt-limit"
            | "provider.budget-limit"
            | "provider.model-budget-limit" => Some(Code::Quota),
            "provider.no-route" => Some(Code::UnknownModel),
            "provider.content-filter" => Some(Code::Provider),
            "provider.auth" if status.is_none() => Some(Code::MissingCredential),
            _ => None,
        };
        let fallback = match self.kind.as_str() {
            "provider.rate-limit" => Some(Code::RateLimit),
            "provider.timeout" => Some(Code::Timeout),
            "provider.internal" => Some(Code::Server),
            "provider.transport" | "provider.invalid-output" | "aborted" => Some(Code::Transport),
            _ => None,
        };
        // OpenCode itself refuses some histories, before any request.
        let is_invalid = self.kind == "provider.invalid-request";
        let is_filtered = self.kind == "provider.content-filter";
        Report {
            code,
            fallback,
            status: status.or(is_invalid.then_some(400)),
            text: self.message,
            body: self
                .response
                .and_then(|response| response.body)
                .or(is_filtered.then_some(self.kind))
                .unwrap_or_default(),
            delay: self
                .retry_after_ms
                .map(|ms| Duration::from_millis(ms as u64)),
            ..Report::default()
        }
    }
}
