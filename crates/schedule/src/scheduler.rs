//! The one loop that makes due jobs into runs.

use std::convert::Infallible;
use std::time::Duration;

use banto_core::text::preview;
use banto_core::{Notice, Place, notice};
use banto_runtime::{BEAT, Runtime, next_beat};
use banto_store::{JobFilter, JobRow, JobWrite, Start};
use tokio::time::{Instant, timeout_at};

use crate::due::{Verdict, decide};
use crate::job::{Job, State};
use crate::watch::{Watch, hash};
use crate::when::for_people;
use crate::{Jobs, Result, Task, When, show};

/// How many jobs go into one transaction.
const BATCH: u32 = 100;
/// Of the changes that are found at once. The rest are counted.
const REPORTED_CHANGES: usize = 10;
const HOUR_MS: i64 = 60 * 60 * 1000;
const CLOCK_SEEN: &str = "scheduler.clock";

struct Scheduler<'a> {
    jobs: &'a Jobs,
    runtime: &'a Runtime,
    only: Option<&'a Place>,
    watch: Watch,
    has_started: bool,
    runs_starters: bool,
    next_look: Instant,
    /// What the clock read, to within an hour, when it was last looked at.
    seen_at: i64,
}

impl Jobs {
    /// Looks after the jobs at one terminal, or after every job while this process is the one elected for that. It can be
    /// dropped at any moment, and it does no harm if several run at once.
    pub async fn work(&self, runtime: &Runtime, only: Option<&Place>) -> Infallible {
        if !self.config.is_enabled {
            return std::future::pending().await;
        } else if only.is_some() {
            return self.schedule(runtime, only, false).await;
        }
        let (seat, mut runs_starters) = (runtime.seat("scheduler"), self.config.runs_startup_jobs);
        loop {
            seat.won().await;
            tokio::select! {
                never = self.schedule(runtime, None, std::mem::take(&mut runs_starters)) => return never,
                () = seat.lost() => {}
            }
        }
    }

    async fn schedule(&self, runtime: &Runtime, only: Option<&Place>, runs_starters: bool) -> Infallible {
        let (watch, next_look) = (Watch::default(), Instant::now());
        let has_started = only.is_some();
        let mut scheduler =
            Scheduler { jobs: self, runtime, only, watch, has_started, runs_starters, next_look, seen_at: 0 };
        let mut is_failing = false;
        loop {
            let result = scheduler.pass().await;
            if let Some(error) = result.as_ref().err().filter(|_| !is_failing) {
                tracing::error!("jobs cannot be started for now: {error}");
            }
            is_failing = result.is_err();
            let wake_at = result.unwrap_or_else(|_| Instant::now() + BEAT);
            if timeout_at(wake_at, self.changed.notified()).await.is_ok() {
                // A command may have queued a run.
                let _ = scheduler.start_runs().await;
            }
        }
    }
}

