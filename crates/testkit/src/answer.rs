//! What the fake model does with a request, and how that looks on each wire.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::Wire;

#[derive(Clone, Default)]
pub struct Answer {
    text: String,
    reasoning: String,
    calls: Vec<(String, Value)>,
    /// Input, output and cached input. With none, the input is counted from the request.
    usage: Option<(u64, u64, u64)>,
    /// A body to send in place of all the above.
    raw: Option<Vec<String>>,
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) delay: Duration,
    pub(crate) between_chunks: Duration,
    /// Stops before the chunk with this index, until the gate opens.
    pub(crate) pause: Option<(usize, Gate)>,
}

#[derive(Clone)]
pub struct Gate(Arc<Semaphore>);

impl Gate {
    pub fn closed() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub fn open(&self) {
        self.0.close();
    }

    pub async fn pass(&self) {
        let _ = self.0.acquire().await;
    }
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn read(path: &str) -> Self {
        Self::default().and_call("read", json!({"path": path}))
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self { status: Some(status), ..Self::raw([json!({"error": {"message": message}}).to_string()]) }
    }

    pub fn raw(chunks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { raw: Some(chunks.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// A Chat Completions stream of these deltas, with a finish reason if one is given.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, finish: Option<&str>) -> Self {
        let choices = deltas.into_iter().map(|delta| json!({"delta": delta}));
        let choices = choices.chain(finish.map(|reason| json!({"delta": {}, "finish_reason": reason})));
        Self::raw(choices.map(|choice| format!("data: {}\n\n", json!({"choices": [choice]}))))
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    pub fn thinking(self, reasoning: &str) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    pub fn usage(self, input: u64, output: u64, cached: u64) -> Self {
        Self { usage: Some((input, output, cached)), ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn spaced(self, between_chunks: Duration) -> Self {
        Self { between_chunks, ..self }
    }

    pub fn behind(self, gate: &Gate) -> Self {
        self.pausing_at(0, gate)
    }

    pub fn pausing_at(self, chunk: usize, gate: &Gate) -> Self {
        Self { pause: Some((chunk, gate.clone())), ..self }
    }

    /// With no wire, for Gemini's own API, which only its CLI speaks.
    pub(crate) fn chunks(&self, wire: Option<Wire>, request_bytes: usize) -> Vec<String> {
        if let Some(raw) = &self.raw {
            return raw.clone();
        }
        let call = |(name, arguments): &(String, Value)| Call {
            id: format!("call_{}", next_id()),
            name: name.clone(),
            arguments: arguments.clone(),
        };
        let (input, output, cached) = self.usage.unwrap_or((request_bytes as u64 / 3, 5, 0));
        let words = self.text.split_inclusive(' ').collect();
        let reasoning = Some(self.reasoning.as_str()).filter(|reasoning| !reasoning.is_empty());
        let reply = Reply { words, reasoning, calls: self.calls.iter().map(call).collect(), input, output, cached };
        let named = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
        let Some(wire) = wire else { return reply.gemini().iter().map(|event| format!("data: {event}\n\n")).collect() };
        match wire {
            Wire::Chat => reply
                .chat()
                .iter()
                .map(|event| format!("data: {event}\n\n"))
                .chain(["data: [DONE]\n\n".into()])
                .collect(),
            Wire::Responses => reply.responses().iter().map(named).collect(),
            Wire::Anthropic => reply.anthropic().iter().map(named).collect(),
            Wire::Ollama => reply.ollama().iter().map(|event| format!("{event}\n")).collect(),
        }
    }
}

fn next_id() -> u64 {
    static IDS: AtomicU64 = AtomicU64::new(0);
    IDS.fetch_add(1, Ordering::Relaxed)
}

struct Call {
    id: String,
    name: String,
    arguments: Value,
}

impl Call {
    fn halves(&self) -> [String; 2] {
        let json = self.arguments.to_string();
        let (first, second) = json.split_at(json.floor_char_boundary(json.len() / 2));
        [first.into(), second.into()]
    }
}

struct Reply<'a> {
    words: Vec<&'a str>,
    reasoning: Option<&'a str>,
    calls: Vec<Call>,
    input: u64,
    output: u64,
    cached: u64,
}

impl Reply<'_> {
    fn chat(&self) -> Vec<Value> {
        let mut deltas: Vec<Value> =
            self.reasoning.iter().map(|thought| json!({"reasoning_content": thought})).collect();
        deltas.extend(self.words.iter().map(|word| json!({"content": word})));
        for (index, call) in self.calls.iter().enumerate() {
            deltas.push(json!({"tool_calls": [{"index": index, "id": call.id, "function": {"name": call.name, "arguments": ""}}]}));
            deltas.extend(
                call.halves().map(|half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]})),
            );
        }
        let reason = if self.calls.is_empty() { "stop" } else { "tool_calls" };
        let usage = json!({"prompt_tokens": self.input, "completion_tokens": self.output, "prompt_tokens_details": {"cached_tokens": self.cached}});
        let events = deltas.into_iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}));
        events
            .chain([
                json!({"choices": [{"delta": {}, "finish_reason": reason}]}),
                json!({"choices": [], "usage": usage}),
            ])
            .collect()
    }

    fn responses(&self) -> Vec<Value> {
        let mut outputs: Vec<(Value, &str, Vec<String>)> = Vec::new();
        if let Some(thought) = self.reasoning {
            let item = json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": thought}], "encrypted_content": "sealed"});
            outputs.push((item, "response.reasoning_summary_text.delta", vec![thought.into()]));
        }
        if !self.words.is_empty() {
            let item = json!({"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": self.words.concat()}]});
            outputs.push((item, "response.output_text.delta", self.words.iter().map(|word| (*word).into()).collect()));
        }
        for call in &self.calls {
            let mut item = json!({"type": "function_call", "id": "fc_1", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string()});
            // Codex has each MCP server's tools in a namespace.
            if let Some((namespace, name)) = call.name.split_once("::") {
                (item["namespace"], item["name"]) = (namespace.into(), name.into());
            }
            outputs.push((item, "response.function_call_arguments.delta", call.halves().into()));
        }
        let mut events = vec![json!({"type": "response.created", "response": {"status": "in_progress", "output": []}})];
        for (index, (item, kind, deltas)) in outputs.iter().enumerate() {
            let mut opening = item.clone();
            for (key, empty) in [("arguments", json!("")), ("content", json!([])), ("summary", json!([]))] {
                opening.get_mut(key).into_iter().for_each(|field| *field = empty.clone());
            }
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": opening}));
            events.extend(
                deltas
                    .iter()
                    .map(|delta| json!({"type": kind, "output_index": index, "summary_index": 0, "delta": delta})),
            );
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        let usage = json!({"input_tokens": self.input, "output_tokens": self.output, "total_tokens": self.input + self.output, "input_tokens_details": {"cached_tokens": self.cached}});
        let output: Vec<_> = outputs.iter().map(|(item, ..)| item).collect();
        events.push(json!({"type": "response.completed", "response": {"id": "resp_1", "status": "completed", "output": output, "usage": usage}}));
        events
    }

    fn anthropic(&self) -> Vec<Value> {
        let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
        if let Some(thought) = self.reasoning {
            let deltas = vec![
                json!({"type": "thinking_delta", "thinking": thought}),
                json!({"type": "signature_delta", "signature": "sealed"}),
            ];
            blocks.push((json!({"type": "thinking", "thinking": ""}), deltas));
        }
        if !self.words.is_empty() {
            let deltas = self.words.iter().map(|word| json!({"type": "text_delta", "text": word}));
            blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
        }
        for call in &self.calls {
            let deltas = call.halves().map(|half| json!({"type": "input_json_delta", "partial_json": half}));
            blocks.push((json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}), deltas.into()));
        }
        let usage = json!({"input_tokens": self.input - self.cached, "cache_read_input_tokens": self.cached, "output_tokens": 1});
        let message = json!({"id": format!("msg_{}", next_id()), "type": "message", "role": "assistant", "model": "fake", "content": [], "usage": usage});
        let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        for (index, (block, deltas)) in blocks.iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(
                deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let reason = if self.calls.is_empty() { "end_turn" } else { "tool_use" };
        events.push(
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": self.output}}),
        );
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn gemini(&self) -> Vec<Value> {
        let mut parts = Vec::from_iter(self.reasoning.iter().map(|thought| json!({"text": thought, "thought": true})));
        parts.extend(self.words.iter().map(|word| json!({"text": word})));
        parts
            .extend(self.calls.iter().map(|call| json!({"functionCall": {"name": call.name, "args": call.arguments}})));
        let event = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
        let mut events = Vec::from_iter(parts.into_iter().map(event));
        if let Some(last) = events.last_mut() {
            last["candidates"][0]["finishReason"] = "STOP".into();
            last["usageMetadata"] = json!({"promptTokenCount": self.input, "candidatesTokenCount": self.output, "totalTokenCount": self.input + self.output});
        }
        events
    }

    fn ollama(&self) -> Vec<Value> {
        let mut messages: Vec<Value> =
            self.reasoning.iter().map(|thought| json!({"content": "", "thinking": thought})).collect();
        messages.extend(self.words.iter().map(|word| json!({"content": word})));
        let call = |call: &Call| json!({"content": "", "tool_calls": [{"function": {"name": call.name, "arguments": call.arguments}}]});
        messages.extend(self.calls.iter().map(call));
        let end =
            json!({"done": true, "done_reason": "stop", "prompt_eval_count": self.input, "eval_count": self.output});
        messages.into_iter().map(|message| json!({"message": message, "done": false})).chain([end]).collect()
    }
}
