//! Puts the plugin into one profile or takes it out, with the result that `dsh plugin` would have, but with no pnpm.
//!
//! DSH loads the packages in `dsh.profile.bundles` of a profile's manifest, from its `node_modules`. The entry in
//! `dependencies` keeps pnpm from deleting ours. Only the desktop app's profile is left to the app's own `dsh`.

use std::{fs, io, path::Path};

use serde_json::{Value, json};

use super::store::Store;
use crate::commands::{
    Result,
    host::{self, Dsh, Profile, edit, unwritable},
    package::{self, NAME},
};

/// `package` is a folder in the store.
pub async fn add(profile: &Profile, package: &Path) -> Result<()> {
    let source = source(package, profile);
    if profile.is_desktop() {
        let named = format!("{NAME}@{source}");
        return Dsh::for_profile(profile)?
            .plugin(profile, &["add", "--prefer-offline", &named])
            .await;
    }
    let modules = profile.dir().join("node_modules");
    replace_files(&modules, Some(package)).map_err(|error| unwritable(&modules, &error))?;
    list(profile, Some(&source))
}

pub async fn remove(profile: &Profile) -> Result<()> {
    if profile.is_desktop() {
        return Dsh::for_profile(profile)?
            .plugin(profile, &["remove", NAME])
            .await;
    }
    list(profile, None)?;
    let modules = profile.dir().join("node_modules");
    replace_files(&modules, None).map_err(|error| unwritable(&modules, &error))?;
    let _ = fs::remove_dir(modules);
    Ok(())
}

/// Where pnpm finds the package. A path from the profile lets DSH's home be moved, and has no space, which on Windows
/// would split an argument of `dsh plugin`.
fn source(package: &Path, profile: &Profile) -> String {
    let is_linked = profile.dir().ancestors().take(2).any(Path::is_symlink);
    match package.file_name().filter(|_| !is_linked) {
        Some(build) => format!("file:../../{}/{}", Store::FOLDER, build.display()),
        None => format!("file:{}", package.display()),
    }
}

/// No file is written in place: a running DSH may be using it, and pnpm links its files to a store of its own.
fn replace_files(modules: &Path, package: Option<&Path>) -> io::Result<()> {
    fs::create_dir_all(modules)?;
    let aside = tempfile::Builder::new()
        .prefix(".dsh-llmd")
        .tempdir_in(modules)?;
    let new = aside.path().join("new");
    if let Some(package) = package {
        package::write_linked(&new, package)?;
    }
    // An install from npm also has a package with the binary, and pnpm makes commands.
    let mut old = host::manifest(&modules.join(NAME)).optional_dependencies;
    old.retain(|name, _| name.starts_with(NAME) && !name.contains(['/', '\\']));
    let commands = ["", ".CMD", ".ps1"].map(|ending| format!(".bin/{NAME}{ending}"));
    for (at, name) in old
        .into_keys()
        .chain(commands)
        .chain([NAME.into()])
        .enumerate()
    {
        match fs::rename(modules.join(name), aside.path().join(at.to_string())) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    match package {
        Some(_) => fs::rename(new, modules.join(NAME)),
        None => Ok(()),
    }
}

/// Names the plugin in the profile's manifest, as coming from `source`, or takes it out.
fn list(profile: &Profile, source: Option<&str>) -> Result<()> {
    let file = profile.dir().join("package.json");
    edit(&file, |text| {
        let manifest = serde_json::from_str(text).ok();
        let manifest = manifest.and_then(|manifest| listed(manifest, source));
        let manifest = manifest.ok_or_else(|| {
            format!(
                "{} is no profile's manifest. Correct the JSON there.",
                file.display()
            )
        })?;
        Ok(format!("{manifest:#}\n"))
    })?;
    // pnpm's next run brings a lock file up to date. One that locks nothing else is of no use.
    if host::manifest(&profile.dir())
        .dependencies
        .keys()
        .all(|name| name == NAME)
    {
        let _ = fs::remove_file(profile.dir().join("pnpm-lock.yaml"));
    }
    Ok(())
}

fn listed(mut manifest: Value, source: Option<&str>) -> Option<Value> {
    let keys = manifest.as_object_mut()?;
    let dependencies = keys
        .entry("dependencies")
        .or_insert(json!({}))
        .as_object_mut()?;
    match source {
        Some(source) => dependencies.insert(NAME.into(), source.into()),
        None => dependencies.shift_remove(NAME),
    };
    let bundles = manifest
        .pointer_mut("/dsh/profile/bundles")?
        .as_array_mut()?;
    if source.is_none() {
        bundles.retain(|bundle| bundle != NAME);
    } else if !bundles.contains(&NAME.into()) {
        bundles.push(NAME.into());
    }
    Some(manifest)
}
