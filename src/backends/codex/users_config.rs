//! What Codex tells of the user's config, login and models.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{config::Tier, json::Ignored};

/// The keys of the user's config that we read. The others can hold secrets, and are skipped.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Config {
    pub model: Option<String>,
    pub model_context_window: Option<u64>,
    pub model_reasoning_effort: Option<String>,
    pub model_reasoning_summary: Option<String>,
    service_tier: Option<String>,
    pub model_provider: Option<String>,
    pub model_providers: Option<BTreeMap<String, ConfiguredProvider>>,
    pub openai_base_url: Option<String>,
    pub mcp_servers: Option<BTreeMap<String, Ignored>>,
}

impl Config {
    pub fn tier(&self) -> Tier {
        match self.service_tier.as_deref() {
            Some("fast" | "priority" | "ultrafast") => Tier::Fast,
            _ => Tier::Standard,
        }
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ConfiguredProvider {
    /// Empty in the table of a built-in provider, which holds only a few options.
    #[serde(default)]
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AuthStatus {
    pub auth_method: Option<String>,
    pub requires_openai_auth: Option<bool>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ListedModel {
    pub model: String,
    #[serde(default)]
    pub is_default: bool,
}
