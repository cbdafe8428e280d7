//! A DSH profile: a folder with a manifest, in which plugins are installed.

use std::{fmt, path::PathBuf};

use super::home::{home, manifest};
use crate::commands::package::NAME;

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: String,
}

impl Default for Profile {
    fn default() -> Self {
        Self { name: "web".into() }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}

impl Profile {
    /// Refuses the names that DSH does.
    pub fn parse(name: &str) -> Result<Self, String> {
        if ["", ".", "..", "node_modules"].contains(&name) || name.contains(['/', '\\']) {
            return Err("give a profile's name, such as web or headless".into());
        }
        Ok(Self { name: name.into() })
    }

    pub fn existing(name: &str) -> Result<Self, String> {
        let profile = Self::parse(name)?;
        let all = Self::all();
        if all.contains(&profile) {
            return Ok(profile);
        }
        let names: Vec<_> = all.into_iter().map(|profile| profile.name).collect();
        let others = if names.is_empty() {
            String::new()
        } else {
            format!(", or use one of: {}", names.join(", "))
        };
        Err(format!(
            "DSH has no such profile. Create it with `dsh-llmd install --profile {name}`{others}"
        ))
    }

    /// The profiles that exist: `web`, `desktop`, then the others by name.
    pub fn all() -> Vec<Self> {
        let folders = home()
            .join("profiles")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let mut all: Vec<_> = folders
            .filter_map(|folder| Self::parse(folder.file_name().to_str()?).ok())
            .filter(Self::exists)
            .collect();
        all.sort_by_key(|profile| {
            (
                *profile != Self::default(),
                !profile.is_desktop(),
                profile.name.clone(),
            )
        });
        all
    }

    /// Those that DSH ships for people to run: `sdk` is the Python SDK's.
    pub fn usual() -> [Self; 4] {
        ["web", "headless", "acp", "sdk"].map(|name| Self { name: name.into() })
    }

    pub fn has_plugin(&self) -> bool {
        self.plugin_source().is_some()
    }

    pub fn exists(&self) -> bool {
        self.dir().join("package.json").is_file()
    }

    /// Whether this is the profile of DSH's desktop app.
    pub fn is_desktop(&self) -> bool {
        self.name == "desktop"
    }

    pub fn dir(&self) -> PathBuf {
        home().join("profiles").join(&self.name)
    }

    /// The file in which the user configures its plugins.
    pub fn patch_file(&self) -> PathBuf {
        self.dir().join("cordis.patch.yml")
    }

    pub fn package_dir(&self, package: &str) -> PathBuf {
        self.dir().join("node_modules").join(package)
    }

    /// The packages whose rows DSH loads, in order.
    pub fn bundles(&self) -> Vec<String> {
        manifest(&self.dir()).dsh.profile.bundles
    }

    /// What our plugin was installed from, if it was.
    pub fn plugin_source(&self) -> Option<String> {
        manifest(&self.dir()).dependencies.remove(NAME)
    }

    /// The version of our plugin, if its files are there.
    pub fn plugin_version(&self) -> Option<String> {
        manifest(&self.package_dir(NAME)).version
    }
}
