//! Qoder's model entries, and the model, effort and window that a step selects. Pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BUILT_IN, OWN};
use crate::{
    adapter::{Listing, Step},
    seam::{EFFORTS, Failure, Model, json::Lenient},
};

const USUAL_WINDOW: u64 = 200_000;

/// The user's choice of window, by model id or alias.
pub type Windows = BTreeMap<String, u64>;

/// What a [`Model`] keeps for this driver.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Extra {
    /// The provider of a custom model.
    outer_provider: Option<String>,
    max_output_tokens: Option<u64>,
}

/// An entry of `daemon.get_models`, unless it is disabled.
pub fn read(entry: &Value) -> Option<Model> {
    let id = entry["value"]
        .non_empty()
        .filter(|_| entry["isEnabled"] != false)?;
    let size = |value: &Value| value.as_u64().filter(|&tokens| tokens > 0);
    let mut windows: Vec<_> = entry["availableContextWindows"]
        .items()
        .iter()
        .filter_map(size)
        .collect();
    windows.sort_unstable();
    // `maxInputTokens` is a ceiling, which may cost more or need choosing.
    let usual = windows
        .iter()
        .rfind(|&&window| window <= USUAL_WINDOW)
        .or(windows.first())
        .copied();
    let usual = usual.unwrap_or(
        size(&entry["maxInputTokens"]).map_or(USUAL_WINDOW, |most| most.min(USUAL_WINDOW)),
    );

    let mut efforts = entry["efforts"].strings();
    efforts.extend((entry["supportsDisabled"] == true).then(|| "none".into()));
    efforts.sort_by_key(|effort| {
        EFFORTS
            .iter()
            .position(|known| known == effort)
            .unwrap_or(EFFORTS.len())
    });
    efforts.dedup();
    Some(Model {
        route: if matches!(entry["source"].text(), "" | "system") {
            BUILT_IN
        } else {
            OWN
        }
        .into(),
        id,
        name: entry["displayName"].text().into(),
        description: entry["descriptionEn"]
            .non_empty()
            .or(entry["description"].non_empty()),
        context_window: size(&entry["defaultContextWindow"]).or(Some(usual)),
        available_windows: windows,
        image_target: None,
        images: entry["isVl"] == true,
        efforts,
        default_effort: entry["defaultEffort"].non_empty(),
        stands_for: None,
        is_default: entry["isDefault"] == true,
        delegate: None,
        extra: json!(Extra {
            outer_provider: entry["outerProvider"].non_empty(),
            max_output_tokens: size(&entry["maxOutputTokens"]),
        }),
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
    model.extra.is_null()
        || model.context_window == Some(window)
        || model.available_windows.contains(&window)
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
pub struct Selection<'a> {
    model: &'a Model,
    effort: Option<&'a str>,
    outer_provider: Option<String>,
    pub window: u64,
    /// The request's limit, as far as the model goes. Without one, the CLI chooses.
    pub output_limit: Option<u64>,
}

impl<'a> Selection<'a> {
    /// `invalid` words the failure for a key of the config.
    pub fn new(
        step: &'a Step,
        windows: &Windows,
        invalid: impl Fn(&str, &str) -> Failure,
    ) -> Result<Self, Failure> {
        let model = &step.model;
        let in_force = model.context_window.unwrap_or(USUAL_WINDOW);
        let lacks = |window: u64| {
            let choice = if model.available_windows.is_empty() {
                &[in_force][..]
            } else {
                &model.available_windows
            };
            format!(
                "model {:?} has no window of {window} tokens; choose from {choice:?}",
                model.id
            )
        };
        if let Some((name, &window)) =
            chosen_window(windows, model).filter(|(_, window)| !has_window(model, **window))
        {
            return Err(invalid(&format!("contextWindows.{name}"), &lacks(window)));
        }
        let extra = Extra::deserialize(&model.extra).unwrap_or_default();
        let most = extra.max_output_tokens.unwrap_or(u64::MAX);
        Ok(Self {
            model,
            effort: step.effort().or(model.default_effort.as_deref()),
            outer_provider: extra.outer_provider,
            window: in_force,
            output_limit: step.max_tokens().map(|limit| limit.min(most)),
        })
    }

    /// The answer to `get_model_policy`. The CLI fails on a null.
    pub fn policy(&self) -> Value {
        let mut parameters = json!({ "contextWindow": self.window });
        for (key, value) in [
            ("reasoningEffort", self.effort),
            ("outerProvider", self.outer_provider.as_deref()),
        ] {
            if let Some(value) = value {
                parameters[key] = value.into();
            }
        }
        json!({ "type": "get_model_policy", "model": self.model.id, "parameters": parameters })
    }
}
