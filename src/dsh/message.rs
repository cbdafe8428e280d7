//! Messages in one shape, whichever host version wrote them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::json;

/// The key of [`Message::left_out`] in a `replayState`.
pub(super) const LEFT_OUT_KEY: &str = "leftOut";
/// The same for [`Message::account`].
pub(super) const ACCOUNT_KEY: &str = "account";
/// How deep arguments and schemas may nest. Parsers stop at 128 levels, and a CLI's frame takes some of those.
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
}

/// Two messages are equal when a model cannot tell them apart.
#[derive(Debug, Deserialize)]
#[serde(from = "Value")]
pub struct Message {
    /// The host's id, or empty. It does not pin content: DSH prunes results under their old id.
    pub id: String,
    pub role: Role,
    pub blocks: Vec<Block>,
    /// What a driver stored with this answer through `Event::Replay`. Any driver may have written it.
    pub replay: Value,
    /// What the request for this answer had to go without, as `fit` stored it beside the driver's state.
    pub left_out: Value,
    /// The named account that `replay` came from. `None` for a CLI's usual login.
    pub account: Option<String>,
    /// A `system` message: the prompt if it leads the history, else a notice in the user's role.
    pub system: bool,
    /// Whether DSH or a plugin has put it in the user's role, rather than the user.
    pub is_injected: bool,
    chars: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Block {
    Text(String),
    Reasoning(String),
    Image(Image),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub attachment_id: String,
    pub media_type: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, so not always JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub call_id: String,
    pub content: Vec<Block>,
    pub is_error: bool,
}

impl Message {
    pub fn new(role: Role, blocks: Vec<Block>) -> Self {
        let chars = blocks.iter().map(Block::chars).sum();
        Self {
            id: String::new(),
            role,
            blocks,
            replay: Value::Null,
            left_out: Value::Null,
            account: None,
            system: false,
            is_injected: false,
            chars,
        }
    }

    /// The same message with other content.
    pub fn with_blocks(&self, blocks: Vec<Block>) -> Self {
        Self {
            id: self.id.clone(),
            replay: self.replay.clone(),
            account: self.account.clone(),
            system: self.system,
            is_injected: self.is_injected,
            ..Self::new(self.role, blocks)
        }
    }

    /// Length of the text, for estimating tokens.
    pub fn chars(&self) -> u64 {
        self.chars
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// In order, those in tool results included.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        let blocks = self.blocks.iter().flat_map(|block| match block {
            Block::ToolResult(result) => &result.content,
            other => std::slice::from_ref(other),
        });
        blocks.filter_map(|block| match block {
            Block::Image(image) => Some(image),
            _ => None,
        })
    }

    /// The text blocks, joined by blank lines.
    pub fn text(&self) -> String {
        join_text(&self.blocks, "\n\n")
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.role == other.role && self.blocks == other.blocks)
    }
}

pub fn tool_results(messages: &[Arc<Message>]) -> impl Iterator<Item = &ToolResult> {
    messages
        .iter()
        .flat_map(|message| &message.blocks)
        .filter_map(|block| match block {
            Block::ToolResult(result) => Some(result),
            _ => None,
        })
}

impl Image {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// `id` with another number at its end, if it has the form `NAME:NUMBER`. Kimi reads a tool's name out of such an id.
pub fn renumbered_call_id(id: &str, number: usize) -> Option<String> {
    let (name, old_number) = id.rsplit_once(':')?;
    old_number.parse::<u64>().ok()?;
    Some(format!("{name}:{number}"))
}

impl ToolCall {
    /// The arguments, if they are a JSON object that a CLI can read. DSH reads empty arguments as `{}`.
    pub fn parsed(&self) -> Option<Value> {
        if self.arguments.trim().is_empty() {
            return Some(json!({}));
        }
        let parsed = json::parse(&self.arguments).ok()?;
        (parsed.is_object() && json::depth(&parsed) <= MAX_DEPTH).then_some(parsed)
    }

    /// The arguments for an API that takes only an object: anything else is kept as text inside one.
    pub fn input(&self) -> Value {
        self.parsed()
            .unwrap_or_else(|| json!({ "unparsed_arguments": self.arguments }))
    }
}

impl ToolResult {
    pub fn text(&self) -> String {
        join_text(&self.content, "\n")
    }

