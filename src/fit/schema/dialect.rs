//! The part of JSON Schema 2020-12 that gets through a CLI and is taken by its API.

use serde_json::{Value, json};

use crate::{
    fit::{Api, Takes},
    json::Object,
};

const GEMINI_KEYWORDS: [&str; 19] = [
    "type",
    "format",
    "title",
    "description",
    "nullable",
    "enum",
    "default",
    "properties",
    "required",
    "minProperties",
    "maxProperties",
    "items",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "anyOf",
];

#[derive(Clone, Copy)]
pub struct Dialect<'a> {
    api: Api,
    cli_keywords: Option<&'a [String]>,
}

impl<'a> Dialect<'a> {
    pub fn of(takes: &'a Takes) -> Self {
        Self {
            api: takes.api,
            cli_keywords: takes.schema_keywords.as_deref(),
        }
    }

    pub fn passes(self, keyword: &str) -> bool {
        let is_passed_on = self
            .cli_keywords
            .is_none_or(|passed| passed.iter().any(|passed| passed == keyword));
        is_passed_on && (self.api != Api::Gemini || GEMINI_KEYWORDS.contains(&keyword))
    }

    pub fn takes_key(self, key: &str) -> bool {
        let is_limited = matches!(
            self.api,
            Api::Anthropic | Api::Gemini | Api::Unknown | Api::Agent
        );
        !is_limited || is_plain_key(key)
    }

    /// Whether the root must have `properties`, and an array `items`.
    pub fn needs_members(self) -> bool {
        self.api != Api::Anthropic
    }

    /// The `items` of an array that may hold anything. Gemini wants a type even then.
    pub fn any_item(self) -> Value {
        match self.api {
            Api::Gemini => json!({ "type": "string", "description": "Any JSON value." }),
            _ => json!({}),
        }
    }

    /// Moves to `lost` the values that the API refuses for keywords that it knows.
    pub fn narrow_values(self, schema: &mut Object, lost: &mut Object) {
        if self.api != Api::Gemini {
            return;
        }
        if let Some(Value::Array(mut types)) = schema.get("type").cloned() {
            let count = types.len();
            types.retain(|name| name != "null");
            if let [only] = &types[..] {
                schema.insert("type".into(), only.clone());
                if count > 1 {
                    schema.insert("nullable".into(), true.into());
                }
            } else {
                lost.extend(schema.shift_remove_entry("type"));
            }
        }
        if let Some(Value::Array(values)) = schema.get("enum") {
            let is_string = schema.get("type").is_none_or(|name| name == "string");
            if is_string && values.iter().all(Value::is_string) {
                schema.insert("type".into(), "string".into());
            } else {
                lost.extend(schema.shift_remove_entry("enum"));
            }
        }
        if schema.get("format").is_some_and(|name| name != "date-time") {
            lost.extend(schema.shift_remove_entry("format"));
        }
        if let Some(Value::Array(required)) = schema.get("required") {
            let properties = schema.get("properties").unwrap_or(&Value::Null);
            let is_listed =
                |key: &&Value| key.as_str().and_then(|key| properties.get(key)).is_some();
            let listed: Vec<_> = required.iter().filter(is_listed).cloned().collect();
            if listed.len() < required.len() {
                lost.insert("required".into(), required.clone().into());
                schema.insert("required".into(), listed.into());
            }
        }
    }
}

/// `[A-Za-z0-9_.-]{1,64}`
pub fn is_plain_key(key: &str) -> bool {
    (1..=64).contains(&key.len()) && key.chars().all(is_plain_char)
}

pub fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}
