//! OpenCode: one `opencode serve` for all conversations, driven over loopback HTTP.
//!
//! Version 2 gets a session for each step, imported with the whole history, and `plugin.js` gives the model DSH's
//! prompt and tools. Version 1, and a version 2 in which that does not work, keep a chat that calls tools by fence.

mod answer;
mod event;
mod failure;
mod history;
mod http;
mod mirror;
mod models;
mod port;
mod recipe;
mod replay;
mod server;
mod session;
mod v1;
mod v2;

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{models::About, port::Port, recipe::Recipe, server::Server, session::Conversation};
use crate::{
    adapter::{Backend, Context, Diagnosis, Listing, LlmAdapter, Route, Session, Step},
    fit::{Api, Takes},
    process::{Launcher, SharedProcess},
    seam::{Code, Failure, Model},
};

const ROUTE: &str = "opencode-local";
/// The name of our agent, and the title of our sessions. A session with a title costs no request for one.
const AGENT: &str = "dsh-llmd";

pub static BACKEND: Backend = Backend {
    section: "opencode",
    routes: &[Route {
        id: ROUTE,
        name: "OpenCode",
    }],
    preset: include_str!("../../../presets/opencode.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle }| {
        let keys: Keys = launcher.section.own()?;
        if keys.tool_gate == Some(false) {
            let why = "OpenCode's own tools would act where DSH can neither approve nor record them, so they stay off; remove this key";
            return Err(launcher.section.invalid("toolGate", why));
        }
        Ok(Arc::new(OpenCode(Arc::new(Cli {
            launcher,
            keys,
            server: SharedProcess::new(idle),
            version: Mutex::default(),
            refuse_temperature: Mutex::default(),
        }))))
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Major {
    One,
    Two,
}

struct OpenCode(Arc<Cli>);

struct Cli {
    launcher: Arc<Launcher>,
    keys: Keys,
    server: SharedProcess<Server>,
    /// The executable's fingerprint and its version, which takes up to half a second to ask for.
    version: Mutex<Option<(String, String)>>,
    /// The models that have refused a temperature, though OpenCode does not list them as such.
    refuse_temperature: Mutex<HashSet<String>>,
}

impl Cli {
    async fn version(&self) -> Result<String, Failure> {
        let launch = self
            .launcher
            .launch()?
            .env("TMPDIR", self.launcher.scratch.dir("opencode-tmp")?);
        let fingerprint = launch.program.fingerprint();
        if let Some((_, version)) = self
            .version
            .lock()
            .as_ref()
            .filter(|(known, _)| *known == fingerprint)
        {
            return Ok(version.clone());
        }
        let version = version_in(&launch.args(["--version"]).output().await?).ok_or_else(|| {
            Failure::new(
                Code::Protocol,
                "OpenCode printed no version. Check `opencode.cliPath`, or install it again.",
            )
        })?;
        *self.version.lock() = Some((fingerprint, version.clone()));
        Ok(version)
    }

    async fn server(&self) -> Result<Arc<Server>, Failure> {
        let is_usable = |server: &Server| {
            server.is_usable() && !port::should_move(server.http.port, self.keys.port)
        };
        let start = self.launcher.start(self.start());
        self.server.get(is_usable, start).await
    }

    async fn start(&self) -> Result<Server, Failure> {
        if self.version().await?.starts_with("1.") {
            let server = Server::start(self.recipe(Major::One).await?).await?;
            v1::prepare(&server).await?;
            return Ok(server);
        }
        let mut server = Server::start(self.recipe(Major::Two).await?).await?;
        if !v2::has_plugin(&server, v2::GUARD_PLUGIN).await? {
            tracing::warn!(
                "this OpenCode 2 cannot keep sessions out of its database, so it runs without that and its stored logins"
            );
            drop(server);
            server = Server::start(self.recipe(Major::Two).await?.without_database()).await?;
        }
        v2::prepare(&server).await?;
        Ok(server)
    }

    async fn recipe(&self, major: Major) -> Result<Recipe, Failure> {
        let port = Port::take(self.keys.port).await?;
        Recipe::new(&self.launcher, major, port)
    }
}

/// The first word like `1.19.5` or `v2.2.5`.
fn version_in(printed: &str) -> Option<String> {
    let is_version = |word: &&str| {
        word.split_once('.')
            .is_some_and(|(major, _)| major.parse::<u32>().is_ok())
    };
    printed
        .split_whitespace()
        .map(|word| word.trim_start_matches('v'))
        .find(is_version)
        .map(str::to_owned)
}

#[async_trait]
impl LlmAdapter for OpenCode {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        models::fetch(&*self.0.server().await?).await
    }

    fn catalog_ttl(&self) -> Option<Duration> {
        self.0
            .keys
            .model_refresh_interval_ms
            .map(Duration::from_millis)
    }

    /// An id without a provider is one of OpenCode's hosted models.
    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        listing
            .find(route, id)
            .or_else(|| listing.find(route, &format!("{}/{id}", models::HOSTED)))
            .cloned()
    }

    fn takes(&self, model: &Model, preset: &Takes) -> Takes {
        let about = About::of(model);
        Takes {
            api: if about.tools { about.api() } else { Api::Text },
            temperature: !about.ignores_options,
            max_tokens: !about.ignores_options,
            ..preset.clone()
        }
    }

    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let open = async |server: &Arc<Server>| {
            self.0.server.linger(server);
            Conversation::open(self.0.clone(), server.clone(), step).await
        };
        let server = self.0.server().await?;
        let conversation = match open(&server).await {
            // It has died, and its event stream has not told us yet.
            Err(failure) if failure.code == Code::Transport => {
                server.retire();
                drop(server);
                open(&self.0.server().await?).await
            }
            opened => opened,
        };
        Ok(Box::new(conversation?))
    }

    fn renew(&self) {
        // A second server could not have the same port.
        if self.0.keys.port == 0 {
            self.0.server.abandon();
        }
    }

    fn stalled(&self) {
        // The next server needs this one's port, if that is fixed.
        if let Some(server) = self.0.server.abandon().filter(|_| self.0.keys.port != 0) {
            server.end();
        }
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let credential = models::providers(&self.fetch_models().await?);
        Ok(Diagnosis {
            version: Some(self.0.version().await?),
            credential,
            ..Diagnosis::default()
        })
    }
}
