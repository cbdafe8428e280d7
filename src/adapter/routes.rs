//! From a route and a model id to the driver that serves them.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use tokio::sync::Notify;
use xxhash_rust::xxh3::xxh3_64;

use super::{Backend, Context, Listing, LlmAdapter, catalog::Catalog};
use crate::{
    config::Config,
    process::{Launcher, Preset, Scratch},
    seam::{Code, EFFORTS, Failure, Model},
};

/// A backend with a valid config.
pub struct Driver {
    pub adapter: Arc<dyn LlmAdapter>,
    pub launcher: Arc<Launcher>,
    catalog: Arc<Catalog>,
}

pub struct Routes {
    pub config: Config,
    /// Signalled when a refresh has changed a model list.
    pub models_changed: Arc<Notify>,
    backends: Vec<(&'static Backend, OnceLock<Result<Driver, Failure>>)>,
    cache_dir: PathBuf,
    scratch: Arc<Scratch>,
}

impl Routes {
    /// Does no work for a backend until one of its routes is used.
    pub fn new(backends: &[&'static Backend], row: serde_json::Value, cache_dir: PathBuf) -> Self {
        Self {
            config: Config::read(row, backends.iter().map(|backend| backend.section)),
            models_changed: Arc::default(),
            backends: backends.iter().map(|&backend| (backend, OnceLock::new())).collect(),
            scratch: Arc::new(Scratch::new(cache_dir.join("run"))),
            cache_dir,
        }
    }

    /// The backends that the config has not switched off.
    pub fn backends(&self) -> impl Iterator<Item = &'static Backend> {
        self.backends.iter().map(|(backend, _)| *backend).filter(|backend| !self.is_off(backend))
    }

    fn is_off(&self, backend: &Backend) -> bool {
        self.config.section(backend.section).is_ok_and(|section| section.common.enabled == Some(false))
    }

    pub fn driver(&self, route: &str) -> Result<&Driver, Failure> {
        let Some((backend, driver)) = self.backends.iter().find(|(backend, _)| backend.serves(route)) else {
            let known: Vec<_> = self.backends().flat_map(|backend| backend.routes).map(|route| route.id).collect();
            return Err(Failure::new(
                Code::InvalidRequest,
                format!("There is no route {route:?}. Use one of: {}.", known.join(", ")),
            ));
        };
        driver.get_or_init(|| self.build(backend)).as_ref().map_err(Failure::clone)
    }

    fn build(&self, backend: &Backend) -> Result<Driver, Failure> {
        let section = self.config.section(backend.section)?;
        if self.is_off(backend) {
            return Err(section.invalid("enabled", "this backend is switched off"));
        }
        let launcher = Arc::new(Launcher::new(Preset::parse(backend.preset), section.clone(), self.scratch.clone()));
        let adapter = (backend.build)(Context { launcher: launcher.clone(), idle: self.config.shared.idle_timeout() })?;
        // Profiles with different settings may see different models, so each gets a file.
        let file = self.cache_dir.join(format!(
            "models/{}-{:016x}.json",
            section.name,
            xxh3_64(format!("{section:?}").as_bytes())
        ));
        let ttl = adapter.catalog_ttl().unwrap_or_else(|| self.config.shared.model_cache_ttl(&section.common));
        let changed = self.models_changed.clone();
        let catalog = Catalog::new(
            adapter.clone(),
            launcher.preset.models.clone(),
            file,
            ttl,
            Box::new(move || changed.notify_one()),
        );
        Ok(Driver { adapter, launcher, catalog })
    }

