//! From a route and a model id to the driver that serves them.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::sync::{Notify, watch};
use xxhash_rust::xxh3::xxh3_64;

use super::{Backend, Context, Driver, Listing, catalog::Catalog};
use crate::{
    config::Config,
    process::{Launcher, Preset, Scratch, Variables},
    seam::{Code, DEFAULT_MODEL, EFFORTS, Failure, Model},
};

/// A backend's driver, built on first use.
type Slot = Arc<OnceLock<Result<Driver, Failure>>>;

/// The backends under one config. An edit of the config makes another `Routes`, and running steps keep theirs.
pub struct Routes {
    pub config: Config,
    backends: Vec<(&'static Backend, Slot)>,
    lasting: Arc<Lasting>,
}

/// What outlives an edit of the config.
struct Lasting {
    cache_dir: PathBuf,
    scratch: Arc<Scratch>,
    variables: Arc<Variables>,
    idle: watch::Sender<Duration>,
    models_changed: Arc<Notify>,
}

impl Routes {
    /// Does no work for a backend until one of its routes is used. `variables` is the user's environment.
    pub fn new(
        backends: &[&'static Backend],
        row: serde_json::Value,
        variables: Variables,
        cache_dir: PathBuf,
    ) -> Self {
        let config = Config::read(row, backends.iter().map(|backend| backend.section));
        let lasting = Lasting {
            scratch: Arc::new(Scratch::new(cache_dir.join("run"))),
            cache_dir,
            variables: Arc::new(variables),
            idle: watch::Sender::new(config.shared.idle_timeout()),
            models_changed: Arc::default(),
        };
        let backends = backends
            .iter()
            .map(|&backend| (backend, Slot::default()))
            .collect();
        Self {
            config,
            backends,
            lasting: Arc::new(lasting),
        }
    }

    /// The routes under another config. A backend whose CLI would start the same way keeps its driver.
    pub fn reconfigured(&self, row: serde_json::Value) -> Self {
        let config = Config::read(
            row,
            self.backends.iter().map(|(backend, _)| backend.section),
        );
        self.lasting.idle.send_replace(config.shared.idle_timeout());
        let mut next = Self {
            config,
            backends: Vec::new(),
            lasting: self.lasting.clone(),
        };
        for (backend, slot) in &self.backends {
            let same_section =
                self.config.section(backend.section) == next.config.section(backend.section);
            let is_kept = same_section && self.is_off(backend) == next.is_off(backend);
            next.backends.push((
                backend,
                if is_kept {
                    slot.clone()
                } else {
                    Slot::default()
                },
            ));
        }
        next
    }

    /// Whether `other` has the same driver for a section.
    pub fn shares_driver(&self, other: &Self, section: &str) -> bool {
        let mut pairs = self.backends.iter().zip(&other.backends);
        pairs.any(|((backend, ours), (_, theirs))| {
            backend.section == section && Arc::ptr_eq(ours, theirs)
        })
    }

    /// Signalled when a model list may have changed.
    pub fn models_changed(&self) -> &Arc<Notify> {
        &self.lasting.models_changed
    }

    /// The backends that the config has not switched off.
    pub fn backends(&self) -> impl Iterator<Item = &'static Backend> {
        self.backends
            .iter()
            .map(|(backend, _)| *backend)
            .filter(|backend| !self.is_off(backend))
    }

    fn is_off(&self, backend: &Backend) -> bool {
        self.config.common(backend.section).enabled == Some(false)
    }

    pub fn driver(&self, route: &str) -> Result<&Driver, Failure> {
        let Some((backend, driver)) = self
            .backends
            .iter()
            .find(|(backend, _)| backend.serves(route))
        else {
            let known: Vec<_> = self
                .backends()
                .flat_map(|backend| backend.routes)
                .map(|route| route.id)
                .collect();
            return Err(Failure::new(
                Code::InvalidRequest,
                format!(
                    "There is no route {route:?}. Use one of: {}.",
                    known.join(", ")
                ),
            ));
        };
        driver
            .get_or_init(|| self.build(backend))
            .as_ref()
            .map_err(Failure::clone)
    }

    fn build(&self, backend: &Backend) -> Result<Driver, Failure> {
        let section = self.config.section(backend.section)?;
        if self.is_off(backend) {
            return Err(section.invalid("enabled", "this backend is switched off"));
        }
        let Lasting {
            cache_dir,
            scratch,
            variables,
            idle,
            models_changed,
        } = &*self.lasting;
        let preset = Preset::parse(backend.preset);
        let launcher = Arc::new(Launcher::new(
            preset,
            section.clone(),
            variables.clone(),
            scratch.clone(),
        ));
        let adapter = (backend.build)(Context {
            launcher: launcher.clone(),
            idle: idle.subscribe(),
        })?;
        // Profiles with different settings may see different models, so each gets a file.
        let settings = xxh3_64(format!("{section:?}").as_bytes());
        let file = cache_dir.join(format!("models/{}-{settings:016x}.json", section.name));
        let catalog = Catalog::new(
            adapter.clone(),
            launcher.clone(),
            file,
            models_changed.clone(),
        );
        Ok(Driver {
            adapter,
            launcher,
            catalog,
        })
    }

    /// How long a driver's model list counts as fresh.
    fn catalog_ttl(&self, driver: &Driver) -> Duration {
        let common = self.config.common(driver.launcher.section.name);
        driver
            .adapter
            .catalog_ttl()
            .unwrap_or_else(|| self.config.shared.model_cache_ttl(common))
    }

    /// For users who never open the picker. It is called after an answer, where it delays nothing.
    pub fn keep_catalog_fresh(&self, driver: &Driver) {
        driver.catalog.keep_fresh(self.catalog_ttl(driver));
    }

