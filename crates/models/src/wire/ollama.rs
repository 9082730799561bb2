//! Ollama's own API, the only one of its routes on which the context window can be set. Built-in models speak it too.

use std::time::Duration;

use banto_core::json::{items, text, without_blanks};
use banto_core::{Message, Usage};
use banto_net::Client;
use serde_json::{Value, json};

use super::{authorise, count, function_tool, root};
use crate::ModelSpec;
use crate::adapt::Prompt;
use crate::stream::{Draft, Fragment};

pub fn body(spec: &ModelSpec, prompt: &Prompt, window: Option<u64>) -> Value {
    let system = (!prompt.system.is_empty()).then(|| json!({"role": "system", "content": prompt.system}));
    let tuning = spec.tuning;
    json!({
        "model": spec.name.id,
        "stream": true,
        "options": without_blanks(json!({"num_ctx": window, "num_predict": tuning.max_tokens, "temperature": tuning.temperature})),
        "think": tuning.thinking,
        "format": prompt.schema,
        "tools": prompt.tools.iter().map(function_tool).collect::<Vec<_>>(),
        "messages": system.into_iter().chain(prompt.messages.iter().map(message)).collect::<Vec<_>>(),
    })
}

fn message(message: &Message) -> Value {
    without_blanks(match message {
        Message::User { text, images } => {
            let images: Vec<_> = images.iter().map(|image| &image.base64).collect();
            json!({"role": "user", "content": text, "images": images})
        }
        Message::Assistant(reply) => {
            let calls = reply.calls.iter();
            let calls = calls.map(
                |call| json!({"id": call.id, "function": {"name": call.name, "arguments": call.arguments.to_json()}}),
            );
            let thinking = (!reply.calls.is_empty() && !reply.reasoning.is_empty()).then_some(&reply.reasoning);
            json!({"role": "assistant", "content": reply.text, "thinking": thinking, "tool_calls": calls.collect::<Vec<_>>()})
        }
        Message::Tool(result) => {
            json!({"role": "tool", "tool_name": result.tool, "tool_call_id": result.call_id, "content": result.text})
        }
    })
}

pub fn read(event: &Value, draft: &mut Draft) {
    let message = &event["message"];
    draft.reasoning(text(&message["thinking"]));
    draft.text(text(&message["content"]));
    for call in items(&message["tool_calls"]) {
        let (id, name, arguments) =
            (text(&call["id"]), text(&call["function"]["name"]), &call["function"]["arguments"]);
        draft.call(Fragment { id, name, arguments, ..Fragment::EMPTY });
    }
    if event["done"] == true {
        let (input, output) = (count(&event["prompt_eval_count"]), count(&event["eval_count"]));
        draft.report(Usage { input, output, cache_read: count(&event["prompt_cached_count"]), ..Usage::default() });
        draft.stop(text(&event["done_reason"]));
        draft.close();
    }
}

/// The context length that the model was trained for, if the server says. An error means that it could not be asked.
pub async fn trained_length(client: &Client, spec: &ModelSpec) -> Result<Option<u64>, banto_net::Error> {
    let request =
        authorise(client.post(format!("{}/api/show", root(spec))), spec).json(&json!({"model": spec.name.id}));
    let shown: Value = request.timeout(Duration::from_secs(2)).send().await?.json().await.unwrap_or_default();
    let architecture = text(&shown["model_info"]["general.architecture"]);
    Ok(shown["model_info"][format!("{architecture}.context_length")].as_u64().filter(|length| *length > 0))
}
