//! Carries out a request, within what its asker may do. The tool, `/schedule`, the command line and the console all come here.

use banto_core::{Lane, Lang, Notice, Role, Run, WorkerId, notice};
use banto_store::{JobWrite, Start, StoreError, persist};

use crate::asker::Asker;
use crate::job::{Job, State};
use crate::request::Request;
use crate::terms::Source;
use crate::{Jobs, show};

const HISTORY_LINES: u32 = 10;
/// How often a request is worked out again because the scheduler wrote to the same job meanwhile.
const TRIES: u32 = 5;

pub struct Done {
    pub answer: String,
    /// The one that was made or changed.
    pub job: Option<String>,
}

#[derive(Debug)]
pub enum Refused {
    /// The request is at fault. Nothing was changed.
    Wrong(Notice),
    Storage(StoreError),
}

/// What a request comes to. Nothing has been done yet.
#[derive(Default)]
pub(crate) struct Plan {
    pub answer: String,
    /// The answer has words that no admin wrote.
    pub is_untrusted: bool,
    /// The jobs that it makes, changes or starts.
    pub touches: Vec<Job>,
    pub writes: Vec<JobWrite>,
    /// By job name.
    pub files: Vec<(String, FileChange)>,
}

pub(crate) enum FileChange {
    Write(String),
    /// Keeps instructions that are about to be replaced.
    Copy,
    PutAside,
}

impl Jobs {
    pub async fn perform(&self, request: &Request, asker: &Asker) -> Result<Done, Refused> {
        let Plan { answer, mut touches, .. } = self.carry_out(request, asker, self.lang, None).await?;
        Ok(Done { answer, job: touches.pop().map(|job| job.name) })
    }

    /// Queues a run of the job outside its schedule, for one worker.
    pub async fn run_by_hand(&self, name: &str, asker: &Asker, worker: Option<&WorkerId>) -> Result<Run, Refused> {
        let plan = self.carry_out(&Request::Run(name.into()), asker, self.lang, worker).await?;
        let latest = self.store.occurrences(plan.touches.first().map(|job| job.name.as_str()), None, 2).await?;
        Ok(latest.into_iter().find_map(|occurrence| occurrence.run).ok_or_else(|| Notice::plain("The run is gone."))?)
    }

    pub(crate) async fn carry_out(
        &self,
        request: &Request,
        asker: &Asker,
        lang: Lang,
        worker: Option<&WorkerId>,
    ) -> Result<Plan, Refused> {
        for _ in 0..TRIES {
            if let Some(key) = &asker.key
                && let Some(answer) = self.store.job_answer(key).await?
            {
                return Ok(Plan { answer, ..Plan::default() });
            }
            let mut plan = self.plan(request, asker, lang).await?;
            if plan.writes.is_empty() {
                return Ok(plan);
            }
            let (person, answer) = (asker.person.id.clone(), plan.answer.clone());
            plan.writes.extend(asker.key.clone().map(|request| JobWrite::Answer { request, person, answer }));
            // The files come second: written first, a toggle that is worked out again would turn the job back.
            let is_stored = match (self.store.write_jobs(&plan.writes, worker).await, &asker.key) {
                // Only the server's answer may have been lost.
                (Err(error @ StoreError::Unavailable(_)), Some(key)) => {
                    persist(|| self.store.job_answer(key)).await?.map(|_| true).ok_or(error)?
                }
                (result, _) => result?,
            };
            if is_stored {
                let written = self.write_files(&plan.files);
                if !plan.files.is_empty() {
                    // If this fails, a daemon's next pass does it.
                    let _ = self.store.sync_files().await;
                }
                self.changed.notify_one();
                return written.map(|()| plan).map_err(Refused::Wrong);
            }
        }
        Err(notice!(
            "The job keeps being changed by something else. Try again.",
            "ジョブが他から変更されています。もう一度お試しください。"
        )
        .into())
    }

    pub(crate) async fn plan(&self, request: &Request, asker: &Asker, lang: Lang) -> Result<Plan, Refused> {
        if asker.person.role == Role::Guest {
            return Err(notice!(
                "Only admins and members can schedule. The operator can list you in MEMBER_USER_IDS.",
                "予定を設定できるのは管理者とメンバーだけです。運用者に MEMBER_USER_IDS への追加を頼んでください。",
            )
            .into());
        }
        let (now, mut plan) = (self.store.now().await?, Plan::default());
        let answer = match request {
            Request::Add(draft) => self.add(draft, asker, now, &mut plan).await?,
            Request::Edit(name, draft) => {
                self.edit(self.named(name, asker, now).await?, draft, asker, now, &mut plan).await?
            }
            Request::List => self.show_list(asker, now, &mut plan).await?,
            Request::Remove(names) => self.remove(names, asker, now, &mut plan).await?,
            Request::Toggle(name, is_on) => {
                self.toggle(self.named(name, asker, now).await?, *is_on, asker, now, &mut plan).await?
            }
            Request::Run(name) => self.start_now(self.named(name, asker, now).await?, asker, now, &mut plan).await?,
            Request::History(name) => {
                let history = self.history(name.as_deref(), asker, HISTORY_LINES).await?;
                let with_errors = asker.person.is_admin() && asker.is_alone();
                let mut lines = Vec::from_iter(history.iter().map(|each| show::history_line(each, with_errors)));
                if !with_errors && history.iter().any(|each| each.error.is_some()) {
                    lines.push(notice!("An admin sees the reasons in a DM.", "理由は、管理者が DM で確認できます。"));
                }
                Notice::joined(lines)
                    .unwrap_or_else(|| notice!("Nothing has been due yet.", "まだ実行履歴はありません。"))
            }
            Request::Next(draft) => self.show_next(draft, now)?,
            Request::Help => show::help(),
        };
        let is_idle = !self.config.is_enabled && !plan.writes.is_empty();
        let idle = is_idle.then(show::scheduler_is_off);
        Ok(Plan { answer: idle.iter().fold(answer, Notice::then).text(lang).into(), ..plan })
    }

