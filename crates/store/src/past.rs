//! Work that another program did, stored as if banto had done it. None of it is queued, delivered or charged to a budget.

use banto_core::{Amount, NewRun, RunId, Status, Step};

use crate::accept::insert_run;
use crate::journal::insert_step;
use crate::sql::{Durability, Tx, query};
use crate::{Accepted, Deed, Result, Store, TaskRow, name_of};

/// Of one run. A damaged count must not fill the database.
const MAX_CALLS: i64 = 10_000;

/// Times are Unix milliseconds.
#[derive(Clone, Debug)]
pub struct PastRun {
    /// Its source's id begins with [`PastRun::SOURCE`], and makes a repeat harmless.
    pub new: NewRun,
    pub began_at: i64,
    pub ended_at: i64,
    pub status: Status,
    pub result: Option<String>,
    /// Each with its key.
    pub steps: Vec<(String, Step)>,
    pub usage: Option<PastUsage>,
}

#[derive(Clone, Debug, Default)]
pub struct PastUsage {
    pub day: String,
    pub model: String,
    pub calls: i64,
    /// With those that were cached.
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub output_tokens: i64,
    pub micros: i64,
}

#[derive(Debug)]
pub struct PastDeed {
    pub provider: &'static str,
    pub deed: Deed,
    pub target: Option<String>,
    pub quoted: Option<String>,
    pub text: String,
    pub post: Option<String>,
    pub day: String,
    pub done_at: i64,
}

/// What became of a past task.
#[derive(Debug, PartialEq, Eq)]
pub enum Adopted {
    Stored,
    /// Another is at work on its subject.
    Busy,
    /// It came over earlier, and banto has taken up its subject since.
    TakenUp,
}

impl PastRun {
    pub const SOURCE: &str = "import/";
}

