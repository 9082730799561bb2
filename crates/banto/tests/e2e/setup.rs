//! `banto init` and `banto doctor`.

use std::os::unix::fs::PermissionsExt;

use banto_testkit::{Answer, FakeModel, KEY, assert_has};

use crate::{banto, banto_on};

#[tokio::test]
async fn init_saves_a_working_model_and_keeps_the_rest_of_the_file() {
    let (model, banto) = (FakeModel::echo(), banto());
    banto.write(".env", "# mine\nMAX_STEPS=4\n");
    assert_has(&banto.run_with_input(&["init"], "6\n").await.stderr, &["nothing was saved"]);
    assert_eq!(banto.read(".env"), "# mine\nMAX_STEPS=4\n");

    let output = banto.run_with_input(&["init"], format!("0\n6\n{}/v1\nvendor/big\n{KEY}\n", model.origin)).await;
    assert_has(output.ok(), &["openai/chat/vendor/big answers", "Ready"]);
    assert_has(&output.stderr, &["from 1 to 10"]);
    assert!(banto.read(".env").starts_with("# mine\nMAX_STEPS=4\n"));
    assert_eq!(banto.path(".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(banto.ask("Hi").await.ok(), "re: Hi");
    assert_eq!(model.last().headers["authorization"], format!("Bearer {KEY}"));

    banto.run_with_input(&["init"], format!("no\n4\n{}\nsmall\n", model.origin)).await.ok();
    assert!(!model.last().headers.contains_key("authorization"), "the old key went to the new server");
    assert_has(&banto.read(".env"), &[&format!("# LLM_API_KEY={KEY}"), "LLM_MODEL=ollama/small"]);
}

#[tokio::test]
async fn init_yes_saves_what_it_finds() {
    let model = FakeModel::echo();
    assert_has(banto().run(&["init", "--yes"]).await.failed(1), &["cannot be downloaded", "HTTPS_PROXY"]);
    let banto = banto().env("OLLAMA_HOST", &model.origin);
    banto.run(&["init", "--yes"]).await.ok();
    assert_eq!(banto.read(".env"), "LLM_MODEL=ollama/fake:latest\n");
}

#[tokio::test]
async fn a_first_chat_sets_itself_up_without_showing_the_key() {
    let (model, banto) = (FakeModel::echo(), banto());
    let mut pty = banto.on_terminal(&[]);
    for (question, answer) in
        [("Number", "6"), ("Address", &format!("{}/v1", model.origin)), ("Model", "fake"), ("API key", KEY)]
    {
        pty.expect(question).await;
        pty.press(&format!("{answer}\r"));
    }
    pty.enter("Hi\r").await;
    pty.expect("re: Hi").await;
    assert!(!pty.screen().contains(KEY));
}

#[tokio::test]
async fn doctor_checks_each_part_and_gives_each_fix() {
    let model = FakeModel::start(|seen| {
        if seen.body["model"] == "gone" { Answer::error(404, "no such model") } else { Answer::text("OK") }
    });
    let banto = banto_on(&model);
    let output = banto.run(&["doctor"]).await;
    assert!(
        output.ok().lines().all(|line| line.starts_with("ok ") || line.starts_with("warn  sandbox")),
        "{}",
        output.stdout
    );
    assert_eq!(banto.json(&["usage"]).await["total"]["calls"], 1);

    banto.write("AGENT.md", [0, 1, 2]);
    banto.write("a-file", "");
    let banto = banto.env("LLM_FALLBACK_MODELS", "openai/chat/gone").env("WORKSPACE_PATH", ".banto/a-file");
    let output = banto.env("PORT", model.origin.rsplit(':').next().unwrap()).run(&["doctor"]).await;
    assert_eq!(output.code, Some(1));
    let parts = [
        "FAIL  workspace",
        "WORKSPACE_PATH",
        "FAIL  prompt",
        "UTF-8",
        "warn  server",
        "ok    model",
        "FAIL  model",
        "LLM_MODEL",
    ];
    assert_has(&output.stdout, &parts);
}

#[tokio::test]
async fn init_offers_a_server_s_own_model_and_can_be_stopped_after_trying_it() {
    let (model, banto) = (FakeModel::echo(), banto());
    let mut pty = banto.on_terminal(&["init"]);
    for (question, answer) in [("Number", "6"), ("Address", model.origin.as_str()), ("Model [", ""), ("API key", "")] {
        pty.expect(question).await;
        pty.press(&format!("{answer}\r"));
    }
    pty.expect("[no]").await;
    assert_has(&banto.read(".env"), &["LLM_MODEL=openai/chat/", &format!("LLM_BASE_URL={}/v1", model.origin)]);
    pty.process.signal(rustix::process::Signal::INT);
    assert_eq!(pty.process.finish().await.code, Some(1));
}

#[tokio::test]
async fn a_key_in_the_wrong_place_or_form_is_pointed_out() {
    let model = FakeModel::echo();
    let banto = banto_on(&model).without("LLM_API_KEY");
    banto.write("config.yaml", "llm:\n  api_key: ${MY_KEY}\n");
    let output = banto.run(&["doctor"]).await;
    assert_has(output.ok(), &["config.yaml:2 has a secret. Set LLM_API_KEY in .env"]);
    assert_has(&output.stderr, &["config.yaml:2: llm.api_key: variables are not expanded"]);
    let keyless = crate::banto().env("LLM_MODEL", "gpt-4o");
    assert_has(keyless.ask("Hi").await.failed(2), &["OPENAI_API_KEY", "LLM_API_KEY"]);
}

#[tokio::test]
async fn ask_adds_what_is_piped_to_a_question() {
    let model = FakeModel::echo();
    banto_on(&model).run_with_input(&["ask", "-c", "c", "Review this", "-"], "a diff\n").await.ok();
    assert!(model.last().said().ends_with("Review this\n\na diff"));
}

#[tokio::test]
async fn doctor_knows_its_own_daemon() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    let daemon = banto.serve().await;
    let banto = banto.env("PORT", daemon.origin.rsplit(':').next().unwrap());
    assert_has(banto.run(&["doctor"]).await.ok(), &["ok    server     the daemon is ready"]);
}
