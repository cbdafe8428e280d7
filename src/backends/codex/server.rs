//! The app-server process: JSON-RPC requests to it, and its frames sorted by thread.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    process::{Input, Launch, Process, mailbox},
    seam::{Code, Failure, json::Lenient},
};

/// Codex echoes all that a thread is given, so this matches the limit on a process's input.
const MAX_UNREAD_BYTES: usize = 512 << 20;
/// A server that owes a reply for this long may have hung, and gets no new conversation.
const OVERDUE: Duration = Duration::from_secs(5);
const THREAD_START_TIMEOUT: Duration = Duration::from_secs(60);
/// Notifications that come with every step and tell us nothing.
const UNWANTED: [&str; 7] = [
    "item/completed",
    "thread/started",
    "thread/status/changed",
    "thread/settings/updated",
    "thread/tokenUsage/updated",
    "account/rateLimits/updated",
    "serverRequest/resolved",
];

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
    waiting: HashMap<u64, (Instant, oneshot::Sender<Value>)>,
    threads: HashMap<String, mailbox::Sender<Value>>,
    ended: Option<Failure>,
    retired: bool,
    avoids_websocket: bool,
}

/// One conversation's share of the server. Dropping it interrupts the model and frees the thread.
pub struct Thread {
    pub server: Arc<Server>,
    id: String,
    frames: mailbox::Receiver<Value>,
}

