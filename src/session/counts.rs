//! Counts and logs how steps went. `doctor` reads these lines back.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::planner::Reason;
use crate::{driver::Finished, dsh::Request};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts {
    continued: u64,
    rebuilt: BTreeMap<Reason, u64>,
}

#[derive(Clone, Copy)]
pub enum Start {
    Continued,
    Rebuilt(Reason),
}

impl Counts {
    pub fn record(
        &mut self,
        request: &Request,
        finished: &Finished,
        start: Option<Start>,
        took: Duration,
    ) {
        let failure = finished.reason.failure();
        let mut rebuilt = None;
        match start {
            Some(Start::Continued) => self.continued += 1,
            Some(Start::Rebuilt(reason)) => {
                *self.rebuilt.entry(reason).or_default() += 1;
                rebuilt = Some(reason);
            }
            None => {}
        }
        tracing::info!(
            route = request.options.provider,
            model = request.options.model,
            rebuilt = rebuilt.map(debug),
            failed = failure.map(|failure| debug(failure.code)),
            status = failure.and_then(|failure| failure.status),
            resets_at = failure.and_then(|failure| failure.limit.as_ref()?.resets_at),
            cause = failure.and_then(|failure| failure.cause.as_deref()),
            input = finished.usage.input_tokens,
            cache_read = finished.usage.cache_read_tokens,
            cache_write = finished.usage.cache_write_tokens,
            output = finished.usage.output_tokens,
            ms = took.as_millis() as u64,
            "step"
        );
    }
}
