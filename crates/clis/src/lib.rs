//! AI CLIs as engines: their processes, their protocols, and the MCP server through which they reach banto's tools.

mod config;
mod drivers;
mod engine;
mod fault;
mod lines;
pub mod mcp;
mod pool;
mod process;
mod state;
mod turn;
mod version;

use std::path::PathBuf;
use std::sync::Arc;

use banto_core::{Cli, Run};

pub use config::{ClisConfig, Program};

/// All the CLIs, which share one pool of processes.
pub struct Clis {
    config: ClisConfig,
    places: Places,
    pool: Arc<pool::Pool>,
}

pub struct Places {
    /// banto's own binary, which keeps each CLI and relays its MCP calls.
    pub banto: PathBuf,
    pub home: PathBuf,
    pub user_home: Option<PathBuf>,
    pub workspace: PathBuf,
    /// Where a CLI works when it is to see no files.
    pub empty: PathBuf,
}

impl Clis {
    pub fn new(config: ClisConfig, places: Places) -> Arc<Self> {
        Arc::new(Self { pool: pool::Pool::new(config.max_processes), config, places })
    }

    /// `None` if no CLI has the name. With no `model`, the CLI uses its own choice.
    pub fn engine(self: &Arc<Self>, name: &str, model: Option<String>) -> Option<Arc<dyn Cli>> {
        Some(Arc::new(engine::Engine { clis: self.clone(), program: self.config.program(name)?.clone(), model }))
    }

    /// Ends the process that waits for this run's answer, if there is one.
    pub fn abandon(&self, run: &Run) {
        if let Some((lease, process)) = self.pool.rejoin(run) {
            lease.end(process);
        }
    }

    /// Ends every process that is not at work, and waits a moment for all of them to be gone.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}
