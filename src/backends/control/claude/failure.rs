//! Claude Code's failures. Each comes as a synthetic `assistant` frame, then a `result` that calls itself a success.

use serde_json::Value;

use crate::{
    process::Launcher,
    seam::{Code, Failure, json::Lenient},
};

/// `synthetic` is the frame with `is_api_error_message`, or null.
pub fn read(launcher: &Launcher, synthetic: &Value, result: &Value) -> Failure {
    let (kind, status) = (
        synthetic["error"].text(),
        result["api_error_status"].as_u64(),
    );
    let certain = match (
        kind,
        synthetic["api_error"].text(),
        result["terminal_reason"].text(),
    ) {
        // With `blocking_limit`, the CLI has refused by itself because the window is nearly full.
        (_, _, "prompt_too_long" | "blocking_limit") => Some(Code::ContextWindowExceeded),
        (_, "usage_limit_reached", _) | ("billing_error", ..) => Some(Code::Quota),
        (_, "connection_failed", _) => Some(Code::Transport),
        ("model_not_found", ..) => Some(Code::UnknownModel),
        ("oauth_org_not_allowed" | "account_on_hold" | "verification_required", ..) => {
            Some(Code::Provider)
        }
        // Logging in does not mend a 403, which is a block by region, proxy or policy.
        ("authentication_failed", ..) if status == Some(403) => Some(Code::Provider),
        ("authentication_failed" | "cloud_credential_error", ..) => Some(Code::MissingCredential),
        _ => None,
    };
    let text = synthetic["message"]["content"][0]["text"]
        .non_empty()
        .or(result["result"].non_empty());
    let text = text.unwrap_or_else(|| result["errors"].strings().join("; "));
    // A gateway's overflow or empty account can hide behind the remaining kinds, so there the text goes first.
    let code = match (launcher.reported(certain, status, &text).code, kind) {
        (Code::Provider, "rate_limit") => Code::RateLimit,
        (Code::Provider, "server_error" | "overloaded") => Code::Server,
        (code, _) => code,
    };
    let resets_at = synthetic["api_error_params"]["rate_limit_info"]["resetsAt"].as_u64();
    launcher
        .reported(Some(code), status, &text)
        .resets_at(resets_at.filter(|_| code == Code::Quota))
}