    /// Puts the job in the plan, with a report of who changed it.
    pub(crate) fn change(&self, job: Job, line: &Notice, asker: &Asker, plan: &mut Plan) {
        let (by, Notice { english, japanese }) = (asker.job.as_deref().unwrap_or(asker.person.id.as_str()), line);
        plan.writes.extend(self.report(None, &notice!("{english} (By {by}.)", "{japanese}（{by} による）")));
        plan.touches.push(job);
    }

    async fn remove(&self, names: &[String], asker: &Asker, now: i64, plan: &mut Plan) -> Result<Notice, Refused> {
        let mut lines = Vec::new();
        for name in names {
            let job = self.named(name, asker, now).await?;
            let (name, mut line) = (&job.name, show::removed(&job));
            match job.terms.source {
                _ if plan.touches.contains(&job) => continue,
                Source::Settings => {
                    return Err(notice!(
                        "`{name}` comes from the settings. `toggle {name}` turns it off.",
                        "`{name}` は設定から作られるジョブです。`toggle {name}` で無効にできます。",
                    )
                    .into());
                }
                Source::File => {
                    plan.files.push((name.clone(), FileChange::PutAside));
                    line = line.then(&notice!(
                        "Its file is kept as CRON.md.removed.",
                        "ファイルは CRON.md.removed として残しました。"
                    ));
                }
                // Numbers shift, so the asker has to see which it was.
                Source::Request if asker.may_read(&job) => {
                    plan.is_untrusted |= asker.must_doubt(&job);
                    line = line
                        .then(&Notice::plain(format!("   {}", show::code(&job.terms.schedule))))
                        .then(&show::text(&job));
                }
                Source::Request => {}
            }
            plan.writes.extend([job.remove()].into_iter().chain(asker.call_off(&job)));
            lines.push(line);
            self.change(job.clone(), &show::removed(&job), asker, plan);
        }
        Ok(Notice::joined(lines).unwrap_or_else(show::help))
    }

    async fn toggle(
        &self,
        mut job: Job,
        is_on: Option<bool>,
        asker: &Asker,
        now: i64,
        plan: &mut Plan,
    ) -> Result<Notice, Refused> {
        let is_on = is_on.unwrap_or(job.state != State::Active);
        if is_on != (job.state == State::Active) {
            job.enter(if is_on { State::Active } else { State::Off }, now);
        }
        if let Some(why) = self.lacks_authority(&job).await?.filter(|_| is_on) {
            return Err(why.into());
        } else if is_on && job.state != State::Active {
            return Err(notice!(
                "Its time is past. Add it again, with a new time.",
                "予定の日時を過ぎています。新しい日時で追加し直してください。"
            )
            .into());
        }
        if job.terms.source == Source::File {
            job.terms.is_enabled = is_on;
            let text = self.edited_file(&job.name, &[("enabled".into(), is_on.to_string())], None)?;
            plan.files.push((job.name.clone(), FileChange::Write(text)));
        }
        plan.writes.push(job.save());
        plan.writes.extend(asker.call_off(&job).filter(|_| !is_on));
        let answer = show::confirmation(&job, &self.view(&job).await?, asker);
        self.change(job.clone(), &show::changed(&job), asker, plan);
        Ok(answer)
    }

    async fn start_now(&self, job: Job, asker: &Asker, now: i64, plan: &mut Plan) -> Result<Notice, Refused> {
        let name = &job.name;
        if let Some(why) = self.lacks_authority(&job).await? {
            return Err(why.into());
        } else if asker.job.is_some() {
            return Err(Notice::plain("A job cannot start a job outside its schedule.").into());
        } else if let Some(open) = self.store.open_run_of(name).await? {
            return Err(notice!(
                "`{name}` is still at work, as run `{open}`.",
                "`{name}` は run `{open}` として実行中です。"
            )
            .into());
        }
        let mut occurrence = self.occurrence(&job, now, Start::ByHand, 1);
        // The operator waits for it, and would rather hear of an outage than sit it out.
        if let Some(run) = occurrence.run.as_mut().filter(|run| asker.is_operator && run.lane == Lane::Background) {
            run.lane = Lane::Interactive;
        }
        plan.writes.push(JobWrite::Occur(occurrence));
        let answer = notice!(
            "Job `{name}` is queued. `/schedule history {name}` shows how it goes.",
            "ジョブ `{name}` を実行します。結果は `/schedule history {name}` で確認できます。",
        );
        plan.touches.push(job);
        Ok(answer)
    }
}

impl From<Notice> for Refused {
    fn from(why: Notice) -> Self {
        Self::Wrong(why)
    }
}

impl From<StoreError> for Refused {
    fn from(error: StoreError) -> Self {
        Self::Storage(error)
    }
}

impl Refused {
    pub fn notice(self) -> Notice {
        match self {
            Self::Wrong(why) => why,
            Self::Storage(error) => notice!(
                "Nothing was changed, because the database failed: {error}.",
                "データベースのエラーのため、変更していません: {error}。"
            ),
        }
    }
}
