//! Each user's own model, key, prompt and budget.

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{KEY, Site, Visitor};

use super::*;

const OWN_KEY: &str = "sk-bobs-own-0123456789";

fn on(model: &FakeModel) -> Value {
    json!({"provider": "openai/chat", "model": "mine", "base_url": format!("{}/v1", model.origin), "api_key": OWN_KEY})
}

fn opened_to(banto: Banto, model: &FakeModel) -> Banto {
    banto.env("WEB_FETCH_ALLOW", &model.origin.replace("http://", ""))
}

fn key_sent(model: &FakeModel) -> String {
    model.last().headers.get("authorization").map_or("", |key| key.to_str().unwrap()).replace("Bearer ", "")
}

fn with(mut settings: Value, field: &str, value: Value) -> Value {
    settings[field] = value;
    settings
}

#[tokio::test]
async fn a_user_s_chats_go_to_their_own_model_with_their_key_and_prompt_and_nobody_else_s_do() {
    let own = FakeModel::start(|seen| {
        if seen.said() == "fail" {
            Answer::error(401, &format!("bad key {OWN_KEY}"))
        } else {
            Answer::text("From mine.")
        }
    });
    let (usual, chat) = (FakeModel::echo(), FakeChat::start(Kind::Slack));
    let banto = opened_to(team(&usual), &own).in_chat(&chat).env("LOG_LEVEL", "debug");
    let daemon = banto.serve().await.ready().await;
    let (ann, bob) = (daemon.user("ann", json!({"admin": true})).await, daemon.user("bob", json!({})).await);
    bob.ok("PUT", "me/settings", with(on(&own), "prompt", json!("Call me Captain."))).await;
    assert_eq!(
        (&bob.ask("c", "Hi").await["reply"], &own.last().body["model"], key_sent(&own)),
        (&json!("From mine."), &json!("mine"), OWN_KEY.into())
    );
    assert!(own.last().system.ends_with("Call me Captain."));
    ann.ask("c", "Hi").await;
    assert!(key_sent(&usual) == KEY && !usual.last().raw.contains("Captain"));

    chat.say(Who::Bob, &chat.general(), "@banto Before");
    chat.reply(&chat.general(), "Before").await;
    let account = ann.get("runs?limit=1").await["runs"][0]["person"].clone();
    ann.ok("PATCH", "users/bob", json!({"accounts": [account]})).await;
    assert_has(
        &ann.refused("PATCH", "users/ann", json!({"accounts": [account], "display_name": "Lost"}), 400).await,
        &["another user"],
    );
    assert_has(
        &ann.refused("PATCH", "users/ann", json!({"accounts": ["console:bob"]}), 400).await,
        &["not an account"],
    );
    chat.say(Who::Bob, &chat.general(), "@banto After");
    chat.reply(&chat.general(), "From mine.").await;
    assert_eq!(
        (bob.get("runs").await["runs"].as_array().unwrap().len(), &bob.get("me").await["admin"]),
        (3, &json!(false))
    );

    let calls = usual.count();
    assert_has(text(&bob.ask("c", "fail").await, "error"), &["bad key [hidden]", "your own choice"]);
    assert_eq!(usual.count(), calls);
    let shown = [
        bob.get("me").await.to_string(),
        ann.get("users").await.to_string(),
        bob.page("/settings").await.1,
        ann.page("/users/bob").await.1,
    ]
    .concat();
    daemon.stop().await;
    let stored = banto.stored_text();
    assert_eq!([shown, stored, banto.logs()].map(|text| text.contains(OWN_KEY)), [false; 3]);
}

