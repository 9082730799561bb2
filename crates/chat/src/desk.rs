//! Sends to one place. A draft's edits and the outbox's messages take turns here, so no edit can land on a finished answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use banto_core::{Lane, Place, Role, Run, RunId};
use banto_runtime::{News, Runtime, StoreError, Update};
use banto_store::Draft;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};

use crate::draft::Progress;
use crate::platform::Outgoing;
use crate::surface::ChatSurface;

/// An answer that is ready sooner than this needs no draft.
const FIRST_DRAFT: Duration = Duration::from_millis(800);
/// A platform shows "typing" for about ten seconds.
const TYPING_GAP: Duration = Duration::from_secs(8);

pub(crate) enum Errand {
    News(News),
    Deliver,
    /// The daemon is stopping, or another has taken the platform over.
    Close,
}

pub(crate) struct Desk {
    runtime: Arc<Runtime>,
    place: Place,
    surface: ChatSurface,
    live: HashMap<RunId, Live>,
    /// Runs that have just started, perhaps after a question.
    started: Vec<Arc<Run>>,
}

/// A run that is being worked on.
struct Live {
    progress: Progress,
    shown: Option<String>,
    next_look: Instant,
    next_typing: Instant,
}

impl Desk {
    pub fn new(runtime: Arc<Runtime>, place: Place, surface: ChatSurface) -> Self {
        Self { runtime, place, surface, live: HashMap::new(), started: Vec::new() }
    }

    /// Returns when there is nothing left to do.
    pub async fn work(mut self, mut errands: UnboundedReceiver<Errand>) {
        loop {
            let next_look = self.live.values().map(|live| live.next_look).min();
            let first = match next_look {
                None if errands.is_empty() => return,
                _ => timeout_at(next_look.unwrap_or_else(Instant::now), errands.recv()).await,
            };
            let mut has_post = false;
            for errand in first.ok().flatten().into_iter().chain(std::iter::from_fn(|| errands.try_recv().ok())) {
                has_post |= self.take(errand);
            }
            if let Err(error) = self.send(has_post).await {
                tracing::debug!("nothing can be sent to {} for now: {error}", self.place);
            }
        }
    }

    /// Returns whether the outbox may have something new.
    fn take(&mut self, errand: Errand) -> bool {
        if matches!(errand, Errand::Close) {
            self.live.clear();
        }
        let Errand::News((run, update)) = errand else { return true };
        match (update, self.live.get_mut(&run.id)) {
            (Update::Started, _) if run.lane != Lane::Control && run.duty().is_none() => {
                self.started.push(run.clone());
                // Work that nobody asked for shows no draft, since it may turn out to have nothing to say.
                if run.person.role == Role::System {
                    return false;
                }
                let (progress, start) = (Progress::default(), Instant::now() + FIRST_DRAFT);
                self.live.insert(run.id.clone(), Live { progress, shown: None, next_look: start, next_typing: start });
            }
            (Update::Progress(event), Some(live)) => live.progress.note(event),
            (Update::Outgoing, _) => return true,
            (Update::Released, _) => {
                self.live.remove(&run.id);
                return true;
            }
            _ => {}
        }
        false
    }

    async fn send(&mut self, has_post: bool) -> Result<(), StoreError> {
        let (runtime, surface, started, now) = (&self.runtime, &self.surface, &mut self.started, Instant::now());
        let (chat, station, platform) = (&surface.chat, &surface.station, &surface.station.platform);
        let mut due: Vec<_> = self.live.iter_mut().filter(|(_, live)| live.next_look <= now).collect();
        due.iter_mut().for_each(|(_, live)| live.next_look = now + platform.limits().edit_gap);
        close_questions(surface, started).await?;
        if has_post {
            runtime.deliver(&self.place, surface).await?;
            close_questions(surface, started).await?;
        }
        for (run, live) in due {
            let text = station.rules.streams.then(|| live.progress.show(station, chat.config.is_quiet, &chat.redactor));
            let Some(text) = text.flatten() else {
                if live.next_typing <= now {
                    live.next_typing = now + TYPING_GAP;
                    platform.show_typing(&surface.address).await;
                }
                continue;
            };
            let asked_at = SystemTime::now();
            match chat.store.draft(run, &text).await? {
                // The message may be the answer by now.
                Draft::Shown(_) if runtime.may_have_lapsed(asked_at) => continue,
                Draft::Opened => runtime.deliver(&self.place, surface).await?,
                Draft::Shown(id) if live.shown.as_ref() != Some(&text) && platform.has_edit_to_spare() => {
                    let (key, buttons) = (banto_core::unique_id(), surface.draft_buttons(run));
                    let edit = Outgoing { key: &key, text: &text, buttons, ..Outgoing::default() };
                    // The next look brings the draft up to date, and the answer does not depend on it.
                    if platform.edit(&surface.address, &id, &edit).await.is_err_and(|fault| !fault.is_final()) {
                        continue;
                    }
                }
                Draft::Shown(_) | Draft::Unavailable => continue,
            }
            (live.shown, live.next_look) = (Some(text), Instant::now() + platform.limits().edit_gap);
        }
        Ok(())
    }
}

/// Leaves the runs whose question cannot be closed yet.
async fn close_questions(surface: &ChatSurface, runs: &mut Vec<Arc<Run>>) -> Result<(), StoreError> {
    for run in runs.clone() {
        if surface.close_question(&run).await? {
            runs.retain(|each| each.id != run.id);
        }
    }
    Ok(())
}
