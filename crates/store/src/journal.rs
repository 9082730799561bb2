//! Appends and reads steps.

use banto_core::{Entry, PieceKind, Run, RunId, STEP_VERSION, Step};

use crate::leases::check_lease;
use crate::outbox::insert_piece;
use crate::sql::{Durability, Row, Tx, query};
use crate::{Lease, Result, Store, StoreError, from_json};

impl Store {
    /// Returns the step's position. If the run already has a step with this key, that one stays.
    /// A notice goes into the outbox in the same transaction.
    pub async fn append(&self, lease: &Lease, key: &str, step: &Step) -> Result<i64> {
        // An effect must not begin until not even a power cut can lose the record that it did.
        let durability = if matches!(step, Step::Started { .. }) { Durability::Synced } else { Durability::Written };
        let mut tx = self.db.begin(durability).await?;
        check_lease(&mut tx, lease).await?;
        let seq = insert_step(&mut tx, &lease.run, key, step).await?;
        tx.commit().await?;
        Ok(seq)
    }

    /// The steps in the conversation's current context, and the run's own earlier ones, oldest first.
    pub async fn context(&self, run: &Run) -> Result<Vec<Entry>> {
        let select = query(
            "SELECT * FROM steps WHERE conversation = $1 AND seq > (SELECT context_from FROM conversations WHERE id = $1)
             UNION ALL
             SELECT * FROM steps WHERE run = $2 AND seq <= (SELECT context_from FROM conversations WHERE id = $1)
             ORDER BY seq",
        );
        let rows = self.db.read(select.bind(run.conversation.as_str()).bind(run.id.as_str())).await?;
        rows.iter().map(entry_from).collect()
    }

    pub async fn steps(&self, run: &RunId) -> Result<Vec<Entry>> {
        Ok(self.steps_after(run, 0).await?.into_iter().map(|(_, entry)| entry).collect())
    }

    /// The run's steps after the position `seq`, each with its Unix millisecond.
    pub async fn steps_after(&self, run: &RunId, seq: i64) -> Result<Vec<(i64, Entry)>> {
        let select = query("SELECT * FROM steps WHERE run = $1 AND seq > $2 ORDER BY seq");
        let rows = self.db.read(select.bind(run.as_str()).bind(seq)).await?;
        rows.iter().map(|row| Ok((row.get("created_at")?, entry_from(row)?))).collect()
    }
}

pub(crate) async fn insert_step(tx: &mut Tx, run: &RunId, key: &str, step: &Step) -> Result<i64> {
    let earlier = query("SELECT seq FROM steps WHERE run = $1 AND step_key = $2").bind(run.as_str()).bind(key);
    if let Some(row) = tx.optional(earlier).await? {
        return row.get("seq");
    }

    let update = query("UPDATE runs SET crashes = 0, untrusted = untrusted | $2 WHERE id = $1");
    tx.execute(update.bind(run.as_str()).bind(step.is_untrusted())).await?;

    // The mark stays with the conversation, summaries included, until a reset.
    let update = query(
        "UPDATE conversations SET last_step = last_step + 1,
             context_from = CASE WHEN $2 = 1 THEN last_step + 1 ELSE COALESCE($3, context_from) END,
             untrusted = CASE WHEN $2 = 1 THEN 0 ELSE untrusted | (SELECT r.untrusted FROM runs r WHERE r.id = $1) END
         WHERE id = (SELECT conversation FROM runs WHERE id = $1) RETURNING last_step",
    )
    .bind(run.as_str())
    .bind(matches!(step, Step::Reset))
    .bind(if let Step::Summary { through, .. } = step { Some(*through) } else { None });
    let seq: i64 = tx.one(update).await?.get("last_step")?;

    let insert = query(
        "INSERT INTO steps (conversation, seq, run, step_key, version, created_at, body)
         SELECT conversation, $2, id, $3, $4, (SELECT now_ms FROM clock), $5 FROM runs WHERE id = $1",
    )
    .bind(run.as_str())
    .bind(seq)
    .bind(key)
    .bind(STEP_VERSION)
    .bind(serde_json::to_string(step)?);
    tx.execute(insert).await?;

    if matches!(step, Step::Reset) {
        let end_rules = query(
            "UPDATE approvals SET standing = 0
             WHERE answer = 'conversation' AND conversation = (SELECT conversation FROM runs WHERE id = $1)",
        );
        tx.execute(end_rules.bind(run.as_str())).await?;
    }
    if let Step::Notice { text } = step {
        insert_piece(tx, run, key, None, PieceKind::Notice, text).await?;
    }
    Ok(seq)
}

fn entry_from(row: &Row) -> Result<Entry> {
    let version: i64 = row.get("version")?;
    if version > STEP_VERSION {
        return Err(StoreError::Newer(format!("journal format {version}; this one knows up to {STEP_VERSION}")));
    }
    Ok(Entry {
        seq: row.get("seq")?,
        run: RunId::new(row.text("run")?),
        key: row.get("step_key")?,
        step: from_json(&row.text("body")?)?,
    })
}
