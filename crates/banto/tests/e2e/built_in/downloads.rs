//! The offer, and what can go wrong with a download.

use std::path::PathBuf;

use banto_testkit::{KEY, Mishap};

use super::*;

const REPO: &str = "acme/parrot";
const NAME: &str = "local/acme/parrot";

fn hub_and_banto() -> (FakeHub, Banto) {
    let hub = FakeHub::start().with(REPO, Parrot::with_tools().0);
    let banto = banto().with_hub(&hub).env("LLM_MODEL", NAME);
    (hub, banto)
}

fn shelf(banto: &Banto) -> PathBuf {
    banto.user_home().join(".cache/huggingface/hub/models--acme--parrot")
}

fn partial_bytes(banto: &Banto) -> u64 {
    let blobs = shelf(banto).join("blobs").read_dir().into_iter().flatten().flatten();
    let partial = blobs.filter(|blob| blob.path().extension().is_some_and(|end| end == "incomplete"));
    partial.filter_map(|blob| blob.metadata().ok()).map(|blob| blob.len()).sum()
}

/// The range and the token of each request for the weights.
fn weights_asked(hub: &FakeHub) -> Vec<String> {
    let stored = hub.take_requests().into_iter().filter(|request| request.starts_with("/stored"));
    stored.map(|request| request.split_once(' ').unwrap_or_default().1.into()).collect()
}

