use std::os::unix::fs::symlink;

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{Cli, CliModel, STAND_IN};

use super::*;

const GARDEN: &str = "1400000000000000101";

/// Imports it with this channel as the fake's, and waits until its owner's message there gets a reply with `part`.
async fn answer_in(banto: Banto, old: &Installation, channel: &str, text: &str, part: &str) -> Banto {
    let chat = FakeChat::start(Kind::Discord);
    let banto = banto.in_chat(&chat).without("ADMIN_USER_IDS").env("SCHEDULER_ENABLED", "false");
    old.replace(channel, &chat.general());
    old.replace("1300000000000000001", &chat.user(Who::Alice));
    old.edit(".env", |text| text.replace("SLACK_", "#SLACK_"));
    old.import(&banto).await;
    let daemon = banto.serve().await.ready().await;
    chat.say(Who::Alice, &chat.general(), text);
    chat.reply(&chat.general(), part).await;
    daemon.stop().await;
    banto
}

#[tokio::test]
async fn everything_in_the_sample_comes_over() {
    let banto = banto();
    let old = Installation::of("xangi", &banto);
    let report = old.import(&banto).await;
    assert_has(
        &report,
        &["3 skills", "8 schedules", "8 prompts", "6 responses", "1 errors", "3 sessions", "is overdue"],
    );
    for (path, bytes) in files_in(&old.root.join("workspace")) {
        let copy = banto.path("").join(path.strip_prefix(&old.root).unwrap());
        let mode = |path: &Path| path.is_file().then(|| path.symlink_metadata().unwrap().permissions());
        assert_eq!((fs::read(&copy).unwrap_or_default(), mode(&copy)), (bytes, mode(&path)), "{path:?}");
    }
    let skills = columns(&banto.json(&["skills", "list"]).await, &["name", "description"]);
    assert_eq!(
        skills,
        [
            "morning-brief|天気と予定: 朝のまとめ",
            "Recipe_Idea|冷蔵庫の残りから夕飯を3案出す",
            "garden-log|菜園の作業を記録する"
        ]
    );

    let jobs = banto.json(&["schedule", "list"]).await;
    assert_eq!(
        columns(&jobs, &["schedule", "channel", "kind", "enabled", "label"]),
        [
            "30 7 * * *|discord:1400000000000000101|job|true|null",
            "45 6 * * 4|discord:1400000000000000102|job|true|null",
            "15 * * * *|discord:1400000000000000103|job|false|null",
            "2036-04-01T09:00:00+09:00|discord:1400000000000000101|job|true|null",
            "2026-03-13T08:00:00+09:00|discord:1400000000000000101|job|true|null",
            "startup|discord:1400000000000000103|job|true|null",
            "0 0 18 * * 1-5|discord:1400000000000000102|reminder|true|水やり",
            "55 9 * * 1|slack:C0SAMPLE01|reminder|true|週次",
        ]
    );
    assert!(columns(&jobs, &["timezone", "last"]).iter().all(|job| job == "Asia/Tokyo|null"));

    let runs = banto.json(&["runs", "list", "--conversation", &format!("discord:{GARDEN}")]).await;
    // The latest holds the id of the session.
    assert_eq!(columns(&runs, &["status"]), ["done", "cancelled", "done", "done"]);
    assert_has(&runs.to_string(), &["\"ミニトマトの種をまいたよ。記録して\"", "discord:1300000000000000001"]);
    assert_eq!(banto.json(&["usage", "--days", "20000"]).await["total"]["output_tokens"], 700);
    assert_eq!(banto.sql(&["SELECT COUNT(*) FROM outbox"]), ["0"]);
    assert_has(&banto.read(".env"), &["\nALLOWED_CHANNEL_IDS=*\n", "\nLOG_TRANSCRIPTS=true\n"]);
}

