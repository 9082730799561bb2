//! Runs a turn: the loop between a model or an AI CLI and the tools. It knows no database and no chat platform.

mod calls;
mod compact;
mod config;
mod context;
mod delegate;
mod errands;
mod gate;
mod handover;
mod opening;
mod prompt;
mod question;
mod repeats;
mod served;
mod shorthand;
mod toolbox;
mod turn;

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::{Cli, Engine, Halt, Host, Model, Outcome, Recall, Run, Venue};

pub use config::AgentConfig;
pub use errands::{Errands, Menu};
pub use handover::inherited_session;
pub use prompt::Prompt;
pub use question::quoted;
pub use toolbox::Toolbox;

#[derive(Clone)]
pub struct Agent {
    pub config: AgentConfig,
    pub model: Arc<dyn Model>,
    /// With one, it does the thinking, and `model` only writes summaries.
    pub cli: Option<Arc<dyn Cli>>,
    pub prompt: Prompt,
    pub tools: Toolbox,
    pub memory: Option<Arc<dyn Recall>>,
    pub venue: Option<Arc<dyn Venue>>,
}

#[async_trait]
impl Engine for Agent {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let mut turn = turn::Turn::resume(self, run, host).await?;
        turn.open().await?;
        turn.finish().await
    }
}

/// The agent, on whichever engine the run is to have.
#[async_trait]
pub trait AgentFor: Send + Sync {
    async fn agent_for(&self, run: &Run, host: &dyn Host) -> Result<Agent, Halt>;
}
