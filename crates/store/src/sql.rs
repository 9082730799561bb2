//! Runs statements. The rest of the crate sees only `$1` parameters, whole numbers and text, which any database has.
//!
//! Most statements take microseconds, less than handing them to another thread would, so they run in place. What can
//! take long does not: a wait for a lock sleeps, and synced commits and scans go to a blocking thread.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::{FromSql, Value};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};

use crate::{Result, StoreError};

/// How long to wait for another process's transaction.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// One connection, because SQLite has one writer at a time and more would only add memory.
#[derive(Clone)]
pub(crate) struct Database(Arc<Mutex<Option<Connection>>>);

type Held = OwnedMappedMutexGuard<Option<Connection>, Connection>;

/// Either kind of commit survives `kill -9`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    /// It survives a power cut too, and so does every commit before it.
    Synced,
    Written,
}

/// Rolls back when it is dropped.
pub(crate) struct Tx {
    connection: Held,
    durability: Durability,
}

pub(crate) struct Query {
    sql: Cow<'static, str>,
    parameters: Vec<Value>,
}

pub(crate) struct Row {
    columns: Arc<[String]>,
    values: Vec<Value>,
}

pub(crate) fn query(sql: &'static str) -> Query {
    Query { sql: sql.into(), parameters: Vec::new() }
}

impl Database {
    pub async fn open(path: &Path, fold_on_close: bool) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_prepared_statement_cache_capacity(128);
        // Otherwise SQLite plans a statement anew whenever a parameter is its limit or could choose a partial index.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        let database = Self(Arc::new(Mutex::new(Some(connection))));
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
        self.0.lock().await.take();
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

    /// For a read whose cost grows with the data.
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
        let held = OwnedMutexGuard::try_map(self.0.clone().lock_owned().await, Option::as_mut);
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
    /// Counts the rows that it changed.
    pub async fn execute(&mut self, query: Query) -> Result<u64> {
        query.rows(&self.connection)?;
        Ok(self.connection.changes())
    }

    pub async fn optional(&mut self, query: Query) -> Result<Option<Row>> {
        Ok(query.rows(&self.connection)?.pop())
    }

    pub async fn all(&mut self, query: Query) -> Result<Vec<Row>> {
        Ok(query.rows(&self.connection)?)
    }

    pub async fn one(&mut self, query: Query) -> Result<Row> {
        Ok(self.optional(query).await?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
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
    /// A variant of the statement. Both texts are static, so no input can get into it.
    pub fn replace(self, part: &'static str, with: &'static str) -> Self {
        Self { sql: self.sql.replace(part, with).into(), ..self }
    }

    /// Binds the next parameter, from `$1` on.
    pub fn bind(mut self, value: impl Parameter) -> Self {
        self.parameters.push(value.into_value());
        self
    }

    fn rows(&self, connection: &Connection) -> rusqlite::Result<Vec<Row>> {
        let mut statement = connection.prepare_cached(&self.sql)?;
        // To SQLite, `$2` is a name, and its position is where it first appears.
        for position in 1..=statement.parameter_count() {
            let number =
                statement.parameter_name(position).and_then(|name| name.strip_prefix('$')?.parse::<usize>().ok());
            let value = number.and_then(|number| self.parameters.get(number.checked_sub(1)?));
            statement.raw_bind_parameter(position, value.ok_or(rusqlite::Error::InvalidQuery)?)?;
        }
        let columns: Arc<[String]> = statement.column_names().map(String::from).collect();
        let row = |row: &rusqlite::Row| {
            let values = (0..columns.len()).map(|index| row.get(index)).collect::<rusqlite::Result<_>>()?;
            Ok(Row { columns: columns.clone(), values })
        };
        statement.raw_query().mapped(row).collect()
    }
}

impl Row {
    pub fn get<T: FromSql>(&self, column: &str) -> Result<T> {
        let value = self.columns.iter().zip(&self.values).find(|(name, _)| *name == column);
        let (_, value) = value.ok_or_else(|| StoreError::Broken(format!("there is no column {column}")))?;
        T::column_result(value.into()).map_err(|error| StoreError::Broken(format!("column {column}: {error}")))
    }

    pub fn text(&self, column: &str) -> Result<String> {
        self.get(column)
    }
}

pub(crate) trait Parameter {
    fn into_value(self) -> Value;
}

impl Parameter for i64 {
    fn into_value(self) -> Value {
        Value::Integer(self)
    }
}

impl Parameter for bool {
    fn into_value(self) -> Value {
        Value::Integer(self.into())
    }
}

impl Parameter for String {
    fn into_value(self) -> Value {
        Value::Text(self)
    }
}

impl Parameter for &str {
    fn into_value(self) -> Value {
        Value::Text(self.into())
    }
}

impl<T: Parameter> Parameter for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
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
