//! The four wires. Each writes a request and reads one event of the answer. Only Ollama's also asks its server something.
//!
//! Events are read as loose JSON, because compatible servers leave fields out, send them as null, or change their type.

mod anthropic;
mod chat;
pub(crate) mod ollama;
mod responses;

use banto_core::json::{items, text, without_blanks};
use banto_core::{Reply, Request, ToolSpec};
use banto_net::RequestBuilder;
use serde_json::{Value, json};

use crate::ModelSpec;
use crate::adapt::adapt;
use crate::config::Tuning;
use crate::failure::Failure;
use crate::quirks::Quirks;
use crate::stream::Draft;

const LEAST_REPLY_TOKENS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    Chat,
    Responses,
    Anthropic,
    Ollama,
}

pub(crate) fn url(spec: &ModelSpec) -> String {
    let path = match spec.name.wire {
        Wire::Chat => "/chat/completions",
        Wire::Responses => "/responses",
        Wire::Anthropic => "/v1/messages",
        Wire::Ollama => "/api/chat",
    };
    format!("{}{path}", root(spec))
}

pub(crate) fn models_url(spec: &ModelSpec) -> String {
    format!("{}{}", root(spec), if spec.name.wire == Wire::Ollama { "/api/tags" } else { "/models" })
}

pub(crate) fn embeddings_url(spec: &ModelSpec) -> String {
    format!("{}{}/embeddings", root(spec), if spec.name.wire == Wire::Ollama { "/v1" } else { "" })
}

/// The base address, less whatever part of a route was pasted along with it.
fn root(spec: &ModelSpec) -> &str {
    let routes: &[&str] = match spec.name.wire {
        Wire::Chat | Wire::Responses => &["/chat/completions", "/responses", "/embeddings"],
        Wire::Anthropic => &["/v1/messages", "/v1"],
        Wire::Ollama => &["/api/chat", "/api", "/v1"],
    };
    let base = spec.base_url.as_str();
    routes.iter().find_map(|route| base.strip_suffix(route)).filter(|root| !root.ends_with('/')).unwrap_or(base)
}

pub(crate) fn authorise(request: RequestBuilder, spec: &ModelSpec) -> RequestBuilder {
    match (spec.name.wire, &spec.api_key) {
        (Wire::Anthropic, key) => {
            let request = request.header("anthropic-version", "2023-06-01");
            key.iter().fold(request, |request, key| request.header("x-api-key", key.expose()))
        }
        (_, Some(key)) => request.bearer_auth(key.expose()),
        (_, None) => request,
    }
}

pub(crate) fn body(spec: &ModelSpec, window: Option<u64>, quirks: &Quirks, request: Request<'_>) -> Vec<u8> {
    let prompt = adapt(request, &spec.name.to_string(), quirks);
    // Servers refuse a request whose prompt and output limit together pass the window. The margin is for the estimate.
    let room =
        window.map_or(u64::MAX, |window| window.saturating_sub(request.tokens() * 5 / 4).max(LEAST_REPLY_TOKENS));
    let wanted =
        spec.tuning.max_tokens.or((spec.name.wire == Wire::Anthropic).then_some(anthropic::DEFAULT_MAX_TOKENS));
    let spec = &ModelSpec {
        tuning: Tuning { max_tokens: wanted.map(|wanted| wanted.min(room)), ..spec.tuning },
        ..spec.clone()
    };
    let mut body = match spec.name.wire {
        Wire::Chat => chat::body(spec, &prompt, quirks),
        Wire::Responses => responses::body(spec, &prompt),
        Wire::Anthropic => anthropic::body(spec, &prompt, quirks),
        Wire::Ollama => ollama::body(spec, &prompt, window),
    };
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|name, _| quirks.refused_fields().all(|refused| refused != name));
    }
    without_blanks(body).to_string().into_bytes()
}

pub(crate) fn read(wire: Wire, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
    if event["error"].is_object() || !text(&event["error"]).is_empty() {
        return Err(Failure::from_event(&event["error"]));
    }
    if event["type"] == "error" || event["object"] == "error" {
        return Err(Failure::from_event(event));
    }
    match wire {
        Wire::Chat => chat::read(event, draft),
        Wire::Responses => responses::read(event, draft)?,
        Wire::Anthropic => anthropic::read(event, draft),
        Wire::Ollama => ollama::read(event, draft),
    }
    Ok(())
}

/// The blocks of reasoning that came with a reply's tool calls.
fn signed(reply: &Reply) -> &[Value] {
    reply.opaque.get("signed").map_or(&[], items)
}

fn function_tool(tool: &ToolSpec) -> Value {
    let ToolSpec { name, description, parameters } = tool;
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

/// OpenAI enforces a schema only if every object in it is closed and requires all its properties.
fn is_strict(schema: &Value) -> bool {
    let is_closed = |properties: &serde_json::Map<String, Value>| {
        schema["additionalProperties"] == false && items(&schema["required"]).len() == properties.len()
    };
    match schema {
        Value::Object(fields) => {
            schema["properties"].as_object().is_none_or(is_closed) && fields.values().all(is_strict)
        }
        Value::Array(schemas) => schemas.iter().all(is_strict),
        _ => true,
    }
}

/// A token count, bounded so that no sum of them can overflow.
fn count(value: &Value) -> u64 {
    value.as_f64().map_or(0, |count| count.min(1e9) as u64)
}
