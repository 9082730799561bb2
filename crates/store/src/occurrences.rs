//! What became of each time that a job was due.

use banto_core::{NewRun, PersonId, Place, Run, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::accept::{Owner, insert_run};
use crate::runs::run_from;
use crate::sql::{Query, Tx, query};
use crate::{Accepted, Delivery, Result, Store, StoreError, from_name, name_of};

/// For each job. The runs themselves stay.
const KEPT: i64 = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    OnTime,
    Late,
    ByHand,
    /// banto was not running, and came back too late.
    Missed,
    /// The run before it had not ended.
    Skipped,
}

#[derive(Debug)]
pub struct NewOccurrence {
    pub job: String,
    pub owner: PersonId,
    pub due_at: i64,
    pub start: Start,
    pub times: i64,
    pub run: Option<NewRun>,
}

#[derive(Debug)]
pub struct Occurrence {
    pub job: String,
    pub seq: i64,
    pub due_at: i64,
    pub start: Start,
    pub times: i64,
    pub run: Option<Run>,
    pub deliveries: Vec<Delivery>,
    /// What is news to the scheduler: 1 for its run's end, and 2 more for each failed delivery.
    pub review: i64,
    pub created_at: i64,
}

impl Occurrence {
    pub fn is_end_news(&self) -> bool {
        self.review % 2 == 1
    }
}

impl Store {
    /// Newest first: one job's, or those of all jobs, or of all that one person has had.
    pub async fn occurrences(
        &self,
        job: Option<&str>,
        owner: Option<&PersonId>,
        limit: u32,
    ) -> Result<Vec<Occurrence>> {
        let select = match job {
            Some(job) => query(
                "SELECT * FROM occurrences WHERE job = $3 AND COALESCE($1, owner) = owner ORDER BY seq DESC LIMIT $2",
            )
            .bind(owner.map(PersonId::as_str))
            .bind(i64::from(limit))
            .bind(job),
            None => {
                query("SELECT * FROM occurrences WHERE COALESCE($1, owner) = owner ORDER BY created_at DESC, seq DESC LIMIT $2")
                    .bind(owner.map(PersonId::as_str))
                    .bind(i64::from(limit))
            }
        };
        self.load_occurrences(select).await
    }

    /// Those whose run has ended, and of which something is news to the scheduler.
    pub async fn to_review(&self, place: Option<&Place>, limit: u32) -> Result<Vec<Occurrence>> {
        let select = query(
            "SELECT o.* FROM occurrences o JOIN runs r ON r.id = o.run
             WHERE o.review > 0 AND r.finished_at IS NOT NULL AND ($1 = '' OR r.place = $1) LIMIT $2",
        );
        self.load_occurrences(select.bind(place.map_or("", Place::as_str)).bind(i64::from(limit))).await
    }

    /// The job's run that has not ended. There is never more than one.
    pub async fn open_run_of(&self, job: &str) -> Result<Option<RunId>> {
        self.db.read(open_run(job)).await?.first().map(|row| row.text("run").map(RunId::new)).transpose()
    }

    /// The latest runs that the scheduler has answered at a run's place since the message before that run, oldest first.
    pub async fn told_before(&self, run: &Run, limit: u32) -> Result<Vec<Run>> {
        let select = query(
            "SELECT r.* FROM (SELECT run, kind, seq, body FROM outbox WHERE place = $1 ORDER BY seq DESC LIMIT 20) AS o
             JOIN runs r ON r.id = o.run
             WHERE o.kind = 'reply' AND o.body <> '' AND r.kind IN ('job', 'heartbeat', 'reminder')
               AND r.finished_at > COALESCE(
                   (SELECT created_at FROM steps WHERE conversation = $2 AND step_key IN ('said', 'reset') ORDER BY seq DESC LIMIT 1), 0)
             ORDER BY o.seq DESC LIMIT $3",
        );
        let select = select.bind(run.place.as_ref().map(Place::as_str)).bind(run.conversation.as_str());
        self.db.read(select.bind(i64::from(limit))).await?.iter().rev().map(run_from).collect()
    }

    async fn load_occurrences(&self, select: Query) -> Result<Vec<Occurrence>> {
        let mut occurrences = Vec::new();
        for row in self.db.scan(select).await? {
            let (run, deliveries) = match row.get::<Option<String>>("run")?.map(RunId::new) {
                Some(id) => match self.run(&id).await {
                    // It was failed when it was claimed, and must not hold up the other jobs.
                    Err(StoreError::Unreadable(_)) => (None, Vec::new()),
                    run => (run?, self.deliveries(&id).await?),
                },
                None => (None, Vec::new()),
            };
            occurrences.push(Occurrence {
                job: row.get("job")?,
                seq: row.get("seq")?,
                due_at: row.get("due_at")?,
                start: from_name(row.get("start")?)?,
                times: row.get("times")?,
                run,
                deliveries,
                review: row.get("review")?,
                created_at: row.get("created_at")?,
            });
        }
        Ok(occurrences)
    }
}

