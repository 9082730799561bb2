//! Usage and its bounds.

use banto_testkit::{Answer, FakeModel, Gate, assert_has};
use serde_json::json;

use crate::{banto_on, scripted};

const PRICES: &str = "prices:\n  fake: {input: 2, output: $10.00, cache_read: 0.5}\n";

#[tokio::test]
async fn usage_is_kept_by_run_person_model_and_day() {
    let (banto, _model) = scripted([Answer::text("ok").usage(1000, 100, 400)]);
    banto.write("config.yaml", PRICES);
    let run = banto.json(&["ask", "One"]).await["run"].clone();
    banto.run(&["--model", "openai/chat/other", "ask", "Two"]).await.ok();
    banto.serve().await.ask("c", "Three").await;

    let rows = async |by: &str| {
        let rows = banto.json(&["usage", "--by", by]).await["rows"].as_array().unwrap().clone();
        json!(rows.iter().map(|row| json!([row["name"], row["input_tokens"], row["cost_usd"]])).collect::<Vec<_>>())
    };
    assert_eq!(rows("model").await, json!([["openai/chat/fake", 2000, 0.0048], ["openai/chat/other", 1000, 0.0]]));
    assert_eq!(rows("person").await, json!([["api", 1000, 0.0024], ["terminal", 2000, 0.0024]]));
    assert_eq!(rows("run").await[0], json!([run, 1000, 0.0024]));
    let today = &banto.json(&["usage"]).await["today"];
    assert_eq!(rows("day").await, json!([[today["date"], 3000, 0.0048]]));
    assert_eq!(
        (&today["tokens"], &today["token_budget"], &today["cost_budget_usd"]),
        (&json!(3300), &json!(5_000_000), &json!(10.0))
    );
    assert_has(banto.run(&["usage"]).await.ok(), &["3300 tokens", "$0.0048", "openai/chat/fake"]);
}

#[tokio::test]
async fn missing_usage_is_estimated_and_a_refused_request_is_free() {
    let (banto, _model) = scripted([Answer::error(503, "busy"), Answer::text("日本語で十文字の返事").usage(0, 0, 0)]);
    let usage = &banto.json(&["ask", &"あ".repeat(1001)]).await["usage"];
    let shorter = &banto.json(&["ask", "あ"]).await["usage"];
    assert_eq!(
        (&usage["calls"], &usage["estimated_calls"], &usage["output_tokens"]),
        (&json!(1), &json!(1), &json!(10))
    );
    assert_eq!(usage["input_tokens"].as_u64().unwrap() - shorter["input_tokens"].as_u64().unwrap(), 1000);
}

#[tokio::test]
async fn each_budget_stops_the_next_call_and_names_its_setting() {
    let budgets = [
        ("RUN_TOKEN_BUDGET", "15,000"),
        ("DAILY_TOKEN_BUDGET", "15000"),
        ("RUN_COST_BUDGET", "0.04"),
        ("DAILY_COST_BUDGET", "$0.04"),
    ];
    for (name, limit) in budgets {
        let model = FakeModel::start(|seen| Answer::read(&seen.turns.len().to_string()).usage(9000, 1000, 0));
        let banto = banto_on(&model).env(name, limit);
        banto.write("config.yaml", PRICES);
        assert_has(banto.ask("Go").await.failed(1), &["budget", name]);
        assert_eq!(model.count(), 2, "{name}");
        banto.ask("Again").await.failed(1);
        assert_eq!(model.count(), if name.starts_with("RUN") { 4 } else { 2 }, "{name}");
    }
}

#[tokio::test]
async fn budgets_are_on_by_default_and_start_again_on_another_day() {
    let (banto, model) = scripted([Answer::text("ok").usage(5_000_000, 1, 0)]);
    // These zones are never on the same date.
    let banto = banto.env("TIMEZONE", "Etc/GMT+12");
    banto.ask("One").await.ok();
    assert_has(banto.ask("Two").await.failed(1), &["DAILY_TOKEN_BUDGET"]);
    let banto = banto.env("TIMEZONE", "Etc/GMT-14");
    banto.ask("Three").await.ok();
    banto.env("DAILY_TOKEN_BUDGET", "off").ask("Four").await.ok();
    assert_eq!(model.count(), 3);
}

#[tokio::test]
async fn calls_in_flight_count_against_the_budget() {
    let gate = Gate::closed();
    let (banto, model) = scripted([Answer::text("ok").behind(&gate)]);
    let banto = banto.env("DAILY_TOKEN_BUDGET", "38000");
    let daemon = banto.serve().await;
    for conversation in 0..20 {
        daemon.send(&conversation.to_string(), &"あ".repeat(10_000)).await;
    }
    let failed = async || banto.json(&["runs", "list", "--status", "failed"]).await.as_array().unwrap().len();
    banto_testkit::until("each run has called or failed", async || failed().await + model.count() == 20).await;
    assert_eq!(model.count(), 3);
}

#[tokio::test]
async fn a_runaway_reply_is_cut_off_at_the_budget_and_a_cancelled_one_is_charged() {
    let endless = || Answer::text("many ".repeat(20_000)).pausing_at(20_000, &Gate::closed());
    for (name, limit) in [("RUN_TOKEN_BUDGET", "2000"), ("DAILY_COST_BUDGET", "0.02")] {
        let (banto, _model) = scripted([endless()]);
        banto.write("config.yaml", PRICES);
        assert_has(banto.env(name, limit).ask("Go").await.failed(1), &["past what is left of the budget"]);
    }

    let (banto, _model) =
        scripted([Answer::text("many ".repeat(2000) + "END never").pausing_at(2001, &Gate::closed())]);
    let mut pty = banto.on_terminal(&[]);
    pty.enter("Go\r").await;
    pty.expect("END").await;
    pty.process.signal(rustix::process::Signal::INT);
    pty.expect("Stopped").await;
    assert!(banto.json(&["usage"]).await["total"]["output_tokens"].as_u64() >= Some(2000));
}

#[tokio::test]
async fn a_small_run_budget_does_not_block_a_conversation() {
    let (banto, _model) = scripted([Answer::text("ok")]);
    let banto = banto.env("RUN_TOKEN_BUDGET", "5000");
    assert_has(banto.ask(&"a".repeat(24_000)).await.failed(1), &["RUN_TOKEN_BUDGET"]);
    for _ in 0..10 {
        banto.ask(&"b".repeat(2400)).await.ok();
    }
}

#[tokio::test]
async fn writing_to_the_cache_has_its_own_price() {
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 100, "cache_creation_input_tokens": 1000}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "ok"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}}),
        json!({"type": "message_stop"}),
    ];
    let model = FakeModel::script([Answer::raw(events.map(|event| format!("data: {event}\n\n")))]);
    let banto = crate::banto().on(&model, banto_testkit::Wire::Anthropic);
    banto.write("config.yaml", "prices: {fake: {input: 2, output: 10, cache_write: 3}}");
    assert_eq!(banto.json(&["ask", "Hi"]).await["usage"]["cost_usd"], 0.0033);
}
