//! Finding, starting and ending process trees, and bounded lines over their pipes. Knows no protocol.

mod child;
mod cmd_shim;
mod launcher;
mod lines;
mod locate;
pub mod mailbox;
mod preset;
pub mod private;
mod scratch;
mod shared;
mod spares;
mod stderr;
#[cfg(unix)]
pub mod supervisor;
#[cfg_attr(unix, path = "tree_unix.rs")]
#[cfg_attr(windows, path = "tree_windows.rs")]
mod tree;
mod watch;

use std::sync::LazyLock;

pub use child::{Input, Launch, Process};
pub use launcher::{Launcher, Variables};
pub use lines::{LineError, Lines};
pub use locate::{Program, Search};
pub use preset::Preset;
pub use scratch::Scratch;
pub use shared::{IdleTime, SharedProcess};
pub use spares::Spares;
use tokio_util::task::TaskTracker;
pub use watch::Watch;

static CLEANUP: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Runs clean-up work, typically from a `Drop`, that the daemon gives a moment to finish before it exits.
pub fn clean_up(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        CLEANUP.spawn_on(work, &runtime);
    }
}

/// Waits briefly for the work of [`clean_up`]. Process trees that are still there end with this process.
pub async fn settle() {
    CLEANUP.close();
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), CLEANUP.wait()).await;
}
