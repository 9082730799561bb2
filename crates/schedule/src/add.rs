//! Makes or replaces a job, which never gets more authority than its creator has.

use banto_core::{Duty, Notice, covers, notice};
use banto_store::JobFilter;

use crate::asker::Asker;
use crate::job::{Job, State};
use crate::manage::{Plan, Refused};
use crate::request::Draft;
use crate::terms::{Maker, Source, Task, Terms, is_name};
use crate::{Jobs, show, tool};

const MAX_TEXT_CHARS: usize = 20_000;
/// For each member, for each job that makes jobs, and for an admin after outside text.
const MAX_JOBS: usize = 50;
/// The same people's jobs are at least this far apart.
const LEAST_GAP_MS: i64 = 60_000;
/// Without the characters that are mistaken for each other.
const NAME_ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstuvwxyz";

impl Jobs {
    pub(crate) async fn add(&self, draft: &Draft, asker: &Asker, now: i64, plan: &mut Plan) -> Result<Notice, Refused> {
        let text = self.checked_text(&draft.text)?;
        let (name, earlier) = self.name_for(draft, asker, now).await?;
        let replaces = earlier.as_ref().map(|earlier| show::code(&earlier.terms.schedule)).map(|was| {
            notice!(
                "It replaces the job of that name, which was set for {was}.",
                "同じ名前のジョブ（{was}）を置き換えました。"
            )
        });
        let job = match earlier {
            Some(earlier) if earlier.terms.source == Source::File => {
                self.rewrite(earlier, draft, &text, asker, now, plan)?
            }
            earlier => {
                let job = Job::new(&name, self.terms_for(draft, text, asker, now).await?, now);
                if !asker.person.is_admin() || asker.is_marked {
                    self.check_limits(&job, asker).await?;
                }
                // Its conversation goes on only for the same readers.
                let same = earlier
                    .filter(|earlier| (&earlier.terms.owner, &earlier.terms.to) == (&job.terms.owner, &job.terms.to));
                let version = self.store.jobs(JobFilter::Named(&name)).await?.pop().and_then(|row| row.version);
                Job { version, created_at: same.map_or(now, |earlier| earlier.created_at), ..job }
            }
        };
        Ok(replaces.iter().fold(self.keep(job, asker, plan).await?, Notice::then))
    }

    /// Unlike a replacement, it leaves the job with its owner, and leaves what the draft does not mention.
    pub(crate) async fn edit(
        &self,
        job: Job,
        draft: &Draft,
        asker: &Asker,
        now: i64,
        plan: &mut Plan,
    ) -> Result<Notice, Refused> {
        let (name, mut terms) = (job.name.clone(), job.terms.clone());
        if !draft.text.is_empty() {
            terms.text = self.checked_text(&draft.text)?;
            terms.posts.take_if(|_| terms.text != job.terms.text);
        }
        let job = match terms.source {
            Source::Settings => {
                return Err(notice!(
                    "`{name}` comes from the settings, so change it there.",
                    "`{name}` は設定から作られるジョブです。設定で変更してください。",
                )
                .into());
            }
            Source::File => self.rewrite(job, draft, &terms.text, asker, now, plan)?,
            Source::Request => {
                draft.fields.iter().try_for_each(|(key, value)| terms.set(key, value, self.surroundings.as_ref()))?;
                terms.read_schedule(now, Some(&job.terms))?;
                self.check_terms(&terms, &job.terms, asker)?;
                // Its conversation goes on only for the same readers.
                let created_at = if terms.to == job.terms.to { job.created_at } else { now };
                terms.is_enabled = job.state != State::Off;
                Job { created_at, ..job.with_terms(terms, now) }
            }
        };
        if !asker.person.is_admin() {
            self.check_limits(&job, asker).await?;
        }
        match self.lacks_authority(&job).await? {
            Some(why) => Err(why.into()),
            None => self.keep(job, asker, plan).await,
        }
    }

    fn checked_text(&self, text: &str) -> Result<String, Notice> {
        let text = self.redactor.redact(text.trim());
        match text.chars().count() {
            1..=MAX_TEXT_CHARS => Ok(text),
            _ => Err(notice!(
                "Say what it is for after the time, in up to {MAX_TEXT_CHARS} characters, as in `in 20 minutes take the tea off`.",
                "日時の後に、{MAX_TEXT_CHARS} 文字までの本文を書いてください。例: `30分後 お茶を入れる`",
            )),
        }
    }

    /// Puts a new or changed job in the plan, and returns its confirmation.
    async fn keep(&self, job: Job, asker: &Asker, plan: &mut Plan) -> Result<Notice, Refused> {
        if let Some(doubt) = job.terms.doubts(self.surroundings.as_ref()).pop() {
            return Err(doubt.into());
        }
        let answer = show::confirmation(&job, &self.view(&job).await?, asker).then(&show::text(&job));
        plan.writes.push(job.save());
        self.change(job.clone(), &show::changed(&job), asker, plan);
        Ok(answer)
    }