fn open_run(job: &str) -> Query {
    query(
        "SELECT o.run FROM occurrences o JOIN runs r ON r.id = o.run
         WHERE o.job = $1 AND o.review > 0 AND r.finished_at IS NULL",
    )
    .bind(job)
}

/// False if it has a run, and so has an earlier one that has not ended. Skips in a row make one row.
pub(crate) async fn insert_occurrence(tx: &mut Tx, new: &NewOccurrence, owner: Option<Owner<'_>>) -> Result<bool> {
    let job = new.job.as_str();
    let last = tx
        .optional(query("SELECT seq, start FROM occurrences WHERE job = $1 ORDER BY seq DESC LIMIT 1").bind(job))
        .await?;
    let seq: i64 = last.as_ref().map_or(Ok(0), |last| last.get("seq"))?;
    if new.start == Start::Skipped
        && last.map(|last| from_name(last.get("start")?)).transpose()? == Some(Start::Skipped)
    {
        let update = query("UPDATE occurrences SET times = times + $3 WHERE job = $1 AND seq = $2");
        return tx.execute(update.bind(job).bind(seq).bind(new.times)).await.map(|_| true);
    }
    let run = match &new.run {
        Some(_) if tx.optional(open_run(job)).await?.is_some() => return Ok(false),
        Some(run) => match insert_run(tx, run, None, owner).await? {
            Accepted::New(run) => Some(run),
            Accepted::Repeat(_) | Accepted::Throttled => return Ok(false),
        },
        None => None,
    };
    let insert = query(
        "INSERT INTO occurrences (job, seq, owner, due_at, start, times, run, review, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, (SELECT now_ms FROM clock))",
    )
    .bind(job)
    .bind(seq + 1)
    .bind(new.owner.as_str())
    .bind(new.due_at)
    .bind(name_of(&new.start)?)
    .bind(new.times)
    .bind(run.as_ref().map(RunId::as_str))
    .bind(run.is_some());
    tx.execute(insert).await?;
    let old = query("DELETE FROM occurrences WHERE job = $1 AND seq <= $2 AND review = 0");
    tx.execute(old.bind(job).bind(seq + 1 - KEPT)).await.map(|_| true)
}

/// The scheduler looks at the run again. The number always changes, so that a review which has not seen this is not stored.
pub(crate) async fn note_failed_delivery(tx: &mut Tx, run: &RunId) -> Result<()> {
    let update = query("UPDATE occurrences SET review = review + 2 WHERE run = $1");
    tx.execute(update.bind(run.as_str())).await.map(drop)
}

#[cfg(test)]
mod tests {
    use banto_core::{ConversationId, Input, Person};

    use super::*;
    use crate::JobWrite;
    use crate::sql::Durability;

    #[tokio::test]
    async fn a_delivery_that_fails_during_a_review_is_reviewed_again() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(&home.path().join("banto.db")).await.unwrap();
        let run = NewRun::message(ConversationId::new("c"), Person::admin("me"), Input::text("Tea"));
        let (job, owner) = ("tea".into(), run.person.id.clone());
        let new = NewOccurrence { job, owner, due_at: 0, start: Start::OnTime, times: 1, run: Some(run) };
        assert!(store.write_jobs(&[JobWrite::Occur(new)], None).await.unwrap());
        let read = async || store.occurrences(None, None, 1).await.unwrap().remove(0);
        let close = async |seen: &Occurrence| {
            store.write_jobs(&[JobWrite::Reviewed(seen.job.clone(), seen.seq, seen.review)], None).await.unwrap()
        };
        let fail = async |seen: &Occurrence| {
            let mut tx = store.db.begin(Durability::Written).await.unwrap();
            note_failed_delivery(&mut tx, &seen.run.as_ref().unwrap().id).await.unwrap();
            tx.commit().await.unwrap();
        };

        for is_first_review in [true, false] {
            let stale = read().await;
            fail(&stale).await;
            assert!(!close(&stale).await);
            let fresh = read().await;
            assert_eq!(fresh.is_end_news(), is_first_review);
            assert!(close(&fresh).await);
            fail(&fresh).await;
        }
    }
}
