//! The one mapping from what a CLI says about a failure to the code that leads DSH to do the right thing.

mod classify;
mod error_text;

use std::time::Duration;

use self::classify::Words;
use crate::{
    dsh::{Code, Failure, Limit},
    timer::unix_now,
};

/// What a CLI said about a failure. A driver fills in what its CLI exposes.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// What the CLI's structured fields say for certain.
    pub code: Option<Code>,
    /// What it is if neither the status nor the words tell.
    pub fallback: Option<Code>,
    /// The vendor's HTTP status. Without one, it is looked for in the text.
    pub status: Option<u64>,
    /// Shown to the user. A vendor's JSON error in it is shown as its message.
    pub text: String,
    /// The vendor's response, or the CLI's name for the error. It is read like the text, but not shown.
    pub body: String,
    /// The vendor's Retry-After. A delay is also looked for in the text and the body.
    pub delay: Option<Duration>,
    /// What the CLI knows of the plan's limit.
    pub limit: Box<Limit>,
}

impl Report {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn certain(code: Code, text: impl Into<String>) -> Self {
        Self {
            code: Some(code),
            ..Self::new(text)
        }
    }

    /// `cli` is the CLI's name, and `login` the remedy for a missing or rejected credential.
    pub fn into_failure(self, cli: &str, login: &str) -> Failure {
        let words = Words::new(&[&self.text, &self.body]);
        let status = self
            .status
            .and_then(|status| u16::try_from(status).ok())
            .filter(|status| (100..600).contains(status))
            .or_else(|| error_text::status(&words));
        let worded_delay = error_text::delay(&words);
        // The longer one, since a CLI's delay may be its own back-off.
        let delay = self
            .delay
            .filter(|delay| !delay.is_zero())
            .max(worded_delay);
        let is_waited_for = |delay: Duration| delay <= Failure::MAX_RETRY_DELAY;

        let code = match self.kind(&words, status) {
            Code::RateLimit if delay.is_some_and(|delay| !is_waited_for(delay)) => Code::Quota,
            // Only the vendor's words count here: a CLI's delay may be its own back-off.
            Code::Quota if worded_delay.is_some_and(is_waited_for) && !words.is_spent() => {
                Code::RateLimit
            }
            code => code,
        };
        let refusal = words.refusal(status).filter(|_| code == Code::Provider);
        let remedy = match code {
            Code::MissingCredential => login,
            _ => refusal.unwrap_or(remedy(code)),
        };
        let failure = Failure {
            status,
            is_invalid_request: code == Code::Provider
                && self.code != Some(Code::Provider)
                && refusal.is_none()
                && words.is_invalid_request(status),
            ..Failure::new(code, format!("{cli}: {}. {remedy}", self.cause()))
        };
        match code {
            Code::Quota => {
                let wait = delay.filter(|&delay| !is_waited_for(delay));
                let after_wait = Limit {
                    name: None,
                    resets_at: wait.map(|wait| unix_now().saturating_add(wait.as_secs())),
                };
                failure.with_limit(*self.limit).with_limit(after_wait)
            }
            _ if Code::RETRIED.contains(&code) => failure.retry_after(delay),
            _ => failure,
        }
    }

    fn kind(&self, words: &Words, status: Option<u16>) -> Code {
        match (self.code, words.code(status)) {
            // CLIs report a request with too many bytes as an overflow, since they would compact for either.
            (Some(Code::ContextWindowExceeded), Some(Code::RequestTooLarge)) => {
                Code::RequestTooLarge
            }
            // They report whatever ends a stream as a broken stream, and any 429 as a rate limit.
            (Some(code), _) if Code::RETRIED.contains(&code) && words.refusal(status).is_some() => {
                Code::Provider
            }
            (Some(Code::Transport), Some(limit @ (Code::RateLimit | Code::Quota))) => limit,
            (Some(Code::RateLimit), Some(Code::Quota)) => Code::Quota,
            (Some(code), _) | (None, Some(code)) => code,
            // The same request would be as invalid the next time.
            (None, None) if matches!(status, Some(400 | 422)) => Code::Provider,
            (None, None) => self.fallback.unwrap_or(Code::Provider),
        }
    }

    fn cause(&self) -> String {
        let quote = Failure::quote(&error_text::readable(&self.text));
        // That advice is for a CLI's own prompt. In DSH, `/login` would be text.
        let quote = quote.replace(" · Please run /login", "");
        match quote.trim_end_matches('.') {
            "" => "failed without a reason".into(),
            cause => cause.into(),
        }
    }
}

fn remedy(code: Code) -> &'static str {
    match code {
        Code::ContextWindowExceeded => {
            "Compact the conversation or pick a model with a larger window."
        }
        Code::RequestTooLarge => {
            "The request has too many bytes for this server. Raise its limit, or pick another model."
        }
        Code::Quota => "Wait for the limit to reset, add credit, or pick another model.",
        Code::RateLimit | Code::Server | Code::Timeout => "Try again in a moment.",
        Code::Transport => "Check the network and try again.",
        Code::UnknownModel => "Pick one from `dsh-llmd models`.",
        _ => "Change the request or pick another model.",
    }
}

#[cfg(test)]
mod tests;
