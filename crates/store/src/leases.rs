//! Who works on which run. Leases go by the database's clock, and a fencing number shuts out stale workers.

use std::time::Duration;

use banto_core::{Place, Run, RunId, Status, WorkerId};

use crate::runs::run_from;
use crate::sql::{Durability, Query, Row, Tx, query};
use crate::{Result, Store, StoreError};

/// How long a silent worker keeps its runs, unless a setting says otherwise.
pub const LEASE: Duration = Duration::from_secs(20);

/// The right to write to one run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub run: RunId,
    /// Counts the run's claims from 1.
    pub fence: i64,
}

#[derive(Debug)]
pub struct Running {
    pub lease: Lease,
    pub worker: WorkerId,
    /// Someone has asked for it to be stopped.
    pub cancelling: bool,
}

#[derive(Debug)]
pub struct Holder {
    pub worker: WorkerId,
    /// Of its shortest lease.
    pub time_left: Duration,
}

/// Why a worker's runs are freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// It is shutting down in good order.
    HandedBack,
    Dead,
    /// Only the leases that have run out, in case it has renewed them meanwhile.
    Expired,
}

impl Store {
    /// Makes the worker the owner of the place's runs that nobody holds, and returns them, oldest first.
    pub async fn adopt(&self, place: &Place, worker: &WorkerId) -> Result<Vec<Run>> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let update = query(
            "UPDATE runs SET owner = $2 WHERE finished_at IS NULL AND status = 'queued' AND place = $1 AND worker IS NULL",
        );
        tx.execute(update.bind(place.as_str()).bind(worker.as_str())).await?;
        tx.commit().await?;
        let select = query("SELECT * FROM runs WHERE finished_at IS NULL AND owner = $1 ORDER BY created_at, seq");
        self.db.read(select.bind(worker.as_str())).await?.iter().map(run_from).collect()
    }

    /// Every worker that holds a run or an outbox piece.
    pub async fn holders(&self) -> Result<Vec<Holder>> {
        let select = query(
            "SELECT worker, MIN(lease_until) - (SELECT now_ms FROM clock) AS time_left FROM (
                 SELECT worker, lease_until FROM runs WHERE finished_at IS NULL AND worker IS NOT NULL
                 UNION ALL
                 SELECT worker, lease_until FROM outbox WHERE finished_at IS NULL AND worker IS NOT NULL) AS held
             GROUP BY worker",
        );
        let holder = |row: &Row| {
            let time_left = Duration::from_millis(row.get::<i64>("time_left")?.max(0) as u64);
            Ok(Holder { worker: WorkerId::new(row.text("worker")?), time_left })
        };
        self.db.read(select).await?.iter().map(holder).collect()
    }

    /// Extends the leases on a worker's runs and outbox pieces. One that is being written to is left for the next time.
    pub async fn renew(&self, worker: &WorkerId) -> Result<()> {
        let update = query(
            "UPDATE runs SET lease_until = (SELECT now_ms FROM clock) + $2
             WHERE id IN (SELECT id FROM runs WHERE finished_at IS NULL AND worker = $1 /* SKIP LOCKED */)",
        );
        let runs = self.without_waiting(update).bind(worker.as_str()).bind(self.lease_ms());
        let mut tx = self.db.begin(Durability::Written).await?;
        tx.execute_all(vec![runs.clone(), runs.replace("runs", "outbox")]).await?;
        tx.commit().await
    }

    /// Frees runs, outbox pieces and seats for other workers, and counts the runs.
    pub async fn release(&self, worker: &WorkerId, why: Release) -> Result<u64> {
        let (all, crashed) = (why != Release::Expired, why != Release::HandedBack);
        let mut runs = query(
            "UPDATE runs SET worker = NULL, status = CASE status WHEN 'running' THEN 'queued' ELSE status END,
                 crashes = crashes + CASE status WHEN 'running' THEN $3 ELSE 0 END
             WHERE worker = $1 AND id IN (SELECT id FROM runs WHERE finished_at IS NULL AND worker = $1
                 AND ($2 = 1 OR lease_until <= (SELECT now_ms FROM clock)) /* SKIP LOCKED */)",
        );
        let mut pieces = query(
            "UPDATE outbox SET worker = NULL, status = 'pending'
             WHERE worker = $1 AND id IN (SELECT id FROM outbox WHERE finished_at IS NULL AND worker = $1
                 AND ($2 = 1 OR lease_until <= (SELECT now_ms FROM clock)) /* SKIP LOCKED */)",
        );
        if why == Release::Expired {
            (runs, pieces) = (self.without_waiting(runs), self.without_waiting(pieces));
        }
        let mut tx = self.db.begin(Durability::Written).await?;
        let runs = tx.execute(runs.bind(worker.as_str()).bind(all).bind(crashed)).await?;
        tx.execute(pieces.bind(worker.as_str()).bind(all)).await?;
        tx.execute(query("DELETE FROM seats WHERE worker = $1 AND $2 = 1").bind(worker.as_str()).bind(all)).await?;
        tx.commit().await?;
        Ok(runs)
    }

    fn without_waiting(&self, statement: Query) -> Query {
        statement.replace("/* SKIP LOCKED */", if self.is_shared() { "FOR NO KEY UPDATE SKIP LOCKED" } else { "" })
    }

    /// Gives the lease up, leaving the run `Queued` or `Waiting` until the Unix millisecond `wake_at`, or `Paused`.
    pub async fn put_back(&self, lease: &Lease, status: Status, wake_at: i64) -> Result<()> {
        self.set_aside(lease, status, wake_at, false).await
    }

    /// Leaves the run `Waiting`, and no other worker takes it up while this one lives.
    pub async fn keep_waiting(&self, lease: &Lease, wake_at: i64) -> Result<()> {
        self.set_aside(lease, Status::Waiting, wake_at, true).await
    }

    async fn set_aside(&self, lease: &Lease, status: Status, wake_at: i64, keeps_worker: bool) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        check_lease(&mut tx, lease).await?;
        let update = query(
            "UPDATE runs SET worker = CASE WHEN $4 = 1 THEN worker END,
                 status = CASE cancelling + woken WHEN 0 THEN $2 ELSE 'queued' END,
                 wake_at = CASE cancelling + woken WHEN 0 THEN $3 ELSE 0 END
             WHERE id = $1",
        );
        tx.execute(update.bind(lease.run.as_str()).bind(status.name()).bind(wake_at).bind(keeps_worker)).await?;
        tx.commit().await
    }

    /// For a run that its worker holds and does not work on. That counts as a crash, so that it cannot go round for ever.
    pub async fn free(&self, lease: &Lease) -> Result<()> {
        let update = query(
            "UPDATE runs SET worker = NULL, status = 'queued', crashes = crashes + 1
             WHERE id = $1 AND fence = $2 AND status = 'running'",
        );
        self.db.write(Durability::Written, update.bind(lease.run.as_str()).bind(lease.fence)).await.map(drop)
    }

    /// Asks whichever worker has the run, or gets it next, to end it. False if it has already ended.
    pub async fn request_cancel(&self, run: &RunId) -> Result<bool> {
        Ok(self.db.write(Durability::Synced, query(CANCEL).bind(run.as_str())).await? > 0)
    }

    /// Every worker's.
    pub async fn running(&self) -> Result<Vec<Running>> {
        let select =
            query("SELECT id, fence, worker, cancelling FROM runs WHERE finished_at IS NULL AND status = 'running'");
        let running = |row: &Row| {
            let lease = Lease { run: RunId::new(row.text("id")?), fence: row.get("fence")? };
            let worker = WorkerId::new(row.get::<Option<String>>("worker")?.unwrap_or_default());
            Ok(Running { lease, worker, cancelling: row.get("cancelling")? })
        };
        self.db.read(select).await?.iter().map(running).collect()
    }
}

pub(crate) const CANCEL: &str =
    "UPDATE runs SET cancelling = 1, wake_at = 0, status = CASE status WHEN 'paused' THEN 'queued' ELSE status END
     WHERE id = $1 AND finished_at IS NULL";

/// Fails unless the lease still holds, and keeps it from changing hands until `tx` ends.
pub(crate) async fn check_lease(tx: &mut Tx, lease: &Lease) -> Result<()> {
    let lock = query("UPDATE runs SET fence = fence WHERE id = $1 AND fence = $2 AND status = 'running'");
    match tx.execute(lock.bind(lease.run.as_str()).bind(lease.fence)).await? {
        0 => Err(StoreError::LeaseLost),
        _ => Ok(()),
    }
}
