//! DSH's home folder, and the files that we read in it.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::process;

/// A `package.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub name: String,
    pub version: Option<String>,
    pub dependencies: BTreeMap<String, String>,
    pub optional_dependencies: BTreeMap<String, String>,
    pub dsh: DshSection,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DshSection {
    pub profile: ProfileSection,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProfileSection {
    pub bundles: Vec<String>,
}

pub fn named_home() -> Option<String> {
    env::var("DSH_HOME")
        .ok()
        .filter(|home| !home.trim().is_empty())
}

pub fn home() -> PathBuf {
    let home = process::user_path(named_home().as_deref().unwrap_or("~/.dsh"));
    std::path::absolute(&home).unwrap_or(home)
}

/// The `package.json` in `dir`. Empty if there is none.
pub fn manifest(dir: &Path) -> Manifest {
    let text = read_text(&dir.join("package.json")).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

pub fn read_text(file: &Path) -> io::Result<String> {
    let bytes = fs::read(file)?;
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .into())
}
