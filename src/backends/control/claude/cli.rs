//! Starts Claude Code processes, and gives each the settings of its step.

use std::{collections::BTreeMap, ffi::OsStr, sync::Arc};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{logs, models};
use crate::{
    adapter::Step,
    backends::control::{
        channel::{Channel, mcp_greeting},
        settings,
    },
    process::{IdleTime, Launch, Launcher, Process, Spares},
    seam::{Code, Failure, Report},
};

/// The in-band MCP server, which the preset's `--allowedTools` names too.
const SERVER: &str = "host";
/// The API's least budget for thinking, which has to stay under the output limit.
const LEAST_THINKING: u64 = 1024;
/// How many conversations' rate limits are remembered.
const MAX_RATE_LIMITS: usize = 64;

pub struct Cli {
    pub launcher: Arc<Launcher>,
    pub spares: Spares,
    /// The conversations whose last step met a rate limit, oldest first.
    rate_limits: Mutex<Vec<(String, Report)>>,
}

/// The one key of the user's settings that we have to know.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UserSettings {
    show_thinking_summaries: Option<bool>,
}

impl Cli {
    pub fn new(launcher: Arc<Launcher>, idle: IdleTime) -> Self {
        Self {
            launcher,
            spares: Spares::new(idle),
            rate_limits: Mutex::default(),
        }
    }

    /// Nothing in the launch depends on the request, so any spare serves any conversation.
    pub fn launch(&self) -> Result<Launch, Failure> {
        let launch = self.launcher.launch()?;
        self.check_gateway(&launch)?;
        logs::block(&self.launcher, &launch);
        let mut settings = json!({
            "crossSessionInbound": "refuse", "outputStyle": "default", "language": "", "switchModelsOnFlag": false,
            "env": self.pinned_env(),
        });
        // DSH has a place for reasoning, so summaries are on unless the user has chosen. Flag settings would beat theirs.
        if self.user_settings().show_thinking_summaries.is_none() {
            settings["showThinkingSummaries"] = true.into();
        }
        Ok(launch
            .args(&self.launcher.preset.args)
            .args(["--settings", &settings.to_string()]))
    }

    fn user_settings(&self) -> UserSettings {
        let folder = self.launcher.setup_folders().next().unwrap_or_default();
        settings::read(&folder.join("settings.json"))
    }

    /// The `env` of the user's settings.json beats the process's, and an `env` in flag settings beats both. So the recipe's
    /// variables go there too, with those that it removes left blank.
    fn pinned_env(&self) -> BTreeMap<String, String> {
        let preset = &self.launcher.preset;
        let removed = preset
            .env_remove
            .iter()
            .filter(|name| !name.contains('*'))
            .map(|name| (name.clone(), String::new()));
        removed.chain(preset.env.clone()).collect()
    }

    /// The request that sets what `step` has chosen. The rest is left to the user's settings.
    pub fn configure(&self, step: &Step, retries: Retries) -> Value {
        let mut settings = json!({});
        // This replaces the `env` of `--settings`, so it repeats it.
        let mut env = self.pinned_env();
        let mut set = |name: &str, value: &str| env.insert(name.into(), value.into());
        if step.model.id != models::DEFAULT {
            settings["model"] = step.model.id.as_str().into();
        }
        if let Some(effort) = step.effort() {
            settings["effortLevel"] = effort.into();
            set("CLAUDE_CODE_EFFORT_LEVEL", effort);
        }
        if let Some(limit) = step.max_tokens() {
            set("CLAUDE_CODE_MAX_OUTPUT_TOKENS", &limit.to_string());
            // For a model that takes a budget, the CLI would ask for one that the API refuses.
            if limit <= LEAST_THINKING {
                set("CLAUDE_CODE_DISABLE_THINKING", "1");
            }
        }
        if retries == Retries::Announced {
            set("CLAUDE_CODE_MAX_RETRIES", "1");
        }
        settings["env"] = json!(env);
        apply_settings(settings)
    }

    pub fn note_rate_limit(&self, step: &Step, report: Report) {
        let Some(id) = &step.request.options.session_id else {
            return;
        };
        let mut limits = self.rate_limits.lock();
        if limits.len() == MAX_RATE_LIMITS {
            limits.remove(0);
        }
        limits.push((id.to_string(), report));
    }

    /// The rate limit that this conversation's last step met.
    pub fn take_rate_limit(&self, step: &Step) -> Option<Report> {
        let id = step.request.options.session_id.as_deref()?;
        let mut limits = self.rate_limits.lock();
        let at = limits.iter().position(|(other, _)| other == id)?;
        Some(limits.remove(at).1)
    }

    /// An inherited address and key are a gateway's. With the key withheld, the CLI would hand that gateway the user's login.
    fn check_gateway(&self, launch: &Launch) -> Result<(), Failure> {
        const URL: &str = "ANTHROPIC_BASE_URL";
        let passed = |name: &str| {
            launch
                .env
                .get(OsStr::new(name))
                .and_then(|value| value.to_str())
                .filter(|value| !value.is_empty())
        };
        let foreign =
            passed(URL).is_some_and(|url| url.trim_end_matches('/') != "https://api.anthropic.com");
        let chosen = self.launcher.section.cli.env().any(|(name, _)| name == URL);
        if foreign
            && !chosen
            && passed("ANTHROPIC_AUTH_TOKEN").is_none()
            && self.launcher.withheld_keys().next().is_some()
        {
            let message = format!(
                "{URL} and ANTHROPIC_API_KEY are both set, and the key is not passed on by default. Set `claudeCode.useApiKey: true` \
                 to pay by use with it, or put {URL} in `claudeCode.env` to send your Claude login to that address."
            );
            return Err(Failure::new(Code::MissingCredential, message));
        }
        Ok(())
    }

    /// A process that has been given a system prompt and tools, and its answer to that.
    pub async fn connect(
        &self,
        launch: &Launch,
        spare: Option<Process>,
        system: &str,
        tools: &Value,
    ) -> Result<(Channel<Process>, Value), Failure> {
        let greet = async |process: Process| {
            let mut channel = Channel::new(process, tools);
            // The manifest saves the round trips of the MCP handshake.
            let manifest = json!({ "initializeResult": mcp_greeting(&Value::Null), "toolsListResult": { "tools": tools } });
            let request = json!({
                "subtype": "initialize", "systemPrompt": [system], "systemPromptSnapshot": false,
                "hooks": { "PostToolBatch": [{ "hookCallbackIds": ["hold"] }] },
                "sdkMcpServers": [SERVER], "sdkMcpServerManifests": { SERVER: manifest },
            });
            match channel.request(request).await {
                Ok(greeting) => Ok((channel, greeting)),
                Err(failure) => Err(channel.link.with_stderr(failure)),
            }
        };
        let start = async {
            if let Some(spare) = spare
                && let Ok(connected) = greet(spare).await
            {
                return Ok(connected);
            }
            greet(launch.spawn()?).await
        };
        self.launcher.start(start).await
    }
}

/// The CLI tells a failure's reason only if it will not retry, and the vendor's delay only if it will. So the attempt
/// after a rate limit, whose reason is known, allows one retry, and is interrupted as soon as that is announced.
#[derive(Clone, Copy, PartialEq)]
pub enum Retries {
    Off,
    Announced,
}

/// Unlike `set_model`, this leaves no note for the model.
pub fn apply_settings(settings: Value) -> Value {
    json!({ "subtype": "apply_flag_settings", "settings": settings })
}
