//! Codex: one `codex app-server` for all conversations, each on an ephemeral thread. `presets/codex.toml` has the recipe.

mod catalog;
mod catalog_files;
mod connection;
#[cfg(test)]
pub mod contracts;
mod databases;
mod failure;
mod frames;
mod items;
mod plan;
mod provider;
mod replay;
mod requests;
mod response;
mod search;
mod session;
mod settings;
mod tools;
mod users_config;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    catalog::ROUTE,
    catalog_files::CatalogFiles,
    connection::{Connection, ask, start_thread},
    provider::Provider,
    requests::{GetAuthStatus, ListModels, ReadConfig, StartThread, ThreadStarted},
    session::CodexSession,
    settings::Settings,
};
use crate::{
    config::Tier,
    driver::{
        Backend, Context, Diagnosis, Found, Launcher, Listing, LlmAdapter, Model, Reading, Route,
        Session, Step,
    },
    dsh::{Code, Failure},
    fit::NameRules,
    hub::{Hub, Server},
    process::Launch,
};

pub static BACKEND: Backend = Backend {
    section: "codex",
    routes: &[Route {
        id: ROUTE,
        name: "Codex",
    }],
    preset: include_str!("../../../presets/codex.toml"),
    schema: Keys::json_schema,
    build: |Context {
                launcher,
                idle,
                cache,
            }| {
        let Keys { tier } = launcher.section.own()?;
        Ok(Arc::new(Codex {
            launcher,
            tier,
            hub: Hub::new(idle),
            catalogs: CatalogFiles(cache),
        }))
    },
};

#[derive(Deserialize, JsonSchema)]
struct Keys {
    /// `fast` asks for priority processing, which uses up a plan sooner. Default: `service_tier` in Codex's config.
    tier: Option<Tier>,
}

struct Codex {
    launcher: Arc<Launcher>,
    tier: Option<Tier>,
    hub: Hub<Connection>,
    catalogs: CatalogFiles,
}

impl Codex {
    async fn server(&self, launch: &Launch) -> Result<Arc<Server<Connection>>, Failure> {
        let start = async {
            let app_server = launch.clone().args(&self.launcher.preset.args);
            let app_server = databases::make_private(app_server, &self.launcher).await?;
            Connection::start(&app_server, self.launcher.gauge.clone()).await
        };
        self.hub
            .server(&launch.program.fingerprint, self.launcher.starts.run(start))
            .await
    }

    /// Read for every thread, as Codex does: an MCP server that the user has just added must not start either.
    async fn settings(
        &self,
        launch: &Launch,
        server: &Server<Connection>,
    ) -> Result<Settings, Failure> {
        let config = ReadConfig {
            cwd: launch.cwd.to_string_lossy(),
        };
        let login = GetAuthStatus {
            include_token: false,
            refresh_token: false,
        };
        let (config, login) = tokio::join!(ask(server, &config), ask(server, &login));
        let config = config?.config;
        let use_api_key = self.launcher.section.cli.use_api_key;
        Ok(Settings {
            provider: Provider::read(&config, &launch.env, use_api_key),
            config,
            login: login.unwrap_or_default(),
        })
    }

    async fn logged_in(&self) -> Result<(Launch, Arc<Server<Connection>>, Settings), Failure> {
        let launch = self.launcher.launch().await?;
        let server = self.server(&launch).await?;
        let settings = self.settings(&launch, &server).await?;
        if settings.credential().is_none() {
            server.retire();
            return Err(self.launcher.logged_out());
        }
        Ok((launch, server, settings))
    }
}

