//! DSH's messages as the turns of the Anthropic API. Pure.

use std::{mem, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    driver::Step,
    dsh::{Block, Message, Role, ToolResult},
    json,
    protocols::{
        control::{Response, Signed, frames::UserTurn},
        messages::{Body, Content, ResultBlock},
    },
};

/// The CLI takes a text block of just these words for its own, and drops the answer. In two blocks, they pass.
const PLACEHOLDER: &str = "(no content)";
/// Below this many rounds, feeding a spare is quicker than starting a process.
const MIN_TRANSCRIPT_ROUNDS: usize = 76;

/// The whole history as real turns.
pub struct History<'a> {
    pub rounds: Vec<Round<'a>>,
    /// It asks the model.
    pub prompt: UserTurn<'a>,
}

pub struct Round<'a> {
    pub user: UserTurn<'a>,
    pub assistant: AssistantTurn<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "assistant")]
pub struct AssistantTurn<'a> {
    message: AssistantMessage<'a>,
    parent_tool_use_id: (),
    uuid: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "message")]
struct AssistantMessage<'a> {
    id: String,
    role: &'static str,
    /// The CLI drops thinking that another model signed, and tells so by this label.
    model: String,
    content: Vec<Content<'a>>,
}

/// A line of a transcript.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a, M> {
    #[serde(rename = "type")]
    kind: &'a str,
    uuid: &'a str,
    parent_uuid: Option<&'a str>,
    session_id: &'a str,
    timestamp: &'a str,
    message: M,
}

/// A `replayState`. Its one key marks it as this driver's.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    claude_code: Replay,
}

/// What a rebuild needs beyond the visible answer: the API takes thinking back only with its signature.
#[derive(Serialize, Deserialize)]
struct Replay {
    model: String,
    thinking: Vec<Signed>,
}

pub fn replay_state(response: Response) -> Option<Value> {
    let claude_code = Replay {
        model: response.model,
        thinking: response.thinking,
    };
    (!claude_code.thinking.is_empty()).then(|| json!(Stored { claude_code }))
}

impl<'a> History<'a> {
    pub fn of(step: &'a Step) -> Self {
        let mut rounds = Vec::new();
        let mut said = Vec::new();
        for message in &step.request.messages {
            match message.role {
                Role::User => said.extend(message.blocks.iter().filter_map(user_block)),
                Role::Assistant => rounds.push(Round {
                    user: UserTurn::past(mem::take(&mut said)),
                    assistant: assistant_turn(message, step),
                }),
            }
        }
        Self {
            rounds,
            prompt: UserTurn::prompt(said),
        }
    }

    /// Takes out the start of a long history, as a transcript for `--resume`.
    ///
    /// Each frame on stdin costs the CLI time in proportion to the history before it, while a transcript loads in one
    /// go. Prompt images that are not `fitted` stay on stdin, where the CLI fits them to the API's size limit.
    pub fn take_transcript(&mut self, fitted: bool) -> Option<Transcript> {
        let count = self
            .rounds
            .iter()
            .take_while(|round| fitted || !round.has_image())
            .count();
        if count < MIN_TRANSCRIPT_ROUNDS {
            return None;
        }
        let mut rows = Rows::new();
        for round in self.rounds.drain(..count) {
            rows.add("user", round.user.message);
            rows.add("assistant", round.assistant.message);
        }
        let ends_at = rows.last_uuid.clone()?;
        // The CLI mends a transcript that does not end in a plain answer, and only then cuts it. So one more round follows.
        let next = self
            .rounds
            .first()
            .map_or(&self.prompt, |round| &round.user);
        rows.add("user", &next.message);
        rows.add(
            "assistant",
            AssistantMessage::new(String::new(), vec![Content::text("Cut off.")]),
        );
        Some(Transcript {
            text: rows.text,
            ends_at,
        })
    }
}

impl<'a> AssistantMessage<'a> {
    fn new(model: String, content: Vec<Content<'a>>) -> Self {
        Self {
            id: format!("msg_{}", Uuid::new_v4().simple()),
            role: "assistant",
            model,
            content,
        }
    }
}

