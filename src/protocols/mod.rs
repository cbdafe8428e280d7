//! What two backends share of their protocols. Knows no single CLI.

pub mod control;
#[cfg(test)]
pub mod drift;
mod frame;
pub mod json_rpc;
pub mod mcp;
pub mod messages;
mod replies;

pub use frame::{mismatch, read};
pub use replies::Replies;
