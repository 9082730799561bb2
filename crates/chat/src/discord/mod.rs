//! Discord. The protocol's types and the rate limiter are twilight's. The connections are banto's own, because
//! twilight's clients dial directly, and so cannot use a proxy or a private CA.

mod commands;
mod gateway;
mod interactions;
mod rest;
mod setup;
mod wire;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use banto_core::json::{items, text};
use banto_core::settings::{Settings, key};
use banto_core::{Finding, Lang, Secret, lock};
use banto_net::{BaseUrl, Client, Method};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::fault::{Fault, FaultKind, fetch_file};
use crate::inbox::Inbox;
use crate::platform::{Address, Attachment, Channel, Limits, Mark, Message, Outgoing, Platform};
use rest::{Body, Rest};
use wire::{GatewayUrl, PublicKey, Snowflake};

pub(crate) const NAME: &str = "discord";
const TITLE: &str = "Discord";
const PAGE: usize = 100;
const CHANNEL_MEMORY: Duration = Duration::from_secs(600);

pub(crate) fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    token: Secret,
    api: BaseUrl,
    gateway: Option<GatewayUrl>,
    application: Option<Snowflake>,
    public_key: Option<PublicKey>,
    mention_roles: Vec<Snowflake>,
}

impl Config {
    /// `None` if there is no token.
    pub fn read(settings: &mut Settings) -> Option<Self> {
        let token: Option<Secret> = settings.optional(key("discord.token", &["DISCORD_BOT_TOKEN", "DISCORD_TOKEN"]));
        let api = settings
            .get(key("discord.api_url", &["DISCORD_API_URL"]), BaseUrl::built_in("https://discord.com/api/v10"));
        let gateway = settings.optional(key("discord.gateway_url", &["DISCORD_GATEWAY_URL"]));
        let application = settings.optional(key("discord.application_id", &["DISCORD_APPLICATION_ID"]));
        let public_key = settings.optional(key("discord.public_key", &["DISCORD_PUBLIC_KEY"]));
        let mention_roles = settings.list(key("discord.mention_role_ids", &["DISCORD_MENTION_ROLE_IDS"]));
        let token = Secret::new(token?.expose().trim_start_matches("Bot "));
        Some(Self { token, api, gateway, application, public_key, mention_roles })
    }
}

pub(crate) struct Discord {
    config: Config,
    rest: Rest,
    /// The bot's own user id.
    me: OnceCell<String>,
    known: Mutex<Known>,
}

/// What the gateway and earlier requests have told.
#[derive(Default)]
struct Known {
    application: Option<String>,
    threads: HashSet<String>,
    /// Each server gives the bot a role of the same name, which people pick by mistake.
    own_roles: HashSet<String>,
    /// Channels and servers, by their path.
    objects: HashMap<String, (Instant, Value)>,
}

impl Discord {
    pub fn new(config: Config, client: Client) -> Self {
        Self { rest: Rest::new(&config, client), config, me: OnceCell::new(), known: Mutex::default() }
    }

    async fn me(&self) -> Result<&str, Fault> {
        let ask = async || Ok(text(&self.rest.get("users/@me").await?["id"]).to_owned());
        self.me.get_or_try_init(ask).await.map(String::as_str)
    }

    /// Keeps only the fields that banto reads, since a server comes with all its roles and emoji.
    async fn remembered(&self, path: String) -> Result<Value, Fault> {
        lock(&self.known).objects.retain(|_, (at, _)| at.elapsed() < CHANNEL_MEMORY);
        if let Some((_, object)) = lock(&self.known).objects.get(&path) {
            return Ok(object.clone());
        }
        let whole = self.rest.get(&path).await?;
        let fields = ["type", "name", "topic", "guild_id", "parent_id", "owner_id", "permission_overwrites"];
        let mut object: Value = fields.into_iter().map(|field| (field, whole[field].clone())).collect();
        // The role that everyone has goes by the server's own id.
        object["everyone"] = items(&whole["roles"]).iter().find(|role| role["id"] == whole["id"]).cloned().into();
        lock(&self.known).objects.insert(path, (Instant::now(), object.clone()));
        Ok(object)
    }

