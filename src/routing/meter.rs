//! Keeps one account's gauge current on demand, and on disk for other daemons and for the commands. Nothing polls.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    driver::{Launcher, LlmAdapter, Plan},
    dsh::{Code, Failure},
    process::{blocking, clean_up, private},
};

const ASK_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Meter {
    adapter: Arc<dyn LlmAdapter>,
    cache: Arc<Cache>,
    /// Held while the CLI is asked, so that callers share one call.
    asked: tokio::sync::Mutex<Option<Asked>>,
    _saver: AbortOnDropHandle<()>,
}

struct Asked {
    at: Instant,
    failure: Option<Failure>,
}

struct Cache {
    launcher: Arc<Launcher>,
    file: PathBuf,
    /// The stamp of the login that the gauge is about.
    login: Mutex<Option<String>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    login: String,
    plan: Plan,
}

impl Meter {
    pub(super) fn new(
        adapter: Arc<dyn LlmAdapter>,
        launcher: Arc<Launcher>,
        file: PathBuf,
    ) -> Self {
        let cache = Arc::new(Cache {
            launcher,
            file,
            login: Mutex::default(),
        });
        let saver = tokio::spawn(cache.clone().save_changes());
        Self {
            adapter,
            cache,
            asked: Default::default(),
            _saver: AbortOnDropHandle::new(saver),
        }
    }

    /// What is known, and why the CLI could not tell more. With `max_age`, the CLI is asked unless it has been since.
    pub async fn read(&self, max_age: Option<Duration>) -> (Plan, Option<Failure>) {
        let gauge = &self.cache.launcher.gauge;
        let is_new_login = self.cache.load().await;
        if is_new_login {
            self.asked.lock().await.take();
        }
        let Some(max_age) = max_age else {
            return (gauge.plan(), None);
        };
        let wanted = Instant::now();
        let mut asked = self.asked.lock().await;
        if asked
            .as_ref()
            .is_none_or(|asked| asked.at + max_age < wanted)
        {
            let failure = self.ask().await.err();
            *asked = Some(Asked {
                at: Instant::now(),
                failure,
            });
        }
        (
            gauge.plan(),
            asked.as_ref().and_then(|asked| asked.failure.clone()),
        )
    }

    async fn ask(&self) -> Result<(), Failure> {
        let late = |_| {
            let cause = format!("The CLI did not tell its usage within {ASK_TIMEOUT:?}");
            Failure::caused(Code::Timeout, cause, "Check the network.")
        };
        let reading = timeout(ASK_TIMEOUT, self.adapter.read_plan())
            .await
            .map_err(late)??;
        self.cache.launcher.gauge.record(reading);
        Ok(())
    }
}

impl Cache {
    /// Drops the figures of an earlier login, and takes over newer ones from the disk. Returns whether the login is new.
    async fn load(&self) -> bool {
        let file = self.file.clone();
        let look = self
            .launcher
            .with_files(move |files| (files.setup_stamp(), fs::read(file)));
        let (login, bytes) = look.await;
        let gauge = &self.launcher.gauge;
        let is_new = self
            .login
            .lock()
            .replace(login.clone())
            .is_some_and(|known| known != login);
        if is_new {
            gauge.replace(Plan::default());
        }
        if let Ok(stored) = serde_json::from_slice::<Stored>(&bytes.unwrap_or_default())
            && stored.login == login
            && stored.plan.changed_at > gauge.plan().changed_at
        {
            gauge.replace(stored.plan);
        }
        is_new
    }

    async fn save_changes(self: Arc<Self>) {
        loop {
            self.launcher.gauge.changed.notified().await;
            let (saved, done) = tokio::sync::oneshot::channel::<()>();
            let cache = self.clone();
            // A headless DSH exits right after a limit has ended its turn.
            clean_up(async move {
                cache.save().await;
                drop(saved);
            });
            let _ = done.await;
        }
    }

    async fn save(&self) {
        let login = self.launcher.with_files(|files| files.setup_stamp()).await;
        *self.login.lock() = Some(login.clone());
        let stored = Stored {
            login,
            plan: self.launcher.gauge.plan(),
        };
        let file = self.file.clone();
        let write = blocking(move || private::write(&file, &serde_json::to_vec(&stored)?));
        if let Err(error) = write.await {
            tracing::warn!(%error, "the plan's usage could not be cached");
        }
    }
}
