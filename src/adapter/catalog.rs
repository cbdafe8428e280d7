//! One backend's model list: in memory, on disk, and refreshed in the background.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::LlmAdapter;
use crate::{
    process::{Launcher, private},
    seam::{Code, Failure, Model},
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
/// One look at the picker makes many calls. After a failure they share it, rather than each start the CLI.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub models: Vec<Model>,
    /// Whether the CLI gave these, rather than the preset.
    pub live: bool,
}

impl Listing {
    pub fn find(&self, route: &str, id: &str) -> Option<&Model> {
        self.models
            .iter()
            .find(|model| model.route == route && model.id == id)
    }
}

/// What the last fetch left. After a failure with no good list, that is the preset's list, due for another try.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// The CLI's executable. Another one makes the list void.
    fingerprint: String,
    /// The CLI's login and settings. Others make the list stale.
    setup: String,
    fetched: SystemTime,
    listing: Arc<Listing>,
}

impl Entry {
    fn is_fresh(&self, ttl: Duration) -> bool {
        self.listing.live && self.fetched.elapsed().is_ok_and(|age| age < ttl)
    }
}

pub struct Catalog {
    adapter: Arc<dyn LlmAdapter>,
    launcher: Arc<Launcher>,
    fallback: Arc<Listing>,
    file: PathBuf,
    changed: Arc<Notify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entry: Option<Entry>,
    /// The token is cancelled when the fetch is over.
    fetch: Option<(CancellationToken, AbortOnDropHandle<()>)>,
    failure: Option<(Instant, Failure)>,
}

impl Catalog {
    /// Signals `changed` when a refresh has changed the list.
    pub fn new(
        adapter: Arc<dyn LlmAdapter>,
        launcher: Arc<Launcher>,
        file: PathBuf,
        changed: Arc<Notify>,
    ) -> Arc<Self> {
        let fallback = Arc::new(Listing {
            models: launcher.preset.models.clone(),
            live: false,
        });
        Arc::new(Self {
            adapter,
            launcher,
            fallback,
            file,
            changed,
            state: Mutex::default(),
        })
    }

    /// The list in memory, however old.
    pub fn known(&self) -> Option<Arc<Listing>> {
        self.state
            .lock()
            .entry
            .as_ref()
            .map(|entry| entry.listing.clone())
    }

    /// Refreshes the list in the background if it is older than `ttl`, or than the CLI's login or settings.
    pub fn keep_fresh(self: &Arc<Self>, ttl: Duration) {
        let setup = self.launcher.setup_stamp();
        let state = self.state.lock();
        let stale = state
            .entry
            .as_ref()
            .filter(|entry| !entry.is_fresh(ttl) || entry.setup != setup);
        if let Some(fingerprint) = stale.map(|entry| entry.fingerprint.clone()) {
            drop(state);
            self.refresh(&fingerprint);
        }
    }

    /// Why the last fetch failed, if it did.
    pub fn failure(&self) -> Option<Failure> {
        self.state
            .lock()
            .failure
            .as_ref()
            .map(|(_, failure)| failure.clone())
    }

    /// The list of the CLI with this fingerprint. Waits for a fetch only if none has ever been tried.
    pub async fn get(self: &Arc<Self>, fingerprint: &str, ttl: Duration) -> Arc<Listing> {
        match self.load(fingerprint) {
            Some(listing) => {
                self.keep_fresh(ttl);
                listing
            }
            None => self.fetch(fingerprint).await,
        }
    }

    /// The list after a fetch, or after the one that is under way.
    pub async fn fetch(self: &Arc<Self>, fingerprint: &str) -> Arc<Listing> {
        if let Some(over) = self.refresh(fingerprint) {
            over.cancelled().await;
        }
        self.known().unwrap_or_else(|| self.fallback.clone())
    }

    /// The list from memory or disk.
    pub fn load(&self, fingerprint: &str) -> Option<Arc<Listing>> {
        let mut state = self.state.lock();
        let current = |entry: &Entry| entry.fingerprint == fingerprint;
        let on_disk = || {
            serde_json::from_slice(&std::fs::read(&self.file).ok()?)
                .ok()
                .filter(current)
        };
        state.entry = state.entry.take().filter(current).or_else(on_disk);
        state.entry.as_ref().map(|entry| entry.listing.clone())
    }

    fn refresh(self: &Arc<Self>, fingerprint: &str) -> Option<CancellationToken> {
        let mut state = self.state.lock();
        let is_new_setup = state
            .entry
            .as_ref()
            .is_some_and(|entry| entry.setup != self.launcher.setup_stamp());
        let failed_just_now = state
            .failure
            .as_ref()
            .is_some_and(|(at, _)| at.elapsed() < RETRY_PAUSE);
        if state.entry.is_some() && failed_just_now && !is_new_setup {
            return None;
        }
        let (over, _) = state.fetch.get_or_insert_with(|| {
            if is_new_setup {
                self.adapter.renew();
            }
            let catalog = Arc::downgrade(self);
            let fetching = ask(self.adapter.clone(), self.launcher.clone());
            let fingerprint = fingerprint.to_owned();
            let over = CancellationToken::new();
            let guard = over.clone().drop_guard();
            let task = tokio::spawn(async move {
                let _over = guard;
                let outcome = fetching.await;
                catalog
                    .upgrade()
                    .inspect(|catalog| catalog.store(fingerprint, outcome));
            });
            (over, AbortOnDropHandle::new(task))
        });
        Some(over.clone())
    }

