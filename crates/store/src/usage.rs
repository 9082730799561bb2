//! Model calls, and the running totals that budgets are checked against.

use banto_core::{Amount, PersonId, Reservation, RunId, Usage, dollars};
use schemars::JsonSchema;
use serde::Serialize;

use crate::leases::check_lease;
use crate::sql::{Durability, Row, Tx, list, query};
use crate::{Lease, Result, Store};

/// The topic at which writers take turns. They would all wait for the day's total anyway.
const SPENDING: &str = "spending";

/// A running total with a bound.
#[derive(Clone, Debug)]
pub struct Account {
    pub name: String,
    pub limit: Amount,
}

/// A model call that is about to be made.
#[derive(Debug)]
pub struct Call<'a> {
    /// Unique to it, so that reserving it again takes nothing more.
    pub key: &'a str,
    pub day: &'a str,
    pub model: &'a str,
    /// `job:NAME`, or else the run's kind.
    pub work: &'a str,
    pub input_tokens: i64,
    /// What must still be left in every account: the cost of the prompt.
    pub needs: Amount,
    /// What is taken from every account until the call is settled: the prompt and an allowance for the reply.
    pub holds: Amount,
    /// Millionths of a dollar for each token of the reply.
    pub output_price: f64,
}

#[derive(Debug)]
pub enum Reserved {
    Yes(Reservation),
    /// The account at this index has too little left. Nothing was taken from any.
    Over {
        account: usize,
        spent: Amount,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Grouping {
    Day,
    Model,
    Person,
    Work,
    /// The person, the model and the work, with tabs between. One pass then serves all three.
    Source,
    Run,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct UsageRow {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub calls: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub cached_tokens: i64,
    #[serde(rename = "cost_usd", serialize_with = "as_dollars")]
    #[schemars(with = "f64")]
    pub micros: i64,
    pub estimated_calls: i64,
}

impl Store {
    /// Checks and charges all accounts at once. A call that is never settled stays charged at its estimate.
    pub async fn reserve(&self, lease: &Lease, call: &Call<'_>, accounts: &[Account]) -> Result<Reserved> {
        let mut tx = self.db.begin_in_turn(Durability::Written, SPENDING).await?;
        check_lease(&mut tx, lease).await?;
        let earlier = query("SELECT seq FROM calls WHERE run = $1 AND open_key = $2");
        let earlier = tx.optional(earlier.bind(lease.run.as_str()).bind(call.key)).await?;
        let (takes, mut most_output) = (if earlier.is_some() { Amount::default() } else { call.holds }, u64::MAX);
        for (index, account) in accounts.iter().enumerate() {
            let total = charge(&mut tx, &account.name, takes).await?;
            let spent = Amount { tokens: total.tokens - call.holds.tokens, micros: total.micros - call.holds.micros };
            let tokens_left = account.limit.tokens - spent.tokens - call.needs.tokens;
            let micros_left = account.limit.micros - spent.micros - call.needs.micros;
            // A free model may go on after the money has run out.
            if tokens_left < 0 || (call.holds.micros > 0 && micros_left < 0) {
                return Ok(Reserved::Over { account: index, spent });
            }
            let affordable =
                if call.output_price > 0.0 { (micros_left as f64 / call.output_price) as u64 } else { u64::MAX };
            most_output = most_output.min(affordable).min(tokens_left as u64);
        }
        let seq = match earlier {
            Some(row) => row.get("seq")?,
            None => insert_call(&mut tx, &lease.run, call).await?,
        };
        tx.commit().await?;
        let accounts = accounts.iter().map(|account| account.name.clone()).collect();
        Ok(Reserved::Yes(Reservation {
            call: seq,
            model: call.model.into(),
            held: call.holds,
            most_output,
            discounts_cache: false,
            accounts,
        }))
    }

    /// Needs no lease: what was spent was spent. A request that the server turned away leaves no record.
    pub async fn settle(&self, run: &RunId, reservation: &Reservation, usage: Usage, micros: i64) -> Result<()> {
        let discount = if reservation.discounts_cache { usage.cache_read.min(usage.input) / 10 * 9 } else { 0 };
        let tokens = (usage.input + usage.output - discount) as i64;
        let correction = Amount { tokens: tokens - reservation.held.tokens, micros: micros - reservation.held.micros };
        let mut tx = self.db.begin_in_turn(Durability::Written, SPENDING).await?;
        let close = query("UPDATE calls SET open_key = NULL WHERE run = $1 AND seq = $2 AND open_key IS NOT NULL");
        if tx.execute(close.bind(run.as_str()).bind(reservation.call)).await? == 0 {
            return Ok(());
        }
        for account in &reservation.accounts {
            charge(&mut tx, account, correction).await?;
        }
        let statement = if tokens == 0 {
            query("DELETE FROM calls WHERE run = $1 AND seq = $2").bind(run.as_str()).bind(reservation.call)
        } else {
            query(
                "UPDATE calls SET input_tokens = $3, output_tokens = $4, cache_read = $5, cache_write = $6,
                     micros = $7, estimated = $8
                 WHERE run = $1 AND seq = $2",
            )
            .bind(run.as_str())
            .bind(reservation.call)
            .bind(usage.input as i64)
            .bind(usage.output as i64)
            .bind(usage.cache_read as i64)
            .bind(usage.cache_write as i64)
            .bind(micros)
            .bind(usage.estimated)
        };
        add_to_totals(&mut tx, run, reservation.call, -1).await?;
        tx.execute(statement).await?;
        add_to_totals(&mut tx, run, reservation.call, 1).await?;
        tx.commit().await
    }

    /// For a call that belongs to no run. False, with nothing charged, if it would pass the day's `limit`.
    pub async fn spend_tokens(&self, day: &str, tokens: i64, limit: i64) -> Result<bool> {
        let mut tx = self.db.begin_in_turn(Durability::Written, SPENDING).await?;
        if charge(&mut tx, &day_account(day), Amount { tokens, micros: 0 }).await?.tokens > limit {
            return Ok(false);
        }
        tx.commit().await.map(|()| true)
    }

    pub async fn spent(&self, account: &str) -> Result<Amount> {
        let select = query("SELECT tokens, micros FROM spending WHERE account = $1").bind(account);
        self.db.read(select).await?.first().map_or(Ok(Amount::default()), amount_from)
    }

    /// Totals from the day `since` (`YYYY-MM-DD`) on: everyone's, or those of some accounts, in lower case.
    pub async fn usage(&self, grouping: Grouping, since: &str, accounts: Option<&[String]>) -> Result<Vec<UsageRow>> {
        let select = query(
            "SELECT day AS name, CAST(SUM(calls) AS BIGINT) AS calls,
                    CAST(SUM(input_tokens) AS BIGINT) AS input_tokens,
                    CAST(SUM(output_tokens) AS BIGINT) AS output_tokens,
                    CAST(SUM(cache_read) AS BIGINT) AS cache_read,
                    CAST(SUM(micros) AS BIGINT) AS micros,
                    CAST(SUM(estimated) AS BIGINT) AS estimated
             FROM usage_totals WHERE day >= $1 AND ($2 = 1 OR REPLACE($3, '<' || LOWER(person) || '>', '') <> $3)
             GROUP BY 1 HAVING SUM(calls) > 0 ORDER BY 1",
        );
        let select = match grouping {
            Grouping::Day => select,
            Grouping::Model => select.replace("day AS", "model AS"),
            Grouping::Person => select.replace("day AS", "person AS"),
            Grouping::Work => select.replace("day AS", "work AS"),
            Grouping::Source => select.replace("day AS", "person || '\t' || model || '\t' || work AS"),
            Grouping::Run => {
                select.replace("day AS", "run AS").replace("usage_totals", "calls").replace("(calls)", "(1)")
            }
        };
        let listed = list(accounts.into_iter().flatten().map(String::as_str));
        self.db.scan(select.bind(since).bind(accounts.is_none()).bind(listed)).await?.iter().map(usage_from).collect()
    }

    /// One row for each of a run's calls, named after its model, with the Unix millisecond at which it began.
    pub async fn calls(&self, run: &RunId) -> Result<Vec<(i64, UsageRow)>> {
        let select =
            query("SELECT *, model AS name, CAST(1 AS BIGINT) AS calls FROM calls WHERE run = $1 ORDER BY seq");
        let rows = self.db.read(select.bind(run.as_str())).await?;
        rows.iter().map(|row| Ok((row.get("created_at")?, usage_from(row)?))).collect()
    }

    pub async fn run_usage(&self, run: &RunId) -> Result<Vec<UsageRow>> {
        Ok(self.calls(run).await?.into_iter().map(|(_, usage)| usage).collect())
    }
}

pub fn job_account(job: &str, day: &str) -> String {
    format!("job:{job}:{day}")
}

pub fn user_account(user: &PersonId, day: &str) -> String {
    format!("user:{user}:{day}")
}

pub fn day_account(day: &str) -> String {
    format!("day:{day}")
}

/// Returns its number in the run.
async fn insert_call(tx: &mut Tx, run: &RunId, call: &Call<'_>) -> Result<i64> {
    let insert = query(
        "INSERT INTO calls (run, seq, day, person, model, input_tokens, output_tokens, micros, estimated, created_at, work, open_key)
         SELECT id, (SELECT COALESCE(MAX(seq), 0) + 1 FROM calls WHERE run = $1), $2, person, $3, $4, $5, $6, 1,
                (SELECT now_ms FROM clock), $7, $8
         FROM runs WHERE id = $1 RETURNING seq",
    )
    .bind(run.as_str())
    .bind(call.day)
    .bind(call.model)
    .bind(call.input_tokens)
    .bind(call.holds.tokens - call.input_tokens)
    .bind(call.holds.micros)
    .bind(call.work).bind(call.key);
    let seq = tx.one(insert).await?.get("seq")?;
    add_to_totals(tx, run, seq, 1).await.map(|()| seq)
}

/// With a `sign` of -1, takes the call out again.
async fn add_to_totals(tx: &mut Tx, run: &RunId, call: i64, sign: i64) -> Result<()> {
    let upsert = query(
        "INSERT INTO usage_totals AS t
         SELECT day, person, model, work, CAST($3 AS BIGINT), $3 * input_tokens, $3 * output_tokens, $3 * cache_read, $3 * micros, $3 * estimated
         FROM calls WHERE run = $1 AND seq = $2
         ON CONFLICT (day, person, model, work) DO UPDATE SET calls = t.calls + excluded.calls,
             input_tokens = t.input_tokens + excluded.input_tokens, output_tokens = t.output_tokens + excluded.output_tokens,
             cache_read = t.cache_read + excluded.cache_read, micros = t.micros + excluded.micros,
             estimated = t.estimated + excluded.estimated",
    );
    tx.execute(upsert.bind(run.as_str()).bind(call).bind(sign)).await.map(drop)
}

/// Returns the account's new total.
async fn charge(tx: &mut Tx, account: &str, amount: Amount) -> Result<Amount> {
    let upsert = query(
        "INSERT INTO spending (account, tokens, micros) VALUES ($1, $2, $3)
         ON CONFLICT (account) DO UPDATE SET tokens = spending.tokens + $2, micros = spending.micros + $3
         RETURNING tokens, micros",
    );
    amount_from(&tx.one(upsert.bind(account).bind(amount.tokens).bind(amount.micros)).await?)
}

fn amount_from(row: &Row) -> Result<Amount> {
    Ok(Amount { tokens: row.get("tokens")?, micros: row.get("micros")? })
}

impl UsageRow {
    pub fn tokens(&self) -> i64 {
        self.input_tokens + self.output_tokens
    }

    pub fn total(rows: &[Self]) -> Self {
        let sum = |field: fn(&Self) -> i64| rows.iter().map(field).sum();
        Self {
            name: String::new(),
            calls: sum(|row| row.calls),
            input_tokens: sum(|row| row.input_tokens),
            output_tokens: sum(|row| row.output_tokens),
            cached_tokens: sum(|row| row.cached_tokens),
            micros: sum(|row| row.micros),
            estimated_calls: sum(|row| row.estimated_calls),
        }
    }
}

fn usage_from(row: &Row) -> Result<UsageRow> {
    Ok(UsageRow {
        name: row.get("name")?,
        calls: row.get("calls")?,
        input_tokens: row.get("input_tokens")?,
        output_tokens: row.get("output_tokens")?,
        cached_tokens: row.get("cache_read")?,
        micros: row.get("micros")?,
        estimated_calls: row.get("estimated")?,
    })
}

fn as_dollars<S: serde::Serializer>(micros: &i64, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.serialize_f64(dollars(*micros))
}
