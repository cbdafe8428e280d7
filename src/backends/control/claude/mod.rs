//! Claude Code: a process for each conversation. `presets/claude-code.toml` has the recipe.

mod failure;
mod history;
mod session;

use std::{ffi::OsStr, sync::Arc};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::session::ClaudeSession;
use super::{
    channel::{Channel, mcp_greeting},
    content,
};
use crate::{
    adapter::{Backend, Context, Diagnosis, Listing, LlmAdapter, Route, Session, Step},
    process::{Launch, Launcher, Process, Spares},
    seam::{Code, Failure, Model, json::Lenient},
    tools::NameRules,
};

const ROUTE: &str = "claude-code";
/// The in-band MCP server, which the preset's `--allowedTools` names too.
const SERVER: &str = "host";
/// The most that the CLI passes on in a live tool result, rather than write to a file.
const MAX_RESULT_CHARS: usize = 450_000;

/// For a model whose window the CLI does not tell.
const USUAL_WINDOW: u64 = 200_000;

pub static BACKEND: Backend = Backend {
    section: "claudeCode",
    routes: &[Route {
        id: ROUTE,
        name: "Claude Code",
    }],
    preset: include_str!("../../../../presets/claude-code.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle }| {
        let Keys {} = launcher.section.own()?;
        Ok(Arc::new(ClaudeCode(Arc::new(Cli {
            launcher,
            spares: Spares::new(idle),
        }))))
    },
};

#[derive(Deserialize, JsonSchema)]
struct Keys {}

struct ClaudeCode(Arc<Cli>);

struct Cli {
    launcher: Arc<Launcher>,
    spares: Spares,
}

impl Cli {
    /// Nothing in the launch depends on the request, so any spare serves any conversation.
    fn launch(&self) -> Result<Launch, Failure> {
        let launch = self.launcher.launch()?;
        self.check_gateway(&launch)?;
        let settings = json!({ "crossSessionInbound": "refuse", "outputStyle": "default", "language": "", "env": self.pinned_env() });
        Ok(launch
            .args(&self.launcher.preset.args)
            .args(["--settings", &settings.to_string()]))
    }

    /// The `env` of the user's settings.json beats the process's, and an `env` in flag settings beats both. So the recipe's
    /// variables go there too, with those that it removes left blank.
    fn pinned_env(&self) -> Value {
        let preset = &self.launcher.preset;
        let removed = preset
            .env_remove
            .iter()
            .filter(|name| !name.contains('*'))
            .map(|name| (name.as_str(), ""));
        removed
            .chain(
                preset
                    .env
                    .iter()
                    .map(|(name, value)| (name.as_str(), value.as_str())),
            )
            .collect()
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
    async fn connect(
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

/// Unlike `set_model`, this leaves no note for the model.
fn apply_settings(settings: Value) -> Value {
    json!({ "subtype": "apply_flag_settings", "settings": settings })
}

#[async_trait]
impl LlmAdapter for ClaudeCode {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let (mut channel, greeting) = self
            .0
            .connect(&self.0.launch()?, None, "", &json!([]))
            .await?;
        let mut models = Vec::new();
        for entry in greeting["models"].items() {
            let id = entry["value"].text();
            channel
                .request(apply_settings(json!({ "model": id })))
                .await?;
            // The summary is worked out locally; the full report makes token-counting requests.
            let context = channel
                .request(json!({ "subtype": "get_context_usage", "detail": "summary" }))
                .await;
            models.push(Model {
                route: ROUTE.into(),
                id: id.into(),
                name: entry["displayName"].text().into(),
                description: entry["description"].non_empty(),
                context_window: context
                    .ok()
                    .and_then(|context| context["maxTokens"].as_u64())
                    .or(Some(USUAL_WINDOW)),
                images: true,
                efforts: entry["supportedEffortLevels"].strings(),
                is_default: id == "default",
                extra: entry["resolvedModel"].clone(),
                ..Model::default()
            });
        }
        Ok(models)
    }

    /// The CLI lists aliases but takes any full model id, so the vendor decides what exists.
    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        if let Some(listed) = listing.find(route, id) {
            return Some(listed.clone());
        }
        let unlisted = || Model {
            route: ROUTE.into(),
            context_window: Some(if id.ends_with("[1m]") {
                1_000_000
            } else {
                USUAL_WINDOW
            }),
            images: true,
            efforts: ["low", "medium", "high", "xhigh", "max"]
                .map(String::from)
                .into(),
            ..Model::default()
        };
        let like = listing
            .models
            .iter()
            .find(|model| model.extra == id)
            .cloned()
            .unwrap_or_else(unlisted);
        (!id.is_empty()).then(|| Model {
            id: id.into(),
            name: id.into(),
            is_default: false,
            ..like
        })
    }

    /// The CLI drops a tool named `ToolSearch`, and adds text of its own for some that are named like its own.
    fn name_rules(&self) -> NameRules {
        NameRules {
            reserved: |name| {
                matches!(
                    name,
                    "ToolSearch" | "Agent" | "Task" | "Bash" | "Read" | "Skill"
                )
            },
            ..NameRules::PLAIN
        }
    }

    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let cli = &self.0;
        let tools = step.request.tools.iter().map(|tool| {
            let mut entry = content::mcp_tool(step, tool);
            entry["_meta"] = json!({ "anthropic/maxResultSizeChars": 500_000 });
            entry
        });
        let launch = cli.launch()?;
        let (system, tools, mut frames) =
            (&step.request.system, tools.collect(), history::frames(step));
        let (mut channel, _) = match history::take_transcript(&mut frames) {
            None => {
                cli.connect(&launch, cli.spares.take(&launch), system, &tools)
                    .await?
            }
            Some(transcript) => {
                // The CLI has read the file by the time it answers, and it is deleted then.
                let file = cli
                    .launcher
                    .scratch
                    .write_temporary(".jsonl", transcript.as_bytes())?;
                cli.connect(
                    &launch.clone().args(["--resume".as_ref(), file.as_os_str()]),
                    None,
                    system,
                    &tools,
                )
                .await?
            }
        };

        let mut settings = json!({ "model": step.model.id });
        if let Some(effort) = step.effort() {
            settings["effortLevel"] = effort.into();
        }
        if let Some(limit) = step.max_tokens() {
            // This replaces the `env` of `--settings`, so it repeats it.
            settings["env"] = cli.pinned_env();
            settings["env"]["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = limit.to_string().into();
        }
        channel.request(apply_settings(settings)).await?;

        let mut session = ClaudeSession::new(cli.clone(), launch, channel);
        session.replay(frames, step).await?;
        Ok(Box::new(session))
    }

    fn renew(&self) {
        self.0.spares.clear();
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let (_, greeting) = self
            .0
            .connect(&self.0.launch()?, None, "", &json!([]))
            .await?;
        let account = &greeting["account"];
        let source = |key: &str| {
            account[key]
                .non_empty()
                .filter(|source| !["none", "firstParty"].contains(&source.as_str()))
        };
        let credential = (source("apiProvider").map(|cloud| format!("cloud account ({cloud})")))
            .or(source("apiKeySource").map(|key| format!("API key, billed by use ({key})")))
            .or(source("subscriptionType").map(|plan| format!("subscription ({plan})")))
            .or(source("tokenSource").map(|token| format!("login ({token})")));
        Ok(Diagnosis {
            version: greeting["claude_code_version"].non_empty(),
            credential,
            ..Diagnosis::default()
        })
    }
}
