//! The requests and events of OpenCode 2.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};

use super::{
    AGENT,
    answer::{Answer, Kind, Outcome},
    failure::Report,
    server::{Remote, Server},
};
use crate::{
    adapter::Step,
    process::Scratch,
    seam::{Code, Failure, json::Lenient},
    tools::transcript::Part,
};

/// Where an event has its fields.
pub const FIELDS: &str = "data";
pub const IDLE: &str = "session.execution.succeeded";
/// How many tools `plugin.js` can offer.
pub const SLOTS: usize = 256;

/// We choose a session's id, so that it is deleted even if the step is dropped while it is being made.
pub fn new_id() -> String {
    format!("ses_{}", uuid::Uuid::new_v4().simple())
}

/// Deletes the sessions that a dead daemon left, and finds out whether the experimental interfaces work.
pub async fn prepare(server: &Server, scratch: &Scratch) -> Result<(), Failure> {
    // This one waits until the directory has loaded, and its plugins with it.
    server.http.get("/api/model").await?;
    let sessions = server
        .http
        .get(&format!("/api/session?search={AGENT}&limit=200"))
        .await
        .unwrap_or_default();
    for session in sessions["data"].items() {
        let directory = Path::new(session["location"]["directory"].text());
        if session["title"] == AGENT && scratch.is_ours_or_abandoned(directory) {
            server.remove_session(session["id"].text()).await;
        }
    }

    let plugins = server.http.get("/api/plugin").await.unwrap_or_default();
    let is_ours = |plugin: &Value| plugin["id"] == AGENT && plugin["state"]["status"] == "active";
    if plugins["data"].items().iter().any(is_ours) && can_import(server).await {
        server.allow_steps();
    } else {
        tracing::warn!(
            "this OpenCode 2 takes no plugin or no history, so tools are called through the fence"
        );
    }
    Ok(())
}

async fn can_import(server: &Server) -> bool {
    let (id, model) = (new_id(), json!({ "providerID": AGENT, "id": AGENT }));
    let imported = import(
        server,
        &id,
        model,
        json!({ "system": "" }),
        super::history::sample(),
    )
    .await;
    server.remove_session(&id).await;
    imported.is_ok_and(|session| session["data"]["metadata"]["dsh"].is_object())
}

pub fn model(step: &Step) -> Value {
    let mut model =
        json!({ "providerID": step.model.extra["provider"], "id": step.model.extra["id"] });
    if let Some(effort) = step.effort() {
        model["variant"] = effort.into();
    }
    model
}

/// Only rules on the session hold against a project's config and stored approvals, and `ask` lets some commands through.
fn session(server: &Server, id: &str, model: Value, tools: usize) -> Value {
    let rule =
        |action: &str, effect| json!({ "action": action, "resource": "*", "effect": effect });
    // Each slot that is allowed costs time, so they come in tens.
    let slots = (0..tools.div_ceil(10)).map(|tens| rule(&format!("dsh_slot_{tens:02}*"), "allow"));
    let permissions: Vec<_> = [rule("*", "deny")].into_iter().chain(slots).collect();
    json!({
        "id": id, "title": AGENT, "agent": AGENT, "model": model, "permissions": permissions,
        "location": { "directory": server.directory },
    })
}

pub async fn create(remote: &Remote, step: &Step) -> Result<(), Failure> {
    remote
        .server
        .http
        .post(
            "/api/session",
            session(&remote.server, &remote.id, model(step), 0),
        )
        .await
        .map(drop)
}

/// Makes a session that has `messages` behind it. `host` is for `plugin.js`.
pub async fn import(
    server: &Server,
    id: &str,
    model: Value,
    host: Value,
    messages: Vec<Value>,
) -> Result<Value, Failure> {
    let mut info = session(server, id, model, host["tools"].items().len());
    info["projectID"] = AGENT.into();
    info["time"] = json!({ "created": 1, "updated": 1 });
    info["cost"] = 0.into();
    info["tokens"] =
        json!({ "input": 0, "output": 0, "reasoning": 0, "cache": { "read": 0, "write": 0 } });
    info["metadata"]["dsh"] = host;
    let mut body = json!({ "location": info["location"] });
    (body["info"], body["messages"]) = (info, messages.into());
    server
        .http
        .post("/api/experimental/session/import", body)
        .await
}

/// With no parts, the model goes on from the history and no message is added.
pub async fn prompt(remote: &Remote, parts: Vec<Part<'_>>) -> Result<(), Failure> {
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Image(image) => files.push(json!({ "uri": image.data_url() })),
        }
    }
    let body = json!({ "text": texts.join("\n\n"), "files": files });
    remote
        .server
        .http
        .post(&format!("/api/session/{}/prompt", remote.id), body)
        .await
        .map(drop)
}

pub fn read(answer: &mut Answer, event: &Value) -> Option<Outcome> {
    let fields = &event[FIELDS];
    let (subject, change) = event["type"]
        .text()
        .strip_prefix("session.")?
        .split_once('.')?;
    let (part, id) = (
        || format!("{subject}{}", fields["ordinal"]),
        fields["id"].text(),
    );
    match (subject, change) {
        ("text", "started") => answer.begin(&part(), Kind::Text),
        ("reasoning", "started") => answer.begin(&part(), Kind::Reasoning),
        ("text" | "reasoning", "delta") => answer.delta(&part(), fields["delta"].text()),
        ("text" | "reasoning", "ended") => {
            answer.end(&part(), fields["text"].text(), &fields["native"])
        }
        ("tool", "input.started") => answer.call(id).name = fields["name"].text().into(),
        ("tool", "input.ended") => answer.call(id).arguments = fields["text"].text().into(),
        ("tool", "called") => {
            let call = answer.call(id);
            call.native = fields["native"].clone();
            // Some providers send a call whole, and then it has no text.
            if call.arguments.is_empty() {
                call.arguments = fields["input"].to_string();
            }
        }
        ("step", "ended") => {
            answer.usage(&fields["tokens"]);
            return Some(Ok(fields["finish"].text().into()));
        }
        ("step" | "execution", "failed") | ("retry", "scheduled") => {
            return Some(Err(error(&fields["error"])));
        }
        ("execution", "succeeded" | "interrupted") => return Some(Err(Report::cut_short())),
        _ => {}
    }
    None
}

fn error(error: &Value) -> Report {
    let (code, otherwise) = match error["type"].text() {
        "provider.quota" | "provider.free-limit" => (Some(Code::Quota), None),
        "provider.no-route" => (Some(Code::UnknownModel), None),
        "provider.auth" if error["status"].is_null() => (Some(Code::MissingCredential), None),
        "provider.rate-limit" => (None, Some(Code::RateLimit)),
        "provider.internal" => (None, Some(Code::Server)),
        "provider.transport" | "provider.invalid-output" | "aborted" => {
            (None, Some(Code::Transport))
        }
        _ => (None, None),
    };
    Report {
        code,
        otherwise,
        status: error["status"].as_u64().filter(|&status| status >= 400),
        message: error["message"].text().into(),
        body: error["response"]["body"].text().into(),
        retry_after: error["retryAfterMs"].as_u64().map(Duration::from_millis),
    }
}
