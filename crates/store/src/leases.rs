//! Who works on which run. Leases go by the database's clock, and a fencing number shuts out stale workers.

use std::time::Duration;

use banto_core::{PieceKind, Place, Run, RunId, RunKind, Status, WorkerId};

use crate::finish::end_run;
use crate::runs::run_from;
use crate::sql::{Durability, Row, Tx, query};
use crate::{Ending, Result, Store, StoreError};

/// How long a silent worker keeps its runs.
pub const LEASE: Duration = Duration::from_secs(20);
pub(crate) const LEASE_MS: i64 = LEASE.as_millis() as i64;

/// The right to write to one run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub run: RunId,
    /// Counts the run's claims from 1.
    pub fence: i64,
}

/// What a worker can serve.
pub struct Claim<'a> {
    pub worker: &'a WorkerId,
    pub kinds: &'a [RunKind],
    /// Only the runs that it owns, and those that they are waiting behind.
    pub own_only: bool,
    /// A kind that it takes even so.
    pub also: Option<&'a RunKind>,
    /// Those that skip the line are claimed even if this is zero.
    pub limit: usize,
    /// How many of those may be the evaluator's.
    pub upkeep_limit: usize,
}

#[derive(Debug)]
pub struct Claimed {
    pub run: Run,
    pub lease: Lease,
    /// How many workers were lost on this run since its last new step.
    pub crashes: i64,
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
    /// Claims due runs that are first in their conversation. Cancelled runs and control commands skip the line.
    pub async fn claim(&self, claim: &Claim<'_>) -> Result<Vec<Claimed>> {
        // Most looks find nothing, and the statement below sets up its sorting even then.
        let any = query(
            "SELECT id FROM runs
             WHERE finished_at IS NULL AND status IN ('queued', 'waiting') AND wake_at <= (SELECT now_ms FROM clock) LIMIT 1",
        );
        if self.db.read(any).await?.is_empty() {
            return Ok(Vec::new());
        }
        // Reading first keeps an idle worker off the write lock, which it would hold on to if it were suspended.
        let select = query(
            "SELECT r.id, r.kind, CASE WHEN r.lane < 0 THEN 1 ELSE r.cancelling END AS is_urgent FROM runs r
             WHERE r.finished_at IS NULL AND r.status IN ('queued', 'waiting')
               AND r.wake_at <= (SELECT now_ms FROM clock)
               AND COALESCE(r.worker, $1) = $1
               AND ($2 = 0 OR r.kind = $5 OR EXISTS (
                   SELECT 1 FROM runs o
                   WHERE o.finished_at IS NULL AND o.conversation = r.conversation AND o.seq >= r.seq AND o.owner = $1))
               AND ($6 = 1 OR r.kind <> 'evaluate')
               AND REPLACE($3, '<' || r.kind || '>', '') <> $3
               AND (r.cancelling = 1 OR r.lane < 0 OR NOT EXISTS (
                   SELECT 1 FROM runs e
                   WHERE e.finished_at IS NULL AND e.conversation = r.conversation AND e.seq < r.seq))
             ORDER BY is_urgent DESC, r.kind = 'evaluate', r.role = 'guest', r.lane, r.created_at LIMIT $4",
        )
        .bind(claim.worker.as_str())
        .bind(claim.own_only)
        .bind(claim.kinds.iter().map(|kind| format!("<{}>", kind.0)).collect::<String>())
        .bind(claim.limit.max(1) as i64)
        .bind(claim.also.map(|kind| kind.0.as_str()))
        .bind(claim.upkeep_limit > 0);
        let mut due = self.db.read(select).await?;
        due.retain(|row| claim.limit > 0 || row.get("is_urgent").unwrap_or(false));
        let mut upkeep = 0..claim.upkeep_limit;
        due.retain(|row| row.text("kind").is_ok_and(|kind| kind != RunKind::evaluate().0) || upkeep.next().is_some());
        if due.is_empty() {
            return Ok(Vec::new());
        }

        let mut tx = self.db.begin(Durability::Written).await?;
        let mut claimed = Vec::new();
        for row in due {
            let take = query(
                "UPDATE runs SET status = 'running', worker = $2, fence = fence + 1, woken = 0,
                     lease_until = (SELECT now_ms FROM clock) + $3,
                     untrusted = untrusted | (SELECT c.untrusted FROM conversations c WHERE c.id = runs.conversation),
                     picks = (SELECT p.body FROM picks p WHERE p.conversation = runs.conversation OR p.conversation LIKE '%:%'
                                  AND SUBSTR(runs.conversation, 1, LENGTH(p.conversation) + 1) = p.conversation || ':'
                              ORDER BY LENGTH(p.conversation) DESC LIMIT 1)
                 WHERE id = $1 AND status IN ('queued', 'waiting') AND wake_at <= (SELECT now_ms FROM clock)
                 RETURNING *",
            );
            let take = take.bind(row.text("id")?).bind(claim.worker.as_str()).bind(LEASE_MS);
            // No row means that another worker was quicker.
            let Some(row) = tx.optional(take).await? else { continue };
            let run = match run_from(&row) {
                Ok(run) => run,
                // Left on the queue, a damaged run would come first at every claim.
                Err(error) => {
                    let why = format!("The run cannot be started: {error}.");
                    let ending = Ending::early(Status::Failed, PieceKind::Failure, why);
                    end_run(&mut tx, &RunId::new(row.text("id")?), &ending).await?;
                    continue;
                }
            };
            let lease = Lease { run: run.id.clone(), fence: row.get("fence")? };
            let cancelling = row.get("cancelling")?;
            claimed.push(Claimed { run, lease, crashes: row.get("crashes")?, cancelling });
        }
        tx.commit().await?;
        Ok(claimed)
    }

