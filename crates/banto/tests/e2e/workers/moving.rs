//! `banto db migrate-to`.

use banto_testkit::{Banto, FakeModel, Wire, assert_has, until};
use serde_json::json;

use crate::banto;
use crate::storage::on_file;

fn rows(banto: &Banto, table: &str) -> Vec<String> {
    let mut rows = banto.sql(&[&format!("SELECT * FROM {table}")]);
    rows.sort();
    rows
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gets_a_home_whole_and_another_machine_goes_on_with_it() {
    let (model, target) = (FakeModel::echo(), banto().on_postgres());
    let (old, url) = (on_file(&model), target.database_url().unwrap());
    assert_has(old.run(&["db", "migrate-to", url]).await.failed(2), &["banto.db does not exist"]);
    old.write("AGENT.md", "You are Mochi.");
    let daemon = old.serve().await;
    daemon.ask("c", "猫の名前は 'ビスケット' \\ です").await;
    let message = json!({"text": "Look", "attachments": [{"name": "a.txt", "data": "dGVh"}]});
    daemon.ended(daemon.post("c", message).await.1["run"].as_str().unwrap()).await;
    let ann = daemon.user("ann", json!({"admin": true})).await;
    ann.ok("PUT", "me/settings", json!({"provider": "openai", "model": "mine", "api_key": "sk-made-up-own-key"})).await;
    old.run(&["memory", "add", "The boiler was serviced."]).await.ok();
    old.run(&["schedule", "add", "--name", "tea", "--remind", "in 1 year", "Tea"]).await.ok();
    assert_has(old.run(&["db", "migrate-to", url]).await.failed(1), &["Stop it first"]);
    daemon.stop().await;
    let producer = old.serve_as("producer").await;
    let queued = producer.send("c", "Still there?").await;
    producer.stop().await;

    let old = old.env("DATABASE_URL", url);
    assert_has(old.run(&["serve"]).await.failed(2), &["is empty", "banto db migrate-to"]);
    let old = old.without("DATABASE_URL");
    let consumer = target.colleague().on(&model, Wire::Chat);
    let consumer = consumer.serve_as("consumer").await;
    let listeners = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN banto'";
    until("it listens", async || target.sql(&[listeners]).len() == 1).await;
    assert_has(old.run(&["db", "migrate-to", url]).await.failed(1), &["is in use"]);
    consumer.stop().await;

    let found = old.json(&["memory", "search", "boiler"]).await;
    assert_has(
        old.run(&["db", "migrate-to", url]).await.ok(),
        &["1 attachments", "DATABASE_URL is in .env", "ENCRYPTION_KEY"],
    );
    assert_has(&old.run(&["config"]).await.stderr, &["was moved to PostgreSQL"]);
    for table in old.sql(&["SELECT name FROM sqlite_schema WHERE type = 'table'"]) {
        let copied = rows(&target, &table);
        let is_added_to = ["files", "attachments", "counters", "state"].contains(&table.as_str());
        let before = rows(&old, &table);
        assert!(
            copied == before || is_added_to && before.iter().all(|row| copied.contains(row)),
            "{table}: {before:#?} {copied:#?}"
        );
    }
    assert_has(old.run(&["db", "migrate-to", url]).await.failed(1), &["already", "nothing was copied"]);

    let new = old.colleague().env("DATABASE_URL", url);
    assert_eq!(new.json(&["memory", "search", "boiler"]).await, found);
    new.run(&["serve"]).await.failed(2);
    let new = new.env("ENCRYPTION_KEY", old.read("encryption-key").trim());
    let daemon = new.serve().await;
    assert_eq!(daemon.ended(&queued).await["reply"], "re: Still there?");
    assert_has(&model.last().raw, &["Mochi", "ビスケット"]);
    assert_eq!(std::fs::read_dir(new.path("workspace/chat-attachments")).unwrap().count(), 1);
    assert_eq!(daemon.try_sign_in("ann", banto_testkit::PASSWORD).await, 303);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gets_the_pause_and_model_keys_in_a_form_that_all_workers_can_use() {
    let (model, target) = (FakeModel::echo(), banto().on_postgres());
    let (old, url) = (on_file(&model), target.database_url().unwrap());
    let daemon = old.serve().await;
    let ann = daemon.user("ann", json!({"admin": true})).await;
    ann.ok("PUT", "me/settings", json!({"provider": "openai", "model": "mine", "api_key": "sk-made-up-own-key"})).await;
    daemon.stop().await;

    let old = old.env("ENCRYPTION_KEY", "made-up-key-for-all");
    old.run(&["tasks", "pause"]).await.ok();
    assert!(!old.run(&["db", "migrate-to", url]).await.ok().contains("first line"));
    let checked = old.colleague().env("DATABASE_URL", url).run(&["doctor"]).await;
    assert!(!checked.ok().contains("cannot be decrypted"));
    assert_eq!(target.sql(&["SELECT value FROM state WHERE name = 'tasks_paused'"]), ["true"]);
}
