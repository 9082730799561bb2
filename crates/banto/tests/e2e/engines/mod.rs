//! AI CLIs and `local-llm` as engines. Tests named `clis_…` run the real Claude Code, Codex and Gemini CLI.

mod editors;
mod local;
mod logs;
mod particular;
mod picks;
mod pool;
mod suite;

use banto_testkit::{Banto, Cli, CliModel, Daemon, STAND_IN, until};
use serde_json::Value;

fn on(cli: Cli) -> (Banto, CliModel) {
    let model = CliModel::start();
    (crate::banto().on_cli(cli, &model), model)
}

/// banto on a script that stands in for Claude Code.
fn on_stand_in() -> Banto {
    let banto = crate::banto().env("AGENT_BACKEND", "claude-code").env("POST_RESPONSE_ENABLED", "false");
    banto.install("claude", STAND_IN);
    banto
}

/// The stand-in's arguments, each time that it was started.
fn starts(banto: &Banto) -> Vec<String> {
    std::fs::read_to_string(banto.user_home().join("starts")).unwrap_or_default().lines().map(String::from).collect()
}

/// Sends a message, and returns its run once that has this in its question.
async fn until_asked(daemon: &Daemon, conversation: &str, text: &str, part: &str) -> String {
    let run = daemon.send(conversation, text).await;
    until(&format!("it asks about {part}"), async || {
        let report = daemon.run(&run).await;
        assert!(report["finished_at"].is_null(), "{report:#}");
        report["status"] == "waiting"
            && report["approval"]["question"].as_str().is_some_and(|asked| asked.contains(part))
    })
    .await;
    run
}

/// The CLI's sessions that a run used.
async fn sessions(banto: &Banto, run: &Value) -> Vec<String> {
    let shown = banto.json(&["runs", "show", run.as_str().unwrap()]).await;
    shown["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|step| step["result"]["session"].as_str().map(String::from))
        .collect()
}

async fn until_no_children(banto: &Banto) {
    until("every child has ended", async || banto.children().is_empty()).await;
}
