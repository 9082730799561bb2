//! OAuth 2 tokens that rotate, and which process may refresh them.

use std::time::Duration;

use crate::sql::{Durability, query};
use crate::{Result, Store};

pub struct Tokens {
    pub access: String,
    pub refresh: String,
}

pub enum Refresh {
    /// Another has done it, and this is the new access token.
    Done(String),
    Busy,
    /// Use this refresh token, and then call [`Store::end_refresh`].
    Yours(String),
}

impl Store {
    pub async fn tokens(&self, origin: &str) -> Result<Option<Tokens>> {
        let row = self.db.read(query("SELECT * FROM oauth_tokens WHERE origin = $1").bind(origin)).await?.pop();
        row.map(|row| Ok(Tokens { access: row.text("access_token")?, refresh: row.text("refresh_token")? })).transpose()
    }

    /// Gives the caller a `turn` to replace the access token that was `refused`. The line begins with `first`.
    pub async fn begin_refresh(&self, origin: &str, first: &Tokens, refused: &str, turn: Duration) -> Result<Refresh> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let upsert = query(
            "INSERT INTO oauth_tokens AS t VALUES ($1, $2, $3, 0) ON CONFLICT (origin) DO UPDATE SET busy_until = t.busy_until
             RETURNING access_token, refresh_token, busy_until - (SELECT now_ms FROM clock) AS time_left",
        );
        let row = tx.one(upsert.bind(origin).bind(first.access.as_str()).bind(first.refresh.as_str())).await?;
        if row.text("access_token")? != refused {
            return Ok(Refresh::Done(row.text("access_token")?));
        } else if row.get::<i64>("time_left")? > 0 {
            return Ok(Refresh::Busy);
        }
        let take = query("UPDATE oauth_tokens SET busy_until = (SELECT now_ms FROM clock) + $2 WHERE origin = $1");
        tx.execute(take.bind(origin).bind(turn.as_millis() as i64)).await?;
        tx.commit().await?;
        row.text("refresh_token").map(Refresh::Yours)
    }

    /// With none, the old ones stay.
    pub async fn end_refresh(&self, origin: &str, fresh: Option<&Tokens>) -> Result<()> {
        let update = query(
            "UPDATE oauth_tokens SET access_token = COALESCE($2, access_token), refresh_token = COALESCE($3, refresh_token),
                 busy_until = 0
             WHERE origin = $1",
        );
        let (access, refresh) = fresh.map(|fresh| (fresh.access.as_str(), fresh.refresh.as_str())).unzip();
        self.db.write(Durability::Synced, update.bind(origin).bind(access).bind(refresh)).await.map(drop)
    }
}
