//! The whole database at one moment, as a SQLite file, and such a file as JSON. Others go on writing meanwhile.

use std::io;
use std::path::Path;

use futures_util::TryStreamExt;
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};
use serde_json::{Map, Value};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use crate::copy::{quoted, tables};
use crate::sql::{Database, Durability, Tx, query};
use crate::{Result, Store, StoreError, from_json};

/// Secrets, and what is made again from the rest.
const UNEXPORTED_TABLES: [&str; 10] = [
    "credentials",
    "attempts",
    "oauth_tokens",
    "audiences",
    "speakers",
    "postings",
    "vectors",
    "forge_answers",
    "seats",
    "files",
];
const UNEXPORTED_STATE: [&str; 2] = ["encryption.", "imported/"];
/// By table, where a row has a secret.
const SECRETS: [(&str, &str); 3] =
    [("users", "/body/login/password/hash"), ("users", "/body/preferences/sealed_key"), ("pairings", "/code")];
/// By table, the columns that hold JSON.
const JSON_COLUMNS: [(&str, &[&str]); 6] = [
    ("runs", &["input", "audience", "picks"]),
    ("steps", &["body"]),
    ("jobs", &["body"]),
    ("tasks", &["body"]),
    ("users", &["body"]),
    ("picks", &["body"]),
];

impl Store {
    /// There must be no file at `path`.
    pub async fn snapshot(&self, path: &Path) -> Result<()> {
        if let Database::Sqlite(file) = &self.db {
            return file.scan(query("VACUUM INTO $1").bind(&*path.to_string_lossy())).await.map(drop);
        }
        let copy = Self::open(path).await?;
        let (mut from, mut to) = (self.db.begin(Durability::Written).await?, copy.db.begin(Durability::Synced).await?);
        from.run_script("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?;
        from.be_patient().await?;
        // A run may come before its parent.
        to.run_script("PRAGMA defer_foreign_keys = ON").await?;
        let tables = tables(&mut to).await?;
        let (Tx::Postgres(session), Tx::Sqlite(target)) = (&from, &to) else {
            return Err(StoreError::Refused("only PostgreSQL is copied table by table".into()));
        };
        for table in tables {
            copy_table(session.client()?, &target.connection, &quoted(&table)).await?;
        }
        to.commit().await?;
        copy.close().await;
        Ok(())
    }
}

async fn copy_table(source: &Client, target: &Connection, table: &str) -> Result<()> {
    target.execute(&format!("DELETE FROM {table}"), [])?;
    let mut rows = std::pin::pin!(source.query_raw(&format!("SELECT * FROM {table}"), [0_i64; 0]).await?);
    while let Some(row) = rows.try_next().await? {
        let cell = |(index, column): (usize, &tokio_postgres::Column)| match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index).map(Cell::from),
            Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(index).map(Cell::from),
            _ => row.try_get::<_, Option<String>>(index).map(Cell::from),
        };
        let cells = row.columns().iter().enumerate().map(cell).collect::<std::result::Result<Vec<_>, _>>()?;
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; cells.len()].join(", "));
        target.prepare_cached(&insert)?.execute(params_from_iter(cells))?;
    }
    Ok(())
}

/// Hands out each row of a snapshot, with its `table`. Bytes are given as their count.
pub fn export(snapshot: &Path, mut write: impl FnMut(&Value) -> io::Result<()>) -> Result<io::Result<()>> {
    let connection = Connection::open_with_flags(snapshot, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let mut listing = connection.prepare(crate::copy::TABLES)?;
    let tables = listing.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()?;
    for table in tables.iter().filter(|table| !UNEXPORTED_TABLES.contains(&table.as_str())) {
        let mut statement = connection.prepare(&format!("SELECT * FROM {}", quoted(table)))?;
        let columns = Vec::from_iter(statement.column_names().map(String::from));
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let mut fields = Map::from_iter([("table".into(), table.as_str().into())]);
            for (index, column) in columns.iter().enumerate() {
                fields.insert(column.clone(), json(table, column, row.get_ref(index)?));
            }
            if let Some(Err(error)) = without_secrets(table, fields.into()).as_ref().map(&mut write) {
                return Ok(Err(error));
            }
        }
    }
    Ok(Ok(()))
}

fn json(table: &str, column: &str, cell: ValueRef) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Blob(bytes) => bytes.len().into(),
        ValueRef::Text(bytes) => {
            let (text, is_json) = (
                String::from_utf8_lossy(bytes),
                JSON_COLUMNS.iter().any(|each| each.0 == table && each.1.contains(&column)),
            );
            is_json.then(|| from_json(&text).ok()).flatten().unwrap_or_else(|| text.into())
        }
    }
}

fn without_secrets(table: &str, mut row: Value) -> Option<Value> {
    for (_, place) in SECRETS.iter().filter(|(own, _)| *own == table) {
        row.pointer_mut(place).map(Value::take);
    }
    let is_hidden = table == "state"
        && UNEXPORTED_STATE.iter().any(|start| row["name"].as_str().is_some_and(|name| name.starts_with(start)));
    (!is_hidden).then_some(row)
}
