//! Measures the release binary against its speed and memory targets. Memory is read from `/proc`, so it needs Linux.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{Answer, Banto, Daemon, FakeModel, Gate, Proxy, Wire};
use futures_util::future::join_all;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

const SAMPLES: usize = 31;
/// Ten turns make a context of 20 short messages.
const CONTEXT_TURNS: usize = 10;
const OLDER_MESSAGES: usize = 10_000;
const CHAT_TURNS: usize = 30;
const CROWD: usize = 1_000;

pub async fn run(binary: &Path) -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    println!("| Measure | Result | Target | |\n|---|---|---|---|");

    let model = FakeModel::echo();
    // The budget stays on, but the thousands of turns here would pass the default.
    let banto = Banto::new(binary).on(&model, Wire::Chat).env("DAILY_TOKEN_BUDGET", "1000000000");
    first_request(&banto, &model).await?;
    one_shot("`banto ask`, start to exit", &banto, Some(17.0)).await;
    start_up(&banto).await?;
    turns(&banto, &model).await?;

    let proxy = Proxy::start("model.test", &model.origin).await;
    let secure = Banto::new(binary)
        .on(&model, Wire::Chat)
        .env("LLM_BASE_URL", "https://model.test/v1")
        .env("HTTPS_PROXY", &proxy.address);
    secure.write("ca.pem", &proxy.ca_pem);
    secure.write(".env", "SSL_CERT_FILE=ca.pem");
    one_shot("`banto ask` over TLS, through a proxy", &secure, None).await;

    in_chat(binary, &model).await?;
    restart(binary).await;
    crowd(binary).await?;
    crate::engines::run(binary).await?;
    crate::tasks::run(binary).await?;
    crate::console::run(binary).await?;
    crate::schedule::run(binary).await?;
    crate::memory::recall(binary, None).await?;
    crate::memory::speed(binary).await?;
    row("Binary size", binary.metadata()?.len() as f64 / 1_048_576.0, None, "MiB");
    Ok(())
}

async fn first_request(banto: &Banto, model: &FakeModel) -> Result<()> {
    banto.ask("Hello").await.ok();
    let first = model.last();
    banto.ask("Hello again").await.ok();
    let second = model.last();
    ensure!(first.system == second.system && first.body["tools"] == second.body["tools"], "the prefix changed");
    row("First request of an empty home", first.raw.len() as f64, Some(8000.0), "bytes");
    Ok(())
}

async fn one_shot(name: &str, banto: &Banto, target: Option<f64>) {
    let daemon = banto.serve().await;
    for sample in 0..SAMPLES {
        fill_context(&daemon, &sample.to_string()).await;
    }
    daemon.stop().await;
    let mut times = Vec::new();
    for sample in 0..SAMPLES {
        let started = Instant::now();
        banto.run(&["ask", "--conversation", &sample.to_string(), "And one more?"]).await.ok();
        times.push(started.elapsed());
    }
    row(name, median_ms(times), target, "ms");
}

async fn start_up(banto: &Banto) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        let started = Instant::now();
        let daemon = banto.serve().await;
        ensure!(daemon.health().await == 200);
        times.push(started.elapsed());
        daemon.stop().await;
    }
    row("`banto serve`, start to ready", median_ms(times), Some(25.0), "ms");
    Ok(())
}

async fn turns(banto: &Banto, model: &FakeModel) -> Result<()> {
    let daemon = banto.serve().await;
    let sample = async || {
        let mut times = Vec::new();
        for _ in 0..SAMPLES {
            fill_context(&daemon, "long").await;
            let started = Instant::now();
            daemon.ask("long", "And one more?").await;
            times.push(started.elapsed());
            ensure!(model.last().turns.len() == 2 * CONTEXT_TURNS + 1);
        }
        Ok(median_ms(times))
    };
    row("Idle memory, after start", idle_mib(&daemon).await?, Some(15.0), "MiB");
    row("A turn with history", sample().await?, Some(6.0), "ms");
    for _ in 0..OLDER_MESSAGES / (2 * CONTEXT_TURNS) {
        fill_context(&daemon, "long").await;
    }
    row("The same, with 10,000 older messages", sample().await?, Some(6.0), "ms");
    row("Idle memory, after those turns", idle_mib(&daemon).await?, Some(15.0), "MiB");
    daemon.stop().await;
    Ok(())
}

