//! The config's JSON Schema, from the types that read it.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::keys::{Accounts, CliKeys, Common, LogKeys, Shared};

/// The schema of a backend's own keys: `Keys::json_schema`.
pub type SectionSchema = fn(&mut SchemaGenerator) -> Schema;

pub fn schema(sections: impl IntoIterator<Item = (&'static str, SectionSchema)>) -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut object = |parts: &[SectionSchema]| {
        let keys = parts
            .iter()
            .filter_map(|part| part(&mut generator).get("properties")?.as_object().cloned());
        json!({ "type": ["object", "null"], "additionalProperties": false, "properties": keys.flatten().collect::<Map<_, _>>() })
    };
    let mut root = object(&[Shared::json_schema, LogKeys::json_schema]);
    for (name, own) in sections {
        root["properties"][name] = object(&[
            own,
            Common::json_schema,
            CliKeys::json_schema,
            Accounts::json_schema,
            LogKeys::json_schema,
        ]);
    }
    root["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    root["title"] = "dsh-llmd config".into();
    root
}
