use super::*;

const PAUSED: &str = "b81e4d09-27c3-4f6a-8e55-0d9a6c13f7e2";
const PASSWORD: &str = "Sample-Pass-2026";
/// Gives mika the password of ken.sato, so that she needs no directory.
const AS_PASSWORD_USER: &str = "UPDATE users SET auth_type = 'password', password_must_change = 0, \
    password_hash = (SELECT password_hash FROM users WHERE id = 2) WHERE id IN (1, 4)";

/// Calls and tokens.
async fn usage(banto: &Banto) -> (u64, u64) {
    let total = &banto.json(&["usage", "--days", "20000"]).await["total"];
    (total["calls"].as_u64().unwrap(), total["input_tokens"].as_u64().unwrap())
}

async fn tasks(banto: &Banto) -> Vec<String> {
    columns(&banto.json(&["tasks", "list"]).await, &["status"])
}

#[tokio::test]
async fn each_setting_is_in_use_or_named_and_the_tasks_come_over() {
    let banto = banto();
    let old = Installation::of("coding-agent", &banto);
    let report = old.import(&banto).await;
    assert_has(&report, &["3 users", "26 messages", "2 tasks", "1 of them paused", "key of former is unreadable"]);
    assert_has(&report, &["whitelist_mode", "allowed_domains", "allowed_commands"]);

    let leaves = |path: &Path| banto_core::settings::yaml::parse(&fs::read_to_string(path).unwrap(), path).unwrap();
    let (kept, words) = (leaves(&banto.path("config.yaml")), Vec::from_iter(report.split([' ', ',', '\n'])));
    for leaf in leaves(&old.root.join("config.yaml")) {
        let is_named = |depth| words.iter().any(|word| word.trim_end_matches('.') == leaf.path[..depth].join("."));
        let is_kept = kept.iter().any(|each| (&each.path, &each.text) == (&leaf.path, &leaf.text));
        assert!(is_kept || (1..=leaf.path.len()).any(is_named), "{:?}", leaf.path);
    }
    let config = banto.run(&["config"]).await;
    assert_has(config.ok(), &["github.example.test/api/v3", "agent: finished", "sample-large", "64000", "600"]);
    assert!(!config.stderr.contains("unknown") && !banto.read("config.yaml").contains("sample-mq-password"));

    assert_eq!(tasks(&banto).await, ["paused", "done"]);
    assert_eq!(usage(&banto).await, (11, 48_210 + 21_975));
    let listed = banto.json(&["tasks", "list"]).await;
    assert_eq!([0, 1].map(|index| listed[index]["usage"]["calls"].as_u64().unwrap()), [5, 6]);
    let old_id = listed[0]["timeline"][0][1].as_str().unwrap().strip_prefix("coding_agent: ").unwrap();
    assert_has(banto.run(&["tasks", "show", old_id]).await.ok(), &["paused", "tide-api!58, for mika"]);
    let texts = ["請求書の端数処理を四捨五入に直してください 🙏", "rounds half up. 残作業なし。", "3900000123"];
    assert_has(banto.run(&["export"]).await.ok(), &texts);
}

#[tokio::test]
async fn users_keep_their_passwords_keys_models_and_prompts() {
    let model = FakeModel::echo();
    let banto = banto().env("OPENAI_BASE_URL", &format!("{}/v1", model.origin));
    let old = Installation::of("coding-agent", &banto);
    old.sql("data/users.db", AS_PASSWORD_USER);
    old.import(&banto).await;
    // To open another user's key.
    old.edit(".env", |text| text + "ENCRYPTION_KEY=another-passphrase\n");
    old.import(&banto).await;
    let daemon = banto.serve().await;
    for (name, password, status) in [("ken.sato", PASSWORD, 303), ("ken.sato", "wrong", 401), ("former", PASSWORD, 401)]
    {
        assert_eq!(daemon.try_sign_in(name, password).await, status, "{name}");
    }
    let mika = daemon.sign_in("mika", PASSWORD).await;
    let users = columns(&mika.get("users").await["users"], &["username", "admin", "active"]);
    assert_eq!(users, ["former|false|false", "ken.sato|false|true", "mika|true|true"]);
    mika.ask("c", "Hi").await;
    let seen = model.last();
    assert_eq!(seen.headers["authorization"], "Bearer sample-llm-key-mika");
    assert_has(&seen.raw, &["\"sample-xl\"", "回答は日本語で。", "Prefer small commits."]);
    assert!(!banto.stored_text().contains("sample-llm-key-mika"));
}

