//! Copies every table from SQLite to PostgreSQL, in one transaction on each side.

use rusqlite::Connection;
use tokio_postgres::Client;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

use crate::signals::LISTEN;
use crate::sql::{Bound, Durability, Parameter, Tx, query};
use crate::{Result, Store, StoreError};

/// A daemon that was only started, or `banto doctor`, leaves nothing that counts.
const ANY_DATA: &str = "SELECT 1 WHERE EXISTS (SELECT 1 FROM runs WHERE kind IN ('chat', 'task', 'job', 'world')) OR EXISTS (SELECT 1 FROM deeds)
    OR EXISTS (SELECT 1 FROM oauth_tokens)
    OR EXISTS (SELECT 1 FROM memories) OR EXISTS (SELECT 1 FROM users) OR EXISTS (SELECT 1 FROM jobs WHERE is_declared = 0)";
/// A consumer holds no seat, and the server does not show what another role runs.
const ANY_DAEMON: &str = "SELECT 1 WHERE EXISTS (SELECT 1 FROM seats WHERE lease_until > (SELECT now_ms FROM clock))
    OR EXISTS (SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query = $1)";

/// In the order in which they were made, each comes after those that it refers to.
pub(crate) const TABLES: &str =
    "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid";

#[derive(Debug)]
pub enum Copied {
    /// Each table, with how many rows it has.
    Yes(Vec<(String, u64)>),
    /// The target has data of its own or a daemon at work, and is left as it is.
    TargetInUse,
}

impl Store {
    pub async fn is_unused(&self) -> Result<bool> {
        Ok(self.db.read(query(ANY_DATA)).await?.is_empty())
    }

    pub async fn copy_to(&self, target: &Self) -> Result<Copied> {
        let (mut from, mut to) =
            (self.db.begin(Durability::Written).await?, target.db.begin(Durability::Synced).await?);
        let tables = tables(&mut from).await?;
        let all = Vec::from_iter(tables.iter().map(|table| quoted(table))).join(", ");

        to.be_patient().await?;
        to.run_script(&format!("LOCK TABLE {all}")).await?;
        if to.optional(query(ANY_DATA)).await?.is_some() || to.optional(query(ANY_DAEMON).bind(LISTEN)).await?.is_some()
        {
            return Ok(Copied::TargetInUse);
        }
        to.run_script(&format!("TRUNCATE {all}")).await?;

        let (Tx::Sqlite(source), Tx::Postgres(session)) = (&from, &to) else {
            return Err(StoreError::Refused("only SQLite can be copied, and only to PostgreSQL".into()));
        };
        let mut counts = Vec::new();
        for table in tables {
            let rows = copy_table(&source.connection, session.client()?, &quoted(&table)).await?;
            counts.push((table, rows));
        }
        to.run_script(&format!("ANALYZE {all}")).await?;
        to.commit().await.map(|()| Copied::Yes(counts))
    }
}

/// Both sides were made by the same migrations, so their columns are in the same order.
async fn copy_table(source: &Connection, target: &Client, table: &str) -> Result<u64> {
    let select = format!("SELECT * FROM {table}");
    let types = Vec::from_iter(target.prepare(&select).await?.columns().iter().map(|column| column.type_().clone()));
    let sink = target.copy_in(&format!("COPY {table} FROM STDIN BINARY")).await?;
    let mut writer = std::pin::pin!(BinaryCopyInWriter::new(sink, &types));
    let mut statement = source.prepare(&select)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let value = |(index, kind): (usize, &Type)| match *kind {
            Type::INT8 => row.get(index).map(Bound::Integer),
            Type::BYTEA => row.get(index).map(Bound::Bytes),
            _ => row.get(index).map(String::bound),
        };
        let values = types.iter().enumerate().map(value).collect::<rusqlite::Result<Vec<_>>>()?;
        writer.as_mut().write(&Vec::from_iter(values.iter().map(Bound::value))).await?;
    }
    Ok(writer.finish().await?)
}

pub(crate) async fn tables(sqlite: &mut Tx) -> Result<Vec<String>> {
    sqlite.all(query(TABLES)).await?.iter().map(|row| row.text("name")).collect()
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
