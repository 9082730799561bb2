//! Posts, likes and reposts, each once. What cannot be sent now is left to a run of its own.

use std::time::Duration;

use banto_core::{RunId, Status, now_ms};
use banto_store::{Deed, DeedRow, Entered, NewDeed, Stage, StoreError, persist};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::length::gist;
use crate::provider::{Draft, Fault, Post, Posted, Repeats, Result, Trouble};
use crate::{Account, Social, later};

/// Mastodon keeps an idempotency key for an hour.
const KEY_LIFE_MS: i64 = 50 * 60 * 1000;
const CLOCK_SLACK_MS: i64 = 10 * 60 * 1000;
/// Lets a server finish what it was slow to answer.
const SECOND_TRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Post(Draft),
    Like(String),
    Repost(String),
}

pub(crate) enum Taken {
    /// With the post that it made, if that is known.
    Done(Option<Posted>),
    Held,
    /// It is sent when the provider takes it.
    Queued,
    /// It was done before for this post: the reason, and the name of the parameter.
    Repeat(&'static str, &'static str),
    /// In a dry run, it would have been sent.
    Planned,
}

impl Action {
    pub fn target(&self) -> Option<&str> {
        match self {
            Self::Post(draft) => draft.reply_to.as_deref(),
            Self::Like(post) | Self::Repost(post) => Some(post),
        }
    }

    fn deed(&self) -> Deed {
        match self {
            Self::Post(draft) if draft.reply_to.is_some() => Deed::Reply,
            Self::Post(_) => Deed::Post,
            Self::Like(_) => Deed::Like,
            Self::Repost(_) => Deed::Repost,
        }
    }
}

impl Social {
    /// Calling it again with the same `id` goes on where the last call left off.
    pub(crate) async fn take(&self, account: &Account, id: &str, action: &Action, is_real: bool) -> Result<Taken> {
        let (deed, store, day) = (action.deed(), &self.parts.store, &self.today().to_string());
        let draft = if let Action::Post(draft) = action { Some(draft) } else { None };
        let (target, quoted) = (action.target(), draft.and_then(|draft| draft.quote.as_deref()));
        // Later rounds are shown the text, whoever is reading then.
        let text = draft.filter(|draft| draft.visibility.is_open()).map_or("", |draft| &draft.text);
        let stage = if self.config.needs_review && deed != Deed::Like { Stage::Held } else { Stage::Ready };
        let (provider, json, cap) = (account.name, &json!(action).to_string(), self.config.cap_on(deed));
        let new = NewDeed { id, provider, deed, target, quoted, text, action: json, stage, day };
        let row = match persist(|| store.enter_deed(&new, (cap.deeds, cap.most), is_real)).await? {
            Entered::Yes(row) => row,
            Entered::QuoteTaken => return Ok(Taken::Repeat("already_quoted", "quote_post_id")),
            Entered::TargetTaken if deed == Deed::Like => return Ok(Taken::Repeat("already_liked", "post_id")),
            Entered::TargetTaken if deed == Deed::Repost => return Ok(Taken::Repeat("already_reposted", "post_id")),
            Entered::TargetTaken => return Ok(Taken::Repeat("already_replied", "reply_to_id")),
            Entered::OverCap => {
                let (most, setting) = (cap.most.unwrap_or_default(), cap.setting);
                return Err(Fault::refused(format!(
                    "Refused: today's cap of {most} is reached. The operator can raise {setting}."
                )));
            }
        };
        let (taken, wait) = match row.stage {
            _ if !is_real => return Ok(Taken::Planned),
            Stage::Done => return Ok(Taken::Done(row.post.zip(row.url).map(|(id, url)| Posted { id, url }))),
            Stage::Dropped => return Err(Fault::refused("It was not sent.")),
            Stage::Held => (Taken::Held, None),
            _ if row.has_run => return Ok(Taken::Queued),
            Stage::Ready | Stage::Sending => match self.attempt_twice(account, &row, action).await {
                Ok(posted) => return Ok(Taken::Done(posted)),
                Err(fault) if fault.is_final() => return Err(fault),
                Err(fault) => {
                    tracing::warn!("{} It is kept, and sent later.", self.parts.redactor.redact(&fault.why));
                    (Taken::Queued, Some(later::wait_after(&fault, 0)))
                }
            },
        };
        let run = later::run(self, account, &row, action, wait);
        persist(|| store.hand_deed_over(id, &run)).await?;
        Ok(taken)
    }

