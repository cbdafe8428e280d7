//! An account's plan as users and programs are shown it.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;

use super::{account::Account, catalog::Need, routes::Routes};
use crate::{driver::Plan, dsh::Code, timer::unix_now};

/// An older figure is shown with its age.
const FRESH_SECONDS: u64 = 120;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PlanUsage {
    pub route: String,
    pub title: String,
    pub plan: Option<String>,
    pub windows: Vec<WindowUsage>,
    /// Whether use is now paid for on top of the plan.
    pub paid_extra: bool,
    /// The limit that keeps the account from answering.
    pub limit: Option<LimitReached>,
    /// Why the CLI could not be asked.
    pub error: Option<String>,
    /// The command that logs it in, if that is the reason.
    pub login: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WindowUsage {
    pub name: String,
    /// The name in English.
    pub label: String,
    pub used_percent: Option<f64>,
    /// In Unix seconds, as is `asOf`.
    pub resets_at: Option<u64>,
    pub as_of: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LimitReached {
    pub name: Option<String>,
    pub label: Option<String>,
    pub resets_at: Option<u64>,
    pub as_of: u64,
}

impl Routes {
    /// Of each account whose CLI is installed. See `Meter::read` for `max_age`.
    pub async fn usage(&self, max_age: Option<Duration>) -> Vec<PlanUsage> {
        let all = self
            .enabled_accounts()
            .map(|account| account.usage(max_age));
        join_all(all).await.into_iter().flatten().collect()
    }

    /// With only what counts for this model.
    pub async fn usage_of(
        &self,
        route: &str,
        id: &str,
        max_age: Option<Duration>,
    ) -> Option<PlanUsage> {
        let target = self.resolve(route, id, Need::Any).await.ok()?;
        let model = target.id().model;
        let (mut plan, _) = target.driver.meter.read(max_age).await;
        plan.windows.retain(|(window, _)| window.counts(&model));
        let counts = |name: &String| plan.windows.iter().any(|(window, _)| window.name == *name);
        plan.reached.take_if(|reached| {
            reached.model != model && !reached.limit.name.as_ref().is_some_and(counts)
        });
        Some(PlanUsage::new(target.account, plan, &model))
    }
}

impl Account {
    /// `None` if its CLI is not installed.
    pub async fn usage(&self, max_age: Option<Duration>) -> Option<PlanUsage> {
        let (plan, failure) = match self.driver() {
            Ok(_) if !self.is_installed().await => return None,
            Ok(driver) => driver.meter.read(max_age).await,
            Err(failure) => (Plan::default(), Some(failure)),
        };
        let is_logged_out = failure
            .as_ref()
            .is_some_and(|failure| failure.code == Code::MissingCredential);
        let driver = self.driver().ok().filter(|_| is_logged_out);
        Some(PlanUsage {
            error: failure.map(|failure| failure.message),
            login: driver.map(|driver| driver.launcher.login_command()),
            ..PlanUsage::new(self, plan, "")
        })
    }
}

impl PlanUsage {
    fn new(account: &Account, plan: Plan, model: &str) -> Self {
        let full = plan.limit_for(model).filter(|_| !plan.pays_extra);
        let limit = match plan.reached {
            Some(reached) => Some((reached.limit, reached.at)),
            None => full.map(|limit| (limit, plan.changed_at)),
        };
        let windows = plan.windows.into_iter().map(|(window, as_of)| WindowUsage {
            label: label(&window.name),
            name: window.name,
            used_percent: window.used_percent,
            resets_at: window.resets_at,
            as_of,
        });
        Self {
            route: account.first_route().into(),
            title: account.title(),
            plan: plan.name,
            windows: windows.collect(),
            paid_extra: plan.pays_extra,
            limit: limit.map(|(limit, as_of)| LimitReached {
                label: limit.name.as_deref().map(label),
                name: limit.name,
                resets_at: limit.resets_at,
                as_of,
            }),
            error: None,
            login: None,
        }
    }

    /// The title, and the plan's name if that is known.
    pub fn heading(&self) -> String {
        match &self.plan {
            Some(plan) => format!("{}, plan: {plan}", self.title),
            None => self.title.clone(),
        }
    }

    /// A sentence on a limit or on paid use.
    pub fn warning(&self) -> Option<String> {
        let Some(limit) = &self.limit else {
            return self
                .paid_extra
                .then(|| "The plan is used up, and paid extra usage has begun.".into());
        };
        let which = limit
            .label
            .as_ref()
            .map_or_default(|label| format!(" ({label})"));
        Some(match limit.resets_at {
            Some(at) => format!(
                "Limit reached{which}. It lifts in {}.",
                span(at.saturating_sub(unix_now()))
            ),
            None => format!(
                "Limit reached{which} {} ago.",
                span(unix_now().saturating_sub(limit.as_of))
            ),
        })
    }

    /// Why there are no figures, or no new ones.
    pub fn gap(&self) -> Option<&str> {
        let unknown = self
            .windows
            .is_empty()
            .then_some("The CLI tells no usage for this login.");
        self.error.as_deref().or(unknown)
    }
}

impl WindowUsage {
    /// Such as "96% used, resets in 2h 5m".
    pub fn describe(&self) -> String {
        let now = unix_now();
        let mut words = match self.used_percent {
            Some(used) => format!("{}% used", used.floor()),
            None => "unknown".into(),
        };
        if let Some(at) = self.resets_at {
            words += &format!(", resets in {}", span(at.saturating_sub(now)));
        }
        let age = now.saturating_sub(self.as_of);
        if age > FRESH_SECONDS && self.used_percent.is_some() {
            words += &format!(" (as of {} ago)", span(age));
        }
        words
    }
}

fn label(name: &str) -> String {
    name.replace("five_hour", "5 hours")
        .replace("seven_day", "7 days")
        .replace('_', " ")
}

/// In its two largest units.
fn span(seconds: u64) -> String {
    let words = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    words.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_rounded_down_and_shows_its_age_once_it_is_old() {
        let describe = |used_percent, age: u64| {
            let as_of = unix_now() - age;
            WindowUsage {
                name: String::new(),
                label: String::new(),
                used_percent,
                resets_at: None,
                as_of,
            }
            .describe()
        };
        assert_eq!(describe(Some(99.6), 0), "99% used");
        assert_eq!(describe(Some(5.0), 7530), "5% used (as of 2h 5m ago)");
        assert_eq!(describe(None, 7530), "unknown");
    }
}
