//! One login to one kind of CLI, as the config describes it.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::sync::{Notify, watch};
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Catalog;
use crate::{
    config::{Common, Config, Section},
    driver::{AccountId, Backend, Context, Launcher, LlmAdapter, Preset, Route, Row},
    dsh::Failure,
    process::{Scratch, Variables},
};

pub struct Account {
    pub id: AccountId,
    pub backend: &'static Backend,
    pub routes: Vec<Route>,
    /// The keys that can change under a running CLI.
    pub common: Common,
    /// The others, or the mistake that keeps the account from running.
    section: Result<Section, Failure>,
    catalog_ttl: Duration,
    driver: Arc<OnceLock<Result<Driver, Failure>>>,
    lasting: Arc<Lasting>,
}

/// The running part of an account. It is built on first use, and kept while its section stays the same.
pub struct Driver {
    pub adapter: Arc<dyn LlmAdapter>,
    pub launcher: Arc<Launcher>,
    pub catalog: Arc<Catalog>,
}

/// What all accounts share, and what outlives an edit of the config.
pub(super) struct Lasting {
    pub cache_dir: PathBuf,
    pub scratch: Arc<Scratch>,
    /// The user's environment.
    pub variables: Arc<Variables>,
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
            routes: backend.routes.into(),
            catalog_ttl: config.shared.model_cache_ttl(&common),
            common,
            section,
            driver: Arc::default(),
            lasting: lasting.clone(),
        }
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
    pub fn first_route(&self) -> &'static str {
        self.routes.first().map_or("", |route| route.id)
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
            Preset::parse(self.backend.preset),
            section,
            lasting.variables.clone(),
            lasting.scratch.clone(),
        ));
        let list_file = cache.with_extension("json");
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
            adapter,
            launcher,
            catalog,
        })
    }
}
