//! Helpers for unit tests.

use std::{path::Path, sync::Arc};

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    config,
    driver::{AccountId, Ending, Finished, Launcher, Model, Preset, Sink, Step, Surroundings},
    dsh::{Message, Options, Request, Tool},
    fit::NameRules,
    process::Scratch,
};

/// A fixed seed, unless `PROPTEST_RNG_SEED` gives another. `PROPTEST_CASES` makes a run longer.
pub fn seeded() -> Config {
    let config = Config::default();
    let rng_seed = if config.rng_seed == RngSeed::Random {
        RngSeed::Fixed(1)
    } else {
        config.rng_seed
    };
    Config {
        rng_seed,
        failure_persistence: None,
        ..config
    }
}

/// A request from DSH's JSON, in which `provider` and `model` may be left out.
pub fn request(mut host: Value) -> Request {
    for key in ["provider", "model"] {
        host.as_object_mut()
            .unwrap()
            .entry(key)
            .or_insert(key.into());
    }
    let tools = Option::<Vec<Tool>>::deserialize(&host["tools"])
        .unwrap()
        .unwrap_or_default();
    let messages = Vec::<Arc<Message>>::deserialize(&host["messages"]).unwrap();
    let system = host["system"].as_str().unwrap_or_default();
    Request::new(
        Options::deserialize(&host).unwrap(),
        system.into(),
        tools.into(),
        &messages,
    )
    .unwrap()
}

/// The launcher of a CLI with this preset and no config, which keeps its files in `dir`.
pub fn launcher(preset: &str, dir: &Path) -> Arc<Launcher> {
    let section = config::Config::read(Value::Null, ["cli"])
        .section("cli")
        .unwrap()
        .clone();
    Arc::new(Launcher::new(
        AccountId::new("cli"),
        "cli",
        Preset::parse(preset),
        section,
        &Surroundings {
            variables: Default::default(),
            scratch: Arc::new(Scratch::new(dir.join("run"))),
        },
    ))
}

/// Writes a file that counts as a program.
pub fn install(path: &Path, content: &str) {
    let path = path.with_extension(std::env::consts::EXE_EXTENSION);
    std::fs::write(&path, content).unwrap();
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

/// What DSH has of a step's answer, once that has ended well.
pub fn finish(step: &Step) -> Finished {
    step.sink.finish(Ok(Ending::Warm))
}

/// A step of one prompt that offers the tool `probe`.
pub fn step() -> Step {
    let request = Arc::new(request(
        json!({"tools": [{"name": "probe"}], "messages": [{"role": "user", "content": "hi"}]}),
    ));
    Step {
        sink: Sink::new(request.clone()),
        request,
        model: Model::default(),
        names: NameRules::PLAIN,
    }
}

/// Sequences of `frames` in any order, with values anywhere in them replaced by values of other types.
pub fn mangled(frames: Vec<Value>) -> impl Strategy<Value = Vec<Value>> {
    fn replace(value: &mut Value, path: &[Index], odd: &Value) {
        let mut children: Vec<&mut Value> = match value {
            Value::Object(fields) => fields.values_mut().collect(),
            Value::Array(items) => items.iter_mut().collect(),
            _ => Vec::new(),
        };
        match path.split_first().filter(|_| !children.is_empty()) {
            Some((child, rest)) => {
                replace(children.swap_remove(child.index(children.len())), rest, odd)
            }
            None => *value = odd.clone(),
        }
    }
    let odd = select(vec![
        json!(null),
        json!(true),
        json!(-1),
        json!(u64::MAX),
        json!(1e300),
        json!(""),
        json!("é"),
        json!([[]]),
        json!({}),
    ]);
    let change = prop::option::of((prop::collection::vec(any::<Index>(), 0..6), odd));
    let frame = (select(frames), change).prop_map(|(mut frame, change)| {
        change.inspect(|(path, odd)| replace(&mut frame, path, odd));
        frame
    });
    prop::collection::vec(frame, 0..24)
}
