//! Tool calls as text, for models that cannot be given real tools: the schemas go into the prompt, and the model
//! answers with a JSON array in a `dsh-tool` code fence.

use std::{mem, sync::Arc};

use serde_json::{Value, json};

use super::NameRules;
use crate::seam::{
    Block, Message, Tool, ToolCall,
    json::{self, Lenient},
};

const TAG: &str = "dsh-tool";
/// The call that stands for a fence that cannot be read. DSH rejects it by name, which tells the model what to mend.
pub const MALFORMED: &str = "dsh-tool_block_must_be_a_JSON_array_of_name_and_arguments";
/// An opener is decided within this many bytes, and a line's part in a code block within its first ones.
const LOOKAHEAD: usize = 256;

const RULES: &str = r#"# Tools

To call tools, write a fenced block like this, outside any other code block, and then end your turn:

```dsh-tool
[{"name": "TOOL", "arguments": {"KEY": "VALUE"}}]
```

The block holds one strict JSON array, with one object for each call. It is the only way to call a tool. The results come
in the next message, in the order of the calls, as `dsh:tool_result` elements; never write one yourself. When you need no
tool, answer as usual.

The tools, one on each line:"#;

/// The system prompt with the rules and the tools added.
pub fn system_prompt(system: &str, tools: &[Tool], names: &NameRules) -> String {
    let mut prompt = system.to_owned();
    if !tools.is_empty() {
        prompt.extend([if system.is_empty() { "" } else { "\n\n" }, RULES]);
    }
    for tool in tools {
        let (name, description) = (names.alias(&tool.name), json!(tool.description));
        prompt += &format!(
            "\n{{\"name\":\"{name}\",\"description\":{description},\"parameters\":{}}}",
            tool.schema_json
        );
    }
    prompt
}

/// The message with its calls written as the model is asked to write them. A history shows it what to imitate.
pub fn as_text(message: &Arc<Message>, names: &NameRules) -> Arc<Message> {
    if message.calls().next().is_none() {
        return message.clone();
    }
    let written = |call: &ToolCall| match call.input() {
        input if call.name == MALFORMED => input["block"].text().to_owned(),
        input => json!({ "name": names.alias(&call.name), "arguments": input }).to_string(),
    };
    let body = message.calls().map(written).collect::<Vec<_>>().join(", ");
    let is_as_written = message.calls().all(|call| call.name == MALFORMED);
    let body = if is_as_written {
        body
    } else {
        format!("[{body}]")
    };
    let rest = message
        .blocks
        .iter()
        .filter(|block| !matches!(block, Block::ToolCall(_)))
        .cloned();
    Arc::new(Message::new(
        message.role,
        rest.chain([Block::Text(format!("```{TAG}\n{body}\n```"))])
            .collect(),
    ))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Call { name: String, arguments: String },
}

/// Splits an answer into text and calls. It reads one character at a time, so how the answer is cut into deltas
/// changes nothing.
#[derive(Default)]
pub struct Scanner {
    state: State,
    /// Text that may be the start of an opener, or the body of the open fence.
    held: String,
    markdown: Markdown,
    pieces: Vec<Piece>,
}

#[derive(Default)]
enum State {
    #[default]
    Text,
    Body {
        in_string: bool,
        escaped: bool,
        ticks: usize,
    },
    /// Skipping the rest of the closer, and the blank space after it.
    Closed { in_closer: bool },
}

impl Scanner {
    pub fn push(&mut self, delta: &str) -> Vec<Piece> {
        delta.chars().for_each(|c| self.read(c));
        mem::take(&mut self.pieces)
    }

    /// How much it has not given out yet.
    pub fn held_bytes(&self) -> usize {
        self.held.len()
    }

    /// Ends the answer. A fence that is still open counts as closed.
    pub fn finish(mut self) -> Vec<Piece> {
        match self.state {
            State::Body { .. } => self.close(),
            _ => self.release(),
        }
        self.pieces
    }

