//! What Claude Code says by itself.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    dsh::Failure,
    json::Float,
    protocols::{
        control::frames::{Echo, Line, Streamed, Subtype},
        messages::{Body, StreamEvent},
    },
};

pub const TITLE: &str = "Claude Code";

pub enum Frame {
    /// With the size of its frame.
    Stream(StreamEvent, usize),
    Init(Init),
    /// A model request is about to go out.
    Requesting,
    /// The model thinks, but shows none of it.
    Thinking,
    Retry(Retry),
    Recorded(Recorded),
    Notice(Notice),
    Echo(Body<'static>),
    Result(TurnResult),
    Other,
}

impl Frame {
    pub fn parse(line: &Line) -> Result<Self, Failure> {
        Ok(match line.kind.as_str() {
            "stream_event" => Self::Stream(line.read::<Streamed>()?.event, line.bytes()),
            "system" => match line.read::<Subtype>()?.subtype.as_str() {
                "init" => Self::Init(line.read()?),
                "status" if line.read::<Status>()?.status.as_deref() == Some("requesting") => {
                    Self::Requesting
                }
                "thinking_tokens" => Self::Thinking,
                "api_retry" => Self::Retry(line.read()?),
                _ => Self::Other,
            },
            "assistant" => match line.read::<Assistant>()? {
                Assistant {
                    is_api_error_message: true,
                    ..
                } => Self::Notice(line.read()?),
                Assistant { message, .. } => Self::Recorded(message),
            },
            "user" => Self::Echo(line.read::<Echo>()?.message.content),
            "result" => Self::Result(line.read()?),
            _ => Self::Other,
        })
    }
}

#[derive(Deserialize)]
struct Status {
    status: Option<String>,
}

#[derive(Deserialize)]
struct Assistant {
    #[serde(default)]
    is_api_error_message: bool,
    message: Recorded,
}

/// The params of `tools/call`.
#[derive(Deserialize)]
pub struct CallParams {
    #[serde(rename = "_meta")]
    pub meta: CallMeta,
}

#[derive(Deserialize)]
pub struct CallMeta {
    #[serde(rename = "claudecode/toolUseId")]
    pub tool_use_id: String,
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
pub struct Notice {
    #[serde(default)]
    pub error: String,
    pub api_error: Option<String>,
    #[serde(default)]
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
    pub rate_limit_type: Option<String>,
    pub resets_at: Option<u64>,
}

/// The message of an `assistant` frame: blocks as the CLI has put them in its history.
#[derive(Default, Deserialize)]
pub struct Recorded {
    pub content: Vec<RecordedBlock>,
}

#[derive(Deserialize)]
pub struct RecordedBlock {
    pub text: Option<String>,
    /// A call has these two.
    pub id: Option<String>,
    pub input: Option<Box<RawValue>>,
}

/// `result`, which ends a turn.
#[derive(Deserialize)]
pub struct TurnResult {
    pub is_error: bool,
    pub result: Option<String>,
    #[serde(default)]
    pub errors: Vec<String>,
    pub api_error_status: Option<u64>,
    pub terminal_reason: Option<String>,
}
