//! Codex's model catalog: what DSH is told of it, and the patch that a thread runs on. Pure.
//!
//! A model's entry outranks every feature flag. Unpatched, most models get a JavaScript `exec` tool in place of the
//! host's tools, and Codex cuts results and compacts.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    frames::TITLE,
    users_config::{Config, ListedModel},
};
use crate::{
    driver::{EFFORTS, Model},
    dsh::{Code, Failure},
    protocols::read,
};

pub const ROUTE: &str = "codex";
pub const NO_LIMIT: u64 = 1_000_000_000;
/// Modes of Codex's own agent: `ultra` is `xhigh` with subagents, and `persistent` adds a tool and messages.
const AGENT_EFFORTS: [&str; 2] = ["ultra", "persistent"];

/// What DSH is told of an entry. The entry itself stays JSON, so that fields which we do not know go back to Codex.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    display_name: String,
    description: Option<String>,
    context_window: Option<u64>,
    max_context_window: Option<u64>,
    input_modalities: Vec<String>,
    supported_reasoning_levels: Vec<Level>,
    default_reasoning_level: Option<String>,
}

#[derive(Deserialize)]
struct Level {
    effort: String,
}

type Fields = Map<String, Value>;

/// What `codex debug models` prints. There is at least one entry.
#[derive(Deserialize)]
pub struct Entries {
    models: Vec<Fields>,
}

impl Entries {
    /// Notices may stand before and after the JSON.
    pub fn parse(output: &str) -> Result<Self, Failure> {
        let json = &output[output.find('{').unwrap_or_default()..];
        let entries = Self::deserialize(&mut serde_json::Deserializer::from_str(json)).ok();
        entries
            .filter(|entries| !entries.models.is_empty())
            .ok_or_else(|| {
                let remedy = "Run `dsh-llmd doctor` to see if this version is tested.";
                Failure::caused(Code::Protocol, "Codex printed no model catalog", remedy)
            })
    }

    /// The text of a catalog with just the entry for `id`, patched.
    pub fn patched(&self, id: &str) -> String {
        let patch = json!({
            "tool_mode": "direct", "apply_patch_tool_type": null, "multi_agent_version": null,
            "experimental_supported_tools": [], "supports_search_tool": false,
            "truncation_policy": { "mode": "bytes", "limit": NO_LIMIT },
            "context_window": NO_LIMIT, "max_context_window": NO_LIMIT, "auto_compact_token_limit": null, "comp_hash": null,
            // The prompts of Codex's own agent, and nearly all of an entry's size.
            "base_instructions": "", "model_messages": null,
        });
        json!({ "models": [merged(self.fields(id), patch)] }).to_string()
    }

    /// Codex leaves hosted tools out of the "lite" requests that most models get.
    fn takes_hosted_search(&self, id: &str) -> bool {
        self.fields(id).get("use_responses_lite") != Some(&Value::Bool(true))
    }

    /// A model of another provider has no entry, and gets one that asks for no special feature.
    fn fields(&self, id: &str) -> Fields {
        let is_its = |fields: &&Fields| fields.get("slug").is_some_and(|slug| slug == id);
        if let Some(fields) = self.models.iter().find(is_its) {
            return fields.clone();
        }
        let plain = json!({
            "slug": id, "display_name": id, "description": null, "context_window": null, "max_context_window": null,
            "supported_reasoning_levels": [], "default_reasoning_level": null, "supports_reasoning_effort_updates": false,
            "use_responses_lite": false, "support_verbosity": false, "default_verbosity": null,
            "supports_image_detail_original": false, "input_modalities": ["text", "image"],
            "service_tiers": [], "additional_speed_tiers": [], "default_service_tier": null,
        });
        merged(self.models.first().cloned().unwrap_or_default(), plain)
    }
}

