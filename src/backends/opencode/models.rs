//! The model lists of both versions. They carry API keys, so only named fields are read out of them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Major, ROUTE, server::Server};
use crate::seam::{Failure, Model, json::Lenient};

/// The provider of the models that OpenCode's makers host.
pub const HOSTED: &str = "opencode";
const FREE_NOTE: &str =
    "OpenCode restricts its free models to its own client, so this one may refuse to answer here.";

pub async fn fetch(server: &Server) -> Result<Vec<Model>, Failure> {
    let http = &server.http;
    let (mut models, default): (Vec<_>, _) = match server.major {
        Major::One => {
            let listing = http.get("/config/providers").await?;
            let models = listing["providers"]
                .items()
                .iter()
                .filter_map(|provider| provider["models"].as_object());
            let default = http.get("/config").await?["model"].text().to_owned();
            (
                models
                    .flat_map(|models| models.values())
                    .filter_map(model)
                    .collect(),
                default,
            )
        }
        Major::Two => {
            let default = http.get("/api/model/default").await.unwrap_or_default();
            (
                http.get("/api/model").await?["data"]
                    .items()
                    .iter()
                    .filter_map(model)
                    .collect(),
                id(&default["data"]),
            )
        }
    };
    models.sort_by_key(is_free);
    for model in &mut models {
        model.is_default = model.id == default && !is_free(model);
    }
    Ok(models)
}

fn id(entry: &Value) -> String {
    format!("{}/{}", entry["providerID"].text(), entry["id"].text())
}

/// Version 1 has objects where version 2 has arrays.
fn model(entry: &Value) -> Option<Model> {
    let (provider, can) = (entry["providerID"].non_empty()?, &entry["capabilities"]);
    if entry["enabled"] == false || entry["type"].as_str().is_some_and(|kind| kind != "chat") {
        return None;
    }
    let efforts = match &entry["variants"] {
        Value::Object(variants) => variants.keys().cloned().collect(),
        variants => variants
            .items()
            .iter()
            .filter_map(|variant| variant["id"].non_empty())
            .collect(),
    };
    let price = entry["cost"].get(0).unwrap_or(&entry["cost"]);
    let free = provider == HOSTED
        && ["input", "output"]
            .iter()
            .all(|key| price[key].as_f64().unwrap_or_default() == 0.0);
    let limit = |key: &str| entry["limit"][key].as_u64().filter(|&tokens| tokens > 0);
    Some(Model {
        route: ROUTE.into(),
        id: id(entry),
        name: format!(
            "{} ({provider})",
            entry["name"].non_empty().or(entry["id"].non_empty())?
        ),
        description: free.then(|| FREE_NOTE.into()),
        context_window: limit("input").or(limit("context")),
        images: can["input"]["image"] == true || can["input"].items().contains(&json!("image")),
        efforts,
        extra: json!({
            "provider": provider, "id": entry["id"].text(), "free": free, "output": limit("output"),
            "tools": can["tools"] != false && can["toolcall"] != false,
        }),
        ..Model::default()
    })
}

pub fn is_free(model: &Model) -> bool {
    model.extra["free"] == true
}

/// Whose credentials would be billed.
pub fn providers(models: &[Model]) -> Option<String> {
    let names: BTreeSet<_> = models
        .iter()
        .filter(|model| !is_free(model))
        .map(|model| model.extra["provider"].text())
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "OpenCode's providers ({})",
            Vec::from_iter(names).join(", ")
        )
    })
}
