//! Scheduling from a chat.

use banto_testkit::assert_has;
use banto_testkit::chat::Who;

use super::*;
use crate::platforms::on_both;

#[tokio::test]
async fn the_command_the_shorthand_and_the_tool_make_the_same_kind_of_job() {
    on_both(async |kind| {
        let bot = bot(kind, &[]).await;
        let (general, alice) = (bot.chat.general(), bot.chat.user(Who::Alice));
        let (answer, is_private) = bot.chat.command(Who::Alice, &general, "/schedule add 明日 ９時 会議 @everyone").await;
        assert!(is_private && answer.contains("Tue 2031-03-04 09:00") && answer.contains("reminder"), "{answer}");
        let said = async |text: &str, expected: &str| {
            bot.chat.say(Who::Alice, &general, &format!("@banto {text}"));
            bot.chat.reply(&general, expected).await.text
        };
        said("!schedule 毎週火曜日 9:00 say Weekly", "Tue 2031-03-04 09:00, Tue 2031-03-11 09:00, Tue 2031-03-18 09:00").await;
        said("say Sure.\\n!schedule add --name line tomorrow at 9 From a line", "`line` is set").await;
        let call = r#"call manageCron {"action":"register","name":"Tool Job","schedule":"0 9 * * 2","instructions":"say Tooled","channel":"","tools":[]}"#;
        said(call, "`tool-job` is set").await;
        assert_has(&said("!schedule", "4. ").await, &["会議", "say Weekly", "From a line"]);

        let calls = bot.model.count();
        set_clock(&bot.banto, "2031-03-04T09:00:00Z").await;
        assert_eq!(bot.chat.reply(&general, "⏰ 会議").await.pinged, [format!("<@{alice}>")]);
        for text in ["Weekly", "⏰ From a line", "Tooled"] {
            until(text, async || bot.chat.texts(&general).iter().any(|each| each.lines().last() == Some(text))).await;
        }
        assert_eq!(bot.model.count(), calls + 2);

        // The next message may well be about those.
        said("thanks", "re: thanks").await;
        assert_eq!(bot.model.last().said().matches("<you-posted job=").count(), 3);
        said("again", "re: again").await;
        assert!(!bot.model.last().said().contains("<you-posted"));
        said("!schedule rm 1 tool-job", "`tool-job` is removed").await;
        assert_eq!(bot.banto.json(&["schedule", "list"]).await, serde_json::json!([]));
    })
    .await;
}

#[tokio::test]
async fn members_have_only_their_own_reminders_and_guests_nothing() {
    let chat = FakeChat::start(Kind::Discord);
    let bob = chat.user(Who::Bob);
    let bot = bot(Kind::Discord, &[("MEMBER_USER_IDS", &bob), ("ALLOWED_CHANNEL_IDS", "#news")]).await;
    let (general, news) = (bot.chat.general(), bot.chat.news());
    bot.ask(Who::Alice, "!schedule --name secret tomorrow at 9 Buy a ring", "`secret`").await;
    bot.ask(Who::Carol, "!schedule in 5 minutes tea", "Only admins and members").await;
    bot.ask(Who::Carol, r#"call manageCron {"action":"list"}"#, "only admins and members").await;

    let refusals = [
        ("add --task every hour say hi".to_owned(), "only plain reminders"),
        (format!("add -c <#{news}> every hour hi"), "only plain reminders"),
        ("add every 5 seconds hi".into(), "once a minute"),
        ("remove secret".into(), "no job"),
        ("history secret".into(), "no job"),
        ("run 1".into(), "no job"),
    ];
    for (command, why) in refusals {
        assert_has(&bot.chat.command(Who::Bob, &general, &format!("/schedule {command}")).await.0, &[why]);
    }
    let call =
        r#"call manageCron {"action":"register","name":"secret","schedule":"every hour","instructions":"Stretch"}"#;
    assert_has(&bot.ask(Who::Bob, call, "Next:").await, &["`job-", "reminder"]);
    assert_eq!(job(&bot.banto, "secret").await["text"], "Buy a ring");
    for who in [Who::Alice, Who::Bob] {
        let (list, _) = bot.chat.command(who, &general, "/schedule list").await;
        assert!(list.contains("Stretch") && !list.contains("secret") && !list.contains("ring"), "{list}");
    }
    set_clock(&bot.banto, "2031-03-03T09:00:00Z").await;
    assert_eq!(bot.chat.reply(&general, "⏰ Stretch").await.pinged, [format!("<@{bob}>")]);

    bot.banto.run(&["people", "forget", &format!("discord:{bob}")]).await.ok();
    assert_eq!(bot.banto.json(&["schedule", "list"]).await.as_array().unwrap().len(), 1);
}
