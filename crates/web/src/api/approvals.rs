//! Questions to admins, and the rules that some answers leave.

use banto_core::Answer;
use banto_runtime::Answered;
use banto_store::Asked;

use super::prelude::*;

#[derive(Serialize, JsonSchema)]
pub struct Approvals {
    /// A member gets those that their own runs wait on.
    pub open: Vec<Asked>,
    pub rules: Vec<Asked>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Answering {
    /// `once`, `conversation`, `always` or `deny`. A question with choices takes a number or words.
    answer: Words,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`answer` must be once, conversation, always or deny, or a choice's number")]
enum Words {
    Text(String),
    Number(u64),
}

#[derive(Serialize, JsonSchema)]
pub struct Taken {
    answer: Answer,
}

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Json<Approvals>> {
    let (store, mut open) = (visit.store(), Vec::new());
    for asked in store.open_questions(None).await? {
        if visit.is_admin() || store.run(&asked.run).await?.is_some_and(|run| visit.may_see(&run.person.id)) {
            open.push(asked);
        }
    }
    Ok(Json(Approvals { open, rules: if visit.is_admin() { store.rules().await? } else { Vec::new() } }))
}

pub async fn answer(visit: Arc<Visit>, Body(body): Body<Answering>) -> Result<Json<Taken>> {
    let text = match body.answer {
        Words::Text(text) => text,
        Words::Number(number) => number.to_string(),
    };
    match visit.web.runtime.answer(visit.id(), &text, &visit.person, None).await? {
        Answered::Taken(answer) => Ok(Json(Taken { answer })),
        Answered::NotUnderstood => Err(Error::bad(notice!(
            "The answer must be once, conversation, always or deny. A question with choices takes a number or words.",
            "回答は once、conversation、always、deny のいずれかです。選択肢のある質問には番号か言葉で答えます。"
        ))),
        Answered::NotOpen => Err(Error::conflict(notice!(
            "No open question has that id. It may be answered or expired.",
            "その質問は回答済みか、期限切れです。"
        ))),
    }
}

pub async fn revoke(visit: Arc<Visit>, (): ()) -> Result<NoContent> {
    let is_revoked = visit.store().revoke(visit.id()).await?;
    is_revoked
        .then_some(NoContent)
        .ok_or_else(|| Error::missing(notice!("No rule has that id.", "その ID のルールはありません。")))
}
