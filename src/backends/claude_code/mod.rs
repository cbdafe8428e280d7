//! Claude Code: a process for each conversation. `presets/claude-code.toml` has the recipe.

mod failure;
mod frames;
mod history;
mod logs;
mod models;
mod pipe;
mod plan;
mod recipe;
mod record;
mod requests;
mod search;
mod session;
mod spares;
mod starter;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    history::History, models::ROUTE, requests::TOOL_META, session::ClaudeSession, starter::Starter,
};
use crate::{
    config::Tier,
    driver::{
        Backend, Context, Diagnosis, Found, Listing, LlmAdapter, Model, Reading, Route, Session,
        Step,
    },
    dsh::Failure,
    fit::NameRules,
    protocols::mcp,
};

pub static BACKEND: Backend = Backend {
    section: "claudeCode",
    routes: &[Route {
        id: ROUTE,
        name: "Claude Code",
    }],
    preset: include_str!("../../../presets/claude-code.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle, .. }| {
        let Keys { tier } = launcher.section.own()?;
        Ok(Arc::new(ClaudeCode(Arc::new(Starter::new(
            launcher, idle, tier,
        )))))
    },
};

#[derive(Deserialize, JsonSchema)]
struct Keys {
    /// `fast` turns on fast mode for the models that have it, which is billed on top of a plan. Default `standard`.
    tier: Option<Tier>,
}

struct ClaudeCode(Arc<Starter>);

#[async_trait]
impl LlmAdapter for ClaudeCode {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let (mut channel, greeting) = self.0.start_bare().await?;
        models::list(&mut channel, greeting.models).await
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
        let starter = &self.0;
        let launch = starter.launch().await?;
        let tools = mcp::Server::new(step, Some(TOOL_META));
        let system = &step.request.system;
        let mut history = History::of(step);
        let channel =
            match history.take_transcript(step.request.options.fitted_images == Some(true)) {
                None => starter.start(&launch, system, tools).await?,
                Some(transcript) => {
                    starter
                        .start_from(transcript, &launch, system, tools)
                        .await?
                }
            };
        let mut session = ClaudeSession::new(starter.clone(), launch, channel, step).await?;
        session.replay(history, step).await?;
        Ok(Box::new(session))
    }

    async fn prepare(&self, _: &Model) -> Result<(), Failure> {
        self.0.prepare().await
    }

    fn renew(&self) {
        self.0.spares.clear();
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let (_, greeting) = self.0.start_bare().await?;
        Ok(Diagnosis {
            version: greeting.claude_code_version,
            credential: greeting.account.credential(),
            tier: self.0.tier.or(Some(Tier::Standard)),
            ..Diagnosis::default()
        })
    }

    async fn search(&self, query: &str, listing: &Listing) -> Result<Option<Found>, Failure> {
        search::run(&self.0, query, listing).await.map(Some)
    }

    async fn read_plan(&self) -> Result<Reading, Failure> {
        let launcher = &self.0.launcher;
        let launch = launcher.with_files(recipe::launch_for_usage).await?;
        let (mut channel, greeting) = self.0.start_as(launch, "").await?;
        if greeting.account.credential().is_none() {
            return Err(launcher.logged_out());
        }
        Ok(channel.request(&plan::GET_USAGE).await?.reading())
    }
}
