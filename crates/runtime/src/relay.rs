//! Carries live news of runs between the workers of one PostgreSQL database, and hears its signals.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use banto_core::text::preview;
use banto_core::{ConversationId, Event, Redactor, Run, RunId, WorkerId, lock};
use banto_store::{Lease, Signal, StoreError};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::watch::write_draft;
use crate::{BEAT, Runtime, Update};

/// What comes sooner than this after the last news goes with the next.
const GAP: Duration = Duration::from_millis(40);
/// JSON makes up to six bytes of a character, and PostgreSQL takes a notification of less than 8,000.
const NOTE_CHARS: usize = 1000;

#[derive(Default)]
pub(crate) struct Relay {
    unsent: Mutex<HashMap<Lease, Telling>>,
    has_unsent: Notify,
    /// The runs that other workers have told of.
    elsewhere: Mutex<HashMap<RunId, Followed>>,
}

/// One claim of a run, as it is told to the others.
struct Telling {
    run: Arc<Run>,
    updates: Vec<Update>,
    told: u64,
    /// Text that is not in `updates` yet, and whether it is reasoning.
    growing: (String, bool),
}

struct Followed {
    fence: i64,
    /// The number of the next note. After a gap it matches none, so no text is shown with a part missing.
    next: u64,
    draft: String,
    /// Read when somebody first watches.
    run: Option<Arc<Run>>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    from: WorkerId,
    run: RunId,
    fence: i64,
    number: u64,
    conversation: ConversationId,
    has_place: bool,
    update: Update,
}

impl Relay {
    pub fn followed(&self) -> Vec<Lease> {
        lock(&self.elsewhere).iter().map(|(run, followed)| Lease { run: run.clone(), fence: followed.fence }).collect()
    }

    pub fn draft(&self, run: &RunId) -> Option<String> {
        lock(&self.elsewhere).get(run).map(|followed| followed.draft.clone())
    }

    pub fn is_following(&self, run: &RunId) -> bool {
        lock(&self.elsewhere).contains_key(run)
    }
}

/// Another worker may not know this one's secrets, so they are hidden here.
impl Telling {
    fn add(&mut self, update: Update, redactor: &Redactor) {
        let (text, is_reasoning) = match &update {
            Update::Progress(Event::Text(text)) => (text, false),
            Update::Progress(Event::Reasoning(text)) => (text, true),
            Update::Stalled(_) => return,
            _ => {
                self.end_text(redactor);
                let short = |text: &str| preview(&redactor.redact_unfinished(text.trim_end_matches('…')), NOTE_CHARS);
                return self.updates.push(match update {
                    Update::Progress(Event::ToolStarted(call)) => Update::Progress(Event::ToolStarted(short(&call))),
                    Update::Progress(Event::ToolFailed(why)) => Update::Progress(Event::ToolFailed(short(&why))),
                    other => other,
                });
            }
        };
        if is_reasoning != self.growing.1 {
            self.end_text(redactor);
        }
        self.growing.0 += text;
        self.growing.1 = is_reasoning;
    }

    fn end_text(&mut self, redactor: &Redactor) {
        let rest = redactor.redact_unfinished(&std::mem::take(&mut self.growing.0));
        self.push_text(&rest);
    }

    fn push_text(&mut self, text: &str) {
        let event = if self.growing.1 { Event::Reasoning } else { Event::Text };
        let chars = Vec::from_iter(text.chars());
        self.updates.extend(chars.chunks(NOTE_CHARS).map(|chunk| Update::Progress(event(chunk.iter().collect()))));
    }
}

