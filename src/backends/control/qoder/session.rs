//! One conversation in the shared process.
//!
//! The CLI runs its own loop: once a batch has its results, it asks the model again. So results continue a turn, a user
//! frame starts one, and both at once need a rebuild, as the CLI would wrap the user's words in a reminder.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Cli, SERVER, batch::Batch, failure::Reporter, hub::Seat, prompt, turn::Turn};
use crate::{
    adapter::{Ending, Session, Step},
    backends::control::{
        channel::{Channel, Link, answer_to, request_subtype},
        content,
    },
    seam::{Block, Code, Failure, Message, ToolCall, json::Lenient, tool_results},
    session::Reason,
};

/// With an empty prompt, the CLI would use its own.
const NO_SYSTEM_PROMPT: &str = "Answer the user.";

pub struct QoderSession {
    cli: Arc<Cli>,
    channel: Channel<Seat>,
    reporter: Reporter,
    window: u64,
    /// The last answer's calls, with the CLI's ids.
    calls: Vec<ToolCall>,
    /// The size of the last request, in tokens if the CLI tells them, and in characters.
    context: u64,
    chars: u64,
    turn: Turn,
    /// A frame that `resume` has read and `answer` has to.
    unread: Option<Value>,
    /// Whether the last answer ended its turn.
    idle: bool,
}

impl QoderSession {
    pub fn new(cli: Arc<Cli>, seat: Seat, step: &Step, window: u64) -> Self {
        let tools = step
            .request
            .tools
            .iter()
            .map(|tool| content::mcp_tool(step, tool))
            .collect();
        let (channel, reporter) = (Channel::new(seat, &tools), cli.reporter());
        Self {
            cli,
            channel,
            reporter,
            window,
            calls: Vec::new(),
            context: 0,
            chars: 0,
            turn: Turn::default(),
            unread: None,
            idle: false,
        }
    }

    /// Gives the CLI the system prompt and the tools, then the whole history.
    pub async fn begin(&mut self, step: &Step) -> Result<(), Failure> {
        let system = Some(&*step.request.system).filter(|system| !system.trim().is_empty());
        // Without these, tools get a prefix, and many of them are hidden behind a search tool.
        let exposed = step.request.tools.iter().map(|tool| step.alias(&tool.name));
        let exposed: Value = exposed
            .map(|name| {
                (
                    name.clone(),
                    json!({ "exposedName": name, "alwaysLoad": true }),
                )
            })
            .collect();
        let id = self.channel.post(json!({
            "subtype": "initialize", "systemPrompt": system.unwrap_or(NO_SYSTEM_PROMPT), "promptSuggestions": false,
            "sdkMcpServers": [SERVER], "sdkMcpToolOverrides": { SERVER: exposed },
            "modelPolicyProvider": true, "supportsCatalogReadyInitialize": true, "initializeTimeoutMs": 120_000,
        }))?;
        loop {
            let frame = self.channel.next().await?;
            match answer_to(&id, &frame) {
                Some(Ok(_)) => return self.say(&step.request.messages, step).await,
                Some(Err(error)) => return Err(self.noted(self.reporter.refusal(error))),
                None if frame["is_error"] == true => {
                    return Err(self.noted(self.reporter.turn(&Value::Null, &frame)));
                }
                None => {}
            }
        }
    }

    /// The process has read a login that the user is about to replace.
    fn noted(&self, failure: Failure) -> Failure {
        if failure.code == Code::MissingCredential {
            self.channel.link.hub.retire();
        }
        failure
    }

    /// Starts a turn.
    async fn say(&mut self, messages: &[Arc<Message>], step: &Step) -> Result<(), Failure> {
        let mut frames = prompt::frames(messages, step)
            .into_iter()
            .map(content::user_frame);
        let last = frames.next_back();
        for mut frame in frames {
            frame["shouldQuery"] = false.into();
            self.channel.link.send(frame)?;
            if let Some(failed) = self
                .end_turn()
                .await?
                .filter(|result| result["is_error"] == true)
            {
                return Err(self.reporter.turn(&Value::Null, &failed));
            }
            step.alive();
        }
        self.channel.link.expect_response();
        last.map_or(Ok(()), |frame| self.channel.link.send(frame))
    }

