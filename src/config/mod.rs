//! The `config` of the plugin's row. Every key is optional.

mod keys;
mod mistake;
mod schema;

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::keys::Accounts;
pub use self::{
    keys::{
        AccountKeys, CliKeys, Common, LogKeys, LogLevel, Seconds, Shared, Tier, WebSearch,
        route_and_model,
    },
    schema::{SectionSchema, schema},
};
use crate::dsh::{Code, Failure};

/// The part of a backend's block from which its driver is built. While it stays equal, the driver is kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    /// Its key in the row.
    pub key: &'static str,
    pub cli: CliKeys,
    /// `None` for the CLI's usual login.
    pub account: Option<NamedAccount>,
    own: Map<String, Value>,
}

/// An entry of a section's `accounts`.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedAccount {
    pub name: String,
    pub keys: AccountKeys,
}

#[derive(Debug)]
struct Block {
    section: Section,
    common: Common,
    log: LogKeys,
    accounts: Vec<NamedAccount>,
    /// Whether the row has this section at all.
    is_present: bool,
}

impl Section {
    /// The keys that only this backend has. Any key that `T` lacks is an error.
    pub fn own<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let mut rest = self.own.clone();
        let own = take(&mut rest, self.key)?;
        refuse_rest(&rest, self.key).map(|()| own)
    }

    /// Whether its `providers` gives its route this name in DSH.
    pub fn renames_to(&self, route: &str) -> bool {
        let names = self.own.get("providers").and_then(Value::as_array);
        names.is_some_and(|names| names.iter().any(|name| name == route))
    }

    /// The failure for a value of `key` that is wrong for a reason that its type cannot express.
    pub fn invalid(&self, key: &str, why: &str) -> Failure {
        invalid(&join(self.key, key), why)
    }
}

impl NamedAccount {
    /// What is wrong with it, if anything.
    pub fn mistake(&self) -> Option<&'static str> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        if !(1..=32).contains(&self.name.len()) || !self.name.chars().all(is_plain) {
            return Some("a name must be up to 32 small letters, digits, `-` or `_`");
        }
        match self.keys.home() {
            Some(home) if home.is_relative() => {
                Some("`home` must be a full path, or start with `~`")
            }
            None if self.keys.env.iter().next().is_none() => {
                Some("needs a `home`, such as `~/.claude-work`")
            }
            _ => None,
        }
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

    /// None if the section has a mistake.
    pub fn accounts(&self, name: &str) -> &[NamedAccount] {
        self.block(name).map_or(&[], |block| &block.accounts)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.block(name).map_or(true, |block| block.is_present)
    }

    fn block(&self, name: &str) -> Result<&Block, Failure> {
        self.sections
            .get(name)
            .ok_or_else(|| invalid(name, "no such section"))?
            .as_ref()
            .map_err(Failure::clone)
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
    let is_present = !block.is_null();
    let mut own = object(block, name)?;
    let common = take(&mut own, name)?;
    let log = take(&mut own, name)?;
    let cli = take(&mut own, name)?;
    let Accounts { accounts } = take(&mut own, name)?;
    let accounts = accounts
        .into_iter()
        .map(|(name, keys)| NamedAccount { name, keys });
    Ok(Block {
        section: Section {
            key: name,
            cli,
            account: None,
            own,
        },
        common,
        log,
        accounts: accounts.collect(),
        is_present,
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
        _ => Err(invalid(path, "must be keys with values")),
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
                &mistake::in_plain_words(&error.inner().to_string()),
            )
        },
    )
}

fn refuse_rest(rest: &Map<String, Value>, at: &str) -> Result<(), Failure> {
    rest.keys().next().map_or(Ok(()), |key| {
        Err(invalid(
            &join(at, &Failure::quote(key)),
            "there is no such key",
        ))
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
            "dsh-llmd: `{path}`: {why}. Correct the `llmd` row in the DSH profile's cordis.patch.yml. Before DSH 0.2 it can also be in settings.yaml."
        ),
    )
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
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
        let home = std::env::home_dir().unwrap().display().to_string();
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
                config
                    .section("a")
                    .unwrap()
                    .cli
                    .env
                    .iter()
                    .collect::<Vec<_>>(),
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
            section.cli.env.iter().collect::<Vec<_>>(),
            [("F", "true".into()), ("N", "1".into())]
        );
        assert!(matches!(
            (config.log.log_level, config.log.log_max_files),
            (Some(LogLevel::Warn), Some(7))
        ));
        assert_eq!(
            crate::process::user_path(" ~/工具 x/cli\r"),
            std::env::home_dir().unwrap().join("工具 x/cli")
        );
    }
}
