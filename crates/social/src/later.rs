//! The run that sees to one post, like or repost which has to wait: for an admin's approval, or for its provider.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use banto_agent::quoted;
use banto_core::{
    Answer, Approval, ConversationId, Engine, Halt, Host, Input, Lane, NewRun, Notice, Outcome, Person, Question, Run,
    RunKind, notice, now_ms,
};
use banto_store::{DeedRow, Stage};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::act::Action;
use crate::provider::{Draft, Fault, Trouble};
use crate::{Account, Social};

const REVIEW_PATIENCE: Duration = Duration::from_hours(72);
/// A file that is not posted within a day is deleted.
const MEDIA_REVIEW_PATIENCE: Duration = Duration::from_hours(23);
const PATIENCE_MS: i64 = 7 * 24 * 60 * 60 * 1000;
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_mins(15);

pub(crate) struct Later(pub Arc<Social>);

#[derive(Serialize, Deserialize)]
struct Errand {
    provider: String,
    deed: String,
    action: Action,
}

pub(crate) fn kind() -> RunKind {
    RunKind("social-post".into())
}

pub(crate) fn run(
    social: &Social,
    account: &Account,
    row: &DeedRow,
    action: &Action,
    wait: Option<Duration>,
) -> NewRun {
    let errand = Errand { provider: account.name.into(), deed: row.id.clone(), action: action.clone() };
    let input = Input { origin: Some(Box::new(json!(errand))), ..Input::text(describe(account, action).english) };
    NewRun {
        kind: kind(),
        lane: Lane::Background,
        place: social.parts.report_place.clone().filter(|_| row.stage == Stage::Held),
        wake_at: wait.map_or(0, |wait| now_ms() + wait.as_millis() as i64),
        ..NewRun::message(
            ConversationId::new(format!("sns:{}:out:{}", account.name, row.token)),
            Person::system(),
            input,
        )
    }
}

/// The longer that it has waited already, the longer the next wait.
pub(crate) fn wait_after(fault: &Fault, waited_ms: i64) -> Duration {
    match fault.trouble {
        Trouble::Later(Some(wait)) => wait,
        _ => Duration::from_millis(waited_ms.max(0) as u64 / 2).clamp(SHORTEST_WAIT, LONGEST_WAIT),
    }
}

/// Such as `Reply to 12 on X:`, and then the text.
pub(crate) fn describe(account: &Account, action: &Action) -> Notice {
    let title = account.title();
    let Draft { text, reply_to, quote, media, visibility } = match action {
        Action::Post(draft) => draft,
        Action::Like(id) => return notice!("Like {id} on {title}", "{title} で {id} にいいね"),
        Action::Repost(id) => return notice!("Repost {id} on {title}", "{title} で {id} をリポスト"),
    };
    let more = quote.iter().map(|id| format!(", quote: {id}")).chain(media.iter().map(|id| format!(", media: {id}")));
    let (how, text) = (format!("{visibility:?}").to_lowercase() + &String::from_iter(more), quoted(text));
    match reply_to {
        Some(id) => notice!("Reply to {id} on {title} ({how}):\n{text}", "{title} で {id} に返信（{how}）:\n{text}"),
        None => notice!("Post on {title} ({how}):\n{text}", "{title} に投稿（{how}）:\n{text}"),
    }
}

#[async_trait]
impl Engine for Later {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let (social, store) = (&self.0, &self.0.parts.store);
        let done = |said: Notice| Outcome::saying(Some(said.text(social.parts.lang).into()));
        let errand = run.input.origin.as_deref().and_then(|origin| Errand::deserialize(origin).ok());
        let Some(Errand { provider, deed, action }) = errand else { return Ok(Outcome::saying(None)) };
        let Some(mut row) = store.deed(&deed).await? else {
            return Err(Halt::Failed(notice!("{provider} refused it.", "{provider} に拒否されました。")));
        };
        let Some(account) = social.account(&provider) else {
            store.move_deed(&deed, Stage::Dropped, None).await?;
            return Err(Halt::Failed(notice!("{provider} is no longer set up.", "{provider} は設定されていません。")));
        };
        if row.stage == Stage::Held {
            row.stage = match host.approval("review", &question(account, &action)).await? {
                Approval::Pending { until } => return Ok(Outcome::Wait { until }),
                Approval::Chosen(words) if Answer::parse(&words).is_some_and(|answer| answer != Answer::Deny) => {
                    Stage::Ready
                }
                _ => Stage::Dropped,
            };
            store.move_deed(&deed, row.stage, None).await?;
        }
        let url = match row.stage {
            Stage::Dropped => return Ok(done(notice!("🗑️ It was not sent.", "🗑️ 送信しませんでした。"))),
            Stage::Done => row.url,
            _ => match social.attempt(account, &row, &action).await {
                Ok(posted) => posted.map(|post| post.url),
                Err(fault) if !fault.is_final() && now_ms() - run.created_at < PATIENCE_MS => {
                    return Ok(Outcome::Wait {
                        until: now_ms() + wait_after(&fault, now_ms() - run.created_at).as_millis() as i64,
                    });
                }
                Err(fault) => {
                    store.move_deed(&deed, Stage::Dropped, None).await?;
                    return Err(fault.into());
                }
            },
        };
        let (title, url) = (account.title(), url.unwrap_or_default());
        Ok(done(notice!("✅ Sent to {title}. {url}", "✅ {title} に送信しました。{url}")))
    }
}

/// With choices, so that no answer can leave a rule that lets later posts through.
fn question(account: &Account, action: &Action) -> Question {
    let has_media = matches!(action, Action::Post(draft) if !draft.media.is_empty());
    Question {
        text: notice!("Send this?", "送信しますか?").then(&describe(account, action)),
        choices: vec![notice!("Yes", "はい"), notice!("No", "いいえ")],
        patience: Some(if has_media { MEDIA_REVIEW_PATIENCE } else { REVIEW_PATIENCE }),
        conversation_rule: String::new(),
        always_rule: String::new(),
    }
}
