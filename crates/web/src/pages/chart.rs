//! Charts, as SVG. Positions are percentages, so they fit any width without stretching their text.

use banto_store::UsageRow;

use super::prelude::*;

const HEIGHT: f64 = 180.0;
const ABOVE: f64 = 20.0;
const BELOW: f64 = 24.0;
const LABELS: usize = 5;
const RANKED: usize = 10;

/// A column for each day. The budget is drawn if it leaves the columns tall enough to read.
pub fn by_day(visit: &Visit, days: &[UsageRow], budget: Option<i64>) -> Markup {
    let highest = days.iter().map(UsageRow::tokens).max().unwrap_or(0);
    let drawn = budget.filter(|budget| *budget <= highest.saturating_mul(5) && *budget > 0);
    let top = round_up(highest.max(drawn.unwrap_or(0)));
    let (y, width) = (|tokens: i64| ABOVE + HEIGHT * (1.0 - tokens as f64 / top as f64), 100.0 / days.len() as f64);
    let (percent, step) = (|share: f64| format!("{share:.3}%"), days.len().div_ceil(LABELS));
    html! {
        svg.chart height=(ABOVE + HEIGHT + BELOW) role="img" aria-label=(visit.t("Tokens by day", "日ごとのトークン数")) {
            @for tokens in [0, top / 2, top] { line x1="0" x2="100%" y1=(y(tokens)) y2=(y(tokens)) {} }
            @for (index, day) in days.iter().enumerate() {
                @let left = index as f64 * width;
                rect x=(percent(left + width * 0.14)) width=(percent(width * 0.72)) y=(format!("{:.1}", y(day.tokens())))
                    height=(format!("{:.1}", y(0) - y(day.tokens()))) rx="2" {
                    title { (day.name) ": " (cost(visit, day)) }
                }
                @if (days.len() - 1 - index).is_multiple_of(step) {
                    text x=(percent(left + width)) y=(y(0) + 17.0) text-anchor=(if left < 10.0 { "middle" } else { "end" }) {
                        (day.name.get(5..).unwrap_or_default())
                    }
                }
            }
            @for tokens in [top / 2, top] { text x="0" y=(y(tokens) - 5.0) { (number(tokens)) } }
            @if let Some(budget) = drawn {
                line.budget x1="0" x2="100%" y1=(y(budget)) y2=(y(budget)) {}
                text.budget x="100%" y=(y(budget) - 5.0) text-anchor="end" { (visit.t("Budget", "予算")) " " (number(budget)) }
            }
        }
    }
}

/// A bar for each of the largest rows, and one for all the others.
pub fn ranking(visit: &Visit, rows: &[UsageRow]) -> Markup {
    let (shown, rest) = rows.split_at(rows.len().min(RANKED));
    let others =
        (!rest.is_empty()).then(|| UsageRow { name: visit.t("Others", "その他").into(), ..UsageRow::total(rest) });
    let largest = shown.iter().chain(&others).map(UsageRow::tokens).max().unwrap_or(0);
    html! {
        @for row in shown.iter().chain(&others) {
            div.gauge {
                span.title { (row.name) }
                span { strong { (number(row.tokens())) } @if row.micros > 0 { " · " (money(dollars(row.micros))) } }
                meter value=(row.tokens()) max=(largest) aria-label=(row.name) {}
            }
        }
        @if rows.is_empty() { (empty(visit.t("Nothing yet.", "まだありません。"))) }
    }
}

/// To a number that is easy to read, and whose half is too.
fn round_up(tokens: i64) -> i64 {
    let mut steps = (1..17).flat_map(|power| [1, 2, 3, 4, 6, 8].map(|digit| digit * 10i64.pow(power)));
    steps.find(|step| *step >= tokens).unwrap_or(tokens)
}
