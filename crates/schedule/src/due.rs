//! Decides what becomes of a job whose time has come, perhaps long ago.

use crate::job::Job;
use crate::terms::Task;

/// A run that starts later than this is marked late.
const LATE_MS: i64 = 3000;
/// Counting stops here, so that a long downtime takes no long count.
const MAX_COUNTED: usize = 1000;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    /// How many times pass with no run, from the job's `next_at` on.
    pub missed: i64,
    /// The time that gets a run, and whether that is late.
    pub run: Option<(i64, bool)>,
    pub next_at: Option<i64>,
}

pub(crate) fn decide(job: &Job, first: i64, now: i64, grace_ms: i64) -> Verdict {
    // Each gap is drawn afresh, and counts from the round before. A round that is late makes up for any that were missed.
    if job.terms.task == Task::Social {
        return Verdict { missed: 0, run: Some((now, false)), next_at: job.terms.after(now) };
    }
    let (terms, zone, now) = (&job.terms, job.terms.zone(), (now - job.delay).max(first));
    let latest = if terms.is_one_off() { first } else { terms.when.latest(first, now, &zone) };
    let is_late = now - latest > LATE_MS;
    // These are worth doing however late it is.
    let is_patient =
        matches!(terms.task, Task::Maintenance | Task::Poll) || (terms.task == Task::Reminder && terms.is_one_off());
    let is_in_hours = terms.hours.is_none_or(|hours| hours.contain(if is_late { now } else { latest }, &zone));
    let runs = is_in_hours && (!is_late || is_patient || now - latest <= grace_ms);

    let times = std::iter::successors(Some(first), |time| terms.after(*time));
    let missed = times.take_while(|time| *time < latest + i64::from(!runs)).take(MAX_COUNTED).count() as i64;
    let next_at = if terms.is_one_off() {
        None
    } else {
        terms.after(latest).filter(|next| *next > now).or_else(|| terms.after(now))
    };
    Verdict { missed, run: runs.then_some((latest, is_late)), next_at }
}
