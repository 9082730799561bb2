//! What the API shows and changes, and for whom.

use super::*;
use crate::PNG_BASE64;

#[tokio::test]
async fn a_member_sees_only_what_is_theirs() {
    let model = obliging();
    let banto = team(&model);
    banto.write("system-skills/deploy.md", "---\ndescription: For admins\n---\nzebra");
    banto.write("skills/greet.md", "---\ndescription: For all\n---\nSay hello.");
    let daemon = banto.serve().await;
    let (ann, bob) = (daemon.user("ann", json!({"admin": true})).await, daemon.user("bob", json!({})).await);
    let (run, asks) = (ann.ask("console:ann:c", "My zebra").await, ann.ask("console:ann:d", "$ echo zebra").await);
    ann.ask("console:ann:e", "fail").await;
    ann.ok("POST", "schedules", json!({"name": "zebra", "schedule": "0 9 * * *", "text": "Feed it"})).await;
    let found = ann.get("memory/search?q=zebra").await["results"][0]["id"].clone();
    ann.ok("PUT", &format!("memory/records/{found}"), json!({"text": "A striped zebra"})).await;
    assert_eq!(bob.ask("console:ann:c", "My cat").await["reply"], "re: My cat");
    assert_eq!(model.last().turns.len(), 1);

    let pages = "/ /runs /runs?all=true /runs?person=console:ann /runs?conversation=console:ann:c /runs?status=failed /runs?status=waiting \
        /chat/console:ann:c /tasks /schedules /skills /memory /memory?q=striped /people /usage /settings";
    for page in pages.split(' ') {
        let (status, html) = bob.page(page).await;
        assert!(status == 200 && !html.contains("zebra") && !html.contains("no such key"), "{page}: {html}");
        assert!(page.contains("console:ann") || !html.contains("console:ann"), "{page}");
    }
    for run in [text(&run, "run"), text(&asks, "run")] {
        for (method, end) in
            [("GET", ""), ("GET", "/timeline"), ("GET", "/events"), ("POST", "/cancel"), ("POST", "/retry")]
        {
            bob.refused(method, &format!("runs/{run}{end}"), NULL, 404).await;
        }
    }
    let edited = format!("memory/records/{}", ann.get("memory/search?q=striped").await["results"][0]["id"]);
    for (method, path) in [
        ("GET", &*edited),
        ("DELETE", &edited),
        ("POST", "memory/revisions/1/undo"),
        ("GET", "schedules/zebra"),
        ("DELETE", "schedules/zebra"),
    ] {
        bob.refused(method, path, NULL, 404).await;
    }
    bob.refused("GET", "memory/search?q=zebra&all=true", NULL, 403).await;
    assert_eq!(each(&bob.get("skills").await["skills"], "name"), ["greet"]);
    assert_eq!(
        (&bob.get("usage").await["total"]["calls"], &bob.get("overview").await["queue"]["waiting"]),
        (&json!(1), &json!(0))
    );

    assert_eq!(each(&ann.get("runs?person=console:bob").await["runs"], "text"), ["My cat"]);
    assert_has(
        &ann.refused("POST", "conversations/console:bob:x/messages", json!({"text": "Hi"}), 400).await,
        &["another user's"],
    );
    let overview = ann.get("overview").await;
    assert_eq!(
        (each(&overview["failed"], "text"), &overview["approvals"]["open"][0]),
        (vec!["fail"], &asks["approval"])
    );
}