#[async_trait]
impl LlmAdapter for Codex {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let launch = self.launcher.launch().await?;
        let server = self.server(&launch).await?;
        let settings = self.settings(&launch, &server).await?;
        let mut listed = Vec::new();
        let mut cursor = None;
        loop {
            let page = ask(&server, &ListModels { cursor }).await?;
            listed.extend(page.data);
            cursor = page.next_cursor;
            if cursor.is_none() {
                break;
            }
        }
        // Only now, so that two processes do not refresh the login at once.
        let entries = catalog_files::entries(&launch).await?;
        let models = catalog::models(&listed, &entries, &settings.config)?;
        let ids: Vec<_> = models.iter().map(|model| model.id.as_str()).collect();
        self.catalogs.store(&launch.program, &entries, ids).await?;
        Ok(models)
    }

    /// Codex refuses the `mcp` names, and takes the other two but does not offer them.
    fn name_rules(&self) -> NameRules {
        NameRules {
            reserved: |name| {
                matches!(name, "mcp" | "exec_command" | "shell_command")
                    || name.starts_with("mcp__")
            },
            ..NameRules::PLAIN
        }
    }

    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        if let Some(effort) = step
            .effort()
            .filter(|effort| !step.model.efforts.iter().any(|known| known == effort))
        {
            let message = format!(
                "{} has no effort {effort:?}. Pick one from `dsh-llmd models`.",
                step.model.id
            );
            return Err(Failure::new(Code::Unsupported, message));
        }
        let (launch, server, settings) = self.logged_in().await?;
        let catalog = self.catalogs.get(&launch, &step.model.id).await?;
        let connection = server.protocol();
        let mut overrides = settings.overrides(connection.version(), connection.avoids_websocket());
        overrides.model_catalog_json = Some(catalog.to_string_lossy().into());
        if settings.config.model_reasoning_summary.is_none() && !step.model.efforts.is_empty() {
            // Codex's own default is none, which would leave DSH with nothing to show while the model thinks.
            overrides.model_reasoning_summary = Some("auto");
        }
        if step.request.tools.is_empty() {
            // Else Codex 0.177 sends the system prompt twice on a thread that has no tools and starts with raw items.
            overrides.incremental_tools = Some(false);
        }
        let mut params = StartThread::new(launch.cwd.to_string_lossy(), overrides);
        params.model = Some(&step.model.id);
        params.base_instructions = &step.request.system;
        params.dynamic_tools = tools::offer(step);
        params.service_tier = match step.tier(self.tier) {
            Some(Tier::Fast) => Some("priority"),
            // Any other tier of the user's is a cheaper one, and stays.
            Some(Tier::Standard) if settings.config.tier() == Tier::Fast => Some("default"),
            _ => None,
        };
        let (seat, started) = start_thread(&server, &params).await?;
        let why = "its settings or its administrator's choose that";
        failure::check_model(&step.model.id, &started.model, why)?;
        Ok(Box::new(
            CodexSession::start(self.launcher.clone(), seat, step).await?,
        ))
    }

    fn renew(&self) {
        self.hub.retire();
    }

    fn stalled(&self) {
        self.hub.check();
    }

    async fn prepare(&self, model: &Model) -> Result<(), Failure> {
        let launch = self.launcher.launch().await?;
        let server = self.server(&launch).await?;
        self.catalogs.get(&launch, &model.id).await?;
        // A server's first thread is slow.
        let settings = self.settings(&launch, &server).await?;
        try_thread(&launch, &server, &settings).await?;
        Ok(())
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let launch = self.launcher.launch().await?;
        let server = self.server(&launch).await?;
        let settings = self.settings(&launch, &server).await?;
        // Only a thread tells which files Codex adds.
        let started = try_thread(&launch, &server, &settings).await?;
        let version = server.protocol().version();
        Ok(Diagnosis {
            version: Some(version.to_owned()).filter(|version| !version.is_empty()),
            credential: settings.credential(),
            instruction_files: started.instruction_sources,
            tier: self.tier.or(Some(settings.config.tier())),
        })
    }

    async fn search(&self, query: &str, listing: &Listing) -> Result<Option<Found>, Failure> {
        let (launch, server, settings) = self.logged_in().await?;
        let Some(model) = listing.on(ROUTE).find(|model| model.searches) else {
            return Ok(None);
        };
        let catalog = self.catalogs.get(&launch, &model.id).await?;
        let mut overrides = settings.overrides(server.protocol().version(), true);
        overrides.model_catalog_json = Some(catalog.to_string_lossy().into());
        overrides.web_search = Some("live");
        let mut params = StartThread::new(launch.cwd.to_string_lossy(), overrides);
        params.model = Some(&model.id);
        params.base_instructions = search::SYSTEM;
        params.service_tier = (settings.config.tier() == Tier::Fast).then_some("default");
        let (seat, _) = start_thread(&server, &params).await?;
        // The API refuses its search with a lower effort.
        let effort = model
            .efforts
            .iter()
            .map(String::as_str)
            .find(|&effort| effort == "low");
        search::run(&self.launcher, seat, query, effort)
            .await
            .map(Some)
    }

    async fn read_plan(&self) -> Result<Reading, Failure> {
        let (_, server, settings) = self.logged_in().await?;
        if !settings.bills_a_plan() {
            return Ok(Reading::default());
        }
        Ok(ask(&server, &plan::ReadLimits {}).await?.reading())
    }
}

/// Starts a thread and lets it go. With no turn and no WebSocket, it makes no model request.
async fn try_thread(
    launch: &Launch,
    server: &Arc<Server<Connection>>,
    settings: &Settings,
) -> Result<ThreadStarted, Failure> {
    let overrides = settings.overrides(server.protocol().version(), true);
    let params = StartThread::new(launch.cwd.to_string_lossy(), overrides);
    let (_, started) = start_thread(server, &params).await?;
    Ok(started)
}
