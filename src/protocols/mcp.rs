//! An MCP server that offers the host's tools. It answers all but a call, which waits for DSH. Does no I/O.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    frame::read,
    json_rpc::{Message, Response},
};
use crate::{
    driver::Step,
    dsh::{Block, Failure, ToolResult},
};

const LATEST_VERSION: &str = "2025-11-25";

#[derive(Clone)]
pub struct Server {
    /// The result of `tools/list`, as text to keep a warm session small.
    tools: Arc<RawValue>,
}

pub enum Served<'a> {
    Reply(Response<Reply<'a>>),
    Call(Call),
}

/// A `tools/call` that waits for its result.
pub struct Call {
    pub id: Value,
    /// CLIs differ in how they say which call this is.
    pub params: Box<RawValue>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply<'a> {
    Greeting(Greeting),
    Tools(&'a RawValue),
    Empty(Empty),
}

#[derive(Serialize)]
pub struct Empty {}

/// The result of `initialize`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Greeting {
    protocol_version: String,
    capabilities: Capabilities,
    server_info: ServerInfo,
}

#[derive(Serialize)]
struct Capabilities {
    tools: Empty,
}

#[derive(Serialize)]
struct ServerInfo {
    name: &'static str,
    version: &'static str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize {
    protocol_version: String,
}

#[derive(Serialize)]
struct ToolList<'a, M> {
    tools: Vec<Tool<'a, M>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a, M> {
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: &'a RawValue,
    annotations: Annotations,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<M>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Annotations {
    /// It makes a CLI ask for a batch's calls at once, not one after another.
    read_only_hint: bool,
}

/// The result of `tools/call`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult<'a, M> {
    content: Vec<Content<'a>>,
    is_error: bool,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<M>,
}

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
enum Content<'a> {
    Text { text: &'a str },
    Image { mime_type: &'a str, data: &'a str },
}

impl Default for Server {
    fn default() -> Self {
        Self::listing(&ToolList::<()> { tools: Vec::new() })
    }
}

impl Server {
    /// Offers the tools of `step`, each with `meta`.
    pub fn new(step: &Step, meta: Option<impl Serialize + Copy>) -> Self {
        let tools = step.request.tools.iter().map(|tool| Tool {
            name: step.alias(&tool.name),
            description: &tool.description,
            input_schema: serde_json::from_str(&tool.schema_json).unwrap_or(RawValue::NULL),
            annotations: Annotations {
                read_only_hint: true,
            },
            meta,
        });
        Self::listing(&ToolList {
            tools: tools.collect(),
        })
    }

    fn listing(list: &ToolList<impl Serialize>) -> Self {
        Self {
            tools: to_raw_value(list).unwrap_or_default().into(),
        }
    }

    pub fn tools(&self) -> &RawValue {
        &self.tools
    }

    /// A notification gets an empty reply too, for a transport that wants one.
    pub fn serve(&self, cli: &str, message: &RawValue) -> Result<Served<'_>, Failure> {
        let message: Message = read(cli, "an MCP message", message.get())?;
        let params = message.params();
        let Some(id) = message.id else {
            return Ok(Served::Reply(Response::result(
                0.into(),
                Reply::Empty(Empty {}),
            )));
        };
        let reply = match message.method.as_deref() {
            Some("tools/call") => {
                return Ok(Served::Call(Call {
                    id,
                    params: params.to_owned(),
                }));
            }
            Some("initialize") => {
                let Initialize { protocol_version } =
                    read(cli, "MCP's `initialize`", params.get())?;
                Reply::Greeting(Greeting {
                    protocol_version,
                    ..Greeting::default()
                })
            }
            Some("tools/list") => Reply::Tools(&self.tools),
            Some("ping") => Reply::Empty(Empty {}),
            _ => return Ok(Served::Reply(Response::unknown_method(id))),
        };
        Ok(Served::Reply(Response::result(id, reply)))
    }
}

impl Default for Greeting {
    fn default() -> Self {
        Self {
            protocol_version: LATEST_VERSION.into(),
            capabilities: Capabilities { tools: Empty {} },
            server_info: ServerInfo {
                name: env!("CARGO_PKG_NAME"),
                version: env!("CARGO_PKG_VERSION"),
            },
        }
    }
}

impl<'a, M> CallResult<'a, M> {
    pub fn new(result: &'a ToolResult, meta: Option<M>) -> Self {
        let content = result.content.iter().filter_map(|block| match block {
            Block::Text(text) => Some(Content::Text { text }),
            Block::Image(image) => Some(Content::Image {
                mime_type: &image.media_type,
                data: &image.base64,
            }),
            _ => None,
        });
        Self {
            content: content.collect(),
            is_error: result.is_error,
            meta,
        }
    }
}
