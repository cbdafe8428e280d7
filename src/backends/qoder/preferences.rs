//! The user's choice of model, effort and window. A session loads no settings, since their hooks would run too.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::edition::Edition;
use crate::{
    driver::{Files, Model, settings},
    process::Program,
};

/// The part of settings.json that counts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    model: Preferences,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preferences {
    name: Option<String>,
    /// These two are older keys, for any model that has no entry of its own.
    reasoning_effort: Option<String>,
    context_window: Option<u64>,
    preferences: BTreeMap<String, OfModel>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OfModel {
    reasoning: Reasoning,
    context_window: Option<u64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Reasoning {
    enabled: Option<bool>,
    effort: Option<String>,
}

impl Preferences {
    pub fn read(files: &Files, program: &Program) -> Self {
        let edition = Edition::of(program);
        let Settings { mut model } = settings::read(&edition.folder(files).join("settings.json"));
        model.name = edition.variable(files, "MODEL").or(model.name);
        model
    }

    /// Makes them the models' defaults, as far as a model offers what they name.
    pub fn apply(&self, models: &mut [Model]) {
        let is_chosen = |model: &Model| Some(&model.id) == self.name.as_ref();
        let has_choice = models.iter().any(is_chosen);
        for model in models {
            if has_choice {
                model.is_default = is_chosen(model);
            }
            let own = self.preferences.get(&model.id).cloned().unwrap_or_default();
            let effort = own.reasoning.effort.or(self.reasoning_effort.clone());
            let is_off = own.reasoning.enabled == Some(false)
                || matches!(effort.as_deref(), Some("disabled" | "off"));
            let effort = if is_off { Some("none".into()) } else { effort };
            if let Some(effort) = effort.filter(|effort| model.efforts.contains(effort)) {
                model.default_effort = Some(effort);
            }
            let offered = model.available_windows.as_deref().unwrap_or_default();
            let window = own.context_window.or(self.context_window);
            if let Some(window) = window.filter(|size| offered.contains(size)) {
                model.context_window = Some(window);
            }
        }
    }
}
