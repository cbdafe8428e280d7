//! What the app-server says by itself, as types. Unknown methods, items and fields are passed over.
//!
//! No frame is parsed whole. A call's arguments and a tool's schema can be nested deeper than a parser follows, so each
//! part is read from its raw text, and what we do not need is only skipped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    dsh::Failure,
    json::Ignored,
    protocols::{self, json_rpc::Message},
};

pub const TITLE: &str = "Codex";

/// The only request of the server's that we serve.
pub const TOOL_CALL: &str = "item/tool/call";

/// What happens on a thread.
#[derive(Debug)]
pub enum Notice {
    TurnStarted,
    ItemStarted(Started),
    TextDelta(TextDelta),
    ReasoningDelta(ReasoningDelta),
    /// An item has entered the thread's history.
    Item(Item),
    /// Codex waits for the result of a call.
    ToolCall {
        request: Value,
        call_id: String,
    },
    ResponseCompleted(ResponseCompleted),
    Rerouted(Rerouted),
    Warning(Warning),
    Error(ErrorNotice),
    TurnCompleted(Turn),
    Other,
}

#[derive(Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Started {
    AgentMessage,
    Reasoning,
    ContextCompaction,
    #[serde(other)]
    #[cfg_attr(test, schemars(skip))]
    Other,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TextDelta {
    pub delta: String,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ReasoningDelta {
    pub delta: String,
    #[serde(default)]
    pub summary_index: usize,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ResponseCompleted {
    pub usage: Option<Tokens>,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Tokens {
    /// Includes the cached ones.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_input_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_output_tokens: u64,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Rerouted {
    pub to_model: String,
    #[serde(default)]
    pub reason: String,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Warning {
    pub message: String,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ErrorNotice {
    pub error: TurnError,
    #[serde(default)]
    pub will_retry: bool,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Turn {
    pub status: TurnStatus,
    pub error: Option<TurnError>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    Completed,
    #[serde(other)]
    #[cfg_attr(test, schemars(skip))]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub codex_error_info: Option<ErrorInfo>,
    pub additional_details: Option<String>,
}

/// A name, or an object with a name as its only key.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum ErrorInfo {
    Name(String),
    WithStatus(BTreeMap<String, HttpStatus>),
    Other(Ignored),
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct HttpStatus {
    pub http_status_code: Option<u64>,
}

/// An item of the Responses API.
#[derive(Debug)]
pub enum Item {
    Tools(Vec<OfferedTool>),
    Message(MessageItem),
    Reasoning(Reasoning),
    Call(CallItem),
    CustomCall(CustomCallItem),
    Output(OutputItem),
    ConfigurationUpdate,
    WebSearch,
    Other,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct OfferedTool {
    #[serde(rename = "type", default)]
    pub kind: String,
    pub name: Option<String>,
    /// Those of a namespace.
    pub tools: Option<Vec<OfferedTool>>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MessageItem {
    pub id: Option<String>,
    pub role: String,
    pub content: Vec<Part>,
    pub phase: Option<String>,
    pub status: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Part {
    #[serde(rename = "type", default)]
    pub kind: String,
    #[serde(default)]
    pub text: String,
    /// Codex passes on whatever the provider sent.
    #[serde(default, skip_serializing)]
    #[cfg_attr(test, schemars(skip))]
    pub annotations: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Reasoning {
    pub id: Option<String>,
    #[serde(default)]
    pub summary: Vec<Part>,
    /// Open models give their reasoning in the clear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Vec<Part>>,
    pub encrypted_content: Option<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CallItem {
    pub id: Option<String>,
    pub call_id: String,
    pub name: String,
    pub namespace: Option<String>,
    pub arguments: String,
    pub status: Option<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CustomCallItem {
    pub call_id: String,
    pub name: String,
    pub input: String,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct OutputItem {
    pub id: Option<String>,
    pub call_id: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct OfThread {
    thread_id: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct OfCall {
    call_id: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WithItem<T> {
    item: T,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WithTurn {
    turn: Turn,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WithTools {
    tools: Vec<OfferedTool>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Typed<T> {
    #[serde(rename = "type")]
    kind: T,
}

pub fn thread_id(message: &Message) -> Option<String> {
    let params: OfThread = serde_json::from_str(message.params().get()).ok()?;
    Some(params.thread_id)
}

impl Notice {
    pub fn parse(message: &Message) -> Result<Self, Failure> {
        let method = message.method.as_deref().unwrap_or_default();
        let params = message.params().get();
        Ok(match method {
            "turn/started" => Self::TurnStarted,
            "item/started" => {
                let started: WithItem<Typed<Started>> = read(method, params)?;
                Self::ItemStarted(started.item.kind)
            }
            "item/agentMessage/delta" => Self::TextDelta(read(method, params)?),
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                Self::ReasoningDelta(read(method, params)?)
            }
            "rawResponseItem/completed" => {
                let completed: WithItem<&RawValue> = read(method, params)?;
                Self::Item(Item::parse(completed.item.get())?)
            }
            TOOL_CALL => Self::ToolCall {
                request: message.id.clone().unwrap_or_default(),
                call_id: read::<OfCall>(method, params)?.call_id,
            },
            "rawResponse/completed" => Self::ResponseCompleted(read(method, params)?),
            "model/rerouted" => Self::Rerouted(read(method, params)?),
            "warning" => Self::Warning(read(method, params)?),
            "error" => Self::Error(read(method, params)?),
            "turn/completed" => Self::TurnCompleted(read::<WithTurn>(method, params)?.turn),
            _ => Self::Other,
        })
    }
}

impl Item {
    fn parse(json: &str) -> Result<Self, Failure> {
        let kind = read::<Typed<String>>("an item", json)?.kind;
        Ok(match kind.as_str() {
            "additional_tools" => Self::Tools(read::<WithTools>(&kind, json)?.tools),
            "message" => Self::Message(read(&kind, json)?),
            "reasoning" => Self::Reasoning(read(&kind, json)?),
            "function_call" => Self::Call(read(&kind, json)?),
            "custom_tool_call" => Self::CustomCall(read(&kind, json)?),
            "function_call_output" => Self::Output(read(&kind, json)?),
            "configuration_update" => Self::ConfigurationUpdate,
            "web_search_call" => Self::WebSearch,
            _ => Self::Other,
        })
    }
}

impl ErrorInfo {
    pub fn name_and_status(&self) -> (&str, Option<u64>) {
        match self {
            Self::Name(name) => (name, None),
            Self::WithStatus(info) => info
                .first_key_value()
                .map_or(("", None), |(name, http)| (name, http.http_status_code)),
            Self::Other(_) => ("", None),
        }
    }
}

fn read<'a, T: Deserialize<'a>>(what: &str, json: &'a str) -> Result<T, Failure> {
    protocols::read(TITLE, what, json)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dsh::Code;

    fn notice(method: &str, params: &str) -> Result<Notice, Failure> {
        let line = format!(r#"{{"id":4,"method":"{method}","params":{params},"novel":1}}"#);
        Notice::parse(&read("a frame", &line)?)
    }

    #[test]
    fn what_we_do_not_read_may_be_of_any_depth() {
        let deep = "[".repeat(1000) + &"]".repeat(1000);
        let call = format!(r#"{{"callId":"c","arguments":{deep}}}"#);
        assert!(matches!(
            notice(TOOL_CALL, &call),
            Ok(Notice::ToolCall { request, call_id }) if request == 4 && call_id == "c"
        ));
        let tools = format!(
            r#"{{"item":{{"type":"additional_tools","tools":[{{"parameters":{deep}}}]}}}}"#
        );
        assert!(matches!(
            notice("rawResponseItem/completed", &tools),
            Ok(Notice::Item(Item::Tools(_)))
        ));
    }

    #[test]
    fn an_unknown_method_or_item_is_no_failure() {
        assert!(matches!(notice("novel", "7"), Ok(Notice::Other)));
        assert!(matches!(
            notice("item/started", r#"{"item":{"type":"novel"}}"#),
            Ok(Notice::ItemStarted(Started::Other))
        ));
    }

    #[test]
    fn a_field_that_we_rely_on_is_named_and_not_quoted() {
        let missing = notice("turn/completed", r#"{"turn":{}}"#).unwrap_err();
        assert_eq!(missing.code, Code::Protocol);
        assert!(missing.message.contains("no `turn.status`"));
        let odd = notice("turn/completed", r#"{"turn":"private"}"#).unwrap_err();
        assert!(odd.message.contains("`turn`") && !odd.message.contains("private"));
    }
}
