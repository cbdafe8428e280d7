//! One conversation on one Codex thread.
//!
//! All of the user's words go in as raw items, and turns start with no input: Codex would paste a skill's file for
//! `$name` in a turn's input, and refuses a long one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use super::{
    connection::Connection,
    failure,
    frames::{Notice, TurnError, TurnStatus},
    items::{self, InputItem},
    replay::Ids,
    requests::{InjectItems, Interrupt, StartTurn},
    response::{Progress, Response},
};
use crate::{
    driver::{Ending, Launcher, Refusal, Session, Step},
    dsh::{Code, Event, Failure, Message, Role, tool_results},
    hub::Seat,
    protocols::json_rpc::{self, Pending, Request},
};

/// A turn ends right after its last response. One that does not is asking the model again.
const TURN_END_TIMEOUT: Duration = Duration::from_secs(1);

pub struct CodexSession {
    launcher: Arc<Launcher>,
    seat: Seat<Connection>,
    ids: Ids,
    /// Codex's ids of the last answer's calls. The turn stays open while there are any.
    calls: Vec<String>,
    /// The request id of each `item/tool/call` that has come, by call id.
    parked: HashMap<String, Value>,
    /// The response that is being read. It stays here if the step is halted.
    response: Option<Response>,
}

impl CodexSession {
    /// Gives a new thread the whole history and asks the model.
    pub async fn start(
        launcher: Arc<Launcher>,
        seat: Seat<Connection>,
        step: &Step,
    ) -> Result<Self, Failure> {
        let mut ids = Ids::default();
        let history = items::history(step, 0, &mut ids);
        let session = Self {
            launcher,
            seat,
            ids,
            calls: Vec::new(),
            parked: HashMap::new(),
            response: None,
        };
        session.start_turn(step, &history).await?;
        Ok(session)
    }

