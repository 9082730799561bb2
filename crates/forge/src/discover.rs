//! A poll: finds labelled items, wakes tasks that wait, and follows up on the pull requests of those that have ended.
//! A webhook only asks for a poll of one repository, so nothing in its body has to be believed.

use async_trait::async_trait;
use banto_core::{
    Audience, ConversationId, Engine, Halt, Host, Input, Lane, NewRun, Notice, Outcome, Person, Run, RunId, RunKind,
    notice, now_ms,
};
use banto_store::{Started, StoreError, TaskFilter, Wish};
use serde::Deserialize;
use serde_json::json;

use crate::Tasks;
use crate::forges::{CheckState, ForgeError, Item, unless};
use crate::named::Named;
use crate::site::Site;
use crate::task::{Ending, Phase, Reason, Request, Status, Task, key_of};

/// More than a job's history shows.
const POLLS_KEPT: i64 = 600;

pub(crate) enum Fault {
    Forge(ForgeError),
    Store(StoreError),
}

type Result<T = ()> = std::result::Result<T, Fault>;

#[async_trait]
impl Engine for Tasks {
    async fn run(&self, run: &Run, _: &dyn Host) -> std::result::Result<Outcome, Halt> {
        self.parts.store.drop_old_polls(&run.id, POLLS_KEPT).await?;
        if let Some(named) = run.input.origin.as_deref().and_then(|origin| Named::deserialize(origin).ok()) {
            return self.take_named(&named).await;
        }
        let only = run.input.origin.as_ref().and_then(|origin| origin["forge"].as_str().zip(origin["repo"].as_str()));
        let mut faults = Vec::new();
        for site in self.sites.iter().filter(|site| only.is_none_or(|(forge, _)| forge == site.config.name)) {
            match self.poll(site, only.map(|(_, repo)| repo), &mut faults).await {
                Ok(()) => {}
                Err(Fault::Forge(error)) => faults.push(format!("{error}.")),
                Err(Fault::Store(error)) => return Err(error.into()),
            }
        }
        faults.dedup();
        match faults.join("\n") {
            why if why.is_empty() => Ok(Outcome::saying(None)),
            why => Err(Halt::Failed(Notice::plain(&why))),
        }
    }
}

impl Tasks {
    /// A run that polls every forge, or one repository on one.
    pub fn poll_run(&self, only: Option<(&str, &str)>) -> NewRun {
        let conversation = only.map_or("poll".into(), |(forge, repo)| format!("poll:{forge}:{repo}").to_lowercase());
        let origin = only.map(|(forge, repo)| Box::new(json!({"forge": forge, "repo": repo})));
        let (input, person) = (Input { origin, ..Input::text("Look for coding tasks.") }, Person::system());
        NewRun {
            kind: RunKind::poll(),
            audience: Audience::Everyone,
            lane: Lane::Background,
            ..NewRun::message(ConversationId::new(conversation), person, input)
        }
    }

    /// Another task for the same request. The pull request is found again, unless it has been closed.
    pub async fn retry(&self, task: &Task) -> std::result::Result<Option<RunId>, StoreError> {
        let started = self.start(&task.again(Reason::Retry, task.starter.clone()), None).await?;
        Ok(if let Started::New(id) = started { Some(id) } else { None })
    }

    pub(crate) async fn start(
        &self,
        task: &Task,
        source_id: Option<String>,
    ) -> std::result::Result<Started, StoreError> {
        let (mut row, mut run) = (task.row(), task.new_run(source_id, self.config.budget));
        (row.body, run.input.text) = (self.parts.redactor.redact(row.body), self.parts.redactor.redact(run.input.text));
        let started = self.parts.store.start_task(&row, &run).await?;
        if let Started::New(id) = &started {
            tracing::info!(task = %id, "queued for {}", task.subject());
        }
        Ok(started)
    }

    /// What is refused for one repository or item is noted in `faults`, and the rest go on. A forge that is away ends its poll.
    async fn poll(&self, site: &Site, only: Option<&str>, faults: &mut Vec<String>) -> Result {
        let mut go_on = |result: Result| match result {
            Err(Fault::Forge(error @ ForgeError::Refused { .. })) if !error.is(&[401]) => {
                faults.push(format!("{error}."));
                Ok(())
            }
            result => result,
        };
        let is_here = |task: &Task| {
            task.request.forge == site.config.name
                && only.is_none_or(|repo| repo.eq_ignore_ascii_case(&task.request.at.repo))
        };
        let (open, ended): (Vec<_>, Vec<_>) = self
            .load(TaskFilter::Followed)
            .await?
            .into_iter()
            .filter(is_here)
            .partition(|task| task.ended_at.is_none());
        for task in open {
            self.tend(task, only.is_some()).await?;
        }
        if self.is_paused().await? {
            return Ok(());
        }

        let (config, label, mut items) = (&site.config, &site.config.labels.start.name, Vec::new());
        let repos = match only {
            Some(repo) => Vec::from_iter((config.lists(repo) || !config.has_list()).then(|| repo.to_owned())),
            None => site.repositories().await?,
        };
        if only.is_none() && !config.has_list() {
            items = site.forge.assigned(site.bot_name().await?, label).await?;
        }
        for repo in repos {
            go_on(site.forge.labelled(&repo, label).await.map(|found| items.extend(found)).map_err(Fault::Forge))?;
        }
        items.sort_by_key(|item| item.at.number);
        for item in items.iter().filter(|item| item.has_label(label)) {
            go_on(self.consider(site, item, &[label]).await)?;
        }
        for task in ended {
            go_on(self.follow_up(site, &task).await)?;
        }
        Ok(())
    }

