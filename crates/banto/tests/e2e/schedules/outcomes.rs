//! What is reported, and what repeated failure leads to.

use banto_testkit::assert_has;
use banto_testkit::chat::Who;

use super::*;
use crate::platforms::on_both;

#[tokio::test]
async fn a_job_that_keeps_failing_is_paused_and_its_owner_is_told() {
    on_both(async |kind| {
        let bot = bot(kind, &[("REPORT_CHANNEL_ID", "#news")]).await;
        let (dm, news) = (bot.chat.dm(Who::Alice), bot.chat.news());
        bot.ask(Who::Alice, "!schedule add --name bad every hour fail", "Next:").await;
        bot.ask(Who::Alice, "!schedule add --name good every hour say Private words", "`good`").await;
        for hour in 9..12 {
            assert_eq!(job(&bot.banto, "bad").await["state"], "active");
            let last = tick(&bot.banto, "bad", &format!("2031-03-03T{hour:02}:00:00Z")).await;
            assert_has(last["error"].as_str().unwrap(), &["the secret reason"]);
            until("good has run", async || {
                history(&bot.banto, "good").await == vec!["on_time done delivered"; hour - 8]
            })
            .await;
        }
        assert_eq!(bot.chat.reply(&dm, "is paused").await.pinged, [format!("<@{}>", bot.chat.user(Who::Alice))]);
        bot.chat.reply(&news, "is paused").await;
        tick(&bot.banto, "good", "2031-03-03T12:00:00Z").await;
        assert_eq!(
            (history(&bot.banto, "bad").await.len(), &job(&bot.banto, "bad").await["enabled"]),
            (3, &false.into())
        );
        assert_has(&bot.banto.run(&["doctor"]).await.stdout, &["bad is paused"]);

        let reports = bot.chat.texts(&news).join("\n");
        assert_has(&reports, &["⏰ Job `bad` is set for `every hour`", "✅ Job `good` ran in", "the secret reason"]);
        assert_eq!((reports.matches("❌").count(), reports.contains("Private words")), (3, false));
        assert!(!bot.chat.texts(&dm).concat().contains("the secret reason"));
        bot.ask(Who::Alice, "!schedule history bad", "the secret reason").await;

        // Once it is resumed, the count starts afresh.
        bot.ask(Who::Alice, "!schedule toggle bad", "Next: Mon 2031-03-03 13:00").await;
        tick(&bot.banto, "bad", "2031-03-03T13:00:00Z").await;
        tick(&bot.banto, "bad", "2031-03-03T14:00:00Z").await;
        settle(&bot.banto).await;
        assert_eq!(job(&bot.banto, "bad").await["state"], "active");

        // Where others read, what was set in private has no history.
        let (public, _) = bot.chat.command(Who::Alice, &bot.chat.general(), "/schedule history").await;
        assert!(!public.contains("bad") && !public.contains("secret"), "{public}");
    })
    .await;
}

#[tokio::test]
async fn a_delivery_is_retried_and_one_that_fails_is_no_success() {
    use banto_testkit::chat::Trouble;
    let bot = bot(Kind::Discord, &[("JOB_MAX_FAILURES", "2"), ("ALLOWED_CHANNEL_IDS", "*")]).await;
    let (dm, general) = (bot.chat.dm(Who::Alice), bot.chat.general());
    bot.ask(Who::Alice, &format!("!schedule add --name post -c <#{general}> every hour say News"), "Next:").await;
    bot.chat.trouble(bot.chat.posting(), Trouble::Answer(503, Value::Null));
    tick(&bot.banto, "post", "2031-03-03T09:00:00Z").await;
    bot.logged("will be tried again").await;
    // The wait counts from when it is stored, which is after that line.
    let waiting = "SELECT id FROM outbox WHERE status = 'pending' AND worker IS NULL AND attempts = 1";
    until("the retry is stored", async || !bot.banto.sql(&[waiting]).is_empty()).await;
    assert_eq!(history(&bot.banto, "post").await, ["on_time done pending"]);
    set_clock(&bot.banto, "2031-03-03T09:01:00Z").await;
    history_becomes(&bot.banto, "post", &["on_time done delivered"]).await;

    for hour in [10, 11] {
        bot.chat.trouble(
            bot.chat.posting(),
            Trouble::Answer(403, serde_json::json!({"code": 50013, "message": "Missing Permissions"})),
        );
        tick(&bot.banto, "post", &format!("2031-03-03T{hour}:00:00Z")).await;
        until("it has failed", async || history(&bot.banto, "post").await.last().unwrap() == "on_time done failed")
            .await;
    }
    bot.chat.reply(&dm, "`post` is paused").await;
    assert_has(bot.banto.run(&["schedule", "list"]).await.ok(), &["paused", "done, delivery failed"]);
    assert_eq!((bot.chat.texts(&general), bot.model.count()), (vec!["News".to_owned()], 3));
}

#[tokio::test]
async fn a_job_has_a_budget_of_its_own() {
    let (banto, model, _) = at_start().await;
    add(&banto, "small", &["--budget", "100", "every hour", "say hi"]).await;
    add(&banto, "usual", &["every hour", "say hi"]).await;
    assert_has(banto.run(&["schedule", "run", "small"]).await.failed(1), &["budget of 100 tokens a day", "`budget`"]);
    assert_eq!((banto.run(&["schedule", "run", "usual"]).await.ok(), model.count()), ("hi", 1));
    let banto = banto.env("JOB_TOKEN_BUDGET", "50");
    assert_has(banto.run(&["schedule", "run", "usual"]).await.failed(1), &["budget of 50 tokens a day"]);
    assert_eq!(banto.ask("say still").await.ok(), "still");
}

