//! OpenCode 1.

pub mod events;
pub mod requests;

pub use events::{IDLE, read};
pub use requests::{create, default_model, models, prepare, prompt};
