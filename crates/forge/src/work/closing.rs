//! However a task ends, its work is pushed, people are told, and its labels are true.

use banto_core::{notice, now_ms};

use super::{Next, Outcomes, Trouble, Work};
use crate::markup::{inert, quoted};
use crate::task::{Ci, Ending, Proof};
use crate::texts;
use crate::workshop::Workshop;

const PUSH_PATIENCE_MS: i64 = 10 * 60 * 1000;
const MAX_REPLY_CHARS: usize = 10_000;

impl Work<'_> {
    pub(super) async fn close(&mut self, ending: &Ending) -> Outcomes {
        let (labels, is_done) = (&self.site.config.labels, *ending == Ending::Done);
        refusal(self.keeper.take_up().await)?;
        let has_checkout = self.checkout.exists() && self.task.branch.is_some();
        let mut unpushed = None;
        if has_checkout {
            Workshop::new(self.tasks, &self.checkout.folder, None).sandbox.sweep().await;
            if !is_done {
                // People must not wait a day to hear, only because git is away.
                let has_waited =
                    self.task.progress.troubled_since.is_some_and(|since| now_ms() - since > PUSH_PATIENCE_MS);
                unpushed = match self.push_partial_work().await {
                    Err(Trouble::Passing(why, _)) if has_waited => Some(why.english),
                    result => refusal(result)?,
                };
            }
            let is_ready = self.is_ready(is_done).await;
            refusal(self.present(is_ready).await)?;
        }
        if is_done {
            refusal(self.reply_in_threads().await)?;
        }

        let mut text = texts::closing(&self.task, &labels.start.name);
        if let Some(why) = unpushed.as_ref().map(|why| quoted(why, 2000)) {
            text = text.then(&notice!(
                "\nThe work so far could not be pushed. banto keeps it for the next try.\n{why}",
                "\nここまでの作業を push できませんでした。次の実行のために banto が保管しています。\n{why}",
            ));
        }
        let posted = self
            .site
            .post_once(self.task.talks_at(), None, &format!("end/{}", self.task.id), &self.tasks.say(&text))
            .await;
        refusal(posted.map_err(Trouble::from))?;
        self.record("comment", ending.status().name()).await?;
        let label = match ending {
            Ending::Done => &labels.done,
            Ending::Failed(_) => &labels.failed,
            Ending::Stopped(_) => &labels.stopped,
        };
        refusal(self.show_status(label).await)?;

        if !self.checkout.exists() || (unpushed.is_none() && self.checkout.has_nothing_to_lose().await.unwrap_or(false))
        {
            self.checkout.remove().await;
        }
        self.announce(&texts::outcome(&self.task));
        Ok(Next::End)
    }

    async fn push_partial_work(&mut self) -> Outcomes<()> {
        let (checkout, branch) = (self.checkout.clone(), self.branch()?.clone());
        self.snapshot("Unfinished work").await?;
        if checkout.has_unpushed().await? {
            let overruled = checkout.catch_up(&branch).await?;
            if !overruled.is_empty() {
                self.note(&texts::overruled(&overruled));
            }
            if !(checkout.conflicts().await?.is_empty() && checkout.push(&branch).await?) {
                return Err(Trouble::Fatal(notice!(
                    "It conflicts with somebody else's push.",
                    "他の人の push と競合しています。"
                )));
            }
        }
        let (nested, _) = checkout.left_out().await?;
        if nested.is_empty() { Ok(()) } else { Err(Trouble::Fatal(texts::nested(&nested))) }
    }

    /// `None` leaves the pull request as it is, where an unfinished task has added nothing to it.
    async fn is_ready(&self, is_done: bool) -> Option<bool> {
        let progress = &self.task.progress;
        let is_as_found = self.checkout.head().await.ok() == progress.found_at;
        match is_done {
            true if progress.ci == Ci::Cancelled => Some(false),
            true => Some(progress.proof.as_ref().is_some_and(Proof::has_passed) || progress.ci == Ci::Passed),
            false => (!is_as_found || matches!(progress.ci, Ci::Failed(_))).then_some(false),
        }
    }

    async fn reply_in_threads(&self) -> Outcomes<()> {
        for thread in &self.task.progress.threads {
            let Some(reply) = &thread.reply else { continue };
            let text = inert(&reply.chars().take(MAX_REPLY_CHARS).collect::<String>());
            self.site
                .post_once(
                    &thread.at,
                    thread.thread.as_deref(),
                    &format!("reply/{}/{}", self.task.id, thread.comment),
                    &text,
                )
                .await?;
        }
        Ok(())
    }
}

/// What the forge will never allow must not keep the rest from being done.
fn refusal(result: Outcomes<()>) -> Outcomes<Option<String>> {
    match result {
        Err(Trouble::Fatal(why)) => {
            tracing::warn!("while ending a task: {}", why.english);
            Ok(Some(why.english))
        }
        result => result.map(|()| None),
    }
}
