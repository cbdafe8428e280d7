//! DSH as it is installed on this machine: its home, profiles, config and command.

mod dsh;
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
    profile::Profile,
    rows::Rows,
    yaml::read as read_yaml,
};
use super::{Result, terminal};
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

/// The `package.json` in `dir`, or null.
pub fn manifest(dir: &Path) -> Value {
    read_text(&dir.join("package.json")).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// Under DSH, the CLIs get the variables of the `.env` in DSH's home, so they do here. Call it before any thread starts.
pub fn load_env_file() {
    let file = home().join(".env");
    let Ok(text) = read_text(&file) else { return };
    // The library's error would quote the line, which may hold a key.
    if dotenvy::from_read(text.as_bytes()).is_err() {
        terminal::warn(&format!("Only part of {} could be read. Put single quotes around its values.", file.display()));
    }
}

fn read_text(file: &Path) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).trim_start_matches('\u{feff}').into())
}
