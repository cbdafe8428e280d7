//! One model response on its way to DSH, whichever version's events it comes from. Does no I/O.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    event::{ModelRef, Tokens},
    failure,
    replay::{Part, Replay},
};
use crate::{
    adapter::{Ending, Step},
    seam::{Code, Event, MAX_ANSWER_BYTES, Report, Usage},
    tools::{
        fence::{Piece, Scanner},
        native,
    },
};

const MAX_PARTS: usize = 4096;

/// What an event means: `Some` with OpenCode's finish reason once the response is complete.
pub type Progress = Result<Option<String>, Report>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Reasoning,
}

/// A call that the model made through its API.
#[derive(Default)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// What the provider wants back with it.
    pub native: Value,
    pub is_complete: bool,
    /// Its place in `Answer::parts`.
    place: usize,
}

pub struct Answer<'a> {
    step: &'a Step,
    fence: Option<Scanner>,
    bridge: bool,
    /// In the order in which they began.
    parts: Vec<Part>,
    /// For each part of text or reasoning, its place in `parts` and how many of its bytes have come.
    streamed: HashMap<String, (usize, usize)>,
    calls: Vec<Call>,
    /// How many of `calls` DSH has been given.
    emitted: usize,
    /// Version 1's id for the message, once the response has begun.
    pub message: Option<String>,
}

impl<'a> Answer<'a> {
    pub fn new(step: &'a Step, fenced: bool, bridge: bool) -> Self {
        let fence = (fenced && !step.request.tools.is_empty()).then(Scanner::default);
        Self {
            step,
            fence,
            bridge,
            parts: Vec::new(),
            streamed: HashMap::new(),
            calls: Vec::new(),
            emitted: 0,
            message: None,
        }
    }

    pub fn check_model(&self, running: &ModelRef) -> Result<(), Report> {
        let asked = &self.step.model.id;
        let running = running.full_id();
        if running == *asked {
            return Ok(());
        }
        let text = format!("It would answer with {running} in place of {asked}");
        Err(Report::certain(Code::UnknownModel, text))
    }

    pub fn begin(&mut self, part: &str, kind: Kind) {
        if self.streamed.contains_key(part) {
            return;
        }
        let waiting = self.calls.iter().skip(self.emitted);
        let complete = waiting.take_while(|call| call.is_complete).count();
        self.emit_calls(self.emitted + complete);
        self.streamed.insert(part.into(), (self.parts.len(), 0));
        let native = Value::Null;
        self.parts.push(match kind {
            Kind::Text => Part::Text { bytes: 0, native },
            Kind::Reasoning => Part::Reasoning {
                text: String::new(),
                native,
            },
        });
    }

    pub fn delta(&mut self, part: &str, text: &str) {
        let Some((place, seen)) = self.streamed.get_mut(part) else {
            return;
        };
        *seen += text.len();
        let Part::Text { bytes, .. } = &mut self.parts[*place] else {
            return self.step.emit(Event::Reasoning(text));
        };
        *bytes = *seen;
        match &mut self.fence {
            None => self.step.emit(Event::Text(text)),
            Some(fence) => {
                let pieces = fence.push(text);
                self.emit(pieces);
            }
        }
    }

    /// Takes a part's final text, of which only what no delta has brought is new.
    pub fn end(&mut self, part: &str, whole: String, native: Value) {
        let Some(&(place, seen)) = self.streamed.get(part) else {
            return;
        };
        self.delta(part, whole.get(seen..).unwrap_or_default());
        let part = &mut self.parts[place];
        *part.native() = native;
        if let Part::Reasoning { text, .. } = part {
            *text = whole;
        }
    }

    pub fn call(&mut self, id: &str) -> &mut Call {
        let known = self.calls.iter().rposition(|call| call.id == id);
        let at = known.unwrap_or_else(|| {
            self.calls.push(Call {
                id: id.into(),
                place: self.parts.len(),
                ..Call::default()
            });
            self.parts.push(Part::Call {
                native: Value::Null,
            });
            self.calls.len() - 1
        });
        &mut self.calls[at]
    }

    pub fn usage(&self, tokens: &Tokens) {
        self.step.emit(Event::Usage(Usage {
            input_tokens: tokens.input as u64,
            output_tokens: (tokens.output + tokens.reasoning) as u64,
            cache_read_tokens: tokens.cache.read as u64,
            cache_write_tokens: tokens.cache.write as u64,
            reasoning_tokens: tokens.reasoning as u64,
        }));
    }

