//! Reads one model response from the API events that a CLI passes on in `stream_event` frames. Does no I/O.

use serde_json::{Value, json};

use super::order::BlockOrder;
use crate::{
    adapter::{Ending, Step},
    seam::{Code, Event, Failure, ToolCall, Usage, json::Lenient},
};

#[derive(Default)]
pub struct Response {
    /// The model that answered.
    pub model: String,
    /// With the ids and names that the CLI knows.
    pub calls: Vec<ToolCall>,
    /// Each signed or redacted thinking block, as `{at, block}`: `at` counts the text and calls before it.
    pub thinking: Vec<Value>,
    /// Known from `message_delta` on. A stream that broke off ends without one.
    pub stop_reason: Option<String>,
    pub usage: Usage,
    order: BlockOrder,
    open: Open,
    visible_blocks: usize,
}

#[derive(Default)]
enum Open {
    #[default]
    Nothing,
    Text {
        empty: bool,
    },
    Thinking {
        text: String,
        signature: String,
    },
    /// Holds the `input` of its start, which counts if no deltas follow.
    Call(Value),
}

impl Response {
    /// Passes the event on to `step`. Returns whether the response is now complete.
    pub fn read(&mut self, event: Value, step: &Step) -> Result<bool, Failure> {
        step.alive();
        let (mut order, mut complete) = (std::mem::take(&mut self.order), false);
        order.push(event, &mut |event| {
            complete |= self.read_in_order(event, step)
        })?;
        self.order = order;
        Ok(complete)
    }

    /// How a complete response ended, or why it counts as a failure. In all cases but `Warm`, the CLI would go on to ask
    /// the model by itself; dropping the session interrupts that.
    pub fn ending(&self, step: &Step) -> Result<Ending, (Code, &'static str)> {
        match self.stop_reason.as_deref() {
            Some("max_tokens") => Ok(Ending::MaxTokens),
            Some("model_context_window_exceeded") => {
                Err((Code::ContextWindowExceeded, "The context window is full"))
            }
            Some("refusal") => Err((Code::Provider, "The model refused to answer")),
            Some("tool_use") if self.calls.is_empty() => Ok(Ending::Spent),
            _ if self.calls_are_valid(step) => Ok(Ending::Warm),
            _ => Ok(Ending::Spent),
        }
    }

