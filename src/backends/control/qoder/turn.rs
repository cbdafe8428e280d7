//! Reads a session's frames until one model response is complete or has failed. Does no I/O.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{failure::Reporter, tool_name};
use crate::{
    adapter::{Ending, Step},
    backends::control::{channel::request_subtype, response::Response},
    seam::{Code, Event, Failure, MAX_ANSWER_BYTES, json::Lenient},
};

#[derive(Default)]
pub struct Turn {
    pub response: Response,
    /// The model's whole input in tokens, or 0 if the CLI does not tell.
    pub context: u64,
    started: bool,
    wanted_compaction: bool,
    /// The synthetic `assistant` frame that comes before a failed `result`.
    notice: Value,
    order: BlockOrder,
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
        let overflow = |text| reporter.say(Some(Code::ContextWindowExceeded), None, text);
        let broke_off = || reporter.say(Some(Code::Transport), None, "The answer broke off");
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
                self.count(step, ratio.map_or(0, |ratio| (ratio.clamp(0.0, 1.0) * window as f64).round() as u64));
                return match self.response.stop_reason.as_deref() {
                    Some("max_tokens") => Ok(Some(Ending::MaxTokens)),
                    Some("model_context_window_exceeded") => Err(overflow("The context window is full")),
                    Some("refusal") => Err(reporter.say(Some(Code::Provider), None, "The model refused to answer")),
                    Some("tool_use") if self.response.calls.is_empty() => Ok(Some(Ending::Spent)),
                    _ if self.response.calls_are_valid(step) => Ok(Some(Ending::Warm)),
                    _ => Ok(Some(Ending::Spent)),
                };
            }
            ("assistant", _) if frame["isApiErrorMessage"] == true || frame["message"]["model"] == "<synthetic>" => {
                // In mid-answer no `result` follows: the CLI would ask the model to go on.
                if self.started {
                    let vague = matches!(frame["error"].text(), "" | "unknown");
                    return Err(if vague { broke_off() } else { reporter.turn(&frame, &Value::Null) });
                }
                self.notice = frame;
            }
            ("system", "api_retry") => return Err(reporter.turn(&frame, &Value::Null)),
            ("system", "compact_boundary") => return Err(overflow("The conversation is too long to send unabridged")),
            ("system", "model_queue_status") => step.alive(),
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
                return Err(reporter.say(Some(Code::EmptyResponse), None, "The turn ended without an answer"));
            }
            _ if request_subtype(&frame) == Some("get_model_policy") => {
                self.wanted_compaction |= matches!(frame["request"]["purpose"].text(), "compact" | "compression");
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
        step.alive();
        let mut complete = false;
        self.order.push(event, &mut |event| complete |= self.response.read(event, step))?;
        Ok(complete)
    }

    /// Qoder's `input_tokens` includes the cached ones, and is 0 where it hides counts.
    fn count(&mut self, step: &Step, by_ratio: u64) {
        let mut usage = self.response.usage;
        self.context = if usage.input_tokens > 0 { usage.input_tokens } else { by_ratio };
        usage.input_tokens =
            self.context.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        step.emit(Event::Usage(usage));
    }
}

/// Puts blocks one after another. For OpenAI-style models the CLI keeps all of a batch's calls open at once.
#[derive(Default)]
struct BlockOrder {
    open: Option<u64>,
    held: BTreeMap<u64, Vec<Value>>,
    held_bytes: usize,
}

impl BlockOrder {
    fn push(&mut self, event: Value, pass: &mut impl FnMut(&Value)) -> Result<(), Failure> {
        let Some(index) = event["index"].as_u64() else {
            if event["type"] == "message_delta" {
                std::mem::take(&mut self.held).values().flatten().for_each(&mut *pass);
            }
            pass(&event);
            return Ok(());
        };
        if self.open.is_some_and(|open| open != index) {
            self.held_bytes += event.to_string().len();
            self.held.entry(index).or_default().push(event);
            let too_much =
                || Failure::new(Code::Protocol, "The answer passed the limit of 16 MiB. Ask for less at a time.");
            return if self.held_bytes > MAX_ANSWER_BYTES { Err(too_much()) } else { Ok(()) };
        }
        let still_open = |index: u64, last: &Value| (last["type"] != "content_block_stop").then_some(index);
        pass(&event);
        self.open = still_open(index, &event);
        while self.open.is_none()
            && let Some((index, events)) = self.held.pop_first()
        {
            events.iter().for_each(&mut *pass);
            self.open = events.last().and_then(|last| still_open(index, last));
        }
        Ok(())
    }
}
