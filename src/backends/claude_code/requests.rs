//! What we ask of Claude Code, and its replies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    json::Ignored,
    protocols::{control::frames::Request, mcp},
};

/// The in-band MCP server, which the preset's `--allowedTools` names too.
const SERVER: &str = "host";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize<'a> {
    system_prompt: [&'a str; 1],
    system_prompt_snapshot: bool,
    hooks: Hooks,
    sdk_mcp_servers: [&'static str; 1],
    /// It saves the round trips of the MCP handshake.
    sdk_mcp_server_manifests: BTreeMap<&'static str, Manifest<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Hooks {
    post_tool_batch: [Hook; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hook {
    hook_callback_ids: [&'static str; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest<'a> {
    initialize_result: mcp::Greeting,
    tools_list_result: &'a RawValue,
}

impl<'a> Initialize<'a> {
    pub fn new(system: &'a str, tools: &'a mcp::Server) -> Self {
        let hold = Hook {
            hook_callback_ids: ["hold"],
        };
        let manifest = Manifest {
            initialize_result: mcp::Greeting::default(),
            tools_list_result: tools.tools(),
        };
        Self {
            system_prompt: [system],
            system_prompt_snapshot: false,
            hooks: Hooks {
                post_tool_batch: [hold],
            },
            sdk_mcp_servers: [SERVER],
            sdk_mcp_server_manifests: [(SERVER, manifest)].into(),
        }
    }
}

#[derive(Deserialize)]
pub struct Greeting {
    pub models: Vec<ModelEntry>,
    pub account: Account,
    pub claude_code_version: Option<String>,
}

impl Request for Initialize<'_> {
    const NAME: &'static str = "initialize";
    type Reply = Greeting;
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelEntry {
    /// An alias, or a full id from the user's settings.
    pub value: String,
    pub resolved_model: Option<String>,
    pub display_name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub supported_effort_levels: Vec<String>,
}

/// It also names the user, which is not read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    api_provider: Option<String>,
    api_key_source: Option<String>,
    subscription_type: Option<String>,
    token_source: Option<String>,
}

impl Account {
    /// See `Diagnosis::credential`.
    pub fn credential(self) -> Option<String> {
        let sources = [
            ("cloud account", self.api_provider),
            ("API key, billed by use", self.api_key_source),
            ("subscription", self.subscription_type),
            ("login", self.token_source),
        ];
        sources.into_iter().find_map(|(kind, source)| {
            let source =
                source.filter(|source| !["", "none", "firstParty"].contains(&source.as_str()))?;
            Some(format!("{kind} ({source})"))
        })
    }
}

/// Unlike `set_model`, this leaves no note for the model.
#[derive(Serialize)]
pub struct ApplySettings<'a> {
    pub settings: StepSettings<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepSettings<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort_level: Option<&'a str>,
    /// A model without a fast mode ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast_mode: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<BTreeMap<String, String>>,
}

impl Request for ApplySettings<'_> {
    const NAME: &'static str = "apply_flag_settings";
    type Reply = Ignored;
}

#[derive(Serialize)]
pub struct GetContextUsage {
    detail: &'static str,
}

/// The summary is worked out locally; the full report makes token-counting requests.
pub const GET_IN_FORCE: GetContextUsage = GetContextUsage { detail: "summary" };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InForce {
    /// The model that the next request will ask for.
    pub model: String,
    pub max_tokens: Option<u64>,
}

impl Request for GetContextUsage {
    const NAME: &'static str = "get_context_usage";
    type Reply = InForce;
}

#[derive(Serialize)]
pub struct ListModels {}

#[derive(Deserialize)]
pub struct Models {
    pub models: Vec<ModelEntry>,
}

impl Request for ListModels {
    const NAME: &'static str = "list_models";
    type Reply = Models;
}

/// The `_meta` of a tool.
#[derive(Clone, Copy, Serialize)]
pub struct ToolMeta {
    #[serde(rename = "anthropic/maxResultSizeChars")]
    max_result_chars: usize,
}

pub const TOOL_META: ToolMeta = ToolMeta {
    max_result_chars: 500_000,
};

/// The `_meta` of a call's result.
#[derive(Serialize)]
pub struct ResultMeta {
    #[serde(rename = "claude/endTurn")]
    pub ends_turn: bool,
}

/// The answer to a hook that lets the CLI go on.
#[derive(Serialize)]
pub struct GoOn {}
