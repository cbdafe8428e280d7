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

/// A time in RFC 3339's form and in UTC, in Unix seconds.
pub fn unix_time(text: &str) -> Option<u64> {
    let time = humantime::parse_rfc3339(text).ok()?;
    Some(time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs())
}
