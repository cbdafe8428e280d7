//! What is left of OpenCode's own plans. It knows nothing of other providers' limits.

use serde::Deserialize;

use super::requests::Data;
use crate::{
    backends::opencode::connection::Connection,
    driver::{Reading, Window},
    dsh::Failure,
    json::Float,
};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Limits {
    go: Option<Go>,
    budgets: Vec<Budget>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Go {
    rolling: Used,
    weekly: Used,
    monthly: Used,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Used {
    percent: Float,
    limited: bool,
    /// In Unix milliseconds.
    resets_at: Float,
}

/// A workspace's cap on spending, in dollars.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Budget {
    limit: Float,
    spent: Float,
    /// `all`, or `models` for only some.
    coverage: String,
    resets_at: Float,
}

pub async fn read(connection: &Connection) -> Result<Reading, Failure> {
    let limits: Data<Option<Limits>> = connection
        .http
        .get("/api/experimental/usage/limits")
        .await?;
    Ok(limits.data.map_or_default(Limits::reading))
}

impl Limits {
    fn reading(self) -> Reading {
        let window = |name: &str, used: f64, resets_at: Float, only_for: &str| Window {
            name: name.into(),
            used_percent: Some(used),
            resets_at: Some((resets_at.0 / 1000.0) as u64),
            only_for: Some(only_for.into()),
        };
        let plan = self.go.as_ref().map(|_| "Go".into());
        let go = self.go.into_iter().flat_map(|go| {
            [
                ("rolling", go.rolling),
                ("weekly", go.weekly),
                ("monthly", go.monthly),
            ]
        });
        let go = go.map(|(name, used)| {
            let percent = if used.limited { 100.0 } else { used.percent.0 };
            window(name, percent, used.resets_at, "opencode-go/")
        });
        let budgets = self
            .budgets
            .into_iter()
            .filter(|budget| budget.limit.0 > 0.0);
        let budgets = budgets.map(|budget| {
            let (name, only_for) = match budget.coverage.as_str() {
                "all" => (format!("budget_of_${}", budget.limit.0), "opencode/"),
                _ => (
                    format!("budget_of_${}_for_some_models", budget.limit.0),
                    "some models",
                ),
            };
            window(
                &name,
                budget.spent.0 / budget.limit.0 * 100.0,
                budget.resets_at,
                only_for,
            )
        });
        Reading {
            plan,
            windows: go.chain(budgets).collect(),
            pays_extra: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_window_counts_only_the_models_of_its_plan() {
        let used = |percent, limited| {
            format!(r#"{{"percent":{percent},"limited":{limited},"resetsAt":4102444800000}}"#)
        };
        let [rolling, other] = [used(99.5, true), used(10.0, false)];
        let budget = r#"{"limit":50,"spent":12.5,"coverage":"all","resetsAt":1000}"#;
        let json = format!(
            r#"{{"go":{{"rolling":{rolling},"weekly":{other},"monthly":{other}}},"budgets":[{budget}]}}"#
        );
        let windows = serde_json::from_str::<Limits>(&json)
            .unwrap()
            .reading()
            .windows;
        let used_by = |model| {
            let counted = windows.iter().filter(|window| window.counts(model));
            counted
                .filter_map(|window| window.used_percent)
                .collect::<Vec<_>>()
        };
        assert_eq!(used_by("opencode-go/kimi"), [100.0, 10.0, 10.0]);
        assert_eq!(used_by("opencode/kimi"), [25.0]);
        assert!(used_by("anthropic/opus").is_empty());
        assert_eq!(windows[0].resets_at, Some(4_102_444_800));
    }
}
