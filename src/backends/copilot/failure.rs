//! What the CLI says about a failure, as a report. It passes on no Retry-After. Pure.

use super::frames::{Refusal, TurnError};
use crate::{driver::Report, dsh::Code};

pub fn of_request(refusal: Refusal) -> Report {
    let json = refusal.error_message.unwrap_or_default();
    let is_transport = refusal.failure_kind.as_deref() == Some("transport");
    let fallback = match refusal.status_code {
        Some(404) => Some(Code::UnknownModel),
        Some(_) => None,
        None => Some(Code::Server),
    };
    Report {
        code: is_transport.then_some(Code::Transport),
        fallback,
        status: refusal.status_code,
        body: refusal.error_code.unwrap_or_default(),
        ..Report::new(serde_json::from_str::<String>(&json).unwrap_or(json))
    }
}

pub fn of_turn(error: TurnError) -> Report {
    let fallback = match error.error_type.as_str() {
        "authentication" => Some(Code::MissingCredential),
        "quota" => Some(Code::Quota),
        "rate_limit" => Some(Code::RateLimit),
        "context_limit" => Some(Code::ContextWindowExceeded),
        _ => None,
    };
    Report {
        fallback,
        status: error.status_code,
        ..Report::new(error.message)
    }
}

/// A request of ours that the CLI has understood and could not carry out. It has one error code for every reason.
pub fn of_command(message: &str) -> Option<Report> {
    let (_, words) = message.split_once(" failed with message: ")?;
    let is_about_model = words.starts_with("Model ") && words.ends_with("is not available.");
    // It begins with "Authentication failed" though the login could not even be checked.
    let code = if words.contains("network fetch failed") {
        Some(Code::Transport)
    } else {
        is_about_model.then_some(Code::UnknownModel)
    };
    Some(Report {
        code,
        fallback: Some(Code::Transport),
        ..Report::new(words)
    })
}
