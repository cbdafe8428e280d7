//! The `config` of the plugin's row. Every key is optional.

mod schema;

use std::{
    collections::BTreeMap, env, ffi::OsString, num::NonZeroU32, path::PathBuf, sync::LazyLock,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use wildmatch::WildMatch;

pub use schema::{SectionSchema, schema};

use crate::seam::{Code, Failure};

/// Keys beside the sections.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Shared {
    /// Warm conversations over all backends. Default 8.
    max_sessions: Option<NonZeroU32>,
    /// How long an unused conversation or CLI process is kept. Default 900.
    idle_timeout_seconds: Option<Seconds>,
    /// How long a CLI may stay silent while it owes an answer. Default 600.
    stall_timeout_seconds: Option<Seconds>,
    /// How long a model list counts as fresh. Default 300.
    model_cache_ttl_seconds: Option<Seconds>,
}

/// Keys that every section takes, and that can change under a running CLI.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Common {
    /// `false` hides this backend. Default true.
    pub enabled: Option<bool>,
    /// Warm conversations on this backend, within the shared limit. Above 8, it raises that limit's default.
    pub max_sessions: Option<NonZeroU32>,
    /// How long this backend's model list counts as fresh.
    pub model_cache_ttl_seconds: Option<Seconds>,
    /// List only models whose id matches one of these patterns (`*` and `?`).
    include: Vec<String>,
    /// Hide models whose id matches one of these patterns.
    exclude: Vec<String>,
}

/// Keys that every section takes, and that say how its CLI is started.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CliKeys {
    /// The CLI's executable, where it is not found by itself.
    pub cli_path: Option<String>,
    /// Variables to add to the CLI's environment. A value may start with `~`.
    env: BTreeMap<String, Scalar>,
    /// Pass the vendor's API key variable on, which bills by use in place of the CLI's login. Default false.
    pub use_api_key: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LogKeys {
    /// Default `info`.
    pub log_level: Option<LogLevel>,
    /// Default: `logs` in the cache folder.
    pub log_dir: Option<String>,
    /// Size at which a log file is rotated. Default 2 MiB.
    pub log_max_bytes: Option<u64>,
    /// Log files to keep, the current one included. Default 3.
    pub log_max_files: Option<u8>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    #[serde(alias = "silent", alias = "none")]
    Off,
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

/// A time of up to a year. Fractions are allowed.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let valid = seconds > 0.0 && seconds <= 365.0 * 86_400.0;
        valid
            .then(|| Self(Duration::from_secs_f64(seconds)))
            .ok_or("expected seconds, above 0 and up to a year")
    }
}

/// YAML reads `DEBUG: 1` as a number and `CI: true` as a boolean.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

impl Shared {
    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout_seconds
            .map_or(Duration::from_secs(900), |seconds| seconds.0)
    }

    pub fn stall_timeout(&self) -> Duration {
        self.stall_timeout_seconds
            .map_or(Duration::from_secs(600), |seconds| seconds.0)
    }

    pub fn model_cache_ttl(&self, common: &Common) -> Duration {
        common
            .model_cache_ttl_seconds
            .or(self.model_cache_ttl_seconds)
            .map_or(Duration::from_secs(300), |seconds| seconds.0)
    }
}

impl Common {
    pub fn lists(&self, model_id: &str) -> bool {
        let matches =
            |pattern: &String| WildMatch::new_case_insensitive(pattern.trim()).matches(model_id);
        (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }
}

impl CliKeys {
    pub fn env(&self) -> impl Iterator<Item = (&str, OsString)> {
        self.env.iter().map(|(name, value)| {
            let value = match value {
                Scalar::Text(list) if name.to_uppercase().ends_with("PATH") => {
                    with_home_in_list(list)
                }
                Scalar::Text(text) => with_home(text).into(),
                Scalar::Number(number) => number.to_string().into(),
                Scalar::Flag(flag) => flag.to_string().into(),
            };
            (name.as_str(), value)
        })
    }
}

/// The part of a backend's block from which its driver is built. While it stays equal, the driver is kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub name: &'static str,
    pub cli: CliKeys,
    own: Map<String, Value>,
}

#[derive(Debug)]
struct Block {
    section: Section,
    common: Common,
    log: LogKeys,
}

