//! What this process has done since it started. The numbers only ever grow.

use std::collections::BTreeMap;

use banto_core::{Run, Status, Usage, lock, now_ms};

use crate::Runtime;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// By kind and status: how many runs ended, and the milliseconds from their acceptance to their end.
    pub ended: BTreeMap<(String, &'static str), (u64, i64)>,
    /// By model: how many calls were billed, their tokens, and their millionths of a dollar.
    pub calls: BTreeMap<String, (u64, Usage, i64)>,
}

impl Runtime {
    pub fn tally(&self) -> Tally {
        lock(&self.tally).clone()
    }

    pub(crate) fn count_end(&self, run: &Run, status: Status) {
        let mut tally = lock(&self.tally);
        let (count, time) = tally.ended.entry((run.kind.0.clone(), status.name())).or_default();
        *count += 1;
        *time += (now_ms() - run.created_at).max(0);
    }

    pub(crate) fn count_call(&self, model: &str, usage: Usage, micros: i64) {
        if usage != Usage::default() {
            let mut tally = lock(&self.tally);
            let total = tally.calls.entry(model.into()).or_default();
            *total = (total.0 + 1, total.1 + usage, total.2 + micros);
        }
    }
}
