//! Call ids that the target takes, each used once.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Api;
use crate::dsh::renumbered_call_id;

/// The ids given out so far. The next depends only on those, so a longer history keeps the ids of a shorter one.
#[derive(Default)]
pub struct CallIds(HashSet<String>);

impl CallIds {
    /// `wanted` if the API takes it and no earlier call has it, else another.
    pub fn assign(&mut self, wanted: &str, api: Api) -> String {
        let count = self.0.len();
        let is_free = |id: &str| api.takes_call_id(id) && !self.0.contains(id);
        let mut id = wanted.to_owned();
        if !is_free(&id)
            && let Some(renumbered) = renumbered_call_id(wanted, count)
        {
            id = renumbered;
        }
        let mut seed = count as u64;
        while !is_free(&id) {
            let hash = xxh3_64_with_seed(wanted.as_bytes(), seed);
            id = match api {
                Api::Mistral => format!("{:09x}", hash >> 28),
                _ => format!("call_{hash:016x}"),
            };
            seed += 1;
        }
        self.0.insert(id.clone());
        id
    }
}
