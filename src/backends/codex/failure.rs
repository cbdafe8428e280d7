//! What Codex says about a failed turn, as a report. Pure.

use super::frames::{ErrorInfo, TurnError};
use crate::{
    driver::Report,
    dsh::{Code, Failure},
};

/// Codex puts this before whatever ends a stream, a vendor's error included.
const DISCONNECTED: &str = "stream disconnected before completion: ";
/// It says this of a 429 even when it has made no retry.
const RETRY_LIMIT: &str = "exceeded retry limit, last ";
/// How Codex's own words for a broken connection start.
const BROKEN: [&str; 8] = [
    "stream closed",
    "Transport error",
    "error sending request",
    "error decoding response body",
    "IO error",
    "WebSocket protocol error",
    "websocket closed",
    "failed to send websocket",
];
const FALLING_BACK: &str = "Falling back from WebSockets to HTTPS transport. ";

/// Codex reports the output limit as an error, told from others only by its text.
pub fn is_output_limit(error: &TurnError) -> bool {
    text(error, true).contains("reason: max_output_tokens")
}

/// The error in a warning that Codex has given up its WebSocket, and is asking again over HTTP.
pub fn websocket_error(warning: &str) -> Option<TurnError> {
    Some(TurnError {
        message: warning.strip_prefix(FALLING_BACK)?.into(),
        ..TurnError::default()
    })
}

pub fn report(error: &TurnError, will_retry: bool) -> Report {
    let whole = text(error, will_retry);
    let in_stream = whole.strip_prefix(DISCONNECTED);
    let text = in_stream
        .or(whole.strip_prefix(RETRY_LIMIT))
        .unwrap_or(&whole);
    let info = error.codex_error_info.as_ref();
    let (name, status) = info.map_or(("", None), ErrorInfo::name_and_status);
    let fallback = match name {
        _ if status.is_some() => None,
        _ if in_stream.is_some() => Some(Code::Server),
        "httpConnectionFailed"
        | "responseStreamConnectionFailed"
        | "responseStreamDisconnected" => Some(Code::Transport),
        _ => None,
    };
    // Codex passes on the body of a 400 as it is, and drops the status.
    let is_bad_request = name == "badRequest" || whole.starts_with('{');
    Report {
        code: code(name, text),
        fallback,
        status: status.or(is_bad_request.then_some(400)),
        ..Report::new(text)
    }
}

/// Fails unless `used` is the model that was asked for, or a dated snapshot of it. Either may have a gateway's prefix.
pub fn check_model(asked: &str, used: &str, why: &str) -> Result<(), Failure> {
    let bare = |id: &str| id.rsplit('/').next().unwrap_or(id).to_lowercase();
    let is_date = |suffix: &str| {
        let digits = suffix.replace('-', "");
        suffix.starts_with('-') && digits.len() == 8 && digits.bytes().all(|c| c.is_ascii_digit())
    };
    match bare(used).strip_prefix(&bare(asked)) {
        Some(suffix) if suffix.is_empty() || is_date(suffix) => Ok(()),
        _ => {
            let message = format!(
                "Codex would answer with {} in place of {asked} ({}), so the step was stopped. Pick that model or another.",
                Failure::quote(used),
                Failure::quote(why)
            );
            Err(Failure::new(Code::Provider, message))
        }
    }
}

/// The message of an announced retry is only its number.
fn text(error: &TurnError, will_retry: bool) -> String {
    match error.additional_details.as_deref() {
        None | Some("") => error.message.clone(),
        Some(details) if will_retry => details.into(),
        Some(details) => format!("{} ({details})", error.message),
    }
}

