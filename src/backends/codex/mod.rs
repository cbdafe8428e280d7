//! Codex: one `codex app-server` for all conversations, each on an ephemeral thread. `presets/codex.toml` has the recipe.

mod catalog;
mod failure;
mod items;
mod response;
mod server;
mod session;
mod settings;
mod tools;

use std::{collections::VecDeque, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use self::{
    server::{Server, Thread},
    session::CodexSession,
    settings::{Provider, Settings},
    tools::Offer,
};
use crate::{
    adapter::{Backend, Context, Diagnosis, LlmAdapter, Route, Session, Step},
    process::{Launch, Launcher, SharedProcess},
    seam::{Code, Failure, Model, json::Lenient},
    tools::NameRules,
};

const ROUTE: &str = "codex";
/// Apart from the working directory, which stays empty.
const CATALOG_FOLDER: &str = "codex-catalogs";
const REMEMBERED_REFUSALS: usize = 256;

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
            foreign_reasoning: Mutex::default(),
        }))))
    },
};

#[derive(Deserialize, JsonSchema)]
struct Keys {}

struct Codex(Arc<Cli>);

struct Cli {
    launcher: Arc<Launcher>,
    shared: SharedProcess<Server>,
    /// Conversations whose stored reasoning the API has refused, newest first, with their length at that time.
    foreign_reasoning: Mutex<VecDeque<(Option<String>, usize)>>,
}

impl Cli {
    fn disown_reasoning(&self, step: &Step) {
        let mut refused = self.foreign_reasoning.lock();
        refused.truncate(REMEMBERED_REFUSALS - 1);
        refused.push_front((
            step.request.options.session_id.clone(),
            step.request.messages.len(),
        ));
    }

    fn history(&self, step: &Step) -> Vec<Value> {
        let refused = self.foreign_reasoning.lock();
        let foreign = refused
            .iter()
            .find(|(id, _)| *id == step.request.options.session_id);
        items::history(step, foreign.map_or(0, |(_, length)| *length))
    }

    /// The server of the Codex that is installed now.
    async fn server(&self, launch: &Launch) -> Result<Arc<Server>, Failure> {
        let installed = launch.program.fingerprint();
        let usable = |server: &Server| server.is_usable() && server.fingerprint == installed;
        self.shared
            .get(
                usable,
                self.launcher
                    .start(Server::start(launch, &self.launcher.preset.args)),
            )
            .await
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
        let config = server.request(
            "config/read",
            json!({ "cwd": launch.cwd.to_string_lossy() }),
        );
        // Unlike `account/read`, this needs no network.
        let login = server.request(
            "getAuthStatus",
            json!({ "includeToken": false, "refreshToken": false }),
        );
        let has_key = launch
            .env
            .get(std::ffi::OsStr::new(settings::API_KEY))
            .is_some_and(|key| !key.is_empty());
        let use_key = has_key && self.launcher.section.cli.use_api_key;
        Ok(Settings::read(
            &config.await?["config"],
            &login.await.unwrap_or_default(),
            use_key,
        ))
    }

    async fn start_thread(
        &self,
        server: &Arc<Server>,
        step: &Step,
        mut params: Value,
    ) -> Result<Thread, Failure> {
        let mut offer = Offer::new(step);
        loop {
            params["dynamicTools"] = offer.specs();
            match server.start_thread(params.clone()).await {
                Err(refusal) if offer.give_way(&refusal.message) => step.alive(),
                outcome => return outcome,
            }
        }
    }
}

#[async_trait]
impl LlmAdapter for Codex {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let cli = &self.0;
        let launch = cli.launcher.launch()?;
        let server = cli.server(&launch).await?;
        let settings = cli.settings(&launch, &server).await?;
        let (mut listed, mut cursor) = (Vec::new(), Value::Null);
        loop {
            let page = server
                .request("model/list", json!({ "cursor": cursor }))
                .await?;
            listed.extend_from_slice(page["data"].items());
            cursor = page["nextCursor"].clone();
            if cursor.is_null() {
                break;
            }
        }
        // Only now, so that two processes do not refresh the login at once.
        let entries = cli.entries(&launch).await?;
        Ok(catalog::models(
            &listed,
            &entries,
            &settings,
            &server.fingerprint,
        ))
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
        if settings.credential.is_none() {
            server.retire();
            return Err(cli.launcher.reported(
                Some(Code::MissingCredential),
                None,
                "Not logged in",
            ));
        }
        let catalog = cli.catalog_file(&launch, &server, &step.model).await?;
        let mut config = settings.overrides(&catalog, &server.version, server.avoids_websocket());
        if step.request.tools.is_empty() {
            // Else Codex 0.177 sends the system prompt twice on a thread that has no tools and starts with raw items.
            config["features.incremental_tools"] = false.into();
        }
        let params = json!({
            "model": step.model.id, "baseInstructions": step.request.system, "cwd": launch.cwd.to_string_lossy(),
            "config": config, "ephemeral": true, "environments": [], "approvalPolicy": "never", "sandbox": "read-only",
            // Only raw events tell where a response ends while its calls wait.
            "experimentalRawEvents": true,
        });
        let thread = cli.start_thread(&server, step, params).await?;
        let mut session =
            CodexSession::new(cli.clone(), thread, settings.provider == Provider::Vendor);
        session.start_turn(step, cli.history(step)).await?;
        Ok(Box::new(session))
    }

    fn renew(&self) {
        self.0.shared.abandon();
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let launch = self.0.launcher.launch()?;
        let server = self.0.server(&launch).await?;
        let credential = self.0.settings(&launch, &server).await?.credential;
        Ok(Diagnosis {
            version: Some(server.version.clone()).filter(|version| !version.is_empty()),
            credential,
            ..Diagnosis::default()
        })
    }
}
