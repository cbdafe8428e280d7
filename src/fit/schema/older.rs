//! The forms of earlier drafts and of other languages, as draft 2020-12 writes them. Nothing is lost here.

use serde_json::{Value, json};

use super::keywords::TYPES;
use crate::json::Object;

/// Updates one schema, but not those inside it.
pub fn update(schema: &mut Object) {
    types(schema);
    tuple(schema);
    exclusive_bound(schema, "exclusiveMinimum", "minimum");
    exclusive_bound(schema, "exclusiveMaximum", "maximum");
    required(schema);
    dependencies(schema);
}

/// The name that JSON Schema has for a type.
pub fn type_name(name: &str) -> Option<&'static str> {
    match name.to_lowercase().as_str() {
        "str" => Some("string"),
        "int" | "long" => Some("integer"),
        "float" | "double" => Some("number"),
        "bool" => Some("boolean"),
        "list" => Some("array"),
        "dict" => Some("object"),
        other => TYPES.into_iter().find(|known| *known == other),
    }
}

fn types(schema: &mut Object) {
    let names = match schema.get_mut("type") {
        Some(Value::Array(names)) => &mut names[..],
        Some(name) => std::slice::from_mut(name),
        None => return,
    };
    for name in names {
        if let Some(standard) = name.as_str().and_then(type_name) {
            *name = standard.into();
        }
    }
}

fn tuple(schema: &mut Object) {
    if !schema.get("items").is_some_and(Value::is_array) {
        return;
    }
    if let Some(first) = schema.shift_remove("items") {
        schema.insert("prefixItems".into(), first);
    }
    if let Some(rest) = schema.shift_remove("additionalItems") {
        schema.insert("items".into(), rest);
    }
}

/// Draft 4 has a flag beside the bound.
fn exclusive_bound(schema: &mut Object, exclusive: &str, inclusive: &str) {
    let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) else {
        return;
    };
    schema.shift_remove(exclusive);
    if is_exclusive && let Some(bound) = schema.shift_remove(inclusive) {
        schema.insert(exclusive.into(), bound);
    }
}

/// Draft 3 has a flag in each property. Keys that are listed twice are listed once.
fn required(schema: &mut Object) {
    let mut keys = match schema.get("required") {
        Some(Value::Array(keys)) => keys.clone(),
        Some(Value::Bool(_)) | None => Vec::new(),
        Some(_) => return,
    };
    let properties = schema.get("properties").and_then(Value::as_object);
    for (key, property) in properties.into_iter().flatten() {
        if property["required"] == true {
            keys.push(key.as_str().into());
        }
    }
    let mut seen = std::collections::HashSet::new();
    keys.retain(|key| seen.insert(key.to_string()));
    if !keys.is_empty() {
        schema.insert("required".into(), keys.into());
    } else if schema.get("required").is_some_and(Value::is_boolean) {
        schema.shift_remove("required");
    }
}

fn dependencies(schema: &mut Object) {
    let Some(Value::Object(dependencies)) = schema.get("dependencies").cloned() else {
        return;
    };
    schema.shift_remove("dependencies");
    for (key, dependency) in dependencies {
        let keyword = match dependency {
            Value::Array(_) => "dependentRequired",
            _ => "dependentSchemas",
        };
        if let Value::Object(by_key) = schema.entry(keyword).or_insert_with(|| json!({})) {
            by_key.insert(key, dependency);
        }
    }
}
