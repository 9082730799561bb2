//! The terminal as a surface.

mod markdown;
mod print;
mod progress;
mod questions;
mod screen;
mod signals;
mod table;

use std::convert::Infallible;
use std::time::Duration;

use banto_core::{ConversationId, Input, NewRun, Person, Place, Run, RunId, notice};
use banto_runtime::{Refusal, Runtime, Update, Watcher};

pub use print::{note, print, print_json, printable, wants_colour, warn};
pub use progress::Bar;
pub use questions::{ask, ask_secret, confirm};
pub use screen::{Mode, Screen};
pub use signals::{Stops, exit_on};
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
        let message = NewRun::message(self.conversation.clone(), Person::operator(), input);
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
