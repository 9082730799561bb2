//! The requests that only look at jobs.

use banto_core::{Audience, Notice, notice};
use banto_store::{JobFilter, StoreError};

use crate::asker::Asker;
use crate::job::Job;
use crate::manage::{Plan, Refused};
use crate::phrase::Timing;
use crate::request::Draft;
use crate::terms::{Source, Task, Terms};
use crate::view::OccurrenceView;
use crate::when::for_people;
use crate::{Jobs, show};

const LISTED: usize = 50;

impl Jobs {
    /// Newest first: one job's, or that of all in which the asker has a say.
    pub async fn history(&self, name: Option<&str>, asker: &Asker, limit: u32) -> Result<Vec<OccurrenceView>, Refused> {
        let (is_admin, now, mut views) = (asker.person.is_admin(), self.store.now().await?, Vec::new());
        let name = match name.or(asker.job.as_deref()) {
            // A job that was removed has a history too.
            Some(name) if is_admin && !self.store.occurrences(Some(name), None, 1).await?.is_empty() => {
                Some(name.into())
            }
            Some(name) => Some(self.named(name, asker, now).await?.name),
            None => None,
        };
        for occurrence in
            self.store.occurrences(name.as_deref(), (!is_admin).then_some(&asker.person.id), limit).await?
        {
            let job = self.find(&occurrence.job, now).await?;
            if asker.is_alone() || job.as_ref().is_some_and(|job| !job.is_private()) {
                let zone = job.map_or_else(|| self.zone.clone(), |job| job.terms.zone());
                views.push(self.occurrence_view(occurrence, zone).await?);
            }
        }
        Ok(views)
    }

    pub(crate) async fn show_list(&self, asker: &Asker, now: i64, plan: &mut Plan) -> Result<Notice, Refused> {
        let ((jobs, faults), mut lines) = (self.listed(asker, now).await?, Vec::new());
        for (index, job) in jobs.iter().enumerate().take(LISTED) {
            let with_text = asker.may_read(job) && job.terms.task != Task::Maintenance;
            plan.is_untrusted |= with_text && asker.must_doubt(job);
            lines.push(show::entry(index + 1, &self.view(job).await?, with_text));
        }
        let (more, broken) = (jobs.len().saturating_sub(LISTED), faults.len());
        lines.extend((more > 0).then(|| {
            notice!(
                "And {more} more, which `banto schedule list` shows.",
                "ほか {more} 件（`banto schedule list` で表示できます）。"
            )
        }));
        match asker.audience {
            Audience::Person(_) => {
                lines.extend(faults.iter().take(LISTED).map(|fault| Notice::plain(format!("⚠️ {fault}"))))
            }
            _ if broken > 0 => lines.push(notice!(
                "⚠️ Faults in job files: {broken}. `banto schedule list` names them.",
                "⚠️ ジョブのファイルに問題が {broken} 件あります。`banto schedule list` で確認できます。",
            )),
            _ => {}
        }
        Ok(Notice::joined(lines)
            .unwrap_or_else(|| notice!("Nothing is scheduled.", "予定はありません。").then(&show::help())))
    }

    pub(crate) fn show_next(&self, draft: &Draft, now: i64) -> Result<Notice, Notice> {
        let mut terms = Terms::new(Source::Request, Task::Reminder, String::new(), &self.zone);
        draft.fields.iter().try_for_each(|(key, value)| terms.set(key, value, self.surroundings.as_ref()))?;
        terms.read_schedule(now, None)?;
        let timing = Timing { zone: terms.zone(), when: terms.when };
        let times = Vec::from_iter(timing.times_after(now).take(3).map(|time| for_people(time, &timing.zone)));
        Ok(if times.is_empty() {
            show::at_each_start()
        } else {
            Notice::plain(format!("{} ({})", times.join(", "), terms.zone))
        })
    }

    /// The asker's list. What was set in private is not in it where others read.
    pub(crate) async fn listed(&self, asker: &Asker, now: i64) -> Result<(Vec<Job>, Vec<String>), StoreError> {
        let (mut jobs, faults) = match asker.person.is_admin() {
            true => self.all(now).await?,
            false => (self.stored(JobFilter::OwnedBy(&asker.person.id)).await?, Vec::new()),
        };
        jobs.retain(|job| asker.has_say_in(job) && !job.is_over() && (asker.is_alone() || !job.is_private()));
        jobs.sort_by(Job::order);
        Ok((jobs, faults))
    }

    /// Someone else's job is as good as none.
    pub(crate) async fn named(&self, name: &str, asker: &Asker, now: i64) -> Result<Job, Refused> {
        let mut job = self.find(name, now).await?.filter(|job| asker.has_say_in(job));
        if let (None, Ok(position)) = (&job, <u64 as banto_core::settings::Value>::parse(name)) {
            job = self.listed(asker, now).await?.0.into_iter().nth((position as usize).wrapping_sub(1));
        }
        let name = show::code(name);
        Ok(job.ok_or_else(|| {
            notice!(
                "There is no job {name}. `list` shows them.",
                "ジョブ {name} はありません。`list` で一覧を表示できます。"
            )
        })?)
    }
}
