//! Remembers, from one try of a refused step to the next, how far up its ladder it is. Pure.

use std::collections::VecDeque;

use crate::{
    fit::{
        Fitted,
        recovery::{Ladder, Mark},
    },
    seam::{Code, Failure, Request},
};

/// One that is forgotten starts again from its first rung.
const MAX_LADDERS: usize = 64;

/// A session and a purpose: a summary is refused and retried apart from its conversation.
type Key = (String, Option<String>);

#[derive(Default)]
pub struct Retries(VecDeque<(Key, Ladder)>);

impl Retries {
    /// What this try of `request` goes without.
    pub fn rung(&self, request: &Request, target: &str) -> Option<Mark> {
        let (_, ladder) = &self.0[self.position(request)?];
        ladder.rung_for(target).cloned()
    }

    pub fn succeeded(&mut self, request: &Request) {
        self.take(request);
    }

    /// The failure to report for a try that ended in `failure`.
    pub fn failed(&mut self, fitted: &Fitted, target: &str, failure: Failure) -> Failure {
        let options = &fitted.request.options;
        // Only DSH's loop sends a request again, and its requests have a session.
        let Some(session) = options.session_id.clone() else {
            return failure;
        };
        // A rate limit or a compaction on the way says nothing about the rung.
        let is_tried_again = Code::RETRIED.contains(&failure.code)
            || [Code::ContextWindowExceeded, Code::ImageOffloadRequired].contains(&failure.code);
        if is_tried_again {
            return failure;
        }
        let climbed = self
            .take(&fitted.request)
            .filter(|ladder| ladder.rung_for(target).is_some());
        if !failure.is_invalid_request {
            return failure;
        }
        let ladder = match climbed {
            Some(mut ladder) => {
                ladder.climb();
                ladder
            }
            None => Ladder::new(failure, fitted, target),
        };
        let reported = ladder.failure();
        if ladder.rung().is_some() {
            let key = (session, options.purpose.clone());
            self.0.truncate(MAX_LADDERS - 1);
            self.0.push_front((key, ladder));
        }
        reported
    }

    fn take(&mut self, request: &Request) -> Option<Ladder> {
        let (_, ladder) = self.0.remove(self.position(request)?)?;
        Some(ladder)
    }

    fn position(&self, request: &Request) -> Option<usize> {
        let options = &request.options;
        self.0.iter().position(|((session, purpose), _)| {
            Some(session) == options.session_id.as_ref() && *purpose == options.purpose
        })
    }
}
