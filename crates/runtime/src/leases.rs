//! What the worker does at each beat: keeps its leases, takes over from workers that are gone, and checks what it works on
//! against what it holds.

use std::collections::HashMap;

use banto_core::lock;
use banto_store::{Holder, Lease, Release, StoreError};
use tokio::time::Instant;

use crate::Runtime;

impl Runtime {
    pub(crate) async fn tick(&self) -> Result<(), StoreError> {
        let holds_any = self.tend_leases().await?;
        self.tend_seats().await?;
        self.reconcile(holds_any).await?;
        if !self.is_healthy() {
            self.store().ahead().check_writable().await?;
            tracing::info!("the database can be written to again");
            // The others could not renew either.
            *lock(&self.lenient_until) = Instant::now() + self.store().lease() / 4;
            self.set_healthy(true);
        }
        Ok(())
    }

    /// Renews this worker's leases, and frees what dead or silent workers hold. Returns whether it holds anything.
    pub(crate) async fn tend_leases(&self) -> Result<bool, StoreError> {
        let (store, mut freed, mut holds_any) = (self.store().ahead(), 0, false);
        for worker in self.presence.dead_workers() {
            freed += store.release(&worker, Release::Dead).await?;
            self.presence.forget(&worker);
        }
        let is_strict = self.is_healthy() && Instant::now() >= *lock(&self.lenient_until);
        for Holder { worker, time_left } in store.holders().await? {
            holds_any |= worker == self.id;
            // A worker that has just woken from sleep keeps its own runs, if nobody has taken them.
            if worker == self.id && time_left < store.lease() * 3 / 4 {
                store.renew(&worker).await?;
            } else if time_left.is_zero() && is_strict {
                freed += store.release(&worker, Release::Expired).await?;
            }
        }
        if freed > 0 {
            tracing::warn!(runs = freed, "put a lost worker's runs back on the queue");
        }
        Ok(holds_any)
    }

    /// Stops the runs that are cancelled or taken over, and frees those whose claim was stored though its answer was lost.
    async fn reconcile(&self, holds_any: bool) -> Result<(), StoreError> {
        let elsewhere = self.relay.followed();
        if !holds_any && elsewhere.is_empty() && lock(&self.active).is_empty() {
            return Ok(());
        }
        let running = self.store().ahead().running().await?;
        let mut running: HashMap<_, _> = running.into_iter().map(|each| (each.lease.clone(), each)).collect();
        elsewhere.iter().filter(|lease| !running.contains_key(lease)).for_each(|lease| self.lose_track(lease));
        for (run, active) in lock(&self.active).iter() {
            if running.remove(&Lease { run: run.clone(), fence: active.fence }).is_none_or(|own| own.cancelling) {
                active.cancel.cancel();
            }
        }
        for idle in running.values().filter(|each| each.worker == self.id) {
            self.store().ahead().free(&idle.lease).await?;
        }
        Ok(())
    }
}
