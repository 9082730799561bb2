use banto_testkit::Answer;
use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::social::{FakeSocial, Network};

use super::*;

async fn diary(banto: &Banto, day: &str) -> String {
    banto.run(&["memory", "show", day]).await.ok().into()
}

#[tokio::test]
async fn everything_in_the_sample_comes_over() {
    let banto = banto();
    let old = Installation::of("karakuri", &banto);
    let counts =
        ["3 prompt files", "3 skills", "4 cron jobs", "6 people's", "4 profiles", "2 links", "8 diary entries"];
    let report = old.import(&banto).await;
    assert_has(&report, &counts);
    assert_has(&report, &["6 conversations", "31 messages", "4 subscriptions", "9 social actions", "3 social cursors"]);
    for name in ["AGENT.md", "RULES.md", "HEARTBEAT.md", "memory/core/memory.md", "skills/toot_helper/SKILL.md"] {
        assert_eq!(fs::read(banto.path(name)).unwrap(), fs::read(old.root.join("data").join(name)).unwrap());
    }
    assert_has(&diary(&banto, "2026-06-03").await, &["町の噴水で虹を見た。"]);
    let day = diary(&banto, "2026-06-02").await;
    assert!(day.find("夜更けに七夕の約束をした。").unwrap() < day.find("a watch called Old Maud").unwrap());

    let people = banto.json(&["people"]).await;
    let accounts = columns(&people, &["id", "primary", "display_name", "note"]);
    for account in [
        "discord:910000000000000101|discord:910000000000000101|澪|null",
        "discord:910000000000000103|discord:910000000000000103|蓮🍵|null",
        "sns:mastodon:110000000000000042|discord:910000000000000101|澪|本人に確認済み",
    ] {
        assert!(accounts.contains(&account.into()), "{accounts:#?}");
    }
    assert_has(&people.to_string(), &["ほうじ茶が好き。", "猫の写真をよく載せる。"]);

    let skills = columns(&banto.json(&["skills", "list"]).await, &["name"]);
    assert_eq!(skills[3..], ["tea-guide", "share-toot", "weekly-review"]);
    let fields = ["name", "schedule", "enabled", "session_mode", "oneshot", "stagger_ms", "timezone"];
    let jobs = columns(&banto.json(&["schedule", "list"]).await, &fields);
    assert_has(
        &jobs.join("\n"),
        &[
            "morning-greeting|0 8 * * 1-5|true|shared|false|30000|Asia/Tokyo",
            "sns-digest|15 */6 * * *|false|isolated",
            "tanabata-reminder|0 9 7 7 *|true|isolated|true",
            "weekly-review|30 21 * * SUN|true|isolated|false|0",
            "memory-maintenance|every 1440 minutes",
        ],
    );
    let cursors = banto.sql(&["SELECT value FROM state WHERE name LIKE 'sns/%/cursor' ORDER BY name"]);
    assert_eq!(cursors, ["a93f4c20-1d7b-4e85-b6c2-58d0f1e3794b", "48213", "1930000000000000010"]);
    assert_has(
        &banto.read(".env"),
        &[
            "X_ACCESS_TOKEN=fake-x-access-7",
            "X_REFRESH_TOKEN=fake-x-refresh-7",
            "LLM_API_KEY=fake-llm-key",
            "openai/gpt-4o",
        ],
    );
}

#[tokio::test]
async fn it_answers_anyone_in_any_channel_with_its_persona_memory_and_history() {
    let (model, chat) = (FakeModel::echo(), FakeChat::start(Kind::Discord));
    let banto = banto_on(&model).in_chat(&chat);
    let old = Installation::of("karakuri", &banto);
    old.replace("900000000000000010", &chat.general());
    old.replace("900000000000000777", &chat.news());
    old.import(&banto).await;
    let _daemon = banto.serve().await.ready().await;
    for (place, history) in [
        (chat.news(), ["Tom is servicing", "The dial has a hairline crack."]),
        (chat.general(), ["煎茶って何度で淹れるの？", "manageCron"]),
    ] {
        chat.say(Who::Bob, &place, "噴水の虹を覚えてる？");
        chat.reply(&place, "噴水の虹").await;
        assert_has(&model.last().raw, &["からくり人形「こはく」", "定休日は水曜日", "町の噴水で虹を見た。"]);
        assert_has(&model.last().body["messages"].to_string(), &history);
    }
}

