//! The engine behind `banto mcp`: each run lists the tools, or makes one call.

use async_trait::async_trait;
use banto_core::{Engine, Halt, Host, Outcome, Run, RunKind, ToolCall, ToolSpec, notice};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Agent;
use crate::turn::{Progress, Turn};

/// Runs whose text is one [`ToolCall`] as JSON, and whose reply is its [`ToolResult`]. Any other text gets the [`Menu`].
pub struct Errands(pub Agent);

#[derive(Serialize, Deserialize)]
pub struct Menu {
    pub tools: Vec<ToolSpec>,
    /// What the tools can load.
    pub instructions: String,
}

impl Errands {
    pub fn kind() -> RunKind {
        RunKind("mcp".into())
    }
}

#[async_trait]
impl Engine for Errands {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let mut turn = Turn::resume(&self.0, run, host).await?;
        let reply: Value = match serde_json::from_str::<ToolCall>(&run.input.text) {
            Err(_) => {
                json!(Menu { tools: turn.served_tools(), instructions: self.0.tools.offer_to(run).1.join("\n\n") })
            }
            // Nobody is left to hear the result, and the call must not be made twice.
            Ok(_) if turn.context.runs().contains(&&run.id) => {
                return Err(Halt::Failed(notice!("This call was interrupted.", "この呼び出しは中断されました。")));
            }
            Ok(call) => match turn.serve(String::new(), call).await? {
                Progress::Ready(result) => json!(result),
                Progress::Waiting(until) => return Ok(Outcome::Wait { until }),
            },
        };
        Ok(Outcome::saying(Some(reply.to_string())))
    }
}
