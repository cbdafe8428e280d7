//! Reads a session's frames until one model response is complete or has failed. Does no I/O.

use serde::Deserialize;
use serde_json::Value;

use super::{
    failure::{self, Reporter},
    tool_name,
};
use crate::{
    adapter::{Ending, Step},
    backends::control::{channel::request_subtype, offer, response::Response},
    seam::{Code, Event, Failure, json::Lenient},
};

/// The kind and the code of an answer that ran into its output limit. The CLI gives the kind to any failure whose text
/// speaks of output tokens, such as a limit that is refused.
const OUTPUT_LIMIT: &str = "max_output_tokens";
/// The major version of the session protocol that we speak.
const SESSION_PROTOCOL: &str = "1";
/// With these the CLI lets a model look up MCP tools. They lead only to the host's.
const LOOKUP_TOOLS: [&str; 3] = ["mcp_list", "mcp_get", "mcp_call"];

/// `system/init`, which starts a turn.
#[derive(Deserialize)]
struct Init {
    protocol_version: String,
    tools: Vec<String>,
}

fn check_init(frame: &Value, step: &Step) -> Result<(), Failure> {
    let init = Init::deserialize(frame)
        .map_err(|_| failure::unsupported("it names no session protocol or no tools"))?;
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
    offer::check(failure::TITLE, &tools, step)
}

#[derive(Default)]
pub struct Turn {
    pub response: Response,
    /// The model's whole input in tokens, or 0 if the CLI does not tell.
    pub context: u64,
    started: bool,
    wanted_compaction: bool,
    /// The synthetic `assistant` frame that comes before a failed `result`.
    notice: Value,
}

impl Turn {
    /// Returns how the response ended, once it has. `window` is the one in force.
    pub fn read(
        &mut self,
        mut frame: Value,
        step: &Step,
        window: u64,
        reporter: &Reporter,
    ) -> Result<Option<Ending>, Failure> {
        let overflow = |text| reporter.say(Code::ContextWindowExceeded, text);
        let broke_off = || reporter.say(Code::Transport, "The answer broke off");
        match (frame["type"].text(), frame["subtype"].text()) {
            ("stream_event", _) => {
                let event = frame["event"].take();
                if event["type"] == "message_start" && std::mem::replace(&mut self.started, true) {
                    return Err(broke_off());
                }
                let ratio = event["usage"]["context_usage_ratio"].as_f64();
                if !self.stream(event, step)? {
                    return Ok(None);
                }
                self.count(
                    step,
                    ratio.map_or(0, |ratio| {
                        (ratio.clamp(0.0, 1.0) * window as f64).round() as u64
                    }),
                );
                return self
                    .response
                    .ending(step)
                    .map(Some)
                    .map_err(|(code, why)| reporter.say(code, why));
            }
            ("assistant", _)
                if frame["isApiErrorMessage"] == true
                    || frame["message"]["model"] == "<synthetic>" =>
            {
                // In mid-answer no `result` follows: the CLI would ask the model to go on.
                if self.started && frame["error"] == OUTPUT_LIMIT {
                    return Ok(Some(Ending::MaxTokens));
                }
                if self.started {
                    let vague = matches!(frame["error"].text(), "" | "unknown");
                    return Err(if vague {
                        broke_off()
                    } else {
                        reporter.turn(&frame, &Value::Null)
                    });
                }
                self.notice = frame;
            }
            ("system", "init") => check_init(&frame, step)?,
            ("system", "api_retry") => return Err(reporter.turn(&frame, &Value::Null)),
            ("system", "compact_boundary") => {
                return Err(overflow("The conversation is too long to send unabridged"));
            }
            ("system", "model_queue_status") => step.alive(),
            ("result", _) if frame["error_code"] == OUTPUT_LIMIT => {
                return Ok(Some(Ending::MaxTokens));
            }
            ("result", _) if frame["is_error"] == true || !self.notice.is_null() => {
                let failure = reporter.turn(&self.notice, &frame);
                let vague = failure.code == Code::Provider || frame["error_code"] == 500;
                return Err(if vague && self.wanted_compaction {
                    overflow("The context window is full")
                } else {
                    failure
                });
            }
            ("result", _) if self.started => return Err(broke_off()),
            ("result", _) => {
                return Err(reporter.say(Code::EmptyResponse, "The turn ended without an answer"));
            }
            _ if request_subtype(&frame) == Some("get_model_policy") => {
                self.wanted_compaction |= matches!(
                    frame["request"]["purpose"].text(),
                    "compact" | "compression"
                );
            }
            _ => {}
        }
        Ok(None)
    }

    /// Returns whether the response is complete.
    fn stream(&mut self, mut event: Value, step: &Step) -> Result<bool, Failure> {
        if let Some(Value::String(name)) = event.pointer_mut("/content_block/name") {
            *name = tool_name(name).into();
        }
        self.response.read(event, step)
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
