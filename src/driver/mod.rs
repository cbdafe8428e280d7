//! The contract between a backend and the rest, and what every backend builds on. Knows no single CLI, and no pool.

mod adapter;
mod backend;
mod files;
mod launcher;
mod model;
mod plan;
mod preset;
mod process_failure;
mod report;
mod search;
pub mod settings;
mod sink;
mod starts;
mod step;
pub mod traces;

pub use adapter::{Diagnosis, LlmAdapter, Refusal, Session};
pub use backend::{Backend, Context, Route};
pub use files::Files;
pub use launcher::{AccountId, Launcher, Surroundings};
pub use model::{DEFAULT_MODEL, EFFORTS, Link, Listing, Model, ModelTakes, Row};
pub use plan::{Gauge, Plan, Reading, Window};
pub use preset::Preset;
pub use report::Report;
pub use search::Found;
pub use sink::{Ending, Finished, Sink};
pub use starts::START_TIMEOUT;
pub use step::Step;