#[tokio::test]
async fn a_later_import_adds_what_has_changed_since() {
    let banto = banto();
    let old = Installation::of("karakuri", &banto);
    old.import(&banto).await;
    old.sql(
        "data/users.db",
        "UPDATE users SET profile = profile || char(10) || '朝が苦手。' WHERE display_name = '澪'",
    );
    for provider in ["mastodon", "x"] {
        old.sql(&format!("data/sns-activity-{provider}.db"), "UPDATE sns_metadata SET value = '99999'");
    }
    banto.sql(&["UPDATE state SET value = '5' WHERE name = 'sns/x/cursor'"]);
    old.import(&banto).await;
    let profile = banto.run(&["people", "show", "discord:910000000000000101"]).await;
    assert_eq!(["ほうじ茶が好き。", "朝が苦手。"].map(|line| profile.ok().matches(line).count()), [1, 1]);
    let cursors = banto.sql(&["SELECT value FROM state WHERE name LIKE 'sns/%/cursor' ORDER BY name"]);
    assert_eq!(cursors[1..], ["99999", "5"]);
}

#[tokio::test]
async fn a_later_import_undoes_no_edit_of_core_memory() {
    const FILE: &str = "memory/core/memory.md";
    let banto = banto();
    let old = Installation::of("karakuri", &banto);
    old.import(&banto).await;
    let edited =
        banto.read(FILE).replace("水曜日", "木曜日").replace("The shop ships repairs abroad only by tracked post.", "");
    banto.write(FILE, &edited);
    old.edit(&format!("data/{FILE}"), |text| format!("{text}\n\nThe key is with Mio.\n").replace('\n', "\r\n"));
    old.import(&banto).await;
    assert_eq!(banto.read(FILE), format!("{}\n\nThe key is with Mio.\n", edited.trim()));

    let merged = banto.read(FILE);
    old.edit(&format!("data/{FILE}"), |text| text.replace("巻く", "巻く\r\n- 傘は貸す"));
    assert_has(&old.import(&banto).await, &["The home's stays in use", "memory.md.from-karakuri"]);
    banto.write(&format!("{FILE}.from-karakuri"), "Half copied");
    old.edit(&format!("data/{FILE}"), |text| text.replace("傘", "本"));
    old.import(&banto).await;
    assert_eq!(banto.read(&format!("{FILE}.from-karakuri.before-import-1")), "Half copied");
    assert_eq!(banto.read(FILE), merged);

    fs::remove_file(banto.path(FILE)).unwrap();
    old.edit(&format!("data/{FILE}"), |text| text + "\r\nThe cat is in.");
    old.import(&banto).await;
    assert_eq!(banto.read(FILE), "The cat is in.\n");
}

#[tokio::test]
async fn a_damaged_log_of_a_database_is_named() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, bool); 7] = [
        (|_| {}, false),
        (Vec::clear, false),
        (|log| log.truncate(3000), true),
        (|log| log[100] ^= 1, true),
        (|log| log[0] = 0, true),
        (|log| log[17] ^= 1, true),
        (|log| log[32..].fill(0), true),
    ];
    for (number, (damage, is_named)) in damages.into_iter().enumerate() {
        let banto = banto();
        let old = Installation::of("karakuri", &banto);
        let path = old.root.join("data/diary.db-wal");
        let mut log = fs::read(&path).unwrap();
        damage(&mut log);
        fs::write(path, log).unwrap();
        let report = old.run(&banto, &["--dry-run"]).await;
        assert_eq!(report.ok().contains("-wal: it is damaged"), is_named, "{number}");
        assert_has(report.ok(), &[if number == 0 { "8 diary entries" } else { "7 diary entries" }]);
    }
}

