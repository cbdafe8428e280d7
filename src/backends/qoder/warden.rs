//! What has to be said to the CLI at once, even while no step reads the session. Does no I/O.

use std::{collections::HashSet, mem};

use serde::Serialize;

use super::{
    catalog::Selection,
    frames::{CanUseTool, Frame, Purpose, tool_name},
    requests::{Permission, Policy},
};
use crate::{
    driver::Step,
    dsh::Failure,
    protocols::control::frames::{Answering, Asked, Asking, INTERRUPT, Interrupt, Line},
};

pub struct Warden {
    /// Whether a step is waiting for a response to begin. Any other response is the CLI's own idea.
    pub expects_response: bool,
    policy: Policy,
    tools: HashSet<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Reaction {
    Policy(Answering<Policy>),
    Permission(Answering<Permission>),
    Refusal(Answering<()>),
    Interrupt(Asking<'static, Interrupt>),
}

impl Warden {
    pub fn new(step: &Step, selection: &Selection) -> Self {
        let names = step.request.tools.iter().map(|tool| step.alias(&tool.name));
        Self {
            expects_response: false,
            policy: selection.policy.clone(),
            tools: names.map(String::from).collect(),
        }
    }

    /// Every control request but an MCP message gets its answer here.
    pub fn watch(&mut self, line: &Line) -> Result<Option<Reaction>, Failure> {
        let frame = Frame::parse(line)?;
        if frame.starts_response() {
            let is_expected = mem::take(&mut self.expects_response);
            return Ok((!is_expected).then_some(Reaction::Interrupt(INTERRUPT)));
        }
        Ok(Some(match frame {
            Frame::GetPolicy(asked) if asked.request.purpose == Purpose::Main => {
                Reaction::Policy(Answering::success(asked.request_id, self.policy.clone()))
            }
            // Refusing the other purposes stops the CLI's own summaries and titles before they reach a model.
            Frame::GetPolicy(Asked { request_id, .. }) | Frame::Request(request_id) => {
                Reaction::Refusal(Answering::refusal(request_id))
            }
            Frame::CanUseTool(asked) => Reaction::Permission(Answering::success(
                asked.request_id,
                self.permission(asked.request),
            )),
            // The CLI has answered a call by itself, and will ask the model next.
            Frame::Echo(echo) if !self.expects_response && echo.results().next().is_some() => {
                Reaction::Interrupt(INTERRUPT)
            }
            _ => return Ok(None),
        }))
    }

    fn permission(&self, call: CanUseTool) -> Permission {
        let id = call.tool_use_id;
        if self.tools.contains(tool_name(&call.tool_name)) {
            Permission::Allow {
                updated_input: call.input,
                id,
            }
        } else {
            Permission::Deny {
                message: "There is no such tool.",
                id,
            }
        }
    }
}
