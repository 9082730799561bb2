//! OAuth 2 tokens that rotate, and which process may refresh them.

use std::time::Duration;

use banto_core::{Secret, crypto};

use crate::sql::{Durability, Row, query};
use crate::{Result, Store, StoreError};

pub struct Tokens {
    pub access: String,
    pub refresh: String,
}

/// The tokens that descend from one pair in the settings.
pub struct TokenLine {
    pub origin: String,
    /// Its refresh token is the key that the line is sealed with, since every worker has that and the database has not.
    pub first: Tokens,
}

pub enum Refresh {
    /// Another has done it, and this is the new access token.
    Done(String),
    Busy,
    /// Use this refresh token, and then call [`Store::end_refresh`].
    Yours(String),
}

impl Store {
    pub async fn access_token(&self, line: &TokenLine) -> Result<String> {
        let select = query("SELECT * FROM oauth_tokens WHERE origin = $1").bind(line.origin.as_str());
        self.db.read(select).await?.pop().map_or(Ok(line.first.access.clone()), |row| Ok(line.open(&row)?.access))
    }

    /// Gives the caller a `turn` to replace the access token that was `refused`.
    pub async fn begin_refresh(&self, line: &TokenLine, refused: &str, turn: Duration) -> Result<Refresh> {
        let (origin, first) = (line.origin.as_str(), line.seal(&line.first)?);
        let mut tx = self.db.begin(Durability::Synced).await?;
        let upsert = query(
            "INSERT INTO oauth_tokens AS t VALUES ($1, $2, $3, 0) ON CONFLICT (origin) DO UPDATE SET busy_until = t.busy_until
             RETURNING access_token, refresh_token, busy_until - (SELECT now_ms FROM clock) AS time_left",
        );
        let row = tx.one(upsert.bind(origin).bind(first.access).bind(first.refresh)).await?;
        let Tokens { access, refresh } = line.open(&row)?;
        if access != refused {
            return Ok(Refresh::Done(access));
        } else if row.get::<i64>("time_left")? > 0 {
            return Ok(Refresh::Busy);
        }
        let take = query("UPDATE oauth_tokens SET busy_until = (SELECT now_ms FROM clock) + $2 WHERE origin = $1");
        tx.execute(take.bind(origin).bind(turn.as_millis() as i64)).await?;
        tx.commit().await.map(|()| Refresh::Yours(refresh))
    }

    /// With none, the old ones stay.
    pub async fn end_refresh(&self, line: &TokenLine, fresh: Option<&Tokens>) -> Result<()> {
        let update = query(
            "UPDATE oauth_tokens SET access_token = COALESCE($2, access_token), refresh_token = COALESCE($3, refresh_token),
                 busy_until = 0
             WHERE origin = $1",
        );
        let fresh = fresh.map(|fresh| line.seal(fresh)).transpose()?;
        let (access, refresh) = fresh.map(|fresh| (fresh.access, fresh.refresh)).unzip();
        self.db.write(Durability::Synced, update.bind(line.origin.as_str()).bind(access).bind(refresh)).await.map(drop)
    }
}

impl TokenLine {
    fn seal(&self, tokens: &Tokens) -> Result<Tokens> {
        let seal = |token: &str| {
            crypto::seal(&Secret::new(&self.first.refresh), &self.origin, &Secret::new(token))
                .ok_or_else(|| StoreError::Unavailable("the system gave no random numbers".into()))
        };
        Ok(Tokens { access: seal(&tokens.access)?, refresh: seal(&tokens.refresh)? })
    }

    /// A token that was stored unsealed is taken as it is, and the next refresh seals its successor.
    fn open(&self, row: &Row) -> Result<Tokens> {
        let open = |stored: String| {
            let opened = crypto::open(&Secret::new(&self.first.refresh), &self.origin, &stored);
            opened.map_or(stored, |token| token.expose().into())
        };
        Ok(Tokens { access: open(row.text("access_token")?), refresh: open(row.text("refresh_token")?) })
    }
}
