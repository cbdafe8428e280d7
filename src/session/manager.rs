//! Runs each step on a warm session where the planner allows it, else on a new one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Reason,
    planner::{Seen, Target, plan},
    pool::Pool,
    retries::Retries,
};
use crate::{
    adapter::{Driver, Ending, LlmAdapter, Routes, Session, Sink, Step},
    fit::{self, Fitted, recovery::LeftOut},
    seam::{Code, Failure, FinishReason, Request, Role},
    timer::{self, Timer},
};

pub struct Manager {
    routes: Mutex<Arc<Routes>>,
    pool: Arc<Mutex<Pool<Warm>>>,
    counts: Mutex<Counts>,
    retries: Mutex<Retries>,
    /// How many conversations are opening a session.
    opening: watch::Sender<usize>,
}

struct Warm {
    session: Box<dyn Session>,
    seen: Seen,
    fitted: Fitted,
    _expiry: Option<Timer>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Counts {
    continued: u64,
    rebuilt: BTreeMap<Reason, u64>,
}

#[derive(Debug, Serialize)]
pub struct Status {
    streaming: usize,
    parked: usize,
    idle: usize,
    #[serde(flatten)]
    steps: Counts,
}

/// What a step got as far as, for the bookkeeping after it.
#[derive(Default)]
struct Progress {
    adapter: Option<Arc<dyn LlmAdapter>>,
    /// The request as the driver got it, and what it ran on.
    fitted: Option<(Fitted, Target)>,
    /// The backend and its session limit, once the pool counts the step as streaming.
    slot: Option<(&'static str, usize)>,
    rebuilt: Option<Reason>,
    continued: bool,
}

impl Manager {
    pub fn new(routes: Routes) -> Self {
        let pool = Arc::new(Mutex::new(Pool::new(routes.config.max_sessions())));
        Self {
            routes: Mutex::new(Arc::new(routes)),
            pool,
            counts: Mutex::default(),
            retries: Mutex::default(),
            opening: watch::Sender::new(0),
        }
    }

    /// The routes under the config that is in force.
    pub fn routes(&self) -> Arc<Routes> {
        self.routes.lock().clone()
    }

    /// Puts another config in force from the next step on. Only a backend whose CLI would start differently loses its
    /// sessions.
    pub fn configure(&self, row: serde_json::Value) {
        let old = self.routes();
        let new = Arc::new(old.reconfigured(row));
        let mut pool = self.pool.lock();
        pool.release_all(Reason::ConfigChanged, |entry| {
            !new.shares_driver(&old, entry.backend)
        });
        pool.set_limit(new.config.max_sessions());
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
            outcome = self.step(&routes, &request, &sink, &mut progress) => outcome.map(|(session, ending)| (Some(session), ending)),
            () = sink.cut() => Ok((None, Ending::Spent)),
            () = sink.stalled(stall) => {
                progress.adapter.as_ref().inspect(|adapter| adapter.stalled());
                let message = format!("The CLI was silent for {stall:?} and was stopped. Try again, or raise `stallTimeoutSeconds`.");
                Err(Failure::new(Code::Timeout, message))
            }
        };
        let (session, outcome) = match outcome {
            // After a cut, the CLI has seen more of the answer than DSH has.
            Ok((session, ending)) => (
                session
                    .filter(|_| !sink.is_cut())
                    .map(|session| (session, ending)),
                Ok(ending == Ending::MaxTokens),
            ),
            Err(failure) => (None, Err(self.mended(&request, &progress, failure))),
        };
        // Nothing awaits from here on, so the session is back in the pool before DSH can hear of the finish.
        let (finish, answer, usage) = sink.finish(outcome);
        let failed = match &finish {
            FinishReason::Error { failure } | FinishReason::Aborted { failure } => {
                Some(failure.code)
            }
            _ => None,
        };
        if failed.is_none() {
            self.retries.lock().succeeded(&request);
        }
        if let Some((id, (backend, limit))) = request.conversation().zip(progress.slot) {
            let kept = match (&finish, session.zip(progress.fitted)) {
                _ if !self.routes().shares_driver(&routes, backend) => Err(Reason::ConfigChanged),
                (
                    FinishReason::Stop | FinishReason::ToolCalls,
                    Some(((session, Ending::Warm), (fitted, target))),
                ) => {
                    let seen = Seen {
                        target,
                        request: fitted.request.clone(),
                        answer: sink.as_the_cli_has_it(answer),
                    };
                    let parked = seen.is_parked();
                    // A parked session waits on DSH, perhaps on a person, so no clock runs for it.
                    Ok((
                        Warm {
                            session,
                            seen,
                            fitted,
                            _expiry: (!parked).then(|| self.expire_later(id)),
                        },
                        parked,
                    ))
                }
                (FinishReason::Stop | FinishReason::ToolCalls, Some(_)) => Err(Reason::Stateless),
                (FinishReason::Aborted { .. }, ..) => Err(Reason::Aborted),
                _ => Err(Reason::Failed),
            };
            self.pool.lock().end(id, backend, limit, kept);
        }