    /// For an API that has no flag for a failed call.
    pub fn marked_text(&self) -> String {
        let mark = if self.is_error {
            "[The tool call failed.]\n"
        } else {
            ""
        };
        format!("{mark}{}", self.text())
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.content.iter().filter_map(|block| match block {
            Block::Image(image) => Some(image),
            _ => None,
        })
    }
}

fn join_text(blocks: &[Block], separator: &str) -> String {
    let texts = blocks.iter().filter_map(Block::as_text);
    texts.collect::<Vec<_>>().join(separator)
}

impl Block {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether this is text with nothing but white space, to Rust or to JavaScript.
    pub fn is_blank(&self) -> bool {
        let is_space = |c: char| c.is_whitespace() || c == '\u{feff}';
        self.as_text()
            .is_some_and(|text| text.chars().all(is_space))
    }

    fn chars(&self) -> u64 {
        match self {
            Self::Text(text) | Self::Reasoning(text) => text.chars().count() as u64,
            Self::Image(_) => 0,
            Self::ToolCall(call) => (call.name.len() + call.arguments.chars().count()) as u64,
            Self::ToolResult(result) => result.content.iter().map(Self::chars).sum(),
        }
    }
}

/// Moves a field out of an object without copying it.
fn take(object: &mut Value, key: &str) -> Value {
    object.get_mut(key).map(Value::take).unwrap_or_default()
}

fn take_text(object: &mut Value, key: &str) -> String {
    match take(object, key) {
        Value::String(text) => text,
        _ => String::new(),
    }
}

impl From<Value> for Message {
    fn from(mut host: Value) -> Self {
        let role = take_text(&mut host, "role");
        let blocks = match role.as_str() {
            // From DSH 0.1.7 a result is a message of this role; before, a block in a user message.
            "tool" => vec![read_result(&mut host)],
            _ => read_blocks(take(&mut host, "content")),
        };
        let mut replay = host
            .pointer_mut("/source/replayState/response")
            .map_or_default(Value::take);
        let mut remove = |key| replay.as_object_mut()?.shift_remove(key);
        let left_out = remove(LEFT_OUT_KEY);
        let account = remove(ACCOUNT_KEY).and_then(|name| String::deserialize(name).ok());
        if replay == json!({}) {
            replay = Value::Null;
        }
        Self {
            id: take_text(&mut host, "id"),
            replay,
            left_out: left_out.unwrap_or_default(),
            account,
            system: role == "system",
            is_injected: host["source"]["kind"]
                .as_str()
                .is_some_and(|kind| kind != "user"),
            ..Self::new(
                if role == "assistant" {
                    Role::Assistant
                } else {
                    Role::User
                },
                blocks,
            )
        }
    }
}

fn read_blocks(content: Value) -> Vec<Block> {
    let blocks = match content {
        Value::String(text) => vec![Block::Text(text)],
        Value::Array(blocks) => blocks.into_iter().map(read_block).collect(),
        _ => Vec::new(),
    };
    // Model APIs refuse empty blocks.
    blocks
        .into_iter()
        .filter(
            |block| !matches!(block, Block::Text(text) | Block::Reasoning(text) if text.is_empty()),
        )
        .collect()
}

fn read_block(mut host: Value) -> Block {
    match take_text(&mut host, "type").as_str() {
        "reasoning" => Block::Reasoning(take_text(&mut host, "text")),
        "tool-call" => Block::ToolCall(ToolCall {
            id: take_text(&mut host, "id"),
            name: take_text(&mut host, "name"),
            arguments: take_text(&mut host, "arguments"),
        }),
        "tool-result" => read_result(&mut host),
        "image" if host["offloaded"] == true || !host["data"].is_string() => {
            Block::Text("[An image was here. It is no longer available.]".into())
        }
        "image" => {
            let mut attachment = take(&mut host, "attachment");
            Block::Image(Image {
                attachment_id: take_text(&mut attachment, "attachmentId"),
                media_type: take_text(&mut attachment, "mediaType"),
                base64: take_text(&mut host, "data"),
            })
        }
        _ if host["text"].is_string() => Block::Text(take_text(&mut host, "text")),
        other => Block::Text(format!(
            "[Content of type {other:?} was here. It cannot be shown.]"
        )),
    }
}

fn read_result(host: &mut Value) -> Block {
    Block::ToolResult(ToolResult {
        call_id: take_text(host, "toolCallId"),
        content: read_blocks(take(host, "content")),
        is_error: host["isError"] == true,
    })
}
