//! Whether the CLI has put an answer in its history as the model gave it. Pure.
//!
//! It converts a live call's arguments to the types of the schema, and drops an answer that reads like its own
//! placeholder. A rebuild does neither.

use serde_json::Value;

use super::frames::{Recorded, RecordedBlock};
use crate::{dsh::ToolCall, json};

#[derive(Default)]
pub struct Record {
    has_text: bool,
    calls: Vec<RecordedBlock>,
}

impl Record {
    pub fn add(&mut self, message: Recorded) {
        for block in message.content {
            self.has_text |= block.text.is_some();
            if block.id.is_some() {
                self.calls.push(block);
            }
        }
    }

    /// `calls` are those of the stream.
    pub fn is_exact(&self, calls: &[ToolCall]) -> bool {
        let is_unchanged = |recorded: &RecordedBlock| {
            let call = calls
                .iter()
                .find(|call| Some(&call.id) == recorded.id.as_ref());
            let input = recorded
                .input
                .as_ref()
                .and_then(|input| json::parse(input.get()).ok());
            call.zip(input)
                .is_some_and(|(call, input)| is_same(&call.input(), &input))
        };
        (self.has_text || !calls.is_empty()) && self.calls.iter().all(is_unchanged)
    }
}

/// Equality as JavaScript has it: the CLI spells `1.0` as `1`, in a rebuild too.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            let is_in_other = |(key, a)| other.get::<String>(key).is_some_and(|b| is_same(a, b));
            one.len() == other.len() && one.iter().all(is_in_other)
        }
        _ => one == other,
    }
}