    fn read(&mut self, c: char) {
        match &mut self.state {
            State::Closed { in_closer: true } if c == '`' => {}
            State::Closed { in_closer } if c.is_whitespace() => *in_closer = false,
            State::Closed { .. } => {
                self.state = State::Text;
                self.read(c);
            }
            State::Body {
                in_string,
                escaped,
                ticks,
            } => {
                self.held.push(c);
                *ticks = if c == '`' && !*in_string {
                    *ticks + 1
                } else {
                    0
                };
                // No JSON string spans lines, so one that lacks its end does not swallow the closer.
                *in_string = c != '\n' && (*in_string != (c == '"' && !*escaped));
                *escaped = *in_string && c == '\\' && !*escaped;
                if *ticks == 3 {
                    self.close();
                }
            }
            State::Text if self.held.is_empty() && (c != '`' || self.markdown.is_quoting()) => {
                self.write(c)
            }
            State::Text => match opens(&self.held, c) {
                None => self.held.push(c),
                Some(true) => {
                    (self.held, self.markdown) = (c.into(), Markdown::default());
                    self.state = State::Body {
                        in_string: false,
                        escaped: false,
                        ticks: 0,
                    };
                }
                Some(false) => {
                    self.release();
                    self.read(c);
                }
            },
        }
    }

    fn write(&mut self, c: char) {
        self.markdown.read(c);
        match self.pieces.last_mut() {
            Some(Piece::Text(text)) => text.push(c),
            _ => self.pieces.push(Piece::Text(c.into())),
        }
    }

    fn release(&mut self) {
        mem::take(&mut self.held)
            .chars()
            .for_each(|c| self.write(c));
    }

    fn close(&mut self) {
        self.state = State::Closed { in_closer: true };
        let held = mem::take(&mut self.held);
        let body = held.trim_end_matches('`').trim();
        // One bad item spoils all: the calls around it may depend on it.
        let calls = match json::parse(body) {
            Ok(Value::Array(items)) => items.iter().map(call).collect(),
            Ok(item) => call(&item).map(|call| vec![call]),
            Err(_) => None,
        };
        let malformed = || Piece::Call {
            name: MALFORMED.into(),
            arguments: json!({ "block": body }).to_string(),
        };
        self.pieces
            .extend(calls.unwrap_or_else(|| vec![malformed()]));
    }
}

/// Whether `held` is an opener and `next` the start of its body. `None` while more has to be seen.
fn opens(held: &str, next: char) -> Option<bool> {
    let after_ticks = held.trim_start_matches('`');
    let (ticks, info) = (held.len() - after_ticks.len(), after_ticks.trim_start());
    let goes_on = match TAG.strip_prefix(info) {
        _ if held.len() >= LOOKAHEAD => false,
        _ if next == '`' => after_ticks.is_empty(),
        _ if ticks < 3 => false,
        Some("") | None if matches!(next, '\n' | '[' | '{') => return Some(true),
        Some("") | None => matches!(next, ' ' | '\t' | '\r'),
        Some(missing) => missing.starts_with(next) || (info.is_empty() && next == ' '),
    };
    (!goes_on).then_some(false)
}

