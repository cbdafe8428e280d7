//! Follows the Markdown around a fence, to tell a call from an example.
//!
//! Models nest blocks of one length and forget to close others, so this errs towards "a block is still open". That is
//! the safe side: a fence in a block that never closes is looked at again when the answer ends.

use std::mem;

use super::names::TAG;

/// A line's indentation and list markers are looked for within this many bytes.
const MAX_HEAD_BYTES: usize = 256;
const MAX_OPEN_BLOCKS: usize = 16;
/// Text that is indented by this much is code.
const CODE_INDENT: usize = 4;
/// Elements whose content is not addressed to us. Some models write their reasoning into the answer.
const ELEMENTS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<pre>", "</pre>"),
    ("<!--", "-->"),
];

/// How likely a fence is to be a call, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Text.
    Shown,
    /// Text. If it ends the answer, the model is told that it did not run.
    Unlikely,
    /// A call if it ends the answer, else text.
    Likely,
    /// A call.
    Sure,
}

/// Three or more backticks or tildes.
#[derive(Clone, Copy, PartialEq)]
pub struct Marks {
    pub mark: char,
    pub length: usize,
}

impl Marks {
    /// The marks that `text` starts with, and what follows them.
    pub fn split(text: &str) -> Option<(Self, &str)> {
        let mark = text.chars().next().filter(|&c| is_mark(c))?;
        let rest = text.trim_start_matches(mark);
        let length = text.len() - rest.len();
        (length >= 3).then_some((Self { mark, length }, rest))
    }

    fn close(self, opener: Self) -> bool {
        self.mark == opener.mark && self.length >= opener.length
    }
}

pub fn is_mark(c: char) -> bool {
    matches!(c, '`' | '~')
}

struct CodeBlock {
    marks: Marks,
    column: usize,
    /// It is labelled as Markdown, and is open by Markdown's own rules too.
    shows_markdown: bool,
}

/// A line, less its indentation and list markers.
struct Head<'a> {
    indent: usize,
    /// Where `rest` begins. It is past `indent` on the first line of a list item.
    column: usize,
    rest: &'a str,
}

impl<'a> Head<'a> {
    fn of(line: &'a str) -> Self {
        let mut rest = line.trim_start_matches([' ', '\t']);
        let blanks = line[..line.len() - rest.len()].bytes();
        let indent = blanks.map(|blank| if blank == b'\t' { 4 } else { 1 }).sum();
        let mut column = indent;
        while let Some(content) = after_list_marker(rest) {
            column += rest.len() - content.len();
            rest = content;
        }
        Self {
            indent,
            column,
            rest,
        }
    }
}

fn after_list_marker(text: &str) -> Option<&str> {
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_marker = if after_digits.len() < text.len() {
        after_digits.strip_prefix(['.', ')'])?
    } else {
        text.strip_prefix(['-', '*', '+'])?
    };
    Some(after_marker.strip_prefix(' ')?.trim_start_matches(' '))
}

#[derive(Default)]
pub struct Markdown {
    line: String,
    /// How many backticks the line ends in.
    ticks: usize,
    /// How many backticks opened the code span that is open on this line.
    span: Option<usize>,
    /// The open code blocks, outermost first.
    blocks: Vec<CodeBlock>,
    /// The line before this one opened a block of backticks.
    is_first_in_block: bool,
    /// The end tag of the open element.
    element: Option<&'static str>,
    /// The column of the current list item's text, or 0.
    list_column: usize,
}

impl Markdown {
    /// How many blocks and elements are open.
    pub fn depth(&self) -> usize {
        self.blocks.len() + usize::from(self.element.is_some())
    }

    pub fn is_at_line_start(&self) -> bool {
        self.line.len() < MAX_HEAD_BYTES && self.head().rest.is_empty()
    }

    /// What the place says about a fence that opens here.
    pub fn standing(&self, opener: Marks) -> Standing {
        let head = self.head();
        let is_on_display = self.blocks.last().is_some_and(|block| {
            let is_longer = block.marks.mark == '`' && block.marks.length > opener.length;
            is_longer || block.shows_markdown || self.is_first_in_block
        });
        if head.rest.starts_with('>') || self.is_indented_code(&head) {
            Standing::Shown
        } else if is_on_display || self.span.is_some() || head.indent >= CODE_INDENT {
            Standing::Unlikely
        } else if self.depth() > 0 || opened_element(head.rest).is_some() {
            Standing::Likely
        } else {
            Standing::Sure
        }
    }

