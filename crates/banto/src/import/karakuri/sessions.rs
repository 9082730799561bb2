//! Its conversations, each a JSON file of messages that have no time and no author's id.

use std::collections::HashMap;
use std::path::Path;

use banto_core::json::items;
use banto_core::{Audience, Origin, Person, PersonId, Reply, Role, RunKind, Step, ToolCall, ToolResult};
use banto_schedule::Task;
use banto_store::PastRun;
use serde_json::Value;

use crate::import::folder::{Folder, text, time};
use crate::import::haul::{Haul, past_run};

pub fn read(folder: &Folder, data: &Path, haul: &mut Haul) {
    for path in folder.list(&data.join("sessions"), ".json") {
        let Some(session) = folder.json(&path) else { continue };
        let id =
            text(&session["sessionId"]).filter(|_| session.get("schemaVersion").is_none_or(|version| version == 1));
        let Some(id) = id else {
            folder.skip(&path, "it has no session id, or a version that banto does not know");
            continue;
        };
        let is_message = |(number, message): &(usize, &Value)| {
            let is_known = ["user", "assistant", "tool"].iter().any(|role| message["role"] == *role);
            is_known || folder.lacks::<()>(&path, format!("message {number} is damaged")).is_some()
        };
        let messages = folder.items(&path, "messages", &session["messages"]);
        let messages = Vec::from_iter((1..).zip(messages).filter(is_message).map(|(_, message)| message));
        haul.report.count("conversations", 1);
        haul.report.count("messages", messages.len());

        let (first, mut seen) = (haul.runs.len(), HashMap::<String, usize>::new());
        for (index, turn) in messages.chunk_by(|_, next| next["role"] != "user").enumerate() {
            // Turns move up when the earlier ones are summarised, so one goes by its words.
            let words = format!("{id} {}", turn[0]);
            let repeat = seen.entry(words.clone()).and_modify(|count| *count += 1).or_default();
            let at = time(&session[if index == 0 { "createdAt" } else { "updatedAt" }]).unwrap_or_default();
            let run = run_of(id, turn, &format!("{words} {repeat}"), at, &haul.people);
            haul.runs.push(run);
        }
        if let Some((summary, run)) = text(&session["summary"]).zip(haul.runs.get_mut(first)) {
            run.steps.insert(0, ("summary/0".into(), Step::Summary { text: summary.into(), through: 0 }));
        }
    }
}

fn run_of(session: &str, turn: &[&Value], identity: &str, at: i64, people: &[(PersonId, String)]) -> PastRun {
    let said = if turn[0]["role"] == "user" { joined(&turn[0]["content"], "text") } else { String::new() };
    let mut run = match Vec::from_iter(session.split(':'))[..] {
        ["discord", server, .., channel] => {
            let (person, words) = speaker(&said, people);
            let mut run = match said.contains("<karakuri-world-notification>") {
                true => past_run(
                    RunKind::world(),
                    &format!("world:discord:{channel}"),
                    Person::system(),
                    &said,
                    identity,
                    at,
                ),
                false => past_run(RunKind::chat(), &format!("discord:{channel}"), person, words, identity, at),
            };
            run.new.audience = Audience::Channel {
                id: format!("discord:{channel}"),
                group: (server != "@me").then(|| format!("discord:{server}")),
            };
            run
        }
        _ => past_run(Task::Job.kind(), session, Person::system(), &said, identity, at),
    };
    // Anyone may have said it, and any tool may have read a stranger's text.
    let untrusted = run.new.kind != Task::Job.kind();
    run.steps
        .extend((!said.is_empty()).then(|| {
            ("said".into(), Step::Said { text: said.clone(), images: Vec::new(), untrusted, private: false })
        }));
    for (number, message) in turn.iter().enumerate() {
        let content = &message["content"];
        if message["role"] == "assistant" {
            let (text, reasoning) = (joined(content, "text"), joined(content, "reasoning"));
            let reply =
                Reply { text, reasoning, calls: parts(content, "tool-call").map(call).collect(), ..Reply::default() };
            run.result = Some(reply.text.clone()).filter(|text| !text.is_empty()).or(run.result);
            // Servers refuse a history with an empty reply in it.
            run.steps.extend(
                (!reply.text.is_empty() || !reply.calls.is_empty())
                    .then(|| (format!("reply/{number}"), Step::Replied(reply))),
            );
        }
        for (index, part) in parts(content, "tool-result").enumerate() {
            let origin = Origin { untrusted: true, ..Origin::default() };
            run.steps.push((format!("tool/{number}/{index}"), Step::ToolResult { result: result(part), origin }));
        }
    }
    run
}

/// A message begins with the name that Discord showed. Unless that is one person's, it stays in the text.
fn speaker<'a>(said: &'a str, people: &[(PersonId, String)]) -> (Person, &'a str) {
    let on_discord = people.iter().filter(|(id, _)| id.as_str().starts_with("discord:"));
    let named = Vec::from_iter(
        on_discord.filter_map(|(id, name)| Some((id.clone(), said.strip_prefix(name)?.strip_prefix(": ")?))),
    );
    let (id, words) = if let [only] = &named[..] { only.clone() } else { (PersonId::new("imported"), said) };
    (Person { id, role: Role::Guest }, words)
}

fn parts<'a>(content: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(content).iter().filter(move |part| part["type"] == kind)
}

fn joined(content: &Value, kind: &str) -> String {
    let whole = content.as_str().filter(|_| kind == "text");
    Vec::from_iter(whole.into_iter().chain(parts(content, kind).filter_map(|part| text(&part["text"])))).join("\n\n")
}

fn call(part: &Value) -> ToolCall {
    let call = ToolCall::new(text(&part["toolName"]).unwrap_or_default(), part["input"].clone());
    ToolCall { id: text(&part["toolCallId"]).map_or(call.id.clone(), String::from), ..call }
}

fn result(part: &Value) -> ToolResult {
    let ([call_id, tool], output) =
        (["toolCallId", "toolName"].map(|name| text(&part[name]).unwrap_or_default().into()), &part["output"]);
    let failed = text(&output["type"]).is_some_and(|kind| kind.starts_with("error"));
    let text = output["value"].as_str().map_or_else(|| output["value"].to_string(), String::from);
    ToolResult { call_id, tool, text, images: Vec::new(), failed }
}