    fn request<R: Request<Reply: 'static>>(&self, request: &R) -> Pending<R::Reply> {
        self.seat.protocol().request_on(&self.seat.id, request)
    }

    async fn start_turn(&self, step: &Step, items: &[InputItem<'_>]) -> Result<(), Failure> {
        // A retry adds nothing, and Codex refuses an empty list.
        let injected = (!items.is_empty()).then(|| self.request(&InjectItems { items }));
        // Left to itself, Codex would use the user's effort even if the model lacks it or it is a mode of its agent.
        let effort = step.effort_in_force();
        let started = self.request(&StartTurn { input: [], effort });
        if let Some(injected) = injected {
            self.seat.server.wait(injected).await?;
        }
        self.seat.server.wait(started).await?;
        Ok(())
    }

    async fn next(&mut self) -> Result<Notice, Failure> {
        let notice = self.seat.next().await?;
        if let Notice::ToolCall { request, call_id } = &notice {
            self.parked.insert(call_id.clone(), request.clone());
        }
        Ok(notice)
    }

    /// Gives the open turn its results and the user's words.
    async fn feed(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        while !self.calls.iter().all(|id| self.parked.contains_key(id)) {
            let notice = self.next().await?;
            if let Notice::Item(_) | Notice::Error(_) | Notice::TurnCompleted(_) = notice {
                return Err(Refusal::Inexact("the turn went on without a result"));
            }
        }
        let items = &items::words_from(step, start_of(tail, step));
        if !items.is_empty() {
            // Codex puts them after the results, provided that it has them by then.
            let injected = self.request(&InjectItems { items });
            self.seat.server.wait(injected).await?;
        }
        for (id, result) in self.calls.iter().zip(tool_results(tail)) {
            let request = self.parked.remove(id).unwrap_or_default();
            let response = json_rpc::Response::result(request, items::call_result(result));
            self.seat.protocol().peer.respond(&response)?;
        }
        Ok(())
    }

    /// Waits for the end of a turn that was halted, and checks that the thread has nothing that `tail` would repeat.
    async fn settle(&mut self, halted: Response, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        const KEPT: Refusal = Refusal::Inexact("the thread has kept part of a halted answer");
        let has_text = tail
            .first()
            .is_some_and(|message| message.role == Role::Assistant);
        // The API refuses reasoning with no item after it.
        if halted.ends_in_reasoning() && !has_text {
            return Err(KEPT);
        }
        let end = async {
            let mut is_over = halted.is_over;
            while !is_over {
                match self.next().await? {
                    Notice::TurnCompleted(_) => is_over = true,
                    Notice::Item(_) | Notice::ToolCall { .. } => return Err(KEPT),
                    _ => {}
                }
            }
            Ok(())
        };
        let late = Err(Refusal::Inexact("a halted turn has not ended"));
        tokio::time::timeout(TURN_END_TIMEOUT, end)
            .await
            .unwrap_or(late)?;
        self.calls.clear();
        Ok(())
    }

    async fn turn_ends(&mut self) -> bool {
        let end = async {
            while let Ok(notice) = self.next().await {
                match notice {
                    Notice::TurnCompleted(turn) => return turn.status == TurnStatus::Completed,
                    Notice::ItemStarted(_) | Notice::Item(_) | Notice::Error(_) => break,
                    _ => {}
                }
            }
            false
        };
        tokio::time::timeout(TURN_END_TIMEOUT, end)
            .await
            .unwrap_or(false)
    }

    /// Reads notices until the response is complete.
    async fn read(&mut self, step: &Step) -> Result<Ending, Failure> {
        loop {
            let notice = self.next().await?;
            step.alive();
            let response = self.response.get_or_insert_default();
            let progress = response.read(notice, step, &mut self.ids)?;
            let has_begun = response.has_begun;
            match progress {
                Progress::More => {}
                Progress::Complete if response.diverged => return Ok(Ending::Spent),
                Progress::Complete if !response.calls.is_empty() || self.turn_ends().await => {
                    return Ok(Ending::Warm);
                }
                Progress::Complete => return Ok(Ending::Spent),
                Progress::Failed { error, .. } | Progress::FellBack(error)
                    if failure::is_output_limit(&error) =>
                {
                    return Ok(Ending::MaxTokens);
                }
                Progress::Failed { error, will_retry } => return Err(self.fail(&error, will_retry)),
                Progress::FellBack(error) => self.fall_back(&error, has_begun)?,
            }
        }
    }

    /// Halting or dropping the session then interrupts the retry, if there is one.
    fn fail(&self, error: &TurnError, will_retry: bool) -> Failure {
        let report = failure::report(error, will_retry);
        let failure = self.launcher.failure(report);
        if failure.code == Code::MissingCredential {
            self.seat.server.retire();
        }
        failure
    }

    /// Lets Codex ask again over HTTP if it was only the WebSocket that failed, and nothing would arrive twice.
    fn fall_back(&self, error: &TurnError, has_begun: bool) -> Result<(), Failure> {
        // A proxy may refuse the upgrade with any status.
        let is_handshake = error.message.contains("url: ws");
        let failure = self.fail(error, false);
        let is_connection = is_handshake || matches!(failure.code, Code::Transport | Code::Timeout);
        if is_connection {
            self.seat.protocol().avoid_websocket();
        }
        if is_connection && !has_begun {
            return Ok(());
        }
        Err(failure)
    }
}

#[async_trait]
impl Session for CodexSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        self.response = Some(Response::new(step, !self.calls.is_empty()));
        let ending = self.read(step).await?;
        let response = self.response.take().unwrap_or_default();
        step.emit(Event::Replay(response.replay.to_state()));
        self.calls = response.calls;
        Ok(ending)
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        self.seat.health()?;
        if let Some(halted) = self.response.take() {
            self.settle(halted, tail).await?;
        }
        if !self.calls.is_empty() {
            return self.feed(step, tail).await;
        }
        let items = items::history(step, start_of(tail, step), &mut self.ids);
        Ok(self.start_turn(step, &items).await?)
    }

    fn catches_up(&self) -> bool {
        true
    }

    /// A thread's id is its prompt cache key, so a new thread would pay for the whole history again.
    fn halt(&mut self) -> bool {
        drop(self.request(&Interrupt { turn_id: "" }));
        // An interrupt that overtakes a result would leave Codex's own words in its place.
        self.response.as_ref().is_some_and(|response| {
            response.in_turn
                && response.results == self.calls.len()
                && response.has_left_no_answer()
        })
    }
}

fn start_of(tail: &[Arc<Message>], step: &Step) -> usize {
    step.request.messages.len().saturating_sub(tail.len())
}
