//! The results in which the CLI has masked what looks like a secret.
//!
//! It masks only live results, and a rebuild would pass them by its filter. So they are stored with the next answer as the
//! model saw them, and are remembered here for a step that fails before it has one.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::atomic::{AtomicBool, Ordering},
};

use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::suspects::may_be_masked;
use crate::driver::Step;

pub const NOTE: &str = "[Copilot has replaced text that looks like a secret with ****** in a result above, so the real \
                        text differs there: do not write those asterisks into a file.]";

const MAX_CONVERSATIONS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// By call id.
pub type Masked = BTreeMap<String, Mask>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Mask {
    /// A digest of the real text.
    of: String,
    pub shown: String,
}

pub struct Masks {
    /// For each conversation, those of its last batch.
    recent: Mutex<LruCache<String, Masked>>,
    /// Whether the CLI has masked a result that we did not suspect.
    has_surprised: AtomicBool,
}

impl Default for Masks {
    fn default() -> Self {
        Self {
            recent: Mutex::new(LruCache::new(MAX_CONVERSATIONS)),
            has_surprised: AtomicBool::new(false),
        }
    }
}

impl Masks {
    pub fn may_change(&self, text: &str) -> bool {
        self.has_surprised.load(Ordering::Relaxed) || may_be_masked(text)
    }

    /// The CLI knows secrets that we do not, so any result may change from now on.
    pub fn suspect_all(&self) {
        self.has_surprised.store(true, Ordering::Relaxed);
    }

    pub fn remember(&self, step: &Step, masked: &Masked) {
        if let Some(id) = &step.request.options.session_id
            && !masked.is_empty()
        {
            self.recent.lock().put(id.clone(), masked.clone());
        }
    }

    pub fn last_of(&self, step: &Step) -> Masked {
        let id = step.request.options.session_id.as_ref();
        id.and_then(|id| self.recent.lock().get(id).cloned())
            .unwrap_or_default()
    }
}

impl Mask {
    /// `None` if `shown` differs from `text` in another way.
    pub fn new(text: &str, shown: String) -> Option<Self> {
        shown.contains("******").then(|| Self {
            of: digest(text),
            shown,
        })
    }

    /// DSH may have shortened a result since.
    pub fn is_of(&self, text: &str) -> bool {
        self.of == digest(text)
    }
}

fn digest(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}
