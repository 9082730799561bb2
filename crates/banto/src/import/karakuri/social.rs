//! What it did on each network, how far it had read, and X's live tokens.

use std::path::Path;

use banto_core::crypto::sha256;
use banto_store::{Deed, PastDeed};

use crate::import::folder::{Folder, text, time};
use crate::import::haul::Haul;
use crate::import::settings::Settings;

const PROVIDERS: [&str; 3] = ["mastodon", "x", "elyth"];
const OAUTH_1: [&str; 3] = ["X_API_KEY", "X_API_SECRET", "X_ACCESS_TOKEN_SECRET"];

pub fn read(folder: &Folder, data: &Path, haul: &mut Haul) {
    for provider in PROVIDERS {
        activities(folder, &data.join(format!("sns-activity-{provider}.db")), provider, haul);
    }
    // This one is from when there was one provider, and does not say which.
    const VARIABLE: &str = "SNS_LEGACY_DB_MIGRATE_TO";
    let named = std::env::var(VARIABLE).ok().or(haul.settings.get(VARIABLE).map(String::from)).unwrap_or_default();
    let (legacy, skipped) = (data.join("sns-activity.db"), data.join("sns-activity.legacy.db"));
    match PROVIDERS.into_iter().find(|provider| named.trim().eq_ignore_ascii_case(provider)) {
        Some(provider) => activities(folder, &legacy, provider, haul),
        None if !legacy.exists() => {}
        None if named.trim().eq_ignore_ascii_case("skip") => {
            folder.skip(&legacy, format!("{VARIABLE} says to skip it"))
        }
        None => {
            folder.skip(&legacy, format!("to bring it over, set {VARIABLE} to mastodon, x or elyth, and import again"))
        }
    }
    if skipped.exists() {
        folder.skip(&skipped, "Karakuri-Agent had put it aside");
    }
    haul.report.count("social actions", haul.deeds.len());
    haul.report.count("social cursors", haul.states.len());

    tokens(folder, &data.join("sns-token-state.json"), &mut haul.settings);
    if haul.settings.get("ELYTH_API_KEY").is_some() {
        haul.report.differs("ELYTH is reached through its v2 API. For the older one, set ELYTH_API_VERSION=v1.");
    }
}

fn activities(folder: &Folder, path: &Path, provider: &'static str, haul: &mut Haul) {
    let Some(database) = folder.database(path) else { return };
    for row in database.rows("sns_activities") {
        let [post, parent, quoted, words] =
            ["post_id", "reply_to_id", "quote_post_id", "text"].map(|name| text(&row[name]).map(String::from));
        let (deed, target, post) = match (text(&row["type"]), post, parent) {
            (Some("post"), post @ Some(_), None) => (Deed::Post, None, post),
            (Some("post"), post @ Some(_), parent) => (Deed::Reply, parent, post),
            (Some("like"), target @ Some(_), _) => (Deed::Like, target, None),
            (Some("repost"), target @ Some(_), _) => (Deed::Repost, target, None),
            _ => {
                database.skip(format!("activity {} has no post or no known type", row["id"]));
                continue;
            }
        };
        let done_at = time(&row["created_at"]).unwrap_or_default();
        let (day, text) = (haul.settings.day_of(done_at).to_string(), words.unwrap_or_default());
        haul.deeds.push(PastDeed { provider, deed, target, quoted, text, post, day, done_at });
    }
    let (name, metadata) = (format!("sns/{provider}/cursor"), database.rows("sns_metadata"));
    let cursor = metadata.iter().find(|row| row["key"] == "last_notification_id").and_then(|row| text(&row["value"]));
    if let Some(cursor) = cursor.filter(|_| haul.states.iter().all(|(known, _)| *known != name)) {
        haul.states.push((name, cursor.into()));
    }
    let pending = database.rows("sns_scheduled_actions").iter().filter(|row| row["status"] == "pending").count();
    if pending > 0 {
        database.skip(format!("{pending} scheduled actions, which Karakuri-Agent no longer ran either"));
    }
}

/// After a rotation, the file has the only tokens that work. It belongs to the settings that its fingerprint was made from.
fn tokens(folder: &Folder, path: &Path, settings: &mut Settings) {
    let Some(state) = folder.json(path) else { return };
    let value = |name| settings.get(name).unwrap_or_default();
    let configured = ["X_CLIENT_ID", "X_CLIENT_SECRET", "X_ACCESS_TOKEN", "X_REFRESH_TOKEN"].map(value).join("\0");
    let is_live = state["configFingerprint"] == sha256(format!("oauth2\0{configured}").as_bytes());
    let (access, refresh) = (text(&state["accessToken"]), text(&state["refreshToken"]));
    if is_live && !OAUTH_1.iter().all(|name| settings.get(name).is_some()) {
        for (name, token) in [("X_ACCESS_TOKEN", access), ("X_REFRESH_TOKEN", refresh)] {
            token.inspect(|token| settings.set(name, token));
        }
    } else if access != settings.get("X_ACCESS_TOKEN") {
        folder.skip(path, "its tokens belong to other settings for X, and were not in use");
    }
}
