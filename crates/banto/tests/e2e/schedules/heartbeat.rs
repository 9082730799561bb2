//! The heartbeat, memory maintenance, and having nothing to say.

use banto_testkit::{Answer, Wire, assert_has};

use super::*;
use crate::platforms::on_both;

#[tokio::test]
async fn the_heartbeat_needs_a_place_and_a_checklist_and_has_a_small_context_and_its_own_model() {
    let (banto, model, _) = at_start().await;
    banto.write("HEARTBEAT.md", "# Checks\nsay all is well");
    assert_has(banto.run(&["doctor"]).await.ok(), &["HEARTBEAT.md has no effect until"]);
    assert_eq!(job(&banto, "heartbeat").await, Value::Null);

    banto.write("HEARTBEAT.md", "# Checks\n\n<!-- Add\nsome -->\n- [ ]\n");
    let banto = banto.env("ALLOWED_CHANNEL_IDS", "123").env("HEARTBEAT_INTERVAL_MINUTES", "0.5");
    let (banto, checks) = (banto.env("HEARTBEAT_LLM_MODEL", "openai/chat/cheap"), model.count());
    let daemon = banto.serve().await;
    daemon.ask("c", "A long talk").await;
    set_clock(&banto, "2031-03-03T09:00:00Z").await;
    settle(&banto).await;
    assert_eq!(model.count(), checks + 1);

    banto.write("HEARTBEAT.md", "# Checks\nsay all is well");
    loaded(&banto, "heartbeat", "all is well").await;
    tick(&banto, "heartbeat", "2031-03-03T09:00:30Z").await;
    // Its timer goes on over a restart.
    daemon.stop().await;
    set_clock(&banto, "2031-03-03T09:00:50Z").await;
    let _daemon = banto.serve().await;
    assert_eq!(tick(&banto, "heartbeat", "2031-03-03T09:01:00Z").await["start"], "on_time");
    assert_eq!(
        (model.count(), model.last().turns.len(), &model.last().body["model"]),
        (checks + 3, 1, &"cheap".into())
    );

    assert_has(banto.run(&["schedule", "remove", "heartbeat"]).await.failed(2), &["toggle heartbeat"]);
    banto.run(&["schedule", "toggle", "heartbeat"]).await.ok();
    banto.write("HEARTBEAT.md", "say something else");
    loaded(&banto, "heartbeat", "something else").await;
    assert_eq!(job(&banto, "heartbeat").await["state"], "off");
}

