//! What only Discord has: its gateway, its menu of commands and its webhook.

use std::time::{Duration, Instant};

use banto_testkit::chat::{FakeChat, Gateway, Kind::Discord, Order, Trouble, Who::*, breach_of_spec};
use banto_testkit::{ClosedPort, FakeModel, assert_has, until};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::{Bot, DONE};
use crate::banto_on;

fn discord(set_up: impl FnOnce(&mut Gateway)) -> FakeChat {
    let chat = FakeChat::start(Discord);
    set_up(&mut chat.state().gateway);
    chat
}

#[tokio::test]
async fn unacknowledged_heartbeats_show_in_health_and_lead_to_a_resume_that_loses_nothing() {
    let bot = Bot::on(discord(|gateway| gateway.heartbeat_ms = Some(500)), &[]).await;
    let chat = &bot.chat;
    // The next socket never says Hello either.
    (chat.state().gateway.silent_sockets, chat.state().gateway.ignores_heartbeats) = (1, true);
    until("the daemon is unhealthy", async || bot.daemon.health().await == 503).await;
    until("the socket is closed", async || chat.state().sockets[0].closed.is_some()).await;
    chat.state().gateway.ignores_heartbeats = false;
    chat.say(Alice, &chat.dm(Alice), "meanwhile");

    chat.reply(&chat.dm(Alice), "re: meanwhile").await;
    until("the daemon is healthy", async || bot.daemon.health().await == 200).await;
    let state = chat.state();
    assert_eq!(
        (state.sockets[0].closed, state.sockets[1].closed, state.gateway.identifies.len()),
        (Some(4000), Some(4000), 1)
    );
    assert!(state.sockets[2].path.starts_with("/resume/"));
}

#[tokio::test]
async fn a_resume_that_keeps_failing_gives_way_to_a_fresh_session_on_the_main_gateway() {
    let nobody = ClosedPort::hold();
    let cut = discord(|gateway| gateway.cuts_resumes = true);
    let gone = discord(|gateway| gateway.resume_url = Some(format!("ws://{}", nobody.address())));
    let check = async |chat, resumes| {
        let bot = Bot::on(chat, &[]).await;
        bot.settle().await;
        bot.chat.order(Order::Cut);
        until("the socket is closed", async || bot.chat.state().sockets[0].closed.is_some()).await;
        bot.ask(Alice, "meanwhile", "re: meanwhile").await;
        let state = bot.chat.state();
        assert_eq!((state.gateway.resumes, state.gateway.identifies.len()), (resumes, 2));
        assert!(state.sockets.last().unwrap().path.starts_with("/?"));
    };
    tokio::join!(check(cut, 3), check(gone, 0));
}

#[tokio::test]
async fn discord_s_own_reasons_to_reconnect_lead_to_a_resume_or_a_fresh_session() {
    let check = async |order, identifies| {
        let bot = Bot::start(Discord, &[]).await;
        bot.chat.order(order);
        until("banto is back", async || bot.banto.logs().matches("is connected").count() == 2).await;
        bot.settle().await;
        let state = bot.chat.state();
        assert_eq!((state.gateway.identifies.len(), state.sockets.len()), (identifies, 2));
    };
    let invalid = Order::Send(json!({"op": 9, "d": false}));
    tokio::join!(check(Order::Close(4000), 1), check(Order::Close(4007), 2), check(invalid, 2));
}

#[tokio::test]
async fn a_move_that_discord_asks_for_leaves_the_daemon_healthy() {
    let bot = Bot::start(Discord, &[]).await;
    bot.chat.order(Order::Send(json!({"op": 7})));
    until("it has resumed", async || {
        assert_eq!(bot.daemon.health().await, 200);
        bot.chat.state().gateway.resumes == 1
    })
    .await;
    bot.ask(Alice, "still there?", "re: still there?").await;
    assert_eq!(bot.chat.state().gateway.identifies.len(), 1);
}

#[tokio::test]
async fn a_fatal_close_is_not_retried_and_names_the_fix() {
    for (code, fix) in [(4004, "Reset Token"), (4013, "Invalid Intents"), (4014, "Message Content")] {
        let (chat, model) = (discord(|gateway| gateway.closes_identify_with = Some(code)), FakeModel::echo());
        let banto = banto_on(&model).in_chat(&chat);
        let daemon = banto.serve().await;
        until("Discord is stopped", async || banto.logs().contains("discord is stopped")).await;
        assert_has(&daemon.ask("c", "/status").await, &["discord: stopped", fix]);
        assert_eq!((daemon.health().await, chat.state().sockets.len()), (503, 1));
    }
}

