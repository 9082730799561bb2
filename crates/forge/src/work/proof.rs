//! From the model's last edit to a result that can be believed: banto's own checks.

use banto_core::{Notice, notice};

use super::{Next, Outcomes, Trouble, Work, prompts};
use crate::project::{checks_of, is_test};
use crate::task::{Branch, Errand, Phase, Proof, Ran, TestsAlone};
use crate::texts;

const MAX_TIDYINGS: u64 = 3;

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

    pub(super) fn branch(&self) -> Outcomes<&Branch> {
        self.task
            .branch
            .as_ref()
            .ok_or_else(|| Trouble::Fatal(notice!("The task has no branch.", "タスクのブランチがありません。")))
    }
}
