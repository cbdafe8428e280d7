//! DSH's request as a session that OpenCode 2 imports. Pure.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    backends::opencode::{
        chat::block_parts,
        event::ModelRef,
        models,
        recipe::AGENT,
        replay::{Content, Replay},
    },
    driver::{Model, Step},
    dsh::{Block, Message, Role, ToolResult, tool_results},
    fit::{Api, fence, transcript::Part},
};

/// How many tools `plugin.js` can offer.
pub const SLOTS: usize = 256;

/// What `plugin.js` needs to know.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Host<'a> {
    system: Cow<'a, str>,
    tools: Vec<HostTool<'a>>,
    /// The ids of the calls that failed.
    failed: Vec<&'a str>,
    options: HostOptions,
    /// The mark of the held messages that go before the imported ones.
    pub after: Option<&'a str>,
    /// The mark under which to hold all of them.
    pub hold: Option<&'a str>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct HostTool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    input: Value,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct HostOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

impl<'a> Host<'a> {
    /// `messages` are those to import.
    pub fn with_tools(
        step: &'a Step,
        messages: &'a [Arc<Message>],
        temperature: Option<f64>,
    ) -> Self {
        let request = &step.request;
        let tools = request.tools.iter().map(|tool| HostTool {
            name: step.alias(&tool.name),
            description: &tool.description,
            input: tool.schema(),
        });
        let failed = tool_results(messages).filter(|result| result.is_error);
        Self {
            system: Cow::Borrowed(&request.system),
            tools: tools.collect(),
            failed: failed.map(|result| result.call_id.as_str()).collect(),
            options: HostOptions {
                max_tokens: step.max_tokens(),
                temperature,
            },
            ..Self::default()
        }
    }

    pub fn with_fence(step: &Step, temperature: Option<f64>) -> Self {
        let request = &step.request;
        Self {
            system: fence::system_prompt(&request.system, &request.tools, &step.names).into(),
            options: HostOptions {
                max_tokens: step.max_tokens(),
                temperature,
            },
            ..Self::default()
        }
    }

    pub fn tool_count(&self) -> usize {
        self.tools.len()
    }
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SessionModel {
    #[serde(rename = "providerID")]
    provider: String,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
}

impl SessionModel {
    pub fn of(step: &Step) -> Self {
        let ModelRef {
            provider,
            id,
            variant,
        } = models::reference(step);
        Self {
            provider,
            id,
            variant,
        }
    }

    pub fn named(model: &Model) -> Self {
        let (provider, id) = model.id.split_once('/').unwrap_or_default();
        Self {
            provider: provider.into(),
            id: id.into(),
            variant: None,
        }
    }

    pub fn sample() -> Self {
        Self {
            provider: AGENT.into(),
            id: AGENT.into(),
            variant: None,
        }
    }
}

/// OpenCode wants times, and shows the model none.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Created {
    created: u8,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Completed {
    created: u8,
    completed: u8,
}

const CREATED: Created = Created { created: 1 };
const COMPLETED: Completed = Completed {
    created: 1,
    completed: 1,
};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Turn<'a> {
    /// One text, and then its images.
    User {
        id: String,
        time: Created,
        text: String,
        files: Vec<File<'a>>,
    },
    Assistant {
        id: String,
        time: Completed,
        agent: &'static str,
        model: SessionModel,
        finish: &'static str,
        content: Vec<Item<'a>>,
    },
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct File<'a> {
    data: &'a str,
    mime: &'a str,
    source: FileSource,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "lowercase")]
