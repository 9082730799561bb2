//! Jobs and reminders.

use banto_core::text::preview;
use banto_schedule::{Delivery, JobView, OccurrenceView, Source, State, Task};
use banto_store::Start;

use super::prelude::*;
use crate::api::schedules::Schedule;

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(all) = api::schedules::list(visit.clone(), ()).await?;
    let main = html! {
        (heading(visit.t("Schedules", "予定"), html! {}))
        section #schedules .card data-live {
            (faults(&all.faults))
            @if all.schedules.is_empty() { (empty(visit.t("Nothing is scheduled.", "予定はありません。"))) }
            ul.rows {
                @for job in &all.schedules {
                    li {
                        (standing(&visit, job))
                        div.grow {
                            a.title href={ "/schedules/" (job.name) } { (job.name) }
                            small.title { (job.schedule) " · " (preview(&job.text, 90)) }
                        }
                        @if let Some(last) = job.last.as_ref().filter(|last| last.error.is_some()).and_then(|last| last.status) { (status(&visit, last)) }
                        @if let Some(next) = job.next.first() { small { (next) } }
                    }
                }
            }
        }
        section.card {
            h2 { @if visit.is_admin() { (visit.t("Add a job", "予定を追加")) } @else { (visit.t("Add a reminder", "リマインダーを追加")) } }
            form.fields data-api="POST /api/v1/schedules" data-then="/schedules/{name}" {
                div.columns {
                    (when(&visit, ""))
                    @if visit.is_admin() {
                        (field(visit.t("Name", "名前"), visit.t("Optional, as in morning-news", "任意。例: morning-news"), html! { input name="name" data-optional; }))
                    }
                }
                (field(visit.t("Text", "本文"), "", text_area("text", 3, "")))
                @if visit.is_admin() {
                    (checkbox("reminder", visit.t("A reminder: send the text as it is, with no model", "リマインダー: モデルを使わず、本文をそのまま送る"), false))
                }
                (submit(visit.t("Add", "追加")))
            }
        }
    };
    Ok(page(&visit, Section::Schedules, None, main))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(Schedule { job, history }) = api::schedules::show(visit.clone(), ()).await?;
    let path = format!("/api/v1/schedules/{}", job.name);
    let main = html! {
        (heading(&job.name, html! {
            form data-api={ "POST " (path) "/run" } data-then="/runs/{run}" { button { (visit.t("Run now", "今すぐ実行")) } }
            form data-api={ "PATCH " (path) } {
                button name="enabled" value=(!job.enabled) data-json { @if job.enabled { (visit.t("Turn off", "無効にする")) } @else { (visit.t("Turn on", "有効にする")) } }
            }
            @if job.source != Source::Settings {
                (risky_action(&format!("DELETE {path}"), visit.t("Remove", "削除"), visit.t("Remove this job?", "この予定を削除しますか?"), Some("/schedules")))
            }
        }))
        dl #next .card.facts data-live {
            div { dt { (visit.t("Status", "状態")) } dd { (standing(&visit, &job)) } }
            div { dt { (visit.t("Next runs", "次回以降")) } @for next in &job.next { dd { (next) } } @if job.next.is_empty() { dd { "–" } } }
            div { dt { (visit.t("Reports to", "送信先")) } dd {
                @match job.channel.as_deref().map(|channel| (channel, channel.strip_prefix("conversation "))) {
                    Some((_, Some(id))) => a href={ "/chat/" (encoded(id)) } { (visit.t("A chat here", "コンソールのチャット")) },
                    Some((channel, None)) => (channel),
                    None => "–",
                }
            } }
            div { dt { (visit.t("Owner", "所有者")) } dd { (job.owner) } }
        }
        section.card {
            h2 { (visit.t("Edit", "編集")) }
            @if job.source == Source::Settings {
                (empty(visit.t("This job comes from the settings, and is changed there.", "この予定は設定から作られます。変更は設定で行ってください。")))
            } @else {
                (editor(&visit, &job, &path))
            }
        }
        section #history .card data-live {
            h2 { (visit.t("History", "履歴")) }
            @if history.is_empty() { (empty(visit.t("It has not been due yet.", "まだ実行されていません。"))) }
            ul.rows { @for each in &history { (occurrence(&visit, each)) } }
        }
    };
    Ok(page(&visit, Section::Schedules, Some(&job.name), main))
}

