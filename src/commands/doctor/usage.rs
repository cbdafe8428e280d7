//! Where the quota went, from the `step` lines of the log.

use std::{collections::BTreeMap, fs, sync::LazyLock};

use regex_lite::Regex;
use serde::Serialize;

use super::report::{Level, Section};
use crate::logging::LogFiles;

const RECENT_STEPS: usize = 500;

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    steps: u64,
    warm: u64,
    /// Steps by the reason for their rebuild.
    rebuilt: BTreeMap<String, u64>,
    failed: BTreeMap<String, u64>,
    /// Cached input included.
    input_tokens: u64,
    cache_read_tokens: u64,
    output_tokens: u64,
}

pub fn examine(logs: &LogFiles) -> Section {
    let mut section = Section::new("usage", "Recent use");
    section.add(Level::Note, format!("Logs are in {}", logs.dir.display()));
    section.fact("logDir", &logs.dir);
    let mut steps = Vec::new();
    for bytes in (0..u8::MAX).filter_map(|number| fs::read(logs.path(number)).ok()) {
        let text = String::from_utf8_lossy(&bytes);
        let newest_first = text
            .lines()
            .rev()
            .filter(|line| line.contains(" step route="));
        steps.extend(
            newest_first
                .take(RECENT_STEPS - steps.len())
                .map(String::from),
        );
        if steps.len() == RECENT_STEPS {
            break;
        }
    }
    let since = steps.last().and_then(|line| line.split(['.', ' ']).next());
    section.add(
        Level::Note,
        since.map_or("No steps are logged yet".into(), |time| {
            format!("Since {time} UTC:")
        }),
    );
    let routes = total(&steps);
    for (route, totals) in &routes {
        section.add(Level::Note, format!("{route}: {}", totals.describe()));
    }
    section.fact("routes", routes);
    section
}

fn total(steps: &[String]) -> BTreeMap<String, Totals> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(\w+)=("(?:[^"\\]|\\.)*"|\S+)"#).expect("a valid pattern"));
    let mut routes = BTreeMap::<_, Totals>::new();
    for line in steps {
        let fields: BTreeMap<_, _> = FIELD
            .captures_iter(line)
            .map(|field| field.extract().1)
            .map(|[key, value]| (key, value))
            .collect();
        let Some(route) = fields.get("route") else {
            continue;
        };
        let count = |key| {
            fields
                .get(key)
                .and_then(|count| count.parse::<u32>().ok())
                .map_or(0, u64::from)
        };
        let totals = routes
            .entry(route.trim_matches('"').to_owned())
            .or_default();
        totals.steps += 1;
        totals.warm += u64::from(!fields.contains_key("rebuilt") && !fields.contains_key("failed"));
        for (key, counts) in [
            ("rebuilt", &mut totals.rebuilt),
            ("failed", &mut totals.failed),
        ] {
            fields
                .get(key)
                .inspect(|why| *counts.entry(why.to_string()).or_default() += 1);
        }
        totals.input_tokens += count("input") + count("cache_read") + count("cache_write");
        totals.cache_read_tokens += count("cache_read");
        totals.output_tokens += count("output");
    }
    routes
}

impl Totals {
    fn describe(&self) -> String {
        let Self {
            steps,
            warm,
            input_tokens,
            output_tokens,
            ..
        } = self;
        let hits = (self.cache_read_tokens * 100)
            .checked_div(*input_tokens)
            .unwrap_or_default();
        let mut text = format!(
            "{steps} steps, {warm} warm; {input_tokens} tokens in ({hits}% cache hits), {output_tokens} out"
        );
        for (label, counts) in [("rebuilt", &self.rebuilt), ("failed", &self.failed)] {
            let mut counts: Vec<_> = counts.iter().collect();
            counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            let counts: Vec<_> = counts
                .iter()
                .map(|(why, count)| format!("{why} {count}"))
                .collect();
            if !counts.is_empty() {
                text += &format!("; {label}: {}", counts.join(", "));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_add_up_by_route_whatever_a_model_is_called() {
        let steps = [
            r#"T INFO step route="a" model="m" rebuilt=New input=10 cache_read=0 cache_write=90 output=5 ms=1"#,
            r#"T INFO step route="a" model="x \" rebuilt=Lost" input=0 cache_read=300 cache_write=0 output=5 ms=1"#,
            r#"T INFO step route="b" model="m" failed=Quota input=99999999999999999999 cache_re"#,
        ];
        let described: Vec<_> = total(&steps.map(String::from))
            .values()
            .map(Totals::describe)
            .collect();
        let expected = [
            "2 steps, 1 warm; 400 tokens in (75% cache hits), 10 out; rebuilt: New 1",
            "1 steps, 0 warm; 0 tokens in (0% cache hits), 0 out; failed: Quota 1",
        ];
        assert_eq!(described, expected);
    }
}
