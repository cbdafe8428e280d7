//! An event of either version, read only as far as its session. The rest is read by that session, so that a fault in
//! it fails no other.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Major;
use crate::seam::{Code, Report};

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
    pub fn addressed(frame: &[u8], major: Major) -> Option<(String, Self)> {
        let event: Self = match major {
            Major::One => serde_json::from_slice::<Wrapped>(frame).ok()?.payload,
            Major::Two => serde_json::from_slice(frame).ok()?,
        };
        let address: Address = event.fields().ok()?;
        let is_echo = address.part.is_some_and(|part| part.kind == "file");
        (!is_echo).then_some((address.session, event))
    }

    pub fn fields<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Report> {
        // The parser's own message may quote the answer.
        serde_json::from_str(self.fields.get()).map_err(|_| {
            let text = format!("Its event {} has an unknown form", self.kind);
            Report::certain(Code::Protocol, text)
        })
    }
}

/// The counts are disjoint. OpenCode derives them by subtraction, so they need not be natural numbers.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: f64,
    pub output: f64,
    pub reasoning: f64,
    pub cache: CacheTokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CacheTokens {
    pub read: f64,
    pub write: f64,
}

/// A model, as events and listings name it.
#[derive(Deserialize)]
pub struct ModelRef {
    #[serde(rename = "providerID")]
    pub provider: String,
    #[serde(alias = "modelID", alias = "model")]
    pub id: String,
    pub variant: Option<String>,
}

impl ModelRef {
    /// Its id in DSH.
    pub fn full_id(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}
