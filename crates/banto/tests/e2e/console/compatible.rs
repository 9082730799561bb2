//! The routes for other programs: coding_agent, Prometheus and OpenAI's clients.

use banto_testkit::KEY;

use super::*;

const SERVICE_KEY: &str = "made-up-service-key";

#[tokio::test]
async fn coding_agent_s_routes_keep_their_shapes_and_give_a_key_only_if_told_to() {
    let model = obliging();
    let banto = team(&model).env("API_SERVER_KEY", SERVICE_KEY);
    banto.write("config.yaml", format!("{QUICK_HASHES}system_prompt: Base.\n"));
    let daemon = banto.serve().await;
    let bob = daemon.user("bob", json!({"accounts": ["GitHub:Bobby"]})).await;
    bob.ok(
        "PUT",
        "me/settings",
        json!({"provider": "openai/chat", "model": "mine", "api_key": "sk-bobs-own-key", "prompt": "Extra."}),
    )
    .await;
    bob.ask("c", "Hi").await;
    let get = async |daemon: &banto_testkit::Daemon, path: &str| {
        let answer: Value =
            daemon.request("GET", path).bearer_auth(SERVICE_KEY).send().await.unwrap().json().await.unwrap();
        assert!(answer["status"] == "success" && !answer.to_string().contains(KEY), "{answer}");
        answer["data"].clone()
    };
    let config = |model_id: &str, prompt: &str| {
        let llm =
            json!({"provider": "openai", "openai": {"base_url": format!("{}/v1", model.origin), "model": model_id}});
        json!({"llm": llm, "system_prompt": prompt, "max_llm_process_num": 1000})
    };
    for path in ["/config/github/bobby", "/config/gitlab/bob"] {
        assert_eq!(get(&daemon, path).await, config("mine", "Base.\n\nExtra."));
    }
    assert_eq!(get(&daemon, "/config/github/nobody").await, config("fake", "Base."));

    let (totals, nobody) =
        (get(&daemon, "/api/v1/token-usage/bob").await, get(&daemon, "/api/v1/token-usage/nobody").await);
    for period in ["today", "this_week", "this_month", "total"] {
        assert!(totals[period].as_i64() >= Some(1050) && nobody[period] == 0 && totals["last_updated"].is_string());
    }
    for (days, length) in [("", 30), ("?days=3", 3), ("?days=-5", 1), ("?days=9999", 365)] {
        let found = get(&daemon, &format!("/api/v1/token-usage/bob/history{days}")).await;
        let history = found["history"].as_array().unwrap();
        assert_eq!(
            (history.len(), &history[0]["date"], &history[length - 1]["date"]),
            (length, &found["period_start"], &found["period_end"])
        );
        assert!(history[length - 1]["tokens"].as_i64() >= Some(1050) && (length == 1 || history[0]["tokens"] == 0));
    }
    assert_eq!(get(&daemon, "/api/v1/token-usage/nobody/history?days=1").await["history"][0]["tokens"], 0);
    let summary = get(&daemon, "/api/v1/token-usage/summary").await;
    assert_eq!((each(&summary["users"], "username"), &summary["total_count"]), (vec!["bob"], &json!(1)));
    let open = async |path| daemon.request("GET", path).send().await.unwrap().json::<Value>().await.unwrap();
    assert!(open("/health").await == json!({"status": "ok"}) && open("/config/github/bob").await["detail"].is_string());
    daemon.stop().await;

    let banto = banto.env("API_SERVER_REVEAL_MODEL_KEYS", "true");
    let daemon = banto.serve().await;
    assert_eq!(get(&daemon, "/config/github/bobby").await["llm"]["openai"]["api_key"], "sk-bobs-own-key");
    assert_eq!(get(&daemon, "/config/github/nobody").await, config("fake", "Base."));
    assert!(!daemon.user("ann", json!({"admin": true})).await.page("/config/github/bobby").await.1.contains("sk-bobs"));
}

