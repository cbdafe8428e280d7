//! One `model.run` in one bridge process, which stays parked while DSH runs its tool calls.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::timeout;

use super::{
    frames::{self, Input, Output},
    streamed::Streamed,
};
use crate::{
    driver::{Ending, Refusal, Report, Session, Step},
    dsh::{Block, Code, Event, Failure, Message},
    process::{self, Launch, Process},
};

/// How long a bridge has to exit when it has nothing left to cancel.
const LAST_MOMENT: Duration = Duration::from_millis(500);
const TIMED_OUT: &str = "timed_out";
const LOGIN_REMEDY: &str =
    "Log in to the agent behind it. A key or token reaches a bridge only through `agents.env`.";

pub struct BridgeSession {
    /// `None` only while this is being dropped.
    process: Option<Process>,
    title: Arc<str>,
    id: String,
    grace: Duration,
    streamed: Streamed,
    /// The bridge's id of the call that it waits on.
    call: String,
    /// What `resume` read to see that the run goes on.
    ahead: Option<Result<Output, Failure>>,
    /// The bridge has ended the run, died or broken the protocol.
    over: bool,
}

impl BridgeSession {
    pub fn start(launch: &Launch, grace: Duration, step: &Step) -> Result<Self, Failure> {
        let process = launch.spawn()?;
        let id = uuid::Uuid::new_v4().to_string();
        process.input().send(&Input::run(&id, step, &launch.cwd))?;
        Ok(Self {
            process: Some(process),
            title: launch.title.clone(),
            id,
            grace,
            streamed: Streamed::default(),
            call: String::new(),
            ahead: None,
            over: false,
        })
    }

    fn process(&mut self) -> &mut Process {
        self.process
            .as_mut()
            .expect("only `drop` takes the process")
    }

    async fn next(&mut self) -> Result<Output, Failure> {
        let output = match self.ahead.take() {
            Some(output) => output,
            None => self.read().await,
        };
        self.over = matches!(
            output,
            Ok(Output::Completed(_) | Output::Failed { .. }) | Err(_)
        );
        output
    }

    async fn read(&mut self) -> Result<Output, Failure> {
        match self.process().line().await {
            Ok(Some(line)) => frames::read(&line, &self.id).map_err(|fault| {
                let remedy = "Check that `agents.command` speaks model-provider/v1.";
                Failure::caused(
                    Code::Protocol,
                    format!("{} wrote {fault}", self.title),
                    remedy,
                )
            }),
            Ok(None) => Err(self.process().ended().await.into()),
            Err(error) => {
                let mut failure = Failure::from(error);
                failure.message += " The limit on a line is `agents.maxProtocolLineBytes`.";
                Err(failure)
            }
        }
    }

    async fn stream(&mut self, step: &Step) -> Result<Ending, Failure> {
        loop {
            match self.next().await? {
                Output::Text(delta) => {
                    self.streamed.push(&delta);
                    step.emit(Event::Text(&delta));
                }
                Output::Reasoning(delta) => step.emit(Event::Reasoning(&delta)),
                Output::Progress => step.alive(),
                // Nothing marks the end of a batch, so a call that came with this one waits for the next step.
                Output::Call {
                    id,
                    name,
                    arguments,
                } => {
                    step.emit_call(&id, &name, &arguments);
                    self.call = id;
                    self.streamed.end_step();
                    return Ok(Ending::Warm);
                }
                Output::Completed(output) => {
                    step.emit(Event::Text(&self.streamed.missing(&output)));
                    return Ok(Ending::Spent);
                }
                Output::Failed { status, error } => {
                    let report = Report {
                        code: (status == TIMED_OUT).then_some(Code::Timeout),
                        ..Report::new(error)
                    };
                    return Err(report.into_failure(&self.title, LOGIN_REMEDY));
                }
            }
        }
    }
}

#[async_trait]
impl Session for BridgeSession {
    /// A run belongs to its turn, and the bridge is told that it was cancelled.
    fn outlasts_its_turn(&self) -> bool {
        false
    }

    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        match self.stream(step).await {
            Err(failure) => {
                // Stderr has a reader of its own, which may not have had its turn yet.
                tokio::task::yield_now().await;
                Err(failure.and_said(&self.process().stderr().text()))
            }
            ending => ending,
        }
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        let mut blocks = tail.iter().flat_map(|message| &message.blocks);
        let (Some(Block::ToolResult(result)), None) = (blocks.next(), blocks.next()) else {
            return Err(Refusal::Inexact(
                "no frame carries a user's words into a run",
            ));
        };
        if self.process().has_exited() {
            return Err(self.process().ended().await.into());
        }
        let input = self.process().input().clone();
        input.send(&Input::tool_result(&self.id, &self.call, result))?;
        // A bridge's own clock runs on while a person approves a call, so the run may have ended in the meantime.
        let first = loop {
            match self.next().await {
                Ok(Output::Progress) => step.alive(),
                Ok(Output::Failed { status, .. })
                    if [TIMED_OUT, "cancelled"].contains(&&*status) =>
                {
                    return Err(Failure::caused(
                        Code::Timeout,
                        "The bridge gave up its run while it waited",
                        "",
                    )
                    .into());
                }
                Err(failure) if failure.code == Code::Transport => return Err(failure.into()),
                output => break output,
            }
        };
        self.ahead = Some(first);
        Ok(())
    }
}

impl Drop for BridgeSession {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else {
            return;
        };
        let grace = if self.over {
            self.grace.min(LAST_MOMENT)
        } else {
            self.grace
        };
        if !self.over {
            let _ = process.input().send(&Input::cancel(&self.id));
        }
        process.close_input();
        process::clean_up(async move {
            // A bridge answers a cancel with a result, and a broken pipe would kill it before it has cleaned up.
            let exit = async {
                while let Ok(Some(_)) = process.line().await {}
                process.ended().await
            };
            let _ = timeout(grace, exit).await;
        });
    }
}
