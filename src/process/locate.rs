//! Finds a program, also from a desktop app, which starts with a bare PATH.

use std::{
    cmp::Reverse,
    collections::HashSet,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    cmd_shim::{self, Target},
    paths::user_path,
};

/// Where package managers put executables. A place that starts with a variable counts only if that is set.
const USUAL_PLACES: &[&str] = &[
    "~/.local/bin",
    "$NPM_CONFIG_PREFIX/bin",
    "$PNPM_HOME",
    "$PNPM_HOME/bin",
    "$BUN_INSTALL/bin",
    "$VOLTA_HOME/bin",
    "$NVM_DIR/versions/node/*/bin",
    "$NVM_SYMLINK",
    "$HOMEBREW_PREFIX/bin",
    "~/.npm-global/bin",
    "~/.npm-packages/bin",
    "~/.local/share/pnpm",
    "~/.local/share/pnpm/bin",
    "~/Library/pnpm",
    "~/Library/pnpm/bin",
    "~/.bun/bin",
    "~/.volta/bin",
    "~/.nvm/versions/node/*/bin",
    "~/.config/nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/Library/Application Support/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/shims",
    "~/.asdf/shims",
    "~/.yarn/bin",
    "~/.nix-profile/bin",
    "~/bin",
    "$APPDATA/npm",
    "$LOCALAPPDATA/pnpm",
    "$LOCALAPPDATA/pnpm/bin",
    "$LOCALAPPDATA/Volta/bin",
    "$LOCALAPPDATA/Microsoft/WinGet/Links",
    "$ProgramFiles/nodejs",
    "~/scoop/shims",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/usr/bin",
];

/// The folders in which to look, in order.
#[derive(Debug)]
pub struct Search {
    pub folders: Vec<PathBuf>,
    /// Those that do not exist yet. A `*` in one stands for a version.
    absent: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    /// Changes when the program is upgraded or replaced.
    pub fingerprint: String,
    /// What to start in its place, and with which argument. For a package manager's `.cmd` file, that involves no shell.
    behind: Option<(PathBuf, Option<PathBuf>)>,
}

impl Search {
    /// `first`, then `path` (a PATH value), then `last` and the usual places.
    pub fn new(first: &[String], path: Option<OsString>, last: &[String]) -> Self {
        let mut folders: Vec<_> = first.iter().flat_map(|place| expand(place)).collect();
        // A relative entry would find a program in whichever project DSH was started in.
        folders.extend(
            env::split_paths(&path.unwrap_or_default()).filter(|folder| folder.is_absolute()),
        );
        folders.extend(
            last.iter()
                .map(String::as_str)
                .chain(USUAL_PLACES.iter().copied())
                .flat_map(expand),
        );
        let mut seen = HashSet::new();
        folders.retain(|folder| seen.insert(folder.clone()));
        Self::among(folders)
    }

    /// These places and no others.
    pub fn only(places: &[&str]) -> Self {
        Self::among(places.iter().copied().flat_map(expand).collect())
    }

    fn among(folders: Vec<PathBuf>) -> Self {
        let (folders, absent) = folders.into_iter().partition(|folder| folder.is_dir());
        Self { folders, absent }
    }

    /// Where a program with one of these names would be found, now or once it is installed.
    pub fn places(&self, names: &[PathBuf]) -> Vec<PathBuf> {
        let folders = self.folders.iter().chain(&self.absent);
        folders
            .flat_map(|folder| names.iter().map(|name| folder.join(name)))
            .collect()
    }

    /// The search for a program that has no places of its own.
    pub fn usual() -> Self {
        Self::new(&[], env::var_os("PATH"), &[])
    }

    /// The first of `names` in the first folder that has one. On Windows, `PATHEXT` applies.
    pub fn find(&self, names: &[impl AsRef<str>]) -> Option<Program> {
        self.folders.iter().find_map(|folder| {
            names
                .iter()
                .find_map(|name| Program::at(&folder.join(name.as_ref())))
        })
    }

    /// A program as a user names it: by a path, or by a bare name to search for.
    pub fn named(&self, name: &str) -> Option<Program> {
        let path = user_path(name);
        if path.components().count() > 1 {
            Program::at(&path)
        } else {
            self.find(&[name.trim()])
        }
    }
}

