//! Spending, in charts.

use super::chart;
use super::prelude::*;
use crate::api::usage::Period;

pub async fn show(visit: Arc<Visit>, Query(period): Query<Period>) -> Result<Other> {
    let Json(usage) = api::usage::show(visit.clone(), Query(period)).await?;
    let periods = html! {
        nav.tabs aria-label=(visit.t("Period", "期間")) {
            @for days in [7, 30, 90] {
                a href={ "?days=" (days) } aria-current=[(days == usage.days.len()).then_some("page")] { (visit.say(notice!("{days} days", "{days} 日間"))) }
            }
        }
    };
    let rankings = [
        (visit.t("By person", "人ごと"), &usage.people),
        (visit.t("By model", "モデルごと"), &usage.models),
        (visit.t("By job", "ジョブごと"), &usage.jobs),
    ];
    let main = html! {
        (heading(visit.t("Usage", "使用量"), periods))
        section.card {
            div.heading { h2 { (visit.t("Tokens by day", "日ごとのトークン数")) } small { (cost(&visit, &usage.total)) } }
            (chart::by_day(&visit, &usage.days, usage.today.token_budget))
            details {
                summary { (visit.t("As a table", "表で見る")) }
                table {
                    thead { tr { th { (visit.t("Day", "日付")) } th { (visit.t("Calls", "呼び出し")) } th { (visit.t("Tokens", "トークン")) } th { (visit.t("Cost", "金額")) } } }
                    tbody {
                        @for day in usage.days.iter().rev() {
                            tr { td { (day.name) } td { (number(day.calls)) } td { (number(day.tokens())) } td { (money(dollars(day.micros))) } }
                        }
                    }
                }
            }
        }
        div.columns { @for (title, rows) in rankings { section.card { h2 { (title) } (chart::ranking(&visit, rows)) } } }
        section.card {
            h2 { (visit.t("Today, against the budgets", "本日の使用量と予算")) }
            div.columns {
                @for each in [&usage.today].into_iter().chain(&usage.budgets) {
                    div { h3.title { @if each.name == "everyone" { (visit.t("Everyone", "全体")) } @else { (each.name) } } (spending(&visit, each)) }
                }
            }
        }
    };
    Ok(page(&visit, Section::Usage, None, main))
}
