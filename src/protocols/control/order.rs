//! Puts a response's blocks one after another. Behind an OpenAI-style model or gateway, a batch's calls are all open at once.

use std::{collections::BTreeMap, mem};

use crate::{
    dsh::{Code, Failure, MAX_ANSWER_BYTES},
    protocols::messages::StreamEvent,
};

/// Each held event counts with its whole frame, most of which is not the answer.
const MAX_HELD_BYTES: usize = 8 * MAX_ANSWER_BYTES;

#[derive(Default)]
pub struct BlockOrder {
    open: Option<u64>,
    held: BTreeMap<u64, Vec<StreamEvent>>,
    held_bytes: usize,
}

impl BlockOrder {
    /// The events that are due, now that one has come in a frame of `bytes`.
    pub fn push(&mut self, event: StreamEvent, bytes: usize) -> Result<Vec<StreamEvent>, Failure> {
        let Some(index) = event.index() else {
            let mut due = Vec::new();
            if let StreamEvent::MessageDelta { .. } = event {
                due.extend(mem::take(&mut self.held).into_values().flatten());
            }
            due.push(event);
            return Ok(due);
        };
        if self.open.is_some_and(|open| open != index) {
            self.hold(index, event, bytes)?;
            return Ok(Vec::new());
        }
        self.open = still_open(&event);
        let mut due = vec![event];
        while self.open.is_none()
            && let Some((_, events)) = self.held.pop_first()
        {
            self.open = events.last().and_then(still_open);
            due.extend(events);
        }
        Ok(due)
    }

    fn hold(&mut self, index: u64, event: StreamEvent, bytes: usize) -> Result<(), Failure> {
        self.held_bytes += bytes;
        if self.held_bytes > MAX_HELD_BYTES {
            return Err(Failure::caused(
                Code::Protocol,
                "The answer passed the limit of 16 MiB",
                "Ask for less at a time.",
            ));
        }
        self.held.entry(index).or_default().push(event);
        Ok(())
    }
}

fn still_open(last: &StreamEvent) -> Option<u64> {
    match last {
        StreamEvent::ContentBlockStop { .. } => None,
        _ => last.index(),
    }
}
