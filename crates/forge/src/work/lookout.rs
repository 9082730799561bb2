//! Keeps an eye on the forge and the store while a task works, and keeps its progress comment up to date.

use std::time::Duration;

use banto_core::{Notice, notice};
use banto_store::Wish;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep};

use crate::forges::{Comment, Result, Spot, unless};
use crate::site::Site;
use crate::task::{Phase, Task};
use crate::{Tasks, texts};

const BEAT: Duration = Duration::from_millis(500);
/// GitHub takes 500 writes an hour.
const BETWEEN_EDITS: Duration = Duration::from_secs(20);
const PROGRESS: &str = "progress";

#[derive(Clone)]
pub(super) enum Interruption {
    Stop(Notice),
    Pause,
    Comments(Vec<(Spot, Comment)>),
}

impl Interruption {
    /// The others wait until the model is next called, so that no command is cut off.
    pub fn is_urgent(&self) -> bool {
        matches!(self, Self::Stop(_))
    }
}

pub(super) struct Lookout<'a> {
    tasks: &'a Tasks,
    site: &'a Site,
    seen: Mutex<Seen>,
    /// The task has halted at a checkpoint, and is to be interrupted for whatever reason.
    halted: std::sync::Mutex<Option<Interruption>>,
    has_halted: Notify,
}

struct Seen {
    /// As it was last saved, but for where the bot is assigned.
    task: Task,
    next_look: Instant,
    nudges: i64,
    found: Option<Interruption>,
    /// The progress comment's id and text.
    shown: Option<(u64, String)>,
    next_edit: Instant,
}

impl<'a> Lookout<'a> {
    pub fn new(tasks: &'a Tasks, site: &'a Site, task: &Task) -> Self {
        let now = Instant::now();
        let seen = Seen { task: task.clone(), next_look: now, nudges: 0, found: None, shown: None, next_edit: now };
        Self { tasks, site, seen: Mutex::new(seen), halted: Default::default(), has_halted: Notify::new() }
    }

    /// What should come before any more work. A forge that does not answer is no reason to stop.
    pub async fn look(&self) -> Option<Interruption> {
        let mut seen = self.seen.lock().await;
        let (wish, nudges) = self.tasks.parts.store.task_signals(&seen.task.id).await.unwrap_or((None, seen.nudges));
        if wish == Some(Wish::Stop) {
            return Some(Interruption::Stop(notice!("The operator stopped it.", "運用者が停止しました。")));
        }
        if wish == Some(Wish::Pause) || self.tasks.is_paused().await.unwrap_or(false) {
            return Some(Interruption::Pause);
        }
        if Instant::now() >= seen.next_look || nudges != seen.nudges {
            match self.ask_forge(&mut seen.task).await {
                Ok(found) => seen.found = found,
                Err(error) => tracing::warn!(task = %seen.task.id, "cannot look for comments: {error}"),
            }
            (seen.next_look, seen.nudges) = (Instant::now() + self.tasks.config.look_interval, nudges);
        }
        seen.found.clone()
    }

    /// Goes on looking until there is an interruption that `counts`, or the task halts at a checkpoint.
    pub async fn until(&self, counts: impl Fn(&Interruption) -> bool) -> Interruption {
        loop {
            tokio::select! {
                () = self.has_halted.notified() => {}
                () = sleep(BEAT) => {}
            }
            let halted = banto_core::lock(&self.halted).take();
            if let Some(interruption) = halted {
                return interruption;
            }
            if let Some(interruption) = self.look().await.filter(&counts) {
                return interruption;
            }
            let mut seen = self.seen.lock().await;
            // This future can be dropped at any moment, so it only edits.
            if seen.shown.is_some() && Instant::now() >= seen.next_edit {
                self.show(&mut seen).await;
            }
        }
    }

    /// Never returns if there is an interruption: [`Lookout::until`] does, and the caller is dropped.
    pub async fn checkpoint(&self) {
        if let Some(interruption) = self.look().await {
            *banto_core::lock(&self.halted) = Some(interruption);
            self.has_halted.notify_one();
            std::future::pending().await
        }
    }

    /// Takes the task as it has just been saved.
    pub async fn follow(&self, task: &Task, is_at_rest: bool) {
        let mut seen = self.seen.lock().await;
        *banto_core::lock(&self.halted) = None;
        if let Some(Interruption::Comments(comments)) = &mut seen.found {
            comments.retain(|(_, comment)| !task.progress.heard.contains(&comment.key));
        }
        seen.found.take_if(|found| matches!(found, Interruption::Comments(comments) if comments.is_empty()));
        // There is a new pull request to look at, or this is the last chance before work is handed in.
        if task.pull.is_some() != seen.task.pull.is_some() || task.phase == Phase::Publish {
            seen.next_look = Instant::now();
        }
        seen.task = task.clone();
        let has_a_place = task.pull.is_some() || !self.tasks.config.opens_pulls;
        if has_a_place && (is_at_rest || Instant::now() >= seen.next_edit) {
            self.show(&mut seen).await;
        }
    }

    pub async fn assigned(&self) -> Vec<Spot> {
        self.seen.lock().await.task.progress.assigned.clone()
    }

    async fn ask_forge(&self, task: &mut Task) -> Result<Option<Interruption>> {
        let (forge, bot, mut comments) = (&self.site.forge, self.site.bot_name().await?, Vec::new());
        for at in task.spots() {
            let item = unless(&[404, 410], forge.item(&at).await)?;
            let matters = at == *task.main_spot() || !task.is_follow_up();
            let Some(item) = item.filter(|item| item.is_open) else {
                if matters {
                    return Ok(Some(Interruption::Stop(notice!(
                        "{at} was closed, or its pull request merged.",
                        "{at} はクローズまたはマージされました。"
                    ))));
                }
                continue;
            };
            match (item.is_assigned_to(bot), task.progress.assigned.contains(&at)) {
                (true, false) => task.progress.assigned.push(at.clone()),
                (false, true) if self.tasks.config.stops_when_unassigned => {
                    return Ok(Some(Interruption::Stop(notice!(
                        "{bot} was unassigned from {at}.",
                        "{bot} が {at} の担当から外されました。"
                    ))));
                }
                _ => {}
            }
            for comment in forge.comments(&at).await? {
                if !task.progress.heard.contains(&comment.key)
                    && self.site.steers(&at.repo, &comment, &task.starter).await?
                {
                    comments.push((at.clone(), comment));
                }
            }
        }
        Ok((!comments.is_empty()).then_some(Interruption::Comments(comments)))
    }

    /// The comment is a courtesy, so a failure is only logged.
    async fn show(&self, seen: &mut Seen) {
        if self.tasks.config.timeline_length.is_none() {
            return;
        }
        let (site, at) = (self.site, seen.task.main_spot());
        let text = texts::progress(self.tasks, &seen.task, &self.tasks.usage_of(&seen.task).await);
        let shown = async {
            let id = match &seen.shown {
                Some((id, shown)) if *shown == text => return Ok(Some(*id)),
                Some((id, _)) => *id,
                None => return site.put(at, PROGRESS, &text).await.map(Some),
            };
            Ok(site.edit(at, id, PROGRESS, &text).await?.then_some(id))
        };
        match shown.await {
            Ok(id) => seen.shown = id.map(|id| (id, text)),
            Err(error) => tracing::warn!(task = %seen.task.id, "the progress comment is not up to date: {error}"),
        }
        seen.next_edit = Instant::now() + BETWEEN_EDITS;
    }
}