#[tokio::test]
async fn with_the_day_s_identifies_used_up_it_waits_for_more() {
    let chat = discord(|gateway| gateway.used_up_until = Some(Instant::now() + Duration::from_secs(2)));
    assert_eq!(Bot::on(chat, &[]).await.chat.state().gateway.identifies.len(), 1);
}

#[tokio::test]
async fn the_gateway_s_address_can_be_set() {
    let chat = FakeChat::start(Discord);
    let url = chat.origin.replace("http", "ws") + "/own";
    assert!(Bot::on(chat, &[("DISCORD_GATEWAY_URL", &url)]).await.chat.state().sockets[0].path.starts_with("/own/"));
}

#[tokio::test]
async fn without_the_content_intent_mentions_work_and_the_log_says_what_to_turn_on() {
    let chat = discord(|gateway| gateway.lacks_content_intent = true);
    chat.trouble("GET applications/@me", Trouble::Answer(503, json!({})));
    let bot = Bot::on(chat, &[("AUTO_REPLY_CHANNELS", "*")]).await;
    bot.chat.say(Bob, &bot.chat.general(), "comes blank");
    bot.ask(Bob, "mention", "re: mention").await;
    assert_has(&bot.banto.logs(), &["without its text", "Message Content Intent"]);
    assert_eq!(bot.model.count(), 1);
}

#[tokio::test]
async fn the_bot_s_own_role_and_listed_roles_count_as_mentions() {
    for (listed, expected) in [("", vec!["own"]), ("41", vec!["own", "listed"])] {
        let bot = Bot::start(Discord, &[("DISCORD_MENTION_ROLE_IDS", listed)]).await;
        bot.chat.say(Bob, &bot.chat.general(), "<@&40> own");
        bot.chat.say(Bob, &bot.chat.general(), "<@&41> listed");
        assert_eq!(bot.settle().await, expected);
    }
}

#[tokio::test]
async fn a_block_page_pauses_everything_and_is_not_logged() {
    let bot = Bot::start(Discord, &[]).await;
    let chat = &bot.chat;
    chat.trouble(chat.posting(), Trouble::TooFast { seconds: 60, is_global: true, is_json: false });
    chat.say(Alice, &chat.dm(Alice), "one");
    bot.logged("pauses all requests for 60s").await;
    tokio::time::sleep(Duration::from_millis(600)).await;
    chat.say(Bob, &chat.general(), "@banto two");
    bot.logged("discord:21 will be tried again").await;
    assert!(chat.count(chat.posting()) == 1 && !bot.banto.logs().contains("html"));
}

