//! The frames that every CLI with this protocol has. Each backend adds its own.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{
    dsh::Failure,
    json::{self, Ignored},
    protocols::{
        messages::{Body, Content, StreamEvent},
        mismatch, read,
    },
};

/// A frame, read only as far as its kind and its session. What nobody asks for is skipped, so it may have any depth.
#[derive(Debug)]
pub struct Line {
    cli: &'static str,
    pub kind: String,
    pub session_id: Option<String>,
    text: String,
}

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "type", default)]
    kind: String,
    session_id: Option<String>,
}

impl Line {
    pub fn parse(cli: &'static str, text: String) -> Result<Self, Failure> {
        let Head { kind, session_id } = read(cli, "a frame", &text)?;
        Ok(Self {
            cli,
            kind,
            session_id,
            text,
        })
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        json::read(&self.text).map_err(|why| {
            let what = format!("a frame of type {:?}", Failure::quote(&self.kind));
            mismatch(self.cli, &what, &why)
        })
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }
}

/// `control_request` from the CLI.
#[derive(Deserialize)]
pub struct Asked<R> {
    pub request_id: Value,
    pub request: R,
}

/// Of a request, or of a `system` frame.
#[derive(Deserialize)]
pub struct Subtype {
    pub subtype: String,
}

/// `control_response` from the CLI.
#[derive(Deserialize)]
pub struct Answered {
    pub response: Reply,
}

#[derive(Debug, Deserialize)]
pub struct Reply {
    pub request_id: String,
    subtype: Outcome,
    response: Option<Box<RawValue>>,
    #[serde(default)]
    error: String,
    code: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Success,
    Error,
}

/// The CLI's answer to a request that it does not carry out.
#[derive(Debug)]
pub struct Rejection {
    pub message: String,
    pub code: String,
}

impl Reply {
    /// `name` is that of its request.
    pub fn read<T: DeserializeOwned>(
        self,
        cli: &str,
        name: &str,
    ) -> Result<Result<T, Rejection>, Failure> {
        if let Outcome::Error = self.subtype {
            let code = self
                .code
                .as_ref()
                .and_then(Value::as_str)
                .unwrap_or_default();
            return Ok(Err(Rejection {
                message: self.error,
                code: code.into(),
            }));
        }
        let payload = self.response.as_deref().unwrap_or(RawValue::NULL);
        read(cli, &format!("a reply to {name}"), payload.get()).map(Ok)
    }
}

/// `stream_event`.
#[derive(Deserialize)]
pub struct Streamed {
    pub event: StreamEvent,
}

/// `user` from the CLI: what it has put in its history.
#[derive(Deserialize)]
pub struct Echo {
    pub message: EchoedMessage,
}

#[derive(Deserialize)]
pub struct EchoedMessage {
    pub content: Body<'static>,
}

/// The params of a control request of ours.
pub trait Request: Serialize {
    const NAME: &'static str;
    type Reply: DeserializeOwned;
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "control_request")]
pub struct Asking<'a, R> {
    request_id: &'a str,
    request: Named<'a, R>,
}

/// The vendors' SDKs send the name under both keys, and a CLI reads one or the other.
#[derive(Serialize)]
struct Named<'a, R> {
    subtype: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(flatten)]
    params: &'a R,
}

impl<'a, R: Request> Asking<'a, R> {
    pub fn new(request_id: &'a str, params: &'a R) -> Self {
        Self {
            request_id,
            request: Named {
                subtype: R::NAME,
                kind: R::NAME,
                params,
            },
        }
    }
}

#[derive(Serialize)]
pub struct Interrupt {
    cancel_queued: bool,
}

impl Request for Interrupt {
    const NAME: &'static str = "interrupt";
    type Reply = Ignored;
}

/// Stops the running turn and drops queued input. Nobody waits for its answer.
pub const INTERRUPT: Asking<Interrupt> = Asking {
    request_id: Interrupt::NAME,
    request: Named {
        subtype: Interrupt::NAME,
        kind: Interrupt::NAME,
        params: &Interrupt {
            cancel_queued: true,
        },
    },
};

/// Our answer to one of the CLI's requests.
#[derive(Serialize)]
#[serde(tag = "type", rename = "control_response")]
pub struct Answering<T> {
    response: Answer<T>,
}

#[derive(Serialize)]
#[serde(tag = "subtype", rename_all = "lowercase")]
enum Answer<T> {
    Success {
        request_id: Value,
        response: T,
    },
    Error {
        request_id: Value,
        error: &'static str,
    },
}

impl<T> Answering<T> {
    pub fn success(request_id: Value, response: T) -> Self {
        Self {
            response: Answer::Success {
                request_id,
                response,
            },
        }
    }

    /// Without an answer, the CLI would wait for ever.
    pub fn refusal(request_id: Value) -> Self {
        let error = "Not supported by this host";
        Self {
            response: Answer::Error { request_id, error },
        }
    }
}

/// `user` from us.
#[derive(Serialize)]
#[serde(tag = "type", rename = "user")]
pub struct UserTurn<'a> {
    pub message: UserMessage<'a>,
    parent_tool_use_id: (),
    /// Without it, the CLI acts on `/commands` and keywords in the text.
    client_composed: bool,
    /// `false` adds it to the history and asks no model. The CLI confirms that with a `result`.
    #[serde(rename = "shouldQuery", skip_serializing_if = "Option::is_none")]
    should_query: Option<bool>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename = "user")]
pub struct UserMessage<'a> {
    pub content: Vec<Content<'a>>,
}

impl<'a> UserTurn<'a> {
    /// One that asks the model.
    pub fn prompt(content: Vec<Content<'a>>) -> Self {
        Self {
            message: UserMessage { content },
            parent_tool_use_id: (),
            client_composed: true,
            should_query: None,
        }
    }

    pub fn past(content: Vec<Content<'a>>) -> Self {
        Self {
            should_query: Some(false),
            ..Self::prompt(content)
        }
    }
}
