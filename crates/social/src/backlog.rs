//! The notifications that are yet to be handled, oldest first, and the cursor that follows them.

use std::collections::{HashSet, VecDeque};

use banto_core::{Halt, Notice, notice, now_ms};

use crate::provider::{Batch, Cursor, Fault, Notification};
use crate::{Account, Social};

/// How long it is remembered that one was handled, for when the cursor has not got past it.
const HANDLED_KEPT_MS: i64 = 30 * 24 * 60 * 60 * 1000;

pub(crate) struct Backlog<'a> {
    social: &'a Social,
    account: &'a Account,
    /// Otherwise nothing is stored, here or by the provider.
    is_real: bool,
    has_cursor: bool,
    /// The last that was read, which may be ahead of the cursor. Empty at the very start.
    position: Option<String>,
    /// Those past the cursor, each with whether it is handled.
    ahead: VecDeque<(String, bool)>,
    seen: HashSet<String>,
    has_more: bool,
    pub warnings: Vec<Notice>,
}

impl<'a> Backlog<'a> {
    pub async fn open(social: &'a Social, account: &'a Account, is_real: bool) -> Result<Self, Halt> {
        let (store, (ahead, seen, warnings)) = (&social.parts.store, Default::default());
        let position = store.state(&account.state("cursor")).await?;
        let mut backlog =
            Self { social, account, is_real, has_cursor: false, position, ahead, seen, has_more: true, warnings };
        let identity = backlog.or_rest(account.provider.identity().await).await?;
        let earlier = store.state(&account.state("account")).await?;
        backlog.has_cursor = identity.is_some();
        if earlier.is_some() && earlier != identity {
            backlog.position = None;
            backlog.warnings.push(notice!(
                "⚠️ The account has changed, so its cursor starts afresh.",
                "⚠️ アカウントが変わったため、カーソルを初期化しました。"
            ));
        }
        if let Some(identity) = identity.filter(|identity| is_real && earlier.as_ref() != Some(identity)) {
            if earlier.is_some() {
                store.clear_state(&account.state("cursor")).await?;
            }
            store.set_state(&account.state("account"), &identity).await?;
        }
        if is_real {
            store.drop_judged(&backlog.surface(), now_ms() - HANDLED_KEPT_MS).await?;
        }
        Ok(backlog)
    }

    /// The next ones that need the model. `None` when the provider has no more.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Notification>>, Halt> {
        if !self.has_more {
            return Ok(None);
        }
        let after = match self.position.as_deref() {
            None => Cursor::Unset,
            Some("") => Cursor::Start,
            Some(id) => Cursor::After(id),
        };
        let Batch { mut notifications, has_more, has_gap } =
            self.or_rest(self.account.provider.notifications(after).await).await?;
        if has_gap {
            self.warnings.push(notice!(
                "⚠️ There are more notifications than the API goes back, so the oldest may be missed.",
                "⚠️ API で遡れる件数を超える通知があり、最も古いものは取得できていない可能性があります。"
            ));
        }
        if self.has_cursor && self.position.is_none() {
            self.begin(&mut notifications).await?;
        }
        notifications.retain(|each| self.seen.insert(each.id.clone()));
        self.has_more = has_more && !notifications.is_empty();
        self.position = notifications.last().map(|last| last.id.clone()).or(self.position.take());
        self.ahead.extend(notifications.iter().map(|each| (each.id.clone(), false)));

        let (mut open, mut closed) = (Vec::new(), Vec::new());
        for each in notifications {
            let is_open = each.post.is_some() && !self.social.parts.store.was_judged(&self.key(&each.id)).await?;
            if is_open { &mut open } else { &mut closed }.push(each);
        }
        self.close(&closed).await.map(|()| Some(open))
    }

    /// Notes that they are handled. The cursor goes as far as the first that is not.
    pub async fn close(&mut self, handled: &[Notification]) -> Result<(), Halt> {
        if !self.is_real || handled.is_empty() {
            return Ok(());
        }
        let (store, ids) = (&self.social.parts.store, Vec::from_iter(handled.iter().map(|each| each.id.as_str())));
        for id in &ids {
            store.note_judged(&self.key(id)).await?;
        }
        self.ahead.iter_mut().for_each(|(id, is_handled)| *is_handled |= ids.contains(&id.as_str()));
        let passed = std::iter::from_fn(|| self.ahead.pop_front_if(|(_, is_handled)| *is_handled)).last();
        if let Some((id, _)) = passed.filter(|_| self.has_cursor) {
            store.set_state(&self.account.state("cursor"), &id).await?;
        }
        if let Err(Fault { why, .. }) = self.account.provider.mark_read(&ids).await {
            let warning = notice!(
                "⚠️ Notifications could not be marked as read, and will not be answered again. {why}",
                "⚠️ 通知を既読にできませんでした（再度返信することはありません）。{why}"
            );
            self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
        }
        Ok(())
    }

    /// An account may have years of mentions from before banto had it.
    async fn begin(&mut self, notifications: &mut Vec<Notification>) -> Result<(), Halt> {
        let old = notifications
            .last()
            .map_or(0, |latest| notifications.iter().take_while(|each| each.is_long_before(latest)).count());
        let start = notifications.drain(..old).next_back().map(|last| last.id).unwrap_or_default();
        if old > 0 {
            self.warnings.push(notice!(
                "⚠️ This is the account's first round. Notifications from more than three days before the latest are left alone.",
                "⚠️ このアカウントの初回実行です。最新の通知より 3 日以上古い通知には対応しません。"
            ));
        }
        if self.is_real {
            self.social.parts.store.set_state(&self.account.state("cursor"), &start).await?;
        }
        self.position = Some(start);
        Ok(())
    }

    async fn or_rest<T>(&self, result: Result<T, Fault>) -> Result<T, Halt> {
        if let Err(fault) = &result {
            self.social.rest_after(self.account, fault).await?;
        }
        Ok(result?)
    }

    fn surface(&self) -> String {
        format!("sns-{}", self.account.name)
    }

    fn key(&self, id: &str) -> String {
        format!("{}:{id}", self.surface())
    }
}
