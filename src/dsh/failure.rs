//! Failures, in the codes that DSH routes on.

use std::{
    fmt::Display,
    time::{Duration, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use crate::redact::redact;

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
    /// The limit that a [`Code::Quota`] ran into, as far as the CLI tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Box<Limit>>,
    /// The part of the message that may be logged, since it quotes nobody.
    #[serde(skip)]
    pub cause: Option<Box<str>>,
    /// The vendor refused the form of the history or the tools, and not the account, a setting or the subject.
    #[serde(skip)]
    pub is_invalid_request: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Limit {
    /// The vendor's name for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// When it lifts, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<u64>,
}

impl Failure {
    /// The longest delay of a passing rate limit. A limit that lifts later is a [`Code::Quota`].
    pub const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);
    /// The longest that a user can have a turn wait.
    pub const MAX_WAIT: Duration = Duration::from_hours(7 * 24);

    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            status: None,
            provider_retry_after_ms: None,
            offload_images: None,
            limit: None,
            cause: None,
            is_invalid_request: false,
        }
    }

    /// A failure whose `cause` is in our own words, with none of a conversation or of a CLI's.
    pub fn caused(code: Code, cause: impl Display, remedy: &str) -> Self {
        Self {
            cause: Some(cause.to_string().into()),
            ..Self::new(code, format!("{cause}. {remedy}"))
        }
    }

    /// Adds what was not yet known of the limit, and says when it lifts.
    pub fn with_limit(mut self, more: Limit) -> Self {
        const YEAR_10000: u64 = 253_402_300_800;
        let limit = self.limit.get_or_insert_default();
        limit.name = limit.name.take().or(more.name);
        if limit.resets_at.is_none()
            && let Some(seconds) = more.resets_at.filter(|&at| at < YEAR_10000)
        {
            limit.resets_at = Some(seconds);
            let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds));
            self.message += &format!(" The limit resets at {time}.");
        }
        self
    }

    pub fn retry_after(mut self, delay: Option<Duration>) -> Self {
        // DSH takes only a positive delay.
        let millis = delay
            .and_then(|delay| u64::try_from(delay.as_millis()).ok())
            .filter(|&millis| millis > 0);
        self.provider_retry_after_ms = millis.or(self.provider_retry_after_ms);
        self
    }

    /// Adds the end of what a program wrote to stderr. Once a CLI has seen a conversation, that may quote it, so this is
    /// for failures to start.
    pub fn and_said(mut self, stderr: &str) -> Self {
        const MAX_CHARS: usize = 700;
        let start = stderr.char_indices().nth_back(MAX_CHARS);
        let quote = Self::quote(&stderr[start.map_or(0, |(at, _)| at)..]);
        if !quote.is_empty() {
            self.message += &format!(" It said: {quote}");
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
