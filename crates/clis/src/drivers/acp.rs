//! Any agent that speaks the Agent Client Protocol.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use banto_core::json::{items, text};
use banto_core::{Act, Ask, Response, ToolCall, Usage};
use serde_json::{Value, json};

use super::{Driver, Launch, Out, Prompt, Relay, Setup, Signal, in_folder};
use crate::fault::Failure;
use crate::lines::{count, no_such_method, notification, reply, request, words};
use crate::mcp;

/// The ids of banto's requests, in the order in which they are made.
const INITIALIZE: u64 = 1;
const LOAD: u64 = 2;
const NEW: u64 = 3;
const MODE: u64 = 4;
const MODEL: u64 = 5;
const PROMPT: u64 = 6;
const LOGIN_NEEDED: i64 = -32000;
/// The modes in which agents are known to ask, best first.
const ASKING_MODES: [&str; 3] = ["default", "ask", "read-only"];

#[derive(Default)]
pub(super) struct Acp {
    setup: Setup,
    relay: Relay,
    /// Its arguments have the model, and the system prompt where that can be given.
    is_gemini: bool,
    takes_images: bool,
    session: Option<String>,
    /// Until it can be sent. Updates that come before are a session's history.
    prompt: Option<Prompt>,
    /// What is known of each open tool call.
    calls: HashMap<String, Value>,
    /// The size of the latest model call, and what was signalled for earlier ones in this turn.
    latest_tokens: u64,
    counted: u64,
}

pub(super) fn launch(relay: Relay, is_gemini: bool) -> Launch {
    Launch {
        driver: Box::new(Acp { relay, is_gemini, ..Acp::default() }),
        arguments: Vec::new(),
        environment: Vec::new(),
    }
}

