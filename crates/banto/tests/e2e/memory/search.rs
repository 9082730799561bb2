//! Finding things again.

use banto_testkit::{Answer, Banto, ClosedPort, FakeModel, assert_has, until};
use serde_json::json;

use super::{add, found, keeper, last_turn};
use crate::{banto, banto_on};

#[tokio::test]
async fn search_knows_stems_short_japanese_words_widths_and_dates() {
    let banto = banto();
    for (date, text) in [
        ("2026-03-01", "She was running by the river"),
        ("2026-03-02", "東京で会議。Rustの話をした"),
        ("2026-04-03", "京都で猫を見た"),
        ("2026-04-04", "ＷｉＦｉのﾊﾟｽﾜｰﾄﾞを変えた"),
        ("2026-05-05", "A run in the rain"),
        ("2026-05-06", "誕生日は6月12日"),
        ("2026-05-07", "寝たい"),
        ("2026-05-06", "タイの友人から、長くて楽しい手紙が届いた"),
    ] {
        add(&banto, date, text).await;
    }
    for (query, expected) in [
        (&["rivers"][..], &["river"][..]),
        (&["東京"], &["会議"]),
        (&["猫"], &["京都"]),
        (&["rust"], &["東京"]),
        (&["wifi"], &["変えた"]),
        (&["パスワード"], &["変えた"]),
        (&["Who runs by rivers?"], &["river", "rain"]),
        (&["runs", "--from", "2026-04-01"], &["rain"]),
        (&["runs", "--to", "2026-04-01"], &["river"]),
        (&["the run in March", "--limit", "1"], &["river"]),
        (&["4月3日は何をしましたか", "--limit", "1"], &["猫"]),
        (&["タイ", "--limit", "1"], &["手紙"]),
    ] {
        let texts = found(&banto, query).await;
        assert!(
            texts.len() == expected.len() && texts.iter().zip(expected).all(|(text, part)| text.contains(part)),
            "{query:?}: {texts:?}"
        );
    }
    let hit = banto.json(&["memory", "search", "猫"]).await[0].clone();
    assert_eq!((&hit["date"], &hit["audience"]), (&json!("2026-04-03"), &json!("everyone")));
    assert_has(banto.run(&["memory", "show", "2026/4/3"]).await.ok(), &["京都で猫"]);
}

#[tokio::test]
async fn any_query_is_plain_text() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    add(&banto, "2026-01-01", "O'Brien's e-mail: NEAR \"the\" end, 100%").await;
    let daemon = banto.serve().await;
    let search = async |query: &str| daemon.call("GET", &format!("/api/v1/memory/search?{query}"), "").await;
    for query in [
        "o'brien",
        "e-mail:",
        "NEAR(",
        "%22end",
        "100%25",
        "x%20OR%20end*",
        "end%00'%3B%20DROP%20TABLE%20memories",
        &"end%20".repeat(5000),
    ] {
        assert_eq!(search(&format!("q={query}&limit=1")).await.1["results"][0]["date"], "2026-01-01", "{query}");
    }
    for query in ["", "%25", "*", "@m1", "_"] {
        assert_eq!(search(&format!("q={query}&limit=")).await, (200, json!({"results": []})), "{query}");
    }
    assert_eq!([search("limit=1").await.0, search("q=a&limit=x").await.0, search("q=a&from=soon").await.0], [400; 3]);
    assert_eq!(daemon.request("GET", "/api/v1/memory/search?q=end").send().await.unwrap().status(), 401);
}

#[tokio::test]
async fn a_long_entry_gives_its_best_passage_and_a_rare_word_is_found_among_many() {
    let banto = banto();
    let filler = "Nothing much happened at work.\n".repeat(100);
    add(&banto, "2020-01-01", &format!("{filler}Where is the spare key?\nUnder the blue pot.\n{filler}")).await;
    add(&banto, "2020-01-02", &format!("A spare tyre.\n{filler}A key point.")).await;
    let entries: String =
        (0..1500).map(|number| format!("{}\n", json!({"text": format!("A long meeting, number {number}")}))).collect();
    assert_eq!(banto.run_with_input(&["memory", "add", "--jsonl", "-"], entries).await.ok(), "Added 1500 entries.");
    let best = found(&banto, &["spare key"]).await.remove(0);
    assert!(best.contains("blue pot") && best.len() < 700, "{best}");
    assert_eq!(found(&banto, &["meeting 7"]).await[0], "A long meeting, number 7");
}

