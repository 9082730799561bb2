//! Slack, over Socket Mode.

mod api;
mod markup;
mod setup;
mod socket;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use banto_core::json::text;
use banto_core::settings::{Settings, key};
use banto_core::{Finding, Lang, Secret, lock, now_ms};
use banto_net::{BaseUrl, Client};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use setup::manifest;

use crate::fault::{Fault, FaultKind, fetch_file};
use crate::inbox::Inbox;
use crate::platform::{Address, Attachment, Author, Channel, Limits, Mark, Message, Outgoing, Platform};
use api::Api;
use wire::Me;

pub(crate) const NAME: &str = "slack";
const TITLE: &str = "Slack";
/// A section holds 3,000 characters, and an edit's text about 4,000 bytes.
const MAX_CHARS: usize = 3000;
const MAX_BYTES: usize = 3900;
/// A workspace gets about 50 edits a minute.
const DRAFTS_GAP: Duration = Duration::from_millis(1500);
const MAX_NAMES: usize = 1000;
const MAX_CHANNELS: usize = 1000;
const MAX_THREAD: usize = 2000;

pub(crate) fn is_id(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    text.len() > 1 && text.starts_with(['U', 'W', 'B', 'C', 'G', 'D']) && text.chars().all(is_plain)
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    bot_token: Secret,
    app_token: Secret,
    api: BaseUrl,
    replies_in_thread: bool,
}

impl Config {
    /// `None` if there are no tokens.
    pub fn read(settings: &mut Settings) -> Option<Self> {
        let (bot, app) = (key("slack.bot_token", &["SLACK_BOT_TOKEN"]), key("slack.app_token", &["SLACK_APP_TOKEN"]));
        let tokens: (Option<Secret>, Option<Secret>) = (settings.optional(bot.clone()), settings.optional(app.clone()));
        let api = settings.get(key("slack.api_url", &["SLACK_API_URL"]), BaseUrl::built_in("https://slack.com/api"));
        let replies_in_thread = settings.get(key("slack.reply_in_thread", &["SLACK_REPLY_IN_THREAD"]), true);
        // Either alone may be meant for another program, and must not stop the other surfaces.
        match tokens {
            (Some(bot_token), Some(app_token)) => return Some(Self { bot_token, app_token, api, replies_in_thread }),
            (Some(_), None) => {
                settings.warn(&bot, "Slack is off until SLACK_APP_TOKEN is set too; `banto init slack` helps")
            }
            (None, Some(_)) => {
                settings.warn(&app, "Slack is off until SLACK_BOT_TOKEN is set too; `banto init slack` helps")
            }
            (None, None) => {}
        }
        None
    }
}

pub(crate) struct Slack {
    api: Api,
    me: OnceCell<Me>,
    names: Mutex<HashMap<String, String>>,
}

impl Slack {
    pub fn new(config: Config, client: Client) -> Self {
        Self { api: Api::new(config, client), me: OnceCell::new(), names: Mutex::default() }
    }

    async fn me(&self) -> Result<&Me, Fault> {
        self.me.get_or_try_init(async || Ok(Me::read(&self.api.read("auth.test", json!({})).await?))).await
    }

    /// If Slack refuses the blocks, the same goes as plain text, which has no buttons.
    async fn write_message(&self, method: &str, at: Value, message: &Outgoing<'_>) -> Result<Value, Fault> {
        match self.api.write(method, wire::merged(at.clone(), wire::body(message))).await {
            Err(fault) if api::is_about_blocks(&fault) => {
                self.api.write(method, wire::merged(at, wire::plain_body(message))).await
            }
            written => written,
        }
    }

    async fn conversations(&self, types: &str) -> Result<Vec<Value>, Fault> {
        let query = json!({"types": types, "exclude_archived": true});
        self.api.pages("users.conversations", query, "channels", MAX_CHANNELS).await
    }
}

#[async_trait]
impl Platform for Slack {
    fn limits(&self) -> Limits {
        Limits {
            title: TITLE,
            message: MAX_CHARS,
            file_bytes: banto_tools::Attachments::MAX_BYTES as usize,
            edit_gap: Duration::from_millis(1500),
            drops_repeats_for: Duration::ZERO,
        }
    }

    fn length(&self, text: &str) -> usize {
        let marked_up = markup::from_markdown(text);
        crate::split::units(&marked_up).max((marked_up.len() * MAX_CHARS).div_ceil(MAX_BYTES))
    }

    fn links(&self, text: &str) -> Vec<(Address, String)> {
        wire::links(text)
    }

    fn answer_at(&self, message: &Message) -> Address {
        let opens_thread = self.api.config.replies_in_thread && !message.is_direct;
        let thread = message.address.thread.clone().or(opens_thread.then(|| message.id.clone()));
        Address { channel: message.address.channel.clone(), thread }
    }

    async fn listen(self: Arc<Self>, inbox: &Arc<Inbox>) -> Result<(), String> {
        socket::listen(&self, inbox).await
    }

    async fn post(&self, to: &Address, message: &Outgoing<'_>) -> Result<String, Fault> {
        self.api.take_turn(&to.channel).await?;
        // Slack fetches each link for a preview, which would carry out whatever was put in the address.
        let at = json!({"channel": to.channel, "thread_ts": to.thread, "unfurl_links": false, "unfurl_media": false});
        Ok(text(&self.write_message("chat.postMessage", at, message).await?["ts"]).into())
    }

    async fn edit(&self, at: &Address, id: &str, message: &Outgoing<'_>) -> Result<(), Fault> {
        self.write_message("chat.update", json!({"channel": at.channel, "ts": id}), message).await.map(drop)
    }

    fn has_edit_to_spare(&self) -> bool {
        self.api.pace.try_turn("drafts", DRAFTS_GAP)
    }

