//! One conversation in one Claude Code process.
//!
//! A turn runs on through its tool rounds, but a hook of ours holds the CLI after each batch of results. So it asks the
//! model again only once we have seen that it recorded them unchanged.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Cli, MAX_RESULT_CHARS, content, failure, history};
use crate::{
    adapter::{Ending, Session, Step},
    backends::control::{
        channel::{Channel, Link, interrupt, request_subtype},
        response::Response,
    },
    process::{Launch, Process},
    seam::{Code, Event, Failure, Message, ToolResult, json::Lenient, tool_results},
    session::Reason,
};

pub struct ClaudeSession {
    cli: Arc<Cli>,
    launch: Launch,
    channel: Channel<Process>,
    /// The CLI's ids of the last answer's calls.
    calls: Vec<String>,
}

impl ClaudeSession {
    pub fn new(cli: Arc<Cli>, launch: Launch, channel: Channel<Process>) -> Self {
        Self {
            cli,
            launch,
            channel,
            calls: Vec::new(),
        }
    }

    /// Feeds frames from [`history::frames`], the last of which asks the model.
    pub async fn replay(&mut self, frames: Vec<Value>, step: &Step) -> Result<(), Failure> {
        for frame in frames {
            let queued = frame["shouldQuery"] == false;
            self.channel.link.send(frame)?;
            // Assistant frames apply at once while user frames queue, so without this wait they get reordered.
            if queued {
                self.turn_ends().await?;
                step.alive();
            }
        }
        Ok(())
    }

    /// The next frame. If it is the hook, the CLI is let go on.
    async fn next(&mut self) -> Result<Value, Failure> {
        let frame = self.channel.next().await?;
        if is_hook(&frame) {
            self.channel.reply(&frame["request_id"], json!({}))
        } else {
            self.channel.decline(&frame)
        }?;
        Ok(frame)
    }

    /// Waits for the end of the turn. Returns false if the CLI asks the model instead.
    async fn turn_ends(&mut self) -> Result<bool, Failure> {
        loop {
            let frame = self.next().await?;
            if frame["type"] == "result" || frame["status"] == "requesting" {
                return Ok(frame["type"] == "result");
            }
        }
    }

    /// Gives a call its result, and returns whether the CLI's echo of it is unchanged: the CLI shortens long errors,
    /// words empty results itself and rescales images.
    async fn deliver(&mut self, result: &ToolResult, end_turn: bool) -> Result<bool, Failure> {
        loop {
            let parked = &mut self.channel.parked;
            if let Some(at) = parked
                .iter()
                .position(|call| call.params["_meta"]["claudecode/toolUseId"] == result.call_id)
            {
                let (call, mut reply) = (parked.remove(at), content::mcp_result(result));
                reply["_meta"] = json!({ "claude/endTurn": end_turn });
                self.channel.complete(call, reply)?;
            }
            let frame = self.channel.next().await?;
            match (frame["type"].text(), frame["message"]["content"].items()) {
                ("user", [echo]) => return Ok(history::echoes(echo, result)),
                ("user" | "result", _) => return Ok(false),
                _ if is_hook(&frame) => return Ok(false),
                _ => self.channel.decline(&frame)?,
            }
        }
    }

    /// Feeds the tail. Returns whether the model will see exactly that.
    async fn feed(&mut self, tail: &[Arc<Message>]) -> Result<bool, Failure> {
        // Within a turn the CLI would wrap the user's words in its own, so for them the results end the turn. An
        // error result cannot do that.
        let words: Vec<_> = tail
            .iter()
            .flat_map(|message| &message.blocks)
            .filter_map(content::plain)
            .collect();
        let end_turn = !words.is_empty();
        // The ids differ if the model repeated one, for which the CLI would drop the call from its history.
        if !tool_results(tail)
            .map(|result| &result.call_id)
            .eq(&self.calls)
            || tool_results(tail).any(|result| {
                result.text().len() > MAX_RESULT_CHARS || (end_turn && result.is_error)
            })
        {
            return Ok(false);
        }
        // One at a time, as the CLI records results in the order in which it finishes reading them.
        for result in tool_results(tail) {
            if !self.deliver(result, end_turn).await? {
                return Ok(false);
            }
        }
        if end_turn {
            if !self.turn_ends().await? {
                return Ok(false);
            }
            self.channel.link.send(content::user_frame(words))?;
        }
        Ok(true)
    }

    /// The CLI's list of tools must be the host's: no tool of its own, and none dropped.
    fn check_tools(&self, init: &Value, step: &Step) -> Result<(), Failure> {
        let listed = init["tools"].items();
        let ours = || step.request.tools.iter().map(|tool| step.alias(&tool.name));
        let problem = match listed.iter().find(|name| !step.offers(name.text())) {
            Some(foreign) => format!("offered the model a tool of its own, {foreign}"),
            None if listed.len() >= step.request.tools.len() => return Ok(()),
            None => match ours().find(|name| listed.iter().all(|listed| listed != &**name)) {
                Some(dropped) => format!("dropped the tool {dropped:?}"),
                None => return Ok(()),
            },
        };
        let remedy = "Check the `permissions` in its settings, and run `dsh-llmd doctor` to see if this version is tested";
        Err(Failure::new(
            Code::Protocol,
            format!("Claude Code {problem}. {remedy}."),
        ))
    }
}

fn is_hook(frame: &Value) -> bool {
    request_subtype(frame) == Some("hook_callback")
}

#[async_trait]
impl Session for ClaudeSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let (mut response, mut synthetic) = (Response::default(), Value::Null);
        let ending = loop {
            let mut frame = self.next().await?;
            match frame["type"].text() {
                "stream_event" => {
                    let complete = response.read(frame["event"].take(), step)?;
                    // After a refusal, the vendor's reason follows as an error.
                    if complete && response.stop_reason.as_deref() != Some("refusal") {
                        let fail = |(code, why)| self.cli.launcher.reported(Some(code), None, why);
                        break response.ending(step).map_err(fail)?;
                    }
                }
                "system" if frame["subtype"] == "init" => self.check_tools(&frame, step)?,
                "system" if frame["subtype"] == "thinking_tokens" => step.alive(),
                "assistant" if frame["is_api_error_message"] == true => synthetic = frame,
                // A gateway gave no stop reason, and the CLI has taken the answer as complete.
                "result" if frame["is_error"] != true && synthetic.is_null() => {
                    break Ending::Spent;
                }
                "result" => {
                    let failure = failure::read(&self.cli.launcher, &synthetic, &frame);
                    if failure.code == Code::MissingCredential {
                        // They have read the same login, and the user is about to replace it.
                        self.cli.spares.clear();
                    }
                    return Err(failure);
                }
                _ => {}
            }
        };
        if let Some(state) = history::replay_state(&response) {
            step.emit(Event::Replay(state));
        }
        self.calls = response.calls.into_iter().map(|call| call.id).collect();
        // A request with no session, as from `ask`, may well be the only one.
        if step.request.options.session_id.is_some() {
            self.cli.spares.refill(&self.launch);
        }
        Ok(ending)
    }

    async fn resume(&mut self, _: &Step, tail: &[Arc<Message>]) -> Result<(), Reason> {
        if self.channel.link.has_exited() {
            return Err(Reason::Lost);
        }
        self.feed(tail)
            .await
            .map_err(|_| Reason::Lost)?
            .then_some(())
            .ok_or(Reason::Inexact)
    }
}

impl Drop for ClaudeSession {
    /// SIGTERM alone is too slow to stop a request that the CLI is about to make.
    fn drop(&mut self) {
        let _ = self.channel.link.send(interrupt());
    }
}