#[tokio::test]
async fn what_it_did_on_a_network_is_not_done_again() {
    let fake = FakeSocial::start(Network::Mastodon);
    let mut banto = banto().on_network(&fake);
    Installation::of("karakuri", &banto).import(&banto).await;
    for id in ["114600000000000003", "114600000000000004", "114600000000000007"] {
        fake.mention("ann", "Hi");
        fake.state().posts.last_mut().unwrap().id = id.into();
    }
    let calls = vec![
        ("sns_mastodon_post", json!({"text": "Again", "reply_to_id": "114600000000000003"})),
        ("sns_mastodon_like", json!({"post_id": "114600000000000003"})),
        ("sns_mastodon_repost", json!({"post_id": "114600000000000004"})),
        ("sns_mastodon_post", json!({"text": "Once more", "quote_post_id": "114600000000000007"})),
    ];
    let results = crate::results(&mut banto, calls).await.join("\n");
    assert_has(&results, &["already_replied", "already_liked", "already_reposted", "already_quoted"]);
    assert!(fake.own().is_empty() && fake.state().likes.is_empty() && fake.state().reposts.is_empty());
}

#[tokio::test]
async fn older_files_come_over_and_what_is_damaged_is_named() {
    let banto = banto();
    let old = Installation::of("karakuri", &banto);
    let data = old.root.join("data");
    fs::rename(data.join("sns-activity-mastodon.db"), data.join("sns-activity.db")).unwrap();
    fs::write(data.join("memory/diary/2026-01-05.md"), "\u{feff}The first snow.\r\n").unwrap();
    fs::write(data.join("sessions/cut.json"), "{\"sessionId\": \"dis").unwrap();
    fs::write(data.join("sessions/odd.json"), r#"{"sessionId": "odd", "messages": "oops"}"#).unwrap();
    fs::write(data.join("state/chat-state.json"), "[]").unwrap();
    fs::write(data.join("sns-activity-x.db"), "Not a database. ".repeat(100)).unwrap();
    old.sql("data/users.db", "UPDATE users SET user_id = '' WHERE user_id = '910000000000000103'");
    old.edit(".env", |text| format!("\u{feff}{}MAX_STEPS=many\r\nno equals sign\r\n", text.replace('\n', "\r\n")));

    let report = old.import(&banto).await;
    let named = ["sessions/cut.json: it is damaged", "sns-activity-x.db", "has no id", "MAX_STEPS", ".env: line"];
    assert_has(&report, &named);
    assert_has(&report, &["odd.json: its messages are damaged", "chat-state.json: it is damaged"]);
    assert_has(
        &report,
        &["set SNS_LEGACY_DB_MIGRATE_TO", "2 social actions", "9 diary entries", "5 people's", "31 messages"],
    );
    assert_has(&diary(&banto, "2026-01-05").await, &["The first snow."]);

    let banto = banto.env("SNS_LEGACY_DB_MIGRATE_TO", "Mastodon");
    assert_has(&old.import(&banto).await, &["7 social actions"]);
    assert_eq!(banto.sql(&["SELECT value FROM state WHERE name = 'sns/mastodon/cursor'"]), ["48213"]);
}

#[tokio::test]
async fn a_long_core_memory_still_reaches_the_model() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    let old = Installation::of("karakuri", &banto);
    let paragraphs = Vec::from_iter((0..200).map(|number| format!("棚の{number}番には古い懐中時計がしまってある。")));
    old.edit("data/memory/core/memory.md", |_| paragraphs.join("\n\n"));
    old.edit(".env", |text| text.replace("TOKEN_BUDGET=8000", ""));
    assert_has(&old.import(&banto).await, &["MEMORY_PROMPT_TOKENS is raised"]);
    banto.ask("Hi").await.ok();
    assert!(paragraphs.iter().all(|paragraph| model.last().raw.contains(paragraph)));

    let grow = async || {
        old.edit("data/memory/core/memory.md", |text| text + "\n\nThe cat is in.");
        old.import(&banto).await
    };
    assert_has(&grow().await, &["MEMORY_PROMPT_TOKENS was set in the home already"]);
    for (file, own) in [(".env", "memory_prompt_tokens=0\n"), ("config.yaml", "memory: {prompt_tokens: 30000}\n")] {
        banto.write(".env", "");
        banto.write(file, own);
        grow().await;
        assert!(!banto.read(".env").contains("MEMORY_PROMPT_TOKENS"), "{file}");
    }
}

