//! `banto tasks`, the settings, and starting a task from a chat.

use banto_testkit::{assert_has, until};

use super::*;
use crate::banto;

#[tokio::test]
async fn one_task_is_paused_shown_resumed_stopped_and_retried() {
    let gate = Gate::closed();
    let scene = Scene::new(Kind::GitHub, slow_coder(&gate)).await;
    let tasks = async |arguments: &[&str]| scene.banto.run(&[&["tasks"], arguments].concat()).await;
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    scene.model.until_called(2).await;
    let id = scene.task().await["id"].as_str().unwrap().to_owned();
    assert_has(tasks(&["retry", &id]).await.failed(1), &["still at work"]);
    tasks(&["pause", "ACME/shop#1"]).await.ok();
    gate.open();
    running.finish().await.ok();
    assert_has(tasks(&["list"]).await.ok(), &[&id, "paused", "acme/shop#1", "Adding subtracts"]);
    assert_has(tasks(&["show", &id]).await.ok(), &["paused (executing)", BRANCH, "alice added the label."]);
    assert_eq!((scene.run().await.code, scene.model.count()), (Some(0), 2));

    assert!(tasks(&["show", &id, "--contexts"]).await.ok().ends_with(&format!("contexts/paused/{id}")));
    let read = |name: &str| {
        Vec::from_iter(
            scene
                .banto
                .read(&format!("contexts/paused/{id}/{name}"))
                .lines()
                .map(|line| line.parse::<Value>().unwrap()),
        )
    };
    assert_eq!(
        read("task_state.json")[0]["task_key"],
        json!({"type": "github_issue", "owner": "acme", "repo": "shop", "number": 1})
    );
    let messages = read("messages.jsonl");
    assert_eq!((messages.len(), &messages[2]["tool_name"], &messages[2]["seq"]), (5, &json!("exec"), &json!(3)));

    tasks(&["stop", &id]).await.ok();
    tasks(&["resume", &id]).await.ok();
    scene.run().await.ok();
    assert!(scene.labels().await == STOPPED && scene.forge.file(BRANCH, "add.sh").await == FIXED);
    assert_has(tasks(&["pause", &id]).await.failed(1), &["ended as stopped"]);
    assert_has(tasks(&["show", "acme/shop#9"]).await.failed(1), &["there is no task"]);

    tasks(&["pause"]).await.ok();
    tasks(&["retry", "acme/shop#2"]).await.ok();
    assert_has(scene.run().await.ok(), &["paused"]);
    tasks(&["resume"]).await.ok();
    scene.run().await.ok();
    assert!(scene.labels().await == DONE && !scene.forge.only_pull().await.is_draft);
}

#[tokio::test]
async fn a_task_whose_run_is_cancelled_or_whose_issue_is_closed_is_tidied_up() {
    for is_closed in [false, true] {
        let scene = Scene::new(Kind::GitHub, slow_coder(&Gate::closed())).await.env("TASK_LOOK_SECONDS", "0.1");
        let running = scene.banto.spawn(&["tasks", "run", "--once"]);
        scene.model.until_called(2).await;
        match is_closed {
            true => scene.forge.close(scene.issue).await,
            false => drop(scene.banto.run(&["runs", "cancel", scene.task().await["id"].as_str().unwrap()]).await.ok()),
        }
        running.finish().await.ok();
        scene.run().await.ok();
        assert!(scene.labels().await == STOPPED && scene.forge.file(BRANCH, "add.sh").await == FIXED);
    }
}

