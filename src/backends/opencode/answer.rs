//! One model response on its way to DSH, whichever version's events it comes from. Does no I/O.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::failure::Report;
use crate::{
    adapter::{Ending, Step},
    seam::{Code, Event, MAX_ANSWER_BYTES, Usage, json::Lenient},
    tools::{
        fence::{Piece, Scanner},
        native,
    },
};

const MAX_PARTS: usize = 4096;

/// What ends a response: OpenCode's finish reason, or a failure.
pub type Outcome = Result<String, Report>;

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
}

pub struct Answer<'a> {
    step: &'a Step,
    fence: Option<Scanner>,
    bridge: bool,
    /// For each part that has begun, its kind and how many of its bytes have come.
    parts: HashMap<String, (Kind, usize)>,
    calls: Vec<Call>,
    /// Finished parts that the provider wants back as they were: see `history::assistant`.
    signed: Vec<Value>,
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
            parts: HashMap::new(),
            calls: Vec::new(),
            signed: Vec::new(),
            message: None,
        }
    }

    pub fn begin(&mut self, part: &str, kind: Kind) {
        self.parts.entry(part.into()).or_insert((kind, 0));
    }

    pub fn delta(&mut self, part: &str, text: &str) {
        let Some((kind, seen)) = self.parts.get_mut(part) else {
            return;
        };
        *seen += text.len();
        match (kind, &mut self.fence) {
            (Kind::Reasoning, _) => self.step.emit(Event::Reasoning(text)),
            (Kind::Text, None) => self.step.emit(Event::Text(text)),
            (Kind::Text, Some(fence)) => {
                let pieces = fence.push(text);
                self.emit(pieces);
            }
        }
    }

    /// Takes a part's final text, of which only what no delta has brought is new.
    pub fn end(&mut self, part: &str, text: &str, native: &Value) {
        let Some(&(kind, seen)) = self.parts.get(part) else {
            return;
        };
        self.delta(part, text.get(seen..).unwrap_or_default());
        match kind {
            _ if !native.is_object() => {}
            Kind::Reasoning => self
                .signed
                .push(json!({ "type": "reasoning", "text": text, "native": native })),
            Kind::Text => self
                .signed
                .push(json!({ "type": "text", "native": native })),
        }
    }

    pub fn call(&mut self, id: &str) -> &mut Call {
        let at = self
            .calls
            .iter()
            .rposition(|call| call.id == id)
            .unwrap_or_else(|| {
                self.calls.push(Call {
                    id: id.into(),
                    ..Call::default()
                });
                self.calls.len() - 1
            });
        &mut self.calls[at]
    }

    pub fn usage(&self, tokens: &Value) {
        let reasoning_tokens = tokens["reasoning"].count();
        self.step.emit(Event::Usage(Usage {
            input_tokens: tokens["input"].count(),
            output_tokens: tokens["output"].count().saturating_add(reasoning_tokens),
            cache_read_tokens: tokens["cache"]["read"].count(),
            cache_write_tokens: tokens["cache"]["write"].count(),
            reasoning_tokens,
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
        let fits = bytes <= MAX_ANSWER_BYTES
            && self.parts.len().max(self.signed.len()) + self.calls.len() <= MAX_PARTS;
        fits.then_some(()).ok_or_else(|| {
            Report::new(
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
                return Err(Report::new(
                    Code::Provider,
                    "The provider's content filter blocked the answer",
                ));
            }
            _ => return Err(Report::cut_short()),
        };
        let pieces = self.fence.take().map(Scanner::finish).unwrap_or_default();
        self.emit(pieces);
        for call in &self.calls {
            self.emit_call(&call.id, &call.name, &call.arguments);
        }
        let calls: Vec<_> = self.calls.iter().map(|call| &call.native).collect();
        self.step.emit(Event::Replay(
            json!({ "opencode": self.step.model.id, "parts": self.signed, "calls": calls }),
        ));
        Ok(ending)
    }

    fn emit(&self, pieces: Vec<Piece>) {
        for piece in pieces {
            match piece {
                Piece::Text(text) => self.step.emit(Event::Text(&text)),
                Piece::Call { name, arguments } => self.emit_call("", &name, &arguments),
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::{
        adapter::Sink,
        backends::opencode::{v1, v2},
        seam::{Block, Model},
        testing::request,
        tools::NameRules,
    };

    type Read = fn(&mut Answer, &Value) -> Option<Outcome>;

    /// The same response in each version's events. Part of its text comes only in the final snapshot.
    fn versions() -> [(Read, Vec<Value>); 2] {
        let tokens =
            json!({"input": 70, "output": 15, "reasoning": 5, "cache": {"read": 30, "write": 0}});
        let part =
            |part: Value| json!({"type": "message.part.updated", "properties": {"part": part}});
        let one = vec![
            part(json!({"type": "text", "messageID": "user", "id": "u", "text": "echo"})),
            part(json!({"type": "step-start", "messageID": "m"})),
            part(json!({"type": "text", "messageID": "m", "id": "p", "text": ""})),
            json!({"type": "message.part.delta", "properties": {"partID": "p", "field": "text", "delta": "Hé"}}),
            part(
                json!({"type": "text", "messageID": "m", "id": "p", "text": "Héllo", "time": {"end": 1}}),
            ),
            part(
                json!({"type": "tool", "messageID": "m", "callID": "c", "tool": "a", "state": {"input": {"x": 1}}}),
            ),
            part(
                json!({"type": "step-finish", "messageID": "m", "reason": "tool-calls", "tokens": tokens}),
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
                .find_map(|event| read(&mut answer, event))
                .unwrap()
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
                    read(&mut answer, &event);
                }
                prop_assert!(answer.finish("stop").is_ok());
                let (_, message, _) = step.sink.finish(Ok(false));
                prop_assert!(message.calls().all(|call| !call.id.is_empty()));
            }
        }
    }
}
