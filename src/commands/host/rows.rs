//! The plugin rows of a profile, as DSH itself composes them.

use serde_json::Value;

use super::{Dsh, Profile, home, patch, yaml};
use crate::commands::Result;

pub const OUR_ROW: &str = "llmd";

pub struct Rows {
    pub profile: Profile,
    /// `None` if there was no DSH to ask, or no such profile yet.
    composed: Option<Vec<Value>>,
}

impl Rows {
    pub async fn read(profile: &Profile) -> Result<Self> {
        Self::dump(profile, "--dump-config").await
    }

    /// The rows as they would be if the user had changed none.
    pub async fn shipped(profile: &Profile) -> Result<Self> {
        Self::dump(profile, "--dump-default-config").await
    }

    async fn dump(profile: &Profile, flag: &str) -> Result<Self> {
        // DSH would create a profile that is not there.
        let dsh = Dsh::for_profile(profile).ok().filter(|_| profile.exists());
        // Only the desktop app's own `dsh` opens its profile.
        let dsh = dsh.filter(|dsh| dsh.from_desktop_app || !profile.is_desktop());
        let mut composed = None;
        if let Some(dsh) = dsh {
            let rows = yaml::parse(&dsh.dump(profile, flag).await?).map_err(|error| {
                format!("`dsh {flag}` printed no YAML ({error}). Upgrade dsh-llmd.")
            })?;
            composed = Some(with_members(&rows));
        }
        Ok(Self {
            profile: profile.clone(),
            composed,
        })
    }

    pub fn unknown(profile: &Profile) -> Self {
        Self {
            profile: profile.clone(),
            composed: None,
        }
    }

    /// Whether DSH could be asked.
    pub fn are_known(&self) -> bool {
        self.composed.is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.composed.iter().flatten()
    }

    pub fn find(&self, id: &str) -> Option<&Value> {
        self.iter().find(|row| row["id"] == id)
    }

    /// A row's config, with its `!!js` values not evaluated. While its plugin is not installed there is no row, and
    /// this is what the user has written for it.
    pub fn config_of(&self, id: &str) -> Result<Value> {
        if let Some(row) = self.find(id) {
            return Ok(row["config"].clone());
        }
        for file in [home().join("cordis.patch.yml"), self.profile.patch_file()] {
            if let Some(config) = patch::config_in(&yaml::read(&file)?, id) {
                return Ok(config.clone());
            }
        }
        Ok(Value::Null)
    }

    /// Whether this DSH reads settings.yaml. From 0.2 on it moves that file into a profile when it first boots.
    pub fn has_settings_file(&self) -> bool {
        self.composed.is_none()
            || self
                .iter()
                .any(|row| row["name"] == "@deepseek-ai/dsh-settings-file")
    }
}

/// The rows, and after each group the rows in it.
fn with_members(rows: &Value) -> Vec<Value> {
    let mut all = Vec::new();
    for row in rows.as_array().into_iter().flatten() {
        all.push(row.clone());
        if row["group"] == true {
            all.extend(with_members(&row["config"]));
        }
    }
    all
}
