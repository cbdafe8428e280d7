//! A provider's failure, as either version passes it on.

use std::time::Duration;

use super::models;
use crate::{
    process::Launcher,
    seam::{Code, Failure, Model},
};

#[derive(Debug, Default)]
pub struct Report {
    /// Set where OpenCode's own name for the failure says more than the status and the text.
    pub code: Option<Code>,
    /// What it is if neither of them says anything.
    pub otherwise: Option<Code>,
    pub status: Option<u64>,
    pub message: String,
    /// The provider's response. It may say more than the message, but is not shown.
    pub body: String,
    pub retry_after: Option<Duration>,
}

impl Report {
    pub fn new(code: Code, message: &str) -> Self {
        Self {
            code: Some(code),
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn cut_short() -> Self {
        Self::new(Code::Transport, "The provider's answer broke off")
    }

    pub fn into_failure(self, launcher: &Launcher, model: &Model) -> Failure {
        let read = launcher
            .reported(
                self.code,
                self.status,
                &format!("{} {}", self.message, self.body),
            )
            .code;
        let code = match (read, self.status) {
            (Code::Provider, Some(404)) => Code::UnknownModel,
            (Code::Provider, _) => self.otherwise.unwrap_or(read),
            _ => read,
        };
        let refused = matches!(
            code,
            Code::MissingCredential | Code::Quota | Code::RateLimit | Code::Provider
        );
        let mentions_limit = self.message.to_lowercase().contains("free usage")
            || self.body.contains("FreeUsageLimit");
        if models::is_free(model) && (refused || mentions_limit) {
            let message = format!(
                "OpenCode refused {}: {}. It restricts its free models to its own client. Add a provider of your own with \
                 `{}`, and pick one of its models.",
                model.id,
                Failure::quote(&self.message).trim_end_matches('.'),
                launcher.preset.login
            );
            return Failure::new(Code::Provider, message);
        }
        let delay = self.retry_after.filter(|_| code == Code::RateLimit);
        launcher
            .reported(Some(code), self.status, &self.message)
            .retry_after(delay)
    }
}
