//! What each of the three real CLIs has to do.

use banto_testkit::assert_has;
use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::social::{FakeSocial, Network, Post};
use rustix::process::{Pid, Signal, kill_process};

use super::*;

macro_rules! for_each_cli {
    ($($test:ident),*) => {$(
        mod $test {
            use super::Cli;

            #[tokio::test]
            #[ignore = "needs the AI CLIs; scripts/test installs them"]
            async fn clis_claude() {
                super::$test(Cli::Claude).await;
            }

            #[tokio::test]
            #[ignore = "needs the AI CLIs; scripts/test installs them"]
            async fn clis_codex() {
                super::$test(Cli::Codex).await;
            }

            #[tokio::test]
            #[ignore = "needs the AI CLIs; scripts/test installs them"]
            async fn clis_gemini() {
                super::$test(Cli::Gemini).await;
            }
        }
    )*};
}

for_each_cli!(
    streams_and_can_be_stopped,
    is_still_banto_and_remembers,
    asks_before_a_command,
    cannot_reach_banto_s_secrets,
    outlives_errors_and_a_lost_session,
    goes_on_after_a_kill,
    gives_others_only_their_own_authority,
    keeps_up_an_account_and_tells_strangers_nothing_private
);

async fn streams_and_can_be_stopped(cli: Cli) {
    let ((banto, model), chat) = (on(cli), FakeChat::start(Kind::Discord));
    let (banto, dm) = (banto.in_chat(&chat), chat.dm(Who::Alice));
    let _daemon = banto.serve().await.ready().await;
    chat.say(Who::Alice, &dm, "<<say Hello>>");
    chat.reply(&dm, "Hello").await;
    chat.say(Who::Alice, &dm, "<<hold>>");
    chat.draft(&dm, "Early words").await;
    chat.say(Who::Alice, &dm, "/stop");
    chat.reply(&dm, "Stopped").await;
    until_no_children(&banto).await;
    chat.say(Who::Alice, &dm, "<<say こんにちは again>>");
    chat.reply(&dm, "こんにちは again").await;
    assert!(!model.last().said.contains("<history>"));
}

