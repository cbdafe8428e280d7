//! The plugin in each of DSH's profiles.

use std::{env, path::Path, sync::LazyLock};

use serde_json::json;

use super::report::{Level, Section};
use crate::commands::{
    Result,
    host::{self, OUR_ROW, Profile, Rows},
    package::{self, NAME, VERSION},
};

pub fn examine(profiles: &[(Profile, Result<Rows>)]) -> Section {
    let mut section = Section::new("profiles", "Profiles");
    let profiles: Vec<_> = profiles
        .iter()
        .filter(|(profile, _)| profile.exists())
        .collect();
    let facts = profiles
        .iter()
        .map(|(profile, _)| json!({ "name": profile.name, "plugin": profile.plugin_version() }));
    section.fact("profiles", facts.collect::<Vec<_>>());
    if profiles.iter().all(|(profile, _)| !profile.has_plugin()) {
        let text = format!("No profile in {} has the plugin", host::home().display());
        section.add(Level::Problem, text).fix("dsh-llmd install");
        return section;
    }
    for (profile, rows) in profiles {
        let (level, text, reinstall) = plugin_in(profile, rows);
        let finding = section.add(level, format!("{profile}: {text}"));
        if reinstall {
            finding.fix(format!("dsh-llmd install --profile {profile}"));
        }
    }
    if let Some(binary) = env::var("DSH_LLMD_BIN")
        .ok()
        .filter(|binary| !binary.trim().is_empty())
    {
        section.add(
            Level::Note,
            format!("DSH_LLMD_BIN makes DSH run {binary} in place of the installed daemon"),
        );
    }
    section
}

/// The state of the plugin, and whether installing it would help.
fn plugin_in(profile: &Profile, rows: &Result<Rows>) -> (Level, String, bool) {
    if !profile.has_plugin() {
        return (
            Level::Warning,
            "lacks the plugin, so it has none of the CLIs' models".into(),
            true,
        );
    }
    let Some(version) = profile.plugin_version() else {
        return (
            Level::Problem,
            "the plugin's files are missing".into(),
            true,
        );
    };
    if !profile.bundles().iter().any(|bundle| bundle == NAME) {
        return (
            Level::Warning,
            format!("plugin {version}, but it is not among the profile's bundles"),
            true,
        );
    }
    match rows {
        Err(error) => (
            Level::Problem,
            format!("plugin {version}, but DSH cannot boot. {error}"),
            false,
        ),
        Ok(rows)
            if rows
                .find(OUR_ROW)
                .is_some_and(|row| row["disabled"] == true) =>
        {
            (
                Level::Warning,
                format!("plugin {version}, but its row has `disabled: true`"),
                false,
            )
        }
        Ok(_) if version != VERSION => (
            Level::Warning,
            format!("plugin {version}, while this is {VERSION}"),
            true,
        ),
        Ok(_) if is_another_build(&package::binary(&profile.package_dir(NAME))) => (
            Level::Warning,
            format!("plugin {version}, but another build than this one"),
            true,
        ),
        Ok(_) => (Level::Ok, format!("plugin {version}"), false),
    }
}

fn is_another_build(installed: &Path) -> bool {
    static OURS: LazyLock<Option<String>> =
        LazyLock::new(|| package::build_id(&env::current_exe().ok()?).ok());
    package::build_id(installed)
        .is_ok_and(|theirs| OURS.as_ref().is_some_and(|ours| *ours != theirs))
}
