//! All of banto's SQL, and the one way to replace a file. A statement runs unchanged on SQLite and PostgreSQL, unless
//! its module is about one of them.

mod accept;
mod answers;
mod approvals;
mod attachments;
mod checkouts;
mod claims;
mod copy;
mod credentials;
mod deeds;
mod erase;
pub mod files;
mod finish;
mod heard;
mod jobs;
mod journal;
mod leases;
mod memories;
mod mirror;
mod occurrences;
mod open;
mod outbox;
mod pairings;
mod past;
mod people;
mod postings;
mod prune;
mod revisions;
mod runs;
mod seats;
mod server;
mod signals;
mod snapshot;
mod sql;
mod state;
mod tasks;
mod tokens;
mod turns;
mod usage;
mod users;

use std::sync::Arc;
use std::time::Duration;

use banto_core::{Halt, notice};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use accept::{Accepted, Throttle};
pub use answers::KeptAnswer;
pub use approvals::{Answered, Answering, Asked};
pub use checkouts::KeptWork;
pub use claims::{Claim, Claimed, FULL_CLAIM, Share};
pub use copy::Copied;
pub use credentials::{AttemptLimits, Credential, CredentialKind};
pub use deeds::{Deed, DeedRow, Entered, NewDeed, Stage};
pub use finish::Ending;
pub use jobs::{Agenda, JobFilter, JobRow, JobWrite};
pub use leases::{Holder, LEASE, Lease, Release, Running};
pub use memories::{Kind, NewRecord, Reader, Record, Trust, audience_name};
pub use occurrences::{NewOccurrence, Occurrence, Start};
pub use outbox::{Delivered, Delivery, DeliveryStatus, Draft, NextPiece, Taken};
pub use pairings::Pairing;
pub use past::{Adopted, PastDeed, PastRun, PastUsage};
pub use people::{Identity, LinkFault};
pub use postings::{Posting, Section};
pub use revisions::{Change, CoreEdit, Revised, Revision, Undone};
pub use runs::RunFilter;
pub use server::Server;
pub use signals::{Signal, Signals};
pub use snapshot::export;
pub use tasks::{Started, TaskFilter, TaskRow, Wish};
pub use tokens::{Refresh, TokenLine, Tokens};
pub use usage::{Account, Call, Grouping, Reserved, UsageRow, day_account, job_account, user_account};
pub use users::{Allowance, Clash, Login, Preferences, User, Vouched};

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another worker has taken the run over")]
    LeaseLost,
    #[error("it was written by a newer banto ({0}). Nothing was changed; install that release or a later one")]
    Newer(String),
    #[error("a stored record cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// The same operation may work later.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}. If the file is damaged, restore it from a backup, or move it away to start afresh")]
    Broken(String),
    /// PostgreSQL would not do it, and will not later either.
    #[error("{0}")]
    Refused(String),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::LeaseLost => Self::LeaseLost,
            StoreError::Unavailable(_) => Self::NoDatabase,
            _ => Self::Failed(notice!(
                "The database failed: {error}. Run `banto doctor`.",
                "データベースでエラーが起きました: {error}。`banto doctor` を実行してください。",
            )),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    db: sql::Database,
    lease: Duration,
    /// Only with PostgreSQL.
    mirror: Option<Arc<mirror::Mirror>>,
}

impl Store {
    /// Whether workers with other homes may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.db, sql::Database::Postgres(_))
    }

    /// The same store, with a connection that others leave free. However busy a worker is, it has to renew its leases.
    pub fn ahead(&self) -> Self {
        match &self.db {
            sql::Database::Sqlite(_) => self.clone(),
            sql::Database::Postgres(pool) => Self { db: sql::Database::Postgres(pool.ahead()), ..self.clone() },
        }
    }

    /// How long a silent worker keeps what it holds.
    pub fn lease(&self) -> Duration {
        self.lease
    }

    fn lease_ms(&self) -> i64 {
        self.lease.as_millis() as i64
    }
}

/// Repeats an operation for as long as the database is away. Doing it twice must do no harm.
pub async fn persist<T, F: Future<Output = Result<T>>>(operation: impl Fn() -> F) -> Result<T> {
    let mut has_waited = false;
    loop {
        match operation().await {
            Err(StoreError::Unavailable(why)) if !has_waited => tracing::error!("waiting for the database: {why}"),
            Err(StoreError::Unavailable(_)) => {}
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        has_waited = true;
    }
}

/// A unit variant's name, as stored in a column.
fn name_of(variant: &impl Serialize) -> Result<String> {
    Ok(serde_json::from_value(serde_json::to_value(variant)?)?)
}

fn from_name<T: DeserializeOwned>(name: String) -> Result<T> {
    Ok(serde_json::from_value(name.into())?)
}

/// What banto stores is parsed JSON wrapped in a few more levels, so the parser's own limit on depth must not apply.
fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.disable_recursion_limit();
    Ok(T::deserialize(&mut parser)?)
}
