//! The requests about logins and plans.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    config::Tier,
    routing::{LoginState, PlanUsage, Routes},
};

/// How old the figures may be when a user asks for them.
const ON_REQUEST: Duration = Duration::from_secs(30);
/// The same for the meter, which asks after each step.
const IN_PASSING: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct UsageParams {
    /// With `model`, what the conversation runs on.
    provider: Option<String>,
    model: Option<String>,
    /// Which CLIs may be asked. By default none is.
    #[cfg_attr(test, ts(inline))]
    refresh: Option<Refresh>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
enum Refresh {
    Current,
    All,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UsageReply {
    /// Only what counts for the model that was named.
    current: Option<PlanUsage>,
    accounts: Vec<PlanUsage>,
}

pub async fn usage(routes: &Routes, params: UsageParams) -> UsageReply {
    let max_age = |scope, age| (params.refresh == Some(scope)).then_some(age);
    let accounts = routes.usage(max_age(Refresh::All, ON_REQUEST)).await;
    let current = match (&params.provider, &params.model) {
        (Some(route), Some(id)) => {
            routes
                .usage_of(route, id, max_age(Refresh::Current, IN_PASSING))
                .await
        }
        _ => None,
    };
    UsageReply { current, accounts }
}

/// Logins and plans as text.
pub async fn summary(routes: &Routes) -> String {
    let (logins, plans) = tokio::join!(routes.logins(), routes.usage(Some(ON_REQUEST)));
    let mut lines = Vec::new();
    let mut missing = Vec::new();
    for login in logins {
        let plan = plans.iter().find(|plan| plan.route == login.route);
        let heading = plan.map_or(login.title.clone(), PlanUsage::heading);
        let fix = login.fix.unwrap_or_default();
        lines.push(match login.state {
            LoginState::Missing => {
                missing.push(login.title);
                continue;
            }
            LoginState::Ready => format!(
                "{heading}. Billed: {}.",
                login.credential.unwrap_or_default()
            ),
            LoginState::LoggedOut => format!("{heading}: not logged in. Run `{fix}`."),
            LoginState::Broken => format!("{heading}: {}", login.fault.unwrap_or_default()),
        });
        let Some(plan) = plan.filter(|_| login.state == LoginState::Ready) else {
            continue;
        };
        let windows = plan
            .windows
            .iter()
            .map(|window| format!("{}: {}", window.label, window.describe()));
        let tier = (login.tier == Some(Tier::Fast))
            .then(|| "The fast tier is on, which costs more.".into());
        let details = windows
            .chain(plan.warning())
            .chain(plan.gap().map(String::from))
            .chain(tier);
        lines.extend(details.map(|line| format!("  {line}")));
    }
    if !missing.is_empty() {
        lines.push(format!("Not installed: {}.", missing.join(", ")));
    }
    lines.join("\n")
}
