//! Tasks for working on banto.

mod bench;
mod built_in;
mod compare;
mod console;
mod engines;
mod memory;
mod order;
mod schedule;
mod tasks;
mod workers;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["bench"] => bench::run(Path::new(&build_release(&[])?)).await,
        ["bench", "schedule"] => schedule::run(Path::new(&build_release(&[])?)).await,
        ["bench", "engines"] => engines::run(Path::new(&build_release(&[])?)).await,
        ["bench", "tasks"] => tasks::run(Path::new(&build_release(&[])?)).await,
        ["bench", "console"] => console::run(Path::new(&build_release(&[])?)).await,
        ["bench", "workers"] => workers::run(Path::new(&build_release(&[])?)).await,
        ["bench", "built-in"] => built_in::run(Path::new(&build_release(&[])?)).await,
        ["compare"] => compare::without_network(&build_release(&[])?),
        ["compare", "inside", binary] => compare::run(Path::new(binary)).await,
        ["chaos"] => workers::chaos(Path::new(&build_release(&[])?)).await,
        ["order"] => order::run(Path::new(&build_release(&["--", "-Cstrip=none"])?)).await,
        _ => bail!(
            "usage: cargo xtask bench [schedule|engines|tasks|console|workers|built-in], cargo xtask compare, cargo xtask chaos, or cargo xtask order"
        ),
    }
}

/// Returns the binary's path.
fn build_release(more: &[&str]) -> Result<String> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` sets these for xtask. Build scripts watch some of them, and would rebuild everything each time.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        cargo.env_remove(name);
    }
    cargo.args(["rustc", "--release", "--locked", "--package=banto", "--bin=banto"]);
    cargo.arg("--message-format=json-render-diagnostics").args(more);
    let output = cargo.stderr(std::process::Stdio::inherit()).output()?;
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let binary = messages.filter_map(|message| message["executable"].as_str().map(String::from)).last();
    binary.filter(|_| output.status.success()).context("the release build failed")
}
