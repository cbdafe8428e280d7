//! The host's content in the shapes of the Anthropic API and of MCP.

use serde_json::{Value, json};

use crate::{
    adapter::Step,
    seam::{Block, Image, Tool, ToolResult},
};

pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn image(image: &Image) -> Value {
    json!({ "type": "image", "source": { "type": "base64", "media_type": image.media_type, "data": image.base64 } })
}

/// The API block for text or an image.
pub fn plain(block: &Block) -> Option<Value> {
    match block {
        Block::Text(words) => Some(text(words)),
        Block::Image(picture) => Some(image(picture)),
        _ => None,
    }
}

/// Without `client_composed`, the CLI acts on `/commands` and keywords in the text.
pub fn user_frame(content: Vec<Value>) -> Value {
    let mut frame = json!({ "type": "user", "message": { "role": "user" }, "parent_tool_use_id": null, "client_composed": true });
    frame["message"]["content"] = content.into();
    frame
}

pub fn mcp_result(result: &ToolResult) -> Value {
    let content = result.content.iter().filter_map(|block| match block {
        Block::Image(image) => {
            Some(json!({ "type": "image", "mimeType": image.media_type, "data": image.base64 }))
        }
        other => plain(other),
    });
    json!({ "content": content.collect::<Vec<_>>(), "isError": result.is_error })
}

/// An entry of `tools/list`. The read-only hint makes the CLI ask for a batch's calls at once, not one after another.
pub fn mcp_tool(step: &Step, tool: &Tool) -> Value {
    json!({ "name": step.alias(&tool.name), "description": tool.description, "inputSchema": tool.schema(), "annotations": { "readOnlyHint": true } })
}
