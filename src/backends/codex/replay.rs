//! What a rebuild needs of an answer beyond what DSH shows, as it is kept in `replayState`. Pure.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::frames::Reasoning;

/// Marks a `replayState` as this driver's.
const KEY: &str = "codex";
const MAX_ID_BYTES: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Replay {
    pub model: String,
    /// What the model put out, in its order.
    pub items: Vec<Stored>,
    /// The item ids that Codex gave the results which led to this answer, by call id.
    pub result_ids: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Stored {
    Reasoning(Reasoning),
    Message(Labels),
    FunctionCall(Labels),
}

/// An item's fields other than its content, which DSH keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Labels {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
}

impl Replay {
    /// Empty if `state` is another driver's, or cannot be read.
    pub fn read(state: &Value) -> Self {
        Self::deserialize(&state[KEY]).unwrap_or_default()
    }

    pub fn to_state(&self) -> Value {
        json!({ KEY: self })
    }
}

/// An item's kind, as the prefix of its id tells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Message,
    Reasoning,
    Call,
    Output,
}

impl Kind {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Message => "msg_",
            Self::Reasoning => "rs_",
            Self::Call => "fc_",
            Self::Output => "fco_",
        }
    }
}

impl Stored {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Reasoning(_) => Kind::Reasoning,
            Self::Message(_) => Kind::Message,
            Self::FunctionCall(_) => Kind::Call,
        }
    }
}

/// The item ids in one thread.
#[derive(Debug, Default)]
pub struct Ids(HashSet<String>);

impl Ids {
    /// Takes `id` for an item, unless the API would refuse it: as too long, of another kind, or a repeat.
    pub fn claim(&mut self, kind: Kind, id: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        id.len() <= MAX_ID_BYTES
            && id.starts_with(kind.prefix())
            && id.bytes().all(is_plain)
            && self.0.insert(id.into())
    }
}
