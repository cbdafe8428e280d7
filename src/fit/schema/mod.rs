//! Rewrites a tool's JSON Schema into what the target takes, and puts whatever that loses into words.

mod dialect;
mod keywords;
mod older;
mod references;
mod root;
#[cfg(test)]
mod tests;
mod walk;

use serde_json::json;

use self::{dialect::Dialect, walk::Walk};
use super::{ArgumentMap, Takes};
use crate::{
    dsh::{MAX_DEPTH, Tool},
    json::depth,
};

pub struct Rewritten {
    pub schema_json: String,
    /// For the tool's description. Empty if nothing was lost.
    pub notes: String,
    pub arguments: ArgumentMap,
}

pub fn rewrite(tool: &Tool, takes: &Takes) -> Rewritten {
    let document = tool.schema();
    if !document.is_object() || depth(&document) > MAX_DEPTH {
        return describe(tool, takes);
    }
    let root = root::as_object(&document);
    let mut walk = Walk::new(&document, Dialect::of(takes), root.is_reshaped);
    for lost in root.lost {
        walk.lose("", lost);
    }
    let schema_json = walk.root(root.schema).to_string();
    let is_stripped = takes
        .schema_bytes
        .is_some_and(|limit| schema_json.len() > limit);

    let mut notes = Vec::new();
    if walk.is_cut || is_stripped {
        notes.push(whole_schema(tool));
    } else if !walk.lost.is_empty() {
        notes.push("These JSON Schema rules also apply to the arguments:".into());
        notes.append(&mut walk.lost);
    }
    for (host, model) in &walk.keys {
        notes.push(format!("Write the key {host:?} as {model:?}."));
    }
    Rewritten {
        schema_json,
        notes: notes.join("\n"),
        arguments: ArgumentMap {
            keys: walk.keys,
            is_wrapped: root.is_wrapped,
        },
    }
}

/// A schema that takes any object, with the tool's own in words.
pub fn describe(tool: &Tool, takes: &Takes) -> Rewritten {
    let mut schema = json!({ "type": "object", "properties": {} });
    if Dialect::of(takes).passes("additionalProperties") {
        schema["additionalProperties"] = true.into();
    }
    Rewritten {
        schema_json: schema.to_string(),
        notes: whole_schema(tool),
        arguments: ArgumentMap::default(),
    }
}

fn whole_schema(tool: &Tool) -> String {
    format!(
        "The arguments follow this JSON Schema: {}",
        tool.schema_json
    )
}
