//! What model calls cost.

use serde::{Deserialize, Serialize};

/// The tokens of one model call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// The whole prompt, cached parts included.
    pub input: u64,
    /// The whole reply, reasoning included.
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The server reported nothing, so banto counted for itself.
    pub estimated: bool,
}

/// A quantity that budgets count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub tokens: i64,
    /// Millionths of a US dollar.
    pub micros: i64,
}

/// One model call's hold on the budgets.
#[derive(Clone, Debug)]
pub struct Reservation {
    /// Counts the run's calls from 1.
    pub call: i64,
    pub model: String,
    pub held: Amount,
    /// How many tokens of reply the budgets can still pay for.
    pub most_output: u64,
    /// The running totals that it was added to.
    pub accounts: Vec<String>,
}
