//! Reads one model response from a session's events. Does no I/O.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{
    failure,
    frames::{Event as Frame, ReasoningBlocks, Said, Used},
};
use crate::{
    driver::{Ending, Gauge, Report, Step},
    dsh::{Code, Event, Failure, MAX_ANSWER_BYTES, Usage},
};

/// The only reasoning that the CLI takes back from a transcript.
const RESUMABLE: &str = "anthropic-messages";

#[derive(Default)]
pub struct Response {
    /// The CLI's ids of the calls.
    pub calls: Vec<String>,
    pub reasoning: Option<ReasoningBlocks>,
    streamed: String,
    recorded: String,
    has_reasoned: bool,
    /// By call id, as the model wrote them.
    arguments: HashMap<String, String>,
    argument_bytes: usize,
    /// The CLI's history now differs from DSH's, or the CLI will answer a call itself.
    has_diverged: bool,
}

impl Response {
    /// How the response has ended, once it has.
    pub fn read(
        &mut self,
        frame: Frame,
        step: &Step,
        gauge: &Gauge,
    ) -> Result<Option<Ending>, Box<Report>> {
        match frame {
            Frame::Text(text) => {
                self.streamed += &text.delta_content;
                step.emit(Event::Text(&text.delta_content));
            }
            Frame::Reasoning(text) => {
                self.has_reasoned = true;
                step.emit(Event::Reasoning(&text.delta_content));
            }
            Frame::Arguments(delta) => {
                self.argument_bytes += delta.tool_call_id.len() + delta.input_delta.len();
                if self.argument_bytes > MAX_ANSWER_BYTES {
                    return Err(Report::certain(
                        Code::Provider,
                        "The answer is past the limit of 16 MiB",
                    )
                    .into());
                }
                *self.arguments.entry(delta.tool_call_id).or_default() += &delta.input_delta;
            }
            Frame::Usage(used) => return finish(used, step, gauge),
            Frame::Message(said) => self.add(said, step),
            Frame::Answered if self.has_diverged || self.streamed != self.recorded => {
                return Ok(Some(Ending::Spent));
            }
            Frame::Answered => return Ok(Some(Ending::Warm)),
            Frame::Refused(mut refusal) => {
                gauge.record(
                    refusal
                        .quota_snapshots
                        .take()
                        .map_or_default(|quotas| quotas.reading()),
                );
                return Err(failure::of_request(refusal).into());
            }
            Frame::Error(error) => return Err(failure::of_turn(error).into()),
            Frame::Compacting => {
                return Err(Report::certain(
                    Code::ContextWindowExceeded,
                    "It began to shorten the conversation by itself",
                )
                .into());
            }
            Frame::Idle => {
                return Err(
                    Report::certain(Code::EmptyResponse, "The turn ended with no answer").into(),
                );
            }
            Frame::Call(_) | Frame::Result(_) => {}
        }
        Ok(None)
    }

    fn add(&mut self, said: Said, step: &Step) {
        // A model that does not stream.
        if !self.has_reasoned
            && let Some(text) = &said.reasoning_text
        {
            step.emit(Event::Reasoning(text));
        }
        self.recorded += &said.content;
        if let Some(rest) = self.recorded.strip_prefix(&self.streamed) {
            step.emit(Event::Text(rest));
            self.streamed += rest;
        }
        let reasoning = said
            .reasoning_blocks
            .filter(|blocks| blocks.provider == RESUMABLE);
        self.reasoning = reasoning.or(self.reasoning.take());
        for call in &said.tool_requests {
            let id = &call.tool_call_id;
            let is_unique = said
                .tool_requests
                .iter()
                .filter(|other| other.tool_call_id == *id)
                .count()
                == 1;
            let written = self.arguments.remove(id).filter(|_| is_unique);
            let parsed = call
                .arguments
                .as_ref()
                .map_or("{}", |arguments| arguments.get());
            let arguments = written.as_deref().unwrap_or(parsed);
            step.emit_call(id, &call.name, arguments);
            let reaches_us = step.offers(&call.name)
                && serde_json::from_str::<Map<String, Value>>(arguments).is_ok();
            self.has_diverged |= !reaches_us || self.calls.contains(id);
            self.calls.push(id.clone());
        }
    }
}

/// Ends a response that was cut short here already, since the CLI is about to ask for the rest.
fn finish(used: Used, step: &Step, gauge: &Gauge) -> Result<Option<Ending>, Box<Report>> {
    gauge.record(
        used.quota_snapshots
            .map_or_default(|quotas| quotas.reading()),
    );
    let cache_read_tokens = used.cache_read_tokens.unwrap_or_default();
    let cache_write_tokens = used.cache_write_tokens.unwrap_or_default();
    step.emit(Event::Usage(Usage {
        input_tokens: used
            .input_tokens
            .unwrap_or_default()
            .saturating_sub(cache_read_tokens)
            .saturating_sub(cache_write_tokens),
        output_tokens: used.output_tokens.unwrap_or_default(),
        cache_read_tokens,
        cache_write_tokens,
        reasoning_tokens: used.reasoning_tokens.unwrap_or_default(),
    }));
    let reason = used.finish_reason.as_deref();
    if used.model != step.model.id {
        let why = format!(
            "The request went to {} in place of {}",
            Failure::quote(&used.model),
            step.model.id
        );
        return Err(Report::certain(Code::Provider, why).into());
    }
    if used.content_filter_triggered == Some(true)
        || matches!(reason, Some("content_filter" | "refusal"))
    {
        return Err(Report::certain(
            Code::Provider,
            "The vendor's content filter stopped the answer",
        )
        .into());
    }
    Ok((reason == Some("length")).then_some(Ending::MaxTokens))
}
