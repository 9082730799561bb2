//! Tests of the whole program. They share one binary, because each one more costs a link.
#![cfg(test)]

mod agent;
mod approvals;
mod backups;
mod budgets;
mod built_in;
mod chat;
mod compaction;
mod console;
mod crashes;
mod engines;
mod files;
mod hostile;
mod http;
mod import;
mod installing;
mod layout;
mod mcp;
mod memory;
mod model_errors;
mod network;
mod platforms;
mod quirks;
mod read;
mod real_servers;
mod runtime;
mod sandbox;
mod schedules;
mod settings;
mod setup;
mod skills;
mod social;
mod storage;
mod tasks;
mod web;
mod wires;
mod workers;

use banto_testkit::{Answer, Banto, FakeModel, Wire};
use serde_json::Value;

/// The first bytes of a PNG file, which is all that banto looks at.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
const PNG_BASE64: &str = "iVBORw0KGgo=";

fn banto() -> Banto {
    Banto::new(env!("CARGO_BIN_EXE_banto"))
}

fn banto_on(model: &FakeModel) -> Banto {
    banto().on(model, Wire::Chat)
}

/// banto on a Chat Completions model that gives these answers in turn.
fn scripted(answers: impl IntoIterator<Item = Answer>) -> (Banto, FakeModel) {
    let model = FakeModel::script(answers);
    (banto_on(&model), model)
}

type Calls = Vec<(&'static str, Value)>;

/// A model that makes these calls after each message, all at once, and then says `Done.`
fn calling(calls: Calls) -> FakeModel {
    let calls = calls.into_iter().fold(Answer::default(), |answer, (name, arguments)| answer.and_call(name, arguments));
    FakeModel::start(move |seen| if seen.results().is_empty() { calls.clone() } else { Answer::text("Done.") })
}

/// Has a model make these calls, none of which may need approval, and returns their results.
async fn results(banto: &mut Banto, calls: Calls) -> Vec<String> {
    let model = calling(calls);
    banto.switch_to(&model, Wire::Chat);
    assert_eq!(banto.run(&["ask", "Go"]).await.ok(), "Done.");
    model.last().results().into_iter().map(String::from).collect()
}
