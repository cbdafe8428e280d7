//! A queue that is bounded in bytes and whose sender never waits.
//!
//! One task reads a shared process for many sessions, and a `Drop` has to send an interrupt: neither can wait for
//! room. So a receiver that falls too far behind is refused instead, which fails it alone.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::mpsc;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("it has fallen too far behind")]
    Full,
    #[error("it has gone")]
    Closed,
}

pub struct Sender<T> {
    queue: mpsc::UnboundedSender<(T, usize)>,
    waiting: Arc<AtomicUsize>,
    limit: usize,
}

pub struct Receiver<T> {
    queue: mpsc::UnboundedReceiver<(T, usize)>,
    waiting: Arc<AtomicUsize>,
}

pub fn new<T>(limit: usize) -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let waiting = Arc::new(AtomicUsize::new(0));
    (
        Sender {
            queue: sender,
            waiting: waiting.clone(),
            limit,
        },
        Receiver {
            queue: receiver,
            waiting,
        },
    )
}

impl<T> Sender<T> {
    pub fn send(&self, item: T, bytes: usize) -> Result<(), Refused> {
        if self.waiting.load(Relaxed).saturating_add(bytes) > self.limit {
            return Err(Refused::Full);
        }
        self.waiting.fetch_add(bytes, Relaxed);
        self.queue.send((item, bytes)).map_err(|_| Refused::Closed)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self {
            queue: self.queue.clone(),
            waiting: self.waiting.clone(),
            limit: self.limit,
        }
    }
}

impl<T> Receiver<T> {
    /// The next item, or `None` once every sender has gone. Cancel-safe.
    pub async fn recv(&mut self) -> Option<T> {
        let (item, bytes) = self.queue.recv().await?;
        self.waiting.fetch_sub(bytes, Relaxed);
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn room_comes_back_as_items_are_received() {
        let (sender, mut receiver) = new(10);
        assert_eq!(
            (sender.send('a', 6), sender.send('b', 6)),
            (Ok(()), Err(Refused::Full))
        );
        assert_eq!(receiver.recv().await, Some('a'));
        assert_eq!(sender.send('b', 6), Ok(()));
    }
}
