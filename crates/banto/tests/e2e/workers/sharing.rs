//! Files that reach every worker through the database.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use banto_testkit::chat::{FakeChat, Kind, Posted, Who::Alice};
use banto_testkit::{Banto, assert_has, until};
use futures_util::future::join_all;
use serde_json::json;

use super::{Pair, obedient};

const SKILL: &str = "---\nname: tea\ndescription: Brews tea\n---\nUse the script.\n";

async fn until_has(banto: &Banto, path: &str, text: Option<&str>) {
    until(&format!("{path} is {text:?}"), async || fs::read_to_string(banto.path(path)).ok().as_deref() == text).await;
}

fn put_aside(banto: &Banto) -> Vec<String> {
    let files = fs::read_dir(banto.path("conflicts")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

/// A command that reads the shared files brings its home in step.
async fn sync(banto: &Banto) {
    banto.run(&["schedule", "list"]).await.ok();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_carries_prompts_skills_jobs_and_core_memory_and_no_secret() {
    let (banto, model, _gate) = obedient();
    banto.write("AGENT.md", "You are Mochi.");
    banto.write("skills/tea/SKILL.md", SKILL);
    banto.write("skills/tea/brew.sh", "#!/bin/sh\n");
    fs::set_permissions(banto.path("skills/tea/brew.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    banto.write("skills/tea/huge.bin", vec![0; (5 << 20) + 1]);
    banto.write("skills/tea/.env", "SECRET=kept-here");
    banto.write(".env", "SOME_TOKEN=kept-here-too");
    let Pair { producer, consumer: _consumer, front, back } = &Pair::start(banto).await;
    producer.ask("c", "Hi").await;
    assert_has(&model.last().system, &["Mochi", "Brews tea"]);
    assert_eq!(back.path("skills/tea/brew.sh").metadata().unwrap().permissions().mode() & 0o100, 0o100);
    assert_eq!(
        front.sql(&["SELECT path FROM files ORDER BY path"]),
        ["AGENT.md", "skills/tea/SKILL.md", "skills/tea/brew.sh"]
    );
    assert_eq!(front.logs().matches("huge.bin is not kept in step").count(), 1);

    let (status, _) =
        producer.call("PUT", "/api/v1/prompts/RULES.md", json!({"text": "Never rhyme."}).to_string()).await;
    producer.ask("c", "Hi").await;
    assert!(status == 200 && model.last().system.contains("Never rhyme."));

    back.write("cron/news/CRON.md", "---\nschedule: 0 9 1 1 *\n---\nRead the news.\n");
    until("the producer has the job", async || !front.sql(&["SELECT name FROM jobs WHERE name = 'news'"]).is_empty())
        .await;
    producer.ask("c", "/schedule remove news").await;
    until_has(front, "cron/news/CRON.md", None).await;
    fs::remove_dir_all(front.path("skills/tea")).unwrap();
    until("the skill is gone", async || !back.path("skills/tea").exists()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_keeps_every_note_that_workers_add_to_core_memory_at_once() {
    let (banto, _model, _gate) = obedient();
    banto.write("memory/core/memory.md", "By hand.\n");
    sync(&banto).await;
    let homes = [(); 4].map(|()| banto.colleague());
    let add = async |(number, home): (usize, &Banto)| {
        let note = json!({"text": format!("Note {number}."), "kind": "core", "share": true});
        home.run(&["ask", &format!("call remember {note}")]).await.ok();
    };
    join_all(homes.iter().enumerate().map(add)).await;
    sync(&banto).await;
    assert_has(&banto.read("memory/core/memory.md"), &["By hand.", "Note 0.", "Note 1.", "Note 2.", "Note 3."]);
    assert!(homes.iter().all(|home| !home.path("conflicts").exists()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_loses_neither_side_of_a_conflict_and_a_missing_folder_deletes_nothing() {
    let (one, _model, _gate) = obedient();
    let two = one.colleague();
    one.write("RULES.md", "First.");
    one.write("skills/tea/SKILL.md", SKILL);
    sync(&one).await;
    sync(&two).await;
    one.write("RULES.md", "One's.");
    two.write("RULES.md", "Two's.");
    fs::remove_dir_all(two.path("skills")).unwrap();
    // Whoever can write to the database must not be able to write anywhere on a worker.
    one.sql(&["INSERT INTO files VALUES ('skills/../config.yaml', 'x', 0, 'y'), ('.env', 'x', 0, 'y')"]);
    for home in [&one, &two, &one] {
        sync(home).await;
    }
    for home in [&one, &two] {
        assert_eq!([home.read("RULES.md"), home.read("skills/tea/SKILL.md")], ["One's.", SKILL]);
        assert!(!home.path("config.yaml").exists() && !home.path(".env").exists());
    }
    assert_eq!(put_aside(&two), ["Two's."]);
    assert_has(&two.logs(), &["RULES.md was also changed elsewhere"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_that_is_restored_from_a_backup_costs_no_home_its_newer_files() {
    let (one, _model, _gate) = obedient();
    let two = one.colleague();
    one.write("RULES.md", "Old.");
    sync(&one).await;
    one.sql(&["CREATE TABLE public.backup AS SELECT * FROM files"]);
    one.write("RULES.md", "New.");
    sync(&one).await;
    sync(&two).await;
    one.sql(&[
        "DELETE FROM files",
        "INSERT INTO files SELECT * FROM public.backup",
        "UPDATE counters SET value = 1 WHERE name = 'files'",
    ]);
    // By the time that the second home looks, there have been as many writes as it knew of.
    one.write("AGENT.md", "You are Mochi.");
    for home in [&one, &two] {
        sync(home).await;
        assert_eq!((home.read("RULES.md"), put_aside(home)), ("Old.".into(), vec!["New.".into()]));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_deletes_nothing_through_a_link_or_because_of_one_that_leads_nowhere() {
    let (one, _model, _gate) = obedient();
    let two = one.colleague();
    one.write("project/SKILL.md", SKILL);
    one.write("memory/core/memory.md", "By hand.\n");
    fs::create_dir_all(one.path("skills")).unwrap();
    std::os::unix::fs::symlink(one.path("project"), one.path("skills/tea")).unwrap();
    sync(&one).await;
    fs::rename(one.path("project"), one.path("unmounted")).unwrap();
    fs::remove_dir_all(one.path("memory")).unwrap();
    sync(&one).await;
    sync(&two).await;
    assert_eq!([two.read("skills/tea/SKILL.md"), one.read("memory/core/memory.md")], [SKILL, "By hand.\n"]);

    fs::rename(one.path("unmounted"), one.path("project")).unwrap();
    fs::remove_dir_all(two.path("skills/tea")).unwrap();
    for home in [&two, &one, &two] {
        sync(home).await;
    }
    assert!(one.read("project/SKILL.md") == SKILL && !two.path("skills/tea").exists());
    assert_has(&one.logs(), &["leads nowhere", "deletes nothing in a folder that is a link"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_carries_attachments_in_and_out() {
    let ((banto, model, _gate), chat) = (obedient(), FakeChat::start(Kind::Discord));
    let (pair, dm) = (Pair::start(banto.in_chat(&chat).env("PING_AFTER", "off")).await, &chat.dm(Alice));
    let saved = || model.last().said().split_once("saved as ").unwrap().1.split_once(']').unwrap().0.to_owned();
    let message = json!({"text": "Look", "attachments": [{"name": "メモ.txt", "data": "dGVh"}]});
    pair.producer.ended(pair.producer.post("c", message).await.1["run"].as_str().unwrap()).await;
    assert_eq!(pair.back.read(&format!("workspace/{}", saved())), "tea");

    chat.send(Posted {
        from: Alice,
        at: dm.clone(),
        text: "Keep it".into(),
        files: vec![("a.bin".into(), vec![0, 255])],
        ..Posted::default()
    });
    chat.reply(dm, "Keep it").await;
    let (path, Pair { producer: _producer, consumer, front, back }) = (saved(), pair);
    consumer.stop().await;
    let next = back.colleague();
    let _consumer = next.serve_as("consumer").await;
    chat.say(Alice, dm, &format!("call sendFile {}", json!({"path": path})));
    chat.reply(dm, "Sent ").await;
    let sent = chat.replies(dm).into_iter().flat_map(|message| message.files).map(|(_, bytes)| bytes);
    assert_eq!(Vec::from_iter(sent), [[0, 255]]);
    assert_eq!(fs::read_dir(next.path("workspace/chat-attachments")).unwrap().count(), 1);

    front.run(&["people", "forget", &format!("discord:{}", chat.user(Alice))]).await.ok();
    assert_eq!(front.sql(&["SELECT conversation FROM attachments"]), ["c"]);
}
