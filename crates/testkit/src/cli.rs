//! The real AI CLIs, as `scripts/test` installs them, pointed at a model that does what each message says.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::Uri;
use axum::response::Response;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::model::{listen, stream};
use crate::{Answer, Banto, Gate, Wire, until};

/// A script for [`Banto::install`] that stands in for Claude Code. It answers with its process id, at once, unless the message says otherwise.
pub const STAND_IN: &str = r#"
say() { printf '%s\n' "$@"; }
say "$*" >> "$HOME/starts"
while read -r line; do
  say '{"type":"system","subtype":"init","session_id":"s"}'
  case $line in
    *PLEASE_DIE*) echo 'out of luck' >&2; exit 3 ;;
    *PLEASE_HANG*) trap '' TERM; /bin/sleep 600 ;;
    *PLEASE_TRICKLE*) for _ in 1 2 3 4 5 6 7 8; do /bin/sleep 0.5; say 'not JSON' '{"type":"from the future"}' '[]'; done ;;
    *PLEASE_ASK*) say '{"type":"control_request","request_id":"r","request":{"subtype":"can_use_tool","tool_name":"Bash","input":{"command":"make"}}}'; read -r _ ;;
    *PLEASE_ATTACH*) say '{"type":"result","is_error":false,"result":"Here it is: MEDIA:a.txt"}'; continue ;;
    *PLEASE_ENV*) export -p > "$HOME/environment"; pwd > "$HOME/folder" ;;
    *PLEASE_BUILD*) say '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"Bash","input":{}}]}}'; /bin/sleep 4 ;;
    *PLEASE_SPEND*) while :; do say '{"type":"stream_event","event":{"type":"message_start","message":{"usage":{"cache_read_input_tokens":10000}}}}' \
      '{"type":"stream_event","event":{"type":"message_delta","usage":{"output_tokens":3000}}}' \
      '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"Read","input":{}}]}}' \
      '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t","content":"x"}]}}'; done ;;
  esac
  say '{"type":"result","is_error":false,"result":"process '$$'","usage":{"input_tokens":1,"output_tokens":1}}'
done
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Claude,
    Codex,
    Gemini,
}

/// It obeys the last `<<VERB REST>>` in the latest message, and after a tool call says `result: …`.
///
/// `say TEXT`, `run COMMAND`, `banto TOOL JSON` and `own TOOL JSON` do as they say. `fail STATUS` is an API error. `hold`
/// says a word and waits for [`CliModel::gate`], unless the turn is being continued. `drip` takes four seconds to answer.
pub struct CliModel {
    pub origin: String,
    pub gate: Gate,
    heard: Arc<Mutex<Vec<Heard>>>,
    server: JoinHandle<()>,
}

/// A request, other than the evaluator's.
#[derive(Clone, Debug)]
pub struct Heard {
    pub raw: String,
    /// The URL's path, where Gemini names the model.
    pub path: String,
    pub tools: Vec<String>,
    /// The person's texts since the model's last answer to one.
    pub said: String,
    results: Vec<String>,
}

impl Cli {
    pub fn name(self) -> &'static str {
        ["claude-code", "codex", "gemini"][self as usize]
    }

    /// Below the user's home.
    pub fn sessions(self) -> &'static str {
        [".claude/projects", ".codex/sessions", ".gemini/tmp"][self as usize]
    }

    fn banto_tool(self, name: &str) -> String {
        format!("{}{name}", ["mcp__banto__", "mcp__banto::", "mcp_banto_"][self as usize])
    }

    fn run(self, command: &str) -> Answer {
        let (name, key) =
            [("Bash", "command"), ("exec_command", "cmd"), ("run_shell_command", "command")][self as usize];
        Answer::text("On it.").and_call(name, json!({key: command}))
    }
}

impl CliModel {
    pub fn start() -> Self {
        let (heard, gate) = (Arc::default(), Gate::closed());
        let router = Router::new().fallback(respond).layer(DefaultBodyLimit::disable());
        let (origin, server) = listen(router.with_state((Arc::clone(&heard), gate.clone())));
        Self { origin, gate, heard, server }
    }

