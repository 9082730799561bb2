//! banto's tools as an MCP client gets them: an AI CLI during a run, or an editor through `banto mcp`.

use async_trait::async_trait;
use banto_core::arguments::spec;
use banto_core::{Engine, Halt, Host, Outcome, Reply, Run, RunKind, Step, ToolCall, ToolResult, ToolSpec, notice};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Agent;
use crate::calls::fingerprint;
use crate::turn::{Progress, Turn};

/// Most clients read the list of tools once, so those that are loaded later are called through this one.
const USE_TOOL: &str = "useTool";

impl Turn<'_> {
    pub(crate) fn served_tools(&self) -> Vec<ToolSpec> {
        let properties = json!({"name": {"type": "string"}, "arguments": {"type": "object"}});
        let relay = spec(USE_TOOL, "Call a tool that loadTools or loadSkill has described.", &["name"], properties);
        self.tools.specs.iter().cloned().chain(self.tools.has_shelves().then_some(relay)).collect()
    }

    /// The key comes from the call itself. So when a client that was cut off makes it again, it finds its approval, or
    /// hears that it had begun.
    pub(crate) async fn serve(&mut self, said: String, call: ToolCall) -> Result<Progress<ToolResult>, Halt> {
        let call = unwrapped(call);
        let mut arguments = call.arguments.to_json();
        arguments.sort_all_objects();
        let key = self.open_key(&format!("served/{}", fingerprint(&format!("{} {arguments}", call.name))), &[""]);
        let call = ToolCall { id: format!("call_{}", fingerprint(&format!("{}/{key}", self.run.id))), ..call };
        self.record_call(&key, said, call.clone()).await?;
        if let Some(until) = self.use_tool(&key, &call).await? {
            return Ok(Progress::Waiting(until));
        }
        let Some(Step::ToolResult { mut result, origin }) = self.context.own(&key).cloned() else {
            return Ok(Progress::Ready(ToolResult::failure(&call, "The call left no result.")));
        };
        for name in origin.unlocks {
            if let Ok(tool) = self.tools.find(&name).await {
                result.text += &format!("\nThrough {USE_TOOL}: {}", json!(tool.spec()));
            }
        }
        Ok(Progress::Ready(result))
    }

    /// The first of `BASE/0`, `BASE/1` and so on that has no step with one of the endings.
    pub(crate) fn open_key(&self, base: &str, endings: &[&str]) -> String {
        let is_open = |key: &String| endings.iter().all(|ending| self.context.own(&format!("{key}{ending}")).is_none());
        (0..).map(|count| format!("{base}/{count}")).find(is_open).unwrap_or_default()
    }

    pub(crate) async fn record_call(&mut self, key: &str, text: String, call: ToolCall) -> Result<(), Halt> {
        let (key, model) = (format!("{key}/call"), self.agent.cli.as_ref().map_or("mcp", |cli| cli.name()).into());
        match self.context.own(&key) {
            Some(_) => Ok(()),
            None => {
                self.record(&key, Step::Replied(Reply { model, text, calls: vec![call], ..Reply::default() })).await
            }
        }
    }
}

fn unwrapped(call: ToolCall) -> ToolCall {
    let outer = call.arguments.to_json();
    let Some(name) = outer["name"].as_str().filter(|_| call.name == USE_TOOL) else { return call };
    ToolCall::new(name, outer["arguments"].clone())
}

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
