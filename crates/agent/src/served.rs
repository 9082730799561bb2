//! banto's tools as an MCP client gets them: an AI CLI during a run, or an editor through `banto mcp`.

use banto_core::arguments::spec;
use banto_core::{Halt, Reply, Step, ToolCall, ToolResult, ToolSpec};
use serde_json::json;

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