impl Scheduler<'_> {
    /// Returns when to make the next one.
    async fn pass(&mut self) -> Result<Instant> {
        if Instant::now() >= self.next_look {
            // Other processes change jobs, people edit files, and a timer stands still while a laptop sleeps.
            self.next_look = next_beat(BEAT);
            match (self.has_started, self.only) {
                (false, _) => self.start().await?,
                (true, None) => self.load_edits().await?,
                (true, Some(_)) => {}
            }
        }
        let agenda = self.jobs.store.agenda(self.only).await?;
        if self.only.is_none() {
            self.follow_clock(agenda.now).await?;
        }
        let wait = agenda.next_due.map_or(BEAT, |due| Duration::from_millis((due - agenda.now).max(0) as u64));
        if agenda.has_reviews {
            // First, so that a job that is to be paused does not run once more.
            for occurrence in self.jobs.store.to_review(self.only, BATCH).await? {
                self.commit(&self.jobs.review(&occurrence, agenda.now).await?).await?;
            }
        }
        if wait.is_zero() {
            self.queue_due().await?;
        }
        Ok(if agenda.has_reviews { Instant::now() } else { self.next_look.min(Instant::now() + wait.min(BEAT)) })
    }

    /// Brings the stored jobs in line with the files and settings, and makes the start-up jobs due.
    async fn start(&mut self) -> Result<()> {
        let jobs = self.jobs;
        self.watch = Watch::default();
        jobs.store.catch_up_on_files().await?;
        self.seen_at = jobs.store.state(CLOCK_SEEN).await?.and_then(|time| time.parse().ok()).unwrap_or(0);
        let mut names = self.edited().await?;
        names.extend(jobs.store.jobs(JobFilter::Declared).await?.into_iter().map(|row| row.name));
        names.sort();
        names.dedup();
        let starters = self.load(&names).await?;

        let (now, mut writes) = (jobs.store.now().await?, Vec::new());
        for name in starters.iter().filter(|_| self.runs_starters) {
            for mut job in jobs.stored(JobFilter::Named(name)).await? {
                job.plan(Some(now), now);
                writes.push(job.save());
            }
        }
        self.has_started = self.commit(&writes).await?;
        Ok(())
    }

    /// A clock that is put back a little repeats nothing. One that goes back by over a day was wrong, and so are the
    /// times that were worked out from it.
    async fn follow_clock(&mut self, now: i64) -> Result<()> {
        let jobs = self.jobs;
        if now < self.seen_at - 24 * HOUR_MS {
            let line = notice!(
                "⚠️ The clock has gone back by more than a day, so repeating jobs are planned afresh.",
                "⚠️ 時計が 1 日以上戻ったため、繰り返しのジョブの予定を立て直しました。",
            );
            let mut writes = Vec::from_iter(jobs.report(None, &line));
            for mut job in jobs.stored(JobFilter::All).await? {
                if job.state == State::Active && !job.terms.is_one_off() && job.next_at > job.terms.after(now) {
                    job.enter(State::Active, now);
                    writes.push(job.save());
                }
            }
            if !self.commit(&writes).await? {
                return Ok(());
            }
            tracing::warn!("{}", line.english);
        } else if now < self.seen_at + HOUR_MS {
            return Ok(());
        }
        self.seen_at = now;
        jobs.store.set_state(CLOCK_SEEN, &now.to_string()).await
    }

    async fn load_edits(&mut self) -> Result<()> {
        let names = self.edited().await?;
        self.load(&names).await.map(drop)
    }

    async fn edited(&mut self) -> Result<Vec<String>> {
        match self.watch.changes(self.jobs) {
            Ok(names) => Ok(names),
            Err(_) if self.has_started => Ok(Vec::new()),
            Err(error) => {
                self.commit(&Vec::from_iter(self.fault(&self.jobs.unlisted(&error)))).await.map(|_| Vec::new())
            }
        }
    }

    /// Stores what these names declare now, and returns those that are active start-up jobs.
    async fn load(&mut self, names: &[String]) -> Result<Vec<String>> {
        let mut starters = Vec::new();
        for (index, batch) in names.chunks(BATCH as usize).enumerate() {
            let stored = self.load_batch(batch, &mut starters).await;
            let unread = if stored.is_err() { &names[index * BATCH as usize..] } else { batch };
            unread.iter().filter(|_| !matches!(stored, Ok(true))).for_each(|name| self.watch.forget(name));
            stored?;
            tokio::task::yield_now().await;
        }
        Ok(starters)
    }

    async fn load_batch(&self, names: &[String], starters: &mut Vec<String>) -> Result<bool> {
        let (jobs, now) = (self.jobs, self.jobs.store.now().await?);
        let (mut writes, mut changes) = (Vec::new(), Vec::new());
        for name in names {
            let row = jobs.store.jobs(JobFilter::Named(name)).await?.pop();
            let stored = row.as_ref().and_then(|row| Job::from_row(row).ok());
            let current = jobs.current(name, stored.clone(), now);
            writes.extend(current.faults.iter().filter_map(|fault| self.fault(fault)));
            let is_starter = |job: &&Job| job.terms.when == When::Startup && job.state == State::Active;
            starters.extend(current.job.as_ref().filter(is_starter).map(|_| name.clone()));
            match (stored, current.job) {
                (Some(old), None) => {
                    writes.extend([old.remove(), JobWrite::CallOff(name.clone())]);
                    changes.push(show::removed(&old));
                }
                (old, Some(new)) if old.as_ref() != Some(&new) => {
                    changes.push(show::changed(&new));
                    writes.extend((new.state == State::Off).then(|| JobWrite::CallOff(name.clone())));
                    // A row that is damaged is written over.
                    writes.push(Job { version: row.and_then(|row| row.version), ..new }.save());
                }
                _ => {}
            }
        }
        changes.iter().for_each(|change| tracing::info!("{}", change.english));
        let more = changes.len().saturating_sub(REPORTED_CHANGES);
        changes.truncate(REPORTED_CHANGES);
        changes.extend((more > 0).then(|| notice!("And {more} more.", "ほか {more} 件。")));
        writes.extend(Notice::joined(changes).and_then(|all| jobs.report(None, &all)));
        self.commit(&writes).await
    }

    /// The same fault is reported once a day at most, however often the file is read.
    fn fault(&self, fault: &str) -> Option<JobWrite> {
        tracing::warn!("{}", self.jobs.redactor.redact(fault));
        let key = format!("fault/{:x}", hash((fault, jiff::Timestamp::now().as_second() / 86_400)));
        self.jobs.report(Some(key), &Notice::plain(format!("⚠️ {fault}")))
    }

    /// Moving a job on and queuing its run are one write, so an occurrence has exactly one run whenever banto dies.
    async fn queue_due(&mut self) -> Result<()> {
        let jobs = self.jobs;
        let due = jobs.store.jobs(JobFilter::Due { place: self.only, limit: BATCH }).await?;
        // With many files, an edit may not have had its turn.
        let edited = due.iter().filter(|row| row.is_declared && self.watch.is_edited(jobs, &row.name));
        let edited = Vec::from_iter(edited.map(|row| row.name.clone()));
        if !edited.is_empty() {
            return self.load(&edited).await.map(drop);
        }
        let (now, mut writes) = (jobs.store.now().await?, Vec::new());
        for row in due {
            match Job::from_row(&row) {
                Ok(job) => writes.extend(self.occur(job, now).await?),
                Err(error) => {
                    let name = preview(&row.name, 64);
                    writes.extend(
                        self.fault(&format!("Job `{name}` is damaged, and will not run: {error}. Add it again.")),
                    );
                    writes.push(JobWrite::Save(JobRow { due_at: None, ..row }));
                }
            }
        }
        self.commit(&writes).await.map(drop)
    }

    async fn occur(&self, mut job: Job, now: i64) -> Result<Vec<JobWrite>> {
        let (jobs, first, mut writes) = (self.jobs, job.next_at.unwrap_or(now), Vec::new());
        if let Some(why) = jobs.lacks_authority(&job).await? {
            return Ok(jobs.pause(job, now, &why, false));
        }
        let Verdict { missed, run, next_at } = decide(&job, first, now, jobs.config.grace.as_millis() as i64);
        let (name, since, zone) = (&job.name, for_people(first, &job.terms.zone()), &job.terms.zone);
        let mut trouble: Option<(Option<String>, Notice)> = None;
        if missed > 0 {
            writes.push(JobWrite::Occur(jobs.occurrence(&job, first, Start::Missed, missed)));
            let line = notice!(
                "⚠️ Job `{name}` missed {missed} of its times, from {since} ({zone}) on, because banto was not running.",
                "⚠️ banto が停止していたため、ジョブ `{name}` は {since}（{zone}）以降の {missed} 回を実行できませんでした。",
            );
            trouble = Some((None, line));
        }
        match (run, jobs.store.open_run_of(name).await?) {
            (Some((due_at, is_late)), None) => {
                writes.push(JobWrite::Occur(jobs.occurrence(
                    &job,
                    due_at,
                    if is_late { Start::Late } else { Start::OnTime },
                    1,
                )));
            }
            (Some((due_at, _)), Some(open)) => {
                writes.push(JobWrite::Occur(jobs.occurrence(&job, due_at, Start::Skipped, 1)));
                let line = notice!(
                    "⚠️ Job `{name}` is skipped until its run `{open}` has ended.",
                    "⚠️ ジョブ `{name}` は、run `{open}` が終わるまでスキップされます。",
                );
                trouble = trouble.or(Some((Some(format!("skipped/{open}")), line)));
            }
            (None, _) => {}
        }
        // The next poll or round finds all that one which was missed or skipped would have.
        if let Some((key, line)) = trouble.filter(|_| !matches!(job.terms.task, Task::Poll | Task::Social)) {
            tracing::warn!("{}", line.english);
            writes.extend(jobs.report(key, &line));
            let is_unheard = job.terms.is_one_off() || (job.terms.task == Task::Reminder && run.is_none());
            writes.extend(if is_unheard { jobs.tell_owner(&job, &line, false) } else { Vec::new() });
        }
        match job.terms.is_one_off() {
            true => job.enter(State::Finished, now),
            false => job.plan(next_at, now),
        }
        writes.push(job.save());
        Ok(writes)
    }

    /// False if another process was quicker, in which case the next pass sees what it did.
    async fn commit(&self, writes: &[JobWrite]) -> Result<bool> {
        if writes.is_empty() {
            return Ok(true);
        }
        let is_written = self.jobs.store.write_jobs(writes, None).await?;
        self.start_runs().await.map(|()| is_written)
    }

    /// A terminal works only on the runs that it has made its own.
    async fn start_runs(&self) -> Result<()> {
        match self.only {
            Some(place) => drop(self.runtime.adopt(place).await?),
            None => self.runtime.look_for_work(),
        }
        Ok(())
    }
}
