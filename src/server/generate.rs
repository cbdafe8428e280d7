//! The files that are generated from Rust types, and the test that keeps them current.

use serde_json::json;
use ts_rs::TS;

use super::{
    accounts::{UsageParams, UsageReply},
    held::MAX_HELD_SESSIONS,
    wire::*,
};
use crate::{
    backends::{self, ALL},
    config::{self, Tier},
    driver::Found,
    dsh::{Chunk, Code, Failure, FinishReason, ImageTarget, Limit, ModelInfo, Usage, WholeBlock},
    json,
    routing::{LimitReached, Login, LoginState, PlanUsage, WindowUsage},
};

const HEADER: &str = "// Generated from the Rust source by `UPDATE_GENERATED=1 cargo test generated`. Do not edit.\n";

fn types() -> String {
    let config = ts_rs::Config::new().with_large_int("number");
    macro_rules! declare {
        ($($name:ty),*) => { [$(format!("export {}\n", <$name>::decl(&config))),*].concat() };
    }
    let params = declare!(
        InitializeParams,
        ConfigureParams,
        ListModelsParams,
        ResolveModelParams,
        StreamParams,
        CancelParams,
        SessionParams,
        ChunksParams,
        UsageParams,
        SearchParams
    );
    format!(
        "{HEADER}{params}{}",
        declare!(
            Chunk,
            WholeBlock,
            FinishReason,
            Usage,
            Failure,
            Limit,
            Code,
            ModelInfo,
            ImageTarget,
            Found,
            UsageReply,
            PlanUsage,
            WindowUsage,
            LimitReached,
            Login,
            LoginState,
            Tier
        )
    )
}

fn constants() -> String {
    let routes = ALL.iter().flat_map(|backend| {
        backend
            .routes
            .iter()
            .map(|route| json!({ "id": route.id, "name": route.name, "section": backend.section }))
    });
    let routes: String = routes.map(|route| format!("  {route},\n")).collect();
    // The CLIs' own retries are off, so DSH has to wait out what a vendor asks for. The daemon passes on no longer delay
    // than the config allows.
    let retry = json!({ "mode": "normal", "maxRetries": 5, "retryableCodes": Code::RETRIED, "initialDelayMs": 500, "maxDelayMs": (Failure::MAX_WAIT.as_secs() + 60) * 1000, "jitterRatio": 0.1 });
    format!(
        "{HEADER}export const PROTOCOL_VERSION = {PROTOCOL_VERSION}\nexport const MAX_LINE_BYTES = {MAX_LINE_BYTES}\n\
         export const MAX_HELD_SESSIONS = {MAX_HELD_SESSIONS}\nexport const NOT_HELD = {NOT_HELD}\n\
         export const RETRY_POLICY = {retry}\nexport const ROUTES = [\n{routes}]\n"
    )
}

fn contracts() -> String {
    backends::contracts()
        .map(|contract| json::line(&contract).unwrap())
        .collect()
}

#[test]
fn generated_files_are_current() {
    let schema = format!(
        "{:#}\n",
        config::schema(ALL.iter().map(|backend| (backend.section, backend.schema)))
    );
    for (file, text) in [
        ("shim/wire.d.ts", types()),
        ("shim/constants.js", constants()),
        ("docs/config.schema.json", schema),
        ("tests/e2e/drift.ndjson", contracts()),
    ] {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == text,
            "{file} is out of date: run `UPDATE_GENERATED=1 cargo test generated`"
        );
    }
}
