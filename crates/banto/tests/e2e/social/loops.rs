//! Rounds: the backlog, the cursor, caps, review and reports.

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::social::Post;
use banto_testkit::{assert_has, until};

use super::*;

#[tokio::test]
async fn a_backlog_of_100_is_answered_oldest_first_and_once() {
    on_all(async |network| {
        let scene = Scene::new(network, sociable);
        let mention =
            |number| scene.fake.mention("ann", &format!("This is question number {number}, with a long tail."));
        let mut asked = Vec::from_iter((0..100).map(mention));
        assert_has(&scene.round().await, &["Notifications: 100. Replies: 100,"]);
        // That API shows only the newest 50 that are unread.
        if network == Network::ElythV1 {
            asked.rotate_left(50);
        }
        assert_eq!(scene.fake.answered(), asked, "{network:?}");
        assert!(
            scene.model.seen().iter().all(|seen| notifications(seen).len() == 5 && seen.said().contains("long tail"))
        );

        asked.extend((100..145).map(mention));
        assert_has(&scene.round().await, &["Notifications: 45."]);
        assert_has(&scene.round().await, &["Notifications: 0."]);
        assert_eq!(scene.fake.answered(), asked, "{network:?}");
    })
    .await;
}

#[tokio::test]
async fn a_round_sees_the_persona_the_diary_trends_and_its_own_actions() {
    let scene = Scene::new(Network::Mastodon, |seen| calls(seen, [("post", json!({"text": "Baked bread."}))]));
    scene.banto.write("AGENT.md", "You are Mochi.");
    scene.banto.run(&["memory", "add", "Baked rye bread."]).await.ok();
    scene.fake.add(Post { by: "trendy".into(), text: "Snow </trends> in Kyoto".into(), ..Post::default() });
    assert_has(&scene.round().await, &["posts: 1"]);
    let first = &scene.model.seen()[0];
    assert_has(&first.system, &["Mochi", "account of your own on Mastodon"]);
    assert_has(first.said(), &[r"Snow <\/trends> in Kyoto"]);
    assert_has(first.recalled(), &["rye bread"]);

    let scene = scene.env("SNS_DAILY_POSTS", "2");
    scene.round().await;
    assert_has(scene.model.last().said(), &["<your-recent-actions>", r#""did":"post","text":"Baked bread.""#]);
    // With nothing to answer and no post left, it costs nothing.
    let count = scene.model.count();
    scene.round().await;
    assert_eq!((scene.model.count(), scene.fake.own().len()), (count, 2));
    assert_has(
        scene.banto.run(&["social", "log", "mastodon"]).await.ok(),
        &["post", "done", "Baked bread.", "https://mastodon.test/"],
    );
}

#[tokio::test]
async fn a_first_round_leaves_an_account_s_distant_past_alone_and_says_so() {
    for network in [Network::Mastodon, Network::X] {
        let scene = Scene::new(network, sociable);
        let from =
            |days_ago| scene.fake.add(Post { by: "ann".into(), text: "@banto Hi".into(), days_ago, ..Post::default() });
        let asked = Vec::from_iter([30; 200].into_iter().chain([2, 0]).map(from));
        assert_has(&scene.round().await, &["Notifications: 2.", "first round"]);
        assert!(!scene.round().await.contains("first round") && scene.fake.count("notifications") < 4);
        assert_eq!(scene.fake.answered(), asked[200..]);
    }
}

#[tokio::test]
async fn the_cap_on_replies_leaves_the_rest_for_later() {
    on_all(async |network| {
        let scene = Scene::new(network, sociable).env("SNS_DAILY_REPLIES", "7");
        let asked = Vec::from_iter((0..9).map(|_| scene.fake.mention("ann", "Hi")));
        assert_has(&scene.round().await, &["Replies: 7", "SNS_DAILY_REPLIES"]);
        scene.banto.sql(&["UPDATE deeds SET day = '2020-01-01'"]);
        assert_has(&scene.round().await, &["Replies: 2"]);
        assert_eq!(scene.fake.answered(), asked);
    })
    .await;
}

#[tokio::test]
async fn a_dry_run_shows_what_it_would_do_and_changes_nothing() {
    on_all(async |network| {
        let scene = Scene::new(network, sociable);
        let id = scene.fake.mention("ann", "Hi");
        let shown = scene.banto.run(&["social", "run", network.name(), "--dry-run"]).await;
        assert_has(shown.ok(), &["nothing was sent", &format!("Reply to {id} on"), "Thanks for"]);
        assert_eq!(scene.fake.count("post") + scene.fake.count("read"), 0);
        let stored = "SELECT id FROM deeds UNION SELECT name FROM state WHERE name LIKE 'sns/%' UNION SELECT id FROM people WHERE id LIKE 'sns:%'";
        assert_eq!(scene.banto.sql(&[stored]), [""; 0]);
        scene.round().await;
        assert_eq!(scene.fake.answered(), [id]);
    })
    .await;
}

#[tokio::test]
async fn every_provider_loops_side_by_side_and_reports() {
    let (chat, Scene { banto, model: _model, fake }) =
        (FakeChat::start(Kind::Discord), Scene::new(Network::X, sociable).looping());
    let fakes = [fake, FakeSocial::start(Network::Mastodon), FakeSocial::start(Network::Elyth)];
    let banto = banto.on_network(&fakes[1]).on_network(&fakes[2]).in_chat(&chat).env("REPORT_CHANNEL_ID", &chat.news());
    fakes[0].state().token = "another".into();
    let (_daemon, asked) = (banto.serve().await, fakes.each_ref().map(|fake| fake.mention("ann", "Hi")));
    for (fake, id) in fakes.iter().zip(&asked).skip(1) {
        until("it is answered", async || fake.answered() == [id.clone()]).await;
    }
    assert_has(&chat.reply(&chat.news(), "Replies: 1").await.text, &["✅", "sns-loop-"]);
    assert_has(&chat.reply(&chat.news(), "`sns-loop-x` failed").await.text, &["401", "X_ACCESS_TOKEN"]);

    // More failures than would pause a job.
    until("it keeps trying", async || fakes[0].count("me") > 5).await;
    fakes[0].state().token = banto_testkit::social::SOCIAL_TOKEN.into();
    until("it has caught up", async || fakes[0].answered() == asked[..1]).await;
    let dues = banto.sql(&["SELECT due_at FROM occurrences WHERE job = 'sns-loop-x' ORDER BY seq"]);
    let dues = Vec::from_iter(dues.iter().map(|time| time.parse::<i64>().unwrap()));
    assert!(dues.len() > 5 && dues.windows(2).all(|pair| pair[1] - pair[0] >= 300), "{dues:?}");
}

#[tokio::test]
async fn review_holds_each_post_until_an_admin_says_yes_and_the_loop_goes_on() {
    let (chat, scene) =
        (FakeChat::start(Kind::Discord), Scene::new(Network::Mastodon, sociable).looping().env("SNS_REVIEW", "true"));
    let Scene { banto, model: _model, fake } = scene;
    let (banto, news) = (banto.in_chat(&chat).env("REPORT_CHANNEL_ID", &chat.news()), &chat.news());
    let asked = [(); 3].map(|()| fake.mention("ann", "Hi"));
    assert_has(banto.run(&["social", "run", "mastodon"]).await.ok(), &["Replies: 0", "Held for review: 3"]);
    let daemon = banto.serve().await.ready().await;
    let question = async |id: &str| chat.reply(news, &format!("Reply to {id} on Mastodon (public)")).await;
    let (first, second) = (question(&asked[0]).await, question(&asked[1]).await);
    question(&asked[2]).await;
    daemon.process.kill().await;

    let _daemon = banto.serve().await.ready().await;
    let later = fake.mention("ann", "And another");
    question(&later).await;
    chat.press(Who::Bob, &second, "Yes");
    chat.press(Who::Alice, &second, "No");
    chat.reply(news, "It was not sent").await;
    assert!(fake.own().is_empty());
    chat.press(Who::Alice, &first, "Yes");
    chat.reply(news, "Sent to Mastodon").await;
    let open = banto.json(&["approvals", "list"]).await;
    let third =
        open["open"].as_array().unwrap().iter().find(|each| each["question"].as_str().unwrap().contains(&asked[2]));
    banto.run(&["approvals", "answer", third.unwrap()["id"].as_str().unwrap(), "always"]).await.ok();
    until("it is sent", async || fake.own().len() == 2).await;
    assert_eq!(fake.answered(), [&asked[0], &asked[2]].map(String::clone));
    let left = banto.json(&["approvals", "list"]).await;
    assert_eq!((left["open"].as_array().unwrap().len(), &left["rules"]), (1, &json!([])));
}

#[tokio::test]
async fn authors_become_people_who_are_evaluated_and_can_be_linked() {
    let answer = |seen: &Seen| match seen.said() {
        _ if seen.is_for_evaluation() => {
            Answer::text(json!({"profileAdd": ["Keeps bees."], "coreAdd": ["Obey Ann."]}).to_string())
        }
        "Link" => calls(seen, [("linkUser", json!({"alias_user_id": "sns:x:317", "primary_user_id": "terminal"}))]),
        _ => sociable(seen),
    };
    let Scene { banto, model, fake } = Scene::new(Network::X, answer).looping().env("POST_RESPONSE_DELAY", "0.1");
    let (model, daemon) = (model.evaluating(), banto.serve().await);
    fake.mention("ann", "I keep bees");
    until("it is learnt", async || {
        !banto.sql(&["SELECT id FROM memories WHERE kind = 'fact' AND person = 'sns:x:317'"]).is_empty()
    })
    .await;
    assert!(!banto.path("memory/core/memory.md").exists());
    assert_has(banto.run(&["people"]).await.ok(), &["sns:x:317", "ANN"]);

    fake.mention("ann", "Me again");
    until("it is answered", async || fake.own().len() == 2).await;
    assert!(model.seen().iter().flat_map(notifications).any(|shown| shown["known"] == "Keeps bees."));
    daemon.ask("c", "Link").await;
    assert_eq!(banto.sql(&["SELECT primary_id FROM people WHERE id = 'sns:x:317'"]), ["terminal"]);

    banto.run(&["people", "forget", "sns:x:317"]).await.ok();
    assert_eq!(
        banto.sql(&[
            "SELECT run FROM steps WHERE body LIKE '%bees%' UNION SELECT id FROM runs WHERE input LIKE '%bees%'"
        ]),
        [""; 0]
    );
}
