//! When jobs run: calendars, clock changes, downtime and crashes.

use banto_testkit::assert_has;

use super::*;
use crate::banto;

async fn next(expression: &str, zone: &str, after: &str) -> Vec<String> {
    let output = banto().run(&["schedule", "next", expression, "--tz", zone, "--after", after, "--count", "3"]).await;
    output.ok().lines().map(String::from).collect()
}

#[tokio::test]
async fn weekdays_and_days_of_the_month_are_read_as_crontab_reads_them() {
    let days = async |expression| {
        next(expression, "UTC", "2031-03-06T12:00:00Z").await.join(" ").replace("T09:00:00+00:00", "")
    };
    assert_eq!(days("0 9 * * 1-5").await, "2031-03-07 2031-03-10 2031-03-11");
    for sunday in ["0 9 * * 0", "0 9 * * 7", "0 9 * * SUN", "毎週日曜日 ９時"] {
        assert_eq!(days(sunday).await, "2031-03-09 2031-03-16 2031-03-23");
    }
    assert_eq!(days("0 9 13 * 5").await, "2031-03-07 2031-03-13 2031-03-14");
    assert_eq!(days("0 9 L * *").await, "2031-03-31 2031-04-30 2031-05-31");
    assert_eq!(days("0 9 * * 5#2").await, "2031-03-14 2031-04-11 2031-05-09");
    assert_eq!(days("0 9 5/10 * *").await, "2031-03-15 2031-03-25 2031-04-05");
    assert_eq!(days("tomorrow at 9").await, "2031-03-07");
}

#[tokio::test]
async fn a_time_that_is_invalid_never_comes_or_is_past_is_refused_with_an_example() {
    let banto = banto();
    for (expression, why) in [
        ("0 9 30 2 *", "never comes"),
        ("61 * * * *", "not a valid"),
        ("2020-01-01 9:00", "in the past"),
        ("soonish", "does not say when"),
    ] {
        assert_has(banto.run(&["schedule", "next", expression]).await.failed(2), &[why, "For example", "0 9 * * 1-5"]);
        assert_has(banto.run(&["schedule", "add", expression, "tea"]).await.failed(2), &[why, "For example"]);
    }
    assert_has(banto.run(&["schedule", "next", "9:00", "--tz", "EST"]).await.failed(2), &["America/New_York"]);
    assert_eq!(banto.json(&["schedule", "list"]).await, serde_json::json!([]));
}

#[tokio::test]
async fn a_skipped_or_repeated_time_comes_once_and_an_hourly_job_follows_the_clocks() {
    let (spring, autumn, zone) = ("2031-03-08T12:00:00Z", "2031-11-02T04:45:00Z", "America/New_York");
    assert_eq!(next("30 2 * * *", zone, spring).await[..2], ["2031-03-09T03:00:00-04:00", "2031-03-10T02:30:00-04:00"]);
    assert_eq!(next("30 1 * * *", zone, autumn).await[..2], ["2031-11-02T01:30:00-04:00", "2031-11-03T01:30:00-05:00"]);
    assert_eq!(next("30 * * * *", zone, autumn).await[..2], ["2031-11-02T01:30:00-04:00", "2031-11-02T01:30:00-05:00"]);

    let (banto, _model, _) = at_start().await;
    set_clock(&banto, spring).await;
    add(&banto, "gap", &["--remind", "--tz", zone, "30 2 * * *", "x"]).await;
    let _daemon = banto.serve().await;
    assert_eq!(tick(&banto, "gap", "2031-03-09T07:00:00Z").await["due_at"], "2031-03-09T03:00:00-04:00");
    assert_eq!(history(&banto, "gap").await, ["on_time done pending"]);

    set_clock(&banto, autumn).await;
    add(&banto, "daily", &["--remind", "--tz", zone, "30 1 * * *", "x"]).await;
    add(&banto, "hourly", &["--remind", "--tz", zone, "30 * * * *", "x"]).await;
    tick(&banto, "hourly", "2031-11-02T05:30:00Z").await;
    tick(&banto, "hourly", "2031-11-02T06:30:00Z").await;
    assert_eq!(history(&banto, "hourly").await, ["on_time done pending"; 2]);
    assert_eq!(history(&banto, "daily").await, ["on_time done pending"]);
}

#[tokio::test]
async fn a_job_keeps_its_own_zone_and_the_model_is_told_it() {
    let (banto, model, _) = at_start().await;
    let made =
        banto.run(&["schedule", "add", "--name", "india", "--tz", "Asia/Kolkata", "every day at 9am", "say hi"]).await;
    assert_has(made.ok(), &["Asia/Kolkata", "Tue 2031-03-04 09:00, Wed 2031-03-05 09:00, Thu 2031-03-06 09:00"]);
    set_clock(&banto, "2031-03-07T20:00:00Z").await;
    let banto = banto.env("TIMEZONE", "America/New_York");
    add(&banto, "york", &["every day at 9am", "say hi"]).await;

    let banto = banto.env("TIMEZONE", "Asia/Tokyo");
    let _daemon = banto.serve().await;
    assert_eq!(job(&banto, "york").await["next"][1], "2031-03-09T09:00:00-04:00");
    assert_eq!(tick(&banto, "india", "2031-03-08T03:30:00Z").await["start"], "on_time");
    assert_has(&model.last().raw, &["Sat 2031-03-08 09:00 (Asia/Kolkata)"]);
}

