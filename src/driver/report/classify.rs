//! What the words of a failure say about its kind. Vendors word the same failure in many ways.

use crate::dsh::Code;

/// Only the start of a text is read: the cause comes first, and the rest can be a dump of any size.
const MAX_CHARS: usize = 4000;

const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "context length",
    "context window",
    "context overflow",
    "context limit",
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
/// One request is larger than a whole minute's allowance, so only a shorter one can pass.
const OVER_ALLOWANCE: &[&str] = &["tokens must be reduced", "request too large for model"];
const TOO_LARGE: &[&str] = &[
    "request too large",
    "entity too large",
    "payload too large",
    "payload size exceeds",
    "request exceeds the maximum",
    "too many images",
    "too much media",
];
/// Used up, whatever delay comes with it. Google names a delay of seconds even for its `…PerDay…` quotas.
const SPENT: &[&str] = &[
    "insufficient quota",
    "credit balance",
    "out of credits",
    "more credits",
    "insufficient balance",
    "insufficient credit",
    "insufficient funds",
    "credits exhausted",
    "payment required",
    "billing hard limit",
    "spend limit",
    "spending limit",
    "out of extra usage",
    "perday",
    "余额不足",
];
const QUOTA: &[&str] = &[
    "quota exceeded",
    "quota exhausted",
    "exceeded your current quota",
    "usage limit",
    "hit your limit",
    "hour limit",
    "daily limit",
    "weekly limit",
    "monthly limit",
];
const SHORT_WINDOW: &[&str] = &["per min", "perminute", "per second"];
const POLICY: &[&str] = &[
    "content filter",
    "contentfilter",
    "content policy",
    "content management policy",
    "content moderation",
    "usage policy",
    "usage policies",
    "policy violation",
    "safety system",
    "safety filter",
    "safety reasons",
    "prohibited content",
    "inappropriate content",
    "content exists risk",
    "data inspection failed",
    "was flagged",
    "敏感内容",
];
const LONG_CONTEXT_CREDIT: &[&str] = &[
    "required for long context",
    "required for 1m context",
    "long context credits required",
    "long context beta is not",
];
const LOGIN: &[&str] = &[
    "not logged in",
    "not signed in",
    "not authenticated",
    "unauthenticated",
    "login expired",
    "login required",
    "please log in",
    "sign in again",
    "/login",
    "unauthorized",
    "invalid api key",
    "incorrect api key",
    "invalid x api key",
    "api key not valid",
    "api key is missing",
    "missing api key",
    "api key expired",
    "invalid access token",
    "invalid bearer token",
    "invalid credentials",
    "invalid grant",
    "token expired",
    "token has expired",
    "token is expired",
    "token has been revoked",
    "authentication",
    "未登录",
];
const RATE: &[&str] = &[
    "rate limit",
    "ratelimit",
    "too many requests",
    "throttl",
    "slow down",
    "resource exhausted",
    "请求过于频繁",
];
const SERVER: &[&str] = &[
    "overloaded",
    "at capacity",
    "bad gateway",
    "service unavailable",
    "temporarily unavailable",
    "server error",
];
const TIMEOUT: &[&str] = &["timed out", "timeout", "etimedout", "deadline exceeded"];
const TRANSPORT: &[&str] = &[
    "econnreset",
    "econnrefused",
    "enotfound",
    "eai again",
    "socket hang up",
    "connection",
    "unable to connect",
    "stream disconnected",
    "stream closed",
    "fetch failed",
    "network error",
];
/// These quote a tool's name or keys, which may be any words, such as `get_usage_limit`.
const SCHEMA: &[&str] = &[
    "invalid schema for",
    "input schema",
    "function declarations",
];
/// What stands in for status 400 where a CLI drops the status.
const INVALID: &[&str] = &[
    "invalid request",
    "invalid argument",
    "bad request",
    "signature",
    "encrypted",
    "decrypt",
    "reasoning content",
    "reasoning item",
    "thinking block",
    "item with id",
];

/// A setting of the request is refused, which no change of its history mends.
const OPTION: &[&str] = &[
    "temperature",
    "max tokens",
    "max output tokens",
    "max completion tokens",
    "budget tokens",
    "reasoning.effort",
    "reasoning effort",
    "service tier",
    "model is not supported",
    "model not found",
];

/// A failure's text in lower case, with spaces for `_` and `-`.
pub struct Words(String);

impl Words {
    pub fn new(texts: &[&str]) -> Self {
        let starts = texts
            .iter()
            .flat_map(|text| text.chars().take(MAX_CHARS).chain(['\n']));
        let joined: String = starts.collect();
        Self(joined.to_lowercase().replace(['_', '-'], " "))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn say(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }

    /// The remedy, if this is a refusal that the same request would meet again.
    pub fn refusal(&self, status: Option<u16>) -> Option<&'static str> {
        if matches!(status, Some(500..)) || self.say(SCHEMA) {
            None
        } else if self.say(LONG_CONTEXT_CREDIT) {
            Some("Compact the conversation, add credit for long requests, or pick another model.")
        } else if self.say(POLICY) {
            Some("The vendor's content rules stopped this. Change the request.")
        } else {
            None
        }
    }

    /// Whether waiting brings nothing back.
    pub fn is_spent(&self) -> bool {
        self.say(SPENT)
    }

    /// Whether a refusal is about the form of the request's history or tools.
    pub fn is_invalid_request(&self, status: Option<u16>) -> bool {
        match status {
            _ if self.say(OPTION) && !self.say(SCHEMA) => false,
            Some(400 | 422) => true,
            // OpenAI answers so for stored reasoning that it no longer has.
            Some(404) => self.say(&["item with id"]),
            Some(401..) => false,
            _ => self.say(INVALID) || self.say(SCHEMA),
        }
    }

    /// `None` if neither the status nor the words tell the kind.
    pub fn code(&self, status: Option<u16>) -> Option<Code> {
        let says = |phrases| self.say(phrases);
        // Overflow and quota hide behind 400 and 429, so there the text goes before the status.
        Some(match status {
            Some(401) => Code::MissingCredential,
            Some(402) => Code::Quota,
            _ if says(SCHEMA) || self.refusal(status).is_some() => Code::Provider,
            _ if says(OVER_ALLOWANCE) => Code::ContextWindowExceeded,
            _ if says(SPENT) => Code::Quota,
            // Some vendors call a limit that lifts within the minute a quota.
            _ if says(QUOTA) && says(SHORT_WINDOW) => Code::RateLimit,
            _ if says(QUOTA) => Code::Quota,
            Some(429) => Code::RateLimit,
            _ if says(OVERFLOW) => Code::ContextWindowExceeded,
            Some(413) => Code::RequestTooLarge,
            _ if says(TOO_LARGE) => Code::RequestTooLarge,
            Some(408 | 504) => Code::Timeout,
            Some(500..) => Code::Server,
            _ if says(LOGIN) => Code::MissingCredential,
            Some(400 | 422) => return None,
            _ if says(RATE) => Code::RateLimit,
            Some(400..) => return None,
            _ if says(INVALID) => Code::Provider,
            _ if says(SERVER) => Code::Server,
            _ if says(TIMEOUT) => Code::Timeout,
            _ if says(TRANSPORT) => Code::Transport,
            _ => return None,
        })
    }
}
