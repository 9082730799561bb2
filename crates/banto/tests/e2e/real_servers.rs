//! Against real servers, which `scripts/test` installs and starts.

use std::io::Write;
use std::process::{Command, Stdio};

use banto_testkit::{Banto, Wire, assert_has};

use crate::banto;

fn on_ollama(wire: Wire, model: &str) -> Banto {
    let origin = std::env::var("BANTO_TEST_OLLAMA").unwrap();
    let banto =
        banto().env("LLM_MODEL", &format!("{}/{model}", wire.prefix())).env("LLM_BASE_URL", &wire.base_url(&origin));
    banto.env("LLM_TEMPERATURE", "0").env("LLM_MAX_TOKENS", "60")
}

#[tokio::test]
#[ignore = "needs Ollama with the model `smol` at BANTO_TEST_OLLAMA"]
async fn ollama_holds_a_conversation_on_every_wire() {
    for wire in Wire::ALL {
        let banto = on_ollama(wire, "smol");
        let first = banto.json(&["ask", "--conversation", "c", "My cat is called Biscuit. Say hello to my cat."]).await;
        assert_has(&first["notices"].to_string(), &["does not accept tools"]);
        let second = banto.json(&["ask", "--conversation", "c", "What is my cat called?"]).await;
        assert_has(second["reply"].as_str().unwrap(), &["Biscuit"]);
        assert_eq!(second["usage"]["estimated_calls"], 0, "{wire:?}");
        assert!(second["usage"]["input_tokens"].as_u64() > first["usage"]["input_tokens"].as_u64(), "{wire:?}");

        assert_has(on_ollama(wire, "missing").ask("Hi").await.failed(1), &["not found", "LLM_MODEL"]);
    }
}

#[tokio::test]
#[ignore = "needs Ollama with the model `smol` at BANTO_TEST_OLLAMA"]
async fn ollama_follows_a_schema_and_has_its_refusals_understood() {
    for wire in [Wire::Chat, Wire::Responses, Wire::Ollama] {
        for thinking in ["true", "false"] {
            let banto = on_ollama(wire, "smol").env("LLM_ENABLE_THINKING", thinking);
            banto.write(
                "schema.json",
                r#"{"type": "object", "properties": {"wet": {"type": "boolean"}}, "required": ["wet"]}"#,
            );
            let output = banto.run(&["ask", "--schema", ".banto/schema.json", "Is water wet? Answer in JSON."]).await;
            assert!(output.ok().parse::<serde_json::Value>().unwrap()["wet"].is_boolean(), "{wire:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Ollama with the model `smol` at BANTO_TEST_OLLAMA"]
async fn ollama_is_found_and_its_trained_window_is_respected() {
    let banto = banto().env("OLLAMA_HOST", &std::env::var("BANTO_TEST_OLLAMA").unwrap());
    let output = banto.run_with_input(&["ask", "-"], "word ".repeat(9000)).await;
    assert_has(output.failed(1), &["Using ollama/smol", "does not fit"]);
}

#[tokio::test]
#[ignore = "needs Ollama with the model `smol` at BANTO_TEST_OLLAMA"]
async fn ollama_serves_as_the_local_llm() {
    let banto = banto()
        .env("AGENT_BACKEND", "local-llm")
        .env("LOCAL_LLM_BASE_URL", &std::env::var("BANTO_TEST_OLLAMA").unwrap());
    let banto = banto.env("LOCAL_LLM_MODEL", "smol").env("LOCAL_LLM_MAX_TOKENS", "60").env("LLM_TEMPERATURE", "0");
    banto.ask("My cat is called Biscuit. Say hello to my cat.").await.ok();
    assert_has(banto.ask("What is my cat called?").await.ok(), &["Biscuit"]);
}

/// PostgreSQL parses and type-checks the migrations and every statement in the store's source.
#[test]
#[ignore = "needs psql at BANTO_TEST_PSQL, and an empty database at BANTO_TEST_POSTGRES"]
fn postgres_accepts_all_the_sql() {
    let files = |folder: &str| {
        let entries = std::fs::read_dir(format!("{}/../store/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.retain(|path| !["open.rs", "sql.rs", "clock.sqlite.sql"].iter().any(|name| path.ends_with(name)));
        paths.into_iter().map(|path| std::fs::read_to_string(path).unwrap()).collect::<Vec<_>>()
    };
    let mut script =
        "BEGIN; CREATE VIEW clock AS SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now_ms;"
            .to_owned();
    script.extend(files("migrations"));
    let source = files("src").concat();
    let is_sql =
        |text: &&str| ["SELECT ", "INSERT ", "UPDATE ", "DELETE ", "WITH "].iter().any(|verb| text.starts_with(verb));
    let readable = source.split('"').find(|text| text.starts_with("WITH readable")).unwrap();
    for (number, statement) in source.split('"').filter(is_sql).filter(|text| *text != readable).enumerate() {
        let start = if statement.contains(" readable ") { readable } else { "" };
        script.push_str(&format!("PREPARE s{number} AS {start}{statement};\n"));
    }
    assert!(script.matches("PREPARE").count() > 30);

    let mut psql = Command::new(std::env::var("BANTO_TEST_PSQL").unwrap());
    psql.env_clear().args(["-X", "-q", "-v", "ON_ERROR_STOP=1", &std::env::var("BANTO_TEST_POSTGRES").unwrap()]);
    let mut psql = psql.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    psql.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = psql.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
