//! Pauses that all of a platform's senders keep.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use banto_core::lock;
use tokio::time::Instant;

use crate::fault::{Fault, FaultKind};

/// A longer pause is left to the caller, who may have something better to do.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(crate) struct Pace(Mutex<HashMap<String, Instant>>);

impl Pace {
    pub fn pause(&self, scope: &str, length: Duration) {
        let (mut pauses, now) = (lock(&self.0), Instant::now());
        pauses.retain(|_, until| *until > now);
        let until = pauses.entry(scope.into()).or_insert(now);
        *until = (*until).max(now + length.min(LONGEST_PAUSE));
    }

    /// Unless the scope is paused, pauses it and returns true.
    pub fn try_turn(&self, scope: &str, length: Duration) -> bool {
        let is_free = lock(&self.0).get(scope).is_none_or(|until| *until <= Instant::now());
        if is_free {
            self.pause(scope, length);
        }
        is_free
    }

    /// Returns when none of the scopes is paused.
    pub async fn wait(&self, scopes: &[&str]) -> Result<(), Fault> {
        loop {
            let until = scopes.iter().filter_map(|scope| lock(&self.0).get(*scope).copied()).max();
            match until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now())) {
                Duration::ZERO => return Ok(()),
                left if left > LONGEST_WAIT => return Err(too_fast(left)),
                left => tokio::time::sleep(left).await,
            }
        }
    }
}

pub(crate) fn too_fast(wait: Duration) -> Fault {
    let wait = wait.min(LONGEST_PAUSE);
    Fault::new(FaultKind::Later(Some(wait)), format!("The rate limit is reached for {} s.", wait.as_secs().max(1)))
}
