//! Reads a call's arguments, leniently where the meaning is plain: `"5"` is a number, and common other names work.

use serde_json::{Map, Value, json};

use crate::ToolSpec;
use crate::settings::Value as Parse;

pub struct Args<'a>(pub &'a Map<String, Value>);

impl Args<'_> {
    /// The first of `names` is the one in the schema.
    pub fn text(&self, names: &[&str]) -> Result<String, String> {
        self.optional(names)?.ok_or_else(|| format!("`{}` is missing. Give it, and call again.", names[0]))
    }

    pub fn optional<T: Parse>(&self, names: &[&str]) -> Result<Option<T>, String> {
        let text = match names.iter().filter_map(|name| self.0.get(*name)).find(|value| !value.is_null()) {
            None => return Ok(None),
            Some(Value::String(text)) => text.clone(),
            Some(Value::Array(_) | Value::Object(_)) => return Err(format!("`{}` must be a single value.", names[0])),
            Some(other) => other.to_string(),
        };
        T::parse(&text).map(Some).map_err(|why| format!("`{}`: {why}.", names[0]))
    }

    pub fn path(&self) -> Result<String, String> {
        self.text(&["path", "file_path", "file"])
    }
}

pub fn spec(name: &str, description: &str, required: &[&str], properties: Value) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: description.into(), parameters }
}
