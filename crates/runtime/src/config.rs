//! The runtime's settings.

use std::time::Duration;

use banto_core::settings::{Count, Seconds, Settings, key};
use banto_store::LEASE;

use crate::Budgets;

/// A lease is renewed at a beat, when a quarter of it has gone.
const SHORTEST_LEASE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct RuntimeConfig {
    /// For the kinds that have no limit of their own.
    pub max_concurrent_runs: usize,
    /// With none, jobs count as any other run.
    pub max_concurrent_jobs: Option<usize>,
    pub lease: Duration,
    /// How long a question stays open.
    pub approval_timeout: Duration,
    pub budgets: Budgets,
}

impl RuntimeConfig {
    /// `model` is the main model, which a budget in money needs a price for.
    pub fn read(settings: &mut Settings, model: Option<&str>) -> Self {
        let concurrent = settings.get(key("agent.max_concurrent_runs", &["MAX_CONCURRENT_RUNS"]), Count(1024));
        let timeout = settings.get(key("approvals.timeout", &["APPROVAL_TIMEOUT"]), Seconds(Duration::from_secs(3600)));
        let jobs = settings.optional::<Count>(key("worker.job_concurrency", &["JOB_CONCURRENCY"]));
        let lease_key = key("worker.lease", &["WORKER_LEASE"]);
        let Seconds(lease) = settings.get(lease_key.clone(), Seconds(LEASE));
        if lease < SHORTEST_LEASE {
            settings.reject(&lease_key, "a worker could not renew it in time; give 3 seconds or more");
        }
        Self {
            max_concurrent_runs: concurrent.0 as usize,
            max_concurrent_jobs: jobs.map(|jobs| jobs.0 as usize),
            lease,
            approval_timeout: timeout.0,
            budgets: Budgets::read(settings, model),
        }
    }
}
