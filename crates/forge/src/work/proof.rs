//! From the model's last edit to a result that can be believed: banto's own checks, the push, and CI.

use std::time::Duration;

use banto_core::{Notice, notice, now_ms};

use super::tools::ci_report;
use super::{Next, Outcomes, Trouble, Work, prompts};
use crate::checkout::GitError;
use crate::forges::{CheckState, unless};
use crate::project::{checks_of, is_test};
use crate::task::{Branch, Ci, Ending, Errand, Phase, Proof, Ran, TestsAlone};
use crate::texts;

const MAX_TIDYINGS: u64 = 3;
const MAX_PUSHES: u64 = 5;
const CI_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Checks {
    pub commands: Vec<String>,
    are_models_choice: bool,
    /// The files that say what they do.
    sources: Vec<&'static str>,
}

impl Work<'_> {
    pub(super) async fn commit(&mut self) -> Outcomes {
        let checkout = self.checkout.clone();
        self.snapshot("Finish the change").await?;
        let (nested, compiled) = checkout.left_out().await?;
        if !compiled.is_empty() {
            let files = compiled.join(", ");
            self.note(&notice!(
                "Compiled files are not committed: {files}",
                "コンパイル済みのファイルはコミットしません: {files}"
            ));
        }
        if !nested.is_empty() {
            return self.tidy(prompts::nested(&nested), texts::nested(&nested));
        }
        let (overruled, marked) = (checkout.catch_up(self.branch()?).await?, checkout.conflicts().await?);
        if !marked.is_empty() || !overruled.is_empty() {
            let files = [&marked[..], &overruled].concat().join(", ");
            let why = notice!(
                "Somebody else's push conflicts with the work, in {files}.",
                "他の人の push と競合しています: {files}。"
            );
            return self.tidy(prompts::conflicts(&marked, &overruled), why);
        }
        let progress = &self.task.progress;
        let is_as_it_failed = progress.is_after_failure && Some(checkout.head().await?) == progress.found_at;
        if is_as_it_failed || checkout.changed_files(true).await?.is_empty() {
            let said = if progress.answer.is_empty() { &progress.summary } else { &progress.answer };
            return Err(Trouble::Fatal(notice!(
                "Nothing was changed. The model said: {said}",
                "変更はありませんでした。モデルの回答: {said}"
            )));
        }
        Ok(Next::Go(Phase::Prove))
    }

    fn tidy(&mut self, ask: String, why: Notice) -> Outcomes {
        self.note(&why);
        self.task.progress.counts.tidyings += 1;
        if self.task.progress.counts.tidyings > MAX_TIDYINGS {
            Err(Trouble::Fatal(why))
        } else {
            Ok(Next::Go(Phase::Work(Errand::Tidy { ask })))
        }
    }

    pub(super) async fn prove(&mut self) -> Outcomes {
        let (commit, checks) = (self.checkout.head().await?, self.checks().await?);
        // Answering a question changes nothing, and what has passed need not be run again.
        let is_proven = |proof: &Proof| {
            proof.commit == commit
                && proof.has_passed()
                && proof.checks.iter().map(|ran| &ran.command).eq(&checks.commands)
        };
        if !self.task.progress.proof.as_ref().is_some_and(is_proven) {
            let proof = self.run_checks(commit, checks).await?;
            self.note(&texts::verdict(&proof));
            self.task.progress.proof = Some(proof);
        }
        let progress = &mut self.task.progress;
        match progress.proof.as_ref().filter(|proof| proof.failure().is_some()) {
            None => Ok(Next::Go(Phase::Publish)),
            Some(proof) if progress.counts.repairs >= self.tasks.config.max_repairs => {
                Err(Trouble::Fatal(texts::verdict(proof)))
            }
            Some(_) => {
                progress.counts.repairs += 1;
                Ok(Next::Go(Phase::Work(Errand::Checks)))
            }
        }
    }

    async fn run_checks(&mut self, commit: String, checks: Checks) -> Outcomes<Proof> {
        let (workshop, checkout) = (self.workshop().await?, &self.checkout);
        let changed = checkout.changed_files(true).await?;
        let mut proof = Proof {
            commit,
            checks: Vec::new(),
            failed_setup: None,
            are_models_choice: checks.are_models_choice,
            has_submodules: !checkout.tree("HEAD").await?.submodules.is_empty(),
            models_setup: self.task.progress.setup.clone(),
            edited_definitions: changed
                .iter()
                .filter(|name| checks.sources.contains(&name.as_str()))
                .cloned()
                .collect(),
            tests_alone: TestsAlone::NotTried,
        };
        if checks.commands.is_empty() {
            return Ok(proof);
        }
        checkout.strip().await?;
        proof.failed_setup = workshop.install(&self.installer().commands(&checkout.tree("HEAD").await?)).await;
        // An install may have changed what is committed.
        checkout.reset().await?;
        proof.checks = workshop.check(&checks.commands).await;
        if proof.has_passed() {
            let tests = Vec::from_iter(checkout.changed_files(false).await?.into_iter().filter(|name| is_test(name)));
            proof.tests_alone = if tests.is_empty() {
                TestsAlone::NoTests
            } else if changed.iter().all(|name| is_test(name)) {
                TestsAlone::OnlyTests
            } else {
                checkout.keep_only(&tests).await?;
                if workshop.check(&checks.commands).await.iter().all(Ran::has_passed) {
                    TestsAlone::Pass
                } else {
                    TestsAlone::Fail
                }
            };
        }
        checkout.restore().await?;
        Ok(proof)
    }

    /// The operator's, else those that the files show, else the model's.
    pub(super) async fn checks(&self) -> Outcomes<Checks> {
        let (checkout, watched) = (&self.checkout, self.site.config.watched(&self.task.request.at.repo));
        let found = checks_of(&checkout.tree(&checkout.fork_point().await?).await?, &checkout.tree("HEAD").await?);
        let (sources, found) = found.into_iter().map(|found| (found.source, found.command)).unzip();
        let choices = [
            watched.map(|watched| watched.checks.clone()).unwrap_or_default(),
            self.tasks.config.workshop.checks.clone(),
            found,
        ];
        Ok(match choices.into_iter().find(|commands| !commands.is_empty()) {
            Some(commands) => Checks { commands, are_models_choice: false, sources },
            None => Checks { commands: self.task.progress.checks.clone(), are_models_choice: true, sources },
        })
    }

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

    pub(super) fn branch(&self) -> Outcomes<&Branch> {
        self.task
            .branch
            .as_ref()
            .ok_or_else(|| Trouble::Fatal(notice!("The task has no branch.", "タスクのブランチがありません。")))
    }
}
