//! Reads one model response from a thread's notices. Does no I/O.

use std::collections::HashSet;

use super::{
    failure,
    frames::{
        CallItem, Item, MessageItem, Notice, OfferedTool, OutputItem, Reasoning, Started, Tokens,
        TurnError,
    },
    replay::{Ids, Kind, Labels, Replay, Stored},
};
use crate::{
    driver::Step,
    dsh::{Code, Event, Failure, MAX_ANSWER_BYTES, Usage},
};

/// As many as an answer can have calls.
const MAX_RESULTS: usize = 4096;

#[derive(Default)]
pub struct Response {
    /// Codex's ids of the calls.
    pub calls: Vec<String>,
    pub replay: Replay,
    /// The thread's history now differs from DSH's or would be refused, or Codex will answer a call itself.
    pub diverged: bool,
    /// Whether the model has put out anything.
    pub has_begun: bool,
    /// How many results of the last answer's calls have entered the thread.
    pub results: usize,
    /// Whether the turn is over.
    pub is_over: bool,
    /// Codex echoes a history that it is given, before the turn starts.
    pub in_turn: bool,
    /// What has been streamed of the open message.
    text: String,
    /// The summary part that the open reasoning has come to.
    reasoning_part: Option<usize>,
    ends_in_reasoning: bool,
    kept_bytes: usize,
}

#[derive(Debug)]
pub enum Progress {
    More,
    Complete,
    Failed {
        error: TurnError,
        will_retry: bool,
    },
    /// The WebSocket has failed, and Codex is asking again over HTTP.
    FellBack(TurnError),
}

impl Response {
    /// `in_turn` is whether this response follows tool results, and so starts no turn.
    pub fn new(step: &Step, in_turn: bool) -> Self {
        Self {
            replay: Replay {
                model: step.model.id.clone(),
                ..Replay::default()
            },
            in_turn,
            ..Self::default()
        }
    }

    /// `ids` are those in the thread so far.
    pub fn read(
        &mut self,
        notice: Notice,
        step: &Step,
        ids: &mut Ids,
    ) -> Result<Progress, Failure> {
        match notice {
            Notice::TextDelta(text) => {
                self.text += &text.delta;
                step.emit(Event::Text(&text.delta));
            }
            Notice::ReasoningDelta(text) => self.reason(text.summary_index, &text.delta, step),
            Notice::TurnStarted => self.in_turn = true,
            Notice::ItemStarted(started) => self.start_item(&started)?,
            Notice::Item(Item::Tools(tools)) => check_tools(&tools, step)?,
            Notice::Item(item) if self.in_turn => self.end_item(item, step, ids),
            Notice::Rerouted(to) => {
                let why = format!("the vendor rerouted the request: {}", to.reason);
                failure::check_model(&step.model.id, &to.to_model, &why)?;
            }
            Notice::ResponseCompleted(completed) => {
                // Text with no item around it is not in Codex's history, and the API refuses reasoning with no item after it.
                self.diverged |= !self.text.is_empty() || self.ends_in_reasoning;
                step.emit(Event::Usage(usage(&completed.usage.unwrap_or_default())));
                return Ok(Progress::Complete);
            }
            Notice::Warning(warning) => {
                let error = failure::websocket_error(&warning.message);
                return Ok(error.map_or(Progress::More, Progress::FellBack));
            }
            Notice::Error(notice) => {
                return Ok(Progress::Failed {
                    error: notice.error,
                    will_retry: notice.will_retry,
                });
            }
            Notice::TurnCompleted(turn) => {
                self.is_over = true;
                return Ok(Progress::Failed {
                    error: turn.error.unwrap_or_default(),
                    will_retry: false,
                });
            }
            Notice::Item(_) | Notice::ToolCall { .. } | Notice::Other => {}
        }
        Ok(Progress::More)
    }

    /// Whether the thread holds no part of this response but reasoning. Codex keeps no text that was cut off.
    pub fn has_left_no_answer(&self) -> bool {
        let is_reasoning = |item: &Stored| item.kind() == Kind::Reasoning;
        !self.diverged && self.replay.items.iter().all(is_reasoning)
    }

    pub fn ends_in_reasoning(&self) -> bool {
        self.ends_in_reasoning
    }

    fn start_item(&mut self, started: &Started) -> Result<(), Failure> {
        match started {
            Started::ContextCompaction => Err(Failure::new(
                Code::ContextWindowExceeded,
                "Codex began to compact the conversation by itself and was stopped. Compact it in DSH.",
            )),
            // Where Codex's retries stay on, it does not announce the first on a WebSocket.
            Started::AgentMessage if !self.text.is_empty() => Err(Failure::new(
                Code::Transport,
                "Codex lost its connection in the middle of the answer. Check the network and try again.",
            )),
            Started::AgentMessage | Started::Reasoning => {
                self.has_begun = true;
                Ok(())
            }
            Started::Other => Ok(()),
        }
    }

    fn reason(&mut self, part: usize, text: &str, step: &Step) {
        let last = self.reasoning_part.replace(part);
        if last.is_some_and(|last| last != part) {
            step.emit(Event::Reasoning("\n\n"));
        }
        step.emit(Event::Reasoning(text));
    }