    /// Whether a run of one of these kinds is being worked on, or could be now.
    pub async fn has_work(&self, kinds: &[RunKind]) -> Result<bool> {
        let select = query(
            "SELECT r.kind FROM runs r WHERE r.finished_at IS NULL
               AND (r.status = 'running' OR r.status IN ('queued', 'waiting') AND r.wake_at <= (SELECT now_ms FROM clock))",
        );
        Ok(self
            .db
            .read(select)
            .await?
            .iter()
            .any(|row| row.text("kind").is_ok_and(|kind| kinds.contains(&RunKind(kind)))))
    }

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

    /// Extends the leases on all of a worker's runs and outbox pieces.
    pub async fn renew(&self, worker: &WorkerId) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        for statement in [
            "UPDATE runs SET lease_until = (SELECT now_ms FROM clock) + $2 WHERE finished_at IS NULL AND worker = $1",
            "UPDATE outbox SET lease_until = (SELECT now_ms FROM clock) + $2 WHERE finished_at IS NULL AND worker = $1",
        ] {
            tx.execute(query(statement).bind(worker.as_str()).bind(LEASE_MS)).await?;
        }
        tx.commit().await
    }

    /// Frees runs and outbox pieces for other workers, and counts the runs.
    pub async fn release(&self, worker: &WorkerId, why: Release) -> Result<u64> {
        let (all, crashed) = (why != Release::Expired, why != Release::HandedBack);
        let mut tx = self.db.begin(Durability::Written).await?;
        let runs = query(
            "UPDATE runs SET worker = NULL, status = 'queued',
                 crashes = crashes + CASE status WHEN 'running' THEN $3 ELSE 0 END
             WHERE finished_at IS NULL AND worker = $1 AND ($2 = 1 OR lease_until <= (SELECT now_ms FROM clock))",
        );
        let runs = tx.execute(runs.bind(worker.as_str()).bind(all).bind(crashed)).await?;
        let pieces = query(
            "UPDATE outbox SET worker = NULL, status = 'pending'
             WHERE finished_at IS NULL AND worker = $1 AND ($2 = 1 OR lease_until <= (SELECT now_ms FROM clock))",
        );
        tx.execute(pieces.bind(worker.as_str()).bind(all)).await?;
        tx.commit().await?;
        Ok(runs)
    }

    /// Gives the lease up, leaving the run `Queued` or `Waiting` until the Unix millisecond `wake_at`, or `Paused`.
    pub async fn put_back(&self, lease: &Lease, status: Status, wake_at: i64) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        check_lease(&mut tx, lease).await?;
        let update = query(
            "UPDATE runs SET worker = NULL, status = CASE cancelling + woken WHEN 0 THEN $2 ELSE 'queued' END,
                 wake_at = CASE cancelling + woken WHEN 0 THEN $3 ELSE 0 END
             WHERE id = $1",
        );
        tx.execute(update.bind(lease.run.as_str()).bind(status.name()).bind(wake_at)).await?;
        tx.commit().await
    }

    /// Asks whichever worker has the run, or gets it next, to end it. False if it has already ended.
    pub async fn request_cancel(&self, run: &RunId) -> Result<bool> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let update = query(
            "UPDATE runs SET cancelling = 1, wake_at = 0, status = CASE status WHEN 'paused' THEN 'queued' ELSE status END
             WHERE id = $1 AND finished_at IS NULL",
        );
        let changed = tx.execute(update.bind(run.as_str())).await?;
        tx.commit().await?;
        Ok(changed > 0)
    }

    /// The worker's runs that someone has asked to cancel.
    pub async fn cancelling(&self, worker: &WorkerId) -> Result<Vec<RunId>> {
        let select = query("SELECT id FROM runs WHERE finished_at IS NULL AND worker = $1 AND cancelling = 1");
        self.db.read(select.bind(worker.as_str())).await?.iter().map(|row| row.text("id").map(RunId::new)).collect()
    }
}

/// Fails unless the lease still holds, and keeps it from changing hands until `tx` ends.
pub(crate) async fn check_lease(tx: &mut Tx, lease: &Lease) -> Result<()> {
    let lock = query("UPDATE runs SET fence = fence WHERE id = $1 AND fence = $2 AND status = 'running'");
    match tx.execute(lock.bind(lease.run.as_str()).bind(lease.fence)).await? {
        0 => Err(StoreError::LeaseLost),
        _ => Ok(()),
    }
}
