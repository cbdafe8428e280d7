//! A history in which turns alternate and each call is followed by its result.
//!
//! It is fitted in rounds: an answer, and the user's messages up to the next answer. No round depends on a later one.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Takes, Tools,
    content::{Content, call_as_text},
    ids::CallIds,
    recovery::LeftOut,
};
use crate::dsh::{Block, Message, Role, ToolResult};

const OPENING: &str = "[The conversation starts here.]";
const CONTINUE: &str = "[Continue.]";
const NO_RESULT: &str = "[This call has no result. It may not have run.]";
const FROM_ANSWER: &str = "[The answer above also held this:]";

pub struct History<'a> {
    pub messages: Vec<Arc<Message>>,
    pub ids: CallIds,
    takes: &'a Takes,
    tools: &'a Tools,
    left_out: LeftOut,
}

/// A call that waits for its result.
struct OpenCall<'a> {
    host_id: &'a str,
    id: String,
}

/// Where a block is in a reply: the index of its message, and its own in that.
type Place = (usize, usize);

impl<'a> History<'a> {
    pub fn new(takes: &'a Takes, tools: &'a Tools, left_out: LeftOut) -> Self {
        Self {
            messages: Vec::new(),
            ids: CallIds::default(),
            takes,
            tools,
            left_out,
        }
    }

    /// Adds the messages of `source` from `start`, where a round begins.
    pub fn extend(&mut self, source: &[Arc<Message>], start: usize) {
        let mut at = start;
        for round in source[start..].chunk_by(|_, next| next.role == Role::User) {
            self.add_round(round, at);
            at += round.len();
        }
    }

    fn add_round(&mut self, round: &[Arc<Message>], at: usize) {
        let answer = round.first().filter(|first| first.role == Role::Assistant);
        let answers = usize::from(answer.is_some());
        let calls = answer.map_or_default(|answer| self.add_answer(answer, at));
        let reply = &round[answers..];
        let placed = self.add_results(&calls, reply, at + answers);
        if let Some(answer) = answer {
            self.add_strays(answer, at);
        }
        for (index, message) in reply.iter().enumerate() {
            let is_placed = |block: usize| placed.contains(&(index, block));
            self.add_words(message, at + answers + index, is_placed);
        }
        let last_role = self.messages.last().map(|last| last.role);
        if last_role != Some(Role::User) {
            self.say(vec![Block::Text(CONTINUE.into())]);
        }
    }

