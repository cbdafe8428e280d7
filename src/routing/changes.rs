//! Tells the picker when a CLI is installed, upgraded, logged in or set up anew. DSH lists models only when it is told to.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use super::routes::Routes;
use crate::{
    driver::{Files, Launcher},
    process::{Watch, blocking},
};

/// An installer makes many changes in a row.
const SETTLE: Duration = Duration::from_millis(300);
/// One CLI on a hung mount must not keep the others from being listed.
const FIRST_LOOK_PATIENCE: Duration = Duration::from_secs(1);

/// Watches until it is dropped. It starts no CLI: that happens only if a picker asks again.
pub struct Changes {
    _task: AbortOnDropHandle<()>,
    /// Cancelled once it knows how things stand.
    looked: CancellationToken,
    deadline: Instant,
}

impl Changes {
    pub fn watch(routes: Arc<Routes>) -> Self {
        let looked = CancellationToken::new();
        let task = tokio::spawn(announce_changes(routes, looked.clone().drop_guard()));
        Self {
            _task: AbortOnDropHandle::new(task),
            looked,
            deadline: Instant::now() + FIRST_LOOK_PATIENCE,
        }
    }

    /// A list has to wait for this. A change between the list and the first look would never be announced.
    pub fn first_look(&self) -> impl Future<Output = ()> + use<> {
        timeout_at(self.deadline, self.looked.clone().cancelled_owned()).map(drop)
    }
}

async fn announce_changes(routes: Arc<Routes>, looking: DropGuard) {
    let mut launchers = Vec::new();
    for driver in routes
        .enabled_accounts()
        .flat_map(|account| account.driver())
    {
        if driver.adapter.configured_rows().await.is_none() {
            launchers.push(driver.launcher.clone());
        }
    }
    let mut known = of_each(&launchers, state).await;
    drop(looking);
    let touched = Arc::new(Notify::new());
    loop {
        let places = of_each(&launchers, |files| {
            [files.executable_places(), files.setup_files()].concat()
        })
        .await;
        let signal = touched.clone();
        let Ok(_watch) = blocking(move || Watch::new(places.concat(), signal)).await else {
            tracing::warn!(
                "no files can be watched, so a new CLI or login appears only when DSH's page is reloaded"
            );
            return;
        };
        // Only with the watch in place, so that no change falls between the two.
        let now = of_each(&launchers, state).await;
        if now != known {
            known = now;
            routes.models_changed().notify_one();
        }
        touched.notified().await;
        sleep(SETTLE).await;
    }
}

async fn of_each<T: Send + 'static>(launchers: &[Arc<Launcher>], look: fn(&Files) -> T) -> Vec<T> {
    let mut found = Vec::new();
    for launcher in launchers {
        found.push(launcher.with_files(look).await);
    }
    found
}

/// `None` while the CLI is not installed.
fn state(files: &Files) -> Option<String> {
    Some(files.locate().ok()?.fingerprint + &files.setup_stamp())
}
