//! What is left out of a request after a vendor has refused its form, so that no history fails for ever.
//!
//! A vendor's words do not reliably say what it refused. So each retry leaves out one kind of thing, and the last all of
//! them. The answer that then arrives is marked in its `replayState`, and the mark covers the messages before it. That
//! keeps later steps the same across restarts, and a retry that did not help leaves no trace.

use std::hash::Hash;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3Default;

use super::Api;
use crate::dsh::{Block, Request};

/// Something that a request can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Part {
    Reasoning,
    Schemas,
    Images,
    Calls,
}

impl Part {
    /// From the least loss to the most.
    pub(super) const ALL: [Self; 4] = [Self::Reasoning, Self::Schemas, Self::Images, Self::Calls];

    /// Words with which a refusal may point at this part.
    pub(super) fn clues(self) -> &'static [&'static str] {
        match self {
            Self::Reasoning => &["reasoning", "thinking", "thought", "signature", "encrypt"],
            Self::Schemas => &["schema", "tool", "function", "parameter", "argument"],
            Self::Images => &["image"],
            Self::Calls => &[],
        }
    }

    /// Whether a fitted request has any of this part.
    pub(super) fn is_in(self, request: &Request, api: Api) -> bool {
        let mut messages = request.messages.iter();
        let is_reasoning = |block: &Block| matches!(block, Block::Reasoning(_));
        match self {
            Self::Images => messages.any(|message| message.images().next().is_some()),
            _ if api == Api::Text => false,
            Self::Reasoning | Self::Calls if api == Api::Agent => false,
            Self::Reasoning => messages.any(|message| {
                !message.replay.is_null() || message.blocks.iter().any(is_reasoning)
            }),
            Self::Schemas => !request.tools.is_empty(),
            Self::Calls => messages.any(|message| message.calls().next().is_some()),
        }
    }

    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Reasoning => "stored reasoning left out",
            Self::Schemas => "tool schemas as descriptions",
            Self::Images => "images left out",
            Self::Calls => "past tool calls as text",
        }
    }
}

/// Stored with an answer: the request for it succeeded only without these parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    /// The route and the model that refused. Another may take everything.
    pub(super) target: String,
    pub(super) parts: Vec<Part>,
    /// A hash of the tools, since other schemas deserve another try.
    pub(super) tools: String,
}

impl Mark {
    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

/// How many of the first messages go without each part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LeftOut {
    pub(super) reasoning: usize,
    pub(super) images: usize,
    pub(super) calls: usize,
    pub(super) schemas: bool,
}

impl LeftOut {
    /// What the marks in a history ask for, and then `trial`, which covers all of it.
    pub fn of(request: &Request, target: &str, trial: Option<&Mark>) -> Self {
        let messages = request.messages.iter().enumerate();
        let stored = messages
            .filter(|(_, message)| !message.left_out.is_null())
            .filter_map(|(at, message)| Some((at, Mark::deserialize(&message.left_out).ok()?)));
        let trial = trial.map(|mark| (request.messages.len(), mark.clone()));
        let mut left_out = Self::default();
        for (at, mark) in stored
            .chain(trial)
            .filter(|(_, mark)| mark.target == target)
        {
            for part in mark.parts {
                match part {
                    Part::Reasoning => left_out.reasoning = at,
                    Part::Images => left_out.images = at,
                    Part::Calls => left_out.calls = at,
                    Part::Schemas => left_out.schemas |= mark.tools == hash_tools(request),
                }
            }
        }
        left_out
    }
}

pub(super) fn hash_tools(request: &Request) -> String {
    let mut hasher = Xxh3Default::new();
    for tool in request.tools.iter() {
        (&tool.name, &tool.schema_json).hash(&mut hasher);
    }
    format!("{:016x}", hasher.digest())
}
