//! Reads a session's frames until one model response is complete or has failed. Does no I/O.

use std::mem;

use super::{
    failure::{self, Reporter},
    frames::{Frame, Init, Notice, Purpose, Stream, TITLE, TurnResult, tool_name},
};
use crate::{
    driver::{Ending, Step},
    dsh::{Code, Event, Failure},
    protocols::control::{Progress, Response, offer},
};

/// The kind and the code of an answer that ran into its output limit. The CLI gives the kind to any failure whose text
/// speaks of output tokens, such as a limit that is refused.
const OUTPUT_LIMIT: &str = "max_output_tokens";
/// The major version of the session protocol that we speak.
const SESSION_PROTOCOL: &str = "1";
/// With these the CLI lets a model look up MCP tools. They lead only to the host's.
const LOOKUP_TOOLS: [&str; 3] = ["mcp_list", "mcp_get", "mcp_call"];

fn check_init(init: &Init, step: &Step) -> Result<(), Failure> {
    if init.protocol_version.split('.').next() != Some(SESSION_PROTOCOL) {
        let version = Failure::quote(&init.protocol_version);
        return Err(failure::unsupported(&format!(
            "it speaks session protocol {version} in place of {SESSION_PROTOCOL}"
        )));
    }
    let tools: Vec<_> = init
        .tools
        .iter()
        .map(|name| tool_name(name))
        .filter(|name| !LOOKUP_TOOLS.contains(name))
        .collect();
    offer::check(TITLE, &tools, step)
}

pub struct Turn {
    pub response: Response,
    /// The model's whole input in tokens, or 0 if the CLI does not tell.
    pub context: u64,
    reporter: Reporter,
    /// The window in force.
    window: u64,
    has_started: bool,
    wanted_compaction: bool,
    /// It comes before a failed `result`.
    notice: Option<Notice>,
}

impl Turn {
    pub fn new(reporter: Reporter, window: u64) -> Self {
        Self {
            response: Response::default(),
            context: 0,
            reporter,
            window,
            has_started: false,
            wanted_compaction: false,
            notice: None,
        }
    }

    /// Returns how the response ended, once it has.
    pub fn read(&mut self, frame: Frame, step: &Step) -> Result<Option<Ending>, Failure> {
        if frame.starts_response() && mem::replace(&mut self.has_started, true) {
            return Err(self.broke_off());
        }
        match frame {
            Frame::Stream(stream) => return self.stream(stream, step),
            // In mid-answer no `result` follows: the CLI would ask the model to go on.
            Frame::Notice(notice) if self.has_started => {
                return match notice.error.as_str() {
                    OUTPUT_LIMIT => Ok(Some(Ending::MaxTokens)),
                    "" | "unknown" => Err(self.broke_off()),
                    _ => Err(self.reporter.turn(&notice, &TurnResult::default())),
                };
            }
            Frame::Notice(notice) => self.notice = Some(notice),
            Frame::Init(init) => check_init(&init, step)?,
            Frame::Retry(notice) => {
                return Err(self.reporter.turn(&notice, &TurnResult::default()));
            }
            Frame::Compacted => {
                return Err(self.overflow("The conversation is too long to send unabridged"));
            }
            Frame::Queued => step.alive(),
            Frame::Result(result) if result.has_code(OUTPUT_LIMIT) => {
                return Ok(Some(Ending::MaxTokens));
            }
            Frame::Result(result) => return Err(self.ended_early(&result)),
            Frame::GetPolicy(asked) => {
                self.wanted_compaction |= asked.request.purpose == Purpose::Compact
            }
            Frame::Echo(_) | Frame::CanUseTool(_) | Frame::Request(_) | Frame::Other => {}
        }
        Ok(None)
    }

    fn stream(&mut self, stream: Stream, step: &Step) -> Result<Option<Ending>, Failure> {
        if self.response.read(stream.event, stream.bytes, step)? == Progress::More {
            return Ok(None);
        }
        let ratio = stream.context_ratio.unwrap_or_default().clamp(0.0, 1.0);
        self.count(step, (ratio * self.window as f64).round() as u64);
        let ending = self.response.ending(step);
        ending
            .map(Some)
            .map_err(|report| self.reporter.failure(*report))
    }

    /// The failure for a turn that ends before its response has.
    fn ended_early(&mut self, result: &TurnResult) -> Failure {
        if !result.is_error && self.notice.is_none() {
            return match self.has_started {
                true => self.broke_off(),
                false => self
                    .reporter
                    .say(Code::EmptyResponse, "The turn ended without an answer"),
            };
        }
        let failure = self
            .reporter
            .turn(&self.notice.take().unwrap_or_default(), result);
        let is_vague =
            failure.code == Code::Provider || result.number() == Some(failure::UNSPECIFIC);
        if is_vague && self.wanted_compaction {
            return self.overflow("The context window is full");
        }
        failure
    }

    fn overflow(&self, text: &str) -> Failure {
        self.reporter.say(Code::ContextWindowExceeded, text)
    }

    fn broke_off(&self) -> Failure {
        self.reporter.say(Code::Transport, "The answer broke off")
    }

    /// Qoder's `input_tokens` includes the cached ones, and is 0 where it hides counts.
    fn count(&mut self, step: &Step, by_ratio: u64) {
        let mut usage = self.response.usage;
        self.context = if usage.input_tokens > 0 {
            usage.input_tokens
        } else {
            by_ratio
        };
        usage.input_tokens = self
            .context
            .saturating_sub(usage.cache_read_tokens)
            .saturating_sub(usage.cache_write_tokens);
        step.emit(Event::Usage(usage));
    }
}