/// The models of `model/list`, and the one in the user's config, which is then the default.
pub fn models(
    listed: &[ListedModel],
    entries: &Entries,
    config: &Config,
) -> Result<Vec<Model>, Failure> {
    let mut ids: Vec<_> = listed.iter().map(|listed| listed.model.as_str()).collect();
    let configured = config.model.as_deref().filter(|id| !id.is_empty());
    if let Some(id) = configured.filter(|id| !ids.contains(id)) {
        ids.insert(0, id);
    }
    let vendors_default = listed.iter().find(|listed| listed.is_default);
    let default = configured.or(vendors_default.map(|listed| listed.model.as_str()));
    let model = |id: &str| {
        let json = Value::from(entries.fields(id)).to_string();
        let entry: Entry = read(TITLE, "a model's catalog entry", &json)?;
        let efforts: Vec<_> = entry
            .supported_reasoning_levels
            .into_iter()
            .map(|level| level.effort)
            .filter(|effort| !AGENT_EFFORTS.contains(&effort.as_str()))
            .collect();
        let users_effort = config.model_reasoning_effort.as_deref();
        let models_effort = entry.default_reasoning_level.as_deref();
        let widest = entry.max_context_window.unwrap_or(u64::MAX);
        let users_window = config.model_context_window.map(|window| window.min(widest));
        Ok(Model {
            route: ROUTE.into(),
            id: id.into(),
            name: entry.display_name,
            description: entry.description.filter(|text| !text.is_empty()),
            context_window: users_window.or(entry.context_window),
            images: entry.input_modalities.iter().any(|kind| kind == "image"),
            default_effort: users_effort
                .and_then(|effort| nearest_effort(effort, &efforts))
                .or_else(|| nearest_effort(models_effort?, &efforts))
                .or_else(|| efforts.last().cloned()),
            efforts,
            is_default: default == Some(id),
            searches: entries.takes_hosted_search(id),
            ..Model::default()
        })
    };
    ids.into_iter().map(model).collect()
}

/// The most of a model's `efforts` that is not above `wanted`, or else its least. A model that lists none may take any.
fn nearest_effort(wanted: &str, efforts: &[String]) -> Option<String> {
    let wanted = match wanted {
        "ultra" => "xhigh",
        "persistent" => "medium",
        effort => effort,
    };
    if efforts.is_empty() || efforts.iter().any(|effort| effort == wanted) {
        return Some(wanted.into());
    }
    let rank = |effort: &str| EFFORTS.iter().position(|known| *known == effort);
    let most = rank(wanted)?;
    let below = efforts
        .iter()
        .rfind(|effort| rank(effort).is_some_and(|rank| rank <= most));
    below.or(efforts.first()).cloned()
}

fn merged(mut fields: Fields, patch: Value) -> Fields {
    if let Value::Object(patch) = patch {
        fields.extend(patch);
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = r#"An update is available.
        {"models": [{"slug": "a", "context_window": 200, "max_context_window": 800, "novel": 1, "tool_mode": "code_mode_only",
          "supported_reasoning_levels": [{"effort": "low"}, {"effort": "ultra"}], "default_reasoning_level": "ultra"}]}"#;

    fn list(config: Value) -> Vec<Model> {
        let listed = ListedModel {
            model: "a".into(),
            is_default: true,
        };
        let config = serde_json::from_value(config).unwrap();
        models(&[listed], &Entries::parse(OUTPUT).unwrap(), &config).unwrap()
    }

    #[test]
    fn the_users_effort_becomes_the_nearest_that_the_model_has() {
        let efforts = ["low", "medium", "high"].map(String::from);
        for (wanted, nearest) in [
            ("high", Some("high")),
            ("max", Some("high")),
            ("ultra", Some("high")),
            ("persistent", Some("medium")),
            ("minimal", Some("low")),
            ("novel", None),
        ] {
            assert_eq!(nearest_effort(wanted, &efforts).as_deref(), nearest);
        }
        assert_eq!(nearest_effort("ultra", &[]).unwrap(), "xhigh");
    }

    #[test]
    fn a_model_has_its_true_window_and_a_patch_that_keeps_unknown_fields() {
        let model = &list(json!({}))[0];
        assert_eq!((model.context_window, model.is_default), (Some(200), true));
        assert_eq!(
            (model.efforts.join(","), model.default_effort.as_deref()),
            ("low".into(), Some("low"))
        );
        let patched = Entries::parse(OUTPUT).unwrap().patched("a");
        let entry = &Entries::parse(&patched).unwrap().models[0];
        assert_eq!(
            json!([entry["tool_mode"], entry["context_window"], entry["novel"]]),
            json!(["direct", NO_LIMIT, 1])
        );
    }

    #[test]
    fn the_configured_model_is_listed_as_the_default() {
        let models = list(json!({"model": "local", "model_context_window": 900}));
        let brief: Vec<_> = models
            .iter()
            .map(|model| (&*model.id, model.is_default, model.context_window))
            .collect();
        assert_eq!(brief, [("local", true, Some(900)), ("a", false, Some(800))]);
    }

    #[test]
    fn other_output_is_no_catalog() {
        assert!(
            ["", "{", "{}", r#"{"models": []}"#, r#"{"models": [1]}"#]
                .iter()
                .all(|output| Entries::parse(output).is_err())
        );
    }
}
