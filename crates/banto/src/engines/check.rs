//! Makes one small call to one model or CLI, with no fallback.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::{Cli, Engine, Halt, Host, Message, Model, Outcome, Request, Run, RunKind, Step, ToolSpec, notice};
use banto_models::{ModelSpec, Models};
use banto_net::Client;

/// The run's text is the CLI's name, or the model's position and name.
pub struct ModelCheck {
    pub client: Client,
    pub specs: Vec<ModelSpec>,
    pub cli: Option<Arc<dyn Cli>>,
}

impl ModelCheck {
    pub fn kind() -> RunKind {
        RunKind("model-check".into())
    }

    fn model(&self, text: &str) -> Option<Arc<dyn Model>> {
        if let Some(cli) = self.cli.clone().filter(|cli| cli.name() == text) {
            return Some(cli);
        }
        let (_, spec) = self.specs.iter().enumerate().find(|(index, spec)| text == format!("{index} {}", spec.name))?;
        Some(Arc::new(Models::new(vec![spec.clone()], &self.client)))
    }
}

#[async_trait]
impl Engine for ModelCheck {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let gone =
            || Halt::Failed(notice!("That model is no longer configured.", "そのモデルは現在設定されていません。"));
        // Offered only to learn whether the model accepts tools.
        let tools = [ToolSpec {
            name: "wait".into(),
            description: "Does nothing.".into(),
            parameters: serde_json::Value::Null,
        }];
        let messages = [Message::user("Reply with the one word OK.")];
        let request = Request { messages: &messages, tools: &tools, hidden: true, ..Request::default() };
        let reply = self.model(&run.input.text).ok_or_else(gone)?.complete(request, host).await?;
        Ok(Outcome::reply(reply.text.clone(), "reply/1", Step::Replied(reply)))
    }
}
