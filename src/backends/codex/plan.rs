//! What Codex says of a ChatGPT plan's limits: after a response or a refusal, and when it is asked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    driver::{Reading, Window},
    json::Float,
    protocols::json_rpc::Request,
};

/// It names no thread, and does not come while a call waits.
pub const UPDATED: &str = "account/rateLimits/updated";
/// The id of the limit that all models share.
const SHARED: &str = "codex";

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReadLimits {}

impl Request for ReadLimits {
    const METHOD: &'static str = "account/rateLimits/read";
    type Reply = AllLimits;
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Updated {
    pub rate_limits: Limits,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AllLimits {
    rate_limits: Limits,
    rate_limits_by_limit_id: Option<BTreeMap<String, Limits>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    limit_id: Option<String>,
    /// The model, for a limit that is not the shared one.
    limit_name: Option<String>,
    plan_type: Option<String>,
    primary: Option<Used>,
    secondary: Option<Used>,
    credits: Option<Credits>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Used {
    used_percent: Float,
    window_duration_mins: Option<u64>,
    resets_at: Option<u64>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Credits {
    has_credits: bool,
}

impl AllLimits {
    pub fn reading(self) -> Reading {
        let mut reading = self.rate_limits.reading();
        for limits in self
            .rate_limits_by_limit_id
            .unwrap_or_default()
            .into_values()
        {
            reading.windows.extend(limits.reading().windows);
        }
        reading
    }
}

impl Limits {
    pub fn reading(self) -> Reading {
        let own_id = self.limit_id.filter(|id| id != SHARED);
        let only_for = own_id.map(|id| self.limit_name.unwrap_or(id).to_lowercase());
        let both = [("primary", self.primary), ("secondary", self.secondary)];
        let windows = both.into_iter().filter_map(|(place, used)| {
            let used = used?;
            let span = used.window_duration_mins.map_or(place.into(), name_of);
            Some(Window {
                name: only_for
                    .as_ref()
                    .map_or(span.clone(), |model| format!("{span}_{model}")),
                used_percent: Some(used.used_percent.0),
                resets_at: used.resets_at,
                only_for: only_for.clone(),
            })
        });
        let windows: Vec<_> = windows.collect();
        let credits = self
            .credits
            .filter(|_| only_for.is_none() && !windows.is_empty());
        Reading {
            plan: self.plan_type.filter(|plan| plan != "unknown"),
            pays_extra: credits
                .map(|credits| credits.has_credits && windows.iter().any(Window::is_full)),
            windows,
        }
    }
}

fn name_of(minutes: u64) -> String {
    match minutes {
        300 => "five_hour".into(),
        10_080 => "seven_day".into(),
        _ if minutes.is_multiple_of(1440) => format!("{}_day", minutes / 1440),
        _ if minutes.is_multiple_of(60) => format!("{}_hour", minutes / 60),
        _ => format!("{minutes}_minute"),
    }
}
