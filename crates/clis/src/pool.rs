//! At most one process for each conversation, and so many in all. One that is at work or waiting is never evicted.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use banto_core::{Halt, Notice, Run, RunId, lock, notice};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::process::Process;

/// After this many deaths in a row, a CLI is left alone for a while.
const MAX_DEATHS: u32 = 3;
const REST: Duration = Duration::from_secs(60);
const CLOSING: Duration = Duration::from_secs(3);

pub(crate) struct Pool {
    size: usize,
    slots: Mutex<HashMap<String, Slot>>,
    changed: Notify,
    /// By CLI.
    deaths: Mutex<HashMap<String, Deaths>>,
}

enum Slot {
    /// A [`Lease`] has it.
    Taken,
    Resting {
        process: Box<Process>,
        waits_for: Option<RunId>,
        since: Instant,
        _timer: AbortOnDropHandle<()>,
    },
}

struct Deaths {
    in_a_row: u32,
    last: Instant,
    why: Notice,
}

/// The right to run one process. Dropping it frees the slot.
pub(crate) struct Lease {
    pool: Arc<Pool>,
    /// `None` once the slot has a resting process again.
    key: Option<String>,
}

impl Pool {
    pub fn new(size: usize) -> Arc<Self> {
        let (slots, changed, deaths) = Default::default();
        Arc::new(Self { size, slots, changed, deaths })
    }

    /// Also returns the process that had the slot: the conversation's own, or the one that has been idle longest.
    pub async fn take(self: &Arc<Self>, key: &str) -> (Lease, Option<Box<Process>>) {
        loop {
            let changed = self.changed.notified();
            if let Some(taken) = self.try_take(key) {
                return taken;
            }
            changed.await;
        }
    }

    fn try_take(self: &Arc<Self>, key: &str) -> Option<(Lease, Option<Box<Process>>)> {
        let mut slots = lock(&self.slots);
        let vacated = match slots.get(key) {
            Some(Slot::Taken) => return None,
            None if slots.len() >= self.size => {
                let idle = slots.iter().filter_map(|(key, slot)| match slot {
                    Slot::Resting { waits_for: None, since, .. } => Some((*since, key.clone())),
                    _ => None,
                });
                idle.min()?.1
            }
            _ => key.into(),
        };
        let process =
            if let Some(Slot::Resting { process, .. }) = slots.remove(&vacated) { Some(process) } else { None };
        slots.insert(key.into(), Slot::Taken);
        Some((Lease { pool: self.clone(), key: Some(key.into()) }, process))
    }

    /// The process that waits for this run.
    pub fn rejoin(self: &Arc<Self>, run: &Run) -> Option<(Lease, Box<Process>)> {
        let key = run.conversation.as_str();
        let waits =
            matches!(lock(&self.slots).get(key), Some(Slot::Resting { waits_for: Some(id), .. }) if *id == run.id);
        let (lease, process) = waits.then(|| self.try_take(key))??;
        Some((lease, process?))
    }

    pub async fn close(self: &Arc<Self>) {
        let keys = Vec::from_iter(lock(&self.slots).keys().cloned());
        keys.iter().for_each(|key| self.retire(key));
        let emptied = async {
            loop {
                let changed = self.changed.notified();
                if lock(&self.slots).is_empty() {
                    return;
                }
                changed.await;
            }
        };
        let _ = timeout(CLOSING, emptied).await;
    }

    fn retire(self: &Arc<Self>, key: &str) {
        if let Some((lease, Some(process))) = self.try_take(key) {
            lease.end(process);
        }
    }

    /// The circuit breaker, which is asked before a process is started.
    pub fn may_start(&self, cli: &str) -> Result<(), Halt> {
        let deaths = lock(&self.deaths);
        let recent = deaths.get(cli).filter(|deaths| deaths.in_a_row >= MAX_DEATHS && deaths.last.elapsed() < REST);
        let Some(Deaths { in_a_row, last, why }) = recent else { return Ok(()) };
        let seconds = REST.saturating_sub(last.elapsed()).as_secs() + 1;
        let rests = notice!(
            "{cli} has failed {in_a_row} times in a row, so it is not started for another {seconds} s. The last time:",
            "{cli} が {in_a_row} 回続けて異常終了したため、あと {seconds} 秒は起動しません。前回の内容:",
        );
        Err(Halt::Outage(rests.then(why)))
    }

    pub fn note_death(&self, cli: &str, why: &Notice) {
        let mut deaths = lock(&self.deaths);
        let in_a_row = deaths.get(cli).map_or(0, |deaths| deaths.in_a_row) + 1;
        deaths.insert(cli.into(), Deaths { in_a_row, last: Instant::now(), why: why.clone() });
    }

    pub fn note_success(&self, cli: &str) {
        lock(&self.deaths).remove(cli);
    }
}

impl Lease {
    /// Keeps the process for a time. Unless it waits for a run, another conversation may take its slot.
    pub fn rest(mut self, process: Box<Process>, waits_for: Option<RunId>, time: Duration) {
        let Some(key) = self.key.take() else { return };
        let (pool, own) = (self.pool.clone(), key.clone());
        let _timer = AbortOnDropHandle::new(tokio::spawn(async move {
            sleep(time).await;
            pool.retire(&own);
        }));
        lock(&self.pool.slots).insert(key, Slot::Resting { process, waits_for, since: Instant::now(), _timer });
    }

    /// The slot stays taken until the process is gone.
    pub fn end(self, process: Box<Process>) {
        tokio::spawn(async move {
            process.close().await;
            drop(self);
        });
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.key.iter().for_each(|key| drop(lock(&self.pool.slots).remove(key)));
        self.pool.changed.notify_waiters();
    }
}
