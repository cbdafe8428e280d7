//! OpenCode 2.

pub mod events;
pub mod import;
pub mod plan;
pub mod requests;

pub use events::{FAILED, IDLE, confirms, read};
pub use import::{Host, SLOTS};
pub use requests::{
    can_import, create, default_model, has_plugin, import, models, new_prompt_id, prompt,
};
