//! Workers that die or get stuck, and a database that goes away.

use banto_testkit::{Answer, Banto, FakeModel, Gate, Postgres, assert_has, until};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::json;

use super::obedient;
use crate::storage::on_file;
use crate::{banto_on, scripted};

fn stuck_once() -> (Banto, FakeModel) {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed()), Answer::text("Taken over.")]);
    (banto.on_postgres(), model)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gives_a_dead_worker_s_run_to_another_and_one_that_is_stopped_hands_it_back() {
    // With the longer lease, only handing back can free the run.
    for (is_killed, lease) in [(true, "3"), (false, "3600")] {
        let (banto, model) = stuck_once();
        let banto = banto.env("WORKER_LEASE", lease);
        let (first, other) = (banto.serve().await, banto.colleague());
        let run = first.send("c", "One").await;
        model.until_called(1).await;
        let second = other.serve().await;
        if is_killed {
            first.process.kill().await
        } else {
            first.stop().await
        }
        assert_eq!(second.ended(&run).await["reply"], "Taken over.");
    }
}

#[tokio::test]
async fn a_claim_whose_answer_was_lost_does_not_strand_its_run() {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed()), Answer::text("Again.")]);
    let daemon = banto.serve().await;
    let run = daemon.send("c", "One").await;
    model.until_called(1).await;
    banto.sql(&["UPDATE runs SET fence = fence + 1"]);
    assert_eq!(daemon.ended(&run).await["reply"], "Again.");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_going_away_refuses_new_work_and_keeps_a_reply_that_was_paid_for() {
    let (mut postgres, gate) = (Postgres::start().await, Gate::closed());
    let model = FakeModel::script([Answer::text("Paid for once.").behind(&gate), Answer::text("Back.")]);
    let banto = on_file(&model).env("DATABASE_URL", &postgres.url());
    let daemon = banto.serve().await;
    let run = daemon.send("c", "One").await;
    model.until_called(1).await;

    postgres.crash();
    let (status, body) = daemon.post("c", json!({"text": "Refused"})).await;
    assert_eq!(status, 503);
    until("it is not ready", async || daemon.health().await == 503).await;
    assert_has(body["error"].as_str().unwrap(), &["not accepted", "PostgreSQL"]);
    assert_has(banto.ask("Hi").await.failed(1), &["cannot be reached", "Check that it runs"]);
    gate.open();
    until("the reply is waiting", async || banto.logs().contains("waiting for the database")).await;

    let late = banto.colleague();
    let resume = async {
        until("the late one waits", async || late.logs().contains("waiting for postgresql://")).await;
        postgres.resume().await;
    };
    let (late_daemon, ()) = tokio::join!(late.serve(), resume);
    assert_eq!(late_daemon.ended(&run).await["reply"], "Paid for once.");
    assert_eq!((daemon.ready().await.ask("c", "Two").await.as_str(), model.count()), ("Back.", 2));
    assert!(!(banto.logs() + &late.logs()).contains("passw0rd"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_reached_over_tls_by_url_or_by_parts_and_a_refusal_names_the_fix() {
    let (postgres, model) = (Postgres::start().await, FakeModel::echo());
    let (url, certificate) = (postgres.url(), postgres.certificate.to_str().unwrap());
    let at = |url: &str| on_file(&model).env("DATABASE_URL", url);
    let encrypted =
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'banto'";
    for (options, is_encrypted) in [("", "t"), ("?sslmode=disable", "f")] {
        let banto = at(&format!("{url}{options}"));
        let daemon = banto.serve().await;
        until("only this one is connected", async || banto.sql(&[encrypted]) == [is_encrypted]).await;
        daemon.stop().await;
    }
    let verified = format!("{url}?sslmode=verify-full");
    assert_has(at(&verified).run(&["serve"]).await.failed(1), &["certificate", "sslmode"]);
    at(&verified).env("SSL_CERT_FILE", certificate).ask("Hi").await.ok();
    at(&format!("{verified}&sslrootcert={certificate}")).ask("Hi").await.ok();
    assert_has(
        at(&url.replace("made-up", "wrong")).run(&["serve"]).await.failed(1),
        &["password authentication failed"],
    );
    assert_has(at(&url.replace("/postgres", "/other")).ask("Hi").await.failed(1), &["does not exist"]);

    let (banto, port) = (on_file(&model), url.rsplit([':', '/']).nth(1).unwrap());
    let section = format!(
        "database: {{host: 127.0.0.1, port: {port}, name: postgres, user: banto, password: made-up/db-passw0rd}}"
    );
    banto.write("config.yaml", section);
    assert_has(banto.run(&["doctor"]).await.ok(), &["ok    database   postgresql://banto@127.0.0.1"]);
    let shown = [banto.run(&["config"]).await.stdout, at(&url).run(&["config"]).await.stdout].concat();
    assert!(!shown.contains("passw0rd") && !banto.path("banto.db").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_ends_the_transaction_of_a_frozen_worker() {
    let (banto, _model, _gate) = obedient();
    let banto = banto.env("WORKER_LEASE", "4");
    let (frozen, other) = (banto.serve().await, banto.colleague());
    frozen.ask("c", "One").await;
    let second = other.serve().await;
    // While it is frozen, its transaction gets the conversation's row and keeps it.
    banto.sql(&[
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END'",
        "CREATE TRIGGER dawdle AFTER INSERT ON runs FOR EACH ROW WHEN (NEW.input LIKE '%Lost%') EXECUTE FUNCTION dawdle()",
    ]);
    let freeze = async {
        let asleep = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        until("it is in its transaction", async || !banto.sql(&[asleep]).is_empty()).await;
        frozen.process.signal(rustix::process::Signal::STOP);
        second.ask("c", "Two").await;
        frozen.process.signal(rustix::process::Signal::CONT);
    };
    assert_eq!(tokio::join!(frozen.post("c", json!({"text": "Lost"})), freeze).0.0, 503);
    assert_eq!(second.messages("c").await, ["user: One", "assistant: re: One", "user: Two", "assistant: re: Two"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_runs_that_wait_for_one_lock_leave_the_worker_its_leases_and_its_connections() {
    let (banto, _model, _gate) = obedient();
    let banto = banto.env("WORKER_LEASE", "3").env("DATABASE_POOL_SIZE", "2").env("DATABASE_MAX_OVERFLOW", "0");
    let other = banto.colleague();
    let (busy, _rival) = (banto.serve().await, other.serve_as("producer").await);
    banto.sql(&[
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END'",
        "CREATE TRIGGER dawdle AFTER INSERT ON calls FOR EACH ROW EXECUTE FUNCTION dawdle()",
    ]);
    let ask = async |number| busy.ask(&format!("c{number}"), "Hi").await;
    assert_eq!(futures_util::future::join_all((0..12).map(ask)).await, ["re: Hi"; 12]);
    assert_eq!(banto.sql(&["SELECT MAX(fence) FROM runs WHERE kind = 'chat'"]), ["1"]);
}

#[tokio::test]
async fn health_stays_fresh_during_a_long_run() {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed())]);
    banto.write("config.yaml", "continuous:\n  healthcheck: {dir: alive, update_interval_seconds: 0.1}\n");
    let banto = banto.env("WORKER_WATCHDOG", "3");
    let daemon = banto.serve().await;
    daemon.send("c", "One").await;
    model.until_called(1).await;
    let past_the_watchdog = jiff::Timestamp::now() + std::time::Duration::from_secs(4);
    for file in ["alive/producer.health", "alive/consumer.health"] {
        let time = || std::fs::read_to_string(banto.path(file)).ok()?.parse::<jiff::Timestamp>().ok();
        until("the file is written again", async || time() > Some(past_the_watchdog)).await;
    }
    let banto = banto.env("PORT", daemon.origin.rsplit(':').next().unwrap());
    assert_eq!(banto.run(&["health"]).await.ok(), "ok");
    let closed = banto_testkit::ClosedPort::hold();
    let stopped = banto.colleague().env("PORT", closed.address().rsplit(':').next().unwrap());
    assert_has(stopped.run(&["health"]).await.failed(1), &["does not answer"]);
}

#[tokio::test]
async fn a_wedged_daemon_exits_and_its_run_goes_on_after_the_restart() {
    let model = FakeModel::echo();
    let banto = banto_on(&model).env("WORKER_WATCHDOG", "3");
    let daemon = banto.serve().await;
    // Opening a pipe waits for a writer, as opening a file on a lost network disk waits for that.
    mknodat(CWD, banto.path("AGENT.md"), FileType::Fifo, Mode::RUSR, 0).unwrap();
    let _ = daemon
        .request("POST", "/api/v1/conversations/c/messages")
        .bearer_auth(banto_testkit::TOKEN)
        .body(r#"{"text": "One"}"#)
        .send()
        .await;
    assert_eq!(daemon.process.finish().await.code, Some(1));
    assert_has(&banto.logs(), &["stood still"]);

    std::fs::remove_file(banto.path("AGENT.md")).unwrap();
    let daemon = banto.serve().await;
    until("it is answered", async || daemon.messages("c").await == ["user: One", "assistant: re: One"]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gets_no_more_connections_than_the_pool_and_its_overflow() {
    let (banto, _model, _gate) = obedient();
    let banto = banto.env("DATABASE_POOL_SIZE", "1").env("DATABASE_MAX_OVERFLOW", "2");
    let producer = banto.serve_as("producer").await;
    banto.sql(&[
        "CREATE TABLE busy (count BIGINT)",
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); PERFORM pg_stat_clear_snapshot();
         INSERT INTO busy SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = ''PgSleep'';
         PERFORM pg_sleep(0.5); RETURN NULL; END'",
        "CREATE TRIGGER dawdle AFTER INSERT ON runs FOR EACH ROW EXECUTE FUNCTION dawdle()",
    ]);
    let send = async |number| producer.send(&format!("c{number}"), "Hi").await;
    futures_util::future::join_all((0..6).map(send)).await;
    // Each counts the others.
    let most = banto.sql(&["SELECT MAX(count) FROM busy"]).concat();
    assert!(["1", "2"].contains(&most.as_str()), "{most}");
}
