//! The `.cmd` files that npm, pnpm and Yarn write on Windows in place of a link.
//!
//! Running one means running `cmd.exe`, which gives `%`, `&` and quotes in arguments a meaning, takes no newline and at
//! most 8,191 characters. So we start what the file would have started.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

#[derive(Debug, PartialEq)]
pub enum Target {
    Executable(PathBuf),
    NodeScript(PathBuf),
}

/// What `shim` passes its arguments to, if it is a package manager's.
pub fn target(shim: &Path) -> Option<Target> {
    shim.extension()
        .filter(|extension| extension.eq_ignore_ascii_case("cmd"))?;
    let text = fs::read_to_string(shim).ok()?;
    // Before the file comes nothing, or Node: as `node`, by its path, or as npm's `%_prog%`.
    let call = r#"(?im)(?:^[ \t]*@?|(node|node\.exe"|%_prog%")[ \t]+)"%(?:dp0%|~dp0)\\?([^"%]+)"[ \t]+%\*"#;
    let call = Regex::new(call).ok()?.captures(&text)?;
    let file = call[2]
        .split('\\')
        .fold(shim.parent()?.to_owned(), |path, part| path.join(part));
    match call.get(1) {
        _ if !file.is_file() => None,
        Some(_) => text
            .contains("node.exe")
            .then_some(Target::NodeScript(file)),
        None => file
            .extension()?
            .eq_ignore_ascii_case("exe")
            .then_some(Target::Executable(file)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn package_managers_shims_are_seen_through_and_no_other_batch_file_is() {
        let root = tempfile::tempdir().unwrap();
        let file = |name: &str| root.path().join("node_modules").join("cli").join(name);
        fs::create_dir_all(file("")).unwrap();
        ["run", "run.exe"]
            .iter()
            .for_each(|name| fs::write(file(name), "").unwrap());
        let script = || Some(Target::NodeScript(file("run")));
        let executable = Some(Target::Executable(file("run.exe")));
        let npm = "SET \"_prog=%dp0%\\node.exe\"\r\nendLocal & \"%_prog%\"  \"%dp0%\\node_modules\\cli\\run\" %*\r\n";
        for (text, expected) in [
            (npm, script()),
            (
                "@IF EXIST x (\r\n  \"%~dp0\\node.exe\"  \"%~dp0\\node_modules\\cli\\run\" %*\r\n)",
                script(),
            ),
            (
                "CALL :find_dp0\r\n\"%dp0%\\node_modules\\cli\\run.exe\"   %*\r\n",
                executable,
            ),
            (&npm.replace("node.exe", "python.exe"), None),
            (&npm.replace("\\run", "\\gone"), None),
            ("\"%~dp0App.exe\" \"%~dp0node_modules\\cli\\run\" %*", None),
        ] {
            let shim = root.path().join("cli.CMD");
            fs::write(&shim, text).unwrap();
            assert_eq!(target(&shim), expected, "{text}");
        }
    }
}
