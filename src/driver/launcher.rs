//! How one account's CLI is started: its preset, its config and the user's environment. Touches no file.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    path::PathBuf,
    sync::Arc,
};

use wildmatch::WildMatch;

use super::{preset::Preset, report::Report, starts::Starts};
use crate::{
    config::Section,
    dsh::Failure,
    process::{Scratch, Variables, user_path},
};

/// Names an account's working folder, its lock, its cache and its share of the pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountId(Arc<str>);

impl AccountId {
    pub fn new(id: &str) -> Self {
        Self(id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for AccountId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

pub struct Launcher {
    pub account: AccountId,
    pub preset: Preset,
    pub section: Section,
    pub starts: Starts,
    pub(super) scratch: Arc<Scratch>,
    /// The user's environment, before the preset and the config have had their say.
    inherited: Arc<Variables>,
}

impl Launcher {
    pub fn new(
        account: AccountId,
        preset: Preset,
        section: Section,
        inherited: Arc<Variables>,
        scratch: Arc<Scratch>,
    ) -> Self {
        let starts = Starts::new(&preset.title, scratch.beside(&format!("{account}.start")));
        Self {
            account,
            preset,
            section,
            starts,
            scratch,
            inherited,
        }
    }

    /// A variable as the user has set it, in the config or else in their environment. A blank one counts as unset.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let is_named =
            |other: &OsStr| other == name || (cfg!(windows) && other.eq_ignore_ascii_case(name));
        let configured = self
            .section
            .cli
            .env()
            .find(|(other, _)| is_named(other.as_ref()))
            .map(|(_, value)| value);
        let inherited = || {
            self.inherited
                .iter()
                .find(|(other, _)| is_named(other))
                .map(|(_, value)| value.clone())
        };
        configured
            .or_else(inherited)
            .filter(|value| !value.is_empty())
    }

    /// The vendor's API key variables that the user has set, but that the CLI does not get.
    pub fn withheld_keys(&self) -> impl Iterator<Item = &String> {
        let is_configured = |key: &str| self.section.cli.env().any(|(name, _)| name == key);
        let keys = self
            .preset
            .api_keys
            .iter()
            .filter(|_| !self.section.cli.use_api_key);
        keys.filter(move |key| !is_configured(key) && self.variable(key).is_some())
    }

    /// The folder of each `setup` entry of the preset.
    pub fn setup_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.preset.setup.iter().map(|setup| {
            self.variable(&setup.variable)
                .map_or_else(|| user_path(&setup.default), PathBuf::from)
        })
    }

    /// The files in which the CLI keeps its login and its settings, whether they exist or not.
    pub fn setup_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (setup, folder) in self.preset.setup.iter().zip(self.setup_folders()) {
            files.extend(setup.files.iter().map(|file| folder.join(file)));
        }
        files
    }

    /// The user's, less what the preset removes, plus the config's `env` and the preset's.
    pub(super) fn environment(&self) -> Variables {
        let cli = &self.section.cli;
        let keys = self.preset.api_keys.iter().filter(|_| !cli.use_api_key);
        let patterns = self.preset.env_remove.iter().chain(keys);
        let removed: Vec<_> = patterns
            .map(|pattern| WildMatch::new_case_insensitive(pattern))
            .collect();
        let is_removed = |name: &OsStr| {
            let name = name.to_string_lossy();
            removed.iter().any(|pattern| pattern.matches(&name))
        };
        let mut all = Variables::new();
        let mut set = |name: &OsStr, value: OsString| {
            // Windows ignores case in names, and spells one `Path`.
            let name = if cfg!(windows) {
                name.to_ascii_uppercase()
            } else {
                name.into()
            };
            all.insert(name, value);
        };
        for (name, value) in self.inherited.iter().filter(|(name, _)| !is_removed(name)) {
            set(name, value.clone());
        }
        for (name, value) in cli.env() {
            set(name.as_ref(), value);
        }
        for (name, value) in &self.preset.env {
            set(name.as_ref(), value.into());
        }
        all
    }

    /// The failure for what the CLI reported.
    pub fn failure(&self, report: Report) -> Failure {
        report.into_failure(&self.preset.title, &self.login_remedy())
    }

    pub fn login_remedy(&self) -> String {
        let login = &self.preset.login;
        let section = self.section.key;
        match self.preset.api_keys.first() {
            Some(key) if !self.section.cli.use_api_key => format!(
                "Run `{login}` in a terminal, or set `{section}.useApiKey: true` to pay by use with {key}."
            ),
            _ => format!("Run `{login}` in a terminal."),
        }
    }
}