#[tokio::test]
async fn a_wrong_key_or_a_missing_table_loses_nothing_else() {
    let banto = banto();
    let old = Installation::of("coding-agent", &banto);
    let right = fs::read_to_string(old.root.join(".env")).unwrap();
    old.edit(".env", |text| text + "ENCRYPTION_KEY=another-passphrase\n");
    let table = fs::read(old.root.join("tasks.csv")).unwrap();
    fs::remove_file(old.root.join("tasks.csv")).unwrap();
    let named = ["3 users", "0 users' model keys", "key of mika is", "key of former is", "outcomes are unknown"];
    assert_has(&old.import(&banto).await, &named);
    assert_eq!(tasks(&banto).await, ["paused", "stopped"]);

    old.edit(".env", |_| right);
    fs::write(old.root.join("tasks.csv"), table).unwrap();
    assert_has(&old.import(&banto).await, &["1 users' model keys", "Imported into"]);
    assert_eq!((tasks(&banto).await, usage(&banto).await), (vec!["paused".into(), "done".into()], (11, 70_185)));

    fs::remove_file(old.root.join("tasks.csv")).unwrap();
    assert_has(&old.import(&banto).await, &["tasks.csv has less of it", "nothing was changed"]);
}

#[tokio::test]
async fn a_task_that_has_gone_on_there_comes_over_again_unless_banto_has_taken_it_up() {
    for is_taken_up in [false, true] {
        let banto = banto();
        let old = Installation::of("coding-agent", &banto);
        old.import(&banto).await;
        let id = banto.json(&["tasks", "list"]).await[0]["id"].clone();
        if is_taken_up {
            banto.run(&["tasks", "resume", PAUSED]).await.ok();
        }
        let [paused, completed] = ["paused", "completed"].map(|state| format!("contexts/{state}/{PAUSED}"));
        fs::rename(old.root.join(paused), old.root.join(&completed)).unwrap();
        let message = json!({"role": "assistant", "content": "All tides are right now."});
        old.edit(&format!("{completed}/messages.jsonl"), |text| format!("{text}{message}\n"));
        old.edit("tasks.csv", |text| text.replace(",5,0,21975,", ",8,0,30000,"));

        let report = old.import(&banto).await;
        if is_taken_up {
            assert_has(&report, &[&format!("task {PAUSED}, since banto has taken up")]);
            assert_eq!(usage(&banto).await, (11, 70_185));
            continue;
        }
        assert_eq!((tasks(&banto).await, usage(&banto).await), (vec!["done".into(), "done".into()], (14, 78_210)));
        assert_eq!(banto.json(&["tasks", "list"]).await[0]["id"], id);
        assert_eq!(columns(&banto.json(&["runs", "list"]).await, &["status"]), ["done", "done"]);
        assert_eq!(banto.sql(&["SELECT step_key FROM steps WHERE body LIKE '%tides are right%'"]).len(), 1);
        assert_has(&old.import(&banto).await, &["nothing was changed"]);
    }
}

#[tokio::test]
async fn a_task_neither_loses_what_came_over_nor_counts_as_done_by_the_row_of_its_pause() {
    let banto = banto();
    let old = Installation::of("coding-agent", &banto);
    old.import(&banto).await;
    let [paused, running, completed] =
        ["paused", "running", "completed"].map(|state| old.root.join(format!("contexts/{state}/{PAUSED}")));
    let before = banto.json(&["tasks", "list"]).await;
    for name in ["messages.jsonl", "task_state.json", &format!("planning/{PAUSED}.jsonl")] {
        let whole = fs::read(paused.join(name)).unwrap();
        fs::write(paused.join(name), "{\"cut").unwrap();
        assert_has(&old.import(&banto).await, &[&format!("{PAUSED} stays as it came over")]);
        assert_eq!(banto.json(&["tasks", "list"]).await, before);
        fs::write(paused.join(name), whole).unwrap();
    }

    fs::create_dir_all(old.root.join("contexts/running")).unwrap();
    fs::rename(paused, &running).unwrap();
    old.import(&banto).await;
    assert_eq!(tasks(&banto).await, ["stopped", "done"]);
    fs::rename(running, completed).unwrap();
    let later = json!({"role": "assistant", "content": "Hm.", "timestamp": "2026-02-13T00:00:00+00:00"});
    old.edit(&format!("contexts/completed/{PAUSED}/messages.jsonl"), |text| format!("{text}{later}\n"));
    old.import(&banto).await;
    assert_has(banto.run(&["tasks", "show", PAUSED]).await.ok(), &["whether it succeeded is unknown"]);
}

