//! Where settings come from, and what is said about bad ones.

use banto_testkit::{Answer, Banto, FakeModel, KEY, Wire, assert_has};
use serde_json::{Value, json};

use crate::{banto, scripted};

async fn effective(banto: &Banto, flags: &[&str], name: &str) -> (Value, String) {
    let all = banto.json(&[&["config"], flags].concat()).await;
    let row = all.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    (row["value"].clone(), row["source"].as_str().unwrap().rsplit('/').next().unwrap().into())
}

#[tokio::test]
async fn flags_beat_the_environment_which_beats_dotenv_which_beats_the_file() {
    let banto = banto();
    let model = async |banto: &Banto, flags: &[&str]| effective(banto, flags, "LLM_MODEL").await;
    assert_eq!(model(&banto, &[]).await, (Value::Null, "default".into()));
    banto.write("config.yaml", "\u{feff}# mine\r\nLLM:\r\n  model: ollama/file\r\n");
    assert_eq!(model(&banto, &[]).await, (json!("ollama/file"), "config.yaml:3".into()));
    banto.write(".env", "\u{feff}LLM_API_KEY=\r\nexport LLM_MODEL='ollama/dotenv' # why\r\n");
    assert_eq!(model(&banto, &[]).await, (json!("ollama/dotenv"), ".env:2".into()));
    let banto = banto.env("LLM_MODEL", "").env("AGENT_MODEL", "bare");
    assert_eq!(model(&banto, &[]).await, (json!("openai/bare"), "environment".into()));
    assert_eq!(model(&banto, &["--model", "anthropic/flag"]).await, (json!("anthropic/flag"), "--model".into()));
}

#[tokio::test]
async fn paths_in_files_start_from_the_home() {
    let banto = banto();
    banto.write("other.yaml", "workspace: projects\n");
    let workspace = async |flags: &[&str]| effective(&banto, flags, "WORKSPACE_PATH").await.0;
    assert_eq!(workspace(&["--config", ".banto/other.yaml"]).await, json!(banto.path("projects")));
    assert_eq!(workspace(&["--workspace", "~/here"]).await, json!(banto.user_home().join("here")));
    assert_has(
        banto.run(&["config", "--config", "missing.yaml"]).await.failed(2),
        &["--config", "missing.yaml does not exist"],
    );
}

#[tokio::test]
async fn secrets_are_hidden() {
    let banto = banto().env("OPENAI_API_KEY", KEY).env("LLM_PROVIDER", "openai").env("OPENAI_MODEL", KEY);
    let banto = banto.env("HTTPS_PROXY", "http://me:made-up-password@127.0.0.1:9");
    banto.write("config.yaml", "llm:\n  fallback_models:\n    - {model: anthropic/x, api_key: short}\n");
    for args in [&["config"][..], &["config", "--json"]] {
        let output = banto.run(args).await;
        assert_has(output.ok(), &["[hidden]", "llm.fallback_models.0.api_key", "127.0.0.1:9"]);
        assert!([KEY, "made-up", "short"].iter().all(|secret| !output.stdout.contains(secret)), "{}", output.stdout);
    }
}

#[tokio::test]
async fn every_error_names_its_file_line_and_key() {
    let banto = banto().env("TOKEN_BUDGET", "lots");
    banto.write(".env", "\nLLM_ENABLE_THINKING=maybe\nLLM_BASE_URL=https://me:made-up-password@example.test\n");
    let yaml = "agent:\n  max_steps: 0\ntimezone: Mars/Olympus\nllm:\n  model: meta/llama\n  temperature: [1]\nbudget: 5\nprices:\n  m:\n    input: 1\n";
    banto.write("config.yaml", yaml);
    let output = banto.ask("Hi").await;
    assert_has(
        output.failed(2),
        &[
            "environment: TOKEN_BUDGET: `lots` is not a whole number",
            ".env:2: LLM_ENABLE_THINKING: `maybe` is not true or false",
            ".env:3: LLM_BASE_URL: an address cannot hold a login",
            "config.yaml:2: agent.max_steps: `0`",
            "config.yaml:3: timezone: `Mars/Olympus`",
            "config.yaml:5: llm.model: `meta/` is not a prefix",
            "openai/chat/meta/llama",
            "config.yaml:6: llm.temperature: give one value",
            "config.yaml:7: budget: this is a section",
            "config.yaml:9: prices.m: give both",
        ],
    );
    assert!(!output.stderr.contains("made-up-password"));
    let wrong = [
        ("AGENT_BACKEND", "cursor", "claude-code, codex"),
        ("DATABASE_URL", "mysql://db.test/banto", "not a PostgreSQL address"),
        ("WORKER_LEASE", "1", "3 seconds or more"),
        ("WORKER_WATCHDOG", "1", "3 seconds or more"),
        ("RABBITMQ_QUEUE", "amq.tasks", "does not begin with"),
    ];
    for (name, value, why) in wrong {
        assert_has(crate::banto().env(name, value).ask("Hi").await.failed(2), &[name, why]);
    }
}