impl Round<'_> {
    fn has_image(&self) -> bool {
        let mut blocks = self.user.message.content.iter();
        blocks.any(|block| matches!(block, Content::Image { .. }))
    }
}

pub struct Transcript {
    pub text: String,
    /// The last row that counts.
    pub ends_at: String,
}

struct Rows {
    session_id: String,
    timestamp: String,
    last_uuid: Option<String>,
    text: String,
}

impl Rows {
    fn new() -> Self {
        Self {
            session_id: Uuid::new_v4().to_string(),
            timestamp: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            last_uuid: None,
            text: String::new(),
        }
    }

    fn add(&mut self, kind: &str, message: impl Serialize) {
        let uuid = Uuid::new_v4().to_string();
        let row = Row {
            kind,
            uuid: &uuid,
            parent_uuid: self.last_uuid.as_deref(),
            session_id: &self.session_id,
            timestamp: &self.timestamp,
            message,
        };
        self.text += &json::line(&row).unwrap_or_default();
        self.last_uuid = Some(uuid);
    }
}

fn user_block(block: &Block) -> Option<Content<'_>> {
    match block {
        Block::ToolResult(result) => Some(Content::ToolResult(result_block(result))),
        other => Content::plain(other),
    }
}

/// In the form that the CLI gives a live result, so that a rebuild keeps the prompt cache.
pub fn result_block(result: &ToolResult) -> ResultBlock<'_> {
    let content = if result.is_error {
        Body::Text(result.text().into())
    } else {
        Body::Blocks(result.content.iter().filter_map(Content::plain).collect())
    };
    ResultBlock {
        tool_use_id: result.call_id.as_str().into(),
        content,
        is_error: result.is_error,
    }
}

fn assistant_turn<'a>(message: &'a Message, step: &Step) -> AssistantTurn<'a> {
    let replay = Stored::deserialize(&message.replay).map_or_else(
        |_| Replay {
            model: step
                .model
                .stands_for
                .as_ref()
                .unwrap_or(&step.model.id)
                .clone(),
            thinking: Vec::new(),
        },
        |stored| stored.claude_code,
    );
    let visible = message
        .blocks
        .iter()
        .filter(|block| matches!(block, Block::Text(_) | Block::ToolCall(_)));
    let mut thinking = replay.thinking.into_iter().peekable();
    let mut content = Vec::new();
    for (at, block) in visible.enumerate() {
        while let Some(signed) = thinking.next_if(|signed| signed.at <= at) {
            content.push(signed.block);
        }
        match block {
            // The API refuses a blank text block, and the CLI drops one from a live answer.
            _ if block.is_blank() => {}
            Block::Text(text) if text == PLACEHOLDER => {
                let halves: [&str; 2] = PLACEHOLDER.split_at(PLACEHOLDER.len() / 2).into();
                content.extend(halves.map(Content::text));
            }
            Block::ToolCall(call) => content.push(Content::ToolUse {
                id: call.id.as_str().into(),
                name: step.alias(&call.name),
                input: call.input(),
            }),
            text => content.extend(Content::plain(text)),
        }
    }
    content.extend(thinking.map(|signed| signed.block));

    AssistantTurn {
        message: AssistantMessage::new(replay.model, content),
        parent_tool_use_id: (),
        uuid: Uuid::new_v4().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn thinking_in_the_form_of_the_first_release_goes_back_in_its_place() {
        let hidden = json!({"type": "redacted_thinking", "data": "x"});
        let signed = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
        let stored = json!({"claudeCode": {"model": "m", "thinking": [{"at": 0, "block": hidden}, {"at": 1, "block": signed}]}});
        let answer = Message::from(json!({
            "role": "assistant", "source": {"replayState": {"response": stored}},
            "content": [{"type": "text", "text": "a"}, {"type": "reasoning", "text": "hm"}, {"type": "text", "text": "b"}],
        }));
        let message = assistant_turn(&answer, &testing::step()).message;
        let text = |text| json!({"type": "text", "text": text});
        assert_eq!(message.model, "m");
        assert_eq!(
            json!(message.content),
            json!([hidden, text("a"), signed, text("b")])
        );
    }
}
