//! JSON, one value to a line, and JSON-RPC on top of it.

use std::io;

use banto_core::json::items;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// A longer line counts as several that are not JSON.
const MAX_LINE_BYTES: u64 = 64 << 20;

pub(crate) struct Lines<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self(BufReader::new(reader))
    }

    /// `None` at the end, and null for a line that is not JSON.
    pub async fn next(&mut self) -> io::Result<Option<Value>> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            if (&mut self.0).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? == 0 {
                return Ok(None);
            }
        }
        Ok(Some(
            serde_json::from_str(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}')).unwrap_or_default(),
        ))
    }
}

pub(crate) fn line(value: &Value) -> Vec<u8> {
    format!("{value}\n").into()
}

pub(crate) fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub(crate) fn reply(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub(crate) fn refusal(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

pub(crate) fn no_such_method(id: &Value) -> Value {
    refusal(id, -32601, "Method not found")
}

pub(crate) fn count(value: &Value) -> u64 {
    // No real count is near this, and sums of them must not overflow.
    value.as_u64().unwrap_or(0).min(1 << 40)
}

/// A text, or the texts in a list of blocks.
pub(crate) fn words(content: &Value) -> String {
    let blocks = items(content).iter().filter_map(|block| block["text"].as_str().or(block["content"]["text"].as_str()));
    content.as_str().map_or_else(|| Vec::from_iter(blocks).join("\n"), String::from)
}
