//! `banto init` and `banto doctor`, and the settings.

use banto_testkit::chat::{DISCORD_TOKEN, FakeChat, Kind, SLACK_APP_TOKEN, SLACK_BOT_TOKEN};
use banto_testkit::{FakeModel, assert_has};
use serde_json::Value;

use crate::{banto, banto_on};

#[tokio::test]
async fn init_discord_saves_the_token_and_gives_the_invite_link() {
    let chat = FakeChat::start(Kind::Discord);
    chat.state().gateway.has_no_server = true;
    let banto = banto().env("DISCORD_API_URL", &chat.origin);
    let wrong = banto.run_with_input(&["init", "discord"], "a-wrong-token\n11\n").await;
    assert_eq!(wrong.code, Some(1));
    assert_has(&wrong.stdout, &["does not accept the token", "Reset Token"]);

    let output = banto.run_with_input(&["init", "discord"], format!("{DISCORD_TOKEN}\n@alice\n<@11>, 12\n")).await;
    // View, send, send in threads, read history, react and attach.
    let permissions: u64 = [10, 11, 38, 16, 6, 15].iter().map(|bit| 1 << bit).sum();
    assert_has(
        output.ok(),
        &[&format!("client_id=9&scope=bot%20applications.commands&permissions={permissions}"), "Ready"],
    );
    assert_has(&output.stderr, &["`@alice` is not an id"]);
    assert_has(&banto.read(".env"), &[&format!("\nDISCORD_BOT_TOKEN={DISCORD_TOKEN}"), "11,12"]);
    assert!(!output.stdout.contains(DISCORD_TOKEN));
}

#[tokio::test]
async fn init_on_a_terminal_goes_on_to_slack_and_gives_its_manifest() {
    let (chat, model) = (FakeChat::start(Kind::Slack), FakeModel::echo());
    let banto = banto_on(&model).env("SLACK_API_URL", &chat.origin);
    let mut pty = banto.on_terminal(&["init"]);
    for (question, answer) in [
        ("Use openai", ""),
        ("Search memory by meaning", ""),
        ("Connect Discord?", ""),
        ("Connect Slack?", "y"),
        ("App-level token (hidden)", SLACK_BOT_TOKEN),
        ("begins with xapp-", SLACK_APP_TOKEN),
        ("Bot token", SLACK_BOT_TOKEN),
        ("Your user id", "U11"),
    ] {
        pty.expect(question).await;
        pty.press(&format!("{answer}\r"));
    }
    pty.expect("Start `banto serve`").await;
    let screen = pty.screen();
    let manifest: Value = screen.lines().find(|line| line.starts_with('{')).unwrap().trim().parse().unwrap();
    let commands = manifest["features"]["slash_commands"].to_string();
    assert!(
        commands.contains("/delete")
            && !commands.contains("/status")
            && manifest["settings"]["socket_mode_enabled"] == true
    );
    assert_has(&banto.read(".env"), &["SLACK_ALLOWED_USER=U11", SLACK_APP_TOKEN]);
}

#[tokio::test]
async fn doctor_names_each_platform_s_faults_with_their_fixes() {
    let (discord, slack, model) = (FakeChat::start(Kind::Discord), FakeChat::start(Kind::Slack), FakeModel::echo());
    let banto = banto_on(&model).in_chat(&discord).in_chat(&slack);
    assert_has(
        banto.run(&["doctor"]).await.ok(),
        &["ok    discord    Test bot", "ok    slack      banto, in Test team"],
    );

    discord.state().gateway.lacks_content_intent = true;
    slack.state().socket_mode.missing_scopes = vec!["chat:write", "files:read"];
    let banto =
        banto.env("ALLOWED_CHANNEL_IDS", "21,99").env("ADMIN_USER_IDS", "U11").env("SLACK_APP_TOKEN", "xapp-wrong-one");
    let output = banto.run(&["doctor"]).await;
    let faults = [
        "Message Content Intent",
        "channel 99",
        "Public Bot",
        "nobody is an admin",
        "missing: chat:write, files:read",
        "SLACK_APP_TOKEN",
    ];
    assert_has(&output.stdout, &faults);
    assert_eq!((output.code, discord.state().sockets.len() + slack.state().sockets.len()), (Some(1), 0));

    let banto = banto
        .env("DISCORD_APPLICATION_ID", "8")
        .env("DISCORD_PUBLIC_KEY", &"cd".repeat(32))
        .env("SLACK_BOT_TOKEN", "xoxb-wrong-one");
    assert_has(&banto.run(&["doctor"]).await.stdout, &["Set it to 9", "Set DISCORD_PUBLIC_KEY", "Set SLACK_BOT_TOKEN"]);
}

#[tokio::test]
async fn ids_are_checked_and_kept_as_text() {
    let banto = banto();
    banto
        .write("config.yaml", "chat:\n  report_channel_id: 1469606785672417383\n  admin_user_ids: [discord:11, U11]\n");
    let output = banto.run(&["config"]).await;
    assert_has(output.ok(), &["discord:1469606785672417383", "slack:U11"]);
    assert_has(&output.stderr, &["has no effect until discord's token"]);

    let bad = [
        ("ADMIN_USER_IDS", "*"),
        ("AUTO_REPLY_CHANNELS", "#general"),
        ("SLACK_ALLOWED_USER", "11"),
        ("DISCORD_PUBLIC_KEY", "abc"),
    ];
    let banto =
        bad.iter().fold(banto.env("SLACK_BOT_TOKEN", SLACK_BOT_TOKEN), |banto, (name, value)| banto.env(name, value));
    let faults = [
        "cannot be given a role",
        "`#general` is not an id",
        "not an id on slack",
        "64 hexadecimal",
        "until SLACK_APP_TOKEN",
    ];
    assert_has(banto.run(&["config"]).await.failed(2), &faults);
}
