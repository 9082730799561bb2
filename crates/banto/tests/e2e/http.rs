//! `banto serve` and its routes.

use banto_testkit::{Answer, FakeModel, Gate, assert_has, until};
use serde_json::json;

use crate::{banto_on, scripted};

#[tokio::test]
async fn a_message_is_stored_answered_and_listed() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    let daemon = banto.serve().await;
    assert_eq!(daemon.health().await, 200);
    let (status, first) = daemon.post("会話%2F1", json!({"text": "One", "id": "m1"})).await;
    assert_eq!(status, 202);
    assert_eq!(daemon.post("会話%2F1", json!({"text": "Changed", "id": "m1"})).await, (202, first.clone()));
    assert_eq!(daemon.ask("会話%2F1", "'); DROP TABLE runs; --\0").await, "re: '); DROP TABLE runs; --\u{fffd}");

    let again = daemon
        .call("POST", "/api/v1/conversations/会話%2F1/messages?wait=true", r#"{"text": "One", "id": "m1"}"#)
        .await;
    assert_eq!(again, (200, json!({"run": first["run"], "reply": "re: One"})));
    assert_eq!(daemon.messages("会話%2F1").await[..2], ["user: One", "assistant: re: One"]);
    let run = daemon.run(first["run"].as_str().unwrap()).await;
    assert_eq!((&run["status"], &run["conversation"], model.count()), (&json!("done"), &json!("会話/1"), 2));
    assert_ne!(daemon.post("other", json!({"text": "One", "id": "m1"})).await.1, first);
}

