//! One final reply, whatever breaks and whenever.

use banto_testkit::chat::{FakeChat, Kind, Trouble, Who::*};
use banto_testkit::{Proxy, assert_has, until};
use serde_json::json;

use super::replies::prose;
use super::{Bot, DONE, long_reply, on_both};
use crate::storage::execute;

#[tokio::test]
async fn a_kill_before_the_answer_or_in_mid_stream_ends_with_one_reply() {
    on_both(async |kind| {
        for (text, answer) in [("stuck", "At last."), ("slow", "Half way there.")] {
            let bot = Bot::start(kind, &[]).await;
            let general = &bot.chat.general();
            let asked = bot.chat.say(Bob, general, &format!("@banto {text}"));
            bot.model.until_called(1).await;
            if text == "slow" {
                bot.chat.draft(general, "Half").await;
            }
            let bot = bot.crash(|_| {}).await;
            bot.gate.open();
            bot.chat.reacted(&asked, DONE).await;
            bot.settle().await;
            assert_eq!(bot.chat.texts(general), [answer]);
            until("no reaction is left", async || bot.chat.message(&asked).reactions.is_empty()).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_kill_between_sending_and_recording_ends_with_one_reply() {
    on_both(async |kind| {
        // The reply, the draft, and the edit that makes the draft the reply.
        for (text, answer, is_edit) in
            [("hi", "re: hi", false), ("stuck", "At last.", false), ("stuck", "At last.", true)]
        {
            let bot = Bot::start(kind, &[]).await;
            let (chat, dm) = (&bot.chat, &bot.chat.dm(Alice));
            chat.state().gateway.forgets_nonces = true;
            chat.trouble(if is_edit { chat.editing() } else { chat.posting() }, Trouble::Hang);
            let asked = chat.say(Alice, dm, text);
            until("something is sent", async || !chat.texts(dm).is_empty()).await;
            if is_edit {
                bot.gate.open();
                chat.reply(dm, answer).await;
            }
            let bot = bot.crash(|_| {}).await;
            bot.gate.open();
            bot.chat.reacted(&asked, DONE).await;
            assert_eq!(bot.chat.texts(dm), [answer]);
        }
    })
    .await;
}

#[tokio::test]
async fn when_no_answer_to_a_post_ever_comes_back_each_message_still_arrives_once() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[("DISCORD_STREAMING", "false"), ("SLACK_STREAMING", "false")]).await;
        let (chat, dm) = (&bot.chat, &bot.chat.dm(Alice));
        chat.state().gateway.forgets_nonces = true;
        // Every other post is not even made, which must not be confused with one that says the same.
        for _ in 0..5 {
            chat.trouble(chat.posting(), Trouble::AnswerLost);
            chat.trouble(chat.posting(), Trouble::Answer(503, json!(null)));
        }
        chat.reacted(&chat.say(Alice, dm, "long"), DONE).await;
        assert_eq!(prose(&chat.texts(dm).join("\n").replace("&amp;", "&")), prose(&long_reply()));
    })
    .await;
}

#[tokio::test]
async fn a_post_that_cannot_be_looked_for_is_repeated_only_under_a_key_that_holds() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[("DISCORD_STREAMING", "false"), ("SLACK_STREAMING", "false")]).await;
        let (chat, dm) = (&bot.chat, &bot.chat.dm(Alice));
        chat.trouble(chat.posting(), Trouble::AnswerLost);
        chat.state().gateway.may_not_read_history = true;
        chat.trouble("conversations.history", Trouble::Answer(200, json!({"ok": false, "error": "missing_scope"})));
        chat.reacted(&chat.say(Alice, dm, "hi"), DONE).await;
        let status = bot.banto.json(&["runs", "list"]).await[0]["deliveries"][0]["status"].clone();
        let expected = [(2, json!("delivered")), (1, json!("unknown"))][kind as usize].clone();
        assert_eq!(((chat.count(chat.posting()), status), chat.texts(dm).len()), (expected, 1));
    })
    .await;
}

#[tokio::test]
async fn a_post_that_is_still_on_its_way_at_a_kill_arrives_once() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[("DISCORD_STREAMING", "false"), ("SLACK_STREAMING", "false")]).await;
        let dm = &bot.chat.dm(Alice);
        bot.chat.trouble(bot.chat.posting(), Trouble::Slow);
        let asked = bot.chat.say(Alice, dm, "hi");
        until("the post is on its way", async || bot.chat.state().has_slow_request).await;
        let bot = bot.crash(|_| {}).await;
        bot.chat.reacted(&asked, DONE).await;
        // This kill comes while the last reaction is still there.
        let bot = bot.crash(|_| {}).await;
        until("no reaction is left", async || bot.chat.message(&asked).reactions.is_empty()).await;
        assert_eq!(bot.chat.texts(dm), ["re: hi"]);
    })
    .await;
}

