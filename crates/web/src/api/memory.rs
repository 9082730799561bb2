//! What banto remembers. People read what they could recall alone, and members change only what came from them.

use axum::http::StatusCode;
use banto_core::settings::Count;
use banto_memory::{ALL_DAYS, Day, Hit, MAX_ENTRY_BYTES, Search, Source};
use banto_store::{Change, Kind, Reader, Record, Revised, Revision, Trust, Undone};

use super::prelude::*;

const LISTED: u32 = 30;
const DIARY_DAYS: u64 = 30;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Reach {
    /// With `true`, an admin also gets what only other people may see.
    pub all: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Words {
    pub q: Option<String>,
    limit: Option<String>,
    /// The first day, as `YYYY-MM-DD`.
    from: Option<String>,
    to: Option<String>,
    #[serde(flatten)]
    pub reach: Reach,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewText {
    text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    pub results: Vec<Hit>,
}

#[derive(Serialize, JsonSchema)]
pub struct Records {
    pub records: Vec<Record>,
}

#[derive(Serialize, JsonSchema)]
pub struct Revisions {
    /// A member gets those that they made.
    pub revisions: Vec<Revision>,
}

#[derive(Serialize, JsonSchema)]
pub struct Changed {
    /// Undoing it takes the change back. There is none if nothing changed.
    revision: Option<i64>,
    /// The id of the record that an edit made.
    record: Option<i64>,
}

pub async fn search(visit: Arc<Visit>, Query(words): Query<Words>) -> Result<Json<Results>> {
    let none = || {
        Error::bad(notice!(
            "Give the words to search for, as in ?q=garden.",
            "?q=庭 のように検索語を指定してください。"
        ))
    };
    let limit = parse("limit", words.limit.as_deref())?.map_or(Search::USUAL_LIMIT, |Count(limit)| limit as usize);
    let days = Day::range(parse("from", words.from.as_deref())?, parse("to", words.to.as_deref())?);
    let search = Search::new(words.q.as_deref().ok_or_else(none)?, &days, limit);
    Ok(Json(Results { results: visit.web.memory.search(&reader(&visit, &words.reach).await?, &search).await? }))
}

pub async fn recent(visit: Arc<Visit>, Query(reach): Query<Reach>) -> Result<Json<Records>> {
    let (store, reader, since) = (visit.store(), reader(&visit, &reach).await?, visit.web.memory.days_ago(DIARY_DAYS));
    let mut records = store.profile(&reader, &store.accounts(&visit.person.id).await?).await?;
    records.extend(store.records(&reader, Kind::Core, ALL_DAYS, LISTED).await?);
    records.extend(store.records(&reader, Kind::Diary, [&since, ALL_DAYS[1]], LISTED).await?);
    Ok(Json(Records { records }))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<Record>> {
    let record = visit.store().record(&widest_reader(&visit).await?, visit.id().parse().unwrap_or_default()).await?;
    record
        .map(Json)
        .ok_or_else(|| Error::missing(notice!("There is no record with that id.", "その ID の記憶はありません。")))
}

pub async fn edit(visit: Arc<Visit>, Body(new): Body<NewText>) -> Result<Json<Changed>> {
    let Record { id, kind, day, text, person, audience, trust, run, .. } = changeable(&visit).await?;
    if new.text.trim().is_empty() {
        return Err(Error::bad(notice!(
            "The text is empty. Forget the record instead.",
            "本文が空です。消す場合は「忘れる」を使ってください。"
        )));
    } else if new.text.len() > MAX_ENTRY_BYTES {
        let why = notice!(
            "A record can have {MAX_ENTRY_BYTES} bytes at most.",
            "記憶は 1 件 {MAX_ENTRY_BYTES} バイトまでです。"
        );
        return Err(Error(StatusCode::PAYLOAD_TOO_LARGE, why));
    } else if new.text.trim() == text {
        return Ok(Json(Changed { revision: None, record: Some(id) }));
    }
    // An edit never makes a record more trusted than it was, nor than its editor is.
    let trust = if trust == Trust::Trusted && !visit.is_admin() { Trust::Own } else { trust };
    let (memory, source) = (&visit.web.memory, Source { person, audience, trust, run });
    let record = memory.new_record(&source, kind, day.parse().unwrap_or(memory.today()), &new.text);
    revise(&visit, Change { add: vec![record], remove: vec![id], ..Change::new(&visit.person.id, "edit") }).await
}

pub async fn forget(visit: Arc<Visit>, (): ()) -> Result<Json<Changed>> {
    let remove = vec![changeable(&visit).await?.id];
    revise(&visit, Change { remove, ..Change::new(&visit.person.id, "forget") }).await
}

pub async fn revisions(visit: Arc<Visit>, Query(reach): Query<Reach>) -> Result<Json<Revisions>> {
    let by = (!visit.is_admin()).then_some(&visit.person.id);
    let mut revisions = visit.store().revisions(&reader(&visit, &reach).await?, by, LISTED).await?;
    revisions.retain(|revision| !revision.added.is_empty() || !revision.removed.is_empty());
    Ok(Json(Revisions { revisions }))
}

pub async fn undo(visit: Arc<Visit>, (): ()) -> Result<Json<Changed>> {
    let (store, id) = (visit.store(), visit.id().parse().unwrap_or_default());
    let missing = || Error::missing(notice!("There is no revision with that id.", "その ID の変更はありません。"));
    let revision = store.revision(&Reader::of_everything(), id).await?;
    let revision =
        revision.filter(|revision| visit.is_admin() || revision.person == visit.person.id).ok_or_else(missing)?;
    let own = store.reader_alone(&visit.person).await?;
    if !revision.added.iter().chain(&revision.removed).all(|record| may_change(&visit, &own, record)) {
        return Err(Error::for_admins());
    }
    match store.undo(Some(id), &visit.person.id).await? {
        Undone::Yes(_, undoing) => {
            visit.web.memory.update_core_file().await;
            Ok(Json(Changed { revision: Some(undoing), record: None }))
        }
        Undone::NoSuchRevision => Err(missing()),
        Undone::Blocked(later) => Err(Error::conflict(notice!(
            "Revision {later} has changed the same records since. Undo that first.",
            "その後の変更 {later} が同じ記憶を変えています。先にそちらを元に戻してください。"
        ))),
    }
}

/// `own` is what the visitor reads when alone.
pub fn may_change(visit: &Visit, own: &Reader, record: &Record) -> bool {
    visit.is_admin() || (own.owns(record) && !record.is_shared())
}

pub async fn reader(visit: &Visit, reach: &Reach) -> Result<Reader> {
    match parse("all", reach.all.as_deref())? {
        Some(true) if visit.is_admin() => Ok(Reader::of_everything()),
        Some(true) => Err(Error::for_admins()),
        _ => Ok(visit.store().reader_alone(&visit.person).await?),
    }
}

async fn widest_reader(visit: &Visit) -> Result<Reader> {
    reader(visit, &Reach { all: Some(visit.is_admin().to_string()) }).await
}

async fn changeable(visit: &Arc<Visit>) -> Result<Record> {
    let (Json(record), own) = (show(visit.clone(), ()).await?, visit.store().reader_alone(&visit.person).await?);
    if may_change(visit, &own, &record) { Ok(record) } else { Err(Error::for_admins()) }
}

async fn revise(visit: &Visit, change: Change) -> Result<Json<Changed>> {
    match visit.web.memory.revise(&change).await? {
        Revised::Done { revision, mut added } => Ok(Json(Changed { revision: Some(revision), record: added.pop() })),
        Revised::Nothing | Revised::Stale => Err(Error::conflict(notice!(
            "It has just been changed by something else.",
            "この記憶は他から変更されたばかりです。"
        ))),
    }
}
