//! Strangers who want to talk to banto in a DM, and those whom the operator has let in.

use banto_core::PersonId;
use serde::Serialize;

use crate::sql::{Durability, Row, query};
use crate::{Result, Store};

const CODE_LIFE_MS: i64 = 60 * 60 * 1000;
/// Keeps a crowd of strangers from filling the list, or from having banto write to each of them.
const MAX_WAITING: i64 = 20;

#[derive(Debug, Serialize)]
pub struct Pairing {
    pub person: PersonId,
    pub name: String,
    pub code: String,
    pub approved: bool,
}

impl Store {
    /// True if the code is now theirs. It is not if they are paired or have a code, or if too many others have one.
    pub async fn invite(&self, person: &PersonId, name: &str, code: &str) -> Result<bool> {
        if self.is_paired(person).await? {
            return Ok(false);
        }
        let mut tx = self.db.begin_in_turn(Durability::Written, "pairings").await?;
        let expire =
            query("DELETE FROM pairings WHERE approved_at IS NULL AND created_at < (SELECT now_ms FROM clock) - $1");
        tx.execute(expire.bind(CODE_LIFE_MS)).await?;
        let insert = query(
            "INSERT INTO pairings (person, name, code, created_at)
             SELECT $1, $2, $3, now_ms FROM clock WHERE (SELECT COUNT(*) FROM pairings WHERE approved_at IS NULL) < $4
             ON CONFLICT DO NOTHING",
        );
        let added = tx.execute(insert.bind(person.as_str()).bind(name).bind(code).bind(MAX_WAITING)).await?;
        tx.commit().await?;
        Ok(added == 1)
    }

    pub async fn is_paired(&self, person: &PersonId) -> Result<bool> {
        let select = query("SELECT person FROM pairings WHERE person = $1 AND approved_at IS NOT NULL");
        Ok(!self.db.read(select.bind(person.as_str())).await?.is_empty())
    }

    /// Those who are paired, and those whose code is still good.
    pub async fn pairings(&self) -> Result<Vec<Pairing>> {
        let select = query(
            "SELECT * FROM pairings WHERE approved_at IS NOT NULL OR created_at >= (SELECT now_ms FROM clock) - $1
             ORDER BY created_at",
        );
        self.db.read(select.bind(CODE_LIFE_MS)).await?.iter().map(pairing_from).collect()
    }

    /// `None` if nobody is waiting with that code.
    pub async fn approve_pairing(&self, code: &str) -> Result<Option<Pairing>> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let update = query(
            "UPDATE pairings SET approved_at = (SELECT now_ms FROM clock)
             WHERE code = $1 AND approved_at IS NULL AND created_at >= (SELECT now_ms FROM clock) - $2 RETURNING *",
        );
        let row = tx.optional(update.bind(code).bind(CODE_LIFE_MS)).await?;
        tx.commit().await?;
        row.as_ref().map(pairing_from).transpose()
    }

    /// False if there is no such person.
    pub async fn unpair(&self, person: &PersonId) -> Result<bool> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let removed = tx.execute(query("DELETE FROM pairings WHERE person = $1").bind(person.as_str())).await?;
        tx.commit().await?;
        Ok(removed > 0)
    }
}

fn pairing_from(row: &Row) -> Result<Pairing> {
    Ok(Pairing {
        person: PersonId::new(row.text("person")?),
        name: row.text("name")?,
        code: row.text("code")?,
        approved: row.get::<Option<i64>>("approved_at")?.is_some(),
    })
}
