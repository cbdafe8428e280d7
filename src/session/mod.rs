//! Warm sessions as a cache of DSH's history. Knows no wire format.

mod manager;
mod planner;
mod pool;
mod retries;

pub use manager::{Manager, Status};
pub use planner::Reason;
