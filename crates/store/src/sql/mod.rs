//! Runs statements on either database. The rest of the crate sees only `$1` parameters, whole numbers, text and bytes.
//!
//! PostgreSQL's futures are boxed, so that they take no room in each run of a home that is on SQLite.

pub(crate) mod postgres;
pub(crate) mod sqlite;

use std::borrow::Cow;
use std::sync::Arc;

use rusqlite::types::{FromSql, Value};

use crate::{Result, StoreError};

#[derive(Clone)]
pub(crate) enum Database {
    Sqlite(sqlite::File),
    Postgres(postgres::Pool),
}

/// Either kind of commit survives `kill -9`. PostgreSQL syncs both, because workers outlive its crash.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    /// It survives a power cut too, and so does every commit before it.
    Synced,
    Written,
}

/// Rolls back when it is dropped. On PostgreSQL others write meanwhile, so lock the row or [take a turn](Tx::take_turn)
/// before acting on what was read.
pub(crate) enum Tx {
    Sqlite(sqlite::Tx),
    Postgres(Box<postgres::Session>),
}

#[derive(Clone)]
pub(crate) struct Query {
    sql: Cow<'static, str>,
    parameters: Vec<Bound>,
}

/// A null has a type too, which PostgreSQL needs to know.
#[derive(Clone)]
pub(crate) enum Bound {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

pub(crate) struct Row {
    columns: Arc<[String]>,
    values: Vec<Value>,
}

pub(crate) fn query(sql: &'static str) -> Query {
    Query { sql: sql.into(), parameters: Vec::new() }
}

impl Database {
    pub async fn begin(&self, durability: Durability) -> Result<Tx> {
        match self {
            Self::Sqlite(file) => file.begin(durability).await.map(Tx::Sqlite),
            Self::Postgres(pool) => Box::pin(pool.begin()).await.map(Tx::Postgres),
        }
    }

    /// Begins when every other transaction on the topic has ended.
    pub async fn begin_in_turn(&self, durability: Durability, topic: &'static str) -> Result<Tx> {
        let Self::Postgres(pool) = self else { return self.begin(durability).await };
        let mut tx = Tx::Postgres(Box::pin(pool.begin_in_turn(topic)).await?);
        tx.take_turn(topic).await.map(|()| tx)
    }

    pub async fn read(&self, query: Query) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(file) => file.read(query).await,
            Self::Postgres(pool) => Box::pin(pool.read(query)).await,
        }
    }

    /// For a read whose cost grows with the data.
    pub async fn scan(&self, query: Query) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(file) => file.scan(query).await,
            Self::Postgres(pool) => Box::pin(pool.read(query)).await,
        }
    }

    /// One statement as a transaction of its own. Counts the rows that it changed.
    pub async fn write(&self, durability: Durability, query: Query) -> Result<u64> {
        let mut tx = self.begin(durability).await?;
        let changed = tx.execute(query).await?;
        tx.commit().await.map(|()| changed)
    }
}

impl Tx {
    /// Counts the rows that it changed.
    pub async fn execute(&mut self, query: Query) -> Result<u64> {
        match self {
            Self::Sqlite(tx) => tx.execute(&query),
            Self::Postgres(session) => Box::pin(session.execute(vec![query])).await,
        }
    }

    /// Sends them all before it waits for the first.
    pub async fn execute_all(&mut self, queries: Vec<Query>) -> Result<()> {
        match self {
            Self::Sqlite(tx) => queries.iter().try_for_each(|query| tx.execute(query).map(drop)),
            Self::Postgres(session) => Box::pin(session.execute(queries)).await.map(drop),
        }
    }

    pub async fn all(&mut self, query: Query) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(tx) => tx.rows(&query),
            Self::Postgres(session) => Box::pin(session.rows(query)).await,
        }
    }

    pub async fn optional(&mut self, query: Query) -> Result<Option<Row>> {
        Ok(self.all(query).await?.pop())
    }

    pub async fn one(&mut self, query: Query) -> Result<Row> {
        self.optional(query).await?.ok_or_else(no_row)
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        match self {
            Self::Sqlite(tx) => tx.run_script(script),
            Self::Postgres(session) => Box::pin(session.run_script(script)).await,
        }
    }

    /// Waits until every other transaction that has named the topic has ended. SQLite has one writer at a time anyway.
    pub async fn take_turn(&mut self, topic: &str) -> Result<()> {
        self.take_turn_at(query("SELECT $1").bind(topic)).await
    }

    /// The same, for the topic that a statement selects.
    pub async fn take_turn_at(&mut self, topic: Query) -> Result<()> {
        let Self::Postgres(session) = self else { return Ok(()) };
        let sql = format!("SELECT pg_advisory_xact_lock(hashtextextended('banto/' || ({}), 0))", topic.sql).into();
        Box::pin(session.execute(vec![Query { sql, ..topic }])).await.map(drop)
    }

    /// Lifts the time limits, for work that goes through whole tables.
    pub async fn be_patient(&mut self) -> Result<()> {
        let Self::Postgres(session) = self else { return Ok(()) };
        Box::pin(session.be_patient()).await
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(tx) => tx.commit().await,
            Self::Postgres(session) => Box::pin(session.commit()).await,
        }
    }
}

impl Query {
    /// A variant of the statement. Both texts are static, so no input can get into it.
    pub fn replace(self, part: &'static str, with: &'static str) -> Self {
        Self { sql: self.sql.replace(part, with).into(), ..self }
    }

    /// Binds the next parameter, from `$1` on.
    pub fn bind<T: Parameter>(mut self, value: T) -> Self {
        self.parameters.push(T::bound(Some(value)));
        self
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

pub(crate) fn no_row() -> StoreError {
    StoreError::Broken("a row that should be there is missing".into())
}

pub(crate) trait Parameter: Sized {
    fn bound(value: Option<Self>) -> Bound;
}

impl Parameter for i64 {
    fn bound(value: Option<Self>) -> Bound {
        Bound::Integer(value)
    }
}

impl Parameter for bool {
    fn bound(value: Option<Self>) -> Bound {
        Bound::Integer(value.map(i64::from))
    }
}

/// PostgreSQL's text cannot hold NUL, and both databases are to hold the same.
impl Parameter for String {
    fn bound(value: Option<Self>) -> Bound {
        Bound::Text(value.map(|text| if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }))
    }
}

impl Parameter for &str {
    fn bound(value: Option<Self>) -> Bound {
        String::bound(value.map(String::from))
    }
}

impl Parameter for Vec<u8> {
    fn bound(value: Option<Self>) -> Bound {
        Bound::Bytes(value)
    }
}

impl<T: Parameter> Parameter for Option<T> {
    fn bound(value: Option<Self>) -> Bound {
        T::bound(value.flatten())
    }
}

/// SQL can test for an item of this with `REPLACE`.
pub(crate) fn list<'a>(items: impl Iterator<Item = &'a str>) -> String {
    items.map(|item| format!("<{item}>")).collect()
}
