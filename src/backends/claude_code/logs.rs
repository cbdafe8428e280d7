//! Where Claude Code would keep parts of a conversation: its MCP log has every failed tool result, whole.

use std::{ffi::OsStr, path::PathBuf};

use crate::{
    driver::{Files, traces::PerDirectory},
    process::Launch,
};

/// Blocks the log of the CLI that `launch` starts, and removes what was written before there was a block.
pub fn block(files: &Files, launch: &Launch) {
    let Some(parent) = cache(launch) else { return };
    let logs = PerDirectory { parent, hash };
    if !logs.block(&launch.cwd) {
        return;
    }
    logs.sweep(files);
    // This is where it puts a result that it finds too long.
    for folder in files.setup_folders() {
        let parent = folder.join("projects");
        PerDirectory { parent, hash }.sweep(files);
    }
}

/// The CLI's cache folder, which the `env` of its settings does not move.
fn cache(launch: &Launch) -> Option<PathBuf> {
    const NAME: &str = "claude-cli-nodejs";
    let variable = |name: &str| {
        let value = launch.env.get(OsStr::new(name));
        value.filter(|value| !value.is_empty()).map(PathBuf::from)
    };
    let in_home = |path: &str| {
        let home = variable(if cfg!(windows) { "USERPROFILE" } else { "HOME" });
        Some(home.or_else(std::env::home_dir)?.join(path))
    };
    Some(if cfg!(windows) {
        let local = variable("LOCALAPPDATA").or_else(|| in_home("AppData/Local"))?;
        local.join(NAME).join("Cache")
    } else if cfg!(target_os = "macos") {
        in_home("Library/Caches")?.join(NAME)
    } else {
        let cache = variable("XDG_CACHE_HOME").or_else(|| in_home(".cache"))?;
        cache.join(NAME)
    })
}

fn hash(units: &[u16]) -> i32 {
    units.iter().fold(0, |hash, &unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    })
}