#[tokio::test]
async fn the_heartbeat_keeps_to_its_hours() {
    let (banto, model, _) = at_start().await;
    let banto = banto.env("ALLOWED_CHANNEL_IDS", "123").env("HEARTBEAT_ACTIVE_HOURS", "22:00-02:30");
    banto.write("HEARTBEAT.md", "say hi");
    let _daemon = banto.serve().await;
    loaded(&banto, "heartbeat", "").await;
    let next = job(&banto, "heartbeat").await["next"].to_string().replace(":00+00:00", "");
    assert_eq!(next, r#"["2031-03-03T22:00","2031-03-04T00:00","2031-03-04T02:00"]"#);
    tick(&banto, "heartbeat", "2031-03-03T22:00:00Z").await;
    // The time at 02:00 is within the grace period, but the hours are over.
    set_clock(&banto, "2031-03-04T02:40:00Z").await;
    history_becomes(&banto, "heartbeat", &["on_time done none", "missed×2"]).await;
    assert_eq!((model.count(), &job(&banto, "heartbeat").await["next"][0]), (1, &"2031-03-04T22:00:00+00:00".into()));
}

#[tokio::test]
async fn having_nothing_to_say_posts_nothing_on_any_path() {
    on_both(async |kind| {
        let bot = bot(kind, &[("HEARTBEAT_CHANNEL_ID", "#general"), ("ALLOWED_CHANNEL_IDS", "#news")]).await;
        let (general, news) = (bot.chat.general(), bot.chat.news());
        let posting = format!(r#"call postMessage {{"channelId":"{news}","text":"HEARTBEAT_OK"}}"#);
        let checklists = [
            "say NO_REPLY",
            "say All quiet here. **HEARTBEAT_OK**",
            "say \\n",
            &posting,
            r#"call remember {"text":"NO_REPLY"}"#,
        ];
        for (index, checklist) in checklists.into_iter().enumerate() {
            bot.banto.write("HEARTBEAT.md", format!("Round {index}.\n{checklist}"));
            loaded(&bot.banto, "heartbeat", &format!("Round {index}.")).await;
            let last = tick(&bot.banto, "heartbeat", &format!("2031-03-03T{}:00:00Z", 10 + 2 * index)).await;
            assert_eq!([&last["status"], &last["delivery"]], ["done", "none"], "{last}");
        }
        assert_eq!(bot.model.count(), checklists.len() + 2, "{}", bot.banto.logs());

        // A person's run would show a draft by now.
        bot.banto.write("HEARTBEAT.md", "slow");
        loaded(&bot.banto, "heartbeat", "slow").await;
        set_clock(&bot.banto, "2031-03-03T20:00:00Z").await;
        bot.model.until_called(checklists.len() + 3).await;
        let dm = bot.chat.dm(banto_testkit::chat::Who::Alice);
        bot.chat.say(banto_testkit::chat::Who::Alice, &dm, "slow");
        bot.chat.draft(&dm, "Half").await;
        assert_eq!((bot.chat.replies(&general).len(), bot.chat.replies(&news).len()), (0, 0));
        bot.gate.open();
        assert_eq!(bot.chat.reply(&general, "Half way there.").await.earlier, [""; 0]);
        let found = bot.banto.json(&["memory", "search", "--all", "NO_REPLY HEARTBEAT_OK quiet"]).await;
        assert_eq!(found, serde_json::json!([]));
    })
    .await;
}

#[tokio::test]
async fn an_empty_reply_is_not_asked_for_again_and_does_not_spoil_a_shared_history() {
    for wire in Wire::ALL {
        let model = FakeModel::script([Answer::text("")]);
        let banto = crate::banto().on(&model, wire);
        write_job(&banto, "quiet", "schedule: 0 9 * * *\nsession-mode: shared", "Anything?");
        for _ in 0..2 {
            assert_eq!(banto.run(&["schedule", "run", "quiet"]).await.ok(), "");
        }
        assert_eq!((model.count(), model.last().turns.len()), (2, 3));
    }
}

#[tokio::test]
async fn memory_maintenance_is_a_job_that_reports_only_numbers() {
    let chat = FakeChat::start(Kind::Discord);
    let model = FakeModel::script([Answer::text(r#"{"changes": [{"ids": [1, 2], "text": "The cat is Tama."}]}"#)]);
    let banto = banto_on(&model).in_chat(&chat).env("REPORT_CHANNEL_ID", &chat.news());
    let banto = banto.env("MEMORY_MAINTENANCE_INTERVAL_MINUTES", "1440");
    for entry in ["The cat is called Tama.", "Tama is the cat."] {
        banto.run(&["memory", "add", entry]).await.ok();
    }
    set_clock(&banto, START).await;
    let _daemon = banto.serve().await;
    loaded(&banto, "memory-maintenance", "").await;
    // However late it is, since a laptop may never be on at that hour.
    assert_eq!(tick(&banto, "memory-maintenance", "2031-03-04T20:00:00Z").await["start"], "late");
    assert!(!chat.reply(&chat.news(), "2 records became 1").await.text.contains("Tama"));
}

#[tokio::test]
async fn the_heartbeat_can_have_a_server_and_a_key_of_its_own() {
    let ((banto, main, _), other) = (at_start().await, FakeModel::echo());
    banto.write("HEARTBEAT.md", "Look around");
    let banto = banto.env("HEARTBEAT_CHANNEL_ID", "terminal").env("HEARTBEAT_LLM_API_KEY", "made-up-second-key");
    let banto = banto.env("HEARTBEAT_LLM_BASE_URL", &Wire::Chat.base_url(&other.origin));
    let _daemon = banto.serve().await;
    loaded(&banto, "heartbeat", "Look around").await;
    let due = job(&banto, "heartbeat").await["next"][0].clone();
    tick(&banto, "heartbeat", due.as_str().unwrap()).await;
    assert_eq!((main.count(), other.last().headers["authorization"] == "Bearer made-up-second-key"), (0, true));
}
