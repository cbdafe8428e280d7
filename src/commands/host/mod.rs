//! DSH as it is installed on this machine: its home, profiles, config and command.

mod dsh;
mod profile;
mod rows;
mod setup;
mod yaml;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub use self::{
    dsh::{Dsh, QUICK, command, output},
    profile::Profile,
    rows::{OUR_ROW, Rows},
    setup::Setup,
};
use super::Result;
use crate::{adapter::Routes, config};

#[derive(clap::Args)]
pub struct ProfileArg {
    /// The DSH profile whose config to use [default: the first with the plugin, `web` and `desktop` before others]
    #[arg(long, short, value_name = "NAME", value_parser = Profile::existing)]
    profile: Option<Profile>,
}

impl ProfileArg {
    pub fn profile(&self) -> Profile {
        let usual = || {
            Profile::all()
                .into_iter()
                .min_by_key(|profile| profile.plugin_source().is_none())
        };
        self.profile.clone().or_else(usual).unwrap_or_default()
    }

    /// The backends as DSH would configure them.
    pub async fn routes(&self) -> Result<Routes> {
        let profile = self.profile();
        let rows = Rows::read(&profile).await?;
        Ok(Setup::read(&profile, &rows).await?.into_routes())
    }
}

fn named_home() -> Option<String> {
    env::var("DSH_HOME")
        .ok()
        .filter(|home| !home.trim().is_empty())
}

pub fn home() -> PathBuf {
    let home = config::user_path(named_home().as_deref().unwrap_or("~/.dsh"));
    std::path::absolute(&home).unwrap_or(home)
}

/// What the Settings pages of a DSH before 0.2 have saved in this file of its home, by section.
pub fn settings(file: &str) -> std::result::Result<Value, String> {
    yaml::read(&home().join(file))
}

/// The `package.json` in `dir`, or null.
pub fn manifest(dir: &Path) -> Value {
    read_text(&dir.join("package.json"))
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default()
}

fn read_text(file: &Path) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?)
        .trim_start_matches('\u{feff}')
        .into())
}