#[tokio::test]
async fn unknown_keys_warn_with_the_nearest_and_the_work_goes_on() {
    let (banto, _model) = scripted([Answer::text("ok")]);
    banto.write(".env", "MAX_STEP=3\nDAILY_COST_BUDGET=1\n");
    banto.write("config.yaml", "llm:\n  modle: x\ntoken_budget: 5\nweather:\n  a: 1\n  b: 2\n");
    let output = banto.ask("Hi").await;
    assert_eq!(output.ok(), "ok");
    assert_has(
        &output.stderr,
        &[
            ".env:1: unknown key MAX_STEP is ignored; did you mean MAX_STEPS?",
            ".env:2: DAILY_COST_BUDGET: has no effect on openai/chat/fake",
            "config.yaml:2: unknown key llm.modle is ignored; did you mean llm.model?",
            "config.yaml:3: unknown key token_budget is ignored; did you mean agent.token_budget?",
            "config.yaml:4: unknown key weather is ignored",
        ],
    );
    assert_eq!(output.stderr.lines().count(), 5);
}

#[tokio::test]
async fn provider_sections_and_older_names_pick_the_model() {
    let model = FakeModel::echo();
    let (origin, host) = (&model.origin, model.origin.replace("http://", ""));
    let files = [
        (
            "config.yaml",
            format!(
                "llm:\n  provider: openai\n  openai: {{base_url: {origin}/v1/, model: a/b}}\n  ollama: {{model: no}}"
            ),
            Wire::Chat,
            "a/b",
        ),
        (
            "config.yaml",
            format!("llm:\n  provider: Ollama\n  ollama: {{endpoint: {origin}, model: m}}\n  openai: {{model: no}}"),
            Wire::Ollama,
            "m",
        ),
        (
            "config.yaml",
            format!("llm:\n  provider: lmstudio\n  lmstudio: {{base_url: {host}, model: m}}"),
            Wire::Chat,
            "m",
        ),
        (".env", format!("OPENAI_MODEL=m\nOPENAI_BASE_URL={origin}/v1"), Wire::Responses, "m"),
        (
            ".env",
            format!("LLM_PROVIDER=ollama\nOLLAMA_MODEL=no\nLLM_MODEL=anthropic/m\nLLM_BASE_URL={origin}/v1"),
            Wire::Anthropic,
            "m",
        ),
    ];
    for (name, text, wire, id) in files {
        let banto = banto().without("LMSTUDIO_BASE_URL");
        banto.write(name, &text);
        assert_eq!(banto.ask("Hi").await.stderr, "", "{text}");
        assert_eq!((model.last().wire, &model.last().body["model"]), (wire, &json!(id)), "{text}");
    }
}

#[tokio::test]
async fn with_no_model_set_one_is_found_and_named() {
    let model = FakeModel::echo();
    let (origin, v1) = (model.origin.as_str(), format!("{}/v1", model.origin));
    let cases: [(&[_], _, _); 7] = [
        (
            &[("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", &v1), ("OLLAMA_HOST", origin)],
            Wire::Responses,
            "because OPENAI_API_KEY",
        ),
        (&[("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", origin)], Wire::Anthropic, "because ANTHROPIC_API_KEY"),
        (&[("GEMINI_API_KEY", KEY), ("GEMINI_BASE_URL", &v1)], Wire::Chat, "Using gemini/"),
        (&[("LLM_API_KEY", "sk-ant-made-up"), ("LLM_BASE_URL", origin)], Wire::Anthropic, "because LLM_API_KEY"),
        (&[("LLM_BASE_URL", &v1)], Wire::Chat, "Using openai/chat/fake, found at"),
        (
            &[("OLLAMA_HOST", &origin.replace("http://", "")), ("LMSTUDIO_BASE_URL", origin)],
            Wire::Ollama,
            "Using ollama/fake:latest",
        ),
        (&[("LMSTUDIO_BASE_URL", origin)], Wire::Chat, "Using lmstudio/fake"),
    ];
    for (variables, wire, said) in cases {
        let output = variables.iter().fold(banto(), |banto, (name, value)| banto.env(name, value)).ask("Hi").await;
        assert_eq!((output.ok(), model.last().wire), ("re: Hi", wire));
        assert_has(&output.stderr, &[said]);
    }
    assert_has(banto().ask("Hi").await.failed(2), &["banto init", "LLM_MODEL"]);
    assert_has(
        banto().env("LLM_MODEL", "anthropic/m").ask("Hi").await.failed(2),
        &["needs a key", "ANTHROPIC_API_KEY"],
    );
}

