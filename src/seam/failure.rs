//! Failures, in the codes that DSH routes on.

use std::{sync::LazyLock, time::Duration};

use regex_lite::Regex;
use serde::Serialize;

use super::classify;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Code {
    /// DSH compacts the conversation and tries once more.
    ContextWindowExceeded,
    /// DSH leaves out the oldest `offloadImages` images and tries again.
    ImageOffloadRequired,
    /// Too many bytes, which says nothing about tokens.
    RequestTooLarge,
    /// Also for a rejected login: under `AUTH`, DSH's web UI replaces the message and with it the remedy.
    MissingCredential,
    Quota,
    RateLimit,
    Server,
    Transport,
    Timeout,
    EmptyResponse,
    Aborted,
    UnknownModel,
    Unsupported,
    InvalidRequest,
    InvalidConfig,
    CliNotFound,
    /// A CLI broke its protocol.
    Protocol,
    /// The vendor refused, for a reason that no other code covers.
    Provider,
}

impl Code {
    /// What our retry policy asks DSH to send again.
    pub const RETRIED: [Self; 5] = [
        Self::EmptyResponse,
        Self::RateLimit,
        Self::Server,
        Self::Timeout,
        Self::Transport,
    ];

    fn remedy(self) -> &'static str {
        match self {
            Self::ContextWindowExceeded => {
                "Compact the conversation or pick a model with a larger window."
            }
            Self::RequestTooLarge => {
                "The request has too many bytes for this server. Raise its limit, or pick another model."
            }
            Self::Quota => "Wait for the limit to reset, add credit, or pick another model.",
            Self::RateLimit | Self::Server | Self::Timeout => "Try again in a moment.",
            Self::Transport => "Check the network and try again.",
            Self::UnknownModel => "Pick one from `dsh-llmd models`.",
            _ => "Change the request or pick another model.",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    /// Names the cause and the remedy. It may quote a CLI, so it is shown but never logged.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_retry_after_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offload_images: Option<usize>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            status: None,
            provider_retry_after_ms: None,
            offload_images: None,
        }
    }

    /// A failure that a CLI reported. `code` is what its structured fields say; failing that, the HTTP status and the
    /// text decide. `login` is the remedy for a missing or rejected credential.
    pub fn reported(
        cli: &str,
        code: Option<Code>,
        status: Option<u64>,
        text: &str,
        login: &str,
    ) -> Self {
        let status = status
            .filter(|status| (100..600).contains(status))
            .map(|status| status as u16);
        let code = match code {
            // CLIs report a request with too many bytes as an overflow, since they would compact for either.
            Some(Code::ContextWindowExceeded)
                if classify::code(status, text) == Code::RequestTooLarge =>
            {
                Code::RequestTooLarge
            }
            Some(code) => code,
            None => classify::code(status, text),
        };
        let remedy = if code == Code::MissingCredential {
            login
        } else {
            code.remedy()
        };
        // That advice is for the CLI's own prompt. In DSH, `/login` would be text.
        let quote = Self::quote(text).replace(" · Please run /login", "");
        let cause = if quote.is_empty() {
            "failed without a reason"
        } else {
            quote.trim_end_matches('.')
        };
        let failure = Self {
            status,
            ..Self::new(code, format!("{cli}: {cause}. {remedy}"))
        };
        failure.retry_after(classify::delay(text).filter(|_| Code::RETRIED.contains(&code)))
    }

    pub fn retry_after(mut self, delay: Option<Duration>) -> Self {
        // DSH takes only a positive delay.
        let millis = delay
            .and_then(|delay| u64::try_from(delay.as_millis()).ok())
            .filter(|&millis| millis > 0);
        self.provider_retry_after_ms = millis.or(self.provider_retry_after_ms);
        self
    }

    /// Adds when a used-up plan is available again.
    pub fn resets_at(mut self, unix_seconds: Option<u64>) -> Self {
        const YEAR_10000: u64 = 253_402_300_800;
        if let Some(seconds) = unix_seconds.filter(|&seconds| seconds < YEAR_10000) {
            let time = humantime::format_rfc3339_seconds(
                std::time::UNIX_EPOCH + Duration::from_secs(seconds),
            );
            self.message += &format!(" The limit resets at {time}.");
        }
        self
    }

    /// Another program's words, fit for a message: one short line with no terminal escapes and no API keys.
    pub fn quote(text: &str) -> String {
        const MAX_CHARS: usize = 800;
        static ESCAPE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").expect("a valid pattern"));
        static KEY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?i)\b(sk-|bearer\s+|(?:api[_-]?key|token|password|secret)"?\s*[=:]\s*"?)[\w.~+/=*-]{8,}"#)
                .expect("a valid pattern")
        });
        let start: String = text.chars().take(MAX_CHARS).collect();
        let line = ESCAPE
            .replace_all(&start, "")
            .replace(char::is_control, " ");
        KEY.replace_all(line.trim(), "${1}[hidden]").into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_holds_no_escape_and_no_key() {
        let quote = Failure::quote(
            "\x1b[31mBad key sk-ant-0123456789\x1b[0m\r\nAuthorization: Bearer abc.def.ghi\x07",
        );
        assert_eq!(quote, "Bad key sk-[hidden]  Authorization: Bearer [hidden]");
    }

    #[test]
    fn a_report_names_cause_remedy_and_delay() {
        let failure = Failure::reported("X", None, Some(429), "Slow down. Try again in 12.5s.", "");
        assert_eq!(
            (
                failure.code,
                failure.status,
                failure.provider_retry_after_ms
            ),
            (Code::RateLimit, Some(429), Some(12_500))
        );
        assert_eq!(
            Failure::reported("X", None, Some(401), "No", "Run `x login`.").message,
            "X: No. Run `x login`."
        );
        let used_up = Failure::reported("X", Some(Code::Quota), None, "Used up", "")
            .resets_at(Some(4_102_444_800));
        assert!(used_up.message.ends_with("resets at 2100-01-01T00:00:00Z."));
    }
}
