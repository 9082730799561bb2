//! A task's unpushed work, for whichever worker has the task next. What is in it is not this crate's business.

use crate::sql::{Durability, query};
use crate::{Result, Store, StoreError};

pub struct KeptWork {
    pub note: String,
    pub bundle: Vec<u8>,
}

impl Store {
    /// Makes `holder` the only one who can write the subject's work, and returns the note of what is kept.
    pub async fn take_up_work(&self, subject: &str, holder: &str) -> Result<Option<String>> {
        let mut tx = self.db.begin(Durability::Written).await?;
        let upsert = query(
            "INSERT INTO checkouts (subject, holder) VALUES ($1, $2) ON CONFLICT (subject) DO UPDATE SET holder = $2 RETURNING note",
        );
        let note = tx.one(upsert.bind(subject).bind(holder)).await?.get("note")?;
        tx.commit().await.map(|()| note)
    }

    pub async fn kept_bundle(&self, subject: &str) -> Result<Vec<u8>> {
        let select = query("SELECT bundle FROM checkouts WHERE subject = $1 AND bundle IS NOT NULL").bind(subject);
        self.db.read(select).await?.first().map_or(Ok(Vec::new()), |row| row.get("bundle"))
    }

    /// With `None`, there is nothing to keep any more.
    pub async fn keep_work(&self, subject: &str, holder: &str, work: Option<&KeptWork>) -> Result<()> {
        let (note, bundle) = work.map(|work| (work.note.clone(), work.bundle.clone())).unzip();
        let update = query("UPDATE checkouts SET note = $3, bundle = $4 WHERE subject = $1 AND holder = $2");
        match self.db.write(Durability::Synced, update.bind(subject).bind(holder).bind(note).bind(bundle)).await? {
            0 => Err(StoreError::LeaseLost),
            _ => Ok(()),
        }
    }
}
