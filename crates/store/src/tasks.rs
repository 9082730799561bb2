//! Coding tasks. What is in a task's body is not this crate's business.

use banto_core::{NewRun, RunId};
use serde::{Deserialize, Serialize};

use crate::accept::insert_run;
use crate::sql::{Durability, Row, Tx, list, query};
use crate::{Accepted, Result, Store, from_name, name_of};

#[derive(Clone, Debug)]
pub struct TaskRow {
    pub id: RunId,
    pub run: RunId,
    pub subject: String,
    pub pull: Option<String>,
    pub status: String,
    pub step: i64,
    pub created_at: i64,
    pub ended_at: Option<i64>,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wish {
    Pause,
    Stop,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Started {
    New(RunId),
    /// The same event has started one before.
    Repeat,
    /// Another is at work on the same issue or pull request.
    Busy,
}

pub enum TaskFilter<'a> {
    Latest(u32),
    /// The latest that one of these accounts, in lower case, pays for.
    PaidBy(&'a [String], u32),
    OfRun(&'a RunId),
    /// With this subject, or this pull request.
    About(&'a str),
    Followed,
}

impl Store {
    /// Stores the task with its run. The row's ids and times are not read.
    pub async fn start_task(&self, row: &TaskRow, run: &NewRun) -> Result<Started> {
        let mut tx = self.db.begin_in_turn(Durability::Synced, "tasks").await?;
        let Accepted::New(id) = insert_run(&mut tx, run, None, None).await? else { return Ok(Started::Repeat) };
        let open = query("SELECT id FROM tasks WHERE ended_at IS NULL AND (subject = $1 OR pull = $2)");
        if tx.optional(open.bind(row.subject.as_str()).bind(row.pull.as_deref())).await?.is_some() {
            return Ok(Started::Busy);
        }
        let supersede = query("UPDATE tasks SET is_followed = 0 WHERE subject = $1 OR pull = $2");
        tx.execute(supersede.bind(row.subject.as_str()).bind(row.pull.as_deref())).await?;
        let insert = query(
            "INSERT INTO tasks (id, run, subject, pull, status, step, is_followed, created_at, body)
             VALUES ($1, $1, $2, $3, $4, 0, 1, (SELECT now_ms FROM clock), $5)",
        );
        let insert = insert.bind(id.as_str()).bind(row.subject.as_str()).bind(row.pull.as_deref());
        tx.execute(insert.bind(row.status.as_str()).bind(row.body.as_str())).await?;
        tx.commit().await.map(|()| Started::New(id))
    }

    /// Queues the runs with it. False, and nothing is written, if the task is no longer at the row's step.
    pub async fn save_task(&self, row: &TaskRow, runs: &[NewRun]) -> Result<bool> {
        let mut tx = self.db.begin(Durability::Written).await?;
        if !update(&mut tx, row).await? {
            return Ok(false);
        }
        for run in runs {
            insert_run(&mut tx, run, None, None).await?;
        }
        tx.commit().await.map(|()| true)
    }

    /// Saves a task whose run has ended, and gives it another.
    pub async fn revive_task(&self, row: &TaskRow, run: &NewRun) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let Accepted::New(run) = insert_run(&mut tx, run, Some(&row.run), None).await? else { return Ok(()) };
        if update(&mut tx, &TaskRow { run, ..row.clone() }).await? { tx.commit().await } else { Ok(()) }
    }

    /// Newest first.
    pub async fn tasks(&self, filter: TaskFilter<'_>) -> Result<Vec<TaskRow>> {
        let select = match filter {
            TaskFilter::Latest(limit) => query("SELECT * FROM tasks ORDER BY id DESC LIMIT $1").bind(i64::from(limit)),
            TaskFilter::PaidBy(accounts, limit) => query(
                "SELECT * FROM tasks t WHERE REPLACE($1, '<' || (SELECT LOWER(person) FROM runs WHERE id = t.id) || '>', '') <> $1
                 ORDER BY id DESC LIMIT $2",
            )
            .bind(list(accounts.iter().map(String::as_str)))
            .bind(i64::from(limit)),
            TaskFilter::OfRun(run) => query("SELECT * FROM tasks WHERE run = $1 OR id = $1").bind(run.as_str()),
            TaskFilter::About(item) => {
                query("SELECT * FROM tasks WHERE subject = $1 OR pull = $1 ORDER BY id DESC").bind(item)
            }
            TaskFilter::Followed => query("SELECT * FROM tasks WHERE is_followed = 1 ORDER BY id DESC"),
        };
        self.db.read(select).await?.iter().map(task_from).collect()
    }

    /// What has been asked of the task, and how often it has been nudged.
    pub async fn task_signals(&self, task: &RunId) -> Result<(Option<Wish>, i64)> {
        let rows = self.db.read(query("SELECT wish, nudges FROM tasks WHERE id = $1").bind(task.as_str())).await?;
        let Some(row) = rows.first() else { return Ok((None, 0)) };
        Ok((row.get::<Option<String>>("wish")?.map(from_name).transpose()?, row.get("nudges")?))
    }

    /// `None` takes a pause back. Nothing takes a stop back.
    pub async fn wish_task(&self, task: &RunId, wish: Option<Wish>) -> Result<()> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let update = query("UPDATE tasks SET wish = $2 WHERE id = $1 AND COALESCE(wish, '') <> 'stop'");
        tx.execute(update.bind(task.as_str()).bind(wish.as_ref().map(name_of).transpose()?)).await?;
        nudge(&mut tx, task).await?;
        tx.commit().await
    }

    /// Has the task look at the forge, and wakes its run for that.
    pub async fn nudge_task(&self, task: &RunId) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        nudge(&mut tx, task).await?;
        tx.commit().await
    }

    pub async fn unfollow_task(&self, task: &RunId) -> Result<()> {
        self.db
            .write(Durability::Written, query("UPDATE tasks SET is_followed = 0 WHERE id = $1").bind(task.as_str()))
            .await
            .map(drop)
    }
}

async fn update(tx: &mut Tx, row: &TaskRow) -> Result<bool> {
    let update = query(
        "UPDATE tasks SET run = $3, pull = $4, status = $5, ended_at = $6, body = $7, step = step + 1 WHERE id = $1 AND step = $2",
    );
    let update = update.bind(row.id.as_str()).bind(row.step).bind(row.run.as_str()).bind(row.pull.as_deref());
    Ok(tx.execute(update.bind(row.status.as_str()).bind(row.ended_at).bind(row.body.as_str())).await? == 1)
}

async fn nudge(tx: &mut Tx, task: &RunId) -> Result<()> {
    for statement in [
        "UPDATE tasks SET nudges = nudges + 1 WHERE id = $1",
        "UPDATE runs SET wake_at = 0, woken = 1, status = CASE status WHEN 'running' THEN 'running' ELSE 'queued' END
         WHERE id = (SELECT run FROM tasks WHERE id = $1) AND finished_at IS NULL",
    ] {
        tx.execute(query(statement).bind(task.as_str())).await?;
    }
    Ok(())
}

fn task_from(row: &Row) -> Result<TaskRow> {
    Ok(TaskRow {
        id: RunId::new(row.text("id")?),
        run: RunId::new(row.text("run")?),
        subject: row.get("subject")?,
        pull: row.get("pull")?,
        status: row.get("status")?,
        step: row.get("step")?,
        created_at: row.get("created_at")?,
        ended_at: row.get("ended_at")?,
        body: row.get("body")?,
    })
}