#[tokio::test]
async fn runs_are_listed_in_pages_and_retried_once() {
    let model = FakeModel::script([Answer::error(401, "no"), Answer::text("Now it works.")]);
    let banto = team(&model);
    let daemon = banto.serve().await;
    let bob = daemon.user("bob", json!({})).await;
    let retry = format!("runs/{}/retry", text(&bob.ask("c", "One").await, "run"));
    let again = bob.ok("POST", &retry, NULL).await;
    assert_eq!(bob.ok("POST", &retry, NULL).await, again);
    assert_eq!(daemon.ended(text(&again, "run")).await["reply"], "Now it works.");
    bob.refused("POST", &format!("runs/{}/retry", text(&again, "run")), NULL, 409).await;
    bob.ask("d", "Two").await;

    let first = bob.get("runs?limit=2").await;
    let second = bob.get(&format!("runs?limit=2&before={}", text(&first, "next"))).await;
    assert_eq!(
        (each(&first["runs"], "text"), each(&second["runs"], "status"), &second["next"]),
        (vec!["Two", "One"], vec!["failed"], &NULL)
    );
    assert_eq!(each(&bob.get("conversations").await["conversations"], "id"), ["console:bob:d", "console:bob:c"]);
}

#[tokio::test]
async fn events_tell_a_late_listener_all_that_a_run_has_done() {
    let gate = Gate::closed();
    let model = FakeModel::script([
        Answer::read("notes.txt").usage(100, 10, 0),
        Answer::text("It says <b>hello</b> twice.").pausing_at(4, &gate),
    ]);
    let banto = team(&model);
    banto.write("workspace/notes.txt", "hello");
    let daemon = banto.serve().await;
    let ann = daemon.user("ann", json!({"admin": true})).await;
    let run = daemon.send("c", "Read it").await;
    model.until_called(2).await;
    let mut stream = ann.request("GET", &format!("/api/v1/runs/{run}/events?html=true")).send().await.unwrap();
    let mut heard = String::new();
    while let Some(chunk) = stream.chunk().await.unwrap() {
        heard += &String::from_utf8_lossy(&chunk);
        if heard.contains("&lt;b&gt;hello") {
            gate.open();
        }
    }
    assert_has(
        &heard,
        &[
            "event: step",
            r#""kind":"tool_result","name":"read""#,
            r#"{"status":"running"}"#,
            r#""text":"It "#,
            "event: end",
            "twice.",
        ],
    );
    let timeline = &ann.get(&format!("runs/{run}/timeline")).await["timeline"];
    assert_eq!(each(timeline, "kind"), ["model_call", "tool_call", "tool_result", "model_call", "reply"]);
    assert_eq!(timeline[0]["usage"]["input_tokens"], 100);
}

#[tokio::test]
async fn attachments_are_saved_for_an_admin_and_only_shown_for_a_member() {
    let model = FakeModel::echo();
    let banto = team(&model);
    let daemon = banto.serve().await;
    let (ann, bob) = (daemon.user("ann", json!({"admin": true})).await, daemon.user("bob", json!({})).await);
    let (path, files) = (
        "conversations/c/messages?wait=true",
        json!([{"name": "../a.txt", "data": "5pel5pys"}, {"name": "b.png", "data": PNG_BASE64}]),
    );
    let sent = bob.ok("POST", path, json!({"text": "", "attachments": files})).await;
    assert_has(&model.last().raw, &["日本", PNG_BASE64]);
    assert_eq!(daemon.run(text(&sent, "run")).await["untrusted"], true);
    for (data, cause) in [("AAEC", "only short texts"), ("%%", "not base64")] {
        assert_has(
            &bob.refused("POST", path, json!({"text": "Hi", "attachments": [{"name": "x.bin", "data": data}]}), 400)
                .await,
            &["x.bin", cause],
        );
    }
    assert!(!banto.path("workspace/chat-attachments").exists());
    let reply = ann.ok("POST", path, json!({"text": "Look", "attachments": files})).await;
    let saved = text(&reply, "reply").split_once("saved as ").unwrap().1.split(']').next().unwrap();
    assert_eq!(banto.read(&format!("workspace/{saved}")), "日本");
}