#[tokio::test]
async fn metrics_count_runs_and_tokens() {
    let model = obliging();
    let banto = team(&model).env("LLM_MODEL", r#"openai/chat/a"b\c"#);
    let daemon = banto.serve().await;
    for (conversation, said) in [("a", "Hi"), ("b", "fail"), ("c", "$ true")] {
        daemon.try_ask(conversation, said).await;
    }
    let metrics = daemon.request("GET", "/metrics").bearer_auth(TOKEN).send().await.unwrap().text().await.unwrap();
    let lines = [
        "# TYPE banto_runs_ended_total counter\n",
        "banto_runs_ended_total{kind=\"chat\",status=\"failed\"} 1\n",
        "banto_runs_open{status=\"waiting\"} 1\n",
        "banto_approvals_open 1\n",
        "banto_surface_up{surface=\"database\"} 1\n",
        "banto_today_tokens_budget 5000000\n",
        r#"banto_model_tokens_total{model="openai/chat/a\"b\\c",direction="input"} 200"#,
    ];
    assert_has(&metrics, &lines);
}

#[tokio::test]
async fn a_client_gets_text_as_it_is_written_and_stops_the_run_by_hanging_up() {
    let model = FakeModel::script([Answer::text("This one never ends").pausing_at(3, &Gate::closed())]);
    let banto = team(&model);
    let daemon = banto.serve().await;
    let request = json!({"stream": true, "messages": [{"role": "user", "content": "Hi"}]});
    let mut stream =
        daemon.request("POST", "/v1/chat/completions").bearer_auth(TOKEN).json(&request).send().await.unwrap();
    while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains("one") {}
    drop(stream);
    until("the run is cancelled", async || {
        daemon.call("GET", "/api/v1/runs", "").await.1["runs"][0]["status"] == "cancelled"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Node.js at BANTO_TEST_NODE, and the npm package `openai` at BANTO_TEST_OPENAI"]
async fn openai_client_talks_to_the_agent() {
    let model = obliging();
    let banto = team(&model);
    let daemon = banto.serve().await;
    let token =
        daemon.user("ann", json!({"admin": true})).await.ok("POST", "me/tokens", json!({"name": "client"})).await;
    let mut node = tokio::process::Command::new(std::env::var("BANTO_TEST_NODE").unwrap());
    node.env_clear()
        .env("HOME", banto.user_home())
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/console/openai.mjs"));
    let output = node
        .args([&std::env::var("BANTO_TEST_OPENAI").unwrap(), &daemon.origin, text(&token, "token")])
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let asked = |said: &str| Vec::from_iter(model.seen().into_iter().filter(|seen| seen.said().ends_with(said)));
    assert_eq!(asked("Three")[0].turns.len(), 5, "a history that banto has answered goes on in its conversation");
    assert_eq!(asked("Again")[0].turns.len(), 1);
    assert_has(asked("Again")[0].said(), &["<client-history", "user: One\nassistant: re: One"]);
    assert_has(&asked("Look")[0].raw, &[crate::PNG_BASE64, "Speak like a pirate"]);
    assert_eq!((asked("fail").len(), banto.read("workspace/mark").as_str()), (2, "once\n"));
}

#[tokio::test]
async fn a_request_that_is_refused_does_not_cost_a_client_its_conversation() {
    let model = FakeModel::echo();
    let banto = crate::banto_on(&model);
    let daemon = banto.serve().await;
    let send = async |messages: Value| {
        daemon.call("POST", "/v1/chat/completions", json!({"messages": messages}).to_string()).await.0
    };
    let (first, reply) =
        (json!({"role": "user", "content": "One"}), json!({"role": "assistant", "content": "re: One"}));
    assert_eq!(send(json!([first])).await, 200);
    let image = json!([{"type": "image_url", "image_url": {"url": "https://example.test/a.png"}}]);
    assert_eq!(send(json!([first, reply, {"role": "user", "content": image}])).await, 400);
    assert_eq!(send(json!([first, reply, {"role": "user", "content": "Two"}])).await, 200);
    assert_eq!(banto.sql(&["SELECT COUNT(DISTINCT conversation) FROM runs WHERE kind = 'chat'"]), ["1"]);

    let unset = daemon.request("POST", "/webhooks/github").body("{}").send().await.unwrap();
    assert_eq!(unset.status(), 404);
    assert_has(&unset.text().await.unwrap(), &["GITHUB_WEBHOOK_SECRET"]);
}
