//! The one way for a round to reach its operator.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::{Call, Concern, Effect, Place, Tool, ToolOutput, ToolSpec};
use serde_json::{Map, Value, json};

use crate::turn::Scene;

pub(crate) const REPORT_TOOL: &str = "postMessage";

/// `postMessage`, held to the report channel.
pub(crate) struct Report {
    pub inner: Arc<dyn Tool>,
    pub place: Place,
    pub scene: Arc<Scene>,
}

impl Report {
    fn addressed(&self, arguments: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        let named = Args(arguments).optional::<String>(&["channelId", "channel_id", "channel"])?;
        if named.is_some_and(|id| !["", self.place.as_str(), self.place.split().1].contains(&id.trim())) {
            return Err("Refused: from here you can post only to the report channel. Leave `channelId` out.".into());
        }
        Ok(arguments.clone().into_iter().chain([("channelId".into(), self.place.as_str().into())]).collect())
    }
}

#[async_trait]
impl Tool for Report {
    fn spec(&self) -> ToolSpec {
        spec(
            REPORT_TOOL,
            "Tell your operator something, in the report channel.",
            &["text"],
            json!({"text": {"type": "string"}}),
        )
    }

    fn effects(&self) -> &'static [Effect] {
        self.inner.effects()
    }

    fn is_idempotent(&self) -> bool {
        self.inner.is_idempotent()
    }

    async fn concerns(&self, arguments: &Map<String, Value>, call: &Call) -> Result<Vec<Concern>, String> {
        self.inner.concerns(&self.addressed(arguments)?, call).await
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        self.inner.call(&self.addressed(arguments)?, &Call { key: self.scene.key_of(call), ..call.clone() }).await
    }
}
