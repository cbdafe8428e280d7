//! One conversation in one Claude Code process.
//!
//! A turn runs on through its tool rounds, but a hook of ours holds the CLI after each batch of results. So it asks the
//! model again only once we have seen that it recorded them unchanged.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    cli::{Cli, Retries},
    content, failure,
    frames::{self, Init, Notice, TurnResult},
    history, models,
    record::Record,
};
use crate::{
    adapter::{Ending, Session, Step},
    backends::control::{
        channel::{Channel, Link, interrupt, request_subtype},
        offer,
        response::Response,
    },
    process::{Launch, Process},
    seam::{Code, Event, Failure, Message, Report, ToolResult, json::Lenient, tool_results},
    session::Reason,
};

/// The most that the CLI passes on in a live tool result, rather than write to a file.
const MAX_RESULT_CHARS: usize = 450_000;

pub struct ClaudeSession {
    cli: Arc<Cli>,
    launch: Launch,
    channel: Channel<Process>,
    /// The full id of the model in force.
    model: String,
    /// Set while retries are [`Retries::Announced`].
    rate_limit: Option<Report>,
}

impl ClaudeSession {
    /// Gives a new process the step's settings.
    pub async fn new(
        cli: Arc<Cli>,
        launch: Launch,
        mut channel: Channel<Process>,
        step: &Step,
    ) -> Result<Self, Failure> {
        let rate_limit = cli.take_rate_limit(step);
        let retries = match rate_limit {
            Some(_) => Retries::Announced,
            None => Retries::Off,
        };
        channel.request(cli.configure(step, retries)).await?;
        let model = models::confirm(&mut channel, &step.model.id).await?;
        Ok(Self {
            cli,
            launch,
            channel,
            model,
            rate_limit,
        })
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
        if tool_results(tail)
            .any(|result| result.text().len() > MAX_RESULT_CHARS || (end_turn && result.is_error))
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

    /// Reads a `system` frame of a turn.
    fn heed(&mut self, frame: &Value, step: &Step) -> Result<(), Failure> {
        match frame["subtype"].text() {
            "init" => {
                let Init { model, tools } = frames::read(frame)?;
                if !models::is_same(&model, &self.model) {
                    return Err(models::replaced(&self.model, &model));
                }
                let tools: Vec<_> = tools.iter().map(String::as_str).collect();
                offer::check(&self.cli.launcher.preset.title, &tools, step)?;
            }
            "thinking_tokens" => step.alive(),
            "api_retry" => {
                if let Some(rate_limit) = self.rate_limit.take() {
                    let report = failure::retry_report(&frames::read(frame)?, rate_limit);
                    return Err(self.cli.launcher.failure(report));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn fail(&self, report: Report, step: &Step) -> Failure {
        let failure = self.cli.launcher.failure(report.clone());
        match failure.code {
            // They have read the same login, and the user is about to replace it.
            Code::MissingCredential => self.cli.spares.clear(),
            Code::RateLimit if failure.provider_retry_after_ms.is_none() => {
                self.cli.note_rate_limit(step, report);
            }
            _ => {}
        }
        failure
    }
}

fn is_hook(frame: &Value) -> bool {
    request_subtype(frame) == Some("hook_callback")
}

#[async_trait]
impl Session for ClaudeSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let mut response = Response::default();
        let mut record = Record::default();
        let mut notice: Option<Notice> = None;
        let ending = loop {
            let mut frame = self.next().await?;
            match frame["type"].text() {
                "stream_event" => {
                    let starts = frame["event"]["type"] == "message_start";
                    let complete = response.read(frame["event"].take(), step)?;
                    if starts {
                        models::check_answerer(&self.model, &response.model)?;
                    }
                    // After a refusal, the vendor's reason follows as an error.
                    if complete && response.stop_reason.as_deref() != Some("refusal") {
                        let fail = |(code, why)| self.fail(Report::certain(code, why), step);
                        break response.ending(step).map_err(fail)?;
                    }
                }
                "system" => self.heed(&frame, step)?,
                "assistant" if frame["is_api_error_message"] == true => {
                    notice = Some(frames::read(&frame)?);
                }
                "assistant" => record.add(frames::read(&frame["message"])?),
                "result" => {
                    let result: TurnResult = frames::read(&frame)?;
                    if result.is_error || notice.is_some() {
                        let report = failure::report(notice.unwrap_or_default(), result);
                        return Err(self.fail(report, step));
                    }
                    // A gateway gave no stop reason, and the CLI has taken the answer as complete.
                    break Ending::Spent;
                }
                _ => {}
            }
        };
        let ending = match ending {
            Ending::Warm if !record.is_exact(&response.calls) => Ending::Spent,
            other => other,
        };
        if self.rate_limit.take().is_some() {
            self.channel.post(self.cli.configure(step, Retries::Off))?;
        }
        if let Some(state) = history::replay_state(&response) {
            step.emit(Event::Replay(state));
        }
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
