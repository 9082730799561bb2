//! The list of runs, and one run's timeline.

use banto_core::text::preview;
use banto_core::{RunKind, Status};
use banto_runtime::RunReport;

use super::prelude::*;
use crate::api::runs::Filter;
use crate::api::timeline::{Happening, What};

/// A coding task can have thousands.
const HAPPENINGS: usize = 300;
const LINE_CHARS: usize = 110;
const STATUSES: [Status; 7] =
    [Status::Queued, Status::Running, Status::Waiting, Status::Paused, Status::Done, Status::Failed, Status::Cancelled];

pub async fn list(visit: Arc<Visit>, Query(filter): Query<Filter>) -> Result<Other> {
    let Json(found) = api::runs::list(visit.clone(), Query(filter.clone())).await?;
    let kept = [
        ("status", &filter.status),
        ("person", &filter.person),
        ("conversation", &filter.conversation),
        ("all", &filter.all),
    ];
    let kept = String::from_iter(
        kept.iter().filter_map(|(name, value)| Some(format!("{name}={}&", encoded(value.as_ref()?)))),
    );
    let main = html! {
        (heading(visit.t("Runs", "実行履歴"), html! {}))
        form.actions.filters {
            select name="status" aria-label=(visit.t("Status", "状態")) {
                option value="" { (visit.t("Any status", "すべての状態")) }
                @for each in STATUSES {
                    option value=(each.name()) selected[filter.status.as_deref() == Some(each.name())] { (status_name(&visit, each)) }
                }
            }
            input name="person" value=[&filter.person] placeholder=(visit.t("Account", "アカウント")) aria-label=(visit.t("Account", "アカウント"));
            @if let Some(conversation) = &filter.conversation { input name="conversation" value=(conversation) aria-label=(visit.t("Conversation", "会話")); }
            (checkbox("all", visit.t("With upkeep", "保守処理も表示"), filter.all.is_some()))
            button { (visit.t("Filter", "絞り込む")) }
        }
        section #runs .card data-live {
            @if found.runs.is_empty() { (empty(visit.t("There are no such runs.", "該当する実行はありません。"))) }
            (run_rows(&visit, &found.runs))
            @if let Some(before) = &found.next { p { a href={ "/runs?" (kept) "before=" (before) } { (visit.t("Older runs", "さらに古い実行")) } } }
        }
    };
    Ok(page(&visit, Section::Runs, None, main))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let (run, Json(all)) = (api::runs::named(&visit).await?, api::timeline::show(visit.clone(), ()).await?);
    let (may_retry, run) = (api::runs::may_retry(&visit, &run), RunReport::load(visit.store(), run).await?);
    let (left_out, path) = (all.timeline.len().saturating_sub(HAPPENINGS), format!("/api/v1/runs/{}", run.run));
    let title = Some(preview(&run.text, 60)).filter(|title| !title.is_empty()).unwrap_or_else(|| run.kind.0.clone());
    let conversation = encoded(run.conversation.as_str());
    let is_own_chat = run.conversation.owner().as_ref() == Some(&visit.person.id);
    let main = html! {
        div #run .stack data-live {
            (heading(&title, html! {
                @if run.kind == RunKind::task() { a.button href={ "/tasks/" (run.run) } { (visit.t("Coding task", "タスク")) } }
                @if !run.status.is_final() { (action(&format!("POST {path}/cancel"), visit.t("Cancel", "取り消す"))) }
                @if may_retry { form data-api={ "POST " (path) "/retry" } data-then="/runs/{run}" { button { (visit.t("Retry", "再試行")) } } }
            }))
            dl.card.facts {
                div { dt { (visit.t("Status", "状態")) } dd { (status(&visit, run.status)) @if run.untrusted { " " (badge(Tone::Warn, visit.t("outside text", "外部の文章あり"))) } } }
                div { dt { (visit.t("From", "依頼者")) } dd { (run.person) } }
                div { dt { (visit.t("Conversation", "会話")) } dd.title {
                    a href={ (if is_own_chat { "/chat/" } else { "/runs?conversation=" }) (conversation) } { (run.conversation) }
                } }
                div { dt { (visit.t("Accepted", "受付")) } dd { (time(&visit, run.created_at)) " · " (duration(run.created_at, run.finished_at)) } }
                div { dt { (visit.t("Cost", "使用量")) } dd { (cost(&visit, &run.usage)) } }
            }
            section.card { h2 { (visit.t("Message", "メッセージ")) } p.text { (run.text) } }
            @if let Some(asked) = &run.approval { (question(&visit, asked)) }
            section.card {
                h2 { (visit.t("Timeline", "タイムライン")) }
                @if left_out > 0 { p { a href={ (path) "/timeline" } { (visit.say(notice!("{left_out} earlier steps, as JSON", "それ以前の {left_out} 件（JSON）"))) } } }
                @if all.timeline.is_empty() { (empty(visit.t("No model or tool has been called.", "モデルもツールも呼び出されていません。"))) }
                ol.timeline { @for (index, each) in all.timeline.iter().enumerate().skip(left_out) { (happening(&visit, index, each)) } }
                @if !run.status.is_final() { div.prose.writing[run.status == Status::Running] data-follow=(run.run) data-draft {} }
            }
            @if let Some(reply) = run.reply.as_ref().filter(|reply| !reply.is_empty()) {
                section.card { h2 { (visit.t("Reply", "応答")) } div.prose { (markdown::render(reply)) } }
            }
            @if let Some(error) = &run.error { p.text.(if run.status == Status::Failed { "alert" } else { "note" }) { (error) } }
            @for each in run.deliveries.iter().filter(|each| each.detail.is_some()) {
                p.alert.text { (each.place) ": " (each.detail.as_deref().unwrap_or_default()) }
            }
        }
    };
    Ok(page(&visit, Section::Runs, Some(&title), main))
}

fn happening(visit: &Visit, index: usize, each: &Happening) -> Markup {
    let (tone, label) = match (each.kind, each.ok) {
        (What::ModelCall, _) => (Tone::Busy, visit.t("model", "モデル")),
        (What::Thought, _) => (Tone::Plain, visit.t("thought", "思考")),
        (What::Reply, _) => (Tone::Plain, visit.t("reply", "応答")),
        (What::ToolCall, _) => (Tone::Plain, visit.t("tool call", "ツール")),
        (What::Gate, true) => (Tone::Good, visit.t("allowed", "許可")),
        (What::Gate, false) => (Tone::Bad, visit.t("refused", "拒否")),
        (What::ToolResult, true) => (Tone::Good, visit.t("result", "結果")),
        (What::ToolResult, false) => (Tone::Bad, visit.t("failed", "失敗")),
        (What::Effect, _) => (Tone::Plain, visit.t("effect", "操作")),
        (What::Summary, _) => (Tone::Plain, visit.t("compacted", "要約")),
        (What::Notice, _) => (Tone::Warn, visit.t("notice", "通知")),
    };
    let short = each.usage.as_ref().map_or_else(|| preview(&each.text, LINE_CHARS), |usage| cost(visit, usage));
    let line = html! { strong { (each.name) } " " (short) };
    html! {
        li {
            small { (visit.web.zone.to_datetime(each.at.0).strftime("%T")) }
            (badge(tone, label))
            @if each.text.trim().len() > short.len() {
                details #{ "step-" (index) } { summary { (line) } pre { (each.text) } }
            } @else {
                span { (line) }
            }
        }
    }
}
