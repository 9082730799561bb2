//! OpenAI Chat Completions, which LM Studio, vLLM, llama.cpp, Gemini and most gateways also speak.

use banto_core::json::{items, text, without_blanks};
use banto_core::{Message, Reply, ToolCall, Usage};
use serde_json::{Value, json};

use super::{count, function_tool, is_strict, signed};
use crate::ModelSpec;
use crate::adapt::Prompt;
use crate::quirks::{Quirk, Quirks};
use crate::stream::{Draft, Fragment};

const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

pub fn body(spec: &ModelSpec, prompt: &Prompt, quirks: &Quirks) -> Value {
    let system = (!prompt.system.is_empty()).then(|| json!({"role": "system", "content": prompt.system}));
    let messages: Vec<_> = system.into_iter().chain(prompt.messages.iter().map(|each| message(each, quirks))).collect();
    let format = prompt.schema.as_ref().map(|schema| {
        json!({"type": "json_schema", "json_schema": {"name": "reply", "strict": is_strict(schema), "schema": schema}})
    });
    let limit = if quirks.has(Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
    let thinking = spec.tuning.thinking;
    json!({
        "model": spec.name.id,
        "stream": true,
        "stream_options": {"include_usage": true},
        limit: spec.tuning.max_tokens,
        "temperature": spec.tuning.temperature,
        // No switch for thinking is standard. Servers ignore the ones they do not know, or name them in an error.
        "enable_thinking": thinking.filter(|on| !on),
        "chat_template_kwargs": thinking.filter(|on| !on).map(|on| json!({"enable_thinking": on})),
        "reasoning_effort": thinking.filter(|on| !on).map(|_| "none"),
        "response_format": format,
        "tools": prompt.tools.iter().map(function_tool).collect::<Vec<_>>(),
        "messages": messages,
    })
}

fn message(message: &Message, quirks: &Quirks) -> Value {
    match message {
        Message::User { text, images } if images.is_empty() => json!({"role": "user", "content": text}),
        Message::User { text, images } => {
            let images =
                images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
            let parts: Vec<_> = [json!({"type": "text", "text": text})].into_iter().chain(images).collect();
            json!({"role": "user", "content": parts})
        }
        Message::Assistant(reply) => assistant(reply, quirks),
        Message::Tool(result) => json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text}),
    }
}

fn assistant(reply: &Reply, quirks: &Quirks) -> Value {
    let call = |call: &ToolCall| {
        // The value that Google gives for calls that have no signature of their own.
        let stand_in = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        without_blanks(json!({
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments.to_json().to_string()},
            "extra_content": call.opaque.clone().or(quirks.has(Quirk::AlwaysSignature).then_some(stand_in)),
        }))
    };
    let mut message = json!({
        "role": "assistant",
        "content": (!reply.text.is_empty()).then_some(&reply.text),
        "tool_calls": reply.calls.iter().map(call).collect::<Vec<_>>(),
    });
    if !reply.calls.is_empty() {
        // Reasoning goes back in the field that it came in.
        if let Some(field) = reply.opaque.get("reasoning_field").and_then(Value::as_str) {
            message[field] = json!(reply.reasoning);
        }
        message["reasoning_details"] = json!(signed(reply));
    }
    if quirks.has(Quirk::AlwaysReasoning) {
        message["reasoning_content"] = json!(if reply.reasoning.is_empty() { " " } else { &reply.reasoning });
    }
    without_blanks(message)
}

pub fn read(event: &Value, draft: &mut Draft) {
    let choice = &event["choices"][0];
    for usage in [&event["usage"], &event["x_groq"]["usage"], &choice["usage"]] {
        let input = count(&usage["prompt_tokens"]);
        let details = &usage["prompt_tokens_details"];
        draft.report(Usage {
            input,
            // Gemini counts its reasoning in the total alone.
            output: count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(input)),
            cache_read: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
            cache_write: count(&details["cache_write_tokens"]),
            estimated: false,
        });
    }

    // A server that ignores `stream` sends the whole message at once.
    let is_whole = !choice["delta"].is_object() && choice["message"].is_object();
    let delta = &choice[if is_whole { "message" } else { "delta" }];
    if let Some(field) = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty()) {
        draft.opaque.insert("reasoning_field".into(), field.into());
        draft.reasoning(text(&delta[field]));
    }
    items(&delta["reasoning_details"]).iter().for_each(|detail| keep_detail(detail, &mut draft.signed));
    draft.text(text(&delta["content"]));
    draft.text(text(&delta["refusal"]));
    for part in items(&delta["content"]) {
        items(&part["thinking"]).iter().for_each(|thought| draft.reasoning(text(&thought["text"])));
        draft.text(text(&part["text"]));
    }

    for call in items(&delta["tool_calls"]) {
        draft.call(Fragment {
            index: call["index"].as_u64(),
            id: text(&call["id"]),
            name: text(&call["function"]["name"]),
            arguments: &call["function"]["arguments"],
            opaque: &call["extra_content"],
        });
    }
    let old_style = &delta["function_call"];
    draft.call(Fragment { name: text(&old_style["name"]), arguments: &old_style["arguments"], ..Fragment::EMPTY });
    draft.call(Fragment { opaque: &delta["extra_content"], ..Fragment::EMPTY });

    draft.stop(text(&choice["finish_reason"]));
    if is_whole {
        draft.close();
    }
}

/// OpenRouter streams each block of reasoning in pieces, and wants it back whole.
fn keep_detail(detail: &Value, kept: &mut Vec<Value>) {
    let continues = |last: &&mut Value| {
        detail["type"] == "reasoning.text" && last["type"] == detail["type"] && last["index"] == detail["index"]
    };
    match kept.last_mut().filter(continues) {
        Some(last) => {
            last["text"] = format!("{}{}", text(&last["text"]), text(&detail["text"])).into();
            if !text(&detail["signature"]).is_empty() {
                last["signature"] = detail["signature"].clone();
            }
        }
        None => kept.push(detail.clone()),
    }
}
