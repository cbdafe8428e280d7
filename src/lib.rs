//! Makes the coding CLIs on a machine selectable as models in DeepSeek Harness (DSH). `docs/contributing/architecture.md` is the map.

pub mod backends;
pub mod commands;
pub mod config;
pub mod driver;
pub mod dsh;
pub mod fit;
pub mod hub;
pub mod json;
pub mod logging;
pub mod process;
pub mod protocols;
pub mod redact;
pub mod routing;
pub mod server;
pub mod session;
#[cfg(test)]
mod testing;
pub mod timer;
