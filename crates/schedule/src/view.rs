//! Jobs and their histories as scripts see them.

use banto_core::{Finding, Notice, PersonId, PieceKind, RunId, Status, dollars, notice};
use banto_store::{DeliveryStatus, Occurrence, Start};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use crate::job::{Job, State};
use crate::terms::{Destination, Source, Task};
use crate::when::{for_people, rfc3339};
use crate::{Asker, Jobs, Refused, Result, file, show};

#[derive(Debug, Serialize, JsonSchema)]
pub struct JobView {
    pub name: String,
    /// Only an imported job has one.
    pub label: Option<String>,
    pub enabled: bool,
    pub state: State,
    pub kind: Task,
    pub source: Source,
    pub owner: PersonId,
    pub schedule: String,
    pub timezone: String,
    /// Up to three.
    pub next: Vec<Moment>,
    pub channel: Option<String>,
    pub text: String,
    pub tools: Vec<String>,
    pub daily_tokens: Option<u64>,
    pub daily_cost_usd: Option<f64>,
    pub session_mode: &'static str,
    pub oneshot: bool,
    pub stagger_ms: u64,
    pub last: Option<OccurrenceView>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct OccurrenceView {
    pub job: String,
    pub due_at: Moment,
    pub start: Start,
    /// How many times in a row were missed or skipped.
    pub times: i64,
    pub run: Option<RunId>,
    pub status: Option<Status>,
    pub delivery: Delivery,
    pub reply: Option<String>,
    /// Why the run failed or is waiting, or why the delivery failed.
    pub error: Option<String>,
}

/// RFC 3339 in JSON.
#[derive(Debug, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Moment(i64, TimeZone);

/// How all of a run's messages stand, going by the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "JobDelivery")]
pub enum Delivery {
    /// There was nothing to say, or nowhere to say it.
    None,
    Delivered,
    Unknown,
    Pending,
    Failed,
}

impl Jobs {
    /// All jobs but those from requests that are finished, unless those are asked for, and what is wrong in any file.
    pub async fn list(&self, with_finished: bool) -> Result<(Vec<JobView>, Vec<String>)> {
        let ((jobs, faults), mut views) = (self.all(self.store.now().await?).await?, Vec::new());
        for job in jobs.iter().filter(|job| with_finished || !job.is_over()) {
            views.push(self.view(job).await?);
        }
        Ok((views, faults))
    }

    /// Those in which the asker has a say, up to `limit`, and for an admin what is wrong in any file.
    pub async fn list_for(&self, asker: &Asker, limit: usize) -> Result<(Vec<JobView>, Vec<String>)> {
        let ((jobs, faults), mut views) = (self.listed(asker, self.store.now().await?).await?, Vec::new());
        for job in jobs.iter().take(limit) {
            views.push(self.view(job).await?);
        }
        Ok((views, faults))
    }

    /// By its name or its number.
    pub async fn job(&self, name: &str, asker: &Asker) -> Result<JobView, Refused> {
        Ok(self.view(&self.named(name, asker, self.store.now().await?).await?).await?)
    }

    /// For `banto doctor`.
    pub async fn check(&self) -> Result<Vec<Finding>> {
        let (jobs, faults) = self.list(false).await?;
        let mut findings = Vec::from_iter(faults.into_iter().map(Finding::Bad));
        let say = |notice: Notice| notice.text(self.lang).to_owned();
        for JobView { name, state, last, .. } in &jobs {
            let has_failed = last
                .as_ref()
                .is_some_and(|last| last.status == Some(Status::Failed) || last.delivery == Delivery::Failed);
            match state {
                State::Paused => findings.push(Finding::Bad(say(notice!(
                    "{name} is paused. See `banto schedule history {name}`, and resume it with `banto schedule toggle {name}`.",
                    "{name} は一時停止中です。`banto schedule history {name}` を確認し、`banto schedule toggle {name}` で再開してください。",
                )))),
                State::Active | State::Finished if has_failed => findings.push(Finding::Doubt(say(notice!(
                    "{name} failed last time. See `banto schedule history {name}`.",
                    "{name} は前回失敗しました。`banto schedule history {name}` を確認してください。",
                )))),
                _ => {}
            }
        }
        let has_checklist =
            file::read(&self.heartbeat_file()).is_ok_and(|text| text.is_some_and(|text| file::asks_something(&text)));
        if has_checklist && self.surroundings.heartbeat_place().is_none() {
            findings.push(Finding::Doubt(say(notice!(
                "HEARTBEAT.md has no effect until HEARTBEAT_CHANNEL_ID or ALLOWED_CHANNEL_IDS is set.",
                "HEARTBEAT_CHANNEL_ID か ALLOWED_CHANNEL_IDS を設定するまで、HEARTBEAT.md は使われません。",
            ))));
        }
        let active = jobs.iter().filter(|job| job.enabled).count();
        findings.extend((active > 0).then(|| match self.config.is_enabled {
            true => Finding::Good(say(notice!("{active} active", "{active} 件が有効です"))),
            false => Finding::Doubt(say(show::scheduler_is_off())),
        }));
        Ok(findings)
    }

