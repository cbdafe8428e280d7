//! Runs each step on a warm session where the planner allows it, else on a new one.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    counts::{Counts, Start},
    lease::Lease,
    limits,
    planner::{Choice, Reason, Seen},
    pool::{Pool, Share},
    resume::{Resting, resume},
    retries::Retries,
    title::Openings,
};
use crate::{
    driver::{Ending, Session, Sink, Step},
    dsh::{Code, Failure, FinishReason, Message, Request, Role},
    fit::{self, Fitted, recovery::LeftOut},
    routing::{Account, Driver, Need, Routes},
    timer::{self, Timer},
};

pub struct Manager {
    routes: Mutex<Arc<Routes>>,
    pool: Arc<Mutex<Pool<Warm>>>,
    counts: Mutex<Counts>,
    retries: Mutex<Retries>,
    openings: Openings,
}

struct Warm {
    current: Resting,
    shelved: Option<Resting>,
    fitted: Fitted,
    idle_time: Duration,
    /// A parked session waits on DSH, perhaps on a person, so no clock runs for it.
    expiry: Option<Timer>,
}

#[derive(Debug, Serialize)]
pub struct Status {
    pub streaming: usize,
    parked: usize,
    idle: usize,
    #[serde(flatten)]
    steps: Counts,
}

/// What a step got as far as, for the bookkeeping after it.
#[derive(Default)]
struct Progress<'a> {
    account: Option<&'a Account>,
    lease: Option<Lease<'a, Warm>>,
    /// The request as the driver got it, and what it ran on.
    fitted: Option<(Fitted, Choice)>,
    start: Option<Start>,
    idle_time: Duration,
    /// There once it has been given the request.
    session: Option<Box<dyn Session>>,
    shelved: Option<Resting>,
}

impl Progress<'_> {
    /// Whether the session lives on after `failure`. That keeps a cache key which belongs to the session.
    fn halts(&mut self, failure: &Failure) -> bool {
        let is_sound = matches!(failure.code, Code::Aborted | Code::RateLimit | Code::Server);
        is_sound && self.session.as_mut().is_some_and(|session| session.halt())
    }
}

impl Manager {
    pub fn new(routes: Routes) -> Self {
        let pool = Pool::new(routes.config.shared.max_sessions());
        Self {
            routes: Mutex::new(Arc::new(routes)),
            pool: Arc::new(Mutex::new(pool)),
            counts: Mutex::default(),
            retries: Mutex::default(),
            openings: Openings::default(),
        }
    }

    /// The routes under the config that is in force.
    pub fn routes(&self) -> Arc<Routes> {
        self.routes.lock().clone()
    }

    /// Puts another config in force from the next step on. Only an account whose CLI would start differently loses its
    /// sessions.
    pub fn configure(&self, row: Value) {
        let old = self.routes();
        let new = Arc::new(old.reconfigured(row));
        let mut pool = self.pool.lock();
        for changed in old
            .accounts()
            .iter()
            .filter(|account| !new.has_driver_of(account))
        {
            pool.release(Reason::ConfigChanged, |entry| entry.account == changed.id);
        }
        pool.set_limit(new.config.shared.max_sessions());
        *self.routes.lock() = new;
    }

