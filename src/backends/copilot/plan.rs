//! What is left of a Copilot plan's monthly allowances.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    driver::{Reading, Window},
    json::Float,
    protocols::json_rpc::Request,
    timer::{unix_now, unix_time},
};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct GetQuota {}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Allowances {
    pub quota_snapshots: Quotas,
}

impl Request for GetQuota {
    const METHOD: &'static str = "account.getQuota";
    type Reply = Allowances;
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Quotas(BTreeMap<String, Quota>);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Quota {
    is_unlimited_entitlement: bool,
    entitlement_requests: Float,
    remaining_percentage: Float,
    overage: Float,
    overage_allowed_with_exhausted_quota: bool,
    reset_date: Option<String>,
}

impl Quotas {
    pub fn reading(self) -> Reading {
        let mut reading = Reading::default();
        for (name, quota) in self.0 {
            // `completions` are those of an editor.
            if quota.is_unlimited_entitlement
                || quota.entitlement_requests.0 <= 0.0
                || name == "completions"
            {
                continue;
            }
            let window = Window {
                name: name.replace("interactions", "requests"),
                used_percent: Some(100.0 - quota.remaining_percentage.0),
                // The usage call gives the time of the reading here.
                resets_at: quota
                    .reset_date
                    .as_deref()
                    .and_then(unix_time)
                    .filter(|&at| at > unix_now()),
                only_for: None,
            };
            let is_paid = window.is_full()
                && (quota.overage_allowed_with_exhausted_quota || quota.overage.0 > 0.0);
            reading.pays_extra = reading.pays_extra.max(Some(is_paid));
            reading.windows.push(window);
        }
        reading
    }
}
