//! The MCP server named `banto`. It has only tools, and takes one request at a time.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use banto_core::json::text;
use banto_core::{ToolCall, ToolResult, ToolSpec};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use crate::lines::{Lines, line, no_such_method, refusal, reply};

pub(crate) const NAME: &str = "banto";
/// The first argument that makes banto's binary a [`relay`].
pub const RELAY_ARGUMENT: &str = "--relay";
/// Newest first. They do not differ in what this server uses.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub struct Server<'a, F> {
    pub tools: &'a [ToolSpec],
    pub instructions: &'a str,
    pub call: F,
}

impl<F: Fn(ToolCall) -> R, R: Future<Output = ToolResult>> Server<'_, F> {
    /// Returns when the client closes its end.
    pub async fn serve(&self, input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut lines = Lines::new(input);
        while let Some(message) = lines.next().await? {
            if let Some(answer) = self.answer(&message).await {
                output.write_all(&line(&answer)).await?;
                output.flush().await?;
            }
        }
        Ok(())
    }

    async fn answer(&self, message: &Value) -> Option<Value> {
        if !message.is_object() {
            return Some(refusal(&Value::Null, -32700, "Send one JSON-RPC message on each line."));
        }
        let (id, params) = (message.get("id")?, &message["params"]);
        let result = match message["method"].as_str()? {
            "initialize" => {
                let version = VERSIONS.into_iter().find(|version| params["protocolVersion"] == *version);
                json!({
                    "protocolVersion": version.unwrap_or(VERSIONS[0]),
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": NAME, "version": env!("CARGO_PKG_VERSION")},
                    "instructions": self.instructions,
                })
            }
            "ping" => json!({}),
            "tools/list" => {
                let listed = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.parameters});
                json!({"tools": Value::from_iter(self.tools.iter().map(listed))})
            }
            "tools/call" => {
                let result = (self.call)(ToolCall::new(text(&params["name"]), params["arguments"].clone())).await;
                let images = result
                    .images
                    .iter()
                    .map(|image| json!({"type": "image", "mimeType": image.media_type, "data": image.base64}));
                let content = [json!({"type": "text", "text": result.text})].into_iter().chain(images);
                json!({"content": Value::from_iter(content), "isError": result.failed})
            }
            _ => return Some(no_such_method(id)),
        };
        Some(reply(id, result))
    }
}

/// What a CLI starts as its MCP server. It joins stdin and stdout to the socket on which banto serves that CLI.
pub fn relay(socket: &Path) -> io::Result<()> {
    let mut incoming = UnixStream::connect(socket)?;
    let mut outgoing = incoming.try_clone()?;
    std::thread::spawn(move || pump(&mut io::stdin(), &mut outgoing).and(outgoing.shutdown(std::net::Shutdown::Both)));
    pump(&mut incoming, &mut io::stdout())
}

/// `io::copy` would splice, which holds a pipe's lock while it waits and so blocks the other side.
fn pump(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
        to.flush()?;
    }
    Ok(())
}
