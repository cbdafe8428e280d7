//! Claude Code: a process for each conversation. `presets/claude-code.toml` has the recipe.

mod cli;
mod failure;
mod frames;
mod history;
mod logs;
mod models;
mod record;
mod session;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::{cli::Cli, session::ClaudeSession};
use super::content;
use crate::{
    adapter::{Backend, Context, Diagnosis, Listing, LlmAdapter, Route, Session, Step},
    seam::{Failure, Model, json::Lenient},
    tools::NameRules,
};

const ROUTE: &str = "claude-code";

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
        Ok(Arc::new(ClaudeCode(Arc::new(Cli::new(launcher, idle)))))
    },
};

#[derive(Deserialize, JsonSchema)]
struct Keys {}

struct ClaudeCode(Arc<Cli>);

#[async_trait]
impl LlmAdapter for ClaudeCode {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let (mut channel, greeting) = self
            .0
            .connect(&self.0.launch()?, None, "", &json!([]))
            .await?;
        models::list(&mut channel, &greeting).await
    }

    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        models::pick(route, id, listing)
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
        let (channel, _) = match history::take_transcript(&mut frames) {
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

        let mut session = ClaudeSession::new(cli.clone(), launch, channel, step).await?;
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
