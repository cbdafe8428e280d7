//! An answer on its way from a driver to its reader.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

use crate::{
    dsh::{
        Assembler, Block, Chunk, Completion, Event, Failure, FinishReason, MAX_ANSWER_BYTES,
        Message, Request, Usage,
    },
    fit::{ArgumentMap, Fitted, Tools},
};

/// How a model response ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Complete, and the session can be resumed.
    Warm,
    /// Complete, and the session is of no further use.
    Spent,
    /// The model ran into its output limit.
    MaxTokens,
}

/// A step's outcome, and what DSH then has in its history.
pub struct Finished {
    pub reason: FinishReason,
    pub answer: Message,
    pub usage: Usage,
}

/// A slow reader does not slow the driver, which may share its process with others. It gets fewer, longer deltas, and
/// what waits is bounded by the size limit of an answer.
pub struct Sink {
    state: Mutex<State>,
    readable: Notify,
    cut: Notify,
}

struct State {
    assembler: Assembler,
    active: Instant,
    tools: Arc<Tools>,
    /// The arguments of the open call, if they have to be mapped back. That takes all of them.
    held: Option<(ArgumentMap, String)>,
    /// The ids of the calls as the CLI has them. The assembler may have given DSH others.
    cli_ids: Vec<String>,
}

impl State {
    fn push(&mut self, event: Event) {
        match (&event, &mut self.held) {
            (Event::Arguments(delta), Some((_, held))) if held.len() <= MAX_ANSWER_BYTES => {
                return held.push_str(delta);
            }
            // These leave the call open.
            (Event::Usage(_) | Event::Replay(_) | Event::Text("") | Event::Reasoning(""), _) => {}
            _ => self.release_arguments(),
        }
        if let Event::Call { id, name } = event
            && !self.assembler.is_cut()
        {
            self.cli_ids.push(id.into());
            let map = self.tools.argument_map(name);
            self.held = map.map(|map| (map.clone(), String::new()));
        }
        self.assembler.push(event);
    }

    fn release_arguments(&mut self) {
        if let Some((map, held)) = self.held.take() {
            self.assembler.push(Event::Arguments(&map.to_host(&held)));
        }
    }
}

impl Sink {
    pub fn new(request: Arc<Request>) -> Arc<Self> {
        let state = State {
            assembler: Assembler::new(request),
            active: Instant::now(),
            tools: Arc::default(),
            held: None,
            cli_ids: Vec::new(),
        };
        Arc::new(Self {
            state: Mutex::new(state),
            readable: Notify::new(),
            cut: Notify::new(),
        })
    }

    /// Says how the request was fitted, and what to store about anything that was left out.
    pub fn prepare(&self, fitted: &Fitted, left_out: Option<Value>) {
        let mut state = self.state.lock();
        state.tools = fitted.tools.clone();
        state.assembler.account = fitted.takes.account.clone();
        state.assembler.left_out = left_out;
    }

    pub(super) fn push(&self, event: Event) {
        let mut state = self.state.lock();
        state.active = Instant::now();
        state.push(event);
        self.readable.notify_one();
        if state.assembler.is_cut() {
            self.cut.notify_one();
        }
    }

    pub(super) fn alive(&self) {
        self.state.lock().active = Instant::now();
    }

    /// See [`Assembler::finish`].
    pub fn finish(&self, outcome: Result<Ending, Failure>) -> Finished {
        let outcome = outcome.map(|ending| match ending {
            Ending::Warm | Ending::Spent => Completion::Whole,
            Ending::MaxTokens => Completion::MaxTokens,
        });
        let mut state = self.state.lock();
        state.release_arguments();
        let (reason, answer) = state.assembler.finish(outcome);
        self.readable.notify_one();
        Finished {
            reason,
            answer,
            usage: state.assembler.usage(),
        }
    }

    /// DSH's record of the answer, with the calls as the CLI has them.
    pub fn as_the_cli_has_it(&self, mut answer: Message) -> Message {
        let state = self.state.lock();
        let calls = answer.blocks.iter_mut().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        });
        for (call, id) in calls.zip(&state.cli_ids) {
            *call = state.tools.call_for_model(call, id).into_owned();
        }
        answer
    }

    /// Waits until [`Self::take`] has something.
    pub async fn readable(&self) {
        while !self.state.lock().assembler.has_chunks() {
            self.readable.notified().await;
        }
    }

    /// The waiting chunks. The stream is over once the last is a `finish`.
    pub fn take(&self) -> Vec<Chunk> {
        self.state.lock().assembler.take()
    }

    pub fn is_cut(&self) -> bool {
        self.state.lock().assembler.is_cut()
    }

    /// Waits until the assembler wants no more: see [`Assembler::is_cut`].
    pub async fn cut(&self) {
        self.cut.notified().await;
    }

    /// Waits until the driver has shown no progress for `limit`.
    pub async fn stalled(&self, limit: Duration) {
        let mut deadline = Instant::now() + limit;
        while Instant::now() < deadline {
            tokio::time::sleep_until(deadline).await;
            deadline = self.state.lock().active + limit;
        }
    }
}
