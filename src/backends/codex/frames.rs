//! What the app-server says by itself, as types. Unknown methods, items and fields are passed over.
//!
//! No frame is parsed whole. A call's arguments and a tool's schema can be nested deeper than a parser follows, so each
//! part is read from its raw text, and what we do not need is only skipped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::seam::{Code, Failure};

/// One line of JSON-RPC. The server numbers its own requests, so only the lack of a method marks a reply.
#[derive(Deserialize)]
pub struct Frame<'a> {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    pub error: Option<Refusal>,
}

#[derive(Debug, Deserialize)]
pub struct Refusal {
    #[serde(default)]
    pub message: String,
}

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
#[serde(rename_all = "camelCase")]
pub enum Started {
    AgentMessage,
    Reasoning,
    ContextCompaction,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub struct TextDelta {
    pub delta: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReasoningDelta {
    pub delta: String,
    #[serde(default)]
    pub summary_index: usize,
}

#[derive(Debug, Deserialize)]
pub struct ResponseCompleted {
    pub usage: Option<Tokens>,
}

#[derive(Debug, Default, Deserialize)]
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
#[serde(rename_all = "camelCase")]
pub struct Rerouted {
    pub to_model: String,
    #[serde(default)]
    pub reason: String,
}

#[derive(Debug, Deserialize)]
pub struct Warning {
    pub message: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorNotice {
    pub error: TurnError,
    #[serde(default)]
    pub will_retry: bool,
}

#[derive(Debug, Deserialize)]
pub struct Turn {
    pub status: TurnStatus,
    pub error: Option<TurnError>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    Completed,
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub codex_error_info: Option<ErrorInfo>,
    pub additional_details: Option<String>,
}

/// A name, or an object with a name as its only key.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum ErrorInfo {
    Name(String),
    WithStatus(BTreeMap<String, HttpStatus>),
    Other(IgnoredAny),
}

#[derive(Debug, Deserialize)]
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
    Other,
}

#[derive(Debug, Deserialize)]
pub struct OfferedTool {
    #[serde(rename = "type", default)]
    pub kind: String,
    pub name: Option<String>,
    /// Those of a namespace.
    pub tools: Option<Vec<OfferedTool>>,
}

#[derive(Debug, Deserialize)]
pub struct MessageItem {
    pub id: Option<String>,
    pub role: String,
    pub content: Vec<Part>,
    pub phase: Option<String>,
    pub status: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    #[serde(rename = "type", default)]
    pub kind: String,
    #[serde(default)]
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
pub struct CallItem {
    pub id: Option<String>,
    pub call_id: String,
    pub name: String,
    pub namespace: Option<String>,
    pub arguments: String,
    pub status: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct CustomCallItem {
    pub call_id: String,
    pub name: String,
    pub input: String,
}

#[derive(Debug, Deserialize)]
pub struct OutputItem {
    pub id: Option<String>,
    pub call_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfThread {
    thread_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfCall {
    call_id: String,
}

#[derive(Deserialize)]
struct WithItem<T> {
    item: T,
}

#[derive(Deserialize)]
struct WithTurn {
    turn: Turn,
}

#[derive(Deserialize)]
struct WithTools {
    tools: Vec<OfferedTool>,
}

#[derive(Deserialize)]
struct Typed<T> {
    #[serde(rename = "type")]
    kind: T,
}

impl<'a> Frame<'a> {
    /// `None` for a line that is no frame, such as an update notice.
    pub fn parse(line: &'a str) -> Result<Option<Self>, Failure> {
        if !line.starts_with("{\"") {
            return Ok(None);
        }
        read("a frame", line).map(Some)
    }

    pub fn thread_id(&self) -> Option<String> {
        let params: OfThread = serde_json::from_str(self.params?.get()).ok()?;
        Some(params.thread_id)
    }

    pub fn notice(&self) -> Result<Notice, Failure> {
        let method = self.method.as_deref().unwrap_or_default();
        let params = self.params.map_or("null", RawValue::get);
        Ok(match method {
            "turn/started" => Notice::TurnStarted,
            "item/started" => {
                let started: WithItem<Typed<Started>> = read(method, params)?;
                Notice::ItemStarted(started.item.kind)
            }
            "item/agentMessage/delta" => Notice::TextDelta(read(method, params)?),
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                Notice::ReasoningDelta(read(method, params)?)
            }
            "rawResponseItem/completed" => {
                let completed: WithItem<&RawValue> = read(method, params)?;
                Notice::Item(Item::parse(completed.item.get())?)
            }
            TOOL_CALL => Notice::ToolCall {
                request: self.id.clone().unwrap_or_default(),
                call_id: read::<OfCall>(method, params)?.call_id,
            },
            "rawResponse/completed" => Notice::ResponseCompleted(read(method, params)?),
            "model/rerouted" => Notice::Rerouted(read(method, params)?),
            "warning" => Notice::Warning(read(method, params)?),
            "error" => Notice::Error(read(method, params)?),
            "turn/completed" => Notice::TurnCompleted(read::<WithTurn>(method, params)?.turn),
            _ => Notice::Other,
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

/// Reads a part of a frame. The failure names the field but quotes no value, which may be of a conversation or a secret.
pub fn read<'a, T: Deserialize<'a>>(what: &str, json: &'a str) -> Result<T, Failure> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let cause = error.inner().to_string();
        let fault = match cause.split_once(" at line") {
            Some((missing, _)) if missing.starts_with("missing field") => missing,
            _ => "an unexpected value",
        };
        let message = format!(
            "Codex sent {what} with {fault} at `{}`. Run `dsh-llmd doctor` to see if this version is tested.",
            error.path()
        );
        Failure::new(Code::Protocol, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(method: &str, params: &str) -> Result<Notice, Failure> {
        let line = format!(r#"{{"id":4,"method":"{method}","params":{params},"novel":1}}"#);
        Frame::parse(&line)?.unwrap().notice()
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
        assert!(missing.message.contains("missing field `status` at `turn`"));
        let odd = notice("turn/completed", r#"{"turn":"private"}"#).unwrap_err();
        assert!(odd.message.contains("`turn`") && !odd.message.contains("private"));
    }
}
