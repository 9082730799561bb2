//! A job: its terms, and how far it has got.

use banto_core::Audience;
use banto_store::{JobFilter, JobRow, JobWrite};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::terms::{Source, Terms};
use crate::{Jobs, Result, When};

/// How long a one-off stays after its time, so that it can be looked up and run again.
const FINISHED_KEPT_MS: i64 = 30 * 24 * 60 * 60 * 1000;

/// Times are Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub name: String,
    #[serde(skip)]
    pub version: Option<String>,
    pub terms: Terms,
    pub state: State,
    /// Only while it is active.
    pub next_at: Option<i64>,
    /// The stagger that was drawn for that time.
    pub delay: i64,
    /// When its state or terms last changed. Failures from before do not count.
    pub changed_at: i64,
    pub created_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "JobState")]
pub enum State {
    Active,
    /// By a person.
    Off,
    /// By banto, because something is wrong.
    Paused,
    /// A one-off whose time has come.
    Finished,
}

impl Job {
    pub fn new(name: &str, terms: Terms, now: i64) -> Self {
        let state = if terms.is_enabled { State::Active } else { State::Off };
        let mut job = Self {
            name: name.into(),
            version: None,
            terms,
            state,
            next_at: None,
            delay: 0,
            changed_at: now,
            created_at: now,
        };
        job.enter(state, now);
        job
    }

    /// An edit resumes a paused job. One that leaves the timing alone keeps the next time, and does not revive a one-off.
    pub fn with_terms(mut self, terms: Terms, now: i64) -> Self {
        if terms == self.terms {
            return self;
        }
        let is_as_before = terms.has_timing_of(&self.terms) && terms.is_enabled == self.terms.is_enabled;
        // The zone may be the system's, which changes when a laptop travels.
        let wording = |terms: &Terms| (terms.schedule.clone(), terms.is_oneshot);
        let state = match self.state {
            _ if !terms.is_enabled => State::Off,
            State::Off if terms.source == Source::Settings => State::Off,
            State::Finished if wording(&terms) == wording(&self.terms) => State::Finished,
            _ => State::Active,
        };
        (self.terms, self.changed_at) = (terms, now);
        if !is_as_before || state != self.state {
            self.enter(state, now);
        }
        self
    }

    pub fn enter(&mut self, state: State, now: i64) {
        (self.state, self.changed_at) = (state, now);
        self.plan(if state == State::Active { self.terms.after(now) } else { None }, now);
    }

    /// An active job with no next time is finished, unless it waits for the daemon's next start.
    pub fn plan(&mut self, next_at: Option<i64>, now: i64) {
        (self.next_at, self.delay) = (next_at, fastrand::u64(..=self.terms.stagger_ms) as i64);
        if next_at.is_none() && self.state == State::Active && self.terms.when != When::Startup {
            (self.state, self.changed_at) = (State::Finished, now);
        }
    }

    pub fn is_private(&self) -> bool {
        matches!(self.terms.audience, Audience::Person(_))
    }

    pub fn next_times(&self, count: usize) -> Vec<i64> {
        let times = std::iter::successors(self.next_at, |time| self.terms.after(*time));
        times.take(if self.terms.is_one_off() { 1 } else { count }).collect()
    }

    /// Declared jobs by name, and then the others by age, so that a new one does not change the others' numbers.
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        let age = |job: &Self| (job.terms.source == Source::Request).then_some(job.created_at);
        (age(self), &self.name).cmp(&(age(other), &other.name))
    }

    pub fn from_row(row: &JobRow) -> serde_json::Result<Self> {
        Ok(Self { version: row.version.clone(), ..serde_json::from_str(&row.body)? })
    }

    pub fn save(&self) -> JobWrite {
        JobWrite::Save(self.row())
    }

    pub fn remove(&self) -> JobWrite {
        JobWrite::Remove(self.row())
    }

    fn row(&self) -> JobRow {
        let is_requested = self.terms.source == Source::Request;
        JobRow {
            name: self.name.clone(),
            version: self.version.clone(),
            owner: self.terms.owner.id.clone(),
            // A terminal looks after the jobs at its place, and cannot know what the daemon's files and settings say.
            place: self.terms.place().filter(|_| is_requested).cloned(),
            is_declared: !is_requested || self.terms.when == When::Startup,
            due_at: self.next_at.map(|time| time + self.delay),
            expires_at: (is_requested && self.state == State::Finished).then_some(self.changed_at + FINISHED_KEPT_MS),
            body: serde_json::json!(self).to_string(),
        }
    }
}

impl Jobs {
    /// One that is damaged is left out. The scheduler reports it when it is due.
    pub(crate) async fn stored(&self, filter: JobFilter<'_>) -> Result<Vec<Job>> {
        Ok(self.store.jobs(filter).await?.iter().flat_map(Job::from_row).collect())
    }
}
