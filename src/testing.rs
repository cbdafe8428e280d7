//! Helpers for unit tests.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde::Deserialize;
use serde_json::Value;

use crate::seam::{Message, Options, Request, Tool};

/// A fixed seed, unless `PROPTEST_RNG_SEED` gives another. `PROPTEST_CASES` makes a run longer.
pub fn seeded() -> Config {
    let config = Config::default();
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    Config { rng_seed, failure_persistence: None, ..config }
}

/// A request from DSH's JSON, in which `provider` and `model` may be left out.
pub fn request(mut host: Value) -> Request {
    for key in ["provider", "model"] {
        host.as_object_mut().unwrap().entry(key).or_insert(key.into());
    }
    let tools = Option::<Vec<Tool>>::deserialize(&host["tools"]).unwrap().unwrap_or_default();
    let messages = Vec::<Arc<Message>>::deserialize(&host["messages"]).unwrap();
    let system = host["system"].as_str().unwrap_or_default();
    Request::new(Options::deserialize(&host).unwrap(), system.into(), tools.into(), &messages).unwrap()
}
