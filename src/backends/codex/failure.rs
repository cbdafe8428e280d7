//! Codex's `TurnError` as a failure.

use serde_json::Value;

use crate::{
    process::Launcher,
    seam::{Code, Failure, json::Lenient},
};

/// Codex reports the output limit as an error, told from others only by its text.
pub fn is_output_limit(error: &Value) -> bool {
    text(error, true).contains("reason: max_output_tokens")
}

/// Reasoning is encrypted for one account or provider, and the user may have changed either since.
pub fn is_foreign_reasoning(error: &Value) -> bool {
    let text = text(error, true).to_lowercase();
    text.contains("invalid_encrypted_content") || text.contains("encrypted content")
}

pub fn read(launcher: &Launcher, error: &Value, will_retry: bool) -> Failure {
    let text = text(error, will_retry);
    let (code, status) = classify(&error["codexErrorInfo"], &text);
    launcher.reported(code, status, &text)
}

/// The message of an announced retry is only its number.
fn text(error: &Value, will_retry: bool) -> String {
    let (message, details) = (error["message"].text(), error["additionalDetails"].text());
    match details {
        "" => message.into(),
        _ if will_retry => details.into(),
        _ => format!("{message} ({details})"),
    }
}

/// `info` is a name, or an object with a name as its only key.
fn classify(info: &Value, text: &str) -> (Option<Code>, Option<u64>) {
    let (name, status) = match info.as_object().and_then(|info| info.iter().next()) {
        Some((name, fields)) => (name.as_str(), fields["httpStatusCode"].as_u64()),
        None => (info.text(), None),
    };
    let code = match (name, status) {
        ("contextWindowExceeded", _) => Code::ContextWindowExceeded,
        ("usageLimitExceeded" | "sessionBudgetExceeded", _) => Code::Quota,
        _ if name.ends_with("SpendLimitExceeded") => Code::Quota,
        ("rateLimitExceeded", _) => Code::RateLimit,
        (
            "serverOverloaded"
            | "internalServerError"
            | "flexUnavailable"
            | "policyCapacityUnavailable",
            _,
        ) => Code::Server,
        ("unauthorized", _) => Code::MissingCredential,
        ("modelNotFound", _) => Code::UnknownModel,
        (
            "cyberPolicy" | "bioPolicy" | "misalignmentPolicyViolation" | "inferenceHookDenied",
            _,
        ) => Code::Provider,
        (_, Some(401 | 429)) => return (None, status),
        // A proxy may refuse the upgrade with any status. The next attempt goes over HTTP.
        _ if text.contains("url: ws") => Code::Transport,
        (
            "httpConnectionFailed"
            | "responseStreamConnectionFailed"
            | "responseStreamDisconnected",
            None,
        ) => Code::Transport,
        _ if text.starts_with("Missing environment variable") => Code::MissingCredential,
        _ => return (None, status),
    };
    (Some(code), status)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing;

    fn failure(error: &Value) -> Failure {
        let text = text(error, true);
        let (code, status) = classify(&error["codexErrorInfo"], &text);
        Failure::reported("Codex", code, status, &text, "Log in.")
    }

    fn cases() -> Vec<(Value, Code)> {
        let plain = |info: &str, message: &str| json!({"message": message, "codexErrorInfo": info});
        let retry = |status: Option<u16>, details: &str| {
            let info = json!({"responseStreamDisconnected": {"httpStatusCode": status}});
            json!({"message": "Reconnecting... 2/5", "codexErrorInfo": info, "additionalDetails": details})
        };
        vec![
            (
                retry(
                    Some(403),
                    "unexpected status 403 Forbidden, url: wss://host/v1/responses",
                ),
                Code::Transport,
            ),
            (
                retry(
                    Some(401),
                    "unexpected status 401 Unauthorized, url: wss://host/v1/responses",
                ),
                Code::MissingCredential,
            ),
            (
                retry(
                    Some(502),
                    "unexpected status 502, url: https://host/v1/responses",
                ),
                Code::Server,
            ),
            (retry(None, "IO error"), Code::Transport),
            (plain("projectSpendLimitExceeded", "No more"), Code::Quota),
            (
                plain("cyberPolicy", "This connection was flagged"),
                Code::Provider,
            ),
            (
                plain("other", "Missing environment variable: `MY_KEY`."),
                Code::MissingCredential,
            ),
            (
                plain("other", "stream disconnected before completion"),
                Code::Transport,
            ),
            (Value::Null, Code::Provider),
        ]
    }

    #[test]
    fn errors_map_to_codes() {
        for (error, code) in cases() {
            assert_eq!(failure(&error).code, code, "{error}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn any_error_gives_a_message(errors in testing::mangled(cases().into_iter().map(|(error, _)| error).collect())) {
            prop_assert!(errors.iter().all(|error| failure(error).message.starts_with("Codex: ") && !is_output_limit(error)));
        }
    }
}
