//! One of a server's tools.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::json::text;
use banto_core::text::preview;
use banto_core::{Call, Concern, Effect, Image, Tool, ToolOutput, ToolSpec};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value};
use url::Url;

use super::McpServer;
use crate::{Workspace, overflow};

const MAX_IMAGES: usize = 4;

pub(super) struct McpTool {
    pub spec: ToolSpec,
    /// What its server calls it.
    pub own_name: String,
    /// By the server's own word. A tool that says nothing is taken to change things.
    is_read_only: bool,
    server: Arc<McpServer>,
    workspace: Workspace,
}

impl McpTool {
    pub fn new(server: Arc<McpServer>, listed: &Value, workspace: Workspace) -> Self {
        let own_name = text(&listed["name"]).to_owned();
        // Model APIs take only such names.
        let name =
            format!("{}_{own_name}", server.name()).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let (name, description) = (name.chars().take(64).collect(), preview(text(&listed["description"]), 1024));
        let spec = ToolSpec { name, description, parameters: listed["inputSchema"].clone() };
        Self { spec, own_name, is_read_only: listed["annotations"]["readOnlyHint"] == true, server, workspace }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn effects(&self) -> &'static [Effect] {
        use Effect::{ReadsPrivate, ReadsUntrusted, SendsOutward, Writes};
        match (self.is_read_only, self.server.config.trusted) {
            (true, true) => &[ReadsPrivate],
            (true, false) => &[ReadsPrivate, ReadsUntrusted],
            (false, true) => &[ReadsPrivate, Writes, SendsOutward],
            (false, false) => &[ReadsPrivate, ReadsUntrusted, Writes, SendsOutward],
        }
    }

    async fn concerns(&self, arguments: &Map<String, Value>, _: &Call) -> Result<Vec<Concern>, String> {
        if !self.is_read_only {
            return Ok(vec![Concern::SendsOutward]);
        }
        // Reading an address tells that address whatever is in it.
        let (mut values, mut concerns): (Vec<_>, _) = (arguments.values().collect(), Vec::new());
        while let Some(value) = values.pop() {
            values.extend(
                value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values)),
            );
            if let Some(host) = Url::parse(text(value)).ok().as_ref().and_then(Url::host_str) {
                concerns.push(Concern::Fetches { url: text(value).into(), host: host.into() });
            }
        }
        Ok(concerns)
    }

    async fn call(&self, arguments: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let result = self.server.call(&self.own_name, arguments, self.is_read_only).await?;
        let (mut parts, mut images) = (Vec::new(), Vec::new());
        for block in result["content"].as_array().into_iter().flatten() {
            let image = || Image::from_bytes(&BASE64_STANDARD.decode(text(&block["data"])).ok()?).ok();
            parts.push(match text(&block["type"]) {
                "text" => text(&block["text"]).into(),
                "resource" if block["resource"]["text"].is_string() => text(&block["resource"]["text"]).into(),
                "resource_link" => format!("{}: {}", text(&block["name"]), text(&block["uri"])),
                "image"
                    if images.len() < MAX_IMAGES
                        && let Some(image) = image() =>
                {
                    images.push(image);
                    "[An image.]".into()
                }
                kind => format!("[Content of the kind `{kind}`, which cannot be shown.]"),
            });
        }
        if parts.is_empty() {
            parts.push(
                result.get("structuredContent").map_or_else(|| "[The result is empty.]".into(), Value::to_string),
            );
        }
        let text = overflow::ends(&self.workspace, parts.join("\n"), !self.server.config.trusted);
        if result["isError"] == true { Err(text) } else { Ok(ToolOutput { images, ..text.into() }) }
    }
}
