//! One login to one kind of CLI, as the config describes it.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::Serialize;
use tokio::sync::{Notify, watch};
use xxhash_rust::xxh3::xxh3_64;

use super::{catalog::Catalog, meter::Meter};
use crate::{
    config::{Common, Config, NamedAccount, Section},
    driver::{AccountId, Backend, Context, Launcher, LlmAdapter, Preset, Row, Surroundings},
    dsh::Failure,
};

pub struct Account {
    pub id: AccountId,
    pub backend: &'static Backend,
    /// Its key under `accounts`. `None` for the CLI's usual login.
    pub name: Option<String>,
    pub routes: Vec<AccountRoute>,
    /// The keys that can change under a running CLI.
    pub common: Common,
    /// The others, or the mistake that keeps the account from running.
    section: Result<Section, Failure>,
    catalog_ttl: Duration,
    driver: Arc<OnceLock<Result<Driver, Failure>>>,
    lasting: Arc<Lasting>,
}

#[derive(Serialize)]
pub struct AccountRoute {
    pub id: String,
    pub name: String,
    /// The backend's id for it.
    #[serde(skip)]
    pub base: &'static str,
}

/// The running part of an account. It is built on first use, and kept while its section stays the same.
pub struct Driver {
    pub adapter: Arc<dyn LlmAdapter>,
    pub launcher: Arc<Launcher>,
    pub catalog: Arc<Catalog>,
    pub meter: Meter,
}

/// What all accounts share, and what outlives an edit of the config.
pub(super) struct Lasting {
    pub cache_dir: PathBuf,
    pub surroundings: Surroundings,
    pub idle: watch::Sender<Duration>,
    pub models_changed: Arc<Notify>,
}

impl Account {
    /// The account that a backend's own section describes.
    pub(super) fn of_section(
        backend: &'static Backend,
        config: &Config,
        lasting: &Arc<Lasting>,
    ) -> Self {
        let common = config.common(backend.section).clone();
        let section = config
            .section(backend.section)
            .and_then(|section| match common.enabled {
                Some(false) => Err(section.invalid("enabled", "this backend is switched off")),
                _ => Ok(section.clone()),
            });
        Self {
            id: AccountId::new(backend.section),
            backend,
            name: None,
            routes: backend
                .routes
                .iter()
                .map(|route| AccountRoute {
                    id: route.id.into(),
                    name: route.name.into(),
                    base: route.id,
                })
                .collect(),
            catalog_ttl: config.shared.model_cache_ttl(&common),
            common,
            section,
            driver: Arc::default(),
            lasting: lasting.clone(),
        }
    }

    /// A further login to the same CLI. `is_taken` says whether another account has a route.
    pub(super) fn named(&self, named: &NamedAccount, is_taken: impl Fn(&str) -> bool) -> Self {
        let name = &named.name;
        let routes = self.routes.iter().map(|route| AccountRoute {
            id: format!("{}-{name}", route.id),
            name: format!("{} ({name})", route.name),
            base: route.base,
        });
        let routes: Vec<_> = routes.collect();
        let mistake = if Preset::parse(self.backend.preset).home_variables.is_empty() {
            Some("this section has no logins of its own")
        } else if routes.iter().any(|route| is_taken(&route.id)) {
            Some("that name would give it the route of another account")
        } else {
            named.mistake()
        };
        let section = self.section.clone().and_then(|mut section| {
            if let Some(why) = mistake {
                return Err(section.invalid(&format!("accounts.{}", Failure::quote(name)), why));
            }
            section.account = Some(named.clone());
            Ok(section)
        });
        Self {
            id: AccountId::new(&format!("{}+{name}", self.id)),
            backend: self.backend,
            name: Some(name.clone()),
            routes,
            common: self.common.clone(),
            section,
            catalog_ttl: self.catalog_ttl,
            driver: Arc::default(),
            lasting: self.lasting.clone(),
        }
    }

    /// The CLI's name, and that of a named account.
    pub fn title(&self) -> String {
        let cli = Preset::parse(self.backend.preset).title;
        match &self.name {
            Some(name) => format!("{cli} ({name})"),
            None => cli,
        }
    }

    pub fn serves(&self, route: &str) -> bool {
        self.routes.iter().any(|known| known.id == route)
    }

    /// The backend's id for one of this account's routes.
    pub(super) fn base_of<'a>(&self, route: &'a str) -> &'a str {
        let known = self.routes.iter().find(|known| known.id == route);
        known.map_or(route, |known| known.base)
    }

    /// Takes over the driver of the same account under an earlier config, if its CLI would start the same way.
    pub(super) fn succeed(&mut self, earlier: &Self) {
        if self.id == earlier.id && self.section == earlier.section {
            self.driver = earlier.driver.clone();
        }
    }

    pub fn shares_driver(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.driver, &other.driver)
    }

    pub fn is_enabled(&self) -> bool {
        self.common.enabled != Some(false)
    }

    /// The route that commands use when they are given none.
    pub fn first_route(&self) -> &str {
        self.routes.first().map_or("", |route| &route.id)
    }

    pub fn driver(&self) -> Result<&Driver, Failure> {
        let driver = self.driver.get_or_init(|| self.build());
        driver.as_ref().map_err(Failure::clone)
    }

    /// How long its model list counts as fresh.
    pub fn catalog_ttl(&self) -> Duration {
        let own = self
            .driver()
            .ok()
            .and_then(|driver| driver.adapter.catalog_ttl());
        own.unwrap_or(self.catalog_ttl)
    }

    /// Asks the CLI for its models now, whatever is cached.
    pub async fn refresh(&self) -> Result<(), Failure> {
        let driver = self.driver()?;
        match driver.adapter.configured_rows().await {
            Some(_) => Ok(()),
            None => driver.catalog.refresh().await,
        }
    }

    /// Whether all its rows stand for other accounts' models, so that it has no program or login of its own.
    pub async fn only_links(&self) -> bool {
        let Ok(driver) = self.driver() else {
            return false;
        };
        let rows = driver.adapter.configured_rows().await;
        rows.is_some_and(|rows| rows.iter().all(|row| matches!(row, Row::Link(_))))
    }

    /// Whether there is a program to run. A bridge is taken on trust.
    pub async fn is_installed(&self) -> bool {
        let Ok(driver) = self.driver() else {
            return false;
        };
        match driver.adapter.configured_rows().await {
            Some(_) => !self.only_links().await,
            None => driver.launcher.locate().await.is_ok(),
        }
    }

    fn build(&self) -> Result<Driver, Failure> {
        let section = self.section.clone()?;
        let lasting = &self.lasting;
        // Profiles with different settings may see different models, so each gets a folder.
        let settings = xxh3_64(format!("{section:?}").as_bytes());
        let cache = lasting
            .cache_dir
            .join(format!("models/{}-{settings:016x}", self.id));
        let launcher = Arc::new(Launcher::new(
            self.id.clone(),
            self.first_route(),
            Preset {
                title: self.title(),
                ..Preset::parse(self.backend.preset)
            },
            section,
            &lasting.surroundings,
        ));
        let list_file = cache.with_extension("json");
        let plan_file = cache.with_extension("plan");
        let adapter = (self.backend.build)(Context {
            launcher: launcher.clone(),
            idle: lasting.idle.subscribe(),
            cache,
        })?;
        let catalog = Catalog::new(
            adapter.clone(),
            launcher.clone(),
            list_file,
            lasting.models_changed.clone(),
        );
        Ok(Driver {
            meter: Meter::new(adapter.clone(), launcher.clone(), plan_file),
            adapter,
            launcher,
            catalog,
        })
    }
}
