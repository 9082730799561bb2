//! Talking to banto.

use axum::response::{IntoResponse, Redirect};
use banto_core::text::preview;
use banto_core::{Run, RunId, Status, Step, unique_id};
use banto_runtime::RunReport;
use banto_store::RunFilter;
use schemars::JsonSchema;
use serde::Deserialize;

use super::prelude::*;

const TURNS: usize = 40;

#[derive(Deserialize, JsonSchema)]
pub struct Place {
    /// Shows the turns before this run.
    before: Option<String>,
}

pub async fn start(visit: Arc<Visit>, (): ()) -> Result<Other> {
    Ok(Other(
        Redirect::to(&format!("/chat/{}", encoded(visit.own_conversation(&unique_id()).as_str()))).into_response(),
    ))
}

pub async fn show(visit: Arc<Visit>, Query(place): Query<Place>) -> Result<Other> {
    let (conversation, Json(all)) = (visit.conversation(), api::chat::conversations(visit.clone(), ()).await?);
    let (before, limit) = (place.before.map(RunId::new), TURNS as u32 + 1);
    let filter = RunFilter {
        conversation: Some(conversation.clone()),
        before,
        with_upkeep: true,
        limit,
        ..RunFilter::default()
    };
    let runs = visit.store().runs(&filter).await?;
    let earlier = runs.get(TURNS).and(runs.get(TURNS - 1)).map(|oldest| oldest.id.clone());
    // Runs go in order, so only the first that is open has anything to show.
    let followed = runs.iter().rev().find(|run| !run.status.is_final()).map(|run| run.id.clone());
    let mut turns = Vec::new();
    for (index, run) in runs.iter().take(TURNS).enumerate().rev() {
        let is_current = index == 0 || Some(&run.id) == followed.as_ref();
        let report = if is_current { Some(RunReport::load(visit.store(), run.clone()).await?) } else { None };
        turns.push(turn(&visit, run, report.as_ref(), Some(&run.id) == followed.as_ref()));
    }
    let (api, label) = (
        format!("POST /api/v1/conversations/{}/messages", encoded(conversation.as_str())),
        visit.t("Message", "メッセージ"),
    );
    let main = html! {
        h1.hidden { (visit.t("Chat", "チャット")) }
        nav #conversations .conversations data-live aria-label=(visit.t("Conversations", "会話")) {
            a.button href="/chat" { "＋ " (visit.t("New chat", "新しい会話")) }
            @for each in &all.conversations {
                a.title href={ "/chat/" (encoded(each.id.as_str())) } aria-current=[(each.id == conversation).then_some("page")] { (each.title) }
            }
        }
        div.talk {
            div #log .log tabindex="0" role="log" aria-label=(visit.t("Conversation", "会話の内容")) {
                div #turns .turns data-live {
                    @if let Some(before) = earlier { a href={ "?before=" (before) } { (visit.t("Earlier messages", "以前のメッセージ")) } }
                    @for turn in &turns { (turn) }
                    @if turns.is_empty() {
                        div.welcome {
                            h2 { (visit.t("What can I do for you?", "ご用件をどうぞ")) }
                            p { (visit.t("/help lists the commands.", "/help でコマンドの一覧を表示します。")) }
                        }
                    }
                }
            }
            form #composer .composer data-api=(api) {
                output role="alert" {}
                textarea rows="1" autofocus aria-label=(label) placeholder=(label) {}
                div.actions {
                    label.button.attach { (visit.t("Attach", "添付")) input #files .hidden type="file" multiple; }
                    span #attached .grow.actions data-remove=(visit.t("Remove", "取り除く")) {}
                    span #stop data-live {
                        @if followed.is_some() { button.danger form="stopping" { (visit.t("Stop", "停止")) } }
                    }
                    button.primary { (visit.t("Send", "送信")) }
                }
            }
            div #stopper data-live {
                @if let Some(run) = &followed { form #stopping data-api={ "POST /api/v1/runs/" (run) "/cancel" } {} }
            }
        }
    };
    Ok(page(&visit, Section::Chat, None, main))
}

/// With a `report`, also what happened on the way.
fn turn(visit: &Visit, run: &Run, report: Option<&RunReport>, is_followed: bool) -> Markup {
    let steps = report.iter().flat_map(|report| &report.steps).map(|entry| &entry.step);
    html! {
        article.turn {
            @if run.duty().is_none() {
                div.said {
                    p.text { (run.input.text) }
                    @for name in &run.input.files { span.badge.plain { "📎 " (name) } }
                }
            }
            @for step in steps {
                @match step {
                    Step::Replied(reply) => @for call in &reply.calls { code.call.title { (preview(&call.to_string(), 160)) } },
                    Step::Notice { text } => p.note.text { (text) },
                    _ => {}
                }
            }
            @if let Some(asked) = report.and_then(|report| report.approval.as_ref()) { (question(visit, asked)) }
            @match (run.status, &run.result) {
                (Status::Done, reply) => div.reply.prose { (markdown::render(reply.as_deref().unwrap_or_default())) },
                (Status::Failed, Some(why)) => p.alert.text { (why) },
                (_, Some(why)) => p.note.text { (why) },
                (Status::Running | Status::Queued, _) if is_followed => div.reply.prose.writing data-follow=(run.id) data-draft {},
                (Status::Waiting, _) if report.is_some_and(|report| report.approval.is_some()) => div data-follow=(run.id) {},
                _ => div data-follow=[is_followed.then_some(&run.id)] { (status(visit, run.status)) },
            }
            div.actions.about {
                a href={ "/runs/" (run.id) } title=(visit.t("Timeline", "タイムライン")) { (time(visit, api::Time::at(run.created_at).0)) }
                @if report.is_some() && api::runs::may_retry(visit, run) {
                    (action(&format!("POST /api/v1/runs/{}/retry", run.id), visit.t("Retry", "再試行")))
                }
            }
        }
    }
}
