//! Small values that outlive a restart, and the places that banto follows.

use banto_core::Place;

use crate::sql::{Durability, query};
use crate::{Result, Store};

impl Store {
    pub async fn state(&self, name: &str) -> Result<Option<String>> {
        let rows = self.db.read(query("SELECT value FROM state WHERE name = $1").bind(name)).await?;
        rows.first().map(|row| row.text("value")).transpose()
    }

    pub async fn set_state(&self, name: &str, value: &str) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let upsert =
            query("INSERT INTO state (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2");
        tx.execute(upsert.bind(name).bind(value)).await?;
        tx.commit().await
    }

    /// Stores the value unless there is one, and returns the one that stands.
    pub async fn state_or(&self, name: &str, value: &str) -> Result<String> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let upsert = query(
            "INSERT INTO state (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = state.value RETURNING value",
        );
        let value = tx.one(upsert.bind(name).bind(value)).await?.text("value")?;
        tx.commit().await.map(|()| value)
    }

    /// Of two who take it at once, one gets it.
    pub async fn take_state(&self, name: &str) -> Result<Option<String>> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let row = tx.optional(query("DELETE FROM state WHERE name = $1 RETURNING value").bind(name)).await?;
        tx.commit().await?;
        row.map(|row| row.text("value")).transpose()
    }

    pub async fn clear_state(&self, name: &str) -> Result<()> {
        self.take_state(name).await.map(drop)
    }

    /// What follows `prefix` in the names that begin with it.
    pub async fn state_names(&self, prefix: &str) -> Result<Vec<String>> {
        let select = query("SELECT SUBSTR(name, LENGTH($1) + 1) AS rest FROM state WHERE name LIKE $1 || '%'");
        self.db.read(select.bind(prefix)).await?.iter().map(|row| row.text("rest")).collect()
    }

    pub async fn was_judged(&self, message: &str) -> Result<bool> {
        Ok(!self.db.read(query("SELECT message FROM judged WHERE message = $1").bind(message)).await?.is_empty())
    }

    pub async fn note_judged(&self, message: &str) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let insert = query(
            "INSERT INTO judged (message, created_at) VALUES ($1, (SELECT now_ms FROM clock)) ON CONFLICT DO NOTHING",
        );
        tx.execute(insert.bind(message)).await?;
        tx.commit().await
    }

    pub async fn drop_judged(&self, surface: &str, before: i64) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let delete = query("DELETE FROM judged WHERE message LIKE $1 AND created_at < $2");
        tx.execute(delete.bind(format!("{surface}:%")).bind(before)).await?;
        tx.commit().await
    }

    /// Notes a message for banto that was sent in a DM or thread at the Unix millisecond `sent_at`.
    pub async fn follow(&self, place: &Place, sent_at: i64) -> Result<()> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let upsert = query(
            "INSERT INTO followed (place, joined_at, heard_at) VALUES ($1, $2, $2)
             ON CONFLICT (place) DO UPDATE SET
                 joined_at = CASE WHEN $2 < followed.joined_at THEN $2 ELSE followed.joined_at END,
                 heard_at = CASE WHEN $2 > followed.heard_at THEN $2 ELSE followed.heard_at END",
        );
        tx.execute(upsert.bind(place.as_str()).bind(sent_at)).await?;
        tx.commit().await
    }

    /// Whether banto had joined the place by that Unix millisecond.
    pub async fn followed_at(&self, place: &Place, time: i64) -> Result<bool> {
        let select = query("SELECT place FROM followed WHERE place = $1 AND joined_at <= $2");
        Ok(!self.db.read(select.bind(place.as_str()).bind(time)).await?.is_empty())
    }

    /// A surface's followed places, the most recently used first.
    pub async fn followed(&self, surface: &str, limit: u32) -> Result<Vec<Place>> {
        let select = query("SELECT place FROM followed WHERE place LIKE $1 ORDER BY heard_at DESC LIMIT $2");
        let rows = self.db.scan(select.bind(format!("{surface}:%")).bind(i64::from(limit))).await?;
        rows.iter().map(|row| row.text("place").map(Place::new)).collect()
    }
}
