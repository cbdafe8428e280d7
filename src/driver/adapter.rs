//! What a backend implements.

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    model::{Listing, Model, Row},
    plan::Reading,
    search::Found,
    sink::Ending,
    step::Step,
};
use crate::{
    config::Tier,
    dsh::{Failure, Message},
    fit::NameRules,
};

/// One account's CLI.
#[async_trait]
pub trait LlmAdapter: Send + Sync {
    /// Asks the CLI for the models of all its routes, at the cost of no model request. The catalog caches the answer.
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure>;

    /// Rows that the config spells out. With `Some`, no CLI is looked for and nothing is fetched or cached.
    async fn configured_rows(&self) -> Option<Vec<Row>> {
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

    fn name_rules(&self) -> NameRules {
        NameRules::PLAIN
    }

    /// Starts a session and gives it the whole of `step.request`.
    ///
    /// Like every future of a session, this one is dropped on an abort or a time-out, at any `await`.
    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure>;

    /// Starts what a first step on `model` would wait for, at the cost of no model request. It stays for the idle time.
    async fn prepare(&self, _model: &Model) -> Result<(), Failure> {
        Ok(())
    }

    /// Gives new sessions a new process: the running ones have read a login or settings that have since changed.
    fn renew(&self) {}

    /// A step has timed out. The CLI may have frozen, and then no other step must wait for it.
    fn stalled(&self) {
        self.renew();
    }

    /// Whether the CLI is logged in, at the cost of no model request.
    async fn diagnose(&self) -> Result<Diagnosis, Failure>;

    /// Asks the CLI what is left of its plan, at the cost of no model request. What comes unasked goes to `Launcher::gauge`.
    async fn read_plan(&self) -> Result<Reading, Failure> {
        Ok(Reading::default())
    }

    /// Runs the vendor's hosted web search, in a session that has no other tool. `None` if the CLI offers none.
    async fn search(&self, _query: &str, _listing: &Listing) -> Result<Option<Found>, Failure> {
        Ok(None)
    }

    /// What the preset's `login` command needs on top.
    async fn login_flags(&self) -> Result<&'static [&'static str], Failure> {
        Ok(&[])
    }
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
    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal>;

    /// Whether it can take the results of its waiting calls in a later turn, together with that turn's prompt.
    fn outlasts_its_turn(&self) -> bool {
        true
    }

    /// Whether `resume`, after an answer with no calls, also takes whole rounds that ran on another session.
    fn catches_up(&self) -> bool {
        false
    }

    /// `answer` was cancelled or has failed. Returns whether the session has interrupted the model and is worth keeping.
    ///
    /// The next `tail` is then all that follows the request: nothing in a retry, or what DSH kept of the answer and a prompt.
    fn halt(&mut self) -> bool {
        false
    }
}

/// Why a session does not go on. The step then rebuilds.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The model would not see exactly the new messages, for this reason.
    Inexact(&'static str),
    /// The CLI or its session has gone.
    Lost(Failure),
}

impl<E: Into<Failure>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Lost(error.into())
    }
}

#[derive(Debug, Default)]
pub struct Diagnosis {
    pub version: Option<String>,
    /// Which credential would be billed, in words that name no account and no secret. `None` when logged out.
    pub credential: Option<String>,
    /// Files of the user's that reach the model with every request, because the CLI has no way to leave them out.
    pub instruction_files: Vec<PathBuf>,
    /// The tier in force, if the section can choose one.
    pub tier: Option<Tier>,
}
