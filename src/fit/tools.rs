//! The host's tools as the target takes them.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use super::{Api, ArgumentMap, Takes, schema};
use crate::dsh::{Tool, ToolCall};

#[derive(Debug, Default)]
pub struct Tools {
    pub(super) offered: Arc<[Tool]>,
    /// By tool name, for the few tools whose arguments differ between the host and the model.
    maps: HashMap<String, ArgumentMap>,
}

impl Tools {
    /// With `only_described`, every schema goes into its tool's description.
    pub(super) fn fit(source: &Arc<[Tool]>, takes: &Takes, only_described: bool) -> Self {
        let mut tools = Self {
            offered: source.clone(),
            maps: HashMap::new(),
        };
        if takes.api == Api::Text {
            return tools;
        }
        let mut offered = Vec::new();
        for tool in source.iter() {
            let rewritten = if only_described {
                schema::describe(tool, takes)
            } else {
                schema::rewrite(tool, takes)
            };
            let mut paragraphs = vec![tool.description.as_str(), &rewritten.notes];
            paragraphs.retain(|paragraph| !paragraph.is_empty());
            offered.push(Tool {
                name: tool.name.clone(),
                description: paragraphs.join("\n\n"),
                schema_json: rewritten.schema_json,
            });
            if rewritten.arguments != ArgumentMap::default() {
                tools.maps.insert(tool.name.clone(), rewritten.arguments);
            }
        }
        if offered[..] != source[..] {
            tools.offered = offered.into();
        }
        tools
    }

    pub fn argument_map(&self, tool: &str) -> Option<&ArgumentMap> {
        self.maps.get(tool)
    }

    /// One of the host's calls as the model knows it, under `id`.
    pub fn call_for_model<'a>(&self, call: &'a ToolCall, id: &str) -> Cow<'a, ToolCall> {
        let mut fitted = Cow::Borrowed(call);
        if call.id != id {
            fitted.to_mut().id = id.into();
        }
        if let Some(map) = self.argument_map(&call.name) {
            fitted.to_mut().arguments = map.to_model(&call.arguments);
        }
        fitted
    }
}