#[tokio::test]
async fn after_downtime_a_job_catches_up_once_or_is_missed_and_looking_changes_nothing() {
    let (banto, model, _) = at_start().await;
    add(&banto, "hourly", &["0 * * * *", "say hourly"]).await;
    add(&banto, "daily", &["0 9 * * *", "say daily"]).await;
    add(&banto, "task", &["--task", "at 9:00", "say task"]).await;
    add(&banto, "tea", &["at 9:00", "Tea"]).await;
    write_job(&banto, "filed", "schedule: 0 9 * * *", "say filed");
    set_clock(&banto, "2031-03-03T14:20:00Z").await;
    let before = ["hourly", "tea"].map(|name| stored(&banto, name));
    for command in [&["schedule", "list"][..], &["schedule", "history"], &["ask", "/schedule list"]] {
        banto.run(command).await.ok();
    }
    assert_eq!((["hourly", "tea"].map(|name| stored(&banto, name)), stored(&banto, "filed")), (before, None));

    let _daemon = banto.serve().await;
    history_becomes(&banto, "hourly", &["missed×5", "late done pending"]).await;
    history_becomes(&banto, "tea", &["late done pending"]).await;
    settle(&banto).await;
    assert_eq!([history(&banto, "daily").await, history(&banto, "task").await], [["missed×1"]; 2]);
    assert_eq!((model.count(), &job(&banto, "hourly").await["next"][0]), (1, &"2031-03-03T15:00:00+00:00".into()));
    let shown = banto.run_with_input(&["chat"], "").await.stderr;
    assert_has(
        &shown,
        &["⏰ Tea\n(Late: this was due at Mon 2031-03-03 09:00", "Job `task` missed 1", "[hourly] hourly"],
    );

    // A clock that is put back repeats nothing.
    set_clock(&banto, "2031-03-03T14:00:00Z").await;
    settle(&banto).await;
    assert_eq!(history(&banto, "hourly").await.len(), 2);
}

#[tokio::test]
async fn a_wrong_clock_or_another_zone_neither_parks_nor_revives_a_job() {
    let (banto, _model, _) = at_start().await;
    add(&banto, "hourly", &["every hour", "say hi"]).await;
    write_job(&banto, "once", "schedule: 0 9 * * *\noneshot: true", "say once");
    let daemon = banto.serve().await;
    loaded(&banto, "once", "say once").await;
    tick(&banto, "once", "2031-03-03T09:00:00Z").await;
    history_becomes(&banto, "hourly", &["on_time done pending"]).await;
    tick(&banto, "hourly", "2032-03-03T09:00:00Z").await;
    daemon.stop().await;

    set_clock(&banto, "2031-03-03T09:30:00Z").await;
    let banto = banto.env("TZ", "Asia/Tokyo");
    let _daemon = banto.serve().await;
    settle(&banto).await;
    assert_eq!(job(&banto, "hourly").await["next"][0], "2031-03-03T10:00:00+00:00");
    assert_eq!(job(&banto, "once").await["state"], "finished");
    assert_eq!(banto.run(&["schedule", "run", "1"]).await.ok(), "once");
}

#[tokio::test]
async fn a_reminder_a_year_away_waits_for_its_time_and_calls_no_model() {
    let (banto, model, _) = at_start().await;
    let daemon = banto.serve().await;
    assert_has(
        &daemon.ask("c", "/schedule add --name far in 1 year renew the domain").await,
        &["Wed 2032-03-03 08:00"],
    );
    set_clock(&banto, "2032-03-03T07:59:59Z").await;
    settle(&banto).await;
    daemon.stop().await;
    assert_eq!(history(&banto, "far").await, [""; 0]);

    let daemon = banto.serve().await;
    tick(&banto, "far", "2032-03-03T08:00:00Z").await;
    assert_eq!(daemon.messages("c").await[2..], ["assistant: ⏰ renew the domain"]);
    assert_eq!((model.count(), &job(&banto, "far").await["state"]), (0, &"finished".into()));
}

#[tokio::test]
async fn a_kill_at_the_due_time_fires_each_job_once() {
    let (banto, model, gate) = at_start().await;
    let mut daemon = banto.serve().await;
    daemon.ask("c", "/schedule add --remind --name tea every hour Tea").await;
    let mut random = fastrand::Rng::with_seed(6);
    for hour in 9..21 {
        daemon.process.kill().await;
        set_clock(&banto, &format!("2031-03-03T{hour:02}:00:00Z")).await;
        // A daemon queues what is due just after it says that it is listening.
        let dying = banto.serve().await;
        tokio::time::sleep(std::time::Duration::from_micros(random.u64(..15_000))).await;
        dying.process.kill().await;
        daemon = banto.serve().await;
        history_becomes(&banto, "tea", &vec!["on_time done none"; hour - 8]).await;
    }
    assert_eq!(daemon.messages("c").await[2..], ["assistant: ⏰ Tea"; 12]);

    add(&banto, "once", &["--task", "in 5 minutes", "stuck"]).await;
    set_clock(&banto, "2031-03-03T20:05:00Z").await;
    model.until_called(1).await;
    daemon.process.kill().await;
    gate.open();
    let _daemon = banto.serve().await;
    history_becomes(&banto, "once", &["on_time done pending"]).await;
    settle(&banto).await;
    assert_eq!((history(&banto, "once").await.len(), model.count()), (1, 2));
}

