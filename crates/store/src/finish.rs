//! Ends a run, in one transaction.

use banto_core::{NewRun, PieceKind, Place, RunId, Status, Step};

use crate::accept::insert_run;
use crate::journal::insert_step;
use crate::leases::check_lease;
use crate::outbox::insert_piece;
use crate::sql::{Durability, Tx, query};
use crate::{Lease, Result, Store};

#[derive(Debug)]
pub struct Ending {
    pub status: Status,
    /// What the asker is told: the reply, or why there is none.
    pub text: Option<String>,
    pub kind: PieceKind,
    /// What the operator is told, and where.
    pub report: Option<(Place, String)>,
    pub last_step: Option<(String, Step)>,
    pub follow_ups: Vec<NewRun>,
}

impl Ending {
    /// For a run that ends without a reply.
    pub fn early(status: Status, kind: PieceKind, why: String) -> Self {
        Self { status, text: Some(why), kind, report: None, last_step: None, follow_ups: Vec::new() }
    }
}

impl Store {
    /// Returns once the last step, the status, the outbox piece and the follow-up runs are all on disk.
    pub async fn finish(&self, lease: &Lease, ending: &Ending) -> Result<()> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        check_lease(&mut tx, lease).await?;
        end_run(&mut tx, &lease.run, ending).await?;
        tx.commit().await
    }
}

pub(crate) async fn end_run(tx: &mut Tx, run: &RunId, ending: &Ending) -> Result<()> {
    if let Some((key, step)) = &ending.last_step {
        insert_step(tx, run, key, step).await?;
    }
    let text = ending.text.as_deref();
    // A quiet run has a piece too, which clears away its draft.
    insert_piece(tx, run, "result", None, ending.kind, text.unwrap_or_default()).await?;
    if let Some((place, report)) = &ending.report {
        insert_piece(tx, run, "report", Some(place), PieceKind::Post, report).await?;
    }
    for follow_up in &ending.follow_ups {
        insert_run(tx, follow_up, Some(run), None).await?;
    }
    let update = query(
        "UPDATE runs SET status = $2, result = $3, worker = NULL, finished_at = (SELECT now_ms FROM clock)
             WHERE id = $1",
    )
    .bind(run.as_str())
    .bind(ending.status.name())
    .bind(text);
    tx.execute(update).await?;
    Ok(())
}