/// Over TLS, as with the real platforms, so that the system's certificates are loaded.
async fn in_chat(binary: &Path, model: &FakeModel) -> Result<()> {
    let chats = [(Kind::Discord, "discord.test"), (Kind::Slack, "slack.test")].map(|(kind, host)| {
        let chat = FakeChat::start(kind);
        chat.state().public_origin = format!("https://{host}");
        (host, chat)
    });
    let proxy = Proxy::to_many(&chats.each_ref().map(|(host, chat)| (*host, chat.origin.as_str()))).await;
    let banto = Banto::new(binary).on(model, Wire::Chat).env("HTTPS_PROXY", &proxy.address);
    let banto = chats.iter().fold(banto, |banto, (_, chat)| banto.in_chat(chat));
    banto.write("ca.pem", &proxy.ca_pem);
    banto.write(".env", "SSL_CERT_FILE=ca.pem");
    let daemon = banto.serve().await.ready().await;
    row("Idle memory, with Discord and Slack connected", idle_mib(&daemon).await?, Some(20.0), "MiB");

    let talk = async |(_, chat): &(&str, FakeChat)| {
        for turn in 0..CHAT_TURNS {
            chat.say(Who::Alice, &chat.general(), &format!("@banto This is message {turn}."));
            chat.reply(&chat.general(), &format!("message {turn}.")).await;
        }
    };
    join_all(chats.iter().map(talk)).await;
    row("The same, after 30 messages on each", idle_mib(&daemon).await?, Some(20.0), "MiB");
    row("First request from a chat", first_size(model), Some(8000.0), "bytes");
    daemon.stop().await;
    Ok(())
}

fn first_size(model: &FakeModel) -> f64 {
    let from_chat = model.seen().into_iter().find(|seen| seen.said().ends_with("message 0."));
    from_chat.map_or(f64::NAN, |seen| seen.raw.len() as f64)
}

async fn restart(binary: &Path) {
    let model = FakeModel::script([Answer::text("never").behind(&Gate::closed())]);
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        let (banto, calls) = (Banto::new(binary).on(&model, Wire::Chat), model.count());
        let daemon = banto.serve().await;
        daemon.send("c", "Hello").await;
        model.until_called(calls + 1).await;
        let started = Instant::now();
        daemon.process.kill().await;
        let daemon = banto.serve().await;
        model.until_called(calls + 2).await;
        times.push(started.elapsed());
        daemon.process.kill().await;
    }
    row("`kill -9` until the run goes on", median_ms(times), Some(1000.0), "ms");
}

async fn crowd(binary: &Path) -> Result<()> {
    let gate = Gate::closed();
    let held = gate.clone();
    let model = FakeModel::start(move |seen| match seen.said() {
        "Wait" => Answer::text("Done.").behind(&held),
        _ => Answer::text("Noted, thank you.").usage(200, 5, 0),
    });
    let banto = Banto::new(binary).on(&model, Wire::Chat);
    let daemon = banto.serve().await;
    for conversation in 0..CROWD {
        fill_context(&daemon, &conversation.to_string()).await;
    }
    daemon.stop().await;

    let (daemon, calls) = (banto.serve().await, model.count());
    let asking =
        join_all((0..CROWD).map(async |conversation| daemon.try_ask(&conversation.to_string(), "Wait").await.0));
    let releasing = async {
        model.until_called(calls + CROWD).await;
        gate.open();
    };
    let (statuses, ()) = tokio::join!(asking, releasing);
    row("1,000 conversations waiting on the model, peak memory", memory_mib(&daemon, "VmHWM")?, Some(150.0), "MiB");
    row("Of those, failed", statuses.iter().filter(|status| **status != 200).count() as f64, Some(0.0), "runs");
    Ok(())
}

pub async fn fill_context(daemon: &Daemon, conversation: &str) {
    daemon.ask(conversation, "/new").await;
    for turn in 0..CONTEXT_TURNS {
        daemon.ask(conversation, &format!("This is short message number {turn}.")).await;
    }
}

async fn idle_mib(daemon: &Daemon) -> Result<f64> {
    tokio::time::sleep(Duration::from_secs(3)).await;
    memory_mib(daemon, "VmRSS")
}

pub fn memory_mib(daemon: &Daemon, field: &str) -> Result<f64> {
    process_mib(daemon.process.pid(), field)
}

pub fn process_mib(id: Pid, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", id.as_raw_nonzero()))?;
    let kib = status.lines().find(|line| line.starts_with(field)).and_then(|line| line.split_whitespace().nth(1));
    Ok(kib.context("no such field")?.parse::<f64>()? / 1024.0)
}

pub fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

pub fn row(name: &str, value: f64, target: Option<f64>, unit: &str) {
    let scale = if value < 1.0 { 100.0 } else { 10.0 };
    let shown = (value * scale).round() / scale;
    match target {
        Some(target) => println!(
            "| {name} | {shown} {unit} | {target} {unit} | {} |",
            if value <= target { "met" } else { "MISSED" }
        ),
        None => println!("| {name} | {shown} {unit} | | |"),
    }
}