#[tokio::test]
async fn two_daemons_share_each_occurrence_and_runs_of_one_job_never_overlap() {
    let (banto, model, gate) = at_start().await;
    add(&banto, "slow", &["every 10 minutes", "stuck"]).await;
    let _daemons = (banto.serve().await, banto.serve().await);
    set_clock(&banto, "2031-03-03T08:10:00Z").await;
    model.until_called(1).await;
    for (time, skipped) in [("2031-03-03T08:20:00Z", "skipped×1"), ("2031-03-03T08:30:00Z", "skipped×2")] {
        set_clock(&banto, time).await;
        until("it is skipped", async || history(&banto, "slow").await.last().unwrap() == skipped).await;
    }
    assert_has(banto.run(&["schedule", "run", "slow"]).await.failed(2), &["still at work"]);
    gate.open();
    history_becomes(&banto, "slow", &["on_time done pending", "skipped×2"]).await;
}

#[tokio::test]
async fn startup_jobs_run_at_each_start_unless_that_is_turned_off() {
    let (banto, _model, _) = at_start().await;
    add(&banto, "boot", &["起動時", "say up"]).await;
    write_job(&banto, "filed", "schedule: startup", "say up");
    for starts in 1..=2 {
        let daemon = banto.serve().await;
        for name in ["boot", "filed"] {
            until("it has run", async || {
                history(&banto, name).await.iter().filter(|each| each.contains("done")).count() == starts
            })
            .await;
        }
        daemon.stop().await;
    }
    let banto = banto.env("STARTUP_ENABLED", "false");
    let daemon = banto.serve().await;
    settle(&banto).await;
    daemon.stop().await;

    let banto = banto.env("STARTUP_ENABLED", "true").env("SCHEDULER_ENABLED", "false");
    let daemon = banto.serve().await;
    assert_has(&daemon.ask("c", "/schedule in 1 minute tea").await, &["SCHEDULER_ENABLED"]);
    daemon.stop().await;
    assert_eq!(history(&banto, "boot").await.len(), 2);
}

#[tokio::test]
async fn a_stagger_delays_the_run_without_making_it_late() {
    let (banto, _model, _) = at_start().await;
    write_job(&banto, "spread", "schedule: 0 9 * * *\nstagger-ms: 36000000", "say hi");
    let _daemon = banto.serve().await;
    loaded(&banto, "spread", "delay").await;
    let delay = stored(&banto, "spread").unwrap().parse::<Value>().unwrap()["delay"].as_i64().unwrap();
    assert!((1..=36_000_000).contains(&delay));
    let at = |delay| {
        ("2031-03-03T09:00:00Z".parse::<jiff::Timestamp>().unwrap() + jiff::SignedDuration::from_millis(delay))
            .to_string()
    };
    set_clock(&banto, &at(delay - 1)).await;
    settle(&banto).await;
    assert_eq!(history(&banto, "spread").await, [""; 0]);
    assert_eq!(tick(&banto, "spread", &at(delay)).await["start"], "on_time");
}

#[tokio::test]
async fn an_open_terminal_runs_its_own_jobs_with_no_daemon() {
    let (banto, _model, _) = at_start().await;
    banto.run(&["ask", "/schedule --name tea in 5 minutes Tea"]).await.ok();
    add(&banto, "news", &["--task", "in 5 minutes", "say Headlines"]).await;
    banto.run(&["ask", "--conversation", "other", "/schedule --name other in 5 minutes Not here"]).await.ok();
    let chat = banto.spawn(&["chat"]);
    set_clock(&banto, "2031-03-03T08:05:00Z").await;
    history_becomes(&banto, "tea", &["on_time done delivered"]).await;
    history_becomes(&banto, "news", &["on_time done delivered"]).await;
    assert_has(&chat.finish().await.stderr, &["[tea] ⏰ Tea", "[news] Headlines"]);
    assert_eq!(history(&banto, "other").await, [""; 0]);
}

#[tokio::test]
async fn a_longer_grace_lets_a_job_run_hours_late() {
    let (banto, _model, _) = at_start().await;
    add(&banto, "daily", &["0 9 * * *", "say daily"]).await;
    set_clock(&banto, "2031-03-03T14:20:00Z").await;
    let banto = banto.env("SCHEDULE_GRACE_MINUTES", "600");
    let _daemon = banto.serve().await;
    history_becomes(&banto, "daily", &["late done pending"]).await;
}