    fn add_answer<'m>(&mut self, answer: &'m Arc<Message>, at: usize) -> Vec<OpenCall<'m>> {
        let keeps_calls = at >= self.left_out.calls;
        // A signature holds only for the blocks that it came with.
        let is_foreign = !answer.replay.is_null() && answer.account != self.takes.account;
        let keeps_reasoning = at >= self.left_out.reasoning && keeps_calls && !is_foreign;
        let mut calls = Vec::new();
        let mut blocks = Vec::new();
        for block in &answer.blocks {
            match block {
                Block::Text(_) => blocks.push(Cow::Borrowed(block)),
                Block::Reasoning(_) if keeps_reasoning => blocks.push(Cow::Borrowed(block)),
                Block::ToolCall(call) if keeps_calls => {
                    let id = self.ids.assign(&call.id, self.takes.api);
                    blocks.push(match self.tools.call_for_model(call, &id) {
                        Cow::Borrowed(_) => Cow::Borrowed(block),
                        Cow::Owned(call) => Cow::Owned(Block::ToolCall(call)),
                    });
                    let host_id = &call.id;
                    calls.push(OpenCall { host_id, id });
                }
                Block::ToolCall(call) => blocks.push(Cow::Owned(call_as_text(call))),
                Block::Reasoning(_) | Block::Image(_) | Block::ToolResult(_) => {}
            }
        }
        let is_silent = |block: &Block| block.is_blank() || matches!(block, Block::Reasoning(_));
        if blocks.iter().all(|block| is_silent(block)) {
            return calls;
        }
        if self.messages.is_empty() {
            self.say(vec![Block::Text(OPENING.into())]);
        }
        let is_same = blocks.len() == answer.blocks.len()
            && blocks.iter().all(|block| matches!(block, Cow::Borrowed(_)))
            && (keeps_reasoning || answer.replay.is_null());
        if is_same {
            self.messages.push(answer.clone());
            return calls;
        }
        let mut fitted = answer.with_blocks(blocks.into_iter().map(Cow::into_owned).collect());
        if !keeps_reasoning {
            fitted.replay = Value::Null;
        }
        self.messages.push(Arc::new(fitted));
        calls
    }

    /// Adds one result for each call, and returns where they were. Calls with the same id take its results in turn.
    fn add_results(
        &mut self,
        calls: &[OpenCall],
        reply: &[Arc<Message>],
        at: usize,
    ) -> HashSet<Place> {
        let mut results = results_by_id(reply);
        let mut placed = HashSet::new();
        for call in calls {
            let found = results.get_mut(call.host_id).and_then(VecDeque::pop_front);
            let Some(((index, block), result)) = found else {
                self.say(vec![Block::ToolResult(ToolResult {
                    call_id: call.id.clone(),
                    content: vec![Block::Text(NO_RESULT.into())],
                    is_error: true,
                })]);
                continue;
            };
            placed.insert((index, block));
            let message = &reply[index];
            let fitted = match self.content(at + index).result(result, &call.id) {
                Cow::Borrowed(_) if message.blocks.len() == 1 => message.clone(),
                result => {
                    let block = Block::ToolResult(result.into_owned());
                    Arc::new(message.with_blocks(vec![block]))
                }
            };
            self.messages.push(fitted);
        }
        placed
    }

    /// No API takes an image or a result in an answer, so they follow it.
    fn add_strays(&mut self, answer: &Message, at: usize) {
        let is_stray = |block: &&Block| matches!(block, Block::Image(_) | Block::ToolResult(_));
        let mut strays: Vec<_> = answer.blocks.iter().filter(is_stray).cloned().collect();
        if !strays.is_empty() {
            strays.insert(0, Block::Text(FROM_ANSWER.into()));
            self.say(self.content(at).plain(&strays).into_owned());
        }
    }

    /// Adds what is left of one of the user's messages once its results are in their places.
    fn add_words(&mut self, message: &Arc<Message>, at: usize, is_placed: impl Fn(usize) -> bool) {
        let blocks = message.blocks.iter().enumerate();
        let left: Vec<_> = blocks.filter(|(index, _)| !is_placed(*index)).collect();
        if left.is_empty() {
            return;
        }
        let content = self.content(at);
        let blocks = if left.len() == message.blocks.len() {
            content.plain(&message.blocks)
        } else {
            let left: Vec<_> = left.into_iter().map(|(_, block)| block.clone()).collect();
            content.plain(&left).into_owned().into()
        };
        self.messages.push(match blocks {
            Cow::Borrowed(_) => message.clone(),
            Cow::Owned(blocks) => Arc::new(message.with_blocks(blocks)),
        });
    }

    fn content(&self, at: usize) -> Content {
        Content {
            api: self.takes.api,
            images: at >= self.left_out.images,
        }
    }

    fn say(&mut self, blocks: Vec<Block>) {
        let mut message = Message::new(Role::User, blocks);
        message.is_injected = true;
        self.messages.push(Arc::new(message));
    }
}

fn results_by_id(reply: &[Arc<Message>]) -> HashMap<&str, VecDeque<(Place, &ToolResult)>> {
    let mut results = HashMap::<_, VecDeque<_>>::new();
    for (index, message) in reply.iter().enumerate() {
        for (position, block) in message.blocks.iter().enumerate() {
            if let Block::ToolResult(result) = block {
                let same_id = results.entry(result.call_id.as_str()).or_default();
                same_id.push_back(((index, position), result));
            }
        }
    }
    results
}
