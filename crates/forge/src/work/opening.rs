//! From a label to a checkout and a draft pull request.

use banto_core::{Notice, notice};
use banto_store::TaskFilter;

use super::{Next, Outcomes, Trouble, Work, prompts};
use crate::forges::{Item, NewPull, Pull, Source, unless};
use crate::task::{Branch, Phase, PullLink, Reason, Request};
use crate::{environments, texts};

/// How many closed pull requests an issue may have had.
const MAX_BRANCHES: u32 = 50;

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
            Err(error) if error.is(&[404, 409]) => Err(Trouble::Passing(Notice::plain(error.to_string()), None)),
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
}
