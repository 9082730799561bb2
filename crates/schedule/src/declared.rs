//! The jobs that files and settings declare. The daemon stores them; everyone else lays them over what is stored, so
//! that looking changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use banto_core::settings::Minutes;
use banto_store::JobFilter;

use crate::job::Job;
use crate::terms::{KEYS, Source, Task, Terms, is_name};
use crate::{Jobs, Result, When, file};

pub(crate) const HEARTBEAT: &str = "heartbeat";
const MAINTENANCE: &str = "memory-maintenance";
/// The job that looks at the forges.
pub const POLL: &str = "forge-poll";
/// The start of the name of a social account's loop, before the provider's.
pub const LOOP: &str = "sns-loop-";

/// A job as it is now meant to be.
pub(crate) struct Current {
    pub job: Option<Job>,
    /// Each names its file. If that is broken, the job is its last good version.
    pub faults: Vec<String>,
}

impl Jobs {
    pub(crate) async fn find(&self, name: &str, now: i64) -> Result<Option<Job>> {
        let stored = self.stored(JobFilter::Named(name)).await?.pop();
        Ok(if stored.is_none() && !is_name(name) { None } else { self.as_seen(name, stored, now).job })
    }

    /// In order, with what is wrong in any file.
    pub(crate) async fn all(&self, now: i64) -> Result<(Vec<Job>, Vec<String>)> {
        let mut stored: BTreeMap<_, _> =
            self.stored(JobFilter::All).await?.into_iter().map(|job| (job.name.clone(), Some(job))).collect();
        let (mut jobs, mut faults) = (Vec::new(), Vec::new());
        match self.declared_names() {
            Ok(names) => names.into_iter().for_each(|name| _ = stored.entry(name).or_default()),
            Err(error) => faults.push(self.unlisted(&error)),
        }
        for (name, stored) in stored {
            let current = self.as_seen(&name, stored, now);
            jobs.extend(current.job);
            faults.extend(current.faults);
        }
        jobs.sort_by(Job::order);
        Ok((jobs, faults))
    }

    /// The daemon's settings may not be this process's, so a job that it made from them stays as it is.
    fn as_seen(&self, name: &str, stored: Option<Job>, now: i64) -> Current {
        let from_settings = stored.clone().filter(|job| job.terms.source == Source::Settings);
        let current = self.current(name, stored, now);
        Current { job: from_settings.or(current.job), ..current }
    }

    pub(crate) fn current(&self, name: &str, stored: Option<Job>, now: i64) -> Current {
        let earlier = stored.as_ref().map(|job| &job.terms);
        let (path, declared) = match self.built_in(name).transpose() {
            Some(built_in) => (self.heartbeat_file(), built_in.map(Some)),
            None => (self.file_of(name), self.read_job_file(name, earlier, now)),
        };
        let is_requested = earlier.is_some_and(|terms| terms.source == Source::Request);
        match declared {
            Err(fault) if stored.is_some() && !is_requested => {
                Current { job: stored, faults: vec![format!("{fault}\nIts last good version keeps running.")] }
            }
            Err(fault) => Current { job: stored, faults: vec![fault] },
            Ok(None) => Current { job: stored.filter(|_| is_requested), faults: Vec::new() },
            Ok(Some(_)) if is_requested => Current { job: stored, faults: vec![taken(&path)] },
            Ok(Some(terms)) => {
                let doubts = terms.doubts(self.surroundings.as_ref()).into_iter();
                let mut faults = Vec::from_iter(doubts.map(|doubt| format!("{}: {}", path.display(), doubt.english)));
                let shadowed =
                    Some(self.file_of(name)).filter(|file| terms.source == Source::Settings && file.exists());
                faults.extend(shadowed.as_deref().map(taken));
                let job =
                    stored.map_or_else(|| Job::new(name, terms.clone(), now), |job| job.with_terms(terms.clone(), now));
                Current { job: Some(job), faults }
            }
        }
    }

