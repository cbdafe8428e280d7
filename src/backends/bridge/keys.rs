//! The section `agents`, which is the config block of `dsh-llm-agent-virtualization`.

use std::{
    num::{NonZeroU64, NonZeroUsize},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    config::Section,
    driver::{Link, Model, Row},
    dsh::Failure,
    process::user_path,
};

pub const ROUTE: &str = "agent-virtualization";
const OLD_PACKAGE: &str = "dsh-llm-agent-virtualization";

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Keys {
    /// The bridge: a name on PATH or an absolute path. Default `agent-virtualization`.
    pub command: Option<String>,
    /// Arguments that go before `model --config <configPath>`.
    pub args: Vec<String>,
    /// The workspace of a request that comes from no DSH session.
    pub cwd: Option<String>,
    /// How long a bridge has to exit after `model.cancel`.
    grace_ms: f64,
    /// The longest line that a bridge may write.
    pub max_protocol_line_bytes: NonZeroUsize,
    /// How much of the end of a bridge's stderr is kept.
    pub stderr_max_bytes: NonZeroUsize,
    /// The exact catalog. Default: `local-codex` and `local-claude-code`, for the CLIs that are installed.
    pub models: Vec<ModelKeys>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelKeys {
    pub id: String,
    name: Option<String>,
    description: Option<String>,
    /// Runs the row on this CLI's default model, with no bridge.
    preset: Option<PresetCli>,
    /// The file that the bridge is given. Wins over `preset` unless it is gone.
    config_path: Option<String>,
    /// In tokens. Without it, DSH compacts a bridge's conversation only after an overflow.
    context_window: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum PresetCli {
    Codex,
    ClaudeCode,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            cwd: None,
            grace_ms: 5000.0,
            max_protocol_line_bytes: const { NonZeroUsize::new(4 << 20).unwrap() },
            stderr_max_bytes: const { NonZeroUsize::new(64 << 10).unwrap() },
            models: Vec::new(),
        }
    }
}

impl Keys {
    pub fn read(section: &Section) -> Result<Self, Failure> {
        let mut keys: Self = section.own()?;
        keys.cwd.take_if(|cwd| cwd.trim().is_empty());
        if keys
            .command
            .as_ref()
            .is_some_and(|command| command.trim().is_empty())
        {
            return Err(section.invalid("command", "expected a program's name or path"));
        }
        if keys.grace_ms <= 0.0 {
            return Err(section.invalid("graceMs", "expected milliseconds, above 0"));
        }
        for (at, row) in keys.models.iter().enumerate() {
            let problem = if row.id.is_empty() {
                "`id` is empty"
            } else if keys.models[..at].iter().any(|earlier| earlier.id == row.id) {
                "an earlier row has the same `id`"
            } else if row.preset.is_none() && row.config_path().is_none() {
                "expected `preset` or `configPath`"
            } else {
                continue;
            };
            return Err(section.invalid(&format!("models[{at}]"), problem));
        }
        Ok(keys)
    }

    pub fn grace(&self) -> Duration {
        Duration::try_from_secs_f64(self.grace_ms / 1000.0).unwrap_or(Duration::MAX)
    }
}

impl ModelKeys {
    pub async fn row(&self) -> Row {
        let id = self.id.clone();
        let name = self.name.clone().unwrap_or_default();
        let description = self.description.clone();
        let context_window = self.context_window.map(NonZeroU64::get);
        match self.preset().await {
            Some(preset) => Row::Link(Link {
                id,
                name,
                description,
                context_window,
                to: preset.route().into(),
            }),
            None => Row::Own(Box::new(Model {
                route: ROUTE.into(),
                id,
                name,
                description,
                context_window,
                ..Model::default()
            })),
        }
    }

    pub fn config_path(&self) -> Option<&str> {
        self.config_path
            .as_deref()
            .filter(|path| !path.trim().is_empty())
    }

    /// The CLI that runs this row in place of a bridge.
    async fn preset(&self) -> Option<PresetCli> {
        let Some(path) = self.config_path() else {
            return self.preset;
        };
        if let Some(of_file) = PresetCli::of_old_preset(path) {
            return self.preset.or(Some(of_file));
        }
        let preset = self.preset?;
        // A file that merely cannot be reached may still hold a sandbox that the user relies on.
        let exists = tokio::fs::try_exists(user_path(path)).await;
        matches!(exists, Ok(false)).then_some(preset)
    }
}

impl PresetCli {
    /// Also the stem of its preset file in the old package.
    fn route(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::ClaudeCode => "claude-code",
        }
    }

    /// DSH's Models page saves the old package's default rows with the paths of that package's own files.
    fn of_old_preset(path: &str) -> Option<Self> {
        let mut parts = path.trim().rsplit(['/', '\\']);
        let stem = parts
            .next()?
            .strip_suffix(".json")?
            .trim_end_matches(".windows");
        let in_package = parts.take(2).eq(["presets", OLD_PACKAGE]);
        [Self::Codex, Self::ClaudeCode]
            .into_iter()
            .find(|cli| in_package && cli.route() == stem)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::Config;

    fn read(block: Value) -> Result<Keys, Failure> {
        Keys::read(Config::read(json!({ "agents": block }), ["agents"]).section("agents")?)
    }

    #[tokio::test]
    async fn a_config_path_wins_unless_it_is_gone_or_the_old_packages_own() {
        let root = tempfile::tempdir().unwrap();
        let file = |name: &str| {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| std::fs::write(&path, "{}"))
                .unwrap();
            path
        };
        let own = file("presets/codex.json");
        let gone = root.path().join("gone.json");
        let old = file("node_modules/dsh-llm-agent-virtualization/presets/codex.json");
        let old_on_windows = r"C:\x\dsh-llm-agent-virtualization\presets\claude-code.windows.json";
        for (mut row, route) in [
            (
                json!({"preset": "claude-code", "configPath": ""}),
                Some("claude-code"),
            ),
            (json!({"preset": "codex", "configPath": own}), None),
            (
                json!({"preset": "codex", "configPath": gone}),
                Some("codex"),
            ),
            (json!({"configPath": gone}), None),
            (json!({"preset": "codex", "configPath": old}), Some("codex")),
            (json!({"configPath": old_on_windows}), Some("claude-code")),
        ] {
            row["id"] = "x".into();
            let keys = read(json!({ "models": [row] })).unwrap();
            let linked = keys.models[0].preset().await.map(PresetCli::route);
            assert_eq!(linked, route, "{row}");
        }
    }

    #[test]
    fn a_mistake_names_its_key() {
        let row = json!({"id": "x", "preset": "codex"});
        for (block, key) in [
            (json!({"command": " "}), "command"),
            (json!({"graceMs": 0}), "graceMs"),
            (json!({"maxProtocolLineBytes": 0}), "maxProtocolLineBytes"),
            (json!({"models": [{"id": "x"}]}), "models[0]"),
            (
                json!({"models": [{"id": "", "preset": "codex"}]}),
                "models[0]",
            ),
            (json!({"models": [row, row]}), "models[1]"),
            (
                json!({"models": [{"id": "x", "preset": "cursor"}]}),
                "models[0].preset",
            ),
            (
                json!({"models": [{"id": "x", "preset": "codex", "window": 1}]}),
                "models.0.window",
            ),
        ] {
            let message = read(block).err().unwrap().message;
            assert!(
                message.contains(&format!("`config.agents.{key}`")),
                "{message}"
            );
        }
        assert_eq!(
            read(json!({"graceMs": 1e300})).unwrap().grace(),
            Duration::MAX
        );
    }
}
