//! Walks through making a Discord or a Slack app.

use banto_chat::ChatId;
use banto_core::settings::Value;
use banto_core::{Notice, notice};

use super::{Answers, save};
use crate::commands::doctor;
use crate::config::Config;
use crate::fault::Fault;
use crate::terminal::{self, ask, ask_secret, confirm};

#[derive(Clone, Copy)]
pub enum Platform {
    Discord,
    Slack,
}

pub async fn offer(config: &Config) -> Result<(), Fault> {
    for (platform, title) in [(Platform::Discord, "Discord"), (Platform::Slack, "Slack")] {
        let question = notice!("Connect {title}?", "{title} に接続しますか?");
        if !config.chat.has(name(platform)) && confirm(config, &question, false)? {
            set_up(config, platform).await?;
        }
    }
    Ok(())
}

pub async fn set_up(config: &Config, platform: Platform) -> Result<(), Fault> {
    let answers = match platform {
        Platform::Discord => discord(config)?,
        Platform::Slack => slack(config)?,
    };
    doctor::check_platform(&save(config, &answers)?, name(platform)).await?;
    let ready = notice!(
        "Ready. Start `banto serve`, and mention the bot or send it a DM.",
        "準備ができました。`banto serve` を起動し、ボットにメンションか DM を送ってください。",
    );
    Ok(terminal::print(&config.say(&ready))?)
}

fn name(platform: Platform) -> &'static str {
    match platform {
        Platform::Discord => "discord",
        Platform::Slack => "slack",
    }
}

fn discord(config: &Config) -> Result<Answers, Fault> {
    terminal::print(&config.say(&notice!(
        "1. Open https://discord.com/developers/applications and press New Application.\n2. Under Bot, turn on Message Content Intent, and press Reset Token.\n3. In Discord's own settings, turn on Advanced > Developer Mode. Then your name's menu has Copy User ID.",
        "1. https://discord.com/developers/applications を開き、New Application を押します。\n2. Bot で Message Content Intent をオンにし、Reset Token を押します。\n3. Discord の設定で「詳細設定 > 開発者モード」をオンにすると、自分の名前のメニューからユーザー ID をコピーできます。",
    )))?;
    let token = token(config, &notice!("Bot token (hidden)", "ボットのトークン（表示されません）"), "")?;
    Ok(vec![("DISCORD_BOT_TOKEN", Some(token)), admission(config, Platform::Discord, "DISCORD_ALLOWED_USER")?])
}

fn slack(config: &Config) -> Result<Answers, Fault> {
    let manifest = banto_chat::slack_manifest(config.lang);
    terminal::print(&config.say(&notice!(
        "1. Open https://api.slack.com/apps, press Create New App, choose From a manifest, and paste this JSON:\n\n{manifest}\n\n2. Under Basic Information, generate an App-Level Token with the scope connections:write.\n3. Under Install App, install it, and copy the Bot User OAuth Token.\n4. In Slack, your profile's menu has Copy member ID.",
        "1. https://api.slack.com/apps で Create New App を押し、From a manifest を選んで次の JSON を貼り付けます。\n\n{manifest}\n\n2. Basic Information で、スコープ connections:write の App-Level Token を作ります。\n3. Install App でインストールし、Bot User OAuth Token をコピーします。\n4. Slack の自分のプロフィールのメニューから、メンバー ID をコピーできます。",
    )))?;
    let app = token(config, &notice!("App-level token (hidden)", "App-Level Token（表示されません）"), "xapp-")?;
    let bot = token(config, &notice!("Bot token (hidden)", "ボットのトークン（表示されません）"), "xoxb-")?;
    let admins = admission(config, Platform::Slack, "SLACK_ALLOWED_USER")?;
    Ok(vec![("SLACK_APP_TOKEN", Some(app)), ("SLACK_BOT_TOKEN", Some(bot)), admins])
}

fn token(config: &Config, question: &Notice, prefix: &str) -> Result<String, Fault> {
    loop {
        match ask_secret(config, question)? {
            Some(token) if token.expose().starts_with(prefix) => return Ok(token.expose().into()),
            Some(_) => {
                terminal::warn(&config.say(&notice!("That one begins with {prefix}", "{prefix} で始まるトークンです")))
            }
            None => {}
        }
    }
}

/// Only those named are answered, which is the safe way to begin.
fn admission(
    config: &Config,
    platform: Platform,
    variable: &'static str,
) -> Result<(&'static str, Option<String>), Fault> {
    let question = notice!(
        "Your user id (several with commas). Only they are answered, as admins",
        "あなたのユーザー ID（複数ならカンマ区切り）。この人にだけ、管理者として応答します",
    );
    let name = name(platform);
    let own = |id: &str| match ChatId::parse(id)? {
        ChatId::On(on, id) if on == name => Ok(id),
        _ => Err(format!("`{id}` is not a user's id on {name}")),
    };
    let ids = ask(config, &question, None, |text| text.split(',').map(own).collect::<Result<Vec<_>, _>>())?;
    Ok((variable, Some(ids.join(","))))
}
