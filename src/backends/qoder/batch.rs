//! Pairs one answer's tool results with the CLI's `tools/call` requests, which carry no id. Pure.

use serde_json::Value;

use super::frames::CallParams;
use crate::{
    dsh::{Block, ToolCall, ToolResult},
    json,
    protocols::messages::ResultBlock,
};

/// Past these, in UTF-16 units, the CLI shows the model a preview and a file path. No setting raises them.
const MAX_RESULT_UNITS: usize = 50_000;
const MAX_BATCH_UNITS: usize = 200_000;

pub struct Batch<'a> {
    entries: Vec<Entry<'a>>,
    permissions: usize,
}

struct Entry<'a> {
    call: &'a ToolCall,
    input: Value,
    result: &'a ToolResult,
    /// Its place among the calls that the CLI has asked permission for.
    permitted: Option<usize>,
    delivered: bool,
}

impl<'a> Batch<'a> {
    /// `None` if the model would not see these results as they are.
    pub fn new(
        calls: &'a [ToolCall],
        results: &[&'a ToolResult],
        takes_images: bool,
    ) -> Option<Self> {
        let mut total = 0;
        for result in results {
            let text = result.text();
            let has_images = result.images().next().is_some();
            let units = text.encode_utf16().count();
            total += units;
            let reworded = if has_images {
                !takes_images || result.is_error
            } else {
                text.trim().is_empty()
            };
            if reworded || units > MAX_RESULT_UNITS || text.contains(is_stripped) {
                return None;
            }
        }
        let entry = |(call, &result): (&'a ToolCall, &&'a ToolResult)| Entry {
            call,
            input: call.input(),
            result,
            permitted: None,
            delivered: false,
        };
        (calls.len() == results.len() && total <= MAX_BATCH_UNITS).then(|| Self {
            entries: calls.iter().zip(results).map(entry).collect(),
            permissions: 0,
        })
    }

    /// Notes a `can_use_tool`, which does carry the id. A repeated one changes nothing.
    pub fn permitted(&mut self, id: &str) {
        self.permissions += 1;
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.call.id == id) {
            entry.permitted.get_or_insert(self.permissions);
        }
    }

    /// The result for a `tools/call`. The CLI may have coerced the arguments, so equal ones are only preferred; among
    /// equals, calls are taken to come in the order of their permissions.
    pub fn take(&mut self, params: &CallParams) -> Option<&'a ToolResult> {
        let arguments = params
            .arguments
            .as_ref()
            .and_then(|json| json::parse(json.get()).ok());
        let waiting = self
            .entries
            .iter_mut()
            .filter(|entry| !entry.delivered && params.name == entry.call.name);
        let entry = waiting.min_by_key(|entry| {
            (
                Some(&entry.input) != arguments.as_ref(),
                entry.permitted.unwrap_or(usize::MAX),
            )
        })?;
        entry.delivered = true;
        Some(entry.result)
    }

    pub fn is_delivered(&self) -> bool {
        self.entries.iter().all(|entry| entry.delivered)
    }

    /// Whether a `tool_result` that the CLI has recorded holds the whole result of that very call.
    pub fn confirms(&self, echo: &ResultBlock) -> bool {
        let Some(entry) = self
            .entries
            .iter()
            .find(|entry| entry.delivered && echo.tool_use_id == entry.call.id)
        else {
            return false;
        };
        let recorded = echo.content.text();
        let is_there = |block: &Block| match block {
            Block::Text(text) => recorded.contains(text.trim()),
            _ => true,
        };
        entry.result.content.iter().all(is_there) && echo.is_error == entry.result.is_error
    }
}

/// The CLI removes control and zero-width characters from results.
fn is_stripped(character: char) -> bool {
    matches!(
        character,
        '\u{200b}'..='\u{200f}' | '\u{feff}' | '\u{2060}' | '\u{2063}'
    ) || (character.is_ascii_control() && !matches!(character, '\t' | '\n' | '\r'))
}