    fn store(&self, fingerprint: String, outcome: Result<Vec<Model>, Failure>) {
        let setup = self.launcher.setup_stamp();
        let mut state = self.state.lock();
        state.fetch = None;
        state.failure = outcome
            .as_ref()
            .err()
            .map(|failure| (Instant::now(), failure.clone()));
        let listing = match outcome {
            Ok(models) => Arc::new(Listing { models, live: true }),
            Err(failure) => {
                tracing::warn!(catalog = ?self.file.file_stem().unwrap_or_default(), code = ?failure.code, "listing models failed");
                if let Some(entry) = &mut state.entry {
                    entry.setup = setup;
                    entry.fetched = SystemTime::UNIX_EPOCH;
                    return;
                }
                self.fallback.clone()
            }
        };
        let changed = state
            .entry
            .as_ref()
            .is_some_and(|old| old.listing != listing);
        let entry = state.entry.insert(Entry {
            fingerprint,
            setup,
            fetched: SystemTime::now(),
            listing,
        });
        if let Err(error) = serde_json::to_vec(entry)
            .map_err(Into::into)
            .and_then(|json| private::write(&self.file, &json))
        {
            tracing::warn!(%error, "the model list could not be cached");
        }
        drop(state);
        if changed {
            self.changed.notify_one();
        }
    }
}

/// Asks again if the login or the settings change meanwhile, but only once: the CLI itself may be writing them.
async fn ask(adapter: Arc<dyn LlmAdapter>, launcher: Arc<Launcher>) -> Result<Vec<Model>, Failure> {
    let ask_once = async || {
        let too_slow = "The CLI did not list its models within 20 s. Run `dsh-llmd doctor`.";
        timeout(FETCH_TIMEOUT, adapter.fetch_models())
            .await
            .unwrap_or_else(|_| Err(Failure::new(Code::Timeout, too_slow)))
    };
    let setup = launcher.setup_stamp();
    let outcome = ask_once().await;
    if launcher.setup_stamp() == setup {
        return outcome;
    }
    adapter.renew();
    ask_once().await
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;
    use crate::{
        adapter::{Diagnosis, Session, Step},
        testing,
    };

    /// Lists one model, named by the number of the fetch, after `delay` seconds.
    #[derive(Default)]
    struct Cli {
        fetches: AtomicU32,
        delay: AtomicU32,
    }

    #[async_trait::async_trait]
    impl LlmAdapter for Cli {
        async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
            let id = (self.fetches.fetch_add(1, Relaxed) + 1).to_string();
            tokio::time::sleep(Duration::from_secs(self.delay.load(Relaxed).into())).await;
            Ok(vec![Model {
                id,
                ..Model::default()
            }])
        }

        async fn open(&self, _: &Step) -> Result<Box<dyn Session>, Failure> {
            unreachable!()
        }

        async fn diagnose(&self) -> Result<Diagnosis, Failure> {
            unreachable!()
        }
    }

    fn catalog(cli: &Arc<Cli>, dir: &tempfile::TempDir) -> Arc<Catalog> {
        let setup = format!(
            "[{{ variable = 'UNSET', default = {:?}, files = ['login'] }}]",
            dir.path()
        );
        let launcher = testing::launcher(
            &format!("models = [{{ id = 'preset' }}]\nsetup = {setup}"),
            dir.path(),
        );
        Catalog::new(
            cli.clone(),
            Arc::new(launcher),
            dir.path().join("models.json"),
            Arc::default(),
        )
    }

    async fn id(catalog: &Arc<Catalog>, fingerprint: &str) -> String {
        catalog
            .get(fingerprint, Duration::from_mins(5))
            .await
            .models[0]
            .id
            .clone()
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_login_the_old_list_is_served_until_the_new_one_is_announced() {
        let (cli, dir) = (Arc::new(Cli::default()), tempfile::tempdir().unwrap());
        let catalog = catalog(&cli, &dir);
        assert_eq!(id(&catalog, "v").await, "1");
        std::fs::write(dir.path().join("login"), "").unwrap();
        assert_eq!(id(&catalog, "v").await, "1");
        catalog.changed.notified().await;
        assert_eq!(
            (id(&catalog, "v").await, cli.fetches.load(Relaxed)),
            ("2".into(), 2)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn one_fetch_serves_all_callers_and_later_daemons_until_an_upgrade() {
        let (cli, dir) = (Arc::new(Cli::default()), tempfile::tempdir().unwrap());
        let first = catalog(&cli, &dir);
        assert_eq!(
            tokio::join!(id(&first, "v1"), id(&first, "v1")),
            ("1".into(), "1".into())
        );
        let restarted = catalog(&cli, &dir);
        assert_eq!(
            (id(&restarted, "v1").await, cli.fetches.load(Relaxed)),
            ("1".into(), 1)
        );
        assert_eq!(id(&restarted, "v2").await, "2");
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_gives_the_preset_or_the_last_good_list_and_is_tried_again() {
        let (cli, dir) = (
            Arc::new(Cli {
                delay: 99.into(),
                ..Cli::default()
            }),
            tempfile::tempdir().unwrap(),
        );
        let catalog = catalog(&cli, &dir);
        assert_eq!(id(&catalog, "v").await, "preset");
        assert_eq!(catalog.failure().unwrap().code, Code::Timeout);

        cli.delay.store(1, Relaxed);
        tokio::time::sleep(RETRY_PAUSE).await;
        assert_eq!(
            id(&catalog, "v").await,
            "preset",
            "the second look does not wait"
        );
        assert_eq!(catalog.fetch("v").await.models[0].id, "2");

        cli.delay.store(99, Relaxed);
        assert_eq!(catalog.fetch("v").await.models[0].id, "2");
    }
}
