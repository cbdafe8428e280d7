//! Qoder: one `qodercli --sdk` process for all conversations. `presets/qoder.toml` has the recipe.

mod batch;
mod catalog;
mod connection;
mod edition;
mod failure;
mod frames;
mod logs;
mod plan;
mod preferences;
mod prompt;
mod requests;
mod session;
mod start;
#[cfg(test)]
mod tests;
mod turn;
mod warden;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    catalog::{BUILT_IN, OWN, Selection, Windows},
    connection::Connection,
    frames::TOOL_PREFIX,
    preferences::Preferences,
    requests::{GetModels, OpenSession},
    session::QoderSession,
    start::Greeted,
    warden::Warden,
};
use crate::{
    driver::{
        Backend, Context, Diagnosis, Launcher, Listing, LlmAdapter, Model, Reading, Route, Session,
        Step,
    },
    dsh::{Code, Failure},
    fit::NameRules,
    hub::{Hub, Server},
    process::Launch,
};

pub static BACKEND: Backend = Backend {
    section: "qoder",
    routes: &[
        Route {
            id: BUILT_IN,
            name: "Qoder",
        },
        Route {
            id: OWN,
            name: "Qoder (your models)",
        },
    ],
    preset: include_str!("../../../presets/qoder.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle, .. }| {
        let keys: Keys = launcher.section.own()?;
        Ok(Arc::new(Qoder {
            launcher,
            hub: Hub::new(idle),
            windows: keys.context_windows,
        }))
    },
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    /// The context window to use, in tokens, by model id. It has to be one that the model offers.
    context_windows: Windows,
}

struct Qoder {
    launcher: Arc<Launcher>,
    hub: Hub<Connection>,
    windows: Windows,
}

impl Qoder {
    async fn server(&self, launch: &Launch) -> Result<Arc<Server<Connection>>, Failure> {
        let start = async {
            let greeted = start::greet(&self.launcher, launch).await?;
            // Else the process goes, so that the next attempt reads the login afresh.
            if greeted.is_logged_in {
                return Ok(greeted.server);
            }
            let reporter = &greeted.server.protocol().reporter;
            Err(reporter.say(Code::MissingCredential, "Not logged in"))
        };
        self.hub.server(&launch.program.fingerprint, start).await
    }
}

#[async_trait]
impl LlmAdapter for Qoder {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let launch = self.launcher.launch().await?;
        let server = self.server(&launch).await?;
        let listed = connection::ask(
            &server,
            &GetModels {
                fetch_strategy: "live",
            },
        )
        .await?;
        if listed.models.is_empty() {
            let reporter = &server.protocol().reporter;
            return Err(reporter.say(Code::Server, "The model list is empty"));
        }
        let mut models: Vec<_> = listed
            .models
            .into_iter()
            .filter_map(catalog::model)
            .collect();
        let preferences = self
            .launcher
            .with_files(move |files| Preferences::read(files, &launch.program));
        preferences.await.apply(&mut models);
        Ok(models)
    }

    async fn prepare(&self, _: &Model) -> Result<(), Failure> {
        self.server(&self.launcher.launch().await?).await?.keep();
        Ok(())
    }

    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        catalog::pick(route, id, listing, &self.windows)
    }

    /// The CLI's own tools start with a capital or with `mcp_`, and the rule that denies one would deny its namesake.
    fn name_rules(&self) -> NameRules {
        NameRules {
            max_len: NameRules::PLAIN.max_len - TOOL_PREFIX.len(),
            reserved: |name| {
                name.starts_with("mcp_")
                    || name.starts_with(|first: char| first.is_ascii_uppercase())
            },
        }
    }

    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let invalid = |key: &str, why: &str| self.launcher.section.invalid(key, why);
        let selection = Selection::new(step, &self.windows, invalid)?;
        let mut worker_args = self.launcher.preset.args.clone();
        if let Some(limit) = step.max_tokens() {
            worker_args.extend(["--max-output-tokens".into(), limit.to_string()]);
        }
        let launch = self.launcher.launch().await?;
        let server = self.server(&launch).await?;
        let request = OpenSession {
            cwd: launch.cwd.to_string_lossy(),
            worker_args,
        };
        let seat = connection::open(&server, &request, Warden::new(step, &selection)).await?;
        let mut session = QoderSession::new(seat, step, selection.window);
        session.begin(step).await?;
        Ok(Box::new(session))
    }

    fn renew(&self) {
        self.hub.retire();
    }

    fn stalled(&self) {
        self.hub.check();
    }

    async fn read_plan(&self) -> Result<Reading, Failure> {
        let server = self.server(&self.launcher.launch().await?).await?;
        Ok(connection::ask(&server, &plan::GetUsage {})
            .await?
            .reading())
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let launch = self.launcher.launch().await?;
        let Greeted {
            version,
            is_logged_in,
            ..
        } = start::greet(&self.launcher, &launch).await?;
        Ok(Diagnosis {
            version,
            credential: is_logged_in.then(|| "Qoder account".into()),
            ..Diagnosis::default()
        })
    }
}
