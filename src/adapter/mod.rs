//! What a backend has to provide, and the routes and catalogs built on that. Knows no single CLI.

mod catalog;
mod changes;
mod driver;
mod routes;
mod sink;
mod step;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::Serialize;

pub use catalog::Listing;
pub use changes::Changes;
pub use driver::Driver;
pub use routes::Routes;
pub use sink::Sink;
pub use step::Step;

use crate::{
    config::SectionSchema,
    fit::Takes,
    process::{IdleTime, Launcher},
    seam::{Failure, Message, Model},
    session::Reason,
    tools::NameRules,
};

/// A backend's registration.
pub struct Backend {
    /// Its key in the config.
    pub section: &'static str,
    pub routes: &'static [Route],
    /// The text of its file in `presets/`.
    pub preset: &'static str,
    pub schema: SectionSchema,
    /// Checks the section's own keys. Starts nothing.
    pub build: fn(Context) -> Result<Arc<dyn LlmAdapter>, Failure>,
}

impl Backend {
    fn serves(&self, route: &str) -> bool {
        self.routes.iter().any(|known| known.id == route)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Route {
    pub id: &'static str,
    /// The group's name in DSH's model picker.
    pub name: &'static str,
}

pub struct Context {
    pub launcher: Arc<Launcher>,
    pub idle: IdleTime,
}

#[async_trait]
pub trait LlmAdapter: Send + Sync {
    /// Asks the CLI for the models of all its routes, at the cost of no model request. The catalog caches the answer.
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure>;

    /// Models that the config spells out. With `Some`, no CLI is looked for and nothing is fetched or cached.
    fn configured_models(&self) -> Option<Vec<Model>> {
        None
    }

    /// How long a model list stays fresh, where the section has a key of its own for that.
    fn catalog_ttl(&self) -> Option<Duration> {
        None
    }

    /// The model that `id` means on `route`: the place for aliases and for settings that change a model's entry.
    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        listing.find(route, id).cloned()
    }

    /// What `model` takes, where that is not the same for all of the CLI's models.
    fn takes(&self, _model: &Model, preset: &Takes) -> Takes {
        preset.clone()
    }

    fn name_rules(&self) -> NameRules {
        NameRules::PLAIN
    }

    /// Starts a session and gives it the whole of `step.request`.
    ///
    /// Like every future of a session, this one is dropped on an abort or a time-out, at any `await`.
    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure>;

    /// Gives new sessions a new process: the running ones have read a login or settings that have since changed.
    fn renew(&self) {}

    /// A step has timed out. The CLI may have frozen, so the retry must not go to a process that is already running.
    fn stalled(&self) {
        self.renew();
    }

    /// Whether the CLI is logged in, at the cost of no model request.
    async fn diagnose(&self) -> Result<Diagnosis, Failure>;
}

/// One conversation inside a CLI. Dropping it interrupts the model and frees all that it holds.
#[async_trait]
pub trait Session: Send {
    /// Streams one model response into `step`, and returns as soon as it is complete, leaving its tool calls waiting.
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure>;

    /// Gives a warm session what is new, after which `answer` is called again.
    ///
    /// The planner has checked that only messages were added, all in the user's role, and that `tail` starts with one
    /// result for each call of the last answer, in the calls' order and under the ids that the driver reported.
    /// Refuse if the CLI is gone or would not show the model exactly this; the step then rebuilds.
    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Reason>;
}

/// How a model response ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Complete, and the session can be resumed.
    Warm,
    /// Complete, and the session is of no further use.
    Spent,
    /// The model ran into its output limit.
    MaxTokens,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub version: Option<String>,
    /// Which credential would be billed, in words that name no account and no secret. `None` when logged out.
    pub credential: Option<String>,
    /// Files of the user's that reach the model with every request, because the CLI has no way to leave them out.
    pub instruction_files: Vec<PathBuf>,
}
