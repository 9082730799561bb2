//! Asking before a call. bubblewrap is not on these tests' path, so every command needs approval.
#![cfg(target_os = "linux")]

use banto_testkit::{Banto, FakeModel, assert_has, until};
use serde_json::json;

use crate::{banto_on, calling};

fn marking() -> (Banto, FakeModel) {
    let model = FakeModel::start(|seen| match (seen.results().is_empty(), seen.said().rsplit('\n').next().unwrap()) {
        (true, word) => {
            banto_testkit::Answer::default().and_call("exec", json!({"command": format!("echo {word} >> marks")}))
        }
        (false, _) => banto_testkit::Answer::text(seen.results()[0]),
    });
    (banto_on(&model), model)
}

fn marks(banto: &Banto) -> String {
    std::fs::read_to_string(banto.path("workspace/marks")).unwrap_or_default().replace('\n', " ")
}

#[tokio::test]
async fn a_question_survives_a_kill_and_one_answer_runs_the_call_once() {
    let (banto, model) = marking();
    let daemon = banto.serve().await;
    let (status, asked) = daemon.try_ask("c", "a").await;
    assert_eq!((status, &asked["status"]), (202, &json!("waiting")));
    assert_has(asked["approval"]["question"].as_str().unwrap(), &["| echo a >> marks", "No sandbox is available"]);
    daemon.process.kill().await;

    let daemon = banto.serve().await;
    let path = format!("/api/v1/approvals/{}", asked["approval"]["id"].as_str().unwrap());
    assert_eq!(daemon.call("GET", "/api/v1/approvals", "").await.1["open"][0], asked["approval"]);
    assert_eq!((daemon.call("POST", &path, "{}").await.0, marks(&banto)), (400, String::new()));
    assert_eq!(daemon.call("POST", &path, r#"{"answer": "once"}"#).await.0, 200);
    assert_eq!(daemon.call("POST", &path, r#"{"answer": "deny"}"#).await.0, 409);
    let run = asked["run"].as_str().unwrap();
    assert_eq!(daemon.ended(run).await["reply"], "[Exit status 0]");
    assert_eq!((marks(&banto).as_str(), model.count()), ("a ", 2));
    assert_has(banto.run(&["runs", "show", run]).await.ok(), &["exec was approved by api"]);
    assert_has(&banto.logs(), &["gate: exec is waiting", "gate: exec was approved"]);
    assert_eq!(daemon.try_ask("c", "a").await.0, 202, "once covers one call");
}

#[tokio::test]
async fn the_next_message_answers_or_supersedes_and_a_repeated_answer_does_not_count_twice() {
    let (banto, model) = marking();
    let daemon = banto.serve().await;
    daemon.try_ask("c", "a").await;
    assert_has(&daemon.ask("c", "No.").await, &["denied"]);
    let superseded = daemon.try_ask("c", "b").await.1;
    let asked = daemon.try_ask("c", "c").await.1;
    assert_eq!(daemon.run(superseded["run"].as_str().unwrap()).await["status"], "cancelled");
    assert_has(&model.last().raw, &["before this call had done anything"]);

    let yes = json!({"text": "はい", "id": "m1"});
    assert_eq!(daemon.post("c", yes.clone()).await.1["run"], asked["run"]);
    daemon.try_ask("c", "d").await;
    assert_eq!(daemon.post("c", yes).await.1["run"], asked["run"]);
    assert_eq!(
        (banto.json(&["approvals", "list"]).await["open"].as_array().unwrap().len(), marks(&banto).as_str()),
        (1, "c ")
    );
}

#[tokio::test]
async fn rules_last_for_the_conversation_or_until_they_are_revoked() {
    let (banto, _model) = marking();
    let daemon = banto.serve().await;
    let asks = async |conversation, word| daemon.try_ask(conversation, word).await.0 == 202;
    assert!(asks("c", "a").await);
    daemon.ask("c", "conversation").await;
    assert!(!asks("c", "b").await && asks("other", "b").await);
    daemon.ask("other", "always").await;
    daemon.ask("c", "/new").await;
    assert!(!asks("c", "b").await && asks("c", "a").await);

    let rules = banto.json(&["approvals", "list"]).await["rules"].clone();
    assert_eq!(
        (rules.as_array().unwrap().len(), &rules[0]["rule"]),
        (1, &json!(format!("outside a sandbox, in {}: echo b >> marks", banto.path("workspace").display())))
    );
    banto.run(&["approvals", "revoke", rules[0]["id"].as_str().unwrap()]).await.ok();
    assert!(asks("c", "b").await);
    assert_eq!(marks(&banto), "a b b b ");
}

#[tokio::test]
async fn a_question_expires_and_a_background_run_is_not_asked() {
    let (banto, _model) = marking();
    let banto = banto.env("APPROVAL_TIMEOUT", "0.3");
    let daemon = banto.serve().await;
    let expired = daemon.ended(&daemon.send("c", "a").await).await;
    assert_has(expired["reply"].as_str().unwrap(), &["nobody answered"]);
    assert_eq!(expired["notices"], json!(["Nobody answered in time, so exec was not run."]));
    let run = daemon.post("c", json!({"text": "b", "background": true})).await.1;
    assert_has(daemon.ended(run["run"].as_str().unwrap()).await["reply"].as_str().unwrap(), &["background run"]);
    assert_eq!(marks(&banto), "");
}

#[tokio::test]
async fn every_terminal_command_can_answer() {
    let (banto, _model) = marking();
    assert_has(banto.ask("a").await.failed(1), &["echo a", "banto ask --conversation c yes"]);
    assert_eq!(banto.ask("yes").await.ok(), "[Exit status 0]");

    banto.ask("b").await.failed(1);
    let open = banto.json(&["approvals", "list"]).await["open"][0]["id"].clone();
    banto.run(&["approvals", "answer", open.as_str().unwrap(), "yes"]).await.ok();
    assert_eq!(banto.run(&["chat", "--conversation", "c"]).await.ok(), "[Exit status 0]");

    let mut pty = banto.on_terminal(&["ask", "c"]);
    pty.expect("Answer yes").await;
    pty.press("y\r");
    pty.process.finish().await.ok();

    let mut pty = banto.on_terminal(&[]);
    pty.enter("d\r").await;
    pty.expect("Answer yes").await;
    pty.process.kill().await;
    let mut pty = banto.on_terminal(&[]);
    pty.expect("echo d").await;
    pty.enter("yes\r").await;
    pty.expect("Exit status 0").await;
    assert_eq!(marks(&banto), "a b c d ");
}

#[tokio::test]
async fn an_operator_can_waive_approvals_or_the_sandbox() {
    for (name, value) in [("SKIP_PERMISSIONS", "true"), ("SANDBOX", "none")] {
        let banto = marking().0;
        let model = calling(vec![("exec", json!({"command": "echo ran >> marks"}))]);
        let banto = banto.on(&model, banto_testkit::Wire::Chat).env(name, value);
        banto.ask("Go").await.ok();
        assert_eq!(marks(&banto), "ran ");

        banto.write("cat.png", crate::PNG);
        let marked = banto.run(&["ask", "--image", ".banto/cat.png", "Go"]).await;
        assert_eq!(marked.stderr.contains("holds outside text"), name == "SANDBOX");
    }
}

#[tokio::test]
async fn a_named_sandbox_that_is_missing_runs_nothing() {
    let (banto, _model) = marking();
    let banto = banto.env("SANDBOX", "bubblewrap");
    assert_has(banto.ask("a").await.ok(), &["bwrap cannot be started"]);
    assert_has(&banto.run(&["doctor"]).await.stdout, &["FAIL  sandbox"]);
    assert_eq!(marks(&banto), "");
}

#[tokio::test]
async fn a_command_that_a_crash_cut_off_is_not_run_again() {
    let model = calling(vec![("exec", json!({"command": "echo ran >> marks; kill -9 $PPID"}))]);
    let banto = banto_on(&model).env("SANDBOX", "none");
    assert_eq!(banto.ask("Go").await.code, None);
    let _daemon = banto.serve().await;
    until("the model has the result", async || model.count() == 2).await;
    assert_has(model.last().results()[0], &["outcome is unknown"]);
    assert_eq!(marks(&banto), "ran ");
}

#[tokio::test]
async fn a_chat_shows_what_comes_of_an_answer_given_elsewhere() {
    let (banto, _model) = marking();
    let mut pty = banto.on_terminal(&[]);
    pty.enter("a\r").await;
    pty.expect("Answer yes").await;
    let open = banto.json(&["approvals", "list"]).await["open"][0]["id"].clone();
    banto.run(&["approvals", "answer", open.as_str().unwrap(), "yes"]).await.ok();
    pty.expect("Exit status 0").await;
}

#[tokio::test]
async fn with_no_sandbox_a_workspace_that_holds_the_home_runs_nothing() {
    let (banto, _model) = marking();
    assert_has(
        banto.env("SANDBOX", "none").env("WORKSPACE_PATH", "~").ask("a").await.ok(),
        &["Refused", "WORKSPACE_PATH"],
    );
}

#[tokio::test]
async fn a_secret_that_a_model_comes_up_with_is_stored_nowhere() {
    let secret = r#"made"up-password-1"#;
    let answer = banto_testkit::Answer::default()
        .thinking(secret)
        .and_call("exec", json!({"command": format!("echo {secret}")}));
    let (banto, _model) = crate::scripted([answer]);
    let banto = banto.env("SHOP_PASSWORD", secret);
    assert_has(banto.ask("Go").await.failed(1), &["echo [hidden]"]);
    let stored = ["steps", "approvals", "outbox"].map(|table| banto.sql(&[&format!("SELECT * FROM {table}")]).concat());
    assert!(stored[1].contains("[hidden]") && !stored.concat().contains("up-password"), "{stored:?}");
}

#[tokio::test]
async fn a_question_of_a_run_with_flags_is_answered_only_with_them() {
    let (banto, _model) = marking();
    banto.run(&["--model", "openai/chat/other", "ask", "-c", "c", "Go"]).await.failed(1);
    let id = banto.json(&["approvals", "list"]).await["open"][0]["id"].clone();
    let refused = banto.run(&["approvals", "answer", id.as_str().unwrap(), "yes"]).await;
    assert_has(refused.failed(2), &["`banto ask --model openai/chat/other --conversation c yes`"]);
    banto.run(&["ask", "--model", "openai/chat/other", "--conversation", "c", "yes"]).await.ok();
}

#[tokio::test]
async fn no_command_outlasts_the_operator_s_limit() {
    let banto = crate::banto().env("PATH", "/usr/bin:/bin").env("SANDBOX", "none").env("SKIP_PERMISSIONS", "true");
    let sleep = ("exec", json!({"command": "sleep 600", "timeout": 900}));
    assert_has(&crate::results(&mut banto.env("EXEC_TIMEOUT", "0.2"), vec![sleep]).await[0], &["deadline of 0.2 s"]);
}
