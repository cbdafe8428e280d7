//! Qoder's failures, from its numeric codes, its error kinds and their text. Pure.

use std::time::Duration;

use serde_json::Value;

use crate::seam::{Code, Failure, Report, json::Lenient};

pub const TITLE: &str = "Qoder";
/// What the CLI gives any failure that has no code of its own.
const UNSPECIFIC: u64 = 500;

/// Words failures for one edition of the CLI.
#[derive(Clone)]
pub struct Reporter {
    /// The remedy for a missing login.
    pub login: String,
}

impl Reporter {
    pub fn say(&self, code: Code, text: &str) -> Failure {
        self.failure(Report::certain(code, text))
    }

    fn failure(&self, report: Report) -> Failure {
        report.into_failure(TITLE, &self.login)
    }

    /// An error response to a control request.
    pub fn refusal(&self, response: &Value) -> Failure {
        let text = response["error"].text();
        match response["code"].text() {
            "AUTH_REQUIRED" => self.say(Code::MissingCredential, text),
            "INVALID_WORKER_ARGS" | "METHOD_NOT_FOUND" => unsupported(&Failure::quote(text)),
            _ => self.failure(Report::new(text)),
        }
    }

    /// `notice` is the synthetic `assistant` frame or an `api_retry`, and `result` ends the turn. Either may be null.
    pub fn turn(&self, notice: &Value, result: &Value) -> Failure {
        let number = result["error_code"]
            .as_u64()
            .or(result["error_code"].text().parse().ok());
        let by_number = match number.unwrap_or_default() {
            105 => Some(Code::MissingCredential),
            110 | 112..=119 | 122 => Some(Code::Quota),
            80411 => Some(Code::ContextWindowExceeded),
            80412 => Some(Code::RequestTooLarge),
            10408 => Some(Code::Timeout),
            10500 => Some(Code::Server),
            10605 => Some(Code::RateLimit),
            // Refused content, an outdated client, and a custom model's key or plan: logging in mends none of them.
            406 | 430 | 100401 | 100403 => Some(Code::Provider),
            _ => (result["terminal_reason"] == "auth_required").then_some(Code::MissingCredential),
        };
        let errors =
            Some(result["errors"].strings().join("; ")).filter(|errors| !errors.is_empty());
        let text = errors
            .or(result["result"].non_empty())
            .or(notice["message"]["content"][0]["text"].non_empty());
        let text = text.unwrap_or_else(|| notice["error"].text().replace('_', " "));
        let status = notice["error_status"]
            .as_u64()
            .or(number.filter(|number| (400..600).contains(number)));
        let status = status.filter(|_| by_number.is_none() && number != Some(UNSPECIFIC));

        let kind = notice["error"].text();
        // An overflow or a used-up plan can hide behind any kind, so the text goes first.
        let by_kind = match kind {
            "authentication_failed" => Some(Code::MissingCredential),
            "billing_error" => Some(Code::Quota),
            "rate_limit" => Some(Code::RateLimit),
            "server_error" => Some(Code::Server),
            "invalid_request" | "max_output_tokens" => None,
            _ => (number == Some(UNSPECIFIC)).then_some(Code::Server),
        };
        let is_bad_request = kind == "invalid_request" && by_number.is_none();
        self.failure(Report {
            code: by_number,
            fallback: by_kind,
            status: status.or(is_bad_request.then_some(400)),
            delay: notice["retry_delay_ms"].as_u64().map(Duration::from_millis),
            ..Report::new(text)
        })
    }
}

/// For a CLI that has moved on from the protocol that we speak.
pub fn unsupported(why: &str) -> Failure {
    let remedy =
        "Update dsh-llmd, or install the version of Qoder that `dsh-llmd doctor` names as tested";
    Failure::new(
        Code::Unsupported,
        format!(
            "This version of Qoder is not supported: {}. {remedy}.",
            why.trim_end_matches('.')
        ),
    )
}
