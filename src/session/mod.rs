//! Warm sessions as a cache of DSH's history. Knows no wire format.

mod counts;
mod lease;
mod limits;
mod manager;
mod planner;
mod pool;
mod resume;
mod retries;
#[cfg(test)]
mod tests;
mod title;

pub use manager::{Manager, Status};
