//! Lists the functions that everyday use runs, for the build script of `banto`. It needs Valgrind.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{Answer, Banto, FakeModel, Proxy, Wire};

use crate::bench::fill_context;

const LIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/banto/hot-functions.txt");

/// The binary must have its symbols.
pub async fn run(binary: &Path) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let valgrind = std::env::split_paths(&path).map(|folder| folder.join("valgrind")).find(|file| file.exists());
    let (valgrind, folder) = (valgrind.context("install Valgrind first")?, tempfile::tempdir()?);
    let (traced, traces) = (folder.path().join("banto"), folder.path().join("traces"));
    fs::create_dir(&traces)?;
    let options = "--quiet --tool=callgrind --demangle=no --compress-strings=no --separate-recs=1";
    let (valgrind, out) = (valgrind.display(), traces.display());
    let command = format!("'{valgrind}' {options} '--callgrind-out-file={out}/%p' '{}'", binary.display());
    fs::write(&traced, format!("#!/bin/sh\nexec {command} \"$@\"\n"))?;
    fs::set_permissions(&traced, fs::Permissions::from_mode(0o700))?;

    use_for_a_while(&traced).await;
    let mut names = BTreeSet::new();
    for trace in fs::read_dir(traces)? {
        names.extend(functions(&fs::read_to_string(trace?.path())?, &binary.to_string_lossy()));
    }
    ensure!(!names.is_empty(), "Valgrind saw no functions");
    fs::write(LIST, String::from_iter(names.iter().map(|name| format!("{name}\n"))))?;
    println!("Listed {} functions.", names.len());
    Ok(())
}

async fn use_for_a_while(binary: &Path) {
    let model = FakeModel::echo();
    for wire in [Wire::Chat, Wire::Responses, Wire::Anthropic, Wire::Ollama] {
        let banto = Banto::new(binary).on(&model, wire);
        banto.ask("Remember that the shop opens at nine.").await.ok();
        let daemon = banto.serve().await;
        fill_context(&daemon, "c").await;
        daemon.health().await;
        // The timers go off.
        tokio::time::sleep(Duration::from_secs(3)).await;
        daemon.stop().await;
    }
    // Long enough for SQLite to fold its log in, and for the evaluator to run, with the zone from the system's files.
    let evaluator =
        FakeModel::start(|seen| Answer::text(if seen.is_for_evaluation() { "{}" } else { "Noted." })).evaluating();
    let banto = Banto::new(binary).on(&evaluator, Wire::Chat).without("TZ");
    let daemon = banto.serve().await;
    for round in 0.. {
        fill_context(&daemon, "c").await;
        if round >= 20 && evaluator.seen().iter().filter(|seen| seen.is_for_evaluation()).count() >= 2 {
            break;
        }
    }
    daemon.stop().await;
    for kind in [Kind::Discord, Kind::Slack] {
        let chat = FakeChat::start(kind);
        chat.state().public_origin = "https://chat.test".into();
        let proxy = Proxy::start("chat.test", &chat.origin).await;
        let banto = Banto::new(binary).on(&model, Wire::Chat).env("HTTPS_PROXY", &proxy.address).in_chat(&chat);
        banto.write("ca.pem", &proxy.ca_pem);
        banto.write(".env", "SSL_CERT_FILE=ca.pem");
        banto.write("config.yaml", "agent:\n  max_steps: 20\n");
        let daemon = banto.serve().await.ready().await;
        for text in ["When do we open?", "And when do we close?"] {
            chat.say(Who::Alice, &chat.general(), &format!("@banto {text}"));
            chat.reply(&chat.general(), text).await;
        }
        daemon.stop().await;
    }
}

/// In a trace, `ob=` names the file that the functions after it are in. Valgrind has no name for it where
/// they were ordered by the last list, since that puts them in a section of their own.
fn functions(trace: &str, binary: &str) -> Vec<String> {
    let (mut is_bantos, mut names) = (false, Vec::new());
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.$".contains(c));
    for line in trace.lines() {
        is_bantos = line.strip_prefix("ob=").map_or(is_bantos, |file| file == binary || file == "???");
        if let Some(name) =
            line.strip_prefix("fn=").filter(is_plain).filter(|name| is_bantos && !name.starts_with("0x"))
        {
            names.push(name.into());
        }
    }
    names
}
