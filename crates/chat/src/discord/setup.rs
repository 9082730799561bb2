//! Checks the application's set-up, and makes its invite link.

use banto_core::json::text;
use banto_core::{Finding, Lang, Notice, notice};
use serde::Deserialize;
use serde_json::Value;
use twilight_model::guild::Permissions;
use twilight_model::oauth::ApplicationFlags;

use super::Discord;
use crate::fault::Fault;

/// In English and Japanese.
pub(super) const NO_CONTENT_INTENT: (&str, &str) = (
    "Only DMs and mentions can be read. In the Developer Portal, open Bot and turn on Message Content Intent, then restart banto.",
    "DM とメンションしか読めません。Developer Portal の Bot で Message Content Intent をオンにし、banto を再起動してください。",
);

const PERMISSIONS: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::SEND_MESSAGES_IN_THREADS)
    .union(Permissions::READ_MESSAGE_HISTORY)
    .union(Permissions::ADD_REACTIONS)
    .union(Permissions::ATTACH_FILES);

/// If the application does not say, the gateway will.
pub(super) fn has_content_intent(application: &Value) -> bool {
    let either = ApplicationFlags::GATEWAY_MESSAGE_CONTENT | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
    ApplicationFlags::deserialize(&application["flags"]).map_or(true, |flags| flags.intersects(either))
}

pub(super) async fn check(discord: &Discord, lang: Lang, admits_strangers: bool) -> Result<Vec<Finding>, Fault> {
    let (application, config) = (discord.rest.get("applications/@me").await?, &discord.config);
    let (name, id, servers) = (text(&application["name"]), text(&application["id"]), discord.servers().await?.len());
    let invite = format!(
        "https://discord.com/oauth2/authorize?client_id={id}&scope=bot%20applications.commands&permissions={}",
        PERMISSIONS.bits()
    );
    let say = |notice: Notice| notice.text(lang).to_owned();
    let mut findings = vec![match servers {
        0 => Finding::Doubt(say(notice!(
            "{name} is in no server yet. Invite it:\n{invite}",
            "{name} はまだどのサーバーにもいません。招待リンク:\n{invite}"
        ))),
        _ => Finding::Good(say(notice!(
            "{name}; servers: {servers}. To invite it to another:\n{invite}",
            "{name}（サーバー {servers} 個）。招待リンク:\n{invite}"
        ))),
    }];
    if !has_content_intent(&application) {
        let (english, japanese) = NO_CONTENT_INTENT;
        findings.push(Finding::Doubt(say(notice!("{english}", "{japanese}"))));
    }
    if admits_strangers && application["bot_public"] == true {
        findings.push(Finding::Doubt(say(notice!(
            "anyone can add this bot to a server of their own and be its guest there. Turn off Public Bot under Bot, or set DISCORD_ALLOWED_USER.",
            "誰でもこのボットを自分のサーバーに追加し、ゲストとして使えます。Bot で Public Bot をオフにするか、DISCORD_ALLOWED_USER を設定してください。",
        ))));
    }
    if config.application.as_ref().is_some_and(|set| set.0 != id) {
        findings.push(Finding::Bad(say(notice!(
            "DISCORD_APPLICATION_ID is not this token's application. Set it to {id}, or unset it.",
            "DISCORD_APPLICATION_ID がトークンのアプリケーションと違います。{id} にするか、削除してください。",
        ))));
    }
    let has_its_key =
        config.public_key.as_ref().map(|key| key.0.eq_ignore_ascii_case(text(&application["verify_key"])));
    if has_its_key == Some(false)
        || (has_its_key.is_none() && !text(&application["interactions_endpoint_url"]).is_empty())
    {
        findings.push(Finding::Bad(say(notice!(
            "commands sent to the Interactions Endpoint URL cannot be checked. Set DISCORD_PUBLIC_KEY to the application's Public Key, or clear both.",
            "Interactions Endpoint URL に届くコマンドを検証できません。DISCORD_PUBLIC_KEY にアプリケーションの Public Key を設定するか、両方を空にしてください。",
        ))));
    }
    Ok(findings)
}
