//! One model response on its way to DSH, whichever version's events it comes from. Does no I/O.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    event::{ModelRef, Tokens},
    failure, native,
    replay::{Part, Replay},
};
use crate::{
    driver::{Ending, Report, Step},
    dsh::{Code, Event, Failure, MAX_ANSWER_BYTES, Usage},
    fit::fence::{Piece, Scanner},
};

const MAX_PARTS: usize = 4096;

/// What an event means for the response.
#[derive(Debug)]
pub enum Progress {
    More,
    /// With OpenCode's finish reason.
    Complete(String),
    Failed(Report),
}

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

    pub fn check_model(&self, running: &ModelRef) -> Progress {
        let asked = &self.step.model.id;
        let running = running.full_id();
        if running == *asked {
            return Progress::More;
        }
        let text = format!("It would answer with {running} in place of {asked}");
        Progress::Failed(Report::certain(Code::UnknownModel, text))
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
    pub fn check_size(&self) -> Result<(), Failure> {
        let held = self.fence.as_ref().map_or(0, Scanner::held_bytes);
        let bytes = held
            + self
                .calls
                .iter()
                .map(|call| call.arguments.len())
                .sum::<usize>();
        let fits = bytes <= MAX_ANSWER_BYTES && self.parts.len() <= MAX_PARTS;
        fits.then_some(()).ok_or_else(|| {
            Failure::caused(
                Code::Protocol,
                "The answer passed the limit of 16 MiB or 4,096 blocks",
                "Ask for less at a time.",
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
                let text = "The provider's content filter blocked the answer";
                return Err(Report::certain(Code::Provider, text));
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
