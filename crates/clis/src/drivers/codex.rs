//! Codex, over `app-server`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use banto_core::json::{items, text};
use banto_core::{Act, Ask, Response, ToolCall, Usage};
use serde_json::{Map, Value, json};

use super::{Driver, Launch, MCP_PATIENCE_SECONDS, Out, Prompt, Relay, Setup, Signal, in_folder, question, strings};
use crate::fault::Failure;
use crate::lines::{count, no_such_method, notification, reply, request, words};
use crate::mcp;

/// The ids of banto's requests. One of each kind is open at a time.
const INITIALIZE: u64 = 1;
const THREAD: u64 = 2;
const TURN: u64 = 3;
const INTERRUPT: u64 = 4;
const ACCOUNT: u64 = 5;
const MAX_RETRIES: u32 = 10;
/// Each would work outside a turn or outside the gate.
const ALWAYS_OFF: [&str; 4] = ["goals", "multi_agent", "computer_use", "browser_use"];
const OWN_TOOLS: [&str; 8] =
    ["shell_tool", "unified_exec", "view_image", "image_generation", "sleep_tool", "apps", "plugins", "tool_suggest"];

#[derive(Default)]
pub(super) struct Codex {
    setup: Setup,
    /// Until its turn can start.
    prompt: Option<Prompt>,
    is_initialized: bool,
    has_forked: bool,
    thread: Option<String>,
    turn: Option<String>,
    /// Since the last model call that worked.
    retries: u32,
    /// The open changes to files, which their requests for approval only name.
    changes: HashMap<String, Value>,
}

pub(super) fn launch(setup: &Setup, relay: Relay) -> Launch {
    let arguments = [strings(["app-server"]), overrides(setup.has_own_tools, relay)].concat();
    Launch { driver: Box::<Codex>::default(), arguments, environment: Vec::new() }
}

