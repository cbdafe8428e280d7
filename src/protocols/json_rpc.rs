//! JSON-RPC messages, and a peer that exchanges them with a process, one on each line.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{frame::read, replies::Replies};
use crate::{
    dsh::{Code, Failure},
    process::Input,
};

const VERSION: &str = "2.0";

/// The params of a request of ours.
pub trait Request: Serialize {
    const METHOD: &'static str;
    type Reply: DeserializeOwned;
}

/// Any message. Both sides number their own requests, so only the lack of a method marks a reply.
#[derive(Deserialize)]
pub struct Message<'a> {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Error>,
}

impl<'a> Message<'a> {
    pub fn params(&self) -> &'a RawValue {
        self.params.unwrap_or(RawValue::NULL)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Error {
    code: i64,
    message: String,
}

#[derive(Serialize)]
struct Call<'a, P> {
    jsonrpc: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    method: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<P>,
}

#[derive(Serialize)]
pub struct Response<T> {
    jsonrpc: &'static str,
    id: Value,
    #[serde(flatten)]
    outcome: Outcome<T>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<T> {
    Result(T),
    Error(Error),
}

impl<T> Response<T> {
    pub fn result(id: Value, result: T) -> Self {
        Self {
            jsonrpc: VERSION,
            id,
            outcome: Outcome::Result(result),
        }
    }

    pub fn unknown_method(id: Value) -> Self {
        let error = Error {
            code: -32601,
            message: "Not supported by this host".into(),
        };
        Self {
            jsonrpc: VERSION,
            id,
            outcome: Outcome::Error(error),
        }
    }
}

pub struct Peer {
    cli: &'static str,
    input: Input,
    replies: Replies<Result<Box<RawValue>, Error>>,
    explain: Arc<Explain>,
}

/// The failure for an error's message, unless that is a fault in the protocol.
type Explain = dyn Fn(&str) -> Option<Failure> + Send + Sync;

impl Peer {
    pub fn new(cli: &'static str, input: Input) -> Self {
        Self {
            cli,
            input,
            replies: Replies::default(),
            explain: Arc::new(|_| None),
        }
    }

    pub fn explaining(
        self,
        explain: impl Fn(&str) -> Option<Failure> + Send + Sync + 'static,
    ) -> Self {
        Self {
            explain: Arc::new(explain),
            ..self
        }
    }

    /// The request is on its way at once, whether or not its reply is awaited.
    pub fn request<R: Request>(&self, params: &R) -> Pending<R::Reply>
    where
        R::Reply: 'static,
    {
        let (id, reply) = self.replies.expect();
        let sent = self.input.send(&Call {
            jsonrpc: VERSION,
            id: Some(id),
            method: R::METHOD,
            params: Some(params),
        });
        let cli = self.cli;
        let method = R::METHOD;
        let explain = self.explain.clone();
        Box::pin(async move {
            sent?;
            let result = reply.await?.map_err(|error| {
                explain(&error.message).unwrap_or_else(|| refused(cli, method, &error))
            })?;
            read(cli, &format!("a reply to {method}"), result.get())
        })
    }

    pub fn notify(&self, method: &str) -> Result<(), Failure> {
        Ok(self.input.send(&Call::<()> {
            jsonrpc: VERSION,
            id: None,
            method,
            params: None,
        })?)
    }

    pub fn respond(&self, response: &Response<impl Serialize>) -> Result<(), Failure> {
        Ok(self.input.send(response)?)
    }

    /// Passes a reply to whoever waits for it. Returns a request or a notification.
    pub fn receive<'a>(&self, line: &'a str) -> Result<Option<Message<'a>>, Failure> {
        let message: Message = read(self.cli, "a frame", line)?;
        if message.method.is_some() {
            return Ok(Some(message));
        }
        if let Some(id) = message.id.and_then(|id| id.as_u64()) {
            let result = message.result.unwrap_or(RawValue::NULL);
            self.replies
                .deliver(id, message.error.map_or_else(|| Ok(result.to_owned()), Err));
        }
        Ok(None)
    }
}

pub type Pending<T> = futures_util::future::BoxFuture<'static, Result<T, Failure>>;

fn refused(cli: &str, method: &str, error: &Error) -> Failure {
    let why = Failure::quote(&error.message);
    let message = format!(
        "{cli} refused `{method}`: {}. Check its settings, and run `dsh-llmd doctor` to see if this version is tested.",
        why.trim_end_matches('.')
    );
    Failure {
        cause: Some(format!("{cli} refused {method} with {}", error.code).into()),
        ..Failure::new(Code::Protocol, message)
    }
}
