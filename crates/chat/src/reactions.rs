//! The one reaction on a person's message that shows how its run stands.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use banto_core::{Event, Place, Run, RunId, Status, lock};
use banto_runtime::StoreError;
use banto_store::DeliveryStatus;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::platform::{Address, Mark, Message};
use crate::{Chat, Origin, Station};

/// A mark that would be there for less than this is skipped.
const SETTLE: Duration = Duration::from_millis(700);
const LINGER: Duration = Duration::from_secs(2);
const TRIES: u32 = 3;
/// The store lists under this the marks that may be on each run's message, so that none is left behind by a crash.
const STORED: &str = "marks/";

pub(crate) struct Reactions {
    chat: Arc<Chat>,
    wanted: Mutex<HashMap<RunId, watch::Sender<Mark>>>,
    pub tasks: TaskTracker,
    pub closed: CancellationToken,
}

struct Target {
    reactions: Arc<Reactions>,
    run: RunId,
    station: Arc<Station>,
    at: Address,
    id: String,
    shown: Vec<Mark>,
}

impl Reactions {
    pub fn new(chat: &Arc<Chat>) -> Arc<Self> {
        let (wanted, tasks, closed) = Default::default();
        Arc::new(Self { chat: chat.clone(), wanted, tasks, closed })
    }

    /// The run may have started already.
    pub fn begin(self: &Arc<Self>, run: &RunId, station: &Arc<Station>, message: &Message) {
        lock(&self.wanted).entry(run.clone()).or_insert_with(|| {
            let ((sender, wanted), at, id) =
                (watch::channel(Mark::Queued), message.address.clone(), message.id.clone());
            let target = Target {
                reactions: self.clone(),
                run: run.clone(),
                station: station.clone(),
                at,
                id,
                shown: Vec::new(),
            };
            self.tasks.spawn(target.follow(wanted));
            sender
        });
    }

    pub fn set(self: &Arc<Self>, station: &Arc<Station>, run: &Run, mark: Mark) {
        if !lock(&self.wanted).contains_key(&run.id) {
            let Some(origin) = Origin::of(run).filter(|origin| !origin.is_command) else { return };
            self.begin(&run.id, station, &origin.message);
        }
        if let Some(sender) = lock(&self.wanted).get(&run.id) {
            sender.send_if_modified(|wanted| !is_last(*wanted) && std::mem::replace(wanted, mark) != mark);
        }
    }

    /// Finishes with the marks of runs that are over, which a crash or an outage has left.
    pub async fn sweep(self: &Arc<Self>, is_own: impl Fn(&Place) -> bool) -> Result<(), StoreError> {
        let store = &self.chat.store;
        for id in store.state_names(STORED).await?.into_iter().map(RunId::new) {
            let Some(run) = store.run(&id).await?.filter(|run| run.status.is_final()) else { continue };
            let result = store.deliveries(&id).await?.into_iter().find(|each| each.kind.is_result());
            let station =
                run.place.as_ref().and_then(|place| self.chat.locate(place)).filter(|_| Origin::of(&run).is_some());
            match (station, result.map(|result| result.status)) {
                (_, Some(status)) if status.is_open() => {}
                (Some(_), _) if !run.place.as_ref().is_some_and(&is_own) => {}
                (Some((station, _)), status) => {
                    self.set(station, &run, last_mark(&run, status != Some(DeliveryStatus::Failed)))
                }
                (None, _) => store.clear_state(&format!("{STORED}{id}")).await?,
            }
        }
        Ok(())
    }

    /// Leaves the marks of unfinished runs where they are.
    pub fn let_go(&self) {
        lock(&self.wanted).clear();
    }
}

impl Target {
    async fn follow(mut self, mut wanted: watch::Receiver<Mark>) {
        let (reactions, name) = (self.reactions.clone(), format!("{STORED}{}", self.run));
        let stored = reactions.chat.store.state(&name).await.ok().flatten();
        self.shown = stored.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let mut mark = if self.shown.is_empty() { Mark::Queued } else { *wanted.borrow_and_update() };
        loop {
            self.show_only(Some(mark)).await;
            if is_last(mark) {
                break;
            } else if wanted.changed().await.is_err() {
                return;
            }
            let _ = timeout(SETTLE, wanted.wait_for(|mark| is_last(*mark))).await;
            mark = *wanted.borrow_and_update();
        }
        let kept = (mark == Mark::Failed).then_some(mark);
        if kept.is_none() {
            reactions.closed.run_until_cancelled(sleep(LINGER)).await;
        }
        if self.show_only(kept).await {
            let _ = reactions.chat.store.clear_state(&name).await;
        }
        lock(&reactions.wanted).remove(&self.run);
    }

    /// False if something has to be tried again.
    async fn show_only(&mut self, mark: Option<Mark>) -> bool {
        let mut is_done = true;
        for old in self.shown.clone().into_iter().filter(|old| Some(*old) != mark) {
            match self.react(old, false).await {
                true => self.shown.retain(|each| *each != old),
                false => is_done = false,
            }
        }
        let Some(new) = mark.filter(|mark| !self.shown.contains(mark)) else { return is_done };
        self.shown.push(new);
        let (name, json) = (format!("{STORED}{}", self.run), serde_json::json!(self.shown).to_string());
        let _ = self.reactions.chat.store.set_state(&name, &json).await;
        self.react(new, true).await && is_done
    }

    /// A refusal counts as done, since trying again would not help.
    async fn react(&self, mark: Mark, is_on: bool) -> bool {
        for _ in 0..TRIES {
            let Err(fault) = self.station.platform.react(&self.at, &self.id, mark, is_on).await else { return true };
            tracing::debug!("a reaction was not changed: {fault}");
            if fault.is_final() {
                return true;
            }
            sleep(fault.delay().unwrap_or(Duration::from_secs(1))).await;
        }
        false
    }
}

pub(crate) fn last_mark(run: &Run, has_arrived: bool) -> Mark {
    match run.status {
        Status::Done if has_arrived => Mark::Done,
        Status::Cancelled => Mark::Stopped,
        _ => Mark::Failed,
    }
}

fn is_last(mark: Mark) -> bool {
    matches!(mark, Mark::Done | Mark::Stopped | Mark::Failed)
}

pub(crate) fn mark_for(event: &Event) -> Option<Mark> {
    match event {
        Event::Text(_) | Event::Reasoning(_) => Some(Mark::Thinking),
        Event::ToolStarted(call) => Some(match call.split(' ').next() {
            Some("webFetch" | "web_fetch" | "webSearch") => Mark::Searching,
            Some("loadSkill") => Mark::Reading,
            Some("postMessage") => Mark::Posting,
            Some("manageCron") => Mark::Scheduling,
            _ => Mark::Working,
        }),
        Event::Discard | Event::ToolFailed(_) => None,
    }
}
