//! One conversation on one Codex thread.
//!
//! All of the user's words go in as raw items, and turns start with no input: Codex would paste a skill's file for
//! `$name` in a turn's input, and refuses a long one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    Cli, failure, items,
    response::{Progress, Response},
    server::Thread,
};
use crate::{
    adapter::{Ending, Session, Step},
    seam::{Code, Event, Failure, Message, json::Lenient, tool_results},
    session::Reason,
};

/// A turn ends right after its last response. One that does not is asking the model again.
const TURN_END_TIMEOUT: Duration = Duration::from_secs(1);

pub struct CodexSession {
    cli: Arc<Cli>,
    thread: Thread,
    /// Whether the provider is Codex's own, which tries a WebSocket first.
    on_vendor: bool,
    /// Codex's ids of the last answer's calls. The turn stays open while there are any.
    calls: Vec<String>,
    /// The request id of each `item/tool/call` that has come, by call id.
    parked: HashMap<String, Value>,
}

impl CodexSession {
    pub fn new(cli: Arc<Cli>, thread: Thread, on_vendor: bool) -> Self {
        Self {
            cli,
            thread,
            on_vendor,
            calls: Vec::new(),
            parked: HashMap::new(),
        }
    }

    /// Adds `items` to the history and asks the model. Codex serves a thread's requests in order.
    pub async fn start_turn(&mut self, step: &Step, items: Vec<Value>) -> Result<(), Failure> {
        let injected = self.inject(items);
        // Without an effort, the one in the user's config would apply, which may be a mode of Codex's own agent.
        let effort = step.effort().or(step.model.default_effort.as_deref());
        let params = json!({ "input": [], "effort": effort, "summary": effort.map(|_| "auto") });
        let started = self.thread.request("turn/start", params);
        injected.await?;
        started.await.map(drop)
    }

    fn inject(&self, items: Vec<Value>) -> impl Future<Output = Result<Value, Failure>> + use<> {
        self.thread
            .request("thread/inject_items", Value::from_iter([("items", items)]))
    }

    async fn next(&mut self) -> Result<Value, Failure> {
        let frame = self.thread.next().await?;
        if frame["method"] == "item/tool/call" {
            self.parked
                .insert(frame["params"]["callId"].text().into(), frame["id"].clone());
        }
        Ok(frame)
    }

    /// Gives the open turn its results and the user's words. Returns whether the model will see exactly that.
    async fn feed(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<bool, Failure> {
        // The ids differ if the model repeated one.
        if !tool_results(tail)
            .map(|result| &result.call_id)
            .eq(&self.calls)
        {
            return Ok(false);
        }
        while !self.calls.iter().all(|id| self.parked.contains_key(id)) {
            if matches!(
                self.next().await?["method"].text(),
                "rawResponseItem/completed" | "error" | "turn/completed"
            ) {
                return Ok(false);
            }
        }
        let words = items::tail(step, tail.len());
        if !words.is_empty() {
            // Codex puts them after the results, provided that it has them by then.
            self.inject(words).await?;
        }
        for result in tool_results(tail) {
            let request = self.parked.remove(&result.call_id).unwrap_or_default();
            self.thread.reply(request, items::call_result(result))?;
        }
        Ok(true)
    }

    async fn turn_ends(&mut self) -> bool {
        let end = async {
            while let Ok(frame) = self.next().await {
                match frame["method"].text() {
                    "turn/completed" => return frame["params"]["turn"]["status"] == "completed",
                    "item/started" | "rawResponseItem/completed" | "error" => break,
                    _ => {}
                }
            }
            false
        };
        tokio::time::timeout(TURN_END_TIMEOUT, end)
            .await
            .unwrap_or(false)
    }

    /// Dropping the session then interrupts the retry, if there is one.
    fn fail(&self, step: &Step, error: &Value, will_retry: bool) -> Failure {
        if failure::is_foreign_reasoning(error) {
            self.cli.disown_reasoning(step);
            // A code that DSH retries. Else the conversation would fail in this way for ever.
            let message = "Codex: the API cannot decrypt earlier reasoning, as after a change of account. \
                Try again, and it is left out.";
            return Failure::new(Code::Server, message);
        }
        let failure = failure::read(&self.cli.launcher, error, will_retry);
        match failure.code {
            Code::MissingCredential => self.thread.server.retire(),
            // Codex falls back to HTTP only after all its retries, which it never gets to make.
            Code::Transport | Code::Timeout if will_retry && self.on_vendor => {
                self.thread.server.avoid_websocket()
            }
            _ => {}
        }
        failure
    }
}

#[async_trait]
impl Session for CodexSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        if self.thread.server.is_usable() {
            self.cli.shared.linger(&self.thread.server);
        }
        let mut response = Response::new(!self.calls.is_empty());
        let ending = loop {
            let frame = self.next().await?;
            step.alive();
            match response.read(&frame, step)? {
                Progress::More => {}
                Progress::Complete if response.diverged => break Ending::Spent,
                Progress::Complete if !response.calls.is_empty() || self.turn_ends().await => {
                    break Ending::Warm;
                }
                Progress::Complete => break Ending::Spent,
                Progress::Failed { error, .. } if failure::is_output_limit(&error) => {
                    break Ending::MaxTokens;
                }
                Progress::Failed { error, will_retry } => {
                    return Err(self.fail(step, &error, will_retry));
                }
            }
        };
        self.calls = std::mem::take(&mut response.calls);
        step.emit(Event::Replay(items::replay_state(response, step)));
        Ok(ending)
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Reason> {
        if !self.thread.server.is_alive() {
            return Err(Reason::Lost);
        }
        if self.calls.is_empty() {
            return self
                .start_turn(step, items::tail(step, tail.len()))
                .await
                .map_err(|_| Reason::Lost);
        }
        self.feed(step, tail)
            .await
            .map_err(|_| Reason::Lost)?
            .then_some(())
            .ok_or(Reason::Inexact)
    }
}
