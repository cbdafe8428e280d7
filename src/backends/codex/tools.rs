//! The host's tools as Codex's dynamic tools. Pure.

use serde_json::{Value, json};

use crate::{adapter::Step, seam::Tool};

/// Codex strips descriptions, then definitions and depth, from a schema that its own rewriting leaves above 5,000 bytes.
const MAX_SCHEMA_BYTES: usize = 4_700;

pub struct Offer<'a> {
    step: &'a Step,
    /// The tools whose schema Codex has refused.
    refused: Vec<&'a Tool>,
}

impl<'a> Offer<'a> {
    pub fn new(step: &'a Step) -> Self {
        Self {
            step,
            refused: Vec::new(),
        }
    }

    pub fn specs(&self) -> Value {
        self.step
            .request
            .tools
            .iter()
            .map(|tool| self.spec(tool))
            .collect()
    }

    /// If `refusal` is about a schema, moves that into its tool's description and returns true.
    ///
    /// One schema that Codex cannot read, such as a tuple, would else fail every request.
    pub fn give_way(&mut self, refusal: &str) -> bool {
        let named = |tool: &&Tool| {
            refusal.contains(&format!(
                "not supported for {}:",
                self.step.alias(&tool.name)
            ))
        };
        let tool = self
            .step
            .request
            .tools
            .iter()
            .find(named)
            .filter(|tool| !self.refused.contains(tool));
        self.refused.extend(tool);
        tool.is_some()
    }

    fn spec(&self, tool: &Tool) -> Value {
        let refused = self.refused.contains(&tool);
        let mut description = tool.description.clone();
        if refused || tool.schema_json.len() > MAX_SCHEMA_BYTES {
            description += &format!(
                "\n\nThe arguments follow this JSON Schema: {}",
                tool.schema_json
            );
        }
        let mut schema = if refused {
            json!({ "additionalProperties": true })
        } else {
            tool.schema()
        };
        // The API takes only an object's schema.
        schema["type"] = "object".into();
        json!({ "type": "function", "name": self.step.alias(&tool.name), "description": description, "inputSchema": schema })
    }
}