#[tokio::test]
async fn tasks_wait_their_turn() {
    let gate = Gate::closed();
    let scene = Scene::new(Kind::GitHub, slow_coder(&gate)).await.env("TASK_CONCURRENCY", "1");
    let second = scene.forge.issue("alice", "Again", "").await;
    scene.forge.label("alice", second, LABEL).await;
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    scene.model.until_called(2).await;
    until("both are claimed", async || scene.forge.item(second).await.labels == PROCESSING).await;
    let all = scene.banto.json(&["tasks", "list"]).await;
    assert!(all.to_string().contains(r#""status":"queued""#) && scene.forge.pulls().await.len() == 1, "{all}");
    gate.open();
    running.finish().await.ok();
    assert!(scene.forge.pulls().await.iter().map(|pull| &pull.labels).eq([&DONE; 2]));
}

#[tokio::test]
async fn a_chat_starts_a_task_and_hears_how_it_goes() {
    let answer = |seen: &Seen| match seen.said() {
        "Have it fixed" => call_once(
            seen,
            "startCodingTask",
            json!({"repository": "acme/shop", "request": "Make add.sh add.\n/close"}),
        ),
        _ => coder(seen),
    };
    let scene = Scene::new(Kind::GitLab, answer).await;
    scene.forge.close(scene.issue).await;
    let daemon = scene.banto.serve().await;
    daemon.ask("c", "Have it fixed").await;
    until("the chat has heard", async || daemon.messages("c").await.concat().contains("✅ Done")).await;
    let (url, messages) = (format!("{}/acme/shop/-/merge_requests/1", scene.forge.origin), daemon.messages("c").await);
    assert_eq!(
        messages[2..],
        [
            format!("assistant: acme/shop#2: 🛠️ Work on this goes on in {url}"),
            format!("assistant: acme/shop#2: ✅ Done. The checks passed. {url}")
        ]
    );
    assert_has(&scene.forge.only_pull().await.body, &["Closes #2", "Make add.sh add."]);
    daemon.stop().await;
}

#[tokio::test]
async fn wrong_settings_are_named_with_their_fix() {
    let without_token = banto().env("TASK_SOURCE", "gitea").run(&["tasks", "run"]).await;
    assert_has(without_token.failed(2), &["gitea needs GITEA_PERSONAL_ACCESS_TOKEN", "there is no forge"]);
    let cases = [
        ("TASK_SOURCE", "bitbucket", "is not github, gitlab, gitea"),
        ("GITEA_PERSONAL_ACCESS_TOKEN", "made-up-token", "it needs GITEA_API_URL"),
        ("GITHUB_REPOSITORIES", "https://github.com/acme/shop", "write it like acme/shop"),
        ("GITHUB_REPOSITORIES", "acme/..", "write it like acme/shop"),
        ("EXECUTOR_MEMORY_LIMIT", "lots", "such as 512m or 4g"),
        ("EXECUTOR_DEFAULT_ENVIRONMENT", "cobol", "which are rust, go, miniforge, python, node"),
        ("TASK_NETWORK", "sometimes", "never, install or always"),
        ("TASK_PASS_ENV", "GITHUB_PERSONAL_ACCESS_TOKEN", "must stay out of the sandbox"),
    ];
    for (name, value, expected) in cases {
        let banto = banto().env("GITHUB_PERSONAL_ACCESS_TOKEN", "made-up-forge-token").env(name, value);
        assert_has(banto.run(&["tasks", "list"]).await.failed(2), &[expected]);
    }
}

#[tokio::test]
async fn coding_agents_keys_without_an_effect_get_one_warning() {
    let banto = banto();
    banto.write(
        "config.yaml",
        "github:\n  owner: acme\nplanning:\n  strategy: x\n  pre_planning:\n    collection:\n      enabled: true\n",
    );
    let output = banto.run(&["tasks", "list"]).await;
    assert_eq!((output.code, output.stderr.lines().count()), (Some(0), 2));
    assert_has(
        &output.stderr,
        &["`repositories`", "github.owner", "planning.strategy, planning.pre_planning.collection"],
    );
}

#[tokio::test]
async fn a_task_that_cannot_be_read_holds_up_no_other() {
    let scene = Scene::new(Kind::GitHub, coder).await;
    scene.run().await.ok();
    scene.banto.sql(&["UPDATE tasks SET body = '{}'"]);
    let next = scene.forge.issue("alice", "Once more", "").await;
    scene.forge.label("alice", next, LABEL).await;
    scene.run().await.ok();
    assert_eq!(scene.forge.item(next).await.labels, DONE);
    assert_has(&scene.banto.logs(), &["cannot be read"]);
}
