//! Accounts, and which of them are one person's.

use banto_core::PersonId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::sql::{Durability, Row, query};
use crate::{Reader, Result, Store};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Identity {
    pub id: PersonId,
    /// As its platform shows it.
    pub name: String,
    pub primary: PersonId,
    /// Why it was linked.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum LinkFault {
    #[error("an account cannot be linked to itself")]
    SelfLink,
    #[error("the alias is linked already; unlink it first")]
    AlreadyLinked,
    #[error("the primary is itself an alias; link to its primary")]
    ChainDetected,
    #[error("the alias has aliases of its own; make it the primary, or unlink them")]
    CannotDemotePrimary,
    #[error("that account is not an alias")]
    NotLinked,
    #[error("no account with that id has spoken to banto")]
    NotFound,
}

impl Store {
    /// Notes that an account has spoken. An empty name leaves the known one.
    pub async fn introduce(&self, id: &PersonId, name: &str) -> Result<()> {
        let upsert = query(
            "INSERT INTO people (id, name, primary_id, seen_at) VALUES ($1, $2, $1, (SELECT now_ms FROM clock))
             ON CONFLICT (id) DO UPDATE SET name = COALESCE(NULLIF($2, ''), people.name), seen_at = (SELECT now_ms FROM clock)",
        );
        self.db.write(Durability::Written, upsert.bind(id.as_str()).bind(name)).await.map(drop)
    }

    /// The account and those linked with it, the primary first.
    pub async fn accounts(&self, id: &PersonId) -> Result<Vec<PersonId>> {
        let select = query(
            "SELECT id FROM people WHERE primary_id = (SELECT primary_id FROM people WHERE id = $1) ORDER BY id <> primary_id, id",
        );
        let rows = self.db.read(select.bind(id.as_str())).await?;
        if rows.is_empty() {
            Ok(vec![id.clone()])
        } else {
            rows.iter().map(|row| row.text("id").map(PersonId::new)).collect()
        }
    }

    /// By its id, with or without the platform's name before it.
    pub async fn identity(&self, id: &str) -> Result<Option<Identity>> {
        let select = query(
            "SELECT * FROM people WHERE id IN ($1, 'discord:' || $1, 'slack:' || $1) ORDER BY LENGTH(id) LIMIT 1",
        );
        self.db.read(select.bind(id)).await?.first().map(identity_from).transpose()
    }

    /// The reader's own accounts, and those that have spoken where the reader can see. The most recently seen come first.
    pub async fn people(&self, reader: &Reader, limit: u32) -> Result<Vec<Identity>> {
        let select = reader.select(
            "SELECT * FROM people p WHERE $1 = 1 OR REPLACE($3, '<' || p.id || '>', '') <> $3 OR EXISTS (
                 SELECT 1 FROM speakers s WHERE s.person = p.id AND REPLACE($2, '<' || s.audience || '>', '') <> $2)
             ORDER BY seen_at DESC, id LIMIT $4",
        );
        self.db.scan(select.bind(i64::from(limit))).await?.iter().map(identity_from).collect()
    }

    /// Returns what stands in the way, if anything. Nothing is merged, so unlinking parts the two again.
    pub async fn link(&self, alias: &PersonId, primary: &PersonId, note: Option<&str>) -> Result<Option<LinkFault>> {
        let mut tx = self.db.begin_in_turn(Durability::Synced, "links").await?;
        let select = query("SELECT * FROM people WHERE id IN ($1, $2) OR primary_id = $1");
        let all = tx.all(select.bind(alias.as_str()).bind(primary.as_str())).await?;
        let all = all.iter().map(identity_from).collect::<Result<Vec<_>>>()?;
        let primary_of = |id: &PersonId| all.iter().find(|each| each.id == *id).map(|each| &each.primary);
        let fault = match (primary_of(alias), primary_of(primary)) {
            (None, _) | (_, None) => LinkFault::NotFound,
            _ if alias == primary => LinkFault::SelfLink,
            (Some(own), _) if own != alias => LinkFault::AlreadyLinked,
            (_, Some(own)) if own != primary => LinkFault::ChainDetected,
            _ if all.len() > 2 => LinkFault::CannotDemotePrimary,
            _ => {
                let update = query("UPDATE people SET primary_id = $2, note = $3 WHERE id = $1");
                tx.execute(update.bind(alias.as_str()).bind(primary.as_str()).bind(note)).await?;
                return tx.commit().await.map(|()| None);
            }
        };
        Ok(Some(fault))
    }

    pub async fn unlink(&self, alias: &PersonId) -> Result<Option<LinkFault>> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let update = query("UPDATE people SET primary_id = id, note = NULL WHERE id = $1 AND primary_id <> id");
        let changed = tx.execute(update.bind(alias.as_str())).await?;
        tx.commit().await.map(|()| (changed == 0).then_some(LinkFault::NotLinked))
    }
}

fn identity_from(row: &Row) -> Result<Identity> {
    let (id, primary) = (PersonId::new(row.text("id")?), PersonId::new(row.text("primary_id")?));
    Ok(Identity { id, name: row.text("name")?, primary, note: row.get("note")? })
}
