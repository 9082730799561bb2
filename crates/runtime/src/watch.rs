//! Live news of runs. It is a courtesy: the store is the truth, and on SQLite other processes send none.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use banto_core::{ConversationId, Event, Run, RunId, Status, lock};
use banto_store::StoreError;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::Runtime;

/// How often to look at a run that another process is working on.
const POLL: Duration = Duration::from_millis(200);
/// The same, where that process sends news, which is seldom lost.
const SLOW_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Update {
    /// A worker has begun or resumed the run.
    Started,
    Progress(Event),
    /// The run has put a piece in the outbox.
    Outgoing,
    /// The run cannot be written to disk. It keeps trying.
    Stalled(String),
    /// The worker no longer works on the run. Ask the store why.
    Released,
}

/// Under `None` are those who watch every conversation.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<Option<ConversationId>, Vec<UnboundedSender<News>>>>);

pub type News = (Arc<Run>, Update);

impl Watchers {
    pub fn send(&self, run: &Arc<Run>, update: &Update) {
        let all = lock(&self.0);
        let everywhere = all.get(&None).filter(|_| run.place.is_some());
        for watcher in all.get(&Some(run.conversation.clone())).into_iter().chain(everywhere).flatten() {
            let _ = watcher.send((run.clone(), update.clone()));
        }
    }

    pub fn is_watched(&self, conversation: &ConversationId, has_place: bool) -> bool {
        let all = lock(&self.0);
        all.contains_key(&Some(conversation.clone())) || has_place && all.contains_key(&None)
    }

    fn add(&self, conversation: Option<ConversationId>) -> UnboundedReceiver<News> {
        let (sender, updates) = unbounded_channel();
        lock(&self.0).entry(conversation).or_default().push(sender);
        updates
    }
}

/// Follows one conversation. Make it before accepting a run, to miss nothing of it.
pub struct Watcher<'a> {
    runtime: &'a Runtime,
    conversation: ConversationId,
    updates: UnboundedReceiver<News>,
}

impl Watcher<'_> {
    /// Drops the news so far.
    pub fn clear(&mut self) {
        while self.updates.try_recv().is_ok() {}
    }

    /// The next news of `run`. While no worker is known to be at it, that is `Released` at every poll.
    pub async fn next(&mut self, run: &RunId) -> Update {
        let poll = if self.runtime.store().is_shared() { SLOW_POLL } else { POLL };
        loop {
            match tokio::time::timeout(poll, self.updates.recv()).await {
                Ok(Some((about, update))) if about.id == *run => return update,
                Err(_) if !self.runtime.is_working_on(run) => return Update::Released,
                _ => {}
            }
        }
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        self.updates.close();
        let (mut all, key) = (lock(&self.runtime.watchers.0), Some(self.conversation.clone()));
        if let Some(watchers) = all.get_mut(&key) {
            watchers.retain(|watcher| !watcher.is_closed());
            if watchers.is_empty() {
                all.remove(&key);
            }
        }
    }
}

impl Runtime {
    pub fn watch(&self, conversation: &ConversationId) -> Watcher<'_> {
        let updates = self.watchers.add(Some(conversation.clone()));
        Watcher { runtime: self, conversation: conversation.clone(), updates }
    }

    /// The news of every run that has a place.
    pub fn watch_all(&self) -> UnboundedReceiver<News> {
        self.watchers.add(None)
    }

    /// The run, if it has ended or is waiting for an answer.
    pub async fn at_rest(&self, run: &RunId) -> Result<Option<Run>, StoreError> {
        let Some(run) = self.store().run(run).await? else { return Ok(None) };
        let is_asking = run.status == Status::Waiting
            && self.store().open_questions(Some(&run.conversation)).await?.iter().any(|asked| asked.run == run.id);
        Ok((is_asking || run.status.is_final()).then_some(run))
    }

    /// Returns when the run is at rest, whichever process works on it.
    pub async fn wait(&self, conversation: &ConversationId, run: &RunId) -> Result<Run, StoreError> {
        let mut watcher = self.watch(conversation);
        loop {
            if let Some(run) = self.at_rest(run).await? {
                return Ok(run);
            }
            while !matches!(watcher.next(run).await, Update::Released) {}
        }
    }

    /// The answer so far. Someone who starts to watch late has missed nothing.
    pub fn draft(&self, run: &RunId) -> String {
        let draft = lock(&self.active).get(run).map(|active| active.draft.clone()).or_else(|| self.relay.draft(run));
        self.setup.redactor.redact_unfinished(&draft.unwrap_or_default())
    }

    pub(crate) fn note_progress(&self, run: &RunId, event: &Event) {
        if let Some(active) = lock(&self.active).get_mut(run) {
            write_draft(&mut active.draft, event);
        }
    }

    fn is_working_on(&self, run: &RunId) -> bool {
        self.relay.is_following(run) || lock(&self.active).contains_key(run)
    }
}

pub(crate) fn write_draft(draft: &mut String, event: &Event) {
    match event {
        Event::Text(text) => draft.push_str(text),
        Event::Discard | Event::ToolStarted(_) => draft.clear(),
        _ => {}
    }
}
