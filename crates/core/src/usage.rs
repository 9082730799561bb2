//! What model calls cost.

use std::ops::{Add, Sub};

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

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, u64::saturating_add)
    }
}

/// Never below nothing.
impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, u64::saturating_sub)
    }
}

impl Usage {
    fn with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
            estimated: self.estimated || other.estimated,
        }
    }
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
    /// Cached input counts for a tenth in token budgets. An AI CLI sends its whole context with each of many calls.
    pub discounts_cache: bool,
    /// The running totals that it was added to.
    pub accounts: Vec<String>,
}

/// From millionths of a US dollar, which is how money is counted.
pub fn dollars(micros: i64) -> f64 {
    micros as f64 / 1e6
}
