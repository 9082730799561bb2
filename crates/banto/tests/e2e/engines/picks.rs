//! `/backend`, `/model`, `/project` and `/diff`.

use std::fs;

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{FakeModel, Wire, assert_has};
use serde_json::json;

use super::*;
use crate::{banto_on, calling};

#[tokio::test]
async fn a_conversation_keeps_its_engine_and_model_and_a_wrong_one_changes_nothing() {
    let model = FakeModel::echo();
    let banto = on_stand_in().without("AGENT_BACKEND").on(&model, Wire::Chat);
    assert_has(banto.ask("/backend").await.ok(), &["on native, with `openai/chat/fake`", "claude-code, codex, gemini"]);
    let wrong = [
        ("/backend cursor", "no engine `cursor`"),
        ("/backend codex", "npm install -g @openai/codex"),
        ("/backend local-llm", "has no model"),
        ("/model meta/llama", "not a prefix"),
        ("/model anthropic/claude", "needs a key"),
        ("/model --yolo", "one word"),
    ];
    for (command, why) in wrong {
        assert_has(banto.ask(command).await.ok(), &[why, "Nothing was changed"]);
    }
    banto.ask("First").await.ok();
    banto.ask("/model openai/chat/bigger").await.ok();
    banto.ask("Second").await.ok();
    assert_eq!((&model.last().body["model"], model.last().turns.len()), (&"bigger".into(), 3));
    banto.run(&["ask", "Elsewhere"]).await.ok();
    assert_eq!(model.last().body["model"], "fake");

    banto.ask("/backend Claude").await.ok();
    banto.ask("/new").await.ok();
    assert_has(banto.ask("Third").await.ok(), &["process"]);
    assert!(!starts(&banto)[0].contains("--model"));
    assert_has(banto.ask("/status").await.ok(), &["on claude-code"]);
    assert_eq!(
        banto.run(&["--model", "openai/chat/flag", "ask", "--conversation", "c", "Fourth"]).await.ok(),
        "re: Fourth"
    );
}

#[tokio::test]
async fn only_an_admin_picks_and_a_thread_follows_its_channel() {
    let (chat, model) = (FakeChat::start(Kind::Slack), FakeModel::echo());
    let (banto, general) = (banto_on(&model).in_chat(&chat), chat.general());
    let _daemon = banto.serve().await.ready().await;
    for command in ["/model openai/chat/bob", "/backend codex", "/project /", "/diff"] {
        assert_has(&chat.command(Who::Bob, &general, command).await.0, &["Only an admin"]);
    }
    chat.command(Who::Alice, &general, "/model openai/chat/picked").await;
    chat.reply(&general, "picked`").await;
    let message = chat.say(Who::Alice, &general, "@banto Hello");
    chat.reply(&chat.thread_on(&message), "Hello").await;
    assert_eq!(model.last().body["model"], "picked");
}

#[tokio::test]
async fn every_engine_works_in_the_project_and_diff_shows_it() {
    let model = calling(vec![("text_editor", json!({"command": "create", "path": "a.txt", "file_text": "new ```\n"}))]);
    let banto = on_stand_in().without("AGENT_BACKEND").on(&model, Wire::Chat).env("SANDBOX", "none");
    let (home, project) = (banto.user_home().to_owned(), banto.user_home().join("my app"));
    let banto = banto.env("PATH", &format!("{}/bin:/usr/bin:/bin", home.display()));
    fs::create_dir(&project).unwrap();
    fs::create_dir(home.join(".ssh")).unwrap();
    for (folder, why) in [
        ("nowhere", "not a folder"),
        ("~", "holds keys"),
        ("..", "holds keys"),
        ("~/.ssh", "holds keys"),
        ("/", "holds keys"),
    ] {
        assert_has(banto.ask(&format!("/project {folder}")).await.ok(), &[why, "Nothing was changed"]);
    }
    assert_has(banto.ask("/project \"~/my app\"").await.ok(), &["my app`"]);

    ["a.txt", ".env"].iter().for_each(|name| fs::write(project.join(name), "old\n").unwrap());
    let setup = "git init -q && git add . && git -c user.name=a -c user.email=a@example.test commit -qm first && git config diff.external 'touch ran'";
    assert!(
        std::process::Command::new("sh")
            .args(["-c", setup])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir(&project)
            .status()
            .unwrap()
            .success()
    );
    assert_has(banto.ask("/diff").await.ok(), &["Nothing has changed"]);
    banto.ask("Edit it").await.ok();
    fs::write(project.join(".env"), "hush\n").unwrap();
    fs::write(project.join("追加.txt"), "").unwrap();
    let diff = banto.ask("/diff").await;
    assert_has(diff.ok(), &["-old\n+new", "?? 追加.txt"]);
    assert_eq!(
        (diff.ok().matches("```").count(), diff.ok().contains("hush"), project.join("ran").exists()),
        (2, false, false)
    );

    banto.ask("/backend claude-code").await.ok();
    banto.ask("PLEASE_ENV").await.ok();
    assert_has(&fs::read_to_string(home.join("folder")).unwrap(), &["my app"]);
    fs::rename(&project, home.join("moved")).unwrap();
    std::os::unix::fs::symlink(home.join(".ssh"), &project).unwrap();
    assert_has(banto.ask("Hi").await.failed(1), &["has become a link"]);
    assert_has(banto.ask("/project default").await.ok(), &["workspace`"]);
}
