//! The `.env` in DSH's home. Under DSH the CLIs get its variables, so they do under the commands.

use std::{collections::BTreeMap, path::Path, process::Stdio};

use super::{dsh, home};
use crate::{commands::terminal, process::Search};

/// The call that DSH makes. It expands nothing, unlike a shell or `dotenvy`.
const PARSE: &str = "console.log(JSON.stringify(require('util').parseEnv(require('fs').readFileSync(process.env.DSH_LLMD_FILE, 'utf8'))))";

/// Sets the variables that are not set yet. Call it before any thread starts.
pub fn load() {
    let file = home().join(".env");
    if !file.is_file() {
        return;
    }
    let Some(variables) = parse(&file) else {
        let remedy = "Check its permissions, and that Node 22 or newer is installed.";
        return terminal::warn(&format!("{} could not be read. {remedy}", file.display()));
    };
    // `dotenvy` is here only to set them, which `std` does not offer to safe code.
    for (name, value) in variables.iter().filter(|(_, value)| !value.contains('\0')) {
        let quoted = value.replace('\\', r"\\").replace('"', r#"\""#).replace('$', r"\$").replace('\n', r"\n");
        if dotenvy::from_read(format!("{name}=\"{quoted}\"").as_bytes()).is_err() {
            terminal::warn(&format!("A variable of {} is left out. Give it a name like MY_NAME.", file.display()));
        }
    }
}

fn parse(file: &Path) -> Option<BTreeMap<String, String>> {
    let mut node = dsh::command(&Search::usual().find(&["node"])?).into_std();
    let output = node.args(["-e", PARSE]).env("DSH_LLMD_FILE", file).stdin(Stdio::null()).output().ok()?;
    serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().last()?).ok()
}
