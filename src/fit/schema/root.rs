//! A root that is a plain object's schema, which is all that any API takes.

use serde_json::{Value, json};

use super::{older, references::resolve};
use crate::{fit::arguments::WRAPPER_KEY, json::Object};

/// How many parts are merged into one root. References can repeat them without end.
const MAX_PARTS: usize = 256;
const MAX_DEPTH: usize = 8;

pub struct Root {
    pub schema: Object,
    /// The keywords that were taken out, as a schema for each part that had some.
    pub lost: Vec<Object>,
    pub is_wrapped: bool,
    /// Whether a reference to the root would now mean something else.
    pub is_reshaped: bool,
}

pub fn as_object(document: &Value) -> Root {
    let mut merger = Merger {
        document,
        parts: 0,
        lost: Vec::new(),
    };
    let mut schema = merger.flatten(document, 0, true);
    let is_wrapped = schema.get("type").is_some_and(excludes_objects);
    if is_wrapped {
        merger.lost.clear();
        schema = Object::from_iter([
            ("properties".into(), json!({ WRAPPER_KEY: document })),
            ("required".into(), json!([WRAPPER_KEY])),
        ]);
    }
    schema.insert("type".into(), "object".into());
    Root {
        schema,
        is_wrapped,
        is_reshaped: is_wrapped || !merger.lost.is_empty(),
        lost: merger.lost,
    }
}

fn excludes_objects(types: &Value) -> bool {
    let names = types
        .as_array()
        .map_or(std::slice::from_ref(types), Vec::as_slice);
    let type_name = |name: &Value| name.as_str().and_then(older::type_name);
    let is_other =
        |name: &Value| type_name(name).is_some_and(|name| !["object", "null"].contains(&name));
    let is_object = |name: &Value| type_name(name) == Some("object");
    names.iter().any(is_other) && !names.iter().any(is_object)
}

struct Merger<'a> {
    document: &'a Value,
    parts: usize,
    lost: Vec<Object>,
}

impl Merger<'_> {
    /// `part` with the properties of all that it combines. `tell` is off inside a keyword that has been noted whole.
    fn flatten(&mut self, part: &Value, depth: usize, tell: bool) -> Object {
        self.parts += 1;
        if depth > MAX_DEPTH || self.parts > MAX_PARTS {
            return Object::new();
        }
        let mut schema = part.as_object().cloned().unwrap_or_default();
        older::update(&mut schema);
        let mut lost = Object::new();
        for keyword in ["$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not"] {
            lost.extend(schema.shift_remove_entry(keyword));
        }

        let reference = lost.get("$ref").and_then(Value::as_str);
        if let Some(target) = reference.and_then(|reference| resolve(self.document, reference)) {
            lost.shift_remove("$ref");
            let target = self.flatten(target, depth + 1, tell);
            add_all(&mut schema, &target);
            for (keyword, value) in target {
                schema.entry(keyword).or_insert(value);
            }
        }
        for (keyword, value) in &lost {
            let mut parts = Vec::new();
            if ["allOf", "anyOf", "oneOf"].contains(&keyword.as_str()) {
                for part in value.as_array().into_iter().flatten() {
                    parts.push(self.flatten(part, depth + 1, false));
                }
            }
            if keyword != "allOf" {
                parts = vec![either(&parts)];
            }
            for part in &parts {
                add_all(&mut schema, part);
            }
        }
        if tell && !lost.is_empty() {
            self.lost.push(lost);
        }
        schema
    }
}

fn properties(schema: &Object) -> impl Iterator<Item = (&String, &Value)> {
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.into_iter().flatten()
}

fn required(schema: &Object) -> &[Value] {
    schema
        .get("required")
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

/// Adds the properties and required keys of a part that also holds. The schema's own properties stay as they are.
fn add_all(schema: &mut Object, part: &Object) {
    for (key, property) in properties(part) {
        if let Value::Object(own) = schema.entry("properties").or_insert_with(|| json!({})) {
            own.entry(key).or_insert_with(|| property.clone());
        }
    }
    for key in required(part) {
        if let Value::Array(own) = schema.entry("required").or_insert_with(|| json!([])) {
            own.push(key.clone());
        }
    }
}

/// One part that takes whatever any of `variants` does.
fn either(variants: &[Object]) -> Object {
    let mut merged = Object::new();
    for (key, property) in variants.iter().flat_map(properties) {
        if let Value::Array(forms) = merged.entry(key).or_insert_with(|| json!([]))
            && !forms.contains(property)
        {
            forms.push(property.clone());
        }
    }
    for forms in merged.values_mut() {
        *forms = match forms.as_array().map_or_default(Vec::as_slice) {
            [only] => only.clone(),
            several => json!({ "anyOf": several }),
        };
    }
    let mut keys = variants
        .first()
        .map_or_default(|first| required(first).to_vec());
    keys.retain(|key| {
        variants
            .iter()
            .all(|variant| required(variant).contains(key))
    });
    Object::from_iter([
        ("properties".into(), merged.into()),
        ("required".into(), keys.into()),
    ])
}