#[tokio::test]
async fn commands_are_registered_only_when_they_have_changed() {
    let mut bot = Bot::start(Discord, &[]).await;
    let (read, write) = ("GET applications/_/commands", "PUT applications/_/commands");
    until("the commands are registered", async || bot.chat.count(write) == 1).await;
    bot = bot.crash(|_| {}).await;
    until("the commands are compared", async || bot.chat.count(read) == 2).await;
    bot.settle().await;
    assert_eq!(bot.chat.count(write), 1);

    for (folder, name) in [
        ("skills/a", "My_Skill!"),
        ("skills/b", "my skill"),
        ("skills/c", "stop"),
        ("skills/d", "天気"),
        ("system-skills/e", "deploy"),
    ] {
        bot.banto.write(
            &format!("{folder}/SKILL.md"),
            format!("---\nname: {name}\ndescription: {}\n---\nBody", "long ".repeat(40)),
        );
    }
    bot.chat.command(Alice, &bot.chat.general(), "/skills").await;
    until("the skills are registered", async || bot.chat.count(write) == 2).await;
    let commands = bot.chat.state().gateway.commands.clone();
    let names = Vec::from_iter(commands.iter().map(|command| command["name"].as_str().unwrap())).join(" ");
    assert_eq!(
        names,
        "backend delete deploy diff help model my-skill new project restart schedule settings skill skills skip status stop usage"
    );
    let deploy = commands.iter().find(|command| command["name"] == "deploy").unwrap();
    assert_eq!(deploy["description"], "A skill for admins");

    let typing = json!({"name": "skill", "options": [{"name": "name", "value": "LONG", "focused": true}]});
    let typing = bot.chat.state().interaction(Bob, "21", 4, typing);
    bot.chat.state().dispatch("INTERACTION_CREATE", typing);
    until("names are suggested", async || bot.chat.state().gateway.callbacks.len() == 2).await;
    assert_eq!(bot.chat.state().gateway.callbacks[1]["data"]["choices"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_command_is_deferred_at_once_and_its_answer_does_not_depend_on_its_token() {
    let bot = Bot::start(Discord, &[]).await;
    let (chat, dm) = (&bot.chat, &bot.chat.dm(Alice));
    assert_eq!(chat.command(Alice, dm, "/skip stuck").await, ("/skip stuck".into(), false));
    assert_eq!(chat.state().gateway.callbacks[0]["type"], 5);
    bot.gate.open();
    chat.reply(dm, "At last.").await;

    chat.trouble("POST interactions/_/_/callback", Trouble::Answer(404, json!({"message": "Unknown interaction"})));
    chat.start_command(Alice, dm, "/skip unacknowledged");
    chat.reply(dm, "re: unacknowledged").await;
    chat.trouble(
        "PATCH webhooks/_/_/messages/@original",
        Trouble::Answer(401, json!({"message": "Invalid Webhook Token"})),
    );
    chat.start_command(Alice, dm, "/usage");
    chat.reply(dm, "You today").await;
    chat.trouble("POST interactions/_/_/callback", Trouble::Answer(404, json!({})));
    chat.start_command(Alice, "21", "/usage");
    assert!(!chat.reply("21", "That was done").await.text.contains("today"));
    assert_eq!(bot.daemon.health().await, 200);
}

#[tokio::test]
async fn each_message_has_a_nonce_of_its_own() {
    let bot = Bot::start(Discord, &[]).await;
    bot.chat.reacted(&bot.chat.say(Alice, &bot.chat.dm(Alice), "long"), DONE).await;
    bot.ask(Alice, "fail", "secret reason").await;
    let keys = bot.chat.replies(&bot.chat.dm(Alice)).into_iter().map(|reply| reply.key.unwrap());
    assert_eq!(std::collections::HashSet::<String>::from_iter(keys).len(), bot.chat.count(bot.chat.posting()));
}

#[tokio::test]
async fn the_webhook_takes_only_what_discord_has_signed_lately() {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let [key, other] = [1, 2].map(|seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap());
    let bot = Bot::start(Discord, &[("DISCORD_PUBLIC_KEY", &hex(key.public_key().as_ref()))]).await;
    let post = async |bot: &Bot, key: &Ed25519KeyPair, age: i64, body: &Value| {
        let time = (jiff::Timestamp::now().as_second() - age).to_string();
        let request = bot.daemon.request("POST", "/webhooks/discord").body(body.to_string());
        let request = request.header("x-signature-ed25519", hex(key.sign(format!("{time}{body}").as_bytes()).as_ref()));
        let response = request.header("x-signature-timestamp", time).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    assert_eq!(post(&bot, &key, 0, &json!({"type": 1})).await, (200, r#"{"type":1}"#.into()));
    let command = json!({"name": "skip", "options": [{"name": "message", "value": "hooked"}]});
    let command = bot.chat.state().interaction(Alice, "21", 2, command);
    assert_eq!([post(&bot, &other, 0, &command).await.0, post(&bot, &key, 600, &command).await.0], [401; 2]);
    assert_eq!(bot.daemon.call("POST", "/webhooks/discord", command.to_string()).await.0, 401);
    assert_eq!(bot.settle().await, [""; 0]);

    for _ in 0..2 {
        assert_eq!(post(&bot, &key, 0, &command).await.0, 202);
    }
    bot.chat.reply("21", "re: hooked").await;
    assert_eq!(bot.settle().await, ["hooked"]);
    assert_eq!(post(&Bot::start(Discord, &[]).await, &key, 0, &json!({"type": 1})).await.0, 401);
}

/// Every test's requests are checked as its fake is dropped. This shows that the check can fail.
#[tokio::test]
#[ignore = "needs the vendors' OpenAPI files in the folder BANTO_API_SPECS"]
async fn a_request_against_the_published_api_spec_is_caught() {
    super::on_both(async |kind| {
        let bot = Bot::start(kind, &[]).await;
        bot.settle().await;
        let post =
            bot.chat.state().requests.iter().find(|request| request.route == bot.chat.posting()).cloned().unwrap();
        assert_eq!(breach_of_spec(kind, &post), None);
        for (field, value) in [("made_up", "1"), (["enforce_nonce", "unfurl_links"][kind as usize], "perhaps")] {
            let mut changed = post.clone();
            changed.body[field] = value.into();
            assert!(breach_of_spec(kind, &changed).is_some(), "{field}");
        }
    })
    .await;
}

#[tokio::test]
async fn commands_are_registered_for_the_application_that_is_set() {
    let bot = Bot::start(Discord, &[("DISCORD_APPLICATION_ID", "4242")]).await;
    let is_for_it = |request: &banto_testkit::chat::Request| request.path.ends_with("applications/4242/commands");
    until("they are registered", async || bot.chat.state().requests.iter().any(is_for_it)).await;
}