impl Section {
    /// The keys that only this backend has. Any key that `T` lacks is an error.
    pub fn own<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let mut rest = self.own.clone();
        let own = take(&mut rest, self.name)?;
        refuse_rest(&rest, self.name).map(|()| own)
    }

    /// The failure for a value of `key` that is wrong for a reason that its type cannot express.
    pub fn invalid(&self, key: &str, why: &str) -> Failure {
        invalid(&join(self.name, key), why)
    }
}

#[derive(Debug)]
pub struct Config {
    pub shared: Shared,
    pub log: LogKeys,
    sections: BTreeMap<&'static str, Result<Block, Failure>>,
}

impl Config {
    /// A mistake in a section fails that section. One beside the sections fails them all, as it may be meant for any.
    pub fn read(row: Value, names: impl IntoIterator<Item = &'static str>) -> Self {
        let mut row = object(row, "");
        let mut sections = BTreeMap::new();
        for name in names {
            let block = row.as_mut().ok().and_then(|row| row.shift_remove(name));
            sections.insert(name, read_section(name, block.unwrap_or_default()));
        }
        let top = row.and_then(|mut row| {
            let top: (Shared, LogKeys) = (take(&mut row, "")?, take(&mut row, "")?);
            refuse_rest(&row, "").map(|()| top)
        });
        let (shared, mut log) = top.unwrap_or_else(|failure| {
            sections
                .values_mut()
                .for_each(|section| *section = Err(failure.clone()));
            Default::default()
        });
        for section in sections.values().flatten() {
            log.log_level = log.log_level.or(section.log.log_level);
            log.log_dir = log.log_dir.or(section.log.log_dir.clone());
            log.log_max_bytes = log.log_max_bytes.or(section.log.log_max_bytes);
            log.log_max_files = log.log_max_files.or(section.log.log_max_files);
        }
        Self {
            shared,
            log,
            sections,
        }
    }

    pub fn section(&self, name: &str) -> Result<&Section, Failure> {
        Ok(&self.block(name)?.section)
    }

    /// The defaults, if the section has a mistake.
    pub fn common(&self, name: &str) -> &Common {
        static DEFAULTS: LazyLock<Common> = LazyLock::new(Common::default);
        self.block(name).map_or(&DEFAULTS, |block| &block.common)
    }

    fn block(&self, name: &str) -> Result<&Block, Failure> {
        self.sections
            .get(name)
            .ok_or_else(|| invalid(name, "no such section"))?
            .as_ref()
            .map_err(Failure::clone)
    }

    pub fn max_sessions(&self) -> usize {
        let of_sections = self
            .sections
            .values()
            .flatten()
            .filter_map(|section| section.common.max_sessions);
        self.shared.max_sessions.map_or_else(
            || of_sections.map(NonZeroU32::get).fold(8, u32::max),
            NonZeroU32::get,
        ) as usize
    }
}

/// A path as people type it: with stray spaces, or starting with `~`.
pub fn user_path(text: &str) -> PathBuf {
    with_home(text.trim())
}

fn with_home_in_list(list: &str) -> OsString {
    let folders = env::split_paths(list).map(|folder| with_home(&folder.to_string_lossy()));
    env::join_paths(folders).unwrap_or_else(|_| list.into())
}

/// Replaces a leading `~`, as a shell would have.
fn with_home(text: &str) -> PathBuf {
    match (text.strip_prefix('~'), env::home_dir()) {
        (Some(""), Some(home)) => home,
        (Some(rest), Some(home)) if rest.starts_with(['/', '\\']) => {
            home.join(rest.trim_start_matches(['/', '\\']))
        }
        _ => text.into(),
    }
}

/// Holds the model cache, the logs and the CLIs' working directories. All of it can be deleted while DSH is not running.
pub fn cache_dir() -> PathBuf {
    use etcetera::BaseStrategy;
    etcetera::choose_base_strategy()
        .map_or_else(|_| std::env::temp_dir(), |base| base.cache_dir())
        .join("dsh-llmd")
}

fn read_section(name: &'static str, block: Value) -> Result<Block, Failure> {
    let mut own = object(block, name)?;
    let common = take(&mut own, name)?;
    let log = take(&mut own, name)?;
    let cli = take(&mut own, name)?;
    Ok(Block {
        section: Section { name, cli, own },
        common,
        log,
    })
}

/// YAML reads a key with nothing after it as null, which means the same as leaving it out.
fn object(value: Value, path: &str) -> Result<Map<String, Value>, Failure> {
    match value {
        Value::Null => Ok(Map::new()),
        Value::Object(keys) => Ok(keys
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .collect()),
        _ => Err(invalid(path, "expected keys and values")),
    }
}

