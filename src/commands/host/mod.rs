//! DSH as it is installed on this machine: its home, profiles, config and command.

mod dsh;
mod env_file;
mod profile;
mod rows;
mod yaml;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub use self::{
    dsh::{Dsh, QUICK, command, output},
    env_file::load as load_env_file,
    profile::Profile,
    rows::Rows,
};
use super::Result;
use crate::{adapter::Routes, backends, config};

#[derive(clap::Args)]
pub struct ProfileArg {
    /// The DSH profile whose config to use [default: the first with the plugin, `web` and `desktop` before others]
    #[arg(long, short, value_name = "NAME", value_parser = Profile::existing)]
    profile: Option<Profile>,
}

impl ProfileArg {
    pub fn profile(&self) -> Profile {
        let usual = || Profile::all().into_iter().min_by_key(|profile| profile.plugin_source().is_none());
        self.profile.clone().or_else(usual).unwrap_or_default()
    }

    /// The backends as DSH would configure them.
    pub async fn routes(&self) -> Result<Routes> {
        Ok(routes(Rows::read(&self.profile())?.config().await?))
    }
}

pub fn routes(config: Value) -> Routes {
    Routes::new(backends::ALL, config, config::cache_dir())
}

pub fn home() -> PathBuf {
    let named = env::var("DSH_HOME").ok().filter(|home| !home.trim().is_empty());
    let home = config::user_path(named.as_deref().unwrap_or("~/.dsh"));
    std::path::absolute(&home).unwrap_or(home)
}

/// What DSH's Settings pages have saved, by section.
pub fn settings() -> std::result::Result<Value, String> {
    yaml::read(&home().join("settings.yaml"))
}

/// The `package.json` in `dir`, or null.
pub fn manifest(dir: &Path) -> Value {
    read_text(&dir.join("package.json")).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

fn read_text(file: &Path) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).trim_start_matches('\u{feff}').into())
}
