//! How each major version is launched so that it only thinks.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Map, Value, json};

use super::{AGENT, Major};
use crate::{
    process::{Launch, Launcher, private},
    seam::{Failure, json},
};

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const PLUGIN_DIR: &str = "opencode-dsh-llmd-plugin";
/// An agent without a prompt gets the vendor's, which describes tools that are not there.
const AGENT_PROMPT: &str = "You are a helpful assistant.";
/// What version 1 would import or read out of the user's config folder.
const WITHHELD: [&str; 8] = [
    "plugin",
    "plugins",
    "tool",
    "tools",
    "AGENTS.md",
    "node_modules",
    "package.json",
    "package-lock.json",
];

/// `mcp_servers` are the user's, which version 1 switches off only by name.
pub fn launch(
    launcher: &Launcher,
    major: Major,
    port: u16,
    password: &str,
    mcp_servers: &[String],
) -> Result<Launch, Failure> {
    let scratch = &launcher.scratch;
    let launch = (launcher
        .launch()?
        .args(&launcher.preset.args)
        .args(["--port", &port.to_string()]))
    .env("OPENCODE_SERVER_PASSWORD", password)
    .env("OPENCODE_PASSWORD", password)
    // It unpacks libraries there and leaves them.
    .env("TMPDIR", scratch.dir("opencode-tmp")?);
    let (launch, ours) = match major {
        Major::One => {
            let off: Map<_, _> = mcp_servers
                .iter()
                .map(|name| (name.clone(), json!({ "enabled": false })))
                .collect();
            let config = json!({
                "agent": { AGENT: { "mode": "primary", "prompt": AGENT_PROMPT, "permission": { "*": "deny" } } },
                "compaction": { "auto": false, "prune": false }, "mcp": off,
                "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
            });
            // It does not watch its stdin, so there is nothing to wait for.
            let launch = Launch {
                grace: Duration::ZERO,
                ..launch
            }
            .env("OPENCODE_PURE", "1")
            .env("OPENCODE_DB", ":memory:");
            let launch = with_private_config_home(launch, &scratch.dir("opencode-config")?);
            (with_private_config_dir(launch), config)
        }
        Major::Two => {
            scratch.write(PLUGIN_DIR, "index.js", include_bytes!("plugin.js"))?;
            let rule = |action, resource: &str, effect| json!({ "action": action, "resource": resource, "effect": effect });
            let config = json!({
                "agents": { AGENT: { "mode": "primary", "system": AGENT_PROMPT, "permissions": [rule("*", "*", "deny")] } },
                // The first would send a call to `bash` to the native shell.
                "plugins": [
                    "-opencode.tool.input.repair", "-opencode.config.instruction", "-opencode.prompt.identity",
                    "-opencode.warming", scratch.dir(PLUGIN_DIR)?.to_string_lossy(),
                ],
                "policies": [
                    rule("plugin.use", "*", "deny"), rule("mcp.use", "*", "deny"), rule("skill.use", "*", "deny"),
                    rule("plugin.use", &format!("*{PLUGIN_DIR}*"), "allow"),
                ],
                "compaction": { "auto": false }, "share": "disabled", "snapshots": false,
            });
            (launch.args(["--stdio"]), config)
        }
    };
    // Only this variable beats every config file. The user's own value may hold their providers.
    let theirs = launch
        .env
        .get(OsStr::new(CONFIG))
        .and_then(|text| json::parse(text.to_str()?).ok());
    let config = overlay(theirs.unwrap_or_default(), ours);
    Ok(launch.env(CONFIG, config.to_string()))
}

fn overlay(below: Value, above: Value) -> Value {
    match (below, above) {
        (Value::Object(mut below), Value::Object(above)) => {
            below.extend(above);
            below.into()
        }
        (_, above) => above,
    }
}

/// Version 1 imports the plugin and tool files in the user's config folder whatever it is told. So it gets a folder of
/// links to everything else in there. Where no links can be made, it gets the real one.
fn with_private_config_home(launch: Launch, home: &Path) -> Launch {
    let variable = |name: &str| {
        launch
            .env
            .get(OsStr::new(name))
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let real = variable("XDG_CONFIG_HOME").or_else(|| {
        Some(
            variable("HOME")
                .or_else(std::env::home_dir)?
                .join(".config"),
        )
    });
    match real.map(|real| mirror(&real.join("opencode"), &home.join("opencode"))) {
        Some(Ok(())) => launch.env("XDG_CONFIG_HOME", home),
        _ => {
            tracing::warn!("OpenCode 1 gets the user's config folder, as no links could be made");
            launch
        }
    }
}

/// A second loader in version 1 ignores every switch. It runs the plugins listed in `OPENCODE_CONFIG_DIR`, by default the
/// user's config folder, and those of every folder above the working directory, unless the two are the same.
fn with_private_config_dir(mut launch: Launch) -> Launch {
    let _ = skip_download(&launch.cwd);
    let theirs = launch
        .env
        .insert("OPENCODE_CONFIG_DIR".into(), launch.cwd.clone().into());
    let files = theirs
        .iter()
        .flat_map(|dir| ["opencode.jsonc", "opencode.json"].map(|name| Path::new(dir).join(name)));
    if let Some(file) = files.into_iter().find(|file| file.is_file()) {
        launch
            .env
            .entry("OPENCODE_CONFIG".into())
            .or_insert(file.into());
    }
    launch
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

fn mirror(real: &Path, copy: &Path) -> io::Result<()> {
    let _ = fs::remove_dir_all(copy);
    skip_download(copy)?;
    for entry in real.read_dir().into_iter().flatten().flatten() {
        if WITHHELD
            .iter()
            .all(|name| !entry.file_name().eq_ignore_ascii_case(name))
        {
            link(&entry.path(), &copy.join(entry.file_name()))?;
        }
    }
    Ok(())
}

#[cfg(unix)]
fn link(target: &Path, at: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, at)
}

#[cfg(windows)]
fn link(target: &Path, at: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if target.is_dir() {
        symlink_dir(target, at)
    } else {
        symlink_file(target, at)
    }
}
