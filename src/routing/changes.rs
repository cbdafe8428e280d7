//! Tells the picker when a CLI is installed, upgraded, logged in or set up anew. DSH lists models only when it is told to.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::routes::Routes;
use crate::{
    driver::{Files, Launcher},
    process::{Watch, blocking},
};

/// An installer makes many changes in a row.
const SETTLE: Duration = Duration::from_millis(300);

/// Watches until it is dropped. It starts no CLI: that happens only if a picker asks again.
pub struct Changes {
    _task: AbortOnDropHandle<()>,
}

impl Changes {
    pub fn watch(routes: Arc<Routes>) -> Self {
        let task = tokio::spawn(announce_changes(routes));
        Self {
            _task: AbortOnDropHandle::new(task),
        }
    }
}

async fn announce_changes(routes: Arc<Routes>) {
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
