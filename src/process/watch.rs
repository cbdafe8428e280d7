//! Notices when files appear or change, without polling.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Watches until it is dropped. It does not follow folders that appear, so make a new one after each change.
pub struct Watch {
    _watcher: RecommendedWatcher,
}

impl Watch {
    /// Signals `changed` for anything that happens to one of `files`, or to a folder on the way to it.
    pub fn new(files: Vec<PathBuf>, changed: Arc<Notify>) -> notify::Result<Self> {
        let nearest_folders = files
            .iter()
            .filter_map(|file| file.ancestors().skip(1).find(|folder| folder.is_dir()));
        // On macOS, a folder's watch does not see writes to its files.
        let existing_files = files
            .iter()
            .map(PathBuf::as_path)
            .filter(|file| file.is_file());
        let watched: BTreeSet<_> = nearest_folders
            .chain(existing_files)
            .map(Path::to_path_buf)
            .collect();

        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let Ok(event) = event else { return };
            let matters = |path: &PathBuf| files.iter().any(|file| leads_to(path, file));
            if !event.kind.is_access() && event.paths.iter().any(matters) {
                changed.notify_one();
            }
        })?;
        for path in watched {
            // One that cannot be read has nothing in it that we could use.
            let _ = watcher.watch(&path, RecursiveMode::NonRecursive);
        }
        Ok(Self { _watcher: watcher })
    }
}

/// Whether `path` is `file` or a folder above it. A `*` in `file` is any name, and on Windows a program has an extension.
fn leads_to(path: &Path, file: &Path) -> bool {
    let mut wanted = file.iter();
    let is_above = path.iter().all(|name| {
        wanted
            .next()
            .is_some_and(|wanted| wanted == name || wanted == "*")
    });
    is_above || (cfg!(windows) && path.with_extension("") == file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_file_and_the_folders_above_it_matter() {
        let file = Path::new("/home/versions/*/bin/cli");
        for (path, matters) in [
            ("/home/versions", true),
            ("/home/versions/v26", true),
            ("/home/versions/v26/bin/cli", true),
            ("/home/versions/v26/bin/other", false),
            ("/home/.bash_history", false),
        ] {
            assert_eq!(leads_to(Path::new(path), file), matters, "{path}");
        }
    }
}