#[tokio::test]
async fn a_token_is_generated_once_and_kept_private() {
    use std::os::unix::fs::PermissionsExt;
    let model = FakeModel::echo();
    let banto = crate::storage::on_file(&model).without("BANTO_API_TOKEN");
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let daemon = banto.serve().await;
        let token = banto.read("api-token").trim().to_owned();
        // The log names each run's conversation.
        let path = format!("/api/v1/conversations/{token}/messages?wait=true");
        let request = daemon.request("POST", &path).bearer_auth(&token);
        let reply = request.json(&json!({"text": token})).send().await.unwrap().text().await.unwrap();
        assert_has(&reply, &["re: [hidden]"]);
        daemon.stop().await;
        tokens.push(token);
    }
    assert!(tokens[0] == tokens[1] && tokens[0].len() == 64 && !banto.logs().contains(&tokens[0]));
    assert_eq!(banto.logs().matches("conversation=[hidden]").count(), 2);
    for name in ["", "api-token", "banto.db"] {
        assert_eq!(banto.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[tokio::test]
async fn bad_requests_get_a_cause() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    let daemon = banto.serve().await;
    let (messages, text) = ("/api/v1/conversations/c/messages", |size| json!({"text": "x".repeat(size)}).to_string());
    let cases = [
        ("POST", messages, "{".into(), 400, "must be JSON"),
        ("POST", messages, r#"{"txt": "Hi"}"#.into(), 400, "missing field `text`"),
        ("POST", messages, r#"{"text": "Hi", "id": []}"#.into(), 400, "`id` must be"),
        ("POST", messages, text(0), 400, "empty"),
        ("POST", messages, text(256 * 1024 + 1), 413, "262144 bytes"),
        ("POST", messages, text(2 << 20), 413, "262144"),
        ("POST", messages, text(24 << 20), 413, "25165824 bytes"),
        ("POST", "/api/v1/schedules", text(2 << 20), 413, "2097152 bytes"),
        ("POST", "/api/v1/users", r#"{"name": "x"}"#.into(), 400, "unknown field `name`"),
        ("GET", "/api/v1/runs?status=late", String::new(), 400, "queued, running"),
        ("GET", "/api/v1/runs/%FF", String::new(), 400, "UTF-8"),
        ("GET", "/nowhere", String::new(), 404, "no such route"),
        ("POST", "/api/v1/conversations/c/messages?wait=soon", text(1), 400, "true or false"),
        ("POST", "/api/v1/conversations/a%0Ab/messages", text(1), 400, "control characters"),
        ("GET", "/api/v1/runs/nope", String::new(), 404, "no run"),
        ("PUT", messages, String::new(), 405, "method"),
    ];
    for (method, path, body, status, cause) in cases {
        let (got, body) = daemon.call(method, path, body).await;
        assert_eq!(got, status, "{body}");
        assert_has(body["error"].as_str().unwrap(), &[cause]);
    }
    assert!(daemon.messages("c").await.is_empty());
}

#[tokio::test]
async fn runs_go_in_order_within_a_conversation_and_side_by_side_across_them() {
    let gate = Gate::closed();
    let held = gate.clone();
    let model = FakeModel::start(move |seen| Answer::text(format!("re: {}", seen.said())).behind(&held));
    let banto = banto_on(&model).env("MAX_CONCURRENT_RUNS", "2");
    let daemon = banto.serve().await;
    let mut runs = Vec::new();
    for (conversation, text) in [("a", "1"), ("a", "2"), ("a", "3"), ("b", "1"), ("c", "1")] {
        runs.push(daemon.send(conversation, text).await);
    }
    model.until_called(2).await;
    for (run, status) in runs.iter().zip(["running", "queued", "queued", "running", "queued"]) {
        assert_eq!(daemon.run(run).await["status"], status);
    }
    gate.open();
    daemon.ended(&runs[2]).await;
    assert_eq!(
        daemon.messages("a").await.join("|"),
        "user: 1|assistant: re: 1|user: 2|assistant: re: 2|user: 3|assistant: re: 3"
    );
}

#[tokio::test]
async fn runs_can_be_cancelled_while_queued_or_running_from_any_process() {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed()), Answer::text("Third.")]);
    let banto = banto.env("MAX_CONCURRENT_RUNS", "1");
    let daemon = banto.serve().await;
    let (running, queued) = (daemon.send("c", "One").await, daemon.send("c", "Two").await);
    model.until_called(1).await;
    let cancel = async || daemon.call("POST", &format!("/api/v1/runs/{queued}/cancel"), "").await.0;
    assert_eq!(cancel().await, 202);
    assert_eq!(daemon.ended(&queued).await["status"], "cancelled");
    assert_eq!((cancel().await, &daemon.run(&running).await["status"]), (409, &json!("running")));
    banto.run(&["runs", "cancel", &running]).await.ok();
    assert_eq!(daemon.ask("c", "Three").await, "Third.");
    assert_eq!(daemon.messages("c").await[..4], ["user: One", "notice: Stopped.", "user: Two", "notice: Stopped."]);
}

#[tokio::test]
async fn ask_works_beside_the_daemon_with_its_own_settings_and_waits_its_turn() {
    let gate = Gate::closed();
    let (banto, daemons) = scripted([Answer::text("From the daemon.").behind(&gate)]);
    let daemon = banto.serve().await;
    daemon.send("c", "One").await;
    daemons.until_called(1).await;

    let own = FakeModel::echo();
    let banto = banto.on(&own, banto_testkit::Wire::Chat);
    assert_eq!(banto.run(&["ask", "Elsewhere"]).await.ok(), "re: Elsewhere");
    let asking: Vec<_> = (0..4).map(|n| banto.spawn(&["ask", "--conversation", "c", &n.to_string()])).collect();
    until("all have been accepted", async || daemon.messages("c").await.len() == 5).await;
    assert_eq!(own.count(), 1);
    gate.open();
    for (n, ask) in asking.into_iter().enumerate() {
        let output = ask.finish().await;
        assert_eq!((output.ok(), output.stderr.as_str()), (format!("re: {n}").as_str(), ""));
    }
    assert_eq!((own.last().turns.len(), daemons.count()), (9, 1));
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let model = FakeModel::echo();
    let port = model.origin.rsplit(':').next().unwrap();
    assert_has(banto_on(&model).run(&["serve", "--port", port]).await.failed(1), &[port, "PORT"]);
}

#[tokio::test]
async fn ask_leaves_the_messages_behind_its_own_to_the_daemon() {
    let gate = Gate::closed();
    let (banto, own) = scripted([Answer::text("From ask.").behind(&gate)]);
    let asking = banto.spawn(&["ask", "--conversation", "c", "One"]);
    own.until_called(1).await;
    let daemons = FakeModel::echo();
    let banto = banto.on(&daemons, banto_testkit::Wire::Chat);
    let daemon = banto.serve().await;
    let next = daemon.send("c", "Two").await;
    gate.open();
    assert_eq!(asking.finish().await.ok(), "From ask.");
    assert_eq!((&daemon.ended(&next).await["reply"], own.count()), (&json!("re: Two"), 1));
}

#[tokio::test]
async fn a_daemon_that_is_stopping_says_that_it_is_not_ready() {
    // On PostgreSQL, a run would be handed back at once.
    let model = FakeModel::script([Answer::text("Never").behind(&Gate::closed())]);
    let banto = crate::storage::on_file(&model);
    let daemon = banto.serve().await;
    daemon.send("c", "Hi").await;
    model.until_called(1).await;
    daemon.process.signal(rustix::process::Signal::TERM);
    let client = banto_testkit::http_client();
    let fresh = || client.get(format!("{}/healthz", daemon.origin)).header("connection", "close").send();
    until("it says so", async || fresh().await.unwrap().status() == 503).await;
}
