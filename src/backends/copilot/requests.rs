//! What we ask of the CLI, and its replies.

use std::{borrow::Cow, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{driver::Step, dsh::Image, json::Ignored, protocols::json_rpc::Request};

const NO_LIMIT: u64 = 1_000_000_000;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Connect {}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Greeting {
    pub protocol_version: u64,
    pub version: String,
}

impl Request for Connect {
    const METHOD: &'static str = "connect";
    type Reply = Greeting;
}

/// Has the CLI ask us for its sessions' files.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ProvideStorage {
    initial_cwd: String,
    session_state_path: String,
    conventions: &'static str,
}

impl ProvideStorage {
    pub fn new(cwd: &Path) -> Self {
        Self {
            initial_cwd: cwd.to_string_lossy().into(),
            session_state_path: cwd.join("state").to_string_lossy().into(),
            conventions: if cfg!(windows) { "windows" } else { "posix" },
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Provided {
    pub success: bool,
}

impl Request for ProvideStorage {
    const METHOD: &'static str = "sessionFs.setProvider";
    type Reply = Provided;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct GetAuthStatus {}

/// It also names the user, which is not read.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AuthStatus {
    pub is_authenticated: bool,
    pub auth_type: Option<String>,
}

impl Request for GetAuthStatus {
    const METHOD: &'static str = "auth.getStatus";
    type Reply = AuthStatus;
}

/// The params of `session.create` and `session.resume`, with all that the CLI would do by itself switched off.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Setup<'a> {
    pub session_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'a str>,
    system_message: SystemMessage<'a>,
    tools: Vec<Tool<'a>>,
    client_name: &'static str,
    working_directory: Cow<'a, str>,
    /// With the user's own folder, their hooks and MCP servers would run, whatever the switches say.
    config_dir: Cow<'a, str>,
    available_tools: [&'static str; 1],
    /// No flag keeps the CLI from dialling these.
    disabled_mcp_servers: [&'static str; 2],
    /// Past its prompt limit the CLI compacts, even with `infinite_sessions` off.
    model_capabilities: Capabilities,
    streaming: bool,
    hooks: bool,
    skip_embedding_retrieval: bool,
    custom_agents_local_only: bool,
    #[serde(flatten)]
    off: Switches,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Switches {
    tool_search: Feature,
    large_output: Feature,
    infinite_sessions: Feature,
    memory: Feature,
    enable_config_discovery: bool,
    enable_file_hooks: bool,
    enable_skills: bool,
    enable_host_git_operations: bool,
    enable_session_store: bool,
    enable_session_telemetry: bool,
    enable_on_demand_instruction_discovery: bool,
    request_permission: bool,
    request_user_input: bool,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Feature {
    enabled: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct SystemMessage<'a> {
    mode: &'static str,
    content: &'a str,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    limits: Limits,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Limits {
    max_prompt_tokens: u64,
    max_context_window_tokens: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters: Value,
    skip_permission: bool,
    overrides_built_in_tool: bool,
    defer: &'static str,
}

impl<'a> Setup<'a> {
    /// A session with no prompt and no tools.
    pub fn new(session_id: &'a str, cwd: &'a Path) -> Self {
        Self {
            session_id,
            model: None,
            reasoning_effort: None,
            system_message: SystemMessage {
                mode: "replace",
                content: "",
            },
            tools: Vec::new(),
            client_name: env!("CARGO_PKG_NAME"),
            working_directory: cwd.to_string_lossy(),
            config_dir: cwd.to_string_lossy(),
            available_tools: ["custom:*"],
            disabled_mcp_servers: ["github-mcp-server", "githubiq"],
            model_capabilities: Capabilities {
                limits: Limits {
                    max_prompt_tokens: NO_LIMIT,
                    max_context_window_tokens: NO_LIMIT,
                },
            },
            streaming: true,
            hooks: true,
            skip_embedding_retrieval: true,
            custom_agents_local_only: true,
            off: Switches::default(),
        }
    }

    pub fn for_step(mut self, step: &'a Step) -> Self {
        let tools = step.request.tools.iter().map(|tool| Tool {
            name: step.alias(&tool.name),
            description: &tool.description,
            parameters: tool.schema(),
            skip_permission: true,
            overrides_built_in_tool: true,
            defer: "never",
        });
        self.tools = tools.collect();
        self.model = Some(&step.model.id);
        self.reasoning_effort = step.effort_in_force();
        self.system_message.content = &step.request.system;
        self
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Create<'a>(pub Setup<'a>);

impl Request for Create<'_> {
    const METHOD: &'static str = "session.create";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Resume<'a>(pub Setup<'a>);

impl Request for Resume<'_> {
    const METHOD: &'static str = "session.resume";
    type Reply = Ignored;
}

/// A request about one session.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct OnSession<'a, R> {
    pub session_id: &'a str,
    #[serde(flatten)]
    pub request: &'a R,
}

impl<R: Request> Request for OnSession<'_, R> {
    const METHOD: &'static str = R::METHOD;
    type Reply = R::Reply;
}

/// With any message the model request is billed as the user's, and with none as the agent's.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct SendMessages<'a> {
    pub messages: Vec<Prompt<'a>>,
}

impl Request for SendMessages<'_> {
    const METHOD: &'static str = "session.sendMessages";
    type Reply = Ignored;
}

/// The model sees its text, and then its images.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Prompt<'a> {
    pub prompt: String,
    pub attachments: Vec<Binary<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Binary<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    mime_type: &'a str,
    data: &'a str,
}

impl<'a> Binary<'a> {
    pub fn attached(image: &'a Image) -> Self {
        Self {
            kind: "blob",
            mime_type: &image.media_type,
            data: &image.base64,
        }
    }

    pub fn in_result(image: &'a Image) -> Self {
        Self {
            kind: "image",
            ..Self::attached(image)
        }
    }
}

/// Words that are not the user's. The model request is billed as the agent's.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Notify<'a> {
    pub message: &'a str,
}

impl Request for Notify<'_> {
    const METHOD: &'static str = "session.sendSystemNotification";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct GiveResult<'a> {
    pub request_id: &'a str,
    pub result: CallResult<'a>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct CallResult<'a> {
    pub text_result_for_llm: &'a str,
    pub binary_results_for_llm: Vec<Binary<'a>>,
    pub result_type: Then,
}

/// What follows a result. The model is not shown this, so a failed result is marked in words.
#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Then {
    /// The CLI asks the model once it has every result.
    #[serde(rename = "success")]
    GoOn,
    /// The turn ends once the CLI has every result. This one loses its images on Chat Completions.
    #[serde(rename = "rejected")]
    EndTurn,
}

impl Request for GiveResult<'_> {
    const METHOD: &'static str = "session.tools.handlePendingToolCall";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Abort {}

impl Request for Abort {
    const METHOD: &'static str = "session.abort";
    type Reply = Ignored;
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Destroy {}

impl Request for Destroy {
    const METHOD: &'static str = "session.destroy";
    type Reply = Ignored;
}
