//! Opens the database, brings its schema up to date, and checks it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::mirror::Mirror;
use crate::sql::{Database, Durability, Tx, no_row, postgres, query, sqlite};
use crate::{LEASE, Result, Server, Store, StoreError};

/// In order, numbered from 1. A released migration is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_runs.sql"),
    include_str!("../migrations/0002_memory.sql"),
    include_str!("../migrations/0003_jobs.sql"),
    include_str!("../migrations/0004_engines.sql"),
    include_str!("../migrations/0005_tasks.sql"),
    include_str!("../migrations/0006_users.sql"),
    include_str!("../migrations/0007_workers.sql"),
    include_str!("../migrations/0008_social.sql"),
];
const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;
/// The next process reads the whole log when it opens the file, so it must stay short.
const SHORT_LOG_BYTES: u64 = 1 << 20;

impl Store {
    /// On SQLite.
    pub async fn open(path: &Path) -> Result<Self> {
        let file = sqlite::File::open(path).await?;
        let store = Self { db: Database::Sqlite(file.clone()), lease: LEASE, mirror: None };
        let has_table = !file.read(query("SELECT name FROM sqlite_schema WHERE name = 'migrations'")).await?.is_empty();
        if !has_table || store.is_behind().await? {
            file.run_script("PRAGMA journal_mode = WAL").await?;
            let mut tx = store.db.begin(Durability::Synced).await?;
            tx.run_script(include_str!("../migrations/clock.sqlite.sql")).await?;
            // Only SQLite knows these words, which halve the size of a table that is all key.
            migrate(&mut tx, "/* WITHOUT ROWID */", "WITHOUT ROWID").await?;
            tx.commit().await?;
        }
        file.set_fold_on_close(true).await?;
        Ok(store)
    }

    /// On PostgreSQL. [`Store::sync_files`] then keeps the files in `home` in step with the other workers'.
    pub async fn connect(server: &Server, home: &Path, lease: Duration) -> Result<Self> {
        // A frozen worker's locks must be gone well before those who wait for them lose their leases.
        let pool = postgres::Pool::new(server.clone(), (lease / 4).max(Duration::from_secs(1)));
        let store = Self { db: Database::Postgres(pool), lease, mirror: Some(Arc::new(Mirror::new(home))) };
        let facts = query(
            "SELECT to_regclass('migrations') IS NOT NULL AS has_table, current_setting('server_encoding') AS encoding,
                 CAST(current_setting('server_version_num') AS BIGINT) / 10000 AS version",
        );
        let facts = store.db.read(facts).await?.pop().ok_or_else(no_row)?;
        let (encoding, version) = (facts.text("encoding")?, facts.get::<i64>("version")?);
        if encoding != "UTF8" {
            return Err(StoreError::Refused(format!("its encoding is {encoding}. Create one with ENCODING 'UTF8'")));
        } else if version < 14 {
            return Err(StoreError::Refused(format!("it is PostgreSQL {version}, and banto needs 14 or later")));
        }
        if !facts.get::<bool>("has_table")? || store.is_behind().await? {
            let mut tx = store.db.begin(Durability::Synced).await?;
            tx.be_patient().await?;
            tx.take_turn("migrations").await?;
            // `IF NOT EXISTS` would need the right to create one even then.
            if tx.optional(query("SELECT 1 FROM pg_namespace WHERE nspname = 'banto'")).await?.is_none() {
                tx.run_script("CREATE SCHEMA banto").await?;
            }
            // Text then sorts by its bytes, as in SQLite, whatever the server's language.
            if migrate(&mut tx, " TEXT", r#" TEXT COLLATE "C""#).await? {
                tx.run_script(include_str!("../migrations/postgres.sql")).await?;
            }
            tx.commit().await?;
        }
        Ok(store)
    }

    pub fn with_lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// SQLite folds its write-ahead log into the database file, if no other process has it open.
    pub async fn close(&self) {
        match &self.db {
            Database::Sqlite(file) => file.close().await,
            Database::Postgres(pool) => pool.close(),
        }
    }

    /// Leaves a short log where it is. Folding it, and making a new one next time, takes four more syncs to disk.
    pub async fn close_quickly(&self) {
        if let Some(file) = self.file().filter(|file| file.log.metadata().is_ok_and(|log| log.len() < SHORT_LOG_BYTES))
        {
            let _ = file.set_fold_on_close(false).await;
        }
        self.close().await;
    }

    /// SQLite's own check of every page.
    pub async fn check_integrity(&self) -> Result<()> {
        let Some(file) = self.file() else { return Ok(()) };
        for row in file.scan(query("PRAGMA quick_check(1)")).await? {
            let verdict = row.text("quick_check")?;
            if verdict != "ok" {
                return Err(StoreError::Broken(verdict));
            }
        }
        Ok(())
    }

    /// Rewrites SQLite's file and empties its log, so that no deleted text is left in either. PostgreSQL's files, logs and
    /// replicas are beyond a client's reach.
    pub async fn scrub(&self) -> Result<()> {
        let Some(file) = self.file() else { return Ok(()) };
        file.scan(query("VACUUM")).await?;
        // SQLite does not wait for another process's checkpoint, and the rewrite has just given that one a reason.
        for _ in 0..20 {
            let rows = file.scan(query("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
            if rows.first().map(|row| row.get("busy")).transpose()? != Some(true) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(StoreError::Unavailable("another process keeps the database's log in use".into()))
    }

    /// Commits about as much as one message takes, and leaves no data behind.
    pub async fn check_writable(&self) -> Result<()> {
        let (name, mut tx) = (banto_core::unique_id(), self.db.begin(Durability::Synced).await?);
        let insert = query("INSERT INTO state (name, value) VALUES ($1, $2)");
        tx.execute(insert.bind(name.as_str()).bind(" ".repeat(32 * 1024))).await?;
        tx.execute(query("DELETE FROM state WHERE name = $1").bind(name)).await?;
        tx.commit().await
    }

    fn file(&self) -> Option<&sqlite::File> {
        if let Database::Sqlite(file) = &self.db { Some(file) } else { None }
    }

    /// Refuses a version that this release does not know.
    async fn is_behind(&self) -> Result<bool> {
        let latest = self.db.read(query("SELECT version FROM migrations ORDER BY version DESC LIMIT 1")).await?;
        match latest.first().map_or(Ok(0), |row| row.get("version"))? {
            known @ ..=SCHEMA_VERSION => Ok(known < SCHEMA_VERSION),
            version => Err(StoreError::Newer(format!("schema {version}; this one knows up to {SCHEMA_VERSION}"))),
        }
    }
}

/// Runs the migrations that no other process has, each with `common` put in the database's `own` words. False if there were none.
async fn migrate(tx: &mut Tx, common: &str, own: &str) -> Result<bool> {
    tx.run_script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
    let mut has_run = false;
    for (number, migration) in (1i64..).zip(MIGRATIONS) {
        let record = query("INSERT INTO migrations (version) VALUES ($1) ON CONFLICT DO NOTHING").bind(number);
        if tx.execute(record).await? == 1 {
            tx.run_script(&migration.replace(common, own)).await?;
            has_run = true;
        }
    }
    Ok(has_run)
}
