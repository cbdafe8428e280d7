//! Makes the coding CLIs on a machine selectable as models in DeepSeek Harness (DSH). `docs/architecture.md` is the map.

pub mod adapter;
pub mod backends;
pub mod commands;
pub mod config;
pub mod fit;
pub mod logging;
pub mod process;
pub mod seam;
pub mod server;
pub mod session;
#[cfg(test)]
mod testing;
mod timer;
pub mod tools;
