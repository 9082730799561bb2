//! The terminal as a surface, and the printing that all commands share.

mod markdown;
mod progress;
mod questions;
mod screen;
mod table;

use std::convert::Infallible;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use banto_core::{ConversationId, Input, NewRun, Person, Place, Run, RunId, notice};
use banto_runtime::{Refusal, Runtime, Update, Watcher};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use progress::Bar;
pub use questions::{ask, ask_secret, confirm};
pub use screen::{Mode, Screen};
pub use table::table;

use crate::fault::Fault;

/// One conversation in this terminal.
pub struct Terminal<'a> {
    runtime: &'a Runtime,
    conversation: ConversationId,
    place: Place,
    watcher: Watcher<'a>,
    screen: Screen,
}

impl<'a> Terminal<'a> {
    pub fn new(runtime: &'a Runtime, conversation: ConversationId, mode: Mode) -> Self {
        let place = Place::terminal(&conversation);
        Self {
            runtime,
            watcher: runtime.watch(&conversation),
            conversation,
            place,
            screen: Screen::new(mode, runtime.lang()),
        }
    }

    pub fn message(&self, input: Input) -> NewRun {
        let message = NewRun::message(self.conversation.clone(), Person::admin("terminal"), input);
        NewRun { place: Some(self.place.clone()), ..message }
    }

    /// One word after a slash that is neither a command nor a skill.
    pub fn is_unknown_command(&self, text: &str) -> bool {
        let is_one_word = text.strip_prefix('/').is_some_and(|word| word.chars().all(|c| c.is_ascii_alphabetic()));
        is_one_word && !self.runtime.route(&mut self.message(Input::text(text)))
    }

    /// Accepts a run and shows it until it ends or asks for approval. The inner error is a refusal, after which a chat can go on.
    pub async fn send(&mut self, new: NewRun) -> Result<Result<Run, Refusal>, Fault> {
        let mut stops = Stops::listen(self.screen.mode())?;
        self.runtime.deliver(&self.place, &self.screen).await?;
        // An answer leads back to a run that was followed before.
        self.watcher.clear();
        match self.runtime.accept(new).await {
            Ok(run) => self.follow(&run, &mut stops).await.map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// While waiting for input, shows what comes of a question that is answered elsewhere or expires. Never returns.
    pub async fn idle(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let _ = self.runtime.deliver(&self.place, &self.screen).await;
        }
    }

    /// Shows what an earlier terminal on this conversation left undelivered or unfinished.
    pub async fn catch_up(&mut self) -> Result<(), Fault> {
        let unfinished = self.runtime.adopt(&self.place).await?;
        self.runtime.deliver(&self.place, &self.screen).await?;
        for asked in self.runtime.store().open_questions(Some(&self.conversation)).await? {
            warn(&asked.question);
        }
        for run in unfinished {
            let text = banto_core::text::preview(&run.input.text, 60);
            note(notice!("Going on with: {text}", "続きを処理します: {text}").text(self.runtime.lang()));
            self.follow(&run.id, &mut Stops::listen(self.screen.mode())?).await?;
        }
        Ok(())
    }

    async fn follow(&mut self, run: &RunId, stops: &mut Stops) -> Result<Run, Fault> {
        self.screen.begin(run);
        let mut stopping = false;
        loop {
            let update = tokio::select! {
                update = self.watcher.next(run) => update,
                () = stops.next() => {
                    // A second Ctrl-C leaves even if the run's process does not answer.
                    if std::mem::replace(&mut stopping, true) {
                        return Err(Fault::Reported);
                    }
                    self.runtime.cancel(run).await?;
                    continue;
                }
            };
            match update {
                Update::Started => {}
                Update::Progress(event) => self.screen.show(event),
                Update::Outgoing => self.runtime.deliver(&self.place, &self.screen).await?,
                Update::Stalled(why) => {
                    let kept = notice!(
                        "the database cannot be written to: {why}. The message is stored, as run {run}, and is answered when this conversation is next opened.",
                        "データベースに書き込めません: {why}。メッセージは run {run} として保存済みで、次にこの会話を開いたときに処理されます。",
                    );
                    return Err(Fault::Failed(kept.text(self.runtime.lang()).into()));
                }
                Update::Released => {
                    let ended = self.runtime.at_rest(run).await?;
                    self.runtime.deliver(&self.place, &self.screen).await?;
                    if let Some(ended) = ended {
                        self.screen.end(&ended)?;
                        return Ok(ended);
                    }
                }
            }
        }
    }
}

/// The signals that cancel a run. For a one-shot command, being told to terminate is one of them.
struct Stops {
    interrupt: Signal,
    terminate: Option<Signal>,
}

impl Stops {
    fn listen(mode: Mode) -> io::Result<Self> {
        let terminate = (mode != Mode::Chat).then(|| signal(SignalKind::terminate())).transpose()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate })
    }

    async fn next(&mut self) {
        let terminated = async { self.terminate.as_mut()?.recv().await };
        tokio::select! {
            Some(()) = terminated => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Drops control characters, with which a model or a file could otherwise drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    stream.is_terminal() && !is_dumb && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// A line on stdout. A pipe gets the text exactly.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() { writeln!(stdout, "{}", printable(text)) } else { writeln!(stdout, "{text}") }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// A dim line on stderr.
pub fn note(text: &str) {
    to_stderr("2", text);
}

/// A yellow line on stderr.
pub fn warn(text: &str) {
    to_stderr("33", text);
}

fn to_stderr(style: &str, text: &str) {
    let (mut stderr, text) = (io::stderr().lock(), printable(text));
    let line = if wants_colour(&stderr) { format!("\x1b[{style}m{text}\x1b[0m\n") } else { text + "\n" };
    let _ = stderr.write_all(line.as_bytes());
}