    fn end_item(&mut self, item: Item, step: &Step, ids: &mut Ids) {
        match item {
            Item::Message(message) if message.role == "assistant" => {
                self.note_output(Kind::Message, message.id.as_deref(), ids);
                self.end_message(message, step);
            }
            Item::Reasoning(reasoning) => {
                self.note_output(Kind::Reasoning, reasoning.id.as_deref(), ids);
                self.end_reasoning(reasoning, step);
            }
            Item::Call(call) => {
                self.note_output(Kind::Call, call.id.as_deref(), ids);
                self.end_call(call, step);
            }
            // A model that is used to Codex's own tools may call one. DSH tells it that there is none.
            Item::CustomCall(call) => {
                step.emit_call(&call.call_id, &call.name, &call.input);
                self.has_begun = true;
                self.diverged = true;
            }
            Item::Output(OutputItem { id, call_id }) => {
                self.results += 1;
                if self.results <= MAX_RESULTS {
                    self.replay.result_ids.extend(call_id.zip(id));
                }
            }
            Item::Message(_) | Item::Tools(_) | Item::ConfigurationUpdate => {}
            Item::WebSearch | Item::Other => self.diverged = true,
        }
    }

    fn note_output(&mut self, kind: Kind, id: Option<&str>, ids: &mut Ids) {
        self.has_begun = true;
        self.ends_in_reasoning = kind == Kind::Reasoning;
        // Codex would send the id back as it is. A rebuild replaces it.
        self.diverged |= id.is_some_and(|id| !ids.claim(kind, id));
    }

    fn end_message(&mut self, message: MessageItem, step: &Step) {
        let whole: String = message.content.into_iter().map(|part| part.text).collect();
        let streamed = std::mem::take(&mut self.text);
        match whole.strip_prefix(&streamed) {
            Some(rest) => step.emit(Event::Text(rest)),
            // Codex hides its citation tags from the deltas.
            None => step.emit(Event::WholeText(&whole)),
        }
        step.emit(Event::EndBlock);
        if !whole.is_empty() {
            self.replay.items.push(Stored::Message(Labels {
                id: message.id,
                phase: message.phase,
                namespace: None,
                status: message.status,
            }));
        }
    }

    fn end_reasoning(&mut self, reasoning: Reasoning, step: &Step) {
        let content = reasoning.content.as_deref().unwrap_or_default();
        let parts = || reasoning.summary.iter().chain(content);
        if self.reasoning_part.is_none() {
            for (at, part) in parts().enumerate() {
                self.reason(at, &part.text, step);
            }
        }
        self.reasoning_part = None;
        if self.text.is_empty() {
            step.emit(Event::EndBlock);
        }
        // The API stores nothing, so it cannot take back reasoning by its id alone.
        if reasoning.encrypted_content.is_none() && content.is_empty() {
            return;
        }
        self.kept_bytes += size_of::<Stored>()
            + reasoning.encrypted_content.as_ref().map_or(0, String::len)
            + parts().map(|part| part.text.len()).sum::<usize>();
        if self.kept_bytes <= MAX_ANSWER_BYTES {
            self.replay.items.push(Stored::Reasoning(reasoning));
        }
    }

    fn end_call(&mut self, call: CallItem, step: &Step) {
        step.emit_call(&call.call_id, &call.name, &call.arguments);
        let reaches_us = step.offers(&call.name)
            && matches!(call.namespace.as_deref(), None | Some("" | "functions"))
            && serde_json::from_str::<serde_json::Value>(&call.arguments).is_ok();
        self.diverged |= !reaches_us || self.calls.contains(&call.call_id);
        self.calls.push(call.call_id);
        self.replay.items.push(Stored::FunctionCall(Labels {
            id: call.id,
            phase: None,
            namespace: call.namespace,
            status: call.status,
        }));
    }
}

/// Where Codex shows the tools that it offers, they must be the host's.
fn check_tools(tools: &[OfferedTool], step: &Step) -> Result<(), Failure> {
    let ours: HashSet<_> = step
        .request
        .tools
        .iter()
        .map(|tool| step.alias(&tool.name))
        .collect();
    let foreign = tools
        .iter()
        .flat_map(|tool| tool.tools.as_deref().unwrap_or(std::slice::from_ref(tool)))
        .find(|tool| !tool.name.as_deref().is_some_and(|name| ours.contains(name)));
    let Some(tool) = foreign else { return Ok(()) };
    let message = format!(
        "Codex offered the model a tool of its own, {:?}. Check the `features` in its config.toml, and run `dsh-llmd doctor` to see if this version is tested.",
        Failure::quote(tool.name.as_ref().unwrap_or(&tool.kind))
    );
    Err(Failure::new(Code::Protocol, message))
}

fn usage(tokens: &Tokens) -> Usage {
    Usage {
        input_tokens: tokens
            .input_tokens
            .saturating_sub(tokens.cached_input_tokens)
            .saturating_sub(tokens.cache_write_input_tokens),
        output_tokens: tokens.output_tokens,
        cache_read_tokens: tokens.cached_input_tokens,
        cache_write_tokens: tokens.cache_write_input_tokens,
        reasoning_tokens: tokens.reasoning_output_tokens,
    }
}

#[cfg(test)]
mod tests;
