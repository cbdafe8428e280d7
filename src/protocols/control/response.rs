//! Reads one model response from the API events that a CLI passes on in `stream_event` frames. Does no I/O.

use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::order::BlockOrder;
use crate::{
    driver::{Ending, Report, Step},
    dsh::{Code, Event, Failure, ToolCall, Usage},
    protocols::messages::{Content, Delta, StopReason, StreamEvent, Tokens},
};

#[derive(Default)]
pub struct Response {
    /// The model that answered.
    pub model: String,
    /// With the ids and names that the CLI knows.
    pub calls: Vec<ToolCall>,
    pub thinking: Vec<Signed>,
    /// Known from `message_delta` on. A stream that broke off ends without one.
    pub stop_reason: Option<StopReason>,
    pub usage: Usage,
    order: BlockOrder,
    open: Open,
    visible_blocks: usize,
}

/// A signed or redacted thinking block.
#[derive(Debug, Serialize, Deserialize)]
pub struct Signed {
    /// How many blocks of text and calls come before it.
    pub at: usize,
    pub block: Content<'static>,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    More,
    Complete,
}

#[derive(Default)]
enum Open {
    #[default]
    Nothing,
    Text {
        is_empty: bool,
    },
    Thinking {
        thinking: String,
        signature: String,
    },
    /// Holds the `input` of its start, which counts if no deltas follow.
    Call(Value),
}

impl Response {
    /// Passes on to `step` an event that came in a frame of `bytes`.
    pub fn read(
        &mut self,
        event: StreamEvent,
        bytes: usize,
        step: &Step,
    ) -> Result<Progress, Failure> {
        step.alive();
        let is_last = matches!(event, StreamEvent::MessageDelta { .. });
        for event in self.order.push(event, bytes)? {
            self.read_in_order(event, step);
        }
        Ok(match self.stop_reason {
            Some(_) if is_last => Progress::Complete,
            _ => Progress::More,
        })
    }

    /// How a complete response ended, or why it counts as a failure. In all cases but `Warm`, the CLI would go on to ask
    /// the model by itself; dropping the session interrupts that.
    pub fn ending(&self, step: &Step) -> Result<Ending, Box<Report>> {
        let failed = |code, text| Err(Report::certain(code, text).into());
        match self.stop_reason {
            Some(StopReason::MaxTokens) => Ok(Ending::MaxTokens),
            Some(StopReason::ModelContextWindowExceeded) => {
                failed(Code::ContextWindowExceeded, "The context window is full")
            }
            Some(StopReason::Refusal) => failed(Code::Provider, "The model refused to answer"),
            Some(StopReason::ToolUse) if self.calls.is_empty() => Ok(Ending::Spent),
            _ if self.calls_are_valid(step) => Ok(Ending::Warm),
            _ => Ok(Ending::Spent),
        }
    }

    fn read_in_order(&mut self, event: StreamEvent, step: &Step) {
        match event {
            StreamEvent::MessageStart { message } => {
                self.model = message.model.unwrap_or_default();
                self.count(message.usage, step);
            }
            StreamEvent::ContentBlockStart { content_block, .. } => {
                self.start_block(content_block, step)
            }
            StreamEvent::ContentBlockDelta { delta, .. } => self.extend_block(delta, step),
            StreamEvent::ContentBlockStop { .. } => self.end_block(step),
            StreamEvent::MessageDelta { delta, usage } => {
                self.end_block(step);
                self.stop_reason = delta.stop_reason;
                self.count(usage, step);
            }
            StreamEvent::Other => {}
        }
    }

    /// Whether the CLI will wait for the host on every call. If not, it answers the model itself.
    fn calls_are_valid(&self, step: &Step) -> bool {
        let first_with_its_id = |at: usize, call: &ToolCall| {
            self.calls[..at].iter().all(|earlier| earlier.id != call.id)
        };
        self.calls.iter().enumerate().all(|(at, call)| {
            step.offers(&call.name) && call.parsed().is_some() && first_with_its_id(at, call)
        })
    }

    /// Some gateways put content in a block's start.
    fn start_block(&mut self, block: Content<'static>, step: &Step) {
        self.end_block(step);
        match block {
            Content::Text { text } => {
                step.emit(Event::Text(&text));
                self.open = Open::Text {
                    is_empty: text.is_empty(),
                };
            }
            Content::Thinking {
                thinking,
                signature,
            } => {
                step.emit(Event::Reasoning(&thinking));
                self.open = Open::Thinking {
                    thinking,
                    signature,
                };
            }
            Content::ToolUse { id, name, input } => {
                step.emit(Event::Call {
                    id: &id,
                    name: &name,
                });
                self.calls.push(ToolCall {
                    id: id.into(),
                    name: name.into(),
                    arguments: String::new(),
                });
                self.open = Open::Call(input);
            }
            Content::RedactedThinking { .. } => self.keep_thinking(block),
            _ => {}
        }
    }

    fn extend_block(&mut self, delta: Delta, step: &Step) {
        match (&mut self.open, delta) {
            (Open::Text { is_empty }, Delta::Text { text }) => {
                *is_empty &= text.is_empty();
                step.emit(Event::Text(&text));
            }
            (Open::Thinking { thinking, .. }, Delta::Thinking { thinking: more }) => {
                *thinking += &more;
                step.emit(Event::Reasoning(&more));
            }
            (Open::Thinking { signature, .. }, Delta::Signature { signature: more }) => {
                *signature += &more
            }
            (Open::Call(_), Delta::Input { partial_json }) => {
                self.add_arguments(&partial_json, step)
            }
            _ => {}
        }
    }

