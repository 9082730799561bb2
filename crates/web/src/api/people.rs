//! The accounts that have spoken to banto, and the links between them.

use banto_core::{Person, PersonId};
use banto_memory::Profile;
use banto_store::{LinkFault, Reader};

use super::memory::{Reach, reader};
use super::prelude::*;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Lookup {
    /// Part of a name, an id or a fact.
    pub q: Option<String>,
    #[serde(flatten)]
    pub reach: Reach,
}

#[derive(Serialize, JsonSchema)]
pub struct People {
    /// A member gets their own accounts.
    pub people: Vec<Profile>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLink {
    /// The account whose profile it is to share.
    primary: String,
    note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Erased {
    accounts: Vec<PersonId>,
    records: i64,
    runs: u64,
}

pub async fn list(visit: Arc<Visit>, Query(lookup): Query<Lookup>) -> Result<Json<People>> {
    let reader = reader(&visit, &lookup.reach).await?;
    let directory = if visit.is_admin() { Reader::of_everything() } else { reader.clone() };
    let mut people = visit.web.memory.look_up(&directory, &reader, lookup.q.as_deref().unwrap_or_default()).await?;
    people.retain(|profile| visit.is_admin() || reader.accounts.contains(&profile.identity.id));
    Ok(Json(People { people }))
}

pub async fn link(visit: Arc<Visit>, Body(new): Body<NewLink>) -> Result<NoContent> {
    let (alias, primary) = (account(&visit, visit.id()).await?, account(&visit, &new.primary).await?);
    let note = new.note.map(|note| banto_core::text::preview(&note, 200));
    linked(visit.store().link(&alias, &primary, note.as_deref()).await?)
}

pub async fn unlink(visit: Arc<Visit>, (): ()) -> Result<NoContent> {
    linked(visit.store().unlink(&account(&visit, visit.id()).await?).await?)
}

pub async fn erase(visit: Arc<Visit>, (): ()) -> Result<Json<Erased>> {
    let store = visit.store();
    let accounts = store.accounts(&account(&visit, visit.id()).await?).await?;
    if accounts.contains(&Person::operator().id) {
        return Err(Error::conflict(notice!(
            "That is the operator, whose terminal has a history file too. Use `banto people forget`.",
            "運用者のアカウントです。ターミナルの履歴ファイルもあるため、`banto people forget` を使ってください。"
        )));
    }
    let (records, runs) = store.erase(&accounts).await?;
    visit.web.memory.update_core_file().await;
    store.scrub().await?;
    tracing::info!("{} erased a person", visit.person.id);
    Ok(Json(Erased { accounts, records, runs }))
}

async fn account(visit: &Visit, id: &str) -> Result<PersonId> {
    let identity = visit.store().identity(id.trim()).await?;
    identity.map(|identity| identity.id).ok_or_else(|| Error::missing(explained(LinkFault::NotFound)))
}

fn linked(fault: Option<LinkFault>) -> Result<NoContent> {
    fault.map_or(Ok(NoContent), |fault| Err(Error::conflict(explained(fault))))
}

fn explained(fault: LinkFault) -> Notice {
    let japanese = match fault {
        LinkFault::SelfLink => "同じアカウント同士はリンクできません",
        LinkFault::AlreadyLinked => "すでにリンクされています。先に解除してください",
        LinkFault::ChainDetected => "リンク先自体が別名です。そのリンク先を指定してください",
        LinkFault::CannotDemotePrimary => "このアカウントには別名があります。リンク先にするか、先に解除してください",
        LinkFault::NotLinked => "そのアカウントはリンクされていません",
        LinkFault::NotFound => "その ID のアカウントは banto と話したことがありません",
    };
    notice!("Nothing was changed: {fault}.", "変更していません。{japanese}。")
}
