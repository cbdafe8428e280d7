//! Work that must not hold up the daemon's one thread.

use std::{future::pending, panic::resume_unwind, sync::LazyLock, time::Duration};

use tokio::{runtime::Handle, task::spawn_blocking, time::timeout};
use tokio_util::task::TaskTracker;

pub(super) static CLEANUP: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Runs `work` on another thread. It is for whatever touches the user's folders, any of which may be on a hung mount.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        // The daemon is exiting.
        Err(_) => pending().await,
    }
}

/// Runs clean-up work, typically from a `Drop`, that the daemon gives a moment to finish before it exits.
pub fn clean_up(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        CLEANUP.spawn_on(work, &runtime);
    }
}

/// Waits briefly for the work of [`clean_up`]. Process trees that are still there end with this process.
pub async fn settle() {
    CLEANUP.close();
    let _ = timeout(Duration::from_secs(1), CLEANUP.wait()).await;
}
