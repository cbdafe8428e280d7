//! How each major version is launched so that it only thinks.

use std::{
    ffi::OsStr,
    fmt::Display,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{mirror, port::Port, version::Major};
use crate::{
    driver::Files,
    dsh::{Code, Failure},
    json,
    process::{Launch, Temporary, private},
};

/// The name of our agent, and the title of our sessions. A session with a title costs no request for one.
pub const AGENT: &str = "dsh-llmd";
/// The ids of `guard.js` and `plugin.js`.
pub const GUARD_PLUGIN: &str = "dsh-llmd-guard";
pub const STEP_PLUGIN: &str = "dsh-llmd";
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
/// An agent without a prompt gets the vendor's, which describes tools that are not there.
const AGENT_PROMPT: &str = "You are a helpful assistant.";
const PLUGIN_DIR: &str = "dsh-llmd-plugins";
const PLUGINS: [(&str, &[u8]); 2] = [
    (GUARD_PLUGIN, include_bytes!("guard.js")),
    (STEP_PLUGIN, include_bytes!("plugin.js")),
];
/// Version 2's own plugins that are switched off.
const BUILT_IN: [&str; 6] = [
    // It would send a call to `bash` to the native shell.
    "-opencode.tool.input.repair",
    "-opencode.config.instruction",
    "-opencode.config.reference",
    "-opencode.prompt.identity",
    "-opencode.warming",
    // It runs Claude Code, and has that keep transcripts.
    "-opencode.provider.claude-agent",
];

/// All that one server needs.
pub struct Recipe {
    pub launch: Launch,
    pub major: Major,
    pub password: String,
    /// For this server alone: another may be running, and both versions read their files again.
    pub folder: PathBuf,
    _folder: Temporary<TempDir>,
    _port: Port,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Users,
    /// Version 2 then loses the logins that it has stored, since they are in the same database as its sessions.
    InMemory,
}

/// The CLI with no arguments yet.
pub fn bare_launch(files: &Files) -> Result<Launch, Failure> {
    // It unpacks libraries there and leaves them.
    let unpacked = files.scratch().dir("opencode-tmp")?;
    Ok(files.launch()?.env("TMPDIR", unpacked))
}

impl Recipe {
    pub fn new(
        files: &Files,
        major: Major,
        database: Database,
        port: Port,
    ) -> Result<Self, Failure> {
        let folder =
            TempDir::new_in(files.scratch().dir("opencode-servers")?).map_err(unprepared)?;
        let password = uuid::Uuid::new_v4().simple().to_string();
        let mut launch = bare_launch(files)?
            .args(&files.preset.args)
            .args(["--port", &port.number().to_string()])
            .env("OPENCODE_SERVER_PASSWORD", &password)
            .env("OPENCODE_PASSWORD", &password);
        if database == Database::InMemory {
            launch = launch.env("OPENCODE_DB", ":memory:");
        }
        let launch = match major {
            Major::One => version_1(launch, folder.path())?,
            Major::Two => version_2(launch, folder.path())?,
        };
        Ok(Self {
            launch,
            major,
            password,
            folder: folder.path().into(),
            _folder: folder.into(),
            _port: port,
        })
    }
}

/// The `provider` key of version 1's config.
pub fn timers_off<'a>(providers: impl Iterator<Item = &'a String>) -> Map<String, Value> {
    let off =
        json!({ "options": { "timeout": false, "headerTimeout": false, "chunkTimeout": false } });
    providers.map(|id| (id.clone(), off.clone())).collect()
}

fn version_1(launch: Launch, folder: &Path) -> Result<Launch, Failure> {
    let mut config = users_config(&launch);
    // These come after the file that `v1::prepare` writes, and would undo it.
    if let Some(providers) = config.get("provider").and_then(Value::as_object) {
        let off = timers_off(providers.keys());
        overlay(&mut config, json!({ "provider": off }));
    }
    if let Some(config) = config.as_object_mut() {
        config.shift_remove("mcp");
    }
    let ours = json!({
        "agent": { AGENT: { "mode": "primary", "prompt": AGENT_PROMPT, "permission": { "*": "deny" } } },
        "compaction": { "auto": false, "prune": false }, "instructions": [],
        "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
        "experimental": { "openTelemetry": false },
    });
    overlay(&mut config, ours);
    // It does not watch its stdin, so there is nothing to wait for.
    let launch = Launch {
        grace: Duration::ZERO,
        ..launch
    };
    let launch = launch
        .env("OPENCODE_PURE", "1")
        .env(CONFIG, config.to_string());
    mirror::prepare(launch, folder).map_err(unprepared)
}

fn version_2(launch: Launch, folder: &Path) -> Result<Launch, Failure> {
    let mut plugins = Vec::from(BUILT_IN.map(String::from));
    for (name, source) in PLUGINS {
        let plugin = folder.join(PLUGIN_DIR).join(name);
        private::write(&plugin.join("index.js"), source).map_err(unprepared)?;
        plugins.push(plugin.to_string_lossy().into());
    }
    let rule = |action, resource: &str, effect| json!({ "action": action, "resource": resource, "effect": effect });
    let ours = json!({
        "agents": { AGENT: { "mode": "primary", "system": AGENT_PROMPT, "permissions": [rule("*", "*", "deny")] } },
        "plugins": plugins,
        "policies": [
            rule("plugin.use", "*", "deny"), rule("mcp.use", "*", "deny"), rule("skill.use", "*", "deny"),
            rule("plugin.use", &format!("*{PLUGIN_DIR}*"), "allow"),
        ],
        "compaction": { "auto": false }, "share": "disabled", "snapshots": false,
    });
    let mut config = users_config(&launch);
    overlay(&mut config, ours);
    // Its log would keep a provider's errors, which may quote the request.
    let launch = launch.args(["--stdio", "--log-level", "none"]);
    Ok(launch.env(CONFIG, config.to_string()))
}

/// Only this variable beats every config file. The user's own value may hold their providers.
fn users_config(launch: &Launch) -> Value {
    let text = launch.env.get(OsStr::new(CONFIG));
    text.and_then(|text| json::parse(text.to_str()?).ok())
        .unwrap_or_default()
}

fn overlay(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                overlay(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above,
    }
}

pub fn unprepared(why: impl Display) -> Failure {
    let message =
        format!("OpenCode's private folders cannot be set up: {why}. Run `dsh-llmd doctor`.");
    Failure::new(Code::InvalidConfig, message)
}
