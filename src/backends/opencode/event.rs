//! An event of either version, read only as far as its session. The rest is read by that session, so that a fault in
//! it fails no other.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::version::{Major, TITLE};
use crate::{dsh::Failure, protocols::read};

#[derive(Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(rename = "data", alias = "properties")]
    fields: Box<RawValue>,
}

/// Version 1 wraps each event.
#[derive(Deserialize)]
struct Wrapped {
    payload: Event,
}

#[derive(Deserialize)]
struct Address {
    #[serde(rename = "sessionID")]
    session: String,
    part: Option<Part>,
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: String,
}

impl Event {
    /// The session's id and the event, unless it concerns no session or only echoes an image.
    pub fn addressed(frame: &str, major: Major) -> Option<(String, Self)> {
        let event: Self = match major {
            Major::One => serde_json::from_str::<Wrapped>(frame).ok()?.payload,
            Major::Two => serde_json::from_str(frame).ok()?,
        };
        let address: Address = serde_json::from_str(event.fields.get()).ok()?;
        let is_echo = address.part.is_some_and(|part| part.kind == "file");
        (!is_echo).then_some((address.session, event))
    }

    pub fn fields<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        read(TITLE, &self.kind, self.fields.get())
    }
}

/// The counts are disjoint. OpenCode derives them by subtraction, so they need not be natural numbers.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Tokens {
    pub input: f64,
    pub output: f64,
    pub reasoning: f64,
    pub cache: CacheTokens,
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct CacheTokens {
    pub read: f64,
    pub write: f64,
}

/// A model, as events and listings name it.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModelRef {
    #[serde(rename = "providerID")]
    pub provider: String,
    #[serde(alias = "modelID", alias = "model")]
    #[cfg_attr(test, schemars(extend("aliases" = ["modelID", "model"])))]
    pub id: String,
    pub variant: Option<String>,
}

impl ModelRef {
    /// Its id in DSH.
    pub fn full_id(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}