#[tokio::test]
async fn each_channel_resumes_its_session_unless_the_scheduler_had_it() {
    let cases = [
        (GARDEN, false, "0eacd5e7-04b9-4e6b-80ef-a0b503ae6a7d", true),
        (GARDEN, true, "0eacd5e7-04b9-4e6b-80ef-a0b503ae6a7d", true),
        ("1400000000000000104", false, "ecd0af4d-fac8-4888-a87e-637a219ac499", true),
        ("1400000000000000102", false, "f71697e6", false),
    ];
    for (channel, is_oldest_form, session, resumes) in cases {
        let banto = banto();
        banto.install("claude", STAND_IN);
        let old = Installation::of("xangi", &banto);
        if is_oldest_form {
            fs::rename(old.root.join("variants/sessions.oldest.json"), old.root.join("workspace/.xangi/sessions.json"))
                .unwrap();
        }
        let banto = answer_in(banto, &old, channel, "@banto Hi", "process").await;
        let arguments = fs::read_to_string(banto.user_home().join("starts")).unwrap();
        assert!(arguments.contains("sonnet") && arguments.contains(session) == resumes, "{arguments}");
    }
}

#[tokio::test]
#[ignore = "needs the AI CLIs at BANTO_TEST_CLIS"]
async fn clis_that_lack_the_old_session_are_told_its_history() {
    let model = CliModel::start();
    let banto = banto().on_cli(Cli::Claude, &model).without("AGENT_BACKEND");
    let old = Installation::of("xangi", &banto);
    answer_in(banto, &old, GARDEN, "<<say Back>>", "Back").await;
    assert_has(&model.last().raw, &["ミニトマトの種をまいたよ", "落ち着いた丁寧語", "資源ごみは木曜の朝"]);
}

#[tokio::test]
async fn its_persona_and_memory_go_with_any_engine() {
    let model = FakeModel::echo();
    let banto = banto_on(&model).env("AGENT_BACKEND", "native");
    let old = Installation::of("xangi", &banto);
    // A workspace for Claude Code alone has no AGENTS.md.
    fs::rename(old.root.join("workspace/AGENTS.md"), old.root.join("workspace/CLAUDE.md")).unwrap();
    answer_in(banto, &old, GARDEN, "Hi", "\n\nHi").await;
    assert_has(&model.last().raw, &["落ち着いた丁寧語", "資源ごみは木曜の朝", "ミニトマトの種をまいたよ"]);
}

#[tokio::test]
async fn switches_links_and_empty_folders_mean_what_they_did() {
    let banto = banto();
    let old = Installation::of("xangi", &banto);
    let workspace = old.root.join("workspace");
    old.edit(".env", |text| text + "SKIP_PERMISSIONS=1\nSCHEDULER_ENABLED=0\n");
    fs::create_dir_all(workspace.join(".git/refs")).unwrap();
    symlink(workspace.join("USER.md"), workspace.join("memory/inside.md")).unwrap();
    symlink("../variants", workspace.join("outside")).unwrap();
    let inside = banto.colleague().env("WORKSPACE_PATH", old.root.to_str().unwrap());
    assert_has(old.run(&inside, &[]).await.failed(2), &["must not change", "WORKSPACE_PATH"]);

    assert_has(&old.import(&banto).await, &["workspace/outside: it is a link"]);
    assert_has(&banto.read(".env"), &["\nSKIP_PERMISSIONS=false\n", "\nSCHEDULER_ENABLED=true\n"]);
    assert!(["workspace/.git/refs", "workspace/outside/v0.52"].iter().all(|name| banto.path(name).is_dir()));
    assert_eq!(banto.path("workspace/memory/inside.md").canonicalize().unwrap(), banto.path("workspace/USER.md"));

    old.edit("workspace/.xangi/schedules.json", |text| text.replace("30 7 * * *", "30 8 * * *"));
    old.import(&banto).await;
    let schedules = columns(&banto.json(&["schedule", "list"]).await, &["schedule"]);
    assert_eq!((schedules[0].as_str(), schedules.len()), ("30 8 * * *", 8));
}

