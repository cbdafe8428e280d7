//! Requests that wait for their replies, by number.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::dsh::{Code, Failure};

pub struct Replies<T>(Mutex<Waiting<T>>);

struct Waiting<T> {
    last: u64,
    senders: HashMap<u64, oneshot::Sender<T>>,
}

impl<T> Default for Replies<T> {
    fn default() -> Self {
        Self(Mutex::new(Waiting {
            last: 0,
            senders: HashMap::new(),
        }))
    }
}

impl<T> Replies<T> {
    /// The number for a new request, and its reply.
    pub fn expect(&self) -> (u64, impl Future<Output = Result<T, Failure>> + use<T>) {
        let (sender, reply) = oneshot::channel();
        let mut waiting = self.0.lock();
        waiting.senders.retain(|_, sender| !sender.is_closed());
        waiting.last += 1;
        let number = waiting.last;
        waiting.senders.insert(number, sender);
        let gone = |_| {
            Failure::caused(
                Code::Transport,
                "The CLI ended before it replied",
                "Try again.",
            )
        };
        (number, async move { reply.await.map_err(gone) })
    }

    pub fn deliver(&self, number: u64, reply: T) {
        if let Some(sender) = self.0.lock().senders.remove(&number) {
            let _ = sender.send(reply);
        }
    }
}