    /// The models for the picker, at once if any list is cached. A CLI that is not installed or is switched off has none.
    pub async fn list(&self, route: &str) -> Result<Vec<Model>, Failure> {
        if self
            .backends
            .iter()
            .any(|(backend, _)| backend.serves(route) && self.is_off(backend))
        {
            return Ok(Vec::new());
        }
        let driver = self.driver(route)?;
        let listing = match driver.listing(self.catalog_ttl(driver)).await {
            Err(failure) if failure.code == Code::CliNotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        if let Some(failure) = driver
            .catalog
            .failure()
            .filter(|_| listing.models.is_empty())
        {
            return Err(failure);
        }
        let common = self.config.common(driver.launcher.section.name);
        let mut seen = HashSet::new();
        let rows = listing.models.iter().filter(|model| model.route == route);
        let ids = rows.map(|model| model.id.as_str()).chain([DEFAULT_MODEL]);
        let mut models = Vec::new();
        for id in ids.filter(|id| !id.is_empty() && common.lists(id) && seen.insert(*id)) {
            let row = self.pick(driver, route, id, &listing);
            let row = row.or_else(|| listing.find(route, id).cloned());
            // The default of a hidden model is hidden too.
            if let Some(row) = row.filter(|row| id != DEFAULT_MODEL || common.lists(&row.id)) {
                let listed = self.as_listed(driver.with_image_target(row)).await;
                models.extend(listed.map(|model| under_id(model, id)));
            }
        }
        models.sort_by_key(|model| model.id != DEFAULT_MODEL);
        Ok(models)
    }

    /// The model that `id` means. Unless the CLI lists one of that name, `default` is its default model, or its first.
    fn pick(&self, driver: &Driver, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        if id != DEFAULT_MODEL || listing.find(route, id).is_some() {
            return driver.adapter.pick(route, id, listing);
        }
        let is_installed = |route: &str| {
            self.driver(route)
                .is_ok_and(|driver| driver.launcher.locate().is_ok())
        };
        let rows = listing.models.iter().filter(|model| model.route == route);
        let usable = rows.filter(|model| model.delegate.as_deref().is_none_or(is_installed));
        let default = usable.min_by_key(|model| !model.is_default)?;
        driver.adapter.pick(route, &default.id, listing)
    }

    /// A row that delegates has the window, efforts and inputs of the model behind it, and is hidden without its CLI.
    async fn as_listed(&self, row: Model) -> Option<Model> {
        let Some(delegate) = &row.delegate else {
            return Some(row);
        };
        let driver = self.driver(delegate).ok()?;
        let listing = driver.listing(self.catalog_ttl(driver)).await.ok()?;
        let target = driver.with_image_target(
            self.pick(driver, delegate, DEFAULT_MODEL, &listing)
                .unwrap_or_default(),
        );
        Some(Model {
            route: row.route.clone(),
            id: row.id.clone(),
            is_default: row.is_default,
            ..merged(row, target)
        })
    }

    /// The entry that DSH asks for before every step, with `id` echoed.
    ///
    /// This never fails. DSH would lose the failure's code, or reject the saved effort before we could say what is
    /// wrong; so a model that cannot run gets an entry that lets the request through to `stream`, which fails.
    pub async fn describe(&self, route: &str, id: &str) -> Model {
        let permissive = || {
            let model = Model {
                images: true,
                efforts: EFFORTS.map(String::from).into(),
                ..Model::default()
            };
            self.driver(route).map_or_else(
                |_| model.clone(),
                |driver| driver.with_image_target(model.clone()),
            )
        };
        let model = self
            .resolve(route, id, false)
            .await
            .map_or_else(|_| permissive(), |(_, model)| model);
        Model {
            route: route.into(),
            ..under_id(model, id)
        }
    }

    /// The driver and the catalog entry for a request. With `want_live`, a preset's entry is used only after the CLI has
    /// been asked.
    pub async fn resolve(
        &self,
        route: &str,
        id: &str,
        want_live: bool,
    ) -> Result<(&Driver, Model), Failure> {
        let driver = self.driver(route)?;
        let model = driver
            .find(want_live, |listing| self.pick(driver, route, id, listing))
            .await?
            .ok_or_else(|| {
                Failure::new(
                    Code::UnknownModel,
                    format!("Route {route} has no model {id:?}. Pick one from `dsh-llmd models`."),
                )
            })?;
        let Some(delegate) = &model.delegate else {
            return Ok((driver, model));
        };
        let (driver, target) = self.default_model(delegate).await?;
        Ok((driver, merged(model, target)))
    }

    /// The model that the CLI of `route` would use by itself.
    pub async fn default_model(&self, route: &str) -> Result<(&Driver, Model), Failure> {
        let driver = self.driver(route)?;
        let model = driver
            .find(true, |listing| {
                self.pick(driver, route, DEFAULT_MODEL, listing)
            })
            .await?
            .ok_or_else(|| {
                Failure::new(
                    Code::UnknownModel,
                    format!("Route {route} has no models. Run `dsh-llmd doctor`."),
                )
            })?;
        Ok((driver, model))
    }
}

/// `model` as DSH is to know it by `id`.
fn under_id(mut model: Model, id: &str) -> Model {
    if id == DEFAULT_MODEL && model.id != id {
        let name = [&model.name, &model.id]
            .into_iter()
            .find(|name| !name.is_empty());
        model.name = name.map_or_else(|| "Default".into(), |name| format!("Default ({name})"));
        model.is_default = false;
    }
    model.id = id.into();
    model
}

/// The `target` of a row that delegates, with what the row says about it.
fn merged(row: Model, target: Model) -> Model {
    let context_window = row.context_window.or(target.context_window);
    Model {
        name: row.name,
        description: row.description,
        context_window,
        ..target
    }
}
