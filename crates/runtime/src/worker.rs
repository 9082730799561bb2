//! Claims runs and starts them, each kind within its limit.

use std::sync::Arc;
use std::time::Duration;

use banto_core::{Place, Run, RunId, RunKind, lock};
use banto_store::{Claim, FULL_CLAIM, Release, Share, StoreError};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::{BEAT, Command, Runtime, Scope, next_beat};

/// How long runs get to finish at shutdown before they are handed back.
const GRACE: Duration = Duration::from_secs(2);
/// The same, where other workers can go on with them.
const SHORT_GRACE: Duration = Duration::from_millis(200);
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);

/// The runs that keep memory up to date have workers of their own, so that no reply waits for one.
const UPKEEP_WORKERS: usize = 2;

pub(crate) struct Active {
    pub fence: i64,
    /// What the model has written of its current answer.
    pub draft: String,
    pub cancel: CancellationToken,
    kind: RunKind,
}

impl Runtime {
    /// Works until `shutdown` completes, and a little longer for the runs under way. Call [`Runtime::leave`] next.
    pub async fn work(self: Arc<Self>, shutdown: impl Future<Output = ()>) {
        let mut shutdown = std::pin::pin!(shutdown);
        let (limits, mut tasks, _relay) = (self.limits(), JoinSet::new(), self.start_relay());
        let mut next_tick = Instant::now();
        loop {
            let mut result = Ok(());
            if Instant::now() >= next_tick {
                // Wake times are compared with the wall clock each time, so a machine that slept catches up at once.
                next_tick = next_beat(if tasks.is_empty() { BEAT } else { BEAT / 2 });
                result = self.tick().await;
            }
            result = result.and(self.claim_into(&mut tasks, &limits).await);
            if let Err(error) = result
                && self.set_healthy(false)
            {
                tracing::error!("the queue cannot be worked on for now: {error}");
            }
            self.pulse.send_modify(|turns| *turns += 1);

            tokio::select! {
                biased;
                () = &mut shutdown => break,
                () = self.look.notified() => next_tick = Instant::now(),
                Some(_) = tasks.join_next() => while tasks.try_join_next().is_some() {},
                () = self.wake.notified() => {}
                () = sleep_until(next_tick) => {}
            }
        }

        self.set_healthy(false);
        let grace = if self.store().is_shared() { SHORT_GRACE } else { GRACE };
        // Indexing can take hours, and loses next to nothing by being cut off.
        let indexing = || lock(&self.active).values().filter(|active| active.kind == RunKind::index()).count();
        let _ = timeout(grace, async { while tasks.len() > indexing() && tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
    }

    /// Hands back the runs, outbox pieces and seats that it holds.
    pub async fn leave(&self) {
        // If this fails the lock file stays, and the next process to look takes the runs over.
        if let Ok(Ok(_)) = timeout(LEAVING_PATIENCE, self.store().ahead().release(&self.id, Release::HandedBack)).await
        {
            self.presence.forget(&self.id);
        }
    }

    /// Ends a run, wherever it is queued or running. False if it has already ended.
    pub async fn cancel(&self, run: &RunId) -> Result<bool, StoreError> {
        let is_open = self.store().request_cancel(run).await?;
        lock(&self.active).get(run).inspect(|active| active.cancel.cancel());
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

    /// The kinds that this process takes, each in one share.
    fn limits(&self) -> Vec<Share> {
        let mut rest: Vec<RunKind> = match self.setup.scope {
            Scope::Tasks => Scope::task_kinds().into(),
            Scope::Intake => vec![Command::kind(), RunKind::poll(), RunKind::report()],
            Scope::Work => self.setup.engines.keys().cloned().collect(),
            _ => self.setup.engines.keys().cloned().chain([Command::kind()]).collect(),
        };
        let mut limits = self.setup.apart.clone();
        limits.push(Share { kinds: vec![RunKind::evaluate(), RunKind::index()], room: UPKEEP_WORKERS });
        for share in &mut limits {
            share.kinds = rest.extract_if(.., |kind| share.kinds.contains(kind)).collect();
        }
        limits.push(Share { kinds: rest, room: self.setup.config.max_concurrent_runs });
        limits
    }

    async fn claim_into(self: &Arc<Self>, tasks: &mut JoinSet<()>, limits: &[Share]) -> Result<(), StoreError> {
        let left_of = |Share { kinds, room }: &Share| {
            let taken = lock(&self.active).values().filter(|active| kinds.contains(&active.kind)).count();
            Share { kinds: kinds.clone(), room: room.saturating_sub(taken) }
        };
        let (shares, evaluate) = (Vec::from_iter(limits.iter().map(left_of)), RunKind::evaluate());
        let also = (self.setup.scope == Scope::OwnAndUpkeep).then_some(&evaluate);
        let claim = Claim { worker: &self.id, shares: &shares, own_only: self.owner().is_some(), also };
        let claimed = self.store().ahead().claim(&claim).await?;
        if claimed.len() >= FULL_CLAIM {
            self.wake.notify_one();
        }
        for claimed in claimed {
            let cancel = CancellationToken::new();
            if claimed.cancelling {
                cancel.cancel();
            }
            // A task that is still here under an older lease can no longer write, so it may as well stop.
            let (fence, kind) = (claimed.lease.fence, claimed.run.kind.clone());
            let entry = Active { fence, draft: String::new(), cancel: cancel.clone(), kind };
            if let Some(stale) = lock(&self.active).insert(claimed.run.id.clone(), entry) {
                stale.cancel.cancel();
            }
            tasks.spawn(self.clone().execute(claimed, cancel));
        }
        Ok(())
    }
}
