//! The finished turns that memory has yet to take in.

use banto_core::{ConversationId, PersonId, Run, RunId};

use crate::memories::{MEMORY, insert_record};
use crate::runs::run_from;
use crate::sql::{Durability, list, query};
use crate::{NewRecord, Result, Store};

impl Store {
    pub async fn turns_to_index(&self, except: Option<&ConversationId>, limit: u32) -> Result<Vec<Run>> {
        // Two ranges of the index, so that a long backlog in the one conversation is not walked.
        let select = query(
            "SELECT * FROM runs WHERE digest = 0 AND finished_at IS NOT NULL AND conversation < $1
             UNION ALL
             SELECT * FROM runs WHERE digest = 0 AND finished_at IS NOT NULL AND conversation > $1 LIMIT $2",
        );
        let select = select.bind(except.map_or("", ConversationId::as_str)).bind(i64::from(limit));
        self.db.read(select).await?.iter().map(run_from).collect()
    }

    /// Stores each turn's records, unless another process has been quicker. With `to_evaluate`, the evaluator is next.
    pub async fn index_turns(&self, turns: &[(Run, Vec<NewRecord>)], to_evaluate: bool) -> Result<()> {
        let mut tx = self.db.begin_in_turn(Durability::Written, MEMORY).await?;
        for (run, records) in turns {
            let update = query("UPDATE runs SET digest = $2 WHERE id = $1 AND digest = 0");
            if tx.execute(update.bind(run.id.as_str()).bind(if to_evaluate { 1 } else { 2 })).await? == 1 {
                for record in records {
                    insert_record(&mut tx, record).await?;
                }
            }
        }
        tx.commit().await
    }

    /// Oldest first.
    pub async fn turns_to_evaluate(&self, account: &PersonId, limit: u32) -> Result<Vec<Run>> {
        let select = query("SELECT * FROM runs WHERE digest = 1 AND person = $1 ORDER BY id LIMIT $2");
        self.db.read(select.bind(account.as_str()).bind(i64::from(limit))).await?.iter().map(run_from).collect()
    }

    /// Keeps a turn out of memory altogether.
    pub async fn leave_unremembered(&self, run: &RunId) -> Result<()> {
        self.db
            .write(Durability::Written, query("UPDATE runs SET digest = 2 WHERE id = $1").bind(run.as_str()))
            .await
            .map(drop)
    }

    /// Whether one of the accounts is waiting for a reply.
    pub async fn is_being_answered(&self, accounts: &[PersonId]) -> Result<bool> {
        let select = query(
            "SELECT id FROM runs WHERE finished_at IS NULL AND status IN ('queued', 'running') AND kind = 'chat' AND lane = 0
               AND REPLACE($1, '<' || person || '>', '') <> $1 LIMIT 1",
        );
        Ok(!self.db.read(select.bind(list(accounts.iter().map(PersonId::as_str)))).await?.is_empty())
    }

    /// Whether the conversation has a run that has yet to start, or to go on.
    pub async fn has_run_to_come(&self, conversation: &ConversationId) -> Result<bool> {
        let select = query(
            "SELECT id FROM runs WHERE finished_at IS NULL AND conversation = $1 AND status <> 'running' AND cancelling = 0 LIMIT 1",
        );
        Ok(!self.db.read(select.bind(conversation.as_str())).await?.is_empty())
    }
}
