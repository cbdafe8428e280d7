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
    requests::{InjectItems, StartTurn},
    response::{Progress, Response},
};
use crate::{
    driver::{Ending, Launcher, Refusal, Session, Step},
    dsh::{Code, Event, Failure, Message, tool_results},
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
}

impl CodexSession {
    /// Gives a new thread the whole history and asks the model.
    pub async fn start(
        launcher: Arc<Launcher>,
        seat: Seat<Connection>,
        step: &Step,
    ) -> Result<Self, Failure> {
        let mut ids = Ids::default();
        let history = items::history(step, &mut ids);
        let session = Self {
            launcher,
            seat,
            ids,
            calls: Vec::new(),
            parked: HashMap::new(),
        };
        session.start_turn(step, &history).await?;
        Ok(session)
    }

    fn request<R: Request<Reply: 'static>>(&self, request: &R) -> Pending<R::Reply> {
        self.seat.protocol().request_on(&self.seat.id, request)
    }

    async fn start_turn(&self, step: &Step, items: &[InputItem<'_>]) -> Result<(), Failure> {
        let injected = self.request(&InjectItems { items });
        // Left to itself, Codex would use the user's effort even if the model lacks it or it is a mode of its agent.
        let effort = step.effort_in_force();
        let started = self.request(&StartTurn { input: [], effort });
        self.seat.server.wait(injected).await?;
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
        let items = &items::tail(step, tail.len());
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

    /// Dropping the session then interrupts the retry, if there is one.
    fn fail(&self, error: &TurnError, will_retry: bool) -> Failure {
        let report = failure::report(error, will_retry);
        let failure = self.launcher.failure(report);
        if failure.code == Code::MissingCredential {
            self.seat.server.retire();
        }
        failure
    }

    /// Lets Codex ask again over HTTP if it was only the WebSocket that failed, and nothing would arrive twice.
    fn fall_back(&self, error: &TurnError, response: &Response) -> Result<(), Failure> {
        // A proxy may refuse the upgrade with any status.
        let is_handshake = error.message.contains("url: ws");
        let failure = self.fail(error, false);
        let is_connection = is_handshake || matches!(failure.code, Code::Transport | Code::Timeout);
        if is_connection {
            self.seat.protocol().avoid_websocket();
        }
        if is_connection && !response.has_begun {
            return Ok(());
        }
        Err(failure)
    }
}

#[async_trait]
impl Session for CodexSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let mut response = Response::new(step, !self.calls.is_empty());
        let ending = loop {
            let notice = self.next().await?;
            step.alive();
            match response.read(notice, step, &mut self.ids)? {
                Progress::More => {}
                Progress::Complete if response.diverged => break Ending::Spent,
                Progress::Complete if !response.calls.is_empty() || self.turn_ends().await => {
                    break Ending::Warm;
                }
                Progress::Complete => break Ending::Spent,
                Progress::Failed { error, .. } | Progress::FellBack(error)
                    if failure::is_output_limit(&error) =>
                {
                    break Ending::MaxTokens;
                }
                Progress::Failed { error, will_retry } => return Err(self.fail(&error, will_retry)),
                Progress::FellBack(error) => self.fall_back(&error, &response)?,
            }
        };
        step.emit(Event::Replay(response.replay.to_state()));
        self.calls = response.calls;
        Ok(ending)
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        self.seat.health()?;
        if !self.calls.is_empty() {
            return self.feed(step, tail).await;
        }
        let words = items::tail(step, tail.len());
        Ok(self.start_turn(step, &words).await?)
    }
}
