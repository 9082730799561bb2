//! A pool of connections to PostgreSQL. One that fails is dropped, and the next statement makes another.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use banto_core::lock;
use futures_util::future::try_join_all;
use rusqlite::types::Value;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Error, Statement};

use super::{Bound, Query, Row};
use crate::{Result, Server, StoreError};

/// A server that is cut off says nothing, so only this ends the wait for it.
const ANSWER_PATIENCE: Duration = Duration::from_secs(15);
const LONG_PATIENCE: Duration = Duration::from_hours(6);
const CONNECT_PATIENCE: Duration = Duration::from_secs(6);
/// After this long without use, the connections beyond the pool's size are closed.
const SPARE_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Pool {
    shared: Arc<Shared>,
    /// Whether it uses the one connection that is kept free.
    is_ahead: bool,
}

struct Shared {
    server: Server,
    /// How long a transaction may stand still, as that of a frozen worker does, before the server ends it.
    stall: Duration,
    slots: Arc<Semaphore>,
    slot_ahead: Arc<Semaphore>,
    turns: Mutex<HashMap<&'static str, Arc<tokio::sync::Mutex<()>>>>,
    /// The most recently used comes last.
    idle: Mutex<Vec<(Instant, Connection)>>,
}

pub(crate) struct Connection {
    pub client: Client,
    statements: HashMap<(String, Vec<Type>), Statement>,
    driver: AbortHandle,
}

/// A connection on loan. It goes back when this is dropped.
pub(crate) struct Session {
    pool: Pool,
    loan: Option<(Connection, OwnedSemaphorePermit)>,
    is_in_transaction: bool,
    turn: Option<OwnedMutexGuard<()>>,
    patience: Duration,
}

impl Pool {
    pub fn new(server: Server, stall: Duration) -> Self {
        let slots = Arc::new(Semaphore::new(server.pool_size + server.overflow));
        let (slot_ahead, (turns, idle)) = (Arc::new(Semaphore::new(1)), Default::default());
        Self { shared: Arc::new(Shared { server, stall, slots, slot_ahead, turns, idle }), is_ahead: false }
    }

    pub fn ahead(&self) -> Self {
        Self { is_ahead: true, ..self.clone() }
    }

    pub async fn read(&self, query: Query) -> Result<Vec<Row>> {
        self.borrow().await?.rows(query).await
    }

    pub async fn begin(&self) -> Result<Box<Session>> {
        let mut session = self.borrow().await?;
        session.is_in_transaction = true;
        session.run_script("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
        Ok(Box::new(session))
    }

    /// Waits for this process's other transactions on the topic first, so that they do not each tie up a connection.
    pub async fn begin_in_turn(&self, topic: &'static str) -> Result<Box<Session>> {
        let turn = lock(&self.shared.turns).entry(topic).or_default().clone();
        let turn = timeout(ANSWER_PATIENCE, turn.lock_owned()).await.map_err(|_| silent())?;
        let mut session = self.begin().await?;
        session.turn = Some(turn);
        Ok(session)
    }

    pub fn close(&self) {
        self.shared.slots.close();
        self.shared.slot_ahead.close();
        lock(&self.shared.idle).clear();
    }

    /// One that is not the pool's. What it is notified of goes to `heard`, until it ends.
    pub async fn connect(&self, heard: Option<UnboundedSender<String>>) -> Result<Connection> {
        let connect = async {
            let (client, mut socket) = self.shared.server.dial().await?;
            let drive = async move {
                while let Some(Ok(message)) = std::future::poll_fn(|context| socket.poll_message(context)).await {
                    if let (AsyncMessage::Notification(notification), Some(heard)) = (message, &heard) {
                        let _ = heard.send(notification.payload().into());
                    }
                }
            };
            let connection =
                Connection { client, statements: HashMap::new(), driver: tokio::spawn(drive).abort_handle() };
            // With a schema of its own, banto can share a database with a program whose tables have the same names.
            let settings = format!(
                "SET search_path = banto; SET jit = off; SET lock_timeout = '10s';
                 SET idle_in_transaction_session_timeout = {0}; SET tcp_user_timeout = {0}",
                self.shared.stall.as_millis()
            );
            connection.client.batch_execute(&settings).await?;
            Ok(connection)
        };
        timeout(CONNECT_PATIENCE, connect).await.unwrap_or_else(|_| Err(silent()))
    }

    async fn borrow(&self) -> Result<Session> {
        let slots = if self.is_ahead { &self.shared.slot_ahead } else { &self.shared.slots };
        let slot = timeout(ANSWER_PATIENCE, slots.clone().acquire_owned()).await.map_err(|_| silent())?;
        let slot = slot.map_err(|_| StoreError::Unavailable("the database is closed".into()))?;
        let idle = std::iter::from_fn(|| lock(&self.shared.idle).pop()).find(|(_, idle)| !idle.client.is_closed());
        let connection = match idle {
            Some((_, connection)) => connection,
            None => self.connect(None).await?,
        };
        let loan = Some((connection, slot));
        Ok(Session { pool: self.clone(), loan, is_in_transaction: false, turn: None, patience: ANSWER_PATIENCE })
    }

    fn take_back(&self, connection: Connection) {
        let mut idle = lock(&self.shared.idle);
        idle.push((Instant::now(), connection));
        if idle.len() > self.shared.server.pool_size && idle[0].0.elapsed() > SPARE_LIFE {
            idle.remove(0);
        }
    }
}

impl Session {
    pub async fn rows(&mut self, query: Query) -> Result<Vec<Row>> {
        let statement = self.prepare(&query).await?;
        let result = timeout(self.patience, self.client()?.query(&statement, &query.values())).await;
        let columns: Arc<[String]> = statement.columns().iter().map(|column| column.name().into()).collect();
        let row = |row: &tokio_postgres::Row| {
            let values = (0..columns.len()).map(|index| value(row, index)).collect::<std::result::Result<_, _>>()?;
            Ok(Row { columns: columns.clone(), values })
        };
        self.outcome(result.ok())?.iter().map(row).collect()
    }

