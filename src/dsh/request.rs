//! One model request.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Code, Failure, Message, Role};
use crate::json::Float;

/// The scalar fields of DSH's `GenerateOptions`. Unknown ones are ignored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Options {
    /// The route.
    pub provider: String,
    pub model: String,
    pub reasoning_effort: Option<String>,
    pub max_tokens: Option<u64>,
    #[cfg_attr(test, ts(as = "Option<f64>"))]
    pub temperature: Option<Float>,
    pub stop: Option<Vec<String>>,
    pub session_id: Option<String>,
    pub purpose: Option<String>,
    /// The DSH session's working directory.
    pub cwd: Option<PathBuf>,
    /// The images have been fitted to the model's `imageTarget`, so no CLI will make them smaller.
    pub fitted_images: Option<bool>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "HostTool")]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// JSON Schema, kept as compact text: a tenth of the memory of a tree.
    pub schema_json: String,
}

#[derive(Deserialize)]
struct HostTool {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
}

impl From<HostTool> for Tool {
    fn from(
        HostTool {
            name,
            description,
            parameters,
        }: HostTool,
    ) -> Self {
        let schema = parameters
            .filter(Value::is_object)
            .unwrap_or_else(|| json!({ "type": "object" }));
        Self {
            name,
            description: description.unwrap_or_default(),
            schema_json: schema.to_string(),
        }
    }
}

impl Tool {
    pub fn schema(&self) -> Value {
        serde_json::from_str(&self.schema_json).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub options: Options,
    pub system: Arc<str>,
    pub tools: Arc<[Tool]>,
    /// At least one, and none without content.
    pub messages: Vec<Arc<Message>>,
}

impl Request {
    /// Takes the prompt from `system`, from a leading system message (DSH 0.1.5 and later), or from both.
    pub fn new(
        options: Options,
        mut system: Arc<str>,
        tools: Arc<[Tool]>,
        history: &[Arc<Message>],
    ) -> Result<Self, Failure> {
        let mut history = history;
        if let Some((first, rest)) = history.split_first().filter(|(first, _)| first.system) {
            let text = first.text();
            let separator = if system.is_empty() || text.is_empty() {
                ""
            } else {
                "\n\n"
            };
            system = format!("{system}{separator}{text}").into();
            history = rest;
        }
        let messages: Vec<_> = history
            .iter()
            .filter(|message| !message.blocks.is_empty())
            .cloned()
            .collect();
        if messages.is_empty() {
            return Err(Failure::new(
                Code::InvalidRequest,
                "The request has no content. Send at least one message with text.",
            ));
        }
        Ok(Self {
            options,
            system,
            tools,
            messages,
        })
    }

    /// The conversation that this request is a step of. A side request (a title, a summary) has none.
    pub fn conversation(&self) -> Option<&str> {
        self.options
            .session_id
            .as_deref()
            .filter(|_| self.options.purpose.is_none())
    }

    /// Whether the last answer called tools, so that this step is in the middle of a turn.
    pub fn follows_calls(&self) -> bool {
        let mut messages = self.messages.iter();
        let answer = messages.rfind(|message| message.role == Role::Assistant);
        answer.is_some_and(|answer| answer.calls().next().is_some())
    }

    pub fn is_title(&self) -> bool {
        self.options.purpose.as_deref() == Some("session-title")
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Length of everything that the model reads, for estimating tokens.
    pub fn chars(&self) -> u64 {
        let tools: usize = self
            .tools
            .iter()
            .map(|tool| tool.name.len() + tool.description.len() + tool.schema_json.len())
            .sum();
        (self.system.chars().count() + tools) as u64
            + self
                .messages
                .iter()
                .map(|message| message.chars())
                .sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        dsh::{Block, Role},
        testing::request,
    };

    #[test]
    fn old_and_new_hosts_give_the_same_request() {
        let call = json!({"role": "assistant", "content": [{"type": "tool-call", "id": "c", "name": "read", "arguments": "{}"}]});
        let old = request(json!({"system": "a\n\nb", "messages": [
            {"id": "1", "role": "user", "source": {"kind": "user"}, "content": [{"type": "text", "text": "hi"}]},
            call,
            {"role": "user", "content": [{"type": "tool-result", "toolCallId": "c", "isError": true, "content": [{"type": "text", "text": "no"}]}]},
        ]}));
        let new = request(json!({"toolHistory": [], "messages": [
            {"role": "system", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
            {"role": "user", "content": "hi", "novel": 1},
            call,
            {"role": "tool", "toolCallId": "c", "isError": true, "content": [{"type": "text", "text": "no"}]},
        ]}));
        assert_eq!((&old.system, &old.messages), (&new.system, &new.messages));
        assert_eq!((&*new.system, new.messages.len()), ("a\n\nb", 3));
    }

    #[test]
    fn later_system_messages_and_unknown_blocks_stay_in_place_as_text() {
        let request = request(json!({"messages": [
            {"role": "system", "content": []},
            {"role": "user", "content": [{"type": "image", "offloaded": true, "data": "AA=="}, {"type": "hologram"}, 7]},
            {"role": "system", "content": "notice"},
        ]}));
        assert_eq!(&*request.system, "");
        assert!(
            request.messages[0]
                .blocks
                .iter()
                .all(|block| matches!(block, Block::Text(_)))
        );
        assert!(request.messages[0].text().contains("hologram"));
        assert_eq!(
            *request.messages[1],
            Message::new(Role::User, vec![Block::Text("notice".into())])
        );
    }
}