impl Program {
    fn new(path: PathBuf) -> Self {
        let mut program = Self {
            fingerprint: stamp(&path),
            path,
            behind: None,
        };
        program.behind = match cmd_shim::target(&program.path) {
            Some(Target::Executable(file)) => Some((file, None)),
            Some(Target::NodeScript(script)) => {
                program.node().map(|node| (node.path, Some(script)))
            }
            None => None,
        };
        program
    }

    /// The executable at an absolute path.
    pub fn at(path: &Path) -> Option<Self> {
        path.is_absolute()
            .then(|| which::which(path).ok())
            .flatten()
            .map(Self::new)
    }

    pub fn command(&self) -> Command {
        let Some((executable, script)) = &self.behind else {
            return Command::new(&self.path);
        };
        let mut command = Command::new(executable);
        command.args(script);
        command
    }

    /// `path` with Node on it, since npm's launchers start with `#!/usr/bin/env node`.
    pub fn path_with_node(&self, path: OsString) -> OsString {
        let path = if path.is_empty() && cfg!(unix) {
            "/usr/bin:/bin".into()
        } else {
            path
        };
        let mut search = Search {
            folders: env::split_paths(&path).collect(),
            absent: Vec::new(),
        };
        let folder_of = |program: &Self| program.path.parent().map(Path::to_path_buf);
        let on_path = folder_of(self).is_some_and(|folder| search.folders.contains(&folder));
        match self.node_beside() {
            // A bare PATH may have a system's Node that is too old for a program from a version manager.
            Some(node) if !on_path => drop(search.folders.splice(..0, folder_of(&node))),
            _ if search.find(&["node"]).is_some() => return path,
            _ => search
                .folders
                .extend(self.node().as_ref().and_then(folder_of)),
        }
        env::join_paths(search.folders).unwrap_or(path)
    }

    fn node(&self) -> Option<Self> {
        // A `node.cmd` that is itself a script would lead here again.
        if self.path.file_stem() == Some("node".as_ref()) {
            return None;
        }
        self.node_beside()
            .or_else(|| Search::usual().find(&["node"]))
    }

    /// The Node that installed it, if it came from npm.
    fn node_beside(&self) -> Option<Self> {
        Self::at(&self.path.with_file_name("node"))
    }
}

/// Changes when the file does, which it tells without opening it.
pub fn stamp(path: &Path) -> String {
    let file = path.canonicalize().unwrap_or_else(|_| path.into());
    // npm gives every file of a package the same modification time; the time of creation tells installs apart.
    let stamp = file
        .metadata()
        .ok()
        .map(|about| (about.len(), about.modified().ok(), about.created().ok()));
    format!("{file:?} {stamp:?}")
}

/// The folders that a place stands for: those of its versions, highest first, and then the place as it is written.
fn expand(place: &str) -> Vec<PathBuf> {
    if let Some(place) = place.strip_prefix('$') {
        let (name, rest) = place.split_at(place.find('/').unwrap_or(place.len()));
        let folder = env::var(name)
            .ok()
            .filter(|folder| Path::new(folder).is_absolute());
        return folder.map_or_else(Vec::new, |folder| expand(&format!("{folder}{rest}")));
    }
    let Some((before, after)) = place.split_once("/*") else {
        return vec![user_path(place)];
    };
    let mut versions: Vec<_> = user_path(before)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    versions.sort_by_cached_key(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        Reverse(
            name.split(|c: char| !c.is_ascii_digit())
                .filter_map(|number| number.parse().ok())
                .collect::<Vec<u64>>(),
        )
    });
    versions
        .iter()
        .map(|entry| entry.path().join(after.trim_start_matches('/')))
        .chain([user_path(place)])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_folders_come_newest_first_and_relative_entries_never() {
        let root = tempfile::tempdir().unwrap();
        let bin = |version: &str| root.path().join(version).join("bin");
        ["v9.1.0", "v22.2.0", "v22.10.0"]
            .iter()
            .for_each(|version| std::fs::create_dir_all(bin(version)).unwrap());
        let path = env::join_paths([Path::new("."), root.path()]).unwrap();
        let search = Search::new(
            &[format!("{}/*/bin", root.path().display())],
            Some(path),
            &[],
        );
        assert_eq!(
            search.folders[..4],
            [
                bin("v22.10.0"),
                bin("v22.2.0"),
                bin("v9.1.0"),
                root.path().into()
            ]
        );
    }
}