#[tokio::test]
async fn an_old_post_that_cannot_be_looked_for_is_not_repeated_on_discord_either() {
    let bot = Bot::start(Kind::Discord, &[("DISCORD_STREAMING", "false")]).await;
    let dm = &bot.chat.dm(Alice);
    bot.chat.trouble(bot.chat.posting(), Trouble::Hang);
    let asked = bot.chat.say(Alice, dm, "hi");
    bot.chat.reply(dm, "re: hi").await;
    execute(&bot.banto, "UPDATE outbox SET created_at = created_at - 600000");
    let bot = bot.crash(|chat| chat.state().gateway.may_not_read_history = true).await;
    bot.chat.reacted(&asked, DONE).await;
    assert_eq!(bot.chat.count(bot.chat.posting()), 1);
}

#[tokio::test]
async fn a_restart_with_other_settings_judges_no_message_again() {
    on_both(async |kind| {
        let mut bot = Bot::start(kind, &[]).await;
        bot.chat.say(Bob, &bot.chat.general(), "ignored");
        bot.chat.say(Bob, &bot.chat.dm(Bob), "from a stranger");
        bot.ask(Bob, "answered", "re: answered").await;
        let changes = [
            ("AUTO_REPLY_CHANNELS", "*"),
            ("SLACK_AUTO_REPLY_CHANNELS", "*"),
            ("SLACK_REPLY_IN_THREAD", "true"),
            ("MEMBER_USER_IDS", "12,U12"),
        ];
        bot.banto = changes.iter().fold(bot.banto, |banto, (name, value)| banto.env(name, value));
        let bot = bot
            .crash(|chat| [chat.general(), chat.dm(Bob)].iter().for_each(|at| drop(chat.say(Bob, at, "missed"))))
            .await;
        bot.chat.reply(&bot.chat.general(), "re: missed").await;
        bot.chat.reply(&bot.chat.dm(Bob), "re: missed").await;
        assert_eq!(bot.settle().await, ["answered", "missed", "missed"]);
    })
    .await;
}

#[tokio::test]
async fn more_missed_messages_than_a_guest_may_queue_are_all_answered() {
    let chat = FakeChat::start(Kind::Discord);
    chat.state().gateway.heartbeat_ms = Some(1000);
    let bot = Bot::on(chat, &[]).await;
    bot.settle().await;
    let texts = ["stuck", "2", "3", "4", "5", "6"];
    let bot =
        bot.crash(|chat| texts.iter().for_each(|text| drop(chat.say(Bob, "21", &format!("@banto {text}"))))).await;
    bot.logged("have to wait").await;
    bot.gate.open();
    bot.chat.reply("21", "re: 6").await;
}

#[tokio::test]
async fn a_draft_that_someone_deletes_does_not_take_the_answer_with_it() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[]).await;
        let (chat, dm) = (&bot.chat, &bot.chat.dm(Alice));
        chat.say(Alice, dm, "slow");
        chat.draft(dm, "Half").await;
        chat.state().messages.last_mut().unwrap().is_deleted = true;
        bot.gate.open();
        chat.reply(dm, "Half way there.").await;
    })
    .await;
}

#[tokio::test]
async fn what_was_missed_is_answered_once_and_nothing_from_before_the_first_start() {
    on_both(async |kind| {
        let chat = FakeChat::start(kind);
        chat.say(Bob, &chat.general(), "@banto too early");
        let bot = Bot::on(chat, &[("MEMBER_USER_IDS", "13,U13")]).await;
        let (general, carol) = (&bot.chat.general(), &bot.chat.dm(Carol));
        let thread = &bot.chat.thread_on(&bot.chat.say(Bob, general, "root"));
        bot.chat.say(Bob, thread, "before it joined");
        // Messages are put in order by the millisecond.
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        for (who, at, text) in [(Bob, thread, "@banto a"), (Carol, carol, "b")] {
            bot.chat.reacted(&bot.chat.say(who, at, text), DONE).await;
        }
        let bot = bot
            .crash(|chat| {
                chat.say(Alice, &chat.dm(Alice), "c");
                chat.say(Carol, carol, "d");
                chat.say(Bob, thread, "e");
                chat.say(Bob, &chat.news(), "@banto f");
                (0..120).for_each(|_| drop(chat.say(Bob, &chat.news(), "chatter")));
                chat.say(Bob, &chat.thread_on(&chat.say(Bob, general, "new root")), "@banto g");
            })
            .await;
        bot.model.until_called(7).await;
        bot.settle().await;
        let mut asked = bot.crash(|_| {}).await.settle().await;
        asked.sort();
        assert_eq!(asked, ["a", "b", "c", "d", "e", "f", "g"]);
    })
    .await;
}

