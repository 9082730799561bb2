//! Which runs a worker takes next.

use banto_core::{PieceKind, Run, RunId, RunKind, Status, WorkerId};

use crate::runs::run_from;
use crate::sql::{Durability, Query, Row, list, query};
use crate::{Ending, Lease, Result, Store};

/// The most runs of one share that a claim takes. A worker renews its leases between claims, so one must not take long.
pub const FULL_CLAIM: usize = 100;

/// What a worker can serve.
pub struct Claim<'a> {
    pub worker: &'a WorkerId,
    pub shares: &'a [Share],
    /// Only the runs that it owns, and those that they are waiting behind.
    pub own_only: bool,
    /// A kind that it takes even so.
    pub also: Option<&'a RunKind>,
}

/// Kinds of run that have one limit between them.
#[derive(Clone, Debug)]
pub struct Share {
    pub kinds: Vec<RunKind>,
    /// How many more may start. Those that skip the line are claimed even if this is zero.
    pub room: usize,
}

#[derive(Debug)]
pub struct Claimed {
    pub run: Run,
    pub lease: Lease,
    /// How many workers were lost on this run since its last new step.
    pub crashes: i64,
    pub cancelling: bool,
}

impl Store {
    /// Claims due runs that are first in their conversation, and may leave more. Cancelled runs and control commands skip the line.
    pub async fn claim(&self, claim: &Claim<'_>) -> Result<Vec<Claimed>> {
        // Most looks find nothing, and the full statement sets up its sorting even then.
        let kinds = query(
            "SELECT DISTINCT kind FROM runs
             WHERE finished_at IS NULL AND status IN ('queued', 'waiting') AND wake_at <= (SELECT now_ms FROM clock)",
        );
        let kinds =
            self.db.read(kinds).await?.iter().map(|row| row.text("kind").map(RunKind)).collect::<Result<Vec<_>>>()?;
        let (mut selects, mut due) = (Vec::new(), Vec::<Row>::new());
        for share in claim.shares.iter().filter(|share| share.kinds.iter().any(|kind| kinds.contains(kind))) {
            // Reading first keeps an idle worker off the write lock, which it would hold on to if it were suspended.
            let found = self.db.read(due_in(share, claim)).await?;
            selects.extend((!found.is_empty()).then(|| due_in(share, claim)));
            due.extend(found);
        }
        if due.is_empty() {
            return Ok(Vec::new());
        }

        let mut tx = self.db.begin(Durability::Written).await?;
        if self.is_shared() {
            // Every worker has just read the same runs. Now each passes over those that another is taking.
            due.clear();
            for select in selects {
                due.extend(tx.all(select.replace("LIMIT $4", "LIMIT $4 FOR NO KEY UPDATE OF r SKIP LOCKED")).await?);
            }
        }
        let due = due.iter().map(|row| row.text("id")).collect::<Result<Vec<_>>>()?;
        let take = query(
            "UPDATE runs SET status = 'running', worker = $2, fence = fence + 1, woken = 0,
                 lease_until = (SELECT now_ms FROM clock) + $3,
                 untrusted = untrusted | (SELECT c.untrusted FROM conversations c WHERE c.id = runs.conversation),
                 picks = (SELECT p.body FROM picks p WHERE p.conversation = runs.conversation OR p.conversation LIKE '%:%'
                              AND SUBSTR(runs.conversation, 1, LENGTH(p.conversation) + 1) = p.conversation || ':'
                          ORDER BY LENGTH(p.conversation) DESC LIMIT 1)
             WHERE id = $1 AND status IN ('queued', 'waiting') AND wake_at <= (SELECT now_ms FROM clock)",
        );
        let take = |id: &String| take.clone().bind(id.as_str()).bind(claim.worker.as_str()).bind(self.lease_ms());
        tx.execute_all(due.iter().map(take).collect()).await?;
        tx.commit().await?;
        // Not before the commit: PostgreSQL would keep the locks for as long as a frozen worker left a large answer unread.
        self.taken(claim.worker, &due).await
    }

    /// Those of the runs that no other worker was quicker to take, in the same order.
    async fn taken(&self, worker: &WorkerId, runs: &[String]) -> Result<Vec<Claimed>> {
        let mut claimed = Vec::new();
        for id in runs {
            let select = query("SELECT * FROM runs WHERE id = $1 AND worker = $2 AND status = 'running'");
            let Some(row) = self.db.read(select.bind(id.as_str()).bind(worker.as_str())).await?.pop() else { continue };
            let lease = Lease { run: RunId::new(id), fence: row.get("fence")? };
            match run_from(&row) {
                Ok(run) => claimed.push(Claimed {
                    run,
                    lease,
                    crashes: row.get("crashes")?,
                    cancelling: row.get("cancelling")?,
                }),
                // Left on the queue, a damaged run would come first at every claim.
                Err(error) => {
                    let why = format!("The run cannot be started: {error}.");
                    self.finish(&lease, &Ending::early(Status::Failed, PieceKind::Failure, why)).await?;
                }
            }
        }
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

    /// The runs that are due or under way, and that no terminal keeps for itself.
    pub async fn open_work(&self) -> Result<Vec<(RunId, RunKind)>> {
        let select = query(
            "SELECT id, kind FROM runs WHERE finished_at IS NULL AND status IN ('queued', 'running') AND owner IS NULL
               AND (fence > 0 OR wake_at <= (SELECT now_ms FROM clock))",
        );
        self.db
            .read(select)
            .await?
            .iter()
            .map(|row| Ok((RunId::new(row.text("id")?), RunKind(row.text("kind")?))))
            .collect()
    }
}

/// A coding task needs no room to answer on its forge, which it does when it is new or has been woken.
fn due_in(share: &Share, claim: &Claim<'_>) -> Query {
    query(
        "SELECT r.id FROM runs r
         WHERE r.finished_at IS NULL AND r.status IN ('queued', 'waiting')
           AND r.wake_at <= (SELECT now_ms FROM clock)
           AND COALESCE(r.worker, $1) = $1
           AND ($2 = 0 OR r.kind = $5 OR EXISTS (
               SELECT 1 FROM runs o
               WHERE o.finished_at IS NULL AND o.conversation = r.conversation AND o.seq >= r.seq AND o.owner = $1))
           AND REPLACE($3, '<' || r.kind || '>', '') <> $3
           AND (r.cancelling = 1 OR r.lane < 0
               OR ($6 = 1 OR r.kind = 'task' AND (r.fence = 0 OR r.woken = 1 OR r.status = 'waiting')) AND NOT EXISTS (
                   SELECT 1 FROM runs e
                   WHERE e.finished_at IS NULL AND e.conversation = r.conversation AND e.seq < r.seq))
         ORDER BY (r.cancelling = 1 OR r.lane < 0) DESC, r.role = 'guest', r.lane, r.created_at LIMIT $4",
    )
    .bind(claim.worker.as_str())
    .bind(claim.own_only)
    .bind(list(share.kinds.iter().map(|kind| kind.0.as_str())))
    .bind(share.room.clamp(1, FULL_CLAIM) as i64)
    .bind(claim.also.map(|kind| kind.0.as_str()))
    .bind(share.room > 0)
}
