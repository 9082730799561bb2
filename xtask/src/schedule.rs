//! Measures the scheduler with many jobs. They are files, which cost the most, since those are watched.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use banto_testkit::{Answer, Banto, Daemon, FakeModel, Wire, until};
use jiff::{SignedDuration, Timestamp};

use crate::bench::{median_ms, memory_mib, row};

const JOBS: usize = 10_000;
const SAMPLES: usize = 31;
const IDLE: Duration = Duration::from_secs(60);

pub async fn run(binary: &Path) -> Result<()> {
    let (sender, delays) = mpsc::channel();
    // Each job's text is the time at which it is due.
    let model = FakeModel::start(move |seen| {
        let _ = sender.send(seen.said().parse().map(|due| Timestamp::now().duration_since(due).unsigned_abs()));
        Answer::text("NO_REPLY")
    });
    let banto = Banto::new(binary).on(&model, Wire::Chat);
    let write = |name: &str, schedule: &str, text: &str| {
        banto.write(&format!("cron/{name}/CRON.md"), format!("---\nschedule: {schedule}\n---\n{text}\n"));
    };
    let daemon = banto.serve().await;
    row("Idle CPU, with no jobs", idle_percent(&daemon).await?, None, "%");
    daemon.stop().await;

    (0..JOBS).for_each(|number| write(&format!("job-{number:05}"), &format!("{} 4 29 2 *", number % 60), "Wait."));
    let (started, daemon) = (Instant::now(), banto.serve().await);
    until("the jobs are loaded", async || {
        tokio::time::sleep(Duration::from_millis(50)).await;
        banto.logs().contains(&format!("job-{:05}", JOBS - 1))
    })
    .await;
    row("Loading 10,000 job files for the first time", started.elapsed().as_secs_f64() * 1000.0, None, "ms");
    row("Idle CPU, with 10,000 jobs", idle_percent(&daemon).await?, Some(0.1), "%");
    row("Idle memory, with 10,000 jobs", memory_mib(&daemon, "VmRSS")?, None, "MiB");

    // The gap shares no beat with banto's own timers.
    let first = Timestamp::from_second(Timestamp::now().as_second() + 5)?;
    for sample in 0..SAMPLES {
        let due = (first + SignedDuration::from_millis(370 * sample as i64)).to_string();
        write(&format!("due-{sample}"), &due, &due);
    }
    model.until_called(SAMPLES).await;
    let delays = delays.try_iter().collect::<Result<Vec<_>, _>>()?;
    ensure!(delays.len() == SAMPLES);
    let longest = delays.iter().max().context("no samples")?.as_secs_f64() * 1000.0;
    row("From a job's time until the model is called", median_ms(delays), Some(50.0), "ms");
    row("The same, longest of 31", longest, Some(50.0), "ms");
    daemon.stop().await;
    Ok(())
}

/// Of one core. The kernel counts in hundredths of a second.
async fn idle_percent(daemon: &Daemon) -> Result<f64> {
    let used = || -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", daemon.process.pid().as_raw_nonzero()))?;
        Ok(stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?)
    };
    tokio::time::sleep(Duration::from_secs(3)).await;
    let before = used()?;
    tokio::time::sleep(IDLE).await;
    Ok((used()? - before) / IDLE.as_secs_f64())
}
