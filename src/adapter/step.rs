//! What a driver is given for one model request, and where its events go.

use std::{borrow::Cow, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::{
    seam::{Assembler, Chunk, Event, Failure, FinishReason, Message, Model, Request, Usage},
    tools::NameRules,
};

pub struct Step {
    pub request: Arc<Request>,
    /// The catalog's entry. Its `id` is the CLI's, which differs from the request's if that is an alias.
    pub model: Model,
    pub names: NameRules,
    pub sink: Arc<Sink>,
}

impl Step {
    /// Reports what the model did. Tool names are the ones that the model saw. Never waits for DSH.
    pub fn emit(&self, event: Event) {
        self.sink.push(match event {
            Event::Call { id, name } => Event::Call {
                id,
                name: self.names.original(name, &self.request.tools),
            },
            other => other,
        });
    }

    /// Reports a call that arrived whole.
    pub fn emit_call(&self, id: &str, name: &str, arguments: &str) {
        [
            Event::Call { id, name },
            Event::Arguments(arguments),
            Event::EndBlock,
        ]
        .into_iter()
        .for_each(|event| self.emit(event));
    }

    /// Tells the stall clock that the CLI is making progress, though the model has said nothing new.
    pub fn alive(&self) {
        self.sink.state.lock().active = Instant::now();
    }

    /// The name under which the model knows a host tool.
    pub fn alias<'a>(&self, host_name: &'a str) -> Cow<'a, str> {
        self.names.alias(host_name)
    }

    /// Whether a name that the model called was on offer.
    pub fn offers(&self, called: &str) -> bool {
        self.request
            .tools
            .iter()
            .any(|tool| self.alias(&tool.name) == called)
    }

    /// A title gets the least reasoning that the model has.
    pub fn effort(&self) -> Option<&str> {
        let least = self
            .model
            .efforts
            .first()
            .filter(|_| self.request.is_title());
        least
            .or(self.request.options.reasoning_effort.as_ref())
            .map(String::as_str)
    }

    /// A title gets no limit: reasoning would count against its 64 tokens, and DSH discards a title that was cut.
    pub fn max_tokens(&self) -> Option<u64> {
        self.request
            .options
            .max_tokens
            .filter(|_| !self.request.is_title())
    }
}

/// An answer on its way from a driver to its reader.
///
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
}

impl Sink {
    pub fn new(request: Arc<Request>) -> Arc<Self> {
        let state = State {
            assembler: Assembler::new(request),
            active: Instant::now(),
        };
        Arc::new(Self {
            state: Mutex::new(state),
            readable: Notify::new(),
            cut: Notify::new(),
        })
    }

    fn push(&self, event: Event) {
        let mut state = self.state.lock();
        state.active = Instant::now();
        state.assembler.push(event);
        self.readable.notify_one();
        if state.assembler.is_cut() {
            self.cut.notify_one();
        }
    }

    /// See [`Assembler::finish`].
    pub fn finish(&self, outcome: Result<bool, Failure>) -> (FinishReason, Message, Usage) {
        let assembler = &mut self.state.lock().assembler;
        let (reason, answer) = assembler.finish(outcome);
        self.readable.notify_one();
        (reason, answer, assembler.usage())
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