impl Driver for Acp {
    fn begin(&mut self, setup: &Setup, prompt: Prompt, out: &mut Out) {
        (self.prompt, self.latest_tokens, self.counted) = (Some(prompt), 0, 0);
        self.calls.clear();
        if self.session.is_some() {
            return self.send_prompt(out);
        }
        self.setup = setup.clone();
        let abilities = json!({"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false});
        out.write(&request(INITIALIZE, "initialize", json!({"protocolVersion": 1, "clientCapabilities": abilities})));
    }

    fn read(&mut self, line: &Value, out: &mut Out) {
        match (line["method"].as_str(), line.get("id")) {
            (None, Some(id)) if line["error"].is_object() => out.signal(refused(count(id), &line["error"])),
            (None, Some(id)) => self.answered(count(id), &line["result"], out),
            (Some("session/request_permission"), Some(_)) => {
                let call = self.merged(&line["params"]["toolCall"]);
                match self.is_for_banto(&call) {
                    // banto's own gate judges it, when it is made.
                    true => self.respond(line.clone(), Response::Allow, out),
                    false => out.signal(Signal::Asks(self.ask(&call), line.clone())),
                }
            }
            (Some(_), Some(id)) => out.write(&no_such_method(id)),
            (Some("session/update"), None) if self.prompt.is_none() => self.update(&line["params"]["update"], out),
            _ => {}
        }
    }

    fn respond(&mut self, line: Value, response: Response, out: &mut Out) {
        // Never "always", which would keep later calls from the gate.
        let kind = if matches!(response, Response::Allow) { "allow_once" } else { "reject_once" };
        let outcome = match items(&line["params"]["options"]).iter().find(|option| option["kind"] == kind) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        out.write(&reply(&line["id"], json!({"outcome": outcome})));
    }

    fn interrupt(&mut self, out: &mut Out) -> bool {
        out.write(&notification("session/cancel", json!({"sessionId": self.session})));
        self.prompt.is_none()
    }
}

impl Acp {
    fn answered(&mut self, id: u64, result: &Value, out: &mut Out) {
        match id {
            INITIALIZE => self.open_session(&result["agentCapabilities"], out),
            LOAD | NEW => {
                self.session = result["sessionId"].as_str().map(String::from).or(self.setup.resume.clone());
                let is_offered =
                    |mode: &&str| items(&result["modes"]["availableModes"]).iter().any(|each| each["id"] == *mode);
                match ASKING_MODES.into_iter().find(is_offered).filter(|mode| result["modes"]["currentModeId"] != *mode)
                {
                    Some(mode) => out.write(&request(
                        MODE,
                        "session/set_mode",
                        json!({"sessionId": self.session, "modeId": mode}),
                    )),
                    None => self.answered(MODE, result, out),
                }
            }
            MODE if self.setup.model.is_some() && !self.is_gemini => {
                out.write(&request(
                    MODEL,
                    "session/set_model",
                    json!({"sessionId": self.session, "modelId": self.setup.model}),
                ));
            }
            MODE | MODEL => self.send_prompt(out),
            PROMPT => self.end(result, out),
            _ => {}
        }
    }

    fn open_session(&mut self, abilities: &Value, out: &mut Out) {
        self.takes_images = abilities["promptCapabilities"]["image"] == true;
        let server = |[command, args @ ..]: &[String; 3]| json!({"name": mcp::NAME, "command": command, "args": args, "env": []});
        let mut params = json!({"cwd": self.setup.folder.to_string_lossy(), "mcpServers": Value::from_iter(self.relay.iter().map(server))});
        match &self.setup.resume {
            None => out.write(&request(NEW, "session/new", params)),
            Some(_) if abilities["loadSession"] != true => out.signal(Signal::Stale),
            Some(session) => {
                params["sessionId"] = json!(session);
                out.write(&request(LOAD, "session/load", params));
            }
        }
    }

    fn send_prompt(&mut self, out: &mut Out) {
        let (Some(prompt), session) = (self.prompt.take(), self.session.clone().unwrap_or_default()) else { return };
        let system = (!self.is_gemini || self.setup.has_own_tools).then_some(self.setup.system.as_str());
        let texts = prompt.blocks(system).into_iter().map(|text| json!({"type": "text", "text": text}));
        let images = prompt.images.iter().map(|image| match self.takes_images {
            true => json!({"type": "image", "mimeType": image.media_type, "data": image.base64}),
            false => json!({"type": "text", "text": "[An image, which cannot be shown to you. Say so.]"}),
        });
        out.write(&request(
            PROMPT,
            "session/prompt",
            json!({"sessionId": session, "prompt": Value::from_iter(images.chain(texts))}),
        ));
        out.signal(Signal::Session(session));
    }

    fn update(&mut self, update: &Value, out: &mut Out) {
        let said = text(&update["content"]["text"]).to_owned();
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk" => out.signal(Signal::Text(said)),
            "agent_thought_chunk" => out.signal(Signal::Reasoning(said)),
            "plan" => out.signal(Signal::Reasoning(
                items(&update["entries"]).iter().map(|entry| format!("\n- {}", text(&entry["content"]))).collect(),
            )),
            "usage_update" => self.latest_tokens = count(&update["used"]),
            "tool_call" | "tool_call_update" => self.tool_call(update, out),
            _ => {}
        }
    }

    fn tool_call(&mut self, update: &Value, out: &mut Out) {
        let (id, is_new) =
            (text(&update["toolCallId"]).to_owned(), !self.calls.contains_key(text(&update["toolCallId"])));
        let call = self.merged(update);
        if is_new && !self.is_for_banto(&call) {
            let is_from_outside = call["kind"] == "fetch"
                || ["mcp_", "google_web_search"]
                    .iter()
                    .any(|start| id.starts_with(start) || text(&call["title"]).starts_with(start));
            out.signal(Signal::Began { id: id.clone(), call: as_call(&call), is_from_outside });
        }
        if call["status"] == "completed" || call["status"] == "failed" {
            // The real count comes only at the turn's end, which is too late for a budget.
            let input = std::mem::take(&mut self.latest_tokens);
            self.counted += input;
            out.signals
                .extend((input > 0).then(|| Signal::Spent(Usage { input, estimated: true, ..Usage::default() })));
            self.calls.remove(&id);
            let said = Some(words(&update["content"])).filter(|said| !said.is_empty());
            out.signal(Signal::Ended {
                id,
                text: said.unwrap_or_else(|| words(&call["status"])),
                failed: call["status"] == "failed",
            });
        }
    }

    /// An update has only the fields that have changed.
    fn merged(&mut self, update: &Value) -> Value {
        let call = self.calls.entry(text(&update["toolCallId"]).into()).or_insert_with(|| json!({}));
        update
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .for_each(|(key, value)| call[key] = value.clone());
        call.clone()
    }

    /// A command's title is the model's to write, so only a call of no other kind is believed.
    fn is_for_banto(&self, call: &Value) -> bool {
        let names = |tool: &str| {
            let titles = [format!("mcp__banto__{tool}"), format!("mcp.banto.{tool}"), format!("banto/{tool}")];
            titles.iter().any(|title| call["title"] == *title)
                || self.is_gemini && text(&call["toolCallId"]).starts_with(&format!("mcp_banto_{tool}__"))
        };
        let is_other = call["kind"] == "other" || call["kind"].is_null();
        is_other
            && (call["_meta"]["gemini-cli"]["mcp"]["server_name"] == mcp::NAME
                || self.setup.tools.iter().any(|tool| names(&tool.name)))
    }

    fn ask(&self, call: &Value) -> Ask {
        let act = match text(&call["kind"]) {
            "switch_mode" => {
                return Ask::Plan(format!("{}\n{}", text(&call["title"]), words(&call["content"])).trim().into());
            }
            "execute" => {
                let (input, details) = (&call["rawInput"], words(&call["content"]));
                // Gemini CLI names another folder only in words, and the model's description follows them.
                let elsewhere =
                    details.strip_prefix("[in ").map(|rest| rest.rsplit_once(']').map_or(rest, |(folder, _)| folder));
                let folder = input["cwd"].as_str().filter(|cwd| self.setup.folder != Path::new(cwd)).or(elsewhere);
                let command = input["command"].as_str().unwrap_or(text(&call["title"]));
                Act::Run { command: in_folder(command, folder), folder: self.setup.folder.clone() }
            }
            "edit" | "delete" | "move" => {
                let places = items(&call["locations"]).iter().chain(items(&call["content"]));
                let mut paths = Vec::from_iter(places.filter_map(|place| place["path"].as_str()).map(PathBuf::from));
                paths.dedup();
                Act::Change(paths)
            }
            _ => Act::Other,
        };
        Ask::Permission(as_call(call), act)
    }

    fn end(&mut self, result: &Value, out: &mut Out) {
        let usage = &result["usage"];
        let output = count(&usage["outputTokens"]) + count(&usage["thoughtTokens"]);
        let total = count(&usage["totalTokens"])
            .max(count(&usage["inputTokens"]) + output)
            .max(self.counted + self.latest_tokens);
        let rest = total - self.counted;
        let (input, cache_read) = (rest.saturating_sub(output), count(&usage["cachedReadTokens"]));
        let spent = Usage {
            input,
            output: rest - input,
            cache_read: cache_read.min(input),
            cache_write: 0,
            estimated: usage.is_null(),
        };
        out.signals.extend((total > 0).then_some(Signal::Spent(spent)));
        out.signal(match text(&result["stopReason"]) {
            "end_turn" | "max_tokens" => Signal::Done,
            reason => Signal::Failed(Failure::new(format!("the turn stopped early ({reason})"))),
        });
    }
}

/// Loading a session calls no model, so any error there but a login's is about the session.
fn refused(id: u64, error: &Value) -> Signal {
    let status = if error["code"] == LOGIN_NEEDED { Some(401) } else { error["code"].as_u64() };
    let text = format!("{} {}", text(&error["message"]), text(&error["data"]["details"])).trim().into();
    if id == LOAD && status.is_none() { Signal::Stale } else { Signal::Failed(Failure { status, text }) }
}

fn as_call(call: &Value) -> ToolCall {
    let mut arguments = json!({"title": call["title"]});
    if call["rawInput"].as_object().is_some_and(|input| !input.is_empty()) {
        arguments["input"] = call["rawInput"].clone();
    } else if let Some(diff) = items(&call["content"]).iter().find(|block| block["type"] == "diff") {
        arguments["new_text"] = diff["newText"].clone();
    }
    let server = &call["_meta"]["gemini-cli"]["mcp"];
    match server["server_name"].as_str() {
        Some(name) => ToolCall::new(&format!("mcp_{name}_{}", text(&server["tool_name"])), arguments),
        None => ToolCall::new(call["kind"].as_str().unwrap_or("other"), arguments),
    }
}
