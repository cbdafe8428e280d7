//! A model as DSH wants it. It rejects one with an empty name, a zero window or a repeated effort.

use serde::Serialize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct ModelInfo {
    pub provider: String,
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[cfg_attr(test, ts(inline))]
    pub input_modalities: Vec<Modality>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(inline))]
    pub context: Option<Context>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(inline))]
    pub reasoning: Option<Reasoning>,
    /// For the shim. DSH ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_target: Option<ImageTarget>,
    /// For the shim too: the CLI and the login that the model runs on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(inline))]
    pub runs_on: Option<RunsOn>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunsOn {
    pub section: String,
    pub account: String,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Modality {
    Text,
    Image,
}

/// What each image has to be fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ImageTarget {
    pub max_side: u32,
    pub max_bytes: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Context {
    pub context_window: u64,
}

/// It names no default. DSH would send and save that as if the user had chosen it, over the CLI's own setting.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Reasoning {
    #[cfg_attr(test, ts(inline))]
    pub efforts: Vec<Effort>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Effort {
    pub id: String,
    pub name: String,
}
