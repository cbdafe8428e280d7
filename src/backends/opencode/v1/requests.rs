//! What we ask of OpenCode 1, and its replies.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

use crate::{
    backends::opencode::{
        connection::Connection,
        event::ModelRef,
        http::Empty,
        mirror,
        models::{self, Entry},
        recipe::{self, AGENT, timers_off},
    },
    driver::Step,
    dsh::{Code, Failure},
    fit::transcript::Part,
    hub::Protocol,
    json::Ignored,
    process::blocking,
};

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Config {
    mcp: BTreeMap<String, McpServer>,
    instructions: Vec<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct McpServer {
    enabled: Option<bool>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Providers<Models> {
    providers: Vec<Provider<Models>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Provider<Models> {
    id: String,
    models: Models,
}

/// Switches the user's MCP servers and the providers' timers off. Both take names that only a running server can tell.
/// It has started no MCP server yet: that comes with the first prompt.
pub async fn prepare(connection: &Connection) -> Result<(), Failure> {
    let http = &connection.http;
    let config: Config = http.get("/config").await?;
    let listing: Providers<Ignored> = http.get("/config/providers").await?;
    let providers = listing.providers.iter().map(|provider| &provider.id);
    let off = |name| (name, json!({ "enabled": false }));
    let mcp: Map<_, _> = config.mcp.into_keys().map(off).collect();
    let last = json!({ "mcp": mcp, "provider": timers_off(providers) });
    let folder = connection.folder.clone();
    let written = blocking(move || mirror::write_last_config(&folder, &last)).await;
    written.map_err(recipe::unprepared)?;
    http.tell("/instance/dispose", Empty {}).await?;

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

pub async fn models(connection: &Connection) -> Result<Vec<Entry>, Failure> {
    let listing: Providers<BTreeMap<String, Entry>> =
        connection.http.get("/config/providers").await?;
    let providers = listing.providers.into_iter();
    Ok(providers
        .flat_map(|provider| provider.models.into_values())
        .collect())
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Silent {
    no_reply: bool,
    parts: [PromptPart<'static>; 0],
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Said {
    info: UserMessage,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct UserMessage {
    model: ModelRef,
}

/// No route tells the default, but a message that asks for no reply is given it.
pub async fn default_model(connection: &Connection) -> Result<ModelRef, Failure> {
    let id = create(connection).await?;
    let path = format!("/session/{id}/message");
    let said = connection
        .http
        .post(
            &path,
            Silent {
                no_reply: true,
                parts: [],
            },
        )
        .await;
    connection.close(&id).await;
    said.map(|said: Said| said.info.model)
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NewSession {
    title: &'static str,
    permission: [Rule; 1],
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Rule {
    permission: &'static str,
    pattern: &'static str,
    action: &'static str,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Session {
    id: String,
}

/// Only rules on the session hold against a project's config, and `ask` lets some commands through.
pub fn create(connection: &Connection) -> impl Future<Output = Result<String, Failure>> + use<> {
    let http = connection.http.clone();
    let deny_all = Rule {
        permission: "*",
        pattern: "*",
        action: "deny",
    };
    let body = NewSession {
        title: AGENT,
        permission: [deny_all],
    };
    async move { Ok(http.post::<Session>("/session", body).await?.id) }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Prompt<'a> {
    agent: &'static str,
    model: PromptModel,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    system: &'a str,
    parts: Vec<PromptPart<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PromptModel {
    #[serde(rename = "providerID")]
    provider: String,
    #[serde(rename = "modelID")]
    id: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "lowercase")]
enum PromptPart<'a> {
    Text { text: String },
    File { mime: &'a str, url: String },
}

pub async fn prompt(
    connection: &Connection,
    session: &str,
    step: &Step,
    system: &str,
    parts: Vec<Part<'_>>,
) -> Result<(), Failure> {
    let parts = parts.into_iter().map(|part| match part {
        Part::Text(text) => PromptPart::Text { text },
        Part::Image(image) => PromptPart::File {
            mime: &image.media_type,
            url: image.data_url(),
        },
    });
    let ModelRef {
        provider,
        id,
        variant,
    } = models::reference(step);
    let body = Prompt {
        agent: AGENT,
        model: PromptModel { provider, id },
        variant,
        system,
        parts: parts.collect(),
    };
    connection
        .http
        .tell(&format!("/session/{session}/prompt_async"), body)
        .await
}
