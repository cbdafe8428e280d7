//! One conversation in the shared process.

use std::{mem, sync::Arc};

use async_trait::async_trait;

use super::{
    batch::{Batch, Turn},
    connection::Connection,
    frames::Event as Frame,
    history::Replay,
    masks::{Masked, Masks},
    reply::Words,
    requests::{Notify, Prompt, SendMessages},
    response::Response,
};
use crate::{
    driver::{Ending, Launcher, Refusal, Session, Step},
    dsh::{Code, Event, Failure, Message},
    hub::Seat,
    protocols::json_rpc::Request,
};

pub struct CopilotSession {
    pub launcher: Arc<Launcher>,
    pub masks: Arc<Masks>,
    pub seat: Seat<Connection>,
    /// Of the results that the model is about to see.
    pub masked: Masked,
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
    async fn give(&mut self, batch: &mut Batch<'_>) -> Result<(), Refusal> {
        while !batch.is_complete() {
            let due = match self.seat.next().await? {
                Frame::Call(call) => batch.asked(call)?,
                Frame::Result(outcome) => batch.completed(outcome, &mut self.masked)?,
                _ => return Err(Refusal::Inexact("the turn went on without its results")),
            };
            if let Some(request) = due {
                drop(self.seat.protocol().request_on(&self.seat.id, &request));
            }
        }
        Ok(())
    }

    /// Starts a turn with what `tail` has beside its results.
    async fn start_turn(&mut self, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        let Words { prompts, is_agents } = Words::of(tail, &self.masked);
        // A turn that is asked for before then may never start.
        self.await_idle().await?;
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
        let mut batch = Batch::of(tail, &self.masks);
        let given = self.give(&mut batch).await;
        self.masks.remember(step, &self.masked);
        given?;
        match batch.turn {
            Turn::GoesOn if self.masked.is_empty() => Ok(()),
            // Dropping the session interrupts it, and the rebuild has the masked text with its note.
            Turn::GoesOn => {
                self.masks.suspect_all();
                Err(Refusal::Inexact("the CLI masked a result unforeseen"))
            }
            Turn::Ends => self.start_turn(tail).await,
            Turn::EndsWithLoss => Err(Refusal::Inexact("ending the turn may have lost an image")),
        }
    }
}
