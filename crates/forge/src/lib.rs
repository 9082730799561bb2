//! Coding tasks: from a labelled issue to a pull request whose checks banto has run itself.

mod chat_tool;
mod check;
mod checkout;
mod config;
mod contexts;
mod discover;
mod environments;
mod forges;
mod inherited;
mod markup;
mod named;
mod project;
mod site;
mod task;
mod texts;
mod view;
mod webhook;
mod work;
mod workshop;

use std::path::PathBuf;
use std::sync::Arc;

use banto_core::{Lang, Notice, Redactor};
use banto_net::Client;
use banto_store::{Store, StoreError, TaskFilter, TaskRow};
use banto_tools::{McpServers, ToolsConfig, Workspace};
use jiff::tz::TimeZone;
use tokio::sync::Semaphore;

pub use config::TasksConfig;
pub use forges::Spot;
pub use inherited::{InheritedTask, Standing};
pub use task::{PlanStep, Status, StepState, Task};
pub use view::TaskView;

use crate::site::Site;

/// What tasks use of the rest of banto.
pub struct Parts {
    pub store: Store,
    pub client: Client,
    /// Each task's folder lies in this one.
    pub folder: PathBuf,
    pub tools: ToolsConfig,
    pub servers: McpServers,
    pub workspace: Workspace,
    pub redactor: Redactor,
    pub lang: Lang,
    pub zone: TimeZone,
}

pub struct Tasks {
    config: TasksConfig,
    parts: Parts,
    sites: Vec<Arc<Site>>,
    /// One for each task that may use the model or run commands at a time.
    slots: Semaphore,
}

impl Tasks {
    /// The state that stands for the pause file where workers have different homes.
    pub const PAUSED: &str = "tasks_paused";

    pub fn new(config: &TasksConfig, parts: Parts) -> Arc<Self> {
        let sites = config.forges.iter().map(|forge| Arc::new(Site::new(forge, &parts))).collect();
        Arc::new(Self { config: config.clone(), sites, slots: Semaphore::new(config.concurrency), parts })
    }

    /// Newest first. One that cannot be read is left as it is, and must not hold up the others.
    pub async fn load(&self, filter: TaskFilter<'_>) -> Result<Vec<Task>, StoreError> {
        let read = |row: &TaskRow| {
            Task::from_row(row).inspect_err(|error| tracing::warn!("task {} cannot be read: {error}", row.id)).ok()
        };
        Ok(self.parts.store.tasks(filter).await?.iter().filter_map(read).collect())
    }

    /// Whether all are: by the file in this home, or for every worker.
    pub async fn is_paused(&self) -> Result<bool, StoreError> {
        let (Some(file), store) = (&self.config.signal_file, &self.parts.store) else { return Ok(false) };
        Ok(file.exists() || store.is_shared() && store.state(Self::PAUSED).await?.is_some())
    }

    pub fn config(&self) -> &TasksConfig {
        &self.config
    }

    fn site(&self, name: &str) -> Option<&Arc<Site>> {
        self.sites.iter().find(|site| site.config.name == name)
    }

    fn say(&self, notice: &Notice) -> String {
        self.parts.redactor.redact(notice.text(self.parts.lang))
    }
}
