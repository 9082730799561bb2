//! What proves who someone is, and the attempts to get such a proof. No secret is stored, only its hash.

use std::time::Duration;

use banto_core::PersonId;
use serde::{Deserialize, Serialize};

use crate::sql::{Durability, Row, query};
use crate::{Result, Store, from_name, name_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialKind {
    Session,
    Token,
    /// Sets a password, once.
    Link,
}

#[derive(Clone, Debug)]
pub struct Credential {
    pub id: String,
    pub kind: CredentialKind,
    pub person: PersonId,
    pub label: String,
    /// Unix milliseconds.
    pub created_at: i64,
}

/// How many attempts may fail within the `window`.
#[derive(Clone, Copy, Debug)]
pub struct AttemptLimits {
    pub window: Duration,
    pub for_name_at_address: i64,
    pub for_name_or_address: i64,
}

impl Store {
    /// Its `created_at` is not read. Of the person's others of its kind, only the newest `kept` stay.
    pub async fn add_credential(&self, hash: &str, new: &Credential, life: Option<Duration>, kept: i64) -> Result<()> {
        let (person, kind) = (new.person.as_str(), name_of(&new.kind)?);
        // Only a token is copied to somewhere that cannot simply ask for another.
        let durability = if new.kind == CredentialKind::Token { Durability::Synced } else { Durability::Written };
        let mut tx = self.db.begin(durability).await?;
        let prune = query(
            "DELETE FROM credentials WHERE person = $1 AND kind = $2 AND id NOT IN (
                 SELECT id FROM credentials WHERE person = $1 AND kind = $2 ORDER BY id DESC LIMIT $3)",
        );
        tx.execute(prune.bind(person).bind(kind.as_str()).bind(kept)).await?;
        let insert = query(
            "INSERT INTO credentials (hash, id, kind, person, label, created_at, expires_at)
             VALUES ($1, $2, $3, $4, $5, (SELECT now_ms FROM clock), (SELECT now_ms FROM clock) + $6)",
        );
        let insert = insert.bind(hash).bind(new.id.as_str()).bind(kind).bind(person).bind(new.label.as_str());
        tx.execute(insert.bind(life.map(|life| life.as_millis() as i64))).await?;
        tx.commit().await
    }

    /// `None` once it has expired.
    pub async fn credential(&self, hash: &str, kind: CredentialKind) -> Result<Option<Credential>> {
        let select = query(
            "SELECT * FROM credentials
             WHERE hash = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > (SELECT now_ms FROM clock))",
        );
        self.db.read(select.bind(hash).bind(name_of(&kind)?)).await?.first().map(credential_from).transpose()
    }

    /// Oldest first.
    pub async fn credentials(&self, person: &PersonId, kind: CredentialKind) -> Result<Vec<Credential>> {
        let select = query("SELECT * FROM credentials WHERE person = $1 AND kind = $2 ORDER BY id");
        self.db.read(select.bind(person.as_str()).bind(name_of(&kind)?)).await?.iter().map(credential_from).collect()
    }

    /// False if it was gone already.
    pub async fn remove_credential(&self, person: &PersonId, id: &str) -> Result<bool> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let delete = query("DELETE FROM credentials WHERE person = $1 AND id = $2");
        let removed = tx.execute(delete.bind(person.as_str()).bind(id)).await?;
        tx.commit().await.map(|()| removed > 0)
    }

    /// All of a person's, but for the one with the id `except`.
    pub async fn remove_credentials(&self, person: &PersonId, except: Option<&str>) -> Result<()> {
        let delete = query("DELETE FROM credentials WHERE person = $1 AND id <> $2");
        self.db.write(Durability::Synced, delete.bind(person.as_str()).bind(except.unwrap_or_default())).await.map(drop)
    }

    /// Counts an attempt before it is checked, so that many at once gain nothing. False if there have been too many.
    pub async fn begin_attempt(&self, name: &str, address: &str, limits: AttemptLimits) -> Result<bool> {
        let mut tx = self.db.begin_in_turn(Durability::Written, "attempts").await?;
        let expire = query("DELETE FROM attempts WHERE created_at < (SELECT now_ms FROM clock) - $1");
        tx.execute(expire.bind(limits.window.as_millis() as i64)).await?;
        let insert = query(
            "INSERT INTO attempts (name, address, created_at) SELECT $1, $2, now_ms FROM clock
             WHERE (SELECT COUNT(*) FROM attempts WHERE name = $1 AND address = $2) < $3
               AND (SELECT COUNT(*) FROM attempts WHERE name = $1) < $4
               AND (SELECT COUNT(*) FROM attempts WHERE address = $2) < $4",
        );
        let insert = insert.bind(name).bind(address).bind(limits.for_name_at_address).bind(limits.for_name_or_address);
        let counted = tx.execute(insert).await?;
        tx.commit().await.map(|()| counted > 0)
    }

    /// With no address, those from everywhere.
    pub async fn forget_attempts(&self, name: &str, address: Option<&str>) -> Result<()> {
        let delete = query("DELETE FROM attempts WHERE name = $1 AND COALESCE($2, address) = address");
        self.db.write(Durability::Written, delete.bind(name).bind(address)).await.map(drop)
    }
}

fn credential_from(row: &Row) -> Result<Credential> {
    Ok(Credential {
        id: row.text("id")?,
        kind: from_name(row.text("kind")?)?,
        person: PersonId::new(row.text("person")?),
        label: row.text("label")?,
        created_at: row.get("created_at")?,
    })
}
