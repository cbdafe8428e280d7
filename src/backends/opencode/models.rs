//! The model lists of both versions. They carry API keys, so only named fields are read out of them.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::event::ModelRef;
use crate::{
    driver::{Model, ModelTakes, Step},
    fit::Api,
    json::Float,
};

pub const ROUTE: &str = "opencode-local";
/// The provider of the models that OpenCode's makers host.
pub const HOSTED: &str = "opencode";
const FREE_NOTE: &str =
    "OpenCode restricts its free models to its own client, so this one may refuse to answer here.";

/// `package` is the code that OpenCode 2 speaks to the provider with, and `upstream` the model's id there.
fn api(package: &str, upstream: &str) -> Api {
    let has = |word| package.contains(word);
    let is_named = |word| upstream.contains(word);
    let mistrals = ["mistral", "devstral", "codestral", "pixtral", "mixtral"];
    // OpenCode 2 cuts their call ids down to nine letters and digits, whoever serves them.
    if mistrals.into_iter().any(is_named) {
        Api::Mistral
    } else if has("anthropic") || has("messages") {
        Api::Anthropic
    } else if has("responses") || package.ends_with("/openai") || package.ends_with("/azure") {
        Api::Responses
    } else if is_named("kimi") || has("moonshot") {
        Api::Kimi
    } else if has("google") && !has("chat") && !has("mistral") {
        Api::Gemini
    } else if (has("openai") || has("chat") || has("deepseek")) && !is_named("claude") {
        Api::Chat
    } else {
        Api::Unknown
    }
}

/// The step's model as OpenCode names it.
pub fn reference(step: &Step) -> ModelRef {
    let provider = step.model.provider.clone().unwrap_or_default();
    let id = step.model.id.strip_prefix(&format!("{provider}/"));
    ModelRef {
        id: id.unwrap_or_default().into(),
        provider,
        variant: step.effort_in_force().map(String::from),
    }
}

/// Most models refuse a temperature while they reason.
pub fn reasons(step: &Step) -> bool {
    step.effort_in_force()
        .map_or(step.model.always_reasons, is_on)
}

fn is_on(level: &str) -> bool {
    !["none", "off", "disabled"].contains(&level)
}

/// A model in either version's list.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Entry {
    id: String,
    #[serde(rename = "providerID")]
    provider: String,
    #[serde(rename = "modelID")]
    upstream: Option<String>,
    name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    enabled: Option<bool>,
    package: Option<String>,
    capabilities: Capabilities,
    variants: Option<Either<Map<String, Value>, Variant>>,
    cost: Option<Either<Price, Price>>,
    limit: Limits,
    settings: Option<Reasoning>,
    body: Option<Reasoning>,
}

