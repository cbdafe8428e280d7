//! The results of one answer's calls, and whether the CLI's turn goes on after them. Pure.
//!
//! The CLI masks results after its last hook, and then asks the model at once. Where something has to come between, be it
//! words or the note on masking, one result ends the turn. Starting another is slow, so it is not done always.

use std::sync::Arc;

use super::{
    masks::{Masked, Masks},
    reply::Words,
    requests::{Binary, CallResult, Then},
};
use crate::dsh::{Message, ToolResult, tool_results};

pub struct Batch<'a> {
    pub results: Vec<Given<'a>>,
    pub turn: Turn,
}

#[derive(Clone, Copy)]
pub enum Turn {
    GoesOn,
    Ends,
    /// With a result whose images the model may then not see.
    EndsWithLoss,
}

/// A result as the CLI gets it.
pub struct Given<'a> {
    pub result: &'a ToolResult,
    pub text: String,
    pub then: Then,
}

impl<'a> Batch<'a> {
    pub fn of(tail: &'a [Arc<Message>], masks: &Masks) -> Self {
        let mut results: Vec<_> = tool_results(tail).map(Given::new).collect();
        let has_words = !Words::of(tail, &Masked::new()).prompts.is_empty();
        let may_change = results.iter().any(|given| masks.may_change(&given.text));
        let turn = match results.iter_mut().max_by_key(|given| given.is_all_text()) {
            // The last answer has ended it.
            None => Turn::Ends,
            Some(best) if best.is_all_text() && (has_words || may_change) => {
                best.then = Then::EndTurn;
                Turn::Ends
            }
            Some(best) if has_words => {
                best.then = Then::EndTurn;
                Turn::EndsWithLoss
            }
            Some(_) => Turn::GoesOn,
        };
        Self { results, turn }
    }
}

impl<'a> Given<'a> {
    fn new(result: &'a ToolResult) -> Self {
        Self {
            result,
            text: result.marked_text(),
            then: Then::GoOn,
        }
    }

    pub fn call_result(&self) -> CallResult<'_> {
        CallResult {
            text_result_for_llm: &self.text,
            binary_results_for_llm: self.result.images().map(Binary::in_result).collect(),
            result_type: self.then,
        }
    }

    fn is_all_text(&self) -> bool {
        self.result.images().next().is_none()
    }
}
