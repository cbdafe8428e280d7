//! What is left of an account's plan, as far as its CLI has told.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{
    dsh::{Failure, Limit},
    timer::unix_now,
};

/// Far more than any vendor has.
const MAX_WINDOWS: usize = 32;

/// A span of time with an allowance of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Such as `five_hour`, `seven_day` or `monthly`.
    pub name: String,
    pub used_percent: Option<f64>,
    /// In Unix seconds.
    pub resets_at: Option<u64>,
    /// It counts only the models whose id holds this text.
    pub only_for: Option<String>,
}

/// What one frame or reply says. It leaves out what it does not know.
#[derive(Debug, Default)]
pub struct Reading {
    pub plan: Option<String>,
    pub windows: Vec<Window>,
    /// Whether use is now paid for on top of the plan.
    pub pays_extra: Option<bool>,
}

/// It is cached on disk, so it holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: Option<String>,
    /// Each with the time of its reading.
    pub windows: Vec<(Window, u64)>,
    pub pays_extra: bool,
    /// The limit at which the last step failed.
    pub reached: Option<Reached>,
    /// When any of this was last told.
    pub changed_at: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reached {
    pub limit: Limit,
    pub model: String,
    pub at: u64,
}

#[derive(Default)]
pub struct Gauge {
    plan: Mutex<Plan>,
    pub changed: Notify,
}

impl Window {
    pub fn counts(&self, model: &str) -> bool {
        self.only_for
            .as_ref()
            .is_none_or(|part| model.to_lowercase().contains(part))
    }

    pub fn is_full(&self) -> bool {
        self.used_percent.is_some_and(|used| used >= 100.0)
    }
}

impl Plan {
    /// Without the figures whose window has been reset since.
    pub fn at(mut self, now: u64) -> Self {
        for (window, _) in &mut self.windows {
            if window.resets_at.take_if(|at| *at <= now).is_some() {
                self.pays_extra &= !window.is_full();
                window.used_percent = None;
            }
        }
        self.reached
            .take_if(|reached| reached.limit.resets_at.is_some_and(|at| at <= now));
        self
    }

    /// Of the full windows that count `model`, the one that is reset last.
    pub fn limit_for(&self, model: &str) -> Option<Limit> {
        let windows = self.windows.iter().map(|(window, _)| window);
        let full = windows.filter(|window| window.is_full() && window.counts(model));
        let last = full.max_by_key(|window| window.resets_at)?;
        Some(Limit {
            name: Some(last.name.clone()),
            resets_at: last.resets_at,
        })
    }

    fn take_in(&mut self, reading: Reading, now: u64) {
        self.name = reading
            .plan
            .map(|name| Failure::quote(&name))
            .or(self.name.take());
        self.pays_extra = reading.pays_extra.unwrap_or(self.pays_extra);
        for mut window in reading.windows {
            window.name = Failure::quote(&window.name);
            window.used_percent = window
                .used_percent
                .map(|used| (used.max(0.0) * 10.0).round() / 10.0);
            let has_room = window.used_percent.is_some() && !window.is_full();
            self.reached
                .take_if(|reached| has_room && reached.limit.name.as_ref() == Some(&window.name));
            match self
                .windows
                .iter_mut()
                .find(|(known, _)| known.name == window.name)
            {
                Some(known) => *known = (window, now),
                None => self.windows.push((window, now)),
            }
        }
        self.windows.truncate(MAX_WINDOWS);
    }
}

impl Gauge {
    pub fn plan(&self) -> Plan {
        self.plan.lock().clone().at(unix_now())
    }

    pub fn record(&self, reading: Reading) {
        if reading.plan.is_some() || !reading.windows.is_empty() || reading.pays_extra.is_some() {
            self.change(|plan| plan.take_in(reading, unix_now()));
        }
    }

    pub fn reached(&self, limit: Limit, model: &str) {
        let reached = Reached {
            limit,
            model: model.into(),
            at: unix_now(),
        };
        self.change(|plan| plan.reached = Some(reached));
    }

    /// A step has succeeded.
    pub fn answered(&self) {
        if self.plan.lock().reached.is_some() {
            self.change(|plan| plan.reached = None);
        }
    }

    /// Takes over what was cached, or forgets all. Neither counts as a change.
    pub fn replace(&self, plan: Plan) {
        *self.plan.lock() = plan;
    }

    fn change(&self, edit: impl FnOnce(&mut Plan)) {
        let mut plan = self.plan.lock();
        edit(&mut plan);
        plan.changed_at = unix_now();
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(name: &str, used: f64, resets_at: u64) -> Window {
        let only_for = name.strip_prefix("week_").map(String::from);
        Window {
            name: name.into(),
            used_percent: Some(used),
            resets_at: Some(resets_at),
            only_for,
        }
    }

    fn plan(windows: Vec<Window>, pays_extra: bool) -> Plan {
        let mut plan = Plan::default();
        plan.take_in(
            Reading {
                plan: None,
                windows,
                pays_extra: Some(pays_extra),
            },
            0,
        );
        plan
    }

    #[test]
    fn the_limit_is_the_last_full_window_that_counts_the_model() {
        let plan = plan(
            vec![
                window("day", 100.0, 10),
                window("week", 99.0, 30),
                window("week_opus", 100.0, 20),
            ],
            false,
        );
        let name = |model| plan.limit_for(model).unwrap().name.unwrap();
        assert_eq!(
            [name("claude-opus-5"), name("claude-haiku-5")],
            ["week_opus", "day"]
        );
    }

    #[test]
    fn a_figure_is_unknown_once_its_window_is_reset_and_paid_use_ends_with_it() {
        let plan = plan(
            vec![window("day", 100.0, 10), window("week", 40.04, 30)],
            true,
        );
        assert!(plan.clone().at(9).pays_extra);
        let later = plan.at(10);
        let used: Vec<_> = later
            .windows
            .iter()
            .map(|(window, _)| window.used_percent)
            .collect();
        assert_eq!((used, later.pays_extra), (vec![None, Some(40.0)], false));
    }
}
