//! Small values that outlive a restart.

use crate::sql::{Durability, query};
use crate::{Result, Store};

impl Store {
    pub async fn state(&self, name: &str) -> Result<Option<String>> {
        let rows = self.db.read(query("SELECT value FROM state WHERE name = $1").bind(name)).await?;
        rows.first().map(|row| row.text("value")).transpose()
    }

    pub async fn set_state(&self, name: &str, value: &str) -> Result<()> {
        let upsert =
            query("INSERT INTO state (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2");
        self.db.write(Durability::Written, upsert.bind(name).bind(value)).await.map(drop)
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
}
