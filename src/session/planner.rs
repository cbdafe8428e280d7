//! Decides whether a warm session can go on with a request, or has to be rebuilt. Pure.

use std::sync::Arc;

use serde::Serialize;

use crate::{
    dsh::{Block, Message, Options, Request, Role},
    routing::TargetId,
};

/// Why a step did not continue a warm session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    /// The conversation has just begun.
    New,
    /// A title, a summary or another one-shot request.
    Side,
    /// There is history that this daemon has not seen: a resume, a fork or a restart.
    Resumed,
    Aborted,
    /// The last step failed or was cut short.
    Failed,
    /// The CLI could not keep its session after the last answer, or never does.
    Stateless,
    Evicted,
    Expired,
    ModelChanged,
    EffortChanged,
    /// The output limit, the temperature or the working directory, if the CLI takes it.
    SettingsChanged,
    /// The backend's section of the config was edited.
    ConfigChanged,
    SystemChanged,
    ToolsChanged,
    /// Earlier messages differ: DSH pruned, compacted or edited them.
    HistoryChanged,
    /// The same step again, or an earlier one.
    Retried,
    /// The new messages are not simply the awaited results and the user's words.
    UnexpectedTail,
    /// The CLI would cut or reword one of the new messages, or holds a call id that its API would refuse.
    Inexact,
    /// The CLI or its session has gone.
    Lost,
}

impl Reason {
    /// Whether a later request may be like the earlier ones again.
    pub fn may_change_back(self) -> bool {
        matches!(
            self,
            Self::ModelChanged | Self::EffortChanged | Self::SystemChanged | Self::ToolsChanged
        )
    }
}

/// What a request runs on, once `default`, aliases and a missing effort have been resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub target: TargetId,
    pub effort: Option<String>,
}

/// All that a session's model has seen: a fitted request, and its own answer to it with the calls as the CLI has them.
pub struct Seen {
    pub choice: Choice,
    pub request: Arc<Request>,
    /// `None` if the session was halted.
    pub answer: Option<Message>,
}

impl Seen {
    /// Whether its last answer is whole, and waits for nothing.
    pub fn is_complete(&self) -> bool {
        self.answer.is_some() && !self.is_parked()
    }

    pub fn is_parked(&self) -> bool {
        self.answer
            .as_ref()
            .is_some_and(|answer| answer.calls().next().is_some())
    }
}

/// The messages with which the session can continue, or why it cannot.
///
/// Content is compared, never ids or counts. Messages that the server held from the last step compare by address.
pub fn plan<'a>(
    seen: &Seen,
    choice: &Choice,
    request: &'a Request,
) -> Result<&'a [Arc<Message>], Reason> {
    let added = added(seen, choice, request)?;
    let Some(ours) = &seen.answer else {
        let mut blocks = added.iter().flat_map(|message| &message.blocks);
        let has_tools =
            blocks.any(|block| matches!(block, Block::ToolCall(_) | Block::ToolResult(_)));
        return if has_tools {
            Err(Reason::UnexpectedTail)
        } else {
            Ok(added)
        };
    };
    let tail = after_answer(ours, added)?;
    let mut blocks = tail.iter().flat_map(|message| &message.blocks);
    let answers_calls = ours.calls().all(|call| matches!(blocks.next(), Some(Block::ToolResult(result)) if result.call_id == call.id));
    let rest_is_plain = blocks.all(|block| matches!(block, Block::Text(_) | Block::Image(_)));
    let from_user = tail.iter().all(|message| message.role == Role::User);
    if answers_calls && rest_is_plain && from_user {
        Ok(tail)
    } else {
        Err(Reason::UnexpectedTail)
    }
}

/// All that a shelved session has missed, whole rounds included.
pub fn catch_up<'a>(
    seen: &Seen,
    choice: &Choice,
    request: &'a Request,
) -> Result<&'a [Arc<Message>], Reason> {
    let ours = seen.answer.as_ref().ok_or(Reason::Aborted)?;
    after_answer(ours, added(seen, choice, request)?)
}

