//! What Claude Code says about its models, its turns and its failures.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::seam::{Code, Failure, json::Float};

pub fn read<T: DeserializeOwned>(frame: &Value) -> Result<T, Failure> {
    // serde's error would quote the frame.
    T::deserialize(frame).map_err(|_| {
        let message = "Claude Code sent a frame of an unknown form. Run `dsh-llmd doctor` to see if this version is tested.";
        Failure::new(Code::Protocol, message)
    })
}

/// In the answers to `initialize` and `list_models`.
#[derive(Deserialize)]
pub struct Models {
    pub models: Vec<ModelEntry>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelEntry {
    /// An alias, or a full id from the user's settings.
    pub value: String,
    pub resolved_model: Option<String>,
    pub display_name: String,
    pub description: Option<String>,
    pub supported_effort_levels: Vec<String>,
}

/// The answer to `get_context_usage`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InForce {
    /// The model that the next request will ask for.
    pub model: String,
    pub max_tokens: Option<u64>,
}

/// `system/init`, which starts each turn.
#[derive(Deserialize)]
pub struct Init {
    pub model: String,
    pub tools: Vec<String>,
}

/// `system/api_retry`: the CLI is about to wait, and then to repeat a request.
#[derive(Deserialize)]
pub struct Retry {
    pub retry_delay_ms: Float,
    pub error_status: Option<u64>,
    pub error: String,
}

/// The `assistant` frame that stands for a failure.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub error: String,
    pub api_error: Option<String>,
    pub api_error_params: ErrorParams,
    pub message: Recorded,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ErrorParams {
    pub rate_limit_info: Option<RateLimit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    pub resets_at: Option<u64>,
}

/// The message of an `assistant` frame: blocks as the CLI has put them in its history.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Recorded {
    pub content: Vec<RecordedBlock>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RecordedBlock {
    pub text: Option<String>,
    /// A call has these two.
    pub id: Option<String>,
    pub input: Value,
}

/// `result`, which ends a turn.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TurnResult {
    pub is_error: bool,
    pub result: Option<String>,
    pub errors: Vec<String>,
    pub api_error_status: Option<u64>,
    pub terminal_reason: Option<String>,
}