#[tokio::test]
async fn bad_entries_are_refused_and_nothing_is_added() {
    let banto = banto();
    assert_has(banto.run(&["memory", "add", "--date", "2026-02-30", "x"]).await.failed(2), &["is not a date"]);
    assert_has(banto.run(&["memory", "add", " "]).await.failed(2), &["empty"]);
    assert_has(banto.run_with_input(&["memory", "add", "-"], "x".repeat(300_000)).await.failed(2), &["over the limit"]);
    assert_has(banto.run_with_input(&["memory", "add", "--jsonl", "-"], "\n").await.failed(2), &["empty"]);
    let lines = "{\"text\": \"good\"}\n\n{\"date\": \"2026-01-01\"}";
    assert_has(
        banto.run_with_input(&["memory", "add", "--jsonl", "-"], lines).await.failed(2),
        &["line 3", "Nothing was added"],
    );
    assert_eq!(banto.json(&["memory", "history"]).await, json!([]));
    assert_has(banto.run(&["memory", "search", "x", "--limit", "0"]).await.failed(2), &["1..=1000"]);
    assert_has(
        banto.run(&["memory", "search", "x", "--from", "2026-02-02", "--to", "2026-01-01"]).await.failed(2),
        &["later than"],
    );
    assert_has(banto.run(&["people", "forget", "123"]).await.failed(1), &["nothing is stored"]);
}

#[tokio::test]
async fn a_conversation_can_be_searched_after_it_is_compacted_or_begun_afresh() {
    let model = FakeModel::start(|seen| Answer::text(if seen.is_for_summary() { "They talked." } else { "Noted." }));
    let banto = banto_on(&model).env("TOKEN_BUDGET", "2500");
    banto.ask("The locker code is hummingbird").await.ok();
    for _ in 0..4 {
        banto.ask(&"padding ".repeat(300)).await.ok();
    }
    assert!(!model.last().raw.contains("hummingbird"));
    banto.ask("/new").await.ok();
    banto.ask("What is the locker code?").await.ok();
    assert!(!model.last().raw.contains("hummingbird"), "/new starts afresh");
    assert_has(&found(&banto, &["locker hummingbird"]).await[0], &["is hummingbird\nYou: Noted."]);
    banto.run(&["ask", "And the locker?"]).await.ok();
    assert_has(model.last().recalled(), &["hummingbird"]);
}

#[tokio::test]
async fn embeddings_find_other_words_and_their_failure_leaves_the_same_words() {
    let (model, nobody) = (keeper(), ClosedPort::hold());
    let banto = banto_on(&model);
    add(&banto, "2020-01-01", "We adopted a puppy").await;
    assert_eq!(found(&banto, &["dog"]).await, [""; 0]);

    let banto = banto.env("EMBEDDING_MODEL", "fake");
    add(&banto, "2020-01-02", "The automobile needs petrol").await;
    add(&banto, "2020-01-03", "Hot dog for lunch").await;
    assert_eq!(found(&banto, &["dog"]).await, ["Hot dog for lunch", "We adopted a puppy"]);
    assert_eq!(found(&banto, &["dog", "--to", "2020-01-01"]).await, ["We adopted a puppy"]);
    banto.ask("How is the car?").await.ok();
    assert!(last_turn(&model).recalled().contains("automobile") && !last_turn(&model).recalled().contains("puppy"));
    assert_eq!(model.embedded().iter().filter(|text| text.contains("puppy")).count(), 1);

    let (banto, embedded) = (banto.env("DAILY_TOKEN_BUDGET", "0"), model.embedded().len());
    assert_eq!((found(&banto, &["dog"]).await.len(), model.embedded().len()), (1, embedded));
    let banto =
        banto.without("DAILY_TOKEN_BUDGET").env("EMBEDDING_BASE_URL", &format!("http://{}/v1", nobody.address()));
    assert_eq!(found(&banto, &["dog"]).await, ["Hot dog for lunch"]);
    assert_has(&banto.run(&["doctor"]).await.stdout, &["gave no embeddings"]);
}

#[tokio::test]
async fn a_text_that_cannot_be_embedded_holds_up_no_other_and_a_failure_costs_nothing() {
    let (model, nobody) = (keeper(), ClosedPort::hold());
    let banto = banto_on(&model).env("EMBEDDING_MODEL", "fake").env("DAILY_TOKEN_BUDGET", "400");
    let banto = banto.env("EMBEDDING_BASE_URL", &format!("http://{}/v1", nobody.address()));
    add(&banto, "2020-01-01", "Something unembeddable").await;
    add(&banto, "2020-01-02", &format!("We adopted a puppy. {}", "Joy. ".repeat(100))).await;
    for _ in 0..3 {
        assert_eq!(found(&banto, &["dog"]).await, [""; 0]);
    }
    assert_has(&found(&banto.without("EMBEDDING_BASE_URL"), &["dog"]).await[0], &["puppy"]);
}

