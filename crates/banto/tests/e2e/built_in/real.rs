//! Real weights, which a hub on loopback hands out.

use banto_testkit::{FakeModel, real_model};

use super::*;
use crate::banto_on;

#[tokio::test]
#[ignore = "needs the real models in BANTO_TEST_WEIGHTS"]
async fn weights_are_downloaded_into_an_empty_home_and_hold_a_conversation() {
    let hub = FakeHub::start().with(SMALLEST, real_model("SmolLM2-135M-Instruct"));
    let banto = banto().with_hub(&hub).env("LLM_TEMPERATURE", "0").env("LLM_MAX_TOKENS", "30");
    let output = banto.run(&["--yes", "ask", "What is the capital of France?"]).await;
    assert_has(output.ok(), &["Paris"]);
    assert_has(&output.stderr, &["(272 MB)", "only chats, in English", "100%"]);

    let output = banto
        .run_with_input(&["chat"], "My cat is called Biscuit. Say hello to my cat.\nWhat is my cat called?\n")
        .await;
    assert_has(output.ok().lines().last().unwrap(), &["Biscuit"]);
    banto.run(&["memory", "add", "--date", "2020-01-02", "The spare key is under the blue flowerpot."]).await.ok();
    assert_has(banto.run(&["ask", "Where is the spare key?"]).await.ok(), &["under the blue flowerpot"]);
}

#[tokio::test]
#[ignore = "needs the real models in BANTO_TEST_WEIGHTS"]
async fn weights_for_embeddings_find_a_diary_entry_from_a_japanese_question_with_no_word_in_common() {
    let name = "paraphrase-multilingual-MiniLM-L12-v2";
    let (hub, model) =
        (FakeHub::start().with(&format!("sentence-transformers/{name}"), real_model(name)), FakeModel::echo());
    let banto = banto_on(&model).with_hub(&hub);
    let cases =
        [("ペットはいる?", "子犬を家に迎えた。"), ("歯が痛いと言っていたのは?", "Saw the dentist about a cavity.")];
    for entry in [cases[0].1, "電気代を払った。", cases[1].1, "The train to Osaka was late."] {
        banto.run(&["memory", "add", "--date", "2020-01-02", entry]).await.ok();
    }
    for (question, _) in cases {
        assert_eq!(banto.json(&["memory", "search", question]).await, json!([]));
    }

    assert_has(banto.run(&["init", "embeddings"]).await.ok(), &["gives embeddings"]);
    let daemon = banto.serve().await;
    until("the daemon has caught up by itself", async || banto.sql(&["SELECT COUNT(*) FROM vectors"]) == ["4"]).await;
    for (question, entry) in cases {
        let (_, found) = daemon.call("GET", &format!("/api/v1/memory/search?q={question}"), "").await;
        assert_eq!(found["results"][0]["text"], entry, "{found:#}");
    }
    daemon.ask("c", cases[0].0).await;
    assert_has(model.last().recalled(), &[cases[0].1]);
    daemon.stop().await;

    let unfunded = banto.env("DAILY_TOKEN_BUDGET", "0");
    assert_eq!(unfunded.json(&["memory", "search", "toothache"]).await[0]["text"], cases[1].1);
}
