//! What has been spent, against the budgets.

use std::collections::BTreeMap;

use banto_core::Amount;
use banto_core::settings::Count;
use banto_store::{Allowance, Grouping, UsageRow, User, day_account, job_account, user_account};
use jiff::ToSpan;
use jiff::civil::Date;

use super::prelude::*;
use super::schedules;

const USUAL_DAYS: u64 = 30;
pub const MAX_DAYS: u64 = 365;

#[derive(Deserialize, JsonSchema)]
pub struct Period {
    /// How many days, up to today. Up to 365, and 30 by default.
    pub days: Option<String>,
}

/// A member gets only their own.
#[derive(Serialize, JsonSchema)]
pub struct UsageReport {
    pub today: Spending,
    /// Today's spending of each user who has a budget, and of each job that has spent.
    pub budgets: Vec<Spending>,
    pub total: UsageRow,
    /// Every day of the period, oldest first. The other lists begin with the largest.
    pub days: Vec<UsageRow>,
    /// A user's tied accounts count as the user.
    pub people: Vec<UsageRow>,
    pub models: Vec<UsageRow>,
    /// `job:NAME`, or for other work its kind of run.
    pub jobs: Vec<UsageRow>,
}

#[derive(Serialize, JsonSchema)]
pub struct Spending {
    /// `everyone`, a user's person, or `job:NAME`.
    pub name: String,
    pub tokens: i64,
    pub token_budget: Option<i64>,
    pub cost_usd: f64,
    pub cost_budget_usd: Option<f64>,
}

pub async fn show(visit: Arc<Visit>, Query(period): Query<Period>) -> Result<Json<UsageReport>> {
    let count = parse("days", period.days.as_deref())?.map_or(USUAL_DAYS, |Count(days)| days.min(MAX_DAYS));
    let (store, scope, date) = (visit.store(), visit.scope(), visit.web.runtime.today());
    let (since, users) = (first_day(date, count).to_string(), store.users().await?);
    let by = async |grouping| store.usage(grouping, &since, scope.as_deref()).await;
    let days = every_day(date, count, &by(Grouping::Day).await?);
    let sources = by(Grouping::Source).await?;
    let by_part = |part| merged(sources.clone(), |name| name.split('\t').nth(part).unwrap_or_default().into());

    let mut budgets = Vec::new();
    for user in users.iter().filter(|user| visit.is_admin() && user.budget() != Allowance::default()) {
        budgets.push(of_user(&visit, user).await?);
    }
    for row in store.usage(Grouping::Work, &date.to_string(), scope.as_deref()).await? {
        let Some(name) = row.name.strip_prefix("job:") else { continue };
        let Ok(job) = visit.web.jobs.job(name, &schedules::asker(&visit)).await else { continue };
        let spent = store.spent(&job_account(name, &date.to_string())).await?;
        let budget = Allowance { tokens: job.daily_tokens.map(|tokens| tokens as i64), micros: None };
        budgets.push(Spending { cost_budget_usd: job.daily_cost_usd, ..Spending::new(row.name, spent, budget) });
    }
    let owner = |account: &str| {
        let user = users.iter().find(|user| user.ties.contains(&account.to_lowercase()));
        user.map_or(account, |user| user.person.as_str()).to_owned()
    };
    Ok(Json(UsageReport {
        today: today(&visit).await?,
        budgets,
        total: UsageRow::total(&days),
        days,
        people: largest_first(merged(by_part(0), owner)),
        models: largest_first(by_part(1)),
        jobs: largest_first(by_part(2)),
    }))
}

pub async fn today(visit: &Visit) -> Result<Spending> {
    if let Some(user) = visit.user().filter(|user| !user.is_admin) {
        return of_user(visit, user).await;
    }
    let (runtime, day) = (&visit.web.runtime, visit.web.runtime.budgets().day);
    let budget =
        Allowance { tokens: day.tokens.0.map(|tokens| tokens as i64), micros: day.cost.0.map(|cost| cost.micros) };
    Ok(Spending::new("everyone".into(), visit.store().spent(&day_account(&runtime.today().to_string())).await?, budget))
}

async fn of_user(visit: &Visit, user: &User) -> Result<Spending> {
    let spent = visit.store().spent(&user_account(&user.person, &visit.web.runtime.today().to_string())).await?;
    Ok(Spending::new(user.person.to_string(), spent, user.budget()))
}

pub fn first_day(today: Date, days: u64) -> Date {
    today.saturating_sub((days as i64 - 1).days())
}

/// With a row of zeros for each day that has none.
pub fn every_day(today: Date, days: u64, rows: &[UsageRow]) -> Vec<UsageRow> {
    let row = |name: String| {
        rows.iter().find(|row| row.name == name).cloned().unwrap_or(UsageRow { name, ..UsageRow::default() })
    };
    (1..=days).rev().map(|days| row(first_day(today, days).to_string())).collect()
}

/// Adds up the rows that get the same name.
pub fn merged(rows: Vec<UsageRow>, rename: impl Fn(&str) -> String) -> Vec<UsageRow> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| groups.entry(rename(&row.name)).or_default().push(row));
    groups.into_iter().map(|(name, rows)| UsageRow { name, ..UsageRow::total(&rows) }).collect()
}

fn largest_first(mut rows: Vec<UsageRow>) -> Vec<UsageRow> {
    rows.sort_by_key(|row| -row.tokens());
    rows
}

impl Spending {
    fn new(name: String, spent: Amount, budget: Allowance) -> Self {
        let (cost_usd, cost_budget_usd) = (dollars(spent.micros), budget.micros.map(dollars));
        Self { name, tokens: spent.tokens, token_budget: budget.tokens, cost_usd, cost_budget_usd }
    }
}