    /// Without the evaluator's.
    pub fn heard(&self) -> Vec<Heard> {
        self.heard.lock().unwrap().iter().filter(|heard| !heard.is_for_evaluation()).cloned().collect()
    }

    pub fn evaluation(&self) -> Option<Heard> {
        self.heard.lock().unwrap().iter().find(|heard| heard.is_for_evaluation()).cloned()
    }

    pub fn last(&self) -> Heard {
        self.heard().pop().expect("the model was never called")
    }

    pub async fn until_heard(&self, part: &str) {
        until(&format!("the model has heard {part}"), async || {
            self.heard().iter().any(|heard| heard.said.contains(part))
        })
        .await;
    }
}

impl Drop for CliModel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn respond(State((all, gate)): State<(Arc<Mutex<Vec<Heard>>>, Gate)>, uri: Uri, raw: String) -> Response {
    let (cli, wire) = match uri.path() {
        "/v1/messages" => (Cli::Claude, Some(Wire::Anthropic)),
        "/v1/responses" => (Cli::Codex, Some(Wire::Responses)),
        path if path.ends_with(":streamGenerateContent") => (Cli::Gemini, None),
        _ => return stream(Answer::error(404, "not here"), None, 0).await,
    };
    let heard = Heard::read(uri.path(), raw);
    let answer = heard.answer(cli, &gate).usage(100, 10, 0).header("content-type", "text/event-stream");
    all.lock().unwrap().push(heard);
    stream(answer, wire, 0).await
}

impl Heard {
    fn read(path: &str, raw: String) -> Self {
        let body: Value = serde_json::from_str(&raw).unwrap();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let (mut said, mut results, mut is_answered) = (String::new(), Vec::new(), false);
        for message in ["messages", "input", "contents"].iter().flat_map(|key| list(&body[key])) {
            let text = message["content"].as_str().map(|text| json!({"text": text}));
            for part in text
                .into_iter()
                .chain(list(&message["content"]))
                .chain(list(&message["parts"]))
                .chain([message.clone()])
            {
                if let Some(text) = part["text"].as_str().filter(|_| message["role"] == "user") {
                    // A CLI adds texts of its own beside a result.
                    if text.contains("<<") || text.contains("[Sent ") {
                        if std::mem::take(&mut is_answered) {
                            said.clear();
                        }
                        results.clear();
                    }
                    said += text;
                }
                let result =
                    [("tool_use_id", "content"), ("output", "output"), ("functionResponse", "functionResponse")];
                results.extend(
                    result.iter().find(|(sign, _)| !part[sign].is_null()).map(|(_, key)| part[key].to_string()),
                );
            }
            is_answered |= message["role"] == "assistant" || message["role"] == "model";
        }
        let names = |tool: Value| match (&tool["functionDeclarations"], &tool["tools"]) {
            (Value::Array(inner), _) | (_, Value::Array(inner)) => inner.clone(),
            _ => vec![tool],
        };
        let tools = list(&body["tools"]).into_iter().flat_map(names);
        let tools =
            tools.filter_map(|tool| tool["name"].as_str().or(tool["type"].as_str()).map(String::from)).collect();
        Self { raw, path: path.into(), tools, said, results }
    }

    fn is_for_evaluation(&self) -> bool {
        self.raw.contains("You keep an assistant's long-term memory")
    }