fn editor(visit: &Visit, job: &JobView, path: &str) -> Markup {
    let budget = job
        .daily_tokens
        .map(|tokens| tokens.to_string())
        .into_iter()
        .chain(job.daily_cost_usd.map(|dollars| format!("${dollars}")));
    let budget = Vec::from_iter(budget).join(" ");
    let tools = if job.tools.is_empty() { "none".into() } else { job.tools.join(", ") };
    html! {
        form.fields data-api={ "PATCH " (path) } data-changes data-done=(visit.t("Saved.", "保存しました。")) {
            div.columns {
                (when(visit, &job.schedule))
                (field(visit.t("Time zone", "タイムゾーン"), "", html! { input name="timezone" value=(job.timezone) required; }))
            }
            (field(visit.t("Text", "本文"), "", text_area("text", 5, &job.text)))
            @if visit.is_admin() {
                div.columns {
                    (field(visit.t("Another channel", "送信先を変更"), visit.t("A Discord or Slack channel's id", "Discord か Slack のチャンネル ID"), html! { input name="channel"; }))
                    @if job.kind == Task::Job {
                        (field(visit.t("Tools", "ツール"), visit.t("Names, default or none", "ツール名（カンマ区切り）、default、または none"), html! { input name="tools" value=(tools) required; }))
                        (field(visit.t("Budget a day", "1 日の予算"), "50000, $0.50", html! { input name="budget" value=(budget) required[!budget.is_empty()]; }))
                    }
                }
            }
            (submit(visit.t("Save", "保存")))
        }
    }
}

fn when(visit: &Visit, schedule: &str) -> Markup {
    let hint = visit.t("Such as: in 20 minutes, every weekday at 9, or 0 9 * * 1", "例: 20分後、毎日 9:00、0 9 * * 1");
    field(visit.t("When", "日時"), hint, html! { input name="schedule" value=(schedule) required; })
}

fn standing(visit: &Visit, job: &JobView) -> Markup {
    match job.state {
        State::Active => badge(Tone::Good, visit.t("on", "有効")),
        State::Off => badge(Tone::Plain, visit.t("off", "無効")),
        State::Paused => badge(Tone::Bad, visit.t("paused", "一時停止")),
        State::Finished => badge(Tone::Plain, visit.t("finished", "終了")),
    }
}

fn occurrence(visit: &Visit, each: &OccurrenceView) -> Markup {
    let times = each.times;
    let how = match each.start {
        Start::OnTime => String::new(),
        Start::Late => visit.t("late", "遅れて実行").into(),
        Start::ByHand => visit.t("by hand", "手動").into(),
        Start::Missed => {
            visit.say(notice!("missed × {times}: banto was not running", "banto の停止中に {times} 回分を実行できず"))
        }
        Start::Skipped => visit.say(notice!(
            "skipped × {times}: the run before had not ended",
            "前回が実行中のため {times} 回分をスキップ"
        )),
    };
    html! {
        li {
            @if let Some(standing) = each.status { (status(visit, standing)) } @else { (badge(Tone::Warn, visit.t("not run", "未実行"))) }
            div.grow {
                a href=[each.run.as_ref().map(|run| format!("/runs/{run}"))] { (each.due_at) }
                @if let Some(text) = each.error.as_ref().or(each.reply.as_ref()) { small.title.error[each.error.is_some()] { (preview(text, 160)) } }
            }
            @if each.delivery == Delivery::Failed { (badge(Tone::Bad, visit.t("not delivered", "未達"))) }
            small { (how) }
        }
    }
}
