//! Codex: one `codex app-server` for all conversations, each on an ephemeral thread. `presets/codex.toml` has the recipe.

mod catalog;
mod databases;
mod failure;
mod frames;
mod items;
mod provider;
mod replay;
mod requests;
mod response;
mod server;
mod session;
mod settings;
mod tools;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use self::{
    provider::Provider,
    requests::{GetAuthStatus, ListModels, ReadConfig, StartThread},
    server::Server,
    session::CodexSession,
    settings::Settings,
};
use crate::{
    adapter::{Backend, Context, Diagnosis, LlmAdapter, Route, Session, Step},
    process::{Launch, Launcher, SharedProcess},
    seam::{Code, Failure, Model, Report},
    tools::NameRules,
};

const ROUTE: &str = "codex";
/// Apart from the working directory, which stays empty.
const CATALOG_FOLDER: &str = "codex-catalogs";

pub static BACKEND: Backend = Backend {
    section: "codex",
    routes: &[Route {
        id: ROUTE,
        name: "Codex",
    }],
    preset: include_str!("../../../presets/codex.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle }| {
        let Keys {} = launcher.section.own()?;
        Ok(Arc::new(Codex(Arc::new(Cli {
            launcher,
            shared: SharedProcess::new(idle),
        }))))
    },
};

#[derive(Deserialize, JsonSchema)]
struct Keys {}

struct Codex(Arc<Cli>);

struct Cli {
    launcher: Arc<Launcher>,
    shared: SharedProcess<Server>,
}

impl Cli {
    /// The server of the Codex that is installed now.
    async fn server(&self, launch: &Launch) -> Result<Arc<Server>, Failure> {
        let installed = launch.program.fingerprint();
        let usable = |server: &Server| server.is_usable() && server.fingerprint == installed;
        let start = async {
            let app_server = launch.clone().args(&self.launcher.preset.args);
            Server::start(&databases::make_private(app_server, &self.launcher.scratch).await?).await
        };
        self.shared.get(usable, self.launcher.start(start)).await
    }

    /// Codex's catalog as the vendor serves it to this account, or else as it ships.
    async fn entries(&self, launch: &Launch) -> Result<Value, Failure> {
        let dump = launch.clone().args(["debug", "models"]);
        let live = tokio::time::timeout(Duration::from_secs(7), dump.output()).await;
        if let Some(entries) = live
            .ok()
            .and_then(Result::ok)
            .and_then(|text| catalog::parse(&text).ok())
        {
            return Ok(entries);
        }
        catalog::parse(&dump.args(["--bundled"]).output().await?)
    }

    /// A catalog that holds only the patched entry of `model`.
    async fn catalog_file(
        &self,
        launch: &Launch,
        server: &Server,
        model: &Model,
    ) -> Result<PathBuf, Failure> {
        let scratch = &self.launcher.scratch;
        let name = format!(
            "{:016x}.json",
            xxh3_64(format!("{} {} {}", server.fingerprint, model.id, model.extra).as_bytes())
        );
        let path = scratch.dir(CATALOG_FOLDER)?.join(&name);
        if path.exists() {
            return Ok(path);
        }
        let text = match catalog::stored(model, &server.fingerprint) {
            Some(text) => text.to_owned(),
            None => catalog::patched(&catalog::entry(&self.entries(launch).await?, &model.id)),
        };
        scratch.write(CATALOG_FOLDER, &name, text.as_bytes())
    }

    /// Read for every thread, as Codex does: an MCP server that the user has just added must not start either.
    async fn settings(&self, launch: &Launch, server: &Server) -> Result<Settings, Failure> {
        let config = ReadConfig {
            cwd: launch.cwd.to_string_lossy(),
        };
        let login = GetAuthStatus {
            include_token: false,
            refresh_token: false,
        };
        let (config, login) = tokio::join!(server.request(&config), server.request(&login));
        let config = config?.config;
        let use_api_key = self.launcher.section.cli.use_api_key;
        Ok(Settings {
            provider: Provider::read(&config, &launch.env, use_api_key),
            config,
            login: login.unwrap_or_default(),
        })
    }
}

#[async_trait]
impl LlmAdapter for Codex {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let cli = &self.0;
        let launch = cli.launcher.launch()?;
        let server = cli.server(&launch).await?;
        let settings = cli.settings(&launch, &server).await?;
        let mut listed = Vec::new();
        let mut cursor = None;
        loop {
            let page = server.request(&ListModels { cursor }).await?;
            listed.extend(page.data);
            cursor = page.next_cursor;
            if cursor.is_none() {
                break;
            }
        }
        // Only now, so that two processes do not refresh the login at once.
        let entries = cli.entries(&launch).await?;
        catalog::models(&listed, &entries, &settings.config, &server.fingerprint)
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
        let cli = &self.0;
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
        let launch = cli.launcher.launch()?;
        let server = cli.server(&launch).await?;
        let settings = cli.settings(&launch, &server).await?;
        if settings.credential().is_none() {
            server.retire();
            let report = Report::certain(Code::MissingCredential, "Not logged in");
            return Err(cli.launcher.failure(report));
        }
        let catalog = cli.catalog_file(&launch, &server, &step.model).await?;
        let mut overrides = settings.overrides(&server.version, server.avoids_websocket());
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
        let thread = server.start_thread(&params).await?;
        let why = "its settings or its administrator's choose that";
        failure::check_model(&step.model.id, &thread.started.model, why)?;
        Ok(Box::new(
            CodexSession::start(cli.clone(), thread, step).await?,
        ))
    }

    fn renew(&self) {
        self.0.shared.abandon();
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let launch = self.0.launcher.launch()?;
        let server = self.0.server(&launch).await?;
        let settings = self.0.settings(&launch, &server).await?;
        // Only a thread tells which files Codex adds. With no turn and no WebSocket, it makes no model request.
        let overrides = settings.overrides(&server.version, true);
        let params = StartThread::new(launch.cwd.to_string_lossy(), overrides);
        let thread = server.start_thread(&params).await?;
        Ok(Diagnosis {
            version: Some(server.version.clone()).filter(|version| !version.is_empty()),
            credential: settings.credential(),
            instruction_files: thread.started.instruction_sources.clone(),
        })
    }
}