    pub(crate) async fn view(&self, job: &Job) -> Result<JobView> {
        let (Job { name, terms, state, .. }, zone) = (job, job.terms.zone());
        let last = match self.store.occurrences(Some(name), Some(&terms.owner.id), 1).await?.pop() {
            Some(last) => Some(self.occurrence_view(last, zone.clone()).await?),
            None => None,
        };
        let (budget, uses_model) = (self.or_default(terms.budget), terms.task != Task::Reminder);
        Ok(JobView {
            name: name.clone(),
            label: terms.label.clone(),
            enabled: *state == State::Active,
            state: *state,
            kind: terms.task,
            source: terms.source,
            owner: terms.owner.id.clone(),
            schedule: terms.schedule.clone(),
            timezone: terms.zone.clone(),
            next: job.next_times(3).into_iter().map(|time| Moment(time, zone.clone())).collect(),
            channel: terms.to.as_ref().map(|to| match to {
                Destination::Place(place) => place.to_string(),
                Destination::Conversation(conversation) => format!("conversation {conversation}"),
            }),
            text: terms.text.clone(),
            tools: if uses_model { terms.tools.clone() } else { Vec::new() },
            daily_tokens: budget.tokens.filter(|_| uses_model),
            daily_cost_usd: budget.micros.map(dollars),
            session_mode: if terms.keeps_history { "shared" } else { "isolated" },
            oneshot: terms.is_one_off(),
            stagger_ms: terms.stagger_ms,
            last,
        })
    }

    pub(crate) async fn occurrence_view(&self, occurrence: Occurrence, zone: TimeZone) -> Result<OccurrenceView> {
        let (delivery, undelivered) = delivery(&occurrence);
        let Occurrence { job, due_at, start, times, run, .. } = occurrence;
        let (mut reply, mut error) = (None, undelivered);
        match &run {
            Some(run) if run.status == Status::Done => reply = run.result.clone(),
            Some(run) if run.status.is_final() => error = run.result.clone(),
            Some(run) => error = banto_runtime::RunReport::load(&self.store, run.clone()).await?.notices.pop(),
            None => {}
        }
        let (status, run) = run.map(|run| (run.status, run.id)).unzip();
        Ok(OccurrenceView { job, due_at: Moment(due_at, zone), start, times, run, status, delivery, reply, error })
    }
}

impl Job {
    pub(crate) fn is_over(&self) -> bool {
        self.state == State::Finished && self.terms.source == Source::Request
    }
}

/// Also returns why it failed. Notices, the report of a failure, and the empty piece of a quiet run do not count.
pub(crate) fn delivery(occurrence: &Occurrence) -> (Delivery, Option<String>) {
    let is_quiet = occurrence
        .run
        .as_ref()
        .is_some_and(|run| run.status != Status::Failed && (run.status != Status::Done || run.result.is_none()));
    let counts = |piece: &&banto_store::Delivery| {
        piece.kind != PieceKind::Notice && !piece.is_report_of_failure() && !(is_quiet && piece.kind.is_result())
    };
    let stands = |piece: &banto_store::Delivery| match piece.status {
        DeliveryStatus::Delivered => (Delivery::Delivered, None),
        DeliveryStatus::Unknown => (Delivery::Unknown, None),
        DeliveryStatus::Failed => (Delivery::Failed, piece.detail.clone()),
        DeliveryStatus::Pending | DeliveryStatus::Sending => (Delivery::Pending, None),
    };
    occurrence.deliveries.iter().filter(counts).map(stands).max().unwrap_or((Delivery::None, None))
}

impl std::fmt::Display for Moment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&for_people(self.0, &self.1))
    }
}

impl Serialize for Moment {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&rfc3339(self.0, &self.1))
    }
}