#[tokio::test]
async fn what_a_user_has_lost_there_or_chosen_here_is_named_and_stays() {
    let banto = banto();
    let old = Installation::of("coding-agent", &banto);
    old.import(&banto).await;
    banto.sql(&["UPDATE users SET body = REPLACE(body, 'openai/chat', 'anthropic')"]);
    let before = banto.sql(&["SELECT body FROM users ORDER BY username"]);
    old.sql("data/users.db", "UPDATE user_configs SET llm_model = 'sample-new' WHERE user_id = 1");
    assert_has(&old.import(&banto).await, &["User mika: Their model has changed there"]);
    old.sql("data/users.db", "DELETE FROM user_configs; DELETE FROM users WHERE id = 2");
    let named = ["mika has no model there", "mika has no prompt", "mika has no model key", "ken.sato is gone there"];
    assert_has(&old.import(&banto).await, &named);
    assert_eq!(banto.sql(&["SELECT body FROM users ORDER BY username"]), before);
}

#[tokio::test]
async fn of_a_user_only_what_has_changed_there_comes_over_again() {
    let model = FakeModel::echo();
    let banto = banto().env("OPENAI_BASE_URL", &format!("{}/v1", model.origin));
    let old = Installation::of("coding-agent", &banto);
    old.sql("data/users.db", "UPDATE users SET is_admin = 1 WHERE id = 2");
    old.import(&banto).await;
    let daemon = banto.serve().await;
    daemon.call("PATCH", "/api/v1/users/mika", r#"{"display_name": "Mika T."}"#).await;
    daemon.call("DELETE", "/api/v1/users/former", "").await;
    daemon.stop().await;
    banto.run(&["users", "add", "former"]).await.ok();

    old.sql("data/users.db", AS_PASSWORD_USER);
    old.sql(
        "data/users.db",
        "UPDATE users SET is_admin = 0, is_active = 0 WHERE id = 2; UPDATE users SET is_admin = 1 WHERE id = 4;
         UPDATE user_configs SET llm_model = 'sample-new', llm_api_key = 'oKGio6SlpqeoqaqrJh0azKy8MDxzRQ/UwSIvM5z4zK+YQum1nG5fQVdPOOY9too='",
    );
    old.edit(".env", |text| text + "ENCRYPTION_KEY=sample-passphrase\n");
    let changed = ["mika has changed since the last import: sign-in, model.", "import: role, being active, model."];
    assert_has(&old.import(&banto).await, &changed);

    let daemon = banto.serve().await;
    let mika = daemon.sign_in("mika", PASSWORD).await;
    let users = columns(&mika.get("users").await["users"], &["username", "display_name", "admin", "active"]);
    assert_eq!(users, ["former|former|false|true", "ken.sato|Ken Sato|false|false", "mika|Mika T.|true|true"]);
    mika.ask("c", "Hi").await;
    assert_eq!(model.last().headers["authorization"], "Bearer sample-llm-key-0001");
    assert_eq!(model.last().body["model"], "sample-new");
}

#[tokio::test]
async fn each_secret_keeps_its_owner_and_none_is_stored_with_a_task() {
    let banto = banto().env("ENCRYPTION_KEY", "made-up-shared-key");
    let old = Installation::of("coding-agent", &banto);
    let servers = [("a", "API_KEY"), ("b", "API_KEY"), ("c", "WIKI_TOKEN")].map(|(name, variable)| {
        format!("  - {{mcp_server_name: {name}, command: [{name}], env: {{{variable}: made-up-key-{name}}}}}\n")
    });
    old.edit("config.yaml", |_| format!("database: {{password: made-up-db-pass}}\nmcp_servers:\n{}", servers.concat()));
    let message =
        json!({"role": "user", "content": "Use made-up-db-pass, made-up-key-a, made-up-key-c or sample-llm-key-mika."});
    old.edit("contexts/completed/3f6c1a52-8d47-4b0e-9a31-5c2e7d90b4a1/messages.jsonl", |text| {
        format!("{text}{message}\n")
    });
    old.import(&banto).await;
    assert_has(&banto.read("config.yaml"), &["API_KEY: made-up-key-a", "API_KEY: made-up-key-b"]);
    assert_has(&banto.read(".env"), &["\nWIKI_TOKEN=made-up-key-c"]);
    assert_has(banto.run(&["export"]).await.ok(), &["Use [hidden], [hidden], [hidden] or [hidden]."]);
}

#[tokio::test]
async fn a_user_s_new_model_comes_over_without_their_key() {
    let banto = banto();
    let old = Installation::of("coding-agent", &banto);
    old.import(&banto).await;
    old.sql("data/users.db", "UPDATE user_configs SET llm_model = 'sample-new', llm_api_key = NULL WHERE user_id = 1");
    assert_has(&old.import(&banto).await, &["mika has changed since the last import: model."]);
    assert_has(&banto.sql(&["SELECT body FROM users WHERE username = 'mika'"])[0], &["sample-new"]);
}
