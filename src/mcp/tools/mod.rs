//! The tool table. Each entry reads its arguments and calls the engine.
//!
//! Schemas are written by hand: the whole list has a budget of 6,500 bytes, and clients reject generated ones.

mod execution;
mod fetch;
mod housekeeping;
mod knowledge;

use rmcp::model::ToolAnnotations;
use serde_json::{Map, Value, json};

use super::arguments::Arguments;
use crate::tools::{Call, Reply};

pub const INSTRUCTIONS: &str = "When output may be long (builds, tests, logs, data, web pages), use these tools and \
print only the answer. Whatever a reply leaves out is stored: ctx_search finds it and ctx_read returns it exactly. \
A line starting `sandbox:` names a policy key that only the user can change.";

/// What a tool can do, for the client's approval prompt. MCP's defaults are the most cautious, so they cost no bytes.
#[derive(Clone, Copy)]
pub enum Effect {
    ReadsOnly,
    /// Adds to the store and changes nothing else.
    Stores,
    Changes,
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    /// The schema's `properties`.
    pub properties: fn() -> Value,
    pub required: &'static [&'static str],
    pub call: fn(&Call, &Arguments) -> anyhow::Result<Reply>,
}

pub fn all() -> impl Iterator<Item = &'static Tool> {
    [execution::TOOLS, knowledge::TOOLS, fetch::TOOLS, housekeeping::TOOLS].into_iter().flatten()
}

/// The schema of a list of strings.
fn strings() -> Value {
    json!({"type": "array", "items": {"type": "string"}})
}

impl Tool {
    pub fn definition(&self) -> rmcp::model::Tool {
        let mut schema = Map::from_iter([("type".into(), json!("object")), ("properties".into(), (self.properties)())]);
        if !self.required.is_empty() {
            schema.insert("required".into(), json!(self.required));
        }
        let tool = rmcp::model::Tool::new(self.name, self.description, schema);
        match self.effect {
            Effect::ReadsOnly => tool.annotate(ToolAnnotations::new().read_only(true)),
            Effect::Stores => tool.annotate(ToolAnnotations::new().destructive(false)),
            Effect::Changes => tool,
        }
    }
}
