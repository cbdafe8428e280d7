//! The app-server process: JSON-RPC requests to it, and its frames sorted by thread.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    frames::{self, Frame, Notice, Refusal, TOOL_CALL},
    requests::{
        CallResult, Capabilities, ClientInfo, ErrorFrame, Greeting, Initialize, Interrupt,
        NotificationFrame, OnThread, Request, RequestFrame, ResultFrame, RpcError, StartThread,
        ThreadStarted, Unsubscribe,
    },
};
use crate::{
    process::{Input, Launch, Process, mailbox},
    seam::{Code, Failure},
};

/// Codex echoes all that a thread is given, so this matches the limit on a process's input.
const MAX_UNREAD_BYTES: usize = 512 << 20;
/// A server that owes a reply for this long may have hung, and gets no new conversation.
const OVERDUE: Duration = Duration::from_secs(5);
const THREAD_START_TIMEOUT: Duration = Duration::from_secs(60);
/// Notifications that come with every step and tell us nothing.
const UNWANTED: &[&str] = &[
    "item/completed",
    "thread/started",
    "thread/status/changed",
    "thread/settings/updated",
    "thread/tokenUsage/updated",
    "account/rateLimits/updated",
    "serverRequest/resolved",
];
const NOT_SERVED: RpcError = RpcError {
    code: -32601,
    message: "Not supported by this host",
};

type Reply = Result<Box<RawValue>, Refusal>;

pub struct Server {
    pub version: String,
    /// Of the program at the time of the start.
    pub fingerprint: String,
    input: Input,
    state: Arc<Mutex<State>>,
    /// Owns the process.
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    requests: u64,
    waiting: HashMap<u64, (Instant, oneshot::Sender<Reply>)>,
    /// A notice that cannot be read reaches its thread as a failure, and no other.
    threads: HashMap<String, mailbox::Sender<Result<Notice, Failure>>>,
    ended: Option<Failure>,
    retired: bool,
    avoids_websocket: bool,
}

/// One conversation's share of the server. Dropping it interrupts the model and frees the thread.
pub struct Thread {
    pub server: Arc<Server>,
    pub started: ThreadStarted,
    notices: mailbox::Receiver<Result<Notice, Failure>>,
}

impl Server {
    pub async fn start(launch: &Launch) -> Result<Self, Failure> {
        let fingerprint = launch.program.fingerprint();
        let mut process = launch.spawn()?;
        let greeting = greet(&mut process)
            .await
            .map_err(|failure| process.with_stderr(failure))?;
        let version = greeting.user_agent.split(['/', ' ']).nth(1);
        let input = process.input().clone();
        let state = Arc::default();
        let reader = tokio::spawn(read(process, Arc::downgrade(&state)));
        Ok(Self {
            version: version.unwrap_or_default().into(),
            fingerprint,
            input,
            state,
            _reader: AbortOnDropHandle::new(reader),
        })
    }

    pub fn is_alive(&self) -> bool {
        self.state.lock().ended.is_none()
    }

    /// Whether new conversations should start here.
    pub fn is_usable(&self) -> bool {
        let state = self.state.lock();
        state.ended.is_none()
            && !state.retired
            && state
                .waiting
                .values()
                .all(|(since, _)| since.elapsed() < OVERDUE)
    }

    /// Leaves new conversations to a new process, which reads the login afresh.
    pub fn retire(&self) {
        self.state.lock().retired = true;
    }

    pub fn avoid_websocket(&self) {
        self.state.lock().avoids_websocket = true;
    }

    pub fn avoids_websocket(&self) -> bool {
        self.state.lock().avoids_websocket
    }

    pub async fn request<R: Request>(&self, params: &R) -> Result<R::Reply, Failure> {
        self.send(params).reply().await
    }