/// The messages after those of the session's last request, if nothing else has changed.
fn added<'a>(
    seen: &Seen,
    choice: &Choice,
    request: &'a Request,
) -> Result<&'a [Arc<Message>], Reason> {
    let old = &seen.request.options;
    let new = &request.options;
    let settings =
        |options: &Options| (options.max_tokens, options.temperature, options.cwd.clone());
    let same_tools =
        Arc::ptr_eq(&seen.request.tools, &request.tools) || seen.request.tools == request.tools;
    let changes = [
        (seen.choice.target != choice.target, Reason::ModelChanged),
        (seen.choice.effort != choice.effort, Reason::EffortChanged),
        (settings(old) != settings(new), Reason::SettingsChanged),
        (seen.request.system != request.system, Reason::SystemChanged),
        (!same_tools, Reason::ToolsChanged),
    ];
    if let Some((_, reason)) = changes.into_iter().find(|(changed, _)| *changed) {
        return Err(reason);
    }

    let mut pairs = seen.request.messages.iter().zip(&request.messages);
    if pairs.any(|(known, given)| known != given) {
        return Err(Reason::HistoryChanged);
    }
    request
        .messages
        .get(seen.request.messages.len()..)
        .ok_or(Reason::Retried)
}

fn after_answer<'a>(
    ours: &Message,
    added: &'a [Arc<Message>],
) -> Result<&'a [Arc<Message>], Reason> {
    if let Some(answer) = added.first()
        && **answer != *ours
    {
        let only_ids_differ = same_but_for_ids(&answer.blocks, &ours.blocks);
        return Err(if only_ids_differ {
            Reason::Inexact
        } else {
            Reason::HistoryChanged
        });
    }
    added
        .get(1..)
        .filter(|tail| !tail.is_empty())
        .ok_or(Reason::Retried)
}