/// What Codex's name for an error, or its own words, say for certain.
fn code(name: &str, text: &str) -> Option<Code> {
    Some(match name {
        "contextWindowExceeded" => Code::ContextWindowExceeded,
        "usageLimitExceeded" | "sessionBudgetExceeded" => Code::Quota,
        _ if name.ends_with("SpendLimitExceeded") => Code::Quota,
        "rateLimitExceeded" => Code::RateLimit,
        "serverOverloaded"
        | "internalServerError"
        | "flexUnavailable"
        | "policyCapacityUnavailable" => Code::Server,
        "unauthorized" => Code::MissingCredential,
        "modelNotFound" => Code::UnknownModel,
        "cyberPolicy" | "bioPolicy" | "misalignmentPolicyViolation" | "inferenceHookDenied" => {
            Code::Provider
        }
        _ if text.starts_with("Missing environment variable") => Code::MissingCredential,
        _ if BROKEN.iter().any(|words| text.starts_with(words)) => Code::Transport,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing;

    fn failure(error: Value) -> Option<Failure> {
        let error = serde_json::from_value(error).ok()?;
        Some(report(&error, true).into_failure("Codex", "Log in."))
    }

    fn plain(info: &str, message: &str) -> Value {
        json!({"message": message, "codexErrorInfo": info})
    }

    fn in_stream(message: &str) -> Value {
        plain("other", &format!("{DISCONNECTED}{message}"))
    }

    fn retry(status: Option<u16>, details: &str) -> Value {
        let info = json!({"responseStreamDisconnected": {"httpStatusCode": status}});
        json!({"message": "Reconnecting... 2/5", "codexErrorInfo": info, "additionalDetails": details})
    }

    fn cases() -> Vec<(Value, Code)> {
        let filtered = "Incomplete response returned, reason: content_filter";
        let no_key = "Missing environment variable: `MY_KEY`.";
        vec![
            (retry(Some(401), "Unauthorized"), Code::MissingCredential),
            (retry(Some(502), "unexpected status 502"), Code::Server),
            (retry(None, "something new"), Code::Transport),
            (retry(None, "Rate limit reached"), Code::RateLimit),
            (retry(None, filtered), Code::Provider),
            (in_stream(filtered), Code::Provider),
            (in_stream("Rate limit reached"), Code::RateLimit),
            (in_stream("An error occurred"), Code::Server),
            (in_stream("IO error: broken pipe"), Code::Transport),
            (plain("projectSpendLimitExceeded", "No more"), Code::Quota),
            (plain("cyberPolicy", "This connection…"), Code::Provider),
            (plain("other", no_key), Code::MissingCredential),
            (plain("other", r#"{"detail":"timeout"}"#), Code::Provider),
            (
                json!({"message": "", "codexErrorInfo": {"novel": 1}}),
                Code::Provider,
            ),
        ]
    }

    #[test]
    fn errors_map_to_codes() {
        for (error, code) in cases() {
            assert_eq!(failure(error.clone()).unwrap().code, code, "{error}");
        }
    }

    #[test]
    fn only_the_same_model_or_its_snapshot_passes() {
        for (asked, used, passes) in [
            ("gpt-6", "GPT-6", true),
            ("openai/gpt-6", "gpt-6-2026-12-01", true),
            ("gpt-6", "gpt-6-mini", false),
            ("gpt-6", "gpt-6.1", false),
            ("gpt-6", "gpt-6-1", false),
            ("gpt-6-sol", "gpt-6", false),
        ] {
            assert_eq!(check_model(asked, used, "").is_ok(), passes, "{used}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_mangled_error_is_retried_only_for_a_sign_that_it_may_pass(errors in testing::mangled(cases().into_iter().map(|(error, _)| error).collect())) {
            for error in errors {
                let text = error.to_string();
                let Some(failure) = failure(error) else { continue };
                let may_pass = ["responseStreamDisconnected", "connection", DISCONNECTED, "Rate limit", "status 502", "timeout"];
                let has_sign = may_pass.iter().any(|sign| text.contains(sign));
                prop_assert!(has_sign || !Code::RETRIED.contains(&failure.code), "{}", text);
                prop_assert!(!text.contains("cyberPolicy") || failure.code == Code::Provider);
            }
        }
    }
}
