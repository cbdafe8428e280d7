//! A kind of CLI, as it registers itself.

use std::{path::PathBuf, sync::Arc};

use serde::Serialize;

use super::{adapter::LlmAdapter, launcher::Launcher};
use crate::{config::SectionSchema, dsh::Failure, timer::IdleTime};

pub struct Backend {
    /// Its key in the config.
    pub section: &'static str,
    pub routes: &'static [Route],
    /// The text of its file in `presets/`.
    pub preset: &'static str,
    pub schema: SectionSchema,
    /// Makes the adapter of one account, and checks the section's own keys. Starts nothing.
    pub build: fn(Context) -> Result<Arc<dyn LlmAdapter>, Failure>,
}

/// A group of models in DSH's picker. DSH calls it a provider.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Route {
    pub id: &'static str,
    pub name: &'static str,
}

/// What an adapter is given of its account.
pub struct Context {
    pub launcher: Arc<Launcher>,
    pub idle: IdleTime,
    /// A folder for what it wants to keep across restarts. Daemons share it, and it may be deleted.
    pub cache: PathBuf,
}
