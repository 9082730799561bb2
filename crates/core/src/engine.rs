//! The seam between the runtime, which stores and schedules, and an engine, which thinks.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Approval, Entry, NewRun, Notice, Question, Reservation, Run, Step, Usage};

/// Works on one kind of run. It may be called again for the same run after a crash, and then continues from the
/// journal. A cancelled run's future is dropped.
#[async_trait]
pub trait Engine: Send + Sync {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt>;

    /// The run has failed or is cancelled, so whatever was kept for it while it waited can go.
    fn abandon(&self, _run: &Run) {}
}

/// Everything outside itself that an engine may touch during one run.
#[async_trait]
pub trait Host: Send + Sync {
    /// The steps in the conversation's current context, and all of this run's own, oldest first.
    async fn journal(&self) -> Result<Vec<Entry>, Halt>;

    async fn append(&self, key: &str, step: Step) -> Result<Entry, Halt>;

    /// Takes the cost of one model call out of the budgets, before the call is made.
    async fn reserve(&self, model: &str, input_tokens: u64) -> Result<Reservation, Halt>;

    /// Replaces a reservation with what the call really used.
    async fn settle(&self, reservation: Reservation, usage: Usage) -> Result<(), Halt>;

    /// Tells the asker something, once per topic and run.
    async fn notify(&self, topic: &str, notice: Notice) -> Result<(), Halt>;

    /// Asks the question the first time that it is called with `key`, and gives its state every time.
    async fn approval(&self, key: &str, question: &Question) -> Result<Approval, Halt>;

    /// Shows progress to whoever is watching. Nothing is stored.
    fn emit(&self, event: Event);
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each run, and it is moved once")]
pub enum Outcome {
    /// All of this is committed in one transaction with the run's status.
    Done {
        /// With none, the run is deliberately quiet.
        reply: Option<String>,
        last_step: Option<(String, Step)>,
        follow_ups: Vec<NewRun>,
    },
    /// Gives the worker up until this Unix millisecond. The asker's next message answers or supersedes the run.
    Wait { until: i64 },
    /// Gives the worker up until something wakes the run.
    Pause,
    /// Goes back on the queue, for a worker that has room.
    Requeue,
}

impl Outcome {
    /// Done, with no last step and nothing to follow.
    pub fn saying(reply: Option<String>) -> Self {
        Self::Done { reply, last_step: None, follow_ups: Vec::new() }
    }

    pub fn reply(text: impl Into<String>, key: &str, last_step: Step) -> Self {
        Self::Done { reply: Some(text.into()), last_step: Some((key.into(), last_step)), follow_ups: Vec::new() }
    }
}

/// Why a run cannot go on, sorted by what happens to it next.
#[derive(Clone, Debug)]
pub enum Halt {
    /// The run fails, and the asker is told.
    Failed(Notice),
    /// The same, because it reached one of banto's own limits. Nothing is broken, and anyone may read why.
    Limit(Notice),
    /// A service is away for now. A background run waits; any other fails.
    Outage(Notice),
    /// The database is away. The run goes on from its journal when that is back.
    NoDatabase,
    /// Another worker has taken the run over, so this one must do nothing more.
    LeaseLost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Text(String),
    Reasoning(String),
    /// The text streamed for the current model call turned out not to be the answer.
    Discard,
    /// The tool's name, a space, and the start of its arguments.
    ToolStarted(String),
    ToolFailed(String),
}
