//! Coding tasks.

use banto_core::Status as RunStatus;
use banto_forge::{Status, StepState, TaskView};

use super::prelude::*;

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(all) = api::tasks::list(visit.clone(), ()).await?;
    let none = match visit.web.tasks.config().has_forges() {
        true => visit.t(
            "There are none yet. Label an issue, or ask for a change in a chat.",
            "まだありません。Issue にラベルを付けるか、チャットで依頼してください。",
        ),
        false => visit.t(
            "No forge is set up. With a token for GitHub, GitLab or Gitea, labelled issues become pull requests.",
            "GitHub、GitLab、Gitea のトークンを設定すると、ラベルを付けた Issue がプルリクエストになります。",
        ),
    };
    let main = html! {
        (heading(visit.t("Coding tasks", "コーディングタスク"), html! {}))
        section #tasks .card data-live {
            @if all.tasks.is_empty() { (empty(none)) }
            ul.rows {
                @for task in &all.tasks {
                    li {
                        (standing(&visit, task))
                        div.grow {
                            a.title href={ "/tasks/" (task.id) } { (task.title) }
                            small {
                                (task.item) " · " (task.started_by)
                                @if !task.plan.is_empty() { " · " (task.plan.iter().filter(|step| step.state == StepState::Done).count()) "/" (task.plan.len()) }
                                @if let Some(url) = &task.pull_request { " · " (outside_link(url, visit.t("Pull request", "プルリクエスト"))) }
                            }
                        }
                        small { (time(&visit, task.created_at)) }
                    }
                }
            }
        }
    };
    Ok(page(&visit, Section::Tasks, None, main))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(task) = api::tasks::show(visit.clone(), ()).await?;
    let api = |verb| format!("POST /api/v1/tasks/{}/{verb}", task.id);
    let main = html! {
        div #task .stack data-live {
            (heading(&task.title, html! {
                a.button href={ "/runs/" (task.run) } { (visit.t("Timeline", "タイムライン")) }
                @match task.status {
                    _ if !visit.is_admin() => {}
                    Status::Failed | Status::Stopped => form data-api=(api("retry")) data-then="/tasks/{run}" { button { (visit.t("Retry", "再試行")) } },
                    Status::Paused => (action(&api("resume"), visit.t("Resume", "再開"))),
                    Status::Done => {}
                    _ => (action(&api("pause"), visit.t("Pause", "一時停止"))),
                }
                @if task.ended_at.is_none() {
                    (risky_action(&api("stop"), visit.t("Stop", "停止"), visit.t("Stop this task? What it has done is pushed.", "このタスクを停止しますか? ここまでの変更はプッシュされます。"), None))
                }
            }))
            dl.card.facts {
                div { dt { (visit.t("Status", "状態")) } dd { (standing(&visit, &task)) " " (task.phase.as_deref().unwrap_or_default()) } }
                div { dt { (visit.t("Request", "依頼")) } dd { (outside_link(&task.url, &task.item)) " · " (task.started_by) } }
                div { dt { (visit.t("Pull request", "プルリクエスト")) } dd.title {
                    @if let Some(url) = &task.pull_request { (outside_link(url, task.branch.as_ref().unwrap_or(url))) } @else { "–" }
                } }
                div { dt { (visit.t("Cost", "使用量")) } dd { (cost(&visit, &task.usage)) } }
            }
            @if let Some(error) = &task.error { p.alert.text { (error) } }
            section.card {
                h2 { (visit.t("Checklist", "チェックリスト")) }
                @if task.plan.is_empty() { (empty(visit.t("There is no plan.", "計画はありません。"))) }
                ul.rows {
                    @for step in &task.plan {
                        li {
                            @match step.state {
                                StepState::Open => (badge(Tone::Plain, visit.t("to do", "未着手"))),
                                StepState::Done => (status(&visit, RunStatus::Done)),
                                StepState::Failed => (status(&visit, RunStatus::Failed)),
                            }
                            span.grow.text { (step.text) }
                        }
                    }
                }
            }
            @if let Some(proof) = task.proof.as_ref().filter(|proof| !proof.checks.is_empty()) {
                section.card {
                    h2 { (visit.t("Checks that banto ran", "banto が実行したチェック")) }
                    ul.rows {
                        @for (index, ran) in proof.checks.iter().enumerate() {
                            li {
                                (status(&visit, if ran.status == Some(0) { RunStatus::Done } else { RunStatus::Failed }))
                                details.grow #{ "check-" (index) } { summary { code { (ran.command) } } pre { (ran.output) } }
                            }
                        }
                    }
                }
            }
            section.card {
                h2 { (visit.t("Progress", "経過")) }
                ul.rows { @for (at, text) in &task.timeline { li { span.grow.text { (text) } small { (time(&visit, *at)) } } } }
            }
        }
    };
    Ok(page(&visit, Section::Tasks, Some(&task.title), main))
}

fn standing(visit: &Visit, task: &TaskView) -> Markup {
    match task.status {
        Status::Queued => status(visit, RunStatus::Queued),
        Status::Running => status(visit, RunStatus::Running),
        Status::Waiting => badge(Tone::Warn, visit.t("waiting", "待ち")),
        Status::Paused => status(visit, RunStatus::Paused),
        Status::Done => status(visit, RunStatus::Done),
        Status::Failed => status(visit, RunStatus::Failed),
        Status::Stopped => badge(Tone::Plain, visit.t("stopped", "停止")),
    }
}
