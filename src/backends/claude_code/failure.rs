//! Claude Code's failures. Each comes as a synthetic `assistant` frame, then a `result` that calls itself a success.

use std::time::Duration;

use super::frames::{Notice, Retry, TurnResult};
use crate::{
    driver::Report,
    dsh::{Code, Limit},
};

/// Without a Retry-After, the CLI's first wait is shorter than this, and says nothing about the vendor.
const OWN_BACKOFF: Duration = Duration::from_secs(1);

pub fn report(notice: Notice, result: TurnResult) -> Report {
    let status = result.api_error_status;
    let code = match (
        notice.api_error.as_deref(),
        result.terminal_reason.as_deref(),
    ) {
        (Some("request_too_large"), _) => Some(Code::RequestTooLarge),
        // With `blocking_limit`, the CLI has refused by itself because the window is nearly full.
        (_, Some("prompt_too_long" | "blocking_limit")) => Some(Code::ContextWindowExceeded),
        (Some("usage_limit_reached"), _) => Some(Code::Quota),
        (Some("long_context_credits_required"), _) => Some(Code::Provider),
        (Some("connection_failed"), _) => Some(Code::Transport),
        _ => certain(&notice.error, status),
    };
    let text = notice
        .message
        .content
        .into_iter()
        .filter_map(|block| block.text)
        .chain(result.result)
        .find(|text| !text.is_empty());
    let limit = notice
        .api_error_params
        .rate_limit_info
        .map_or_default(|limit| Limit {
            name: limit.rate_limit_type,
            resets_at: limit.resets_at,
        });
    Report {
        code,
        fallback: likely(&notice.error),
        status,
        limit: limit.into(),
        ..Report::new(text.unwrap_or_else(|| result.errors.join("; ")))
    }
}

/// A retry has the vendor's delay but not its words. `rate_limit` is the report of the attempt before.
pub fn retry_report(retry: &Retry, rate_limit: Report) -> Report {
    let delay = Duration::try_from_secs_f64(retry.retry_delay_ms.0 / 1000.0).ok();
    let delay = delay.filter(|&delay| delay >= OWN_BACKOFF);
    if retry.error_status == rate_limit.status {
        return Report {
            delay,
            ..rate_limit
        };
    }
    Report {
        code: certain(&retry.error, retry.error_status),
        fallback: likely(&retry.error).or(Some(Code::Transport)),
        status: retry.error_status,
        delay,
        ..Report::new(format!("The request failed ({})", retry.error))
    }
}

fn certain(kind: &str, status: Option<u64>) -> Option<Code> {
    match kind {
        "billing_error" => Some(Code::Quota),
        "model_not_found" => Some(Code::UnknownModel),
        "oauth_org_not_allowed" | "account_on_hold" | "verification_required" => {
            Some(Code::Provider)
        }
        // Logging in does not mend a 403, which is a block by region, proxy or policy.
        "authentication_failed" if status == Some(403) => Some(Code::Provider),
        "authentication_failed" | "cloud_credential_error" => Some(Code::MissingCredential),
        _ => None,
    }
}

/// A gateway's overflow or empty account can hide behind these kinds, so the text goes first.
fn likely(kind: &str) -> Option<Code> {
    match kind {
        "rate_limit" => Some(Code::RateLimit),
        "server_error" | "overloaded" => Some(Code::Server),
        _ => None,
    }
}
