//! The record of posts, likes and reposts, which keeps each to once for its target and to the day's cap.

use banto_core::NewRun;
use serde::{Deserialize, Serialize};

use crate::accept::insert_run;
use crate::sql::{Durability, Query, Row, list, query};
use crate::{Result, Store, from_name, name_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    /// One that is no reply. It may quote another.
    Post,
    Reply,
    Like,
    Repost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// For an admin's approval.
    Held,
    /// It has certainly not been done yet.
    Ready,
    /// It may have been.
    Sending,
    Done,
    /// It will not be sent, and its target is not tried again.
    Dropped,
}

pub struct NewDeed<'a> {
    pub id: &'a str,
    pub provider: &'a str,
    pub deed: Deed,
    pub target: Option<&'a str>,
    pub quoted: Option<&'a str>,
    pub text: &'a str,
    pub action: &'a str,
    pub stage: Stage,
    pub day: &'a str,
}

/// Times are Unix milliseconds.
#[derive(Clone, Debug)]
pub struct DeedRow {
    pub id: String,
    pub deed: Deed,
    pub target: Option<String>,
    pub quoted: Option<String>,
    pub text: String,
    /// `None` once it is done or dropped.
    pub action: Option<String>,
    pub stage: Stage,
    pub has_run: bool,
    pub token: String,
    pub created_at: i64,
    pub sent_at: Option<i64>,
    /// The id of the post that it made, if that is known.
    pub post: Option<String>,
    pub url: Option<String>,
}

#[derive(Debug)]
pub enum Entered {
    /// Just now, or by an earlier attempt with the same id.
    Yes(Box<DeedRow>),
    TargetTaken,
    QuoteTaken,
    OverCap,
}

impl Store {
    /// `cap` is how many of some deeds the day may have. Unless it `is_real`, nothing is stored.
    pub async fn enter_deed(&self, new: &NewDeed<'_>, cap: (&[Deed], Option<u64>), is_real: bool) -> Result<Entered> {
        let mut tx = self.db.begin_in_turn(Durability::Synced, "deeds").await?;
        if let Some(row) = tx.optional(by_id(new.id)).await? {
            return Ok(Entered::Yes(Box::new(deed_from(&row)?)));
        }
        let same_target = query("SELECT id FROM deeds WHERE provider = $1 AND target = $2 AND kind = $3");
        let same_quote = query("SELECT id FROM deeds WHERE provider = $1 AND quoted = $2");
        if tx.optional(same_target.bind(new.provider).bind(new.target).bind(name_of(&new.deed)?)).await?.is_some() {
            return Ok(Entered::TargetTaken);
        } else if tx.optional(same_quote.bind(new.provider).bind(new.quoted)).await?.is_some() {
            return Ok(Entered::QuoteTaken);
        }
        let used: i64 = tx.one(count_of(new.provider, new.day, cap.0)?).await?.get("count")?;
        if cap.1.is_some_and(|most| used as u64 >= most) {
            return Ok(Entered::OverCap);
        }
        let insert = query(
            "INSERT INTO deeds (id, provider, kind, target, quoted, body, stage, has_run, token, day, created_at, action)
             VALUES ($1, $2, $3, $4, $5, $6, $7, 0, $8, $9, (SELECT now_ms FROM clock), $10) RETURNING *",
        );
        let insert = insert.bind(new.id).bind(new.provider).bind(name_of(&new.deed)?).bind(new.target).bind(new.quoted);
        let insert = insert.bind(new.text).bind(name_of(&new.stage)?).bind(banto_core::unique_id()).bind(new.day);
        let row = deed_from(&tx.one(insert.bind(new.action)).await?)?;
        if is_real {
            tx.commit().await?;
        }
        Ok(Entered::Yes(Box::new(row)))
    }

    pub async fn deed(&self, id: &str) -> Result<Option<DeedRow>> {
        self.db.read(by_id(id)).await?.first().map(deed_from).transpose()
    }

    /// Those from the day `since` on, newest first.
    pub async fn deeds(&self, provider: &str, since: &str) -> Result<Vec<DeedRow>> {
        let select =
            query("SELECT * FROM deeds WHERE provider = $1 AND day >= $2 ORDER BY created_at DESC, token DESC");
        self.db.scan(select.bind(provider).bind(since)).await?.iter().map(deed_from).collect()
    }

    /// Those that are neither done nor dropped, and that no run has taken over.
    pub async fn open_deeds(&self, provider: &str) -> Result<Vec<DeedRow>> {
        let select = query("SELECT * FROM deeds WHERE provider = $1 AND action IS NOT NULL AND has_run = 0");
        self.db.scan(select.bind(provider)).await?.iter().map(deed_from).collect()
    }

    pub async fn count_deeds(&self, provider: &str, day: &str, deeds: &[Deed]) -> Result<u64> {
        let rows = self.db.read(count_of(provider, day, deeds)?).await?;
        rows.first().map_or(Ok(0), |row| row.get::<i64>("count")).map(|count| count as u64)
    }

    /// `made` is the id and the address of a post. False if it was done already, or is gone.
    pub async fn move_deed(&self, id: &str, stage: Stage, made: Option<(&str, &str)>) -> Result<bool> {
        let update = query(
            "UPDATE deeds SET stage = $2, post = $3, url = $4, action = CASE WHEN $2 NOT IN ('done', 'dropped') THEN action END,
                 sent_at = CASE WHEN $2 <> 'ready' THEN COALESCE(sent_at, (SELECT now_ms FROM clock)) END
             WHERE id = $1 AND stage <> 'done'",
        );
        let (post, url) = made.unzip();
        self.db
            .write(Durability::Synced, update.bind(id).bind(name_of(&stage)?).bind(post).bind(url))
            .await
            .map(|changed| changed > 0)
    }

    /// For one that was certainly not done, so that its target is free again.
    pub async fn forget_deed(&self, id: &str) -> Result<()> {
        self.db
            .write(Durability::Written, query("DELETE FROM deeds WHERE id = $1 AND stage <> 'done'").bind(id))
            .await
            .map(drop)
    }

    /// Queues the run that takes it over, unless one has.
    pub async fn hand_deed_over(&self, id: &str, run: &NewRun) -> Result<()> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        if tx.execute(query("UPDATE deeds SET has_run = 1 WHERE id = $1 AND has_run = 0").bind(id)).await? > 0 {
            insert_run(&mut tx, run, None, None).await?;
        }
        tx.commit().await
    }
}

fn by_id(id: &str) -> Query {
    query("SELECT * FROM deeds WHERE id = $1").bind(id)
}

fn count_of(provider: &str, day: &str, deeds: &[Deed]) -> Result<Query> {
    let names = deeds.iter().map(name_of).collect::<Result<Vec<_>>>()?;
    let select = query(
        "SELECT COUNT(*) AS count FROM deeds
         WHERE provider = $1 AND day = $2 AND stage <> 'dropped' AND REPLACE($3, '<' || kind || '>', '') <> $3",
    );
    Ok(select.bind(provider).bind(day).bind(list(names.iter().map(String::as_str))))
}

fn deed_from(row: &Row) -> Result<DeedRow> {
    Ok(DeedRow {
        id: row.get("id")?,
        deed: from_name(row.get("kind")?)?,
        target: row.get("target")?,
        quoted: row.get("quoted")?,
        text: row.get("body")?,
        action: row.get("action")?,
        stage: from_name(row.get("stage")?)?,
        has_run: row.get("has_run")?,
        token: row.get("token")?,
        created_at: row.get("created_at")?,
        sent_at: row.get("sent_at")?,
        post: row.get("post")?,
        url: row.get("url")?,
    })
}