impl Store {
    /// `None` if it is there already.
    pub async fn add_past_run(&self, run: &PastRun) -> Result<Option<RunId>> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let Accepted::New(id) = insert_run(&mut tx, &run.new, None, None).await? else { return Ok(None) };
        fill(&mut tx, &id, run).await?;
        tx.commit().await.map(|()| Some(id))
    }

    /// Takes the place of an earlier copy. A task that has not ended gets a second run with this budget, which is paused.
    /// The row's ids are not read.
    pub async fn add_past_task(&self, row: &TaskRow, past: &PastRun, budget: Amount) -> Result<Adopted> {
        let mut tx = self.db.begin_in_turn(Durability::Synced, "tasks").await?;
        let id = match insert_run(&mut tx, &past.new, None, None).await? {
            Accepted::New(id) => id,
            Accepted::Repeat(id) if empty_task(&mut tx, &id, &past.new).await? => id,
            _ => return Ok(Adopted::TakenUp),
        };
        fill(&mut tx, &id, past).await?;
        let (mut run, is_open) = (id.clone(), row.ended_at.is_none());
        if is_open {
            let mut new = NewRun { source_id: None, ..past.new.clone() };
            new.input.budget = Some(budget);
            let Accepted::New(next) = insert_run(&mut tx, &new, Some(&id), None).await? else {
                return Ok(Adopted::Busy);
            };
            tx.execute(query("UPDATE runs SET status = 'paused' WHERE id = $1").bind(next.as_str())).await?;
            run = next;
        }
        let insert = query(
            "INSERT INTO tasks (id, run, subject, status, step, wish, is_followed, created_at, ended_at, body)
             VALUES ($1, $2, $3, $4, 0, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(id.as_str()).bind(run.as_str()).bind(row.subject.as_str()).bind(row.status.as_str());
        let insert = insert.bind(is_open.then_some("pause")).bind(is_open).bind(row.created_at).bind(row.ended_at);
        match tx.execute(insert.bind(row.body.as_str())).await? {
            0 => Ok(Adopted::Busy),
            _ => tx.commit().await.map(|()| Adopted::Stored),
        }
    }

    /// False if it is there already, or if its target has had such a deed.
    pub async fn add_past_deed(&self, past: &PastDeed) -> Result<bool> {
        let (kind, about) = (name_of(&past.deed)?, past.post.as_ref().or(past.target.as_ref()));
        let id = format!("{}{}/{kind}/{}", PastRun::SOURCE, past.provider, about.map_or("", String::as_str));
        let insert = query(
            "INSERT INTO deeds (id, provider, kind, target, quoted, body, stage, has_run, token, day, created_at, sent_at, post)
             VALUES ($1, $2, $3, $4, $5, $6, 'done', 0, $1, $7, $8, $8, $9) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(id).bind(past.provider).bind(kind).bind(past.target.clone()).bind(past.quoted.clone());
        let insert = insert.bind(past.text.as_str()).bind(past.day.as_str()).bind(past.done_at).bind(past.post.clone());
        Ok(self.db.write(Durability::Written, insert).await? == 1)
    }
}

/// Leaves only its first run, as `new` would have made it. False if a run on its subject has been worked on or cancelled,
/// or if something has been asked of the task.
async fn empty_task(tx: &mut Tx, id: &RunId, new: &NewRun) -> Result<bool> {
    let delete = query(
        "DELETE FROM tasks WHERE id = $1 AND step = 0 AND nudges = 0
           AND NOT EXISTS (SELECT 1 FROM runs WHERE conversation = $2 AND (fence > 0 OR cancelling = 1))",
    );
    if tx.execute(delete.bind(id.as_str()).bind(new.conversation.as_str())).await? == 0 {
        return Ok(false);
    }
    for statement in [
        "DELETE FROM usage_totals WHERE (day, person, model, work) IN (SELECT day, person, model, work FROM calls WHERE run = $1)",
        "INSERT INTO usage_totals
         SELECT day, person, model, work, COUNT(*), SUM(input_tokens), SUM(output_tokens), SUM(cache_read), SUM(micros), SUM(estimated)
         FROM calls WHERE run <> $1 AND (day, person, model, work) IN (SELECT day, person, model, work FROM calls WHERE run = $1)
         GROUP BY day, person, model, work",
        "DELETE FROM calls WHERE run = $1",
        "DELETE FROM steps WHERE run = $1",
        "DELETE FROM runs WHERE parent = $1",
    ] {
        tx.execute(query(statement).bind(id.as_str())).await?;
    }
    let update = query("UPDATE runs SET person = $2, input = $3 WHERE id = $1").bind(id.as_str());
    tx.execute(update.bind(new.person.id.as_str()).bind(serde_json::to_string(&new.input)?)).await.map(|_| true)
}

/// Gives a new run its steps, its end and its usage.
async fn fill(tx: &mut Tx, id: &RunId, run: &PastRun) -> Result<()> {
    for (key, step) in &run.steps {
        insert_step(tx, id, key, step).await?;
    }
    let end = query("UPDATE runs SET status = $2, created_at = $3, finished_at = $4, result = $5 WHERE id = $1");
    let end =
        end.bind(id.as_str()).bind(run.status.name()).bind(run.began_at).bind(run.ended_at).bind(run.result.clone());
    let date_steps =
        query("UPDATE steps SET created_at = CASE step_key WHEN 'said' THEN $2 ELSE $3 END WHERE run = $1");
    tx.execute_all(vec![end, date_steps.bind(id.as_str()).bind(run.began_at).bind(run.ended_at)]).await?;
    let Some(usage) = &run.usage else { return Ok(()) };
    let calls = usage.calls.min(MAX_CALLS);
    for statement in [
        "INSERT INTO calls (run, seq, day, person, model, work, input_tokens, output_tokens, cache_read, micros, estimated, created_at)
         SELECT id, 1, $3, person, $4, kind, $5, $6, $7, $8, 0, created_at FROM runs WHERE id = $1",
        "INSERT INTO usage_totals AS t SELECT $3, person, $4, kind, $2, $5, $6, $7, $8, 0 FROM runs WHERE id = $1
         ON CONFLICT (day, person, model, work) DO UPDATE SET calls = t.calls + $2, input_tokens = t.input_tokens + $5,
             output_tokens = t.output_tokens + $6, cache_read = t.cache_read + $7, micros = t.micros + $8",
    ] {
        let add = query(statement).bind(id.as_str()).bind(calls).bind(usage.day.as_str()).bind(usage.model.as_str());
        tx.execute(add.bind(usage.input_tokens).bind(usage.output_tokens).bind(usage.cached_tokens).bind(usage.micros)).await?;
    }
    // Only the sum is known, so the first call has it all.
    for seq in 2..=calls {
        let insert = query(
            "INSERT INTO calls (run, seq, day, person, model, work, input_tokens, output_tokens, cache_read, micros, estimated, created_at)
             SELECT run, $2, day, person, model, work, 0, 0, 0, 0, 0, created_at FROM calls WHERE run = $1 AND seq = 1",
        );
        tx.execute(insert.bind(id.as_str()).bind(seq)).await?;
    }
    Ok(())
}
