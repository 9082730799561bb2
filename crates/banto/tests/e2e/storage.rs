//! The database file and the logs.

use banto_testkit::{Answer, Banto, FakeModel, Gate, Wire, assert_has, until};
use rustix::process::Signal;
use serde_json::json;

use crate::{banto_on, scripted};

pub fn execute(banto: &Banto, sql: &str) {
    banto.sql(&[sql]);
}

/// For what only SQLite's file has.
pub fn on_file(model: &FakeModel) -> Banto {
    Banto::on_sqlite(env!("CARGO_BIN_EXE_banto")).on(model, Wire::Chat)
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused_untouched() {
    let model = FakeModel::echo();
    for leaves_a_log in [false, true] {
        let banto = on_file(&model);
        let daemon = banto.serve().await;
        daemon.ask("c", "One").await;
        execute(&banto, "INSERT INTO migrations VALUES (999)");
        daemon.process.signal(if leaves_a_log { Signal::KILL } else { Signal::TERM });
        daemon.process.finish().await;

        let files = || ["banto.db", "banto.db-wal"].map(|name| std::fs::read(banto.path(name)).ok());
        let before = files();
        assert_eq!(before[1].is_some(), leaves_a_log);
        for command in [&["ask", "Hi"][..], &["serve"], &["runs", "list"]] {
            assert_has(banto.run(command).await.failed(1), &["banto.db", "newer banto", "999"]);
        }
        assert!(files() == before);
    }
}

#[tokio::test]
async fn a_file_that_is_no_database_is_left_alone() {
    let model = FakeModel::echo();
    let (banto, text) = (on_file(&model), "Not a database. ".repeat(100));
    banto.write("banto.db", &text);
    assert_has(banto.ask("Hi").await.failed(1), &["banto.db", "not a database", "backup"]);
    assert_eq!(banto.read("banto.db"), text);
}

#[tokio::test]
async fn processes_that_start_together_on_an_empty_home_all_work() {
    let model = FakeModel::echo();
    let banto = banto_on(&model).env("DATA_DIR", "odd ?name# 100%/家");
    let asking: Vec<_> = (0..8).map(|n| banto.spawn(&["ask", &n.to_string()])).collect();
    for (n, ask) in asking.into_iter().enumerate() {
        assert_eq!(ask.finish().await.ok(), format!("re: {n}"));
    }
    let file = banto.user_home().join("odd ?name# 100%/家/banto.db").metadata();
    assert_eq!(file.is_ok_and(|file| file.len() > 0), banto.database_url().is_none());
}

/// A limit on file size makes writes fail as a full disk does, and needs no root.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_refuses_new_work_and_keeps_what_was_accepted() {
    use rustix::process::{Resource, Rlimit, prlimit};
    let gate = Gate::closed();
    let model = FakeModel::script([Answer::text("Paid for once.").behind(&gate), Answer::text("Back.")]);
    let banto = on_file(&model);
    let daemon = banto.serve().await;
    let run = daemon.send("c", "One").await;
    model.until_called(1).await;
    let limit =
        |current| prlimit(Some(daemon.process.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

    limit(Some(banto.path("banto.db-wal").metadata().unwrap().len()));
    let (status, body) = daemon.post("c", json!({"text": "Refused"})).await;
    assert_eq!((status, daemon.health().await), (503, 503));
    assert_has(body["error"].as_str().unwrap(), &["not accepted", "free space"]);
    gate.open();
    until("the reply is waiting for room", async || banto.logs().contains("waiting for the database")).await;
    assert_eq!((daemon.messages("c").await.len(), daemon.health().await), (1, 503));

    limit(None);
    assert_eq!(daemon.ended(&run).await["reply"], "Paid for once.");
    until("the daemon is healthy", async || daemon.health().await == 200).await;
    daemon.ask("c", "Two").await;
    assert_eq!(daemon.messages("c").await, ["user: One", "assistant: Paid for once.", "user: Two", "assistant: Back."]);
    assert_has(banto.run(&["doctor"]).await.ok(), &["ok    database"]);
}

#[tokio::test]
async fn logs_go_to_files_and_to_the_daemon_s_stderr_and_old_ones_are_compressed() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    banto.write("logs/banto-2020-01-01.log", "old\n");
    assert_eq!(banto.ask("Hi").await.stderr, "");
    assert!(banto.path("logs/banto-2020-01-01.log.gz").exists() && !banto.path("logs/banto-2020-01-01.log").exists());
    assert!(banto.logs().contains("INFO done") && !banto.logs().contains("DEBUG"));

    let mut banto = banto.env("LOG_LEVEL", "DEBUG");
    for (setting, is_loud) in [("", true), ("false", false)] {
        banto = banto.env("LOG_STDERR", setting);
        let daemon = banto.serve().await;
        daemon.ask("c", "Hi").await;
        daemon.process.signal(Signal::INT);
        assert_eq!(daemon.process.finish().await.stderr.contains("INFO done"), is_loud);
    }
    assert_eq!(banto.logs().matches("DEBUG started").count(), 2);
}

#[tokio::test]
async fn a_damaged_run_fails_alone_and_deep_json_reads_back() {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed()), Answer::text("{}")]);
    let daemon = banto.serve().await;
    let damaged = daemon.send("c", "One").await;
    model.until_called(1).await;
    daemon.process.kill().await;
    execute(&banto, "UPDATE runs SET input = '{\"te'");

    banto.write("schema.json", format!("{}1{}", "{\"a\":".repeat(127), "}".repeat(127)));
    let asking = banto.run(&["ask", "--conversation", "c", "--schema", ".banto/schema.json", "Two"]).await;
    // The fake model cannot parse it either, which shows that the run was read back and sent.
    assert_has(&asking.stderr, &["malformed history"]);
    assert_eq!(banto.ask("Three").await.ok(), "{}");
    assert_has(banto.json(&["runs", "show", &damaged]).await["error"].as_str().unwrap(), &["cannot be read"]);
}

#[tokio::test]
async fn one_shot_commands_keep_the_write_ahead_log_short() {
    let model = FakeModel::echo();
    let banto = on_file(&model);
    for _ in 0..15 {
        banto.ask("Hi").await.ok();
        assert!(banto.path("banto.db-wal").metadata().map_or(0, |log| log.len()) < 1 << 20);
    }
    assert_eq!(model.last().turns.len(), 29);
}
