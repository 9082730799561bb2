//! Long conversations.

use banto_testkit::{Answer, FakeModel, Seen, assert_has};

use crate::banto_on;

fn summariser(seen: &Seen) -> Answer {
    Answer::text(if seen.is_for_summary() { "THE SUMMARY" } else { "ok" })
}

fn summaries(model: &FakeModel) -> Vec<Seen> {
    model.seen().into_iter().filter(Seen::is_for_summary).collect()
}

#[tokio::test]
async fn japanese_reaches_the_budget_sooner_and_the_history_stays_whole() {
    let model = FakeModel::start(summariser);
    let banto = banto_on(&model).env("TOKEN_BUDGET", "2600").env("MEMORY_PROMPT_TOKENS", "0");
    let daemon = banto.serve().await;
    for turn in 0..7 {
        daemon.ask("english", &format!("<{turn}>{}", "a".repeat(300))).await;
    }
    assert!(summaries(&model).is_empty());

    let mut notices = String::new();
    for turn in 0..7 {
        let run = daemon.send("japanese", &format!("<{turn}>{}", "あ".repeat(300))).await;
        notices += &daemon.ended(&run).await["notices"].to_string();
    }
    assert_has(&notices, &["summarised"]);
    assert_has(&summaries(&model)[0].raw, &["<0>"]);
    assert_has(&model.last().raw, &["THE SUMMARY", "<5>", "<6>"]);
    assert!(!model.last().raw.contains("<0>"));
    let messages = daemon.messages("japanese").await;
    assert!(messages.len() == 14 && messages[0].starts_with("user: <0>") && !messages.concat().contains("SUMMARY"));
    assert_eq!(banto.json(&["usage"]).await["total"]["calls"], model.count());
}

#[tokio::test]
async fn the_window_and_its_settings_decide_when_and_how_much() {
    let model = FakeModel::start(summariser);
    let banto = banto_on(&model).env("LLM_CONTEXT_LENGTH", "10000");
    banto.write("config.yaml", "context_storage:\n  compression_threshold: 0.2\n  keep_recent_messages: 1\n");
    let daemon = banto.serve().await;
    let mut turns = 0;
    while summaries(&model).is_empty() {
        turns += 1;
        daemon.ask("c", &format!("<{turns}>{}", "あ".repeat(200))).await;
    }
    assert!((2..10).contains(&turns), "compacted at turn {turns}");
    assert_eq!(model.last().turns.len(), 1);
    assert_has(model.last().said(), &["THE SUMMARY", &format!("<{turns}>")]);
}

#[tokio::test]
async fn an_overflow_shrinks_the_request_in_bounded_pieces() {
    for error in ["This model's maximum context length is 3000 tokens.", "Context size has been exceeded."] {
        let model =
            FakeModel::start(
                move |seen| if seen.raw.len() > 12_000 { Answer::error(400, error) } else { summariser(seen) },
            );
        let roomy = FakeModel::start(summariser);
        let banto = banto_on(&roomy);
        for turn in 0..10 {
            banto.ask(&format!("<{turn}>{}", "a".repeat(3000))).await.ok();
        }
        assert_eq!(banto.on(&model, banto_testkit::Wire::Chat).ask("And now?").await.ok(), "ok", "{error}");
        assert!(summaries(&model).len() > 1);
        assert_has(&summaries(&model)[1].raw, &["THE SUMMARY"]);
    }
}

#[tokio::test]
async fn an_empty_summary_gives_way_to_excerpts() {
    let model = FakeModel::start(|seen| Answer::text(if seen.is_for_summary() { "" } else { "ok" }));
    let banto = banto_on(&model).env("TOKEN_BUDGET", "1500");
    banto.ask(&format!("My cat is Tama. {}", "a".repeat(4000))).await.ok();
    banto.ask(&"b".repeat(2000)).await.ok();
    assert_has(model.last().said(), &["<summary>", "My cat is Tama."]);
    assert!(!model.last().raw.contains(&"a".repeat(300)));
}

#[tokio::test]
async fn a_long_run_is_compacted_between_whole_exchanges_and_keeps_its_task() {
    let model = FakeModel::start(|seen| match seen.results().last().and_then(|result| result.split(' ').next()) {
        _ if seen.is_for_summary() => summariser(seen),
        Some("end") => Answer::text("All read."),
        next => Answer::read(next.unwrap_or("0")),
    });
    let banto = banto_on(&model).env("TOKEN_BUDGET", "2500");
    for file in 0..6 {
        let next = if file == 5 { "end".into() } else { (file + 1).to_string() };
        // The last file alone is over the budget.
        banto.write(
            &format!("workspace/{file}"),
            format!("{next} {}", "a".repeat(if file == 5 { 20_000 } else { 3000 })),
        );
    }
    assert_eq!(banto.ask("Follow the chain").await.ok(), "All read.");
    assert_has(model.last().said(), &["THE SUMMARY", "Follow the chain"]);
    assert!(model.seen().iter().all(|seen| seen.raw.len() < 11_500));
}

#[tokio::test]
async fn a_message_that_cannot_fit_fails_alone() {
    let model = FakeModel::start(summariser);
    let banto = banto_on(&model).env("LLM_CONTEXT_LENGTH", "2000");
    banto.ask(&format!("My cat is Tama. {}", "a".repeat(1000))).await.ok();
    assert_has(banto.ask(&"あ".repeat(3000)).await.failed(1), &["does not fit"]);
    assert_eq!(banto.ask("Hello").await.ok(), "ok");
    assert!(model.seen().iter().all(|seen| !seen.raw.contains('あ')));
}
