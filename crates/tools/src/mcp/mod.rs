//! The MCP client. The prompt lists only the servers; `loadTools` starts one and offers its tools, as `<server>_<tool>`.

mod config;
mod server;
mod tool;

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::text::preview;
use banto_core::{Call, Effect, Run, Shelf, Tool, ToolOutput, ToolSpec};
use banto_net::Client;
use serde_json::{Map, Value, json};

pub(crate) use config::ServerConfig;
pub use server::McpServer;

use crate::{Workspace, overflow};
use banto_core::arguments::{Args, spec};
use tool::McpTool;

/// From a server with more tools than this, the model picks those that it needs.
const LOADED_AT_ONCE: usize = 20;

#[derive(Clone)]
pub struct McpServers {
    pub servers: Vec<Arc<McpServer>>,
    workspace: Workspace,
}

impl McpServers {
    /// Whether one of them could have a tool with this name. None is started to find out.
    pub fn may_have(&self, tool: &str) -> bool {
        self.servers.iter().any(|server| is_from(server.name(), tool))
    }

    pub fn for_tasks(&self) -> Self {
        Self {
            servers: self.servers.iter().filter(|server| server.config.serves_tasks).cloned().collect(),
            ..self.clone()
        }
    }

    pub(crate) fn new(
        configs: &[ServerConfig],
        environment: Vec<(String, String)>,
        workspace: &Workspace,
        client: &Client,
    ) -> Self {
        let server = |config: &ServerConfig| {
            McpServer::new(config.clone(), environment.clone(), workspace.clone(), client.clone())
        };
        Self { servers: configs.iter().map(server).map(Arc::new).collect(), workspace: workspace.clone() }
    }

    async fn tools_of(&self, server: &Arc<McpServer>) -> Result<Vec<McpTool>, String> {
        Ok(server
            .tools()
            .await?
            .iter()
            .map(|listed| McpTool::new(server.clone(), listed, self.workspace.clone()))
            .collect())
    }
}

/// A tool's name begins with its server's.
fn is_from(server: &str, tool: &str) -> bool {
    tool.strip_prefix(server).is_some_and(|rest| rest.starts_with('_'))
}

#[async_trait]
impl Shelf for McpServers {
    fn catalogue(&self, run: &Run) -> Option<(String, Arc<dyn Tool>)> {
        let is_wanted = |server: &Arc<McpServer>| {
            let declared = run.duty().map_or(&[][..], |duty| &duty.tools);
            run.person.is_admin() || declared.iter().any(|tool| is_from(server.name(), tool))
        };
        let wanted =
            Self { servers: self.servers.iter().filter(|server| is_wanted(server)).cloned().collect(), ..self.clone() };
        let line = |server: &Arc<McpServer>| match &server.config.description {
            Some(description) => format!("\n- {}: {description}", server.name()),
            None => format!("\n- {}", server.name()),
        };
        let text = format!(
            "Tool servers. Call loadTools to get one's tools.{}",
            wanted.servers.iter().map(line).collect::<String>()
        );
        (!wanted.servers.is_empty()).then(|| (text, Arc::new(wanted) as Arc<dyn Tool>))
    }

    async fn tool(&self, name: &str, _: &Run) -> Option<Result<Arc<dyn Tool>, String>> {
        let owns = |server: &&Arc<McpServer>| is_from(server.name(), name);
        let server = self.servers.iter().filter(owns).max_by_key(|server| server.name().len())?;
        let found = self.tools_of(server).await.map(|tools| tools.into_iter().find(|tool| tool.spec.name == name));
        found.transpose().map(|found| found.map(|tool| Arc::new(tool) as Arc<dyn Tool>))
    }
}

#[async_trait]
impl Tool for McpServers {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"server": {"type": "string"}, "tools": {"type": "array", "items": {"type": "string"}, "description": "Which, if it has many"}});
        spec("loadTools", "Get a tool server's tools.", &["server"], properties)
    }

    fn effects(&self) -> &'static [Effect] {
        &[]
    }

    async fn call(&self, arguments: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let name = Args(arguments).text(&["server", "name"])?;
        let server = self.servers.iter().find(|server| server.name().eq_ignore_ascii_case(&name));
        let tools = self
            .tools_of(server.ok_or_else(|| format!("There is no server named {name}. Use a name from the list."))?)
            .await?;

        let wanted = arguments.get("tools").map(Value::to_string).unwrap_or_default();
        let wanted: Vec<&str> = wanted.split(['[', ']', '"', ',', ' ']).collect();
        let is_wanted = |tool: &&McpTool| {
            tools.len() <= LOADED_AT_ONCE || wanted.contains(&&*tool.spec.name) || wanted.contains(&&*tool.own_name)
        };
        let unlocks: Vec<String> =
            tools.iter().filter(is_wanted).take(LOADED_AT_ONCE).map(|tool| tool.spec.name.clone()).collect();
        if unlocks.is_empty() {
            let list: String = tools
                .iter()
                .map(|tool| format!("\n- {}: {}", tool.spec.name, preview(&tool.spec.description, 80)))
                .collect();
            let text = format!(
                "It has {} tools. Call again with `tools` naming up to {LOADED_AT_ONCE} of them.{list}",
                tools.len()
            );
            return Ok(overflow::ends(&self.workspace, text, false).into());
        }
        Ok(ToolOutput { text: format!("You can now call: {}", unlocks.join(", ")), unlocks, ..ToolOutput::default() })
    }
}
