//! Keeps a task's unpushed work in the database, where workers have different homes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use banto_core::Halt;
use banto_store::{KeptWork, Store, StoreError, TaskFilter, persist};
use tokio::sync::Mutex;

use super::Outcomes;
use crate::Tasks;
use crate::checkout::Checkout;
use crate::task::{Branch, Task};

pub(super) struct Keeper {
    store: Store,
    subject: String,
    holder: String,
    checkout: Arc<Checkout>,
    /// Until then, the checkout here may be older than what is kept.
    is_taken_up: AtomicBool,
    /// Tool calls end side by side.
    turn: Mutex<()>,
}

impl Keeper {
    pub fn new(tasks: &Tasks, task: &Task, checkout: &Arc<Checkout>) -> Self {
        let (store, subject, holder) = (tasks.parts.store.clone(), task.subject(), banto_core::unique_id());
        Self { store, subject, holder, checkout: checkout.clone(), is_taken_up: false.into(), turn: Mutex::default() }
    }

    /// Makes the checkout here what the last worker left.
    pub async fn take_up(&self) -> Outcomes<()> {
        if !self.store.is_shared() || self.is_taken_up.load(Ordering::Relaxed) {
            return Ok(());
        }
        match (self.store.take_up_work(&self.subject, &self.holder).await?, self.checkout.kept_as()) {
            (kept, here) if kept == here => {}
            (Some(note), _) => self.checkout.unpack(&note, self.store.kept_bundle(&self.subject).await?).await?,
            // The task that it was for has ended elsewhere, with nothing left to push.
            (None, _) => self.checkout.remove().await,
        }
        self.is_taken_up.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Stores the checkout if it has changed. One that cannot be packed stays on this worker alone.
    pub async fn keep(&self, branch: Option<&Branch>) -> Result<(), Halt> {
        if !self.is_taken_up.load(Ordering::Relaxed) {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        let work = match (self.checkout.exists(), branch) {
            (false, _) => None,
            (true, None) => return Ok(()),
            (true, Some(branch)) => match self.checkout.pack(branch).await {
                Ok(None) => return Ok(()),
                Ok(work) => work,
                Err(error) => {
                    tracing::warn!("the latest work on {} is only on this worker: {}", self.subject, error.why);
                    return Ok(());
                }
            },
        };
        // A tool's result is waiting to be stored next, and must not be thrown away.
        persist(|| self.store.keep_work(&self.subject, &self.holder, work.as_ref())).await?;
        work.inspect(|KeptWork { note, .. }| self.checkout.note_kept(note));
        Ok(())
    }
}

impl Tasks {
    /// Stores the checkouts that were made before the database was shared, and counts them.
    pub async fn share_checkouts(&self) -> Result<usize, StoreError> {
        let mut count = 0;
        for task in self.load(TaskFilter::Latest(u32::MAX)).await? {
            let (Some(site), Some(branch)) = (self.site(&task.request.forge), &task.branch) else { continue };
            let checkout = Arc::new(Checkout::new(self, site, &task));
            if checkout.exists() && checkout.kept_as().is_none() {
                let keeper = Keeper::new(self, &task, &checkout);
                let is_kept = keeper.take_up().await.is_ok() && keeper.keep(Some(branch)).await.is_ok();
                count += usize::from(is_kept && checkout.kept_as().is_some());
            }
        }
        Ok(count)
    }
}
