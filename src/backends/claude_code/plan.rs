//! What Claude Code says of a subscription's limits: after an answer, and when it is asked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    driver::{Reading, Window},
    json::Float,
    protocols::control::frames::Request,
    timer::unix_time,
};

/// `rate_limit_event`. It comes only when a figure has changed.
#[derive(Deserialize)]
pub struct RateLimitEvent {
    rate_limit_info: Info,
}

/// Its `status` is not read: a passing 429 and paid use are `rejected` too.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Info {
    is_using_overage: Option<bool>,
    /// Not in the SDK's types.
    unified_windows: BTreeMap<String, Share>,
    /// The window that the next two are about. They come with a warning.
    rate_limit_type: Option<String>,
    utilization: Option<Float>,
    resets_at: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Share {
    /// From 0 to 1.
    utilization: Option<Float>,
    resets_at: Option<u64>,
}

impl RateLimitEvent {
    pub fn reading(self) -> Reading {
        let mut info = self.rate_limit_info;
        if let (Some(name), Some(_)) = (info.rate_limit_type, info.utilization) {
            let share = Share {
                utilization: info.utilization,
                resets_at: info.resets_at,
            };
            info.unified_windows.entry(name).or_insert(share);
        }
        let windows = info.unified_windows.into_iter().map(|(name, share)| {
            window(
                name,
                share.utilization.map(|used| used.0 * 100.0),
                share.resets_at,
            )
        });
        Reading {
            plan: None,
            windows: windows.collect(),
            pays_extra: info.is_using_overage,
        }
    }
}

#[derive(Serialize)]
pub struct GetUsage {
    /// Else the CLI goes through the user's transcripts.
    skip_behaviors: bool,
}

pub const GET_USAGE: GetUsage = GetUsage {
    skip_behaviors: true,
};

impl Request for GetUsage {
    const NAME: &'static str = "get_usage";
    type Reply = Usage;
}

#[derive(Deserialize)]
pub struct Usage {
    subscription_type: Option<String>,
    rate_limits: Option<Limits>,
}

#[derive(Default, Deserialize)]
struct Limits {
    five_hour: Option<Used>,
    seven_day: Option<Used>,
    seven_day_opus: Option<Used>,
    seven_day_sonnet: Option<Used>,
    model_scoped: Option<Vec<Used>>,
    extra_usage: Option<Extra>,
}

#[derive(Deserialize)]
struct Used {
    /// The model, in `model_scoped`.
    #[serde(default)]
    display_name: String,
    /// From 0 to 100.
    utilization: Option<Float>,
    resets_at: Option<String>,
}

#[derive(Deserialize)]
struct Extra {
    is_enabled: bool,
    utilization: Option<Float>,
}

impl Usage {
    pub fn reading(self) -> Reading {
        let limits = self.rate_limits.unwrap_or_default();
        let fixed = [
            ("five_hour", limits.five_hour),
            ("seven_day", limits.seven_day),
            ("seven_day_opus", limits.seven_day_opus),
            ("seven_day_sonnet", limits.seven_day_sonnet),
        ];
        let fixed = fixed
            .into_iter()
            .filter_map(|(name, used)| Some((name.to_owned(), used?)));
        let scoped = limits.model_scoped.into_iter().flatten();
        let scoped = scoped.map(|used| {
            (
                format!("seven_day_{}", used.display_name.to_lowercase()),
                used,
            )
        });
        let windows = fixed.chain(scoped).map(|(name, used)| {
            window(
                name,
                used.utilization.map(|used| used.0),
                used.resets_at.as_deref().and_then(unix_time),
            )
        });
        let windows: Vec<_> = windows.collect();
        let pays_extra = limits.extra_usage.map(|extra| {
            let has_room = extra.utilization.is_none_or(|used| used.0 < 100.0);
            extra.is_enabled && has_room && windows.iter().any(Window::is_full)
        });
        Reading {
            plan: self.subscription_type,
            windows,
            pays_extra,
        }
    }
}

fn window(name: String, used_percent: Option<f64>, resets_at: Option<u64>) -> Window {
    let only_for = match name.strip_prefix("seven_day_") {
        Some(model) => model.split(' ').next(),
        // What is spent on top of the plan stops no model by itself.
        None => (name == "overage").then_some("overage"),
    };
    Window {
        only_for: only_for.map(String::from),
        name,
        used_percent,
        resets_at,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usage_call_gives_each_window_and_says_when_use_is_paid() {
        let reply = r#"{"subscription_type":"max","rate_limits":{
            "five_hour":{"utilization":100,"resets_at":"2100-01-01T00:00:00.123456+00:00"},"seven_day":null,
            "model_scoped":[{"display_name":"Fable","utilization":12.5,"resets_at":null}],
            "extra_usage":{"is_enabled":true,"utilization":null}}}"#;
        let reading = serde_json::from_str::<Usage>(reply).unwrap().reading();
        let [five_hour, fable] = &reading.windows[..] else {
            panic!("{reading:?}")
        };
        assert_eq!(five_hour.resets_at, Some(4_102_444_800));
        assert!(fable.counts("claude-fable-5") && !fable.counts("claude-opus-5"));
        assert_eq!(reading.pays_extra, Some(true));
    }
}
