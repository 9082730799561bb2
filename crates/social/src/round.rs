//! One round of an account's loop: it works through the backlog a few at a time, and may post something of its own.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use banto_agent::{Agent, AgentFor};
use banto_core::text::preview;
use banto_core::{
    Audience, ConversationId, Engine, Halt, Host, Input, NewRun, Notice, Outcome, Person, Run, RunKind, Step, notice,
    now_ms,
};
use banto_store::{Deed, DeedRow, Stage};
use serde_json::json;

use crate::backlog::Backlog;
use crate::config::Cap;
use crate::provider::Notification;
use crate::turn::Went;
use crate::{Account, Social};

const AT_ONCE: u64 = 5;
/// How long a notification that the model keeps failing on is tried again.
const FAILURE_PATIENCE_MS: i64 = 24 * 60 * 60 * 1000;
/// After this many new failures and no success, the fault is not in the posts, and the round ends.
const MAX_FAILURES: usize = 5;
const MAX_WARNINGS: usize = 8;
const WARNING: &str = "warning/";
const DRY_RUN: &str = "dry_run";

pub(crate) struct Rounds {
    pub social: Arc<Social>,
    pub agent: Arc<dyn AgentFor>,
}

pub(crate) struct Round<'a> {
    pub social: &'a Arc<Social>,
    pub account: &'a Arc<Account>,
    pub run: &'a Run,
    pub host: &'a dyn Host,
    pub agent: Agent,
    pub is_real: bool,
    /// What a dry run would have done.
    pub plans: Vec<Notice>,
    pub warnings: Vec<Notice>,
    handled: usize,
    /// How many have failed for the first time.
    new_failures: usize,
    last_failure: Option<Notice>,
}

/// A round that shows what it would do with the oldest notifications, and changes nothing.
pub fn dry_run(provider: &str) -> NewRun {
    let input = Input { origin: Some(Box::new(json!({DRY_RUN: true}))), ..Input::text(provider) };
    let new = NewRun::message(ConversationId::generate("sns-dry-run"), Person::system(), input);
    NewRun { kind: RunKind::social(), audience: Audience::Everyone, ..new }
}

#[async_trait]
impl Engine for Rounds {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let (social, name) = (&self.social, &run.input.text);
        let unknown = || Halt::Failed(notice!("{name} is not set up here.", "{name} は設定されていません。"));
        let account = social.account(name).ok_or_else(unknown)?;
        let say = |notice: Notice| Ok(Outcome::saying(Some(notice.text(social.parts.lang).into())));
        let is_real = run.input.origin.as_ref().is_none_or(|origin| origin[DRY_RUN] != true);
        if is_real {
            social.recover(account, &run.id).await?;
        }
        if social.is_resting(account).await? {
            return say(notice!("It is waiting for a rate limit to end.", "レート制限の解除を待っています。"));
        }
        let (agent, mut backlog) =
            (self.agent.agent_for(run, host).await?, Backlog::open(social, account, is_real).await?);
        let (plans, warnings, handled, new_failures, last_failure) = Default::default();
        let mut round =
            Round { social, account, run, host, agent, is_real, plans, warnings, handled, new_failures, last_failure };
        let worked = round.work(&mut backlog).await;

        // They are journalled, since a round that waits out an outage would not come across them again.
        for warning in backlog.warnings.iter().chain(&round.warnings).take(MAX_WARNINGS) {
            let text = warning.text(social.parts.lang);
            host.append(&format!("{WARNING}{}", preview(text, 100)), Step::Effect { result: text.into() }).await?;
        }
        let warnings = host.journal().await?.into_iter().filter_map(|entry| match entry.step {
            Step::Effect { result } if entry.key.starts_with(WARNING) => result.as_str().map(Notice::plain),
            _ => None,
        });
        let with_warnings = |first: Notice| warnings.fold(first, |all, warning| all.then(&warning));
        match worked {
            Ok(()) => say(with_warnings(round.summary().await?)),
            Err(Halt::Failed(why)) => Err(Halt::Failed(with_warnings(why))),
            Err(Halt::Limit(why)) => Err(Halt::Limit(with_warnings(why))),
            Err(halt) => Err(halt),
        }
    }
}

