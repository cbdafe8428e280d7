//! A model as the catalog keeps it, and as DSH wants it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// On every route, the id of the model that the CLI would use by itself.
pub const DEFAULT_MODEL: &str = "default";

/// Every effort that some CLI has, from least to most.
pub const EFFORTS: [&str; 9] = [
    "none", "off", "minimal", "low", "medium", "high", "xhigh", "max", "ultra",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Model {
    pub route: String,
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    /// The window in force.
    pub context_window: Option<u64>,
    /// The windows that can be chosen, where there is a choice.
    pub available_windows: Vec<u64>,
    pub images: bool,
    /// Filled in from the preset of the backend that answers.
    #[serde(skip)]
    pub image_target: Option<ImageTarget>,
    /// From least to most reasoning.
    pub efforts: Vec<String>,
    /// What the CLI uses when a request names none.
    pub default_effort: Option<String>,
    /// The CLI's own default model.
    pub is_default: bool,
    /// The model that `id` means at present, if `id` is an alias that the CLI resolves.
    pub stands_for: Option<String>,
    /// Another route, whose default model answers in this one's place.
    pub delegate: Option<String>,
    /// What else the driver needs to know. It is cached on disk, so it must hold no secret.
    pub extra: Value,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct ModelInfo {
    provider: String,
    id: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    input_modalities: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(inline))]
    context: Option<Context>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(inline))]
    reasoning: Option<Reasoning>,
    /// For the shim. DSH ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    image_target: Option<ImageTarget>,
}

/// What each image has to be fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ImageTarget {
    pub max_side: u32,
    pub max_bytes: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
struct Context {
    context_window: u64,
}

/// It names no default. DSH would send and save that as if the user had chosen it, over the CLI's own setting.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Reasoning {
    #[cfg_attr(test, ts(inline))]
    efforts: Vec<Effort>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Effort {
    id: String,
    name: String,
}

impl Effort {
    fn new(id: String) -> Self {
        let mut letters = id.chars();
        let name = match id.as_str() {
            "xhigh" => "Extra high".into(),
            _ => letters
                .next()
                .into_iter()
                .flat_map(char::to_uppercase)
                .chain(letters)
                .collect(),
        };
        Self { id, name }
    }
}

/// DSH rejects a model with an empty name, a zero window or a repeated effort.
impl From<Model> for ModelInfo {
    fn from(model: Model) -> Self {
        let mut efforts: Vec<Effort> = Vec::new();
        for id in model.efforts {
            if !id.is_empty() && efforts.iter().all(|effort| effort.id != id) {
                efforts.push(Effort::new(id));
            }
        }
        Self {
            provider: model.route,
            name: if model.name.is_empty() {
                model.id.clone()
            } else {
                model.name
            },
            id: model.id,
            description: model.description,
            input_modalities: if model.images {
                vec!["text", "image"]
            } else {
                vec!["text"]
            },
            context: model
                .context_window
                .filter(|&window| window > 0)
                .map(|context_window| Context { context_window }),
            reasoning: (!efforts.is_empty()).then_some(Reasoning { efforts }),
            image_target: model.image_target,
        }
    }
}
