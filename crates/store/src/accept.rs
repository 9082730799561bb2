//! Puts new runs on the queue.

use banto_core::{Lane, NewRun, Role, RunId, WorkerId};

use crate::sql::{Durability, Tx, query};
use crate::{Result, Store, name_of};

#[derive(Debug, PartialEq, Eq)]
pub enum Accepted {
    New(RunId),
    /// The source has sent this before.
    Repeat(RunId),
    Throttled,
}

/// Limits for each guest.
#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    pub unfinished: i64,
    pub per_minute: i64,
}

impl Store {
    /// Returns once the run is on disk. With an `owner`, no other worker claims it while the owner lives.
    pub async fn accept(&self, new: &NewRun, owner: Option<&WorkerId>, guests: Throttle) -> Result<Accepted> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        if new.person.role == Role::Guest {
            tx.take_turn(new.person.id.as_str()).await?;
        }
        let accepted = insert_run(&mut tx, new, None, owner.map(|owner| (owner, self.lease_ms()))).await?;
        if !matches!(accepted, Accepted::New(_)) {
            return Ok(accepted);
        }
        if new.person.role == Role::Guest && is_over(&mut tx, new, guests).await? {
            return Ok(Accepted::Throttled);
        }
        // The asker has moved on, so whatever waited for them is superseded.
        let update = query(
            "UPDATE runs SET cancelling = 1, wake_at = 0
             WHERE finished_at IS NULL AND conversation = $1 AND person = $2 AND status = 'waiting'",
        )
        .bind(new.conversation.as_str())
        .bind(new.person.id.as_str());
        if new.lane != Lane::Control {
            tx.execute(update).await?;
        }
        tx.commit().await?;
        Ok(accepted)
    }

    /// For work that banto gives itself. One whose `source_id` is known already is not queued again.
    pub async fn enqueue(&self, new: &NewRun) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        insert_run(&mut tx, new, None, None).await?;
        tx.commit().await
    }
}

/// A worker that holds a run from the start, and for how many milliseconds.
pub(crate) type Owner<'a> = (&'a WorkerId, i64);

/// A child inherits its parent's untrusted mark.
pub(crate) async fn insert_run(
    tx: &mut Tx,
    new: &NewRun,
    parent: Option<&RunId>,
    owner: Option<Owner<'_>>,
) -> Result<Accepted> {
    let insert = query(
        "INSERT INTO conversations (id, created_at, last_run) VALUES ($1, (SELECT now_ms FROM clock), 1)
         ON CONFLICT (id) DO UPDATE SET last_run = conversations.last_run + 1 RETURNING last_run",
    )
    .bind(new.conversation.as_str());
    let seq: i64 = tx.one(insert).await?.get("last_run")?;

    if let Some(source_id) = &new.source_id {
        let earlier = query("SELECT id FROM runs WHERE conversation = $1 AND source_id = $2");
        if let Some(row) = tx.optional(earlier.bind(new.conversation.as_str()).bind(source_id.as_str())).await? {
            return Ok(Accepted::Repeat(RunId::new(row.text("id")?)));
        }
    }

    let id = RunId::generate();
    let insert = query(
        "INSERT INTO runs (id, conversation, seq, source_id, kind, parent, person, role, audience, untrusted, lane,
                           place, status, wake_at, owner, worker, lease_until, created_at, input, digest)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9,
                 COALESCE((SELECT untrusted FROM runs WHERE id = $6 AND untrusted = 1), $10), $11,
                 $12, 'queued', $13, $14, $14, (SELECT now_ms FROM clock) + $15, (SELECT now_ms FROM clock), $16,
                 CASE WHEN $5 IN ('chat', 'heard', 'world') THEN 0 ELSE 2 END)",
    )
    .bind(id.as_str())
    .bind(new.conversation.as_str())
    .bind(seq)
    .bind(new.source_id.as_deref())
    .bind(new.kind.0.as_str())
    .bind(parent.map(RunId::as_str))
    .bind(new.person.id.as_str())
    .bind(name_of(&new.person.role)?)
    .bind(serde_json::to_string(&new.audience)?)
    .bind(new.untrusted)
    .bind(new.lane as i64)
    .bind(new.place.as_ref().map(|place| place.as_str()))
    .bind(new.wake_at)
    .bind(owner.map(|(owner, _)| owner.as_str()))
    .bind(owner.map_or(0, |(_, lease_ms)| lease_ms))
    .bind(serde_json::to_string(&new.input)?);
    tx.execute(insert).await?;
    Ok(Accepted::New(id))
}

/// The counts include the run that was just inserted.
async fn is_over(tx: &mut Tx, new: &NewRun, limits: Throttle) -> Result<bool> {
    let select = query(
        "SELECT (SELECT COUNT(*) FROM runs WHERE finished_at IS NULL AND person = $1 AND lane <= 0) AS unfinished,
                (SELECT COUNT(*) FROM runs
                 WHERE role = 'guest' AND person = $1 AND lane <= 0 AND created_at > (SELECT now_ms FROM clock) - 60000) AS recent",
    )
    .bind(new.person.id.as_str());
    let counts = tx.one(select).await?;
    // A guest at their limit must still be able to say stop.
    if new.lane == Lane::Control {
        return Ok(counts.get::<i64>("recent")? > limits.per_minute + limits.unfinished);
    }
    Ok(counts.get::<i64>("unfinished")? > limits.unfinished || counts.get::<i64>("recent")? > limits.per_minute)
}
