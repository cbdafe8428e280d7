//! One account's model list: in memory, on disk, and refreshed in the background.

#[cfg(test)]
mod tests;

use std::{
    fs, io,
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

use crate::{
    driver::{DEFAULT_MODEL, Files, Launcher, Listing, LlmAdapter, Model, START_TIMEOUT},
    dsh::{Code, Failure},
    process::{blocking, private},
};

/// How long the picker waits for a first list. The fetch goes on, and its result is announced.
const PICKER_PATIENCE: Duration = Duration::from_secs(20);
/// A fetch may have to start the CLI first.
const FETCH_TIMEOUT: Duration = START_TIMEOUT.saturating_add(Duration::from_secs(20));
/// One look at the picker makes many calls. After a failure they share it, rather than each start the CLI.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What list is good enough for a look-up, from the least demanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Only what is in memory, or else the preset's.
    Cached,
    /// Any that has the model. If none does, the CLI is asked.
    Any,
    /// One from the CLI. The preset's counts only after the CLI has been asked.
    Live,
    /// The same, and under the login and the settings that the CLI has now.
    Current,
}

/// What the picker does while no list has ever been fetched.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    ForFirstList,
    /// It gets the preset's list, and is told when the CLI's has come.
    Never,
}

/// What a list depends on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Installation {
    /// The CLI's executable. Another one makes the list void.
    fingerprint: String,
    /// The CLI's login and settings. Others make the list stale.
    setup: String,
}

impl Installation {
    fn of(files: &Files) -> Result<Self, Failure> {
        let program = files.locate()?;
        Ok(Self {
            fingerprint: format!("{} {}", env!("CARGO_PKG_VERSION"), program.fingerprint),
            setup: files.setup_stamp(),
        })
    }
}

/// What the last fetch left. After a failure with no good list, that is the preset's list, due for another try.
#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    installation: Installation,
    fetched: SystemTime,
    listing: Arc<Listing>,
}

impl Stored {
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
    stored: Option<Stored>,
    /// The token is cancelled when the fetch is over.
    fetch: Option<(CancellationToken, AbortOnDropHandle<()>)>,
    failure: Option<(Instant, Failure)>,
    /// Whether the picker has been given the preset's list while the first fetch went on.
    owes_picker: bool,
}

impl Catalog {
    /// Signals `changed` when a refresh has changed the list.
    pub(super) fn new(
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

    /// The list for the picker. Waits for a fetch only if none has ever been tried.
    pub(super) async fn list(
        self: &Arc<Self>,
        ttl: Duration,
        wait: Wait,
    ) -> Result<Arc<Listing>, Failure> {
        let installation = self.load().await?;
        match self.stored() {
            Some(stored) if stored.is_fresh(ttl) && stored.installation == installation => {}
            Some(_) => drop(self.start_fetch(installation)),
            None if wait == Wait::Never => {
                self.start_fetch(installation);
                self.state.lock().owes_picker = true;
            }
            None => {
                let is_late = timeout(PICKER_PATIENCE, self.fetch(installation))
                    .await
                    .is_err();
                self.state.lock().owes_picker |= is_late;
            }
        }
        let listing = self.listing();
        match self.failure() {
            Some(failure) if listing.models.is_empty() => Err(failure),
            _ => Ok(listing),
        }
    }

    /// Answers from memory, else from disk, else from one fetch: the model may be newer than the cached list.
    pub(super) async fn find(
        self: &Arc<Self>,
        route: &str,
        id: &str,
        need: Need,
    ) -> Result<Option<Model>, Failure> {
        if need == Need::Cached {
            return Ok(self.pick(route, id, &self.listing()));
        }
        let setup = match need {
            Need::Current => Some(self.launcher.with_files(|files| files.setup_stamp()).await),
            _ => None,
        };
        // Asking again is worth a wait only if the user may have logged in since.
        let may_work = self
            .failure()
            .is_none_or(|failure| failure.code == Code::MissingCredential);
        let is_enough = |stored: &Stored| {
            let is_current = setup
                .as_ref()
                .is_none_or(|setup| *setup == stored.installation.setup);
            is_current && (stored.listing.live || need == Need::Any || !may_work)
        };
        let known = || self.pick(route, id, &self.stored().filter(is_enough)?.listing);
        if let Some(model) = known() {
            return Ok(Some(model));
        }
        let installation = self.load().await?;
        if let Some(model) = known() {
            return Ok(Some(model));
        }
        self.fetch(installation).await;
        match (self.pick(route, id, &self.listing()), self.failure()) {
            (None, Some(failure)) => Err(failure),
            (model, _) => Ok(model),
        }
    }

    /// Asks the CLI for its models now, whatever is cached.
    pub async fn refresh(self: &Arc<Self>) -> Result<(), Failure> {
        self.fetch(self.load().await?).await;
        self.failure().map_or(Ok(()), Err)
    }

    /// Refreshes the list in the background if it is older than `ttl`.
    pub fn keep_fresh(self: &Arc<Self>, ttl: Duration) {
        if let Some(stale) = self.stored().filter(|stored| !stored.is_fresh(ttl)) {
            self.start_fetch(stale.installation);
        }
    }

    /// The model that `id` means. Unless the CLI lists one of that name, `default` is its default model, or its first.
    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        if id != DEFAULT_MODEL || listing.find(route, id).is_some() {
            return self.adapter.pick(route, id, listing);
        }
        let default = listing.on(route).min_by_key(|model| !model.is_default)?;
        self.adapter.pick(route, &default.id, listing)
    }