#[tokio::test]
async fn an_edit_changes_only_what_it_names_within_what_the_editor_may_do() {
    let model = FakeModel::echo();
    let banto = team(&model);
    banto.write("cron/news/CRON.md", "---\n# Mornings\nschedule: 0 9 * * *\ntools: none\n---\nSum up the news.\n");
    let daemon = banto.serve().await;
    let (ann, bob) = (daemon.user("ann", json!({"admin": true})).await, daemon.user("bob", json!({})).await);
    let news = ann.ok("PATCH", "schedules/news", json!({"schedule": "30 7 * * *"})).await;
    assert_has(news["next"][0].as_str().unwrap(), &["T07:30"]);
    assert_has(&banto.read("cron/news/CRON.md"), &["# Mornings", "30 7 * * *", "tools: none", "Sum up the news."]);
    assert_has(
        &ann.refused("PATCH", "schedules/news", json!({"schedule": "61 * * * *", "text": "Lost"}), 400).await,
        &["61"],
    );
    ann.refused("POST", "schedules", json!({"name": "News", "schedule": "0 9 * * *", "text": "Another"}), 409).await;
    ann.refused("DELETE", "schedules/1", NULL, 404).await;
    daemon.ended(text(&ann.ok("POST", "schedules/news/run", NULL).await, "run")).await;
    assert_eq!(each(&ann.get("schedules/news").await["history"], "reply"), ["re: Sum up the news."]);
    assert_eq!(each(&ann.get("usage").await["budgets"], "name"), ["job:news"]);

    let made = bob.ok("POST", "schedules", json!({"schedule": "every day at 9", "text": "Stretch"})).await;
    let own = format!("schedules/{}", text(&made, "name"));
    for (change, cause) in [
        (json!({"tools": "exec"}), "takes no tools"),
        (json!({"channel": "terminal"}), "only plain reminders"),
        (json!({"schedule": "* * * * * *"}), "once a minute"),
    ] {
        assert_has(&bob.refused("PATCH", &own, change, 400).await, &[cause]);
    }
    bob.ok("PATCH", &own, json!({"enabled": false})).await;
    let edited = ann.ok("PATCH", &own, json!({"text": "Stand up"})).await;
    assert_eq!(
        (&edited["owner"], &edited["enabled"], &edited["schedule"]),
        (&json!("console:bob"), &json!(false), &made["schedule"])
    );
    bob.ok("PATCH", &own, json!({"enabled": true, "schedule": "in 1 second"})).await;
    until("the reminder has come", async || bob.page("/chat/scheduled").await.1.contains("⏰ Stand up")).await;
    assert_eq!(each(&bob.get("conversations").await["conversations"], "title"), ["Scheduled"]);
    bob.ok("DELETE", &own, NULL).await;
}

#[tokio::test]
async fn a_prompt_file_keeps_its_line_ends_and_an_edit_from_elsewhere() {
    let model = FakeModel::echo();
    let banto = team(&model);
    banto.write("AGENT.md", "\u{feff}You are a cat.\r\n");
    banto.write("RULES.md", b"caf\xe9s");
    let daemon = banto.serve().await;
    let ann = daemon.user("ann", json!({"admin": true})).await;
    let opened = ann.get("prompts").await["files"][0].clone();
    let saved = ann
        .ok("PUT", "prompts/AGENT.md", json!({"text": "You are a fox.\nBe sly.\n", "version": opened["version"]}))
        .await;
    assert_eq!(
        (&opened["text"], banto.read("AGENT.md").as_str()),
        (&json!("You are a cat.\n"), "You are a fox.\r\nBe sly.\r\n")
    );
    assert_has(&ann.refused("PUT", "prompts/RULES.md", json!({"text": ""}), 409).await, &["UTF-8"]);
    std::fs::remove_file(banto.path("RULES.md")).unwrap();
    ann.ok("PUT", "prompts/memory.md", json!({"text": "The shop opens at nine."})).await;
    ann.ask("c", "Hi").await;
    assert_has(&model.last().raw, &["You are a fox.", "opens at nine"]);

    banto.write("AGENT.md", "You are an owl.");
    ann.refused("PUT", "prompts/AGENT.md", json!({"text": "Lost?", "version": saved["version"]}), 409).await;
    ann.refused("PUT", "prompts/AGENT.md", json!({"text": "x".repeat(256 * 1024 + 1)}), 413).await;
    ann.refused("PUT", "prompts/..%2F.env", json!({"text": ""}), 404).await;
    assert_eq!(banto.read("AGENT.md"), "You are an owl.");
}

