//! A provider's failure, as either version passes it on.

use crate::{
    driver::{Launcher, Model, Report},
    dsh::{Code, Failure},
};

pub fn cut_short() -> Report {
    Report::certain(Code::Transport, "The provider's answer broke off")
}

pub fn is_about_temperature(report: &Report) -> bool {
    matches!(report.status, Some(400 | 422)) && report.text.to_lowercase().contains("temperature")
}

pub fn explain(mut report: Report, launcher: &Launcher, model: &Model) -> Failure {
    let quote = Failure::quote(&report.text);
    let mentions_limit =
        report.text.to_lowercase().contains("free usage") || report.body.contains("FreeUsageLimit");
    // The Responses API also answers 404 for a stored item that it no longer has.
    if report.status == Some(404) && !report.text.to_lowercase().contains("item with id") {
        report.fallback = Some(Code::UnknownModel);
    }
    let failure = launcher.failure(report);
    let is_refusal = matches!(
        failure.code,
        Code::MissingCredential | Code::Quota | Code::RateLimit | Code::Provider
    );
    if model.is_free && (is_refusal || mentions_limit) && !failure.is_invalid_request {
        let message = format!(
            "OpenCode refused {}: {}. It restricts its free models to its own client. Add a provider of your own with \
             `{}`, and pick one of its models.",
            model.id,
            quote.trim_end_matches('.'),
            launcher.login_command()
        );
        return Failure::new(Code::Provider, message);
    }
    failure
}
