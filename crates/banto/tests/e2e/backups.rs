//! `banto backup`, `restore`, `export` and `prune`, and the homes that releases wrote.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use banto_testkit::{Banto, FakeModel, KEY, PASSWORD, Wire, assert_has, until};
use serde_json::{Value, json};

use crate::import::Installation;
use crate::storage::on_file;
use crate::{banto, banto_on};

const OWN_KEY: &str = "sk-made-up-own-key";

/// Something of each kind, saved while the daemon runs and a message waits.
async fn fill_and_back_up(model: &FakeModel, archive: &Path) -> Banto {
    let banto = banto_on(model).without("ENCRYPTION_KEY");
    for program in ["karakuri", "coding-agent"] {
        Installation::of(program, &banto).import(&banto).await;
    }
    banto.write(".env", "ENCRYPTION_KEY=made-up-key-of-this-home\n");
    banto.write("config.yaml", "password_auth:\n  bcrypt_rounds: 4\n");
    banto.write("AGENT.md", "You are Mochi.");
    banto.write("workspace/notes.md", "Buy tea.");
    banto.run(&["memory", "add", "The boiler was serviced."]).await.ok();
    banto.run(&["schedule", "add", "--name", "tea", "--remind", "0 9 29 2 *", "Tea"]).await.ok();
    let daemon = banto.serve().await;
    daemon.ask("c", "猫の名前はビスケットです").await;
    let own = json!({"provider": "openai/chat", "model": "mine", "api_key": OWN_KEY});
    daemon.user("ann", json!({"admin": true})).await.ok("PUT", "me/settings", own).await;
    daemon.stop().await;
    // They name this machine's folders.
    fs::remove_dir_all(banto.path("logs")).unwrap();
    let banto = banto.env("LOG_LEVEL", "error");
    let producer = banto.serve_as("producer").await;
    producer.send("c", "Still there?").await;
    assert_has(banto.run(&["backup", archive.to_str().unwrap()]).await.ok(), &["Saved"]);
    assert_has(banto.run(&["restore", archive.to_str().unwrap()]).await.failed(1), &["Stop it first"]);
    producer.stop().await;
    banto
}

async fn restores_whole(archive: &Path) {
    let model = FakeModel::echo();
    let banto =
        on_file(&model).env("OPENAI_BASE_URL", &Wire::Chat.base_url(&model.origin)).env("TOKEN_BUDGET", "80000");
    banto.run(&["restore", archive.to_str().unwrap()]).await.ok();
    assert_eq!(banto.read("workspace/notes.md"), "Buy tea.");
    for (command, text) in [
        (&["memory", "search", "boiler"][..], "The boiler was serviced."),
        (&["memory", "search", "噴水"], "町の噴水で虹を見た。"),
        (&["people"], "蓮🍵"),
        (&["schedule", "list"], "0 9 29 2 *"),
        (&["tasks", "list"], "paused  harbor-labs/tide-api!58"),
        (&["usage", "--days", "20000"], "sample-large"),
    ] {
        assert_has(banto.run(command).await.ok(), &[text]);
    }
    // Its jobs would be long overdue.
    let banto = banto.env("SCHEDULER_ENABLED", "false");
    let daemon = banto.serve().await;
    until("the waiting message is answered", async || daemon.messages("c").await.len() == 4).await;
    assert_has(&model.last().raw, &["You are Mochi.", "re: 猫の名前はビスケットです", "Still there?"]);
    daemon.sign_in("ann", PASSWORD).await.ask("own", "Hi").await;
    assert_eq!(model.last().headers["authorization"], format!("Bearer {OWN_KEY}"));
}

/// With `BANTO_SAVE_HOME=FILE`, this makes the fixture of a new release.
#[tokio::test]
async fn a_backup_of_a_running_daemon_restores_whole_and_an_export_has_no_secret() {
    let (model, folder) = (FakeModel::echo(), tempfile::tempdir().unwrap());
    let archive = std::env::var_os("BANTO_SAVE_HOME").map_or(folder.path().join("home.tar.gz"), Into::into);
    let banto = fill_and_back_up(&model, &archive).await;
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&archive.metadata().unwrap()) & 0o777, 0o600);
    restores_whole(&archive).await;

    let export = banto.run(&["export"]).await;
    let rows = Vec::from_iter(export.ok().lines().map(|line| line.parse::<Value>().unwrap()));
    for table in ["runs", "steps", "jobs", "tasks", "users", "deeds", "files"] {
        assert!(rows.iter().any(|row| row["table"] == table), "{table}");
    }
    assert_has(&export.stdout, &["The boiler was serviced.", "You are Mochi.", "re: 猫の名前"]);
    let ann: Value = banto.sql(&["SELECT body FROM users WHERE username = 'ann'"])[0].parse().unwrap();
    for secret in [KEY, OWN_KEY, "$2b$", "made-up-key-of-this-home", ann["preferences"]["sealed_key"].as_str().unwrap()]
    {
        assert!(!export.stdout.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn the_home_of_each_release_opens_whole() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/homes");
    let homes = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!homes.is_empty());
    for home in homes {
        restores_whole(&home).await;
    }
}

