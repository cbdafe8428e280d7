//! Remembers, from one try of a refused step to the next, how far up its ladder it is. Pure.

use std::num::NonZeroUsize;

use lru::LruCache;

use crate::{
    dsh::{Code, Failure, Request},
    fit::{Fitted, ladder::Ladder, recovery::Mark},
};

/// One that is forgotten starts again from its first rung.
const MAX_LADDERS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// A session and a purpose: a summary is refused and retried apart from its conversation.
type Key = (String, Option<String>);

pub struct Retries(LruCache<Key, Ladder>);

impl Default for Retries {
    fn default() -> Self {
        Self(LruCache::new(MAX_LADDERS))
    }
}

impl Retries {
    /// What this try of `request` goes without.
    pub fn rung(&self, request: &Request, target: &str) -> Option<Mark> {
        self.0.peek(&key(request)?)?.rung_for(target).cloned()
    }

    pub fn succeeded(&mut self, request: &Request) {
        if let Some(key) = key(request) {
            self.0.pop(&key);
        }
    }

    /// The failure to report for a try that ended in `failure`.
    pub fn failed(&mut self, fitted: &Fitted, target: &str, failure: Failure) -> Failure {
        // Only DSH's loop sends a request again, and its requests have a session.
        let Some(key) = key(&fitted.request) else {
            return failure;
        };
        // A rate limit or a compaction on the way says nothing about the rung.
        let is_tried_again = Code::RETRIED.contains(&failure.code)
            || [Code::ContextWindowExceeded, Code::ImageOffloadRequired].contains(&failure.code);
        if is_tried_again {
            return failure;
        }
        let climbed = self
            .0
            .pop(&key)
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
            self.0.put(key, ladder);
        }
        reported
    }
}

fn key(request: &Request) -> Option<Key> {
    let options = &request.options;
    Some((options.session_id.clone()?, options.purpose.clone()))
}
