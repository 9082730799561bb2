//! Against real servers, which `scripts/test` installs and starts.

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