fn call(item: &Value) -> Option<Piece> {
    let arguments = match ["arguments", "input", "parameters", "args"]
        .iter()
        .find_map(|key| item.get(key))
    {
        // Arguments beside the name would be lost.
        None if item.as_object()?.len() > 1 => return None,
        None | Some(Value::Null) => "{}".into(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    Some(Piece::Call {
        name: item["name"].non_empty()?,
        arguments,
    })
}

/// Follows ordinary code blocks and quotations, in which a fence is only being shown.
#[derive(Default)]
struct Markdown {
    /// The start of the current line, less its indentation.
    line: String,
    /// The character and length of the open block's fence.
    block: Option<(char, usize)>,
    /// Models nest a fence in one of the same length, which Markdown does not allow.
    nested: bool,
}

impl Markdown {
    fn is_quoting(&self) -> bool {
        self.block.is_some() || self.line.starts_with('>')
    }

    fn read(&mut self, c: char) {
        if c == '\n' {
            self.end_line();
        } else if self.line.len() < LOOKAHEAD && !(self.line.is_empty() && c.is_whitespace()) {
            self.line.push(c);
        }
    }

    fn end_line(&mut self) {
        let line = mem::take(&mut self.line);
        let mark = if line.starts_with('~') { '~' } else { '`' };
        let info = line.trim_start_matches(mark);
        let (length, info) = (line.len() - info.len(), info.trim());
        match self.block {
            None if length >= 3 && !info.contains('`') => self.block = Some((mark, length)),
            Some((open, least)) if open == mark && length >= least => {
                if !info.is_empty() {
                    self.nested |= info == TAG;
                } else if !mem::take(&mut self.nested) {
                    self.block = None;
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::request;

    /// The text of the deltas, with each call as `<name arguments>`.
    fn scan(deltas: &[&str]) -> String {
        let mut scanner = Scanner::default();
        let pieces: Vec<_> = deltas
            .iter()
            .flat_map(|delta| scanner.push(delta))
            .collect();
        let shown = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Call { name, .. } if name == MALFORMED => "<malformed>".into(),
            Piece::Call { name, arguments } => format!("<{name} {arguments}>"),
        };
        pieces
            .into_iter()
            .chain(scanner.finish())
            .map(shown)
            .collect()
    }

    fn check(answer: &str, expected: &str) {
        for (at, _) in answer.char_indices() {
            assert_eq!(
                scan(&[&answer[..at], &answer[at..]]),
                expected,
                "{answer:?} split at {at}"
            );
        }
    }

    const CALL: &str = "```dsh-tool\n[{\"name\":\"a\"}]\n```";

    #[test]
    fn fences_become_calls() {
        for (answer, expected) in [
            (format!("Look.\n{CALL}\nThen é."), "Look.\n<a {}>Then é."),
            (format!("Look.{CALL}\n\n{CALL}\n"), "Look.<a {}><a {}>"),
            (format!("```js\nx\n```\n{CALL}"), "```js\nx\n```\n<a {}>"),
            (format!("```a```\n{CALL}"), "```a```\n<a {}>"),
            (r#"```dsh-tool{"name":"a","input":{"x":"\"```\\"}}```!"#.into(), r#"<a {"x":"\"```\\"}>!"#),
            (
                "```` dsh-tool \r\n[{\"name\":\"a\"},{\"name\":\"b\",\"arguments\":\"{x\"}]\r\n````".into(),
                "<a {}><b {x>",
            ),
            ("```dsh-tool\n{\"name\":\"a\"}".into(), "<a {}>"),
            ("```dsh-tool\n{\"name\":\"a\"}\n``".into(), "<a {}>"),
        ] {
            check(&answer, expected);
        }
    }

    #[test]
    fn a_malformed_fence_becomes_a_call_for_dsh_to_reject() {
        for body in [
            "",
            "[{\"name\":\"a",
            "[{\"name\":\"a\"},{}]",
            "7",
            "{\"name\":\"a\",\"path\":\"x\"}",
            "oops",
        ] {
            check(
                &format!("```dsh-tool\n{body}\n```\nAfter."),
                "<malformed>After.",
            );
        }
    }

    #[test]
    fn a_fence_that_is_only_shown_stays_text() {
        for shown in [
            format!("````\n{CALL}\n````"),
            format!("```text\n{CALL}\n{CALL}\n```"),
            format!("~~~\n{CALL}\n~~~"),
            "> ```dsh-tool\n> [{\"name\":\"a\"}]\n> ```".into(),
            "Use a ```dsh-tool block, or ``dsh-tool\n or ```dsh-tools\n".into(),
        ] {
            check(&shown, &shown);
            check(&format!("{shown}\n{CALL}"), &format!("{shown}\n<a {{}}>"));
        }
    }

    #[test]
    fn text_is_given_out_at_once() {
        assert_eq!(
            Scanner::default().push("a `b` c ``"),
            [Piece::Text("a `b` c ".into())]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_split_reads_like_the_whole(answer in r#"(`|```|```dsh-tool|~~~|\n|\n| |>|"|\\|\[|\]|\{"name":"a"\}|é){0,24}"#) {
            let whole = scan(&[&answer]);
            check(&answer, &whole);
            prop_assert!(answer.contains(TAG) || whole == answer);
        }

        #[test]
        fn a_written_call_reads_back(value in r#"(`|```|dsh-tool|\n|"|\\|é){0,12}"#) {
            let arguments = json!({ "x": value }).to_string();
            let call = json!({"type": "tool-call", "id": "1", "name": "a", "arguments": arguments});
            let request = request(json!({"messages": [{"role": "assistant", "content": [call]}]}));
            check(&as_text(&request.messages[0], &NameRules::PLAIN).text(), &format!("<a {arguments}>"));
        }
    }
}