    /// All that may declare a job, whether or not it does.
    pub(crate) fn declared_names(&self) -> io::Result<BTreeSet<String>> {
        let entries = match self.cron_folder().read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries?.collect::<io::Result<_>>()?,
        };
        let names = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned());
        // A folder can be put aside under such a name.
        let names = names.filter(|name| !name.starts_with(['.', '_']) && !name.eq_ignore_ascii_case("README.md"));
        Ok(names.chain(self.built_in_names()).collect())
    }

    pub(crate) fn built_in_names(&self) -> impl Iterator<Item = String> {
        let loops = self.config.loops.providers.iter().map(|provider| format!("{LOOP}{provider}"));
        [HEARTBEAT, MAINTENANCE, POLL].map(String::from).into_iter().chain(loops)
    }

    pub(crate) fn unlisted(&self, error: &io::Error) -> String {
        format!("{}: it cannot be read: {error}. The jobs stay as they were.", self.cron_folder().display())
    }

    pub(crate) fn cron_folder(&self) -> PathBuf {
        self.home.join("cron")
    }

    pub(crate) fn heartbeat_file(&self) -> PathBuf {
        self.home.join("HEARTBEAT.md")
    }

    pub(crate) fn file_of(&self, name: &str) -> PathBuf {
        self.cron_folder().join(name).join("CRON.md")
    }

    fn read_job_file(&self, name: &str, earlier: Option<&Terms>, now: i64) -> Result<Option<Terms>, String> {
        let path = self.file_of(name);
        let Some(text) = file::read(&path)? else {
            let flat =
                Some(self.cron_folder().join(name)).filter(|path| path.extension().is_some_and(|end| end == "md"));
            let misnamed = ["cron.md", "CRON.md.txt"].map(|name| path.with_file_name(name));
            return match flat.into_iter().chain(misnamed).find(|path| path.is_file()) {
                Some(path) => Err(format!("{}: a job's file must be cron/NAME/CRON.md.", path.display())),
                None => Ok(None),
            };
        };
        if !is_name(name) {
            return Err(format!("{}: name its folder with up to 64 of a-z, 0-9 and -.", path.display()));
        }
        self.parse_job_file(&text, &path, earlier, now).map(Some)
    }

    pub(crate) fn parse_job_file(
        &self,
        text: &str,
        path: &Path,
        earlier: Option<&Terms>,
        now: i64,
    ) -> Result<Terms, String> {
        let (mut terms, name) = (Terms::new(Source::File, Task::Job, String::new(), &self.zone), path.display());
        let line = file::parse(text, path, &KEYS, &mut terms, self.surroundings.as_ref())?;
        let line = line.ok_or_else(|| {
            format!("{name}: it has no schedule. Begin it with `---`, `schedule: 0 9 * * *` and `---`, each on a line.")
        })?;
        terms.read_schedule(now, earlier).map_err(|why| format!("{name}:{line}: {}", why.english))?;
        if terms.text.is_empty() {
            return Err(format!("{name}: it has no instructions. Write them after the second `---`."));
        }
        Ok(Terms { text: self.redactor.redact(&terms.text), ..terms })
    }

    /// `None` if the name is not that of a built-in job that is turned on.
    fn built_in(&self, name: &str) -> Result<Option<Terms>, String> {
        let every = |task, text: &str, gap: Duration| Terms {
            schedule: format!("every {} minutes", Minutes(gap)),
            when: When::Every(gap.as_millis() as i64),
            ..Terms::new(Source::Settings, task, text.into(), &self.zone)
        };
        if name == MAINTENANCE {
            return Ok(self.config.maintenance_interval.map(|gap| every(Task::Maintenance, "Tidy memory.", gap)));
        }
        if name == POLL {
            let poll = |gap| Terms { keeps_history: true, ..every(Task::Poll, "Look for coding tasks.", gap) };
            return Ok(self.config.poll_interval.map(poll));
        }
        if let Some(provider) =
            name.strip_prefix(LOOP).filter(|provider| self.config.loops.providers.contains(provider))
        {
            let [least, most] = self.config.loops.gap;
            return Ok(Some(Terms {
                schedule: format!("every {} to {} minutes", Minutes(least), Minutes(most)),
                stagger_ms: most.saturating_sub(least).as_millis() as u64,
                ..every(Task::Social, provider, least)
            }));
        }
        let turned_on = self.config.heartbeat_interval.zip(self.surroundings.heartbeat_place());
        let Some((gap, place)) = turned_on.filter(|_| name == HEARTBEAT) else { return Ok(None) };
        let (mut terms, path) = (every(Task::Heartbeat, "", gap), self.heartbeat_file());
        let text = file::read(&path)?.unwrap_or_default();
        file::parse(&text, &path, &["tools", "budget"], &mut terms, self.surroundings.as_ref())?;
        place.into_iter().for_each(|place| terms.send_to(place));
        let terms = Terms { hours: self.config.heartbeat_hours, text: self.redactor.redact(&terms.text), ..terms };
        Ok(file::asks_something(&terms.text).then_some(terms))
    }
}

fn taken(path: &Path) -> String {
    format!("{}: another job has this name. Rename the folder, or remove that job.", path.display())
}