#[tokio::test]
async fn shutdown_hands_a_run_back_and_the_next_daemon_finishes_its_draft() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[]).await;
        let dm = &bot.chat.dm(Alice);
        bot.chat.say(Alice, dm, "slow");
        bot.chat.draft(dm, "Half").await;
        // Not even a platform that never answers can hold the daemon up.
        bot.chat.trouble(bot.chat.posting(), Trouble::Hang);
        let general = &bot.chat.general();
        bot.chat.say(Bob, general, "@banto hi");
        // On a slow machine, what hangs is a draft and not the answer.
        until("something is sent", async || !bot.chat.texts(general).is_empty()).await;
        bot.logged("done run=").await;
        bot.daemon.stop().await;
        assert_eq!(bot.chat.state().sockets[0].closed, Some(1000));
        let logs = bot.banto.logs();
        assert!(!logs.contains("tried again"), "shutdown waited for the request to time out: {logs}");

        bot.gate.open();
        let bot = Bot { daemon: bot.banto.serve().await.ready().await, ..bot };
        bot.chat.reply(dm, "Half way there.").await;
        bot.chat.reply(general, "re: hi").await;
        assert_eq!((bot.chat.texts(dm).len(), bot.settle().await.len()), (1, 3));
        assert_eq!(bot.chat.texts(general), ["re: hi"]);
    })
    .await;
}

#[tokio::test]
async fn a_message_that_cannot_be_stored_is_not_acknowledged_and_is_picked_up_later() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[]).await;
        bot.settle().await;
        let dm = &bot.chat.dm(Alice);
        let [refuse, allow] = match bot.banto.database_url() {
            Some(_) => [
                "ALTER TABLE runs ADD CONSTRAINT is_full CHECK (FALSE) NOT VALID",
                "ALTER TABLE runs DROP CONSTRAINT is_full",
            ],
            None => [
                "CREATE TRIGGER full BEFORE INSERT ON runs BEGIN SELECT RAISE(ABORT, 'full'); END",
                "DROP TRIGGER full",
            ],
        };
        execute(&bot.banto, refuse);
        let next = format!("envelope-{}", bot.chat.state().socket_mode.envelopes.len());
        bot.chat.say(Alice, dm, "kept");
        bot.chat.reply(dm, "cannot store").await;
        assert!(!bot.chat.state().socket_mode.acknowledged.contains(&next));
        execute(&bot.banto, allow);
        bot.crash(|_| {}).await.chat.reply(dm, "re: kept").await;
    })
    .await;
}

#[tokio::test]
async fn one_platform_s_bad_token_leaves_the_other_and_the_api_working() {
    for (good, bad, setting) in
        [(Kind::Slack, Kind::Discord, "DISCORD_BOT_TOKEN"), (Kind::Discord, Kind::Slack, "SLACK_APP_TOKEN")]
    {
        let (chat, broken, model) = (FakeChat::start(good), FakeChat::start(bad), banto_testkit::FakeModel::echo());
        let banto = crate::banto_on(&model).in_chat(&chat).in_chat(&broken).env(setting, "a-wrong-token");
        let banto = banto.env("REPORT_CHANNEL_ID", &chat.news());
        let daemon = banto.serve().await;
        assert_has(&chat.reply(&chat.news(), "is stopped").await.text.replace('\\', ""), &[setting]);
        until("the other is connected", async || banto.logs().contains("is connected")).await;
        chat.say(Alice, &chat.dm(Alice), "hello");
        chat.reply(&chat.dm(Alice), "hello").await;
        assert_eq!((daemon.ask("c", "hi").await.as_str(), daemon.health().await), ("re: hi", 503));
        assert!(broken.state().requests.len() <= 2 && !banto.logs().contains("a-wrong-token"));
    }
}

#[tokio::test]
async fn both_platforms_connect_through_a_proxy_with_a_private_ca() {
    on_both(async |kind| {
        let chat = FakeChat::start(kind);
        chat.state().public_origin = "https://chat.test".into();
        let (proxy, folder) = (Proxy::start("chat.test", &chat.origin).await, tempfile::tempdir().unwrap());
        let ca = folder.path().join("ca.pem");
        std::fs::write(&ca, &proxy.ca_pem).unwrap();
        let bot = Bot::on(chat, &[("HTTPS_PROXY", &proxy.address), ("SSL_CERT_FILE", ca.to_str().unwrap())]).await;
        bot.ask(Alice, "hi", "re: hi").await;
        assert!(proxy.heads().len() >= 2 && proxy.heads().iter().all(|head| head.starts_with("CONNECT chat.test:443")));
    })
    .await;
}
