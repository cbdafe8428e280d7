//! The host's tools as Codex's dynamic tools. Pure.
//!
//! Codex guesses at what a schema leaves open, mostly that it is a string. So what the schema means is spelled out.

use std::{borrow::Cow, collections::BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::driver::Step;

/// Codex keeps a schema that has one of these. Of any other it keeps nothing, not even the description.
const SHAPES: [&str; 9] = [
    "type",
    "$ref",
    "anyOf",
    "oneOf",
    "allOf",
    "properties",
    "required",
    "additionalProperties",
    "items",
];

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct DynamicTool<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: Value,
}

pub fn offer(step: &Step) -> Vec<DynamicTool<'_>> {
    let tools = step.request.tools.iter().map(|tool| {
        let mut input_schema = tool.schema();
        spell_out(&mut input_schema);
        DynamicTool {
            kind: "function",
            name: step.alias(&tool.name),
            description: &tool.description,
            input_schema,
        }
    });
    tools.collect()
}

fn spell_out(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(spell_out);
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(list)) => {
                list.iter_mut().for_each(spell_out)
            }
            ("items", value) | ("additionalProperties", value @ Value::Object(_)) => {
                spell_out(value)
            }
            _ => {}
        }
    }
    if SHAPES.iter().any(|shape| keywords.contains_key(*shape)) {
        return;
    }
    if let Some(types) = types_of_values(keywords) {
        keywords.insert("type".into(), types);
    } else if keywords.contains_key("description") {
        keywords.insert("anyOf".into(), json!([{}]));
    }
}

/// The `type` that fits a schema's `const` or `enum`.
fn types_of_values(keywords: &Map<String, Value>) -> Option<Value> {
    let values = match keywords.get("const") {
        Some(value) => std::slice::from_ref(value),
        None => keywords.get("enum")?.as_array()?,
    };
    let types: BTreeSet<_> = values
        .iter()
        .map(|value| match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        })
        .collect();
    match types.len() {
        0 => None,
        1 => Some(json!(types.first())),
        _ => Some(json!(types)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_codex_would_guess_is_spelled_out() {
        let mut schema = json!({"type": "object", "additionalProperties": true, "properties": {
            "any": true,
            "told": {"description": "Any value."},
            "level": {"enum": [1, 2, null]},
            "list": {"type": "array", "items": {"anyOf": [{"const": true}]}},
            "enum": {"type": "integer", "enum": [1]},
        }});
        spell_out(&mut schema);
        assert_eq!(
            schema,
            json!({"type": "object", "additionalProperties": true, "properties": {
                "any": {},
                "told": {"description": "Any value.", "anyOf": [{}]},
                "level": {"enum": [1, 2, null], "type": ["null", "number"]},
                "list": {"type": "array", "items": {"anyOf": [{"const": true, "type": "boolean"}]}},
                "enum": {"type": "integer", "enum": [1]},
            }})
        );
    }
}
