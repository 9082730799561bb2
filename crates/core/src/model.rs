//! The seam between an engine and the models.

use async_trait::async_trait;
use serde_json::Value;

use crate::text::tokens;
use crate::{Halt, Host, Message, Notice, Reply, ToolSpec};

#[async_trait]
pub trait Model: Send + Sync {
    /// Gets one complete reply. Every attempt is reserved and settled with `host`, and streamed to it.
    async fn complete(&self, request: Request<'_>, host: &dyn Host) -> Result<Reply, ModelError>;

    /// How many tokens a request may hold once room for the reply is set aside, if that is known.
    async fn input_window(&self) -> Option<u64>;

    /// False for a model that is known only to chat. It is too small to be left to change memory, too.
    async fn calls_tools(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    /// Begins with a user message. Each tool call is followed by its result.
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
    /// A JSON Schema that the reply's text should follow.
    pub schema: Option<&'a Value>,
    /// The reply is for banto's own use, so none of it is shown as it streams.
    pub hidden: bool,
    /// An empty reply is an answer too, and is not asked for again.
    pub may_be_empty: bool,
}

impl Request<'_> {
    pub fn tokens(&self) -> u64 {
        let tools = self.tools.iter().map(|tool| tokens(&tool.description) + tokens(&tool.parameters.to_string()));
        tokens(self.system) + tools.sum::<u64>() + self.messages.iter().map(Message::tokens).sum::<u64>()
    }
}

/// Sorted by what the engine does next.
#[derive(Clone, Debug)]
pub enum ModelError {
    /// A shorter request may work. `window` is that of the model that was tried, which may be a fallback.
    TooLong {
        why: Notice,
        window: Option<u64>,
    },
    /// This request gets no usable answer, though a different one may.
    Unanswerable(Notice),
    Halt(Halt),
}

impl From<Halt> for ModelError {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<ModelError> for Halt {
    fn from(error: ModelError) -> Self {
        match error {
            ModelError::TooLong { why, .. } | ModelError::Unanswerable(why) => Self::Failed(why),
            ModelError::Halt(halt) => halt,
        }
    }
}