/// Reads `T` from `keys` and leaves in it those that `T` does not have.
fn take<T: DeserializeOwned>(keys: &mut Map<String, Value>, at: &str) -> Result<T, Failure> {
    let all = Value::Object(std::mem::take(keys));
    let mut keep = |path: serde_ignored::Path| {
        let key = path.to_string();
        keys.insert(key.clone(), all[&key].clone());
    };
    serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&all, &mut keep)).map_err(
        |error| {
            invalid(
                &join(at, &error.path().to_string()),
                &Failure::quote(&error.inner().to_string()),
            )
        },
    )
}

fn refuse_rest(rest: &Map<String, Value>, at: &str) -> Result<(), Failure> {
    rest.keys().next().map_or(Ok(()), |key| {
        Err(invalid(&join(at, &Failure::quote(key)), "unknown key"))
    })
}

fn join(at: &str, key: &str) -> String {
    format!("{at}.{key}").trim_matches('.').into()
}

fn invalid(path: &str, why: &str) -> Failure {
    let path = join("config", path);
    Failure::new(
        Code::InvalidConfig,
        format!(
            "dsh-llmd: `{path}`: {why}. Correct the `llmd` row in the DSH profile's cordis.patch.yml (before DSH 0.2, or in settings.yaml)."
        ),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    struct Own {
        port: Option<u16>,
    }

    fn problems(row: Value) -> [Option<String>; 2] {
        let config = Config::read(row, ["a", "b"]);
        ["a", "b"].map(|name| {
            let failure = config.section(name).and_then(Section::own::<Own>).err()?;
            Some(failure.message.split('`').nth(1).unwrap().to_owned())
        })
    }

    #[test]
    fn a_mistake_fails_only_its_section_and_names_the_key() {
        for (block, path) in [
            (json!({"prot": 1}), "config.a.prot"),
            (json!({"port": "x"}), "config.a.port"),
            (json!({"maxSessions": 0}), "config.a.maxSessions"),
            (json!({"env": {"X": []}}), "config.a.env.X"),
            (
                json!({"modelCacheTtlSeconds": 1e300}),
                "config.a.modelCacheTtlSeconds",
            ),
            (json!(true), "config.a"),
        ] {
            assert_eq!(problems(json!({ "a": block })), [Some(path.into()), None]);
        }
        assert_eq!(
            problems(json!({"A": {}})),
            [Some("config.A".into()), Some("config.A".into())]
        );
    }

    #[test]
    #[cfg(unix)]
    fn a_tilde_in_env_is_the_home_only_where_a_shell_would_take_it_so() {
        let home = env::home_dir().unwrap().display().to_string();
        for (name, written, expected) in [
            (
                "CLAUDE_CONFIG_DIR",
                "~/.claude-work",
                format!("{home}/.claude-work"),
            ),
            ("CODEX_HOME", "~", home.clone()),
            (
                "PATH",
                "~/bin:/bin:~/工具",
                format!("{home}/bin:/bin:{home}/工具"),
            ),
            ("TOKEN", "~abc", "~abc".into()),
            ("URL", " http://host:~/x ", " http://host:~/x ".into()),
        ] {
            let config = Config::read(json!({"a": {"env": {name: written}}}), ["a"]);
            assert_eq!(
                config.section("a").unwrap().cli.env().collect::<Vec<_>>(),
                [(name, expected.into())]
            );
        }
    }

    #[test]
    fn yaml_as_people_write_it_is_read() {
        let row = json!({"logLevel": "warn", "b": null,
            "a": {"port": 1, "cliPath": null, "env": {"N": 1, "F": true}, "logLevel": "debug", "logMaxFiles": 7, "maxSessions": 20}});
        let config = Config::read(row, ["a", "b"]);
        let section = config.section("a").unwrap();
        assert_eq!(section.own::<Own>().unwrap().port, Some(1));
        assert_eq!(
            section.cli.env().collect::<Vec<_>>(),
            [("F", "true".into()), ("N", "1".into())]
        );
        assert!(matches!(
            (config.log.log_level, config.log.log_max_files),
            (Some(LogLevel::Warn), Some(7))
        ));
        assert_eq!(config.max_sessions(), 20);
        assert_eq!(
            user_path(" ~/工具 x/cli\r"),
            std::env::home_dir().unwrap().join("工具 x/cli")
        );
    }
}
