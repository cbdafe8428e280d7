//! Splits an answer into text and calls as it streams.

use std::mem;

use serde_json::{Value, json};

use super::{
    markdown::{Markdown, Marks, Standing, is_mark},
    names::{MALFORMED, NOT_RUN, TAG},
};
use crate::json::{self, Strings};

/// What may follow an opener's marks, in lower case and with `-` for `_`.
const LABELS: [&str; 3] = [TAG, "dsh-tool json", "json dsh-tool"];
const MAX_OPENER_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Call { name: String, arguments: String },
}

/// Reads one character at a time, so how the answer is cut into deltas changes nothing.
#[derive(Default)]
pub struct Scanner {
    markdown: Markdown,
    /// Text that may be the start of an opener.
    opener: String,
    fence: Option<Fence>,
    undecided: Option<Undecided>,
    /// A likely call went out as text because more followed. This is how many blocks were open around it: if the
    /// innermost of them closes, it was an example.
    passed_over: Option<usize>,
    has_called: bool,
    /// Blank space after a call is dropped.
    is_after_call: bool,
    pieces: Vec<Piece>,
}

/// The fence that is being read.
struct Fence {
    /// All of it so far, as written.
    text: String,
    marks: Marks,
    body_start: usize,
    standing: Standing,
    starts_line: bool,
    /// Whether it is still to be seen that the body starts like a call.
    is_on_trial: bool,
    strings: Strings,
    /// The marks outside strings that `text` ends in.
    closer: String,
}

/// Fences in a row, with nothing but blank space after them so far.
struct Undecided {
    text: String,
    calls: Vec<Piece>,
    standing: Standing,
}

impl Scanner {
    pub fn push(&mut self, delta: &str) -> Vec<Piece> {
        delta.chars().for_each(|c| self.read(c));
        mem::take(&mut self.pieces)
    }

    /// How much it has not given out yet.
    pub fn held_bytes(&self) -> usize {
        let fence = self.fence.as_ref().map_or(0, |fence| fence.text.len());
        let undecided = self.undecided.as_ref().map_or(0, |held| held.text.len());
        self.opener.len() + fence + undecided
    }

    /// Ends the answer. A fence that is still open counts as closed.
    pub fn finish(mut self) -> Vec<Piece> {
        match self.fence.take() {
            Some(fence) if fence.is_on_trial => self.write_all(&fence.text),
            Some(fence) => self.close(fence),
            None => self.release_opener(),
        }
        let last = self.undecided.as_ref().map(|undecided| undecided.standing);
        let is_last_in_doubt = last == Some(Standing::Unlikely);
        self.settle_undecided();
        self.follow('\n');
        if is_last_in_doubt || (self.passed_over.is_some() && !self.has_called) {
            self.pieces.push(Piece::Call {
                name: NOT_RUN.into(),
                arguments: "{}".into(),
            });
        }
        self.pieces
    }

    fn read(&mut self, c: char) {
        if let Some(fence) = self.fence.take() {
            return self.read_in(fence, c);
        }
        if self.opener.is_empty() && !is_mark(c) {
            return self.write(c);
        }
        if may_continue_opener(&self.opener, c) {
            return self.opener.push(c);
        }
        self.fence = self.open(c);
        self.release_opener();
        self.read(c);
    }

    /// The fence, if an opener is held and `next` can start its body.
    fn open(&mut self, next: char) -> Option<Fence> {
        let (marks, label) = Marks::split(&self.opener)?;
        if !matches!(next, '\n' | '[' | '{') || !LABELS.contains(&plain(label).as_str()) {
            return None;
        }
        let standing = self.markdown.standing(marks);
        let starts_line = self.markdown.is_at_line_start();
        (standing != Standing::Shown).then(|| Fence {
            body_start: self.opener.len(),
            text: mem::take(&mut self.opener),
            marks,
            standing,
            starts_line,
            is_on_trial: !(starts_line && next == '\n' && standing == Standing::Sure),
            strings: Strings::default(),
            closer: String::new(),
        })
    }

    fn read_in(&mut self, mut fence: Fence, c: char) {
        if fence.closer.len() >= 3 && !fence.closer.starts_with(c) {
            // Marks with a label open the next block, so this one lacks its closer.
            let next_opener = if c.is_ascii_lowercase() {
                fence.take_closer()
            } else {
                String::new()
            };
            self.close(fence);
            self.opener = next_opener;
            return self.read(c);
        }
        if fence.is_on_trial && !c.is_whitespace() && c != '[' {
            if c != '{' {
                self.write_all(&fence.text);
                return self.read(c);
            }
            fence.is_on_trial = false;
        }
        fence.push(c);
        self.fence = Some(fence);
    }