/// Version 1 has objects where version 2 has arrays.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
enum Either<One, Two> {
    Two(Vec<Two>),
    One(One),
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Capabilities {
    #[serde(alias = "toolcall")]
    #[cfg_attr(test, schemars(extend("aliases" = ["toolcall"])))]
    tools: Option<bool>,
    temperature: Option<bool>,
    input: Either<Inputs, String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Inputs {
    image: bool,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Variant {
    id: String,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
struct Price {
    input: Float,
    output: Float,
}

/// What is not declared is 0.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
struct Limits {
    context: f64,
    input: f64,
    output: f64,
}

/// The settings that switch reasoning on. Their values are the user's, so they may have any form.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
struct Reasoning {
    thinking: Value,
    reasoning: Value,
    reasoning_config: Value,
    reasoning_effort: Value,
    #[serde(rename = "reasoning_effort")]
    effort_in_body: Value,
}

impl Reasoning {
    fn is_on(&self) -> bool {
        let levels = [
            &self.thinking["type"],
            &self.reasoning["effort"],
            &self.reasoning_config["type"],
            &self.reasoning_effort,
            &self.effort_in_body,
        ];
        levels.into_iter().filter_map(Value::as_str).any(is_on)
    }
}

/// `takes_steps` is whether the server takes a whole history and real tools for each step.
pub fn list(entries: Vec<Entry>, default: Option<ModelRef>, takes_steps: bool) -> Vec<Model> {
    let models = entries
        .into_iter()
        .filter_map(|entry| entry.into_model(takes_steps));
    let mut models: Vec<_> = models.collect();
    models.sort_by_key(|model| model.is_free);
    if let Some(default) = default {
        mark_default(&mut models, default);
    }
    models
}

fn mark_default(models: &mut [Model], default: ModelRef) {
    let id = default.full_id();
    let Some(model) = models.iter_mut().find(|model| model.id == id) else {
        return;
    };
    model.is_default = !model.is_free;
    model.default_effort = default
        .variant
        .filter(|variant| model.efforts.contains(variant));
}

impl Entry {
    fn into_model(self, takes_steps: bool) -> Option<Model> {
        if self.enabled == Some(false) || self.kind.is_some_and(|kind| kind != "chat") {
            return None;
        }
        let efforts = match self.variants {
            Some(Either::One(variants)) => variants.into_iter().map(|(id, _)| id).collect(),
            Some(Either::Two(variants)) => variants.into_iter().map(|variant| variant.id).collect(),
            None => Vec::new(),
        };
        let price = match self.cost {
            Some(Either::One(price)) => price,
            Some(Either::Two(prices)) => prices.into_iter().next().unwrap_or_default(),
            None => Price::default(),
        };
        let images = match self.capabilities.input {
            Either::One(inputs) => inputs.image,
            Either::Two(inputs) => inputs.iter().any(|input| input == "image"),
        };
        let declared = |tokens: f64| (tokens >= 1.0).then_some(tokens as u64);
        let name = self.name.filter(|name| !name.is_empty());
        let is_free = self.provider == HOSTED && price.input.0 == 0.0 && price.output.0 == 0.0;
        let upstream = self.upstream.as_ref().unwrap_or(&self.id).to_lowercase();
        let api = api(&self.package.unwrap_or_default(), &upstream);
        let has_tools = takes_steps && self.capabilities.tools != Some(false);
        let has_temperature = self
            .capabilities
            .temperature
            .unwrap_or(api != Api::Responses);
        Some(Model {
            route: ROUTE.into(),
            id: format!("{}/{}", self.provider, self.id),
            name: format!("{} ({})", name.unwrap_or(self.id), self.provider),
            description: is_free.then(|| FREE_NOTE.into()),
            context_window: declared(self.limit.input).or(declared(self.limit.context)),
            max_output_tokens: declared(self.limit.output),
            images,
            efforts,
            always_reasons: self.settings.iter().chain(&self.body).any(Reasoning::is_on),
            is_free,
            provider: Some(self.provider),
            takes: ModelTakes {
                api: Some(if has_tools { api } else { Api::Text }),
                temperature: Some(takes_steps && has_temperature),
                max_tokens: Some(takes_steps),
            },
            ..Model::default()
        })
    }
}

/// Whose credentials would be billed.
pub fn providers(models: &[Model]) -> Option<String> {
    let paid = models.iter().filter(|model| !model.is_free);
    let names: BTreeSet<_> = paid.filter_map(|model| model.provider.as_deref()).collect();
    let names = Vec::from_iter(names).join(", ");
    (!names.is_empty()).then(|| format!("OpenCode's providers ({names})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_package_and_the_model_tell_the_api() {
        for (package, upstream, expected) in [
            ("anthropic", "claude-sonnet-5", Api::Anthropic),
            ("anthropic-compatible", "kimi-k2", Api::Anthropic),
            ("google-vertex/messages", "claude-sonnet-5", Api::Anthropic),
            ("openai", "gpt-5", Api::Responses),
            ("azure/responses", "gpt-5", Api::Responses),
            ("openai/chat", "gpt-4.1", Api::Chat),
            ("openai-compatible", "deepseek-chat", Api::Chat),
            ("openai-compatible", "kimi-k2", Api::Kimi),
            ("openrouter", "moonshotai/kimi-k2", Api::Kimi),
            ("google", "gemini-3-pro", Api::Gemini),
            ("openai-compatible", "claude-sonnet-5", Api::Unknown),
            ("openai-compatible", "devstral-2", Api::Mistral),
            ("amazon-bedrock", "nova", Api::Unknown),
        ] {
            let package = format!("@opencode/ai/providers/{package}");
            assert_eq!(api(&package, upstream), expected, "{package} {upstream}");
        }
    }
}
