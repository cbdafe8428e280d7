//! One conversation in the shared process.
//!
//! The CLI runs its own loop: once a batch has its results, it asks the model again. So results continue a turn, a user
//! frame starts one, and both at once need a rebuild, as the CLI would wrap the user's words in a reminder.

use std::{mem, sync::Arc};

use async_trait::async_trait;

use super::{
    batch::Batch,
    connection::{self, Connection},
    failure::Reporter,
    frames::{Frame, Notice, TITLE, TurnResult},
    prompt,
    requests::Initialize,
    turn::Turn,
};
use crate::{
    driver::{Ending, Refusal, Session, Step},
    dsh::{Block, Failure, Message, ToolCall, tool_results},
    hub::Seat,
    json::Ignored,
    protocols::{
        control::{
            Channel, Incoming, Link,
            frames::{Request, UserTurn},
        },
        mcp::{self, CallResult},
    },
};

pub struct QoderSession {
    channel: Channel<Seat<Connection>>,
    window: u64,
    /// The last answer's calls, with the CLI's ids.
    calls: Vec<ToolCall>,
    /// The size of the last request, in tokens if the CLI tells them, and in characters.
    context: u64,
    chars: u64,
    turn: Turn,
    /// A frame that `resume` has read and `answer` has to.
    unread: Option<Frame>,
}

impl QoderSession {
    pub fn new(seat: Seat<Connection>, step: &Step, window: u64) -> Self {
        let turn = Turn::new(seat.protocol().reporter.clone(), window);
        Self {
            channel: Channel::new(seat, mcp::Server::new(step, None::<()>)),
            window,
            calls: Vec::new(),
            context: 0,
            chars: 0,
            turn,
            unread: None,
        }
    }

    /// Gives the CLI the system prompt and the tools, then the whole history.
    pub async fn begin(&mut self, step: &Step) -> Result<(), Failure> {
        let initialized = self.initialize(step).await;
        initialized.map_err(|failure| self.noted(failure))?;
        self.say(&step.request.messages, step).await
    }

    async fn initialize(&mut self, step: &Step) -> Result<(), Failure> {
        let id = self.channel.post(&Initialize::new(step))?;
        loop {
            match self.channel.next().await? {
                Incoming::Reply(reply) if reply.request_id == id => {
                    let outcome = reply.read::<Ignored>(TITLE, Initialize::NAME)?;
                    return outcome
                        .map(drop)
                        .map_err(|rejection| self.reporter().rejected(&rejection));
                }
                Incoming::Frame(line) => {
                    if let Frame::Result(result) = Frame::parse(&line)? {
                        self.check(&result)?;
                    }
                }
                _ => {}
            }
        }
    }

    /// The warden has answered it, if it is a request.
    async fn next(&mut self) -> Result<Frame, Failure> {
        match self.channel.next().await? {
            Incoming::Frame(line) | Incoming::Request { line, .. } => Frame::parse(&line),
            Incoming::Reply(_) | Incoming::Served => Ok(Frame::Other),
        }
    }

    fn reporter(&self) -> &Reporter {
        &self.channel.link.protocol().reporter
    }

    fn noted(&self, failure: Failure) -> Failure {
        connection::noted(&self.channel.link.server, failure)
    }

    fn check(&self, result: &TurnResult) -> Result<(), Failure> {
        if result.is_error {
            return Err(self.reporter().turn(&Notice::default(), result));
        }
        Ok(())
    }

    fn expect_response(&self) {
        let seat = &self.channel.link;
        seat.protocol().expect_response(&seat.id);
    }

    /// Starts a turn.
    async fn say(&mut self, messages: &[Arc<Message>], step: &Step) -> Result<(), Failure> {
        let mut frames = prompt::frames(messages, step);
        let last = frames.pop().unwrap_or_default();
        for content in frames {
            self.channel.link.send(&UserTurn::past(content))?;
            if let Some(result) = self.end_turn().await? {
                self.check(&result)?;
            }
            step.alive();
        }
        self.expect_response();
        self.channel.link.send(&UserTurn::prompt(last))
    }

