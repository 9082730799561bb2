//! Anthropic Messages, with cache markers on the system prompt and on the end of the history.

use banto_core::json::{items, text};
use banto_core::{Message, ToolSpec, Usage};
use serde_json::{Value, json};

use super::{count, signed};
use crate::ModelSpec;
use crate::adapt::Prompt;
use crate::quirks::{Quirk, Quirks};
use crate::stream::{Draft, Fragment};

/// The API insists on a limit.
pub const DEFAULT_MAX_TOKENS: u64 = 8192;
const LEAST_THINKING_BUDGET: u64 = 1024;

pub fn body(spec: &ModelSpec, prompt: &Prompt, quirks: &Quirks) -> Value {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, blocks) in prompt.messages.iter().map(blocks) {
        match turns.last_mut() {
            // Tool results and the user's next words share a turn.
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    let mut system: Vec<Value> = text_block(&prompt.system).into_iter().collect();
    if !quirks.has(Quirk::NoCacheMarkers) {
        // A marker caches all that comes before it, and tools come before the system prompt.
        // What is recalled for a message is not sent again, so the next turn's request matches only up to before it.
        let said = turns
            .iter()
            .rposition(|(role, blocks)| *role == "user" && blocks.iter().any(|block| block["type"] == "text"));
        let ends = [said.and_then(|said| said.checked_sub(1)), turns.len().checked_sub(1)];
        let marked = turns.iter_mut().enumerate().filter(|(index, _)| ends.contains(&Some(*index)));
        for block in system.last_mut().into_iter().chain(marked.filter_map(|(_, (_, blocks))| blocks.last_mut())) {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
    }

    let max_tokens = spec.tuning.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    let thinking = spec.tuning.thinking.map(|on| match (on, quirks.has(Quirk::BudgetThinking)) {
        (false, _) => json!({"type": "disabled"}),
        (true, false) => json!({"type": "adaptive"}),
        (true, true) => json!({"type": "enabled", "budget_tokens": (max_tokens / 2).max(LEAST_THINKING_BUDGET)}),
    });
    let tool =
        |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
    json!({
        "model": spec.name.id,
        "stream": true,
        "max_tokens": max_tokens,
        "temperature": spec.tuning.temperature,
        "thinking": thinking,
        "output_config": prompt.schema.as_ref().map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
        "tools": prompt.tools.iter().map(tool).collect::<Vec<_>>(),
        "system": system,
        "messages": turns.iter().map(|(role, blocks)| json!({"role": role, "content": blocks})).collect::<Vec<_>>(),
    })
}

fn blocks(message: &Message) -> (&'static str, Vec<Value>) {
    match message {
        Message::User { text, images } => {
            let images = images.iter().map(|image| {
                json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
            });
            ("user", images.chain(text_block(text)).collect())
        }
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| {
                json!({"type": "tool_use", "id": tool_id(&call.id), "name": call.name, "input": call.arguments.to_json()})
            });
            ("assistant", signed(reply).iter().cloned().chain(text_block(&reply.text)).chain(calls).collect())
        }
        Message::Tool(result) => {
            let (id, content, failed) = (tool_id(&result.call_id), &result.text, result.failed);
            ("user", vec![json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed})])
        }
    }
}

/// The API refuses a blank one.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

/// An id that another vendor's model made may hold characters that this API refuses.
fn tool_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

pub fn read(event: &Value, draft: &mut Draft) {
    let (index, delta) = (event["index"].as_u64(), &event["delta"]);
    match (text(&event["type"]), text(&delta["type"])) {
        ("message_start", _) => report(&event["message"]["usage"], draft),
        ("content_block_start", _) => start_block(&event["content_block"], index, draft),
        ("content_block_delta", "text_delta") => draft.text(text(&delta["text"])),
        ("content_block_delta", "input_json_delta") => {
            draft.call(Fragment { index, arguments: &delta["partial_json"], ..Fragment::EMPTY });
        }
        ("content_block_delta", "thinking_delta") => {
            draft.reasoning(text(&delta["thinking"]));
            extend_thinking("thinking", delta, draft);
        }
        ("content_block_delta", "signature_delta") => extend_thinking("signature", delta, draft),
        ("message_delta", _) => {
            report(&event["usage"], draft);
            draft.stop(text(&delta["stop_reason"]));
        }
        ("message_stop", _) => draft.close(),
        // A server that ignores `stream` sends the whole message at once.
        ("message", _) => {
            (0..).zip(items(&event["content"])).for_each(|(index, block)| start_block(block, Some(index), draft));
            report(&event["usage"], draft);
            draft.stop(text(&event["stop_reason"]));
            draft.close();
        }
        _ => {}
    }
}

fn start_block(block: &Value, index: Option<u64>, draft: &mut Draft) {
    match text(&block["type"]) {
        "text" => draft.text(text(&block["text"])),
        "tool_use" => {
            let (id, name) = (text(&block["id"]), text(&block["name"]));
            draft.call(Fragment { index, id, name, arguments: &block["input"], opaque: &Value::Null });
        }
        "thinking" | "redacted_thinking" => {
            draft.reasoning(text(&block["thinking"]));
            draft.signed.push(block.clone());
        }
        _ => {}
    }
}

/// A thinking block must go back exactly as it came, signature included.
fn extend_thinking(field: &str, delta: &Value, draft: &mut Draft) {
    if let Some(Value::Object(block)) = draft.signed.last_mut() {
        match block.get_mut(field) {
            Some(Value::String(kept)) => kept.push_str(text(&delta[field])),
            _ => drop(block.insert(field.into(), text(&delta[field]).into())),
        }
    }
}

/// Here `input_tokens` leaves out what was read from or written to the cache.
fn report(usage: &Value, draft: &mut Draft) {
    let (cache_read, cache_write) =
        (count(&usage["cache_read_input_tokens"]), count(&usage["cache_creation_input_tokens"]));
    let input = count(&usage["input_tokens"]) + cache_read + cache_write;
    draft.report(Usage { input, output: count(&usage["output_tokens"]), cache_read, cache_write, estimated: false });
}
