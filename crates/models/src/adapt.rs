//! Fits a request to one model as it is sent. What is stored never changes.

use banto_core::{Image, Message, Reply, Request, ToolSpec};
use serde_json::{Map, Value, json};

use crate::quirks::{Quirk, Quirks};

/// A request that holds only what the model takes, with no two neighbours of one role.
pub(crate) struct Prompt {
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    pub schema: Option<Value>,
}

pub(crate) fn adapt(request: Request<'_>, model: &str, quirks: &Quirks) -> Prompt {
    let tools = if quirks.has(Quirk::NoTools) { &[] } else { request.tools };
    let plain = |tool: &ToolSpec| ToolSpec { parameters: plain_schema(&tool.parameters), ..tool.clone() };
    let mut prompt = Prompt {
        system: request.system.into(),
        messages: Vec::new(),
        tools: tools.iter().map(plain).collect(),
        schema: request.schema.filter(|_| !quirks.has(Quirk::NoSchema)).cloned(),
    };
    if quirks.has(Quirk::NoSystemRole) {
        let system = std::mem::take(&mut prompt.system);
        prompt.push(Message::user(system));
    }

    let mut tool_images: Vec<Image> = Vec::new();
    let mut messages = request.messages.iter().cloned().peekable();
    while let Some(mut message) = messages.next() {
        match &mut message {
            Message::Assistant(reply) => {
                let refused = quirks.has(Quirk::NoReasoning) || quirks.has(Quirk::StaleReasoning);
                if reply.model != model || refused {
                    reply.reasoning.clear();
                    reply.opaque.clear();
                }
                if reply.model != model {
                    reply.calls.iter_mut().for_each(|call| call.opaque = None);
                }
            }
            Message::User { text, images } => drop_images(text, images, quirks),
            Message::Tool(result) => {
                drop_images(&mut result.text, &mut result.images, quirks);
                tool_images.append(&mut result.images);
            }
        }
        prompt.push(if tools.is_empty() { without_tools(message) } else { message });
        // Not every wire takes an image in a tool result, but all take one from the user once the results are in.
        if !tool_images.is_empty() && !matches!(messages.peek(), Some(Message::Tool(_))) {
            let images = std::mem::take(&mut tool_images);
            prompt.push(Message::User { text: "[The images that the tools returned.]".into(), images });
        }
    }
    if let Some(schema) = request.schema.filter(|_| quirks.has(Quirk::NoSchema)) {
        prompt.push(Message::user(banto_core::text::ask_for_json(schema)));
    }
    prompt
}

impl Prompt {
    fn push(&mut self, message: Message) {
        let join = |first: &mut String, second: &str| *first = format!("{first}\n\n{second}").trim().into();
        match (self.messages.last_mut(), message) {
            (Some(Message::User { text, images }), Message::User { text: more, images: more_images }) => {
                join(text, &more);
                images.extend(more_images);
            }
            (Some(Message::Assistant(first)), Message::Assistant(mut second)) if first.calls.is_empty() => {
                join(&mut first.text, &second.text);
                second.text = std::mem::take(&mut first.text);
                *first = second;
            }
            (_, message) => self.messages.push(message),
        }
    }
}

fn drop_images(text: &mut String, images: &mut Vec<Image>, quirks: &Quirks) {
    if quirks.has(Quirk::NoImages) && !images.is_empty() {
        images.clear();
        text.push_str("\n[An image was attached here, but you cannot see images.]");
    }
}

/// Servers refuse calls in the history of a request that offers no tools, so those become prose.
fn without_tools(message: Message) -> Message {
    match message {
        Message::Assistant(reply) if !reply.calls.is_empty() => {
            let calls: String = reply.calls.iter().map(|call| format!("\n[Used the tool {call}]")).collect();
            Message::Assistant(Reply { text: (reply.text + &calls).trim().into(), ..Reply::default() })
        }
        Message::Tool(result) => Message::user(format!("[Result of the tool {}]\n{}", result.tool, result.text)),
        other => other,
    }
}

/// An object with `properties` and no union at the top, because one tool that a server dislikes fails the whole request.
fn plain_schema(schema: &Value) -> Value {
    let mut plain = schema.as_object().cloned().unwrap_or_default();
    let properties_of = |schema: &Value| schema["properties"].as_object().cloned().unwrap_or_default();
    let mut properties: Map<String, Value> = properties_of(schema);
    for union in ["anyOf", "oneOf", "allOf"].iter().filter_map(|keyword| plain.shift_remove(*keyword)) {
        for (name, property) in union.as_array().into_iter().flatten().flat_map(properties_of) {
            properties.entry(name).or_insert(property);
        }
    }
    for keyword in ["$schema", "not", "enum"] {
        plain.shift_remove(keyword);
    }
    plain.insert("type".into(), json!("object"));
    plain.insert("properties".into(), properties.into());
    plain.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tool_schemas_become_plain_objects() {
        assert_eq!(plain_schema(&json!({"type": "object"})), json!({"type": "object", "properties": {}}));
        assert_eq!(plain_schema(&Value::Null), json!({"type": "object", "properties": {}}));
        let union = json!({"$schema": "x", "oneOf": [
            {"properties": {"path": {"type": "string"}}, "required": ["path"]},
            {"properties": {"url": {"type": "string"}}, "required": ["url"]},
        ]});
        let merged = json!({"type": "object", "properties": {"path": {"type": "string"}, "url": {"type": "string"}}});
        assert_eq!(plain_schema(&union), merged);
    }
}
