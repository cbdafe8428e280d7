//! The requests and events of OpenCode 1.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    AGENT,
    answer::{Answer, Kind, Progress},
    event::{Event, ModelRef, Tokens},
    failure, mirror,
    models::{self, About, Entry},
    recipe,
    server::{Remote, Server},
};
use crate::{
    adapter::Step,
    seam::{Code, Failure, Report, json::Float},
    tools::transcript::Part,
};

pub const IDLE: &str = "session.idle";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    mcp: BTreeMap<String, McpServer>,
    instructions: Vec<String>,
}

#[derive(Deserialize)]
struct McpServer {
    enabled: Option<bool>,
}

#[derive(Deserialize)]
struct Providers<Models> {
    providers: Vec<Provider<Models>>,
}

#[derive(Deserialize)]
struct Provider<Models> {
    id: String,
    models: Models,
}

/// Switches the user's MCP servers and the providers' timers off. Both take names that only a running server can tell.
/// It has started no MCP server yet: that comes with the first prompt.
pub async fn prepare(server: &Server) -> Result<(), Failure> {
    let http = &server.http;
    let config: Config = http.get("/config").await?;
    let listing: Providers<IgnoredAny> = http.get("/config/providers").await?;
    let providers = listing.providers.iter().map(|provider| &provider.id);
    let off = |name| (name, json!({ "enabled": false }));
    let mcp: Map<_, _> = config.mcp.into_keys().map(off).collect();
    let last = json!({ "mcp": mcp, "provider": timers_off(providers) });
    mirror::write_last_config(&server.folder, &last).map_err(recipe::unprepared)?;
    http.tell("/instance/dispose", json!({})).await?;

    let config: Config = http.get("/config").await?;
    if config.mcp.values().any(|mcp| mcp.enabled != Some(false)) {
        let message = "OpenCode keeps an MCP server on that a managed config demands. Use OpenCode 2, or ask your administrator.";
        return Err(Failure::new(Code::InvalidConfig, message));
    }
    // Any other is looked for in the private folders.
    let is_found = |place: &&String| Path::new(place).is_absolute() || place.contains("://");
    if let Some(place) = config.instructions.iter().find(is_found) {
        let message = format!(
            "OpenCode 1 would show the model {}, which its config lists under `instructions`. Move that key to \
             ~/.config/opencode/opencode.json, where it can be switched off, or use OpenCode 2.",
            Failure::quote(place)
        );
        return Err(Failure::new(Code::InvalidConfig, message));
    }
    Ok(())
}

/// The config's `provider` key.
pub fn timers_off<'a>(providers: impl Iterator<Item = &'a String>) -> Map<String, Value> {
    let off =
        json!({ "options": { "timeout": false, "headerTimeout": false, "chunkTimeout": false } });
    providers.map(|id| (id.clone(), off.clone())).collect()
}

pub async fn models(server: &Server) -> Result<Vec<Entry>, Failure> {
    let listing: Providers<BTreeMap<String, Entry>> = server.http.get("/config/providers").await?;
    let providers = listing.providers.into_iter();
    Ok(providers
        .flat_map(|provider| provider.models.into_values())
        .collect())
}

#[derive(Deserialize)]
struct WithInfo<T> {
    info: T,
}

#[derive(Deserialize)]
struct UserMessage {
    model: ModelRef,
}

/// No route tells the default, but a message that asks for no reply is given it.
pub async fn default_model(server: &Server) -> Result<ModelRef, Failure> {
    let id = create(server).await?;
    let body = json!({ "noReply": true, "parts": [] });
    let message = server
        .http
        .post(&format!("/session/{id}/message"), body)
        .await;
    server.remove_session(&id).await;
    message.map(|message: WithInfo<UserMessage>| message.info.model)
}

#[derive(Deserialize)]
struct Session {
    id: String,
}

/// Only rules on the session hold against a project's config, and `ask` lets some commands through.
pub async fn create(server: &Server) -> Result<String, Failure> {
    let body = json!({ "title": AGENT, "permission": [{ "permission": "*", "pattern": "*", "action": "deny" }] });
    let session: Session = server.http.post("/session", body).await?;
    Ok(session.id)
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
    let about = About::of(&step.model);
    let model = json!({ "providerID": about.provider, "modelID": about.id });
    let mut body = json!({ "agent": AGENT, "model": model, "system": system });
    body["parts"] = parts.collect();
    if let Some(variant) = models::variant(step) {
        body["variant"] = variant.into();
    }
    let path = format!("/session/{}/prompt_async", remote.id);
    remote.server.http.tell(&path, body).await
}

/// Only an answer has these.
#[derive(Deserialize)]
struct Author {
    #[serde(flatten)]
    model: Option<ModelRef>,
}

#[derive(Deserialize)]
struct PartDelta {
    #[serde(rename = "partID")]
    part: String,
    delta: String,
}

#[derive(Deserialize)]
struct PartUpdated {
    part: MessagePart,
}

/// The fields of every kind of part. A tagged enum would buffer a call's input, which may be nested to any depth.
#[derive(Deserialize)]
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
struct Time {
    end: Option<f64>,
}

#[derive(Deserialize)]
struct CallState {
    input: Box<RawValue>,
}

#[derive(Deserialize)]
struct Failed {
    error: Error,
}

#[derive(Deserialize)]
struct Error {
    name: String,
    #[serde(default)]
    data: ErrorData,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ErrorData {
    message: Option<String>,
    status_code: Option<u64>,
    response_body: String,
}

#[derive(Deserialize)]
struct StatusChanged {
    status: Status,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Status {
    /// `next` is the time of the next attempt, in Unix milliseconds.
    Retry { message: String, next: Float },
    #[serde(other)]
    Other,
}

pub fn read(answer: &mut Answer, event: &Event) -> Progress {
    match event.kind.as_str() {
        "message.updated" => {
            if let Some(model) = event.fields::<WithInfo<Author>>()?.info.model {
                answer.check_model(&model)?;
            }
        }
        "message.part.delta" => {
            let PartDelta { part, delta } = event.fields()?;
            answer.delta(&part, &delta);
        }
        "message.part.updated" => {
            return Ok(read_part(answer, event.fields::<PartUpdated>()?.part));
        }
        "session.error" => return Err(event.fields::<Failed>()?.error.into_report()),
        "session.status" => {
            if let Status::Retry { message, next } = event.fields::<StatusChanged>()?.status {
                return Err(retry(message, next.0));
            }
        }
        IDLE => return Err(failure::cut_short()),
        _ => {}
    }
    Ok(None)
}

/// Gives the finish reason, if this part is the last.
fn read_part(answer: &mut Answer, part: MessagePart) -> Option<String> {
    match part.kind.as_str() {
        "step-start" => answer.message = Some(part.message),
        // The user's own text is echoed as a part too.
        _ if answer.message.as_ref() != Some(&part.message) => {}
        "text" => read_text(answer, part, Kind::Text),
        "reasoning" => read_text(answer, part, Kind::Reasoning),
        "tool" => {
            let call = answer.call(&part.call);
            call.name = part.tool;
            call.arguments = part.state?.input.get().into();
        }
        "step-finish" => {
            answer.usage(&part.tokens);
            return Some(part.reason);
        }
        _ => {}
    }
    None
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
