//! The plugins that dsh-llmd replaces: whether one still owns a route. And settings that DSH no longer applies.

use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::report::{Level, Section};
use crate::{
    backends,
    commands::{
        Result,
        host::{self, OUR_ROW, Profile, Rows},
    },
};

struct OldPlugin {
    /// Our section that takes its config.
    section: &'static str,
    /// Its package names, less any scope: forks have their own.
    packages: &'static [&'static str],
    /// Its row's id, and its key in DSH's `settings.yaml`.
    id: &'static str,
}

const OLD_PLUGINS: [OldPlugin; 3] = [
    OldPlugin {
        section: "qoder",
        packages: &["dsh-llm-qoder", "dsh-llm-qodersdk"],
        id: "llm-qoder",
    },
    OldPlugin {
        section: "opencode",
        packages: &["dsh-opencode-local"],
        id: "opencode-local",
    },
    OldPlugin {
        section: "agents",
        packages: &["dsh-llm-agent-virtualization"],
        id: "llm-agent-virtualization",
    },
];

const SECRET_NAMES: [&str; 5] = ["*key*", "*token*", "*secret*", "*password*", "*auth*"];

pub fn examine(profiles: &[(Profile, Result<Rows>)], show_settings: bool) -> Section {
    let mut section = Section::new("oldPlugins", "Old plugins and settings");
    // DSH 0.2 renames the file, and moves only what one profile has a plugin for. The check of the config reports a
    // file that cannot be read.
    let [saved, left_behind] = ["settings.yaml", "settings.yaml.imported"]
        .map(|file| host::settings(file).unwrap_or_default());
    let mut suggested = Map::new();
    for (profile, rows) in profiles {
        // The check of the profiles reports rows that cannot be read.
        let Ok(rows) = rows else { continue };
        let ours = rows.config_of(OUR_ROW).unwrap_or_default();
        let mut config = Map::new();
        for old in &OLD_PLUGINS {
            let row = rows.iter().find(|row| old.is_its(row));
            if let Some(row) = row.filter(|row| row["disabled"] != true) {
                old.report_owner(profile, row, &mut section);
            }
            let of_row = rows
                .config_of(row.and_then(|row| row["id"].as_str()).unwrap_or(old.id))
                .unwrap_or_default();
            let settings = merged([&of_row, &left_behind[old.id], &saved[old.id]]);
            if !settings.is_empty() {
                config.insert(old.section.into(), settings.into());
            }
        }
        if !rows.has_settings_file() {
            config.extend(merged([&left_behind[OUR_ROW], &saved[OUR_ROW]]));
        }
        config.retain(|key, _| ours[key].is_null());
        if config.is_empty() {
            continue;
        }
        if !show_settings {
            section
                .add(
                    Level::Note,
                    format!("{profile}: there are settings to carry over"),
                )
                .fix("dsh-llmd doctor");
            continue;
        }
        // A row's config replaces an earlier one whole, so the new row repeats what the present one has.
        config.extend(merged([&ours]));
        let mut config = Value::Object(config);
        hide_secrets("", &mut config);
        let file = profile.patch_file();
        let text = if suggested.values().next_back() == Some(&config) {
            format!("{profile}: the same goes for {}", file.display())
        } else {
            format!(
                "{profile}: to keep the old settings, put this in {}, in place of `[]` or of the `llmd` row:\n- id: llmd\n  config:{}\n",
                file.display(),
                block(&config, 2)
            )
        };
        section.add(Level::Note, text);
        suggested.insert(profile.name.clone(), config);
    }
    section.fact("config", suggested);
    section
}

impl OldPlugin {
    fn is_its(&self, row: &Value) -> bool {
        row["name"]
            .as_str()
            .unwrap_or_default()
            .rsplit('/')
            .next()
            .is_some_and(|package| self.packages.contains(&package))
    }

    fn report_owner(&self, profile: &Profile, row: &Value, section: &mut Section) {
        let backend = backends::ALL
            .iter()
            .filter(|backend| backend.section == self.section);
        let routes: Vec<_> = backend
            .flat_map(|backend| backend.routes)
            .map(|route| route.id)
            .collect();
        let package = row["name"].as_str().unwrap_or_default();
        let text = format!(
            "{profile}: {package} owns the route {}, so dsh-llmd stands back there",
            routes.join(" and ")
        );
        if profile.bundles().iter().any(|bundle| bundle == package) {
            section
                .add(Level::Warning, text)
                .fix(format!("dsh plugin --profile {profile} remove {package}"));
        } else {
            section.add(
                Level::Warning,
                format!(
                    "{text}. Remove its row from {}.",
                    profile.patch_file().display()
                ),
            );
        }
    }
}

/// The keys that have a value, with later layers winning.
fn merged<const N: usize>(layers: [&Value; N]) -> Map<String, Value> {
    let keys = layers
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::clone);
    keys.filter(|(_, value)| !value.is_null()).collect()
}

fn hide_secrets(name: &str, value: &mut Value) {
    match value {
        Value::Object(keys) => keys
            .iter_mut()
            .for_each(|(name, value)| hide_secrets(name, value)),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_secrets(name, item)),
        Value::String(text) => {
            let login_in_url = WildMatch::new("*://*:*@*").matches(text);
            if login_in_url
                || SECRET_NAMES
                    .iter()
                    .any(|secret| WildMatch::new_case_insensitive(secret).matches(name))
            {
                *text = "<hidden: copy it from the old settings>".into();
            }
        }
        _ => {}
    }
}

/// What follows a key's colon in YAML: a block for a mapping with plain keys, and JSON for anything else.
fn block(value: &Value, depth: usize) -> String {
    let plain = |key: &String| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match value
        .as_object()
        .filter(|keys| !keys.is_empty() && keys.keys().all(plain))
    {
        Some(keys) => keys
            .iter()
            .map(|(key, value)| {
                format!("\n{}{key}:{}", "  ".repeat(depth), block(value, depth + 1))
            })
            .collect(),
        None => format!(" {value}"),
    }
}
