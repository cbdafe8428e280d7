//! What a driver is given for one model request, and where its events go.

use std::{borrow::Cow, sync::Arc};

use super::{model::Model, sink::Sink};
use crate::{
    config::Tier,
    dsh::{Event, Request},
    fit::NameRules,
};

pub struct Step {
    /// Fitted to the target: see [`crate::fit`] for what that guarantees.
    pub request: Arc<Request>,
    /// The catalog's entry. Its `id` is the CLI's, which differs from the request's if that is an alias.
    pub model: Model,
    pub names: NameRules,
    pub sink: Arc<Sink>,
}

impl Step {
    /// Reports what the model did. Call ids, tool names and arguments are as the CLI has them. Never waits for DSH.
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
        self.emit(Event::Call { id, name });
        self.emit(Event::Arguments(arguments));
        self.emit(Event::EndBlock);
    }

    /// Tells the stall clock that the CLI is making progress, though the model has said nothing new.
    pub fn alive(&self) {
        self.sink.alive();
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

    /// `None` leaves the choice to the user's CLI settings. A title gets the least reasoning that the model has.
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

    /// `chosen` is the section's. A title is never worth a faster one.
    pub fn tier(&self, chosen: Option<Tier>) -> Option<Tier> {
        self.request.is_title().then_some(Tier::Standard).or(chosen)
    }

    /// For a CLI that has to be told the effort of the user's own settings too.
    pub fn effort_in_force(&self) -> Option<&str> {
        self.effort().or(self.model.default_effort.as_deref())
    }

    /// The request's limit, as far as the model goes. A title gets none: reasoning would count against its 64 tokens, and DSH discards a title that was cut.
    pub fn max_tokens(&self) -> Option<u64> {
        let asked = self.request.options.max_tokens;
        let limit = asked.filter(|_| !self.request.is_title())?;
        Some(limit.min(self.model.max_output_tokens.unwrap_or(limit)))
    }
}
