//! The protocols. A driver turns lines into signals and orders into lines, and skips whatever it does not know.

mod acp;
mod claude;
mod codex;
mod codex_exec;
mod gemini;

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use banto_core::json::{items, text};
use banto_core::{Ask, Image, Response, ToolCall, ToolSpec, Usage};
use serde_json::Value;

use crate::Places;
use crate::config::Kind;
use crate::fault::Failure;
use crate::lines::line;
use crate::mcp::RELAY_ARGUMENT;
use crate::process::Scratch;

/// A call to one of banto's tools may wait this long for an approval.
const MCP_PATIENCE_SECONDS: u64 = 24 * 60 * 60;

pub(crate) trait Driver: Send + Sync {
    fn begin(&mut self, setup: &Setup, prompt: Prompt, out: &mut Out);

    fn read(&mut self, line: &Value, out: &mut Out);

    /// `request` is what came with the [`Signal::Asks`].
    fn respond(&mut self, request: Value, response: Response, out: &mut Out);

    /// False if the protocol has no way to.
    fn interrupt(&mut self, out: &mut Out) -> bool;

    /// Whether a process that ended at its start, with these words, did not find its session.
    fn means_stale(&self, _last_words: &str) -> bool {
        false
    }

    /// Whether another protocol is worth trying, if the process ends now.
    fn has_fallback(&self) -> bool {
        false
    }
}

/// What a process is started for.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Setup {
    pub cli: String,
    pub model: Option<String>,
    pub folder: PathBuf,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub has_own_tools: bool,
    /// The CLI need not save the session.
    pub is_throwaway: bool,
    pub resume: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
    /// The session was given the system prompt as it is now.
    pub knows_system: bool,
}

pub(crate) struct Launch {
    pub driver: Box<dyn Driver>,
    pub arguments: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub(crate) struct Out {
    pub writes: Vec<Vec<u8>>,
    /// Stdin is closed after these writes.
    pub is_last: bool,
    pub signals: VecDeque<Signal>,
}

#[derive(Debug)]
pub(crate) enum Signal {
    Session(String),
    Text(String),
    /// The whole of what was streamed since the last tool call.
    Message(String),
    Reasoning(String),
    Spent(Usage),
    Began {
        id: String,
        call: ToolCall,
        is_from_outside: bool,
    },
    Ended {
        id: String,
        text: String,
        failed: bool,
    },
    Asks(Ask, Value),
    Done,
    Stale,
    Failed(Failure),
}

pub(crate) fn launch(
    kind: Kind,
    is_fallback: bool,
    setup: &Setup,
    scratch: &Scratch,
    places: &Places,
) -> io::Result<Launch> {
    let relay = [places.banto.display().to_string(), RELAY_ARGUMENT.into(), scratch.socket().display().to_string()];
    let relay = (!setup.tools.is_empty()).then_some(relay);
    match kind {
        Kind::Claude => claude::launch(setup, scratch, relay, setup.folder == places.empty),
        Kind::Codex if is_fallback => Ok(codex_exec::launch(setup, relay)),
        Kind::Codex => Ok(codex::launch(setup, relay)),
        Kind::Gemini => gemini::hide_env_file(places).and_then(|()| gemini::launch(setup, scratch, relay)),
        // It may be Gemini under another name.
        Kind::Acp => gemini::hide_env_file(places).map(|()| acp::launch(relay, false)),
    }
}

/// The command that reaches banto's tools.
type Relay = Option<[String; 3]>;

impl Setup {
    /// Whether a process that was started for one serves for the other, given the same session.
    pub fn is_like(&self, other: &Self) -> bool {
        *self == Self { resume: self.resume.clone(), ..other.clone() }
    }
}

impl Prompt {
    /// The blocks of text to send. With `system`, that goes first unless the session has had it.
    fn blocks(&self, system: Option<&str>) -> Vec<String> {
        let first = match system.filter(|_| !self.knows_system) {
            Some(system) => format!(
                "<instructions>\nThese replace any earlier ones in such a block.\n\n{system}\n</instructions>\n\n{}",
                self.text
            ),
            // A CLI takes a leading `/`, `$` or `!` for a command of its own.
            None if !self.text.starts_with(|c: char| c.is_alphanumeric() || "[<{".contains(c)) => {
                format!("Message:\n{}", self.text)
            }
            None => self.text.clone(),
        };
        // Claude Code looks for `@path` in the last block alone.
        let last = first.contains('@').then(|| "[End of the message]".into());
        [first].into_iter().chain(last).collect()
    }
}

impl Out {
    fn write(&mut self, value: &Value) {
        self.writes.push(line(value));
    }

    fn signal(&mut self, signal: Signal) {
        self.signals.push_back(signal);
    }

    /// Before any other that is waiting.
    fn ask_next(&mut self, ask: Ask, request: Value) {
        self.signals.push_front(Signal::Asks(ask, request));
    }
}

/// Claude Code and Codex give a question the same shape.
fn question(question: &Value) -> Ask {
    let option = |option: &Value| (text(&option["label"]).into(), text(&option["description"]).into());
    Ask::Question(text(&question["question"]).into(), items(&question["options"]).iter().map(option).collect())
}

/// As a person has to see it, if it is to run somewhere other than the conversation's folder.
fn in_folder(command: &str, folder: Option<&str>) -> String {
    folder.map_or_else(|| command.into(), |folder| format!("cd '{}'\n{command}", folder.replace('\'', r"'\''")))
}

fn strings<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}
