//! The model lists of both versions. They carry API keys, so only named fields are read out of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Major, ROUTE, event::ModelRef, server::Server, v1, v2};
use crate::{
    adapter::Step,
    fit::Api,
    seam::{Failure, Model, json::Float},
};

/// The provider of the models that OpenCode's makers host.
pub const HOSTED: &str = "opencode";
const FREE_NOTE: &str =
    "OpenCode restricts its free models to its own client, so this one may refuse to answer here.";

/// What the catalog keeps for the driver, as `Model::extra`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct About {
    pub provider: String,
    pub id: String,
    pub free: bool,
    /// The most tokens of one answer.
    pub output: Option<u64>,
    /// Whether it can be offered real tools.
    pub tools: bool,
    /// Whether there is no way to pass an output limit or a temperature on.
    pub ignores_options: bool,
    /// The code that OpenCode 2 speaks to the provider with.
    package: String,
    /// The model's id at the provider.
    upstream: String,
    temperature: Option<bool>,
    /// Whether its settings switch reasoning on without a variant.
    thinks: bool,
}

impl About {
    pub fn of(model: &Model) -> Self {
        Self::deserialize(&model.extra).unwrap_or_default()
    }

    pub fn api(&self) -> Api {
        let package = |word| self.package.contains(word);
        let named = |word| self.upstream.contains(word);
        if package("anthropic") || package("messages") {
            Api::Anthropic
        } else if package("responses")
            || self.package.ends_with("/openai")
            || self.package.ends_with("/azure")
        {
            Api::Responses
        } else if named("kimi") || package("moonshot") {
            Api::Kimi
        } else if package("google") && !package("chat") && !package("mistral") {
            Api::Gemini
        } else if (package("openai") || package("chat") || package("deepseek")) && !named("claude")
        {
            Api::Chat
        } else {
            Api::Unknown
        }
    }

    /// OpenCode 2 cuts call ids down to nine letters and digits for these.
    pub fn is_mistral(&self) -> bool {
        let families = ["mistral", "devstral", "codestral", "pixtral", "mixtral"];
        families.iter().any(|family| self.upstream.contains(family))
    }

    /// OpenCode 2 passes a temperature on to any model, and most refuse one while they reason.
    pub fn takes_temperature(&self, variant: Option<&str>) -> bool {
        let thinks = variant.map_or(self.thinks, is_on);
        !thinks && self.temperature.unwrap_or(self.api() != Api::Responses)
    }
}

/// The request's effort, or else the one that the user's config gives the model.
pub fn variant(step: &Step) -> Option<&str> {
    step.effort().or(step.model.default_effort.as_deref())
}

fn is_on(level: &str) -> bool {
    !["none", "off", "disabled"].contains(&level)
}

/// A model in either version's list.
#[derive(Deserialize)]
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
#[serde(untagged)]
enum Either<One, Two> {
    Two(Vec<Two>),
    One(One),
}

#[derive(Deserialize)]
struct Capabilities {
    #[serde(alias = "toolcall")]
    tools: Option<bool>,
    temperature: Option<bool>,
    input: Either<Inputs, String>,
}

#[derive(Deserialize)]
struct Inputs {
    image: bool,
}

#[derive(Deserialize)]
struct Variant {
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Price {
    input: Float,
    output: Float,
}

/// What is not declared is 0.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    context: f64,
    input: f64,
    output: f64,
}

/// The settings that switch reasoning on. Their values are the user's, so they may have any form.
#[derive(Default, Deserialize)]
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

pub async fn fetch(server: &Server) -> Result<Vec<Model>, Failure> {
    let (entries, default) = match server.major {
        Major::One => (v1::models(server).await?, v1::default_model(server).await),
        Major::Two => (v2::models(server).await?, v2::default_model(server).await),
    };
    let mut models: Vec<_> = entries
        .into_iter()
        .filter_map(|entry| entry.into_model(server.takes_steps()))
        .collect();
    models.sort_by_cached_key(|model| About::of(model).free);
    // Without any model, OpenCode has no default either.
    if let Ok(default) = default {
        mark_default(&mut models, default);
    }
    Ok(models)
}

fn mark_default(models: &mut [Model], default: ModelRef) {
    let id = default.full_id();
    let Some(model) = models.iter_mut().find(|model| model.id == id) else {
        return;
    };
    model.is_default = !About::of(model).free;
    model.default_effort = default
        .variant
        .filter(|variant| model.efforts.contains(variant));
}

impl Entry {
    /// `in_steps` is whether the server takes a whole history and real tools for each step.
    fn into_model(self, in_steps: bool) -> Option<Model> {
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
        let about = About {
            free: self.provider == HOSTED && price.input.0 == 0.0 && price.output.0 == 0.0,
            output: declared(self.limit.output),
            tools: in_steps && self.capabilities.tools != Some(false),
            ignores_options: !in_steps,
            package: self.package.unwrap_or_default(),
            upstream: self.upstream.as_ref().unwrap_or(&self.id).to_lowercase(),
            temperature: self.capabilities.temperature,
            thinks: self.settings.iter().chain(&self.body).any(Reasoning::is_on),
            provider: self.provider,
            id: self.id,
        };
        Some(Model {
            route: ROUTE.into(),
            id: format!("{}/{}", about.provider, about.id),
            name: format!(
                "{} ({})",
                name.as_ref().unwrap_or(&about.id),
                about.provider
            ),
            description: about.free.then(|| FREE_NOTE.into()),
            context_window: declared(self.limit.input).or(declared(self.limit.context)),
            images,
            efforts,
            extra: json!(about),
            ..Model::default()
        })
    }
}

/// Whose credentials would be billed.
pub fn providers(models: &[Model]) -> Option<String> {
    let paid = models.iter().map(About::of).filter(|about| !about.free);
    let names: BTreeSet<_> = paid.map(|about| about.provider).collect();
    let names = Vec::from_iter(names).join(", ");
    (!names.is_empty()).then(|| format!("OpenCode's providers ({names})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_package_and_the_model_tell_the_api() {
        for (package, upstream, api) in [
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
            ("amazon-bedrock", "nova", Api::Unknown),
        ] {
            let about = About {
                package: format!("@opencode/ai/providers/{package}"),
                upstream: upstream.into(),
                ..About::default()
            };
            assert_eq!(about.api(), api, "{package} {upstream}");
        }
    }
}
