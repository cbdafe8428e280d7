//! What the user's Codex config means for a thread, and the overrides that answer it. Pure.
//!
//! Only names are taken from the config. Its values can hold secrets.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::catalog::NO_LIMIT;
use crate::seam::json::Lenient;

pub const API_KEY: &str = "CODEX_API_KEY";
/// The built-in `openai` provider cannot be changed, so a variant of it needs an id of its own.
const OWN_PROVIDER: &str = "dsh-llmd-openai";

#[derive(Debug, Default, PartialEq)]
pub enum Provider {
    /// OpenAI, on Codex's stored login.
    #[default]
    Vendor,
    /// OpenAI, on the key in [`API_KEY`], which the app-server does not read by itself.
    VendorByKey,
    /// One that the user has defined, and whose retries can therefore be switched off.
    Defined(String),
    /// Another built-in one, such as Ollama or Bedrock.
    BuiltIn,
}

#[derive(Debug, Default)]
pub struct Settings {
    pub model: Option<String>,
    pub context_window: Option<u64>,
    pub provider: Provider,
    /// See `Diagnosis::credential`.
    pub credential: Option<String>,
    vendor_url: Option<String>,
    mcp_servers: Vec<String>,
}

impl Settings {
    /// From the answers to `config/read` and `getAuthStatus`. The latter is null if Codex gave none.
    pub fn read(config: &Value, login: &Value, use_key: bool) -> Self {
        let id = config["model_provider"].as_str().unwrap_or("openai");
        let provider = match id {
            "openai" if use_key => Provider::VendorByKey,
            "openai" => Provider::Vendor,
            // The table of a built-in provider holds a few options and no name.
            _ if config["model_providers"][id]["name"].text().is_empty() => Provider::BuiltIn,
            _ => Provider::Defined(id.into()),
        };
        let credential = match (
            login["requiresOpenaiAuth"].as_bool(),
            login["authMethod"].as_str(),
        ) {
            _ if provider == Provider::VendorByKey => {
                Some(format!("API key, billed by use ({API_KEY})"))
            }
            (Some(false), _) => Some(format!("provider in Codex's config ({id})")),
            (_, Some("apikey")) => Some("API key, billed by use (codex login)".into()),
            (_, Some(method)) => Some(format!("login ({method})")),
            (Some(true), None) => None,
            (None, None) => Some("not reported by Codex".into()),
        };
        Self {
            model: config["model"].non_empty(),
            context_window: config["model_context_window"].as_u64(),
            provider,
            credential,
            vendor_url: config["openai_base_url"].non_empty(),
            mcp_servers: config["mcp_servers"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .cloned()
                .collect(),
        }
    }

    /// The `config` of `thread/start`. Tables merge with the user's, so each server has to be named.
    pub fn overrides(&self, catalog: &Path, version: &str, avoid_websocket: bool) -> Value {
        let servers: Map<_, _> = self
            .mcp_servers
            .iter()
            .map(|name| (name.clone(), json!({ "enabled": false })))
            .collect();
        let mut config = json!({
            "model_catalog_json": catalog.to_string_lossy(), "model_context_window": NO_LIMIT, "mcp_servers": servers,
        });
        let (id, mut provider) = match &self.provider {
            Provider::Defined(id) => (id.as_str(), json!({})),
            Provider::VendorByKey => (OWN_PROVIDER, self.vendor_over_http(version, true)),
            Provider::Vendor if avoid_websocket => {
                (OWN_PROVIDER, self.vendor_over_http(version, false))
            }
            Provider::Vendor | Provider::BuiltIn => return config,
        };
        provider["request_max_retries"] = 0.into();
        provider["stream_max_retries"] = 0.into();
        config["model_provider"] = id.into();
        config["model_providers"] = json!({ id: provider });
        config
    }

    /// Codex's own provider, less its WebSocket.
    fn vendor_over_http(&self, version: &str, by_key: bool) -> Value {
        let mut provider = json!({
            "name": "OpenAI", "wire_api": "responses", "requires_openai_auth": !by_key,
            "http_headers": { "version": version },
            "env_http_headers": { "OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT" },
        });
        // With no address, Codex picks the one that goes with its stored login.
        if let Some(url) = self
            .vendor_url
            .as_deref()
            .or(by_key.then_some("https://api.openai.com/v1"))
        {
            provider["base_url"] = url.into();
        }
        if by_key {
            provider["env_key"] = API_KEY.into();
        }
        provider
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_answer_counts_as_logged_out() {
        let credential =
            |login: Value, use_key| Settings::read(&json!({}), &login, use_key).credential;
        let logged_out = json!({"requiresOpenaiAuth": true, "authMethod": null});
        assert_eq!(credential(logged_out.clone(), false), None);
        assert_eq!(
            credential(logged_out, true).unwrap(),
            "API key, billed by use (CODEX_API_KEY)"
        );
        assert_eq!(
            credential(
                json!({"requiresOpenaiAuth": true, "authMethod": "chatgpt"}),
                false
            )
            .unwrap(),
            "login (chatgpt)"
        );
        assert!(credential(Value::Null, false).is_some());
    }

    #[test]
    fn overrides_name_servers_and_providers_and_repeat_no_value() {
        let overrides = |provider: &str| {
            let config = json!({"model_provider": provider, "mcp_servers": {"a.b": {"env": {"K": "secret"}}},
                "model_providers": {"mine": {"name": "Mine", "experimental_bearer_token": "secret"}, "amazon-bedrock": {"name": ""}}});
            Settings::read(&config, &Value::Null, false).overrides(Path::new("c"), "1", false)
        };
        assert_eq!(
            overrides("mine")["mcp_servers"],
            json!({"a.b": {"enabled": false}})
        );
        assert_eq!(
            overrides("mine")["model_providers"],
            json!({"mine": {"request_max_retries": 0, "stream_max_retries": 0}})
        );
        assert!(
            ["openai", "ollama", "amazon-bedrock"]
                .iter()
                .all(|id| overrides(id)["model_providers"].is_null())
        );
    }
}
