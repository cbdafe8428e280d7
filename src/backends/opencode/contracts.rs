//! Each of our types, with its place in the OpenAPI document that the server gives out.

use std::collections::BTreeMap;

use super::{models::Entry, v1, v2};
use crate::{json::Ignored, protocols::drift::Contract};

/// The document of version 2 has the names of its events, but not their fields.
const EVENTS_OF_2: [&str; 17] = [
    "inbox.enqueued",
    "step.started",
    "step.ended",
    "step.failed",
    "text.started",
    "text.delta",
    "text.ended",
    "reasoning.started",
    "reasoning.delta",
    "reasoning.ended",
    "tool.input.started",
    "tool.input.ended",
    "tool.called",
    "retry.scheduled",
    "execution.succeeded",
    "execution.failed",
    "execution.interrupted",
];

pub fn all() -> Vec<Contract> {
    let mut all = version_1();
    all.extend(version_2());
    all.push(Contract::reads::<Entry>("opencode1 type Model").or("opencode2 type Model.Info"));
    all
}

fn version_1() -> Vec<Contract> {
    use v1::{events::*, requests::*};
    vec![
        Contract::reads::<Config>("opencode1 reply GET /config"),
        Contract::reads::<Providers<BTreeMap<String, Ignored>>>(
            "opencode1 reply GET /config/providers",
        ),
        Contract::reads::<Ignored>("opencode1 reply POST /instance/dispose"),
        Contract::sends::<NewSession>("opencode1 request POST /session"),
        Contract::reads::<Session>("opencode1 reply POST /session"),
        Contract::sends::<Silent>("opencode1 request POST /session/{sessionID}/message"),
        Contract::reads::<UserMessage>("opencode1 type UserMessage"),
        Contract::sends::<Prompt>("opencode1 request POST /session/{sessionID}/prompt_async"),
        Contract::reads::<Ignored>("opencode1 reply POST /session/{sessionID}/abort"),
        Contract::reads::<Ignored>("opencode1 reply DELETE /session/{sessionID}"),
        Contract::reads::<MessageUpdated>("opencode1 event message.updated"),
        Contract::reads::<PartDelta>("opencode1 event message.part.delta"),
        Contract::reads::<PartUpdated>("opencode1 event message.part.updated"),
        Contract::reads::<Failed>("opencode1 event session.error"),
        Contract::reads::<StatusChanged>("opencode1 event session.status"),
        Contract::reads::<Ignored>(&format!("opencode1 event {IDLE}")),
    ]
}

fn version_2() -> Vec<Contract> {
    use v2::{import::Turn, requests::*};
    let mut all = vec![
        Contract::reads::<Data<Vec<Plugin>>>("opencode2 reply GET /api/plugin"),
        Contract::reads::<Data<Vec<Ignored>>>("opencode2 reply GET /api/model"),
        Contract::reads::<Data<DefaultModel>>("opencode2 reply GET /api/model/default"),
        Contract::reads::<Data<Option<v2::plan::Limits>>>(
            "opencode2 reply GET /api/experimental/usage/limits",
        ),
        Contract::reads::<Vec<ConfigSource>>("opencode2 reply GET /api/config"),
        Contract::sends::<NewSession>("opencode2 request POST /api/session"),
        Contract::sends::<Import>("opencode2 request POST /api/experimental/session/import"),
        Contract::sends::<Turn>("opencode2 type Session.Message.Info"),
        Contract::reads::<Data<Imported>>("opencode2 reply POST /api/experimental/session/import"),
        Contract::sends::<Prompt>("opencode2 request POST /api/session/{sessionID}/prompt"),
        Contract::reads::<Ignored>("opencode2 reply POST /api/session/{sessionID}/interrupt"),
        Contract::reads::<Ignored>("opencode2 reply DELETE /api/session/{sessionID}"),
    ];
    let event = |name| Contract::reads::<Ignored>(&format!("opencode2 event session.{name}"));
    all.extend(EVENTS_OF_2.map(event));
    all
}