    /// Counts the rows that they changed.
    pub async fn execute(&mut self, queries: Vec<Query>) -> Result<u64> {
        let mut prepared = Vec::new();
        for query in &queries {
            prepared.push((self.prepare(query).await?, query.values()));
        }
        let client = self.client()?;
        let all = try_join_all(prepared.iter().map(|(statement, values)| client.execute(statement, values)));
        let result = timeout(self.patience, all).await;
        Ok(self.outcome(result.ok())?.into_iter().sum())
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        let result = timeout(self.patience, self.client()?.batch_execute(script)).await;
        self.outcome(result.ok())
    }

    pub async fn be_patient(&mut self) -> Result<()> {
        self.run_script("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '1min'").await?;
        self.patience = LONG_PATIENCE;
        Ok(())
    }

    pub async fn commit(mut self: Box<Self>) -> Result<()> {
        self.run_script("COMMIT").await.map_err(|error| match error {
            StoreError::Unavailable(why) => {
                StoreError::Unavailable(format!("{why}; it may have been stored all the same"))
            }
            other => other,
        })?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub fn client(&self) -> Result<&Client> {
        self.loan.as_ref().map(|(connection, _)| &connection.client).ok_or_else(silent)
    }

    async fn prepare(&mut self, query: &Query) -> Result<Statement> {
        let key = (query.sql.to_string(), Vec::from_iter(query.parameters.iter().map(Bound::type_of)));
        if let Some(statement) = self.loan.as_ref().and_then(|(connection, _)| connection.statements.get(&key)) {
            return Ok(statement.clone());
        }
        let result = timeout(self.patience, self.client()?.prepare_typed(&key.0, &key.1)).await;
        let statement = self.outcome(result.ok())?;
        if let Some((connection, _)) = &mut self.loan {
            connection.statements.insert(key, statement.clone());
        }
        Ok(statement)
    }

    /// `None` is no answer in time.
    fn outcome<T>(&mut self, result: Option<std::result::Result<T, Error>>) -> Result<T> {
        let result = result.ok_or_else(silent).and_then(|result| Ok(result?));
        if matches!(result, Err(StoreError::Unavailable(_))) {
            // Whatever took this one has probably taken the others, and each would take as long to find out.
            self.loan = None;
            lock(&self.pool.shared.idle).clear();
        }
        result
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let (Some((connection, slot)), pool) = (self.loan.take(), self.pool.clone()) else { return };
        if !self.is_in_transaction {
            return pool.take_back(connection);
        }
        tokio::spawn(async move {
            if let Ok(Ok(())) = timeout(ANSWER_PATIENCE, connection.client.batch_execute("ROLLBACK")).await {
                pool.take_back(connection);
            }
            drop(slot);
        });
    }
}

impl Connection {
    pub async fn run_script(&self, script: &str) -> Result<()> {
        Ok(timeout(ANSWER_PATIENCE, self.client.batch_execute(script)).await.map_err(|_| silent())??)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Query {
    fn values(&self) -> Vec<&(dyn ToSql + Sync)> {
        self.parameters.iter().map(Bound::value).collect()
    }
}

impl Bound {
    pub fn value(&self) -> &(dyn ToSql + Sync) {
        match self {
            Self::Integer(number) => number,
            Self::Text(text) => text,
            Self::Bytes(bytes) => bytes,
        }
    }

    fn type_of(&self) -> Type {
        match self {
            Self::Integer(_) => Type::INT8,
            Self::Text(_) => Type::TEXT,
            Self::Bytes(_) => Type::BYTEA,
        }
    }
}

fn value(row: &tokio_postgres::Row, index: usize) -> std::result::Result<Value, Error> {
    Ok(match *row.columns()[index].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
        Type::INT4 => row.try_get::<_, Option<i32>>(index)?.into(),
        Type::BOOL => row.try_get::<_, Option<bool>>(index)?.into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(index)?.into(),
        _ => row.try_get::<_, Option<String>>(index)?.into(),
    })
}

fn silent() -> StoreError {
    StoreError::Unavailable("PostgreSQL does not answer".into())
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        /// Lost connections, deadlocks, a lack of resources, shutdowns and I/O errors.
        const PASSING_CLASSES: [&str; 5] = ["08", "40", "53", "57", "58"];
        /// The third is from a server that has become a standby. The last is from a statement that was prepared before a migration.
        const PASSING: [SqlState; 4] = [
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
            SqlState::READ_ONLY_SQL_TRANSACTION,
            SqlState::FEATURE_NOT_SUPPORTED,
        ];
        let Some(said) = error.as_db_error() else {
            let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
            // A certificate that is refused comes as invalid data.
            return match error.is_closed() || io.is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData) {
                true => Self::Unavailable(format!("the connection to PostgreSQL broke{cause}")),
                false => Self::Refused(format!("{error}{cause}")),
            };
        };
        // Its details would quote the row, which may hold people's words.
        let (code, why) = (said.code(), format!("PostgreSQL says: {}", said.message()));
        match PASSING.contains(code) || PASSING_CLASSES.iter().any(|class| code.code().starts_with(class)) {
            true => Self::Unavailable(why),
            false => Self::Refused(why),
        }
    }
}
