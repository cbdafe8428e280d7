//! The keys that all backends share, with their defaults. The comments become the schema's descriptions.

use std::{collections::BTreeMap, ffi::OsString, num::NonZeroU32, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{
    dsh::Failure,
    process::{user_path, with_home, with_home_in_list},
};

/// Keys beside the sections.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Shared {
    /// Warm conversations over all backends. By default each backend has a limit of its own.
    max_sessions: Option<NonZeroU32>,
    /// How long an unused conversation or CLI process is kept. Default 900, and 6 hours for a conversation on a shared process.
    idle_timeout_seconds: Option<Seconds>,
    /// How long a CLI may stay silent while it owes an answer. Default 600.
    stall_timeout_seconds: Option<Seconds>,
    /// How long a model list counts as fresh. Default 300.
    model_cache_ttl_seconds: Option<Seconds>,
    /// A turn waits for a limit that lifts within this time. Default 5.
    wait_for_reset_minutes: Option<Minutes>,
    /// The models, each as `ROUTE/MODEL`, on which a turn goes on after a limit. The first that works is used.
    #[serde(rename = "fallback")]
    _fallback: Vec<Selection>,
    /// The route that serves DSH's `web_search` when that has no key, or `false` for none. By default it is the route that the conversation runs on.
    pub web_search: Option<WebSearch>,
}

/// Keys that every section takes, and that can change under a running CLI.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Common {
    /// `false` hides this backend. Default true.
    pub enabled: Option<bool>,
    /// Warm conversations on this backend, within the shared limit. Default 32 where each takes a process, else 256.
    max_sessions: Option<NonZeroU32>,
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
    pub env: Env,
    /// Pass the vendor's API key variable on, which bills by use in place of the CLI's login. Default false.
    pub use_api_key: bool,
}

/// The key of a section that adds logins.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Accounts {
    /// Further logins to this CLI, by name. Each gets the route `ROUTE-NAME`.
    pub accounts: BTreeMap<String, AccountKeys>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "an account's `home` or `env`"
)]
pub struct AccountKeys {
    /// The folder in which the CLI keeps this login.
    home: Option<String>,
    /// Variables to add to the CLI's environment, after those of the section.
    pub env: Env,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Env(BTreeMap<String, Scalar>);

/// The speed that the vendor is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Tier {
    Standard,
    /// It uses up a plan sooner, or is billed on top.
    #[serde(alias = "priority")]
    Fast,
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
            .ok_or("must be a number of seconds above 0, and up to a year")
    }
}

/// A time of up to a week. Fractions are allowed.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Minutes(Duration);

impl TryFrom<f64> for Minutes {
    type Error = &'static str;

    fn try_from(minutes: f64) -> Result<Self, Self::Error> {
        let wait = Duration::try_from_secs_f64(minutes * 60.0).ok();
        wait.filter(|wait| *wait <= Failure::MAX_WAIT)
            .map(Self)
            .ok_or("must be a number of minutes from 0 to 10080, which is a week")
    }
}

/// A route and a model, as in `codex/default`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Selection;

impl TryFrom<String> for Selection {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        route_and_model(&text).map(|_| Self)
    }
}

/// The two parts of `ROUTE/MODEL`. The model may have slashes of its own.
pub fn route_and_model(text: &str) -> Result<(&str, &str), &'static str> {
    let parts = text.trim().split_once('/');
    parts
        .filter(|(route, model)| !route.is_empty() && !model.is_empty())
        .ok_or("must be a route and a model, as in `codex/default`")
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be a route, such as `codex`, or `false`")]
pub enum WebSearch {
    Route(String),
    Enabled(bool),
}

/// YAML reads `DEBUG: 1` as a number and `CI: true` as a boolean.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be text, a number, `true` or `false`")]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

impl Shared {
    pub fn max_sessions(&self) -> usize {
        self.max_sessions
            .map_or(usize::MAX, |limit| limit.get() as usize)
    }

    /// The limit of a section, whose backend has the limit `usual`.
    pub fn max_sessions_of(&self, common: &Common, usual: usize) -> usize {
        let limit = common.max_sessions.or(self.max_sessions);
        limit.map_or(usual, |limit| limit.get() as usize)
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout_or(Duration::from_mins(15))
    }

    pub fn idle_timeout_or(&self, usual: Duration) -> Duration {
        self.idle_timeout_seconds.map_or(usual, |seconds| seconds.0)
    }

    pub fn wait_for_reset(&self) -> Duration {
        self.wait_for_reset_minutes
            .map_or(Duration::from_mins(5), |minutes| minutes.0)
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

impl AccountKeys {
    pub fn home(&self) -> Option<PathBuf> {
        let home = self.home.as_deref().filter(|home| !home.trim().is_empty());
        home.map(user_path)
    }
}

impl Env {
    pub fn iter(&self) -> impl Iterator<Item = (&str, OsString)> {
        self.0.iter().map(|(name, value)| {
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