    fn stored(&self) -> Option<Stored> {
        self.state.lock().stored.clone()
    }

    pub(super) fn listing(&self) -> Arc<Listing> {
        self.stored()
            .map_or_else(|| self.fallback.clone(), |stored| stored.listing)
    }

    /// Why the last fetch failed, if it did.
    fn failure(&self) -> Option<Failure> {
        let (_, failure) = self.state.lock().failure.clone()?;
        Some(failure)
    }

    /// Looks at the installation, and leaves in memory a list of that executable if there is one here or on disk.
    async fn load(&self) -> Result<Installation, Failure> {
        let now = self.launcher.with_files(Installation::of).await?;
        let is_valid = |stored: &Stored| stored.installation.fingerprint == now.fingerprint;
        if !self.stored().as_ref().is_some_and(is_valid) {
            let file = self.file.clone();
            let on_disk =
                blocking(move || serde_json::from_slice(&fs::read(file).ok()?).ok()).await;
            let stored = &mut self.state.lock().stored;
            *stored = stored.take().filter(is_valid).or(on_disk.filter(is_valid));
        }
        Ok(now)
    }

    /// Waits for a fetch, or for the one that is under way.
    async fn fetch(self: &Arc<Self>, installation: Installation) {
        if let Some(over) = self.start_fetch(installation) {
            over.cancelled().await;
        }
    }

    fn start_fetch(self: &Arc<Self>, installation: Installation) -> Option<CancellationToken> {
        let mut state = self.state.lock();
        let is_same = state
            .stored
            .as_ref()
            .map(|stored| stored.installation == installation);
        let failed_just_now = state
            .failure
            .as_ref()
            .is_some_and(|(at, _)| at.elapsed() < RETRY_PAUSE);
        if is_same == Some(true) && failed_just_now {
            return None;
        }
        let (over, _) = state.fetch.get_or_insert_with(|| {
            if is_same == Some(false) {
                self.adapter.renew();
            }
            let catalog = Arc::downgrade(self);
            let fetching = ask(self.adapter.clone(), self.launcher.clone(), installation);
            let over = CancellationToken::new();
            let guard = over.clone().drop_guard();
            let task = tokio::spawn(async move {
                let _over = guard;
                let (installation, outcome) = fetching.await;
                if let Some(catalog) = catalog.upgrade() {
                    catalog.store(installation, outcome).await;
                }
            });
            (over, AbortOnDropHandle::new(task))
        });
        Some(over.clone())
    }

    async fn store(&self, installation: Installation, outcome: Result<Vec<Model>, Failure>) {
        let old = self.stored().map(|stored| stored.listing);
        let (listing, fetched, failure) = match outcome {
            Ok(models) => (
                Arc::new(Listing { models, live: true }),
                SystemTime::now(),
                None,
            ),
            Err(failure) => {
                tracing::warn!(account = %self.launcher.account, code = ?failure.code, cause = failure.cause, "listing models failed");
                (
                    self.listing(),
                    SystemTime::UNIX_EPOCH,
                    Some((Instant::now(), failure)),
                )
            }
        };
        let is_changed = old.is_some_and(|old| old != listing);
        let stored = Stored {
            installation,
            fetched,
            listing,
        };
        if let Err(error) = self.write(&stored).await {
            tracing::warn!(%error, "the model list could not be cached");
        }
        let done = State {
            stored: Some(stored),
            failure,
            ..State::default()
        };
        let before = std::mem::replace(&mut *self.state.lock(), done);
        if is_changed || before.owes_picker {
            self.changed.notify_one();
        }
    }

    async fn write(&self, stored: &Stored) -> io::Result<()> {
        let json = serde_json::to_vec(stored)?;
        let file = self.file.clone();
        blocking(move || private::write(&file, &json)).await
    }
}

/// Asks again if the login or the settings change meanwhile, but only once: the CLI itself may be writing them.
async fn ask(
    adapter: Arc<dyn LlmAdapter>,
    launcher: Arc<Launcher>,
    before: Installation,
) -> (Installation, Result<Vec<Model>, Failure>) {
    let ask_once = async || {
        let outcome = timeout(FETCH_TIMEOUT, adapter.fetch_models())
            .await
            .unwrap_or_else(|_| {
                let cause = format!("The CLI did not list its models within {FETCH_TIMEOUT:?}");
                Err(Failure::caused(
                    Code::Timeout,
                    cause,
                    "Run `dsh-llmd doctor`.",
                ))
            });
        let after = launcher.with_files(Installation::of).await;
        (after.unwrap_or_else(|_| before.clone()), outcome)
    };
    let (after, outcome) = ask_once().await;
    if after == before {
        return (after, outcome);
    }
    adapter.renew();
    ask_once().await
}
