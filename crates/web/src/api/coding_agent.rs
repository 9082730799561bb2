//! The routes of coding_agent's user-config service, in its shapes. An unknown user gets the defaults, and zeros.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use banto_core::PersonId;
use banto_store::{Grouping, UsageRow, User};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::prelude::*;
use super::usage::{MAX_DAYS, Period, every_day, first_day, merged};
use crate::shapes::Other;

const TOP: usize = 20;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Success{T}")]
pub struct Success<T> {
    /// Always `success`.
    status: &'static str,
    data: T,
}

#[derive(Serialize, JsonSchema)]
pub struct UserConfig {
    /// `provider`, and a section of that name. It has the user's own `api_key` only with `API_SERVER_REVEAL_MODEL_KEYS`.
    llm: Value,
    system_prompt: String,
    max_llm_process_num: u64,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Totals {
    username: String,
    today: i64,
    /// From Monday on.
    this_week: i64,
    this_month: i64,
    total: i64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Dated{T}")]
pub struct Dated<T> {
    #[serde(flatten)]
    figures: T,
    last_updated: Time,
}

#[derive(Serialize, JsonSchema)]
pub struct History {
    username: String,
    history: Vec<DayTokens>,
    period_start: String,
    period_end: String,
}

#[derive(Serialize, JsonSchema)]
struct DayTokens {
    date: String,
    tokens: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    users: Vec<Totals>,
    total_count: usize,
}

pub async fn health(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let (status, word) = if visit.web.runtime.is_ready() {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
    };
    Ok(Other((status, Json(json!({"status": word}))).into_response()))
}

pub async fn config(visit: Arc<Visit>, (): ()) -> Result<Json<Success<UserConfig>>> {
    let (web, store) = (&visit.web, visit.store());
    let tied = store.user_for(&PersonId::new(visit.params.join(":"))).await?;
    let user = if tied.is_some() { tied } else { store.user_named(visit.id()).await? }.filter(|user| user.is_active);
    let spec = web.accounts.spec_for(user.as_ref()).map_err(Error::conflict)?;
    // Not even an admin's browser gets a key, and the operator's own is never given.
    let owner = user.as_ref().filter(|_| web.config.reveals_keys && visit.is_service);
    let key = owner.map(|user| web.accounts.key_of(user)).transpose().map_err(Error::conflict)?.flatten();
    let prompts = web.config.base_prompt.clone().into_iter().chain(user.and_then(|user| user.preferences.prompt));
    Ok(success(UserConfig {
        llm: spec.map_or_else(|| json!({}), |spec| spec.to_section(key.as_ref())),
        system_prompt: web.redactor.redact(Vec::from_iter(prompts).join("\n\n")),
        max_llm_process_num: web.tasks.config().max_calls,
    }))
}

pub async fn totals(visit: Arc<Visit>, (): ()) -> Result<Json<Success<Dated<Totals>>>> {
    let own = everyones(&visit).await?.into_iter().find(|totals| totals.username == visit.id().to_lowercase());
    Ok(dated(Totals { username: visit.id().into(), ..own.unwrap_or_default() }))
}

pub async fn summary(visit: Arc<Visit>, (): ()) -> Result<Json<Success<Dated<Summary>>>> {
    let mut users = everyones(&visit).await?;
    users.retain(|totals| totals.this_month > 0);
    users.sort_by_key(|totals| -totals.this_month);
    users.truncate(TOP);
    Ok(dated(Summary { total_count: users.len(), users }))
}

pub async fn history(visit: Arc<Visit>, Query(period): Query<Period>) -> Result<Json<Success<Dated<History>>>> {
    let unreadable = |_| Error::bad(notice!("days: give a whole number.", "days: 整数を指定してください。"));
    let days =
        period.days.map_or(Ok(30), |days| days.parse::<i64>()).map_err(unreadable)?.clamp(1, MAX_DAYS as i64) as u64;
    let (store, today, users) = (visit.store(), visit.web.runtime.today(), visit.store().users().await?);
    let since = first_day(today, days).to_string();
    let accounts = store.usage(Grouping::Person, &since, None).await?.into_iter().map(|row| row.name.to_lowercase());
    let own = Vec::from_iter(accounts.filter(|account| username(&users, account) == visit.id().to_lowercase()));
    let rows = every_day(today, days, &store.usage(Grouping::Day, &since, Some(&own)).await?);
    let history = rows.into_iter().map(|row| DayTokens { tokens: row.tokens(), date: row.name }).collect();
    Ok(dated(History { username: visit.id().into(), history, period_start: since, period_end: today.to_string() }))
}

async fn everyones(visit: &Visit) -> Result<Vec<Totals>> {
    let (store, today, users) = (visit.store(), visit.web.runtime.today(), visit.store().users().await?);
    let monday = today.saturating_sub(i64::from(today.weekday().to_monday_zero_offset()).days());
    let mut periods = Vec::new();
    for since in [today.to_string(), monday.to_string(), today.first_of_month().to_string(), String::new()] {
        periods.push(merged(store.usage(Grouping::Person, &since, None).await?, |account| username(&users, account)));
    }
    let totals = |UsageRow { name, .. }: &UsageRow| {
        let tokens = |period: usize| periods[period].iter().find(|row| row.name == *name).map_or(0, UsageRow::tokens);
        Totals {
            username: name.clone(),
            today: tokens(0),
            this_week: tokens(1),
            this_month: tokens(2),
            total: tokens(3),
        }
    };
    Ok(periods[3].iter().map(totals).collect())
}

/// The user's whose account it is, or else its login on a forge, as coding_agent counted.
fn username(users: &[User], account: &str) -> String {
    let account = account.to_lowercase();
    match (users.iter().find(|user| user.accounts().contains(&account)), account.split_once(':')) {
        (Some(user), _) => user.username.clone(),
        (None, Some(("discord" | "slack" | "console", _)) | None) => account,
        (None, Some((_, login))) => login.into(),
    }
}

fn success<T>(data: T) -> Json<Success<T>> {
    Json(Success { status: "success", data })
}

fn dated<T>(figures: T) -> Json<Success<Dated<T>>> {
    success(Dated { figures, last_updated: Time(Timestamp::now()) })
}
