//! Tells the picker when a CLI is installed, upgraded, logged in or set up anew. DSH lists models only when it is told to.

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::{sync::Notify, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Routes;
use crate::process::{Launcher, Watch};

/// An installer makes many changes in a row.
const SETTLE: Duration = Duration::from_millis(300);

/// Watches until it is dropped. It starts no CLI: that happens only if a picker asks again.
pub struct Changes {
    _task: AbortOnDropHandle<()>,
}

impl Changes {
    pub fn watch(routes: &Routes) -> Self {
        let drivers = routes
            .backends()
            .filter_map(|backend| routes.driver(backend.routes[0].id).ok());
        let clis = drivers.filter(|driver| driver.adapter.configured_models().is_none());
        let launchers: Vec<_> = clis.map(|driver| driver.launcher.clone()).collect();
        let known = state(&launchers);
        let task = tokio::spawn(announce_changes(
            launchers,
            known,
            routes.models_changed().clone(),
        ));
        Self {
            _task: AbortOnDropHandle::new(task),
        }
    }
}

async fn announce_changes(
    launchers: Vec<Arc<Launcher>>,
    mut known: Vec<String>,
    models_changed: Arc<Notify>,
) {
    let touched = Arc::new(Notify::new());
    loop {
        let Ok(_watch) = Watch::new(files(&launchers), touched.clone()) else {
            tracing::warn!(
                "no files can be watched, so a new CLI or login appears only when DSH's page is reloaded"
            );
            return;
        };
        // Only with the watch in place, so that no change falls between the two.
        let now = state(&launchers);
        if now != known {
            known = now;
            models_changed.notify_one();
        }
        touched.notified().await;
        sleep(SETTLE).await;
    }
}

fn files(launchers: &[Arc<Launcher>]) -> Vec<PathBuf> {
    launchers
        .iter()
        .flat_map(|launcher| [launcher.executable_places(), launcher.setup_files()].concat())
        .collect()
}

fn state(launchers: &[Arc<Launcher>]) -> Vec<String> {
    let of_installed =
        |launcher: &Launcher| Some(launcher.locate().ok()?.fingerprint() + &launcher.setup_stamp());
    launchers
        .iter()
        .map(|launcher| of_installed(launcher).unwrap_or_default())
        .collect()
}