#[tokio::test]
async fn nothing_is_downloaded_without_a_yes_and_the_best_that_can_be_had_is_offered() {
    let hub = FakeHub::start().with(SMALLEST, Parrot::without_tools().0);
    let script = banto().with_hub(&hub);
    assert_has(script.ask("Hi").await.failed(2), &["banto init", "--yes or BANTO_ALLOW_DOWNLOAD=1", "B)"]);
    assert_has(script.run(&["--model", NAME, "ask", "Hi"]).await.failed(2), &["`banto download local/acme/parrot`"]);
    assert_eq!(hub.take_requests(), [""; 0]);

    let mut daemon = script.on_terminal(&["serve"]);
    daemon.expect("Download local/").await;
    daemon.process.signal(rustix::process::Signal::TERM);
    daemon.process.finish().await;

    let mut pty = script.on_terminal(&[]);
    pty.expect("Download local/").await;
    pty.press("no\r");
    pty.expect("Where is the model?").await;
    assert_eq!(weights_asked(&hub), [""; 0]);

    let mut pty = script.on_terminal(&[]);
    for said in ["Qwen3-1.7B-GGUF", "only chats", "`banto init`", "135M-Instruct (1 MB)?"] {
        pty.expect(said).await;
    }
    pty.press("\r");
    pty.expect("#] 100%").await;
    pty.enter("Hi\r").await;
    pty.expect(Parrot::GREETING).await;

    hub.take_requests();
    let output = script.ask("Hi").await;
    assert_eq!((output.ok(), hub.take_requests().len()), (Parrot::GREETING, 0));
    assert_has(&output.stderr, &["Using the built-in", SMALLEST]);

    let setting_up = banto().with_hub(&hub);
    assert_has(setting_up.run(&["init", "--yes"]).await.ok(), &["Ready"]);
    assert_eq!(setting_up.read(".env"), format!("LLM_MODEL=local/{SMALLEST}\n"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_model_that_does_not_fit_in_memory_or_on_the_disk_gives_way_to_a_smaller_one() {
    let repos = ["Qwen/Qwen3-1.7B-GGUF", "Qwen/Qwen3-0.6B-GGUF", "HuggingFaceTB/SmolLM2-360M-Instruct", SMALLEST];
    let hub = repos.iter().fold(FakeHub::start(), |hub, repo| hub.with(repo, Parrot::without_tools().0));
    hub.claim_size(repos[2], 1 << 60);
    let output = banto().with_hub(&hub).run_limited("-v 2000000", &["download"]).await;
    assert_eq!(output.ok(), format!("local/{SMALLEST} is ready."));
    assert_has(
        &output.stderr,
        &["1.7B-GGUF does not fit", "0.6B-GGUF does not fit", "is free. Make room, or set HF_HOME"],
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_default_that_is_here_is_used_however_little_memory_is_free() {
    let hub = FakeHub::start().with("Qwen/Qwen3-1.7B-GGUF", Parrot::with_tools().0);
    let banto = banto().with_hub(&hub);
    banto.run(&["download", "Qwen/Qwen3-1.7B-GGUF"]).await.ok();
    assert_eq!(banto.run_limited("-v 4000000", &["ask", "Hi"]).await.ok(), Parrot::GREETING);
}

#[tokio::test]
async fn embeddings_that_are_not_here_fail_once_and_visibly_and_words_still_find() {
    let (hub, model) = (FakeHub::start(), banto_testkit::FakeModel::echo());
    let banto = crate::banto_on(&model).with_hub(&hub).env("EMBEDDING_MODEL", NAME);
    let added = banto.run(&["memory", "add", "--date", "2020-01-01", "We adopted a puppy"]).await;
    assert_has(&added.stderr, &["words alone", "`banto download local/acme/parrot`"]);
    let (daemon, runs) = (banto.serve().await, || banto.sql(&["SELECT status FROM runs WHERE kind = 'index'"]));
    until("it has failed", async || runs() == ["failed"]).await;
    let (_, found) = daemon.call("GET", "/api/v1/memory/search?q=puppy", "").await;
    assert_eq!(found["results"][0]["text"], "We adopted a puppy");
    daemon.stop().await;
    assert_eq!((runs().len(), hub.take_requests().len()), (1, 0));
    assert_has(&banto.run(&["doctor", "--yes"]).await.stdout, &["FAIL  memory", "Check its name"]);
}

#[tokio::test]
async fn a_download_goes_on_where_it_stopped_and_a_part_is_never_loaded() {
    let (hub, banto) = hub_and_banto();
    let banto = banto.env("HF_TOKEN", KEY);
    hub.suffer(&[Mishap::StallAfter(3000)]);
    let first = banto.spawn(&["download"]);
    until("a part is here", async || partial_bytes(&banto) == 3000).await;
    first.kill().await;
    assert_has(banto.ask("Hi").await.failed(2), &["is not downloaded"]);
    assert!(hub.take_requests().iter().all(|request| request.contains(KEY) != request.starts_with("/stored")));

    hub.suffer(&[Mishap::CutAfter(1000), Mishap::Unavailable, Mishap::CutAfter(1000)]);
    assert_eq!(banto.run(&["ask", "--yes", "Hi"]).await.ok(), Parrot::GREETING);
    assert_eq!(weights_asked(&hub), ["bytes=3000-", "bytes=4000-", "bytes=4000-", "bytes=5000-"]);

    // The layout is the one that Hugging Face's own clients read.
    let commit = std::fs::read_to_string(shelf(&banto).join("refs/main")).unwrap();
    let weights = shelf(&banto).join("snapshots").join(commit).join("model.safetensors");
    assert!(weights.read_link().unwrap().starts_with("../../blobs"));
    assert_eq!(std::fs::read(weights).unwrap(), Parrot::with_tools().0["model.safetensors"]);
}

#[tokio::test]
async fn a_wrong_checksum_is_refused_and_a_damaged_file_is_mended() {
    let (hub, banto) = hub_and_banto();
    hub.suffer(&[Mishap::FlippedBit]);
    assert_has(banto.run(&["download"]).await.failed(1), &["model.safetensors", "checksum", "Try again"]);
    assert_has(banto.ask("Hi").await.failed(2), &["is not downloaded"]);
    hub.suffer(&[Mishap::CutAfter(1000), Mishap::RangeIgnored]);
    banto.run(&["download", REPO]).await.ok();

    let snapshot = shelf(&banto).join("snapshots").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(snapshot.join("tokenizer.json"), "{").unwrap();
    assert_has(banto.ask("Hi").await.failed(1), &["is damaged", "`banto download local/acme/parrot`"]);
    hub.take_requests();
    banto.run(&["download", NAME]).await.ok();
    assert_eq!((banto.ask("Hi").await.ok(), weights_asked(&hub).len()), (Parrot::GREETING, 0));
}

#[tokio::test]
async fn each_reason_that_a_model_cannot_be_had_comes_with_the_next_step() {
    let (hub, banto) = hub_and_banto();
    let hub = hub.with("acme/mamba", Parrot::with_tools().configured("model_type", json!("mamba")).0);
    assert_has(banto.run(&["download", "acme/mamba"]).await.failed(2), &["architecture is mamba", "Ollama"]);
    assert_has(banto.run(&["download", "acme/other"]).await.failed(1), &["Check its name", "HF_TOKEN"]);
    assert_has(banto.run(&["download", "acme/parrot:Q4_0"]).await.failed(1), &["no GGUF"]);
    assert_eq!(weights_asked(&hub), [""; 0]);

    assert_has(banto.run_limited("-f 8", &["download"]).await.failed(1), &["cannot be stored", "Make room", "HF_HOME"]);
    hub.suffer(&[Mishap::Unavailable; 4]);
    assert_has(banto.run(&["download"]).await.failed(1), &["503", "try again"]);
    let banto = banto.env("HF_HUB_OFFLINE", "1");
    assert_has(banto.run(&["download"]).await.failed(1), &["HF_HUB_OFFLINE"]);
    let banto = banto.without("HF_HUB_OFFLINE").without("HF_ENDPOINT").without("LLM_MODEL");
    assert_has(banto.run(&["--yes", "ask", "Hi"]).await.failed(1), &["cannot be downloaded", "Check the network"]);
}

#[tokio::test]
async fn two_processes_share_one_download_in_whichever_cache_is_set() {
    for (variable, below) in [("XDG_CACHE_HOME", "huggingface/hub"), ("HF_HOME", "hub"), ("HF_HUB_CACHE", "")] {
        let (hub, banto) = hub_and_banto();
        let banto = banto.env(variable, "~/elsewhere");
        let both = [banto.spawn(&["download"]), banto.spawn(&["download"])];
        for one in both {
            one.finish().await.ok();
        }
        assert_eq!(weights_asked(&hub).len(), 1);
        assert!(banto.user_home().join("elsewhere").join(below).join("models--acme--parrot/refs/main").exists());
    }
}

#[tokio::test]
async fn a_daemon_downloads_a_model_that_is_picked_if_that_is_allowed() {
    let (hub, model) = (hub_and_banto().0, banto_testkit::FakeModel::echo());
    let banto = crate::banto_on(&model).with_hub(&hub).env("BANTO_ALLOW_DOWNLOAD", "1");
    let daemon = banto.serve().await;
    daemon.ask("c", &format!("/model {NAME}")).await;
    assert_eq!(daemon.ask("c", "Hi").await, Parrot::GREETING);
}
