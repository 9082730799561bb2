//! OpenAI Responses. Nothing is stored on the server, so reasoning travels back encrypted.

use banto_core::json::{items, text, without_blanks};
use banto_core::{Message, ToolSpec, Usage};
use serde_json::{Value, json};

use super::{count, is_strict, signed};
use crate::ModelSpec;
use crate::adapt::Prompt;
use crate::failure::Failure;
use crate::stream::{Draft, Fragment};

pub fn body(spec: &ModelSpec, prompt: &Prompt) -> Value {
    let tool = |ToolSpec { name, description, parameters }: &ToolSpec| json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false});
    let format = prompt.schema.as_ref().map(|schema| {
        json!({"format": {"type": "json_schema", "name": "reply", "strict": is_strict(schema), "schema": schema}})
    });
    // Every reasoning model takes `low`; only some take `none`.
    let reasoning =
        spec.tuning.thinking.map(|on| if on { json!({"summary": "auto"}) } else { json!({"effort": "low"}) });
    json!({
        "model": spec.name.id,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": spec.tuning.max_tokens,
        "temperature": spec.tuning.temperature,
        "reasoning": reasoning,
        "text": format,
        "tools": prompt.tools.iter().map(tool).collect::<Vec<_>>(),
        "instructions": (!prompt.system.is_empty()).then_some(&prompt.system),
        "input": prompt.messages.iter().flat_map(input_items).collect::<Vec<_>>(),
    })
}

fn input_items(message: &Message) -> Vec<Value> {
    match message {
        Message::User { text, images } if images.is_empty() => vec![json!({"role": "user", "content": text})],
        Message::User { text, images } => {
            let image = |url| json!({"type": "input_image", "image_url": url, "detail": "auto"});
            let images = images.iter().map(|each| image(each.data_url()));
            let parts: Vec<_> = [json!({"type": "input_text", "text": text})].into_iter().chain(images).collect();
            vec![json!({"role": "user", "content": parts})]
        }
        Message::Assistant(reply) => {
            let mut input = signed(reply).to_vec();
            if !reply.text.is_empty() {
                let message = json!({"role": "assistant", "content": reply.text, "phase": reply.opaque.get("phase")});
                input.push(without_blanks(message));
            }
            input.extend(reply.calls.iter().map(|call| {
                let arguments = call.arguments.to_json().to_string();
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
            }));
            input
        }
        Message::Tool(result) => {
            vec![json!({"type": "function_call_output", "call_id": result.call_id, "output": result.text})]
        }
    }
}

pub fn read(event: &Value, draft: &mut Draft) -> Result<(), Failure> {
    let index = event["output_index"].as_u64();
    match text(&event["type"]) {
        "response.output_text.delta" | "response.refusal.delta" => draft.text(text(&event["delta"])),
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            draft.reasoning(text(&event["delta"]));
        }
        "response.function_call_arguments.delta" => {
            draft.call(Fragment { index, arguments: &event["delta"], ..Fragment::EMPTY });
        }
        "response.output_item.added" => match text(&event["item"]["type"]) {
            "function_call" => draft.call(Fragment { arguments: &Value::Null, ..call(&event["item"], index) }),
            "message" => draft.paragraph(),
            _ => {}
        },
        "response.output_item.done" => finished_item(&event["item"], index, draft),
        "response.completed" | "response.incomplete" | "response.failed" | "response.done" => {
            return finished_response(&event["response"], draft);
        }
        // A server that ignores `stream` sends the whole response at once.
        _ if event["output"].is_array() => return finished_response(event, draft),
        _ => {}
    }
    Ok(())
}

fn call<'a>(item: &'a Value, index: Option<u64>) -> Fragment<'a> {
    let (id, name) = (text(&item["call_id"]), text(&item["name"]));
    Fragment { index, id, name, arguments: &item["arguments"], opaque: &Value::Null }
}

/// A finished item repeats what was streamed for it, but some servers stream nothing before it.
fn finished_item(item: &Value, index: Option<u64>, draft: &mut Draft) {
    match text(&item["type"]) {
        "function_call" => draft.whole_call(call(item, index)),
        "message" => {
            if !draft.has_text() {
                for part in items(&item["content"]) {
                    draft.text(part["text"].as_str().unwrap_or(text(&part["refusal"])));
                }
            }
            if item["phase"].is_string() {
                draft.opaque.insert("phase".into(), item["phase"].clone());
            }
        }
        "reasoning" if item["encrypted_content"].is_string() => {
            let (id, summary, encrypted) = (&item["id"], items(&item["summary"]), &item["encrypted_content"]);
            let kept = json!({"type": "reasoning", "id": id, "summary": summary, "encrypted_content": encrypted});
            draft.signed.push(kept);
        }
        _ => {}
    }
}

fn finished_response(response: &Value, draft: &mut Draft) -> Result<(), Failure> {
    let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    draft.report(Usage {
        input: count(&usage["input_tokens"]),
        output: count(&usage["output_tokens"]),
        cache_read: count(&details["cached_tokens"]),
        cache_write: count(&details["cache_write_tokens"]),
        estimated: false,
    });
    if response["status"] == "failed" || response["error"].is_object() {
        return Err(Failure::from_event(&response["error"]));
    }
    let has_reasoning = !draft.signed.is_empty();
    let has_calls = draft.has_calls();
    for (index, item) in (0..).zip(items(&response["output"])) {
        let was_streamed =
            if item["type"] == "reasoning" { has_reasoning } else { item["type"] == "function_call" && has_calls };
        if !was_streamed {
            finished_item(item, Some(index), draft);
        }
    }
    if response["status"] == "incomplete" {
        draft.stop(response["incomplete_details"]["reason"].as_str().unwrap_or("length"));
    }
    draft.close();
    Ok(())
}