#[tokio::test]
async fn memory_is_edited_forgotten_and_brought_back_and_accounts_are_linked() {
    let model = FakeModel::echo();
    let banto = team(&model);
    banto.run(&["memory", "add", "The shop sells plums."]).await.ok();
    let daemon = banto.serve().await;
    let (ann, bob, cat) = (
        daemon.user("ann", json!({"admin": true})).await,
        daemon.user("bob", json!({})).await,
        daemon.user("cat", json!({})).await,
    );
    bob.ask("c", "I grow figs").await;
    let found = async |who: &banto_testkit::Visitor<'_>, word: &str| {
        who.get(&format!("memory/search?q={word}")).await["results"][0]["id"].clone()
    };
    let edit =
        bob.ok("PUT", &format!("memory/records/{}", found(&bob, "figs").await), json!({"text": "I grow dates"})).await;
    assert_eq!((found(&bob, "figs").await, found(&bob, "dates").await), (NULL, edit["record"].clone()));
    let forgetting = bob.ok("DELETE", &format!("memory/records/{}", edit["record"]), NULL).await;
    let undo = |change: &Value| format!("memory/revisions/{}/undo", change["revision"]);
    assert_has(&bob.refused("POST", &undo(&edit), NULL, 409).await, &["Undo that first"]);
    bob.ok("POST", &undo(&forgetting), NULL).await;
    assert_eq!(each(&bob.get("memory/revisions").await["revisions"], "reason"), ["undo", "forget", "edit"]);
    bob.refused("DELETE", &format!("memory/records/{}", found(&bob, "plums").await), NULL, 403).await;
    assert_eq!(each(&bob.get("memory/records").await["records"], "text"), ["The shop sells plums."]);

    assert_eq!(
        (found(&ann, "dates").await, found(&ann, "dates&all=true").await, found(&cat, "dates").await),
        (NULL, edit["record"].clone(), NULL)
    );
    ann.ok("PUT", "people/console:cat/link", json!({"primary": "console:bob"})).await;
    assert_eq!(
        (found(&cat, "dates").await, cat.get("people").await["people"].as_array().unwrap().len()),
        (edit["record"].clone(), 2)
    );
    assert_has(
        &ann.refused("PUT", "people/console:cat/link", json!({"primary": "console:ann"}), 409).await,
        &["linked already"],
    );
    ann.ok("DELETE", "people/console:cat/link", NULL).await;
    assert_eq!(ann.ok("DELETE", "people/console:bob", NULL).await["accounts"], json!(["console:bob"]));
    assert_eq!(found(&ann, "dates&all=true").await, NULL);
}

#[tokio::test]
async fn usage_from_before_the_totals_table_is_added_up_by_the_migration() {
    let model = obliging();
    let banto = team(&model);
    for _ in 0..3 {
        banto.ask("Hi").await.ok();
    }
    let before = banto.json(&["usage", "--by", "job"]).await["rows"].clone();
    assert_eq!((each(&before, "name"), &before[0]["input_tokens"]), (vec!["chat"], &json!(3000)));
    let undo = "DROP TABLE ties; DROP TABLE users; DROP TABLE credentials; DROP TABLE attempts; DROP TABLE usage_totals; \
        DROP INDEX runs_by_person; DROP INDEX runs_ended_early; DROP INDEX revisions_by_person; ALTER TABLE calls DROP COLUMN work; \
        DROP TABLE seats; DROP TABLE files; DROP TABLE attachments; DROP TABLE checkouts; ALTER TABLE calls DROP COLUMN open_key; \
        DROP TABLE deeds; DROP TABLE oauth_tokens; DELETE FROM migrations WHERE version >= 6";
    banto.sql(&Vec::from_iter(undo.split("; ")));
    assert_eq!(banto.json(&["usage", "--by", "job"]).await["rows"], before);
}
