//! The app's manifest, and a check that an installed app has all that it asks for.

use banto_core::json::text;
use banto_core::{Finding, Lang, notice};
use banto_net::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::socket::ANY_COMMAND;
use crate::controls::menu;

/// Without these, nothing can be heard or said.
const VITAL_SCOPES: [&str; 3] = ["app_mentions:read", "chat:write", "im:history"];
const OTHER_SCOPES: [&str; 12] = [
    "channels:history",
    "channels:read",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:read",
    "mpim:history",
    "mpim:read",
    "reactions:write",
    "users:read",
];
/// Slack refuses a manifest that names one of its own commands.
const RESERVED: [&str; 2] = ["status", "help"];

/// The JSON to create the app from.
pub fn manifest(lang: Lang) -> String {
    let command = |name: &str, description: &str, hint: Option<&str>| {
        let plain = json!({"command": name, "description": description, "should_escape": false});
        hint.into_iter().fold(plain, |plain, hint| super::wire::merged(plain, json!({"usage_hint": hint})))
    };
    let any =
        command(ANY_COMMAND, notice!("Any command or skill", "任意のコマンドやスキル").text(lang), Some("status"));
    let own = menu().into_iter().filter(|item| !RESERVED.contains(&item.name));
    let own = own.map(|item| command(&format!("/{}", item.name), item.description.text(lang), item.arguments));
    let events = ["app_mention", "message.channels", "message.groups", "message.im", "message.mpim"];
    let manifest = json!({
        "display_information": {"name": "banto"},
        "features": {
            "app_home": {"messages_tab_enabled": true, "messages_tab_read_only_enabled": false},
            "bot_user": {"display_name": "banto", "always_online": true},
            "slash_commands": Value::from_iter([any].into_iter().chain(own)),
        },
        "oauth_config": {"scopes": {"bot": Value::from_iter(VITAL_SCOPES.into_iter().chain(OTHER_SCOPES))}},
        "settings": {
            "event_subscriptions": {"bot_events": events},
            "interactivity": {"is_enabled": true},
            "socket_mode_enabled": true,
        },
    });
    manifest.to_string()
}

pub(super) async fn check(api: &Api, lang: Lang) -> Vec<Finding> {
    let mut findings = Vec::new();
    match api.call(Method::GET, "auth.test", Value::Null).await {
        Err(fault) => findings.push(Finding::Bad(fault.why)),
        Ok((auth, headers)) => {
            let (name, team) = (text(&auth["user"]), text(&auth["team"]));
            findings.push(Finding::Good(notice!("{name}, in {team}", "{name}（{team}）").text(lang).into()));
            let granted = headers.get("x-oauth-scopes").and_then(|scopes| scopes.to_str().ok());
            let lacks =
                |scope: &&str| granted.is_some_and(|granted| granted.split(',').all(|has| has.trim() != *scope));
            let missing = Vec::from_iter(VITAL_SCOPES.into_iter().chain(OTHER_SCOPES).filter(lacks)).join(", ");
            let fix = notice!(
                "these scopes are missing: {missing}. Add them under OAuth & Permissions, and reinstall the app.",
                "次のスコープがありません: {missing}。OAuth & Permissions で追加し、アプリを再インストールしてください。",
            );
            let finding = if VITAL_SCOPES.iter().any(lacks) { Finding::Bad } else { Finding::Doubt };
            findings.extend((!missing.is_empty()).then(|| finding(fix.text(lang).into())));
        }
    }
    findings.extend(api.socket_url().await.err().map(|fault| Finding::Bad(fault.why)));
    findings
}
