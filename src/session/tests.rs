use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Manager;
use crate::{
    driver::{Backend, Diagnosis, LlmAdapter, Model, Route, Row, Session, Sink, Step},
    dsh::Failure,
    routing::Routes,
    testing,
};

struct Panics;

#[async_trait]
impl LlmAdapter for Panics {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        unreachable!()
    }

    async fn configured_rows(&self) -> Option<Vec<Row>> {
        Some(vec![Row::Own(Box::default())])
    }

    async fn open(&self, _: &Step) -> Result<Box<dyn Session>, Failure> {
        panic!("a bug in a driver")
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        unreachable!()
    }
}

static BACKENDS: &[&Backend] = &[&Backend {
    section: "cli",
    routes: &[Route {
        id: "cli",
        name: "CLI",
    }],
    preset: "",
    schema: <()>::json_schema,
    build: |_| Ok(Arc::new(Panics)),
}];

#[tokio::test]
async fn a_panic_in_a_driver_gives_its_place_in_the_pool_back() {
    let cache = tempfile::tempdir().unwrap();
    let routes = Routes::new(
        BACKENDS,
        Value::Null,
        Default::default(),
        cache.path().into(),
    );
    let manager = Arc::new(Manager::new(routes));
    let request = Arc::new(testing::request(json!({
        "provider": "cli", "model": "default", "sessionId": "s", "messages": [{"role": "user", "content": "hi"}],
    })));
    let running = manager.clone();
    let step = tokio::spawn(async move {
        let sink = Sink::new(request.clone());
        running.run(request, sink, CancellationToken::new()).await;
    });
    assert!(step.await.unwrap_err().is_panic());
    assert_eq!(manager.status().streaming, 0);
}
