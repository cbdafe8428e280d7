//! Qoder's model entries, and the model, effort and window that a step selects. Pure.

use std::collections::BTreeMap;

use super::requests::{ModelEntry, Parameters, Policy};
use crate::{
    driver::{EFFORTS, Listing, Model, Step},
    dsh::Failure,
};

/// The routes of Qoder's own models, and of those that the account has added.
pub const BUILT_IN: &str = "qoder";
pub const OWN: &str = "qoder-byok";
const USUAL_WINDOW: u64 = 200_000;

/// The user's choice of window, by model id or alias.
pub type Windows = BTreeMap<String, u64>;

/// `None` if it is disabled.
pub fn model(entry: ModelEntry) -> Option<Model> {
    if entry.value.is_empty() || entry.is_enabled == Some(false) {
        return None;
    }
    let declared = |tokens: Option<u64>| tokens.filter(|&tokens| tokens > 0);
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let mut windows = entry.available_context_windows.unwrap_or_default();
    windows.retain(|&window| window > 0);
    windows.sort_unstable();
    let usual = windows.iter().rfind(|&&window| window <= USUAL_WINDOW);
    let ceiling = declared(entry.max_input_tokens).unwrap_or(USUAL_WINDOW);
    let window = declared(entry.default_context_window)
        .or(usual.or(windows.first()).copied())
        .unwrap_or(ceiling.min(USUAL_WINDOW));

    let mut efforts = entry.efforts.unwrap_or_default();
    if entry.supports_disabled == Some(true) {
        efforts.push("none".into());
    }
    let rank = |effort: &String| EFFORTS.iter().position(|known| known == effort);
    efforts.sort_by_key(|effort| rank(effort).unwrap_or(EFFORTS.len()));
    efforts.dedup();
    let route = match entry.source.as_deref() {
        None | Some("" | "system") => BUILT_IN,
        Some(_) => OWN,
    };
    Some(Model {
        route: route.into(),
        id: entry.value,
        name: entry.display_name.unwrap_or_default(),
        description: given(entry.description_en).or(given(entry.description)),
        context_window: Some(window),
        available_windows: Some(windows),
        max_output_tokens: declared(entry.max_output_tokens),
        images: entry.is_vl == Some(true),
        efforts,
        default_effort: given(entry.default_effort),
        is_default: entry.is_default == Some(true),
        provider: given(entry.outer_provider),
        ..Model::default()
    })
}

/// The id that Qoder has for one of the other names that a model goes by.
fn canonical(id: &str) -> String {
    let id = id.trim().to_lowercase();
    match id.strip_prefix("qoder-").unwrap_or(&id) {
        "" => "auto",
        "deepseek-v4-flash" => "dfmodel",
        "deepseek-v4-pro" => "dmodel",
        other => other,
    }
    .into()
}

fn chosen_window<'a>(windows: &'a Windows, model: &Model) -> Option<(&'a String, &'a u64)> {
    windows
        .get_key_value(&model.id)
        .or_else(|| windows.iter().find(|(name, _)| canonical(name) == model.id))
}

/// A preset's entry does not say which windows there are, so it takes any.
fn has_window(model: &Model, window: u64) -> bool {
    let available = model.available_windows.as_ref();
    model.context_window == Some(window) || available.is_none_or(|sizes| sizes.contains(&window))
}

pub fn pick(route: &str, id: &str, listing: &Listing, windows: &Windows) -> Option<Model> {
    // dsh-llm-qodersdk listed some of the account's own models as built in, and sessions were saved that way.
    let found = listing
        .find(route, id)
        .or_else(|| listing.find(route, &canonical(id)))
        .or_else(|| listing.find(OWN, id));
    let mut model = found?.clone();
    let chosen = chosen_window(windows, &model).map(|(_, &window)| window);
    model.context_window = chosen
        .filter(|&window| has_window(&model, window))
        .or(model.context_window);
    Some(model)
}

/// What every model request of a session uses.
pub struct Selection {
    pub policy: Policy,
    pub window: u64,
}

impl Selection {
    /// `invalid` words the failure for a key of the config.
    pub fn new(
        step: &Step,
        windows: &Windows,
        invalid: impl Fn(&str, &str) -> Failure,
    ) -> Result<Self, Failure> {
        let model = &step.model;
        let window = model.context_window.unwrap_or(USUAL_WINDOW);
        if let Some((name, &chosen)) = chosen_window(windows, model)
            && !has_window(model, chosen)
        {
            let available = model.available_windows.clone();
            let sizes = available
                .filter(|sizes| !sizes.is_empty())
                .unwrap_or(vec![window]);
            let why = format!(
                "model {:?} has no window of {chosen} tokens; choose from {sizes:?}",
                model.id
            );
            return Err(invalid(&format!("contextWindows.{name}"), &why));
        }
        let parameters = Parameters {
            context_window: window,
            reasoning_effort: step.effort_in_force().map(String::from),
            outer_provider: model.provider.clone(),
        };
        Ok(Self {
            policy: Policy {
                model: model.id.clone(),
                parameters,
            },
            window,
        })
    }
}
