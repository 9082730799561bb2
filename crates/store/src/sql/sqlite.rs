//! One connection to `banto.db`.
//!
//! Most statements take microseconds, less than handing them to another thread would, so they run in place. What can
//! take long does not: a wait for a lock sleeps, and synced commits and scans go to a blocking thread.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};

use super::{Bound, Durability, Query, Row};
use crate::{Result, StoreError};

/// How long to wait for another process's transaction.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// One connection, because SQLite has one writer at a time and more would only add memory.
#[derive(Clone)]
pub(crate) struct File {
    connection: Arc<Mutex<Option<Connection>>>,
    /// The write-ahead log.
    pub log: PathBuf,
}

type Held = OwnedMappedMutexGuard<Option<Connection>, Connection>;

pub(crate) struct Tx {
    pub connection: Held,
    durability: Durability,
}

impl File {
    pub async fn open(path: &Path) -> Result<Self> {
        let log = path.with_extension("db-wal");
        // Until the version is known, a log that is already there may not be ours to fold into the file.
        let fold_on_close = !log.exists();
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_prepared_statement_cache_capacity(128);
        // Otherwise SQLite plans a statement anew whenever a parameter is its limit or could choose a partial index.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        let database = Self { connection: Arc::new(Mutex::new(Some(connection))), log };
        database.set_fold_on_close(fold_on_close).await?;
        // On macOS, a plain sync does not reach the disk. The system caches the file too, so 512 KiB here is enough.
        database.run_script("PRAGMA fullfsync = ON; PRAGMA cache_size = -512").await?;
        Ok(database)
    }

    /// Whether closing folds the write-ahead log into the database file, as it does unless told otherwise.
    pub async fn set_fold_on_close(&self, fold: bool) -> Result<()> {
        self.hold().await?.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !fold)?;
        Ok(())
    }

    pub async fn close(&self) {
        self.connection.lock().await.take();
    }

    /// Takes the write lock at once, because SQLite cannot wait for it when a reading transaction turns to writing.
    pub async fn begin(&self, durability: Durability) -> Result<Tx> {
        let script = match durability {
            Durability::Synced => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
            Durability::Written => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        };
        let (connection, ()) = self.when_free(|connection| connection.execute_batch(script)).await?;
        Ok(Tx { connection, durability })
    }

    pub async fn run_script(&self, script: &str) -> Result<()> {
        self.when_free(|connection| connection.execute_batch(script)).await.map(drop)
    }

    pub async fn read(&self, query: Query) -> Result<Vec<Row>> {
        Ok(self.when_free(|connection| query.rows(connection)).await?.1)
    }

    pub async fn scan(&self, query: Query) -> Result<Vec<Row>> {
        let connection = self.hold().await?;
        off_thread(move || {
            connection.busy_timeout(LOCK_PATIENCE)?;
            let rows = query.rows(&connection);
            connection.busy_timeout(Duration::ZERO).and(rows)
        })
        .await
    }

    async fn hold(&self) -> Result<Held> {
        let held = OwnedMutexGuard::try_map(self.connection.clone().lock_owned().await, Option::as_mut);
        held.map_err(|_| StoreError::Unavailable("the database is closed".into()))
    }

    /// Repeats `work` while another process holds the lock that it needs.
    async fn when_free<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<(Held, T)> {
        let started = Instant::now();
        loop {
            let connection = self.hold().await?;
            match work(&connection) {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && started.elapsed() < LOCK_PATIENCE => {}
                result => return Ok((connection, result?)),
            }
            drop(connection);
            tokio::time::sleep(started.elapsed() / 100).await;
        }
    }
}

impl Tx {
    pub fn execute(&self, query: &Query) -> Result<u64> {
        query.rows(&self.connection)?;
        Ok(self.connection.changes())
    }

    pub fn rows(&self, query: &Query) -> Result<Vec<Row>> {
        Ok(query.rows(&self.connection)?)
    }

    pub fn run_script(&self, script: &str) -> Result<()> {
        Ok(self.connection.execute_batch(script)?)
    }

    pub async fn commit(self) -> Result<()> {
        let durability = self.durability;
        let commit = move || {
            let tx = self;
            tx.connection.execute_batch("COMMIT")
        };
        if durability == Durability::Synced { off_thread(commit).await } else { Ok(commit()?) }
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        // After some errors, such as a full disk, SQLite has rolled back by itself.
        if !self.connection.is_autocommit() {
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Broken(error.to_string()))??)
}

impl Query {
    fn rows(&self, connection: &Connection) -> rusqlite::Result<Vec<Row>> {
        let mut statement = connection.prepare_cached(&self.sql)?;
        // To SQLite, `$2` is a name, and its position is where it first appears.
        for position in 1..=statement.parameter_count() {
            let number =
                statement.parameter_name(position).and_then(|name| name.strip_prefix('$')?.parse::<usize>().ok());
            let value = number.and_then(|number| self.parameters.get(number.checked_sub(1)?));
            match value.ok_or(rusqlite::Error::InvalidQuery)? {
                Bound::Integer(number) => statement.raw_bind_parameter(position, number),
                Bound::Text(text) => statement.raw_bind_parameter(position, text),
                Bound::Bytes(bytes) => statement.raw_bind_parameter(position, bytes),
            }?;
        }
        let columns: Arc<[String]> = statement.column_names().map(String::from).collect();
        let row = |row: &rusqlite::Row| {
            let values = (0..columns.len()).map(|index| row.get(index)).collect::<rusqlite::Result<_>>()?;
            Ok(Row { columns: columns.clone(), values })
        };
        statement.raw_query().mapped(row).collect()
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{CannotOpen, DatabaseBusy, DatabaseLocked, DiskFull, OutOfMemory, ReadOnly, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(DatabaseBusy | DatabaseLocked) => {
                Self::Unavailable("another process keeps the database locked".into())
            }
            Some(DiskFull | SystemIoFailure | ReadOnly | CannotOpen | OutOfMemory) => {
                Self::Unavailable(format!("{error}. Check that the disk has free space and can be written to"))
            }
            _ => Self::Broken(error.to_string()),
        }
    }
}
