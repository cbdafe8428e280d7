//! DSH's vocabulary: requests, chunks and failures. Knows no CLI and does no I/O.

mod assembler;
mod chunk;
mod failure;
mod message;
mod model;
mod request;
mod stop;

pub use assembler::{Assembler, Completion, Event, MAX_ANSWER_BYTES};
pub use chunk::{Chunk, FinishReason, Usage, WholeBlock};
pub use failure::{Code, Failure, Limit};
pub use message::{
    Block, Image, MAX_DEPTH, Message, Role, ToolCall, ToolResult, renumbered_call_id, tool_results,
};
pub use model::{Context, Effort, ImageTarget, Modality, ModelInfo, Reasoning, RunsOn};
pub use request::{Options, Request, Tool};
