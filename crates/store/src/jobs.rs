//! Jobs. What one does and when is the scheduler's business; here it is a body, and the few columns to find it by.

use banto_core::{NewRun, PersonId, Place, WorkerId, unique_id};

use crate::accept::{Owner, insert_run};
use crate::occurrences::insert_occurrence;
use crate::sql::{Durability, Row, Tx, no_row, query};
use crate::{NewOccurrence, Result, Store};

const REQUESTS_KEPT_MS: i64 = 7 * 24 * 60 * 60 * 1000;

#[derive(Clone, Debug)]
pub struct JobRow {
    pub name: String,
    /// `None` for a job that is not stored yet.
    pub version: Option<String>,
    pub owner: PersonId,
    pub place: Option<Place>,
    pub is_declared: bool,
    pub due_at: Option<i64>,
    pub expires_at: Option<i64>,
    pub body: String,
}

#[derive(Clone, Copy, Debug)]
pub enum JobFilter<'a> {
    All,
    Declared,
    Named(&'a str),
    OwnedBy(&'a PersonId),
    /// The earliest, at one place or at any.
    Due {
        place: Option<&'a Place>,
        limit: u32,
    },
}

/// What the scheduler has ahead of it. Times are Unix milliseconds, on the database's clock.
#[derive(Debug)]
pub struct Agenda {
    pub now: i64,
    pub next_due: Option<i64>,
    pub has_reviews: bool,
}

#[derive(Debug)]
pub enum JobWrite {
    Save(JobRow),
    Remove(JobRow),
    /// Cancels the job's run, if one has not ended.
    CallOff(String),
    Occur(NewOccurrence),
    /// Nothing is added if the run's source has sent it before.
    Queue(NewRun),
    /// The job, and the occurrence's `seq` and `review` as they were read.
    Reviewed(String, i64, i64),
    Answer {
        request: String,
        person: PersonId,
        answer: String,
    },
}

impl Store {
    pub async fn now(&self) -> Result<i64> {
        self.db.read(query("SELECT now_ms FROM clock")).await?.first().map_or(Ok(0), |row| row.get("now_ms"))
    }

    /// For the jobs at one place, or for all. It costs the same however many there are.
    pub async fn agenda(&self, place: Option<&Place>) -> Result<Agenda> {
        let select = query(
            "SELECT now_ms,
                 CASE $1 WHEN '' THEN (SELECT MIN(due_at) FROM jobs WHERE due_at IS NOT NULL)
                     ELSE (SELECT MIN(due_at) FROM jobs WHERE place = $1) END AS next_due,
                 (SELECT 1 FROM occurrences o JOIN runs r ON r.id = o.run
                  WHERE o.review > 0 AND r.finished_at IS NOT NULL AND ($1 = '' OR r.place = $1) LIMIT 1) AS review
             FROM clock",
        );
        let mut rows = self.db.read(select.bind(place.map_or("", Place::as_str))).await?;
        let row = rows.pop().ok_or_else(no_row)?;
        let has_reviews = row.get::<Option<i64>>("review")?.is_some();
        Ok(Agenda { now: row.get("now_ms")?, next_due: row.get("next_due")?, has_reviews })
    }

    pub async fn jobs(&self, filter: JobFilter<'_>) -> Result<Vec<JobRow>> {
        let rows = match filter {
            JobFilter::All => self.db.scan(query("SELECT * FROM jobs")).await,
            JobFilter::Declared => self.db.scan(query("SELECT * FROM jobs WHERE is_declared = 1")).await,
            JobFilter::Named(name) => self.db.read(query("SELECT * FROM jobs WHERE name = $1").bind(name)).await,
            JobFilter::OwnedBy(owner) => {
                self.db.read(query("SELECT * FROM jobs WHERE owner = $1").bind(owner.as_str())).await
            }
            JobFilter::Due { place, limit } => {
                let select = query(
                    "SELECT * FROM jobs WHERE due_at IS NOT NULL AND due_at <= (SELECT now_ms FROM clock)
                       AND ($1 = '' OR place = $1) ORDER BY due_at LIMIT $2",
                );
                self.db.read(select.bind(place.map_or("", Place::as_str)).bind(i64::from(limit))).await
            }
        };
        rows?.iter().map(job_from).collect()
    }

    /// Makes all of the writes, synced, or none and returns false: another process has changed one of the jobs since it was
    /// read, or has started a run of it. With an `owner`, no other worker claims the occurrences' runs while the owner lives.
    pub async fn write_jobs(&self, writes: &[JobWrite], owner: Option<&WorkerId>) -> Result<bool> {
        let mut tx = self.db.begin_in_turn(Durability::Synced, "jobs").await?;
        for write in writes {
            if !apply(&mut tx, write, owner.map(|owner| (owner, self.lease_ms()))).await? {
                return Ok(false);
            }
        }
        let expired =
            query("DELETE FROM jobs WHERE expires_at IS NOT NULL AND expires_at < (SELECT now_ms FROM clock)");
        tx.execute(expired).await?;
        tx.commit().await.map(|()| true)
    }

    /// What a request was answered with, if it has been carried out.
    pub async fn job_answer(&self, request: &str) -> Result<Option<String>> {
        let rows = self.db.read(query("SELECT answer FROM job_requests WHERE request = $1").bind(request)).await?;
        rows.first().map(|row| row.text("answer")).transpose()
    }
}

async fn apply(tx: &mut Tx, write: &JobWrite, owner: Option<Owner<'_>>) -> Result<bool> {
    let statement = match write {
        JobWrite::Save(job) => return save(tx, job).await,
        JobWrite::Occur(occurrence) => return insert_occurrence(tx, occurrence, owner).await,
        JobWrite::Queue(run) => return insert_run(tx, run, None, None).await.map(|_| true),
        JobWrite::Remove(job) => {
            let delete = query("DELETE FROM jobs WHERE name = $1 AND version = $2");
            let deleted = tx.execute(delete.bind(job.name.as_str()).bind(job.version.as_deref())).await?;
            return Ok(deleted == 1 || job.version.is_none());
        }
        JobWrite::Reviewed(job, seq, review) => {
            let update = query("UPDATE occurrences SET review = 0 WHERE job = $1 AND seq = $2 AND review = $3");
            return Ok(tx.execute(update.bind(job.as_str()).bind(*seq).bind(*review)).await? == 1);
        }
        JobWrite::CallOff(job) => query(
            "UPDATE runs SET cancelling = 1, wake_at = 0
             WHERE id IN (SELECT run FROM occurrences WHERE job = $1 AND review > 0) AND finished_at IS NULL",
        )
        .bind(job.as_str()),
        JobWrite::Answer { request, person, answer } => {
            let old = query("DELETE FROM job_requests WHERE created_at < (SELECT now_ms FROM clock) - $1");
            tx.execute(old.bind(REQUESTS_KEPT_MS)).await?;
            query("INSERT INTO job_requests (request, person, answer, created_at) VALUES ($1, $2, $3, (SELECT now_ms FROM clock))")
                .bind(request.as_str())
                .bind(person.as_str())
                .bind(answer.as_str())
        }
    };
    tx.execute(statement).await.map(|_| true)
}

async fn save(tx: &mut Tx, job: &JobRow) -> Result<bool> {
    let statement = match job.version {
        None => query(
            "INSERT INTO jobs (name, version, owner, place, is_declared, due_at, expires_at, body)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
        ),
        Some(_) => query(
            "UPDATE jobs SET version = $2, owner = $3, place = $4, is_declared = $5, due_at = $6, expires_at = $7, body = $8
             WHERE name = $1 AND version = $9",
        ),
    };
    let statement = statement
        .bind(job.name.as_str())
        .bind(unique_id())
        .bind(job.owner.as_str())
        .bind(job.place.as_ref().map(Place::as_str))
        .bind(job.is_declared)
        .bind(job.due_at)
        .bind(job.expires_at)
        .bind(job.body.as_str())
        .bind(job.version.as_deref());
    Ok(tx.execute(statement).await? == 1)
}

fn job_from(row: &Row) -> Result<JobRow> {
    Ok(JobRow {
        name: row.get("name")?,
        version: row.get("version")?,
        owner: PersonId::new(row.text("owner")?),
        place: row.get::<Option<String>>("place")?.map(Place::new),
        is_declared: row.get("is_declared")?,
        due_at: row.get("due_at")?,
        expires_at: row.get("expires_at")?,
        body: row.get("body")?,
    })
}