    /// Bounds what is held here, where the assembler's limits do not see it.
    pub fn check_size(&self) -> Result<(), Report> {
        let held = self.fence.as_ref().map_or(0, Scanner::held_bytes);
        let bytes = held
            + self
                .calls
                .iter()
                .map(|call| call.arguments.len())
                .sum::<usize>();
        let fits = bytes <= MAX_ANSWER_BYTES && self.parts.len() <= MAX_PARTS;
        fits.then_some(()).ok_or_else(|| {
            Report::certain(
                Code::Protocol,
                "The answer passed the limit of 16 MiB or 4,096 blocks",
            )
        })
    }

    /// `Warm` means that OpenCode will not go on by itself.
    pub fn finish(mut self, reason: &str) -> Result<Ending, Report> {
        let ending = match reason {
            "length" => Ending::MaxTokens,
            "stop" if self.calls.is_empty() => Ending::Warm,
            "stop" | "tool-calls" | "other" => Ending::Spent,
            "content-filter" => {
                return Err(Report::certain(
                    Code::Provider,
                    "The provider's content filter blocked the answer",
                ));
            }
            _ => return Err(failure::cut_short()),
        };
        let pieces = self.fence.take().map(Scanner::finish).unwrap_or_default();
        self.emit(pieces);
        self.emit_calls(self.calls.len());
        for call in self.calls {
            *self.parts[call.place].native() = call.native;
        }
        if let Some(replay) = Replay::new(&self.step.model.id, self.parts) {
            self.step.emit(Event::Replay(json!(replay)));
        }
        Ok(ending)
    }

    /// Gives DSH the calls before `end` that it does not have yet.
    fn emit_calls(&mut self, end: usize) {
        for call in &self.calls[self.emitted..end] {
            self.emit_call(&call.id, &call.name, &call.arguments);
        }
        self.emitted = end;
    }

    fn emit(&self, pieces: Vec<Piece>) {
        for piece in pieces {
            match piece {
                Piece::Text(text) => self.step.emit(Event::Text(&text)),
                Piece::Call { name, arguments } => {
                    self.emit_call(&new_call_id(), &name, &arguments)
                }
            }
        }
    }

    fn emit_call(&self, id: &str, name: &str, arguments: &str) {
        match self
            .bridge
            .then(|| native::bridge(name, arguments, &self.step.request.tools))
            .flatten()
        {
            Some((name, arguments)) => self.step.emit_call(id, name, &arguments),
            None => self.step.emit_call(id, name, arguments),
        }
    }
}

