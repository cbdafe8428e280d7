//! The requests and events of OpenCode 2.

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{
    AGENT,
    answer::{Answer, Kind, Progress},
    event::{Event, ModelRef, Tokens},
    failure,
    models::{self, About, Entry},
    server::{Remote, Server},
};
use crate::{
    adapter::Step,
    seam::{Code, Failure, Report, json::Lenient},
    tools::transcript::Part,
};

/// The ids of `guard.js` and `plugin.js`.
pub const GUARD_PLUGIN: &str = "dsh-llmd-guard";
pub const STEP_PLUGIN: &str = "dsh-llmd";
pub const IDLE: &str = "session.execution.succeeded";
/// How many tools `plugin.js` can offer.
pub const SLOTS: usize = 256;

/// We choose a session's id, so that it is deleted even if the step is dropped while it is being made.
pub fn new_id() -> String {
    format!("ses_{}", uuid::Uuid::new_v4().simple())
}

/// What most answers are wrapped in.
#[derive(Deserialize)]
struct Data<T> {
    data: T,
}

#[derive(Deserialize)]
struct Plugin {
    id: Option<String>,
    state: PluginState,
}

#[derive(Deserialize)]
struct PluginState {
    status: String,
}

pub async fn has_plugin(server: &Server, id: &str) -> Result<bool, Failure> {
    // This one waits until the directory has loaded, and its plugins with it.
    server.http.get::<IgnoredAny>("/api/model").await?;
    let plugins = match server.http.get::<Data<Vec<Plugin>>>("/api/plugin").await {
        Err(failure) if failure.code == Code::Protocol => return Ok(false),
        plugins => plugins?.data,
    };
    let mut active = plugins
        .iter()
        .filter(|plugin| plugin.state.status == "active");
    Ok(active.any(|plugin| plugin.id.as_deref() == Some(id)))
}

/// Finds out whether the experimental interfaces work.
pub async fn prepare(server: &Server) -> Result<(), Failure> {
    if has_plugin(server, STEP_PLUGIN).await? && can_import(server).await {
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
    imported.is_ok()
}

pub async fn models(server: &Server) -> Result<Vec<Entry>, Failure> {
    let listing: Data<_> = server.http.get("/api/model").await?;
    Ok(listing.data)
}

#[derive(Deserialize)]
struct DefaultModel {
    #[serde(rename = "providerID")]
    provider: String,
    id: String,
}

/// A file or a folder that config is read from.
#[derive(Deserialize)]
struct ConfigSource {
    info: Option<Config>,
}

#[derive(Deserialize)]
struct Config {
    model: Option<ModelRef>,
}

pub async fn default_model(server: &Server) -> Result<ModelRef, Failure> {
    let default: Data<DefaultModel> = server.http.get("/api/model/default").await?;
    let default = ModelRef {
        provider: default.data.provider,
        id: default.data.id,
        variant: None,
    };
    // Only the config has the variant in `provider/model#variant`.
    let sources: Vec<ConfigSource> = server.http.get("/api/config").await.unwrap_or_default();
    let configured = sources
        .into_iter()
        .rev()
        .find_map(|source| source.info?.model);
    Ok(configured
        .filter(|model| model.full_id() == default.full_id())
        .unwrap_or(default))
}

pub fn model(step: &Step) -> Value {
    let about = About::of(&step.model);
    let mut model = json!({ "providerID": about.provider, "id": about.id });
    if let Some(variant) = models::variant(step) {
        model["variant"] = variant.into();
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
    let session = session(&remote.server, &remote.id, model(step), 0);
    remote.server.http.tell("/api/session", session).await
}

/// A session as an import gives it back. It cannot be read if it has lost what `plugin.js` needs.
#[derive(Deserialize)]
struct Imported {
    #[serde(rename = "metadata")]
    _metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "dsh")]
    _host: IgnoredAny,
}

/// Makes a session that has `messages` behind it. `host` is for `plugin.js`.
pub async fn import(
    server: &Server,
    id: &str,
    model: Value,
    host: Value,
    messages: Vec<Value>,
) -> Result<(), Failure> {
    let mut info = session(server, id, model, host["tools"].items().len());
    info["projectID"] = AGENT.into();
    info["time"] = json!({ "created": 1, "updated": 1 });
    info["cost"] = 0.into();
    info["tokens"] =
        json!({ "input": 0, "output": 0, "reasoning": 0, "cache": { "read": 0, "write": 0 } });
    info["metadata"]["dsh"] = host;
    let mut body = json!({ "location": info["location"] });
    (body["info"], body["messages"]) = (info, messages.into());
    let _: Data<Imported> = server
        .http
        .post("/api/experimental/session/import", body)
        .await?;
    Ok(())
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
    let path = format!("/api/session/{}/prompt", remote.id);
    remote.server.http.tell(&path, body).await
}

#[derive(Deserialize)]
struct StepStarted {
    model: ModelRef,
}

#[derive(Deserialize)]
struct PartStarted {
    ordinal: u64,
}

#[derive(Deserialize)]
struct PartDelta {
    ordinal: u64,
    delta: String,
}

#[derive(Deserialize)]
struct PartEnded {
    ordinal: u64,
    text: String,
    #[serde(default)]
    native: Value,
}

#[derive(Deserialize)]
struct InputStarted {
    id: String,
    name: String,
}

#[derive(Deserialize)]
struct InputEnded {
    id: String,
    text: String,
}

#[derive(Deserialize)]
struct Called {
    id: String,
    input: Box<RawValue>,
    #[serde(default)]
    native: Value,
}

#[derive(Deserialize)]
struct StepEnded {
    finish: String,
    #[serde(default)]
    tokens: Tokens,
}

#[derive(Deserialize)]
struct Failed {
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

pub fn read(answer: &mut Answer, event: &Event) -> Progress {
    let name = event.kind.strip_prefix("session.");
    let (subject, change) = name
        .and_then(|name| name.split_once('.'))
        .unwrap_or_default();
    let part = |ordinal: u64| format!("{subject}{ordinal}");
    match (subject, change) {
        ("step", "started") => answer.check_model(&event.fields::<StepStarted>()?.model)?,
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
            return Ok(Some(finish));
        }
        ("step" | "execution", "failed") | ("retry", "scheduled") => {
            return Err(event.fields::<Failed>()?.error.into_report());
        }
        ("execution", "succeeded" | "interrupted") => return Err(failure::cut_short()),
        _ => {}
    }
    Ok(None)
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
            resets_at: None,
        }
    }
}
