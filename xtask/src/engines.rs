//! Measures what banto adds to a warm turn of an AI CLI.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use banto_testkit::{Banto, Cli, CliModel, STAND_IN};

use crate::bench::{median_ms, row};

const SAMPLES: usize = 31;
const CONTEXT_TURNS: usize = 10;

pub async fn run(binary: &Path) -> Result<()> {
    // The stand-in takes next to no time, so the whole round trip is banto's.
    let banto = Banto::new(binary).env("AGENT_BACKEND", "claude-code");
    banto.install("claude", STAND_IN);
    row("A warm turn of an AI CLI that answers at once", warm_turn(&banto).await?, Some(10.0), "ms");
    if std::env::var_os("BANTO_TEST_CLIS").is_none() {
        println!("| A warm turn of each real CLI | not run: BANTO_TEST_CLIS is not set | | |");
        return Ok(());
    }
    for cli in [Cli::Claude, Cli::Codex, Cli::Gemini] {
        let model = CliModel::start();
        let banto = Banto::new(binary).on_cli(cli, &model).env("POST_RESPONSE_ENABLED", "false");
        row(&format!("A warm turn of the real {}", cli.name()), warm_turn(&banto).await?, None, "ms");
    }
    Ok(())
}

async fn warm_turn(banto: &Banto) -> Result<f64> {
    let (daemon, mut times, mut replies) = (banto.serve().await, Vec::new(), Vec::new());
    for _ in 0..CONTEXT_TURNS + SAMPLES {
        let started = Instant::now();
        replies.push(daemon.ask("c", "And one more?").await);
        times.push(started.elapsed());
    }
    daemon.stop().await;
    replies.dedup();
    ensure!(replies.len() == 1, "the process was replaced");
    Ok(median_ms(times.split_off(CONTEXT_TURNS)))
}
