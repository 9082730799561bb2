//! Pieces that several pages have. A form with `data-api` is sent as JSON by `console.js`, which lists its attributes.

use banto_core::{Status, dollars, notice};
use banto_store::{Asked, UsageRow};
use jiff::Timestamp;
use maud::{Markup, html};

use super::encoded;
use crate::api::runs::RunSummary;
use crate::api::usage::Spending;
use crate::visit::Visit;

/// What a badge's colour says.
#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Busy,
    Good,
    Warn,
    Bad,
}

pub fn badge(tone: Tone, text: &str) -> Markup {
    html! { span.badge.(["plain", "busy", "good", "warn", "bad"][tone as usize]) { (text) } }
}

pub fn status_name(visit: &Visit, status: Status) -> &'static str {
    visit.t(status.name(), ["待機中", "実行中", "回答待ち", "一時停止", "完了", "失敗", "取り消し"][status as usize])
}

pub fn status(visit: &Visit, status: Status) -> Markup {
    let tone = match status {
        Status::Queued | Status::Cancelled => Tone::Plain,
        Status::Running => Tone::Busy,
        Status::Waiting | Status::Paused => Tone::Warn,
        Status::Done => Tone::Good,
        Status::Failed => Tone::Bad,
    };
    badge(tone, status_name(visit, status))
}

/// In banto's time zone, which budgets and jobs go by.
pub fn time(visit: &Visit, at: impl Into<Option<Timestamp>>) -> Markup {
    let Some(at) = at.into() else { return html! { "–" } };
    let local = visit.web.zone.to_datetime(at);
    let format = if local.date() == visit.web.runtime.today() { "%T" } else { "%F %H:%M" };
    html! { time datetime=(at) title=(local.strftime("%F %T")) { (local.strftime(format)) } }
}

pub fn duration(from: Option<Timestamp>, to: Option<Timestamp>) -> String {
    match from.zip(to).map(|(from, to)| to.as_millisecond() - from.as_millisecond()) {
        None => "–".into(),
        Some(ms @ ..1_000) => format!("{ms} ms"),
        Some(ms @ ..120_000) => format!("{:.1} s", ms as f64 / 1e3),
        Some(ms) => format!("{} min", ms / 60_000),
    }
}

/// With commas between the thousands.
pub fn number(number: i64) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1_000), number % 1_000),
    }
}

pub fn money(dollars: f64) -> String {
    if dollars > 0.0 && dollars < 0.1 { format!("${dollars:.4}") } else { format!("${dollars:.2}") }
}

pub fn cost(visit: &Visit, usage: &UsageRow) -> String {
    let (input, output) = (number(usage.input_tokens), number(usage.output_tokens));
    let paid = if usage.micros > 0 { format!(" · {}", money(dollars(usage.micros))) } else { String::new() };
    visit.say(notice!("{input} tokens in, {output} out{paid}", "入力 {input}、出力 {output} トークン{paid}"))
}

pub fn heading(title: &str, actions: Markup) -> Markup {
    html! { div.heading { h1 { (title) } div.actions { (actions) } } }
}

pub fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

pub fn faults(faults: &[String]) -> Markup {
    html! { @for fault in faults { p.alert { (fault) } } }
}

/// A button that sends one request with no body.
pub fn action(api: &str, label: &str) -> Markup {
    html! { form data-api=(api) { button { (label) } } }
}

/// The same, for what cannot be taken back.
pub fn risky_action(api: &str, label: &str, question: &str, then: Option<&str>) -> Markup {
    html! { form data-api=(api) data-confirm=(question) data-then=[then] { button.danger { (label) } } }
}

pub fn field(label: &str, hint: &str, control: Markup) -> Markup {
    html! { label.field { span { (label) } (control) @if !hint.is_empty() { small { (hint) } } } }
}

pub fn checkbox(name: &str, label: &str, is_on: bool) -> Markup {
    html! { label.check { input type="checkbox" name=(name) value="true" checked[is_on]; (label) } }
}

/// A browser drops a line break at the start, so one is put there for it.
pub fn text_area(name: &str, rows: u32, text: &str) -> Markup {
    html! { textarea name=(name) rows=(rows) { "\n" (text) } }
}

/// A form's last row: its button, and the place where it says why it failed.
pub fn submit(label: &str) -> Markup {
    html! { div.submit { button.primary { (label) } output role="alert" {} } }
}

