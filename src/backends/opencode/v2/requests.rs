//! What we ask of OpenCode 2, and its replies.

use serde::{Deserialize, Serialize};

use super::import::{self, Host, SessionModel, Turn};
use crate::{
    backends::opencode::{
        connection::Connection,
        event::{ModelRef, Tokens},
        ids,
        models::Entry,
        recipe::AGENT,
    },
    driver::Step,
    dsh::{Code, Failure},
    fit::transcript::Part,
    hub::Protocol,
    json::Ignored,
};

/// `plugin.js` knows our messages by this prefix.
pub fn new_prompt_id() -> String {
    format!("msg_dsh{}", uuid::Uuid::new_v4().simple())
}

/// What most answers are wrapped in.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Data<T> {
    pub data: T,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Plugin {
    id: Option<String>,
    state: PluginState,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PluginState {
    status: String,
}

pub async fn has_plugin(connection: &Connection, id: &str) -> Result<bool, Failure> {
    // This one waits until the directory has loaded, and its plugins with it.
    connection.http.get::<Ignored>("/api/model").await?;
    let plugins = match connection
        .http
        .get::<Data<Vec<Plugin>>>("/api/plugin")
        .await
    {
        Err(failure) if failure.code == Code::Protocol => return Ok(false),
        plugins => plugins?.data,
    };
    let mut active = plugins
        .iter()
        .filter(|plugin| plugin.state.status == "active");
    Ok(active.any(|plugin| plugin.id.as_deref() == Some(id)))
}

/// Whether the experimental import works.
pub async fn can_import(connection: &Connection) -> bool {
    let id = ids::random();
    let imported = import(
        connection,
        &id,
        SessionModel::sample(),
        Host::default(),
        import::sample(),
    )
    .await;
    connection.close(&id).await;
    imported.is_ok()
}

pub async fn models(connection: &Connection) -> Result<Vec<Entry>, Failure> {
    let listing: Data<_> = connection.http.get("/api/model").await?;
    Ok(listing.data)
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DefaultModel {
    #[serde(rename = "providerID")]
    provider: String,
    id: String,
}

/// A file or a folder that config is read from.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ConfigSource {
    info: Option<Config>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Config {
    model: Option<ModelRef>,
}

pub async fn default_model(connection: &Connection) -> Result<ModelRef, Failure> {
    let default: Data<DefaultModel> = connection.http.get("/api/model/default").await?;
    let default = ModelRef {
        provider: default.data.provider,
        id: default.data.id,
        variant: None,
    };
    // Only the config has the variant in `provider/model#variant`.
    let sources: Vec<ConfigSource> = connection.http.get("/api/config").await.unwrap_or_default();
    let configured = sources
        .into_iter()
        .rev()
        .find_map(|source| source.info?.model);
    Ok(configured
        .filter(|model| model.full_id() == default.full_id())
        .unwrap_or(default))
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NewSession<'a> {
    id: &'a str,
    title: &'static str,
    agent: &'static str,
    model: SessionModel,
    permissions: Vec<Rule>,
    location: Location<'a>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Rule {
    action: String,
    resource: &'static str,
    effect: &'static str,
}

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Location<'a> {
    directory: &'a str,
}

impl<'a> NewSession<'a> {
    /// Only rules on the session hold against a project's config and stored approvals, and `ask` lets some commands through.
    fn new(connection: &'a Connection, id: &'a str, model: SessionModel, tools: usize) -> Self {
        let rule = |action, effect| Rule {
            action,
            resource: "*",
            effect,
        };
        let mut permissions = vec![rule("*".into(), "deny")];
        // Each slot that is allowed costs time, so they come in tens.
        for tens in 0..tools.div_ceil(10) {
            permissions.push(rule(format!("dsh_slot_{tens:02}*"), "allow"));
        }
        let location = Location {
            directory: &connection.directory,
        };
        Self {
            id,
            title: AGENT,
            agent: AGENT,
            model,
            permissions,
            location,
        }
    }
}

pub async fn create(connection: &Connection, id: &str, step: &Step) -> Result<(), Failure> {
    let session = NewSession::new(connection, id, SessionModel::of(step), 0);
    connection.http.tell("/api/session", session).await
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Import<'a> {
    location: Location<'a>,
    info: PastSession<'a>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PastSession<'a> {
    #[serde(flatten)]
    session: NewSession<'a>,
    #[serde(rename = "projectID")]
    project: &'static str,
    time: Updated,
    cost: u8,
    tokens: Tokens,
    metadata: Metadata<Host<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Updated {
    created: u8,
    updated: u8,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Metadata<H> {
    dsh: H,
}

/// A session as an import gives it back. It cannot be read if it has lost what `plugin.js` needs.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Imported {
    #[serde(rename = "metadata")]
    _metadata: Metadata<Ignored>,
}

/// Makes a session that has `messages` behind it.
pub async fn import(
    connection: &Connection,
    id: &str,
    model: SessionModel,
    host: Host<'_>,
    messages: Vec<Turn<'_>>,
) -> Result<(), Failure> {
    let session = NewSession::new(connection, id, model, host.tool_count());
    let location = session.location;
    let info = PastSession {
        session,
        project: AGENT,
        time: Updated {
            created: 1,
            updated: 1,
        },
        cost: 0,
        tokens: Tokens::default(),
        metadata: Metadata { dsh: host },
    };
    let body = Import {
        location,
        info,
        messages,
    };
    let _: Data<Imported> = connection
        .http
        .post("/api/experimental/session/import", body)
        .await?;
    Ok(())
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Prompt<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    text: String,
    files: Vec<PromptFile>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PromptFile {
    uri: String,
}

/// With no parts, the model goes on from the history and no message is added.
pub async fn prompt(
    connection: &Connection,
    session: &str,
    id: Option<&str>,
    parts: Vec<Part<'_>>,
) -> Result<(), Failure> {
    let mut texts = Vec::new();
    let mut files = Vec::new();
    for part in parts {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Image(image) => files.push(PromptFile {
                uri: image.data_url(),
            }),
        }
    }
    let body = Prompt {
        id,
        text: texts.join("\n\n"),
        files,
    };
    connection
        .http
        .tell(&format!("/api/session/{session}/prompt"), body)
        .await
}
