//! A test's own way into banto's database, whichever that is.

use std::process::{Command, Output};
use std::sync::Arc;

use rusqlite::types::Value as Cell;
use serde_json::Value;

use crate::servers::postgres_program;
use crate::{Banto, PATIENCE};

/// On the server that `scripts/test` starts for all tests. It is dropped with the last home that uses it.
pub(crate) struct Database {
    server: String,
    name: String,
}

impl Drop for Database {
    fn drop(&mut self) {
        psql(&self.server, &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

impl Banto {
    pub fn on_postgres(mut self) -> Self {
        if self.database.is_some() {
            return self;
        }
        let (server, name) = (std::env::var("BANTO_TEST_POSTGRES").unwrap(), format!("test_{}", fastrand::u64(..)));
        lines(psql(&server, &format!("CREATE DATABASE {name}")));
        let url = server.replacen("/postgres?", &format!("/{name}?"), 1);
        self.database = Some(Arc::new(Database { server, name }));
        self.env("DATABASE_URL", &url)
    }

    pub fn database_url(&self) -> Option<&str> {
        self.env.get("DATABASE_URL").map(String::as_str)
    }

    /// Runs statements in one transaction. Returns the last one's rows, with `|` between the columns.
    pub fn sql(&self, statements: &[&str]) -> Vec<String> {
        if let Some(url) = self.database_url() {
            return lines(psql(url, &statements.join(";")));
        }
        let mut database = rusqlite::Connection::open(self.path("banto.db")).unwrap();
        database.busy_timeout(PATIENCE).unwrap();
        let (tx, mut rows) = (database.transaction().unwrap(), Vec::new());
        for statement in statements {
            let mut statement = tx.prepare(statement).unwrap();
            let columns = 0..statement.column_count();
            let row = |row: &rusqlite::Row| {
                Ok(Vec::from_iter(columns.clone().map(|index| text(row.get_unwrap(index)))).join("|"))
            };
            rows = statement.query_map([], row).unwrap().map(Result::unwrap).collect();
        }
        tx.commit().unwrap();
        rows
    }

    /// Changes the JSON in the `body` of each row that the condition picks.
    pub fn edit_bodies(&self, table: &str, condition: &str, edit: impl Fn(&mut Value)) {
        for old in self.sql(&[&format!("SELECT body FROM {table} WHERE {condition}")]) {
            let mut body = old.parse().unwrap();
            edit(&mut body);
            let [old, new] = [old, body.to_string()].map(|json| json.replace('\'', "''"));
            self.sql(&[&format!("UPDATE {table} SET body = '{new}' WHERE ({condition}) AND body = '{old}'")]);
        }
    }

    /// All that is stored: SQLite's file with its log, or a dump of PostgreSQL's rows.
    pub fn stored_text(&self) -> String {
        let bytes = match self.database_url() {
            Some(url) => {
                Command::new(postgres_program("pg_dump"))
                    .env_clear()
                    .args(["--data-only", url])
                    .output()
                    .unwrap()
                    .stdout
            }
            None => {
                ["banto.db", "banto.db-wal"].map(|name| std::fs::read(self.path(name)).unwrap_or_default()).concat()
            }
        };
        assert!(!bytes.is_empty());
        String::from_utf8_lossy(&bytes).into()
    }
}

fn psql(url: &str, script: &str) -> Output {
    let mut psql = Command::new(postgres_program("psql"));
    psql.env_clear().env("PGOPTIONS", "-c search_path=banto").env("PGCLIENTENCODING", "UTF8");
    psql.args(["-XqtA0", "-v", "ON_ERROR_STOP=1", "-c", script, url]).output().unwrap()
}

fn lines(output: Output) -> Vec<String> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().split_terminator('\0').map(String::from).collect()
}

fn text(cell: Cell) -> String {
    match cell {
        Cell::Text(text) => text,
        Cell::Integer(number) => number.to_string(),
        _ => String::new(),
    }
}
