//! Tool calls as text, for models that cannot be given real tools: the schemas go into the prompt, and the model
//! answers with a JSON array in a `dsh-tool` code fence.

mod markdown;
mod names;
mod scanner;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::json;

pub use self::{
    names::{MALFORMED, NOT_RUN, TAG},
    scanner::{Piece, Scanner},
};
use super::NameRules;
use crate::dsh::{Block, Message, Tool, ToolCall};

const RULES: &str = r#"# Tools

To call tools, write a fenced block like this, outside any other code block, and then end your turn:

```dsh-tool
[{"name": "TOOL", "arguments": {"KEY": "VALUE"}}]
```

The block holds one strict JSON array, with one object for each call. It is the only way to call a tool. The results come
in the next message, in the order of the calls, as `dsh:tool_result` elements; never write one yourself. When you need no
tool, answer as usual. To show such a block without running it, put it inside a block of four backticks.

The tools, one on each line:"#;

/// The system prompt with the rules and the tools added.
pub fn system_prompt(system: &str, tools: &[Tool], names: &NameRules) -> String {
    let mut prompt = system.to_owned();
    if !tools.is_empty() {
        prompt.extend([if system.is_empty() { "" } else { "\n\n" }, RULES]);
    }
    for tool in tools {
        let name = names.alias(&tool.name);
        let description = json!(tool.description);
        prompt += &format!(
            "\n{{\"name\":\"{name}\",\"description\":{description},\"parameters\":{}}}",
            tool.schema_json
        );
    }
    prompt
}

/// The message with its calls written as the model is asked to write them. A history shows it what to imitate.
pub fn as_text(message: &Arc<Message>, names: &NameRules) -> Arc<Message> {
    if message.calls().next().is_none() {
        return message.clone();
    }
    let written = |call: &ToolCall| match call.input() {
        input if call.name == MALFORMED => input["block"].as_str().unwrap_or_default().to_owned(),
        input => json!({ "name": names.alias(&call.name), "arguments": input }).to_string(),
    };
    let calls: Vec<_> = message
        .calls()
        .filter(|call| call.name != NOT_RUN)
        .collect();
    let items: Vec<_> = calls.iter().copied().map(written).collect();
    let mut body = items.join(", ");
    if calls.iter().any(|call| call.name != MALFORMED) {
        body = format!("[{body}]");
    }
    let fence = (!calls.is_empty()).then(|| Block::Text(format!("```{TAG}\n{body}\n```")));
    let rest = message
        .blocks
        .iter()
        .filter(|block| !matches!(block, Block::ToolCall(_)))
        .cloned();
    Arc::new(Message::new(message.role, rest.chain(fence).collect()))
}
