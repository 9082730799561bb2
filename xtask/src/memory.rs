//! Measures memory search: how well it recalls, and how fast it is when memory is large.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use banto_testkit::{Banto, Daemon, FakeModel, Wire};
use fastrand::Rng;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::bench::{fill_context, median_ms, row};

const DAYS_FOUND: usize = 5;
const ENTRIES: usize = 100_000;
const QUERIES: usize = 500;
const VOCABULARY: f64 = 30_000.0;
const COMMON: [&str; 12] = ["the", "a", "to", "and", "of", "in", "was", "for", "with", "on", "she", "that"];
const PARTICLES: [&str; 8] = ["の", "を", "に", "は", "で", "と", "が", "した。"];

/// `BANTO_LOCOMO` names a folder of LoCoMo's conversations, one in each JSON file. Its licence keeps it out of this repository.
pub async fn recall(binary: &Path, embeddings: Option<&str>) -> Result<()> {
    let (name, target) =
        if embeddings.is_some() { ("Recall on LoCoMo with embeddings", 88.0) } else { ("Recall on LoCoMo", 83.0) };
    let Some(folder) = std::env::var_os("BANTO_LOCOMO") else {
        println!("| {name} | not measured: set BANTO_LOCOMO | {target} % | |");
        return Ok(());
    };
    let (model, mut asked, mut recalled) = (FakeModel::echo(), 0, 0);
    let (mut loading, mut bytes, mut times) = (Duration::ZERO, 0, Vec::new());
    for file in std::fs::read_dir(folder)? {
        let path = file?.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let sample: Value = serde_json::from_slice(&std::fs::read(path)?)?;
        let (banto, sessions) = (Banto::new(binary).on(&model, Wire::Chat), sessions(&sample)?);
        let banto = embeddings.iter().fold(banto, |banto, name| banto.env("EMBEDDING_MODEL", name));
        let started = Instant::now();
        load(&banto, sessions.values().cloned()).await;
        (loading, bytes) =
            (loading + started.elapsed(), bytes + sessions.values().map(|(_, text)| text.len()).sum::<usize>());
        let daemon = banto.serve().await;
        for question in sample["qa"].as_array().context("there are no questions")? {
            // Such as "D8:6", or several of those in one text.
            let labels = question["evidence"].to_string();
            let numbers = labels.split('D').filter_map(|label| label.split_once(':')?.0.parse().ok());
            let evidence: BTreeSet<_> = numbers.filter_map(|number| Some(sessions.get(&number)?.0.clone())).collect();
            let started = Instant::now();
            let mut days = search(&daemon, question["question"].as_str().unwrap_or_default()).await?;
            times.push(started.elapsed());
            days.truncate(DAYS_FOUND);
            asked += usize::from(!evidence.is_empty());
            recalled += usize::from(!evidence.is_empty() && evidence.iter().all(|day| days.contains(day)));
        }
        daemon.stop().await;
    }
    let share = 100.0 * recalled as f64 / asked as f64;
    println!(
        "| {name}, {recalled} of {asked} questions | {share:.1} % | {target} % | {} |",
        if share >= target { "met" } else { "MISSED" }
    );
    if embeddings.is_some() {
        row("One of those searches, median", median_ms(times), None, "ms");
        row("Indexing, with the model's loading", bytes as f64 / 1000.0 / loading.as_secs_f64(), None, "kB/s");
    }
    Ok(())
}

/// Each dated conversation's day and text, by its number.
fn sessions(sample: &Value) -> Result<BTreeMap<u32, (String, String)>> {
    let (conversation, mut sessions) = (sample.get("conversation").unwrap_or(sample), BTreeMap::new());
    for number in 1.. {
        let Some(turns) = conversation[format!("session_{number}")].as_array() else { break };
        let when =
            conversation[format!("session_{number}_date_time")].as_str().and_then(|when| when.split_once(" on "));
        let day = Date::strptime("%d %B, %Y", when.context("a conversation has no date")?.1)?;
        let line = |turn: &Value| {
            format!("{}: {}\n", turn["speaker"].as_str().unwrap_or_default(), turn["text"].as_str().unwrap_or_default())
        };
        sessions.insert(number, (day.to_string(), turns.iter().map(line).collect()));
    }
    Ok(sessions)
}

pub async fn speed(binary: &Path) -> Result<()> {
    let (model, mut random) = (FakeModel::echo(), Rng::with_seed(5));
    let banto = Banto::new(binary).on(&model, Wire::Chat).env("DAILY_TOKEN_BUDGET", "1000000000");
    let first_day = Date::new(2022, 1, 1)?;
    let entry = |number: usize| {
        let (day, words) = (first_day.saturating_add(jiff::Span::new().days(number as i64 / 100)), random.usize(6..16));
        (day.to_string(), sentence(&mut random, words))
    };
    let entries = Vec::from_iter((0..ENTRIES).map(entry));
    for some in entries.chunks(ENTRIES / 10) {
        load(&banto, some.iter().cloned()).await;
    }

    let (daemon, mut times) = (banto.serve().await, Vec::new());
    for _ in 0..QUERIES {
        let words = random.usize(1..9);
        let (query, started) = (sentence(&mut random, words), Instant::now());
        search(&daemon, &query).await?;
        times.push(started.elapsed());
    }
    times.sort();
    row(
        "Memory search in 100,000 entries, 95th percentile",
        times[QUERIES * 95 / 100].as_secs_f64() * 1000.0,
        Some(30.0),
        "ms",
    );
    row("The same, median", median_ms(times), None, "ms");

    let mut times = Vec::new();
    for _ in 0..31 {
        fill_context(&daemon, "long").await;
        let (message, started) = (sentence(&mut random, 6), Instant::now());
        daemon.ask("long", &message).await;
        times.push(started.elapsed());
        ensure!(model.last().recalled().contains("<related>"), "nothing was recalled for {message}");
    }
    row("A turn that recalls from those entries", median_ms(times), None, "ms");
    daemon.stop().await;
    row("Their database", banto.path("banto.db").metadata()?.len() as f64 / 1_048_576.0, None, "MiB");
    Ok(())
}

/// Made-up words, whose frequencies fall as real ones' do, with grammar between them. One in four is Japanese.
fn sentence(random: &mut Rng, words: usize) -> String {
    let is_japanese = random.u8(..4) == 0;
    let word = |_| {
        let rank = VOCABULARY.powf(random.f64()) as u32;
        match is_japanese {
            true => {
                let kanji =
                    [rank % 1000, rank / 7 % 1000].into_iter().filter_map(|offset| char::from_u32(0x4e00 + offset));
                String::from_iter(kanji) + PARTICLES[random.usize(..PARTICLES.len())]
            }
            false => format!("{} word{rank} ", COMMON[random.usize(..COMMON.len())]),
        }
    };
    (0..words).map(word).collect()
}

async fn load(banto: &Banto, entries: impl Iterator<Item = (String, String)>) {
    let lines: String = entries.map(|(date, text)| format!("{}\n", json!({"date": date, "text": text}))).collect();
    banto.run_with_input(&["memory", "add", "--jsonl", "-"], lines).await.ok();
}

/// The days of the results, best first, each once.
async fn search(daemon: &Daemon, query: &str) -> Result<Vec<String>> {
    let query: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let (status, body) = daemon.call("GET", &format!("/api/v1/memory/search?q={query}"), "").await;
    ensure!(status == 200, "{body}");
    let mut seen = BTreeSet::new();
    let days = body["results"].as_array().into_iter().flatten().filter_map(|hit| hit["date"].as_str());
    Ok(days.filter(|day| seen.insert(*day)).map(String::from).collect())
}
