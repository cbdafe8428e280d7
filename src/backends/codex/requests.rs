//! What we ask of the app-server, and its replies, as types.

use std::{borrow::Cow, collections::BTreeMap, path::PathBuf};

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use super::{items::InputItem, settings::Overrides, tools::DynamicTool};

pub trait Request: Serialize {
    const METHOD: &'static str;
    type Reply: DeserializeOwned;
}

#[derive(Serialize)]
pub struct RequestFrame<'a, R> {
    pub id: u64,
    pub method: &'static str,
    pub params: &'a R,
}

#[derive(Serialize)]
pub struct NotificationFrame {
    pub method: &'static str,
}

#[derive(Serialize)]
pub struct ResultFrame<'a> {
    pub id: Value,
    pub result: &'a CallResult,
}

#[derive(Debug, Serialize)]
pub struct ErrorFrame {
    pub id: Value,
    pub error: RpcError,
}

#[derive(Debug, Serialize)]
pub struct RpcError {
    pub code: i32,
    pub message: &'static str,
}

/// The answer to an `item/tool/call`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    pub content_items: Vec<ResultContent>,
    pub success: bool,
}

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum ResultContent {
    InputText { text: String },
    InputImage { image_url: String },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    pub client_info: ClientInfo,
    pub capabilities: Capabilities,
}

#[derive(Serialize)]
pub struct ClientInfo {
    pub name: &'static str,
    pub version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    pub experimental_api: bool,
    pub request_attestation: bool,
    pub opt_out_notification_methods: &'static [&'static str],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Greeting {
    /// It reads `<client name>/<Codex's version> (<system>) …`.
    #[serde(default)]
    pub user_agent: String,
}

impl Request for Initialize {
    const METHOD: &'static str = "initialize";
    type Reply = Greeting;
}

#[derive(Serialize)]
pub struct ReadConfig<'a> {
    pub cwd: Cow<'a, str>,
}

#[derive(Deserialize)]
pub struct ConfigReply {
    pub config: Config,
}

/// The keys of the user's config that we read. The others can hold secrets, and are skipped.
#[derive(Debug, Default, Deserialize)]
pub struct Config {
    pub model: Option<String>,
    pub model_context_window: Option<u64>,
    pub model_reasoning_effort: Option<String>,
    pub model_reasoning_summary: Option<String>,
    pub model_provider: Option<String>,
    pub model_providers: Option<BTreeMap<String, ConfiguredProvider>>,
    pub openai_base_url: Option<String>,
    pub mcp_servers: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Debug, Deserialize)]
pub struct ConfiguredProvider {
    /// Empty in the table of a built-in provider, which holds only a few options.
    #[serde(default)]
    pub name: String,
}

impl Request for ReadConfig<'_> {
    const METHOD: &'static str = "config/read";
    type Reply = ConfigReply;
}

/// Unlike `account/read`, this needs no network.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GetAuthStatus {
    pub include_token: bool,
    pub refresh_token: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuthStatus {
    pub auth_method: Option<String>,
    pub requires_openai_auth: Option<bool>,
}

impl Request for GetAuthStatus {
    const METHOD: &'static str = "getAuthStatus";
    type Reply = AuthStatus;
}

#[derive(Serialize)]
pub struct ListModels {
    pub cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelPage {
    pub data: Vec<ListedModel>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedModel {
    pub model: String,
    #[serde(default)]
    pub is_default: bool,
}

impl Request for ListModels {
    const METHOD: &'static str = "model/list";
    type Reply = ModelPage;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartThread<'a> {
    pub model: Option<&'a str>,
    pub base_instructions: &'a str,
    pub dynamic_tools: Vec<DynamicTool<'a>>,
    cwd: Cow<'a, str>,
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
#[serde(rename_all = "camelCase")]
pub struct ThreadStarted {
    pub thread: ThreadInfo,
    pub model: String,
    /// The files that Codex puts before the conversation.
    #[serde(default)]
    pub instruction_sources: Vec<PathBuf>,
}

#[derive(Deserialize)]
pub struct ThreadInfo {
    pub id: String,
}

impl Request for StartThread<'_> {
    const METHOD: &'static str = "thread/start";
    type Reply = ThreadStarted;
}

/// A request about one thread.
#[derive(Serialize)]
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
pub struct InjectItems<'a> {
    pub items: &'a [InputItem<'a>],
}

impl Request for InjectItems<'_> {
    const METHOD: &'static str = "thread/inject_items";
    type Reply = IgnoredAny;
}

#[derive(Serialize)]
pub struct StartTurn<'a> {
    pub input: [(); 0],
    pub effort: Option<&'a str>,
}

impl Request for StartTurn<'_> {
    const METHOD: &'static str = "turn/start";
    type Reply = IgnoredAny;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Interrupt {
    /// An empty id stops whichever turn is running, also one whose start has not been confirmed yet.
    pub turn_id: &'static str,
}

impl Request for Interrupt {
    const METHOD: &'static str = "turn/interrupt";
    type Reply = IgnoredAny;
}

#[derive(Serialize)]
pub struct Unsubscribe {}

impl Request for Unsubscribe {
    const METHOD: &'static str = "thread/unsubscribe";
    type Reply = IgnoredAny;
}
