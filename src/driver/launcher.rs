//! How one account's CLI is started: its preset, its config and the user's environment. Touches no file.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    path::PathBuf,
    sync::Arc,
};

use wildmatch::WildMatch;

use super::{plan::Gauge, preset::Preset, report::Report, starts::Starts};
use crate::{
    config::Section,
    dsh::{Code, Failure},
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
    /// The account's first route.
    pub route: String,
    pub preset: Preset,
    pub section: Section,
    pub starts: Starts,
    pub gauge: Arc<Gauge>,
    pub(super) scratch: Arc<Scratch>,
    /// The user's environment, before the preset and the config have had their say.
    inherited: Variables,
    /// What the config adds. A later one wins.
    configured: Vec<(String, OsString)>,
}

/// What all accounts start from.
pub struct Surroundings {
    /// The user's environment.
    pub variables: Variables,
    pub scratch: Arc<Scratch>,
}

impl Launcher {
    pub fn new(
        account: AccountId,
        route: &str,
        preset: Preset,
        mut section: Section,
        around: &Surroundings,
    ) -> Self {
        let mut inherited = around.variables.clone();
        let owned = |(name, value): (&str, OsString)| (name.to_owned(), value);
        let mut configured: Vec<_> = section.cli.env.iter().map(owned).collect();
        if let Some(named) = &section.account {
            // These would put the usual login, or its bill, in the place of this one.
            let is_login = matcher(preset.login_variables.iter().chain(&preset.api_keys));
            inherited.retain(|name, _| !is_login(name));
            configured.retain(|(name, _)| !is_login(name.as_ref()));
            if let Some(home) = named.keys.home() {
                let variables = preset.home_variables.iter();
                configured.extend(variables.map(|name| (name.clone(), home.clone().into())));
            }
            configured.extend(named.keys.env.iter().map(owned));
            section.cli.use_api_key = named
                .keys
                .env
                .iter()
                .any(|(name, _)| preset.api_keys.iter().any(|key| key == name));
        }
        let lock_file = around.scratch.beside(&format!("{account}.start"));
        Self {
            account,
            route: route.into(),
            starts: Starts::new(&preset.title, lock_file),
            preset,
            section,
            gauge: Arc::default(),
            scratch: around.scratch.clone(),
            inherited,
            configured,
        }
    }

    /// Whether the config sets this variable.
    pub fn configures(&self, name: &str) -> bool {
        self.configured.iter().any(|(other, _)| other == name)
    }

    /// A variable as the user has set it, in the config or else in their environment. A blank one counts as unset.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let is_named =
            |other: &OsStr| other == name || (cfg!(windows) && other.eq_ignore_ascii_case(name));
        let inherited = self
            .inherited
            .iter()
            .map(|(name, value)| (name.as_os_str(), value));
        let configured = self
            .configured
            .iter()
            .map(|(name, value)| (name.as_ref(), value));
        let (_, value) = inherited
            .chain(configured)
            .rfind(|(other, _)| is_named(other))?;
        Some(value.clone()).filter(|value| !value.is_empty())
    }

    /// The vendor's API key variables that the user has set, but that the CLI does not get.
    pub fn withheld_keys(&self) -> impl Iterator<Item = &String> {
        let keys = self
            .preset
            .api_keys
            .iter()
            .filter(|_| !self.section.cli.use_api_key);
        keys.filter(|key| !self.configures(key) && self.variable(key).is_some())
    }

    /// The `home` of a named account.
    pub fn home(&self) -> Option<PathBuf> {
        self.section.account.as_ref()?.keys.home()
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
        let is_removed = matcher(self.preset.env_remove.iter().chain(keys));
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
        for (name, value) in &self.configured {
            set(name.as_ref(), value.clone());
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

    pub fn logged_out(&self) -> Failure {
        self.failure(Report::certain(Code::MissingCredential, "Not logged in"))
    }

    pub fn login_command(&self) -> String {
        format!("dsh-llmd login {}", self.route)
    }

    pub fn login_remedy(&self) -> String {
        let run = format!(
            "Run `{}` in a terminal, which starts `{}`",
            self.login_command(),
            self.preset.login
        );
        let section = &self.section;
        match self.preset.api_keys.first() {
            Some(key) if !section.cli.use_api_key && section.account.is_none() => {
                format!(
                    "{run}, or set `{}.useApiKey: true` to pay by use with {key}.",
                    section.key
                )
            }
            _ => format!("{run}."),
        }
    }
}

fn matcher<'a>(patterns: impl Iterator<Item = &'a String>) -> impl Fn(&OsStr) -> bool {
    let patterns: Vec<_> = patterns
        .map(|pattern| WildMatch::new_case_insensitive(pattern))
        .collect();
    move |name| {
        let name = name.to_string_lossy();
        patterns.iter().any(|pattern| pattern.matches(&name))
    }
}
