//! One session's frames: control requests both ways, and the in-band MCP server that offers the host's tools.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    process::Process,
    seam::{Code, Failure, json::Lenient},
};

/// What carries one session's frames: a process of its own, or its share of one.
#[async_trait]
pub trait Link: Send {
    fn send(&self, frame: Value) -> Result<(), Failure>;
    async fn recv(&mut self) -> Result<Value, Failure>;
}

#[async_trait]
impl Link for Process {
    fn send(&self, frame: Value) -> Result<(), Failure> {
        self.input().send(&frame)
    }

    async fn recv(&mut self) -> Result<Value, Failure> {
        self.frame().await.map(|(frame, _)| frame)
    }
}

/// A `tools/call` that waits for its result.
pub struct ParkedCall {
    request_id: Value,
    rpc_id: Value,
    pub params: Value,
}

pub struct Channel<L> {
    pub link: L,
    /// The calls that have arrived and have no result yet, oldest first.
    pub parked: Vec<ParkedCall>,
    /// The entries of `tools/list`, as text to keep a warm session small.
    tools: String,
    requests: u64,
}

impl<L: Link> Channel<L> {
    pub fn new(link: L, tools: &Value) -> Self {
        Self {
            link,
            parked: Vec::new(),
            tools: tools.to_string(),
            requests: 0,
        }
    }

    /// Sends a control request without waiting, and returns its id.
    pub fn post(&mut self, request: Value) -> Result<String, Failure> {
        self.requests += 1;
        let id = format!("llmd-{}", self.requests);
        self.link.send(control_request(&id, request))?;
        Ok(id)
    }

    /// Sends a control request and waits for its answer, passing over any other frame.
    pub async fn request(&mut self, request: Value) -> Result<Value, Failure> {
        let id = self.post(request)?;
        loop {
            let frame = self.next().await?;
            if let Some(answer) = answer_to(&id, &frame) {
                return answer.cloned().map_err(|error| {
                    let message = format!(
                        "The CLI refused a control request: {}. Run `dsh-llmd doctor`.",
                        Failure::quote(error["error"].text())
                    );
                    Failure::new(Code::Protocol, message)
                });
            }
            self.decline(&frame)?;
        }
    }

    /// The next frame, after serving it if it is an MCP message. A `tools/call` goes into `parked`.
    pub async fn next(&mut self) -> Result<Value, Failure> {
        let mut frame = self.link.recv().await?;
        if request_subtype(&frame) != Some("mcp_message") {
            return Ok(frame);
        }
        let (request_id, mut message) = (
            frame["request_id"].take(),
            frame["request"]["message"].take(),
        );
        let rpc_id = message["id"].clone();
        let reply = match message["method"].text() {
            "tools/call" => {
                self.parked.push(ParkedCall {
                    request_id,
                    rpc_id,
                    params: message["params"].take(),
                });
                return Ok(Value::Null);
            }
            "initialize" => {
                json!({ "jsonrpc": "2.0", "id": rpc_id, "result": mcp_greeting(&message["params"]["protocolVersion"]) })
            }
            "tools/list" => {
                let tools: Value = serde_json::from_str(&self.tools).unwrap_or_default();
                json!({ "jsonrpc": "2.0", "id": rpc_id, "result": { "tools": tools } })
            }
            "ping" => json!({ "jsonrpc": "2.0", "id": rpc_id, "result": {} }),
            // The control request around a notification still needs an answer.
            _ if rpc_id.is_null() => json!({ "jsonrpc": "2.0", "id": 0, "result": {} }),
            _ => {
                json!({ "jsonrpc": "2.0", "id": rpc_id, "error": { "code": -32601, "message": "Method not found" } })
            }
        };
        self.reply(&request_id, json!({ "mcp_response": reply }))
            .map(|()| Value::Null)
    }

    /// Answers one of the CLI's control requests.
    pub fn reply(&self, request_id: &Value, response: Value) -> Result<(), Failure> {
        self.link.send(success(request_id, response))
    }

    /// Refuses `frame` if it is a control request, so that the CLI does not wait for ever.
    pub fn decline(&self, frame: &Value) -> Result<(), Failure> {
        refusal(frame).map_or(Ok(()), |refusal| self.link.send(refusal))
    }

    /// Gives a call its MCP result.
    pub fn complete(&self, call: ParkedCall, result: Value) -> Result<(), Failure> {
        self.reply(
            &call.request_id,
            json!({ "mcp_response": { "jsonrpc": "2.0", "id": call.rpc_id, "result": result } }),
        )
    }
}

pub fn control_request(id: &str, request: Value) -> Value {
    json!({ "type": "control_request", "request_id": id, "request": request })
}

/// Stops the running turn and drops queued input. Nobody waits for its answer.
pub fn interrupt() -> Value {
    control_request(
        "interrupt",
        json!({ "subtype": "interrupt", "cancel_queued": true }),
    )
}

/// The answer to one of the CLI's control requests.
pub fn success(request_id: &Value, response: Value) -> Value {
    json!({ "type": "control_response", "response": { "subtype": "success", "request_id": request_id, "response": response } })
}

/// The error response to `frame`, if it is a control request.
pub fn refusal(frame: &Value) -> Option<Value> {
    request_subtype(frame)?;
    let response = json!({ "subtype": "error", "request_id": frame["request_id"], "error": "Not supported by this host" });
    Some(json!({ "type": "control_response", "response": response }))
}

/// The result of MCP's `initialize`.
pub fn mcp_greeting(protocol_version: &Value) -> Value {
    json!({
        "protocolVersion": protocol_version.as_str().unwrap_or("2025-11-25"),
        "capabilities": { "tools": {} },
        "serverInfo": { "name": "dsh-llmd", "version": env!("CARGO_PKG_VERSION") },
    })
}

/// What the CLI asks for, if `frame` is a control request.
pub fn request_subtype(frame: &Value) -> Option<&str> {
    (frame["type"] == "control_request").then(|| frame["request"]["subtype"].text())
}

/// If `frame` answers the control request `id`: its payload, or the whole error response.
pub fn answer_to<'a>(id: &str, frame: &'a Value) -> Option<Result<&'a Value, &'a Value>> {
    let response = &frame["response"];
    let ours = frame["type"] == "control_response" && response["request_id"] == id;
    ours.then(|| {
        if response["subtype"] == "success" {
            Ok(&response["response"])
        } else {
            Err(response)
        }
    })
}
