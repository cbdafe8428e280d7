//! What DSH is told of the models.

use std::collections::HashSet;

use super::{
    account::Account,
    catalog::{Need, Wait},
    routes::Routes,
    target::Target,
};
use crate::{
    driver::{DEFAULT_MODEL, EFFORTS, Model, Row},
    dsh::{Code, Context, Effort, Failure, ImageTarget, Modality, ModelInfo, Reasoning, RunsOn},
};

/// A model under the route and the id by which DSH knows it.
pub struct Entry {
    pub model: Model,
    image_target: Option<ImageTarget>,
    runs_on: Option<RunsOn>,
}

impl Routes {
    /// The models for the picker, at once if any list is cached. A CLI that is not installed or is switched off has none.
    pub async fn list(&self, route: &str, wait: Wait) -> Result<Vec<Entry>, Failure> {
        let account = self.account(route)?;
        // Rows that nobody has asked for would only repeat the other routes. They still run where they are saved.
        let is_unasked =
            !self.config.has_section(account.backend.section) && account.only_links().await;
        if !account.is_enabled() || is_unasked {
            return Ok(Vec::new());
        }
        let mut ids = match self.ids(account, route, wait).await {
            Err(failure) if failure.code == Code::CliNotFound => return Ok(Vec::new()),
            ids => ids?,
        };
        ids.insert(0, DEFAULT_MODEL.into());
        let mut seen = HashSet::new();
        ids.retain(|id| !id.is_empty() && account.common.lists(id) && seen.insert(id.clone()));

        let mut entries = Vec::new();
        for id in ids {
            let Ok(target) = self.resolve(route, &id, Need::Cached).await else {
                continue;
            };
            // The default of a hidden model is hidden too.
            let is_own = target.account.id == account.id;
            if !is_own || account.common.lists(&target.model.id) {
                entries.push(Entry::new(route, &id, target));
            }
        }
        Ok(entries)
    }

    /// A link is left out while its CLI is not installed.
    async fn ids(
        &self,
        account: &Account,
        route: &str,
        wait: Wait,
    ) -> Result<Vec<String>, Failure> {
        let Some(rows) = account.driver()?.adapter.configured_rows().await else {
            return listed_ids(account, route, wait).await;
        };
        let mut ids = Vec::new();
        for row in rows {
            let can_run = match &row {
                Row::Own(_) => true,
                Row::Link(link) => listed_ids(self.account(&link.to)?, &link.to, wait)
                    .await
                    .is_ok(),
            };
            if can_run {
                ids.push(row.id().into());
            }
        }
        Ok(ids)
    }

    /// The entry that DSH asks for before every step.
    ///
    /// This never fails. DSH would lose the failure's code, or reject the saved effort before we could say what is
    /// wrong; so a model that cannot run gets an entry that lets the request through to `stream`, which fails.
    pub async fn describe(&self, route: &str, id: &str) -> Entry {
        if let Ok(target) = self.resolve(route, id, Need::Any).await {
            return Entry::new(route, id, target);
        }
        let driver = self.account(route).and_then(Account::driver);
        let limits = driver
            .ok()
            .and_then(|driver| driver.launcher.preset.takes.images);
        let model = Model {
            route: route.into(),
            id: id.into(),
            images: true,
            efforts: EFFORTS.map(String::from).into(),
            ..Model::default()
        };
        Entry {
            model,
            image_target: limits.map(|limits| limits.target()),
            runs_on: self.account(route).ok().map(runs_on),
        }
    }
}

async fn listed_ids(account: &Account, route: &str, wait: Wait) -> Result<Vec<String>, Failure> {
    let listing = account
        .driver()?
        .catalog
        .list(account.catalog_ttl(), wait)
        .await?;
    Ok(listing
        .on(account.base_of(route))
        .map(|model| model.id.clone())
        .collect())
}

impl Entry {
    fn new(route: &str, id: &str, target: Target) -> Self {
        let image_target = target.takes().images.map(|limits| limits.target());
        let runs_on = Some(runs_on(target.account));
        let is_called_default = target.model.id == DEFAULT_MODEL && target.account.serves(route);
        let mut model = target.model;
        if id == DEFAULT_MODEL && !is_called_default {
            model.name = format!("Default ({})", name_of(&model));
        }
        model.route = route.into();
        model.id = id.into();
        Self {
            model,
            image_target,
            runs_on,
        }
    }

    pub fn name(&self) -> &str {
        name_of(&self.model)
    }
}

fn runs_on(account: &Account) -> RunsOn {
    RunsOn {
        section: account.backend.section.into(),
        account: account.id.to_string(),
    }
}

fn name_of(model: &Model) -> &str {
    if model.name.is_empty() {
        &model.id
    } else {
        &model.name
    }
}

impl From<Entry> for ModelInfo {
    fn from(entry: Entry) -> Self {
        let name = entry.name().into();
        let model = entry.model;
        let mut efforts: Vec<Effort> = Vec::new();
        for id in model.efforts {
            if !id.is_empty() && efforts.iter().all(|effort| effort.id != id) {
                efforts.push(Effort {
                    name: effort_name(&id),
                    id,
                });
            }
        }
        let mut input_modalities = vec![Modality::Text];
        input_modalities.extend(model.images.then_some(Modality::Image));
        let window = model.context_window.filter(|&window| window > 0);
        Self {
            provider: model.route,
            id: model.id,
            name,
            description: model.description,
            input_modalities,
            context: window.map(|context_window| Context { context_window }),
            reasoning: (!efforts.is_empty()).then_some(Reasoning { efforts }),
            image_target: entry.image_target,
            runs_on: entry.runs_on,
        }
    }
}

fn effort_name(id: &str) -> String {
    if id == "xhigh" {
        return "Extra high".into();
    }
    let mut letters = id.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}
