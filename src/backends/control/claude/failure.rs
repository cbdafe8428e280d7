//! Claude Code's failures. Each comes as a synthetic `assistant` frame, then a `result` that calls itself a success.

use serde_json::Value;

use crate::{
    process::Launcher,
    seam::{Code, Failure, json::Lenient},
};

/// `synthetic` is the frame with `is_api_error_message`, or null.
pub fn read(launcher: &Launcher, synthetic: &Value, result: &Value) -> Failure {
    let code = match (synthetic["error"].text(), synthetic["api_error"].text(), result["terminal_reason"].text()) {
        // With `blocking_limit`, the CLI has refused by itself because the window is nearly full.
        (_, _, "prompt_too_long" | "blocking_limit") => Some(Code::ContextWindowExceeded),
        (_, "usage_limit_reached", _) | ("billing_error", ..) => Some(Code::Quota),
        (_, "connection_failed", _) => Some(Code::Transport),
        ("authentication_failed" | "cloud_credential_error", ..) => Some(Code::MissingCredential),
        ("rate_limit", ..) => Some(Code::RateLimit),
        ("server_error" | "overloaded", ..) => Some(Code::Server),
        ("model_not_found", ..) => Some(Code::UnknownModel),
        ("oauth_org_not_allowed" | "account_on_hold" | "verification_required", ..) => Some(Code::Provider),
        _ => None,
    };
    let text = synthetic["message"]["content"][0]["text"].non_empty().or(result["result"].non_empty());
    let text = text.unwrap_or_else(|| result["errors"].strings().join("; "));
    // `/login` would be text in DSH, not a command.
    let text = text.replace(" · Please run /login", "");
    let resets_at =
        synthetic["api_error_params"]["rate_limit_info"]["resetsAt"].as_u64().filter(|_| code == Some(Code::Quota));
    launcher.reported(code, result["api_error_status"].as_u64(), &text).resets_at(resets_at)
}