impl Round<'_> {
    async fn work(&mut self, backlog: &mut Backlog<'_>) -> Result<(), Halt> {
        'pages: while let Some(page) = backlog.next_page().await? {
            let mut waiting = VecDeque::from(page);
            while !waiting.is_empty() {
                let room = self.left_of(self.social.config.replies).await?.min(AT_ONCE);
                if room == 0 || self.social.is_resting(self.account).await? {
                    self.warnings.push(notice!(
                        "⚠️ More notifications are waiting, for a rate limit to end or for tomorrow's SNS_DAILY_REPLIES.",
                        "⚠️ 残りの通知は、レート制限の解除か、翌日の SNS_DAILY_REPLIES を待っています。"
                    ));
                    break 'pages;
                }
                // One that is private gets a turn to itself, from which nothing can be posted in public.
                let is_open = |each: &&Notification| each.post.as_ref().is_some_and(|post| post.visibility.is_open());
                let count = waiting.iter().take(room as usize).take_while(is_open).count().max(1);
                self.answer(backlog, waiting.drain(..count).collect()).await?;
                if !self.is_real {
                    return Ok(());
                }
            }
        }
        if self.may_post().await?
            && let Went::Badly(why) = self.turn(&[]).await?
        {
            return Err(Halt::Failed(why));
        }
        self.last_failure.take().filter(|_| self.handled == 0).map_or(Ok(()), |why| Err(Halt::Failed(why)))
    }

    async fn answer(&mut self, backlog: &mut Backlog<'_>, together: Vec<Notification>) -> Result<(), Halt> {
        let mut groups = VecDeque::from([together]);
        while let Some(group) = groups.pop_front() {
            let obstacles = match (self.turn(&group).await?, &group[..]) {
                (Went::Well(obstacles), _) => obstacles,
                (Went::Badly(why), [alone]) => {
                    self.put_off(backlog, alone, why).await?;
                    continue;
                }
                (Went::Badly(_), _) => {
                    groups.extend(group.into_iter().map(|each| vec![each]));
                    continue;
                }
            };
            let obstacle_to = |each: &Notification| obstacles.get(&each.post.as_ref()?.id);
            let answered = Vec::from_iter(group.iter().filter(|each| obstacle_to(each).is_none()).cloned());
            self.close(backlog, &answered).await?;
            for (each, why) in group.iter().filter_map(|each| Some((each, obstacle_to(each)?))) {
                self.put_off(backlog, each, Notice::plain(why)).await?;
            }
        }
        Ok(())
    }

    async fn close(&mut self, backlog: &mut Backlog<'_>, answered: &[Notification]) -> Result<(), Halt> {
        let (store, failed) = (&self.social.parts.store, self.account.state("failed/"));
        self.handled += answered.len();
        backlog.close(answered).await?;
        if self.is_real && !answered.is_empty() {
            store.set_state(&self.account.state("answered_at"), &now_ms().to_string()).await?;
            for id in store.state_names(&failed).await?.iter().filter(|id| answered.iter().any(|each| each.id == **id))
            {
                store.clear_state(&format!("{failed}{id}")).await?;
            }
        }
        Ok(())
    }

    /// One post that cannot be answered must not stop the loop. It is given up only once others have been answered since.
    async fn put_off(&mut self, backlog: &mut Backlog<'_>, failed: &Notification, why: Notice) -> Result<(), Halt> {
        if !self.is_real {
            return Err(Halt::Failed(why));
        }
        let (store, name, now) =
            (&self.social.parts.store, self.account.state(&format!("failed/{}", failed.id)), now_ms());
        let since = store.state_or(&name, &now.to_string()).await?.parse().unwrap_or(0i64);
        let answered_at = store.state(&self.account.state("answered_at")).await?.and_then(|time| time.parse().ok());
        let (post, Notice { english, japanese }) = (failed.post.as_ref().map_or("", |post| &post.id), &why);
        if now - since > FAILURE_PATIENCE_MS && answered_at > Some(since) {
            backlog.close(std::slice::from_ref(failed)).await?;
            store.clear_state(&name).await?;
            let given_up = notice!(
                "❌ Post {post} is left unanswered, after a day of trying. {english}",
                "❌ 投稿 {post} は 1 日再試行しましたが、対応できませんでした。{japanese}"
            );
            self.warnings.insert(0, given_up);
            return Ok(());
        }
        self.warnings.push(notice!(
            "⚠️ The cursor stays before post {post}, which is tried again next round. {english}",
            "⚠️ 投稿 {post} は次回再試行します。カーソルはその手前で止まっています。{japanese}"
        ));
        self.new_failures += usize::from(since == now);
        if self.handled == 0 && self.new_failures >= MAX_FAILURES {
            return Err(Halt::Failed(why));
        }
        self.last_failure = Some(why);
        Ok(())
    }

    async fn left_of(&self, cap: Cap) -> Result<u64, Halt> {
        let used =
            self.social.parts.store.count_deeds(self.account.name, &self.social.today().to_string(), cap.deeds).await?;
        Ok(cap.most.map_or(u64::MAX, |most| most.saturating_sub(used)))
    }

    /// Each round asks once for a post of its own, in its first turn that is not private.
    pub async fn may_post(&self) -> Result<bool, Halt> {
        let has_posted = self.own_deeds().await?.iter().any(|row| row.deed == Deed::Post);
        let has_room =
            self.left_of(self.social.config.posts).await? > 0 && !self.social.is_resting(self.account).await?;
        Ok(has_room && !has_posted && !self.has_had_open_turn().await?)
    }

    async fn own_deeds(&self) -> Result<Vec<DeedRow>, Halt> {
        let mut deeds = self.recent_deeds().await?;
        deeds.retain(|row| row.id.starts_with(self.run.id.as_str()));
        Ok(deeds)
    }

    /// Only numbers, since the report channel is not the audience of a private reply.
    async fn summary(&self) -> Result<Notice, Halt> {
        if !self.is_real {
            let heading = match self.plans.is_empty() {
                true => notice!("Dry run. It would do nothing.", "試行のみです。行う操作はありません。"),
                false => {
                    notice!("Dry run, so nothing was sent. It would:", "試行のため、何も送信していません。行う操作:")
                }
            };
            return Ok(self.plans.iter().fold(heading, Notice::then));
        }
        let (deeds, handled) = (self.own_deeds().await?, self.handled);
        let done = |deed| deeds.iter().filter(|row| row.deed == deed && row.stage == Stage::Done).count();
        let [replies, posts, likes, reposts] = [Deed::Reply, Deed::Post, Deed::Like, Deed::Repost].map(done);
        let summary = notice!(
            "Notifications: {handled}. Replies: {replies}, posts: {posts}, likes: {likes}, reposts: {reposts}.",
            "通知 {handled} 件。返信 {replies}、投稿 {posts}、いいね {likes}、リポスト {reposts}。"
        );
        let at = |stages: &[Stage]| deeds.iter().filter(|row| stages.contains(&row.stage)).count();
        Ok(match (at(&[Stage::Held]), at(&[Stage::Ready, Stage::Sending])) {
            (0, 0) => summary,
            (held, queued) => summary.then(&notice!(
                "Held for review: {held}. Waiting for the service: {queued}. `banto serve` sees to those.",
                "承認待ち {held} 件、サービスの復旧待ち {queued} 件。これらは `banto serve` が処理します。"
            )),
        })
    }
}
