//! What a run does, as it happens. It is read from the store, so a late or repeated listener misses nothing.

use std::time::Duration;

use banto_core::{Run, Status};
use banto_runtime::Update;
use tokio::time::{sleep, timeout};

use super::prelude::*;

/// Text that comes sooner than this after the last is sent with the next.
const GAP: Duration = Duration::from_millis(50);
/// Not every step is announced.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// What has changed in a run since the last look.
pub enum Change {
    Status(Status),
    Step(i64, Box<banto_core::Entry>),
    /// The whole answer so far.
    Draft(String),
}

pub struct Changes<'a> {
    visit: &'a Visit,
    run: &'a Run,
    watcher: banto_runtime::Watcher<'a>,
    status: Option<Status>,
    seq: i64,
    draft: String,
}

impl<'a> Changes<'a> {
    pub fn of(visit: &'a Visit, run: &'a Run) -> Self {
        Self {
            visit,
            run,
            watcher: visit.web.runtime.watch(&run.conversation),
            status: None,
            seq: 0,
            draft: String::new(),
        }
    }

    /// Waits for a while, so there may be none. `None` once the run has ended.
    pub async fn next(&mut self) -> Result<Option<Vec<Change>>> {
        let id = &self.run.id;
        match self.status {
            Some(status) if status.is_final() => return Ok(None),
            Some(_) if let Ok(Update::Progress(_)) = timeout(LOOK_AGAIN, self.watcher.next(id)).await => {
                sleep(GAP).await
            }
            _ => {}
        }
        self.now().await
    }

    pub async fn now(&mut self) -> Result<Option<Vec<Change>>> {
        let (store, id) = (self.visit.store(), &self.run.id);
        self.watcher.clear();
        // The status is read first, so that no step can come after a final one.
        let Some(status) = store.status(id).await? else { return Ok(None) };
        let mut changes = Vec::new();
        for (at, entry) in store.steps_after(id, self.seq).await? {
            self.seq = entry.seq;
            changes.push(Change::Step(at, Box::new(entry)));
        }
        let draft = self.visit.web.runtime.draft(id);
        if !status.is_final() && draft != self.draft {
            self.draft.clone_from(&draft);
            changes.push(Change::Draft(draft));
        }
        changes.extend((self.status.replace(status) != Some(status)).then_some(Change::Status(status)));
        Ok(Some(changes))
    }
}