    fn send<R: Request>(&self, params: &R) -> Sent<R::Reply> {
        let (sender, reply) = oneshot::channel();
        let mut state = self.state.lock();
        state.requests += 1;
        let frame = RequestFrame {
            id: state.requests,
            method: R::METHOD,
            params,
        };
        let sent = match &state.ended {
            Some(failure) => Err(failure.clone()),
            None => self.input.send(&frame),
        };
        match sent {
            Ok(()) => drop(state.waiting.insert(frame.id, (Instant::now(), sender))),
            Err(_) => state.retired = true,
        }
        Sent {
            method: R::METHOD,
            reply: sent.map(|()| reply),
            state: self.state.clone(),
            read: outcome,
        }
    }

    pub async fn start_thread(
        self: &Arc<Self>,
        params: &StartThread<'_>,
    ) -> Result<Thread, Failure> {
        let server = self.clone();
        let sent = self.send(params);
        // In a task of its own, so that a thread whose caller has gone meanwhile is still made and dropped.
        let start = tokio::spawn(timeout(THREAD_START_TIMEOUT, async move {
            let started = sent.reply().await?;
            let (sender, notices) = mailbox::new(MAX_UNREAD_BYTES);
            let mut state = server.state.lock();
            if state.ended.is_none() {
                state.threads.insert(started.thread.id.clone(), sender);
            }
            drop(state);
            Ok(Thread {
                server,
                started,
                notices,
            })
        }));
        start.await.ok().and_then(Result::ok).unwrap_or_else(|| {
            Err(Failure::new(
                Code::Timeout,
                "Codex did not start a thread within 60 s. Run `dsh-llmd doctor`.",
            ))
        })
    }
}

/// A request that is on its way, whether or not its reply is awaited.
pub struct Sent<T> {
    method: &'static str,
    reply: Result<oneshot::Receiver<Reply>, Failure>,
    state: Arc<Mutex<State>>,
    read: fn(&str, Reply) -> Result<T, Failure>,
}

impl<T> Sent<T> {
    pub async fn reply(self) -> Result<T, Failure> {
        let reply = self.reply?.await;
        (self.read)(self.method, reply.map_err(|_| self.state.lock().failure())?)
    }
}

impl Thread {
    /// Codex serves a thread's requests in order.
    pub fn send<R: Request>(&self, request: &R) -> Sent<R::Reply> {
        let thread_id = &self.started.thread.id;
        self.server.send(&OnThread { thread_id, request })
    }

    /// Answers one of the server's requests.
    pub fn reply(&self, id: Value, result: &CallResult) -> Result<(), Failure> {
        self.server.input.send(&ResultFrame { id, result })
    }

    pub async fn next(&mut self) -> Result<Notice, Failure> {
        let notice = self.notices.recv().await;
        notice.unwrap_or_else(|| Err(self.server.state.lock().failure()))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let id = &self.started.thread.id;
        self.server.state.lock().threads.remove(id);
        self.send(&Interrupt { turn_id: "" });
        self.send(&Unsubscribe {});
    }
}

impl State {
    fn failure(&self) -> Failure {
        let flooded = || {
            Failure::new(
                Code::Protocol,
                "Codex sent over 512 MiB that nothing asked for. Try again.",
            )
        };
        self.ended.clone().unwrap_or_else(flooded)
    }

    /// Passes a frame to whoever waits for it. Returns the refusal for a request that we do not serve.
    fn sort(&mut self, frame: Frame, bytes: usize) -> Option<ErrorFrame> {
        match (frame.method.as_deref(), &frame.id) {
            (None, id) => {
                let (_, waiter) = self.waiting.remove(&id.as_ref()?.as_u64()?)?;
                let _ = waiter.send(reply(frame));
            }
            (Some(method), Some(id)) if method != TOOL_CALL => {
                return Some(ErrorFrame {
                    id: id.clone(),
                    error: NOT_SERVED,
                });
            }
            // A call from a thread that we have dropped gets no answer, which would lead to a model request.
            (Some(_), _) => {
                let id = frame.thread_id()?;
                if self.threads.get(&id)?.send(frame.notice(), bytes).is_err() {
                    self.threads.remove(&id);
                }
            }
        }
        None
    }
}