    /// Also returns the job that is replaced. Names are shared by all, so a member gets one made up.
    async fn name_for(&self, draft: &Draft, asker: &Asker, now: i64) -> Result<(String, Option<Job>), Refused> {
        if let Some(name) = draft.job_name() {
            let shown = show::code(&name);
            let taken = || {
                notice!(
                    "The name {shown} is taken. Choose another.",
                    "{shown} という名前は使われています。別の名前にしてください。"
                )
            };
            match self.find(&name, now).await? {
                Some(job)
                    if job.terms.source != Source::Settings
                        && asker.has_say_in(&job)
                        && asker.job.as_ref() != Some(&name) =>
                {
                    return Ok((name, Some(job)));
                }
                _ if !asker.person.is_trusted() => {}
                Some(_) => return Err(taken().into()),
                None if !is_name(&name) => {
                    return Err(notice!(
                        "{shown} cannot be a name. Use up to 64 of a-z, 0-9 and -, as in `morning-news`.",
                        "{shown} は名前にできません。`morning-news` のように、a-z、0-9、- の 64 文字以内にしてください。",
                    )
                    .into());
                }
                None if self.built_in_names().any(|built_in| built_in == name) || self.file_of(&name).exists() => {
                    return Err(taken().into());
                }
                None => return Ok((name, None)),
            }
        }
        loop {
            let code: String =
                (0..6).filter_map(|_| fastrand::choice(NAME_ALPHABET)).map(|byte| char::from(*byte)).collect();
            let name = format!("job-{code}");
            if self.find(&name, now).await?.is_none() {
                return Ok((name, None));
            }
        }
    }

    async fn terms_for(&self, draft: &Draft, text: String, asker: &Asker, now: i64) -> Result<Terms, Refused> {
        let maker = match &asker.job {
            Some(name) => Some(
                self.find(name, now)
                    .await?
                    .ok_or_else(|| Notice::plain("This job has been removed, so it can make no other."))?
                    .terms,
            ),
            None => None,
        };
        let mut terms = Terms {
            owner: asker.person.clone(),
            owner_at: Some(asker.at.clone()),
            to: Some(asker.at.clone()),
            audience: asker.audience.clone(),
            untrusted: asker.is_marked,
            ..Terms::new(Source::Request, Task::Job, text, &self.zone)
        };
        if let Some(maker) = maker {
            let tools = maker.tools.into_iter().filter(|declared| !covers(declared, tool::NAME)).collect();
            let Terms { owner, owner_at, to, zone, budget, .. } = maker;
            let made_by = asker.job.clone().map(|name| Maker { name, budget });
            terms = Terms { owner, owner_at, to, zone, budget, tools, made_by, ..terms };
        }
        let given = terms.clone();
        draft.fields.iter().try_for_each(|(key, value)| terms.set(key, value, self.surroundings.as_ref()))?;
        terms.read_schedule(now, None)?;
        let is_usually_one = !asker.person.is_trusted() || (terms.is_one_off() && !terms.is_about_model(&given));
        if draft.is_reminder.unwrap_or(is_usually_one) {
            terms.task = Task::Reminder;
        }
        self.check_terms(&terms, &given, asker)?;
        Ok(terms)
    }

    /// `given` is what the terms were before the request changed them.
    fn check_terms(&self, terms: &Terms, given: &Terms, asker: &Asker) -> Result<(), Notice> {
        self.check_place(terms, given, asker)?;
        let (budget, most) = (self.or_default(terms.budget), self.or_default(given.budget));
        let may_post = given.tools.iter().any(|tool| tool == Duty::DEFAULT_TOOLS || covers(tool, "postMessage"));
        let is_within = terms.tools.iter().all(|tool| given.tools.contains(tool))
            && (may_post || terms.to == given.to)
            && budget.tokens.unwrap_or(u64::MAX) <= most.tokens.unwrap_or(u64::MAX)
            && budget.micros.unwrap_or(i64::MAX) <= most.micros.unwrap_or(i64::MAX);
        let refusal = match terms.task {
            _ if !asker.person.is_trusted() && !terms.is_own_reminder() => notice!(
                "Members can set only plain reminders, in the place where they ask. An admin can set other jobs.",
                "メンバーが設定できるのは、その場に届くリマインダーだけです。それ以外は管理者に頼んでください。",
            ),
            _ if asker.job.is_some() && !is_within => Notice::plain(
                "A job can pass on only tools, places and a budget that it has itself, and not manageCron.",
            ),
            Task::Reminder if terms.to.is_none() => Notice::plain("A reminder needs a channel."),
            Task::Reminder if terms.is_about_model(given) => notice!(
                "A reminder calls no model, so it takes no tools, budget or session mode.",
                "リマインダーはモデルを呼び出さないため、ツール、予算、セッションは指定できません。",
            ),
            _ => return Ok(()),
        };
        Err(refusal)
    }

    /// From a chat, a job may post only where the asker could.
    pub(crate) fn check_place(&self, terms: &Terms, given: &Terms, asker: &Asker) -> Result<(), Notice> {
        let is_free = asker.is_operator || terms.to == given.to || terms.to.as_ref() == Some(&asker.at);
        match terms.place().filter(|place| !is_free && !self.surroundings.is_listed(place)) {
            Some(place) => Err(notice!(
                "{place} is not in ALLOWED_CHANNEL_IDS. The operator can add it there, or you can ask in that channel.",
                "{place} は ALLOWED_CHANNEL_IDS にありません。運用者に追加してもらうか、そのチャンネルで依頼してください。",
            )),
            None => Ok(()),
        }
    }

    async fn check_limits(&self, job: &Job, asker: &Asker) -> Result<(), Refused> {
        let own = self.stored(JobFilter::OwnedBy(&job.terms.owner.id)).await?;
        let others = own.iter().filter(|other| asker.has_say_in(other) && !other.is_over() && other.name != job.name);
        let times = std::iter::successors(job.terms.after(job.created_at), |time| job.terms.after(*time));
        if others.count() >= MAX_JOBS {
            Err(notice!(
                "You can have {MAX_JOBS} at a time. Remove one first.",
                "同時に設定できるのは {MAX_JOBS} 件までです。先にどれかを削除してください。"
            )
            .into())
        } else if !Vec::from_iter(times.take(3)).is_sorted_by(|a, b| b - a >= LEAST_GAP_MS) {
            Err(notice!("It can repeat once a minute at most.", "繰り返しの間隔は 1 分以上にしてください。").into())
        } else {
            Ok(())
        }
    }
}
