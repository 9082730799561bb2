//! How much may be spent, and what a call costs.

use banto_core::settings::{Key, Limit, Money, Settings, key};
use banto_core::{Amount, Notice, Role, Run, Usage, dollars, notice};
use banto_store::{Account, User, day_account, job_account, user_account};

/// Held for the reply until its real length is known.
const REPLY_ALLOWANCE: u64 = 500;
/// Guests together get one part in this many of the day's budget.
const GUEST_SHARE: i64 = 5;

#[derive(Clone, Debug)]
pub struct Budgets {
    pub run: Budget,
    pub day: Budget,
    prices: Vec<Price>,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub tokens: Limit<u64>,
    pub cost: Limit<Money>,
}

/// Dollars per million tokens, which is also millionths of a dollar per token.
#[derive(Clone, Debug)]
struct Price {
    model: String,
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pool {
    Run,
    Day,
    Guests,
    User,
    Job,
    Task,
}

impl Budgets {
    pub(crate) fn read(settings: &mut Settings, model: Option<&str>) -> Self {
        let dollars = |whole: i64| Limit(Some(Money { micros: whole * 1_000_000 }));
        let run_cost = key("budget.run_cost", &["RUN_COST_BUDGET"]);
        let daily_cost = key("budget.daily_cost", &["DAILY_COST_BUDGET"]);
        let run = Budget {
            tokens: settings.get(key("budget.run_tokens", &["RUN_TOKEN_BUDGET"]), Limit(Some(1_000_000))),
            cost: settings.get(run_cost.clone(), dollars(2)),
        };
        let day = Budget {
            tokens: settings.get(key("budget.daily_tokens", &["DAILY_TOKEN_BUDGET"]), Limit(Some(5_000_000))),
            cost: settings.get(daily_cost.clone(), dollars(10)),
        };
        let prices = key("prices", &[]);
        let names = settings.children(&prices);
        let prices = names.iter().map(|model| Price::read(settings, &prices.child(model), model)).collect();
        let budgets = Self { run, day, prices };

        if let Some(model) = model.filter(|model| budgets.price(model).is_none()) {
            for (key, budget) in [(run_cost, run), (daily_cost, day)] {
                if settings.is_set(&key) && budget.cost.0.is_some() {
                    settings.warn(&key, &format!("has no effect on {model} until config.yaml gives it `prices`"));
                }
            }
        }
        budgets
    }

    pub fn has_price(&self, model: &str) -> bool {
        self.price(model).is_some()
    }

    /// A price may leave out the prefix: `gpt-5.4` serves `openai/gpt-5.4`. The fullest name wins.
    fn price(&self, model: &str) -> Option<&Price> {
        let names = |price: &&Price| model.strip_suffix(&price.model).is_some_and(|s| s.is_empty() || s.ends_with('/'));
        self.prices.iter().filter(names).max_by_key(|price| price.model.len())
    }

