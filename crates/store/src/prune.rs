//! Deletes what has outlived its retention. Times are Unix milliseconds.

use banto_core::RunId;

use crate::sql::{Durability, query};
use crate::{PastRun, Result, Store};

/// In one transaction, so that no other work waits for long.
const RUNS_AT_ONCE: i64 = 200;

impl Store {
    /// Deletes the steps of runs that ended before this, unless a model may still read them or they were imported. Returns how many.
    pub async fn prune_journal(&self, before: i64) -> Result<u64> {
        let (mut after, mut deleted) = (String::new(), 0);
        loop {
            let page = query(
                "SELECT MAX(id) AS last, MIN(created_at) AS oldest FROM (SELECT id, created_at FROM runs WHERE id > $1 ORDER BY id LIMIT $2) r",
            );
            let page = self.db.read(page.bind(after.as_str()).bind(RUNS_AT_ONCE)).await?.pop();
            let Some(page) = page.filter(|page| page.get::<i64>("oldest").is_ok_and(|oldest| oldest < before)) else {
                return Ok(deleted);
            };
            // Jobs and tasks leave conversations behind that never go on, and so are never summarised.
            let delete = query(
                "DELETE FROM steps WHERE run IN (
                     SELECT id FROM runs r WHERE id > $1 AND id <= $2 AND finished_at < $3 AND COALESCE(source_id, '') NOT LIKE $4 || '%'
                       AND NOT EXISTS (SELECT 1 FROM tasks t WHERE t.id = r.id AND t.ended_at IS NULL))
                   AND (seq <= (SELECT context_from FROM conversations c WHERE c.id = steps.conversation)
                     OR EXISTS (
                         SELECT 1 FROM runs r WHERE r.conversation = steps.conversation
                           AND r.seq = (SELECT MAX(seq) FROM runs l WHERE l.conversation = steps.conversation) AND r.kind IN ('job', 'heartbeat', 'social', 'task') AND r.finished_at < $3))",
            );
            let last = page.text("last")?;
            deleted += self
                .db
                .write(Durability::Written, delete.bind(after).bind(last.as_str()).bind(before).bind(PastRun::SOURCE))
                .await?;
            after = last;
            tokio::task::yield_now().await;
        }
    }

    /// The copies that workers share. One that is yet to be sent stays.
    pub async fn prune_attachments(&self, before: i64) -> Result<u64> {
        let delete = query("DELETE FROM attachments WHERE conversation IS NOT NULL AND created_at < $1");
        self.db.write(Durability::Written, delete.bind(before)).await
    }

    /// Deletes the shared work of the subjects whose tasks had all ended by then. Returns the other subjects.
    pub async fn prune_checkouts(&self, before: i64) -> Result<Vec<String>> {
        let delete = query(
            "DELETE FROM checkouts WHERE subject NOT IN (SELECT subject FROM tasks WHERE COALESCE(ended_at, $1) >= $1)",
        );
        self.db.write(Durability::Written, delete.bind(before)).await?;
        let recent = query("SELECT DISTINCT subject FROM tasks WHERE COALESCE(ended_at, $1) >= $1").bind(before);
        self.db.scan(recent).await?.iter().map(|row| row.text("subject")).collect()
    }

    /// Deletes all but the latest polls in the run's conversation. They come every minute, and leave no steps.
    pub async fn drop_old_polls(&self, run: &RunId, kept: i64) -> Result<()> {
        let delete = query(
            "DELETE FROM runs WHERE conversation = (SELECT conversation FROM runs WHERE id = $1)
               AND seq <= (SELECT seq FROM runs WHERE id = $1) - $2 AND kind = 'poll' AND finished_at IS NOT NULL
               AND NOT EXISTS (SELECT 1 FROM occurrences o WHERE o.run = runs.id)
               AND NOT EXISTS (SELECT 1 FROM outbox o WHERE o.run = runs.id)",
        );
        self.db.write(Durability::Written, delete.bind(run.as_str()).bind(kept)).await.map(drop)
    }
}
