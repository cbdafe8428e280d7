//! DSH itself, and the programs around it.

use std::{env, path::PathBuf};

use serde::Serialize;
use tokio::process::Command;

use super::report::{Level, Section, tested, version_in};
use crate::{
    commands::host::{self, Dsh},
    process::Search,
};

const TESTED_DSH: [&str; 3] = ["0.2.1-rc.2", "0.1.5-rc.1", "0.1.0-rc.8"];

#[derive(Serialize)]
struct Found {
    path: PathBuf,
    /// `None` if it does not run.
    version: Option<String>,
}

impl Found {
    async fn ask(path: PathBuf, mut command: Command) -> Self {
        // In a project, a version manager would answer for that project.
        let outside = env::home_dir()
            .filter(|home| home.is_dir())
            .unwrap_or_else(env::temp_dir);
        command.arg("--version").current_dir(outside);
        let printed = host::output(command, host::QUICK).await.unwrap_or_default();
        Self {
            path,
            version: version_in(&printed),
        }
    }

    async fn named(name: &str) -> Option<Self> {
        let program = Search::usual().find(&[name])?;
        Some(Self::ask(program.path.clone(), host::command(&program)).await)
    }
}

pub async fn examine() -> Section {
    let dsh = Dsh::find();
    let ask_dsh = async {
        let dsh = dsh.as_ref()?;
        Some(tokio::join!(
            Found::ask(dsh.path().clone(), dsh.command()),
            dsh.home_command()
        ))
    };
    let (asked, node) = tokio::join!(ask_dsh, Found::named("node"));
    let (found, home_command) = asked.unzip();

    let mut section = Section::new("dsh", "DSH");
    report_dsh(&mut section, found.as_ref());
    if let Some(command) = home_command.flatten() {
        section.add(Level::Warning, Dsh::NEEDS_HOME).fix(command);
    }
    // Whether DSH runs says all there is to say about Node: the one from PyPI and the desktop app bring their own.
    if let Some(Found {
        path,
        version: Some(version),
    }) = &node
    {
        section.add(Level::Ok, format!("node {version} at {}", path.display()));
    }
    section.fact("dsh", found);
    section.fact("node", node);
    section
}

fn report_dsh(section: &mut Section, dsh: Option<&Found>) {
    let npm = Dsh::INSTALL_WITH_NPM;
    match dsh {
        Some(Found {
            path,
            version: Some(version),
        }) => {
            section.add(
                Level::Ok,
                format!(
                    "dsh {} at {}",
                    tested(version, &TESTED_DSH).1,
                    path.display()
                ),
            );
        }
        Some(Found {
            path,
            version: None,
        }) => {
            let text = format!(
                "dsh at {} does not run. If it is from npm, it needs Node 22 or newer.",
                path.display()
            );
            section.add(Level::Problem, text).fix(Dsh::INSTALL);
        }
        None => {
            let text = format!(
                "No dsh was found. Activate the Python environment that has it, or install it (also: `{npm}`)."
            );
            section.add(Level::Problem, text).fix(Dsh::INSTALL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tested_versions_of_dsh_are_those_that_the_tests_run() {
        let hosts = std::fs::read_to_string(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/e2e/support/hosts.mjs"
        ));
        let versions: Vec<_> = hosts
            .unwrap()
            .split("version: ")
            .skip(1)
            .filter_map(|rest| Some(rest.split(['\'', '"']).nth(1)?.to_owned()))
            .collect();
        assert_eq!(versions, TESTED_DSH);
    }
}
