//! `CRON.md`.

use banto_testkit::assert_has;
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_file_is_reloaded_on_edit_and_its_last_good_version_outlasts_a_break_and_a_restart() {
    let mut bot = bot(Kind::Discord, &[("REPORT_CHANNEL_ID", "#news")]).await;
    let (general, news) = (bot.chat.general(), bot.chat.news());
    write_job(&bot.banto, "greet", &format!("schedule: */30 * * * *\nchannel: {general}"), "say one");
    bot.chat.reply(&news, "Job `greet` is set for `*/30 * * * *`").await;
    tick(&bot.banto, "greet", "2031-03-03T08:30:00Z").await;
    write_job(&bot.banto, "greet", &format!("schedule: \"0 9 * * *\" # mornings\nchannel: <#{general}>"), "say two");
    loaded(&bot.banto, "greet", "say two").await;

    write_job(&bot.banto, "greet", "schedule: 0 9 * * *\nsesion-mode: shared", "say three");
    assert_has(
        &bot.chat.reply(&news, "cron/greet/CRON.md:3").await.text,
        &["sesion-mode", "session-mode", "last good version"],
    );
    assert_has(&bot.banto.run(&["schedule", "list"]).await.stderr, &["cron/greet/CRON.md:3"]);
    assert_has(&bot.banto.run(&["doctor"]).await.stdout, &["FAIL  jobs", "cron/greet/CRON.md:3"]);
    bot = bot.crash(|_| {}).await;
    tick(&bot.banto, "greet", "2031-03-03T09:00:00Z").await;
    bot.chat.reply(&general, "two").await;
    assert_eq!(bot.chat.texts(&general), ["one", "two"]);

    std::fs::remove_dir_all(bot.banto.path("cron/greet")).unwrap();
    bot.chat.reply(&news, "Job `greet` is removed").await;
    assert_eq!((job(&bot.banto, "greet").await, history(&bot.banto, "greet").await.len()), (Value::Null, 2));
}

#[tokio::test]
async fn each_broken_file_is_named_with_its_fix_and_the_rest_load_as_editors_save_them() {
    let (banto, _model, _) = at_start().await;
    let broken = [
        ("a", "schedule: 0 9 30 2 *", "a/CRON.md:2: `0 9 30 2 *` never comes"),
        ("b", "enabled: true", "b/CRON.md: it has no schedule"),
        ("c", "schedule: 9:00\nenabled: maybe", "c/CRON.md:3: `enabled`: `maybe` is not true or false"),
        ("d", "schedule: 9:00\nSchedule: 10:00", "d/CRON.md:3: this key is set twice"),
        ("e", "schedule: 9:00\ntimezone: Tokyo", "Asia/Tokyo"),
        ("f", "schedule: 9:00\nbudget: lots", "such as 50000 or $0.50"),
        ("g", "schedule: 9:00\nchannel: general", "Copy ID"),
        ("Old copy", "schedule: 9:00", "Old copy/CRON.md: name its folder"),
    ];
    broken.iter().for_each(|(name, front, _)| write_job(&banto, name, front, "Do it."));
    write_job(&banto, "empty", "schedule: 9:00", " ");
    write_job(&banto, "_parked", "schedule: 9:00", "Do it.");
    banto.write("cron/loose.md", "---\nschedule: 9:00\n---\nDo it.");
    let text = "\u{feff}---\r\nSchedule： 毎日　９時\r\nsession_mode: 'Shared'\r\ntools:\r\n  - read\r\n  - exce\r\nbudget: 50k, $0.25\r\n---\r\nおはよう\r\n";
    banto.write("cron/good/CRON.md", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));

    let listed = banto.run(&["schedule", "list", "--json"]).await;
    assert_has(&listed.stderr, &broken.map(|(_, _, why)| why));
    assert_has(
        &listed.stderr,
        &["empty/CRON.md: it has no instructions", "loose.md: a job's file must be", "no tool `exce`"],
    );
    let jobs: Value = listed.ok().parse().unwrap();
    let facts =
        ["name", "enabled", "session_mode", "tools", "daily_tokens", "daily_cost_usd", "text"].map(|key| &jobs[0][key]);
    assert_eq!(
        json!([facts, jobs[1]]),
        json!([["good", true, "shared", ["read", "exce"], 50000, 0.25, "おはよう"], null])
    );
}

