//! A task's payer: their own settings, and what the console shows them.

use banto_testkit::{assert_has, until};

use super::*;

#[tokio::test]
async fn a_task_uses_its_starter_s_model_and_shows_only_to_them_and_admins() {
    let (scene, own) =
        (Scene::new(Kind::GitHub, |_| Answer::error(401, "not the payer's")).await.planning(), FakeModel::start(coder));
    scene.banto.write("config.yaml", "password_auth:\n  bcrypt_rounds: 4\n");
    scene.banto.run(&["tasks", "pause"]).await.ok();
    let scene = scene.env("WEB_FETCH_ALLOW", &own.origin.replace("http://", ""));
    let daemon = scene.banto.serve().await;
    let (alice, bob) =
        (daemon.user("ali", json!({"accounts": ["github:Alice"]})).await, daemon.user("bob", json!({})).await);
    let ann = daemon.user("ann", json!({"admin": true})).await;
    let settings = json!({"provider": "openai/chat", "model": "mine", "base_url": format!("{}/v1", own.origin), "api_key": "sk-her-own-key", "prompt": "Use tabs."});
    alice.ok("PUT", "me/settings", settings).await;
    scene.banto.run(&["tasks", "resume"]).await.ok();
    ann.ok("POST", "schedules/forge-poll/run", Value::Null).await;
    until("the task has ended", async || alice.get("tasks").await["tasks"][0]["ended_at"].is_string()).await;
    assert!(
        own.seen()
            .iter()
            .all(|seen| seen.system.ends_with("Use tabs.") && seen.headers["authorization"] == "Bearer sk-her-own-key")
    );

    let task = alice.get("tasks").await["tasks"][0].clone();
    let path = format!("tasks/{}", task["id"].as_str().unwrap());
    assert_eq!((&task["status"], scene.model.count()), (&json!("done"), 0));
    assert_has(
        &alice.page(&format!("/{path}")).await.1,
        &["Fix the sign", "Add a test", task["pull_request"].as_str().unwrap()],
    );
    assert_eq!((bob.get("tasks").await, bob.call("GET", &path, Value::Null).await.0), (json!({"tasks": []}), 404));
    assert_eq!(alice.get("usage").await["people"][0]["name"], "console:ali");
    assert_has(&ann.get("overview").await["surfaces"].to_string(), &[r#""forges","health":"up""#]);

    alice.refused("POST", &format!("{path}/stop"), Value::Null, 409).await;
    alice.ok("PUT", "me/settings", json!({"remove_api_key": true, "daily_tokens": 1})).await;
    let again =
        format!("tasks/{}", ann.ok("POST", &format!("{path}/retry"), Value::Null).await["run"].as_str().unwrap());
    until("the retry has ended", async || alice.get(&again).await["ended_at"].is_string()).await;
    assert_has(alice.get(&again).await["error"].as_str().unwrap(), &["Your budget of 1 tokens"]);
}
