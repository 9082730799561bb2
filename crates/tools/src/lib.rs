//! The tools that a model may call.

mod attachments;
mod editor;
mod exec;
mod fence;
mod mcp;
mod overflow;
mod planted;
mod project;
mod read;
mod search;
mod skills;
mod web;
mod workspace;

use std::sync::Arc;

use banto_core::Tool;
use banto_core::settings::Settings;
use banto_net::{Client, Fetcher, NetConfig};
use banto_sandbox::{Sandbox, SandboxConfig};

pub use attachments::{Attachments, Intake, RECEIVED};
pub use mcp::McpServers;
pub use skills::{Skill, Skills};
pub use workspace::Workspace;

#[derive(Clone, Debug)]
pub struct ToolsConfig {
    pub sandbox: SandboxConfig,
    search: Option<web::SearchEngine>,
    mcp: Vec<mcp::ServerConfig>,
    net: NetConfig,
}

impl ToolsConfig {
    pub fn read(settings: &mut Settings, net: &NetConfig, zone: Option<&str>) -> Self {
        let mut sandbox = SandboxConfig::read(settings);
        (sandbox.network_environment, sandbox.zone) = (net.as_environment(), zone.map(String::from));
        Self {
            sandbox,
            search: web::SearchEngine::read(settings),
            mcp: mcp::ServerConfig::read_all(settings),
            net: net.clone(),
        }
    }

    /// The tools that are always offered, to those who may use them.
    pub fn tools(&self, workspace: &Workspace, client: &Client) -> Vec<Arc<dyn Tool>> {
        let mut tools: Vec<Arc<dyn Tool>> = vec![
            Arc::new(read::Read(workspace.clone())),
            Arc::new(editor::Editor(workspace.clone())),
            Arc::new(search::Glob(workspace.clone())),
            Arc::new(search::Grep(workspace.clone())),
            Arc::new(exec::Exec { workspace: workspace.clone(), sandbox: Sandbox::new(self.sandbox.clone()) }),
            Arc::new(web::WebFetch(Fetcher::new(self.net.clone()))),
        ];
        if let Some(engine) = self.search.clone() {
            tools.push(Arc::new(web::WebSearch { engine, client: client.clone() }));
        }
        tools
    }

    pub fn mcp_servers(&self, workspace: &Workspace, client: &Client) -> McpServers {
        McpServers::new(&self.mcp, self.sandbox.environment(true), workspace, client)
    }
}

/// Runs file work off the thread that all conversations share.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|_| "A bug in banto stopped the tool.".to_owned())?
}