    /// The models for the picker, at once if any list is cached. A CLI that is not installed or is switched off has none.
    pub async fn list(&self, route: &str) -> Result<Vec<Model>, Failure> {
        if self.backends.iter().any(|(backend, _)| backend.serves(route) && self.is_off(backend)) {
            return Ok(Vec::new());
        }
        let driver = self.driver(route)?;
        let listing = match driver.listing().await {
            Err(failure) if failure.code == Code::CliNotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        if let Some(failure) = driver.catalog.failure().filter(|_| listing.models.is_empty()) {
            return Err(failure);
        }
        let mut seen = HashSet::new();
        let listed = listing.models.iter().filter(|model| {
            model.route == route
                && !model.id.is_empty()
                && driver.launcher.section.common.lists(&model.id)
                && seen.insert(&model.id)
        });
        let mut models = Vec::new();
        for model in listed {
            let model = driver.adapter.pick(route, &model.id, &listing).unwrap_or_else(|| model.clone());
            models.extend(self.as_listed(model).await);
        }
        Ok(models)
    }

    /// A row that delegates has the window, efforts and inputs of the model behind it, and is hidden without its CLI.
    async fn as_listed(&self, row: Model) -> Option<Model> {
        let Some(delegate) = &row.delegate else { return Some(row) };
        let listing = self.driver(delegate).ok()?.listing().await.ok()?;
        let target = default_of(&listing, delegate).unwrap_or_default();
        Some(Model { route: row.route.clone(), id: row.id.clone(), is_default: row.is_default, ..merged(row, target) })
    }

    /// The entry that DSH asks for before every step, with `id` echoed.
    ///
    /// This never fails. DSH would lose the failure's code, or reject the saved effort before we could say what is
    /// wrong; so a model that cannot run gets an entry that lets the request through to `stream`, which fails.
    pub async fn describe(&self, route: &str, id: &str) -> Model {
        let permissive = || Model { images: true, efforts: EFFORTS.map(String::from).into(), ..Model::default() };
        let model = self.resolve(route, id, false).await.map_or_else(|_| permissive(), |(_, model)| model);
        Model { route: route.into(), id: id.into(), ..model }
    }

    /// The driver and the catalog entry for a request. With `want_live`, a preset's entry is used only after the CLI has
    /// been asked.
    pub async fn resolve(&self, route: &str, id: &str, want_live: bool) -> Result<(&Driver, Model), Failure> {
        let driver = self.driver(route)?;
        let model =
            driver.find(want_live, |listing| driver.adapter.pick(route, id, listing)).await?.ok_or_else(|| {
                Failure::new(
                    Code::UnknownModel,
                    format!("Route {route} has no model {id:?}. Pick one from `dsh-llmd models`."),
                )
            })?;
        let Some(delegate) = &model.delegate else { return Ok((driver, model)) };
        let (driver, target) = self.default_model(delegate).await?;
        Ok((driver, merged(model, target)))
    }

    /// The model that the CLI of `route` would use by itself.
    pub async fn default_model(&self, route: &str) -> Result<(&Driver, Model), Failure> {
        let driver = self.driver(route)?;
        let model = driver.find(true, |listing| default_of(listing, route)).await?.ok_or_else(|| {
            Failure::new(Code::UnknownModel, format!("Route {route} has no models. Run `dsh-llmd doctor`."))
        })?;
        Ok((driver, model))
    }
}

fn default_of(listing: &Listing, route: &str) -> Option<Model> {
    listing.models.iter().filter(|model| model.route == route).min_by_key(|model| !model.is_default).cloned()
}

/// The `target` of a row that delegates, with what the row says about it.
fn merged(row: Model, target: Model) -> Model {
    let context_window = row.context_window.or(target.context_window);
    Model { name: row.name, description: row.description, context_window, ..target }
}

impl Driver {
    /// For users who never open the picker. It is called after an answer, where it delays nothing.
    pub fn keep_catalog_fresh(&self) {
        self.catalog.keep_fresh();
    }

    /// Asks the CLI for its models now, whatever is cached.
    pub async fn refresh(&self) -> Result<(), Failure> {
        if self.adapter.configured_models().is_none() {
            let fingerprint = self.fingerprint()?;
            self.catalog.load(&fingerprint);
            self.catalog.fetch(&fingerprint).await;
        }
        self.catalog.failure().map_or(Ok(()), Err)
    }

    fn fingerprint(&self) -> Result<String, Failure> {
        Ok(format!("{} {}", env!("CARGO_PKG_VERSION"), self.launcher.locate()?.fingerprint()))
    }

    async fn listing(&self) -> Result<Arc<Listing>, Failure> {
        match self.adapter.configured_models() {
            Some(models) => Ok(Arc::new(Listing { models, live: true })),
            None => Ok(self.catalog.get(&self.fingerprint()?).await),
        }
    }

    /// Answers from memory, else from disk, else from one fetch: the model may be newer than the cached list.
    async fn find(&self, want_live: bool, pick: impl Fn(&Listing) -> Option<Model>) -> Result<Option<Model>, Failure> {
        if let Some(models) = self.adapter.configured_models() {
            return Ok(pick(&Listing { models, live: true }));
        }
        // Asking again is worth a wait only if the user may have logged in since.
        let want_live =
            want_live && self.catalog.failure().is_none_or(|failure| failure.code == Code::MissingCredential);
        let cached = |listing: Option<Arc<Listing>>| pick(&*listing.filter(|listing| listing.live || !want_live)?);
        if let Some(model) = cached(self.catalog.known()) {
            return Ok(Some(model));
        }
        let fingerprint = self.fingerprint()?;
        if let Some(model) = cached(self.catalog.load(&fingerprint)) {
            return Ok(Some(model));
        }
        let listing = self.catalog.fetch(&fingerprint).await;
        match (pick(&listing), self.catalog.failure()) {
            (None, Some(failure)) => Err(failure),
            (model, _) => Ok(model),
        }
    }
}