    fn close(&mut self, fence: Fence) {
        let depth = self.markdown.depth();
        let closer = Marks::split(&fence.closer).map(|(marks, _)| marks);
        self.markdown.skip_fence(fence.marks, closer);
        let standing = fence.final_standing();
        if self.markdown.depth() < depth {
            // It ended with the block around it.
            self.release_undecided();
            self.passed_over = None;
            self.give_text(&fence.text);
        } else if standing == Standing::Sure {
            self.settle_undecided();
            self.give_calls(calls(fence.body()));
        } else {
            let undecided = self.undecided.get_or_insert(Undecided {
                text: String::new(),
                calls: Vec::new(),
                standing,
            });
            undecided.text += &fence.text;
            undecided.calls.extend(calls(fence.body()));
            undecided.standing = undecided.standing.min(standing);
        }
    }

    /// No text has followed the undecided fences, so the likely ones are calls.
    fn settle_undecided(&mut self) {
        let likely = self
            .undecided
            .take_if(|undecided| undecided.standing == Standing::Likely);
        match likely {
            Some(undecided) => self.give_calls(undecided.calls),
            None => self.release_undecided(),
        }
    }

    fn release_undecided(&mut self) {
        let Some(undecided) = self.undecided.take() else {
            return;
        };
        // A sentence that goes on after a fence is about that fence.
        let ends_line = undecided.text.trim_end_matches([' ', '\t']).ends_with('\n');
        if undecided.standing == Standing::Likely && ends_line {
            self.passed_over = Some(self.markdown.depth());
        }
        self.give_text(&undecided.text);
    }

    fn release_opener(&mut self) {
        let opener = mem::take(&mut self.opener);
        self.write_all(&opener);
    }

    fn write_all(&mut self, text: &str) {
        text.chars().for_each(|c| self.write(c));
    }

    /// Takes a character that is no part of a fence.
    fn write(&mut self, c: char) {
        match &mut self.undecided {
            Some(undecided) if c.is_whitespace() => undecided.text.push(c),
            None if c.is_whitespace() && self.is_after_call => {}
            _ => {
                self.release_undecided();
                self.give_text(c.encode_utf8(&mut [0; 4]));
            }
        }
        self.follow(c);
    }

    fn follow(&mut self, c: char) {
        self.markdown.read(c);
        let depth = self.markdown.depth();
        self.passed_over.take_if(|around| depth < *around);
    }

    fn give_text(&mut self, text: &str) {
        self.is_after_call = false;
        match self.pieces.last_mut() {
            Some(Piece::Text(earlier)) => earlier.push_str(text),
            _ => self.pieces.push(Piece::Text(text.into())),
        }
    }

    fn give_calls(&mut self, calls: Vec<Piece>) {
        self.has_called = true;
        self.is_after_call = true;
        self.pieces.extend(calls);
    }
}

impl Fence {
    fn push(&mut self, c: char) {
        self.text.push(c);
        // No JSON string spans lines, so one that lacks its end does not swallow the closer.
        if c == '\n' {
            self.strings = Strings::default();
        }
        let is_in_string = self.strings.read(c);
        if !self.closer.starts_with(c) {
            self.closer.clear();
        }
        if is_mark(c) && !is_in_string {
            self.closer.push(c);
        }
    }

    fn take_closer(&mut self) -> String {
        self.text.truncate(self.text.len() - self.closer.len());
        mem::take(&mut self.closer)
    }

    fn body(&self) -> &str {
        self.text[self.body_start..self.text.len() - self.closer.len()].trim()
    }

    /// A fence on one line is also how Markdown writes code in a sentence.
    fn final_standing(&self) -> Standing {
        let by_shape = match (self.text.contains('\n'), self.starts_line) {
            (true, _) => Standing::Sure,
            (false, true) => Standing::Likely,
            (false, false) => Standing::Unlikely,
        };
        self.standing.min(by_shape)
    }
}

fn plain(label: &str) -> String {
    label.trim().to_ascii_lowercase().replace('_', "-")
}

/// Whether `held` and `next` are the start of an opener.
fn may_continue_opener(held: &str, next: char) -> bool {
    if held.len() >= MAX_OPENER_BYTES || next == '\n' {
        return false;
    }
    if held.chars().all(|c| c == next) {
        return true;
    }
    Marks::split(held).is_some_and(|(_, label)| {
        let start = plain(&format!("{label}{next}"));
        LABELS.iter().any(|label| label.starts_with(&start))
    })
}

/// The calls in a fence. One bad item spoils all: the calls around it may depend on it.
fn calls(body: &str) -> Vec<Piece> {
    let calls = match json::parse(body) {
        Ok(Value::Array(items)) => items.iter().map(call).collect(),
        Ok(item) => call(&item).map(|call| vec![call]),
        Err(_) => None,
    };
    calls.unwrap_or_else(|| {
        vec![Piece::Call {
            name: MALFORMED.into(),
            arguments: json!({ "block": body }).to_string(),
        }]
    })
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
        name: item["name"]
            .as_str()
            .filter(|name| !name.is_empty())?
            .into(),
        arguments,
    })
}
