//! From a label to a checkout with its dependencies, and a draft pull request.

use banto_core::{notice, now_ms};
use banto_store::TaskFilter;

use super::{Next, Outcomes, Trouble, Work, prompts};
use crate::checkout::BASE;
use crate::forges::{Item, NewPull, Pull, Source, unless};
use crate::task::{Branch, Errand, Phase, PullLink, Ran, Reason, Request};
use crate::workshop::Workshop;
use crate::{environments, texts};

/// How many closed pull requests an issue may have had.
const MAX_BRANCHES: u32 = 50;
const MAX_SETUP_REPAIRS: u64 = 3;

impl Work<'_> {
    pub(super) async fn claim(&mut self) -> Outcomes {
        let (forge, request) = (&self.site.forge, &self.task.request);
        // An imported task has no words of its own, and goes on only at the operator's wish.
        let is_blank = request.url.is_empty();
        if is_blank || (self.task.reason == Reason::Retry && forge.can_write(&request.at.repo, &request.author).await?)
        {
            self.task.request = Request::new(&request.forge, &forge.item(&request.at).await?);
        }
        let who = self.task.starter.login.clone();
        self.note(&match self.task.reason {
            Reason::Label => notice!("{who} added the label.", "{who} がラベルを付けました。"),
            Reason::Chat => notice!("Asked for in a chat.", "チャットで依頼されました。"),
            Reason::Retry => notice!("The operator started it again.", "運用者が再実行しました。"),
            Reason::Imported => notice!("Taken over from coding_agent.", "coding_agent から引き継ぎました。"),
            Reason::Review => notice!("{who} commented.", "{who} がコメントしました。"),
            Reason::Ci => {
                notice!("CI failed after the last task had ended.", "前のタスクの終了後に CI が失敗しました。")
            }
        });
        Ok(Next::Go(Phase::Open))
    }

    pub(super) async fn open(&mut self) -> Outcomes {
        let (config, checkout) = (&self.tasks.config, self.checkout.clone());
        let (branch, pull) = self.find_branch().await?;
        if checkout.branch_name().is_some_and(|name| name != branch.name) {
            checkout.remove().await;
        }
        let (is_left_over, wants_pull) = (checkout.exists(), pull.is_none() && config.opens_pulls);
        let seed = format!("Start work on #{}", self.task.request.at.number);
        checkout.open(&branch, wants_pull.then_some(&seed)).await?;
        if self.task.progress.environment.is_none() {
            let wanted = environments::wanted_by(&checkout.tree("HEAD").await?);
            self.task.progress.environment = config.workshop.environment_for(&wanted);
        }
        // Before anything is made on the forge.
        self.workshop().await?;
        if is_left_over {
            checkout.snapshot("Keep what an earlier task left").await?;
            let overruled = checkout.catch_up(&branch).await?;
            if !overruled.is_empty() {
                self.note(&texts::overruled(&overruled));
                self.task.progress.news.push(prompts::conflicts(&checkout.conflicts().await?, &overruled));
            }
        }
        self.task.branch = Some(branch.clone());

        let pull = match pull {
            None if wants_pull => Some(self.open_pull(&branch).await?),
            found => found,
        };
        self.task.progress.found_at = checkout.pushed().await.ok();
        if let Some(pull) = pull {
            self.move_into(&pull).await?;
        }
        let has_plan = self.task.reason == Reason::Imported && !self.task.progress.plan.is_empty();
        Ok(Next::Go(match config.planning.is_enabled && !self.task.is_follow_up() && !has_plan {
            true if config.planning.gathers => Phase::Gather,
            true => Phase::Plan,
            false => Phase::SetUp,
        }))
    }

    /// A name that depends only on the issue's number is found again by any later attempt.
    async fn find_branch(&self) -> Outcomes<(Branch, Option<Pull>)> {
        let (forge, at) = (&self.site.forge, &self.task.request.at);
        let repository = forge.repository(&at.repo).await?;
        if repository.is_empty {
            // A forge takes a moment to see the first push.
            return Err(Trouble::Passing(
                notice!("The repository has no commits yet.", "リポジトリにまだコミットがありません。"),
                None,
            ));
        }
        let branch = |name: &str, base: &str, url: &str| Branch {
            name: name.into(),
            url: url.into(),
            base: base.into(),
            base_url: repository.clone_url.clone(),
        };
        if self.task.main_spot().is_pull {
            let pull = forge.pull(self.task.main_spot()).await?;
            let url = match &pull.source {
                Source::Here if pull.branch != repository.default_branch => repository.clone_url.clone(),
                Source::Fork(fork) => forge.repository(fork).await?.clone_url,
                Source::Here => {
                    return Err(Trouble::Fatal(notice!(
                        "This pull request comes from the default branch, which banto never pushes to.",
                        "このプルリクエストはデフォルトブランチからのもので、banto はそこには push しません。",
                    )));
                }
                Source::OutOfReach => {
                    return Err(Trouble::Fatal(notice!(
                        "banto cannot push to this pull request's fork. Its author can allow edits by maintainers.",
                        "このプルリクエストのフォークに push できません。作成者がメンテナーによる編集を許可する必要があります。",
                    )));
                }
            };
            return Ok((branch(&pull.branch, &pull.base, &url), Some(pull)));
        }
        let bot = self.site.bot_name().await?.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        for count in 1..=MAX_BRANCHES {
            let suffix = if count == 1 { String::new() } else { format!("-{count}") };
            let name = format!("task/{}-{}{suffix}", bot.trim_matches('-'), at.number);
            let pulls = forge.pulls_from(&at.repo, &name).await?;
            match pulls.iter().find(|pull| pull.item.is_open) {
                Some(open) => return Ok((branch(&name, &open.base, &repository.clone_url), Some(open.clone()))),
                None if pulls.is_empty() => {
                    return Ok((branch(&name, &repository.default_branch, &repository.clone_url), None));
                }
                None => {}
            }
        }
        Err(Trouble::Fatal(notice!(
            "This issue has had {MAX_BRANCHES} pull requests. Open a new one.",
            "この Issue のプルリクエストは {MAX_BRANCHES} 件に達しました。新しい Issue を作成してください。",
        )))
    }

    async fn open_pull(&self, branch: &Branch) -> Outcomes<Pull> {
        let (forge, config, request) = (&self.site.forge, &self.tasks.config, &self.task.request);
        self.checkout.push(branch).await?;
        let mut carried = Vec::new();
        for comment in forge.comments(&request.at).await?.into_iter().filter(|_| config.carries_comments) {
            let is_a_bots = comment.author.is_bot
                || (self.site.is_me(&comment.author).await? && !self.task.starter.is(&comment.author.login));
            let is_wanted = !comment.text.contains(crate::markup::MARK) && (config.carries_bots_comments || !is_a_bots);
            carried.extend(is_wanted.then_some(comment));
        }
        let body = &self.tasks.say(&texts::pull_body(request, &carried));
        let new = NewPull {
            title: &crate::markup::harmless(&request.title),
            body,
            branch: &branch.name,
            base: &branch.base,
            is_draft: config.opens_drafts,
        };
        match forge.open_pull(&request.at.repo, &new).await {
            // A forge may not have seen the push yet, or a request that was cut off may have got through after all.
            Err(error) if error.is(&[404, 409]) => Err(Trouble::Passing(super::plain(&error.to_string()), None)),
            result => Ok(result?),
        }
    }

    async fn move_into(&mut self, Pull { item, is_draft, .. }: &Pull) -> Outcomes<()> {
        let (site, Item { at, url, .. }) = (self.site, item);
        if self.task.pull.is_some() {
            return Ok(());
        }
        let (is_own, issue) = (*at != self.task.request.at, self.task.request.at.clone());
        let earlier = self.tasks.load(TaskFilter::About(&self.task.subject())).await?;
        let was_held = earlier.iter().filter_map(|task| task.pull.as_ref()).next().is_some_and(|pull| pull.is_held);
        let is_held = *is_draft && (was_held || site.is_me(&item.author).await?);
        self.task.pull = Some(PullLink { at: at.clone(), url: url.clone(), is_own, is_held });
        if is_own {
            self.record("pull", url).await?;
            site.show_status(at, &site.config.labels.processing, true).await?;
            self.record("label", &site.config.labels.processing.name).await?;
            // Unassigning it there then stops the task too. Not every account can be assigned.
            unless(&[400, 403, 404, 422], site.forge.assign(at, site.me().await?).await)?;
            let moved = notice!("🛠️ Work on this goes on in {url}", "🛠️ 作業は {url} で進めます");
            site.post_once(&issue, None, &format!("moved/{}", at.number), &self.tasks.say(&moved)).await?;
            self.announce(&moved);
        }
        Ok(())
    }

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

    /// The rules come from the base branch, so that a pull request cannot rewrite them for itself.
    pub(super) async fn rules(&self) -> Outcomes<Vec<String>> {
        let Some((most, mut room)) = self.tasks.config.briefing.rules else { return Ok(Vec::new()) };
        let mut all = Vec::new();
        for name in ["AGENTS.md", "CLAUDE.md", "AGENT.md"] {
            let Some(text) = self.checkout.file(BASE, name).await?.filter(|text| !text.trim().is_empty()) else {
                continue;
            };
            let fits = text.len() <= most.min(room);
            room -= if fits { text.len() } else { 0 };
            all.push(prompts::rules(name, fits.then_some(&text)));
        }
        Ok(all)
    }
}
