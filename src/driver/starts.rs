//! When a CLI may start: the first alone, and after repeated failures not at once.

use std::{
    fs::{File, TryLockError},
    path::PathBuf,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    dsh::{Code, Failure},
    process::private,
};

pub const START_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Starts may overlap for this long after one has succeeded. Later, the login may need refreshing again.
const LOGIN_FRESH: Duration = Duration::from_secs(60);
/// Another daemon that is stuck must not stop this one.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Starts {
    title: String,
    /// Locked by whichever daemon makes a first start.
    lock_file: PathBuf,
    first: tokio::sync::Mutex<()>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    last_success: Option<Instant>,
    failures: u32,
    /// Until then, this failure is given again without a new attempt.
    backoff: Option<(Instant, Failure)>,
}

impl Starts {
    pub fn new(title: &str, lock_file: PathBuf) -> Self {
        Self {
            title: title.into(),
            lock_file,
            first: Default::default(),
            record: Mutex::default(),
        }
    }

    /// Runs `start`, which spawns the CLI and waits until it is ready, within a time limit.
    ///
    /// A first start runs alone, also among daemons: two CLIs that refresh one login at once can log the user out.
    pub async fn run<T>(
        &self,
        start: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut alone = None;
        if !self.succeeded_lately() {
            let turn = self.first.lock().await;
            if !self.succeeded_lately() {
                alone = Some((turn, self.lock_among_daemons().await));
            }
        }
        if let Some((until, failure)) = &self.record.lock().backoff
            && Instant::now() < *until
        {
            return Err(failure.clone());
        }
        let outcome = timeout(START_TIMEOUT, start).await.unwrap_or_else(|_| {
            let cause = format!("{} did not start within {START_TIMEOUT:?}", self.title);
            Err(Failure::caused(
                Code::Timeout,
                cause,
                "Run `dsh-llmd doctor`.",
            ))
        });
        self.record.lock().note(outcome.as_ref().err());
        drop(alone);
        outcome
    }

    fn succeeded_lately(&self) -> bool {
        let last_success = self.record.lock().last_success;
        last_success.is_some_and(|at| at.elapsed() < LOGIN_FRESH)
    }

    async fn lock_among_daemons(&self) -> Option<File> {
        let file = private::append(&self.lock_file).ok()?;
        let locked = async {
            while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(LOCK_TIMEOUT, locked).await.ok()?;
        Some(file)
    }
}

impl Record {
    fn note(&mut self, failure: Option<&Failure>) {
        match failure {
            None => {
                *self = Self {
                    last_success: Some(Instant::now()),
                    ..Self::default()
                }
            }
            Some(failure)
                if matches!(
                    failure.code,
                    Code::Transport | Code::Timeout | Code::Protocol
                ) =>
            {
                self.failures += 1;
                let wait =
                    (Duration::from_millis(250) * (1 << self.failures.min(8))).min(MAX_BACKOFF);
                self.backoff =
                    (self.failures > 1).then(|| (Instant::now() + wait, failure.clone()));
            }
            // The user can put a login or a setting right at any moment, and will then try at once.
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    fn starts(root: &tempfile::TempDir) -> Starts {
        Starts::new("CLI", root.path().join("lock"))
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_start_runs_alone_also_among_daemons() {
        let root = tempfile::tempdir().unwrap();
        let ours = starts(&root);
        let theirs = starts(&root);
        let began = Instant::now();
        let start = async |starts: &Starts| {
            let slow = async {
                let second = began.elapsed().as_secs();
                sleep(Duration::from_secs(1)).await;
                Ok(second)
            };
            starts.run(slow).await.unwrap()
        };
        assert_eq!(
            tokio::join!(biased; start(&ours), start(&ours), start(&ours), start(&theirs)),
            (0, 1, 1, 1)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn repeated_failures_back_off_and_a_silent_start_times_out() {
        let root = tempfile::tempdir().unwrap();
        let starts = starts(&root);
        let attempts = AtomicU32::new(0);
        for _ in 0..100 {
            let crash = async {
                attempts.fetch_add(1, Relaxed);
                Err::<(), _>(Failure::new(Code::Transport, "crashed"))
            };
            assert_eq!(starts.run(crash).await.unwrap_err().message, "crashed");
            sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(attempts.load(Relaxed), 5);
        sleep(MAX_BACKOFF).await;
        assert_eq!(
            starts
                .run::<()>(std::future::pending())
                .await
                .unwrap_err()
                .code,
            Code::Timeout
        );
    }
}
