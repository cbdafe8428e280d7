//! Control frames, the `stream-json` protocol of agent SDKs: one JSON object a line, with requests in both directions.

mod channel;
pub mod frames;
pub mod offer;
mod order;
mod response;

pub use channel::{Channel, Incoming, Link, ParkedCall};
pub use response::{Progress, Response, Signed};
