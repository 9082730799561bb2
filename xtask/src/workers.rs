//! Measures how work scales with workers, and runs the long chaos test. Both start a real PostgreSQL and RabbitMQ.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use banto_testkit::{Answer, Banto, Chaos, FakeModel, Gate, Postgres, Rabbit, Wire, until};
use futures_util::future::join_all;

use crate::bench::{median_ms, memory_mib, row};

const CONCURRENCY: usize = 8;
const WINDOW: Duration = Duration::from_secs(20);
const MODEL_TIME: Duration = Duration::from_secs(1);
const SAMPLES: usize = 31;

pub async fn run(binary: &Path) -> Result<()> {
    let rabbit = Rabbit::start().await;
    for (name, rabbit) in [("PostgreSQL", None), ("PostgreSQL and RabbitMQ", Some(&rabbit))] {
        let (one, four) = (finished_by(1, binary, rabbit).await?, finished_by(4, binary, rabbit).await?);
        let (ratio, seconds) = (four as f64 / one as f64, WINDOW.as_secs());
        let verdict = if ratio >= 3.6 { "met" } else { "MISSED" };
        println!(
            "| Four workers against one, on {name} | {ratio:.2} times: {four} and {one} runs in {seconds} s | 3.6 | {verdict} |"
        );
    }
    drop(rabbit);
    turns(binary).await?;
    takeover(binary).await;
    Ok(())
}

pub async fn chaos(binary: &Path) -> Result<()> {
    let seed = std::env::var("BANTO_SEED").map_or(Ok(1), |seed| seed.parse())?;
    println!("{:#?}", Chaos { seed, messages: 10_000, kills: 200, outages: 5 }.run(binary).await);
    Ok(())
}

fn cluster(binary: &Path, postgres: &Postgres, model: &FakeModel) -> Banto {
    Banto::on_sqlite(binary)
        .on(model, Wire::Chat)
        .env("DATABASE_URL", &postgres.url())
        .env("DAILY_TOKEN_BUDGET", "1000000000")
}

/// How many runs the consumers finish within the window, from a queue that never runs dry.
async fn finished_by(workers: usize, binary: &Path, rabbit: Option<&Rabbit>) -> Result<usize> {
    let (postgres, model) = (Postgres::start().await, FakeModel::script([Answer::text("Done.").after(MODEL_TIME)]));
    let banto = cluster(binary, &postgres, &model).env("MAX_CONCURRENT_RUNS", &CONCURRENCY.to_string());
    let banto = if let Some(rabbit) = rabbit { banto.on_rabbit(rabbit) } else { banto };
    let producer = banto.serve_as("producer").await;
    for number in 0..workers * CONCURRENCY * (WINDOW.as_secs() as usize + 5) {
        producer.send(&format!("c{number}"), "Hello").await;
    }
    let homes = Vec::from_iter((0..workers).map(|_| banto.colleague()));
    let consumers = join_all(homes.iter().map(|home| home.serve_as("consumer"))).await;
    tokio::time::sleep(WINDOW + MODEL_TIME * 2).await;
    // From half a call after the first end, so that neither edge cuts through a wave of them.
    let count = format!(
        "WITH done AS (SELECT finished_at FROM runs WHERE kind = 'chat' AND status = 'done')
         SELECT COUNT(*) FROM done WHERE finished_at - (SELECT MIN(finished_at) FROM done) - {} BETWEEN 0 AND {}",
        MODEL_TIME.as_millis() / 2,
        WINDOW.as_millis()
    );
    let count = banto.sql(&[&count]).concat().parse()?;
    join_all(consumers.into_iter().chain([producer]).map(|daemon| daemon.stop())).await;
    if let Some(rabbit) = rabbit {
        rabbit.delete(Rabbit::QUEUE).await;
    }
    Ok(count)
}

async fn turns(binary: &Path) -> Result<()> {
    let (postgres, model) = (Postgres::start().await, FakeModel::echo());
    let banto = cluster(binary, &postgres, &model);
    let other = banto.colleague();
    let (producer, consumer, mut times) =
        (banto.serve_as("producer").await, other.serve_as("consumer").await, Vec::new());
    for _ in 0..SAMPLES {
        // News of runs that follow each other closely is sent together.
        tokio::time::sleep(Duration::from_millis(200)).await;
        let started = Instant::now();
        producer.ask("c", "And one more?").await;
        times.push(started.elapsed());
    }
    row("A turn on PostgreSQL, from a producer to a consumer and back", median_ms(times), None, "ms");
    tokio::time::sleep(Duration::from_secs(3)).await;
    row("Idle memory of that consumer", memory_mib(&consumer, "VmRSS")?, None, "MiB");
    Ok(())
}

async fn takeover(binary: &Path) {
    let (postgres, model) =
        (Postgres::start().await, FakeModel::script([Answer::text("never").behind(&Gate::closed())]));
    let banto = cluster(binary, &postgres, &model);
    let homes = [banto.colleague(), banto.colleague()];
    let first = banto.serve().await;
    first.send("c", "Hello").await;
    model.until_called(1).await;

    let (second, started) = (homes[0].serve().await, Instant::now());
    first.process.kill().await;
    model.until_called(2).await;
    row("`kill -9` until another machine goes on with the run", started.elapsed().as_secs_f64(), Some(30.0), "s");

    let third = homes[1].serve().await;
    let started = Instant::now();
    tokio::join!(second.stop(), until("it is handed back", async || model.count() == 3));
    row("The same after SIGTERM", started.elapsed().as_secs_f64() * 1000.0, None, "ms");
    third.stop().await;
}
