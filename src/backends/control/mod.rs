//! The control-frame protocol: stream-json turns, with an MCP server for the host's tools carried in band.
//! Each CLI that speaks it is a dialect in a folder of its own.

mod channel;
pub mod claude;
mod content;
mod offer;
mod order;
pub mod qoder;
mod response;
mod settings;
mod traces;
