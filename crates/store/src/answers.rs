//! What forges have answered, with the ETags.

use crate::sql::{Durability, Row, query};
use crate::{Result, Store};

const KEPT_MS: i64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Debug)]
pub struct KeptAnswer {
    pub etag: String,
    /// The next page's address.
    pub next: Option<String>,
    pub body: String,
}

impl Store {
    pub async fn kept_answer(&self, request: &str) -> Result<Option<KeptAnswer>> {
        let answer =
            |row: &Row| Ok(KeptAnswer { etag: row.get("etag")?, next: row.get("next_page")?, body: row.get("body")? });
        self.db
            .read(query("SELECT * FROM forge_answers WHERE request = $1").bind(request))
            .await?
            .first()
            .map(answer)
            .transpose()
    }

    /// Drops the old ones too.
    pub async fn keep_answer(&self, request: &str, answer: &KeptAnswer) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let upsert = query(
            "INSERT INTO forge_answers (request, etag, next_page, created_at, body) VALUES ($1, $2, $3, (SELECT now_ms FROM clock), $4)
             ON CONFLICT (request) DO UPDATE SET etag = $2, next_page = $3, created_at = (SELECT now_ms FROM clock), body = $4",
        );
        tx.execute(
            upsert.bind(request).bind(answer.etag.as_str()).bind(answer.next.as_deref()).bind(answer.body.as_str()),
        )
        .await?;
        tx.execute(query("DELETE FROM forge_answers WHERE created_at < (SELECT now_ms FROM clock) - $1").bind(KEPT_MS))
            .await?;
        tx.commit().await
    }
}