enum FileSource {
    Inline,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Item<'a> {
    Text {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
    Reasoning {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
    /// OpenCode keeps a result inside its call.
    Tool {
        id: &'a str,
        name: Cow<'a, str>,
        time: Created,
        state: ToolState<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum ToolState<'a> {
    Completed {
        input: Value,
        content: Vec<Output<'a>>,
    },
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Output<'a> {
    Text { text: String },
    File { uri: String, mime: &'a str },
}

/// Ids are unique over all sessions, and `plugin.js` knows ours by their start.
struct Turns<'a> {
    all: Vec<Turn<'a>>,
    batch: uuid::fmt::Simple,
}

impl<'a> Turns<'a> {
    fn new() -> Self {
        Self {
            all: Vec::new(),
            batch: uuid::Uuid::new_v4().simple(),
        }
    }

    fn next_id(&self) -> String {
        format!("msg_dsh{}{:08}", self.batch, self.all.len())
    }

    fn add_user(&mut self, parts: impl Iterator<Item = Part<'a>>) {
        let first = self.all.len();
        for part in parts {
            match part {
                Part::Text(text) => self.add_text(text),
                Part::Image(image) => {
                    if self.all.len() == first {
                        self.add_text(String::new());
                    }
                    if let Some(Turn::User { files, .. }) = self.all.last_mut() {
                        files.push(File {
                            data: &image.base64,
                            mime: &image.media_type,
                            source: FileSource::Inline,
                        });
                    }
                }
            }
        }
    }

    fn add_text(&mut self, text: String) {
        self.all.push(Turn::User {
            id: self.next_id(),
            time: CREATED,
            text,
            files: Vec::new(),
        });
    }

    fn add_answer(&mut self, model: SessionModel, content: Vec<Item<'a>>) {
        let has_calls = content.iter().any(|item| matches!(item, Item::Tool { .. }));
        let finish = if has_calls { "tool-calls" } else { "stop" };
        self.all.push(Turn::Assistant {
            id: self.next_id(),
            time: COMPLETED,
            agent: AGENT,
            model,
            finish,
            content,
        });
    }
}

pub fn turns<'a>(messages: &'a [Arc<Message>], step: &Step) -> Vec<Turn<'a>> {
    let model = SessionModel {
        variant: None,
        ..SessionModel::of(step)
    };
    let results: HashMap<_, _> = tool_results(messages)
        .map(|result| (result.call_id.as_str(), result))
        .collect();
    let mut turns = Turns::new();
    let mut has_calls = false;
    for message in messages {
        if message.role == Role::Assistant {
            has_calls = message.calls().next().is_some();
            turns.add_answer(model.clone(), items(message, &results, step));
        } else {
            // Results are text where their calls have become a fence.
            let is_placed = |block: &&Block| has_calls && matches!(block, Block::ToolResult(_));
            let blocks = message.blocks.iter().filter(|block| !is_placed(block));
            turns.add_user(blocks.flat_map(block_parts));
        }
    }
    turns.all
}

/// A history with each kind of turn, to see whether an import works.
pub fn sample() -> Vec<Turn<'static>> {
    let state = ToolState::Completed {
        input: json!({}),
        content: outputs(None),
    };
    let call = Item::Tool {
        id: "call",
        name: "tool".into(),
        time: CREATED,
        state,
        native: None,
    };
    let mut turns = Turns::new();
    turns.add_text("Test.".into());
    turns.add_answer(SessionModel::sample(), vec![call]);
    turns.all
}

fn items<'a>(
    answer: &'a Message,
    results: &HashMap<&str, &'a ToolResult>,
    step: &Step,
) -> Vec<Item<'a>> {
    let may_refuse_blank = matches!(
        step.model.takes.api,
        Some(Api::Anthropic | Api::Unknown | Api::Text)
    );
    let mut items = Vec::new();
    for (content, native) in Replay::restore(answer, &step.model.id) {
        let native = Some(native).filter(Value::is_object);
        items.push(match content {
            Content::Text(text) if may_refuse_blank && text.trim().is_empty() => continue,
            Content::Text(text) => Item::Text { text, native },
            Content::Reasoning(text) => Item::Reasoning { text, native },
            Content::Call(call) => {
                let content = outputs(results.get(call.id.as_str()).copied());
                let state = ToolState::Completed {
                    input: call.input(),
                    content,
                };
                Item::Tool {
                    id: &call.id,
                    name: step.alias(&call.name),
                    time: CREATED,
                    state,
                    native,
                }
            }
        });
    }
    items
}

fn outputs(result: Option<&ToolResult>) -> Vec<Output<'_>> {
    let text = result.map_or_default(ToolResult::text);
    let images = result.into_iter().flat_map(ToolResult::images);
    let files = images.map(|image| Output::File {
        uri: image.data_url(),
        mime: &image.media_type,
    });
    let mut outputs: Vec<_> = files.collect();
    if !text.is_empty() || outputs.is_empty() {
        outputs.insert(0, Output::Text { text });
    }
    outputs
}
