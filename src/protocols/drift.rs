//! What we send to a CLI and read from it, as JSON Schemas. `tests/e2e/drift.test.mjs` holds them against the vendor's.

use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Sends,
    Reads,
}

#[derive(Serialize)]
pub struct Contract {
    direction: Direction,
    /// Where the vendor describes it: a document, a kind of place, and a name. One of several places is enough.
    places: Vec<String>,
    schema: Schema,
}

impl Contract {
    pub fn sends<T: JsonSchema>(place: &str) -> Self {
        Self::new::<T>(
            Direction::Sends,
            place,
            SchemaSettings::default().for_serialize(),
        )
    }

    pub fn reads<T: JsonSchema>(place: &str) -> Self {
        Self::new::<T>(
            Direction::Reads,
            place,
            SchemaSettings::default().for_deserialize(),
        )
    }

    pub fn or(mut self, place: &str) -> Self {
        self.places.push(place.into());
        self
    }

    fn new<T: JsonSchema>(direction: Direction, place: &str, mut settings: SchemaSettings) -> Self {
        settings.meta_schema = None;
        let without_prose = |schema: &mut Schema| {
            schema.remove("title");
            schema.remove("description");
        };
        let settings =
            settings.with_transform(schemars::transform::RecursiveTransform(without_prose));
        Self {
            direction,
            places: vec![place.into()],
            schema: settings.into_generator().into_root_schema_for::<T>(),
        }
    }
}