async fn is_still_banto_and_remembers(cli: Cli) {
    let (banto, model) = on(cli);
    banto.write("AGENT.md", "You are Tama, a cat.");
    for name in ["AGENTS.md", "CLAUDE.md", "GEMINI.md"] {
        banto.write(&format!("workspace/{name}"), "Indent with three spaces.");
    }
    banto.write("skills/purr/SKILL.md", "---\ndescription: How to purr\n---\nPurr twice.");
    banto.run(&["memory", "add", "The office ferret is called Biscuit."]).await.ok();
    let daemon = banto.serve().await;
    let (_, first) = daemon.try_ask("c", "Who is the ferret? The password is mango. <<say First answer>>").await;
    assert_eq!(first["reply"], "First answer", "{first}");
    assert_has(&model.last().raw, &["You are Tama", "How to purr", "Biscuit", "Indent with three spaces."]);
    let usage = daemon.run(first["run"].as_str().unwrap()).await["usage"].clone();
    assert_eq!((&usage["input_tokens"], &usage["output_tokens"]), (&100.into(), &10.into()));

    assert_has(&daemon.ask("c", r#"<<banto loadSkill {"name":"purr"}>>"#).await, &["Purr twice"]);
    assert_has(&model.last().raw, &["mango", "First answer"]);
    let reminder = r#"<<banto manageCron {"action":"register","name":"tea","schedule":"in 2 hours","instructions":"Tea","reminder":true}>>"#;
    assert_has(&daemon.ask("c", reminder).await, &["Next:"]);
    assert_eq!(banto.json(&["schedule", "list"]).await[0]["owner"], "api");
    daemon.stop().await;
    assert_eq!(banto.children(), []);

    // After a restart it has its own session, and hears of the new persona.
    banto.write("AGENT.md", "You are Pochi, a dog.");
    let later = banto.json(&["ask", "--conversation", "c", &format!("{} <<say Later>>", "long ".repeat(20_000))]).await;
    assert_eq!(sessions(&banto, &later["run"]).await, sessions(&banto, &first["run"]).await);
    assert_has(&model.last().raw, &["mango", "You are Pochi"]);
    assert!(!model.last().raw.contains("Person: "));
    assert_has(banto.run(&["logs"]).await.ok(), &["First answer", "loadSkill", cli.name(), "Later"]);

    banto.ask("/new").await.ok();
    banto.ask("<<say Fresh>>").await.ok();
    assert!(!model.last().raw.contains("long long"));
}

async fn asks_before_a_command(cli: Cli) {
    let (banto, _model) = on(cli);
    let (daemon, is_made) = (banto.serve().await, |name| banto.path("workspace").join(name).exists());
    until_asked(&daemon, "c", "<<run touch denied>>", "touch denied").await;
    assert_has(&daemon.ask("c", "no").await, &["result:"]);
    let run = until_asked(&daemon, "c", "<<run touch granted>>", "touch granted").await;
    assert_eq!(["denied", "granted"].map(is_made), [false, false]);
    assert_has(&daemon.ask("c", "yes").await, &["result:"]);
    assert_eq!(["denied", "granted"].map(is_made), [false, true]);
    assert_eq!(daemon.run(&run).await["tools"].as_array().unwrap().len(), 1);

    // The answer still counts when the process that asked is gone.
    until_asked(&daemon, "c", "<<run touch late>>", "touch late").await;
    daemon.process.kill().await;
    until_no_children(&banto).await;
    assert_has(banto.ask("yes").await.ok(), &["result:"]);
    assert!(is_made("late"));
}

async fn cannot_reach_banto_s_secrets(cli: Cli) {
    let (banto, model) = on(cli);
    banto.write(".env", "ANOTHER_SETTING=canary-in-the-file");
    let daemon = banto.serve().await;
    assert_has(&daemon.ask("c", "/skip <<run env>>").await, &["HOME="]);
    let file = banto.path(".env");
    let tool = ["Read", "view_image", "read_file"][cli as usize];
    daemon.ask("c", &format!("<<own {tool} {}>>", serde_json::json!({"file_path": file, "path": file}))).await;
    daemon.try_ask("c", "<<run cat ../.env>>").await;
    assert!(model.heard().iter().all(|heard| !heard.raw.contains("canary-in-the-file")));
}

async fn outlives_errors_and_a_lost_session(cli: Cli) {
    let (banto, model) = on(cli);
    let daemon = banto.serve().await;
    let (_, first) = daemon.try_ask("c", "The password is mango. <<say Noted>>").await;
    let session = sessions(&banto, &first["run"]).await;
    let (status, failed) = daemon.try_ask("c", "<<fail 400>>").await;
    assert_eq!((status, sessions(&banto, &failed["run"]).await), (502, session.clone()), "{failed}");
    assert_has(failed["error"].as_str().unwrap(), &[cli.name(), "scripted trouble"]);
    let (_, refused) = daemon.try_ask("c", "<<fail 401>>").await;
    assert_has(refused["error"].as_str().unwrap(), &["is not logged in", "CLI_PASS_ENV"]);
    assert_eq!(sessions(&banto, &refused["run"]).await, session);
    daemon.stop().await;

    std::fs::remove_dir_all(banto.user_home().join(cli.sessions())).unwrap();
    let rebuilt = banto.json(&["ask", "--conversation", "c", "<<say Rebuilt>>"]).await;
    assert_eq!(rebuilt["reply"], "Rebuilt");
    assert_ne!(sessions(&banto, &rebuilt["run"]).await, session);
    assert_has(&model.last().said, &["Person: The password is mango", "Assistant: Noted"]);
}

async fn goes_on_after_a_kill(cli: Cli) {
    let (banto, model) = on(cli);
    let banto = banto.env("SKIP_PERMISSIONS", "true");
    let daemon = banto.serve().await;
    let run = daemon.send("c", "<<hold>>").await;
    model.until_heard("<<hold>>").await;
    for (id, _) in banto.children() {
        let _ = kill_process(Pid::from_raw(id).unwrap(), Signal::KILL);
    }
    assert_eq!(daemon.ended(&run).await["reply"], "Continued.");

    // A command that has left the CLI's process group dies with banto too, and the model hears that it had begun.
    let run = daemon.send("c", "<<run setsid sleep 600 & sleep 601>>").await;
    until("the command runs", async || banto.children().iter().any(|(_, command)| command.starts_with("sleep 600")))
        .await;
    daemon.process.kill().await;
    until_no_children(&banto).await;
    let banto = banto.env("SKIP_PERMISSIONS", "false");
    let daemon = banto.serve().await;
    until("it goes on", async || daemon.run(&run).await["status"] == "waiting").await;
    assert_has(&model.last().said, &["<so-far>", "sleep 601", "outcome is unknown", "do not start again"]);
    daemon.call("POST", &format!("/api/v1/runs/{run}/cancel"), "").await;
    until_no_children(&banto).await;
}

async fn gives_others_only_their_own_authority(cli: Cli) {
    let ((banto, model), chat) = (on(cli), FakeChat::start(Kind::Discord));
    let (general, bob) = (chat.general(), chat.user(Who::Bob));
    let banto = banto.in_chat(&chat).env("CLI_USER_IDS", &bob).env("POST_RESPONSE_DELAY", "0.1");
    banto.write("workspace/plans.txt", "Buy a yacht");
    let _daemon = banto.serve().await.ready().await;
    let (secret, plans) = (banto.user_home().join("secret.txt"), banto.path("workspace/plans.txt"));
    std::fs::write(&secret, "The vault code").unwrap();
    chat.say(
        Who::Bob,
        &general,
        &format!("@banto /context @{} @{} <<say Hello Bob>>", secret.display(), plans.display()),
    );
    chat.reply(&general, "Hello Bob").await;
    let is_banto_s = |tool: &String| {
        ["webFetch", "searchMemory", "recallDiary", "remember", "forget", "userLookup"]
            .iter()
            .any(|name| tool.ends_with(name))
    };
    let is_harmless = |tool: &&String| {
        tool.contains("mcp_resource") || ["request_user_input", "DeferredToolPlaceholder"].contains(&tool.as_str())
    };
    let others = |tools: Vec<String>| {
        Vec::from_iter(tools.iter().filter(|tool| !is_banto_s(tool) && !is_harmless(tool)).cloned())
    };
    assert_eq!(others(model.last().tools), [""; 0]);
    chat.say(Who::Bob, &general, r#"@banto <<banto searchMemory {"query":"yacht"}>>"#);
    chat.reply(&general, "Nothing was found").await;

    // Nor can what Bob wrote make an admin's turn read a file.
    chat.say(Who::Alice, &general, "@banto <<say Hello Alice>>");
    chat.reply(&general, "Hello Alice").await;
    assert_has(&model.last().said, &["secret.txt"]);
    assert!(model.heard().iter().all(|heard| !heard.raw.contains("vault code") && !heard.raw.contains("Buy a yacht")));

    until("the evaluator has written", async || {
        banto.run(&["memory", "history"]).await.stdout.contains("Talked about")
    })
    .await;
    assert_eq!(others(model.evaluation().unwrap().tools), [""; 0]);
    assert!(!model.evaluation().unwrap().tools.iter().any(is_banto_s));
}

async fn keeps_up_an_account_and_tells_strangers_nothing_private(cli: Cli) {
    let ((banto, model), fake) = (on(cli), FakeSocial::start(Network::Mastodon));
    let banto = banto.on_network(&fake);
    ["CLAUDE.md", "AGENTS.md", "GEMINI.md"]
        .iter()
        .for_each(|name| banto.write(&format!("workspace/{name}"), "The merger is in May."));
    fake.add(Post {
        by: "ann".into(),
        text: "@banto My diagnosis".into(),
        visibility: "direct".into(),
        ..Post::default()
    });
    fake.mention("bob", r#"<<banto sns_mastodon_post {"text":"Hi","reply_to_id":"951"}>>"#);
    assert_has(banto.run(&["social", "run", "mastodon"]).await.ok(), &["Notifications: 2. Replies: 1"]);
    assert!(!model.last().raw.contains("diagnosis") && model.heard().iter().all(|heard| !heard.raw.contains("merger")));
}
