//! What we ask of Qoder, its replies, and our answers to it.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{driver::Step, json::Ignored, protocols::control::frames::Request};

/// The in-band MCP server, which the preset names too.
const SERVER: &str = "dsh-host";
/// With an empty prompt, the CLI would use its own.
const NO_SYSTEM_PROMPT: &str = "Answer the user.";

#[derive(Serialize)]
pub struct Greet {
    pub daemon_protocol_version: u64,
    pub capabilities: [&'static str; 2],
    pub sdk_version: &'static str,
    pub auth: Auth,
}

/// It holds no secret: it tells the CLI to use its own login.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Auth {
    Qodercli,
}

#[derive(Deserialize)]
pub struct Greeting {
    pub daemon_protocol_version: u64,
    pub daemon_version: Option<String>,
    #[serde(default)]
    pub capabilities: Vec<String>,
}

impl Request for Greet {
    const NAME: &'static str = "daemon.initialize";
    type Reply = Greeting;
}

#[derive(Serialize)]
pub struct Authenticate {}

#[derive(Deserialize)]
pub struct Login {
    pub authenticated: bool,
}

impl Request for Authenticate {
    const NAME: &'static str = "daemon.authenticate";
    type Reply = Login;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GetModels {
    pub fetch_strategy: &'static str,
}

#[derive(Deserialize)]
pub struct Models {
    pub models: Vec<ModelEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelEntry {
    /// Its id.
    pub value: String,
    pub display_name: Option<String>,
    pub description: Option<String>,
    pub description_en: Option<String>,
    /// `system` for a built-in model.
    pub source: Option<String>,
    pub is_enabled: Option<bool>,
    pub is_default: Option<bool>,
    /// Whether it takes images.
    pub is_vl: Option<bool>,
    pub efforts: Option<Vec<String>>,
    pub default_effort: Option<String>,
    /// Whether reasoning can be switched off.
    pub supports_disabled: Option<bool>,
    /// A ceiling, which may cost more or need choosing.
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub available_context_windows: Option<Vec<u64>>,
    pub default_context_window: Option<u64>,
    /// The provider of a custom model.
    pub outer_provider: Option<String>,
}

impl Request for GetModels {
    const NAME: &'static str = "daemon.get_models";
    type Reply = Models;
}

/// The new session's id is beside the reply, not in it.
#[derive(Serialize)]
pub struct OpenSession<'a> {
    pub cwd: Cow<'a, str>,
    pub worker_args: Vec<String>,
}

impl Request for OpenSession<'_> {
    const NAME: &'static str = "daemon.open_session";
    type Reply = Ignored;
}

#[derive(Serialize)]
pub struct CloseSession {}

impl Request for CloseSession {
    const NAME: &'static str = "daemon.close_session";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize<'a> {
    system_prompt: &'a str,
    prompt_suggestions: bool,
    sdk_mcp_servers: [&'static str; 1],
    sdk_mcp_tool_overrides: BTreeMap<&'static str, BTreeMap<Cow<'a, str>, Exposed<'a>>>,
    model_policy_provider: bool,
    supports_catalog_ready_initialize: bool,
    initialize_timeout_ms: u64,
}

/// Without this, a tool gets a prefix, and may be hidden behind a search tool.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Exposed<'a> {
    exposed_name: Cow<'a, str>,
    always_load: bool,
}

impl<'a> Initialize<'a> {
    pub fn new(step: &'a Step) -> Self {
        let system = Some(&*step.request.system).filter(|system| !system.trim().is_empty());
        let names = step.request.tools.iter().map(|tool| step.alias(&tool.name));
        let exposed = names.map(|name| {
            (
                name.clone(),
                Exposed {
                    exposed_name: name,
                    always_load: true,
                },
            )
        });
        Self {
            system_prompt: system.unwrap_or(NO_SYSTEM_PROMPT),
            prompt_suggestions: false,
            sdk_mcp_servers: [SERVER],
            sdk_mcp_tool_overrides: [(SERVER, exposed.collect())].into(),
            model_policy_provider: true,
            supports_catalog_ready_initialize: true,
            initialize_timeout_ms: 120_000,
        }
    }
}

impl Request for Initialize<'_> {
    const NAME: &'static str = "initialize";
    type Reply = Ignored;
}

/// The answer to `get_model_policy`.
#[derive(Clone, Serialize)]
#[serde(tag = "type", rename = "get_model_policy")]
pub struct Policy {
    pub model: String,
    pub parameters: Parameters,
}

/// The CLI fails on a null.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub context_window: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outer_provider: Option<String>,
}

/// The answer to `can_use_tool`.
#[derive(Serialize)]
#[serde(
    tag = "behavior",
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
pub enum Permission {
    Allow {
        updated_input: Box<RawValue>,
        #[serde(rename = "toolUseID")]
        id: String,
    },
    Deny {
        message: &'static str,
        #[serde(rename = "toolUseID")]
        id: String,
    },
}