#[tokio::test]
async fn imported_core_memory_is_searched_and_tidied() {
    let model = FakeModel::start(|seen| {
        let material: Value = seen.said().parse().unwrap();
        let about_tea = |record: &&Value| record["text"].as_str().unwrap().contains("oolong");
        let ids = Vec::from_iter(material["records"].as_array().unwrap().iter().filter(about_tea).map(|r| &r["id"]));
        let changes = Vec::from_iter((!ids.is_empty()).then(|| json!({"ids": ids, "text": "Oolong is 600 yen."})));
        Answer::text(json!({"changes": changes}).to_string())
    });
    let banto = banto_on(&model);
    let old = Installation::of("karakuri", &banto);
    let core =
        "# Shop\r\n\r\nThe oolong is 500 yen.\r\n\r\nClosed on Wednesdays.\r\n\r\nThe oolong is now 600 yen.\r\n";
    old.edit("data/memory/core/memory.md", |_| core.into());
    old.import(&banto).await;
    assert_eq!(banto.read("memory/core/memory.md"), core);
    assert_eq!(banto.json(&["memory", "search", "Wednesdays"]).await[0]["text"], "Closed on Wednesdays.");

    banto.run(&["memory", "tidy"]).await.ok();
    old.import(&banto).await;
    assert_eq!(
        banto.read("memory/core/memory.md"),
        "# Shop\r\n\r\nClosed on Wednesdays.\r\n\r\nOolong is 600 yen.\r\n"
    );
}

#[tokio::test]
async fn no_line_of_core_memory_is_lost_or_put_under_another_heading() {
    const FILE: &str = "memory/core/memory.md";
    // As first imported, as it is here and there later, the outcome, and where the other text is kept.
    let cases = [
        ["# Ann|- a", "# Ann|- a", "# Ann|- a|- b", "# Ann|- a|- b", ""],
        ["# Ann|- a|- b", "# Ann|- a|- b", "# Ann|- b||# Cy|- a", "# Ann|- b||# Cy|- a", "before-import-1"],
        ["# Ann||- a", "# Ann||- a|- b", "# Ann||- a||# Bob||- a|- c", "# Ann||- a|- b||# Bob||- a|- c", ""],
        ["Open.", "Never on Monday.", "Open.||on Monday.", "Never on Monday.||on Monday.", ""],
        ["One.", "Two.||Three.", "One.||Two.", "Two.||Three.", ""],
        ["One.||Two.", "One.", "One.||Two.||Three.", "One.||Three.", ""],
        ["# Ann||# Bob", "# Ann", "# Ann||# Bob|- golf", "# Ann", "from-karakuri"],
        ["# Ann", "# Ann||# Bob", "# Ann||- nuts", "# Ann||# Bob", "from-karakuri"],
        ["# Ann", "# Ann||# Bob", "# Ann||## Food|- nuts", "# Ann||# Bob", "from-karakuri"],
        ["# Ann||a||# Bob", "# Ann||a||# Bob||b", "# Ann||a||# Bob||a", "# Ann||a||# Bob||b||a", ""],
        ["One.", "Two.", "One.||  - a|  - b", "Two.||  - a|  - b", ""],
        ["a", "b", "あ||い", "b", "from-karakuri"],
        ["One.", "One.", "", "One.", ""],
        ["", "# Ann||- a", "# Bob||- a", "# Ann||- a||# Bob||- a", ""],
        ["", "One.", "One.||Two.", "One.||Two.", ""],
    ];
    for case @ [.., kept] in cases {
        let [first, here, there, merged, _] = case.map(|text| text.replace('|', "\n") + "\n");
        let banto = banto();
        let old = Installation::of("karakuri", &banto);
        old.edit(&format!("data/{FILE}"), |_| first);
        old.import(&banto).await;
        banto.write(FILE, &here);
        old.edit(&format!("data/{FILE}"), |_| there.clone());
        old.import(&banto).await;
        assert_eq!(banto.read(FILE), merged, "{case:?}");
        let mut others = files_in(&banto.path("memory/core"));
        others.retain(|path, _| path.is_file() && *path != banto.path(FILE));
        let other = (banto.path(&format!("{FILE}.{kept}")), if merged == here { there } else { here }.into_bytes());
        assert_eq!(others, BTreeMap::from_iter((!kept.is_empty()).then_some(other)), "{case:?}");
    }
}
