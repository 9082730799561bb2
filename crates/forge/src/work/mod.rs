//! The engine for a task. It takes one phase at a time and saves the task after each. A phase that is cut off is begun
//! again, so each looks for what it may have done already.

mod brief;
mod closing;
mod keeper;
mod lookout;
mod opening;
mod planning;
mod prompts;
mod proof;
mod publishing;
mod setup;
mod stage;
mod tools;
mod trouble;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use banto_agent::AgentFor;
use banto_core::text::preview;
use banto_core::{Duty, Engine, Halt, Host, NewRun, Notice, Outcome, Run, RunKind, Step, notice, now_ms};
use banto_net::Backoff;
use banto_store::TaskFilter;
use serde_json::json;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use crate::Tasks;
use crate::checkout::Checkout;
use crate::forges::{Comment, Label, Spot, unless};
use crate::site::Site;
use crate::task::{Chat, Ending, Errand, Phase, Status, Task, Thread};
use crate::workshop::Workshop;
use keeper::Keeper;
use lookout::{Interruption, Lookout};
use trouble::Trouble;

/// How often a phase is tried again at once, before the run gives its worker up.
const RETRIES: u32 = 3;
const RETRY_WAIT: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(4) };
const OUTAGE_WAIT: Duration = Duration::from_secs(30);
const OUTAGE_PATIENCE_MS: i64 = 24 * 60 * 60 * 1000;

struct TaskEngine {
    tasks: Arc<Tasks>,
    agent: Arc<dyn AgentFor>,
}

struct Work<'a> {
    tasks: &'a Arc<Tasks>,
    site: &'a Arc<Site>,
    agent: &'a dyn AgentFor,
    run: &'a Run,
    host: &'a dyn Host,
    lookout: &'a Lookout<'a>,
    task: Task,
    checkout: Arc<Checkout>,
    keeper: &'a Keeper,
    /// Once it is known to work.
    workshop: Option<Arc<Workshop>>,
    slot: Option<SemaphorePermit<'a>>,
    /// For the chat that asked. They are queued when the task is next saved.
    to_tell: Vec<NewRun>,
}

enum Next {
    Go(Phase),
    /// In the same phase, until this Unix millisecond or a nudge.
    Wait(i64),
    Pause,
    /// Until a worker has room for it.
    Queue,
    End,
}

type Outcomes<T = Next> = Result<T, Trouble>;

impl Tasks {
    pub fn engines(self: &Arc<Self>, agent: Arc<dyn AgentFor>) -> [(RunKind, Arc<dyn Engine>); 2] {
        [(RunKind::task(), Arc::new(TaskEngine { tasks: self.clone(), agent })), (RunKind::poll(), self.clone())]
    }
}

#[async_trait]
impl Engine for TaskEngine {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let tasks = &self.tasks;
        let task = tasks.load(TaskFilter::OfRun(&run.id)).await?.pop();
        let task =
            task.ok_or_else(|| Halt::Failed(notice!("This run has no task.", "この run にはタスクがありません。")))?;
        let Some(site) = tasks.site(&task.request.forge) else {
            // Another process may have it, and so may this one after a restart.
            tracing::warn!(task = %task.id, "waiting, because {} is not set up here", task.request.forge);
            return Ok(Outcome::Wait { until: now_ms() + tasks.config.poll_interval.as_millis() as i64 });
        };
        // Earlier tasks on the issue share the conversation, and what they learnt is told in a few lines.
        host.append("reset", Step::Reset).await?;
        let checkout = Arc::new(Checkout::new(tasks, site, &task));
        checkout.break_locks();
        let (lookout, keeper) = (&Lookout::new(tasks, site, &task), &Keeper::new(tasks, &task, &checkout));
        let (agent, workshop, slot, to_tell) = (self.agent.as_ref(), None, None, Vec::new());
        Box::pin(
            Work { tasks, site, agent, run, host, lookout, task, checkout, keeper, workshop, slot, to_tell }.finish(),
        )
        .await
    }
}

