//! DSH's vocabulary: requests, chunks and failures. Knows no CLI and does no I/O.

mod assembler;
mod chunk;
mod classify;
mod error_text;
mod failure;
pub mod json;
mod message;
mod model;
pub mod redact;
mod report;
mod request;
mod stop;

pub use assembler::{Assembler, Event, MAX_ANSWER_BYTES};
pub use chunk::{Chunk, FinishReason, Usage, WholeBlock};
pub use failure::{Code, Failure};
pub use message::{
    Block, Image, MAX_DEPTH, Message, Role, ToolCall, ToolResult, renumbered_call_id, tool_results,
};
pub use model::{DEFAULT_MODEL, EFFORTS, ImageTarget, Model, ModelInfo};
pub use report::Report;
pub use request::{Options, Request, Tool};
