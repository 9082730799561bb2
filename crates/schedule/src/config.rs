//! The scheduler's settings.

use std::time::Duration;

use banto_core::settings::{Count, Limit, Minutes, Settings, key};

use crate::when::Hours;

#[derive(Clone, Debug)]
pub struct ScheduleConfig {
    pub is_enabled: bool,
    pub(crate) runs_startup_jobs: bool,
    /// How late a job may still be started.
    pub(crate) grace: Duration,
    /// This many failures in a row pause a job.
    pub(crate) max_failures: usize,
    /// For each job that names no number of its own, each day.
    pub(crate) daily_tokens: Option<u64>,
    pub(crate) heartbeat_interval: Option<Duration>,
    pub(crate) heartbeat_hours: Option<Hours>,
    pub(crate) maintenance_interval: Option<Duration>,
    pub(crate) poll_interval: Option<Duration>,
    pub(crate) loops: Loops,
}

/// The social accounts, and the least and the most time between two of an account's rounds.
#[derive(Clone, Debug)]
pub struct Loops {
    pub providers: Vec<&'static str>,
    pub gap: [Duration; 2],
}

impl ScheduleConfig {
    /// With a `poll_interval`, there are forges to look at.
    pub fn read(settings: &mut Settings, poll_interval: Option<Duration>, loops: Loops) -> Self {
        let minutes = |whole| Minutes(Duration::from_mins(whole));
        let heartbeat = key("heartbeat.interval_minutes", &["HEARTBEAT_INTERVAL_MINUTES"]);
        let maintenance = key("memory.maintenance.interval_minutes", &["MEMORY_MAINTENANCE_INTERVAL_MINUTES"]);
        Self {
            is_enabled: settings.get(key("schedule.enabled", &["SCHEDULER_ENABLED"]), true),
            runs_startup_jobs: settings.get(key("schedule.startup_enabled", &["STARTUP_ENABLED"]), true),
            grace: settings.get(key("schedule.grace_minutes", &["SCHEDULE_GRACE_MINUTES"]), minutes(60)).0,
            max_failures: settings.get(key("schedule.max_failures", &["JOB_MAX_FAILURES"]), Count(3)).0 as usize,
            daily_tokens: settings.get(key("budget.job_tokens", &["JOB_TOKEN_BUDGET"]), Limit(Some(1_000_000))).0,
            heartbeat_interval: settings.get(heartbeat, Limit(Some(minutes(120)))).0.map(|minutes| minutes.0),
            heartbeat_hours: settings.optional(key("heartbeat.active_hours", &["HEARTBEAT_ACTIVE_HOURS"])),
            maintenance_interval: settings.get(maintenance, Limit::<Minutes>(None)).0.map(|minutes| minutes.0),
            poll_interval,
            loops,
        }
    }
}