    fn end_block(&mut self, step: &Step) {
        match mem::take(&mut self.open) {
            Open::Text { is_empty } => self.visible_blocks += usize::from(!is_empty),
            Open::Thinking {
                thinking,
                signature,
            } if !signature.is_empty() => {
                self.keep_thinking(Content::Thinking {
                    thinking,
                    signature,
                });
            }
            Open::Call(input) => {
                self.visible_blocks += 1;
                let had_deltas = self
                    .calls
                    .last()
                    .is_some_and(|call| !call.arguments.is_empty());
                if !had_deltas && input.is_object() {
                    self.add_arguments(&input.to_string(), step);
                }
            }
            _ => {}
        }
        step.emit(Event::EndBlock);
    }

    fn add_arguments(&mut self, json: &str, step: &Step) {
        if let Some(call) = self.calls.last_mut() {
            call.arguments += json;
            step.emit(Event::Arguments(json));
        }
    }

    fn keep_thinking(&mut self, block: Content<'static>) {
        let at = self.visible_blocks;
        self.thinking.push(Signed { at, block });
    }

    fn count(&mut self, tokens: Option<Tokens>, step: &Step) {
        let Some(tokens) = tokens else { return };
        let usage = &mut self.usage;
        let thinking = tokens
            .output_tokens_details
            .and_then(|details| details.thinking_tokens);
        for (count, total) in [
            (tokens.input_tokens, &mut usage.input_tokens),
            (tokens.cache_read_input_tokens, &mut usage.cache_read_tokens),
            (
                tokens.cache_creation_input_tokens,
                &mut usage.cache_write_tokens,
            ),
            (tokens.output_tokens, &mut usage.output_tokens),
            (thinking, &mut usage.reasoning_tokens),
        ] {
            *total = count.filter(|&count| count > 0).unwrap_or(*total);
        }
        step.emit(Event::Usage(*usage));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{dsh::Block, json, testing};

    fn start(index: u8, block: Value) -> Value {
        json!({"type": "content_block_start", "index": index, "content_block": block})
    }

    fn delta(index: u8, delta: Value) -> Value {
        json!({"type": "content_block_delta", "index": index, "delta": delta})
    }

    fn stop(index: u8) -> Value {
        json!({"type": "content_block_stop", "index": index})
    }

    fn events() -> Vec<Value> {
        let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1});
        vec![
            json!({"type": "message_start", "message": {"model": "m", "usage": usage}}),
            start(0, json!({"type": "redacted_thinking", "data": "x"})),
            stop(0),
            start(1, json!({"type": "text", "text": "a"})),
            delta(1, json!({"type": "text_delta", "text": "b"})),
            stop(1),
            start(2, json!({"type": "thinking"})),
            delta(2, json!({"type": "signature_delta", "signature": "s"})),
            start(
                3,
                json!({"type": "tool_use", "id": "c", "name": "t", "input": {"whole": true}}),
            ),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": 0, "output_tokens": 9}}),
        ]
    }

    /// Events that cannot be read are left out.
    fn read(events: &[Value], step: &Step) -> (Response, Vec<Progress>) {
        let mut response = Response::default();
        let events = events
            .iter()
            .filter_map(|event| json::read(&event.to_string()).ok());
        let progress = events
            .map(|event| response.read(event, 1, step).unwrap())
            .collect();
        (response, progress)
    }

    #[test]
    fn content_in_a_start_counts_and_thinking_keeps_its_place() {
        let step = testing::step();
        let (response, progress) = read(&events(), &step);
        assert_eq!(
            progress
                .iter()
                .position(|progress| *progress == Progress::Complete),
            Some(9)
        );
        let finished = testing::finish(&step);
        let call = ToolCall {
            id: "c".into(),
            name: "t".into(),
            arguments: r#"{"whole":true}"#.into(),
        };
        assert_eq!(
            finished.answer.blocks,
            [Block::Text("ab".into()), Block::ToolCall(call)]
        );
        assert!(response.thinking.iter().map(|signed| signed.at).eq([0, 1]));
        let usage = finished.usage;
        assert_eq!(
            [
                usage.input_tokens,
                usage.cache_read_tokens,
                usage.output_tokens
            ],
            [3, 4, 9]
        );
    }

    #[test]
    fn calls_that_are_open_at_once_keep_their_own_arguments() {
        let step = testing::step();
        let call = |at: u8| {
            start(
                at,
                json!({"type": "tool_use", "id": at.to_string(), "name": "probe"}),
            )
        };
        let input = |at: u8| {
            delta(
                at,
                json!({"type": "input_json_delta", "partial_json": format!("{{\"a\":{at}}}")}),
            )
        };
        let end = json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}});
        let (mut response, _) = read(&[call(0), call(1), input(0), input(1), end], &step);
        let answer = testing::finish(&step).answer;
        assert!(
            answer
                .calls()
                .map(|call| &call.arguments)
                .eq([r#"{"a":0}"#, r#"{"a":1}"#])
        );
        assert_eq!(response.ending(&step).unwrap(), Ending::Warm);
        response.calls.clear();
        assert_eq!(response.ending(&step).unwrap(), Ending::Spent);
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn mangled_events_give_dsh_the_calls_that_the_session_waits_for(events in testing::mangled(events())) {
            let step = testing::step();
            let (response, _) = read(&events, &step);
            let answer = testing::finish(&step).answer;
            prop_assert!(answer.calls().map(|call| &call.arguments).eq(response.calls.iter().map(|call| &call.arguments)));
        }
    }
}
