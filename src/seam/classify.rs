//! Reads a failure's code and delay from its text, for CLIs that give nothing better.

use std::{sync::LazyLock, time::Duration};

use regex_lite::Regex;

use super::Code;

/// Only the start of a text is read: the cause comes first, and the rest can be a dump of any size.
fn start(text: &str) -> String {
    text.chars()
        .take(4000)
        .collect::<String>()
        .to_lowercase()
        .replace(['_', '-'], " ")
}

const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "context length",
    "context window",
    "context overflow",
    "maximum context",
    "context size",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "reduce the length of the messages",
    "exceeded model token limit",
    "request too large for model",
    "range of input length",
    "输入过长",
    "上下文长度",
];
const TOO_LARGE: &[&str] = &[
    "request too large",
    "entity too large",
    "payload too large",
    "payload size exceeds",
    "request exceeds the maximum",
    "too many images",
    "too much media",
];
const QUOTA: &[&str] = &[
    "insufficient quota",
    "quota exceeded",
    "exceeded your current quota",
    "usage limit",
    "credit balance",
    "out of credits",
    "insufficient balance",
    "insufficient credit",
    "credits exhausted",
    "hour limit",
    "weekly limit",
    "余额不足",
];
const LOGIN: &[&str] = &[
    "not logged in",
    "login expired",
    "please log in",
    "/login",
    "unauthorized",
    "invalid api key",
    "incorrect api key",
    "invalid x api key",
    "authentication",
    "未登录",
];
const RATE: &[&str] = &["rate limit", "too many requests"];
const SERVER: &[&str] = &[
    "overloaded",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "server error",
];
const TIMEOUT: &[&str] = &["timed out", "timeout", "etimedout"];
const TRANSPORT: &[&str] = &[
    "econnreset",
    "econnrefused",
    "enotfound",
    "socket hang up",
    "connection",
    "unable to connect",
    "stream disconnected",
    "stream closed",
    "fetch failed",
    "network error",
];

pub fn code(status: Option<u16>, text: &str) -> Code {
    let text = start(text);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    // Overflow and quota hide behind 400 and 429, so there the text goes before the status.
    match status {
        Some(401) => Code::MissingCredential,
        Some(402) => Code::Quota,
        // Some vendors call a limit that lifts within the minute a quota.
        _ if says(QUOTA)
            && (says(&["per minute"])
                || delay(&text).is_some_and(|delay| delay.as_secs() <= 60)) =>
        {
            Code::RateLimit
        }
        _ if says(QUOTA) => Code::Quota,
        Some(429) => Code::RateLimit,
        _ if says(OVERFLOW) => Code::ContextWindowExceeded,
        Some(413) => Code::RequestTooLarge,
        _ if says(TOO_LARGE) => Code::RequestTooLarge,
        Some(408 | 504) => Code::Timeout,
        Some(500..) => Code::Server,
        _ if says(LOGIN) => Code::MissingCredential,
        Some(400..) => Code::Provider,
        _ if says(RATE) => Code::RateLimit,
        _ if says(SERVER) => Code::Server,
        _ if says(TIMEOUT) => Code::Timeout,
        _ if says(TRANSPORT) => Code::Transport,
        _ => Code::Provider,
    }
}

pub fn delay(text: &str) -> Option<Duration> {
    static DELAY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:try again|retry) (?:in|after):? (\d+(?:\.\d+)?) ?(ms|mil|m|s)")
            .expect("a valid pattern")
    });
    let text = start(text);
    let found = DELAY.captures(&text)?;
    let unit = match &found[2] {
        "s" => 1.0,
        "m" => 60.0,
        _ => 0.001,
    };
    Duration::try_from_secs_f64(found[1].parse::<f64>().ok()? * unit).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_and_statuses_map_to_codes() {
        for (status, text, expected) in [
            (
                Some(400),
                "prompt is too long: 210000 tokens > 200000 maximum",
                Code::ContextWindowExceeded,
            ),
            (
                None,
                r#"{"code":"context_length_exceeded"}"#,
                Code::ContextWindowExceeded,
            ),
            (Some(429), "insufficient_quota", Code::Quota),
            (
                Some(429),
                "Quota exceeded for quota metric 'requests per minute'",
                Code::RateLimit,
            ),
            (
                Some(429),
                "You exceeded your current quota. Please retry in 21.5s.",
                Code::RateLimit,
            ),
            (
                Some(429),
                "Tokens per minute exceeded; reduce the length of the messages",
                Code::RateLimit,
            ),
            (Some(400), "Your credit balance is too low", Code::Quota),
            (
                None,
                "Not logged in · Please run /login",
                Code::MissingCredential,
            ),
            (Some(403), "Not available in your region", Code::Provider),
            (Some(400), "timeout must be a number", Code::Provider),
            (Some(529), "", Code::Server),
            (Some(413), "", Code::RequestTooLarge),
            (
                Some(400),
                "Request payload size exceeds the limit: 20971520 bytes.",
                Code::RequestTooLarge,
            ),
            (Some(413), "prompt is too long", Code::ContextWindowExceeded),
            (None, "Request timed out", Code::Timeout),
            (None, "read ECONNRESET", Code::Transport),
            (None, "something new", Code::Provider),
        ] {
            assert_eq!(code(status, text), expected, "{text}");
        }
    }

    #[test]
    fn delays_are_read_in_any_unit() {
        assert_eq!(
            delay("Please try again in 250ms."),
            Some(Duration::from_millis(250))
        );
        assert_eq!(
            delay("Retry after 2 minutes"),
            Some(Duration::from_secs(120))
        );
        assert_eq!(delay("try again in 99999999999999999999999999s"), None);
    }
}
