//! GitHub Copilot: one `copilot --headless` for all conversations. `presets/copilot.toml` has the recipe.

mod batch;
mod connection;
#[cfg(test)]
pub mod contracts;
mod failure;
mod frames;
mod history;
mod masks;
mod models;
mod plan;
mod reply;
mod requests;
mod response;
mod session;
mod storage;
mod suspects;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    connection::{Connection, ask},
    history::History,
    masks::Masks,
    models::{GetSettings, ListModels, ROUTE},
    requests::{AuthStatus, GetAuthStatus, Setup},
    session::CopilotSession,
};
use crate::{
    driver::{
        Backend, Context, Diagnosis, Launcher, LlmAdapter, Model, Reading, Route, Session, Step,
    },
    dsh::{Code, Failure},
    fit::NameRules,
    hub::{Hub, Seat, Server},
    process::Launch,
};

pub static BACKEND: Backend = Backend {
    section: "copilot",
    routes: &[Route {
        id: ROUTE,
        name: "GitHub Copilot",
    }],
    preset: include_str!("../../../presets/copilot.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle, .. }| {
        let Keys {} = launcher.section.own()?;
        Ok(Arc::new(Copilot {
            launcher,
            hub: Hub::new(idle),
            masks: Arc::default(),
        }))
    },
};

#[derive(Deserialize, JsonSchema)]
struct Keys {}

struct Copilot {
    launcher: Arc<Launcher>,
    hub: Hub<Connection>,
    masks: Arc<Masks>,
}

/// A process, and how it was started.
struct Running {
    server: Arc<Server<Connection>>,
    launch: Launch,
}

impl Copilot {
    async fn running(&self) -> Result<Running, Failure> {
        let launch = self.launcher.launch().await?;
        let start = Connection::start(launch.clone(), self.launcher.clone());
        let server = self
            .hub
            .server(&launch.program.fingerprint, self.launcher.starts.run(start))
            .await?;
        Ok(Running { server, launch })
    }

    /// The kind of login, or `None` if there is none.
    async fn login(&self, running: &Running) -> Result<Option<String>, Failure> {
        let AuthStatus {
            is_authenticated,
            auth_type,
        } = ask(&running.server, &GetAuthStatus {}).await?;
        if is_authenticated {
            return Ok(Some(auth_type.unwrap_or_default()));
        }
        // The next process reads the login afresh.
        running.server.retire();
        // The CLI says the same when it cannot reach GitHub to check a login. Only opening a session tells the reason.
        match self.open_seat(running, new_id(), None, None).await {
            Ok(_) => Ok(None),
            Err(failure) if failure.code == Code::MissingCredential => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    async fn logged_in(&self) -> Result<Running, Failure> {
        let running = self.running().await?;
        self.login(&running)
            .await?
            .ok_or_else(|| self.launcher.logged_out())?;
        Ok(running)
    }

    async fn open_seat(
        &self,
        running: &Running,
        id: String,
        step: Option<&Step>,
        transcript: Option<String>,
    ) -> Result<Seat<Connection>, Failure> {
        let mut setup = Setup::new(&id, &running.launch.cwd);
        if let Some(step) = step {
            setup = setup.for_step(step);
        }
        connection::open(&running.server, setup, transcript).await
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

#[async_trait]
impl LlmAdapter for Copilot {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let Running { server, .. } = self.logged_in().await?;
        let (listed, settings) =
            tokio::join!(ask(&server, &ListModels {}), ask(&server, &GetSettings {}));
        let chosen = self
            .launcher
            .variable("COPILOT_MODEL")
            .and_then(|id| id.into_string().ok());
        Ok(models::list(listed?, settings.unwrap_or_default(), chosen))
    }

    /// The CLI leaves out a tool of this name.
    fn name_rules(&self) -> NameRules {
        NameRules {
            reserved: |name| name == "tool_search_tool",
            ..NameRules::PLAIN
        }
    }

    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let running = self.logged_in().await?;
        let id = new_id();
        let version = running.server.protocol().version().unwrap_or_default();
        let History {
            transcript,
            prompts,
            masked,
        } = History::of(step, &id, &version, &self.masks.last_of(step));
        let session = CopilotSession {
            seat: self.open_seat(&running, id, Some(step), transcript).await?,
            launcher: self.launcher.clone(),
            masks: self.masks.clone(),
            masked,
        };
        session.send(prompts).await?;
        Ok(Box::new(session))
    }

    /// A process's first session is slow.
    async fn prepare(&self, _: &Model) -> Result<(), Failure> {
        self.open_seat(&self.logged_in().await?, new_id(), None, None)
            .await
            .map(drop)
    }

    fn renew(&self) {
        self.hub.retire();
    }

    fn stalled(&self) {
        self.hub.check();
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let running = self.running().await?;
        let credential = self.login(&running).await?.map(|kind| match kind.as_str() {
            "user" => "Copilot plan (copilot login)".into(),
            "env" => "Copilot plan (a token in the environment)".into(),
            kind => format!("Copilot plan ({})", Failure::quote(kind)),
        });
        Ok(Diagnosis {
            version: running.server.protocol().version(),
            credential,
            ..Diagnosis::default()
        })
    }

    async fn read_plan(&self) -> Result<Reading, Failure> {
        let Running { server, .. } = self.logged_in().await?;
        Ok(ask(&server, &plan::GetQuota {})
            .await?
            .quota_snapshots
            .reading())
    }
}
