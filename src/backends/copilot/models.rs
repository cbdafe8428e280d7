//! The models that an account has, and which of them the user's settings choose.

use serde::{Deserialize, Serialize};

use crate::{
    driver::{Model, ModelTakes},
    fit::Api,
    protocols::json_rpc::Request,
};

pub const ROUTE: &str = "copilot";

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ListModels {}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    models: Vec<Entry>,
}

impl Request for ListModels {
    const METHOD: &'static str = "models.list";
    type Reply = Listed;
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    name: String,
    vendor: Option<String>,
    capabilities: Capabilities,
    policy: Option<Policy>,
    supported_reasoning_efforts: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    limits: Option<Limits>,
    supports: Option<Supports>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Limits {
    max_prompt_tokens: Option<u64>,
    max_context_window_tokens: Option<u64>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Supports {
    vision: Option<bool>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Policy {
    state: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct GetSettings {}

#[derive(Default, Deserialize)]
pub struct UserSettings {
    settings: Settings,
}

impl Request for GetSettings {
    const METHOD: &'static str = "user.settings.get";
    type Reply = UserSettings;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    model: Setting,
    effort_level: Setting,
}

#[derive(Default, Deserialize)]
struct Setting {
    value: Option<String>,
}

/// `chosen` is `COPILOT_MODEL`, which beats the settings.
pub fn list(
    listed: Listed,
    UserSettings { settings }: UserSettings,
    chosen: Option<String>,
) -> Vec<Model> {
    let default = chosen.or(settings.model.value);
    let is_usable = |entry: &Entry| {
        // With `auto`, GitHub would pick a model whose window and rules nobody knows beforehand.
        entry.id != "auto"
            && entry
                .policy
                .as_ref()
                .is_none_or(|policy| policy.state != "disabled")
    };
    let model = |entry: Entry| {
        let limits = entry.capabilities.limits.unwrap_or_default();
        let efforts = entry.supported_reasoning_efforts.unwrap_or_default();
        Model {
            route: ROUTE.into(),
            name: entry.name,
            context_window: limits
                .max_prompt_tokens
                .or(limits.max_context_window_tokens),
            images: entry
                .capabilities
                .supports
                .is_some_and(|supports| supports.vision == Some(true)),
            default_effort: settings
                .effort_level
                .value
                .clone()
                .filter(|effort| efforts.contains(effort)),
            efforts,
            is_default: default.as_ref() == Some(&entry.id),
            id: entry.id,
            takes: ModelTakes {
                api: (entry.vendor.as_deref() == Some("Anthropic")).then_some(Api::Anthropic),
                ..ModelTakes::default()
            },
            ..Model::default()
        }
    };
    listed
        .models
        .into_iter()
        .filter(is_usable)
        .map(model)
        .collect()
}
