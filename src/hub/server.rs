//! One running process, and each session's seat in it.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    task::coop::consume_budget,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    dsh::{Code, Failure},
    process::{clean_up, mailbox},
    timer::{self, IdleTime, Timer},
};

/// CLIs echo all that a session is given, so this matches the limit on a process's input.
const MAX_UNREAD_BYTES: usize = 512 << 20;
/// A process that does not confirm a close within this time may have frozen.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
const OPEN_TIMEOUT: Duration = Duration::from_secs(60);
/// A rebuild drops its old session first, which must not take the process with it.
const LEAST_LINGER: Duration = Duration::from_secs(2);

pub trait Protocol: Send + Sync + 'static {
    /// The CLI's name in messages.
    const TITLE: &'static str;
    /// What a session reads.
    type Frame: Send;

    /// Deals with a frame that is for the process as a whole, or says whose it is. A failure ends the process.
    fn route(&self, text: String) -> Result<Option<Delivery<Self::Frame>>, Failure>;

    /// Interrupts a session and frees it. The future ends with any answer, even that there is no such session.
    fn close(&self, session: &str) -> BoxFuture<'static, ()>;
}

pub struct Delivery<F> {
    pub session: String,
    /// A failure here fails only that session.
    pub frame: Result<F, Failure>,
}

/// Where frames come from. It owns the process, which ends when it is dropped.
pub trait Source: Send + 'static {
    /// Cancel-safe.
    fn next(&mut self) -> impl Future<Output = Result<String, Failure>> + Send;
}

/// Dropping it ends the process.
pub struct Server<P: Protocol> {
    shared: Arc<Shared<P>>,
    /// Of the program at the time of the start.
    fingerprint: String,
    idle: Option<IdleTime>,
}

struct Shared<P: Protocol> {
    protocol: P,
    state: Mutex<State<P::Frame>>,
    ended: CancellationToken,
}

struct State<F> {
    seats: HashMap<String, mailbox::Sender<Result<F, Failure>>>,
    /// Why the process has ended.
    failure: Option<Failure>,
    is_retired: bool,
    /// How many answers are overdue.
    doubts: usize,
    /// How many steps are waiting for it.
    waiting: usize,
    last_used: Instant,
    /// Holds the server while no session does.
    lingering: Option<Timer>,
}

/// One session's share of a process. Dropping it interrupts the model and frees the session.
pub struct Seat<P: Protocol> {
    pub server: Arc<Server<P>>,
    pub id: String,
    frames: mailbox::Receiver<Result<P::Frame, Failure>>,
}

impl<P: Protocol> Server<P> {
    pub fn new(protocol: P, source: impl Source) -> Self {
        let state = State {
            seats: HashMap::new(),
            failure: None,
            is_retired: false,
            doubts: 0,
            waiting: 0,
            last_used: Instant::now(),
            lingering: None,
        };
        let shared = Arc::new(Shared {
            protocol,
            state: Mutex::new(state),
            ended: CancellationToken::new(),
        });
        tokio::spawn(shared.clone().read(source));
        Self {
            shared,
            fingerprint: String::new(),
            idle: None,
        }
    }

    pub(super) fn serving(mut self, fingerprint: &str, idle: IdleTime) -> Self {
        self.fingerprint = fingerprint.into();
        self.idle = Some(idle);
        self
    }

    pub fn protocol(&self) -> &P {
        &self.shared.protocol
    }

    /// Waits for an answer of the process, or for its end.
    pub async fn wait<T>(
        &self,
        answer: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let _waiting = Waiting::on(&self.shared.state);
        tokio::select! {
            biased;
            answer = answer => answer,
            () = self.shared.ended.cancelled() => Err(self.shared.failure()),
        }
    }

    /// A seat for the session `id`, which need not exist yet.
    pub fn seat(self: &Arc<Self>, id: &str) -> Seat<P> {
        let (sender, frames) = mailbox::new(MAX_UNREAD_BYTES);
        let mut state = self.shared.state.lock();
        state.last_used = Instant::now();
        if state.failure.is_none() {
            state.seats.insert(id.into(), sender);
        }
        Seat {
            server: self.clone(),
            id: id.into(),
            frames,
        }
    }