/// Settings in TOML, which reads JSON's strings and lists.
pub(super) fn overrides(has_own_tools: bool, relay: Relay) -> Vec<String> {
    let off = ALWAYS_OFF.iter().chain(OWN_TOOLS.iter().filter(|_| !has_own_tools));
    let mut settings = Vec::from_iter(off.map(|feature| format!("features.{feature}=false")));
    settings.extend((!has_own_tools).then(|| r#"web_search="disabled""#.into()));
    if let Some([command, args @ ..]) = relay {
        // banto's own gate judges these calls.
        let server = json!({"command": command, "args": args, "required": true, "default_tools_approval_mode": "approve", "tool_timeout_sec": MCP_PATIENCE_SECONDS});
        settings.extend(
            server
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| format!("mcp_servers.{}.{key}={value}", mcp::NAME)),
        );
    }
    settings.into_iter().flat_map(|setting| ["-c".into(), setting]).collect()
}

impl Driver for Codex {
    fn begin(&mut self, setup: &Setup, prompt: Prompt, out: &mut Out) {
        (self.prompt, self.turn) = (Some(prompt), None);
        if self.thread.is_some() {
            return self.start_turn(out);
        }
        self.setup = setup.clone();
        out.write(&request(
            INITIALIZE,
            "initialize",
            json!({"clientInfo": {"name": "banto", "version": env!("CARGO_PKG_VERSION")}}),
        ));
    }

    fn read(&mut self, line: &Value, out: &mut Out) {
        let params = &line["params"];
        match (line["method"].as_str(), line.get("id")) {
            (None, Some(id)) => self.answered(count(id), line, out),
            (Some(method), Some(id)) => match self.ask(method, params) {
                Some(ask) => out.signal(Signal::Asks(ask, line.clone())),
                None => out.write(&no_such_method(id)),
            },
            (Some(method), None) if params["threadId"].as_str() == self.thread.as_deref() => {
                self.notified(method, params, out)
            }
            _ => {}
        }
    }

    fn respond(&mut self, mut line: Value, response: Response, out: &mut Out) {
        let is_allowed = matches!(response, Response::Allow);
        let decision = if is_allowed { "accept" } else { "decline" };
        let result = match text(&line["method"]) {
            "item/tool/requestUserInput" => {
                let mut answers = line["answers"].as_object().cloned().unwrap_or_default();
                let unanswered = |answers: &Map<_, _>| {
                    items(&line["params"]["questions"]).iter().find(|asked| !answers.contains_key(text(&asked["id"])))
                };
                if let (Some(asked), Response::Words(words) | Response::Deny(words)) = (unanswered(&answers), response)
                {
                    answers.insert(text(&asked["id"]).into(), json!({"answers": [words]}));
                }
                if let Some(next) = unanswered(&answers).map(question) {
                    line["answers"] = answers.into();
                    return out.ask_next(next, line);
                }
                json!({"answers": answers})
            }
            "item/permissions/requestApproval" if is_allowed => {
                json!({"permissions": line["params"]["permissions"], "scope": "turn"})
            }
            "item/permissions/requestApproval" => json!({"permissions": {}}),
            "mcpServer/elicitation/request" => json!({"action": decision, "content": is_allowed.then(Map::new)}),
            _ => json!({"decision": decision}),
        };
        out.write(&reply(&line["id"], result));
    }

    fn interrupt(&mut self, out: &mut Out) -> bool {
        out.write(&request(INTERRUPT, "turn/interrupt", json!({"threadId": self.thread, "turnId": self.turn})));
        self.turn.is_some()
    }

    fn has_fallback(&self) -> bool {
        !self.is_initialized
    }
}

impl Codex {
    fn answered(&mut self, id: u64, line: &Value, out: &mut Out) {
        match (id, line["error"]["message"].as_str()) {
            (INITIALIZE, None) => {
                self.is_initialized = true;
                out.write(&notification("initialized", json!({})));
                out.write(&request(ACCOUNT, "account/read", json!({})));
            }
            (ACCOUNT, None) if line["result"]["requiresOpenaiAuth"] == true && line["result"]["account"].is_null() => {
                out.signal(Signal::Failed(Failure { status: Some(401), text: "no account".into() }));
            }
            (ACCOUNT, _) => {
                self.open_thread(if self.setup.resume.is_some() { "thread/resume" } else { "thread/start" }, out);
            }
            (THREAD, None) => {
                self.thread = Some(text(&line["result"]["thread"]["id"]).into());
                self.start_turn(out);
            }
            // Another process has it open. A copy has all its history.
            (THREAD, Some(why)) if why.contains("active writer") && !self.has_forked => {
                self.has_forked = true;
                self.open_thread("thread/fork", out);
            }
            (THREAD, Some(why)) if self.setup.resume.is_some() && is_stale(why) => out.signal(Signal::Stale),
            (TURN, None) => self.turn = line["result"]["turn"]["id"].as_str().map(String::from),
            (INITIALIZE | THREAD | TURN, Some(why)) => out.signal(Signal::Failed(Failure::new(why))),
            _ => {}
        }
    }

    fn open_thread(&self, method: &str, out: &mut Out) {
        let Setup { model, folder, system, has_own_tools, is_throwaway, resume, .. } = &self.setup;
        // With `untrusted`, it asks before every edit and every command.
        let mut params = json!({
            "cwd": folder.to_string_lossy(), "model": model, "approvalPolicy": "untrusted", "approvalsReviewer": "user",
            "sandbox": if *has_own_tools { "workspace-write" } else { "read-only" },
        });
        params[if *is_throwaway { "baseInstructions" } else { "developerInstructions" }] = json!(system);
        match resume {
            Some(session) => (params["threadId"], params["excludeTurns"]) = (json!(thread_of(session)), json!(true)),
            None => params["ephemeral"] = json!(is_throwaway),
        }
        out.write(&request(THREAD, method, params));
    }

    fn start_turn(&mut self, out: &mut Out) {
        let (Some(prompt), Some(thread)) = (self.prompt.take(), &self.thread) else { return };
        // Instructions that are given on resuming do not reach the model.
        let system = self.setup.resume.as_ref().map(|_| self.setup.system.as_str());
        let texts = prompt.blocks(system).into_iter().map(|text| json!({"type": "text", "text": text}));
        let images = prompt.images.iter().map(|image| json!({"type": "image", "url": image.data_url()}));
        out.write(&request(
            TURN,
            "turn/start",
            json!({"threadId": thread, "input": Value::from_iter(images.chain(texts))}),
        ));
        out.signal(Signal::Session(thread.clone()));
    }

    fn notified(&mut self, method: &str, params: &Value, out: &mut Out) {
        let (item, delta) = (&params["item"], text(&params["delta"]).to_owned());
        match method {
            "turn/started" => self.turn = params["turn"]["id"].as_str().map(String::from),
            "item/agentMessage/delta" => out.signal(Signal::Text(delta)),
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => out.signal(Signal::Reasoning(delta)),
            "item/started" => {
                self.changes.extend((item["type"] == "fileChange").then(|| (text(&item["id"]).into(), item.clone())));
                out.signals.extend(began(item));
            }
            "item/completed" if item["type"] == "agentMessage" || item["type"] == "plan" => {
                out.signal(Signal::Message(text(&item["text"]).into()))
            }
            "item/completed" => {
                self.changes.remove(text(&item["id"]));
                out.signal(ended(item));
            }
            // On resuming, it repeats an earlier turn's.
            "thread/tokenUsage/updated" if self.turn.is_some() && params["turnId"].as_str() == self.turn.as_deref() => {
                self.retries = 0;
                let last = &params["tokenUsage"]["last"];
                let (input, output) = (count(&last["inputTokens"]), count(&last["outputTokens"]));
                out.signal(Signal::Spent(Usage {
                    input,
                    output,
                    cache_read: count(&last["cachedInputTokens"]),
                    ..Usage::default()
                }));
            }
            // It can go on trying for ever, and is not silent meanwhile.
            "error" if params["willRetry"] == true => {
                self.retries += 1;
                out.signals.extend((self.retries > MAX_RETRIES).then(|| Signal::Failed(failure(&params["error"]))));
            }
            "turn/completed" if params["turn"]["status"] == "completed" => out.signal(Signal::Done),
            "turn/completed" => out.signal(Signal::Failed(failure(&params["turn"]["error"]))),
            _ => {}
        }
    }

    fn ask(&self, method: &str, params: &Value) -> Option<Ask> {
        let permission = |name, arguments, act| Some(Ask::Permission(ToolCall::new(name, arguments), act));
        match method {
            "item/commandExecution/requestApproval" if is_plain_command(params) => {
                let elsewhere = params["cwd"].as_str().filter(|cwd| self.setup.folder != Path::new(cwd));
                let command = in_folder(text(&params["command"]), elsewhere);
                permission(
                    "exec_command",
                    json!({"command": command}),
                    Act::Run { command, folder: self.setup.folder.clone() },
                )
            }
            "item/fileChange/requestApproval" => {
                let item = self.changes.get(text(&params["itemId"])).unwrap_or(&Value::Null);
                let mut paths = paths(item);
                paths.extend(params["grantRoot"].as_str().filter(|_| !paths.is_empty()).map(PathBuf::from));
                permission("apply_patch", json!({"changes": item["changes"]}), Act::Change(paths))
            }
            "item/commandExecution/requestApproval" | "item/permissions/requestApproval" => {
                let shown = [
                    "kind",
                    "command",
                    "cwd",
                    "permissions",
                    "additionalPermissions",
                    "networkApprovalContext",
                    "reason",
                ];
                let wanted = shown.iter().filter(|key| !params[key].is_null()).map(|key| (*key, params[key].clone()));
                permission("request_permissions", wanted.collect(), Act::Other)
            }
            "mcpServer/elicitation/request" => {
                let arguments = json!({"message": params["message"], "arguments": params["_meta"]["tool_params"]});
                permission(&format!("mcp_{}", text(&params["serverName"])), arguments, Act::Other)
            }
            "item/tool/requestUserInput" => items(&params["questions"]).first().map(question),
            _ => None,
        }
    }
}

/// As opposed to input for a running one, or a request for more than to run it.
fn is_plain_command(params: &Value) -> bool {
    let asks_no_more = params["additionalPermissions"].is_null() && params["networkApprovalContext"].is_null();
    params["command"].is_string() && params["kind"] != "writeStdin" && asks_no_more
}

/// `codex exec` keeps more than the id in a session.
pub(super) fn thread_of(session: &str) -> &str {
    session.split(' ').next().unwrap_or_default()
}

pub(super) fn is_stale(why: &str) -> bool {
    ["no rollout found", "thread not found", "invalid thread id", "invalid session id"]
        .iter()
        .any(|words| why.contains(words))
}

/// Takes both protocols' spellings. banto's own tools are journalled when they are called.
pub(super) fn began(item: &Value) -> Option<Signal> {
    let (name, arguments, is_from_outside) = match text(&item["type"]) {
        "commandExecution" | "command_execution" => ("exec_command".into(), json!({"command": item["command"]}), false),
        "fileChange" | "file_change" => ("apply_patch".into(), json!({"paths": paths(item)}), false),
        "webSearch" | "web_search" => ("web_search".into(), json!({"query": item["query"]}), true),
        "mcpToolCall" | "mcp_tool_call" if item["server"] != mcp::NAME => {
            (format!("mcp_{}_{}", text(&item["server"]), text(&item["tool"])), item["arguments"].clone(), true)
        }
        _ => return None,
    };
    Some(Signal::Began { id: text(&item["id"]).into(), call: ToolCall::new(&name, arguments), is_from_outside })
}

pub(super) fn ended(item: &Value) -> Signal {
    let said = [
        &item["aggregatedOutput"],
        &item["aggregated_output"],
        &item["result"]["content"],
        &item["error"]["message"],
        &item["status"],
    ];
    let text = said.into_iter().map(words).find(|text| !text.is_empty()).unwrap_or_default();
    Signal::Ended { id: words(&item["id"]), text, failed: item["status"] == "failed" || item["status"] == "declined" }
}

fn paths(item: &Value) -> Vec<PathBuf> {
    let paths = items(&item["changes"]).iter().flat_map(|change| [&change["path"], &change["kind"]["move_path"]]);
    paths.filter_map(Value::as_str).map(PathBuf::from).collect()
}

fn failure(error: &Value) -> Failure {
    let info = &error["codexErrorInfo"];
    let status = match text(info) {
        "unauthorized" => Some(401),
        "rateLimitExceeded" | "usageLimitExceeded" => Some(429),
        "serverOverloaded" | "internalServerError" => Some(500),
        _ => info.as_object().and_then(|info| info.values().next()?["httpStatusCode"].as_u64()),
    };
    let message = error["message"].as_str().unwrap_or("the turn was interrupted");
    Failure { status, text: format!("{message} {}", text(&error["additionalDetails"])).trim_end().into() }
}
