//! What the user's Codex config means for a thread, and the overrides that answer it. Pure.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    catalog::NO_LIMIT,
    provider::{API_KEY, Provider, Table},
    users_config::{AuthStatus, Config},
};

/// Features with tools of their own, which the command line cannot switch off in every version.
const NEWER_FEATURES: [&str; 4] = [
    "features.config_tools",
    "features.model_catalog_lookup",
    "features.pets",
    "features.pets_creation",
];

#[derive(Debug)]
pub struct Settings {
    pub config: Config,
    pub provider: Provider,
    pub login: AuthStatus,
}

/// The `config` of `thread/start`. What it leaves out, such as verbosity, stays as the user has it.
#[derive(Debug, Serialize)]
pub struct Overrides {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_catalog_json: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_reasoning_summary: Option<&'static str>,
    #[serde(
        rename = "features.incremental_tools",
        skip_serializing_if = "Option::is_none"
    )]
    pub incremental_tools: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_search: Option<&'static str>,
    #[serde(flatten)]
    features: BTreeMap<&'static str, bool>,
    model_context_window: u64,
    /// Tables merge with the user's, so each server has to be named.
    mcp_servers: BTreeMap<String, McpServer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_provider: Option<String>,
    model_providers: BTreeMap<String, Table>,
}

#[derive(Debug, Serialize)]
struct McpServer {
    enabled: bool,
}

impl Settings {
    /// See `Diagnosis::credential`.
    pub fn credential(&self) -> Option<String> {
        if let Provider::Vendor { by_key: true, .. } = self.provider {
            return Some(format!("API key, billed by use ({API_KEY})"));
        }
        let provider = self.config.model_provider.as_deref().unwrap_or("openai");
        let method = self.login.auth_method.as_deref();
        match (self.login.requires_openai_auth, method) {
            (Some(false), _) => Some(format!("provider in Codex's config ({provider})")),
            (_, Some("apikey")) => Some("API key, billed by use (codex login)".into()),
            (_, Some(method)) => Some(format!("login ({method})")),
            (Some(true), None) => None,
            (None, None) => Some("not reported by Codex".into()),
        }
    }

    /// Whether steps run on a ChatGPT login, and not on a key or another provider.
    pub fn bills_a_plan(&self) -> bool {
        let by_key = matches!(self.provider, Provider::Vendor { by_key: true, .. });
        let has_login = self
            .login
            .auth_method
            .as_deref()
            .is_some_and(|method| method != "apikey");
        has_login && !by_key && self.login.requires_openai_auth != Some(false)
    }

    /// What every thread needs. `version` is Codex's.
    pub fn overrides(&self, version: &str, avoid_websocket: bool) -> Overrides {
        let servers = self.config.mcp_servers.iter().flat_map(BTreeMap::keys);
        let provider = self.provider.table(version, avoid_websocket);
        Overrides {
            model_catalog_json: None,
            model_reasoning_summary: None,
            incremental_tools: None,
            web_search: None,
            features: NEWER_FEATURES.map(|key| (key, false)).into(),
            model_context_window: NO_LIMIT,
            mcp_servers: servers
                .map(|name| (name.clone(), McpServer { enabled: false }))
                .collect(),
            model_provider: provider.as_ref().map(|(id, _)| id.clone()),
            model_providers: provider.into_iter().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn settings(config: Value, login: Value, by_key: bool) -> Settings {
        Settings {
            config: serde_json::from_value(config).unwrap(),
            provider: Provider::Vendor { url: None, by_key },
            login: serde_json::from_value(login).unwrap(),
        }
    }

    #[test]
    fn only_a_clear_answer_counts_as_logged_out() {
        let credential = |login, by_key| settings(json!({}), login, by_key).credential();
        let logged_out = json!({"requiresOpenaiAuth": true, "authMethod": null});
        let logged_in = json!({"requiresOpenaiAuth": true, "authMethod": "chatgpt"});
        assert_eq!(credential(logged_out.clone(), false), None);
        assert_eq!(
            credential(logged_out, true).unwrap(),
            "API key, billed by use (CODEX_API_KEY)"
        );
        assert_eq!(credential(logged_in, false).unwrap(), "login (chatgpt)");
        assert!(credential(json!({}), false).is_some());
    }

    #[test]
    fn overrides_name_each_server_and_repeat_no_value() {
        let config = json!({"mcp_servers": {"a.b": {"env": {"K": "secret"}}}});
        let overrides = settings(config, json!({}), false).overrides("1", false);
        assert_eq!(
            json!(overrides)["mcp_servers"],
            json!({"a.b": {"enabled": false}})
        );
    }
}
