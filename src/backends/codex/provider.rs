//! The provider that a thread runs on: the user's, less its retries and its timer. Pure.
//!
//! Codex lets no built-in provider be changed, so such a one is spelled out again under an id of ours.

use std::{collections::BTreeMap, ffi::OsStr};

use serde::Serialize;

use super::{catalog::NO_LIMIT, users_config::Config};
use crate::process::Variables;

pub const API_KEY: &str = "CODEX_API_KEY";

#[derive(Debug, PartialEq)]
pub enum Provider {
    /// OpenAI, on Codex's stored login or else on [`API_KEY`], which the app-server does not read by itself.
    Vendor { url: Option<String>, by_key: bool },
    /// Ollama or LM Studio.
    Local { url: String },
    /// One that the user has defined, by its id.
    Defined(String),
    /// A built-in one that cannot be spelled out, such as Bedrock.
    Fixed,
}

/// An entry of `model_providers`. It merges with the user's entry of the same id.
#[derive(Debug, Default, Serialize)]
pub struct Table {
    request_max_retries: u8,
    stream_max_retries: u8,
    stream_idle_timeout_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    supports_websockets: Option<bool>,
    #[serde(flatten)]
    definition: Option<Definition>,
}

#[derive(Debug, Default, Serialize)]
struct Definition {
    name: &'static str,
    /// With none, Codex picks the one that goes with its stored login.
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    env_key: Option<&'static str>,
    requires_openai_auth: bool,
    http_headers: BTreeMap<&'static str, String>,
    env_http_headers: BTreeMap<&'static str, &'static str>,
}

impl Provider {
    /// `env` is Codex's environment.
    pub fn read(config: &Config, env: &Variables, use_api_key: bool) -> Self {
        let variable = |name: &str| {
            let value = env.get(OsStr::new(name))?.to_str()?;
            Some(value).filter(|value| !value.trim().is_empty())
        };
        let local = |default_port: u16| {
            let port = variable("CODEX_OSS_PORT").and_then(|port| port.parse().ok());
            let on_port = format!("http://localhost:{}/v1", port.unwrap_or(default_port));
            Self::Local {
                url: variable("CODEX_OSS_BASE_URL").map_or(on_port, str::to_owned),
            }
        };
        let is_defined = |id: &str| {
            let table = config.model_providers.as_ref().and_then(|all| all.get(id));
            table.is_some_and(|table| !table.name.is_empty())
        };
        match config.model_provider.as_deref().unwrap_or("openai") {
            "openai" => Self::Vendor {
                url: config.openai_base_url.clone().filter(|url| !url.is_empty()),
                by_key: use_api_key && variable(API_KEY).is_some(),
            },
            "ollama" => local(11434),
            "lmstudio" => local(1234),
            id if is_defined(id) => Self::Defined(id.into()),
            _ => Self::Fixed,
        }
    }

    /// Its id and its table. `version` is Codex's.
    pub fn table(&self, version: &str, avoid_websocket: bool) -> Option<(String, Table)> {
        let mut table = Table {
            // `stallTimeoutSeconds` decides, and can be raised while the thread lives.
            stream_idle_timeout_ms: NO_LIMIT,
            supports_websockets: avoid_websocket.then_some(false),
            ..Table::default()
        };
        let id = match self {
            Self::Fixed => return None,
            Self::Defined(id) => id,
            Self::Local { url } => {
                table.definition = Some(Definition {
                    name: "gpt-oss",
                    base_url: Some(url.clone()),
                    ..Definition::default()
                });
                "dsh-llmd-local"
            }
            Self::Vendor { url, by_key } => {
                table.definition = Some(Definition::vendor(url.as_deref(), *by_key, version));
                table.supports_websockets = Some(!avoid_websocket);
                "dsh-llmd-openai"
            }
        };
        Some((id.into(), table))
    }
}

impl Definition {
    fn vendor(url: Option<&str>, by_key: bool, version: &str) -> Self {
        let url = url.or(by_key.then_some("https://api.openai.com/v1"));
        Self {
            name: "OpenAI",
            base_url: url.map(str::to_owned),
            env_key: by_key.then_some(API_KEY),
            requires_openai_auth: !by_key,
            http_headers: [("version", version.into())].into(),
            env_http_headers: [
                ("OpenAI-Organization", "OPENAI_ORGANIZATION"),
                ("OpenAI-Project", "OPENAI_PROJECT"),
            ]
            .into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn table(id: &str, env: &[(&str, &str)]) -> Value {
        let config = json!({"model_provider": id, "model_providers": {
            "mine": {"name": "Mine", "experimental_bearer_token": "secret"}, "amazon-bedrock": {"name": ""},
        }});
        let config = serde_json::from_value(config).unwrap();
        let env = env.iter().map(|(name, value)| (name.into(), value.into()));
        json!(Provider::read(&config, &env.collect(), false).table("1", false))[1].clone()
    }

    #[test]
    fn no_provider_that_can_be_changed_retries_or_times_out() {
        let quiet = json!({"request_max_retries": 0, "stream_max_retries": 0, "stream_idle_timeout_ms": NO_LIMIT});
        assert_eq!(table("mine", &[]), quiet);
        for id in ["openai", "ollama", "lmstudio"] {
            for (key, value) in quiet.as_object().unwrap() {
                assert_eq!(table(id, &[])[key], *value, "{id}");
            }
        }
        assert_eq!(table("amazon-bedrock", &[]), Value::Null);
    }

    #[test]
    fn a_local_provider_keeps_its_address() {
        let url = |id, env| table(id, env)["base_url"].take();
        assert_eq!(url("ollama", &[]), "http://localhost:11434/v1");
        assert_eq!(url("lmstudio", &[]), "http://localhost:1234/v1");
        assert_eq!(
            url("ollama", &[("CODEX_OSS_PORT", "7")]),
            "http://localhost:7/v1"
        );
    }
}
