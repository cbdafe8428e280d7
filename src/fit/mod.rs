//! Puts a request in the form that its target takes. Pure, and the same at every step, so that prefixes stay stable.
//!
//! A driver may assume of a fitted request:
//! - Call ids are unique, and the target takes them.
//! - The first and the last message are the user's, and no two answers are adjacent.
//! - An answer holds only text, reasoning and calls, and among them a call or text that is not blank. Its other blank
//!   text stays in place, since a `replayState` counts blocks by position.
//! - One message for each call follows the answer, in the calls' order, with only that call's result. The user's other
//!   messages hold only text and images.
//! - Where the API refuses them, the user's side has no blank text, and no error result is empty or holds an image.
//! - Schemas, descriptions and past arguments are ready to send. Tool names still need their alias.

mod alias;
mod arguments;
mod content;
pub mod fence;
mod history;
mod ids;
pub mod images;
pub mod ladder;
#[cfg(test)]
mod properties;
pub mod recovery;
mod schema;
mod takes;
mod tools;
pub mod transcript;

use std::sync::Arc;

pub use self::{
    alias::NameRules,
    arguments::ArgumentMap,
    takes::{Api, Takes},
    tools::Tools,
};
use self::{history::History, ids::CallIds, recovery::LeftOut};
use crate::dsh::{Options, Request, Role};

/// A request as its target takes it, with what the next step needs to fit only what is new.
pub struct Fitted {
    pub request: Arc<Request>,
    pub tools: Arc<Tools>,
    pub takes: Takes,
    source: Arc<Request>,
    left_out: LeftOut,
    ids: CallIds,
}

/// `earlier` is the conversation's last fitted request. It saves work, and never changes the result.
pub fn fit(
    source: &Arc<Request>,
    takes: Takes,
    left_out: LeftOut,
    earlier: Option<Fitted>,
) -> Fitted {
    let earlier = earlier.filter(|earlier| earlier.has_tools_for(source, &takes, left_out));
    let tools = match &earlier {
        Some(earlier) => earlier.tools.clone(),
        None => Arc::new(Tools::fit(&source.tools, &takes, left_out.schemas)),
    };
    let mut history = History::new(&takes, &tools, left_out);
    let mut done = 0;
    if let Some(earlier) = earlier.filter(|earlier| earlier.leads_to(source)) {
        done = earlier.source.messages.len();
        history.messages = earlier.request.messages.clone();
        history.ids = earlier.ids;
    }
    history.extend(&source.messages, done);
    let History { messages, ids, .. } = history;
    let request = Request {
        options: options(&source.options, &takes),
        system: source.system.clone(),
        tools: tools.offered.clone(),
        messages,
    };
    Fitted {
        request: Arc::new(request),
        tools,
        source: source.clone(),
        takes,
        left_out,
        ids,
    }
}

impl Fitted {
    fn has_tools_for(&self, next: &Request, takes: &Takes, left_out: LeftOut) -> bool {
        let tools = &self.source.tools;
        self.takes == *takes
            && self.left_out == left_out
            && (Arc::ptr_eq(tools, &next.tools) || *tools == next.tools)
    }

    /// Whether `next` has the very same messages, and then an answer.
    fn leads_to(&self, next: &Request) -> bool {
        let known = &self.source.messages;
        let first_new = next.messages.get(known.len());
        let mut pairs = known.iter().zip(&next.messages);
        first_new.is_some_and(|message| message.role == Role::Assistant)
            && pairs.all(|(known, given)| Arc::ptr_eq(known, given))
    }
}

/// Leaves out the options that the target ignores, so that a change of one of those costs no rebuild.
fn options(source: &Options, takes: &Takes) -> Options {
    let mut options = source.clone();
    options.temperature.take_if(|_| !takes.temperature);
    options.max_tokens.take_if(|_| !takes.max_tokens);
    options.cwd.take_if(|_| !takes.cwd);
    options
}
