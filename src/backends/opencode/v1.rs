//! The requests and events of OpenCode 1.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{
    AGENT,
    answer::{Answer, Kind, Outcome},
    failure::Report,
    http,
    server::{Remote, Server},
};
use crate::{
    adapter::Step,
    seam::{Code, Failure, json::Lenient},
    tools::transcript::Part,
};

/// Where an event has its fields.
pub const FIELDS: &str = "properties";
pub const IDLE: &str = "session.idle";

pub async fn enabled_mcp_servers(server: &Server) -> Result<Vec<String>, Failure> {
    let config = server.http.get("/config").await?;
    let servers = config["mcp"].as_object().into_iter().flatten();
    Ok(servers
        .filter(|(_, about)| about["enabled"] != false)
        .map(|(name, _)| name.clone())
        .collect())
}

/// Only rules on the session hold against a project's config, and `ask` lets some commands through.
pub async fn create(server: &Server) -> Result<String, Failure> {
    let body = json!({ "title": AGENT, "permission": [{ "permission": "*", "pattern": "*", "action": "deny" }] });
    server.http.post("/session", body).await?["id"]
        .non_empty()
        .ok_or_else(|| http::unreadable("a session has no id"))
}

pub async fn prompt(
    remote: &Remote,
    step: &Step,
    system: &str,
    parts: Vec<Part<'_>>,
) -> Result<(), Failure> {
    let parts = parts.into_iter().map(|part| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image(image) => {
            json!({ "type": "file", "mime": image.media_type, "url": image.data_url() })
        }
    });
    let model =
        json!({ "providerID": step.model.extra["provider"], "modelID": step.model.extra["id"] });
    let mut body = json!({ "agent": AGENT, "model": model, "system": system });
    body["parts"] = parts.collect();
    if let Some(effort) = step.effort() {
        body["variant"] = effort.into();
    }
    remote
        .server
        .http
        .post(&format!("/session/{}/prompt_async", remote.id), body)
        .await
        .map(drop)
}

/// The event in a frame of the stream, unless it only echoes an image.
pub fn unwrap(mut frame: Value) -> Value {
    let event = frame
        .get_mut("payload")
        .filter(|event| event[FIELDS]["part"]["type"] != "file");
    event.map(Value::take).unwrap_or_default()
}

pub fn read(answer: &mut Answer, event: &Value) -> Option<Outcome> {
    let fields = &event[FIELDS];
    match event["type"].text() {
        "message.part.delta" => answer.delta(fields["partID"].text(), fields["delta"].text()),
        "message.part.updated" => return read_part(answer, &fields["part"]),
        "session.error" => return Some(Err(error(&fields["error"]))),
        "session.status" if fields["status"]["type"] == "retry" => {
            return Some(Err(retry(&fields["status"])));
        }
        IDLE => return Some(Err(Report::cut_short())),
        _ => {}
    }
    None
}

fn read_part(answer: &mut Answer, part: &Value) -> Option<Outcome> {
    let (id, message) = (part["id"].text(), part["messageID"].text());
    match part["type"].text() {
        "step-start" => answer.message = Some(message.into()),
        // The user's own text is echoed as a part too.
        _ if answer.message.as_deref() != Some(message) => {}
        kind @ ("text" | "reasoning") => {
            answer.begin(
                id,
                if kind == "text" {
                    Kind::Text
                } else {
                    Kind::Reasoning
                },
            );
            if part["time"]["end"].is_number() {
                answer.end(id, part["text"].text(), &Value::Null);
            }
        }
        "tool" => {
            let call = answer.call(part["callID"].text());
            (call.name, call.arguments) = (
                part["tool"].text().into(),
                part["state"]["input"].to_string(),
            );
        }
        "step-finish" => {
            answer.usage(&part["tokens"]);
            return Some(Ok(part["reason"].text().into()));
        }
        _ => {}
    }
    None
}

fn error(error: &Value) -> Report {
    let (name, data) = (error["name"].text(), &error["data"]);
    let message = data["message"].as_str().unwrap_or(name);
    Report {
        code: match name {
            "ContextOverflowError" => Some(Code::ContextWindowExceeded),
            "ProviderAuthError" => Some(Code::MissingCredential),
            _ if message.contains("Model not found") => Some(Code::UnknownModel),
            _ => None,
        },
        status: data["statusCode"].as_u64(),
        // An unknown error goes on with a stack trace.
        message: message.split("\n    at ").next().unwrap_or_default().into(),
        body: data["responseBody"].text().into(),
        ..Report::default()
    }
}

/// The announcement of a retry has no status. That OpenCode would try again shows that the failure may pass.
fn retry(status: &Value) -> Report {
    let next = UNIX_EPOCH
        .elapsed()
        .ok()
        .and_then(|now| Duration::from_millis(status["next"].count()).checked_sub(now));
    Report {
        otherwise: Some(Code::Server),
        message: status["message"].text().into(),
        retry_after: next,
        ..Report::default()
    }
}
