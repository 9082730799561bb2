//! The processes, their limits and their faults, with scripts in place of the CLIs.

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{FakeModel, Wire, assert_has};

use super::*;

#[tokio::test]
async fn the_longest_idle_process_makes_room_and_a_waiting_one_never_does() {
    let banto = on_stand_in().env("MAX_PROCESSES", "2");
    let daemon = banto.serve().await;
    let (a, b) = (daemon.ask("a", "Hi").await, daemon.ask("b", "Hi").await);
    assert_eq!(daemon.ask("a", "Again").await, a);
    daemon.ask("c", "Hi").await;
    assert_eq!(daemon.ask("a", "Still").await, a);
    assert_ne!(daemon.ask("b", "Back").await, b);
    assert_has(starts(&banto).last().unwrap(), &["--resume=s"]);

    until_asked(&daemon, "a", "PLEASE_ASK", "make").await;
    let other = until_asked(&daemon, "b", "PLEASE_ASK", "make").await;
    let queued = daemon.send("c", "Hi").await;
    until("it says that it waits", async || daemon.run(&queued).await["notices"].to_string().contains("MAX_PROCESSES"))
        .await;
    assert_eq!(daemon.ask("a", "yes").await, a);
    assert_eq!(daemon.ended(&queued).await["status"], "done");
    assert_eq!(daemon.run(&other).await["status"], "waiting");
}

#[tokio::test]
async fn a_process_ends_when_it_is_idle_or_not_to_be_kept() {
    for (name, value) in [("IDLE_TIMEOUT_MS", "100"), ("PERSISTENT_MODE", "false")] {
        let banto = on_stand_in().env(name, value);
        let daemon = banto.serve().await;
        let first = daemon.ask("c", "Hi").await;
        until_no_children(&banto).await;
        assert_ne!(daemon.ask("c", "Again").await, first);
    }
}

#[tokio::test]
async fn the_timeout_is_for_silence_and_not_for_work_or_waiting() {
    let banto = on_stand_in().env("TIMEOUT_MS", "3000");
    let daemon = banto.serve().await;
    until_asked(&daemon, "waits", "PLEASE_ASK", "make").await;
    assert_has(&daemon.ask("works", "PLEASE_TRICKLE").await, &["process"]);
    assert_has(&daemon.ask("works", "/new").await, &["new"]);
    assert_has(&daemon.ask("works", "PLEASE_BUILD").await, &["process"]);
    let (_, hung) = daemon.try_ask("hangs", "PLEASE_HANG").await;
    assert_has(hung["error"].as_str().unwrap(), &["3 s of silence", "TIMEOUT_MS"]);
    assert_has(&daemon.ask("waits", "yes").await, &["process"]);
    assert_eq!(starts(&banto).len(), 4);
    daemon.stop().await;
    until_no_children(&banto).await;
    let banto = banto.env("CLI_DEADLINE_MS", "700");
    for work in ["PLEASE_TRICKLE", "PLEASE_BUILD"] {
        assert_has(banto.run(&["ask", work]).await.failed(1), &["0.7 s of work", "CLI_DEADLINE_MS"]);
    }
}

#[tokio::test]
async fn a_cli_that_keeps_dying_is_left_alone_for_a_while() {
    let banto = on_stand_in();
    let daemon = banto.serve().await;
    let warm = daemon.ask("warm", "Hi").await;
    assert_has(daemon.try_ask("c", "PLEASE_DIE").await.1["error"].as_str().unwrap(), &["exit status 3", "out of luck"]);
    assert_has(daemon.try_ask("d", "Hi").await.1["error"].as_str().unwrap(), &["3 times in a row", "out of luck"]);
    assert_eq!(starts(&banto).len(), 4);
    // A turn that works closes the breaker, and no session was given up.
    assert_eq!(daemon.ask("warm", "Hi").await, warm);
    daemon.ask("c", "Hi").await;
    assert_has(starts(&banto).last().unwrap(), &["--resume=s"]);
}

