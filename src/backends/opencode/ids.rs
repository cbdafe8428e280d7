//! The ids of version 2's sessions. OpenCode sends a session's id as the prompt cache key, so all the steps of a
//! conversation take turns with one id.
//!
//! A shared parent session would give one key too, but OpenCode then bills Copilot for a subagent's request.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_128;

use crate::dsh::Request;

enum Use {
    Open,
    /// The token is cancelled once the session is gone.
    Closing(CancellationToken),
}

#[derive(Clone, Default)]
pub struct Ids(Arc<Mutex<HashMap<String, Use>>>);

/// Frees an id when it is dropped.
pub struct Closing {
    ids: Ids,
    id: String,
}

/// We choose a session's id, so that it is deleted even if the step is dropped while it is being made.
pub fn random() -> String {
    format!("ses_{}", uuid::Uuid::new_v4().simple())
}

impl Ids {
    /// The id of the request's conversation, or another while that one is streaming.
    pub async fn claim(&self, request: &Request) -> String {
        let conversation = request.options.session_id.as_ref();
        let Some(conversation) = conversation.filter(|_| !request.is_title()) else {
            return random();
        };
        let id = format!("ses_{:032x}", xxh3_128(conversation.as_bytes()));
        loop {
            let gone = {
                let mut ids = self.0.lock();
                match ids.get(&id) {
                    Some(Use::Closing(gone)) => gone.clone(),
                    Some(Use::Open) => return random(),
                    None => {
                        ids.insert(id.clone(), Use::Open);
                        return id;
                    }
                }
            };
            gone.cancelled().await;
        }
    }

    pub fn close(&self, id: &str) -> Closing {
        if let Some(state) = self.0.lock().get_mut(id) {
            *state = Use::Closing(CancellationToken::new());
        }
        Closing {
            ids: self.clone(),
            id: id.into(),
        }
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        if let Some(Use::Closing(gone)) = self.ids.0.lock().remove(&self.id) {
            gone.cancel();
        }
    }
}