#[tokio::test]
async fn an_outage_is_waited_out_until_the_job_is_removed() {
    let (banto, _model, _) = at_start().await;
    let closed = banto_testkit::ClosedPort::hold();
    let banto = banto.env("LLM_BASE_URL", &format!("http://{}/v1", closed.address()));
    add(&banto, "news", &["every hour", "say hi"]).await;
    assert_has(banto.run(&["schedule", "run", "news"]).await.failed(1), &[&closed.address()]);
    let _daemon = banto.serve().await;
    set_clock(&banto, "2031-03-03T09:00:00Z").await;
    let is_waiting =
        async || job(&banto, "news").await["last"]["error"].as_str().is_some_and(|why| why.contains("keep trying"));
    until("it waits", is_waiting).await;
    banto.run(&["schedule", "remove", "news"]).await.ok();
    history_becomes(&banto, "news", &["by_hand failed pending", "on_time cancelled none"]).await;
}

#[tokio::test]
async fn a_damaged_job_stops_no_other() {
    let (banto, _model, _) = at_start().await;
    add(&banto, "damaged", &["at 9:00", "x"]).await;
    let daemon = banto.serve().await;
    daemon.ask("c", "/schedule --task --name fine at 9:00 say Result").await;
    crate::storage::execute(&banto, "UPDATE jobs SET body = '{' WHERE name = 'damaged'");
    tick(&banto, "fine", "2031-03-03T09:00:00Z").await;
    until("it is passed on", async || daemon.messages("c").await.last().unwrap() == "assistant: Result").await;
    assert_has(&banto.logs(), &["Job `damaged` is damaged"]);
    add(&banto, "damaged", &["at 10:00", "x"]).await;
    crate::storage::execute(&banto, "UPDATE runs SET audience = '{' WHERE kind = 'job'");
    crate::storage::execute(&banto, "UPDATE occurrences SET review = 1");
    assert_eq!(tick(&banto, "damaged", "2031-03-03T10:00:00Z").await["reply"], "⏰ x");
}

#[tokio::test]
async fn a_failure_that_its_owner_cannot_be_told_of_shows_in_the_terminal() {
    use banto_testkit::chat::Trouble;
    let bot = bot(Kind::Discord, &[]).await;
    write_job(&bot.banto, "nowhere", "schedule: 0 9 * * *\noneshot: true", "fail");
    loaded(&bot.banto, "nowhere", "fail").await;
    bot.ask(Who::Alice, "!schedule add --name lost at 9:00 tea", "Next:").await;
    let refusal = serde_json::json!({"code": 50013, "message": "Missing Permissions"});
    bot.chat.trouble(bot.chat.posting(), Trouble::Answer(403, refusal));
    set_clock(&bot.banto, "2031-03-03T09:00:00Z").await;
    let mut shown = String::new();
    until("both are shown", async || {
        let output = bot.banto.run_with_input(&["chat"], "").await;
        shown += &(output.stdout + &output.stderr);
        shown.contains("`nowhere` failed") && shown.contains("`lost` failed")
    })
    .await;
    assert_has(&bot.banto.run(&["doctor"]).await.stdout, &["nowhere failed"]);
}

#[tokio::test]
async fn a_job_that_removes_itself_is_still_heard() {
    let (banto, _model, _) = at_start().await;
    let daemon = banto.serve().await;
    let call = r#"call manageCron {"action":"unregister","name":"once"}"#;
    daemon.ask("c", &format!("/schedule --name once --tools manageCron every hour {call}")).await;
    set_clock(&banto, "2031-03-03T09:00:00Z").await;
    until("it is passed on", async || daemon.messages("c").await.last().unwrap().contains("is removed")).await;
}

#[tokio::test]
async fn a_terminal_hears_the_heartbeat_and_of_a_missed_reminder() {
    let (banto, _model, _) = at_start().await;
    let banto = banto.env("HEARTBEAT_CHANNEL_ID", "terminal");
    banto.write("HEARTBEAT.md", "say The disk is full");
    add(&banto, "pills", &["--remind", "every day at 9", "Pills"]).await;
    set_clock(&banto, "2031-03-03T20:00:00Z").await;
    let _daemon = banto.serve().await;
    history_becomes(&banto, "pills", &["missed×1"]).await;
    tick(&banto, "heartbeat", "2031-03-03T23:00:00Z").await;
    let shown = banto.run_with_input(&["chat"], "").await;
    assert_has(&(shown.stdout + &shown.stderr), &["`pills` missed 1", "The disk is full"]);
}

#[tokio::test]
async fn what_is_replaced_or_removed_is_shown_or_kept() {
    let (banto, _model, _) = at_start().await;
    write_job(&banto, "news", "schedule: 0 9 * * *", "Long instructions");
    let said = banto.run(&["schedule", "add", "--name", "news", "every hour", "Short"]).await;
    assert_has(said.ok(), &["`Short`", "which was set for `0 9 * * *`"]);
    assert_has(&banto.read("cron/news/CRON.md.replaced"), &["Long instructions"]);
    add(&banto, "tea", &["in 5 minutes", "Green tea"]).await;
    assert_has(banto.run(&["schedule", "remove", "2"]).await.ok(), &["`tea` is removed", "`Green tea`"]);
}
