//! Claude Code, over stream-json.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use banto_core::json::{items, text};
use banto_core::{Act, Ask, Response, ToolCall, Usage};
use serde_json::{Value, json};

use super::{Driver, Launch, MCP_PATIENCE_SECONDS, Out, Prompt, Relay, Setup, Signal, question, strings};
use crate::fault::Failure;
use crate::lines::{count, words};
use crate::mcp;
use crate::process::Scratch;

/// Each would work outside a turn, outside the folder or outside the address guard.
const LEFT_OUT: &str = "CronCreate,CronDelete,CronList,ScheduleWakeup,ListAgents,SendMessage,Monitor,Workflow,RemoteTrigger,EnterWorktree,ExitWorktree,WebFetch";
const BANTO_PREFIX: &str = "mcp__banto__";
/// It tries a refused login ten times, for minutes. The first few may be a token's renewal.
const LOGIN_TRIES: u64 = 3;

#[derive(Default)]
pub(super) struct Claude {
    folder: PathBuf,
    /// What the model call under way has used.
    call: Usage,
    /// What was signalled in this turn, not counting subagents.
    counted: Usage,
    subagent_messages: HashSet<String>,
    has_session: bool,
}

/// With `is_bare`, not even the user's own `CLAUDE.md` is read.
pub(super) fn launch(setup: &Setup, scratch: &Scratch, relay: Relay, is_bare: bool) -> io::Result<Launch> {
    let mut arguments = strings(["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]);
    arguments.extend(strings([
        "--include-partial-messages",
        "--permission-mode",
        "manual",
        "--permission-prompt-tool",
        "stdio",
    ]));
    arguments.extend(strings(["--strict-mcp-config", "--system-prompt-snapshot", "off"]));
    let system = scratch.write("system.md", &setup.system)?;
    if setup.has_own_tools {
        let settings = json!({"permissions": {"deny": ["Read(**/.env)", "Read(**/.env.*)"]}});
        arguments.extend(strings(["--append-system-prompt-file", &system, "--settings", &settings.to_string()]));
        arguments.push(format!("--disallowedTools={LEFT_OUT}"));
    } else {
        arguments.extend(strings(["--system-prompt-file", &system, "--tools=", "--disable-slash-commands"]));
        arguments.extend(strings(["--settings", r#"{"disableAllHooks":true}"#]));
    }
    if let Some([command, args @ ..]) = relay {
        let servers = json!({"mcpServers": {mcp::NAME: {"command": command, "args": args, "alwaysLoad": true}}});
        // banto's own gate judges these calls.
        arguments.extend([format!("--mcp-config={servers}"), format!("--allowedTools=mcp__{}", mcp::NAME)]);
    }
    arguments.extend(setup.model.iter().map(|model| format!("--model={model}")));
    arguments.extend(setup.resume.iter().map(|session| format!("--resume={session}")));
    arguments.extend(setup.is_throwaway.then(|| "--no-session-persistence".into()));
    let mut environment = vec![
        // A task that ends later would start a turn that nobody asked for.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1".into()),
        // Its own memory would carry what one audience said to another.
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1".into()),
        ("MCP_TOOL_TIMEOUT", (MCP_PATIENCE_SECONDS * 1000).to_string()),
    ];
    environment.extend(is_bare.then(|| ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1".into())));
    Ok(Launch { driver: Box::<Claude>::default(), arguments, environment })
}

impl Driver for Claude {
    fn begin(&mut self, setup: &Setup, prompt: Prompt, out: &mut Out) {
        *self = Self { folder: setup.folder.clone(), ..Self::default() };
        let images = prompt.images.iter().map(|image| json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}));
        let texts = prompt.blocks(None).into_iter().map(|text| json!({"type": "text", "text": text}));
        out.write(
            &json!({"type": "user", "message": {"role": "user", "content": Value::from_iter(images.chain(texts))}}),
        );
    }

    fn read(&mut self, line: &Value, out: &mut Out) {
        let (message, is_main) = (&line["message"], line["parent_tool_use_id"].is_null());
        match (text(&line["type"]), text(&line["subtype"])) {
            ("system", "init") if !std::mem::replace(&mut self.has_session, true) => {
                out.signal(Signal::Session(text(&line["session_id"]).into()));
            }
            ("system", "api_retry") if line["error_status"] == 401 && count(&line["attempt"]) >= LOGIN_TRIES => {
                out.signal(Signal::Failed(Failure { status: Some(401), text: text(&line["error"]).into() }));
            }
            ("stream_event", _) if is_main => self.stream(&line["event"], out),
            ("assistant", _) => {
                if !is_main && self.subagent_messages.insert(text(&message["id"]).into()) {
                    out.signal(Signal::Spent(usage(&message["usage"])));
                }
                items(&message["content"]).iter().filter_map(began).for_each(|signal| out.signal(signal));
            }
            ("user", _) => {
                for block in items(&message["content"]).iter().filter(|block| block["type"] == "tool_result") {
                    let (id, failed) = (text(&block["tool_use_id"]).into(), block["is_error"] == true);
                    out.signal(Signal::Ended { id, text: words(&block["content"]), failed });
                }
            }
            ("control_request", _) if line["request"]["subtype"] == "can_use_tool" => {
                let mut kept = line.clone();
                // Answers are the person's to give.
                if let Some(input) =
                    kept["request"]["input"].as_object_mut().filter(|input| input.contains_key("questions"))
                {
                    input.remove("answers");
                }
                out.signal(Signal::Asks(self.ask(&line["request"]), kept));
            }
            ("control_request", _) => {
                let response = json!({"subtype": "error", "request_id": line["request_id"], "error": "banto does not take this request"});
                out.write(&json!({"type": "control_response", "response": response}));
            }
            ("result", _) => self.end(line, out),
            _ => {}
        }
    }

    fn respond(&mut self, mut line: Value, response: Response, out: &mut Out) {
        let input = &mut line["request"]["input"];
        let answer = match response {
            Response::Deny(message) => json!({"behavior": "deny", "message": message}),
            Response::Words(words) => {
                if let Some(asked) = unanswered(input).map(|asked| text(&asked["question"]).to_owned()) {
                    input["answers"][asked] = words.into();
                }
                if let Some(next) = unanswered(input).map(question) {
                    return out.ask_next(next, line);
                }
                json!({"behavior": "allow", "updatedInput": input})
            }
            _ => json!({"behavior": "allow", "updatedInput": input}),
        };
        let response = json!({"subtype": "success", "request_id": line["request_id"], "response": answer});
        out.write(&json!({"type": "control_response", "response": response}));
    }

    fn interrupt(&mut self, out: &mut Out) -> bool {
        out.write(&json!({"type": "control_request", "request_id": "interrupt", "request": {"subtype": "interrupt"}}));
        true
    }
}

impl Claude {
    fn stream(&mut self, event: &Value, out: &mut Out) {
        let delta = &event["delta"];
        match (text(&event["type"]), text(&delta["type"])) {
            ("content_block_delta", "text_delta") => out.signal(Signal::Text(text(&delta["text"]).into())),
            ("content_block_delta", "thinking_delta") => out.signal(Signal::Reasoning(text(&delta["thinking"]).into())),
            ("message_start", _) => self.call = usage(&event["message"]["usage"]),
            ("message_delta", _) => {
                let spent = Usage { output: count(&event["usage"]["output_tokens"]), ..std::mem::take(&mut self.call) };
                self.counted = self.counted + spent;
                out.signal(Signal::Spent(spent));
            }
            _ => {}
        }
    }

    fn ask(&self, request: &Value) -> Ask {
        let (name, input) = (text(&request["tool_name"]), &request["input"]);
        let act = match name {
            "AskUserQuestion" if let Some(first) = items(&input["questions"]).first() => return question(first),
            "ExitPlanMode" => return Ask::Plan(text(&input["plan"]).into()),
            "Bash" => Act::Run { command: text(&input["command"]).into(), folder: self.folder.clone() },
            "Edit" | "Write" | "NotebookEdit" => Act::Change(
                ["file_path", "notebook_path"]
                    .iter()
                    .filter_map(|key| input[key].as_str())
                    .map(PathBuf::from)
                    .collect(),
            ),
            "Read" | "Glob" | "Grep" => Act::Read,
            "WebSearch" => Act::SearchWeb,
            _ => Act::Other,
        };
        Ask::Permission(ToolCall::new(name, input.clone()), act)
    }

    /// An API error comes with the subtype `success`, so only the flag tells.
    fn end(&self, result: &Value, out: &mut Out) {
        out.signal(Signal::Spent(usage(&result["usage"]) - self.counted));
        let errors = Vec::from_iter(items(&result["errors"]).iter().chain([&result["result"]]).map(text)).join(" ");
        if result["startup_failure_reason"] == "resume_target_not_found"
            || errors.starts_with("No conversation found with session ID") && result["is_error"] == true
        {
            out.signal(Signal::Stale);
        } else if result["is_error"] == true {
            let text = if errors.trim().is_empty() { text(&result["subtype"]).into() } else { errors };
            out.signal(Signal::Failed(Failure { status: result["api_error_status"].as_u64(), text }));
        } else {
            out.signals.extend([Signal::Message(text(&result["result"]).into()), Signal::Done]);
        }
    }
}

/// banto's own tools are journalled when they are called.
fn began(block: &Value) -> Option<Signal> {
    let name = block["name"].as_str().filter(|name| block["type"] == "tool_use" && !name.starts_with(BANTO_PREFIX))?;
    let is_from_outside = name.starts_with("Web") || name.starts_with("mcp__");
    Some(Signal::Began {
        id: text(&block["id"]).into(),
        call: ToolCall::new(name, block["input"].clone()),
        is_from_outside,
    })
}

fn unanswered(input: &Value) -> Option<&Value> {
    items(&input["questions"]).iter().find(|asked| input["answers"][text(&asked["question"])].is_null())
}

fn usage(usage: &Value) -> Usage {
    let (cache_read, cache_write) =
        (count(&usage["cache_read_input_tokens"]), count(&usage["cache_creation_input_tokens"]));
    let input = count(&usage["input_tokens"]) + cache_read + cache_write;
    Usage { input, output: count(&usage["output_tokens"]), cache_read, cache_write, estimated: false }
}
