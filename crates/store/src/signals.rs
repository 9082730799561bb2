//! `LISTEN` and `NOTIFY`. A signal only saves waiting for the next look, so one that is lost does no harm.

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use crate::sql::postgres::Connection;
use crate::sql::{Database, query};
use crate::{Result, Store, StoreError};

/// It is the ping too, so that the server always shows it as the connection's last statement.
pub(crate) const LISTEN: &str = "LISTEN banto";
const PING_GAP: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum Signal {
    /// A run may be ready to be claimed.
    Work,
    /// A run is to be stopped, or a seat is free.
    Look,
    /// What a worker gave to [`Store::tell`], this one included.
    News(String),
}

pub struct Signals {
    connection: Connection,
    heard: UnboundedReceiver<String>,
}

impl Store {
    /// `None` on SQLite, which has none.
    pub async fn listen(&self) -> Result<Option<Signals>> {
        let Database::Postgres(pool) = &self.db else { return Ok(None) };
        let (sender, heard) = unbounded_channel();
        let connection = pool.connect(Some(sender)).await?;
        connection.run_script(LISTEN).await?;
        Ok(Some(Signals { connection, heard }))
    }

    /// Each is a JSON object of less than 8,000 bytes.
    pub async fn tell(&self, news: &[String]) -> Result<()> {
        // They hold no line break, which JSON escapes.
        let notify =
            query("SELECT COUNT(pg_notify('banto', line)) FROM string_to_table($1, E'\\n') AS line WHERE line <> ''");
        self.db.read(notify.bind(news.join("\n"))).await.map(drop)
    }
}

impl Signals {
    /// After an error there are no more.
    pub async fn next(&mut self) -> Result<Signal> {
        loop {
            match timeout(PING_GAP, self.heard.recv()).await {
                Ok(Some(payload)) if payload == "work" => return Ok(Signal::Work),
                Ok(Some(payload)) if payload == "look" => return Ok(Signal::Look),
                Ok(Some(payload)) => return Ok(Signal::News(payload)),
                Ok(None) => return Err(StoreError::Unavailable("the connection to PostgreSQL broke".into())),
                Err(_) => self.connection.run_script(LISTEN).await?,
            }
        }
    }
}
