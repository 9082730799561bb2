//! `banto logs`, and the transcripts in xangi's layout.

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{Answer, KEY, assert_has};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::scripted;

#[tokio::test]
async fn logs_show_the_latest_runs_and_follow_new_ones() {
    let (banto, _model) =
        scripted([Answer::text("Old"), Answer::read("."), Answer::text("Listed"), Answer::text("Next")]);
    banto.run(&["ask", "Elsewhere"]).await.ok();
    banto.ask("Look").await.ok();
    let shown = banto.run(&["logs", "-n", "1"]).await;
    assert_has(shown.ok(), &["terminal in c", "message   Look", "call      read", "Listed"]);
    assert_eq!((shown.ok().contains("Elsewhere"), shown.ok().matches("Listed").count()), (false, 1));

    let mut following = banto.command(&["logs", "--follow", "--json", "--conversation", "c"]).spawn().unwrap();
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines();
    let mut until_end = async || {
        let mut types = Vec::new();
        while types.last().is_none_or(|last| last != "end") {
            let line: Value = serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap();
            types.push(line["type"].as_str().unwrap().to_owned());
        }
        types
    };
    assert_eq!(until_end().await, ["message", "said", "replied", "tool_result", "replied", "end"]);
    banto.run(&["ask", "Elsewhere"]).await.ok();
    banto.ask("More").await.ok();
    assert_eq!(until_end().await, ["message", "said", "replied", "end"]);
}

#[tokio::test]
async fn transcripts_are_written_by_channel_and_never_fail_a_turn() {
    let chat = FakeChat::start(Kind::Discord);
    let (banto, dm) = (on_stand_in().in_chat(&chat).env("LLM_API_KEY", KEY), chat.dm(Who::Alice));
    banto.ask("Hi").await.ok();
    assert!(!banto.path("logs/transcripts").exists());
    let banto = banto.env("LOG_TRANSCRIPTS", "true");
    banto.write("logs/transcripts", "in the way");
    banto.ask("Hi").await.ok();
    assert_has(&banto.logs(), &["cannot be written"]);

    std::fs::remove_file(banto.path("logs/transcripts")).unwrap();
    let daemon = banto.serve().await.ready().await;
    chat.say(Who::Alice, &dm, &format!("My key is {KEY}"));
    let reply = chat.reply(&dm, "process").await.text;
    chat.say(Who::Alice, &dm, "PLEASE_DIE");
    chat.reply(&dm, "out of luck").await;
    daemon.stop().await;
    let mut days = Vec::from_iter(banto.path("logs/transcripts").read_dir().unwrap().map(|day| day.unwrap().path()));
    days.sort();
    let text: String =
        days.iter().map(|day| std::fs::read_to_string(day.join(format!("{dm}.jsonl"))).unwrap()).collect();
    let lines = Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(
        Value::from_iter(lines.iter().map(|line| line["type"].clone())),
        json!(["prompt", "response", "prompt", "error"])
    );
    assert_has(lines[0]["content"].as_str().unwrap(), &["My key is [hidden]", "[Sent "]);
    assert_eq!(json!([lines[1]["sessionId"], lines[1]["content"]["result"]]), json!(["s", reply]));
}