impl Work<'_> {
    async fn finish(mut self) -> Result<Outcome, Halt> {
        let mut retries = 0..RETRIES;
        while self.task.ended_at.is_none() {
            let before = self.task.clone();
            let next = match self.attempt().await {
                Ok(next) => {
                    (self.task.progress.troubled_since, retries) = (None, 0..RETRIES);
                    next
                }
                Err(Trouble::Passing(why, wait)) => {
                    tracing::warn!(task = %self.task.id, "{}", why.english);
                    self.go_back_to(before);
                    if let Some(earlier) = retries.next().filter(|_| wait.is_none()) {
                        sleep(RETRY_WAIT.delay(earlier)).await;
                        continue;
                    }
                    self.wait_out(why, wait)
                }
                Err(Trouble::Fatal(why)) => self.fail(&why),
                Err(Trouble::Halt(halt)) => return Err(halt),
            };
            if let Some(rest) = self.save(next).await? {
                return Ok(rest);
            }
        }
        let said = self.tasks.say(&crate::texts::outcome(&self.task));
        match self.task.status {
            Status::Failed => Err(Halt::Failed(Notice::plain(said))),
            _ => Ok(Outcome::saying(Some(said))),
        }
    }

    /// One phase, unless something comes between.
    async fn attempt(&mut self) -> Outcomes {
        if let Phase::Close(ending) = self.task.phase.clone() {
            return self.close(&ending).await;
        }
        let (tasks, lookout) = (self.tasks, self.lookout);
        if let Some(interruption) = lookout.look().await {
            return self.heed(interruption).await;
        }
        self.show_status(&self.site.config.labels.processing).await?;
        if matches!(self.task.phase, Phase::Claim | Phase::Ask { .. } | Phase::Publish | Phase::Watch { .. }) {
            return self.advance().await;
        }
        if self.slot.is_none() {
            let Ok(slot) = tasks.slots.try_acquire() else { return Ok(Next::Queue) };
            self.slot = Some(slot);
            // During an outage it would only be seen to flicker.
            if self.task.progress.troubled_since.is_none() {
                self.task.status = Status::Running;
                return Ok(Next::Go(self.task.phase.clone()));
            }
        }

        let (before, started) = (self.task.clone(), Instant::now());
        let time_left = tasks.config.time_budget.saturating_sub(Duration::from_millis(before.progress.worked_ms));
        // Opening makes things on the forge, which must not be left half done.
        let may_be_cut_off = before.phase != Phase::Open;
        let result = tokio::select! {
            biased;
            result = timeout(time_left, self.advance()) => Ok(result.unwrap_or_else(|_| Err(out_of_time(tasks)))),
            interruption = lookout.until(Interruption::is_urgent), if may_be_cut_off => Err(interruption),
        };
        self.task.progress.worked_ms += started.elapsed().as_millis() as u64;
        match result {
            Ok(result) => result,
            Err(interruption) => {
                self.go_back_to(before);
                self.heed(interruption).await
            }
        }
    }

    async fn advance(&mut self) -> Outcomes {
        if self.task.phase != Phase::Claim {
            self.keeper.take_up().await?;
        }
        if !matches!(self.task.phase, Phase::Claim | Phase::Open) && !self.checkout.exists() {
            return Err(Trouble::Fatal(notice!(
                "The task's checkout is gone.",
                "タスクのチェックアウトがなくなっています。"
            )));
        }
        self.install_again().await?;
        match self.task.phase.clone() {
            Phase::Claim => self.claim().await,
            Phase::Open => self.open().await,
            Phase::Gather => self.gather().await,
            Phase::Ask { question, since, then } => self.ask(&question, since, *then).await,
            Phase::Plan => self.plan().await,
            Phase::SetUp => self.set_up().await,
            Phase::MendSetUp { output } => self.mend_set_up(&output).await,
            Phase::Execute => self.execute().await,
            Phase::Reflect => self.reflect().await,
            Phase::Replan { why } => self.replan(&why).await,
            Phase::Verify => self.verify().await,
            Phase::Work(errand) => self.run_errand(&errand).await,
            Phase::Commit => self.commit().await,
            Phase::Prove => self.prove().await,
            Phase::Publish => self.publish().await,
            Phase::Watch { since } => self.watch(since).await,
            Phase::Close(ending) => self.close(&ending).await,
        }
    }

    async fn heed(&mut self, interruption: Interruption) -> Outcomes {
        match interruption {
            Interruption::Stop(why) => Ok(Next::Go(Phase::Close(Ending::Stopped(self.tasks.say(&why))))),
            Interruption::Pause => {
                self.show_status(&self.site.config.labels.paused).await?;
                if self.task.status != Status::Paused {
                    self.announce(&notice!("⏸️ Paused.", "⏸️ 一時停止しました。"));
                }
                Ok(Next::Pause)
            }
            Interruption::Comments(comments) => {
                self.end_turn().await?;
                comments.into_iter().for_each(|(at, comment)| self.take_in(at, comment));
                Ok(Next::Go(match self.task.phase.clone() {
                    Phase::Ask { then, .. } => *then,
                    Phase::Commit | Phase::Prove | Phase::Publish | Phase::Watch { .. } => {
                        Phase::Work(Errand::Comments)
                    }
                    phase => phase,
                }))
            }
        }
    }

    fn take_in(&mut self, at: Spot, comment: Comment) {
        let (who, progress) = (&comment.author.login, &mut self.task.progress);
        progress.news.push(prompts::comment(&comment));
        progress.heard.insert(comment.key.clone());
        (progress.is_steered, progress.talks_at) = (!progress.plan.is_empty(), Some(at.clone()));
        progress.threads.push(Thread { comment: comment.key, at, thread: comment.thread, reply: None });
        self.note(&notice!("Read a comment from {who}.", "{who} のコメントを読みました。"));
    }

    /// `Some` if the run is to give its worker up.
    async fn save(&mut self, next: Next) -> Result<Option<Outcome>, Halt> {
        self.keeper.keep(self.task.branch.as_ref()).await?;
        let task = &mut self.task;
        let rest = match next {
            Next::Go(phase) => {
                task.status = if task.status == Status::Queued { Status::Queued } else { Status::Running };
                task.phase = phase;
                None
            }
            Next::Wait(until) => Some((Status::Waiting, Outcome::Wait { until })),
            Next::Pause => Some((Status::Paused, Outcome::Pause)),
            Next::Queue => Some((Status::Queued, Outcome::Requeue)),
            Next::End => {
                task.status = if let Phase::Close(ending) = &task.phase { ending.status() } else { Status::Failed };
                task.ended_at = Some(now_ms());
                None
            }
        };
        // A look that finds nothing new, which may come every minute for days, leaves no step.
        let is_news = rest.as_ref().is_none_or(|(status, _)| *status != task.status);
        task.status = rest.as_ref().map_or(task.status, |(status, _)| *status);
        task.progress.assigned = self.lookout.assigned().await;
        if is_news {
            let result = json!({"status": task.status, "phase": task.phase.name().english});
            self.host.append(&format!("phase/{}", task.step), Step::Effect { result }).await?;
        }
        let mut row = task.row();
        row.body = self.tasks.parts.redactor.redact(row.body);
        if !self.tasks.parts.store.save_task(&row, &std::mem::take(&mut self.to_tell)).await? {
            return Err(Halt::LeaseLost);
        }
        task.step += 1;
        self.lookout.follow(task, rest.is_some() || task.ended_at.is_some()).await;
        Ok(rest.map(|(_, outcome)| outcome))
    }

    /// Time that was spent stays spent.
    fn go_back_to(&mut self, mut before: Task) {
        before.progress.worked_ms = self.task.progress.worked_ms;
        (self.task, self.to_tell) = (before, Vec::new());
    }

    fn wait_out(&mut self, why: Notice, wait: Option<Duration>) -> Next {
        if self.task.progress.troubled_since.is_none() {
            // The cause may name addresses that are not for the repository's readers.
            self.note(&notice!(
                "Held up by the model's server or the forge; banto's log has the cause. Trying again for up to a day.",
                "モデルのサーバーかリポジトリ側の問題で止まっています。原因は banto のログにあります。最長 1 日、再試行を続けます。",
            ));
        }
        match now_ms() - *self.task.progress.troubled_since.get_or_insert(now_ms()) < OUTAGE_PATIENCE_MS {
            true => Next::Wait(now_ms() + wait.unwrap_or(OUTAGE_WAIT).as_millis() as i64),
            false => self.fail(&why),
        }
    }

    fn fail(&mut self, why: &Notice) -> Next {
        let is_closing = matches!(self.task.phase, Phase::Close(_));
        let why = [self.task.error().unwrap_or_default(), &self.tasks.say(why)].join("\n").trim().to_owned();
        self.task.phase = Phase::Close(Ending::Failed(why));
        if !is_closing {
            self.task.progress.troubled_since = None;
            return Next::Go(self.task.phase.clone());
        }
        self.announce(&crate::texts::outcome(&self.task));
        Next::End
    }

    /// The first also takes the label that asked for the task.
    async fn show_status(&mut self, label: &Label) -> Outcomes<()> {
        if self.task.progress.label.as_ref() != Some(&label.name) {
            for at in self.task.spots() {
                unless(&[404, 410], self.site.show_status(&at, label, self.task.progress.label.is_none()).await)?;
                self.record(&format!("label/{at}"), &label.name).await?;
            }
            self.task.progress.label = Some(label.name.clone());
        }
        Ok(())
    }

    /// Puts something that was done on the forge in the journal. That also shows that a run which keeps being cut off is getting on.
    async fn record(&self, what: &str, result: &str) -> Outcomes<()> {
        self.host.append(&format!("{what}/{}", self.task.step), Step::Effect { result: result.into() }).await?;
        Ok(())
    }

    async fn workshop(&mut self) -> Outcomes<Arc<Workshop>> {
        if let Some(workshop) = &self.workshop {
            return Ok(workshop.clone());
        }
        let workshop = Workshop::new(self.tasks, &self.checkout.folder, self.task.progress.environment.as_deref());
        workshop.prepare().await.map_err(Trouble::Fatal)?;
        Ok(self.workshop.insert(Arc::new(workshop)).clone())
    }

    /// Adds a line to the timeline.
    fn note(&mut self, notice: &Notice) {
        tracing::info!(task = %self.task.id, "{}", notice.english);
        let (line, timeline) = (preview(&self.tasks.say(notice), 300), &mut self.task.progress.timeline);
        timeline.push((now_ms(), line));
        timeline.drain(..timeline.len().saturating_sub(self.tasks.config.timeline_length.unwrap_or(100)));
    }

    /// The same, and tells the chat that asked for the task.
    fn announce(&mut self, notice: &Notice) {
        self.note(notice);
        let Some(Chat { conversation, place, person }) = self.task.chat.clone() else { return };
        let at = &self.task.request.at;
        let duty = Duty {
            job: "task".into(),
            pings: matches!(self.task.phase, Phase::Close(_) | Phase::Ask { .. }),
            ..Duty::default()
        };
        let text = format!("{at}: {}", self.tasks.say(notice));
        // A conversation that is read over HTTP has no outbox, so the news is added to it.
        let conversation = if place.is_some() { self.run.conversation.clone() } else { conversation };
        self.to_tell.push(NewRun::report(conversation, place, person, duty, text));
    }
}

fn out_of_time(tasks: &Tasks) -> Trouble {
    let minutes = banto_core::settings::Minutes(tasks.config.time_budget);
    Trouble::Fatal(notice!(
        "This task has used its {minutes} minutes. Split the issue, or raise TASK_TIME_BUDGET_MINUTES.",
        "このタスクの制限時間 {minutes} 分を使い切りました。Issue を分けるか、TASK_TIME_BUDGET_MINUTES を増やしてください。",
    ))
}
