//! OpenCode: one `opencode serve` for all conversations, driven over loopback HTTP.
//!
//! Version 2 gets an imported session for each step, and `plugin.js` gives the model DSH's
//! prompt and tools. Version 1, and a version 2 in which that does not work, keep a chat that calls tools by fence.

mod answer;
mod chat;
mod chat_session;
mod connection;
#[cfg(test)]
pub mod contracts;
mod event;
mod failure;
mod http;
mod ids;
mod mirror;
mod models;
mod native;
mod port;
mod recipe;
mod replay;
mod shared;
mod starter;
mod step_session;
#[cfg(test)]
mod tests;
mod v1;
mod v2;
mod version;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    chat_session::ChatSession,
    connection::Connection,
    models::{HOSTED, ROUTE},
    shared::Shared,
    starter::Starter,
    step_session::StepSession,
    version::Major,
};
use crate::{
    driver::{
        Backend, Context, Diagnosis, Listing, LlmAdapter, Model, Reading, Route, Session, Step,
    },
    dsh::{Code, Failure},
    hub::Server,
};

pub static BACKEND: Backend = Backend {
    section: "opencode",
    routes: &[Route {
        id: ROUTE,
        name: "OpenCode",
    }],
    preset: include_str!("../../../presets/opencode.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle, .. }| {
        let keys: Keys = launcher.section.own()?;
        if keys.tool_gate == Some(false) {
            let why = "OpenCode's own tools would act where DSH can neither approve nor record them, so they stay off; remove this key";
            return Err(launcher.section.invalid("toolGate", why));
        }
        // The usual account's server may have the fixed one.
        let port = if launcher.section.account.is_some() {
            0
        } else {
            keys.port
        };
        let starter = Starter::new(launcher.clone(), idle, port);
        let shared = Shared::new(starter, launcher, keys.native_tool_bridge != Some(false));
        Ok(Arc::new(OpenCode {
            shared: Arc::new(shared),
            catalog_ttl: keys.model_refresh_interval_ms.map(Duration::from_millis),
        }))
    },
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    /// The ids under which DSH shows this route. Default `["opencode-local"]`.
    #[serde(rename = "providers")]
    _providers: Vec<String>,
    /// The server's port on 127.0.0.1. Default 0: any free one.
    port: u16,
    /// Has no effect: the server stays in its private directory.
    #[serde(rename = "directory")]
    _directory: String,
    /// How long the model list counts as fresh, in milliseconds.
    model_refresh_interval_ms: Option<u64>,
    /// Only `true` is accepted: OpenCode's own tools never run.
    tool_gate: Option<bool>,
    /// Turn a call to one of OpenCode's own tools into the same call to DSH's. Default true.
    native_tool_bridge: Option<bool>,
}

struct OpenCode {
    shared: Arc<Shared>,
    catalog_ttl: Option<Duration>,
}

impl OpenCode {
    async fn major(&self) -> Result<Major, Failure> {
        Ok(Major::of(&self.shared.starter.version().await?))
    }

    async fn open_on(
        &self,
        server: &Arc<Server<Connection>>,
        step: &Step,
    ) -> Result<Box<dyn Session>, Failure> {
        let shared = self.shared.clone();
        Ok(if server.protocol().takes_steps {
            Box::new(server.wait(StepSession::open(shared, server, step)).await?)
        } else {
            Box::new(server.wait(ChatSession::open(shared, server, step)).await?)
        })
    }
}

#[async_trait]
impl LlmAdapter for OpenCode {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let server = self.shared.starter.server().await?;
        let connection = server.protocol();
        let list = async {
            // Without any model, OpenCode has no default either.
            Ok(match connection.major {
                Major::One => (
                    v1::models(connection).await?,
                    v1::default_model(connection).await.ok(),
                ),
                Major::Two => (
                    v2::models(connection).await?,
                    v2::default_model(connection).await.ok(),
                ),
            })
        };
        let (entries, default) = server.wait(list).await?;
        Ok(models::list(entries, default, connection.takes_steps))
    }

    fn catalog_ttl(&self) -> Option<Duration> {
        self.catalog_ttl
    }

    /// An id without a provider is one of OpenCode's hosted models.
    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        let hosted = || listing.find(route, &format!("{HOSTED}/{id}"));
        listing.find(route, id).or_else(hosted).cloned()
    }

    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let server = self.shared.starter.server().await?;
        match self.open_on(&server, step).await {
            // It has died, and its event stream has not told us yet.
            Err(failure) if failure.code == Code::Transport => {
                server.retire();
                drop(server);
                self.open_on(&self.shared.starter.server().await?, step)
                    .await
            }
            opened => opened,
        }
    }

    async fn prepare(&self, model: &Model) -> Result<(), Failure> {
        let server = self.shared.starter.server().await?;
        server.keep();
        // A server's first prompt is slow. Version 1 loads what it needs only for a real model request.
        if server.protocol().takes_steps {
            server.wait(step_session::rehearse(&server, model)).await?;
        }
        Ok(())
    }

    fn renew(&self) {
        self.shared.starter.hub.retire();
    }

    fn stalled(&self) {
        self.shared.starter.hub.check();
    }

    async fn read_plan(&self) -> Result<Reading, Failure> {
        if self.major().await? == Major::One {
            return Ok(Reading::default());
        }
        let server = self.shared.starter.server().await?;
        server.wait(v2::plan::read(server.protocol())).await
    }

    /// Version 2 would log in through its background service, which belongs to whichever account started it.
    async fn login_flags(&self) -> Result<&'static [&'static str], Failure> {
        Ok(match self.major().await? {
            Major::One => &[],
            Major::Two => &["--standalone"],
        })
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let credential = models::providers(&self.fetch_models().await?);
        Ok(Diagnosis {
            version: Some(self.shared.starter.version().await?),
            credential,
            ..Diagnosis::default()
        })
    }
}
