//! Puts a response's blocks one after another. Behind an OpenAI-style model or gateway, a batch's calls are all open at once.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::seam::{Code, Failure, MAX_ANSWER_BYTES};

#[derive(Default)]
pub struct BlockOrder {
    open: Option<u64>,
    held: BTreeMap<u64, Vec<Value>>,
    held_bytes: usize,
}

impl BlockOrder {
    pub fn push(&mut self, event: Value, pass: &mut impl FnMut(&Value)) -> Result<(), Failure> {
        let Some(index) = event["index"].as_u64() else {
            if event["type"] == "message_delta" {
                std::mem::take(&mut self.held)
                    .values()
                    .flatten()
                    .for_each(&mut *pass);
            }
            pass(&event);
            return Ok(());
        };
        if self.open.is_some_and(|open| open != index) {
            self.held_bytes += event.to_string().len();
            self.held.entry(index).or_default().push(event);
            let too_much = || {
                Failure::new(
                    Code::Protocol,
                    "The answer passed the limit of 16 MiB. Ask for less at a time.",
                )
            };
            return if self.held_bytes > MAX_ANSWER_BYTES {
                Err(too_much())
            } else {
                Ok(())
            };
        }
        let still_open =
            |index: u64, last: &Value| (last["type"] != "content_block_stop").then_some(index);
        pass(&event);
        self.open = still_open(index, &event);
        while self.open.is_none()
            && let Some((index, events)) = self.held.pop_first()
        {
            events.iter().for_each(&mut *pass);
            self.open = events.last().and_then(|last| still_open(index, last));
        }
        Ok(())
    }
}