    /// Unlike the gateway, the API does not say of a message what kind of channel it is in.
    async fn fetched(&self, at: &Address, messages: &[Value]) -> Result<Vec<Message>, Fault> {
        let (me, channel) = (self.me().await?, self.remembered(format!("channels/{}", at.channel)).await?);
        let (is_direct, is_in_thread) = (channel["guild_id"].is_null(), wire::is_thread(&channel["type"]));
        let read = |json: &Value| {
            let message = self.read_message(json, me)?;
            // A thread's first message stands in the channel above it.
            Some(Message { is_direct, is_in_thread: is_in_thread && message.address == *at, ..message })
        };
        Ok(messages.iter().filter_map(read).collect())
    }

    async fn servers(&self) -> Result<Vec<String>, Fault> {
        let servers = self.rest.get("users/@me/guilds").await?;
        Ok(items(&servers).iter().map(|server| text(&server["id"]).into()).collect())
    }
}

#[async_trait]
impl Platform for Discord {
    fn limits(&self) -> Limits {
        Limits {
            title: TITLE,
            message: 2000,
            file_bytes: 10 << 20,
            edit_gap: Duration::from_millis(1200),
            drops_repeats_for: Duration::from_secs(120),
        }
    }

    fn length(&self, text: &str) -> usize {
        crate::split::units(text)
    }

    fn links(&self, text: &str) -> Vec<(Address, String)> {
        wire::links(text)
    }

    async fn listen(self: Arc<Self>, inbox: &Arc<Inbox>) -> Result<(), String> {
        gateway::listen(self, inbox).await
    }

    fn webhooks(self: Arc<Self>, inbox: Arc<Inbox>) -> axum::Router {
        interactions::webhook(self, inbox)
    }

    async fn post(&self, to: &Address, message: &Outgoing<'_>) -> Result<String, Fault> {
        let (path, mut body) = (format!("channels/{}/messages", to.channel), wire::body(message));
        (body["nonce"], body["enforce_nonce"]) = (wire::nonce(message.key).into(), true.into());
        if let Some(id) = message.reply_to {
            let mut reply = body.clone();
            reply["message_reference"] = json!({"message_id": id, "fail_if_not_exists": false});
            // Replying needs the right to read the channel's history, and posting does not.
            match self.rest.call(Method::POST, &path, Body::Json(&reply)).await {
                Err(fault) if fault.is_final() => {}
                posted => return Ok(text(&posted?["id"]).into()),
            }
        }
        Ok(text(&self.rest.call(Method::POST, &path, Body::Json(&body)).await?["id"]).into())
    }

    async fn edit(&self, at: &Address, id: &str, message: &Outgoing<'_>) -> Result<(), Fault> {
        let path = format!("channels/{}/messages/{id}", at.channel);
        self.rest.call(Method::PATCH, &path, Body::Json(&wire::body(message))).await.map(drop)
    }

    async fn delete(&self, at: &Address, id: &str) -> Result<(), Fault> {
        self.rest.call(Method::DELETE, &format!("channels/{}/messages/{id}", at.channel), Body::None).await.map(drop)
    }

    async fn upload(&self, to: &Address, key: &str, name: &str, bytes: &[u8]) -> Result<Option<String>, Fault> {
        let json = json!({
            "attachments": [{"id": "0", "filename": name}], "allowed_mentions": {"parse": []},
            "nonce": wire::nonce(key), "enforce_nonce": true,
        });
        let (path, body) = (format!("channels/{}/messages", to.channel), Body::File { json: &json, name, bytes });
        Ok(Some(text(&self.rest.call(Method::POST, &path, body).await?["id"]).into()))
    }

    async fn download(&self, attachment: &Attachment) -> Result<Vec<u8>, Fault> {
        fetch_file(TITLE, self.rest.client.get(&attachment.url)).await
    }

    async fn react(&self, at: &Address, id: &str, mark: Mark, is_on: bool) -> Result<(), Fault> {
        let path = format!("channels/{}/messages/{id}/reactions/{}/@me", at.channel, mark.emoji().0);
        self.rest.call(if is_on { Method::PUT } else { Method::DELETE }, &path, Body::None).await.map(drop)
    }

    async fn show_typing(&self, at: &Address) {
        let _ = self.rest.call(Method::POST, &format!("channels/{}/typing", at.channel), Body::None).await;
    }

    async fn message(&self, at: &Address, id: &str) -> Result<Message, Fault> {
        let message = self.rest.get(&format!("channels/{}/messages/{id}", at.channel)).await?;
        self.fetched(at, &[message]).await?.pop().ok_or_else(Fault::no_such_message)
    }