    /// Sees to what a call was cut off in the middle of. The round `own` may not make that call again, if it has more to answer by now.
    pub(crate) async fn recover(&self, account: &Account, own: &RunId) -> std::result::Result<(), StoreError> {
        let store = &self.parts.store;
        for row in store.open_deeds(account.name).await? {
            let run = RunId::new(row.id.split('/').next().unwrap_or_default());
            match store.status(&run).await? {
                Some(Status::Cancelled) if row.stage == Stage::Sending => {
                    store.move_deed(&row.id, Stage::Dropped, None).await?;
                }
                Some(Status::Cancelled) => store.forget_deed(&row.id).await?,
                Some(status) if !status.is_final() && run != *own => {}
                _ => {
                    let action = serde_json::from_str(row.action.as_deref().unwrap_or_default())?;
                    store.hand_deed_over(&row.id, &later::run(self, account, &row, &action, None)).await?;
                }
            }
        }
        Ok(())
    }

    async fn attempt_twice(&self, account: &Account, row: &DeedRow, action: &Action) -> Result<Option<Posted>> {
        match self.attempt(account, row, action).await {
            Err(fault) if fault.trouble == Trouble::Unsure => {
                tokio::time::sleep(SECOND_TRY_AFTER).await;
                let row = DeedRow { stage: Stage::Sending, sent_at: row.sent_at.or(Some(now_ms())), ..row.clone() };
                self.attempt(account, &row, action).await
            }
            result => result,
        }
    }

    /// Sends it, unless an earlier attempt turns out to have worked, and stores how that went.
    pub(crate) async fn attempt(&self, account: &Account, row: &DeedRow, action: &Action) -> Result<Option<Posted>> {
        let (store, was_in_doubt) = (&self.parts.store, row.stage == Stage::Sending);
        let mark = async |stage, posted: Option<&Posted>| {
            persist(|| store.move_deed(&row.id, stage, posted.map(|post| (post.id.as_str(), post.url.as_str())))).await
        };
        if !mark(Stage::Sending, None).await? {
            return Err(Fault::refused("Another worker has seen to it."));
        }
        let sent = match action {
            Action::Post(draft) if was_in_doubt => post_again(account, row, draft).await,
            Action::Post(draft) => account.provider.post(draft, &row.token).await.map(Some),
            Action::Like(post) => account.provider.like(post).await.map(|()| None),
            Action::Repost(post) => account.provider.repost(post).await.map(|()| None),
        };
        match &sent {
            Ok(posted) => drop(mark(Stage::Done, posted.as_ref()).await?),
            Err(fault) if fault.is_final() && was_in_doubt => drop(mark(Stage::Dropped, None).await?),
            Err(fault) if fault.is_final() => persist(|| store.forget_deed(&row.id)).await?,
            Err(fault) if fault.trouble == Trouble::Unsure || was_in_doubt => {}
            Err(_) => drop(mark(Stage::Ready, None).await?),
        }
        // A limit on likes is no reason to stop answering.
        if let (Action::Post(_), Err(fault)) = (action, &sent) {
            self.rest_after(account, fault).await?;
        }
        sent
    }
}

/// For a post that may be there already.
async fn post_again(account: &Account, row: &DeedRow, draft: &Draft) -> Result<Option<Posted>> {
    let (provider, repeats) = (&account.provider, account.provider.abilities().repeats);
    if repeats != Repeats::Keyed || row.sent_at.is_none_or(|time| now_ms() - time > KEY_LIFE_MS) {
        let posts = match provider.own_posts().await {
            Err(fault) if fault.is_final() && repeats == Repeats::Unnoticed => {
                return Err(Fault::refused(format!(
                    "It may have been posted, and that cannot be checked. {}",
                    fault.why
                )));
            }
            Err(fault) if fault.is_final() => Vec::new(),
            posts => posts?,
        };
        // A post gets one reply, whatever it says. Other words may be those that a job posts every day.
        let is_old = |post: &Post| {
            post.created_at.parse().is_ok_and(|time: Timestamp| time.as_millisecond() < row.created_at - CLOCK_SLACK_MS)
        };
        let is_same = |post: &Post| draft.reply_to.is_some() || !is_old(post) && gist(&post.text) == gist(&draft.text);
        if let Some(post) = posts.into_iter().find(|post| post.in_reply_to_id == draft.reply_to && is_same(post)) {
            return Ok(Some(Posted { id: post.id, url: post.url }));
        }
    }
    match provider.post(draft, &row.token).await {
        // A new post can take a while to show in the timeline.
        Err(fault) if repeats == Repeats::Refused && fault.is_final() && fault.why.contains("duplicate") => Ok(None),
        posted => posted.map(Some),
    }
}
