//! Searching and changing memory.

use banto_core::text::preview;
use banto_store::{Kind, Record, Revision, Trust};

use super::prelude::*;
use crate::api::memory::{Reach, Words, may_change};

pub async fn list(visit: Arc<Visit>, Query(words): Query<Words>) -> Result<Other> {
    let (query, reach) = (words.q.clone().filter(|query| !query.trim().is_empty()), words.reach.clone());
    let records = match query {
        Some(_) => api::memory::search(visit.clone(), Query(words))
            .await?
            .0
            .results
            .into_iter()
            .map(|hit| hit.record)
            .collect(),
        None => api::memory::recent(visit.clone(), Query(reach.clone())).await?.0.records,
    };
    let Json(changes) = api::memory::revisions(visit.clone(), Query(reach.clone())).await?;
    let own = visit.store().reader_alone(&visit.person).await?;
    let main = html! {
        (heading(visit.t("Memory", "記憶"), html! {}))
        (search_form(&visit, query.as_deref(), &reach))
        section.card {
            h2 { @if query.is_some() { (visit.t("Found", "検索結果")) } @else { (visit.t("Your profile, notes and diary", "プロフィール、メモ、日記")) } }
            @if records.is_empty() { (empty(visit.t("Nothing is remembered here.", "該当する記憶はありません。"))) }
            ul.rows {
                @for record in &records {
                    li {
                        div.grow { p.text { (preview(&record.text, 400)) } small { (about(&visit, record)) } }
                        @if may_change(&visit, &own, record) {
                            div.actions {
                                a.button href={ "/memory/" (record.id) } { (visit.t("Edit", "編集")) }
                                (action(&format!("DELETE /api/v1/memory/records/{}", record.id), visit.t("Forget", "忘れる")))
                            }
                        }
                    }
                }
            }
        }
        @if !changes.revisions.is_empty() {
            section.card {
                h2 { (visit.t("Latest changes", "最近の変更")) }
                ul.rows {
                    @for each in &changes.revisions { (revision(&visit, each, changes.revisions.iter().any(|later| later.undoes == Some(each.id)))) }
                }
            }
        }
    };
    Ok(page(&visit, Section::Memory, None, main))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(record) = api::memory::show(visit.clone(), ()).await?;
    let main = html! {
        (heading(visit.t("Edit a record", "記憶を編集"), html! { a.button href="/memory" { (visit.t("Back", "戻る")) } }))
        form.card.fields data-api={ "PUT /api/v1/memory/records/" (record.id) } data-then="/memory" {
            small { (about(&visit, &record)) }
            (field(visit.t("Text", "本文"), visit.t("The change can be undone.", "変更は元に戻せます。"), text_area("text", 10, &record.text)))
            (submit(visit.t("Save", "保存")))
        }
    };
    Ok(page(&visit, Section::Memory, None, main))
}

pub(super) fn search_form(visit: &Visit, query: Option<&str>, reach: &Reach) -> Markup {
    let label = visit.t("Search", "検索");
    html! {
        form.actions.filters role="search" {
            input.grow type="search" name="q" value=[query] placeholder=(label) aria-label=(label);
            @if visit.is_admin() { (checkbox("all", visit.t("Other people's too", "他の人の記憶も含める"), reach.all.is_some())) }
            button { (label) }
        }
    }
}

fn about(visit: &Visit, record: &Record) -> Markup {
    let kind = match record.kind {
        Kind::Core => visit.t("note", "メモ"),
        Kind::Fact => visit.t("profile", "プロフィール"),
        Kind::Name => visit.t("name", "呼び名"),
        Kind::Diary => visit.t("diary", "日記"),
        Kind::Conversation => visit.t("conversation", "会話"),
    };
    let audience = match record.audience.split_once(':') {
        None => visit.t("shared with everyone", "全員と共有"),
        Some(("person", _)) => visit.t("private", "非公開"),
        Some((_, place)) => place,
    };
    html! {
        (record.day) " · " (kind) " · " (audience)
        @if visit.is_admin() || !record.is_shared() { " · " (record.person) }
        @if record.trust == Trust::Untrusted { " " (badge(Tone::Warn, visit.t("outside text", "外部の文章あり"))) }
    }
}

fn revision(visit: &Visit, revision: &Revision, is_undone: bool) -> Markup {
    html! {
        li {
            div.grow {
                @for record in revision.removed.iter().take(3) { del.title { (preview(&record.text, 160)) } }
                @for record in revision.added.iter().take(3) { ins.title { (preview(&record.text, 160)) } }
                small { "#" (revision.id) " · " (revision.reason) " · " (revision.person) " · " (time(visit, api::Time::at(revision.created_at).0)) }
            }
            @if is_undone {
                (badge(Tone::Plain, visit.t("undone", "取り消し済み")))
            } @else {
                (action(&format!("POST /api/v1/memory/revisions/{}/undo", revision.id), visit.t("Undo", "元に戻す")))
            }
        }
    }
}
