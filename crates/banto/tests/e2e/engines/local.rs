//! `AGENT_BACKEND=local-llm`.

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{Answer, FakeModel, Gate, Wire, assert_has};
use serde_json::json;

#[tokio::test]
async fn it_is_the_native_loop_with_the_workspace_s_files() {
    let (chat, model) = (FakeChat::start(Kind::Discord), FakeModel::echo());
    let banto =
        crate::banto().env("AGENT_BACKEND", "local-llm").env("LOCAL_LLM_BASE_URL", &model.origin).in_chat(&chat);
    assert_has(banto.ask("Hi").await.failed(2), &["needs LOCAL_LLM_MODEL"]);
    let banto = banto.env("LOCAL_LLM_MODEL", "Qwen/Qwen3.5-9B").env("LOCAL_LLM_API_KEY", "made-up-vllm-key");
    banto.write("workspace/AGENTS.md", "\u{feff}Speak like a pirate.\r\n");
    banto.write("workspace/MEMORY.md", "The owner keeps bees.");
    assert_eq!(banto.ask("Hi").await.ok(), "re: Hi");
    let seen = model.last();
    assert_has(&seen.system, &["Speak like a pirate.", "keeps bees"]);
    assert_eq!(
        (seen.wire, json!([seen.body["model"], seen.body["max_tokens"]])),
        (Wire::Chat, json!(["Qwen/Qwen3.5-9B", 8192]))
    );
    assert_eq!(seen.headers["authorization"], "Bearer made-up-vllm-key");

    let _daemon = banto.serve().await.ready().await;
    chat.say(Who::Bob, &chat.general(), "@banto Ahoy");
    chat.reply(&chat.general(), "Ahoy").await;
    assert_eq!(["pirate", "bees"].map(|word| model.last().system.contains(word)), [true, false]);
}

#[tokio::test]
async fn ollama_is_spoken_to_in_its_own_api() {
    let model = FakeModel::echo();
    let banto = crate::banto().env("HTTP_PROXY", &model.origin);
    let settings = "AGENT_BACKEND=local-llm\nLOCAL_LLM_BASE_URL=http://ollama.test/v1\nAGENT_MODEL=qwen3.5:9b\n\
                    LOCAL_LLM_THINKING=false\nLOCAL_LLM_MAX_TOKENS=512\nLOCAL_LLM_NUM_CTX=9000";
    banto.write(".env", settings);
    banto.ask("Hi").await.ok();
    let body = model.last().body;
    assert_eq!(
        json!([body["model"], body["think"], body["options"]]),
        json!(["qwen3.5:9b", false, {"num_ctx": 9000, "num_predict": 512}])
    );
}

#[tokio::test]
async fn a_server_that_is_silent_for_too_long_gives_way_to_the_fallback() {
    let (silent, other) = (FakeModel::script([Answer::text("Never").behind(&Gate::closed())]), FakeModel::echo());
    let banto = crate::banto().env("AGENT_BACKEND", "local-llm").env("LOCAL_LLM_BASE_URL", &silent.origin);
    let banto = banto.env("LOCAL_LLM_MODEL", "slow").env("TIMEOUT_MS", "200");
    assert_has(banto.ask("Hi").await.failed(1), &["within 0.2 s"]);
    let banto = banto.env("LLM_FALLBACK_MODELS", "ollama/other").env("OLLAMA_HOST", &other.origin);
    assert_eq!(banto.ask("Hi").await.ok(), "re: Hi");
}
