//! The first page.

use banto_core::Status;
use banto_core::text::preview;

use super::prelude::*;
use crate::api::overview::{Health, Overview, Surface};

const QUESTIONS: usize = 20;

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(Overview { version, surfaces, queue, failed, approvals, spending: today }) =
        api::overview::show(visit.clone(), ()).await?;
    let counts = [
        (Status::Running, queue.running),
        (Status::Queued, queue.queued),
        (Status::Waiting, queue.waiting),
        (Status::Paused, queue.paused),
    ];
    let main = html! {
        (heading(visit.t("Overview", "概要"), html! { small { "banto " (version) " · " (visit.web.runtime.model()) } }))
        div #overview .stack data-live {
            div.tiles {
                @for (status, count) in counts {
                    a.card.tile href={ "/runs?all=true&status=" (status.name()) } { strong { (number(count)) } span { (status_name(&visit, status)) } }
                }
            }
            @if !approvals.open.is_empty() {
                section.card {
                    h2 { (visit.t("Waiting for approval", "承認待ち")) }
                    @for asked in approvals.open.iter().take(QUESTIONS) {
                        small { a href={ "/runs/" (asked.run) } { (preview(asked.conversation.as_str(), 70)) } }
                        (question(&visit, asked))
                    }
                }
            }
            div.columns {
                @if !surfaces.is_empty() {
                    section.card { h2 { (visit.t("Health", "稼働状況")) } ul.rows { @for each in &surfaces { (surface(&visit, each)) } } }
                }
                section.card {
                    h2 { (visit.t("Spent today", "本日の使用量")) }
                    (spending(&visit, &today))
                    p { a href="/usage" { (visit.t("By day, person, model and job", "日、人、モデル、ジョブごとに見る")) } }
                }
            }
            section.card {
                h2 { (visit.t("Latest failures", "最近の失敗")) }
                @if failed.is_empty() { (empty(visit.t("Nothing has failed.", "失敗はありません。"))) } @else { (run_rows(&visit, &failed)) }
            }
            @if !approvals.rules.is_empty() {
                section.card {
                    h2 { (visit.t("Standing approvals", "有効な許可")) }
                    ul.rows {
                        @for rule in &approvals.rules {
                            li {
                                span.grow.text { (rule.rule.as_deref().unwrap_or_default()) }
                                (action(&format!("DELETE /api/v1/approvals/{}", rule.id), visit.t("Revoke", "取り消す")))
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(page(&visit, Section::Overview, None, main))
}

fn surface(visit: &Visit, surface: &Surface) -> Markup {
    let name = match surface.name {
        "database" => visit.t("Database", "データベース"),
        "scheduler" => visit.t("Scheduler", "スケジューラー"),
        "forges" => "GitHub, GitLab, Gitea",
        "discord" => "Discord",
        "slack" => "Slack",
        other => other,
    };
    let health = match surface.health {
        Health::Up => badge(Tone::Good, visit.t("working", "正常")),
        Health::Standby => badge(Tone::Plain, visit.t("standing by", "待機中")),
        Health::Connecting => badge(Tone::Warn, visit.t("connecting", "接続中")),
        Health::Down => badge(Tone::Bad, visit.t("down", "停止")),
        Health::Off => badge(Tone::Plain, visit.t("off", "未使用")),
    };
    html! { li { div.grow { (name) @if let Some(detail) = &surface.detail { small.error.text { (detail) } } } (health) } }
}
