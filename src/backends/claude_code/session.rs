//! One conversation in one Claude Code process.
//!
//! A turn runs on through its tool rounds, but a hook of ours holds the CLI after each batch of results. So it asks the
//! model again only once we have seen that it recorded them unchanged.

use std::{pin::pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::{
    failure,
    frames::{CallParams, Frame, Init, Notice, TITLE},
    history::{self, History},
    models,
    pipe::Pipe,
    recipe::{self, Requests},
    record::Record,
    requests::{GoOn, ResultMeta},
    starter::Starter,
};
use crate::{
    driver::{Ending, Refusal, Report, Session, Step},
    dsh::{Code, Event, Failure, Message, ToolResult, tool_results},
    process::Launch,
    protocols::{
        control::{
            Channel, Incoming, Link, ParkedCall, Progress, Response,
            frames::{INTERRUPT, UserTurn},
            offer,
        },
        mcp::CallResult,
        messages::{Content, StopReason, StreamEvent},
    },
};

/// The most that the CLI passes on in a live tool result, rather than write to a file.
const MAX_RESULT_CHARS: usize = 450_000;
/// Each change of settings costs the CLI a few milliseconds, which must not delay the first words.
const GRACE: Duration = Duration::from_millis(10);
const HOOK: &str = "hook_callback";

pub struct ClaudeSession {
    starter: Arc<Starter>,
    launch: Launch,
    channel: Channel<Pipe>,
    /// The full id of the model in force.
    model: String,
    /// Set for [`Requests::AndOneRetry`].
    rate_limit: Option<Report>,
    requests: Requests,
    /// The id of the last change of `requests`, until the CLI has confirmed it.
    changing: Option<String>,
}

impl ClaudeSession {
    /// Gives a new process the step's settings.
    pub async fn new(
        starter: Arc<Starter>,
        launch: Launch,
        mut channel: Channel<Pipe>,
        step: &Step,
    ) -> Result<Self, Failure> {
        let id = step.request.options.session_id.as_ref();
        let rate_limit = id.and_then(|id| starter.rate_limits.lock().pop(id));
        let requests = match rate_limit {
            Some(_) => Requests::AndOneRetry,
            None => Requests::Asked,
        };
        channel
            .request(&recipe::configure(
                &starter.launcher,
                step,
                requests,
                starter.tier,
            ))
            .await?;
        let model = models::confirm(&mut channel, &step.model.id).await?;
        Ok(Self {
            starter,
            launch,
            channel,
            model,
            rate_limit,
            requests,
            changing: None,
        })
    }

    /// Feeds the history, and asks the model.
    pub async fn replay(&mut self, history: History<'_>, step: &Step) -> Result<(), Failure> {
        for round in history.rounds {
            self.channel.link.send(&round.user)?;
            // Assistant frames apply at once while user frames queue, so without this wait they get reordered.
            while !matches!(self.next().await?, Frame::Result(_)) {}
            step.alive();
            self.channel.link.send(&round.assistant)?;
        }
        self.channel.link.send(&history.prompt)
    }

    /// The next frame. If the hook comes first, the CLI is let go on.
    async fn next(&mut self) -> Result<Frame, Failure> {
        loop {
            match self.channel.next().await? {
                Incoming::Frame(line) => return Frame::parse(&line),
                Incoming::Request { id, subtype, .. } if subtype == HOOK => {
                    self.channel.answer(id, GoOn {})?
                }
                Incoming::Request { id, .. } => self.channel.decline(id)?,
                Incoming::Reply(reply) => drop(self.changing.take_if(|id| *id == reply.request_id)),
                Incoming::Served => {}
            }
        }
    }

    fn allow(&mut self, requests: Requests, step: &Step) -> Result<(), Failure> {
        if self.requests != requests {
            self.requests = requests;
            let settings =
                recipe::configure(&self.starter.launcher, step, requests, self.starter.tier);
            self.changing = Some(self.channel.post(&settings)?);
        }
        Ok(())
    }

    /// Waits until the CLI may ask the model again.
    async fn await_allowance(&mut self) -> Result<(), Failure> {
        match self.changing.take() {
            Some(id) => self.channel.reply_to(&id).await.map(drop),
            None => Ok(()),
        }
    }

    async fn end_turn(&mut self) -> Result<(), Refusal> {
        loop {
            match self.next().await? {
                Frame::Result(_) => return Ok(()),
                Frame::Requesting => {
                    return Err(Refusal::Inexact("the results did not end the turn"));
                }
                _ => {}
            }
        }
    }

    /// Gives a call its result, and checks the CLI's echo of it: the CLI shortens long errors, words empty results itself
    /// and recompresses images.
    async fn deliver(&mut self, result: &ToolResult, ends_turn: bool) -> Result<(), Refusal> {
        const UNASKED: Refusal = Refusal::Inexact("the CLI did not ask for a result");
        loop {
            if let Some(call) = self.take_call(&result.call_id)? {
                let meta = ResultMeta { ends_turn };
                self.channel
                    .complete(call, CallResult::new(result, Some(meta)))?;
            }
            match self.channel.next().await? {
                Incoming::Frame(line) => match Frame::parse(&line)? {
                    Frame::Echo(echo) if echo.results().eq([&history::result_block(result)]) => {
                        return Ok(());
                    }
                    Frame::Echo(_) => return Err(Refusal::Inexact("the CLI changed a result")),
                    Frame::Result(_) => return Err(UNASKED),
                    _ => {}
                },
                Incoming::Request { subtype, .. } if subtype == HOOK => return Err(UNASKED),
                Incoming::Request { id, .. } => self.channel.decline(id)?,
                Incoming::Reply(_) | Incoming::Served => {}
            }
        }
    }

    fn take_call(&mut self, id: &str) -> Result<Option<ParkedCall>, Failure> {
        let parked = &mut self.channel.parked;
        for (at, call) in parked.iter().enumerate() {
            if call.params::<CallParams>(TITLE)?.meta.tool_use_id == id {
                return Ok(Some(parked.remove(at)));
            }
        }
        Ok(None)
    }

    fn check_init(&self, init: &Init, step: &Step) -> Result<(), Failure> {
        if !models::is_same(&init.model, &self.model) {
            return Err(models::replaced(&self.model, &init.model));
        }
        let tools: Vec<_> = init.tools.iter().map(String::as_str).collect();
        offer::check(TITLE, &tools, step)
    }

    /// Reads frames until the response is complete.
    async fn read(&mut self, response: &mut Response, step: &Step) -> Result<Ending, Failure> {
        let mut record = Record::default();
        let mut notice: Option<Notice> = None;
        let mut is_streaming = false;
        let mut grace = pin!(sleep(GRACE));
        loop {
            let may_ask = is_streaming && self.requests != Requests::None;
            let frame = tokio::select! {
                biased;
                frame = self.next() => frame?,
                () = &mut grace, if may_ask => {
                    self.allow(Requests::None, step)?;
                    continue;
                }
            };
            match frame {
                Frame::Stream(event, bytes) => {
                    let is_start = matches!(event, StreamEvent::MessageStart { .. });
                    let progress = response.read(event, bytes, step)?;
                    if is_start {
                        models::check_answerer(&self.model, &response.model)?;
                        is_streaming = true;
                        grace.as_mut().reset(Instant::now() + GRACE);
                    }
                    // After a refusal, the vendor's reason follows as an error.
                    if progress == Progress::Complete
                        && response.stop_reason != Some(StopReason::Refusal)
                    {
                        break;
                    }
                }
                Frame::Init(init) => self.check_init(&init, step)?,
                Frame::Thinking => step.alive(),
                Frame::Retry(retry) => {
                    if let Some(rate_limit) = self.rate_limit.take() {
                        let report = failure::retry_report(&retry, rate_limit);
                        return Err(self.starter.launcher.failure(report));
                    }
                }
                Frame::Notice(failed) => notice = Some(failed),
                Frame::Recorded(message) => record.add(message),
                Frame::Result(result) if result.is_error || notice.is_some() => {
                    let report = failure::report(notice.unwrap_or_default(), result);
                    return Err(self.fail(report, step));
                }
                // A gateway gave no stop reason, and the CLI has taken the answer as complete.
                Frame::Result(_) => return Ok(Ending::Spent),
                Frame::Requesting | Frame::Echo(_) | Frame::Other => {}
            }
        }
        match response.ending(step) {
            Ok(Ending::Warm) if !record.is_exact(&response.calls) => Ok(Ending::Spent),
            ending => ending.map_err(|report| self.fail(*report, step)),
        }
    }

    fn fail(&self, report: Report, step: &Step) -> Failure {
        let failure = self.starter.launcher.failure(report.clone());
        match (failure.code, &step.request.options.session_id) {
            // They have read the same login, and the user is about to replace it.
            (Code::MissingCredential, _) => self.starter.spares.clear(),
            (Code::RateLimit, Some(id)) if failure.provider_retry_after_ms.is_none() => {
                self.starter.rate_limits.lock().put(id.clone(), report);
            }
            _ => {}
        }
        failure
    }
}

#[async_trait]
impl Session for ClaudeSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let mut response = Response::default();
        let ending = self.read(&mut response, step).await?;
        self.rate_limit = None;
        if ending == Ending::Warm {
            self.allow(Requests::Asked, step)?;
        }
        if let Some(state) = history::replay_state(response) {
            step.emit(Event::Replay(state));
        }
        // A request with no session, as from `ask`, may well be the only one.
        if step.request.options.session_id.is_some() {
            self.starter.spares.refill(&self.launch);
        }
        Ok(ending)
    }

    async fn resume(&mut self, _: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        self.channel.link.health().await?;
        // Within a turn the CLI would wrap the user's words in its own, so for them the results end the turn.
        let blocks = tail.iter().flat_map(|message| &message.blocks);
        let words: Vec<_> = blocks.filter_map(Content::plain).collect();
        let ends_turn = !words.is_empty();
        for result in tool_results(tail) {
            if result.text().len() > MAX_RESULT_CHARS {
                return Err(Refusal::Inexact("the CLI would write a result to a file"));
            }
            if ends_turn && result.is_error {
                return Err(Refusal::Inexact("a failed result cannot end the turn"));
            }
        }
        // One at a time, as the CLI records results in the order in which it finishes reading them.
        for result in tool_results(tail) {
            self.await_allowance().await?;
            self.deliver(result, ends_turn).await?;
        }
        if ends_turn {
            self.end_turn().await?;
            self.await_allowance().await?;
            self.channel.link.send(&UserTurn::prompt(words))?;
        }
        Ok(())
    }

    /// The results of calls that were stopped are failures, and the CLI asks the model about a failure at once.
    fn outlasts_its_turn(&self) -> bool {
        false
    }
}

impl Drop for ClaudeSession {
    /// SIGTERM alone is too slow to stop a request that the CLI is about to make.
    fn drop(&mut self) {
        let _ = self.channel.link.send(&INTERRUPT);
    }
}
