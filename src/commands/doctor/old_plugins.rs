//! The plugins that dsh-llmd replaces: whether one still owns a route, and what it was set to.

use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::report::{Level, Section};
use crate::{
    backends,
    commands::host::{self, Profile, Rows},
    seam::json::Lenient,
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
    OldPlugin { section: "qoder", packages: &["dsh-llm-qoder", "dsh-llm-qodersdk"], id: "llm-qoder" },
    OldPlugin { section: "opencode", packages: &["dsh-opencode-local"], id: "opencode-local" },
    OldPlugin { section: "agents", packages: &["dsh-llm-agent-virtualization"], id: "llm-agent-virtualization" },
];

const SECRET_NAMES: [&str; 5] = ["*key*", "*token*", "*secret*", "*password*", "*auth*"];

pub fn examine(show_settings: bool) -> Section {
    let mut section = Section::new("oldPlugins", "Plugins that dsh-llmd replaces");
    // The check of the config reports a file that cannot be read.
    let saved = host::settings().unwrap_or_default();
    let mut profiles = Profile::all();
    if profiles.is_empty() {
        profiles.push(Profile::default());
    }
    let mut suggested = Map::new();
    for profile in profiles {
        // The check of the profiles reports rows that cannot be read.
        let rows = Rows::read(&profile).unwrap_or_default();
        let mut config = Map::new();
        for old in &OLD_PLUGINS {
            let row = rows.iter().find(|row| old.is_its(row)).unwrap_or(&Value::Null);
            if row["name"].is_string() && row["disabled"] != true {
                old.report_owner(&profile, row, &mut section);
            }
            let layers = [&row["config"], &saved[old.id]];
            let settings: Map<_, _> = layers.into_iter().filter_map(Value::as_object).flat_map(Map::clone).collect();
            if !settings.is_empty() && rows.ours()["config"][old.section].is_null() {
                config.insert(old.section.into(), settings.into());
            }
        }
        if config.is_empty() {
            continue;
        }
        if !show_settings {
            section.add(Level::Note, format!("{profile}: there are settings to carry over")).fix("dsh-llmd doctor");
            continue;
        }
        // A row's config replaces an earlier one whole, so the new row repeats what the present one has.
        config.extend(
            rows.ours()["config"]
                .as_object()
                .cloned()
                .unwrap_or_default()
                .into_iter()
                .filter(|(_, value)| !value.is_null()),
        );
        let mut config = Value::Object(config);
        hide_secrets("", &mut config);
        let file = profile.patch_file();
        let text = format!(
            "{profile}: to keep the old settings, put this in {}, in place of `[]` or of the `llmd` row:",
            file.display()
        );
        section.add(Level::Note, format!("{text}\n- id: llmd\n  config:{}", block(&config, 2)));
        suggested.insert(profile.name, config);
    }
    section.fact("config", suggested);
    section
}

impl OldPlugin {
    /// A row that has no package is what the user's patch leaves after the plugin has been removed.
    fn is_its(&self, row: &Value) -> bool {
        match row["name"].as_str().and_then(|name| name.rsplit('/').next()) {
            Some(package) => self.packages.contains(&package),
            None => row["id"] == self.id,
        }
    }

    fn report_owner(&self, profile: &Profile, row: &Value, section: &mut Section) {
        let backend = backends::ALL.iter().filter(|backend| backend.section == self.section);
        let routes: Vec<_> = backend.flat_map(|backend| backend.routes).map(|route| route.id).collect();
        let package = row["name"].text();
        let text =
            format!("{profile}: {package} owns the route {}, so dsh-llmd stands back there", routes.join(" and "));
        if profile.bundles().iter().any(|bundle| bundle == package) {
            section.add(Level::Warning, text).fix(format!("dsh plugin --profile {profile} remove {package}"));
        } else {
            section.add(Level::Warning, format!("{text}. Remove its row from {}.", profile.patch_file().display()));
        }
    }
}

fn hide_secrets(name: &str, value: &mut Value) {
    match value {
        Value::Object(keys) => keys.iter_mut().for_each(|(name, value)| hide_secrets(name, value)),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_secrets(name, item)),
        Value::String(text) => {
            let login_in_url = WildMatch::new("*://*:*@*").matches(text);
            if login_in_url || SECRET_NAMES.iter().any(|secret| WildMatch::new_case_insensitive(secret).matches(name)) {
                *text = "<hidden: copy it from the old settings>".into();
            }
        }
        _ => {}
    }
}

/// What follows a key's colon in YAML: a block for a mapping with plain keys, and JSON for anything else.
fn block(value: &Value, depth: usize) -> String {
    let plain = |key: &String| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match value.as_object().filter(|keys| !keys.is_empty() && keys.keys().all(plain)) {
        Some(keys) => keys
            .iter()
            .map(|(key, value)| format!("\n{}{key}:{}", "  ".repeat(depth), block(value, depth + 1)))
            .collect(),
        None => format!(" {value}"),
    }
}
