//! Jobs that another program has been running.

use banto_core::Place;
use banto_store::JobFilter;
use jiff::tz::TimeZone;

use crate::job::{Job, State};
use crate::terms::{Destination, Source, Task, Terms};
use crate::when::{cron, rfc3339};
use crate::{Jobs, Result, When};

#[derive(Debug)]
pub struct InheritedJob {
    pub name: String,
    pub label: Option<String>,
    pub text: String,
    /// With this, it calls no model.
    pub posts: Option<String>,
    pub when: When,
    pub zone: TimeZone,
    pub place: Place,
    pub tools: Vec<String>,
    pub is_enabled: bool,
    /// Unix milliseconds.
    pub created_at: i64,
}

#[derive(Clone, Copy)]
pub enum Arrival {
    First,
    /// It has changed in the other program since. Unless it was turned on or off there, it stays on or off as it is here.
    Again {
        is_switched: bool,
    },
}

impl InheritedJob {
    /// All that may change in the other program.
    pub fn meaning(&self) -> String {
        let Self { label, text, when, place, is_enabled, .. } = self;
        format!("{label:?} {text:?} {when:?} {place} {is_enabled}")
    }
}

impl Jobs {
    /// The inner error says why it cannot be kept. A one-off whose time has passed is left for the scheduler to find.
    pub async fn adopt(&self, old: &InheritedJob, arrival: Arrival) -> Result<Result<(), String>> {
        let (now, task) = (self.store.now().await?, if old.posts.is_some() { Task::Reminder } else { Task::Job });
        let schedule = match &old.when {
            When::Cron(pattern) => match cron(pattern) {
                Ok(_) => pattern.clone(),
                Err(_) => {
                    return Ok(Err(format!(
                        "`{pattern}` is no cron expression. Add the job anew with `banto schedule add`"
                    )));
                }
            },
            When::Once(at) => rfc3339(*at, &old.zone),
            When::Every(gap) => format!("every {} seconds", gap / 1000),
            When::Startup => "startup".into(),
        };
        let (version, is_enabled) = match (arrival, self.stored(JobFilter::Named(&old.name)).await?.pop()) {
            (Arrival::First, _) => (None, old.is_enabled),
            (Arrival::Again { .. }, None) => return Ok(Err("it has changed there, but has been removed here".into())),
            (Arrival::Again { is_switched }, Some(earlier)) => {
                (earlier.version, if is_switched { old.is_enabled } else { earlier.state != State::Off })
            }
        };
        let mut terms = Terms::new(Source::Request, task, self.redactor.redact(&old.text), &old.zone);
        terms.send_to(old.place.clone());
        let terms = Terms {
            owner_at: Some(Destination::Place(old.place.clone())),
            label: old.label.clone(),
            posts: old.posts.as_ref().map(|text| self.redactor.redact(text)),
            schedule,
            when: old.when.clone(),
            tools: old.tools.clone(),
            is_enabled,
            ..terms
        };
        let mut job = Job { created_at: old.created_at, version, ..Job::new(&old.name, terms, now) };
        if let (When::Once(at), State::Finished) = (&old.when, job.state) {
            (job.state, job.next_at) = (State::Active, Some(*at));
        }
        let is_written = self.store.write_jobs(&[job.save()], None).await?;
        Ok(if is_written { Ok(()) } else { Err("another job has its name".into()) })
    }
}