    /// In millionths of a dollar. A model without a price is free.
    pub(crate) fn cost(&self, model: &str, usage: Usage) -> i64 {
        let Some(price) = self.price(model) else { return 0 };
        let fresh = usage.input.saturating_sub(usage.cache_read + usage.cache_write);
        let parts = [
            (fresh, price.input),
            (usage.output, price.output),
            (usage.cache_read, price.cache_read),
            (usage.cache_write, price.cache_write),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>().ceil() as i64
    }

    pub(crate) fn output_price(&self, model: &str) -> f64 {
        self.price(model).map_or(0.0, |price| price.output)
    }

    /// What a call needs at the least, and what is held for it.
    pub(crate) fn estimate(&self, model: &str, input: u64) -> (Amount, Amount) {
        let with_reply = |output| {
            let micros = self.cost(model, Usage { input, output, ..Usage::default() });
            Amount { tokens: (input + output) as i64, micros }
        };
        (with_reply(0), with_reply(REPLY_ALLOWANCE))
    }

    /// The totals that a run's calls count towards.
    pub(crate) fn accounts(&self, run: &Run, user: Option<&User>, day: &str) -> Vec<(Pool, Account)> {
        let daily = self.day.limit();
        let (pool, limit) = run.input.budget.map_or((Pool::Run, self.run.limit()), |limit| (Pool::Task, limit));
        let mut accounts = vec![
            (Pool::Day, Account { name: day_account(day), limit: daily }),
            (pool, Account { name: format!("run:{}", run.id), limit }),
        ];
        if run.person.role == Role::Guest {
            let limit = Amount { tokens: daily.tokens / GUEST_SHARE, micros: daily.micros / GUEST_SHARE };
            accounts.push((Pool::Guests, Account { name: format!("guests:{day}"), limit }));
        }
        if let Some(user) = user {
            accounts
                .push((Pool::User, Account { name: user_account(&user.person, day), limit: user.budget().limit() }));
        }
        for (job, limit) in run.duty().iter().flat_map(|duty| &duty.budgets) {
            accounts.push((Pool::Job, Account { name: job_account(job, day), limit: *limit }));
        }
        accounts
    }
}

impl Budget {
    fn limit(self) -> Amount {
        Amount {
            tokens: self.tokens.0.map_or(i64::MAX, |tokens| tokens as i64),
            micros: self.cost.0.map_or(i64::MAX, |cost| cost.micros),
        }
    }
}

impl Price {
    fn read(settings: &mut Settings, key: &Key, model: &str) -> Self {
        let mut read = |name| settings.optional(key.child(name)).map(|price: Money| dollars(price.micros));
        let (input, output, cache_read, cache_write) =
            (read("input"), read("output"), read("cache_read"), read("cache_write"));
        if !settings.is_set(&key.child("input")) || !settings.is_set(&key.child("output")) {
            settings.reject(key, "give both `input` and `output`, in US dollars per million tokens");
        }
        let input = input.unwrap_or_default();
        Self {
            model: model.into(),
            input,
            output: output.unwrap_or_default(),
            cache_read: cache_read.unwrap_or(input),
            cache_write: cache_write.unwrap_or(input),
        }
    }
}

impl Pool {
    pub fn used_up(self, limit: Amount, spent: Amount, needs: Amount) -> Notice {
        let in_tokens = spent.tokens + needs.tokens > limit.tokens;
        let show = |amount: Amount| match in_tokens {
            true => format!("{} tokens", amount.tokens),
            false => Money { micros: amount.micros }.to_string(),
        };
        let (limit, spent, needs) = (show(limit), show(spent), show(needs));
        let unit = if in_tokens { "TOKEN" } else { "COST" };
        match self {
            Self::Run => notice!(
                "This run has reached its budget of {limit}: it has used {spent}, and the next call needs about {needs}. Ask for a smaller step, or raise RUN_{unit}_BUDGET.",
                "この処理の予算 {limit} に達しました（使用済み {spent}、次の呼び出しに約 {needs}）。依頼を小さく分けるか、RUN_{unit}_BUDGET を増やしてください。",
            ),
            Self::Day => notice!(
                "Today's budget of {limit} is reached: {spent} used, and the next call needs about {needs}. It starts again at midnight, or raise DAILY_{unit}_BUDGET.",
                "本日の予算 {limit} に達しました（使用済み {spent}、次の呼び出しに約 {needs}）。日付が変わるのを待つか、DAILY_{unit}_BUDGET を増やしてください。",
            ),
            Self::User => notice!(
                "Your budget of {limit} a day is reached: {spent} used, and the next call needs about {needs}. It starts again at midnight. Settings in the console shows whether you or an admin set it.",
                "あなたの 1 日の予算 {limit} に達しました（使用済み {spent}、次の呼び出しに約 {needs}）。日付が変わると再開します。予算はコンソールの「設定」で確認できます。",
            ),
            Self::Job => notice!(
                "This job has reached its budget of {limit} a day: {spent} used, and the next call needs about {needs}. Run it less often, or raise its `budget`.",
                "このジョブの 1 日の予算 {limit} に達しました（使用済み {spent}、次の呼び出しに約 {needs}）。実行回数を減らすか、ジョブの `budget` を増やしてください。",
            ),
            Self::Task => notice!(
                "This task has reached its budget of {limit}: it has used {spent}, and the next call needs about {needs}. Split the issue, or raise TASK_{unit}_BUDGET.",
                "このタスクの予算 {limit} に達しました（使用済み {spent}、次の呼び出しに約 {needs}）。Issue を分けるか、TASK_{unit}_BUDGET を増やしてください。",
            ),
            Self::Guests => notice!(
                "Today's budget for guests is used up. It starts again at midnight.",
                "ゲスト用の本日の予算を使い切りました。日付が変わると再開します。",
            ),
        }
    }
}
