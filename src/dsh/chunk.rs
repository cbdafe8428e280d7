//! DSH's stream chunks. Absent fields are left out: DSH fails a turn on a null.

use serde::Serialize;
use serde_json::Value;

use super::{Block, Failure, ToolCall};

#[derive(Debug, PartialEq, Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Chunk {
    BlockStart {
        index: usize,
        block_type: &'static str,
    },
    TextDelta {
        index: usize,
        text: String,
    },
    ReasoningDelta {
        index: usize,
        text: String,
    },
    ToolCallDelta {
        index: usize,
        id: String,
        name: String,
        arguments_delta: String,
    },
    BlockEnd {
        index: usize,
        block: WholeBlock,
    },
    Usage {
        usage: Usage,
    },
    Finish {
        reason: FinishReason,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional, type = "{ response: unknown }"))]
        replay_state: Option<Value>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum WholeBlock {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: String,
    },
}

impl From<WholeBlock> for Block {
    fn from(block: WholeBlock) -> Self {
        match block {
            WholeBlock::Text { text } => Self::Text(text),
            WholeBlock::Reasoning { text } => Self::Reasoning(text),
            WholeBlock::ToolCall {
                id,
                name,
                arguments,
            } => Self::ToolCall(ToolCall {
                id,
                name,
                arguments,
            }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum FinishReason {
    Stop,
    ToolCalls,
    MaxTokens,
    Aborted { failure: Failure },
    Error { failure: Failure },
}

/// Tokens of one model request. DSH adds the first four to get the context size, so they must not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Usage {
    /// Uncached input only.
    pub input_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub reasoning_tokens: u64,
}

impl FinishReason {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Error { failure } | Self::Aborted { failure } => Some(failure),
            _ => None,
        }
    }
}
