//! One `model.run` in one bridge process, which stays parked while DSH runs its tool calls.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::timeout;

use super::{
    frames::{self, Output},
    streamed::Streamed,
};
use crate::{
    adapter::{Ending, Session, Step},
    process::{self, Launch, Process},
    seam::{Block, Code, Event, Failure, Message, Report},
    session::Reason,
};

/// How long a bridge has to exit when it has nothing left to cancel.
const LAST_MOMENT: Duration = Duration::from_millis(500);
const TIMED_OUT: &str = "timed_out";
const LOGIN_REMEDY: &str =
    "Log in to the agent behind it. A key or token reaches a bridge only through `agents.env`.";

pub struct Run {
    /// `None` only while this is being dropped.
    process: Option<Process>,
    title: String,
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

impl Run {
    pub fn start(launch: &Launch, grace: Duration, step: &Step) -> Result<Self, Failure> {
        let (process, id) = (launch.spawn()?, uuid::Uuid::new_v4().to_string());
        process.input().send(&frames::run(
            &id,
            &step.model.id,
            &step.request,
            &launch.cwd,
        ))?;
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
                let remedy = "Check that `agents.command` speaks model-provider/v1";
                Failure::new(
                    Code::Protocol,
                    format!("{} wrote {fault}. {remedy}.", self.title),
                )
            }),
            Ok(None) => Err(self.process().ended().await),
            Err(mut failure) => {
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
impl Session for Run {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        match self.stream(step).await {
            Err(failure) => {
                // Stderr has a reader of its own, which may not have had its turn yet.
                tokio::task::yield_now().await;
                Err(self.process().with_stderr(failure))
            }
            ending => ending,
        }
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Reason> {
        // No frame carries a user's words into a run.
        let [message] = tail else {
            return Err(Reason::Inexact);
        };
        let [Block::ToolResult(result)] = &message.blocks[..] else {
            return Err(Reason::Inexact);
        };
        if self.process().has_exited() {
            return Err(Reason::Lost);
        }
        let frame = frames::tool_result(&self.id, &self.call, result);
        self.process()
            .input()
            .send(&frame)
            .map_err(|_| Reason::Lost)?;
        // A bridge's own clock runs on while a person approves a call, so the run may have ended in the meantime.
        let first = loop {
            match self.next().await {
                Ok(Output::Progress) => step.alive(),
                Ok(Output::Failed { status, .. })
                    if [TIMED_OUT, "cancelled"].contains(&&*status) =>
                {
                    return Err(Reason::Lost);
                }
                Err(failure) if failure.code == Code::Transport => return Err(Reason::Lost),
                output => break output,
            }
        };
        self.ahead = Some(first);
        Ok(())
    }
}

impl Drop for Run {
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
            let _ = process.input().send(&frames::cancel(&self.id));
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
