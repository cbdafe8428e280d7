//! One process that serves many sessions.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{
    seam::Failure,
    timer::{self, Timer},
};

/// How long to keep a process that nothing uses. It follows the config.
pub type IdleTime = tokio::sync::watch::Receiver<Duration>;

/// Hands out a lazily started `T`, which ends when its last holder lets go. So a process that was started only to
/// list models ends at once, and one that serves conversations ends when they have expired.
pub struct SharedProcess<T> {
    current: tokio::sync::Mutex<Weak<T>>,
    lingering: Mutex<Option<Timer>>,
    idle: IdleTime,
}

impl<T: Send + Sync + 'static> SharedProcess<T> {
    pub fn new(idle: IdleTime) -> Self {
        Self {
            current: Default::default(),
            lingering: Mutex::new(None),
            idle,
        }
    }

    /// The running process if it is `usable`, else the one that `start` gives. Concurrent callers share one start.
    pub async fn get(
        &self,
        usable: impl Fn(&T) -> bool,
        start: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Arc<T>, Failure> {
        let mut current = self.current.lock().await;
        if let Some(running) = current.upgrade().filter(|running| usable(running)) {
            return Ok(running);
        }
        self.lingering.lock().take();
        let started = Arc::new(start.await?);
        *current = Arc::downgrade(&started);
        Ok(started)
    }

    /// Leaves the running process to its holders, so that the next caller starts another. Returns it.
    pub fn abandon(&self) -> Option<Arc<T>> {
        // The lock is held only while another is being started.
        let running = std::mem::take(&mut *self.current.try_lock().ok()?).upgrade();
        self.lingering.lock().take();
        running
    }

    /// Keeps `process` for the idle time from now, even with no session on it.
    pub fn linger(&self, process: &Arc<T>) {
        let process = Arc::clone(process);
        *self.lingering.lock() = Some(timer::after(*self.idle.borrow(), move || drop(process)));
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_start_is_shared_until_the_process_is_idle_or_dead() {
        let shared = SharedProcess::new(tokio::sync::watch::channel(Duration::from_secs(10)).1);
        let get = async |number: u32, dead: u32| {
            let start = async {
                sleep(Duration::from_secs(1)).await;
                Ok(number)
            };
            shared.get(|running| *running != dead, start).await.unwrap()
        };
        let (first, second) = tokio::join!(biased; get(1, 0), get(2, 0));
        assert_eq!((*first, *second), (1, 1));
        shared.linger(&first);
        drop((first, second));
        assert_eq!(*get(3, 0).await, 1);
        sleep(Duration::from_secs(11)).await;
        let held = get(4, 0).await;
        assert_eq!((*held, *get(5, 4).await), (4, 5));
    }
}