#[tokio::test]
async fn indexing_catches_up_after_a_change_of_model_and_no_reply_waits_for_it() {
    let (model, silent) = (keeper(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let banto = banto_on(&model).env("EMBEDDING_MODEL", "first").env("POST_RESPONSE_DELAY", "600");
    add(&banto, "2020-01-01", "We adopted a puppy").await;
    let vectors = |banto: &Banto| banto.sql(&["SELECT COUNT(*) FROM vectors WHERE model = 'openai/second'"]);
    let runs = |banto: &Banto| banto.sql(&["SELECT status FROM runs WHERE kind = 'index' ORDER BY id"]);

    let banto = banto
        .env("EMBEDDING_MODEL", "second")
        .env("EMBEDDING_BASE_URL", &format!("http://{}", silent.local_addr().unwrap()));
    let daemon = banto.serve().await;
    until("it has begun", async || runs(&banto) == ["running"]).await;
    daemon.ask("c", "How is the puppy?").await;
    assert_has(last_turn(&model).recalled(), &["adopted"]);
    assert_eq!((runs(&banto), vectors(&banto)), (vec!["running".into()], vec!["0".into()]));
    daemon.process.kill().await;

    let banto = banto.without("EMBEDDING_BASE_URL");
    let mut chat = banto.on_terminal(&[]);
    until("a chat has taken it over", async || vectors(&banto) != ["0"]).await;
    chat.enter("\x04").await;
    chat.process.finish().await.ok();
    assert_has(banto.run(&["memory", "index"]).await.ok(), &["Everything"]);
    assert_eq!(vectors(&banto), ["2"]);
    assert_has(banto.without("EMBEDDING_MODEL").run(&["memory", "index"]).await.failed(2), &["banto init embeddings"]);
}

#[tokio::test]
async fn earlier_questions_do_not_crowd_out_what_answers_them() {
    let model = keeper();
    let banto = banto_on(&model);
    add(&banto, "2020-01-01", "Had dinner with Sarah at Luigi's, at last. She is moving to Berlin in spring.").await;
    for word in ["Where", "When", "Why", "How", "Where to", "With whom", "Where"] {
        banto.run(&["ask", &format!("{word} is Sarah moving?")]).await.ok();
        assert_has(model.last().recalled(), &["Berlin"]);
    }
}

#[tokio::test]
async fn embeddings_have_a_key_of_their_own_and_take_an_address_with_a_route_on_it() {
    let vector = json!({"data": [{"index": 0, "embedding": [1.0]}]}).to_string();
    let (model, site) = (keeper(), banto_testkit::Site::saying(&vector).await);
    let banto = banto_on(&model).env("EMBEDDING_MODEL", "fake").env("EMBEDDING_API_KEY", "made-up-second-key");
    add(&banto.env("EMBEDDING_BASE_URL", &site.url("/v1/chat/completions")), "2020-01-01", "A puppy").await;
    let request = site.requests().remove(0);
    assert!(request.starts_with("/v1/embeddings ") && request.contains("Bearer made-up-second-key"), "{request}");
}

#[tokio::test]
async fn neither_sort_of_diary_entry_crowds_the_other_out() {
    let model = keeper();
    let with_diary = async |entries: Vec<String>, trust: &str| {
        let banto = banto_on(&model);
        let lines = String::from_iter(entries.iter().map(|text| format!("{}\n", json!({"text": text}))));
        banto.run_with_input(&["memory", "add", "--jsonl", "-"], lines).await.ok();
        banto
            .sql(&[&format!("UPDATE memories SET trust = '{trust}', person = 'discord:12' WHERE body LIKE 'Caught%'")]);
        banto
    };
    let one_and_many = |one: &str, many: &str| {
        Vec::from_iter([one.into()].into_iter().chain((0..60).map(|number| format!("{many} {number}"))))
    };
    for trust in ["untrusted", "own"] {
        let banto = with_diary(one_and_many("The boiler was serviced.", "Caught carp"), trust).await;
        banto.ask("Hi").await.ok();
        assert!(model.last().recalled().contains("boiler") && !model.last().recalled().contains("carp"), "{trust}");
    }

    // Looking at the entry marks the conversation, which is then reminded of both sorts.
    let banto = with_diary(one_and_many("Caught a carp.", "Serviced boiler"), "untrusted").await;
    let daemon = banto.serve().await;
    daemon.ask("c", r#"call searchMemory {"query":"carp"}"#).await;
    daemon.ask("c", "Hi").await;
    assert_has(last_turn(&model).recalled(), &["Caught a carp.", "Serviced boiler 59"]);
}