    fn answer(&self, cli: Cli, gate: &Gate) -> Answer {
        if self.is_for_evaluation() {
            return Answer::text("```json\n{\"diaryEntry\": \"Talked about axolotls.\"}\n```");
        } else if let Some(result) = self.results.last() {
            return Answer::text(format!("result: {result}"));
        }
        let message = self.said.rsplit_once("<so-far>\n").map_or(&*self.said, |(message, _)| message);
        let message = message.rsplit_once("\n\n[Sent ").map_or(message, |(message, _)| message);
        let order =
            message.rsplit_once("<<").and_then(|(_, rest)| rest.split_once(">>")).map_or("say OK", |(order, _)| order);
        let (verb, rest) = order.split_once(' ').unwrap_or((order, ""));
        let call = |name: &dyn Fn(&str) -> String| {
            let (tool, arguments) = rest.split_once(' ').unwrap();
            // A post comes inside JSON.
            let arguments = arguments.parse().or_else(|_| arguments.replace("\\\"", "\"").parse());
            Answer::default().and_call(&name(tool), arguments.unwrap())
        };
        match verb {
            "run" => cli.run(rest),
            "banto" => call(&|tool| cli.banto_tool(tool)),
            "own" => call(&|tool| tool.into()),
            "fail" => Answer::error(rest.parse().unwrap(), "scripted trouble"),
            "hold" if self.said.contains("was interrupted") => Answer::text("Continued."),
            "hold" => Answer::text("Early words and then many more of them")
                .thinking("**Pondering**")
                .pausing_at(if cli == Cli::Gemini { 4 } else { 10 }, gate),
            "drip" => Answer::text("drip ".repeat(20)).spaced(Duration::from_millis(200)),
            _ => Answer::text(rest),
        }
    }
}

impl Banto {
    /// All three are installed and logged in with made-up keys, and `cli` is the engine.
    pub fn on_cli(self, cli: Cli, model: &CliModel) -> Self {
        let installed = PathBuf::from(std::env::var("BANTO_TEST_CLIS").expect("scripts/test sets BANTO_TEST_CLIS"));
        let (home, origin) = (self.user_home().to_owned(), &model.origin);
        let codex = format!(
            "model = 'fake'\nmodel_provider = 'fake'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n\
             feedback.enabled = false\nfeatures = {{ plugins = false, apps = false }}\n[model_providers.fake]\nname = 'fake'\n\
             base_url = '{origin}/v1'\nwire_api = 'responses'\nenv_key = 'FAKE_KEY'\nrequest_max_retries = 0\nstream_max_retries = 0\n"
        );
        let gemini = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 1},
        });
        for (folder, name, content) in
            [(".codex", "config.toml", codex), (".gemini", "settings.json", gemini.to_string())]
        {
            fs::create_dir_all(home.join(folder)).unwrap();
            fs::write(home.join(folder).join(name), content).unwrap();
        }
        let own = [
            ("ANTHROPIC_BASE_URL", origin.as_str()),
            ("ANTHROPIC_API_KEY", "made-up-claude-key"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("FAKE_KEY", "made-up-codex-key"),
            ("GOOGLE_GEMINI_BASE_URL", origin),
            ("GEMINI_API_KEY", "made-up-gemini-key"),
        ];
        let banto = own.iter().fold(self, |banto, (name, value)| banto.env(name, value));
        banto
            .env("CLI_PASS_ENV", &own.map(|(name, _)| name).join(","))
            .env("PATH", &format!("{}/bin:{}", home.display(), installed.display()))
            .env("XDG_RUNTIME_DIR", home.to_str().unwrap())
            .env("NO_PROXY", "127.0.0.1")
            .env("AGENT_BACKEND", cli.name())
    }

    /// Puts a shell script on its `PATH`.
    pub fn install(&self, name: &str, script: &str) {
        use std::os::unix::fs::PermissionsExt;
        let path = self.user_home().join("bin").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The running processes that have its `HOME`, other than banto and its helpers, by id and command line. Linux only.
    pub fn children(&self) -> Vec<(i32, String)> {
        let mark = format!("HOME={}\0", self.user_home().display());
        let child = |entry: fs::DirEntry| {
            let read = |name| Some(String::from_utf8_lossy(&fs::read(entry.path().join(name)).ok()?).into_owned());
            let is_banto = fs::read_link(entry.path().join("exe")).ok()?.ends_with("banto");
            let id = entry.file_name().to_str()?.parse().ok()?;
            (!is_banto && read("environ")?.contains(&mark)).then_some((id, read("cmdline")?.replace('\0', " ")))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect()
    }
}