#[tokio::test]
async fn an_address_passes_the_guard_and_gets_no_key_but_the_one_entered_for_it() {
    let (usual, own, closed) = (FakeModel::echo(), FakeModel::echo(), FakeModel::echo());
    let banto = opened_to(team(&usual), &own);
    banto.write("config.yaml", format!("{QUICK_HASHES}prices:\n  bigger: {{input: 5, output: 20}}\n"));
    let daemon = banto.serve().await;
    let (ann, bob) = (daemon.user("ann", json!({"admin": true})).await, daemon.user("bob", json!({})).await);
    bob.ok("PUT", "me/settings", json!({"model": "bigger"})).await;
    bob.ask("c", "Hi").await;
    assert_eq!((&usual.last().body["model"], key_sent(&usual)), (&json!("bigger"), KEY.into()));
    bob.ok("PUT", "me/settings", with(on(&own), "api_key", NULL)).await;
    bob.ask("c", "Hi").await;
    assert_eq!(key_sent(&own), "");

    bob.ok("PUT", "me/settings", on(&own)).await;
    let wrong = [
        (on(&closed), "not a public address"),
        (json!({"model": "dearest", "remove_api_key": true}), "a key of your own"),
        (with(on(&closed), "base_url", json!(closed.origin.replace("127.0.0.1", "localhost"))), "not a public address"),
        (with(on(&usual), "api_key", NULL), "Enter it again"),
        (with(on(&own), "provider", json!("local")), "The providers are"),
        (with(on(&own), "model", json!(" ")), "Name the model"),
        (with(on(&own), "api_key", json!("two\nlines")), "line break"),
        (with(on(&own), "daily_cost_usd", json!(-1)), "negative"),
        (json!({"provider": "anthropic", "model": "m", "remove_api_key": true}), "needs an API key"),
    ];
    for (settings, cause) in wrong {
        assert_has(&bob.refused("PUT", "me/settings", settings, 400).await, &[cause]);
    }
    bob.ok("PUT", "me/settings", with(with(on(&own), "api_key", json!("")), "model", json!("other"))).await;
    bob.ask("c", "Hi").await;
    assert_eq!((key_sent(&own).as_str(), closed.count()), (OWN_KEY, 0));

    ann.ok("PUT", "me/settings", on(&closed)).await;
    ann.ask("c", "Hi").await;
    daemon.call("PATCH", "/api/v1/users/ann", r#"{"admin": false}"#).await;
    assert_has(text(&ann.ask("c", "Hi").await, "error"), &["not a public address"]);
    assert_eq!(closed.count(), 1);
}

#[tokio::test]
async fn a_member_s_server_steers_no_admin_s_run_and_cannot_use_up_the_day() {
    let (usual, own) =
        (FakeModel::echo(), FakeModel::script([Answer::text("Dear.").usage(900_000_000, 900_000_000, 0)]));
    let banto = opened_to(team(&usual), &own);
    let daemon = banto.serve().await;
    let bob = daemon.user("bob", json!({"accounts": ["terminal"]})).await;
    bob.ok("PUT", "me/settings", on(&own)).await;
    assert_eq!((&bob.ask("c", "Hi").await["reply"], banto.ask("Hi").await.ok()), (&json!("Dear."), "re: Hi"));
    assert!(bob.get("overview").await["spending"]["tokens"].as_i64() < Some(10_000));
    daemon.call("PATCH", "/api/v1/users/bob", r#"{"admin": true}"#).await;
    assert_eq!(banto.ask("Hi").await.ok(), "Dear.");
}

#[tokio::test]
async fn the_lower_of_two_budgets_stops_only_its_user() {
    let model = obliging();
    let banto = team(&model);
    let daemon = banto.serve().await;
    let (bob, cat) = (daemon.user("bob", json!({"daily_tokens": 2500})).await, daemon.user("cat", json!({})).await);
    bob.ok("PUT", "me/settings", json!({"daily_tokens": 1_000_000})).await;
    let stopped_at = async |who: &Visitor<'_>| {
        for _ in 0..5 {
            if let Some(why) = who.ask("c", "Hi").await["error"].as_str() {
                return why.to_owned();
            }
        }
        String::new()
    };
    assert_has(&stopped_at(&bob).await, &["Your budget of 2500 tokens"]);
    assert_eq!(stopped_at(&cat).await, "");
    assert_eq!(bob.get("overview").await["spending"]["token_budget"], 2500);
    cat.ok("PUT", "me/settings", json!({"daily_tokens": 100})).await;
    daemon.call("PATCH", "/api/v1/users/bob", r#"{"daily_tokens": null}"#).await;
    assert_eq!((stopped_at(&bob).await.is_empty(), stopped_at(&cat).await.is_empty()), (true, false));
}

#[tokio::test]
async fn keys_outlive_each_rotation_and_one_that_cannot_be_opened_fails_visibly() {
    use std::os::unix::fs::PermissionsExt;
    let (usual, own) = (FakeModel::echo(), FakeModel::echo());
    let banto = opened_to(crate::storage::on_file(&usual), &own);
    banto.write("config.yaml", QUICK_HASHES);
    let daemon = banto.serve().await;
    let bob = daemon.user("bob", json!({})).await;
    bob.ok("PUT", "me/settings", on(&own)).await;
    let first = banto.read("encryption-key");
    assert_has(banto.run(&["users", "rotate-key"]).await.ok(), &["anew: 1"]);
    assert!(first.len() == 65 && banto.read("encryption-key").len() == 65 && banto.read("encryption-key") != first);
    assert_eq!(
        (
            &bob.ask("c", "Hi").await["reply"],
            banto.path("encryption-key").metadata().unwrap().permissions().mode() & 0o077
        ),
        (&json!("re: Hi"), 0)
    );
    daemon.stop().await;

    let error = async |banto: &Banto| {
        let daemon = banto.serve().await;
        let error = daemon.sign_in("bob", PASSWORD).await.ask("c", "Hi").await["error"].to_string();
        daemon.stop().await;
        error
    };
    let banto = banto.env("ENCRYPTION_KEY", "the first made-up key");
    banto.run(&["users", "rotate-key"]).await.ok();
    std::fs::remove_file(banto.path("encryption-key")).unwrap();
    assert_eq!(error(&banto).await, "null");

    let banto = banto.env("ENCRYPTION_KEY", "the second made-up key");
    assert_has(&error(&banto).await, &["cannot be decrypted", "OLD_ENCRYPTION_KEY"]);
    assert_has(banto.run(&["users", "rotate-key"]).await.failed(2), &["bob", "cannot be decrypted"]);
    assert_eq!(usual.count(), 0);
    assert_has(&banto.run(&["doctor"]).await.stdout, &["FAIL  keys"]);
    let banto = banto.env("OLD_ENCRYPTION_KEY", "the first made-up key");
    banto.run(&["users", "rotate-key"]).await.ok();
    let banto = banto.without("OLD_ENCRYPTION_KEY");
    assert_eq!((error(&banto).await, key_sent(&own)), ("null".into(), OWN_KEY.into()));
    assert_has(banto.env("ENCRYPTION_KEY", "short").run(&["config"]).await.failed(2), &["16 characters"]);
}

#[tokio::test]
async fn an_outside_service_gives_settings_to_those_who_have_none_here() {
    let (usual, own) = (FakeModel::echo(), FakeModel::echo());
    let llm = json!({"provider": "openai", "openai": {"base_url": format!("{}/v1", own.origin), "api_key": OWN_KEY, "model": "theirs"}});
    let config =
        json!({"status": "success", "data": {"llm": llm, "system_prompt": "Be terse.", "max_llm_process_num": 1000}});
    let service = Site::start(move |path| match path {
        "/config/console/bob%20b" => (200, "application/json".into(), config.to_string().into()),
        _ => (500, "text/plain".into(), Vec::new()),
    })
    .await;
    let banto = team(&usual).env("USE_USER_CONFIG_API", "true").env("USER_CONFIG_API_URL", &service.url("/"));
    assert_has(banto.run(&["config"]).await.failed(2), &["USER_CONFIG_API_KEY"]);
    let banto = banto.env("USER_CONFIG_API_KEY", "made-up-service-key");
    let daemon = banto.serve().await;
    let (bob, cat) = (daemon.user("bob b", json!({})).await, daemon.user("cat", json!({})).await);
    bob.ask("c", "Hi").await;
    assert_eq!(
        (&own.last().body["model"], key_sent(&own), own.last().system.ends_with("Be terse.")),
        (&json!("theirs"), OWN_KEY.into(), true)
    );
    bob.ok("PUT", "me/settings", json!({"model": "fake"})).await;
    bob.ask("c", "Hi").await;
    assert_eq!((&usual.last().body["model"], service.requests().len()), (&json!("fake"), 1));
    assert_has(&service.requests()[0], &["Bearer made-up-service-key"]);

    let run = daemon.run(text(&cat.ask("c", "Hi").await, "run")).await;
    assert_has(&run.to_string(), &["re: Hi", "could not be read from USER_CONFIG_API_URL"]);
}
