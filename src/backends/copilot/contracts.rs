//! Each of our types, with its place in the schemas of `@github/copilot-sdk`. They leave out how a session is opened.

use schemars::JsonSchema;

use super::{frames::*, history::*, models::ListModels, plan::GetQuota, requests::*, storage};
use crate::{
    json::Ignored,
    protocols::{drift::Contract, json_rpc::Request},
};

fn sends<R: Request + JsonSchema>() -> Contract {
    Contract::sends::<R>(&format!("copilot request {}", R::METHOD))
}

fn reply<R: Request<Reply: JsonSchema>>() -> Contract {
    Contract::reads::<R::Reply>(&format!("copilot reply {}", R::METHOD))
}

fn event<T: JsonSchema>(kind: &str) -> Contract {
    Contract::reads::<T>(&format!("copilot event {kind}"))
}

fn row<T: JsonSchema>(kind: &str) -> Contract {
    Contract::sends::<T>(&format!("copilot event {kind}"))
}

pub fn all() -> Vec<Contract> {
    vec![
        reply::<Connect>(),
        sends::<ProvideStorage>(),
        reply::<ProvideStorage>(),
        Contract::reads::<storage::Access>("copilot request sessionFs.readFile"),
        Contract::sends::<storage::Content>("copilot reply sessionFs.readFile"),
        Contract::sends::<storage::Presence>("copilot reply sessionFs.exists"),
        Contract::sends::<storage::Status>("copilot reply sessionFs.stat"),
        reply::<ListModels>(),
        reply::<GetQuota>(),
        sends::<OnSession<SendMessages>>(),
        sends::<OnSession<Notify>>(),
        sends::<OnSession<GiveResult>>(),
        sends::<OnSession<Abort>>(),
        event::<Delta>("assistant.message_delta"),
        event::<Delta>("assistant.reasoning_delta"),
        event::<ArgumentsDelta>("assistant.tool_call_delta"),
        event::<Used>("assistant.usage"),
        event::<Said>("assistant.message"),
        event::<Ignored>("model.call_final_result"),
        event::<Call>("external_tool.requested"),
        event::<Outcome>("tool.execution_complete"),
        event::<Refusal>("model.call_failure"),
        event::<TurnError>("session.error"),
        event::<Ignored>("session.compaction_start"),
        event::<Ignored>("session.truncation"),
        event::<Ignored>("session.idle"),
        row::<StartRow>("session.start"),
        row::<UserRow>("user.message"),
        row::<AnswerRow>("assistant.message"),
        row::<ResultRow>("tool.execution_complete"),
    ]
}
