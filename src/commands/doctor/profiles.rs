//! DSH's side: the programs that it needs, and the plugin in its profiles.

use std::{env, path::Path};

use serde_json::json;
use tokio::process::Command;

use super::report::{Level, Section, tested, version_in};
use crate::{
    commands::{
        host::{self, Dsh, Profile, Rows},
        package::{self, NAME, VERSION},
    },
    process::Search,
};

const TESTED_DSH: &str = "0.1.0-rc.8";
const OLDEST_NODE: u32 = 22;

pub async fn programs() -> Section {
    let mut section = Section::new("dsh", "DSH");
    let (dsh, search) = (Dsh::find(), Search::usual());
    let of_user = |name| search.find(&[name]).map(|program| (host::command(&program), program.path));
    let found = [dsh.as_ref().map(|dsh| (dsh.command(), dsh.path().clone())), of_user("node"), of_user("pnpm")];
    let [dsh_found, node, pnpm] = found.map(async |found| {
        let (command, path) = found?;
        Some((version(command).await, path))
    });
    let (dsh_found, node, pnpm) = tokio::join!(dsh_found, node, pnpm);

    let self_contained = dsh.is_some_and(|dsh| dsh.from_desktop_app);
    let needed = |level| if self_contained { Level::Note } else { level };
    for (name, found, level, fix) in [
        ("dsh", dsh_found, Level::Problem, Dsh::INSTALL),
        ("node", node, needed(Level::Problem), ""),
        ("pnpm", pnpm, needed(Level::Warning), "npm install -g pnpm"),
    ] {
        section.fact(name, found.as_ref().map(|(version, path)| json!({ "path": path.to_str(), "version": version })));
        let node_remedy = format!("DSH needs Node {OLDEST_NODE} or newer, from https://nodejs.org");
        let remedy = if name == "node" { format!(". {node_remedy}") } else { String::new() };
        match found {
            None => section.add(level, format!("{name} is not installed{remedy}")).fix(fix),
            Some((None, path)) => {
                section.add(level, format!("{name} at {} does not run{remedy}", path.display())).fix(fix)
            }
            Some((Some(version), path)) => {
                let too_old = name == "node" && major(&version) < OLDEST_NODE;
                let version = if name == "dsh" { tested(&version, &[TESTED_DSH]).1 } else { version };
                let text = format!("{name} {version} at {}", path.display());
                if too_old {
                    section.add(level, text + &remedy)
                } else {
                    section.add(Level::Ok, text)
                };
            }
        }
    }
    section
}

async fn version(mut command: Command) -> Option<String> {
    // In a project, a version manager would answer for that project.
    command.arg("--version").current_dir(env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(env::temp_dir));
    version_in(&host::output(command, host::QUICK).await.ok()?)
}

fn major(version: &str) -> u32 {
    version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or_default()
}

pub fn profiles() -> Section {
    let mut section = Section::new("profiles", "Profiles");
    let profiles = Profile::all();
    let facts = profiles.iter().map(|profile| json!({ "name": profile.name, "plugin": profile.plugin_version() }));
    section.fact("profiles", facts.collect::<Vec<_>>());
    if profiles.iter().all(|profile| profile.plugin_source().is_none()) {
        let text = format!("No profile in {} has the plugin", host::home().display());
        section.add(Level::Problem, text).fix("dsh-llmd install");
        return section;
    }
    for profile in profiles {
        let (level, text, reinstall) = plugin_in(&profile);
        let finding = section.add(level, format!("{profile}: {text}"));
        if reinstall {
            finding.fix(format!("dsh-llmd install --profile {profile}"));
        }
    }
    if let Some(binary) = env::var("DSH_LLMD_BIN").ok().filter(|binary| !binary.trim().is_empty()) {
        section.add(Level::Note, format!("DSH_LLMD_BIN makes DSH run {binary} in place of the installed daemon"));
    }
    section
}

/// The state of the plugin, and whether installing it would help.
fn plugin_in(profile: &Profile) -> (Level, String, bool) {
    if profile.plugin_source().is_none() {
        return (Level::Note, "no plugin".into(), true);
    }
    let Some(version) = profile.plugin_version() else {
        return (Level::Problem, "the plugin's files are missing".into(), true);
    };
    if !profile.bundles().iter().any(|bundle| bundle == NAME) {
        return (Level::Warning, format!("plugin {version}, but it is not among the profile's bundles"), true);
    }
    match Rows::read(profile) {
        Err(error) => (Level::Problem, format!("plugin {version}, but DSH cannot boot. {error}"), false),
        Ok(rows) if rows.ours()["disabled"] == true => {
            (Level::Warning, format!("plugin {version}, but its row has `disabled: true`"), false)
        }
        Ok(_) if version != VERSION => (Level::Warning, format!("plugin {version}, while this is {VERSION}"), true),
        Ok(_) if is_another_build(&package::binary(&profile.package_dir(NAME))) => {
            (Level::Warning, format!("plugin {version}, but another build than this one"), true)
        }
        Ok(_) => (Level::Ok, format!("plugin {version}"), false),
    }
}

fn is_another_build(installed: &Path) -> bool {
    let ours = || package::build_id(&env::current_exe()?);
    package::build_id(installed).is_ok_and(|theirs| ours().is_ok_and(|ours| ours != theirs))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tested_dsh_is_the_one_that_the_tests_run() {
        let pin = host::manifest(&Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/pins/dsh"));
        assert_eq!(pin["dependencies"]["@deepseek-ai/dsh"], TESTED_DSH);
    }
}
