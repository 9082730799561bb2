//! The wire, with a model in a folder.

use banto_testkit::{FakeModel, KEY, Wire};
use rustix::process::{Pid, Signal, kill_process};

use super::*;

#[tokio::test]
async fn a_model_whose_template_has_tools_calls_them_and_reads_each_token_once() {
    let banto = on_folder(&Parrot::with_tools());
    banto.write("workspace/note.txt", "Buy tea");
    let report = banto.json(&["ask", "Read the note"]).await;
    assert_eq!(report["reply"], "The note says tea.", "{report:#}");
    assert_has(&report["tools"].to_string(), &["read"]);
    let [input, cached] = ["input_tokens", "cached_tokens"].map(|name| report["usage"][name].as_u64().unwrap());
    assert!(cached > input / 3 && report["usage"]["estimated_calls"] == 0, "{report:#}");
    assert_has(&banto.run(&["doctor"]).await.stdout, &["my model answers\n"]);
}

#[tokio::test]
async fn a_model_without_tools_gets_a_short_prompt_and_leaves_memory_alone() {
    let banto = on_folder(&Parrot::without_tools()).env("POST_RESPONSE_DELAY", "0.01");
    banto.write("skills/tea/SKILL.md", "---\nname: tea\ndescription: A skill for tea\n---\nBoil water.");
    let output = banto.ask("Be plain").await;
    assert_eq!(output.ok(), Parrot::GREETING);
    assert_has(&output.stderr, &["cannot use files, commands or the web"]);
    assert_eq!(banto.ask("Hi").await.stderr, "");

    let daemon = banto.serve().await;
    until("the evaluator is done", async || {
        banto.sql(&["SELECT status FROM runs WHERE kind = 'evaluate'"]) == ["done"]
    })
    .await;
    daemon.stop().await;
    assert_eq!(banto.json(&["usage"]).await["total"]["calls"], 2);
    assert_has(banto.run(&["memory", "tidy"]).await.failed(1), &["too small", "POST_RESPONSE_LLM_MODEL"]);
}

#[tokio::test]
async fn a_reply_streams_and_is_stopped_without_unloading_the_model() {
    let banto = on_folder(&Parrot::with_tools()).env("LLM_MAX_TOKENS", "400000").env("LLM_CONTEXT_LENGTH", "900000");
    let mut pty = banto.on_terminal(&[]);
    pty.enter("Ramble\r").await;
    pty.expect("and on and on").await;
    let before = loaded(&banto);
    pty.process.signal(Signal::INT);
    pty.enter("/new\r").await;
    pty.enter("Hi\r").await;
    pty.expect(Parrot::GREETING).await;
    assert_eq!((before.len(), loaded(&banto)), (1, before));

    pty.enter("Ramble\r").await;
    pty.expect("and on and on").await;
    pty.process.kill().await;
    until("the model has gone with banto", async || loaded(&banto).is_empty()).await;
}

#[tokio::test]
async fn a_reply_ends_at_the_output_limit_and_a_prompt_is_held_to_the_trained_window() {
    let banto = on_folder(&Parrot::without_tools().configured("max_position_embeddings", json!(600)))
        .env("LLM_MAX_TOKENS", "3");
    let output = banto.ask("Ramble").await;
    assert_eq!(output.ok(), "and on and on and on");
    assert_has(&output.stderr, &["LLM_MAX_TOKENS"]);
    // Each of these is one token, where banto expects half of one.
    assert_has(banto.ask(&"a ".repeat(700)).await.failed(1), &["LLM_CONTEXT_LENGTH"]);
}

#[tokio::test]
async fn a_model_is_loaded_at_its_first_use_without_any_key_and_unloaded_when_idle() {
    let banto = on_folder(&Parrot::with_tools()).env("POST_RESPONSE_DELAY", "600").env("HF_TOKEN", KEY);
    let daemon = banto.serve().await;
    assert_eq!(loaded(&banto), [""; 0]);
    assert_eq!(daemon.ask("c", "Hi").await, Parrot::GREETING);
    if let Ok(variables) = std::fs::read_to_string(format!("/proc/{}/environ", loaded(&banto)[0])) {
        assert_eq!(variables, "RAYON_NUM_THREADS=1\0");
    }
    daemon.stop().await;

    let banto = banto.env("BUILT_IN_IDLE_TIMEOUT", "0.2");
    let daemon = banto.serve().await;
    for _ in 0..2 {
        assert_eq!(daemon.ask("c", "Hi").await, Parrot::GREETING);
        until("it is unloaded", async || loaded(&banto).is_empty()).await;
    }
}