fn same_but_for_ids(ours: &[Block], theirs: &[Block]) -> bool {
    let is_same = |pair: (&Block, &Block)| match pair {
        (Block::ToolCall(ours), Block::ToolCall(theirs)) => {
            ours.name == theirs.name && ours.arguments == theirs.arguments
        }
        (ours, theirs) => ours == theirs,
    };
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_same)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::request;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Change {
        /// Results for the open calls, else a new prompt.
        Advance,
        Steer,
        Prune,
        Compact,
        System,
        Tools,
        Model,
        Effort,
        Retry,
        AbortMidStream,
        ReorderResults,
        /// A fork or a resume: the same content under other ids.
        Reload,
    }
    use Change::*;
    const ALL: [Change; 12] = [
        Advance,
        Steer,
        Prune,
        Compact,
        System,
        Tools,
        Model,
        Effort,
        Retry,
        AbortMidStream,
        ReorderResults,
        Reload,
    ];

    /// DSH's side of a conversation, as the JSON of its next request.
    struct Host(Value);

    impl Host {
        fn new() -> Self {
            Self(json!({"system": "s", "messages": [{"role": "user", "content": "start"}]}))
        }

        fn messages(&mut self) -> &mut Vec<Value> {
            self.0["messages"].as_array_mut().unwrap()
        }

        /// Records an answer with `calls` tool calls, and returns what its session has then seen.
        fn answer(&mut self, calls: usize) -> Seen {
            let request = Arc::new(request(self.0.clone()));
            let at = self.messages().len();
            let calls = (0..calls)
                .map(|n| json!({"type": "tool-call", "id": format!("{at}.{n}"), "name": "read", "arguments": "{}"}));
            let content: Vec<_> = [json!({"type": "text", "text": "answer"})]
                .into_iter()
                .chain(calls)
                .collect();
            let answer = json!({"role": "assistant", "content": content});
            self.messages().push(answer.clone());
            Seen {
                choice: choice(&request),
                request,
                answer: Some(answer.into()),
            }
        }

        fn apply(&mut self, change: Change, serial: usize) {
            let user = json!({"role": "user", "content": format!("text {serial}")});
            let answer = self.messages().len() - 1;
            let calls = self.messages()[answer]["content"].as_array().unwrap()[1..].to_vec();
            let results = calls
                .iter()
                .map(|call| json!({"id": "kept", "role": "tool", "toolCallId": call["id"], "content": "long result"}));
            self.messages()
                .extend(results.chain(calls.is_empty().then(|| user.clone())));
            match change {
                Advance => {}
                Steer => self.messages().push(user),
                Prune => self
                    .messages()
                    .iter_mut()
                    .filter(|message| message["role"] == "tool")
                    .take(1)
                    .for_each(|result| result["content"] = "cut".into()),
                Compact => drop(self.messages().splice(..answer, [user])),
                System => self.0["system"] = serial.to_string().into(),
                Tools => {
                    self.0["tools"] = json!([{"name": "read", "description": serial.to_string()}])
                }
                Model => self.0["model"] = serial.to_string().into(),
                Effort => self.0["reasoningEffort"] = serial.to_string().into(),
                Retry => self.messages().truncate(answer),
                AbortMidStream => drop(self.messages().splice(
                    answer..,
                    [json!({"role": "assistant", "content": "ans"}), user],
                )),
                ReorderResults => self.messages()[answer + 1..].reverse(),
                Reload => self
                    .messages()
                    .iter_mut()
                    .for_each(|message| message["id"] = serial.to_string().into()),
            }
        }
    }

    fn choice(request: &Request) -> Choice {
        let target = TargetId {
            account: crate::driver::AccountId::new("a"),
            model: request.options.model.clone(),
        };
        Choice {
            target,
            effort: request.options.reasoning_effort.clone(),
        }
    }

    /// What a model sees, given the request that set its session up and the messages that it was fed.
    fn view<'a>(setup: &Request, messages: impl IntoIterator<Item = &'a Message>) -> String {
        let messages: Vec<_> = messages
            .into_iter()
            .map(|message| (message.role, &message.blocks))
            .collect();
        format!(
            "{:?}",
            (
                &setup.options.model,
                &setup.options.reasoning_effort,
                &setup.system,
                &setup.tools,
                messages
            )
        )
    }

    #[test]
    fn each_change_has_its_plan() {
        let expected = [
            Ok(2),
            Ok(3),
            Err(Reason::HistoryChanged),
            Err(Reason::HistoryChanged),
            Err(Reason::SystemChanged),
            Err(Reason::ToolsChanged),
            Err(Reason::ModelChanged),
            Err(Reason::EffortChanged),
            Err(Reason::Retried),
            Err(Reason::HistoryChanged),
            Err(Reason::UnexpectedTail),
            Ok(2),
        ];
        for (change, expected) in ALL.into_iter().zip(expected) {
            let mut host = Host::new();
            host.answer(1);
            host.apply(Advance, 0);
            let seen = host.answer(2);
            host.apply(change, 1);
            let next = request(host.0);
            assert_eq!(
                plan(&seen, &choice(&next), &next).map(<[_]>::len),
                expected,
                "{change:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_warm_path_shows_what_a_rebuild_would(steps in prop::collection::vec((0..3usize, prop::sample::select(&ALL[..])), 1..12)) {
            let mut host = Host::new();
            let mut setup = request(host.0.clone());
            let mut fed = setup.messages.clone();
            for (serial, (calls, change)) in steps.into_iter().enumerate() {
                let seen = host.answer(calls);
                fed.push(Arc::new(Message::new(Role::Assistant, seen.answer.as_ref().unwrap().blocks.clone())));
                host.apply(change, serial);
                let next = request(host.0.clone());
                match plan(&seen, &choice(&next), &next) {
                    Ok(tail) => fed.extend_from_slice(tail),
                    Err(_) => {
                        prop_assert!(![Advance, Steer, Reload].contains(&change), "a needless rebuild");
                        (setup, fed) = (next.clone(), next.messages.clone());
                    }
                }
                prop_assert_eq!(view(&setup, fed.iter().map(Arc::as_ref)), view(&next, next.messages.iter().map(Arc::as_ref)));
            }
        }
    }
}
