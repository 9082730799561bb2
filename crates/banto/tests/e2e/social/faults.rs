//! Timeouts, rate limits, outages and crashes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use banto_testkit::social::{CLIENT_SECRET, Post, REFRESH_TOKEN, SIGNING_KEYS, Trouble};
use banto_testkit::{assert_has, until};

use super::*;

/// A reply to each notification, and a post of its own.
fn talkative(seen: &Seen) -> Answer {
    calls(seen, notifications(seen).iter().map(reply_to).chain([("post", json!({"text": "Tea & cake."}))]))
}

#[tokio::test]
async fn a_post_that_times_out_is_there_once_whether_or_not_it_had_worked() {
    on_all(async |network| {
        for trouble in [Trouble::DoesAndHangs, Trouble::Hangs] {
            let scene = Scene::new(network, talkative).env("SNS_TIMEOUT", "3");
            let id = scene.fake.mention("ann", "Hi");
            scene.fake.trouble("post", trouble.clone());
            let summary = scene.round().await;
            assert_eq!((scene.fake.answered(), scene.fake.own().len()), (vec![id], 2), "{network:?} {trouble:?}");
            assert_has(&summary, &["Replies: 1, posts: 1"]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_crash_after_a_post_has_worked_does_not_repeat_it_even_when_its_key_is_forgotten() {
    on_all(async |network| {
        let Scene { banto, model: _model, fake } = &Scene::new(network, sociable).looping();
        let asked = [(); 7].map(|()| fake.mention("ann", "Hi"));
        [Trouble::None, Trouble::DoesAndHangs].into_iter().for_each(|trouble| fake.trouble("post", trouble));
        let daemon = banto.serve().await;
        until("it has posted", async || fake.own().len() == 2).await;
        daemon.process.kill().await;
        banto.sql(&["UPDATE deeds SET sent_at = sent_at - 7200000"]);
        fake.state().posts.iter_mut().for_each(|post| post.key = None);

        let _daemon = banto.serve().await;
        until("all are answered", async || fake.own().len() >= 7).await;
        assert_eq!((fake.answered(), fake.count("post")), (asked.into(), 7), "{network:?}");
    })
    .await;
}

#[tokio::test]
async fn a_reply_that_a_crash_cut_off_is_sent_though_more_mentions_have_come() {
    on_all(async |network| {
        let Scene { banto, model: _model, fake } = &Scene::new(network, sociable).looping();
        let first = fake.mention("ann", "Hi");
        fake.trouble("post", Trouble::Hangs);
        let daemon = banto.serve().await;
        until("it is sending", async || fake.count("post") == 1).await;
        daemon.process.kill().await;
        let second = fake.mention("bob", "Hi");

        let _daemon = banto.serve().await;
        until("both are done", async || banto.sql(&["SELECT stage FROM deeds"]) == ["done"; 2]).await;
        assert!(fake.own().len() == 2 && [first, second].iter().all(|id| fake.answered().contains(id)));
    })
    .await;
}

#[tokio::test]
async fn yesterday_s_post_is_not_taken_for_today_s() {
    let scene = Scene::new(Network::ElythV1, talkative);
    scene.fake.add(Post { by: "banto".into(), text: "Tea & cake.".into(), days_ago: 1, ..Post::default() });
    scene.fake.trouble("post", Trouble::Answers(503, json!({})));
    scene.round().await;
    assert_eq!(scene.fake.own().len(), 2);
}

#[tokio::test]
async fn a_token_that_may_not_write_ends_the_round_and_costs_no_notification() {
    on_all(async |network| {
        let scene = Scene::new(network, sociable);
        let asked = [(); 12].map(|()| scene.fake.mention("ann", "Hi"));
        (0..5).for_each(|_| {
            scene.fake.trouble("post", Trouble::Answers(403, json!({"error": "Outside the authorized scopes"})))
        });
        assert_has(scene.banto.run(&["social", "run", network.name()]).await.failed(1), &["403", "authorized scopes"]);
        assert_eq!(scene.model.count(), 2);
        scene.round().await;
        assert_eq!(scene.banto.sql(&["SELECT name FROM state WHERE name LIKE 'sns/%/failed/%'"]), [""; 0]);
        assert_eq!(scene.fake.answered(), asked);
    })
    .await;
}

#[tokio::test]
async fn a_post_that_x_refuses_as_a_duplicate_of_itself_counts_as_made() {
    let scene = Scene::new(Network::X, sociable).env("SNS_TIMEOUT", "3");
    scene.fake.mention("ann", "Hi");
    scene.fake.trouble("post", Trouble::DoesAndHangs);
    scene.fake.trouble("own", Trouble::Answers(200, json!({"meta": {"result_count": 0}})));
    assert_has(&scene.round().await, &["Replies: 1"]);
    assert_eq!((scene.fake.own().len(), scene.fake.count("post")), (1, 2));
}

#[tokio::test]
async fn a_rate_limit_or_an_outage_delays_replies_and_loses_none() {
    on_all(async |network| {
        let Scene { banto, model, fake } = &Scene::new(network, sociable).looping();
        let mut asked = [(); 12].map(|()| fake.mention("ann", "Hi"));
        let down = Trouble::Answers(503, json!({}));
        for trouble in [down.clone(), Trouble::Answers(200, json!("<html>")), Trouble::RateLimit(1)] {
            fake.trouble("notifications", trouble);
        }
        for trouble in
            [Trouble::RateLimit(2), down.clone(), down.clone(), down.clone(), Trouble::Answers(401, json!({}))]
        {
            fake.trouble("post", trouble);
        }
        fake.trouble("read", down);
        let _daemon = banto.serve().await;
        until("all are answered", async || fake.own().len() >= 12).await;
        let mut answered = fake.answered();
        answered.sort();
        asked.sort();
        let shown = model.seen().iter().filter(|seen| seen.results().is_empty()).flat_map(notifications).count();
        assert_eq!((answered, shown), (asked.into(), 12), "{network:?}");
    })
    .await;
}

#[tokio::test]
async fn nothing_is_asked_of_a_provider_until_its_rate_limit_has_ended() {
    on_all(async |network| {
        let scene = Scene::new(network, sociable);
        scene.fake.trouble("notifications", Trouble::RateLimit(900));
        assert_has(scene.banto.run(&["social", "run", network.name()]).await.failed(1), &["429", "rate limit ends in"]);
        let requests = scene.fake.state().requests.len();
        assert_has(&scene.round().await, &["waiting for a rate limit"]);
        assert_eq!((scene.fake.state().requests.len(), scene.model.count()), (requests, 0));
    })
    .await;
}

#[tokio::test]
async fn the_cursor_does_not_pass_what_the_model_failed_on_and_that_holds_up_no_other() {
    on_all(async |network| {
        let is_broken = Arc::new(AtomicBool::new(true));
        let flag = is_broken.clone();
        let answer = move |seen: &Seen| match flag.load(Ordering::Relaxed) || seen.said().contains("poison") {
            true => Answer::error(400, "That cannot be answered"),
            false => sociable(seen),
        };
        let scene = Scene::new(network, answer);
        let asked = ["One", "poison", "Three"].map(|text| scene.fake.mention("ann", text));
        assert_has(scene.banto.run(&["social", "run", network.name()]).await.failed(1), &["cannot be answered"]);
        is_broken.store(false, Ordering::Relaxed);
        let stays = format!("stays before post {}", asked[1]);
        assert_has(&scene.round().await, &["Notifications: 2.", &stays]);
        assert_has(scene.banto.run(&["social", "run", network.name()]).await.failed(1), &[&stays]);
        assert_eq!(scene.fake.answered(), [&asked[0], &asked[2]].map(String::clone));

        scene.banto.sql(&["UPDATE state SET value = '0' WHERE name LIKE 'sns/%/failed/%'"]);
        assert_has(&scene.round().await, &["left unanswered"]);
        assert!(!scene.round().await.contains(&asked[1]));
    })
    .await;
}

#[tokio::test]
async fn a_budget_that_runs_out_stops_the_round_where_it_is() {
    let scene = Scene::new(Network::Mastodon, |seen| sociable(seen).usage(3000, 10, 0)).env("RUN_TOKEN_BUDGET", "9000");
    let asked = [(); 12].map(|()| scene.fake.mention("ann", "Hi"));
    assert_has(scene.banto.run(&["social", "run", "mastodon"]).await.failed(1), &["RUN_TOKEN_BUDGET"]);
    let scene = scene.env("RUN_TOKEN_BUDGET", "off");
    assert_has(&scene.round().await, &["Notifications: 7."]);
    assert_eq!(scene.fake.answered(), asked);
}

fn rotating() -> Scene {
    let scene = Scene::new(Network::X, sociable).env("X_CLIENT_ID", "app").env("X_REFRESH_TOKEN", REFRESH_TOKEN);
    scene.fake.state().token = "not yet known".into();
    scene
}

#[tokio::test]
async fn a_crash_during_token_rotation_loses_no_token() {
    // Before X has rotated it, and at the first use of the new one.
    for (route, troubles) in [("token", vec![Trouble::Hangs]), ("me", vec![Trouble::None, Trouble::Hangs])] {
        let scene = rotating().env("X_CLIENT_SECRET", CLIENT_SECRET);
        let (id, count) = (scene.fake.mention("ann", "Hi"), troubles.len());
        troubles.into_iter().for_each(|trouble| scene.fake.trouble(route, trouble));
        let doctor = scene.banto.spawn(&["doctor"]);
        until("it is under way", async || scene.fake.count(route) == count).await;
        doctor.kill().await;
        scene.round().await;
        assert_eq!((scene.fake.answered(), scene.fake.count("token")), (vec![id], 3 - count));

        scene.fake.state().token = "expired".into();
        assert_has(scene.banto.run(&["doctor"]).await.ok(), &["signed in as @banto"]);
        assert!(!scene.banto.logs().contains("rotated-"));
        let stored = scene.banto.sql(&["SELECT access_token || ' ' || refresh_token FROM oauth_tokens"]).concat();
        assert!(stored.split(' ').all(|token| token.starts_with("v1:")), "{stored}");
    }
}

#[tokio::test]
async fn a_confidential_client_is_known_by_its_secret() {
    let scene = rotating().env("X_CLIENT_SECRET", "made-up-wrong-secret");
    assert_has(scene.banto.run(&["social", "run", "x"]).await.failed(1), &["cannot be renewed"]);
    scene.env("X_CLIENT_SECRET", CLIENT_SECRET).round().await;
}

#[tokio::test]
async fn tokens_that_were_stored_unsealed_still_work() {
    let scene = rotating();
    scene.round().await;
    let refresh = scene.fake.state().refresh_token.clone();
    scene.banto.sql(&[&format!("UPDATE oauth_tokens SET access_token = 'expired', refresh_token = '{refresh}'")]);
    assert_has(scene.banto.run(&["doctor"]).await.ok(), &["signed in as @banto"]);
    assert_eq!(scene.fake.count("token"), 2);
}

#[tokio::test]
async fn processes_refresh_a_token_once_between_them_and_a_lost_one_names_the_fix() {
    let scene = rotating();
    scene.banto.run(&["runs", "list"]).await.ok();
    for checked in futures_util::future::join_all([(); 3].map(|()| scene.banto.run(&["doctor"]))).await {
        assert_has(&checked.stdout, &["signed in as @banto"]);
    }
    assert_eq!(scene.fake.count("token"), 1);

    scene.fake.state().token = "expired".into();
    scene.fake.state().refresh_token = "made-up-second-grant".into();
    assert_has(scene.banto.run(&["social", "run", "x"]).await.failed(1), &["cannot be renewed", "X_REFRESH_TOKEN"]);
    scene.env("X_REFRESH_TOKEN", "made-up-second-grant").round().await;
}

#[tokio::test]
async fn oauth_1_signs_reads_and_writes() {
    let scene =
        SIGNING_KEYS.into_iter().fold(Scene::new(Network::X, sociable), |scene, (name, value)| scene.env(name, value));
    scene.fake.state().token = "no bearer token works".into();
    let id = scene.fake.mention("ann", "Hi");
    scene.round().await;
    assert_eq!(scene.fake.answered(), [id]);
    let scene = scene.env("X_API_SECRET", "made-up-but-wrong");
    assert_has(scene.banto.run(&["social", "run", "x"]).await.failed(1), &["401"]);
}
