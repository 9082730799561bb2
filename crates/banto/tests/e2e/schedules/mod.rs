//! Jobs, reminders and the heartbeat. The scheduler goes by the database's clock, which these tests set.

mod authority;
mod chat;
mod files;
mod heartbeat;
mod outcomes;
mod times;

use banto_testkit::chat::{FakeChat, Kind};
use banto_testkit::{Banto, FakeModel, Gate, until};
use serde_json::Value;

use crate::banto_on;
use crate::platforms::{Bot, obey};

/// A Monday, a week before the clocks go forward in New York.
const START: &str = "2031-03-03T08:00:00Z";

/// Stops the clock at this time.
async fn set_clock(banto: &Banto, time: &str) {
    if !banto.path("banto.db").exists() && !banto.path("shared-files.lock").exists() {
        banto.run(&["runs", "list"]).await.ok();
    }
    let now = time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let view = format!("VIEW clock AS SELECT CAST({now} AS BIGINT) AS now_ms");
    match banto.database_url() {
        Some(_) => banto.sql(&[&format!("CREATE OR REPLACE {view}")]),
        None => banto.sql(&["DROP VIEW clock", &format!("CREATE {view}")]),
    };
}

/// banto at [`START`], on a model that does what a message's last line says.
async fn at_start() -> (Banto, FakeModel, Gate) {
    let gate = Gate::closed();
    let held = gate.clone();
    let model = FakeModel::start(move |seen| obey(seen, &held));
    let banto = banto_on(&model);
    set_clock(&banto, START).await;
    (banto, model, gate)
}

/// The same on a chat platform. In a setting, `#news` and `#general` stand for those channels.
async fn bot(kind: Kind, settings: &[(&str, &str)]) -> Bot {
    let chat = FakeChat::start(kind);
    let values =
        settings.iter().map(|(_, value)| value.replace("#news", &chat.news()).replace("#general", &chat.general()));
    let values = Vec::from_iter(values);
    let settings = Vec::from_iter(settings.iter().zip(&values).map(|((name, _), value)| (*name, value.as_str())));
    // A scheduler that has read the real clock would take the years until the start for missed times.
    Bot::after(async |banto| set_clock(banto, START).await, chat, &settings).await
}

async fn add(banto: &Banto, name: &str, arguments: &[&str]) {
    banto.run(&[&["schedule", "add", "--name", name], arguments].concat()).await.ok();
}

fn write_job(banto: &Banto, name: &str, front: &str, body: &str) {
    banto.write(&format!("cron/{name}/CRON.md"), format!("---\n{front}\n---\n{body}\n"));
}

/// Waits until the daemon has stored the job with this in it, and so will run it.
async fn loaded(banto: &Banto, name: &str, part: &str) {
    until(&format!("{name} is stored with {part}"), async || {
        stored(banto, name).is_some_and(|body| body.contains(part))
    })
    .await;
}

fn stored(banto: &Banto, name: &str) -> Option<String> {
    banto.sql(&[&format!("SELECT body FROM jobs WHERE name = '{name}'")]).pop()
}

async fn job(banto: &Banto, name: &str) -> Value {
    let jobs = banto.json(&["schedule", "list", "--all"]).await;
    jobs.as_array().unwrap().iter().find(|job| job["name"] == name).cloned().unwrap_or_default()
}

/// Oldest first, each as `START[×TIMES] [STATUS DELIVERY]`.
async fn history(banto: &Banto, name: &str) -> Vec<String> {
    let line = |each: &Value| match each["status"].as_str() {
        Some(status) => format!("{} {status} {}", each["start"], each["delivery"]).replace('"', ""),
        None => format!("{}×{}", each["start"], each["times"]).replace('"', ""),
    };
    banto.json(&["schedule", "history", name]).await.as_array().unwrap().iter().rev().map(line).collect()
}

async fn history_becomes(banto: &Banto, name: &str, expected: &[&str]) {
    until(&format!("{name} has the history {expected:?}"), async || history(banto, name).await == expected).await;
}

/// Sets the clock, and waits until the job's run for that time has ended. Returns how it went.
async fn tick(banto: &Banto, name: &str, time: &str) -> Value {
    let before = job(banto, name).await["last"]["run"].clone();
    set_clock(banto, time).await;
    let has_ended = async || {
        let last = &job(banto, name).await["last"];
        last["run"] != before && ["done", "failed"].contains(&last["status"].as_str().unwrap_or_default())
    };
    until(&format!("{name} has run at {time}"), has_ended).await;
    job(banto, name).await["last"].clone()
}

/// Returns once the scheduler has dealt with all that is due, which a reminder that is due as well shows.
async fn settle(banto: &Banto) {
    let name = format!("mark-{}", fastrand::u32(..));
    add(banto, &name, &["--remind", "in 1 year", "mark"]).await;
    let (now, named) = (banto.sql(&["SELECT now_ms FROM clock"]).concat(), format!("name = '{name}'"));
    banto.edit_bodies("jobs", &named, |job| job["next_at"] = now.parse().unwrap());
    banto.sql(&[&format!("UPDATE jobs SET due_at = {now} WHERE {named}")]);
    history_becomes(banto, &name, &["on_time done pending"]).await;
}
