//! Claude Code's models: which there are, and which one a process will really ask for.

use super::{
    pipe::Pipe,
    requests::{
        ApplySettings, GET_IN_FORCE, InForce, ListModels, ModelEntry, Models, StepSettings,
    },
};
use crate::{
    driver::{DEFAULT_MODEL, Listing, Model},
    dsh::{Code, Failure},
    protocols::control::Channel,
};

pub const ROUTE: &str = "claude-code";
/// For a model whose window the CLI does not tell.
const USUAL_WINDOW: u64 = 200_000;
/// Ends an id, to ask for the long window.
const LONG: &str = "[1m]";

/// The models in the answer to `initialize`, of a process that has not been given one.
pub async fn list(
    channel: &mut Channel<Pipe>,
    entries: Vec<ModelEntry>,
) -> Result<Vec<Model>, Failure> {
    let users_choice = channel.request(&GET_IN_FORCE).await?;
    let mut models = vec![default_model(&entries, users_choice)];
    for entry in entries
        .into_iter()
        .filter(|entry| entry.value != DEFAULT_MODEL)
    {
        let settings = StepSettings {
            model: Some(&entry.value),
            ..StepSettings::default()
        };
        channel.request(&ApplySettings { settings }).await?;
        models.push(model(entry, channel.request(&GET_IN_FORCE).await?));
    }
    Ok(models)
}

fn default_model(entries: &[ModelEntry], choice: InForce) -> Model {
    let like = entries
        .iter()
        .find(|entry| entry.resolves_to(&choice.model));
    let entry = ModelEntry {
        value: DEFAULT_MODEL.into(),
        display_name: "Default".into(),
        description: Some(format!("What Claude Code is set to use: {}", choice.model)),
        ..like.cloned().unwrap_or_default()
    };
    Model {
        is_default: true,
        ..model(entry, choice)
    }
}

fn model(entry: ModelEntry, in_force: InForce) -> Model {
    Model {
        route: ROUTE.into(),
        id: entry.value,
        name: entry.display_name,
        description: entry.description,
        context_window: in_force.max_tokens.or(Some(USUAL_WINDOW)),
        images: true,
        efforts: entry.supported_effort_levels,
        stands_for: Some(in_force.model),
        ..Model::default()
    }
}

/// The CLI lists aliases but takes any full model id, so the vendor decides what exists.
pub fn pick(route: &str, id: &str, listing: &Listing) -> Option<Model> {
    if let Some(listed) = listing.find(route, id) {
        return Some(listed.clone());
    }
    let unlisted = || Model {
        route: ROUTE.into(),
        context_window: Some(if id.ends_with(LONG) {
            1_000_000
        } else {
            USUAL_WINDOW
        }),
        images: true,
        efforts: ["low", "medium", "high", "xhigh", "max"]
            .map(String::from)
            .into(),
        ..Model::default()
    };
    let like = listing
        .models
        .iter()
        .find(|model| model.stands_for.as_deref() == Some(id));
    (!id.is_empty()).then(|| Model {
        id: id.into(),
        name: id.into(),
        description: None,
        is_default: false,
        ..like.cloned().unwrap_or_else(unlisted)
    })
}

/// The model in force, which has to be the one that `id` means. The CLI takes a model that its settings forbid without
/// an error, and then asks for another.
pub async fn confirm(channel: &mut Channel<Pipe>, id: &str) -> Result<String, Failure> {
    let InForce { model, .. } = channel.request(&GET_IN_FORCE).await?;
    if id == DEFAULT_MODEL || is_same(id, &model) {
        return Ok(model);
    }
    let Models { models } = channel.request(&ListModels {}).await?;
    let is_its_alias = |entry: &ModelEntry| is_same(&entry.value, id) && entry.resolves_to(&model);
    if models.iter().any(is_its_alias) {
        return Ok(model);
    }
    let message = format!(
        "Claude Code would run {} in place of {id:?}. Allow that model under `availableModels` in its settings, \
         or pick one from `dsh-llmd models`.",
        Failure::quote(&model)
    );
    Err(Failure::new(Code::UnknownModel, message))
}

/// Fails if the model that answers is of another family than the one in force. Names alone do not compare, since clouds
/// and gateways spell them in their own ways.
pub fn check_answerer(in_force: &str, answering: &str) -> Result<(), Failure> {
    let family = |name: &str| {
        ["haiku", "sonnet", "opus", "fable"]
            .into_iter()
            .find(|family| name.contains(family))
    };
    match (family(in_force), family(answering)) {
        (Some(asked), Some(got)) if asked != got => Err(replaced(in_force, answering)),
        _ => Ok(()),
    }
}

/// The failure for a turn that goes to another model than its session began with.
pub fn replaced(asked: &str, other: &str) -> Failure {
    let message = format!(
        "Claude Code's request went to {} in place of {}. Check its settings and any gateway, or pick that model.",
        Failure::quote(other),
        Failure::quote(asked)
    );
    Failure::new(Code::Provider, message)
}

pub fn is_same(one: &str, other: &str) -> bool {
    let other = other.trim_end_matches(LONG);
    one.trim_end_matches(LONG).eq_ignore_ascii_case(other)
}

impl ModelEntry {
    fn resolves_to(&self, model: &str) -> bool {
        is_same(self.resolved_model.as_ref().unwrap_or(&self.value), model)
    }
}
