//! Pushes work that has been checked, and waits for what CI makes of it.

use std::time::Duration;

use banto_core::text::clip_middle;
use banto_core::{notice, now_ms};

use super::{Next, Outcomes, Trouble, Work};
use crate::checkout::GitError;
use crate::forges::{self, Check, CheckState, Spot, unless};
use crate::markup::without_escapes;
use crate::site::Site;
use crate::task::{Ci, Ending, Errand, Phase, Proof};
use crate::texts;

const MAX_PUSHES: u64 = 5;
const LOG_CHARS: usize = 8000;
const MAX_LOGS: usize = 5;
const CI_INTERVAL: Duration = Duration::from_secs(30);

impl Work<'_> {
    pub(super) async fn publish(&mut self) -> Outcomes {
        let (checkout, branch) = (&self.checkout, self.branch()?);
        let is_pushed =
            match async { Ok::<_, GitError>(!checkout.has_unpushed().await? || checkout.push(branch).await?) }.await {
                Err(error)
                    if error.why.contains("[remote rejected]")
                        && checkout.squash(&self.message(&self.task.request.title)).await? =>
                {
                    false
                }
                result => result?,
            };
        if !is_pushed {
            self.task.progress.counts.pushes += 1;
            return match self.task.progress.counts.pushes < MAX_PUSHES {
                true => Ok(Next::Go(Phase::Commit)),
                false => Err(Trouble::Fatal(notice!(
                    "Somebody else keeps pushing to the branch.",
                    "他の人がブランチへの push を続けています。"
                ))),
            };
        }
        self.record("push", &self.checkout.head().await?).await?;
        // After a fix for CI, it is CI that has to agree.
        let has_passed = self.task.progress.proof.as_ref().is_some_and(Proof::has_passed);
        self.present(
            Some(has_passed).filter(|has_passed| !has_passed || !matches!(self.task.progress.ci, Ci::Failed(_))),
        )
        .await?;
        Ok(Next::Go(Phase::Watch { since: now_ms() }))
    }

    pub(super) async fn watch(&mut self, since: i64) -> Outcomes {
        let (config, at, commit) = (&self.tasks.config, self.task.main_spot().clone(), self.checkout.head().await?);
        let checks = self.site.forge.checks(&at, &commit).await?;
        let waited = Duration::from_millis((now_ms() - since).max(0) as u64);
        let is_due = matches!(self.task.progress.ci, Ci::Failed(_)) || self.checkout.tree("HEAD").await?.has_ci();
        let any = |state| checks.iter().any(|check| check.state == state);
        let is_pending = any(CheckState::Running) || any(CheckState::Cancelled) || any(CheckState::Held);
        // Another run may be about to take a cancelled one's place.
        let may_begin = is_pending || (checks.is_empty() && is_due);
        if (any(CheckState::Running) && waited < config.ci_timeout) || (may_begin && waited < config.ci_grace) {
            return Ok(Next::Wait(now_ms() + CI_INTERVAL.min(config.poll_interval).as_millis() as i64));
        }
        let failed = Vec::from_iter(
            checks.iter().filter(|check| check.state == CheckState::Failed).map(|check| check.name.as_str()),
        )
        .join(", ");
        if failed.is_empty() {
            if matches!(self.task.progress.ci, Ci::Failed(_)) && (is_pending || checks.is_empty()) {
                return Err(Trouble::Fatal(notice!(
                    "CI failed, and has given no result for the fix.",
                    "CI が失敗し、修正後の結果も得られませんでした。"
                )));
            }
            self.task.progress.ci = if any(CheckState::Cancelled) {
                Ci::Cancelled
            } else if any(CheckState::Running) {
                Ci::Pending
            } else if any(CheckState::Held) {
                Ci::Held
            } else if checks.is_empty() {
                Ci::Absent
            } else {
                Ci::Passed
            };
            return Ok(Next::Go(Phase::Close(Ending::Done)));
        }

        let red = Ci::Failed(commit.clone());
        let (is_unchanged, tries) =
            (std::mem::replace(&mut self.task.progress.ci, red.clone()) == red, self.task.progress.counts.ci_fixes);
        if is_unchanged || tries >= config.max_ci_fixes {
            return Err(Trouble::Fatal(notice!(
                "CI still fails: {failed}. Fixes tried: {tries}.",
                "CI は失敗したままです: {failed}。修正の試行回数: {tries}。"
            )));
        }
        let logs = ci_report(self.site, &at, &commit, &checks).await?;
        self.present(Some(false)).await?;
        self.announce(&notice!(
            "🔴 CI failed: {failed}. Trying a fix.",
            "🔴 CI が失敗しました: {failed}。修正を試みます。"
        ));
        self.task.progress.counts.ci_fixes += 1;
        Ok(Next::Go(Phase::Work(Errand::Ci { logs })))
    }

    /// Brings the pull request's report up to date, and takes it out of draft or back into it.
    pub(super) async fn present(&mut self, is_ready: Option<bool>) -> Outcomes<()> {
        // Somebody may have pushed since, and then what is there is not what was checked.
        let (forge, head) = (&self.site.forge, self.checkout.latest(self.branch()?).await.ok());
        let is_unchecked =
            head.is_some() && head.as_ref() != self.task.progress.proof.as_ref().map(|proof| &proof.commit);
        let report = self.tasks.say(&texts::report(&self.task.progress, head.as_deref()));
        let Some(link) = &mut self.task.pull else { return Ok(()) };
        let pull = forge.pull(&link.at).await?;
        let body = texts::with_report(&pull.item.body, &report);
        if body != pull.item.body {
            forge.set_body(&link.at, &body).await?;
        }
        match is_ready.filter(|_| pull.item.is_open) {
            Some(true) if pull.is_draft && !is_unchecked && (link.is_own || link.is_held) => {
                forge.set_draft(&pull, false).await?;
                link.is_held = false;
                if !self.site.is_me(&self.task.starter).await? {
                    unless(&[400, 403, 404, 422], forge.request_review(&link.at, &self.task.starter).await)?;
                }
            }
            // Not every plan has drafts.
            Some(false) if !pull.is_draft && self.tasks.config.opens_drafts => {
                link.is_held = unless(&[200, 403], forge.set_draft(&pull, true).await)?.is_some();
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) async fn ci_report(site: &Site, at: &Spot, commit: &str, checks: &[Check]) -> forges::Result<String> {
    let line = |check: &Check| match check.state {
        CheckState::Passed => format!("{}: passed", check.name),
        CheckState::Failed => format!("{}: FAILED {}", check.name, clip_middle(check.detail.trim(), 500)),
        CheckState::Running => format!("{}: no result yet", check.name),
        CheckState::Cancelled => format!("{}: cancelled", check.name),
        CheckState::Held => format!("{}: waits for a person", check.name),
    };
    let mut parts = Vec::from_iter(checks.iter().map(line));
    parts.extend(checks.is_empty().then(|| "CI has reported nothing.".into()));
    if checks.iter().any(|check| check.state == CheckState::Failed) {
        for (job, log) in
            forges::unless(&[403], site.forge.failed_logs(at, commit).await)?.into_iter().flatten().take(MAX_LOGS)
        {
            parts.push(format!("\nFrom the log of {job}:\n{}", around_the_error(&without_escapes(&log))));
        }
    }
    Ok(parts.join("\n"))
}

/// A log of GitHub Actions goes on with cleaning up after the step that failed.
fn around_the_error(log: &str) -> &str {
    let error = log.rfind("##[error]").and_then(|start| Some(start + log.get(start..)?.find('\n')?));
    let (log, _) = log.split_at(error.unwrap_or(log.len()));
    log.char_indices().nth_back(LOG_CHARS).map_or(log, |(start, _)| log.split_at(start).1)
}