    async fn history(&self, at: &Address, since: i64, limit: usize) -> Result<Vec<Message>, Fault> {
        let (mut newest_first, mut before) = (Vec::new(), String::new());
        while newest_first.len() < limit {
            let wanted = PAGE.min(limit - newest_first.len());
            let page = self.rest.get(&format!("channels/{}/messages?limit={wanted}{before}", at.channel)).await?;
            // This is how Discord answers a bot that may not read the history.
            if since > 0 && before.is_empty() && items(&page).is_empty() {
                return Err(Fault::new(FaultKind::Refused, "The bot lacks Read Message History there."));
            }
            let recent: Vec<_> =
                items(&page).iter().filter(|each| wire::time_of(&each["id"]) > since).cloned().collect();
            let is_all = recent.len() < wanted;
            before = recent.last().map(|oldest| format!("&before={}", text(&oldest["id"]))).unwrap_or_default();
            newest_first.extend(recent);
            if is_all {
                break;
            }
        }
        newest_first.reverse();
        if newest_first.is_empty() { Ok(Vec::new()) } else { self.fetched(at, &newest_first).await }
    }

    /// A thread goes by its parent's name and topic, since anyone can name a thread.
    async fn channel(&self, id: &str) -> Result<Channel, Fault> {
        let mut channel = self.remembered(format!("channels/{id}")).await?;
        let is_private_thread = wire::is_private_thread(&channel["type"]);
        if wire::is_thread(&channel["type"]) {
            channel = self.remembered(format!("channels/{}", text(&channel["parent_id"]))).await?;
        }
        let group = channel["guild_id"].as_str().map(String::from);
        let server = match &group {
            Some(group) => self.remembered(format!("guilds/{group}")).await.unwrap_or_default(),
            None => Value::Null,
        };
        let is_open = !is_private_thread && wire::is_open(&channel, &server["everyone"]);
        // Only those whom a server's owner allows can set a topic.
        let [name, topic, topic_by] =
            [&channel["name"], &channel["topic"], &server["owner_id"]].map(|each| text(each).into());
        Ok(Channel { id: id.into(), name, topic, topic_by, group, is_open })
    }

    async fn channels(&self, near: &Address) -> Result<Vec<Channel>, Fault> {
        let servers = match self.remembered(format!("channels/{}", near.channel)).await?["guild_id"].as_str() {
            Some(server) => vec![server.into()],
            None => self.servers().await?,
        };
        let mut all = Vec::new();
        for server in servers {
            let channels = self.rest.get(&format!("guilds/{server}/channels")).await?;
            let named = |each: &Value| Channel {
                id: text(&each["id"]).into(),
                name: text(&each["name"]).into(),
                ..Channel::default()
            };
            all.extend(items(&channels).iter().filter(|each| wire::is_text_channel(&each["type"])).map(named));
        }
        Ok(all)
    }

    /// A bot cannot list its DMs, so those of people who have never written are found only if a setting names them.
    async fn places_to_check(
        &self,
        since: i64,
        followed: Vec<Address>,
        people: &[&str],
    ) -> Result<Vec<Address>, Fault> {
        let mut channels = Vec::new();
        for id in people {
            let person = json!({"recipient_id": id});
            channels
                .push(unless_closed(self.rest.call(Method::POST, "users/@me/channels", Body::Json(&person)).await)?);
        }
        for server in self.servers().await? {
            channels
                .extend_from_slice(items(&unless_closed(self.rest.get(&format!("guilds/{server}/channels")).await)?));
            let active = unless_closed(self.rest.get(&format!("guilds/{server}/threads/active")).await)?;
            channels.extend_from_slice(items(&active["threads"]));
        }
        let (stirred, still): (Vec<_>, Vec<_>) =
            channels.iter().partition(|each| wire::time_of(&each["last_message_id"]) > since);
        let unlisted = followed.into_iter().filter(|place| still.iter().all(|each| each["id"] != place.channel));
        Ok(unlisted.chain(stirred.iter().map(|each| Address::channel(text(&each["id"])))).collect())
    }

    async fn check(&self, lang: Lang, admits_strangers: bool) -> Vec<Finding> {
        setup::check(self, lang, admits_strangers).await.unwrap_or_else(|fault| vec![Finding::Bad(fault.why)])
    }
}

fn unless_closed(answer: Result<Value, Fault>) -> Result<Value, Fault> {
    answer.or_else(|fault| if fault.is_final() { Ok(Value::Null) } else { Err(fault) })
}
