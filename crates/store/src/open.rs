//! Opens the SQLite file, brings its schema up to date, and checks it.

use std::path::Path;

use crate::sql::{Database, Durability, query};
use crate::{Result, Store, StoreError};

/// In order, numbered from 1. A released migration is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_runs.sql"),
    include_str!("../migrations/0002_memory.sql"),
    include_str!("../migrations/0003_jobs.sql"),
    include_str!("../migrations/0004_engines.sql"),
    include_str!("../migrations/0005_tasks.sql"),
    include_str!("../migrations/0006_users.sql"),
];
const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;
/// The next process reads the whole log when it opens the file, so it must stay short.
const SHORT_LOG_BYTES: u64 = 1 << 20;

impl Store {
    pub async fn open(path: &Path) -> Result<Self> {
        let log = path.with_extension("db-wal");
        // Until the version is known, a log that is already there may not be ours to fold into the file.
        let store = Self { db: Database::open(path, !log.exists()).await?, log };
        if store.version().await? < SCHEMA_VERSION {
            store.migrate().await?;
        }
        store.db.set_fold_on_close(true).await?;
        Ok(store)
    }

    /// Folds the write-ahead log into the database file, if no other process has it open.
    pub async fn close(&self) {
        self.db.close().await;
    }

    /// Leaves a short log where it is. Folding it, and making a new one next time, takes four more syncs to disk.
    pub async fn close_quickly(&self) {
        if self.log.metadata().is_ok_and(|log| log.len() < SHORT_LOG_BYTES) {
            let _ = self.db.set_fold_on_close(false).await;
        }
        self.close().await;
    }

    /// SQLite's own check of every page.
    pub async fn check_integrity(&self) -> Result<()> {
        for row in self.db.scan(query("PRAGMA quick_check(1)")).await? {
            let verdict = row.text("quick_check")?;
            if verdict != "ok" {
                return Err(StoreError::Broken(verdict));
            }
        }
        Ok(())
    }

    /// Rewrites the file and empties its log, so that no deleted text is left in either.
    pub async fn scrub(&self) -> Result<()> {
        self.db.run_script("VACUUM").await?;
        // SQLite does not wait for another process's checkpoint, and the rewrite has just given that one a reason.
        for _ in 0..20 {
            let rows = self.db.scan(query("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
            if rows.first().map(|row| row.get("busy")).transpose()? != Some(true) {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        Err(StoreError::Unavailable("another process keeps the database's log in use".into()))
    }

    /// Commits about as much as one message takes, and leaves no data behind.
    pub async fn check_writable(&self) -> Result<()> {
        let padding = " ".repeat(32 * 1024);
        let mut tx = self.db.begin(Durability::Synced).await?;
        tx.execute(query("INSERT INTO spending (account, tokens, micros) VALUES ($1, 0, 0)").bind(padding.as_str()))
            .await?;
        tx.execute(query("DELETE FROM spending WHERE account = $1").bind(padding)).await?;
        tx.commit().await
    }

    /// Zero for a new file. Refuses a version that this release does not know.
    async fn version(&self) -> Result<i64> {
        if self.db.read(query("SELECT name FROM sqlite_schema WHERE name = 'migrations'")).await?.is_empty() {
            return Ok(0);
        }
        let latest = self.db.read(query("SELECT version FROM migrations ORDER BY version DESC LIMIT 1")).await?;
        match latest.first().map_or(Ok(0), |row| row.get("version"))? {
            known @ ..=SCHEMA_VERSION => Ok(known),
            version => Err(StoreError::Newer(format!("schema {version}; this one knows up to {SCHEMA_VERSION}"))),
        }
    }

    /// Each step is safe to repeat, because another process may be doing the same.
    async fn migrate(&self) -> Result<()> {
        self.db.run_script("PRAGMA journal_mode = WAL").await?;
        let mut tx = self.db.begin(Durability::Synced).await?;
        tx.run_script(include_str!("../migrations/clock.sqlite.sql")).await?;
        tx.run_script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
        for (number, migration) in (1i64..).zip(MIGRATIONS) {
            let record = query("INSERT INTO migrations (version) VALUES ($1) ON CONFLICT DO NOTHING").bind(number);
            if tx.execute(record).await? == 1 {
                // Only SQLite knows these words, which halve the size of a table that is all key.
                tx.run_script(&migration.replace("/* WITHOUT ROWID */", "WITHOUT ROWID")).await?;
            }
        }
        tx.commit().await
    }
}
