//! A request as the one text that a bridge gets.
//!
//! The layout is that of `dsh-llm-agent-virtualization` 0.2.3 to the byte, since bridges may look for its markers.

use crate::dsh::{Block, Request, Role};

const INSTRUCTIONS: &str = "Complete the following model step inside the DeepSeek Harness Agent Loop.\n\n\
    Use only the supplied Action Space. Tool calls return to DeepSeek Harness for scheduling, execution, and session \
    recording.";

pub fn task(request: &Request) -> String {
    let mut text = String::from(INSTRUCTIONS);
    if !request.system.is_empty() {
        text.extend(["\n\nSYSTEM\n", &request.system]);
    }
    text += "\n\nCONVERSATION";
    for message in &request.messages {
        let role = match message.role {
            _ if message.system => "SYSTEM",
            Role::User => "USER",
            Role::Assistant => "ASSISTANT",
        };
        text.extend(["\n\n", role, " id=", &message.id, "\n"]);
        write(&mut text, &message.blocks);
    }
    text
}

/// The content of a tool result.
pub fn content(blocks: &[Block]) -> String {
    let mut text = String::new();
    write(&mut text, blocks);
    text
}

fn write(text: &mut String, blocks: &[Block]) {
    for (at, block) in blocks.iter().enumerate() {
        if at > 0 {
            text.push('\n');
        }
        match block {
            Block::Text(words) => text.push_str(words),
            Block::Reasoning(words) => text.extend(["[reasoning]\n", words]),
            Block::Image(image) => text.extend(["[image attachment ", &image.attachment_id, "]"]),
            Block::ToolCall(call) => text.extend([
                "[tool call ",
                &call.name,
                " id=",
                &call.id,
                "]\n",
                &call.arguments,
            ]),
            Block::ToolResult(result) => {
                text.extend([
                    "[tool result id=",
                    &result.call_id,
                    if result.is_error { " error]\n" } else { "]\n" },
                ]);
                write(text, &result.content);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::request;

    #[test]
    fn a_newer_hosts_messages_get_the_same_layout() {
        let image =
            json!({"type": "image", "data": "AA==", "attachment": {"attachmentId": "sha256:1"}});
        let request = request(json!({"messages": [
            {"id": "0", "role": "system", "content": "Be brief."},
            {"id": "1", "role": "assistant", "content": [{"type": "tool-call", "id": "c", "name": "see", "arguments": "{}"}]},
            {"id": "2", "role": "tool", "toolCallId": "c", "isError": true, "content": [{"type": "text", "text": "No."}, image]},
        ]}));
        assert_eq!(
            task(&request).strip_prefix(INSTRUCTIONS).unwrap(),
            "\n\nSYSTEM\nBe brief.\n\nCONVERSATION\n\nASSISTANT id=1\n[tool call see id=c]\n{}\n\n\
             USER id=2\n[tool result id=c error]\nNo.\n[image attachment sha256:1]"
        );
    }
}
