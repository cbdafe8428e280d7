//! The results of one answer's calls, and whether the CLI's turn goes on after them. Pure.
//!
//! The CLI masks results after its last hook, and then asks the model at once. Where something has to come between, be it
//! words or the note on masking, one result ends the turn. Starting another is slow, so it is not done always.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use super::{
    frames::{Call, Outcome},
    masks::{Mask, Masked, Masks},
    reply::{Words, result_text},
    requests::{Binary, CallResult, GiveResult, Then},
};
use crate::{
    driver::Refusal,
    dsh::{Message, ToolResult, tool_results},
};

const CHANGED: Refusal = Refusal::Inexact("the CLI changed a result");

pub struct Batch<'a> {
    /// By call id, the results that the CLI has not completed.
    open: HashMap<&'a str, Given<'a>>,
    /// The ids of those with images. On Chat Completions the model sees images in the order in which their results were
    /// completed, so each waits for the one before.
    in_line: VecDeque<&'a str>,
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
struct Given<'a> {
    result: &'a ToolResult,
    text: String,
    then: Then,
    /// Once the CLI has asked for it.
    request_id: Option<String>,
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
        let with_images = results.iter().filter(|given| !given.is_all_text());
        Self {
            in_line: with_images.map(Given::id).collect(),
            open: results
                .into_iter()
                .map(|given| (given.id(), given))
                .collect(),
            turn,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.open.is_empty()
    }

    /// The CLI asks for a result. Returns that, unless it has to wait.
    pub fn asked(&mut self, call: Call) -> Result<Option<GiveResult<'_>>, Refusal> {
        let given = self
            .open
            .get_mut(call.tool_call_id.as_str())
            .ok_or(Refusal::Inexact("the CLI made a call of its own"))?;
        given.request_id = Some(call.request_id);
        let is_due = given.is_all_text() || self.in_line.front() == Some(&given.id());
        Ok(given.request().filter(|_| is_due))
    }

    /// The CLI has completed a result, and may have masked it. Returns the one that has waited for this.
    pub fn completed(
        &mut self,
        outcome: Outcome,
        masked: &mut Masked,
    ) -> Result<Option<GiveResult<'_>>, Refusal> {
        let id = outcome.tool_call_id;
        let given = self.open.remove(id.as_str()).ok_or(CHANGED)?;
        let shown = match given.then {
            Then::GoOn => outcome.result.map(|result| result.content),
            Then::EndTurn => outcome.error.map(|error| error.message),
        };
        let shown = shown.ok_or(CHANGED)?;
        if shown != given.text {
            masked.insert(id, Mask::new(&given.text, shown).ok_or(CHANGED)?);
        }
        if given.is_all_text() {
            return Ok(None);
        }
        self.in_line.pop_front();
        let next = self.in_line.front().and_then(|id| self.open.get(id));
        Ok(next.and_then(Given::request))
    }
}

impl<'a> Given<'a> {
    fn new(result: &'a ToolResult) -> Self {
        Self {
            result,
            text: result_text(result),
            then: Then::GoOn,
            request_id: None,
        }
    }

    fn id(&self) -> &'a str {
        &self.result.call_id
    }

    fn request(&self) -> Option<GiveResult<'_>> {
        Some(GiveResult {
            request_id: self.request_id.as_deref()?,
            result: CallResult {
                text_result_for_llm: &self.text,
                binary_results_for_llm: self.result.images().map(Binary::in_result).collect(),
                result_type: self.then,
            },
        })
    }

    fn is_all_text(&self) -> bool {
        self.result.images().next().is_none()
    }
}