#[tokio::test]
async fn a_model_that_is_killed_costs_one_run() {
    let banto = on_folder(&Parrot::with_tools()).env("LLM_MAX_TOKENS", "400000").env("LLM_CONTEXT_LENGTH", "900000");
    let mut pty = banto.on_terminal(&[]);
    pty.enter("Ramble\r").await;
    pty.expect("and on and on").await;
    kill_process(Pid::from_raw(loaded(&banto)[0].parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    pty.expect("lack of memory").await;
    pty.enter("/new\r").await;
    pty.enter("Hi\r").await;
    pty.expect(Parrot::GREETING).await;
}

#[tokio::test]
async fn a_model_that_cannot_be_run_says_why_and_what_to_do_and_a_fallback_answers() {
    let edited = |name: &str, edit: fn(&[u8]) -> Vec<u8>| {
        let mut parrot = Parrot::with_tools();
        parrot.0.insert(name.into(), edit(&parrot.0[name]).into());
        parrot
    };
    let damaged = ["is damaged", "again"];
    let cases = [
        (Parrot::with_tools().configured("model_type", json!("mamba")), ["architecture is mamba", "Ollama"]),
        (edited("tokenizer_config.json", |_| "{}".into()), ["no chat template", "another model"]),
        (Parrot::with_tools().configured("num_hidden_layers", json!(2)), damaged),
        (Parrot::with_tools().configured("head_dim", json!(6)), damaged),
        (edited("model.safetensors", |bytes| bytes[..bytes.len() - 1].into()), ["cut off", "again"]),
        (edited("model.safetensors", |_| "version https://git-lfs.github.com/spec/v1".into()), damaged),
        (edited("model.safetensors", |bytes| [&bytes[..bytes.len() - 4], &f32::NAN.to_le_bytes()].concat()), damaged),
        (edited("tokenizer.json", |bytes| bytes[..50].into()), damaged),
        (edited("config.json", |bytes| bytes[..50].into()), ["config.json", "again"]),
        (Parrot(banto_testkit::Files::from([("m.gguf".into(), "GGUF\x03".into())])), damaged),
    ];
    for (parrot, words) in &cases {
        assert_has(on_folder(parrot).ask("Hi").await.failed(1), words);
    }
    assert_has(on_folder(&Parrot(Default::default())).ask("Hi").await.failed(2), &["no weights", "GGUF"]);
    for wrong in ["local/", "local/name", "local/../x", "local/a/b/c", "local/a/b:"] {
        assert_has(banto().env("LLM_MODEL", wrong).ask("Hi").await.failed(2), &["local/OWNER/NAME"]);
    }

    let model = FakeModel::echo();
    let banto = on_folder(&cases[0].0)
        .env("LLM_FALLBACK_MODELS", "ollama/fake")
        .env("OLLAMA_HOST", &Wire::Ollama.base_url(&model.origin));
    assert_eq!(banto.ask("Hi").await.ok(), "re: Hi");
}

#[tokio::test]
async fn a_member_cannot_name_a_folder_as_their_model() {
    let banto = on_folder(&Parrot::with_tools());
    let other = Parrot::with_tools().save(&banto.user_home().join("other"));
    let daemon = banto.serve().await;
    let bob = daemon.user("bob", json!({})).await;
    let (status, body) = bob.call("PUT", "me/settings", json!({"model": other.strip_prefix("local/")})).await;
    assert_eq!(status, 400, "{body}");
    assert_has(&body.to_string(), &["Only the operator"]);
    assert_eq!(bob.ask("c", "Hi").await["reply"], Parrot::GREETING);
}
