//! Each of our types, with its place in what `codex app-server generate-json-schema` writes.

use schemars::JsonSchema;

use super::{
    frames::*,
    items::{CallResult, InputItem},
    plan,
    requests::*,
};
use crate::protocols::{drift::Contract, json_rpc::Request};

fn request<R: Request<Reply: JsonSchema> + JsonSchema>() -> [Contract; 2] {
    [
        Contract::sends::<R>(&format!("codex request {}", R::METHOD)),
        Contract::reads::<R::Reply>(&format!("codex reply {}", R::METHOD)),
    ]
}

/// Each is also read for its thread.
fn notice<T: JsonSchema>(method: &str) -> [Contract; 2] {
    let place = format!("codex notice {method}");
    [
        Contract::reads::<T>(&place),
        Contract::reads::<OfThread>(&place),
    ]
}

fn item<T: JsonSchema>(kind: &str) -> Contract {
    Contract::reads::<T>(&format!("codex item {kind}"))
}

pub fn all() -> Vec<Contract> {
    let pairs = [
        request::<Initialize>(),
        request::<ReadConfig>(),
        request::<GetAuthStatus>(),
        request::<ListModels>(),
        request::<plan::ReadLimits>(),
        request::<StartThread>(),
        request::<OnThread<InjectItems>>(),
        request::<OnThread<StartTurn>>(),
        request::<OnThread<Interrupt>>(),
        request::<OnThread<Unsubscribe>>(),
        notice::<WithItem<Typed<Started>>>("item/started"),
        notice::<TextDelta>("item/agentMessage/delta"),
        notice::<ReasoningDelta>("item/reasoning/summaryTextDelta"),
        notice::<TextDelta>("item/reasoning/textDelta"),
        notice::<OfCall>(TOOL_CALL),
        notice::<Rerouted>("model/rerouted"),
        notice::<Warning>("warning"),
        notice::<ErrorNotice>("error"),
        notice::<WithTurn>("turn/completed"),
    ];
    let others = [
        Contract::reads::<plan::Updated>(&format!("codex notice {}", plan::UPDATED)),
        Contract::reads::<OfThread>("codex notice turn/started"),
        Contract::reads::<WithItem<Typed<String>>>(
            "codex type RawResponseItemCompletedNotification",
        ),
        Contract::reads::<ResponseCompleted>("codex type RawResponseCompletedNotification"),
        Contract::sends::<CallResult>("codex type DynamicToolCallResponse"),
        Contract::sends::<InputItem>("codex type ResponseItem"),
        item::<WithTools>("additional_tools"),
        item::<MessageItem>("message"),
        item::<Reasoning>("reasoning"),
        item::<CallItem>("function_call"),
        item::<CustomCallItem>("custom_tool_call"),
        item::<OutputItem>("function_call_output"),
    ];
    pairs.into_iter().flatten().chain(others).collect()
}