    pub fn read(&mut self, c: char) {
        if c == '`' {
            self.ticks += 1;
        } else if let ticks @ 1.. = mem::take(&mut self.ticks) {
            self.span = match self.span {
                None => Some(ticks),
                open => open.filter(|&open| open != ticks),
            };
        }
        if c == '\n' {
            self.end_line();
        } else {
            self.line.push(c);
        }
    }

    /// Passes over a whole fence. One that lacks a closer of its own may end at that of the block around it.
    pub fn skip_fence(&mut self, opener: Marks, closer: Option<Marks>) {
        self.line.clear();
        self.is_first_in_block = false;
        match closer {
            Some(closer) if closer != opener => drop(self.close_block(closer)),
            Some(closer) => self.note_inner_closer(closer),
            None => {}
        }
    }

    fn head(&self) -> Head<'_> {
        Head::of(&self.line[..self.line.floor_char_boundary(MAX_HEAD_BYTES)])
    }

    fn is_indented_code(&self, head: &Head) -> bool {
        let block_column = self.blocks.last().map_or(0, |block| block.column);
        head.indent >= block_column.max(self.list_column) + CODE_INDENT
    }

    fn end_line(&mut self) {
        let line = mem::take(&mut self.line);
        let span = self.span.take();
        let head = Head::of(line.trim_end());
        self.is_first_in_block = false;
        if self.element.is_some_and(|end| line.contains(end)) {
            self.element = None;
            self.blocks.clear();
            return;
        }
        if head.rest.is_empty() || head.rest.starts_with('>') || self.is_indented_code(&head) {
            return;
        }
        let is_item = head.column > head.indent;
        self.list_column = if is_item {
            head.column
        } else {
            self.list_column.min(head.indent)
        };
        match Marks::split(head.rest) {
            Some((marks, "")) if !is_item && self.close_block(marks) => {}
            Some((marks, label)) if !label.contains(marks.mark) => {
                self.open_block(marks, head.column, label);
                self.is_first_in_block = marks.mark == '`';
            }
            _ if self.blocks.is_empty() => self.read_prose(&head, span),
            _ => {}
        }
    }

    /// Looks for an element, or for a block that opens at the end of a sentence.
    fn read_prose(&mut self, head: &Head, span: Option<usize>) {
        self.element = self.element.or(opened_element(head.rest));
        let (Some(length @ 3..), Some((before, label))) = (span, head.rest.rsplit_once('`')) else {
            return;
        };
        let opens = match label {
            "" => before.trim_end_matches(['`', ' ']).ends_with(':'),
            TAG => false,
            _ => label.chars().all(|c| c.is_ascii_alphanumeric()),
        };
        if opens {
            self.open_block(Marks { mark: '`', length }, head.column, label);
        }
    }

    fn open_block(&mut self, marks: Marks, column: usize, label: &str) {
        if self.blocks.len() < MAX_OPEN_BLOCKS {
            self.blocks.push(CodeBlock {
                marks,
                column,
                shows_markdown: matches!(label.trim(), "markdown" | "md" | "mdx"),
            });
        }
    }

    /// Closes the innermost block that these marks fit best, with all inside it. Returns whether there was one.
    fn close_block(&mut self, closer: Marks) -> bool {
        let openers = || self.blocks.iter().map(|block| block.marks);
        let exact = openers().rposition(|opener| opener == closer);
        let Some(at) = exact.or_else(|| openers().rposition(|opener| closer.close(opener))) else {
            return false;
        };
        self.blocks.truncate(at);
        self.note_inner_closer(closer);
        true
    }

    /// By Markdown's own rules, the closer of a nested block ends an outer one of the same length too.
    fn note_inner_closer(&mut self, closer: Marks) {
        if let Some(outer) = self.blocks.last_mut() {
            outer.shows_markdown &= !closer.close(outer.marks);
        }
    }
}

/// The end tag of an element that the line starts with and leaves open.
fn opened_element(line: &str) -> Option<&'static str> {
    let is_open = |(start, end): &(&str, &str)| line.starts_with(start) && !line.contains(end);
    ELEMENTS.into_iter().find(is_open).map(|(_, end)| end)
}
