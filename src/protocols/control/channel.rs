//! One session's frames: control requests both ways, and the in-band MCP server.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::frames::{Answered, Answering, Asked, Asking, Line, Reply, Request, Subtype};
use crate::{
    dsh::{Code, Failure},
    protocols::{
        json_rpc::Response,
        mcp::{self, CallResult, Served},
        read,
    },
};

/// What carries one session's frames: a process of its own, or its seat in a shared one.
pub trait Link: Send {
    /// The CLI's name in messages.
    const TITLE: &'static str;

    fn send(&self, frame: &impl Serialize) -> Result<(), Failure>;
    fn recv(&mut self) -> impl Future<Output = Result<Line, Failure>> + Send;
}

pub struct Channel<L> {
    pub link: L,
    /// The calls that have arrived and have no result yet, oldest first.
    pub parked: Vec<ParkedCall>,
    mcp: mcp::Server,
    requests: u64,
}

pub struct ParkedCall {
    request_id: Value,
    call: mcp::Call,
}

pub enum Incoming {
    /// It still needs its answer.
    Request {
        id: Value,
        subtype: String,
        line: Line,
    },
    Reply(Reply),
    /// An MCP message, which has been answered or parked.
    Served,
    Frame(Line),
}

#[derive(Deserialize)]
struct McpRequest<'a> {
    #[serde(borrow)]
    message: &'a RawValue,
}

#[derive(Serialize)]
struct McpReply<T> {
    mcp_response: Response<T>,
}

impl<L: Link> Channel<L> {
    pub fn new(link: L, mcp: mcp::Server) -> Self {
        Self {
            link,
            parked: Vec::new(),
            mcp,
            requests: 0,
        }
    }

    /// Sends a request without waiting, and returns its id.
    pub fn post(&mut self, request: &impl Request) -> Result<String, Failure> {
        self.requests += 1;
        let id = format!("llmd-{}", self.requests);
        self.link.send(&Asking::new(&id, request))?;
        Ok(id)
    }

    /// Sends a request and waits for its reply, passing over any other frame.
    pub async fn request<R: Request + Sync>(&mut self, request: &R) -> Result<R::Reply, Failure> {
        let id = self.post(request)?;
        let reply = self.reply_to(&id).await?;
        reply.read(L::TITLE, R::NAME)?.map_err(|rejection| {
            let why = Failure::quote(&rejection.message);
            let message = format!(
                "{} refused `{}`: {why}. Run `dsh-llmd doctor`.",
                L::TITLE,
                R::NAME
            );
            Failure::new(Code::Protocol, message)
        })
    }

    /// Waits for the reply to a request that was posted, passing over any other frame.
    pub async fn reply_to(&mut self, id: &str) -> Result<Reply, Failure> {
        loop {
            match self.next().await? {
                Incoming::Reply(reply) if reply.request_id == id => return Ok(reply),
                Incoming::Request { id, .. } => self.decline(id)?,
                _ => {}
            }
        }
    }

    pub async fn next(&mut self) -> Result<Incoming, Failure> {
        let line = self.link.recv().await?;
        match line.kind.as_str() {
            "control_request" => self.receive_request(line),
            "control_response" => Ok(Incoming::Reply(line.read::<Answered>()?.response)),
            _ => Ok(Incoming::Frame(line)),
        }
    }

    fn receive_request(&mut self, line: Line) -> Result<Incoming, Failure> {
        let Asked {
            request_id,
            request: Subtype { subtype },
        } = line.read()?;
        if subtype != "mcp_message" {
            return Ok(Incoming::Request {
                id: request_id,
                subtype,
                line,
            });
        }
        let asked: Asked<McpRequest> = line.read()?;
        match self.mcp.serve(L::TITLE, asked.request.message)? {
            Served::Reply(mcp_response) => self.answer(request_id, McpReply { mcp_response })?,
            Served::Call(call) => self.parked.push(ParkedCall { request_id, call }),
        }
        Ok(Incoming::Served)
    }

    pub fn answer(&self, request_id: Value, response: impl Serialize) -> Result<(), Failure> {
        self.link.send(&Answering::success(request_id, response))
    }

    pub fn decline(&self, request_id: Value) -> Result<(), Failure> {
        self.link.send(&Answering::<()>::refusal(request_id))
    }

    /// Gives a call its result.
    pub fn complete(
        &self,
        parked: ParkedCall,
        result: CallResult<impl Serialize>,
    ) -> Result<(), Failure> {
        let mcp_response = Response::result(parked.call.id, result);
        self.answer(parked.request_id, McpReply { mcp_response })
    }
}

impl ParkedCall {
    pub fn params<'a, T: Deserialize<'a>>(&'a self, cli: &str) -> Result<T, Failure> {
        read(cli, "a `tools/call`", self.call.params.get())
    }
}
