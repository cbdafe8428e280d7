//! What value each keyword of JSON Schema 2020-12 must have.

use regex_lite::Regex;
use serde_json::Value;

pub const TYPES: [&str; 7] = [
    "object", "array", "string", "number", "integer", "boolean", "null",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Schema,
    Schemas,
    /// An object of schemas, whose keys are those of the arguments.
    SchemaByKey,
    SchemaByPattern,
    /// A list of the arguments' keys.
    Keys,
    KeysByKey,
    Type,
    Pattern,
    Text,
    Flag,
    Number,
    PositiveNumber,
    Count,
    List,
    Choices,
    /// Says nothing about the arguments once references are resolved.
    Bookkeeping,
    /// Means something only to a validator that has the whole original.
    Unusable,
    Anything,
}

impl Kind {
    pub fn of(keyword: &str) -> Self {
        match keyword {
            "items"
            | "contains"
            | "additionalProperties"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else"
            | "unevaluatedItems"
            | "unevaluatedProperties"
            | "contentSchema" => Self::Schema,
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => Self::Schemas,
            "properties" | "dependentSchemas" => Self::SchemaByKey,
            "patternProperties" => Self::SchemaByPattern,
            "required" => Self::Keys,
            "dependentRequired" => Self::KeysByKey,
            "type" => Self::Type,
            "pattern" => Self::Pattern,
            "title" | "description" | "format" | "contentEncoding" | "contentMediaType"
            | "$comment" | "$ref" => Self::Text,
            "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" | "nullable" => Self::Flag,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => Self::Number,
            "multipleOf" => Self::PositiveNumber,
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains"
            | "minProperties" | "maxProperties" => Self::Count,
            "examples" => Self::List,
            "enum" => Self::Choices,
            "$schema" | "$id" | "id" | "$anchor" | "$dynamicAnchor" | "$recursiveAnchor"
            | "$vocabulary" | "$defs" | "definitions" => Self::Bookkeeping,
            "$dynamicRef" | "$recursiveRef" | "dependencies" | "additionalItems" => Self::Unusable,
            _ => Self::Anything,
        }
    }

    /// Looks one level deep: each subschema is judged when it is rewritten.
    pub fn takes(self, value: &Value) -> bool {
        let filled_list = value.as_array().filter(|list| !list.is_empty());
        let object = value.as_object();
        match self {
            Self::Schema => value.is_object() || value.is_boolean(),
            Self::Schemas | Self::Choices => filled_list.is_some(),
            Self::SchemaByKey => value.is_object(),
            Self::SchemaByPattern => {
                object.is_some_and(|object| object.keys().all(|key| is_portable_pattern(key)))
            }
            Self::Keys => is_set_of_strings(value),
            Self::KeysByKey => object.is_some_and(|object| object.values().all(is_set_of_strings)),
            Self::Type => match filled_list {
                Some(names) => is_set_of_strings(value) && names.iter().all(is_type),
                None => is_type(value),
            },
            Self::Pattern => value.as_str().is_some_and(is_portable_pattern),
            Self::Text => value.is_string(),
            Self::Flag => value.is_boolean(),
            Self::Number => value.is_number(),
            Self::PositiveNumber => value.as_f64().is_some_and(|number| number > 0.0),
            Self::Count => value.is_u64(),
            Self::List => value.is_array(),
            Self::Bookkeeping | Self::Unusable => false,
            Self::Anything => true,
        }
    }
}

fn is_type(name: &Value) -> bool {
    TYPES.iter().any(|known| name == known)
}

fn is_set_of_strings(value: &Value) -> bool {
    let mut seen = std::collections::HashSet::new();
    let is_new = |item: &Value| {
        item.as_str()
            .is_some_and(|text| seen.insert(text.to_owned()))
    };
    value.as_array().is_some_and(|list| list.iter().all(is_new))
}

/// Each vendor compiles patterns with an engine of its own. They agree on what has no flags, look-around, named groups
/// or Unicode classes.
fn is_portable_pattern(pattern: &str) -> bool {
    !pattern.replace("(?:", "(").contains("(?") && Regex::new(pattern).is_ok()
}
