//! The JSON-RPC messages between shim and daemon. The shim's types are generated from these.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    dsh::{Chunk, Code, Failure, Message, Options, Tool},
    json,
    process::LineError,
};

pub const PROTOCOL_VERSION: u32 = 1;
/// Room for two messages with DSH's maximum of 20 images of 3.5 MiB.
pub const MAX_LINE_BYTES: usize = 256 << 20;
pub const MAX_OPEN_REQUESTS: usize = 1024;
pub const MAX_MESSAGES: usize = 200_000;
/// The error code that asks for the full form of `stream`.
pub const NOT_HELD: i32 = -32001;

#[derive(Deserialize)]
pub struct Incoming<'a> {
    /// Absent in a notification.
    pub id: Option<Value>,
    pub method: String,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct InitializeParams {
    pub protocol_version: u32,
    #[serde(default)]
    #[cfg_attr(test, ts(type = "unknown"))]
    pub config: Value,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ConfigureParams {
    #[serde(default)]
    #[cfg_attr(test, ts(type = "unknown"))]
    pub config: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct ListModelsParams {
    pub provider: String,
    /// Do not wait for a first list: the client asks again on `modelsChanged`.
    pub at_once: Option<bool>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ResolveModelParams {
    pub provider: String,
    pub model: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct SearchParams {
    pub query: String,
    /// With `model`, what the conversation runs on, if that is one of our routes.
    pub provider: Option<String>,
    pub model: Option<String>,
}

/// DSH's `GenerateOptions`, and the fields of the short form.
#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct StreamParams {
    #[serde(flatten)]
    pub options: Options,
    #[cfg_attr(test, ts(as = "Option<String>"))]
    pub system: Option<Arc<str>>,
    #[cfg_attr(test, ts(optional, type = "readonly unknown[]"))]
    pub tools: Option<Arc<[Tool]>>,
    #[cfg_attr(test, ts(type = "Array<{ held: [number, number] } | object>"))]
    pub messages: Vec<Entry>,
    /// Keep this request's content as the base for later ones of its session.
    pub hold: Option<bool>,
    /// The id of the held request that `held` ranges refer to, and that supplies an absent `system` or `tools`.
    #[cfg_attr(test, ts(optional, type = "number"))]
    pub base: Option<Value>,
}

#[derive(Deserialize)]
#[serde(from = "Value")]
pub enum Entry {
    Message(Arc<Message>),
    /// `{"held":[start,end]}`: these messages of the base.
    Held(std::ops::Range<usize>),
}

impl From<Value> for Entry {
    fn from(entry: Value) -> Self {
        match entry
            .get("held")
            .and_then(|range| Deserialize::deserialize(range).ok())
        {
            Some((start, end)) => Self::Held(start..end),
            None => Self::Message(Arc::new(entry.into())),
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CancelParams {
    #[cfg_attr(test, ts(type = "number"))]
    pub id: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SessionParams {
    pub session_id: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ChunksParams {
    #[cfg_attr(test, ts(type = "number"))]
    pub id: Value,
    pub chunks: Vec<Chunk>,
}

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error(
        "The line is not a JSON-RPC request: {0}. Send one JSON object a line, with a `method`."
    )]
    Parse(String),
    #[error("The request is past the limit of {0}. Send less at a time.")]
    Limit(String),
    #[error("The request is refused, as {0}. Send less at a time.")]
    Line(#[from] LineError),
    #[error("There is no method {0:?}. See docs/contributing/protocol.md.")]
    UnknownMethod(String),
    #[error("The params are not valid: {0}. See docs/contributing/protocol.md.")]
    Params(String),
    #[error("{0}")]
    Order(&'static str),
    #[error(
        "The daemon speaks protocol {PROTOCOL_VERSION}, the plugin {0}. Run `dsh-llmd install` again, and check DSH_LLMD_BIN."
    )]
    Version(u32),
    #[error("The base of this request is not held. Send it in full.")]
    NotHeld,
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl WireError {
    fn to_json(&self) -> Value {
        let (code, host_code) = match self {
            Self::Parse(_) => (-32700, Code::InvalidRequest),
            Self::Limit(_) | Self::Line(_) | Self::Order(_) => (-32600, Code::InvalidRequest),
            Self::UnknownMethod(_) => (-32601, Code::InvalidRequest),
            Self::Params(_) => (-32602, Code::InvalidRequest),
            Self::Version(_) => (-32002, Code::InvalidConfig),
            Self::NotHeld => (NOT_HELD, Code::InvalidRequest),
            Self::Failed(failure) => (-32000, failure.code),
        };
        json!({ "code": code, "message": self.to_string(), "data": { "code": host_code } })
    }
}

/// Describes a JSON error without the value that it may quote, which could be conversation text.
pub fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", expected ").filter(|_| error.is_data()) {
        Some((_, expected)) => format!("expected {expected}"),
        None => text.replace(
            "recursion limit exceeded",
            "nested deeper than the limit of 127 levels",
        ),
    }
}

pub fn response(id: &Value, outcome: Result<Value, WireError>) -> String {
    let frame = match outcome {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error.to_json() }),
    };
    json::line(&frame).unwrap_or_default()
}

pub fn notification(method: &str, params: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Notification<'a, P> {
        jsonrpc: &'a str,
        method: &'a str,
        params: P,
    }
    let frame = Notification {
        jsonrpc: "2.0",
        method,
        params,
    };
    json::line(&frame).unwrap_or_default()
}
