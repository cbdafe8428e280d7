//! Failures, in the codes that DSH routes on.

use std::time::Duration;

use serde::Serialize;

use super::redact::redact;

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

    pub(super) fn remedy(self) -> &'static str {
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
    /// The vendor refused the form of the history or the tools, and not the account, a setting or the subject.
    #[serde(skip)]
    pub is_invalid_request: bool,
}

impl Failure {
    /// The longest delay that our retry policy has DSH wait for. A limit that lifts later is a [`Code::Quota`].
    pub const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);

    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            status: None,
            provider_retry_after_ms: None,
            offload_images: None,
            is_invalid_request: false,
        }
    }

    /// For the conversation whose frame [is cut](super::json::Frame::is_cut).
    pub fn too_deep(cli: &str) -> Self {
        let levels = super::json::MAX_DEPTH;
        let message = format!(
            "{cli} sent JSON that is nested more than {levels} levels deep. Ask the model for flatter arguments."
        );
        Self::new(Code::Protocol, message)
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

    /// Adds how long it is until a used-up plan is available again.
    pub(super) fn resets_in(mut self, delay: Option<Duration>) -> Self {
        if let Some(delay) = delay {
            let time = humantime::format_duration(Duration::from_secs(delay.as_secs()));
            self.message += &format!(" The limit resets in {time}.");
        }
        self
    }

    /// Another program's words, fit for a message: one short line with no terminal escapes and no secrets.
    pub fn quote(text: &str) -> String {
        const MAX_CHARS: usize = 800;
        /// Far enough past the cut to hold the whole of a secret that the cut goes through.
        const READ_BYTES: usize = 8192;
        let redacted = redact(&text[..text.floor_char_boundary(READ_BYTES)]);
        let start: String = redacted.trim().chars().take(MAX_CHARS).collect();
        start.replace(char::is_control, " ")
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
}
