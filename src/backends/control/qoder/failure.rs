//! Qoder's failures, from its numeric codes, its error kinds and their text. Pure.

use serde_json::Value;

use crate::seam::{Code, Failure, json::Lenient};

/// What the CLI gives any failure that has no code of its own.
const UNSPECIFIC: u64 = 500;

/// Words failures for one edition of the CLI.
#[derive(Clone)]
pub struct Reporter {
    /// The remedy for a missing login.
    pub login: String,
}

impl Reporter {
    pub fn say(&self, code: Option<Code>, status: Option<u64>, text: &str) -> Failure {
        Failure::reported("Qoder", code, status, text, &self.login)
    }

    /// An error response to a control request.
    pub fn refusal(&self, response: &Value) -> Failure {
        let text = response["error"].text();
        match response["code"].text() {
            "AUTH_REQUIRED" => self.say(Some(Code::MissingCredential), None, text),
            "INVALID_WORKER_ARGS" | "METHOD_NOT_FOUND" => unsupported(&Failure::quote(text)),
            _ => self.say(None, None, text),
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
            80412 => Some(Code::InvalidRequest),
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

        let failure = self.say(by_number, status, &text);
        let by_kind = match notice["error"].text() {
            "authentication_failed" => Code::MissingCredential,
            "billing_error" => Code::Quota,
            "rate_limit" => Code::RateLimit,
            "server_error" => Code::Server,
            "invalid_request" => Code::Provider,
            _ if number == Some(UNSPECIFIC) => Code::Server,
            _ => Code::Provider,
        };
        // The text goes first, since an overflow or a used-up plan can hide behind any kind.
        if by_number.is_none() && failure.code == Code::Provider {
            self.say(Some(by_kind), status, &text)
        } else {
            failure
        }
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
