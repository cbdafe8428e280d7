//! Paths as people type them.

use std::{env, ffi::OsString, path::PathBuf};

/// A path as people type it: with stray spaces, or starting with `~`.
pub fn user_path(text: &str) -> PathBuf {
    with_home(text.trim())
}

/// Replaces a leading `~`, as a shell would have.
pub fn with_home(text: &str) -> PathBuf {
    match (text.strip_prefix('~'), env::home_dir()) {
        (Some(""), Some(home)) => home,
        (Some(rest), Some(home)) if rest.starts_with(['/', '\\']) => {
            home.join(rest.trim_start_matches(['/', '\\']))
        }
        _ => text.into(),
    }
}

/// The same for each entry of a list such as PATH.
pub fn with_home_in_list(list: &str) -> OsString {
    let folders = env::split_paths(list).map(|folder| with_home(&folder.to_string_lossy()));
    env::join_paths(folders).unwrap_or_else(|_| list.into())
}
