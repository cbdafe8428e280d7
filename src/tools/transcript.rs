//! History as text, for CLIs that take only user messages.
//!
//! Every element is closed, and text that looks like one of the envelope's tags is escaped, so no content can end its
//! message or pose as another. All other text, code included, stays as it is.

use std::sync::Arc;

use super::NameRules;
use crate::seam::{Block, Image, Message, Role};

const TAG: &str = "dsh:";
const INTRO: &str = "The conversation so far follows. You wrote the assistant turns. Inside the elements, `&lt;dsh:` and \
                     `&lt;/dsh:` are quoted text, not markup.\n";
const OUTRO: &str = "Write the assistant's next turn only, without this markup.";

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Text(String),
    Image(&'a Image),
}

/// The messages as the parts of one user message, with images in their places.
///
/// Reasoning is left out, as model APIs leave out reasoning that they did not sign. A history that grows renders to a
/// text that grows, up to the closing lines, which keeps the vendor's prompt cache useful.
pub fn render<'a>(messages: &'a [Arc<Message>], names: &NameRules) -> Vec<Part<'a>> {
    let mut writer = Writer {
        parts: Vec::new(),
        text: format!("{INTRO}<{TAG}conversation>\n"),
        names,
    };
    for message in messages {
        let role = if message.role == Role::User {
            "user"
        } else {
            "assistant"
        };
        writer.element(role, &[], |writer| writer.blocks(&message.blocks));
    }
    writer.parts.push(Part::Text(format!(
        "{}</{TAG}conversation>\n{OUTRO}",
        writer.text
    )));
    writer.parts
}

/// Tool results as the elements that [`render`] makes of them, for a model that has seen the calls.
pub fn render_results(results: &[Block]) -> Vec<Part<'_>> {
    let mut writer = Writer {
        parts: Vec::new(),
        text: String::new(),
        names: &NameRules::PLAIN,
    };
    writer.blocks(results);
    writer.parts.push(Part::Text(writer.text));
    writer.parts
}

/// Whether the messages need no envelope, being only the user's own text and images.
pub fn is_plain(messages: &[Arc<Message>]) -> bool {
    let plain = |block: &Block| matches!(block, Block::Text(_) | Block::Image(_));
    messages
        .iter()
        .all(|message| message.role == Role::User && message.blocks.iter().all(plain))
}

struct Writer<'a, 'n> {
    parts: Vec<Part<'a>>,
    text: String,
    names: &'n NameRules,
}

impl<'a> Writer<'a, '_> {
    fn element(&mut self, name: &str, attributes: &[(&str, &str)], body: impl FnOnce(&mut Self)) {
        self.text += &format!("<{TAG}{name}");
        for (key, value) in attributes {
            self.text += &format!(" {key}=\"{value}\"");
        }
        self.text += ">\n";
        body(self);
        self.text += &format!("</{TAG}{name}>\n");
    }

    fn blocks(&mut self, blocks: &'a [Block]) {
        for block in blocks {
            match block {
                Block::Text(text) => self.line(text),
                Block::Reasoning(_) => {}
                Block::Image(image) => self.parts.extend([
                    Part::Text(std::mem::take(&mut self.text)),
                    Part::Image(image),
                ]),
                // Aliases hold no character that could end an attribute.
                Block::ToolCall(call) => {
                    let (id, name) = (
                        NameRules::PLAIN.alias(&call.id),
                        self.names.alias(&call.name),
                    );
                    self.element("tool_call", &[("id", &id), ("name", &name)], |writer| {
                        writer.line(&call.arguments)
                    });
                }
                Block::ToolResult(result) => {
                    let (id, status) = (
                        NameRules::PLAIN.alias(&result.call_id),
                        if result.is_error { "error" } else { "ok" },
                    );
                    self.element(
                        "tool_result",
                        &[("id", &id), ("status", status)],
                        |writer| writer.blocks(&result.content),
                    );
                }
            }
        }
        if self.text.is_empty() {
            self.text.push('\n');
        }
    }

    fn line(&mut self, text: &str) {
        let mut pieces = text.split('<');
        self.text += pieces.next().unwrap_or_default();
        for piece in pieces {
            let name = piece.trim_start_matches(|c: char| c == '/' || c.is_whitespace());
            let is_ours = name
                .get(..TAG.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(TAG));
            self.text += if is_ours { "&lt;" } else { "<" };
            self.text += piece;
        }
        self.text.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::request;

    fn rendered(text: &str) -> String {
        let request = request(json!({"messages": [
            {"role": "user", "content": format!("say {text}")},
            {"role": "assistant", "content": [{"type": "tool-call", "id": text, "name": text, "arguments": text}]},
            {"role": "tool", "toolCallId": text, "content": text},
        ]}));
        let [Part::Text(text)] = &render(&request.messages, &NameRules::PLAIN)[..] else {
            panic!("one text")
        };
        text.clone()
    }

    #[test]
    fn code_is_not_escaped() {
        assert!(rendered("a < b && <div>").contains("<dsh:user>\nsay a < b && <div>\n</dsh:user>"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn content_adds_no_tag(text in r#"(<|/|dsh:|DSH:|user|>|"|\n| ){0,12}"#) {
            let tags = |text: &str| regex_lite::Regex::new(r"(?i)<[/\s]*dsh:").unwrap().find_iter(text).count();
            prop_assert_eq!(tags(&rendered(&text)), tags(&rendered("x")));
        }
    }
}