impl Server {
    pub async fn start(launch: &Launch, args: &[String]) -> Result<Self, Failure> {
        let fingerprint = launch.program.fingerprint();
        let mut process = launch.clone().args(args).spawn()?;
        let greeting = greet(&mut process)
            .await
            .map_err(|failure| process.with_stderr(failure))?;
        // It reads `<client name>/<Codex's version> (<system>) …`.
        let version = greeting["userAgent"]
            .text()
            .split(['/', ' '])
            .nth(1)
            .unwrap_or_default()
            .into();
        let (input, state) = (process.input().clone(), Arc::default());
        let reader = AbortOnDropHandle::new(tokio::spawn(read(process, Arc::downgrade(&state))));
        Ok(Self {
            version,
            fingerprint,
            input,
            state,
            _reader: reader,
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

    /// Sends a request at once, whether or not its reply is awaited.
    pub fn request(
        &self,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = Result<Value, Failure>> + use<> {
        let (sender, reply) = oneshot::channel();
        let mut state = self.state.lock();
        state.requests += 1;
        let id = state.requests;
        let mut frame = json!({ "id": id, "method": method });
        frame["params"] = params;
        let sent = state
            .ended
            .clone()
            .map_or_else(|| self.input.send(&frame), Err);
        match sent {
            Ok(()) => drop(state.waiting.insert(id, (Instant::now(), sender))),
            Err(_) => state.retired = true,
        }
        let state = self.state.clone();
        async move {
            sent?;
            outcome(method, reply.await.map_err(|_| state.lock().failure())?)
        }
    }

    pub async fn start_thread(self: &Arc<Self>, params: Value) -> Result<Thread, Failure> {
        let (server, reply) = (self.clone(), self.request("thread/start", params));
        // In a task of its own, so that a thread whose caller has gone meanwhile is still made and dropped.
        let start = tokio::spawn(timeout(THREAD_START_TIMEOUT, async move {
            let id = reply.await?["thread"]["id"].text().to_owned();
            let (sender, frames) = mailbox::new(MAX_UNREAD_BYTES);
            let mut state = server.state.lock();
            if state.ended.is_none() {
                state.threads.insert(id.clone(), sender);
            }
            drop(state);
            Ok(Thread { server, id, frames })
        }));
        start.await.ok().and_then(Result::ok).unwrap_or_else(|| {
            Err(Failure::new(
                Code::Timeout,
                "Codex did not start a thread within 60 s. Run `dsh-llmd doctor`.",
            ))
        })
    }
}

impl Thread {
    /// Like [`Server::request`], for this thread. `params` is an object.
    pub fn request(
        &self,
        method: &'static str,
        mut params: Value,
    ) -> impl Future<Output = Result<Value, Failure>> + use<> {
        params["threadId"] = self.id.as_str().into();
        self.server.request(method, params)
    }

    /// Answers one of the server's requests.
    pub fn reply(&self, id: Value, result: Value) -> Result<(), Failure> {
        let mut frame = json!({ "id": id });
        frame["result"] = result;
        self.server.input.send(&frame)
    }

    /// The next notification or tool call.
    pub async fn next(&mut self) -> Result<Value, Failure> {
        self.frames
            .recv()
            .await
            .ok_or_else(|| self.server.state.lock().failure())
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.server.state.lock().threads.remove(&self.id);
        // An empty id stops whichever turn is running, also one whose start has not been confirmed yet.
        drop(self.request("turn/interrupt", json!({ "turnId": "" })));
        drop(self.request("thread/unsubscribe", json!({})));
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
    fn sort(&mut self, frame: Value, bytes: usize) -> Option<Value> {
        match (frame["method"].as_str(), frame.get("id")) {
            // The server numbers its own requests, so only the lack of a method marks a reply.
            (None, id) => {
                let (_, waiter) = self.waiting.remove(&id?.as_u64()?)?;
                let _ = waiter.send(frame);
            }
            (Some(method), Some(id)) if method != "item/tool/call" => {
                return Some(
                    json!({ "id": id, "error": { "code": -32601, "message": "Not supported by this host" } }),
                );
            }
            // A call from a thread that we have dropped gets no answer, which would lead to a model request.
            (Some(_), _) => {
                let id = frame["params"]["threadId"].text().to_owned();
                if self.threads.get(&id)?.send(frame, bytes).is_err() {
                    self.threads.remove(&id);
                }
            }
        }
        None
    }
}

async fn greet(process: &mut Process) -> Result<Value, Failure> {
    let params = json!({
        "clientInfo": { "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") },
        "capabilities": { "experimentalApi": true, "requestAttestation": false, "optOutNotificationMethods": UNWANTED },
    });
    process
        .input()
        .send(&json!({ "id": 0, "method": "initialize", "params": params }))?;
    loop {
        let (frame, _) = process.frame().await?;
        if frame["id"] == 0 && frame["method"].is_null() {
            process.input().send(&json!({ "method": "initialized" }))?;
            return outcome("initialize", frame);
        }
    }
}

fn outcome(method: &str, mut reply: Value) -> Result<Value, Failure> {
    reply.get_mut("result").map(Value::take).ok_or_else(|| {
        let why = Failure::quote(reply["error"]["message"].text());
        let remedy =
            "Check its config.toml, and run `dsh-llmd doctor` to see if this version is tested";
        Failure::new(
            Code::Protocol,
            format!(
                "Codex refused `{method}`: {}. {remedy}.",
                why.trim_end_matches('.')
            ),
        )
    })
}

async fn read(mut process: Process, state: Weak<Mutex<State>>) {
    loop {
        let next = process.frame().await;
        let Some(state) = state.upgrade() else { return };
        let mut state = state.lock();
        match next {
            Ok((frame, bytes)) => drop(
                state
                    .sort(frame, bytes)
                    .map(|refusal| process.input().send(&refusal)),
            ),
            Err(failure) => {
                return *state = State {
                    ended: Some(failure),
                    ..State::default()
                };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn frames_reach_their_owner_and_a_flooded_thread_fails_alone() {
        let mut state = State::default();
        let ((waiter, reply), (roomy, mut kept), (tight, mut flooded)) =
            (oneshot::channel(), mailbox::new(100), mailbox::new(1));
        state.waiting.insert(1, (Instant::now(), waiter));
        state
            .threads
            .extend([("a".into(), roomy), ("b".into(), tight)]);
        let call = |thread: &str| json!({"id": 1, "method": "item/tool/call", "params": {"threadId": thread}});
        for frame in [
            call("gone"),
            call("b"),
            call("a"),
            json!({"id": 1, "result": 7}),
            json!({"id": "x"}),
            json!({}),
        ] {
            assert_eq!(state.sort(frame, 10), None);
        }
        assert_eq!(
            (kept.recv().await, flooded.recv().await),
            (Some(call("a")), None)
        );
        assert_eq!(outcome("m", reply.await.unwrap()), Ok(json!(7)));
        let approval = json!({"id": 2, "method": "item/fileChange/requestApproval", "params": {"threadId": "a"}});
        assert_eq!(state.sort(approval, 10).unwrap()["error"]["code"], -32601);
    }
}