        let mut counts = self.counts.lock();
        counts.continued += u64::from(progress.continued);
        progress
            .rebuilt
            .inspect(|reason| *counts.rebuilt.entry(*reason).or_default() += 1);
        tracing::info!(
            route = request.options.provider,
            model = request.options.model,
            rebuilt = progress.rebuilt.map(tracing::field::debug),
            failed = failed.map(tracing::field::debug),
            input = usage.input_tokens,
            cache_read = usage.cache_read_tokens,
            cache_write = usage.cache_write_tokens,
            output = usage.output_tokens,
            ms = began.elapsed().as_millis() as u64,
            "step"
        );
    }

    /// Turns a refusal that another form of the request may mend into a failure after which DSH asks again.
    fn mended(&self, request: &Request, progress: &Progress, failure: Failure) -> Failure {
        let failure = fit::images::after_refusal(request, failure);
        match &progress.fitted {
            Some((fitted, target)) => self.retries.lock().failed(fitted, &target.model, failure),
            None => failure,
        }
    }

    async fn step(
        &self,
        routes: &Routes,
        request: &Arc<Request>,
        sink: &Arc<Sink>,
        progress: &mut Progress,
    ) -> Result<(Box<dyn Session>, Ending), Failure> {
        let options = &request.options;
        let (driver, model) = routes
            .resolve(&options.provider, &options.model, true)
            .await?;
        progress.adapter = Some(driver.adapter.clone());
        let takes = driver.adapter.takes(&model, &driver.launcher.preset.takes);
        if let Some(limits) = &takes.images
            && options.fitted_images == Some(true)
        {
            fit::images::check(request, limits)?;
        }
        let (warm, earlier) = match self.take_warm(routes, driver, request, progress) {
            Ok(warm) => (Ok((warm.session, warm.seen)), Some(warm.fitted)),
            Err(reason) => (Err(reason), None),
        };

        let target = Target::new(&model, options);
        let rung = self.retries.lock().rung(request, &target.model);
        let left_out = LeftOut::of(request, &target.model, rung.as_ref());
        let fitted = fit::fit(request, takes, left_out, earlier);
        sink.prepare(fitted.tools.clone(), rung.map(|mark| mark.to_value()));
        let step = Step {
            request: fitted.request.clone(),
            model,
            names: driver.adapter.name_rules(),
            sink: sink.clone(),
        };
        progress.fitted = Some((fitted, target.clone()));

        let resumed = async {
            let (mut session, seen) = warm?;
            let tail = plan(&seen, &target, &step.request)?;
            session.resume(&step, tail).await?;
            Ok(session)
        };
        let mut session = match resumed.await {
            Ok(session) => {
                progress.continued = true;
                session
            }
            Err(reason) => {
                progress.rebuilt = Some(reason);
                self.open(driver, &step).await?
            }
        };
        let ending = session.answer(&step).await?;
        routes.keep_catalog_fresh(driver);
        Ok((session, ending))
    }

    /// Takes the conversation's session out of the pool, or says why it has none.
    fn take_warm(
        &self,
        routes: &Routes,
        driver: &Driver,
        request: &Request,
        progress: &mut Progress,
    ) -> Result<Warm, Reason> {
        let section = &driver.launcher.section;
        let id = request.conversation().ok_or(Reason::Side)?;
        let limit = routes
            .config
            .common(section.name)
            .max_sessions
            .map_or(usize::MAX, |limit| limit.get() as usize);
        progress.slot = Some((section.name, limit));
        let found = self.pool.lock().begin(id, section.name, limit);
        found.map_err(|ended| {
            let mut roles = request.messages.iter().map(|message| message.role);
            match ended {
                Some(reason) => reason,
                None if roles.any(|role| role == Role::Assistant) => Reason::Resumed,
                None => Reason::New,
            }
        })
    }

    /// DSH asks for a title in the same millisecond as for the first answer. Nobody waits for the title, so it leaves
    /// the first spare process and the processor to the answer.
    async fn open(&self, driver: &Driver, step: &Step) -> Result<Box<dyn Session>, Failure> {
        struct Opening<'a>(&'a watch::Sender<usize>);
        impl Drop for Opening<'_> {
            fn drop(&mut self) {
                self.0.send_modify(|count| *count -= 1);
            }
        }
        if step.request.is_title() {
            sleep(Duration::from_millis(2)).await;
            let _ = timeout(
                Duration::from_secs(5),
                self.opening.subscribe().wait_for(|&count| count == 0),
            )
            .await;
            return driver.adapter.open(step).await;
        }
        self.opening.send_modify(|count| *count += 1);
        let _opening = Opening(&self.opening);
        driver.adapter.open(step).await
    }

    fn expire_later(&self, id: &str) -> Timer {
        let (pool, id) = (Arc::downgrade(&self.pool), id.to_owned());
        timer::after(self.routes().config.shared.idle_timeout(), move || {
            pool.upgrade()
                .inspect(|pool| pool.lock().release(&id, Reason::Expired, |_| true));
        })
    }

    /// The turn is over, so calls that are still waiting will get no results.
    pub fn turn_ended(&self, id: &str) {
        self.pool
            .lock()
            .release(id, Reason::Aborted, |entry| entry.parked);
    }

    pub fn session_ended(&self, id: &str) {
        self.pool.lock().release(id, Reason::Resumed, |_| true);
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