impl Runtime {
    /// The tasks end when the set is dropped.
    pub(crate) fn start_relay(self: &Arc<Self>) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        if self.store().is_shared() {
            tasks.spawn(self.clone().keep_telling());
            tasks.spawn(self.clone().keep_listening());
        }
        tasks
    }

    /// Tells those who watch the run, here and on other workers.
    pub(crate) fn announce(&self, run: &Arc<Run>, lease: &Lease, update: Update) {
        if matches!(update, Update::Started) {
            lock(&self.relay.elsewhere).remove(&run.id);
        }
        // The end of an older claim says nothing of the one that has followed it.
        if !self.relay.is_following(&run.id) {
            self.watchers.send(run, &update);
        }
        if self.store().is_shared() {
            let new = || Telling { run: run.clone(), updates: Vec::new(), told: 0, growing: Default::default() };
            lock(&self.relay.unsent).entry(lease.clone()).or_insert_with(new).add(update, &self.setup.redactor);
            self.relay.has_unsent.notify_one();
        }
    }

    /// That claim of the run is over, whether or not its worker could say so.
    pub(crate) fn lose_track(&self, lease: &Lease) {
        let mut all = lock(&self.relay.elsewhere);
        if all.get(&lease.run).is_some_and(|followed| followed.fence == lease.fence) {
            let run = all.remove(&lease.run).and_then(|followed| followed.run);
            run.inspect(|run| self.watchers.send(run, &Update::Released));
        }
    }

    async fn keep_telling(self: Arc<Self>) {
        loop {
            self.relay.has_unsent.notified().await;
            // The worker reports a database that is away.
            let _ = self.store().tell(&self.take_notes()).await;
            sleep(GAP).await;
        }
    }

    fn take_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        lock(&self.relay.unsent).retain(|lease, telling| {
            let settled = self.setup.redactor.take_settled(&mut telling.growing.0);
            telling.push_text(&settled);
            let goes_on = !matches!(telling.updates.last(), Some(Update::Released));
            for update in std::mem::take(&mut telling.updates) {
                notes.push(Note {
                    from: self.id.clone(),
                    run: lease.run.clone(),
                    fence: lease.fence,
                    number: telling.told,
                    conversation: telling.run.conversation.clone(),
                    has_place: telling.run.place.is_some(),
                    update,
                });
                telling.told += 1;
            }
            goes_on
        });
        // Of two runs in one conversation, the earlier ends before the later begins.
        notes.sort_by(|a, b| (a.run.as_str(), a.fence).cmp(&(b.run.as_str(), b.fence)));
        notes.iter().filter_map(|note| serde_json::to_string(note).ok()).collect()
    }

    async fn keep_listening(self: Arc<Self>) {
        loop {
            if let Err(error) = self.listen().await {
                tracing::debug!("no signals for now: {error}");
            }
            sleep(BEAT / 2).await;
        }
    }

    async fn listen(&self) -> Result<(), StoreError> {
        let Some(mut signals) = self.store().listen().await? else { return Ok(()) };
        self.look.notify_one();
        loop {
            match signals.next().await? {
                Signal::Work => self.wake.notify_one(),
                Signal::Look => self.look.notify_one(),
                Signal::News(json) if let Ok(note) = serde_json::from_str(&json) => self.hear(note).await,
                Signal::News(_) => {}
            }
        }
    }

    async fn hear(&self, Note { from, run: id, fence, number, conversation, has_place, update }: Note) {
        if from == self.id || lock(&self.active).get(&id).is_some_and(|own| own.fence > fence) {
            return;
        }
        let mut run = lock(&self.relay.elsewhere).get(&id).and_then(|followed| followed.run.clone());
        if run.is_none() && self.watchers.is_watched(&conversation, has_place) {
            run = self.store().run(&id).await.ok().flatten().map(Arc::new);
        }

        let mut all = lock(&self.relay.elsewhere);
        let followed =
            all.entry(id.clone()).or_insert_with(|| Followed { fence, next: 0, draft: String::new(), run: None });
        if fence < followed.fence {
            return;
        } else if fence > followed.fence {
            (followed.fence, followed.next, followed.draft) = (fence, 0, String::new());
        }
        followed.run.clone_from(&run);
        let is_in_order = followed.next == number;
        followed.next += u64::from(is_in_order);
        match &update {
            Update::Progress(_) if !is_in_order => return,
            Update::Progress(event) => write_draft(&mut followed.draft, event),
            Update::Released => drop(all.remove(&id)),
            _ => {}
        }
        run.inspect(|run| self.watchers.send(run, &update));
    }
}
