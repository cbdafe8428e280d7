//! What Qoder says by itself.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    dsh::Failure,
    json::Float,
    protocols::{
        control::frames::{Asked, Echo, Line, Streamed, Subtype},
        messages::{Body, Content, StreamEvent},
    },
};

pub const TITLE: &str = "Qoder";
pub const TOOL_PREFIX: &str = "mcp__dsh-host__";

/// A host tool's name, with or without the prefix that the CLI has for it.
pub fn tool_name(called: &str) -> &str {
    called.strip_prefix(TOOL_PREFIX).unwrap_or(called)
}

pub enum Frame {
    Stream(Stream),
    Init(Init),
    /// The CLI is about to wait, and then to repeat a request.
    Retry(Notice),
    /// It has summarised the conversation.
    Compacted,
    /// The request waits in the vendor's queue.
    Queued,
    /// The synthetic `assistant` frame that stands for a failure.
    Notice(Notice),
    Echo(Body<'static>),
    Result(TurnResult),
    CanUseTool(Asked<CanUseTool>),
    GetPolicy(Asked<GetPolicy>),
    /// Any other request but an MCP message, by its id.
    Request(Value),
    Other,
}

pub struct Stream {
    pub event: StreamEvent,
    pub bytes: usize,
    /// How much of the window the request took, from 0 to 1.
    pub context_ratio: Option<f64>,
}

impl Frame {
    pub fn parse(line: &Line) -> Result<Self, Failure> {
        Ok(match line.kind.as_str() {
            "stream_event" => Self::Stream(Stream::parse(line)?),
            "system" => match line.read::<Subtype>()?.subtype.as_str() {
                "init" => Self::Init(line.read()?),
                "api_retry" => Self::Retry(line.read()?),
                "compact_boundary" => Self::Compacted,
                "model_queue_status" => Self::Queued,
                _ => Self::Other,
            },
            "assistant" if line.read::<Assistant>()?.is_synthetic() => Self::Notice(line.read()?),
            "user" => Self::Echo(line.read::<Echo>()?.message.content),
            "result" => Self::Result(line.read()?),
            "control_request" => {
                let asked: Asked<Subtype> = line.read()?;
                match asked.request.subtype.as_str() {
                    "can_use_tool" => Self::CanUseTool(line.read()?),
                    "get_model_policy" => Self::GetPolicy(line.read()?),
                    "mcp_message" => Self::Other,
                    _ => Self::Request(asked.request_id),
                }
            }
            _ => Self::Other,
        })
    }

    pub fn starts_response(&self) -> bool {
        matches!(
            self,
            Self::Stream(Stream {
                event: StreamEvent::MessageStart { .. },
                ..
            })
        )
    }
}

impl Stream {
    fn parse(line: &Line) -> Result<Self, Failure> {
        let Streamed { mut event } = line.read()?;
        let mut context_ratio = None;
        match &mut event {
            StreamEvent::ContentBlockStart {
                content_block: Content::ToolUse { name, .. },
                ..
            } => {
                *name = tool_name(name).to_owned().into();
            }
            StreamEvent::MessageDelta { .. } => {
                let usage = line.read::<WithRatio>()?.event.usage;
                context_ratio = usage.and_then(|usage| Some(usage.context_usage_ratio?.0));
            }
            _ => {}
        }
        Ok(Self {
            event,
            bytes: line.bytes(),
            context_ratio,
        })
    }
}

#[derive(Deserialize)]
struct WithRatio {
    event: RatioEvent,
}

#[derive(Deserialize)]
struct RatioEvent {
    usage: Option<Ratio>,
}

#[derive(Deserialize)]
struct Ratio {
    context_usage_ratio: Option<Float>,
}

/// `system/init`, which starts a turn.
#[derive(Deserialize)]
pub struct Init {
    pub protocol_version: String,
    pub tools: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assistant {
    #[serde(default)]
    is_api_error_message: bool,
    message: Option<Author>,
}

#[derive(Deserialize)]
struct Author {
    model: Option<String>,
}

impl Assistant {
    fn is_synthetic(&self) -> bool {
        let model = self
            .message
            .as_ref()
            .and_then(|author| author.model.as_deref());
        self.is_api_error_message || model == Some("<synthetic>")
    }
}

/// What the CLI says of a failed model request, before any `result`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Notice {
    /// Its kind.
    pub error: String,
    pub error_status: Option<u64>,
    pub retry_delay_ms: Option<Float>,
    pub message: NoticeMessage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NoticeMessage {
    pub content: Body<'static>,
}

/// `result`, which ends a turn. A failed one can have the subtype `success`.
#[derive(Default, Deserialize)]
pub struct TurnResult {
    pub is_error: bool,
    pub error_code: Option<ErrorCode>,
    #[serde(default)]
    pub errors: Vec<String>,
    pub result: Option<String>,
    pub terminal_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum ErrorCode {
    Number(i64),
    /// A number's digits, or a name.
    Text(String),
}

impl TurnResult {
    pub fn number(&self) -> Option<u64> {
        match self.error_code.as_ref()? {
            ErrorCode::Number(number) => (*number).try_into().ok(),
            ErrorCode::Text(text) => text.parse().ok(),
        }
    }

    pub fn has_code(&self, name: &str) -> bool {
        matches!(&self.error_code, Some(ErrorCode::Text(text)) if text == name)
    }
}

#[derive(Deserialize)]
pub struct CanUseTool {
    pub tool_name: String,
    pub input: Box<RawValue>,
    pub tool_use_id: String,
}

#[derive(Deserialize)]
pub struct GetPolicy {
    pub purpose: Purpose,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// The conversation itself.
    Main,
    #[serde(alias = "compression")]
    Compact,
    #[serde(other)]
    Other,
}

/// The params of `tools/call`, which has no id.
#[derive(Deserialize)]
pub struct CallParams {
    pub name: String,
    pub arguments: Option<Box<RawValue>>,
}

/// A `status_event` about a session. It names the session only in its data.
#[derive(Deserialize)]
pub struct SessionUpdate {
    data: SessionState,
}

#[derive(Deserialize)]
struct SessionState {
    local_session_id: String,
    state: String,
}

impl SessionUpdate {
    pub fn failed_session(self) -> Option<String> {
        (self.data.state == "failed").then_some(self.data.local_session_id)
    }
}
