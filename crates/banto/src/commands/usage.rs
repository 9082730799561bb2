//! `banto usage`: tokens and cost against the budgets.

use banto_core::dollars;
use banto_core::settings::Money;
use banto_runtime::Budget;
use banto_store::{Grouping, Store, UsageRow, day_account};
use jiff::{Span, Timestamp};
use serde_json::json;

use crate::cli::{By, Usage};
use crate::config::Config;
use crate::fault::Fault;
use crate::terminal::{print, print_json, table};

pub async fn run(config: &Config, store: &Store, usage: &Usage) -> Result<(), Fault> {
    let today = config.zone.to_datetime(Timestamp::now()).date();
    let since = today.saturating_sub(Span::new().days(usage.days - 1));
    let (grouping, heading) = match usage.by {
        By::Day => (Grouping::Day, "DAY"),
        By::Model => (Grouping::Model, "MODEL"),
        By::Person => (Grouping::Person, "PERSON"),
        By::Job => (Grouping::Work, "JOB"),
        By::Run => (Grouping::Run, "RUN"),
    };
    let rows = store.usage(grouping, &since.to_string(), None).await?;
    let spent = store.spent(&day_account(&today.to_string())).await?;
    let total = UsageRow { name: "total".into(), ..UsageRow::total(&rows) };
    let Budget { tokens, cost } = config.runtime.budgets.day;

    if usage.format.json {
        let today = json!({
            "date": today, "tokens": spent.tokens, "token_budget": tokens.0,
            "cost_usd": dollars(spent.micros), "cost_budget_usd": cost.0.map(|cost| dollars(cost.micros)),
        });
        return Ok(print_json(&json!({"today": today, "since": since, "rows": rows, "total": total}))?);
    }
    let spent_money = Money { micros: spent.micros };
    print(&format!(
        "Today: {} tokens (budget {tokens}), {spent_money} (budget {cost})\n\nSince {since}:",
        spent.tokens
    ))?;
    let cells = |row: &UsageRow| {
        let [calls, input, cached, output] =
            [row.calls, row.input_tokens, row.cached_tokens, row.output_tokens].map(|n| n.to_string());
        let cost = if row.micros > 0 { Money { micros: row.micros }.to_string() } else { "-".into() };
        [row.name.clone(), calls, input, cached, output, cost]
    };
    print(&table([heading, "CALLS", "INPUT", "CACHED", "OUTPUT", "COST"], rows.iter().chain([&total]).map(cells)))?;
    if total.estimated_calls > 0 {
        print(&format!("\nEstimated, because the server reported no usage: {} of the calls.", total.estimated_calls))?;
    }
    Ok(())
}
