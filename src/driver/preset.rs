//! A CLI's launch recipe, as embedded from `presets/`.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use super::model::{Link, Model};
use crate::fit::Takes;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// The CLI's name in messages.
    pub title: String,
    /// Names of the executable, best first.
    pub names: Vec<String>,
    /// Folders to search before PATH. `~` and `*` work; the highest version goes first.
    pub places_first: Vec<String>,
    /// The vendor's own install folders, searched after PATH.
    pub places: Vec<String>,
    /// The versions that the test suite runs.
    pub tested: Vec<String>,
    /// The commands that install the CLI and log it in.
    pub install: String,
    pub login: String,
    pub args: Vec<String>,
    /// Set last, so that neither the user's shell nor `env` in the config can undo them.
    pub env: BTreeMap<String, String>,
    /// Patterns of variables that would change the recipe.
    pub env_remove: Vec<String>,
    /// Variables that would start metered billing in place of the login. Inherited only with `useApiKey`.
    pub api_keys: Vec<String>,
    /// The variables that take a named account's `home`. Without any, the CLI can have no such account.
    pub home_variables: Vec<String>,
    /// Patterns of variables that hold or redirect a login. A named account has only those of its own `env`.
    pub login_variables: Vec<String>,
    /// Where the CLI keeps its login and its settings.
    pub setup: Vec<SetupFiles>,
    /// What each warm conversation holds.
    pub session_cost: SessionCost,
    /// What the CLI and its vendor take.
    pub takes: Takes,
    /// The catalog to use when the CLI gives none.
    pub models: Vec<Model>,
    /// The rows to list when the config spells out none.
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionCost {
    /// A process, of some 30 MiB.
    #[default]
    Process,
    /// A seat in a shared process, of some 1 MiB.
    Seat,
}

impl SessionCost {
    /// How many to keep, unless the config says.
    pub fn limit(self) -> usize {
        match self {
            Self::Process => 32,
            Self::Seat => 256,
        }
    }

    /// How long to keep an idle one, unless the config says.
    pub fn idle_time(self) -> Duration {
        match self {
            Self::Process => Duration::from_mins(15),
            Self::Seat => Duration::from_hours(6),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetupFiles {
    /// The variable that names their folder.
    pub variable: String,
    /// The folder if that is not set.
    pub default: String,
    pub files: Vec<String>,
    /// Those of `files` that the CLI writes again at every start. Only a change of their size counts.
    #[serde(default)]
    pub rewritten: Vec<String>,
}

impl Preset {
    /// # Panics
    /// If the text is not a preset. Presets are compiled in, and a test parses each.
    pub fn parse(toml: &str) -> Self {
        toml::from_str(toml).expect("an embedded preset is valid")
    }
}
