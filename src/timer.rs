//! One-shot timers, so that an idle daemon never polls.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

/// How long to keep a process that nothing uses. It follows the config.
pub type IdleTime = tokio::sync::watch::Receiver<Duration>;

/// Dropping it cancels the action.
pub type Timer = AbortOnDropHandle<()>;

pub fn after(delay: Duration, action: impl FnOnce() + Send + 'static) -> Timer {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(delay).await;
        action();
    }))
}

/// The time of day, in Unix seconds.
pub fn unix_now() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
