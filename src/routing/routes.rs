//! From a route and a model id to a target.

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{
    account::{Account, Lasting},
    catalog::Need,
    target::Target,
};
use crate::{
    config::Config,
    driver::{Backend, DEFAULT_MODEL, Link, Model, Row, Surroundings},
    dsh::{Code, Failure},
    process::{Scratch, Variables},
};

/// The accounts under one config. An edit of the config makes another `Routes`, and running steps keep theirs.
pub struct Routes {
    pub config: Config,
    accounts: Vec<Account>,
    backends: &'static [&'static Backend],
    lasting: Arc<Lasting>,
}

impl Routes {
    /// Does no work for an account until one of its routes is used. `variables` is the user's environment.
    pub fn new(
        backends: &'static [&'static Backend],
        row: Value,
        variables: Variables,
        cache_dir: PathBuf,
    ) -> Self {
        let lasting = Lasting {
            surroundings: Surroundings {
                variables,
                scratch: Arc::new(Scratch::new(cache_dir.join("run"))),
            },
            cache_dir,
            idle: watch::Sender::default(),
            models_changed: Arc::default(),
        };
        Self::read(backends, row, Arc::new(lasting))
    }

    /// The routes under another config. An account whose CLI would start the same way keeps its driver.
    pub fn reconfigured(&self, row: Value) -> Self {
        let mut next = Self::read(self.backends, row, self.lasting.clone());
        for account in &mut next.accounts {
            for earlier in &self.accounts {
                account.succeed(earlier);
            }
        }
        next
    }

    fn read(backends: &'static [&'static Backend], row: Value, lasting: Arc<Lasting>) -> Self {
        let config = Config::read(row, backends.iter().map(|backend| backend.section));
        lasting.idle.send_replace(config.shared.idle_timeout());
        let mut accounts: Vec<Account> = Vec::new();
        for backend in backends {
            let usual = accounts.len();
            accounts.push(Account::of_section(backend, &config, &lasting));
            for named in config.accounts(backend.section) {
                let is_taken = |route: &str| accounts.iter().any(|account| account.serves(route));
                accounts.push(accounts[usual].named(named, is_taken));
            }
        }
        Self {
            config,
            accounts,
            backends,
            lasting,
        }
    }

    /// Whether the driver of `account`, which may be of an earlier config, is still in use.
    pub fn has_driver_of(&self, account: &Account) -> bool {
        self.accounts.iter().any(|ours| ours.shares_driver(account))
    }

    /// Signalled when a model list may have changed.
    pub fn models_changed(&self) -> &Arc<Notify> {
        &self.lasting.models_changed
    }

    /// In the picker's order.
    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    pub fn enabled_accounts(&self) -> impl Iterator<Item = &Account> {
        self.accounts.iter().filter(|account| account.is_enabled())
    }

    pub fn account(&self, route: &str) -> Result<&Account, Failure> {
        let serves = |account: &&Account| account.serves(route);
        self.accounts.iter().find(serves).ok_or_else(|| {
            let routes = self.enabled_accounts().flat_map(|account| &account.routes);
            let known: Vec<_> = routes.map(|route| route.id.as_str()).collect();
            let message = format!(
                "There is no route {route:?}. Use one of: {}.",
                known.join(", ")
            );
            Failure::new(Code::InvalidRequest, message)
        })
    }

    pub async fn resolve(&self, route: &str, id: &str, need: Need) -> Result<Target<'_>, Failure> {
        let account = self.account(route)?;
        let driver = account.driver()?;
        let Some(rows) = driver.adapter.configured_rows().await else {
            return self.listed_target(route, id, need).await;
        };
        match self
            .choose(rows, id)
            .await
            .ok_or_else(|| unknown_model(route, id))?
        {
            Row::Own(model) => Ok(Target {
                account,
                driver,
                model: *model,
            }),
            Row::Link(link) => self.follow(link, need).await,
        }
    }

    /// Starts the CLI of a model that is likely to be asked soon. What fails here is reported by that step.
    pub async fn prepare(&self, route: &str, id: &str) {
        let prepare = async {
            let target = self.resolve(route, id, Need::Current).await?;
            target.driver.adapter.prepare(&target.model).await
        };
        if let Err(failure) = prepare.await {
            tracing::debug!(code = ?failure.code, cause = failure.cause, "a CLI could not be prepared");
        }
    }

    /// The row with this id. Unless one has that name, `default` is the first that can run.
    async fn choose(&self, mut rows: Vec<Row>, id: &str) -> Option<Row> {
        if let Some(at) = rows.iter().position(|row| row.id() == id) {
            return Some(rows.swap_remove(at));
        }
        for row in rows.into_iter().filter(|_| id == DEFAULT_MODEL) {
            match &row {
                Row::Link(link) if !self.is_installed(&link.to).await => {}
                _ => return Some(row),
            }
        }
        None
    }

    async fn is_installed(&self, route: &str) -> bool {
        match self.account(route) {
            Ok(account) => account.is_installed().await,
            Err(_) => false,
        }
    }

    /// The other route's default model, under the link's name.
    async fn follow(&self, link: Link, need: Need) -> Result<Target<'_>, Failure> {
        let mut target = self.listed_target(&link.to, DEFAULT_MODEL, need).await?;
        target.model = Model {
            name: if link.name.is_empty() {
                link.id
            } else {
                link.name
            },
            description: link.description,
            context_window: link.context_window.or(target.model.context_window),
            ..target.model
        };
        Ok(target)
    }

    async fn listed_target(
        &self,
        route: &str,
        id: &str,
        need: Need,
    ) -> Result<Target<'_>, Failure> {
        let account = self.account(route)?;
        let driver = account.driver()?;
        let model = driver
            .catalog
            .find(account.base_of(route), id, need)
            .await?;
        let model = model.ok_or_else(|| unknown_model(route, id))?;
        Ok(Target {
            account,
            driver,
            model,
        })
    }
}

fn unknown_model(route: &str, id: &str) -> Failure {
    let message = format!("Route {route} has no model {id:?}. Pick one from `dsh-llmd models`.");
    Failure::new(Code::UnknownModel, message)
}
