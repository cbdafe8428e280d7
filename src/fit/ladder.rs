//! The order in which the retries of a refused request leave things out.

use std::collections::VecDeque;

use super::{
    Fitted,
    recovery::{Mark, Part, hash_tools},
};
use crate::dsh::{Code, Failure};

/// The retries that are left for a refused request. There are at most five, as many as DSH makes.
#[derive(Debug)]
pub struct Ladder {
    /// What the vendor said about the request as it was.
    refusal: Failure,
    rungs: VecDeque<Mark>,
}

impl Ladder {
    pub fn new(refusal: Failure, fitted: &Fitted, target: &str) -> Self {
        let words = refusal.message.to_lowercase();
        let is_named = |part: &Part| part.clues().iter().any(|clue| words.contains(clue));
        let mut parts = Part::ALL.to_vec();
        parts.retain(|part| part.is_in(&fitted.request, fitted.takes.api));
        // Nearly every request has tools, so without a clue every refusal would be sent again.
        parts.retain(|part| *part != Part::Schemas || is_named(part) && !fitted.left_out.schemas);
        parts.sort_by_key(|part| !is_named(part));

        let mut rungs: Vec<_> = parts.iter().map(|&part| vec![part]).collect();
        // Calls as text go without their reasoning in any case.
        if parts.len() > 1 && parts != [Part::Reasoning, Part::Calls] {
            rungs.push(parts);
        }
        let tools = hash_tools(&fitted.source);
        let mark = |parts| Mark {
            target: target.into(),
            parts,
            tools: tools.clone(),
        };
        Self {
            refusal,
            rungs: rungs.into_iter().map(mark).collect(),
        }
    }

    /// What the next request goes without. `None` once everything has been tried.
    pub fn rung(&self) -> Option<&Mark> {
        self.rungs.front()
    }

    /// The current rung, if it is meant for `target`.
    pub fn rung_for(&self, target: &str) -> Option<&Mark> {
        self.rung().filter(|mark| mark.target == target)
    }

    /// The current rung did not help.
    pub fn climb(&mut self) {
        self.rungs.pop_front();
    }

    /// What DSH is told: a code that it retries while a rung is left, and then the vendor's refusal.
    pub fn failure(&self) -> Failure {
        let Some(mark) = self.rung() else {
            return self.refusal.clone();
        };
        let changes: Vec<_> = mark.parts.iter().map(|part| part.in_words()).collect();
        let message = format!(
            "{} The next try has {}.",
            self.refusal.message,
            changes.join(", ")
        );
        Failure::new(Code::Server, message)
    }
}
