//! Installs what a checkout depends on.

use banto_core::{notice, now_ms};

use super::{Next, Outcomes, Work, prompts};
use crate::project::Tree;
use crate::task::{Errand, Phase, Ran, Reason};
use crate::workshop::Workshop;

const MAX_SETUP_REPAIRS: u64 = 3;

impl Work<'_> {
    pub(super) async fn set_up(&mut self) -> Outcomes {
        let (workshop, checkout) = (self.workshop().await?, self.checkout.clone());
        checkout.snapshot("Prepare the work").await?;
        let (has_commands, failure) = self.install(&workshop).await?;

        match &failure {
            None if !has_commands => {}
            None => self.note(&notice!("Installed the dependencies.", "依存関係をインストールしました。")),
            Some(ran) => {
                let (command, output) = (&ran.command, prompts::ran(ran));
                self.note(&notice!("Setting up failed at `{command}`.", "環境構築が `{command}` で失敗しました。"));
                let progress = &mut self.task.progress;
                if progress.setup.contains(command)
                    && progress.counts.setups < MAX_SETUP_REPAIRS
                    && !progress.plan.is_empty()
                {
                    progress.counts.setups += 1;
                    return Ok(Next::Go(Phase::MendSetUp { output }));
                }
                progress.news.push(prompts::setup_failed(&output));
            }
        }
        let progress = &self.task.progress;
        Ok(Next::Go(match self.task.reason {
            Reason::Ci if progress.threads.is_empty() => Phase::Watch { since: now_ms() },
            _ if self.task.is_follow_up() => Phase::Work(Errand::Comments),
            _ if progress.plan.is_empty() => Phase::Work(Errand::Request),
            _ => Phase::Execute,
        }))
    }

    /// A checkout that came from another worker has no dependencies. The work that is not committed stays as it is.
    pub(super) async fn install_again(&mut self) -> Outcomes<()> {
        let is_to_come = matches!(self.task.phase, Phase::Open | Phase::Gather | Phase::Plan | Phase::SetUp);
        if self.slot.is_none() || is_to_come || !self.checkout.lacks_dependencies() {
            return Ok(());
        }
        let (workshop, head) = (self.workshop().await?, self.checkout.head().await?);
        self.checkout.snapshot("Carry the work over from another worker").await?;
        if let (_, Some(ran)) = self.install(&workshop).await? {
            self.task.progress.news.push(prompts::setup_failed(&prompts::ran(&ran)));
        }
        Ok(self.checkout.uncommit_to(&head).await?)
    }

    /// Take a snapshot first. Returns whether there was anything to run, and the command that failed.
    async fn install(&self, workshop: &Workshop) -> Outcomes<(bool, Option<Ran>)> {
        let (checkout, tree) = (&self.checkout, self.checkout.tree("HEAD").await?);
        let (commands, models) = (self.installer().without_models(&tree), &self.task.progress.setup);
        checkout.soil().await?;
        let failure = workshop.install(&commands).await;
        checkout.ignore_untracked(if tree.has("Cargo.toml") { &["/target/"] } else { &[] }).await?;
        checkout.restore().await?;
        // What the model's commands leave in the checkout, such as a new `go.mod`, is part of its change.
        let failure = workshop.install(models).await.or(failure);
        checkout.note_dependencies();
        Ok((!commands.is_empty() || !models.is_empty(), failure))
    }

    pub(super) fn installer(&self) -> Installer {
        let (config, watched) = (&self.tasks.config.workshop, self.site.config.watched(&self.task.request.at.repo));
        let configured =
            watched.map(|watched| &watched.setup).filter(|setup| !setup.is_empty()).unwrap_or(&config.setup);
        Installer {
            finds: config.installs && configured.is_empty(),
            configured: configured.clone(),
            models: self.task.progress.setup.clone(),
        }
    }
}

/// What sets a checkout up.
pub(super) struct Installer {
    finds: bool,
    configured: Vec<String>,
    models: Vec<String>,
}

impl Installer {
    pub fn commands(&self, tree: &Tree) -> Vec<String> {
        [self.without_models(tree), self.models.clone()].concat()
    }

    pub fn without_models(&self, tree: &Tree) -> Vec<String> {
        if self.finds { tree.installs() } else { self.configured.clone() }
    }
}