    /// The `result` of the running turn, or `None` if the CLI has changed the conversation before that.
    async fn end_turn(&mut self) -> Result<Option<TurnResult>, Failure> {
        loop {
            match self.next().await? {
                Frame::Result(result) => return Ok(Some(result)),
                Frame::Compacted => return Ok(None),
                frame if frame.starts_response() => return Ok(None),
                _ => {}
            }
        }
    }

    /// Near the end of the window, the CLI summarises or silently drops old messages. It can drop nothing of a rebuild,
    /// which is one message, so there an overflow reaches DSH.
    fn has_room(&self, step: &Step) -> bool {
        let added = step.request.chars().saturating_sub(self.chars);
        let tokens = if self.context > 0 {
            self.context.saturating_add(added / 3)
        } else {
            step.request.chars() / 3
        };
        tokens < self.window / 5 * 4
    }

    /// Gives each call its result, until the CLI goes on to the model.
    async fn deliver(&mut self, mut batch: Batch<'_>, step: &Step) -> Result<(), Refusal> {
        let frame = loop {
            for call in mem::take(&mut self.channel.parked) {
                let result = batch.take(&call.params(TITLE)?);
                let result = result.ok_or(Refusal::Inexact("the CLI made a call of its own"))?;
                self.channel
                    .complete(call, CallResult::<()>::new(result, None))?;
            }
            match self.next().await? {
                Frame::Echo(echo) if !echo.results().all(|result| batch.confirms(result)) => {
                    return Err(Refusal::Inexact("the CLI changed a result, or its call"));
                }
                Frame::Compacted => {
                    return Err(Refusal::Inexact("the CLI compacted the conversation"));
                }
                Frame::CanUseTool(asked) => batch.permitted(&asked.request.tool_use_id),
                frame if frame.starts_response() => break frame,
                // What is left of the last response.
                Frame::Stream(_) => {}
                frame @ (Frame::Result(_) | Frame::Retry(_)) => break frame,
                frame => drop(self.turn.read(frame, step)?),
            }
        };
        if !batch.is_delivered() {
            return Err(Refusal::Inexact("the CLI did not ask for a result"));
        }
        self.unread = Some(frame);
        Ok(())
    }
}

#[async_trait]
impl Session for QoderSession {
    /// It cannot take a prompt with results.
    fn outlasts_its_turn(&self) -> bool {
        false
    }

    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let ending = loop {
            let frame = match self.unread.take() {
                Some(frame) => frame,
                None => self.next().await?,
            };
            let ending = self.turn.read(frame, step);
            if let Some(ending) = ending.map_err(|failure| self.noted(failure))? {
                break ending;
            }
        };
        let next = Turn::new(self.reporter().clone(), self.window);
        let turn = mem::replace(&mut self.turn, next);
        // After an overflow the CLI drops the oldest messages and tries again, with no frame to say so.
        let was_cut = (1..self.context).contains(&turn.context);
        self.calls = turn.response.calls;
        self.context = turn.context;
        self.chars = step.request.chars();
        Ok(match ending {
            Ending::Warm if was_cut => Ending::Spent,
            ending => ending,
        })
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        self.channel.link.health()?;
        let calls = mem::take(&mut self.calls);
        let results: Vec<_> = tool_results(tail).collect();
        let mut blocks = tail.iter().flat_map(|message| &message.blocks);
        let has_words = blocks.any(|block| !matches!(block, Block::ToolResult(_)));
        if has_words && !calls.is_empty() {
            return Err(Refusal::Inexact("the CLI would wrap the user's words"));
        }
        if !self.has_room(step) {
            return Err(Refusal::Inexact("the CLI would soon compact"));
        }
        let batch = Batch::new(&calls, &results, step.model.images);
        let batch = batch.ok_or(Refusal::Inexact("the CLI would change a result"))?;
        if calls.is_empty() {
            if self.end_turn().await?.is_none_or(|result| result.is_error) {
                return Err(Refusal::Inexact(
                    "the last turn did not end with its answer",
                ));
            }
            // The CLI may drop the reasoning of past turns, so sizes compare only within a turn.
            self.context = 0;
            self.say(tail, step).await?;
        } else {
            self.expect_response();
        }
        self.deliver(batch, step).await
    }
}
