//! Qoder's failures, from its numeric codes, its error kinds and their text. Pure.

use std::time::Duration;

use super::frames::{Notice, TITLE, TurnResult};
use crate::{
    driver::Report,
    dsh::{Code, Failure},
    protocols::control::frames::Rejection,
};

/// What the CLI gives any failure that has no code of its own.
pub const UNSPECIFIC: u64 = 500;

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

    pub fn failure(&self, report: Report) -> Failure {
        report.into_failure(TITLE, &self.login)
    }

    pub fn rejected(&self, rejection: &Rejection) -> Failure {
        let text = rejection.message.as_str();
        match rejection.code.as_str() {
            "AUTH_REQUIRED" => self.say(Code::MissingCredential, text),
            "INVALID_WORKER_ARGS" | "METHOD_NOT_FOUND" => unsupported(&Failure::quote(text)),
            _ => self.failure(Report::new(text)),
        }
    }

    /// Either may be empty.
    pub fn turn(&self, notice: &Notice, result: &TurnResult) -> Failure {
        let number = result.number();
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
            _ => (result.terminal_reason.as_deref() == Some("auth_required"))
                .then_some(Code::MissingCredential),
        };
        let texts = [
            result.errors.join("; "),
            result.result.clone().unwrap_or_default(),
            notice.message.content.text(),
            notice.error.replace('_', " "),
        ];
        let text = texts.into_iter().find(|text| !text.is_empty());
        let status = notice
            .error_status
            .or(number.filter(|number| (400..600).contains(number)));
        let status = status.filter(|_| by_number.is_none() && number != Some(UNSPECIFIC));

        let kind = notice.error.as_str();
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
            delay: notice
                .retry_delay_ms
                .map(|millis| Duration::from_millis(millis.0 as u64)),
            ..Report::new(text.unwrap_or_default())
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