    /// A seat for the session whose id `opening` gives. If the caller has gone by then, the session is still closed.
    pub async fn open<T: Send + 'static>(
        self: &Arc<Self>,
        opening: impl Future<Output = Result<(String, T), Failure>> + Send + 'static,
    ) -> Result<(Seat<P>, T), Failure> {
        let server = self.clone();
        let task = tokio::spawn(timeout(OPEN_TIMEOUT, async move {
            let (id, opened) = server.wait(opening).await?;
            Ok((server.seat(&id), opened))
        }));
        task.await.ok().and_then(Result::ok).unwrap_or_else(|| {
            let cause = format!("{} opened no session within {OPEN_TIMEOUT:?}", P::TITLE);
            Err(Failure::caused(
                Code::Timeout,
                cause,
                "Run `dsh-llmd doctor`.",
            ))
        })
    }

    /// Leaves new sessions to a new process, which reads the login afresh. This one ends with its last session.
    pub fn retire(&self) {
        let mut state = self.shared.state.lock();
        state.is_retired = true;
        state.lingering = None;
    }

    pub(super) fn takes_new(&self, fingerprint: &str) -> bool {
        let is_retired = self.shared.state.lock().is_retired;
        !is_retired && self.fingerprint == fingerprint && self.shared.health().is_ok()
    }

    pub(super) fn check(&self) {
        let shared = self.shared.clone();
        let answer = shared.protocol.close("none");
        shared.state.lock().doubts += 1;
        tokio::spawn(async move {
            if timeout(PATIENCE, answer).await.is_err() {
                shared.end(lost::<P>("has frozen, and was stopped"));
            }
            shared.state.lock().doubts -= 1;
        });
    }

    pub(super) fn end_if_retired_and_quiet(&self) {
        let state = self.shared.state.lock();
        let is_due = state.is_retired && state.waiting == 0;
        drop(state);
        if is_due {
            self.shared
                .end(lost::<P>("was stopped to make way for a new one"));
        }
    }

    /// Keeps the process for the whole idle time from now.
    pub fn keep(self: &Arc<Self>) {
        self.shared.state.lock().last_used = Instant::now();
        self.linger();
    }

    /// Keeps the process for the rest of the idle time, even with no session on it.
    fn linger(self: &Arc<Self>) {
        let idle = self.idle.as_ref().map_or_default(|idle| *idle.borrow());
        let mut state = self.shared.state.lock();
        if state.is_retired || state.failure.is_some() {
            return;
        }
        let left = idle.saturating_sub(state.last_used.elapsed());
        let server = self.clone();
        state.lingering = Some(timer::after(left.max(LEAST_LINGER), move || drop(server)));
    }
}

impl<P: Protocol> Drop for Server<P> {
    fn drop(&mut self) {
        self.shared.end(lost::<P>("was no longer needed"));
    }
}

impl<P: Protocol> Shared<P> {
    async fn read(self: Arc<Self>, mut source: impl Source) {
        while let Some(frame) = self.ended.run_until_cancelled(source.next()).await {
            if let Err(failure) = frame.and_then(|text| self.deliver(text)) {
                tracing::warn!(
                    cli = P::TITLE,
                    cause = failure.cause,
                    "a shared process has failed"
                );
                return self.end(failure);
            }
            // Buffered lines are ready at once, so a flood would otherwise keep every other task waiting.
            consume_budget().await;
        }
    }

    fn deliver(&self, text: String) -> Result<(), Failure> {
        let bytes = text.len();
        let Some(Delivery { session, frame }) = self.protocol.route(text)? else {
            return Ok(());
        };
        let mut state = self.state.lock();
        match state
            .seats
            .get(&session)
            .map(|seat| seat.send(frame, bytes))
        {
            Some(Ok(())) => state.last_used = Instant::now(),
            Some(Err(_)) => drop(state.seats.remove(&session)),
            None => {}
        }
        Ok(())
    }

    fn end(&self, failure: Failure) {
        let mut state = self.state.lock();
        state.failure.get_or_insert(failure);
        state.seats.clear();
        state.lingering = None;
        self.ended.cancel();
    }

    fn health(&self) -> Result<(), Failure> {
        let state = self.state.lock();
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None if state.doubts > 0 => Err(lost::<P>("does not answer")),
            None => Ok(()),
        }
    }

    /// Why a seat's mailbox has closed.
    fn failure(&self) -> Failure {
        let ended = self.state.lock().failure.clone();
        ended.unwrap_or_else(|| lost::<P>("sent over 512 MiB that nothing asked for"))
    }

    /// While the confirmation is overdue, the process gets no new step.
    async fn await_closing(self: Arc<Self>, confirmation: BoxFuture<'static, ()>) {
        let mut confirmation = pin!(self.ended.run_until_cancelled(confirmation));
        if timeout(PATIENCE, &mut confirmation).await.is_err() {
            self.state.lock().doubts += 1;
            confirmation.await;
            self.state.lock().doubts -= 1;
        }
    }
}

impl<P: Protocol> Seat<P> {
    pub fn protocol(&self) -> &P {
        self.server.protocol()
    }

    /// Whether a step can count on the process.
    pub fn health(&self) -> Result<(), Failure> {
        self.server.shared.health()
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<P::Frame, Failure> {
        let shared = &self.server.shared;
        let _waiting = Waiting::on(&shared.state);
        let frame = self.frames.recv().await;
        frame.unwrap_or_else(|| Err(shared.failure()))
    }
}

impl<P: Protocol> Drop for Seat<P> {
    fn drop(&mut self) {
        let shared = &self.server.shared;
        shared.state.lock().seats.remove(&self.id);
        let confirmation = shared.protocol.close(&self.id);
        clean_up(shared.clone().await_closing(confirmation));
        self.server.linger();
    }
}

/// Counts as one of [`State::waiting`] while it lives.
struct Waiting<'a, F>(&'a Mutex<State<F>>);

impl<'a, F> Waiting<'a, F> {
    fn on(state: &'a Mutex<State<F>>) -> Self {
        state.lock().waiting += 1;
        Self(state)
    }
}

impl<F> Drop for Waiting<'_, F> {
    fn drop(&mut self) {
        self.0.lock().waiting -= 1;
    }
}

fn lost<P: Protocol>(what: &str) -> Failure {
    let remedy = "Try again; if it recurs, run `dsh-llmd doctor`.";
    Failure::caused(Code::Transport, format!("{} {what}", P::TITLE), remedy)
}