    async fn tend(&self, mut task: Task, has_news: bool) -> Result {
        let store = &self.parts.store;
        let Some(run) = store.run(&task.run).await? else { return Ok(()) };
        if run.status.is_final() {
            // It was cancelled or gave up, so the labels and the checkout are yet to be seen to.
            let why = run.result.unwrap_or_default();
            let was_closing = task.run != task.id;
            let ending =
                if run.status == banto_core::Status::Cancelled { Ending::Stopped(why) } else { Ending::Failed(why) };
            if was_closing {
                (task.status, task.ended_at) = (ending.status(), Some(now_ms()));
            }
            task.phase = Phase::Close(ending);
            match was_closing {
                true => drop(store.save_task(&task.row(), &[]).await?),
                false => store.revive_task(&task.row(), &task.new_run(None, self.config.budget)).await?,
            }
            return Ok(());
        }
        let is_held = self.is_paused().await? || store.task_signals(&task.id).await?.0 == Some(Wish::Pause);
        let is_due = match task.status {
            Status::Paused => !is_held,
            Status::Waiting => true,
            // One that waits for room still answers to a stop or a comment.
            Status::Queued if run.status == banto_core::Status::Queued => true,
            _ => has_news,
        };
        if is_due { Ok(store.nudge_task(&task.id).await?) } else { Ok(()) }
    }

    /// Starts a task for an item that has one of the `labels`, if whoever asked for it may.
    pub(crate) async fn consider(&self, site: &Site, listed: &Item, labels: &[&String]) -> Result {
        let (config, at, label) = (&site.config, &listed.at, &site.config.labels.start.name);
        let earlier = self.load(TaskFilter::About(&key_of(&config.name, at))).await?.into_iter().next();
        let is_wanted = |item: &Item, bot| {
            item.is_open
                && labels.iter().any(|label| item.has_label(label))
                && (config.has_list() || item.is_assigned_to(bot))
        };
        let bot = site.bot_name().await?;
        if earlier.as_ref().is_some_and(|task| task.ended_at.is_none()) || !is_wanted(listed, bot) {
            return Ok(());
        }
        let item = site.forge.item(at).await?;
        if !is_wanted(&item, bot) {
            return Ok(());
        }
        // banto's own may be left from a start that was cut off. Anyone else's says that the item is taken.
        let processing = &config.labels.processing.name;
        if item.has_label(label)
            && item.has_label(processing)
            && let Some((_, who)) = site.forge.labeller(at, processing).await?
            && !site.is_me(&who).await?
        {
            return Ok(());
        }
        // A label that came with the item may have no event.
        let (event, who) = site.forge.labeller(at, label).await?.unwrap_or((0, item.author.clone()));
        if !site.forge.can_write(&at.repo, &who).await? {
            tracing::warn!("{at} was labelled by {}, who has no write access", who.login);
            let why = notice!(
                "banto works only for people with write access to this repository. One of them can add the label again.",
                "banto は、このリポジトリの書き込み権限を持つ人の依頼だけを受け付けます。権限のある人がラベルを付け直してください。",
            );
            site.post_once(at, None, "refused", &self.say(&why)).await?;
            return Ok(site.forge.relabel(at, None, item.label(label).as_slice()).await?);
        }
        let mut task = match earlier {
            // The label is on the pull request of an issue, which remains the request.
            Some(earlier) if earlier.request.at.is_pull != at.is_pull => earlier.again(Reason::Label, who),
            _ => Task::new(Request::new(&config.name, &item), Reason::Label, who),
        };
        task.progress.talks_at = Some(at.clone());
        task.progress.assigned.extend(item.is_assigned_to(bot).then(|| at.clone()));
        let source = format!("label/{at}/{event}").to_lowercase();
        if !self.parts.store.has_source(&task.conversation(), &source).await? {
            // If banto may not write here, the item is left for a later poll, and not spent on a task that could not say so.
            site.show_status(at, &config.labels.processing, false).await?;
            self.start(&task, Some(source)).await?;
        }
        Ok(())
    }

    async fn follow_up(&self, site: &Site, task: &Task) -> Result {
        let is_recent = task.ended_at.is_some_and(|end| now_ms() - end < self.config.follow_for.as_millis() as i64);
        let link = task.pull.as_ref().filter(|_| is_recent && task.status != Status::Stopped);
        let pull = match link {
            Some(link) => unless(&[404, 410], site.forge.pull(&link.at).await)?.filter(|pull| pull.item.is_open),
            None => None,
        };
        let Some((link, pull)) = link.zip(pull) else { return Ok(self.parts.store.unfollow_task(&task.id).await?) };

        let mention = format!("@{}", site.bot_name().await?).to_lowercase();
        for comment in site.forge.comments(&link.at).await?.into_iter().rev() {
            let is_for_banto = !task.progress.heard.contains(&comment.key)
                && (link.is_own || comment.text.to_lowercase().contains(&mention));
            if is_for_banto && site.steers(&link.at.repo, &comment, &task.starter).await? {
                return Ok(self
                    .start(&task.again(Reason::Review, comment.author), Some(comment.key))
                    .await
                    .map(drop)?);
            }
        }
        let is_own_commit =
            task.status == Status::Done && task.progress.proof.as_ref().is_some_and(|proof| proof.commit == pull.head);
        if is_own_commit
            && site.forge.checks(&link.at, &pull.head).await?.iter().any(|check| check.state == CheckState::Failed)
        {
            self.start(&task.again(Reason::Ci, task.starter.clone()), Some(format!("ci/{}", pull.head))).await?;
        }
        Ok(())
    }
}

impl From<ForgeError> for Fault {
    fn from(error: ForgeError) -> Self {
        Self::Forge(error)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}
