//! What a failure becomes at a vendor's limit: one that DSH waits out, or one that ends the turn.

use std::time::Duration;

use tokio::time::timeout;

use crate::{
    dsh::{Code, Failure, Limit},
    routing::Driver,
};

/// A delay this short is waited out whatever the config says.
const MOMENT: Duration = Duration::from_secs(10);
/// Added to the time of a reset, which is rounded, and on the vendor's clock.
const MARGIN: Duration = Duration::from_secs(2);
/// How far ahead of the vendor's our clock may be.
const SKEW_SECONDS: u64 = 60;
const ASK_TIMEOUT: Duration = Duration::from_secs(5);

/// Completes a used-up plan's failure from the account's gauge, and notes it there.
pub async fn explain(mut failure: Failure, driver: &Driver, model: &str) -> Failure {
    let gauge = &driver.launcher.gauge;
    let lacks_time = failure
        .limit
        .as_ref()
        .is_none_or(|limit| limit.resets_at.is_none());
    if lacks_time && gauge.plan().limit_for(model).is_none() {
        let _ = timeout(ASK_TIMEOUT, driver.meter.read(Some(MOMENT))).await;
    }
    failure = failure.with_limit(gauge.plan().limit_for(model).unwrap_or_default());
    gauge.reached(*failure.limit.clone().unwrap_or_default(), model);
    failure
}

/// `patience` is how long the user lets a turn wait, and `now` is in Unix seconds.
pub fn wait_or_end(mut failure: Failure, patience: Duration, now: u64) -> Failure {
    if failure.code == Code::Quota {
        let resets_at = failure.limit.as_ref().and_then(|limit| limit.resets_at);
        let left = resets_at
            .filter(|at| at + SKEW_SECONDS > now)
            .map(|at| Duration::from_secs(at.saturating_sub(now)));
        let Some(left) = left.filter(|left| !patience.is_zero() && *left <= patience) else {
            return failure;
        };
        failure.code = Code::RateLimit;
        let overdue = if left.is_zero() {
            MOMENT
        } else {
            Duration::ZERO
        };
        return failure.retry_after(Some(left + MARGIN + overdue));
    }
    let is_too_long = |millis: &mut u64| Duration::from_millis(*millis) > patience.max(MOMENT);
    let Some(millis) = failure.provider_retry_after_ms.take_if(is_too_long) else {
        return failure;
    };
    if failure.code != Code::RateLimit {
        return Failure {
            code: Code::Provider,
            ..failure
        };
    }
    failure.code = Code::Quota;
    failure.with_limit(Limit {
        name: None,
        resets_at: Some(now + millis.div_ceil(1000)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1000;

    fn quota(resets_at: Option<u64>) -> Failure {
        Failure::new(Code::Quota, "").with_limit(Limit {
            name: None,
            resets_at,
        })
    }

    fn delayed(code: Code, seconds: u64) -> Failure {
        Failure::new(code, "").retry_after(Some(Duration::from_secs(seconds)))
    }

    #[test]
    fn only_what_lifts_within_the_users_patience_is_waited_for() {
        for (failure, minutes, code, wait) in [
            (quota(Some(NOW + 20)), 5, Code::RateLimit, Some(22)),
            (quota(Some(NOW + 301)), 5, Code::Quota, None),
            (quota(Some(NOW + 7200)), 180, Code::RateLimit, Some(7202)),
            (quota(Some(NOW + 20)), 0, Code::Quota, None),
            (quota(Some(NOW - 5)), 5, Code::RateLimit, Some(12)),
            (quota(Some(NOW - 500)), 5, Code::Quota, None),
            (quota(None), 180, Code::Quota, None),
            (delayed(Code::RateLimit, 2), 0, Code::RateLimit, Some(2)),
            (delayed(Code::RateLimit, 100), 1, Code::Quota, None),
            (delayed(Code::Server, 100), 5, Code::Server, Some(100)),
            (delayed(Code::Server, 3600), 5, Code::Provider, None),
        ] {
            let got = wait_or_end(failure.clone(), Duration::from_mins(minutes), NOW);
            let seconds = got.provider_retry_after_ms.map(|millis| millis / 1000);
            assert_eq!(
                (got.code, seconds),
                (code, wait),
                "{failure:?} with {minutes} minutes"
            );
        }
    }
}
