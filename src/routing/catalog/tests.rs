use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tempfile::TempDir;

use super::*;
use crate::{
    driver::{Diagnosis, Session, Step},
    testing,
};

/// Lists one model, named by the number of the fetch, after `delay` seconds.
#[derive(Default)]
struct Adapter {
    fetches: AtomicU32,
    delay: AtomicU32,
}

#[async_trait::async_trait]
impl LlmAdapter for Adapter {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let id = (self.fetches.fetch_add(1, Relaxed) + 1).to_string();
        tokio::time::sleep(Duration::from_secs(self.delay.load(Relaxed).into())).await;
        Ok(vec![Model {
            id,
            ..Model::default()
        }])
    }

    async fn open(&self, _: &Step) -> Result<Box<dyn Session>, Failure> {
        unreachable!()
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        unreachable!()
    }
}

struct Home {
    adapter: Arc<Adapter>,
    dir: TempDir,
}

impl Home {
    fn new(delay: u32) -> Self {
        let home = Self {
            adapter: Arc::new(Adapter {
                delay: delay.into(),
                ..Adapter::default()
            }),
            dir: tempfile::tempdir().unwrap(),
        };
        testing::install(&home.dir.path().join("cli"), "v1");
        home
    }

    /// That of a new daemon.
    fn catalog(&self) -> Arc<Catalog> {
        let dir = self.dir.path();
        let preset = format!(
            "names = ['cli']\nplaces = [{dir:?}]\nmodels = [{{ id = 'preset' }}]\n\
             setup = [{{ variable = 'UNSET', default = {dir:?}, files = ['login'] }}]"
        );
        let launcher = testing::launcher(&preset, dir);
        Catalog::new(
            self.adapter.clone(),
            launcher,
            dir.join("models.json"),
            Arc::default(),
        )
    }

    fn log_in(&self) {
        fs::write(self.dir.path().join("login"), "").unwrap();
    }
}

async fn listed(catalog: &Arc<Catalog>) -> String {
    let listing = catalog
        .list(Duration::from_mins(5), Wait::ForFirstList)
        .await
        .unwrap();
    listing.models[0].id.clone()
}

async fn default(catalog: &Arc<Catalog>, need: Need) -> String {
    let model = catalog.find("", DEFAULT_MODEL, need).await.unwrap();
    model.unwrap().id
}

#[tokio::test(start_paused = true)]
async fn after_a_login_the_old_list_is_served_until_the_new_one_is_announced() {
    let home = Home::new(1);
    let catalog = home.catalog();
    assert_eq!(listed(&catalog).await, "1");
    home.log_in();
    assert_eq!(listed(&catalog).await, "1");
    catalog.changed.notified().await;
    assert_eq!(listed(&catalog).await, "2");
    assert_eq!(home.adapter.fetches.load(Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn a_turn_starts_on_the_default_of_the_current_settings() {
    let home = Home::new(1);
    let catalog = home.catalog();
    assert_eq!(default(&catalog, Need::Current).await, "1");
    home.log_in();
    assert_eq!(default(&catalog, Need::Live).await, "1");
    assert_eq!(default(&catalog, Need::Current).await, "2");
}

#[tokio::test(start_paused = true)]
async fn one_fetch_serves_all_callers_and_later_daemons_until_an_upgrade() {
    let home = Home::new(1);
    let first = home.catalog();
    let both: [_; 2] = tokio::join!(listed(&first), listed(&first)).into();
    assert_eq!(both, ["1", "1"]);
    let restarted = home.catalog();
    assert_eq!(listed(&restarted).await, "1");
    testing::install(&home.dir.path().join("cli"), "a later version");
    assert_eq!(listed(&restarted).await, "2");
}

#[tokio::test(start_paused = true)]
async fn a_slow_start_outlasts_the_picker_and_is_waited_for_by_a_step() {
    let home = Home::new(55);
    let catalog = home.catalog();
    assert_eq!(listed(&catalog).await, "preset");
    assert_eq!(default(&catalog, Need::Live).await, "1");
    catalog.changed.notified().await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_gives_the_preset_or_the_last_good_list_and_is_tried_again() {
    let home = Home::new(999);
    let catalog = home.catalog();
    assert_eq!(catalog.refresh().await.unwrap_err().code, Code::Timeout);
    assert_eq!(listed(&catalog).await, "preset");

    home.adapter.delay.store(1, Relaxed);
    tokio::time::sleep(RETRY_PAUSE).await;
    assert_eq!(listed(&catalog).await, "preset", "the picker does not wait");
    catalog.refresh().await.unwrap();
    assert_eq!(listed(&catalog).await, "2");

    home.adapter.delay.store(999, Relaxed);
    catalog.refresh().await.unwrap_err();
    assert_eq!(listed(&catalog).await, "2");
}

#[tokio::test(start_paused = true)]
async fn a_picker_that_does_not_wait_gets_the_preset_and_is_told_of_the_first_list() {
    let home = Home::new(1);
    let catalog = home.catalog();
    let at_once = catalog.list(Duration::from_mins(5), Wait::Never).await;
    assert_eq!(at_once.unwrap().models[0].id, "preset");
    catalog.changed.notified().await;
    assert_eq!(listed(&catalog).await, "1");
}