#[tokio::test]
async fn notices_follow_the_language_setting_and_then_the_locale() {
    let (banto, _model) = scripted([Answer::error(401, "no")]);
    let banto = banto.env("LANG", "ja_JP.UTF-8");
    assert_has(banto.ask("Hi").await.failed(1), &["キーを確認してください"]);
    assert_eq!(banto.ask("/new").await.ok(), "新しい会話を始めました。");
    assert_has(banto.env("BANTO_LANG", "en").ask("Hi").await.failed(1), &["Check the key"]);
}

#[tokio::test]
async fn the_reference_lists_every_setting() {
    let reference =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md")).unwrap();
    for row in banto().json(&["config"]).await.as_array().unwrap() {
        // The sections of providers and forges share their keys, so the reference gives the section and the key apart.
        let key = row["key"].as_str().unwrap_or_default();
        let is_shared = key.matches('.').count() >= 2 || key.starts_with("git");
        let last = if is_shared { key.rsplit('.').next().unwrap() } else { key };
        let variable = row["name"].as_str().filter(|name| *name != key).unwrap_or(last);
        assert_has(&reference, &[last, &format!("`{variable}`")]);
    }
}

#[tokio::test]
async fn a_key_goes_only_to_the_server_that_it_was_set_for() {
    let model = FakeModel::echo();
    let (v1, keys) = (format!("{}/v1", model.origin), || format!("{:?}", model.last().headers));
    banto().env("LLM_BASE_URL", &v1).env("ANTHROPIC_API_KEY", KEY).ask("Hi").await.ok();
    assert!(!keys().contains(KEY));
    banto().on(&model, Wire::Chat).env("LLM_API_KEY", "none").env("OPENAI_API_KEY", KEY).ask("Hi").await.ok();
    assert!(!keys().contains("authorization"));

    let switched = banto().env("LLM_API_KEY", KEY).env("LLM_MODEL", "anthropic/m");
    assert_has(switched.ask("Hi").await.failed(2), &["needs a key"]);
    switched.env("ANTHROPIC_BASE_URL", &model.origin).env("ANTHROPIC_API_KEY", "sk-ant-made-up").ask("Hi").await.ok();
    assert_eq!(model.last().headers["x-api-key"], "sk-ant-made-up");
}

#[tokio::test]
async fn other_programs_secrets_are_hidden_unless_they_are_ordinary_words() {
    let model = FakeModel::echo();
    let banto = banto().on(&model, Wire::Chat).env("DB_PASSWORD", "postgres").env("GH_TOKEN", "made-up-0123");
    assert_eq!(banto.ask("postgres made-up-0123").await.ok(), "re: postgres [hidden]");
}

#[tokio::test]
async fn each_provider_s_section_gives_its_model_key_and_window() {
    let model = FakeModel::echo();
    let (origin, v1) = (model.origin.clone(), format!("{}/v1", model.origin));
    let sections = [("openai", &v1), ("anthropic", &origin), ("gemini", &v1), ("ollama", &origin), ("lmstudio", &v1)];
    for (provider, url) in sections {
        let (banto, field) =
            (banto().without("LMSTUDIO_BASE_URL"), if provider == "ollama" { "endpoint" } else { "base_url" });
        let section = format!("{field}: {url}, model: m, api_key: {KEY}, context_length: 4000");
        banto.write(
            "config.yaml",
            format!("llm:\n  provider: {provider}\n  max_tokens: 9000\n  {provider}: {{{section}}}"),
        );
        banto.ask("Hi").await.ok();
        let seen = model.last();
        assert!(seen.body["model"] == "m" && format!("{:?}", seen.headers).contains(KEY), "{provider}");
        // A reply gets only what the window leaves.
        let limits =
            [&seen.body["max_tokens"], &seen.body["max_completion_tokens"], &seen.body["options"]["num_predict"]];
        assert!(limits.iter().find_map(|limit| limit.as_u64()).unwrap() < 4000, "{provider}");
    }
}

#[tokio::test]
async fn another_model_of_a_provider_keeps_the_window_of_its_section() {
    let model = FakeModel::echo();
    let banto = banto().env("LLM_MODEL", "ollama/big").env("OLLAMA_HOST", &model.origin);
    banto.write("config.yaml", "llm: {ollama: {context_length: 9000}}");
    banto.ask("/model ollama/small").await.ok();
    banto.ask("Hi").await.ok();
    assert_eq!(json!([model.last().body["model"], model.last().body["options"]["num_ctx"]]), json!(["small", 9000]));
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_server_listens_where_it_is_told_to() {
    let model = FakeModel::echo();
    let banto = banto().on(&model, Wire::Chat).env("BIND_ADDRESS", "127.0.0.2");
    let daemon = banto.serve().await;
    assert!(daemon.origin.starts_with("http://127.0.0.2:") && daemon.health().await == 200, "{}", daemon.origin);
}