/// For a call in a fence, which has none. It is short because the model reads it with the result.
fn new_call_id() -> String {
    format!("call_{:08x}", uuid::Uuid::new_v4().as_fields().0)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::{
        adapter::Sink,
        backends::opencode::{event, v1, v2},
        seam::{Block, Model},
        testing::request,
        tools::NameRules,
    };

    type Read = fn(&mut Answer, &event::Event) -> Progress;

    fn feed(read: Read, answer: &mut Answer, event: &Value) -> Progress {
        let event = serde_json::from_str(&event.to_string()).map_err(|_| failure::cut_short())?;
        read(answer, &event)
    }

    /// The same response in each version's events. Part of its text comes only in the final snapshot.
    fn versions() -> [(Read, Vec<Value>); 2] {
        let tokens =
            json!({"input": 70, "output": 15, "reasoning": 5, "cache": {"read": 30, "write": 0}});
        let part =
            |part: Value| json!({"type": "message.part.updated", "properties": {"part": part}});
        let one = vec![
            part(json!({"type": "text", "messageID": "user", "id": "u", "text": "echo"})),
            part(json!({"type": "step-start", "id": "s", "messageID": "m"})),
            part(json!({"type": "text", "messageID": "m", "id": "p", "text": ""})),
            json!({"type": "message.part.delta", "properties": {"partID": "p", "field": "text", "delta": "Hé"}}),
            part(
                json!({"type": "text", "messageID": "m", "id": "p", "text": "Héllo", "time": {"end": 1}}),
            ),
            part(
                json!({"type": "tool", "id": "t", "messageID": "m", "callID": "c", "tool": "a", "state": {"input": {"x": 1}}}),
            ),
            part(
                json!({"type": "step-finish", "id": "f", "messageID": "m", "reason": "tool-calls", "tokens": tokens}),
            ),
            json!({"type": "session.status", "properties": {"status": {"type": "retry", "message": "m", "next": 1}}}),
            json!({"type": "session.error", "properties": {"error": {"name": "APIError", "data": {"statusCode": 401}}}}),
        ];
        let event =
            |kind: &str, data: Value| json!({"type": format!("session.{kind}"), "data": data});
        let two = vec![
            event("text.started", json!({"ordinal": 0})),
            event("text.delta", json!({"ordinal": 0, "delta": "Hé"})),
            event("tool.input.started", json!({"id": "c", "name": "a"})),
            event("tool.input.ended", json!({"id": "c", "text": ""})),
            event("tool.called", json!({"id": "c", "input": {"x": 1}})),
            event("text.ended", json!({"ordinal": 0, "text": "Héllo"})),
            event(
                "step.ended",
                json!({"finish": "tool-calls", "tokens": tokens}),
            ),
            event(
                "execution.failed",
                json!({"error": {"type": "provider.auth", "status": 401, "retryAfterMs": 1}}),
            ),
        ];
        [(v1::read, one), (v2::read, two)]
    }

    fn step() -> Step {
        let request = Arc::new(request(
            json!({"tools": [{"name": "a"}], "messages": [{"role": "user", "content": "hi"}]}),
        ));
        Step {
            sink: Sink::new(request.clone()),
            request,
            model: Model::default(),
            names: NameRules::PLAIN,
        }
    }

    #[test]
    fn both_versions_give_the_same_answer() {
        for (read, events) in versions() {
            let step = step();
            let mut answer = Answer::new(&step, true, true);
            let reason = events
                .iter()
                .find_map(|event| feed(read, &mut answer, event).unwrap())
                .unwrap();
            assert_eq!(answer.finish(&reason).unwrap(), Ending::Spent);
            let (_, message, usage) = step.sink.finish(Ok(false));
            let [Block::Text(text), Block::ToolCall(call)] = &message.blocks[..] else {
                panic!("{message:?}")
            };
            assert_eq!(
                (&**text, &*call.id, &*call.arguments),
                ("Héllo", "c", r#"{"x":1}"#)
            );
            assert_eq!(
                (
                    usage.input_tokens,
                    usage.cache_read_tokens,
                    usage.output_tokens
                ),
                (70, 30, 20)
            );
        }
    }

    #[test]
    fn another_model_than_the_one_asked_for_is_a_failure() {
        let one = json!({"type": "message.updated", "properties": {"info": {"role": "assistant", "providerID": "p", "modelID": "other"}}});
        let two = json!({"type": "session.step.started", "data": {"model": {"providerID": "p", "id": "other"}}});
        for (read, event) in [(v1::read as Read, one), (v2::read, two)] {
            let mut step = step();
            step.model.id = "p/asked".into();
            let report = feed(read, &mut Answer::new(&step, false, false), &event).unwrap_err();
            assert_eq!(
                report.text,
                "It would answer with p/other in place of p/asked"
            );
        }
    }

    /// Replaces the value at position `at`, counting depth first.
    fn mutate(value: &mut Value, at: &mut usize, with: &Value) {
        *at = at.wrapping_sub(1);
        match value {
            _ if *at == 0 => *value = with.clone(),
            Value::Object(fields) => fields
                .values_mut()
                .for_each(|field| mutate(field, at, with)),
            _ => {}
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn mutated_events_in_any_order_end_in_one_finish(picks in prop::collection::vec((0..72usize, 0..16usize, 0..6usize), 0..30)) {
            let junk = [json!(null), json!(u64::MAX), json!(-1.5), json!("é"), json!([]), json!("```dsh-tool\n{")];
            for (read, events) in versions() {
                let step = step();
                let mut answer = Answer::new(&step, true, true);
                for &(event, mut at, with) in &picks {
                    let mut event = events[event % events.len()].clone();
                    mutate(&mut event, &mut at, &junk[with]);
                    let _ = feed(read, &mut answer, &event);
                }
                prop_assert!(answer.finish("stop").is_ok());
                let (_, message, _) = step.sink.finish(Ok(false));
                prop_assert!(message.calls().all(|call| !call.id.is_empty()));
            }
        }
    }
}