#[tokio::test]
async fn a_budget_stops_a_cli_in_mid_turn() {
    let banto = on_stand_in().env("RUN_TOKEN_BUDGET", "10000");
    assert_has(banto.ask("PLEASE_SPEND").await.failed(1), &["budget of 10000 tokens", "used 12000"]);
    assert_eq!(banto.children(), []);
    // Each step has 3,000 tokens of output, and 10,000 of cached input that count for 1,000.
    assert_has(&banto.json(&["usage"]).await.to_string(), &[r#""input_tokens":30000"#]);
    let banto = banto.env("RUN_TOKEN_BUDGET", "off").env("CLI_MAX_CALLS", "5");
    assert_has(banto.ask("PLEASE_SPEND").await.failed(1), &["after 5 tool calls"]);
}

#[tokio::test]
async fn a_cli_gets_only_the_variables_that_are_named() {
    let banto =
        on_stand_in().env("ANTHROPIC_API_KEY", "sk-ant-made-up-key").env("AGENT_MODEL", "opus").env("EDITOR", "vi");
    banto.write(".env", "GH_TOKEN=ghp_madeup12345\nCLI_PASS_ENV=EDITOR\nTIMEZONE=Asia/Tokyo");
    banto.write(
        "config.yaml",
        "clis:\n  agents:\n    claude-code:\n      args: [--effort, low]\n      env: {PAGER: cat}",
    );
    let banto = banto.without("TIMEZONE");
    banto.ask("PLEASE_ENV").await.ok();
    let environment = std::fs::read_to_string(banto.user_home().join("environment")).unwrap();
    assert_has(&environment, &["ghp_madeup12345", "EDITOR=", "PAGER=", "Asia/Tokyo", "HOME=", "HTTPS_PROXY="]);
    assert!(!environment.contains("sk-ant") && !environment.contains("BANTO_API_TOKEN"), "{environment}");
    banto.run(&["--model", "haiku", "ask", "Hi"]).await.ok();
    assert_has(&starts(&banto)[0], &["--effort low", "--model=opus"]);
    assert_has(&starts(&banto)[1], &["--model=haiku"]);
}

#[tokio::test]
async fn a_missing_or_old_cli_is_explained_in_chat_and_by_the_doctor() {
    let banto = crate::banto().env("AGENT_BACKEND", "claude");
    let said = async |parts: &[&str]| {
        assert_has(banto.ask("Hi").await.failed(1), parts);
        let doctor = banto.run(&["doctor"]).await;
        assert_has(&doctor.stdout, parts);
        assert_eq!(doctor.code, Some(1));
        doctor.stdout
    };
    said(&["`claude` is not on PATH", "npm install -g @anthropic-ai/claude-code"]).await;
    banto.install(
        "claude",
        r#"[ "$1" = --version ] && echo '1.0.3 (Claude Code)' && exit; echo "error: unknown option '--x'" >&2; exit 1"#,
    );
    assert_has(&said(&["unknown option", "too old", "@latest"]).await, &["warn  engine     claude-code 1.0.3"]);

    let inside = on_stand_in();
    let workspace = inside.user_home().join("work").display().to_string();
    let inside = inside.env("WORKSPACE_PATH", &workspace).env("DATA_DIR", &format!("{workspace}/.xangi"));
    assert_has(inside.ask("Hi").await.failed(1), &["contains banto's home"]);
}

#[tokio::test]
async fn an_installed_cli_is_found_when_nothing_else_is() {
    let banto = on_stand_in().without("AGENT_BACKEND");
    assert_has(&banto.ask("Hi").await.stderr, &["Using claude-code, because it is installed"]);
    banto.run(&["init", "--yes"]).await.ok();
    assert_has(&banto.read(".env"), &["AGENT_BACKEND=claude-code"]);
}

#[tokio::test]
async fn those_who_may_not_use_a_cli_get_the_model_or_are_told() {
    let (chat, model) = (FakeChat::start(Kind::Slack), FakeModel::echo());
    let (banto, general) = (on_stand_in().in_chat(&chat).env("SLACK_REPLY_IN_THREAD", "false"), chat.general());
    let daemon = banto.serve().await.ready().await;
    chat.say(Who::Bob, &general, "@banto Hello");
    chat.reply(&general, "only for admins").await;
    daemon.stop().await;
    let banto = banto.on(&model, Wire::Chat);
    let _daemon = banto.serve().await.ready().await;
    chat.say(Who::Bob, &general, "@banto Anyone?");
    chat.reply(&general, "Anyone?").await;
    assert_eq!(starts(&banto), [""; 0]);
    chat.say(Who::Alice, &general, "@banto Hello");
    chat.reply(&general, "process").await;
}

#[tokio::test]
async fn a_job_runs_on_the_cli_without_its_tools() {
    let banto = on_stand_in();
    banto.write("cron/news/CRON.md", "---\nschedule: every hour\n---\nPLEASE_ASK");
    let run = banto.json(&["schedule", "run", "news"]).await;
    assert_has(&starts(&banto)[0], &["--tools= "]);
    assert_has(
        banto.run(&["runs", "show", run["run"].as_str().unwrap()]).await.ok(),
        &["Refused: only an admin's turn"],
    );
}

#[tokio::test]
async fn a_command_in_a_cli_s_answer_is_carried_out() {
    let chat = FakeChat::start(Kind::Discord);
    let (banto, dm) = (on_stand_in().in_chat(&chat), chat.dm(Who::Alice));
    banto.write("workspace/a.txt", "tea");
    let _daemon = banto.serve().await.ready().await;
    chat.say(Who::Alice, &dm, "PLEASE_ATTACH");
    chat.reply(&dm, "Here it is:").await;
    let files = Vec::from_iter(chat.replies(&dm).into_iter().flat_map(|message| message.files));
    assert_eq!((files, chat.texts(&dm).concat().contains("MEDIA")), (vec![("a.txt".into(), b"tea".into())], false));
}
