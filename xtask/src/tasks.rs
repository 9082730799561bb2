//! Measures how soon a webhook starts a coding task, and what polling costs when nothing has changed.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use banto_testkit::forge::{Forge, Kind, LABEL, WEBHOOK_SECRET};
use banto_testkit::{Answer, Banto, FakeModel, Wire, until};

use crate::bench::{median_ms, memory_mib, row};

const SAMPLES: usize = 31;
const REPOSITORIES: usize = 100;

pub async fn run(binary: &Path) -> Result<()> {
    let (forge, model) =
        (Forge::start(Kind::GitHub, &[("README.md", "A shop.\n")]).await, FakeModel::script([Answer::text("No.")]));
    let banto = Banto::new(binary).on(&model, Wire::Chat).on_forge(&forge).env("PATH", "/usr/bin:/bin:/usr/local/bin");
    let banto = banto.env("SANDBOX", "none").env("PLANNING_ENABLED", "false").env("TASK_POLL_MINUTES", "600");

    forge.world().other_repositories = REPOSITORIES - 1;
    let banto = banto.env("GITHUB_ORGANIZATIONS", "acme");
    banto.run(&["tasks", "run", "--once"]).await.ok();
    forge.world().requests.clear();
    banto.run(&["tasks", "run", "--once"]).await.ok();
    let requests = std::mem::take(&mut forge.world().requests);
    ensure!(requests.len() >= REPOSITORIES, "not every repository was polled");
    let paid_for = requests.iter().filter(|request| request.status != 304).count();
    row(
        &format!("Answers other than 304, of {} for 100 unchanged repositories", requests.len()),
        paid_for as f64,
        Some(0.0),
        "",
    );

    let (daemon, mut claims, mut calls) = (banto.serve().await, Vec::new(), Vec::new());
    until("the first poll is over", async || forge.world().requests.len() >= requests.len()).await;
    row("Idle memory, watching them", memory_mib(&daemon, "VmRSS")?, None, "MiB");
    for sample in 0..SAMPLES {
        let issue = forge.issue("alice", "Anything", "").await;
        forge.label("alice", issue, LABEL).await;
        let (started, has) =
            (Instant::now(), async |label: &str| forge.item(issue).await.labels.iter().any(|own| own.ends_with(label)));
        ensure!(forge.send_webhook(&daemon, WEBHOOK_SECRET).await == 202);
        until("it is claimed", async || has("processing").await || has("failed").await).await;
        claims.push(started.elapsed());
        model.until_called(sample + 1).await;
        calls.push(started.elapsed());
        until("it has ended", async || has("failed").await).await;
    }
    row("From a webhook until the issue is labelled as processing", median_ms(claims), Some(1000.0), "ms");
    row("The same, until the pull request is open and the model is called", median_ms(calls), Some(1000.0), "ms");
    daemon.stop().await;
    Ok(())
}