    /// The `result` of the running turn, or `None` if the CLI has changed the conversation before that.
    async fn end_turn(&mut self) -> Result<Option<Value>, Failure> {
        loop {
            let frame = self.channel.next().await?;
            if frame["type"] == "result" {
                return Ok(Some(frame));
            }
            if frame["event"]["type"] == "message_start" || frame["subtype"] == "compact_boundary" {
                return Ok(None);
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

    /// Feeds the tail and waits for the CLI to act on it. Returns whether the model sees exactly that.
    async fn feed(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<bool, Failure> {
        let (calls, results) = (
            std::mem::take(&mut self.calls),
            tool_results(tail).collect::<Vec<_>>(),
        );
        let has_words = tail
            .iter()
            .flat_map(|message| &message.blocks)
            .any(|block| !matches!(block, Block::ToolResult(_)));
        let batch = Batch::new(&calls, &results, step.model.images)
            .filter(|_| calls.is_empty() || !has_words);
        let Some(mut batch) = batch.filter(|_| self.has_room(step)) else {
            return Ok(false);
        };
        if calls.is_empty() {
            if self
                .end_turn()
                .await?
                .is_none_or(|result| result["is_error"] == true)
            {
                return Ok(false);
            }
            // The CLI may drop the reasoning of past turns, so sizes compare only within a turn.
            self.context = 0;
            self.say(tail, step).await?;
        } else {
            self.channel.link.expect_response();
        }
        loop {
            for call in std::mem::take(&mut self.channel.parked) {
                let Some(result) = batch.take(&call.params) else {
                    return Ok(false);
                };
                self.channel.complete(call, content::mcp_result(result))?;
            }
            let frame = self.channel.next().await?;
            let is_exact = match (frame["type"].text(), frame["subtype"].text()) {
                ("user", _) => {
                    let mut echoes = frame["message"]["content"]
                        .items()
                        .iter()
                        .filter(|block| block["type"] == "tool_result");
                    echoes.all(|echo| batch.confirms(echo))
                }
                ("system", "compact_boundary") => false,
                // What is left of the last response.
                ("stream_event", _) if frame["event"]["type"] != "message_start" => true,
                ("stream_event" | "result", _) | ("system", "api_retry") => {
                    self.unread = Some(frame);
                    return Ok(batch.is_delivered());
                }
                _ if request_subtype(&frame) == Some("can_use_tool") => {
                    batch.permitted(frame["request"]["tool_use_id"].text());
                    true
                }
                _ => self
                    .turn
                    .read(frame, step, self.window, &self.reporter)
                    .is_ok(),
            };
            if !is_exact {
                return Ok(false);
            }
        }
    }
}

#[async_trait]
impl Session for QoderSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let ending = loop {
            let frame = match self.unread.take() {
                Some(frame) => frame,
                None => self.channel.next().await?,
            };
            let ending = self.turn.read(frame, step, self.window, &self.reporter);
            if let Some(ending) = ending.map_err(|failure| self.noted(failure))? {
                break ending;
            }
        };
        let turn = std::mem::take(&mut self.turn);
        // After an overflow the CLI drops the oldest messages and tries again, with no frame to say so.
        let was_cut = (1..self.context).contains(&turn.context);
        (self.calls, self.context, self.chars) =
            (turn.response.calls, turn.context, step.request.chars());
        self.idle = self.calls.is_empty();
        self.cli.linger(&self.channel.link.hub);
        Ok(if was_cut && ending == Ending::Warm {
            Ending::Spent
        } else {
            ending
        })
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Reason> {
        self.idle = false;
        self.feed(step, tail)
            .await
            .map_err(|_| Reason::Lost)?
            .then_some(())
            .ok_or(Reason::Inexact)
    }
}

impl Drop for QoderSession {
    /// A rebuild drops the old session first, which must not take the process with it. For an idle session, the
    /// process's time has been running since its last answer.
    fn drop(&mut self) {
        if !self.idle {
            self.cli.linger(&self.channel.link.hub);
        }
    }
}
