//! Private folders that stand in for the user's, for version 1.
//!
//! Whatever it is told, version 1 imports the plugin and tool files in its config folders, shows the model the files
//! under `instructions`, and writes failed requests to a log beside its logins. So it gets folders of links to what it
//! needs. No file is read or copied here, since any may hold a key.

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::process::{Launch, private};

/// Below the root, the stand-ins for `~/.config/opencode`, `~/.opencode` and `~/.local/share/opencode`.
const GLOBAL: &str = "config/opencode";
const DOTTED: &str = "home/.opencode";
const DATA: &str = "data/opencode";

/// The names of config files, in the order in which they are read.
const CONFIG_FILES: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];
/// The last name in each folder is taken by a file of ours, so the user's move up.
const OURS: &str = "opencode.jsonc";
const PLACES: [(&str, &str); 3] = [
    (GLOBAL, "config.json"),
    (GLOBAL, "opencode.json"),
    (DOTTED, "opencode.json"),
];

/// What version 1 would import, show to the model or rewrite.
const WITHHELD: [&str; 10] = [
    "plugin",
    "plugins",
    "tool",
    "tools",
    "AGENTS.md",
    "node_modules",
    "package.json",
    "package-lock.json",
    "config",
    ".gitignore",
];

/// Fills the empty folder `root`, and points `launch` at it.
pub fn prepare(launch: Launch, root: &Path) -> io::Result<Launch> {
    let variable = |name: &str| {
        let value = launch.env.get(OsStr::new(name));
        value.filter(|value| !value.is_empty()).map(PathBuf::from)
    };
    let home = variable("HOME")
        .or_else(std::env::home_dir)
        .ok_or_else(|| io::Error::other("there is no home folder"))?;
    let config_home = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
    let data_home = variable("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share"));

    link_config(&config_home.join("opencode"), &home.join(".opencode"), root)?;
    private::create_dir(&root.join(DATA))?;
    link(
        &data_home.join("opencode/auth.json"),
        &root.join(DATA).join("auth.json"),
    )?;
    let launch = launch
        .env("XDG_CONFIG_HOME", root.join("config"))
        .env("XDG_DATA_HOME", root.join("data"))
        .env("OPENCODE_TEST_HOME", root.join("home"));
    with_private_config_dir(launch)
}

/// Writes the config file that is read after all of the user's.
pub fn write_last_config(root: &Path, config: &Value) -> io::Result<()> {
    private::write(&root.join(DOTTED).join(OURS), config.to_string().as_bytes())
}

fn link_config(global: &Path, dotted: &Path, root: &Path) -> io::Result<()> {
    for (folder, real) in [(GLOBAL, [global, dotted]), (DOTTED, [dotted, global])] {
        let folder = root.join(folder);
        skip_download(&folder)?;
        // A config file may have moved to the other folder, and what it names with `{file:…}` has to lie beside it.
        for real in real {
            link_others(real, &folder)?;
        }
    }

    let global_files = CONFIG_FILES.iter().map(|name| global.join(name));
    let dotted_files = CONFIG_FILES.iter().skip(1).map(|name| dotted.join(name));
    let mut files = global_files
        .chain(dotted_files)
        .filter(|file| file.is_file());
    for ((folder, name), file) in PLACES.into_iter().zip(&mut files) {
        link(&file, &root.join(folder).join(name))?;
    }
    if let Some(file) = files.next() {
        return Err(io::Error::other(format!(
            "it has more than three config files; merge {} into another",
            file.display()
        )));
    }

    // Within this folder a list replaces the one before it. Anywhere else it would be added.
    let cleared = json!({ "instructions": [], "plugin": [] });
    private::write(
        &root.join(GLOBAL).join(OURS),
        cleared.to_string().as_bytes(),
    )
}

fn link_others(real: &Path, folder: &Path) -> io::Result<()> {
    for entry in real.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let mut left_out = WITHHELD.iter().chain(&CONFIG_FILES);
        let at = folder.join(&name);
        if !left_out.any(|known| name.eq_ignore_ascii_case(known)) && at.symlink_metadata().is_err()
        {
            link(&entry.path(), &at)?;
        }
    }
    Ok(())
}

/// A second loader in version 1 ignores every switch. It runs the plugins listed in `OPENCODE_CONFIG_DIR`, by default the
/// user's config folder, and those of every folder above the working directory, unless the two are the same.
fn with_private_config_dir(mut launch: Launch) -> io::Result<Launch> {
    skip_download(&launch.cwd)?;
    let theirs = launch
        .env
        .insert("OPENCODE_CONFIG_DIR".into(), launch.cwd.clone().into());
    let mut files = theirs
        .iter()
        .flat_map(|dir| ["opencode.jsonc", "opencode.json"].map(|name| Path::new(dir).join(name)));
    if let Some(file) = files.find(|file| file.is_file()) {
        launch
            .env
            .entry("OPENCODE_CONFIG".into())
            .or_insert(file.into());
    }
    Ok(launch)
}

/// Version 1 downloads its plugin kit into each config folder that lacks these two.
fn skip_download(folder: &Path) -> io::Result<()> {
    private::create_dir(&folder.join("node_modules"))?;
    let lock = json!({ "packages": { "": { "dependencies": { "@opencode-ai/plugin": "*" } } } });
    private::write(
        &folder.join("package-lock.json"),
        lock.to_string().as_bytes(),
    )
}

#[cfg(unix)]
fn link(target: &Path, at: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, at)
}

/// Symbolic links take a privilege there, and these two kinds do not.
#[cfg(windows)]
fn link(target: &Path, at: &Path) -> io::Result<()> {
    if target.is_dir() {
        junction::create(target, at)
    } else if target.is_file() {
        std::fs::hard_link(target, at)
    } else {
        Ok(())
    }
}