async fn greet(process: &mut Process) -> Result<Greeting, Failure> {
    let params = Initialize {
        client_info: ClientInfo {
            name: env!("CARGO_PKG_NAME"),
            version: env!("CARGO_PKG_VERSION"),
        },
        capabilities: Capabilities {
            experimental_api: true,
            request_attestation: false,
            opt_out_notification_methods: UNWANTED,
        },
    };
    process.input().send(&RequestFrame {
        id: 0,
        method: Initialize::METHOD,
        params: &params,
    })?;
    loop {
        let line = next_line(process).await?;
        if let Some(frame) = Frame::parse(&line)?
            && frame.method.is_none()
            && frame.id == Some(0.into())
        {
            process.input().send(&NotificationFrame {
                method: "initialized",
            })?;
            return outcome(Initialize::METHOD, reply(frame));
        }
    }
}

async fn next_line(process: &mut Process) -> Result<String, Failure> {
    match process.line().await? {
        Some(line) => Ok(line),
        None => Err(process.ended().await),
    }
}

fn reply(frame: Frame) -> Reply {
    let result = frame.result.unwrap_or(RawValue::NULL);
    frame.error.map_or_else(|| Ok(result.to_owned()), Err)
}

fn outcome<T: DeserializeOwned>(method: &str, reply: Reply) -> Result<T, Failure> {
    let result = reply.map_err(|refusal| {
        let why = Failure::quote(&refusal.message);
        let message = format!(
            "Codex refused `{method}`: {}. Check its config.toml, and run `dsh-llmd doctor` to see if this version is tested.",
            why.trim_end_matches('.')
        );
        Failure::new(Code::Protocol, message)
    })?;
    frames::read(&format!("a reply to {method}"), result.get())
}

async fn read(mut process: Process, state: Weak<Mutex<State>>) {
    loop {
        let line = next_line(&mut process).await;
        let Some(state) = state.upgrade() else { return };
        let sorted = line.and_then(|line| {
            let frame = Frame::parse(&line)?;
            Ok(frame.and_then(|frame| state.lock().sort(frame, line.len())))
        });
        match sorted {
            Ok(Some(refusal)) => drop(process.input().send(&refusal)),
            Ok(None) => {}
            // A line that is no JSON names no thread, and any of them may have lost something with it.
            Err(failure) => {
                *state.lock() = State {
                    ended: Some(failure),
                    ..State::default()
                };
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sort(state: &mut State, frame: Value) -> Option<ErrorFrame> {
        state.sort(Frame::parse(&frame.to_string()).unwrap().unwrap(), 10)
    }

    fn call(thread: &str, call_id: Value) -> Value {
        json!({"id": 1, "method": TOOL_CALL, "params": {"threadId": thread, "callId": call_id}})
    }

    #[tokio::test]
    async fn frames_reach_their_owner_and_a_flooded_or_garbled_thread_fails_alone() {
        let mut state = State::default();
        let (waiter, reply) = oneshot::channel();
        state.waiting.insert(1, (Instant::now(), waiter));
        let [mut sound, mut flooded, mut garbled] =
            [("sound", 100), ("flooded", 1), ("garbled", 100)].map(|(id, room)| {
                let (sender, receiver) = mailbox::new(room);
                state.threads.insert(id.into(), sender);
                receiver
            });
        for frame in [
            call("gone", json!("c")),
            call("flooded", json!("c")),
            call("garbled", json!([])),
            call("sound", json!("c")),
            json!({"id": 1, "result": 7}),
            json!({"id": "x"}),
        ] {
            assert!(sort(&mut state, frame).is_none());
        }
        assert!(matches!(
            sound.recv().await,
            Some(Ok(Notice::ToolCall { .. }))
        ));
        assert!(flooded.recv().await.is_none());
        let failure = garbled.recv().await.unwrap().unwrap_err();
        assert!(failure.message.contains("`callId`"));
        assert_eq!(outcome("m", reply.await.unwrap()), Ok(7));
    }

    #[test]
    fn a_request_for_approval_is_refused() {
        let approval = json!({"id": 2, "method": "item/fileChange/requestApproval", "params": {"threadId": "a"}});
        let refusal = sort(&mut State::default(), approval).unwrap();
        assert_eq!((refusal.id, refusal.error.code), (json!(2), -32601));
    }
}
