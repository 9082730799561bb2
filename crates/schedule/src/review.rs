//! What follows a run's end, or the failure of its delivery: the report, and a pause if it keeps going wrong.

use banto_core::{Duty, NewRun, Notice, Run, Status, notice};
use banto_store::{JobFilter, JobWrite, Occurrence};

use crate::job::{Job, State};
use crate::terms::{Destination, Task};
use crate::view::{Delivery, delivery};
use crate::watch::hash;
use crate::{Jobs, Result, show};

/// How far beyond the allowed failures to look, past times that were missed or whose outcome is still open.
const LOOK_BACK: usize = 20;
const DAY_MS: i64 = 24 * 60 * 60 * 1000;

impl Jobs {
    pub(crate) async fn review(&self, occurrence: &Occurrence, now: i64) -> Result<Vec<JobWrite>> {
        let Occurrence { job: name, seq, review, run, .. } = occurrence;
        let mut writes = vec![JobWrite::Reviewed(name.clone(), *seq, *review)];
        let job =
            self.stored(JobFilter::Named(name)).await?.pop().filter(|job| job.created_at <= occurrence.created_at);
        if let Some(run) = run.as_ref().filter(|run| run.kind == Task::Poll.kind()) {
            // It comes too often for each outcome to be news, and it is never paused, since the fault is elsewhere.
            let key = format!(
                "poll/{:x}",
                hash((run.result.as_ref().map(|why| why.replace(char::is_numeric, "")), now / DAY_MS))
            );
            writes.extend(self.report(Some(key), &outcome(name, run)).filter(|_| run.status == Status::Failed));
            return Ok(writes);
        }
        // The outbox reports a failed delivery itself.
        if let Some(run) = run.as_ref().filter(|_| occurrence.is_end_news()) {
            writes.extend(self.report(None, &outcome(name, run)));
            writes.extend(self.pass_on(name, run));
        }
        // An outage must only delay a loop.
        let Some(job) = job.filter(|job| has_failed(occurrence) == Some(true) && job.terms.task != Task::Social) else {
            return Ok(writes);
        };
        let is_cut_off = delivery(occurrence).0 == Delivery::Failed;
        let has_heard = job.terms.to.is_some() && job.terms.to == job.terms.owner_at && !is_cut_off;
        if job.state == State::Active {
            let most = self.config.max_failures;
            let latest = self.store.occurrences(Some(name), None, (most + LOOK_BACK).min(500) as u32).await?;
            let outcomes = latest.iter().filter(|each| each.created_at >= job.changed_at).filter_map(has_failed);
            if outcomes.take_while(|has_failed| *has_failed).count() >= most {
                let why = notice!("It has failed {most} times in a row.", "{most} 回続けて失敗しました。");
                writes.extend(self.pause(job, now, &why, is_cut_off));
            }
        } else if job.state == State::Finished && !has_heard {
            writes.extend(self.tell_owner(&job, &failed(name), is_cut_off));
        }
        Ok(writes)
    }

    pub(crate) fn pause(&self, mut job: Job, now: i64, why: &Notice, is_cut_off: bool) -> Vec<JobWrite> {
        job.enter(State::Paused, now);
        let (name, Notice { english, japanese }) = (&job.name, why);
        let notice = notice!(
            "⏸️ Job `{name}` is paused. {english} `/schedule history {name}` has the details, and `/schedule toggle {name}` resumes it.",
            "⏸️ ジョブ `{name}` を一時停止しました。{japanese}詳細は `/schedule history {name}`、再開は `/schedule toggle {name}` です。",
        );
        tracing::warn!("{}", notice.english);
        self.tell_owner(&job, &notice, is_cut_off)
            .into_iter()
            .chain(self.report(None, &notice))
            .chain([job.save()])
            .collect()
    }

    /// A conversation that is read over HTTP has no outbox, so the result is added to it.
    fn pass_on(&self, name: &str, run: &Run) -> Option<JobWrite> {
        let (to, failure) = (Destination::Conversation(run.duty()?.tells.clone()?), failed(name));
        let text = match run.status {
            Status::Done => run.result.as_deref()?,
            Status::Failed => failure.text(self.lang),
            _ => return None,
        };
        let message = self.message(&to, run.person.clone(), Duty { job: name.into(), ..Duty::default() }, text);
        Some(JobWrite::Queue(NewRun { untrusted: run.untrusted, ..message }))
    }
}

fn failed(name: &str) -> Notice {
    Duty { job: name.into(), ..Duty::default() }.failure()
}

/// `None` if it had no run, or if how it went is still open or says nothing about the job.
fn has_failed(occurrence: &Occurrence) -> Option<bool> {
    match (occurrence.run.as_ref()?.status, delivery(occurrence).0) {
        (Status::Failed, _) | (Status::Done, Delivery::Failed) => Some(true),
        (Status::Done, Delivery::Pending) => None,
        (Status::Done, _) => Some(false),
        _ => None,
    }
}

/// Never has the reply, whose audience may not be the report channel's. Maintenance and loops reply with numbers and warnings only.
fn outcome(name: &str, run: &Run) -> Notice {
    let (took, result) =
        (run.finished_at.unwrap_or(run.created_at) - run.created_at, run.result.as_deref().unwrap_or_default());
    match run.status {
        Status::Failed => {
            let why = show::error(result);
            notice!(
                "❌ Job `{name}` failed after {took} ms: {why}",
                "❌ ジョブ `{name}` は失敗しました（{took} ms）: {why}"
            )
        }
        Status::Cancelled => notice!(
            "🛑 Job `{name}` was stopped after {took} ms.",
            "🛑 ジョブ `{name}` は停止されました（{took} ms）。"
        ),
        _ if [Task::Maintenance.kind(), Task::Social.kind()].contains(&run.kind) => {
            notice!(
                "✅ Job `{name}` ran in {took} ms. {result}",
                "✅ ジョブ `{name}` を実行しました（{took} ms）。{result}"
            )
        }
        _ => notice!("✅ Job `{name}` ran in {took} ms.", "✅ ジョブ `{name}` を実行しました（{took} ms）。"),
    }
}