#[tokio::test]
async fn only_a_shared_job_sees_its_earlier_runs_and_a_oneshot_runs_once() {
    let (banto, model, _) = at_start().await;
    write_job(&banto, "shared", "schedule: 0 * * * *\nsession-mode: shared", "shared");
    write_job(&banto, "isolated", "schedule: 0 * * * *", "isolated");
    write_job(&banto, "once", "schedule: 0 * * * *\noneshot: true", "once");
    write_job(&banto, "off", "schedule: 0 * * * *\nenabled: false", "off");
    let _daemon = banto.serve().await;
    loaded(&banto, "shared", "").await;
    set_clock(&banto, "2031-03-03T09:00:00Z").await;
    for name in ["shared", "isolated", "once"] {
        history_becomes(&banto, name, &["on_time done none"]).await;
    }
    write_job(&banto, "once", "schedule: 0 * * * *\noneshot: true", "once, reworded");
    loaded(&banto, "once", "reworded").await;
    set_clock(&banto, "2031-03-03T10:00:00Z").await;
    model.until_called(5).await;
    settle(&banto).await;
    let mut asked = Vec::from_iter(model.seen().iter().map(|seen| format!("{} {}", seen.said(), seen.turns.len())));
    asked.sort();
    assert_eq!(asked, ["isolated 1", "isolated 1", "once 1", "shared 1", "shared 3"]);
}

#[tokio::test]
async fn a_request_about_a_filed_job_changes_only_those_lines_of_its_file() {
    let (banto, _model, _) = at_start().await;
    let (path, front) = ("cron/greet/CRON.md", "# Mornings\nschedule: 0 9 * * *\ntools:\n  - read");
    write_job(&banto, "greet", front, "say hi");
    assert_has(banto.run(&["schedule", "toggle", "greet"]).await.ok(), &["is off"]);
    assert_eq!(banto.read(path), format!("---\n{front}\nenabled: false\n---\nsay hi\n"));
    assert_eq!(banto.run(&["schedule", "run", "greet"]).await.ok(), "hi");
    assert_has(banto.run(&["schedule", "toggle", "1"]).await.ok(), &["Mon 2031-03-03 09:00"]);

    add(&banto, "greet", &["--tools", "glob", "every weekday at 7", "say hello"]).await;
    assert_eq!(
        banto.read(path),
        "---\n# Mornings\nschedule: \"every weekday at 7\"\ntools: glob\nenabled: true\n---\nsay hello\n"
    );
    banto.run(&["schedule", "remove", "greet"]).await.ok();
    assert!(!banto.path(path).exists() && banto.read("cron/greet/CRON.md.removed").contains("say hello"));
    assert_has(banto.run(&["schedule", "toggle", "greet"]).await.failed(2), &["no job `greet`"]);
}

#[tokio::test]
async fn among_many_files_a_job_is_read_again_before_it_runs() {
    let (banto, model, _) = at_start().await;
    (0..500).for_each(|number| write_job(&banto, &format!("a{number}"), "schedule: 0 0 1 1 *", "far"));
    write_job(&banto, "edited", "schedule: 0 9 * * *", "old");
    write_job(&banto, "gone", "schedule: 0 9 * * *", "gone");
    let _daemon = banto.serve().await;
    loaded(&banto, "gone", "").await;
    write_job(&banto, "edited", "schedule: 0 9 * * *", "new");
    std::fs::remove_file(banto.path("cron/gone/CRON.md")).unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    tick(&banto, "edited", "2031-03-03T09:00:00Z").await;
    assert_eq!((model.count(), model.last().said(), stored(&banto, "gone")), (1, "new", None));
}
