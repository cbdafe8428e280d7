//! One conversation in the shared process.
//!
//! Results end the CLI's turn, so we see what it has made of them before the model does. Then we start the next.

use std::{collections::HashMap, mem, sync::Arc};

use async_trait::async_trait;

use super::{
    connection::Connection,
    frames::Event as Frame,
    history::Replay,
    masks::{Mask, Masked, Masks},
    reply::Words,
    requests::{Binary, CallResult, GiveResult, Notify, Prompt, SendMessages},
    response::Response,
};
use crate::{
    driver::{Ending, Launcher, Refusal, Session, Step},
    dsh::{Code, Event, Failure, Message, ToolResult, tool_results},
    hub::Seat,
    protocols::json_rpc::Request,
};

pub struct CopilotSession {
    pub launcher: Arc<Launcher>,
    pub masks: Arc<Masks>,
    pub seat: Seat<Connection>,
    /// Of the results that the model is about to see.
    pub masked: Masked,
    /// Whether the next turn was asked for before the last was over, whose end may then still be reported.
    pub is_ahead: bool,
}

impl CopilotSession {
    async fn ask<R: Request<Reply: 'static> + Sync>(
        &self,
        request: &R,
    ) -> Result<R::Reply, Failure> {
        let reply = self.seat.protocol().request_on(&self.seat.id, request);
        self.seat.server.wait(reply).await
    }

    /// Asks the model.
    pub async fn send(&self, messages: Vec<Prompt<'_>>) -> Result<(), Failure> {
        self.ask(&SendMessages { messages }).await.map(drop)
    }

    /// Gives each call its result as the CLI asks for it, and sees what the CLI makes of each.
    async fn give(&mut self, results: Vec<&ToolResult>) -> Result<(), Refusal> {
        const CHANGED: Refusal = Refusal::Inexact("the CLI changed a result");
        let by_id = results
            .into_iter()
            .map(|result| (result.call_id.as_str(), (result, result.marked_text())));
        let mut open: HashMap<_, _> = by_id.collect();
        while !open.is_empty() {
            match self.seat.next().await? {
                Frame::Call(call) => {
                    let (result, text) = open
                        .get(call.tool_call_id.as_str())
                        .ok_or(Refusal::Inexact("the CLI made a call of its own"))?;
                    let result = CallResult {
                        text_result_for_llm: text.clone(),
                        binary_results_for_llm: result.images().map(Binary::in_result).collect(),
                        result_type: "success",
                    };
                    let request = GiveResult {
                        request_id: &call.request_id,
                        result,
                    };
                    drop(self.seat.protocol().request_on(&self.seat.id, &request));
                }
                Frame::Result(outcome) => {
                    let given = open
                        .remove(outcome.tool_call_id.as_str())
                        .filter(|_| outcome.success);
                    let ((_, text), shown) = given.zip(outcome.result).ok_or(CHANGED)?;
                    if shown.content != text {
                        let mask = Mask::new(&text, shown.content).ok_or(CHANGED)?;
                        self.masked.insert(outcome.tool_call_id, mask);
                    }
                }
                _ => return Err(Refusal::Inexact("the turn went on without its results")),
            }
        }
        Ok(())
    }

    async fn await_idle(&mut self) -> Result<(), Refusal> {
        match self.seat.next().await? {
            Frame::Idle => Ok(()),
            _ => Err(Refusal::Inexact("the turn did not end with its results")),
        }
    }
}

#[async_trait]
impl Session for CopilotSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let mut response = Response::default();
        let ending = loop {
            let frame = self.seat.next().await?;
            step.alive();
            if mem::take(&mut self.is_ahead) && matches!(frame, Frame::Idle) {
                continue;
            }
            match response.read(frame, step, &self.launcher.gauge) {
                Ok(None) => {}
                Ok(Some(ending)) => break ending,
                Err(report) => {
                    let failure = self.launcher.failure(*report);
                    if failure.code == Code::MissingCredential {
                        self.seat.server.retire();
                    }
                    return Err(failure);
                }
            }
        };
        let replay = Replay {
            model: step.model.id.clone(),
            reasoning: response.reasoning,
            masked: mem::take(&mut self.masked),
        };
        if let Some(state) = replay.into_state() {
            step.emit(Event::Replay(state));
        }
        Ok(ending)
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        self.seat.health()?;
        let given = self.give(tool_results(tail).collect()).await;
        self.masks.remember(step, &self.masked);
        given?;
        let Words { prompts, is_agents } = Words::of(tail, &self.masked);
        // The CLI queues this, and so saves the 10 ms in which it would go idle.
        self.is_ahead = prompts.is_empty();
        if !self.is_ahead {
            self.await_idle().await?;
        }
        match &prompts[..] {
            [
                Prompt {
                    prompt,
                    attachments,
                },
            ] if is_agents && attachments.is_empty() => {
                self.seat
                    .protocol()
                    .unwrap_next_prompt(&self.seat.id, prompt);
                self.ask(&Notify { message: prompt }).await?;
            }
            [_, ..] if is_agents => {
                return Err(Refusal::Inexact(
                    "the agent's images would be billed as the user's",
                ));
            }
            _ => self.send(prompts).await?,
        }
        Ok(())
    }
}
