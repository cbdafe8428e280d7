//! What a target declares that it takes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::images::ImageLimits;

/// What a CLI and its vendor take: the table `takes` of a preset, which a model's entry can refine.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Takes {
    pub temperature: bool,
    pub max_tokens: bool,
    /// Whether the program works in the DSH session's directory.
    pub cwd: bool,
    pub images: Option<ImageLimits>,
    pub api: Api,
    /// The only keywords of a schema that the CLI passes on, if it drops some.
    pub schema_keywords: Option<Arc<[String]>>,
    /// The size of a schema above which the CLI strips it.
    pub schema_bytes: Option<usize>,
    /// The target's named account. What another account has stored with its answers is left out.
    #[serde(skip)]
    pub account: Option<String>,
}

/// The API that the CLI speaks to the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// None that sees calls or schemas as such: they are text in a prompt.
    #[default]
    Text,
    Anthropic,
    /// OpenAI's Responses API.
    Responses,
    /// Chat Completions, within OpenAI's limits.
    Chat,
    /// Chat Completions at Kimi, whose call ids hold the tool's whole name.
    Kimi,
    /// Chat Completions at Mistral, whose call ids are nine letters and digits.
    Mistral,
    Gemini,
    /// Anthropic's or one of OpenAI's, so the limits of all of them hold.
    Unknown,
    /// An agent that keeps its own call ids, and passes tools and results on to an [`Api::Unknown`].
    Agent,
}

impl Api {
    pub(super) fn takes_call_id(self, id: &str) -> bool {
        let is_plain = || {
            id.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let is_taken = match self {
            Self::Text | Self::Agent | Self::Kimi | Self::Gemini => true,
            // Amazon Bedrock limits the length.
            Self::Anthropic => id.len() <= 64 && is_plain(),
            Self::Responses => id.len() <= 64,
            Self::Mistral => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            Self::Chat => id.len() <= 40,
            Self::Unknown => id.len() <= 40 && is_plain(),
        };
        is_taken && !id.is_empty()
    }

    /// Whether it refuses blank text, and an error result that is empty or holds an image.
    pub(super) fn is_strict_on_content(self) -> bool {
        matches!(self, Self::Anthropic | Self::Unknown | Self::Agent)
    }
}
