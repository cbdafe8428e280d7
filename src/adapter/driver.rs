//! A backend with a valid config: its adapter, its launcher and its models.

use std::{sync::Arc, time::Duration};

use super::{Listing, LlmAdapter, catalog::Catalog};
use crate::{
    process::Launcher,
    seam::{Code, Failure, Model},
};

pub struct Driver {
    pub adapter: Arc<dyn LlmAdapter>,
    pub launcher: Arc<Launcher>,
    pub(super) catalog: Arc<Catalog>,
}

impl Driver {
    pub(super) fn with_image_target(&self, model: Model) -> Model {
        Model {
            image_target: self
                .launcher
                .preset
                .takes
                .images
                .map(|limits| limits.target()),
            ..model
        }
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
        Ok(format!(
            "{} {}",
            env!("CARGO_PKG_VERSION"),
            self.launcher.locate()?.fingerprint()
        ))
    }

    pub(super) async fn listing(&self, ttl: Duration) -> Result<Arc<Listing>, Failure> {
        match self.adapter.configured_models() {
            Some(models) => Ok(Arc::new(Listing { models, live: true })),
            None => Ok(self.catalog.get(&self.fingerprint()?, ttl).await),
        }
    }

    pub(super) async fn find(
        &self,
        want_live: bool,
        pick: impl Fn(&Listing) -> Option<Model>,
    ) -> Result<Option<Model>, Failure> {
        Ok(self
            .look_up(want_live, pick)
            .await?
            .map(|model| self.with_image_target(model)))
    }

    /// Answers from memory, else from disk, else from one fetch: the model may be newer than the cached list.
    async fn look_up(
        &self,
        want_live: bool,
        pick: impl Fn(&Listing) -> Option<Model>,
    ) -> Result<Option<Model>, Failure> {
        if let Some(models) = self.adapter.configured_models() {
            return Ok(pick(&Listing { models, live: true }));
        }
        // Asking again is worth a wait only if the user may have logged in since.
        let want_live = want_live
            && self
                .catalog
                .failure()
                .is_none_or(|failure| failure.code == Code::MissingCredential);
        let cached = |listing: Option<Arc<Listing>>| {
            pick(&*listing.filter(|listing| listing.live || !want_live)?)
        };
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