pub fn budget_fields(visit: &Visit, tokens: Option<i64>, dollars: Option<f64>) -> Markup {
    let none = visit.t("No limit", "制限なし");
    html! {
        (field(visit.t("Tokens a day", "1 日のトークン数"), "", html! {
            input type="number" name="daily_tokens" min="0" value=[tokens] placeholder=(none);
        }))
        (field(visit.t("US dollars a day", "1 日の金額（米ドル）"), "", html! {
            input type="number" name="daily_cost_usd" min="0" step="any" value=[dollars] placeholder=(none);
        }))
    }
}

pub fn spending(visit: &Visit, spending: &Spending) -> Markup {
    let gauge = |label: &str, used: f64, most: Option<f64>, show: fn(f64) -> String| {
        html! {
            div.gauge {
                span { (label) }
                span { strong { (show(used)) } @if let Some(most) = most { " / " (show(most)) } }
                @if let Some(most) = most {
                    meter value=(used) max=(most) low=(most * 0.75) high=(most * 0.95) optimum="0" aria-label=(label) {}
                }
            }
        }
    };
    let Spending { tokens, token_budget, cost_usd, cost_budget_usd, .. } = *spending;
    html! {
        (gauge(visit.t("Tokens", "トークン"), tokens as f64, token_budget.map(|most| most as f64), |count| number(count as i64)))
        @if cost_usd > 0.0 || cost_budget_usd.is_some() { (gauge(visit.t("Cost", "金額"), cost_usd, cost_budget_usd, money)) }
    }
}

/// The question is shown as it is, never as Markdown, so that nothing in the call can hide.
pub fn question(visit: &Visit, asked: &Asked) -> Markup {
    // The gate puts a bar before each line that is the model's.
    let (lines, is_quoted) = (Vec::from_iter(asked.question.lines()), |line: &str| line.starts_with("  | "));
    let answers = [
        ("once", visit.t("Approve", "許可する")),
        ("conversation", visit.t("For this conversation", "この会話で許可")),
        ("always", visit.t("Always", "常に許可")),
        ("deny", visit.t("Deny", "拒否する")),
    ];
    html! {
        div.question {
            @for lines in lines.chunk_by(|a, b| is_quoted(a) == is_quoted(b)) {
                @if lines.iter().all(|line| is_quoted(line)) {
                    pre { @for line in lines { (line.trim_start().strip_prefix("| ").unwrap_or(line)) "\n" } }
                } @else {
                    p.text { (lines.join("\n")) }
                }
            }
            @if visit.is_admin() {
                form.actions data-api={ "POST /api/v1/approvals/" (asked.id) } {
                    @for (number, choice) in (1..).zip(&asked.choices) { button name="answer" value=(number) { (choice) } }
                    @for (answer, label) in answers.into_iter().filter(|_| asked.choices.is_empty()) {
                        button.primary[answer == "once"].danger[answer == "deny"] name="answer" value=(answer) { (label) }
                    }
                }
            } @else {
                small { (visit.t("An admin has to answer this.", "管理者の回答を待っています。")) }
            }
        }
    }
}

pub fn run_rows(visit: &Visit, runs: &[RunSummary]) -> Markup {
    html! {
        ul.rows {
            @for run in runs {
                li {
                    (status(visit, run.status))
                    div.grow {
                        a.title href={ "/runs/" (run.run) } { @if run.text.is_empty() { "…" } @else { (run.text) } }
                        @if let Some(error) = run.error.as_ref().filter(|_| run.status == Status::Failed) { small.error.title { (error) } }
                        small {
                            (run.job.as_ref().unwrap_or(&run.kind.0)) " · "
                            a href={ "/runs?person=" (encoded(run.person.as_str())) } { (run.person) }
                            @if let Some(end) = run.finished_at { " · " (duration(Some(run.created_at.0), Some(end.0))) }
                        }
                    }
                    small { (time(visit, run.created_at.0)) }
                }
            }
        }
    }
}

/// A link to an address that a forge gave, if it is a web address.
pub fn outside_link(url: &str, text: &str) -> Markup {
    html! { a href=[super::markdown::is_safe(url).then_some(url)] target="_blank" rel="noopener noreferrer" { (text) } }
}