    /// Runs one step into `sink`, and always finishes it.
    pub async fn run(&self, request: Arc<Request>, sink: Arc<Sink>, cancel: CancellationToken) {
        let began = Instant::now();
        let routes = self.routes();
        let stall = routes.config.shared.stall_timeout();
        let mut progress = Progress::default();
        let outcome = tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Failure::new(Code::Aborted, "The request was cancelled.")),
            outcome = self.gauged_step(&routes, &request, &sink, &mut progress) => outcome,
            () = sink.cut() => Ok(Ending::Spent),
            () = sink.stalled(stall) => Err(stalled(&progress, stall)),
        };
        let outcome = match outcome {
            // After a cut, the CLI has seen more of the answer than DSH has.
            Ok(Ending::Warm) if sink.is_cut() => Ok(Ending::Spent),
            Ok(ending) => Ok(ending),
            Err(failure) => Err(self.mended(&request, &progress, failure)),
        };
        let is_warm = outcome == Ok(Ending::Warm);

        // Nothing awaits from here on, so the session is back in the pool before DSH can hear of the finish.
        let finished = sink.finish(outcome);
        self.counts
            .lock()
            .record(&request, &finished, progress.start, began.elapsed());
        if finished.reason.failure().is_none() {
            self.retries.lock().succeeded(&request);
        }
        let is_replaced = progress
            .account
            .is_some_and(|account| !self.routes().has_driver_of(account));
        let answer = match finished.reason {
            _ if is_replaced => Err(Reason::ConfigChanged),
            FinishReason::Stop | FinishReason::ToolCalls if is_warm => {
                Ok(Some(sink.as_the_cli_has_it(finished.answer)))
            }
            FinishReason::Stop | FinishReason::ToolCalls => Err(Reason::Stateless),
            FinishReason::Aborted { failure } | FinishReason::Error { failure }
                if progress.halts(&failure) =>
            {
                Ok(None)
            }
            FinishReason::Aborted { .. } => Err(Reason::Aborted),
            FinishReason::MaxTokens | FinishReason::Error { .. } => Err(Reason::Failed),
        };
        self.put_back(progress, answer);
    }

    /// A step, whose outcome the account's gauge is told.
    async fn gauged_step<'a>(
        &'a self,
        routes: &'a Routes,
        request: &'a Arc<Request>,
        sink: &Arc<Sink>,
        progress: &mut Progress<'a>,
    ) -> Result<Ending, Failure> {
        let outcome = self.step(routes, request, sink, progress).await;
        let (Some(account), Some((_, choice))) = (progress.account, &progress.fitted) else {
            return outcome;
        };
        let driver = account.driver()?;
        let mut failure = match outcome {
            Ok(ending) => {
                driver.launcher.gauge.answered();
                return Ok(ending);
            }
            Err(failure) => failure,
        };
        if failure.code == Code::Quota {
            // The CLI may be about to try again by itself.
            progress.session = None;
            failure = limits::explain(failure, driver, &choice.target.model).await;
        }
        // Only DSH's loop waits and asks again.
        Err(match request.conversation() {
            Some(_) => limits::wait_or_end(
                failure,
                routes.config.shared.wait_for_reset(),
                timer::unix_now(),
            ),
            None => failure,
        })
    }

    async fn step<'a>(
        &'a self,
        routes: &'a Routes,
        request: &'a Arc<Request>,
        sink: &Arc<Sink>,
        progress: &mut Progress<'a>,
    ) -> Result<Ending, Failure> {
        let options = &request.options;
        // A change of the CLI's settings must not switch the model in the middle of a turn.
        let need = if request.follows_calls() {
            Need::Live
        } else {
            Need::Current
        };
        progress.account = routes.account(&options.provider).ok();
        let target = routes
            .resolve(&options.provider, &options.model, need)
            .await?;
        progress.account = Some(target.account);
        let takes = target.takes();
        if let Some(limits) = &takes.images
            && options.fitted_images == Some(true)
        {
            fit::images::check(request, limits)?;
        }
        let cost = target.driver.launcher.preset.session_cost;
        let shared = &routes.config.shared;
        let share = Share {
            account: target.account.id.clone(),
            limit: shared.max_sessions_of(&target.account.common, cost.limit()),
        };
        progress.idle_time = shared.idle_timeout_or(cost.idle_time());
        let (warm, earlier) = match self.take_warm(share, request, progress) {
            Ok(warm) => {
                progress.shelved = warm.shelved;
                (Ok(warm.current), Some(warm.fitted))
            }
            Err(reason) => (Err(reason), None),
        };

        let effort = options
            .reasoning_effort
            .as_ref()
            .or(target.model.default_effort.as_ref());
        let choice = Choice {
            target: target.id(),
            effort: effort.cloned(),
        };
        let name = choice.target.to_string();
        let rung = self.retries.lock().rung(request, &name);
        let left_out = LeftOut::of(request, &name, rung.as_ref());
        let fitted = fit::fit(request, takes, left_out, earlier);
        sink.prepare(&fitted, rung.map(|mark| mark.to_value()));
        let step = Step {
            request: fitted.request.clone(),
            model: target.model,
            names: target.driver.adapter.name_rules(),
            sink: sink.clone(),
        };
        progress.fitted = Some((fitted, choice.clone()));

        let session = match resume(warm, &mut progress.shelved, &choice, &step).await {
            Ok(session) => {
                progress.start = Some(Start::Continued);
                session
            }
            Err(reason) => {
                progress.start = Some(Start::Rebuilt(reason));
                self.open(target.driver, &step).await?
            }
        };
        let ending = progress.session.insert(session).answer(&step).await?;
        // For users who never open the picker. Here it delays nothing.
        target
            .driver
            .catalog
            .keep_fresh(target.account.catalog_ttl());
        Ok(ending)
    }

    /// Takes the conversation's session out of the pool, or says why it has none.
    fn take_warm<'a>(
        &'a self,
        share: Share,
        request: &'a Request,
        progress: &mut Progress<'a>,
    ) -> Result<Warm, Reason> {
        let id = request.conversation().ok_or(Reason::Side)?;
        let (lease, found) = Lease::begin(&self.pool, id, share);
        progress.lease = Some(lease);
        found.map_err(|ended| {
            let mut roles = request.messages.iter().map(|message| message.role);
            match ended {
                Some(reason) => reason,
                None if roles.any(|role| role == Role::Assistant) => Reason::Resumed,
                None => Reason::New,
            }
        })
    }

    async fn open(&self, driver: &Driver, step: &Step) -> Result<Box<dyn Session>, Failure> {
        if step.request.is_title() {
            self.openings.give_way().await;
            return driver.adapter.open(step).await;
        }
        let _opening = self.openings.begin();
        driver.adapter.open(step).await
    }

    /// Turns a refusal that another form of the request may mend into a failure after which DSH asks again.
    fn mended(&self, request: &Request, progress: &Progress, failure: Failure) -> Failure {
        let failure = fit::images::after_refusal(request, failure);
        let Some((fitted, choice)) = &progress.fitted else {
            return failure;
        };
        self.retries
            .lock()
            .failed(fitted, &choice.target.to_string(), failure)
    }

    /// `answer` is as the session has it, or why the session is of no further use.
    fn put_back(&self, progress: Progress, answer: Result<Option<Message>, Reason>) {
        let Some(lease) = progress.lease else { return };
        match (answer, progress.session, progress.fitted) {
            (Ok(answer), Some(session), Some((fitted, choice))) => {
                let seen = Seen {
                    choice,
                    request: fitted.request.clone(),
                    answer,
                };
                let parked = seen.is_parked();
                let idle_time = progress.idle_time;
                let expiry = (!parked).then(|| self.expire_later(lease.id(), idle_time));
                lease.keep(
                    Warm {
                        current: Resting { session, seen },
                        shelved: progress.shelved,
                        fitted,
                        idle_time,
                        expiry,
                    },
                    parked,
                );
            }
            (answer, ..) => lease.give_up(answer.err().unwrap_or(Reason::Failed)),
        }
    }

    fn expire_later(&self, id: &str, idle_time: Duration) -> Timer {
        let pool = Arc::downgrade(&self.pool);
        let id = id.to_owned();
        timer::after(idle_time, move || {
            if let Some(pool) = pool.upgrade() {
                pool.lock().release(Reason::Expired, |entry| entry.id == id);
            }
        })
    }

    /// The turn is over. Calls that are still waiting get their results with the next prompt, if one ever comes.
    pub fn turn_ended(&self, id: &str) {
        let mut pool = self.pool.lock();
        let Some(entry) = pool.get_mut(id).filter(|entry| entry.parked) else {
            return;
        };
        if !entry.session.current.session.outlasts_its_turn() {
            return pool.release(Reason::Aborted, |entry| entry.id == id);
        }
        entry.parked = false;
        entry.session.expiry = Some(self.expire_later(id, entry.session.idle_time));
    }

    pub fn session_ended(&self, id: &str) {
        self.pool
            .lock()
            .release(Reason::Resumed, |entry| entry.id == id);
    }

    pub fn status(&self) -> Status {
        let pool = self.pool.lock();
        let parked = pool.resting().iter().filter(|entry| entry.parked).count();
        Status {
            streaming: pool.streaming(),
            parked,
            idle: pool.resting().len() - parked,
            steps: self.counts.lock().clone(),
        }
    }
}

fn stalled(progress: &Progress, silence: Duration) -> Failure {
    if let Some(Ok(driver)) = progress.account.map(Account::driver) {
        driver.adapter.stalled();
    }
    let cause = format!("The CLI was silent for {silence:?} and was stopped");
    Failure::caused(
        Code::Timeout,
        cause,
        "Try again, or raise `stallTimeoutSeconds`.",
    )
}
