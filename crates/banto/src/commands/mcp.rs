//! `banto mcp`: banto's tools on stdio. Each call is a run, so it passes the gate and is journalled.

use banto_agent::{Errands, Menu};
use banto_clis::mcp::Server;
use banto_core::{ConversationId, Input, Lane, NewRun, Person, Place, Status, ToolCall, ToolResult};
use banto_runtime::{Runtime, Scope};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::app::App;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;

pub async fn run(config: &Config) -> Result<(), Fault> {
    let (app, conversation) =
        (App::start(config, ModelChoice::none(config)?, Scope::Own).await?, ConversationId::generate("mcp"));
    let serve = async {
        let (runtime, conversation) = (&*app.runtime, &conversation);
        let menu: Menu =
            errand(config, runtime, conversation, "List the tools.".into()).await.map_err(Fault::Failed)?;
        let call = |call: ToolCall| async move {
            let result = errand(config, runtime, conversation, json!(call).to_string()).await;
            result.unwrap_or_else(|why| ToolResult::failure(&call, why))
        };
        let server = Server { tools: &menu.tools, instructions: &menu.instructions, call };
        Ok(server.serve(tokio::io::stdin(), tokio::io::stdout()).await?)
    };
    let result = serve.await;
    app.stop().await;
    result
}

async fn errand<T: DeserializeOwned>(
    config: &Config,
    runtime: &Runtime,
    conversation: &ConversationId,
    text: String,
) -> Result<T, String> {
    let input = Input { reads_at: Some(Place::terminal(&ConversationId::terminal())), ..config.input(text) };
    // There is no way to put a question to the editor's user, so what needs approval is refused.
    let message = NewRun::message(conversation.clone(), Person::operator(), input);
    let accepted = runtime.accept(NewRun { kind: Errands::kind(), lane: Lane::Background, ..message }).await;
    let id = accepted.map_err(|refusal| refusal.notice().english)?;
    let run = runtime.wait(conversation, &id).await.map_err(|error| error.to_string())?;
    let text = run.result.unwrap_or_default();
    if run.status == Status::Done { serde_json::from_str(&text).map_err(|error| error.to_string()) } else { Err(text) }
}
