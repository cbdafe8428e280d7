//! A model as a backend lists it.

use serde::{Deserialize, Serialize};

use crate::fit::{Api, Takes};

/// On every route, the id of the model that the CLI would use by itself.
pub const DEFAULT_MODEL: &str = "default";

/// Every effort that some CLI has, from least to most.
pub const EFFORTS: [&str; 9] = [
    "none", "off", "minimal", "low", "medium", "high", "xhigh", "max", "ultra",
];

/// It is cached on disk, so it holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Model {
    pub route: String,
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    /// The window in force.
    pub context_window: Option<u64>,
    /// The windows that can be chosen. `None` if the CLI has not said.
    pub available_windows: Option<Vec<u64>>,
    /// The most tokens of one answer.
    pub max_output_tokens: Option<u64>,
    pub images: bool,
    /// From least to most reasoning.
    pub efforts: Vec<String>,
    /// What the CLI uses when a request names none.
    pub default_effort: Option<String>,
    /// Whether its settings switch reasoning on with no effort at all.
    pub always_reasons: bool,
    /// The CLI's own default model.
    pub is_default: bool,
    /// Whether it needs no login.
    pub is_free: bool,
    /// Whether the CLI can give it the vendor's hosted web search, where that depends on the model.
    pub searches: bool,
    /// The model that `id` means at present, if `id` is an alias that the CLI resolves.
    pub stands_for: Option<String>,
    /// Whom the CLI asks for it, if the CLI has to be told.
    pub provider: Option<String>,
    pub takes: ModelTakes,
}

/// Where one model differs from its preset's [`Takes`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelTakes {
    pub api: Option<Api>,
    pub temperature: Option<bool>,
    pub max_tokens: Option<bool>,
}

impl ModelTakes {
    pub fn over(self, preset: &Takes) -> Takes {
        Takes {
            api: self.api.unwrap_or(preset.api),
            temperature: self.temperature.unwrap_or(preset.temperature),
            max_tokens: self.max_tokens.unwrap_or(preset.max_tokens),
            ..preset.clone()
        }
    }
}

/// The models of one account, on all its routes.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub models: Vec<Model>,
    /// Whether the CLI gave these, rather than the preset.
    pub live: bool,
}

impl Listing {
    pub fn find(&self, route: &str, id: &str) -> Option<&Model> {
        self.on(route).find(|model| model.id == id)
    }

    pub fn on(&self, route: &str) -> impl Iterator<Item = &Model> {
        self.models.iter().filter(move |model| model.route == route)
    }
}

/// A row of the picker that the config spells out.
#[derive(Clone, Debug)]
pub enum Row {
    Own(Box<Model>),
    Link(Link),
}

/// A row that stands for the default model of another route.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Link {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    /// In place of that model's own.
    pub context_window: Option<u64>,
    /// The other route.
    pub to: String,
}

impl Row {
    pub fn id(&self) -> &str {
        match self {
            Self::Own(model) => &model.id,
            Self::Link(link) => &link.id,
        }
    }
}
