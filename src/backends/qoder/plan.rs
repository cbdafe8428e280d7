//! What is left of a Qoder plan's credits.

use serde::{Deserialize, Serialize};

use crate::{
    driver::{Reading, Window},
    json::Float,
    protocols::control::frames::Request,
};

/// A time in Unix seconds is below this, and one in milliseconds above. The CLI passes on whichever it gets.
const LEAST_MILLIS: u64 = 100_000_000_000;

#[derive(Serialize)]
pub struct GetUsage {}

impl Request for GetUsage {
    const NAME: &'static str = "daemon.get_usage_info";
    type Reply = UsageInfo;
}

#[derive(Deserialize)]
pub struct UsageInfo {
    usage: Option<Usage>,
}

/// It also names the user, which is not read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    user_type: Option<String>,
    /// Of the plan's credits and those that were bought, together.
    total_usage_percentage: Option<Float>,
    is_quota_exceeded: Option<bool>,
    /// 0 if it is not known.
    expires_at: Option<u64>,
    user_quota: Option<Credits>,
    add_on_quota: Option<Credits>,
}

#[derive(Deserialize)]
struct Credits {
    remaining: Option<Float>,
}

impl UsageInfo {
    pub fn reading(self) -> Reading {
        let Some(usage) = self.usage else {
            return Reading::default();
        };
        let has_some = |credits: Option<Credits>| Some(credits?.remaining?.0 > 0.0);
        let is_exceeded = usage.is_quota_exceeded == Some(true);
        let is_on_add_on =
            has_some(usage.user_quota) == Some(false) && has_some(usage.add_on_quota) == Some(true);
        let expires_at = usage.expires_at.filter(|&at| at > 0);
        let window = Window {
            name: "credits".into(),
            used_percent: is_exceeded
                .then_some(100.0)
                .or(usage.total_usage_percentage.map(|used| used.0)),
            resets_at: expires_at.map(|at| if at < LEAST_MILLIS { at } else { at / 1000 }),
            only_for: None,
        };
        Reading {
            plan: usage.user_type,
            windows: vec![window],
            pays_extra: Some(is_on_add_on && !is_exceeded),
        }
    }
}
