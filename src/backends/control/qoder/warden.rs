//! What has to be said to the CLI at once, even while no step reads the session. Does no I/O.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{catalog::Selection, tool_name};
use crate::{adapter::Step, backends::control::channel, seam::json::Lenient};

pub struct Warden {
    /// Whether a step is waiting for a response to begin. Any other response is the CLI's own idea.
    pub expects_response: bool,
    policy: Value,
    tools: HashSet<String>,
}

impl Warden {
    pub fn new(step: &Step, selection: &Selection) -> Self {
        let tools = step
            .request
            .tools
            .iter()
            .map(|tool| step.alias(&tool.name).into_owned())
            .collect();
        Self {
            expects_response: false,
            policy: selection.policy(),
            tools,
        }
    }

    /// The frame with which to react. Every control request but an MCP message gets its answer here.
    pub fn watch(&mut self, frame: &Value) -> Option<Value> {
        let (id, request) = (&frame["request_id"], &frame["request"]);
        match channel::request_subtype(frame) {
            Some("mcp_message") => None,
            // Refusing the other purposes stops the CLI's own summaries and titles before they reach a model.
            Some("get_model_policy") if request["purpose"] == "main" => {
                Some(channel::success(id, self.policy.clone()))
            }
            Some("can_use_tool") if self.tools.contains(tool_name(request["tool_name"].text())) => {
                Some(channel::success(
                    id,
                    json!({ "behavior": "allow", "updatedInput": request["input"], "toolUseID": request["tool_use_id"] }),
                ))
            }
            Some("can_use_tool") => Some(channel::success(
                id,
                json!({ "behavior": "deny", "message": "There is no such tool.", "toolUseID": request["tool_use_id"] }),
            )),
            Some(_) => channel::refusal(frame),
            None => {
                let unasked = if frame["event"]["type"] == "message_start" {
                    !std::mem::take(&mut self.expects_response)
                } else {
                    // The CLI has answered a call by itself, and will ask the model next.
                    !self.expects_response
                        && frame["message"]["content"][0]["type"] == "tool_result"
                };
                unasked.then(channel::interrupt)
            }
        }
    }
}