#[tokio::test]
async fn what_is_damaged_is_named_and_the_rest_comes_over() {
    let banto = banto();
    let old = Installation::of("xangi", &banto);
    old.edit("workspace/.xangi/schedules.json", |text| {
        text.replace("45 6 * * 4", "99 6 * * 4").replace("\"startup\"", "7")
    });
    old.edit("workspace/logs/transcripts/2026-03-09/C0SAMPLE01.jsonl", |text| format!("{{\"type\": \"pro\n{text}"));
    let named = ["C0SAMPLE01.jsonl: line 1 is damaged", "8 prompts", "schedule 6", "Job sch_mmga0qn0_clyx"];
    old.edit("workspace/.xangi/sessions.json", |text| text.replacen("sessionId", "other", 1));
    let report = old.import(&banto).await;
    assert_has(&report, &named);
    assert_has(&report, &["2 sessions to resume", "the entry 1400000000000000104 has no session id"]);
    assert_eq!(banto.json(&["schedule", "list"]).await.as_array().unwrap().len(), 6);
}

#[tokio::test]
async fn the_later_layout_comes_over_and_a_workspace_elsewhere_stays_in_use() {
    let banto = banto();
    let (old, workspace) = (Installation::of("xangi", &banto), banto.user_home().join("garden"));
    fs::rename(old.root.join("variants/v0.52/workspace"), &workspace).unwrap();
    old.edit(".env", |text| format!("{text}WORKSPACE_PATH=~/garden\n"));
    let report = old.import(&banto).await;
    assert_has(&report, &["2 prompts", "2 responses", "1 sessions", "is not copied"]);
    assert!(!report.contains("sessions.json"), "{report}");
    assert_has(&banto.read(".env"), &["\nAUTO_REPLY_CHANNELS=1400000000000000101\n", workspace.to_str().unwrap()]);
    assert_has(&banto.sql(&["SELECT body FROM picks"]).concat(), &["codex"]);

    // What is picked here, the CLI that the session moves to there, and the pick then.
    let cases = [
        ("codex", None, "claude-code", "null|null|/shop"),
        ("gemini", None, "codex", "gemini|null|/shop"),
        ("codex", Some("mine"), "claude-code", "codex|mine|/shop"),
    ];
    let mut there = "codex";
    for (backend, model, later, expected) in cases {
        let own = json!({"backend": backend, "model": model, "project": "/shop"});
        banto.sql(&[&format!("UPDATE picks SET body = '{own}'")]);
        old.edit("../garden/.xangi/sessions.json", |text| text.replace(there, later));
        old.import(&banto).await;
        let picks: Value = banto.sql(&["SELECT body FROM picks"])[0].parse().unwrap();
        assert_eq!(columns(&json!([picks]), &["backend", "model", "project"]), [expected]);
        there = later;
    }
}

#[tokio::test]
async fn a_job_that_changes_there_stays_removed_or_off_here() {
    const FILE: &str = "workspace/.xangi/schedules.json";
    let banto = banto();
    let old = Installation::of("xangi", &banto);
    old.import(&banto).await;
    let jobs = async |fields| columns(&banto.json(&["schedule", "list"]).await, fields);
    let names = jobs(&["name"]).await;
    banto.run(&["schedule", "remove", &names[0]]).await.ok();
    banto.run(&["schedule", "toggle", &names[1]]).await.ok();
    old.edit(FILE, |text| {
        text.replace("30 7 * * *", "31 7 * * *")
            .replace("45 6 * * 4", "46 6 * * 4")
            .replace("\"enabled\": false", "\"enabled\": true")
    });
    assert_has(&old.import(&banto).await, &[&format!("{}: it has changed there, but has been removed", names[0])]);
    assert_eq!(jobs(&["schedule", "enabled"]).await[..2], ["46 6 * * 4|false", "15 * * * *|true"]);
}