    fn read_in_order(&mut self, event: &Value, step: &Step) -> bool {
        match event["type"].text() {
            "message_start" => {
                self.model = event["message"]["model"].text().into();
                self.count(&event["message"]["usage"], step);
            }
            "content_block_start" => self.start_block(&event["content_block"], step),
            "content_block_delta" => self.extend_block(&event["delta"], step),
            "content_block_stop" => self.end_block(step),
            "message_delta" => {
                self.end_block(step);
                self.stop_reason = event["delta"]["stop_reason"].non_empty();
                self.count(&event["usage"], step);
                return self.stop_reason.is_some();
            }
            _ => {}
        }
        false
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

    fn start_block(&mut self, block: &Value, step: &Step) {
        self.end_block(step);
        self.open = match block["type"].text() {
            "text" => Open::Text { empty: true },
            "thinking" => Open::Thinking {
                text: String::new(),
                signature: String::new(),
            },
            "tool_use" => {
                let (id, name) = (block["id"].text(), block["name"].text());
                step.emit(Event::Call { id, name });
                self.calls.push(ToolCall {
                    id: id.into(),
                    name: name.into(),
                    arguments: String::new(),
                });
                Open::Call(block["input"].clone())
            }
            "redacted_thinking" => {
                self.thinking
                    .push(json!({ "at": self.visible_blocks, "block": block }));
                Open::Nothing
            }
            _ => Open::Nothing,
        };
        // A start has the fields of a delta, and some gateways put content there.
        self.extend_block(block, step);
    }

    fn extend_block(&mut self, delta: &Value, step: &Step) {
        match (&mut self.open, self.calls.last_mut()) {
            (Open::Text { empty }, _) => {
                *empty &= delta["text"].text().is_empty();
                step.emit(Event::Text(delta["text"].text()));
            }
            (Open::Thinking { text, signature }, _) => {
                *text += delta["thinking"].text();
                *signature += delta["signature"].text();
                step.emit(Event::Reasoning(delta["thinking"].text()));
            }
            (Open::Call(_), Some(call)) => {
                call.arguments += delta["partial_json"].text();
                step.emit(Event::Arguments(delta["partial_json"].text()));
            }
            _ => {}
        }
    }

    fn end_block(&mut self, step: &Step) {
        match std::mem::take(&mut self.open) {
            Open::Text { empty } => self.visible_blocks += usize::from(!empty),
            Open::Thinking { text, signature } if !signature.is_empty() => {
                let block = json!({ "type": "thinking", "thinking": text, "signature": signature });
                self.thinking
                    .push(json!({ "at": self.visible_blocks, "block": block }));
            }
            Open::Call(input) => {
                self.visible_blocks += 1;
                if let Some(call) = self
                    .calls
                    .last_mut()
                    .filter(|call| call.arguments.is_empty() && input.is_object())
                {
                    call.arguments = input.to_string();
                    step.emit(Event::Arguments(&call.arguments));
                }
            }
            _ => {}
        }
        step.emit(Event::EndBlock);
    }

    fn count(&mut self, counts: &Value, step: &Step) {
        let usage = &mut self.usage;
        for (count, bucket) in [
            (&counts["input_tokens"], &mut usage.input_tokens),
            (
                &counts["cache_read_input_tokens"],
                &mut usage.cache_read_tokens,
            ),
            (
                &counts["cache_creation_input_tokens"],
                &mut usage.cache_write_tokens,
            ),
            (&counts["output_tokens"], &mut usage.output_tokens),
            (
                &counts["output_tokens_details"]["thinking_tokens"],
                &mut usage.reasoning_tokens,
            ),
        ] {
            *bucket = count.as_u64().filter(|&count| count > 0).unwrap_or(*bucket);
        }
        step.emit(Event::Usage(*usage));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{seam::Block, testing};

    fn events() -> Vec<Value> {
        let start = |block| json!({"type": "content_block_start", "content_block": block});
        let delta = |delta| json!({"type": "content_block_delta", "delta": delta});
        vec![
            json!({"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1}}}),
            start(json!({"type": "redacted_thinking", "data": "x"})),
            start(json!({"type": "text", "text": "a"})),
            delta(json!({"text": "b"})),
            json!({"type": "content_block_stop"}),
            start(json!({"type": "thinking"})),
            delta(json!({"signature": "s"})),
            start(json!({"type": "tool_use", "id": "c", "name": "t", "input": {"whole": true}})),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": 0, "output_tokens": 9}}),
        ]
    }

    #[test]
    fn content_in_a_start_counts_and_thinking_keeps_its_place() {
        let (step, mut response) = (testing::step(), Response::default());
        assert_eq!(
            events()
                .iter()
                .position(|event| response.read(event.clone(), &step).unwrap()),
            Some(8)
        );
        let (_, answer, usage) = step.sink.finish(Ok(false));
        let call = ToolCall {
            id: "c".into(),
            name: "t".into(),
            arguments: r#"{"whole":true}"#.into(),
        };
        assert_eq!(
            answer.blocks,
            [Block::Text("ab".into()), Block::ToolCall(call)]
        );
        assert_eq!(
            response
                .thinking
                .iter()
                .map(|signed| signed["at"].count())
                .collect::<Vec<_>>(),
            [0, 1]
        );
        assert_eq!(
            (
                usage.input_tokens,
                usage.cache_read_tokens,
                usage.output_tokens
            ),
            (3, 4, 9)
        );
    }

    #[test]
    fn calls_that_are_open_at_once_keep_their_own_arguments() {
        let (step, mut response) = (testing::step(), Response::default());
        let start = |at: u8| json!({"type": "content_block_start", "index": at, "content_block": {"type": "tool_use", "id": at.to_string(), "name": "probe"}});
        let delta = |at: u8| json!({"type": "content_block_delta", "index": at, "delta": {"partial_json": format!("{{\"a\":{at}}}")}});
        for event in [
            start(0),
            start(1),
            delta(0),
            delta(1),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        ] {
            response.read(event, &step).unwrap();
        }
        assert!(
            step.sink
                .finish(Ok(false))
                .1
                .calls()
                .map(|call| &call.arguments)
                .eq([r#"{"a":0}"#, r#"{"a":1}"#])
        );
        assert_eq!(response.ending(&step), Ok(Ending::Warm));
        response.calls.clear();
        assert_eq!(response.ending(&step), Ok(Ending::Spent));
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn mangled_events_give_dsh_the_calls_that_the_session_waits_for(events in testing::mangled(events())) {
            let (step, mut response) = (testing::step(), Response::default());
            events.iter().for_each(|event| _ = response.read(event.clone(), &step));
            let (_, answer, _) = step.sink.finish(Ok(false));
            prop_assert!(answer.calls().map(|call| &call.arguments).eq(response.calls.iter().map(|call| &call.arguments)));
        }
    }
}
