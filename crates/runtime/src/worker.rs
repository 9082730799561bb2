//! Claims runs, keeps their leases, and takes over from workers that are gone.

use std::sync::Arc;
use std::time::Duration;

use banto_core::{Place, Run, RunId, RunKind};
use banto_store::{Claim, Holder, LEASE, Release, StoreError};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::{BEAT, Command, Runtime, Scope, lock, next_beat};

/// How long runs get to finish at shutdown before they are handed back.
const GRACE: Duration = Duration::from_secs(2);

/// The evaluator's runs have workers of their own, so that no reply waits for one.
const UPKEEP_WORKERS: usize = 2;

pub(crate) struct Active {
    pub fence: i64,
    /// What the model has written of its current answer.
    pub draft: String,
    cancel: CancellationToken,
    is_upkeep: bool,
}

impl Runtime {
    /// Works until `shutdown` completes, and a little longer for the runs under way. Call [`Runtime::leave`] next.
    pub async fn work(self: Arc<Self>, shutdown: impl Future<Output = ()>) {
        let mut shutdown = std::pin::pin!(shutdown);
        let mut tasks = JoinSet::new();
        let mut next_tick = Instant::now();
        loop {
            let mut result = Ok(());
            if Instant::now() >= next_tick {
                // Wake times are compared with the wall clock each time, so a machine that slept catches up at once.
                next_tick = next_beat(if tasks.is_empty() { BEAT } else { BEAT / 2 });
                result = self.tick().await;
            }
            result = result.and(self.claim_into(&mut tasks).await);
            if let Err(error) = result
                && self.set_healthy(false)
            {
                tracing::error!("the queue cannot be worked on for now: {error}");
            }

            tokio::select! {
                biased;
                () = &mut shutdown => break,
                Some(_) = tasks.join_next() => while tasks.try_join_next().is_some() {},
                () = self.wake.notified() => {}
                () = sleep_until(next_tick) => {}
            }
        }

        self.set_healthy(false);
        let _ = timeout(GRACE, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
    }

    /// Hands back the runs and outbox pieces that are unfinished.
    pub async fn leave(&self) {
        // If this fails the lock file stays, and the next process to look takes the runs over.
        if self.store().release(&self.id, Release::HandedBack).await.is_ok() {
            self.presence.forget(&self.id);
        }
    }

    /// Ends a run, wherever it is queued or running. False if it has already ended.
    pub async fn cancel(&self, run: &RunId) -> Result<bool, StoreError> {
        let is_open = self.store().request_cancel(run).await?;
        self.interrupt(run);
        self.wake.notify_one();
        Ok(is_open)
    }

    /// Takes over the runs that earlier processes left unfinished at a place, and returns them, oldest first.
    pub async fn adopt(&self, place: &Place) -> Result<Vec<Run>, StoreError> {
        self.tend_leases().await?;
        let runs = self.store().adopt(place, &self.id).await?;
        self.wake.notify_one();
        Ok(runs)
    }

    fn interrupt(&self, run: &RunId) {
        if let Some(Active { cancel, .. }) = lock(&self.active).get(run) {
            cancel.cancel();
        }
    }

    /// Renews this worker's leases, and frees what dead or silent workers hold.
    async fn tend_leases(&self) -> Result<(), StoreError> {
        let mut freed = 0;
        for worker in self.presence.dead_workers() {
            freed += self.store().release(&worker, Release::Dead).await?;
            self.presence.forget(&worker);
        }
        for Holder { worker, time_left } in self.store().holders().await? {
            // A worker that has just woken from sleep keeps its own runs, if nobody has taken them.
            if worker == self.id && time_left < LEASE * 3 / 4 {
                self.store().renew(&worker).await?;
            } else if time_left.is_zero() {
                freed += self.store().release(&worker, Release::Expired).await?;
            }
        }
        if freed > 0 {
            tracing::warn!(runs = freed, "put a lost worker's runs back on the queue");
        }
        Ok(())
    }

    async fn tick(&self) -> Result<(), StoreError> {
        if !lock(&self.active).is_empty() {
            self.store().cancelling(&self.id).await?.iter().for_each(|run| self.interrupt(run));
        }
        self.tend_leases().await?;
        if !self.is_healthy() {
            self.store().check_writable().await?;
            tracing::info!("the database can be written to again");
            self.set_healthy(true);
        }
        Ok(())
    }

    async fn claim_into(self: &Arc<Self>, tasks: &mut JoinSet<()>) -> Result<(), StoreError> {
        let (scope, evaluate) = (self.setup.scope, RunKind::evaluate());
        let kinds: Vec<RunKind> = match scope {
            Scope::Tasks => Scope::task_kinds().into(),
            _ => self.setup.engines.keys().cloned().chain([Command::kind()]).collect(),
        };
        let upkeep = lock(&self.active).values().filter(|active| active.is_upkeep).count();
        let claim = Claim {
            worker: &self.id,
            kinds: &kinds,
            own_only: self.owner().is_some(),
            also: (scope == Scope::OwnAndUpkeep).then_some(&evaluate),
            limit: (self.setup.config.max_concurrent_runs + upkeep).saturating_sub(tasks.len()),
            upkeep_limit: UPKEEP_WORKERS.saturating_sub(upkeep),
        };
        for claimed in self.store().claim(&claim).await? {
            let cancel = CancellationToken::new();
            if claimed.cancelling {
                cancel.cancel();
            }
            // A task that is still here under an older lease can no longer write, so it may as well stop.
            let (fence, is_upkeep) = (claimed.lease.fence, claimed.run.kind == evaluate);
            let entry = Active { fence, draft: String::new(), cancel: cancel.clone(), is_upkeep };
            if let Some(stale) = lock(&self.active).insert(claimed.run.id.clone(), entry) {
                stale.cancel.cancel();
            }
            tasks.spawn(self.clone().execute(claimed, cancel));
        }
        Ok(())
    }
}
