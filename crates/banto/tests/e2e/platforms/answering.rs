//! Who is answered, where and when.

use banto_testkit::assert_has;
use banto_testkit::chat::{FakeChat, Kind, Posted, Who::*};

use super::{Bot, FAILED, on_both};

#[tokio::test]
async fn mentions_dms_joined_threads_and_listed_channels_are_answered_and_nothing_else() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[("AUTO_REPLY_CHANNELS", "22"), ("SLACK_AUTO_REPLY_CHANNELS", "C22")]).await;
        let (chat, general) = (&bot.chat, &bot.chat.general());
        let thread = &chat.thread_on(&chat.say(Bob, general, "unheard"));
        chat.say(Bob, thread, "before it joined");
        for (at, text) in [(general, "@banto one"), (thread, "@banto two"), (thread, "three"), (&chat.news(), "four")] {
            chat.say(Bob, at, text);
            chat.reply(at, &format!("re: {}", text.trim_start_matches("@banto "))).await;
        }
        chat.say(Bob, general, "unheard again");
        if kind == Kind::Discord {
            chat.say(Bob, thread, "<@13> lunch?");
        }
        assert_eq!(bot.settle().await, ["one", "two", "three", "four"]);
        // A conversation for each place.
        let turns: Vec<_> = bot.model.seen().iter().map(|seen| seen.turns.len()).collect();
        assert_eq!(turns, [1, 1, 3, 1, 1]);
    })
    .await;
}

#[tokio::test]
async fn a_reply_to_the_bot_is_answered() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[]).await;
        let (chat, general) = (&bot.chat, bot.chat.general());
        chat.say(Bob, &general, "@banto one");
        let first = chat.reply(&general, "re: one").await.id;
        let at = if kind == Kind::Slack { chat.thread_on(&first) } else { general };
        chat.send(Posted { from: Bob, at: at.clone(), text: "two".into(), reply_to: Some(first), ..Posted::default() });
        chat.reply(&at, "re: two").await;
        assert_has(bot.model.last().said(), &["from=\"you\"", "re: one"]);
    })
    .await;
}

#[tokio::test]
async fn with_a_list_of_users_only_they_are_answered() {
    on_both(async |kind| {
        let listed = [("ADMIN_USER_IDS", ""), ("DISCORD_ALLOWED_USER", "11"), ("SLACK_ALLOWED_USER", "U11")];
        let bot = Bot::start(kind, &listed).await;
        bot.chat.say(Bob, &bot.chat.general(), "@banto in the server");
        bot.chat.say(Bob, &bot.chat.dm(Bob), "in a DM");
        let (response, is_private) = bot.chat.command(Bob, &bot.chat.general(), "/usage").await;
        assert!(is_private && response.contains("not among"), "{response}");
        assert_eq!(bot.settle().await, [""; 0]);
        assert!(bot.chat.texts(&bot.chat.dm(Bob)).is_empty());
        assert!(bot.model.last().raw.contains("\"exec\""), "those who are listed are admins");
    })
    .await;
}

#[tokio::test]
async fn one_list_of_users_serves_both_platforms() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[("ADMIN_USER_IDS", ""), ("ALLOWED_USER", "11,U11")]).await;
        bot.chat.say(Bob, &bot.chat.general(), "@banto in the server");
        assert_eq!(bot.settle().await, [""; 0]);
        assert!(bot.model.last().raw.contains("\"exec\""), "those who are listed are admins");
    })
    .await;
}

#[tokio::test]
async fn a_stranger_s_dm_needs_pairing_and_a_member_s_does_not() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[("MEMBER_USER_IDS", "13,U13")]).await;
        let (chat, banto, dm) = (&bot.chat, &bot.banto, &bot.chat.dm(Bob));
        chat.say(Bob, dm, "one");
        chat.say(Bob, dm, "two");
        let offer = chat.reply(dm, "banto pair").await.text;
        assert_eq!((bot.settle().await.len(), chat.texts(dm).len()), (0, 1));
        let code = banto.json(&["pair"]).await[0]["code"].as_str().unwrap().to_owned();
        assert_has(&offer, &[&code]);
        assert_has(banto.run(&["pair", "WRONG"]).await.failed(1), &["nobody is waiting"]);
        banto.run(&["pair", &code.to_lowercase()]).await.ok();

        for who in [Bob, Carol] {
            chat.say(who, &chat.dm(who), "three");
            chat.reply(&chat.dm(who), "re: three").await;
            assert!(!bot.model.last().raw.contains("\"exec\""));
        }
        banto.run(&["pair", "--revoke", &chat.user(Bob)]).await.ok();
        chat.say(Bob, dm, "four");
        assert_eq!(bot.settle().await, ["three", "three"]);
    })
    .await;
}

#[tokio::test]
async fn a_star_admits_everyone_as_a_guest() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[("DISCORD_ALLOWED_USER", "*"), ("SLACK_ALLOWED_USER", "*")]).await;
        bot.chat.say(Bob, &bot.chat.dm(Bob), "run id");
        bot.chat.reply(&bot.chat.dm(Bob), "only admins").await;
    })
    .await;
}

#[tokio::test]
async fn bots_are_ignored_or_else_need_a_typed_mention_and_run_out_of_turns() {
    on_both(async |kind| {
        let everywhere = [("AUTO_REPLY_CHANNELS", "*"), ("SLACK_AUTO_REPLY_CHANNELS", "*")];
        let bot = Bot::start(kind, &everywhere).await;
        bot.chat.say(OtherBot, &bot.chat.general(), "@banto hello");
        assert_eq!(bot.settle().await, [""; 0]);

        let allowed = [("DISCORD_ALLOW_BOTS", "true"), ("SLACK_ALLOW_BOTS", "true")];
        let bot = Bot::start(kind, &[everywhere, allowed].concat()).await;
        let (chat, general) = (&bot.chat, &bot.chat.general());
        chat.say(OtherBot, general, "@banto 1");
        let reply_to = Some(chat.reply(general, "re: 1").await.id);
        chat.send(Posted {
            from: OtherBot,
            at: general.clone(),
            text: "a reply".into(),
            reply_to,
            ..Posted::default()
        });
        for turn in 2..=7 {
            chat.say(OtherBot, general, &format!("@banto {turn}"));
        }
        assert_eq!(bot.settle().await, ["1", "2", "3", "4", "5"]);
        chat.say(Bob, general, "a person");
        chat.say(OtherBot, general, "@banto 8");
        chat.reply(general, "re: 8").await;
    })
    .await;
}

#[tokio::test]
async fn a_guest_is_held_to_their_queue_and_their_budget_and_can_still_say_stop() {
    on_both(async |kind| {
        let bot = Bot::start(kind, &[]).await;
        let (chat, general) = (&bot.chat, &bot.chat.general());
        let sent =
            ["stuck", "2", "3", "4", "5", "6", "7"].map(|text| chat.say(Bob, general, &format!("@banto {text}")));
        chat.reply(general, "too many messages").await;
        chat.reacted(&sent[6], FAILED).await;
        chat.say(Bob, general, "@banto !stop");
        chat.reply(general, "re: 5").await;
        assert_eq!(chat.texts(general).iter().filter(|text| text.contains("too many")).count(), 1);
        assert!(!bot.settle().await.contains(&"6".into()));

        let bot = Bot::on(FakeChat::start(kind), &[("DAILY_TOKEN_BUDGET", "6000")]).await;
        bot.ask(Bob, &"word ".repeat(1000), "budget for guests").await;
        bot.ask(Alice, "still here", "re: still here").await;
    })
    .await;
}
