//! Prometheus's text format.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::overview::{self, Health, Queue};
use super::prelude::*;
use super::usage;
use crate::shapes::Other;

type Sample<'a> = (Vec<(&'a str, &'a str)>, f64);

#[derive(Default)]
struct Metrics(String);

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let (runtime, store, mut all) = (&visit.web.runtime, visit.store(), Metrics::default());
    let (surfaces, spending, tally) = (overview::surfaces(&visit).await?, usage::today(&visit).await?, runtime.tally());
    let Queue { queued, running, waiting, paused } = overview::queue(&visit).await?;
    let alone = |value: f64| [(Vec::new(), value)];

    all.add("build_info", "The version, as a label.", [(vec![("version", env!("CARGO_PKG_VERSION"))], 1.0)]);
    let surfaces = surfaces.iter().filter(|surface| ![Health::Off, Health::Standby].contains(&surface.health));
    let surfaces =
        surfaces.map(|surface| (vec![("surface", surface.name)], f64::from(u8::from(surface.health == Health::Up))));
    all.add("surface_up", "Whether a configured part works.", surfaces);
    let open = [("queued", queued), ("running", running), ("waiting", waiting), ("paused", paused)];
    all.add(
        "runs_open",
        "Runs that have not ended.",
        open.map(|(status, count)| (vec![("status", status)], count as f64)),
    );
    all.add(
        "approvals_open",
        "Questions that wait for an admin.",
        alone(store.open_questions(None).await?.len() as f64),
    );
    all.add("outbox_pending", "Messages that wait for delivery.", alone(store.undelivered().await? as f64));
    all.add("today_tokens", "Tokens counted to the day's budget.", alone(spending.tokens as f64));
    all.add(
        "today_tokens_budget",
        "The day's budget in tokens.",
        spending.token_budget.into_iter().flat_map(|most| alone(most as f64)),
    );
    all.add("today_cost_dollars", "US dollars counted to the day's budget.", alone(spending.cost_usd));
    all.add(
        "today_cost_budget_dollars",
        "The day's budget in US dollars.",
        spending.cost_budget_usd.into_iter().flat_map(alone),
    );

    let ended =
        tally.ended.iter().map(|((kind, status), totals)| (vec![("kind", kind.as_str()), ("status", status)], totals));
    all.add(
        "runs_ended_total",
        "Runs that this process ended.",
        ended.clone().map(|(labels, (count, _))| (labels, *count as f64)),
    );
    let seconds = ended.map(|(labels, (_, time))| (labels, *time as f64 / 1e3));
    all.add("run_seconds_total", "Their time from acceptance to end.", seconds);
    let calls = tally.calls.iter().map(|(model, totals)| (("model", model.as_str()), totals));
    all.add(
        "model_calls_total",
        "Billed model calls.",
        calls.clone().map(|(model, (count, ..))| (vec![model], *count as f64)),
    );
    let tokens = calls.clone().flat_map(|(model, (_, used, _))| {
        [("input", used.input), ("output", used.output)]
            .map(|(way, count)| (vec![model, ("direction", way)], count as f64))
    });
    all.add("model_tokens_total", "Their tokens.", tokens);
    all.add(
        "model_cost_dollars_total",
        "Their cost.",
        calls.map(|(model, (.., micros))| (vec![model], dollars(*micros))),
    );
    Ok(Other(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], all.0).into_response()))
}

impl Metrics {
    /// A name that ends in `_total` is a counter's.
    fn add<'a>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = Sample<'a>>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP banto_{name} {help}\n# TYPE banto_{name} {kind}\n");
        samples.into_iter().for_each(|sample| self.sample(name, sample));
    }

    fn sample(&mut self, name: &str, (labels, value): Sample) {
        let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels = Vec::from_iter(labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text))));
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.0 += &format!("banto_{name}{labels} {value}\n");
    }
}
