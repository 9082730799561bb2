//! What a chat platform has already dealt with: the messages that it has judged, and the places that it follows.

use banto_core::Place;

use crate::sql::{Durability, query};
use crate::{Result, Store};

impl Store {
    pub async fn was_judged(&self, message: &str) -> Result<bool> {
        Ok(!self.db.read(query("SELECT message FROM judged WHERE message = $1").bind(message)).await?.is_empty())
    }

    pub async fn note_judged(&self, message: &str) -> Result<()> {
        let insert = query(
            "INSERT INTO judged (message, created_at) VALUES ($1, (SELECT now_ms FROM clock)) ON CONFLICT DO NOTHING",
        );
        self.db.write(Durability::Written, insert.bind(message)).await.map(drop)
    }

    pub async fn drop_judged(&self, surface: &str, before: i64) -> Result<()> {
        let delete = query("DELETE FROM judged WHERE message LIKE $1 AND created_at < $2");
        self.db.write(Durability::Written, delete.bind(format!("{surface}:%")).bind(before)).await.map(drop)
    }

    /// Notes a message for banto that was sent in a DM or thread at the Unix millisecond `sent_at`.
    pub async fn follow(&self, place: &Place, sent_at: i64) -> Result<()> {
        let upsert = query(
            "INSERT INTO followed (place, joined_at, heard_at) VALUES ($1, $2, $2)
             ON CONFLICT (place) DO UPDATE SET
                 joined_at = CASE WHEN $2 < followed.joined_at THEN $2 ELSE followed.joined_at END,
                 heard_at = CASE WHEN $2 > followed.heard_at THEN $2 ELSE followed.heard_at END",
        );
        self.db.write(Durability::Written, upsert.bind(place.as_str()).bind(sent_at)).await.map(drop)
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
