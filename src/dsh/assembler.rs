//! Turns any sequence of driver events into DSH's chunk grammar, ending in exactly one `finish`.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, json};

use super::{
    Block, Chunk, Code, Failure, FinishReason, Message, Request, Role, Usage, WholeBlock,
    message::{ACCOUNT_KEY, LEFT_OUT_KEY},
    renumbered_call_id,
    stop::StopFilter,
};

/// Some ten times the longest answer of any model.
pub const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_BLOCKS: usize = 4096;
/// DSH's own estimate.
const CHARS_PER_TOKEN: u64 = 4;

/// What a driver saw the model do. One block is open at a time; an event of another kind closes it.
#[derive(Debug)]
pub enum Event<'a> {
    Text(&'a str),
    /// The true text of the open text block, where its deltas left something out.
    WholeText(&'a str),
    Reasoning(&'a str),
    /// Opens a tool call. An id that is empty or already taken is replaced.
    Call {
        id: &'a str,
        name: &'a str,
    },
    /// More JSON text for the open call.
    Arguments(&'a str),
    /// Closes the open block, so that what follows starts another.
    EndBlock,
    /// The counts so far; the last one holds. Input or output left at zero is estimated.
    Usage(Usage),
    /// What a rebuild needs beyond the visible answer. It is an object, and comes back as `Message::replay`.
    Replay(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Whole,
    /// The model ran into its output limit.
    MaxTokens,
}

#[derive(Debug)]
pub struct Assembler {
    /// Stored with the answer. It comes back as `Message::left_out`.
    pub left_out: Option<Value>,
    /// Stored with a driver's state. It comes back as `Message::account`.
    pub account: Option<String>,
    request: Arc<Request>,
    /// Chunks that nobody has taken yet.
    waiting: Vec<Chunk>,
    closed: Vec<Block>,
    open: Option<WholeBlock>,
    stop: StopFilter,
    call_ids: HashSet<String>,
    usage: Usage,
    replay: Option<Value>,
    bytes: usize,
    finished: bool,
}

impl Assembler {
    pub fn new(request: Arc<Request>) -> Self {
        Self {
            stop: StopFilter::new(request.options.stop.as_deref().unwrap_or_default()),
            request,
            waiting: Vec::new(),
            closed: Vec::new(),
            open: None,
            call_ids: HashSet::new(),
            usage: Usage::default(),
            replay: None,
            left_out: None,
            account: None,
            bytes: 0,
            finished: false,
        }
    }

    pub fn push(&mut self, event: Event) {
        if self.finished || self.is_cut() {
            return;
        }
        match event {
            Event::Text("") | Event::Reasoning("") | Event::Arguments("") => {}
            Event::Text(delta) => {
                let text = self.stop.push(delta);
                self.write_text(&text);
            }
            Event::WholeText(whole) => self.replace_text(whole),
            Event::Reasoning(delta) => {
                if !matches!(self.open, Some(WholeBlock::Reasoning { .. })) {
                    self.end_block();
                    self.start(
                        "reasoning",
                        WholeBlock::Reasoning {
                            text: String::new(),
                        },
                    );
                }
                self.append(delta);
            }
            Event::Call { id, name } => {
                self.end_block();
                let id = self.unique_id(id);
                self.bytes += id.len() + name.len();
                self.start(
                    "tool-call",
                    WholeBlock::ToolCall {
                        id,
                        name: name.into(),
                        arguments: String::new(),
                    },
                );
                self.append("");
            }
            Event::Arguments(delta) if matches!(self.open, Some(WholeBlock::ToolCall { .. })) => {
                self.append(delta)
            }
            Event::Arguments(_) => {}
            Event::EndBlock => self.end_block(),
            Event::Usage(usage) => self.usage = usage,
            Event::Replay(state) => self.replay = Some(state),
        }
    }

    /// Whether a stop sequence or the size limit has ended the answer before the model did.
    pub fn is_cut(&self) -> bool {
        self.stop.hit || self.is_too_large()
    }

    fn is_too_large(&self) -> bool {
        self.bytes > MAX_ANSWER_BYTES || self.closed.len() > MAX_BLOCKS
    }

    /// Ends the stream. `outcome` is the driver's.
    /// Returns what DSH is told, and the message that it will then have in its history.
    pub fn finish(&mut self, outcome: Result<Completion, Failure>) -> (FinishReason, Message) {
        let too_large = self.is_too_large();
        // A call that a failure cut short must not look complete.
        if outcome.is_ok() && !self.finished {
            self.end_block();
        }
        let answer = Message::new(Role::Assistant, std::mem::take(&mut self.closed));
        let says_nothing = !answer
            .blocks
            .iter()
            .any(|block| matches!(block, Block::Text(text) if !text.trim().is_empty()));
        let error = |code, message: &str| FinishReason::Error {
            failure: Failure::new(code, message),
        };
        let reason = match outcome {
            Err(failure) if failure.code == Code::Aborted => FinishReason::Aborted { failure },
            Err(failure) => FinishReason::Error { failure },
            Ok(_) if too_large => error(
                Code::Protocol,
                "The answer passed the limit of 16 MiB or 4,096 blocks. Ask for less at a time.",
            ),
            Ok(Completion::MaxTokens) if !self.stop.hit => FinishReason::MaxTokens,
            Ok(_) if answer.calls().next().is_some() => FinishReason::ToolCalls,
            Ok(_) if says_nothing && !self.stop.hit => error(
                Code::EmptyResponse,
                "The model answered nothing. Try again, or reword the prompt.",
            ),
            Ok(_) => FinishReason::Stop,
        };
        if !std::mem::replace(&mut self.finished, true) {
            let mut replay_state = None;
            if !matches!(
                reason,
                FinishReason::Error { .. } | FinishReason::Aborted { .. }
            ) {
                self.estimate_usage(&answer);
                self.waiting.push(Chunk::Usage { usage: self.usage });
                replay_state = self.replay_state();
            }
            self.waiting.push(Chunk::Finish {
                reason: reason.clone(),
                replay_state,
            });
        }
        (reason, answer)
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn has_chunks(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The chunks made since the last call. Deltas that had to wait together are merged.
    pub fn take(&mut self) -> Vec<Chunk> {
        std::mem::take(&mut self.waiting)
    }

    fn estimate_usage(&mut self, answer: &Message) {
        let usage = &mut self.usage;
        if [
            usage.input_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
        ] == [0; 3]
        {
            usage.input_tokens = self.request.chars().div_ceil(CHARS_PER_TOKEN);
        }
        if usage.output_tokens == 0 {
            usage.output_tokens = answer.chars().div_ceil(CHARS_PER_TOKEN);
        }
    }

    fn replay_state(&mut self) -> Option<Value> {
        let mut state = self.replay.take();
        if let (Some(Value::Object(state)), Some(account)) = (&mut state, self.account.take()) {
            state.insert(ACCOUNT_KEY.into(), account.into());
        }
        if let Some(left_out) = self.left_out.take()
            && let Value::Object(state) = state.get_or_insert_with(|| json!({}))
        {
            state.insert(LEFT_OUT_KEY.into(), left_out);
        }
        state.map(|state| json!({ "response": state }))
    }

    fn unique_id(&mut self, wanted: &str) -> String {
        let past = || {
            let messages = self.request.messages.iter();
            let answers = messages.filter(|message| message.role == Role::Assistant);
            answers.flat_map(|answer| answer.calls())
        };
        let is_free = |id: &String| {
            !id.is_empty() && !self.call_ids.contains(id) && past().all(|call| call.id != *id)
        };
        let renumbered = || renumbered_call_id(wanted, past().count() + self.call_ids.len());
        let id = Some(wanted.to_owned())
            .filter(is_free)
            .or_else(|| renumbered().filter(is_free))
            .unwrap_or_else(|| format!("call_{}", uuid::Uuid::new_v4().simple()));
        self.call_ids.insert(id.clone());
        id
    }

    /// DSH lets the end of a block win over its deltas.
    fn replace_text(&mut self, whole: &str) {
        self.stop.flush();
        let text = self.stop.push(whole);
        match &mut self.open {
            Some(WholeBlock::Text { text: streamed }) => {
                self.bytes += text.len().saturating_sub(streamed.len());
                *streamed = text;
            }
            _ => self.write_text(&text),
        }
    }

    fn write_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if !matches!(self.open, Some(WholeBlock::Text { .. })) {
            self.close();
            self.start(
                "text",
                WholeBlock::Text {
                    text: String::new(),
                },
            );
        }
        self.append(text);
    }

    fn start(&mut self, block_type: &'static str, block: WholeBlock) {
        self.waiting.push(Chunk::BlockStart {
            index: self.closed.len(),
            block_type,
        });
        self.open = Some(block);
    }

    fn append(&mut self, delta: &str) {
        let Some(open) = &mut self.open else { return };
        let (WholeBlock::Text { text }
        | WholeBlock::Reasoning { text }
        | WholeBlock::ToolCall {
            arguments: text, ..
        }) = open;
        text.push_str(delta);
        self.bytes += delta.len();
        // A delta at the end of the queue belongs to the open block, or a `block-start` would follow it.
        if let Some(
            Chunk::TextDelta { text, .. }
            | Chunk::ReasoningDelta { text, .. }
            | Chunk::ToolCallDelta {
                arguments_delta: text,
                ..
            },
        ) = self.waiting.last_mut()
        {
            return text.push_str(delta);
        }
        let index = self.closed.len();
        let text = delta.to_owned();
        self.waiting.push(match open {
            WholeBlock::Text { .. } => Chunk::TextDelta { index, text },
            WholeBlock::Reasoning { .. } => Chunk::ReasoningDelta { index, text },
            WholeBlock::ToolCall { id, name, .. } => Chunk::ToolCallDelta {
                index,
                id: id.clone(),
                name: name.clone(),
                arguments_delta: text,
            },
        });
    }

    fn end_block(&mut self) {
        let held = self.stop.flush();
        self.write_text(&held);
        self.close();
    }

    fn close(&mut self) {
        let Some(block) = self.open.take() else {
            return;
        };
        self.waiting.push(Chunk::BlockEnd {
            index: self.closed.len(),
            block: block.clone(),
        });
        self.closed.push(block.into());
    }
}

#[cfg(test)]
mod tests;