#[tokio::test]
async fn the_first_release_s_home_knows_what_has_been_imported() {
    let model = FakeModel::echo();
    let banto = on_file(&model).without("ENCRYPTION_KEY");
    banto.run(&["restore", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/homes/0.1.0.tar.gz")]).await.ok();
    let edited = banto.read("memory/core/memory.md").trim().replace("水曜日", "木曜日");
    banto.write("memory/core/memory.md", &edited);
    let [karakuri, old] = ["karakuri", "coding-agent"].map(|program| Installation::of(program, &banto));
    for untouched in [&karakuri, &old] {
        assert_has(&untouched.import(&banto).await, &["nothing was changed"]);
    }
    karakuri.edit("data/memory/core/memory.md", |text| text + "\n\nThe cat is in.\n");
    karakuri.import(&banto).await;
    assert_eq!(banto.read("memory/core/memory.md"), edited + "\n\nThe cat is in.\n");

    old.sql("data/users.db", "UPDATE users SET is_active = 0 WHERE username = 'mika'");
    assert_has(&old.import(&banto).await, &["mika has changed since the last import: being active."]);
    assert_eq!(banto.sql(&["SELECT SUM(calls) FROM usage_totals WHERE model = 'sample-large'"]), ["11"]);
}

#[tokio::test]
async fn a_damaged_backup_changes_nothing_and_a_good_one_keeps_what_it_replaces() {
    let model = FakeModel::echo();
    let banto = on_file(&model);
    banto.write(".env", "MAX_STEPS=3");
    banto.write("../dotfiles/AGENT.md", "Before");
    std::os::unix::fs::symlink("../dotfiles/AGENT.md", banto.path("AGENT.md")).unwrap();
    banto.write("workspace/large", "x");
    banto.ask("One").await.ok();
    banto.run(&["backup", "--without-workspace", "good.tar.gz"]).await.ok();
    banto.write("AGENT.md", "After");
    banto.write("workspace/large", "y");
    banto.ask("Two").await.ok();
    assert_has(banto.run(&["backup", ".banto/AGENT.md"]).await.failed(2), &["is no archive"]);
    assert_has(banto.run(&["backup", "nowhere/b.tar.gz"]).await.failed(1), &["cannot write", "nowhere"]);

    let good = fs::read(banto.user_home().join("good.tar.gz")).unwrap();
    for bytes in [&good[..good.len() / 2], &good[..good.len() - 3], b"Not an archive"] {
        fs::write(banto.user_home().join("bad.tar.gz"), bytes).unwrap();
        assert_has(banto.run(&["restore", "bad.tar.gz"]).await.failed(1), &["Nothing was changed"]);
    }
    let state = async || (banto.read("AGENT.md"), banto.json(&["runs", "list"]).await.as_array().unwrap().len());
    assert_eq!(state().await, ("After".into(), 2));

    banto.write("RULES.md", "A later rule");
    banto.write(".env", "MAX_STEPS=many");
    banto.write("config.yaml", "agent: {max_steps: many}");
    let said = banto.run(&["restore", "good.tar.gz"]).await;
    assert!(!banto.path("RULES.md").exists() && !banto.path("config.yaml").exists());
    assert_has(&said.stderr, &["AGENT.md is no longer a link to ../dotfiles/AGENT.md"]);
    // At least two of these come within one second.
    for _ in 0..3 {
        banto.run(&["restore", "good.tar.gz"]).await.ok();
    }
    assert_eq!((state().await, banto.read("workspace/large")), (("Before".into(), 1), "y".into()));
    let aside = said.ok().lines().next().unwrap().rsplit_once(" in ").unwrap().1.trim_end_matches('.');
    let banto = banto.env("MAX_STEPS", "3");
    assert_has(banto.run(&["--data-dir", aside, "runs", "list"]).await.ok(), &["Two"]);
}

#[tokio::test]
async fn a_home_with_nothing_in_it_is_neither_backed_up_nor_exported() {
    let model = FakeModel::echo();
    let banto = on_file(&model);
    fs::create_dir_all(banto.user_home().join("unmounted/lost+found")).unwrap();
    banto.run(&["--data-dir", "opened", "runs", "list"]).await.ok();
    for home in ["mistyped", "unmounted", "opened"] {
        for command in ["backup", "export"] {
            assert_has(banto.run(&["--data-dir", home, command]).await.failed(2), &["has no data", home]);
        }
    }
    assert!(!banto.user_home().join("mistyped").exists());
}

#[tokio::test]
async fn a_link_matters_to_a_backup_only_if_it_belongs_in_it() {
    let model = FakeModel::echo();
    let banto = on_file(&model);
    banto.ask("Hi").await.ok();
    std::os::unix::fs::symlink("../unmounted/models", banto.path("huggingface")).unwrap();
    banto.write("../projects/large", "x");
    let _ = fs::remove_dir(banto.path("workspace"));
    std::os::unix::fs::symlink("../projects", banto.path("workspace")).unwrap();
    banto.run(&["backup", "--without-workspace", "small.tar.gz"]).await.ok();
    banto.run(&["--data-dir", "other", "restore", "small.tar.gz"]).await.ok();
    assert!(!banto.user_home().join("other/workspace").exists());
    std::os::unix::fs::symlink("../unmounted/.env", banto.path(".env")).unwrap();
    let said = banto.run(&["backup"]).await;
    assert_eq!(said.code, Some(1));
    assert_has(&said.stderr, &[".env is a link that leads nowhere"]);
}

#[tokio::test]
async fn old_files_go_each_by_its_own_setting() {
    let files = [
        ("LOG", 90, "logs/banto-2020-01-01.log.gz", "logs/banto-2020-01-01.log.gz"),
        ("LOG", 90, "logs/transcripts/2020-01-01/21.jsonl", "logs/transcripts/2020-01-01/21.jsonl"),
        ("ATTACHMENT", 365, "workspace/chat-attachments/1/a.txt", "workspace/chat-attachments/1/a.txt"),
        ("CHECKOUT", 30, "tasks/acme-shop-1-0a1b2c3d/file", "tasks/acme-shop-1-0a1b2c3d"),
    ];
    let others = [
        ("workspace/a.md", "workspace/a.md"),
        ("logs/a.jsonl", "logs/a.jsonl"),
        ("tasks/my-notes/a", "tasks/my-notes"),
    ];
    for (name, days, file, removed) in files {
        let (mut banto, variable) = (banto(), format!("{name}_RETENTION_DAYS"));
        for (setting, age, stays) in [("", days - 1, true), ("off", 9000, true), ("", days + 1, false), ("2", 3, false)]
        {
            banto = banto.env(&variable, setting);
            for (file, aged) in [(file, removed)].into_iter().chain(others) {
                banto.write(file, "text");
                let time = SystemTime::now() - Duration::from_hours(24 * age);
                File::open(banto.path(aged)).unwrap().set_modified(time).unwrap();
            }
            banto.run(&["prune"]).await.ok();
            assert!(others.iter().all(|(file, _)| banto.path(file).exists()));
            assert_eq!(banto.path(removed).exists(), stays, "{variable}={setting}, after {age} days");
        }
    }
}

#[tokio::test]
async fn the_daemon_deletes_old_steps_but_no_message_and_nothing_that_a_model_still_reads() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    for text in ["First", "/new", "Second"] {
        banto.ask(text).await.ok();
    }
    let days = 24 * 3_600_000_i64;
    banto
        .sql(&[&format!("UPDATE runs SET created_at = created_at - {0}, finished_at = finished_at - {0}", 100 * days)]);
    assert_has(banto.run(&["prune"]).await.ok(), &["Deleted 0 journal steps"]);

    let banto = banto.env("JOURNAL_RETENTION_DAYS", "99");
    let steps_with = |text| banto.sql(&[&format!("SELECT seq FROM steps WHERE body LIKE '%re: {text}%'")]).len();
    assert!(steps_with("First") > 0);
    let daemon = banto.serve().await;
    until("the steps are gone", async || steps_with("First") == 0).await;
    daemon.ask("c", "Third").await;
    assert_has(&model.last().body["messages"].to_string(), &["re: Second"]);
    assert_has(&daemon.messages("c").await.join("\n"), &["re: First", "re: Third"]);
}
