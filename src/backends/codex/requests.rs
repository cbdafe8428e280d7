//! What we ask of the app-server, and its replies, as types.

use std::{borrow::Cow, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    items::InputItem,
    settings::Overrides,
    tools::DynamicTool,
    users_config::{AuthStatus, Config, ListedModel},
};
use crate::{json::Ignored, protocols::json_rpc::Request};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    pub client_info: ClientInfo,
    pub capabilities: Capabilities,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ClientInfo {
    pub name: &'static str,
    pub version: &'static str,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    pub experimental_api: bool,
    pub request_attestation: bool,
    pub opt_out_notification_methods: &'static [&'static str],
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Greeting {
    /// It reads `<client name>/<Codex's version> (<system>) …`.
    #[serde(default)]
    user_agent: String,
}

impl Greeting {
    pub fn version(&self) -> &str {
        self.user_agent.split(['/', ' ']).nth(1).unwrap_or_default()
    }
}

impl Request for Initialize {
    const METHOD: &'static str = "initialize";
    type Reply = Greeting;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReadConfig<'a> {
    pub cwd: Cow<'a, str>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ConfigReply {
    pub config: Config,
}

impl Request for ReadConfig<'_> {
    const METHOD: &'static str = "config/read";
    type Reply = ConfigReply;
}

/// Unlike `account/read`, this needs no network.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct GetAuthStatus {
    pub include_token: bool,
    pub refresh_token: bool,
}

impl Request for GetAuthStatus {
    const METHOD: &'static str = "getAuthStatus";
    type Reply = AuthStatus;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ListModels {
    pub cursor: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ModelPage {
    pub data: Vec<ListedModel>,
    pub next_cursor: Option<String>,
}

impl Request for ListModels {
    const METHOD: &'static str = "model/list";
    type Reply = ModelPage;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct StartThread<'a> {
    pub model: Option<&'a str>,
    pub base_instructions: &'a str,
    pub dynamic_tools: Vec<DynamicTool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_tier: Option<&'static str>,
    cwd: Cow<'a, str>,
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    config: Overrides,
    ephemeral: bool,
    environments: [(); 0],
    approval_policy: &'static str,
    sandbox: &'static str,
    /// Only raw events tell where a response ends while its calls wait.
    experimental_raw_events: bool,
}

impl<'a> StartThread<'a> {
    /// A thread that is not stored and can touch nothing, with no prompt and no tools yet.
    pub fn new(cwd: Cow<'a, str>, config: Overrides) -> Self {
        Self {
            model: None,
            base_instructions: "",
            dynamic_tools: Vec::new(),
            service_tier: None,
            cwd,
            config,
            ephemeral: true,
            environments: [],
            approval_policy: "never",
            sandbox: "read-only",
            experimental_raw_events: true,
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ThreadStarted {
    pub thread: ThreadInfo,
    pub model: String,
    /// The files that Codex puts before the conversation.
    #[serde(default)]
    pub instruction_sources: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ThreadInfo {
    pub id: String,
}

impl Request for StartThread<'_> {
    const METHOD: &'static str = "thread/start";
    type Reply = ThreadStarted;
}

/// A request about one thread.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct OnThread<'a, R> {
    pub thread_id: &'a str,
    #[serde(flatten)]
    pub request: &'a R,
}

impl<R: Request> Request for OnThread<'_, R> {
    const METHOD: &'static str = R::METHOD;
    type Reply = R::Reply;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct InjectItems<'a> {
    pub items: &'a [InputItem<'a>],
}

impl Request for InjectItems<'_> {
    const METHOD: &'static str = "thread/inject_items";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StartTurn<'a> {
    pub input: [(); 0],
    pub effort: Option<&'a str>,
}

impl Request for StartTurn<'_> {
    const METHOD: &'static str = "turn/start";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Interrupt {
    /// An empty id stops whichever turn is running, also one whose start has not been confirmed yet.
    pub turn_id: &'static str,
}

impl Request for Interrupt {
    const METHOD: &'static str = "turn/interrupt";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Unsubscribe {}

impl Request for Unsubscribe {
    const METHOD: &'static str = "thread/unsubscribe";
    type Reply = Ignored;
}