    async fn delete(&self, at: &Address, id: &str) -> Result<(), Fault> {
        self.api.write("chat.delete", json!({"channel": at.channel, "ts": id})).await.map(drop)
    }

    async fn upload(&self, to: &Address, _key: &str, name: &str, bytes: &[u8]) -> Result<Option<String>, Fault> {
        // Until the last step nobody sees the file, so these can be repeated freely.
        let unseen = |fault: Fault| {
            if fault.kind == FaultKind::Unsure { Fault::new(FaultKind::Later(None), fault.why) } else { fault }
        };
        let slot = json!({"filename": name, "length": bytes.len()});
        let slot = self.api.write("files.getUploadURLExternal", slot).await.map_err(unseen)?;
        fetch_file(TITLE, self.api.client.post(text(&slot["upload_url"])).body(bytes.to_vec()))
            .await
            .map_err(unseen)?;
        let share = json!({"files": [{"id": slot["file_id"], "title": name}], "channel_id": to.channel, "thread_ts": to.thread});
        self.api.take_turn(&to.channel).await?;
        self.api.write("files.completeUploadExternal", share).await.map(|_| None)
    }

    async fn download(&self, attachment: &Attachment) -> Result<Vec<u8>, Fault> {
        let bytes = fetch_file(TITLE, self.api.private_file(&attachment.url)?).await?;
        // Without the scope, Slack answers with its login page.
        let is_page = bytes.get(..14).is_some_and(|start| start.eq_ignore_ascii_case(b"<!doctype html"));
        if is_page && bytes.len() as u64 != attachment.bytes {
            return Err(Fault::new(
                FaultKind::Refused,
                "Slack did not give the file. Add the scope files:read, and reinstall the app.",
            ));
        }
        Ok(bytes)
    }

    async fn react(&self, at: &Address, id: &str, mark: Mark, is_on: bool) -> Result<(), Fault> {
        let reaction = json!({"channel": at.channel, "timestamp": id, "name": mark.emoji().1});
        self.api.write(if is_on { "reactions.add" } else { "reactions.remove" }, reaction).await.map(drop)
    }

    async fn message(&self, at: &Address, id: &str) -> Result<Message, Fault> {
        // Unlike the channel's history, this also finds a message inside a thread.
        let query = json!({"channel": at.channel, "ts": id, "oldest": id, "latest": id, "inclusive": true});
        let (found, me) = (self.api.pages("conversations.replies", query, "messages", 2).await?, self.me().await?);
        let mut messages = found.iter().filter_map(|message| wire::message(message, &at.channel, me));
        messages.find(|message| message.id == id).ok_or_else(Fault::no_such_message)
    }

    async fn history(&self, at: &Address, since: i64, limit: usize) -> Result<Vec<Message>, Fault> {
        // With `oldest` alone, the pages could start from that end. The day to spare is for a clock that is behind.
        let [oldest, latest] = [since, now_ms() + 86_400_000].map(|time| (since > 0).then(|| wire::timestamp(time)));
        let query = json!({"channel": at.channel, "ts": at.thread, "oldest": oldest, "latest": latest});
        // A channel is given newest first, and a thread oldest first.
        let found = match at.thread {
            None => self.api.pages("conversations.history", query, "messages", limit).await?,
            Some(_) => self.api.pages("conversations.replies", query, "messages", MAX_THREAD).await?,
        };
        let me = self.me().await?;
        let mut messages: Vec<_> = found.iter().filter_map(|message| wire::message(message, &at.channel, me)).collect();
        messages.retain(|message| message.sent_at >= since);
        messages.sort_by(|a, b| a.id.cmp(&b.id));
        messages.dedup_by(|a, b| a.id == b.id);
        Ok(messages.split_off(messages.len().saturating_sub(limit)))
    }

    async fn channel(&self, id: &str) -> Result<Channel, Fault> {
        Ok(wire::channel(
            &self.api.read("conversations.info", json!({"channel": id})).await?["channel"],
            self.me().await?,
        ))
    }

    async fn channels(&self, _near: &Address) -> Result<Vec<Channel>, Fault> {
        let (joined, me) = (self.conversations("public_channel,private_channel").await?, self.me().await?);
        Ok(joined.iter().map(|channel| wire::channel(channel, me)).collect())
    }

    async fn name_of(&self, author: &Author) -> String {
        let known = Some(author.name.clone()).filter(|name| !name.is_empty());
        if let Some(name) = known.or_else(|| lock(&self.names).get(&author.id).cloned()) {
            return name;
        }
        let Ok(answer) = self.api.read("users.info", json!({"user": author.id})).await else {
            return author.id.clone();
        };
        let (user, mut names) = (&answer["user"], lock(&self.names));
        let choices = [&user["profile"]["display_name"], &user["real_name"], &user["name"]];
        let name = choices.into_iter().map(text).find(|name| !name.is_empty()).unwrap_or(&author.id);
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.insert(author.id.clone(), name.into());
        name.into()
    }

    async fn places_to_check(
        &self,
        _since: i64,
        followed: Vec<Address>,
        _people: &[&str],
    ) -> Result<Vec<Address>, Fault> {
        let joined = match self.conversations("im,mpim,public_channel,private_channel").await {
            Err(fault) if fault.is_final() => {
                tracing::warn!("only the DMs and threads that banto knows are checked for missed messages: {fault}");
                Vec::new()
            }
            joined => joined?,
        };
        Ok(joined.iter().map(|channel| Address::channel(text(&channel["id"]))).chain(followed).collect())
    }

    async fn check(&self, lang: Lang, _admits_strangers: bool) -> Vec<Finding> {
        setup::check(&self.api, lang).await
    }
}
