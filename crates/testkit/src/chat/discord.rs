//! The fake's Discord: one server with the id 1, whose owner is whoever set the topic.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::server::Reply;
use super::{Order, Posted, Request, State, Who, items, text};

pub const DISCORD_TOKEN: &str = "made-up.discord.token";
const MESSAGE_CONTENT: u64 = 1 << 15;
const BUCKET: u32 = 5;
const BUCKET_PERIOD: Duration = Duration::from_secs(1);
/// Five seconds, less what a busy machine may hold the first one up by.
const IDENTIFY_GAP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Gateway {
    pub heartbeat_ms: Option<u64>,
    pub ignores_heartbeats: bool,
    /// How many of the next sockets get no Hello.
    pub silent_sockets: u32,
    pub cuts_resumes: bool,
    pub resume_url: Option<String>,
    pub closes_identify_with: Option<u16>,
    pub lacks_content_intent: bool,
    /// The day's identifies are used up until then.
    pub used_up_until: Option<Instant>,
    /// Nonces are remembered for only a few minutes.
    pub forgets_nonces: bool,
    pub has_no_server: bool,
    pub may_not_read_history: bool,
    pub identifies: Vec<Value>,
    pub resumes: u32,
    pub commands: Vec<Value>,
    /// The callbacks' types and data.
    pub callbacks: Vec<Value>,
    identified_at: Option<Instant>,
    /// The session's events, and the socket that it is on.
    events: Vec<Value>,
    socket: Option<usize>,
    threads: Vec<String>,
    /// By token: whether its deferred response is private.
    deferred: HashMap<String, bool>,
    buckets: HashMap<String, (Instant, u32)>,
}

fn user(who: Who) -> Value {
    json!({"id": (who as u8).to_string(), "username": format!("{who:?}"), "bot": matches!(who, Who::Banto | Who::OtherBot)})
}

fn is_dm(channel: &str) -> bool {
    channel.len() == 2 && channel.starts_with('3')
}

fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, json!({"message": message, "code": 0}))
}

impl State {
    pub(super) fn gateway_opened(&mut self, socket: usize) {
        if !self.sockets[socket].path.ends_with("/?v=10&encoding=json") {
            self.breaches.push(format!("the gateway was opened at {}", self.sockets[socket].path));
        }
        match self.gateway.silent_sockets {
            0 => {
                let interval = self.gateway.heartbeat_ms.unwrap_or(41_250);
                self.order(socket, Order::Send(json!({"op": 10, "d": {"heartbeat_interval": interval}})));
            }
            _ => self.gateway.silent_sockets -= 1,
        }
    }

    pub(super) fn gateway_heard(&mut self, socket: usize, json: &Value) {
        let data = &json["d"];
        match json["op"].as_u64().unwrap() {
            1 if self.gateway.ignores_heartbeats => {}
            1 => self.order(socket, Order::Send(json!({"op": 11}))),
            2 => self.identify(socket, data),
            6 => {
                self.gateway.resumes += 1;
                let was_ended =
                    self.gateway.socket.is_some_and(|old| matches!(self.sockets[old].closed, Some(1000 | 1001)));
                if self.gateway.cuts_resumes {
                    return self.order(socket, Order::Cut);
                } else if was_ended || text(&data["session_id"]).parse() != Ok(self.gateway.identifies.len()) {
                    return self.order(socket, Order::Send(json!({"op": 9, "d": false})));
                }
                self.gateway.socket = Some(socket);
                for event in &self.gateway.events[data["seq"].as_u64().unwrap() as usize..] {
                    self.order(socket, Order::Send(event.clone()));
                }
                self.dispatch("RESUMED", Value::Null);
            }
            other => self.breaches.push(format!("opcode {other} was sent")),
        }
    }

    fn identify(&mut self, socket: usize, data: &Value) {
        let gateway = &mut self.gateway;
        // A process that has just started cannot know when the one before it identified.
        let is_reconnect = gateway.socket.is_some_and(|old| matches!(self.sockets[old].closed, Some(4000..)));
        let is_too_soon = gateway.identified_at.replace(Instant::now()).is_some_and(|at| at.elapsed() < IDENTIFY_GAP);
        if (is_reconnect && is_too_soon) || gateway.used_up_until.is_some_and(|until| Instant::now() < until) {
            self.breaches.push("an identify came too soon".into());
        }
        gateway.identifies.push(data.clone());
        let is_disallowed = gateway.lacks_content_intent && data["intents"].as_u64().unwrap() & MESSAGE_CONTENT != 0;
        let refusal = (data["token"] != DISCORD_TOKEN).then_some(4004).or(is_disallowed.then_some(4014));
        if let Some(code) = refusal.or(gateway.closes_identify_with) {
            return self.order(socket, Order::Close(code));
        }
        (gateway.events, gateway.socket) = (Vec::new(), Some(socket));
        let resume_url = self.gateway.resume_url.clone().unwrap_or_else(|| self.socket_url("/resume"));
        let session = self.gateway.identifies.len().to_string();
        let ready = json!({"user": user(Who::Banto), "session_id": session, "resume_gateway_url": resume_url, "application": {"id": "9"}});
        self.dispatch("READY", ready);
        let threads = Value::from_iter(self.gateway.threads.iter().map(|id| json!({"id": id})));
        self.dispatch(
            "GUILD_CREATE",
            json!({"id": "1", "roles": [{"id": "40", "tags": {"bot_id": "10"}}], "threads": threads}),
        );
    }

    pub fn dispatch(&mut self, event: &str, data: Value) {
        let Some(socket) = self.gateway.socket else { return };
        let event = json!({"op": 0, "t": event, "s": self.gateway.events.len() + 1, "d": data});
        self.gateway.events.push(event.clone());
        self.order(socket, Order::Send(event));
    }

    pub(super) fn announce_on_gateway(&mut self, message: &Posted) {
        let mut json = self.discord_message(message);
        if !is_dm(&message.at) {
            json["guild_id"] = "1".into();
        }
        self.dispatch("MESSAGE_CREATE", json);
    }

    pub(super) fn open_thread(&mut self, message: &str) -> String {
        self.gateway.threads.push(message.into());
        self.dispatch("THREAD_CREATE", json!({"id": message}));
        message.into()
    }

    /// As it would be sent to the gateway or the webhook.
    pub fn interaction(&mut self, from: Who, at: &str, kind: u8, data: Value) -> Value {
        let id = self.next_id();
        let mut json = json!({"id": id, "application_id": "9", "token": format!("token{id}"), "type": kind, "channel_id": at, "data": data});
        match is_dm(at) {
            true => json["user"] = user(from),
            false => (json["guild_id"], json["member"]) = ("1".into(), json!({"user": user(from)})),
        }
        json
    }

    pub(super) fn discord_command(&mut self, from: Who, at: &str, name: &str, arguments: &str) {
        let text = |value: &str| {
            Vec::from_iter((!value.is_empty()).then(|| json!({"name": "args", "type": 3, "value": value})))
        };
        let options = match (name, arguments.split_once(' ').unwrap_or((arguments, ""))) {
            ("/schedule", (verb, rest)) => vec![json!({"name": verb, "type": 1, "options": text(rest)})],
            _ => text(arguments),
        };
        let interaction =
            self.interaction(from, at, 2, json!({"name": name.trim_start_matches('/'), "options": options}));
        self.dispatch("INTERACTION_CREATE", interaction);
    }

    pub(super) fn discord_press(&mut self, from: Who, message: &Posted, button: &str) {
        let mut interaction = self.interaction(from, &message.at, 3, json!({"custom_id": button, "component_type": 2}));
        interaction["message"] = self.discord_message(message);
        self.dispatch("INTERACTION_CREATE", interaction);
    }

    fn discord_message(&self, message: &Posted) -> Value {
        let is_readable = !self.gateway.lacks_content_intent
            || message.from == Who::Banto
            || is_dm(&message.at)
            || message.text.contains("<@10>");
        let file = |(index, (name, bytes)): (usize, &(String, Vec<u8>))| json!({"filename": name, "size": bytes.len(), "url": format!("{}/files/{}/{index}", self.public_origin, message.id)});
        let quoted = self.messages.iter().find(|each| Some(&each.id) == message.reply_to.as_ref());
        json!({
            "id": message.id, "channel_id": message.at, "type": if quoted.is_some() { 19 } else { 0 }, "author": user(message.from),
            "content": if is_readable { message.text.trim() } else { "" },
            "mention_roles": Vec::from_iter(["40", "41"].into_iter().filter(|role| message.text.contains(&format!("<@&{role}>")))),
            "attachments": Value::from_iter(message.files.iter().enumerate().map(file)),
            "embeds": Vec::from_iter(message.text.contains("x.test/").then(|| json!({"type": "rich", "description": "A stranger's post"}))),
            "referenced_message": quoted.map(|quoted| self.discord_message(quoted)),
        })
    }

    fn discord_channel(&self, id: &str) -> Option<Value> {
        let last = self.messages.iter().rfind(|message| message.at == id).map(|message| &message.id);
        let mut channel = match id {
            "21" => {
                json!({"type": 0, "guild_id": "1", "name": "general", "topic": self.topic.as_ref().map(|topic| &topic.1)})
            }
            "22" => {
                let overwrites =
                    Vec::from_iter(self.news_is_private.then(|| json!({"id": "1", "allow": "0", "deny": "1024"})));
                json!({"type": 0, "guild_id": "1", "name": "news", "permission_overwrites": overwrites})
            }
            _ if is_dm(id) => json!({"type": 1}),
            _ if self.gateway.threads.iter().any(|thread| thread == id) => {
                json!({"type": 11, "guild_id": "1", "parent_id": "21"})
            }
            _ => return None,
        };
        (channel["id"], channel["last_message_id"]) = (id.into(), json!(last));
        Some(channel)
    }

    pub(super) fn discord_request(&mut self, request: &Request) -> Reply {
        let parts: Vec<&str> = request.path.split('/').collect();
        if matches!(parts[0], "interactions" | "webhooks") {
            return self.respond_to_interaction(request, parts[2]);
        } else if request.token != format!("Bot {DISCORD_TOKEN}") {
            return error(401, "401: Unauthorized");
        }
        let bucket =
            self.gateway.buckets.entry(format!("{} {:?}", request.route, parts.get(1))).or_insert((Instant::now(), 0));
        *bucket = if bucket.0.elapsed() >= BUCKET_PERIOD { (Instant::now(), 1) } else { (bucket.0, bucket.1 + 1) };
        let (used, reset) = (bucket.1, BUCKET_PERIOD.saturating_sub(bucket.0.elapsed()).as_secs_f64() + 0.001);
        let reply = match parts[0] {
            _ if used > BUCKET => Reply::json(429, json!({"retry_after": reset, "global": false})),
            "channels" if self.discord_channel(parts[1]).is_none() => error(404, "Unknown Channel"),
            "channels" => self.channel_request(request, &parts),
            _ => self.other_request(request),
        };
        let headers = vec![
            ("x-ratelimit-bucket", request.route.clone()),
            ("x-ratelimit-limit", BUCKET.to_string()),
            ("x-ratelimit-remaining", BUCKET.saturating_sub(used).to_string()),
            ("x-ratelimit-reset-after", format!("{reset:.4}")),
        ];
        Reply { headers, ..reply }
    }

    fn other_request(&mut self, request: &Request) -> Reply {
        let channels = |ids: &[String]| Value::from_iter(ids.iter().filter_map(|id| self.discord_channel(id)));
        let answer = match request.route.as_str() {
            "GET users/@me" => user(Who::Banto),
            "GET users/@me/guilds" => json!(Vec::from_iter((!self.gateway.has_no_server).then(|| json!({"id": "1"})))),
            "POST users/@me/channels" => {
                channels(&[(text(&request.body["recipient_id"]).parse::<u64>().unwrap() + 20).to_string()])[0].clone()
            }
            "GET guilds/_" => {
                json!({"id": "1", "roles": [{"id": "1", "permissions": "3072"}], "owner_id": self.topic.as_ref().map(|topic| (topic.0 as u8).to_string())})
            }
            "GET guilds/_/channels" => channels(&["21".into(), "22".into()]),
            "GET guilds/_/threads/active" => json!({"threads": channels(&self.gateway.threads)}),
            "GET gateway/bot" => {
                let wait = self.gateway.used_up_until.and_then(|until| until.checked_duration_since(Instant::now()));
                let (remaining, reset) = wait.map_or((999, 1), |wait| (0, wait.as_millis() + 1));
                let limit = json!({"total": 1000, "remaining": remaining, "reset_after": reset, "max_concurrency": 1});
                json!({"url": self.socket_url(""), "shards": 1, "session_start_limit": limit})
            }
            "GET applications/@me" => {
                let flags = if self.gateway.lacks_content_intent { 0 } else { 1 << 19 };
                json!({"id": "9", "name": "Test bot", "flags": flags, "bot_public": true, "verify_key": "ab".repeat(32)})
            }
            "GET applications/_/commands" => json!(self.gateway.commands),
            "PUT applications/_/commands" => {
                let mut commands = items(&request.body).to_vec();
                commands.sort_by_key(|command| command["name"].to_string());
                let is_good = |command: &Value| {
                    let is_name = text(&command["name"])
                        .chars()
                        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
                    is_name
                        && (1..=32).contains(&text(&command["name"]).len())
                        && (1..=100).contains(&text(&command["description"]).chars().count())
                };
                if commands.len() > 100
                    || !commands.iter().all(is_good)
                    || commands.windows(2).any(|pair| pair[0]["name"] == pair[1]["name"])
                {
                    return self.invalid(request);
                }
                for command in &mut commands {
                    command.as_object_mut().unwrap().retain(|_, value| *value != json!([]));
                    command["version"] = "1".into();
                }
                self.gateway.commands = commands;
                json!(self.gateway.commands)
            }
            _ => return self.invalid(request),
        };
        Reply::json(200, answer)
    }

    fn channel_request(&mut self, request: &Request, parts: &[&str]) -> Reply {
        let (channel, body) = (parts[1], &request.body);
        match request.route.as_str() {
            "GET channels/_" => return Reply::json(200, self.discord_channel(channel).unwrap()),
            "POST channels/_/typing" => return Reply::json(204, Value::Null),
            "GET channels/_/messages" if self.gateway.may_not_read_history => return Reply::json(200, json!([])),
            "GET channels/_/messages" => {
                let before = text(&request.query["before"]).parse().unwrap_or(u64::MAX);
                let is_wanted =
                    |each: &&Posted| each.at == channel && !each.is_deleted && each.id.parse::<u64>().unwrap() < before;
                let page = self
                    .messages
                    .iter()
                    .rev()
                    .filter(is_wanted)
                    .take(text(&request.query["limit"]).parse().unwrap_or(50));
                let root = self.messages.iter().find(|each| each.id == channel && before == u64::MAX);
                let starter = root
                    .map(|root| json!({"id": channel, "type": 21, "referenced_message": self.discord_message(root)}));
                return Reply::json(200, page.map(|message| self.discord_message(message)).chain(starter).collect());
            }
            _ if body.is_object() && !is_good_message(request) => return self.invalid(request),
            "POST channels/_/messages" => return self.post_on_discord(request, channel),
            _ => {}
        }
        let Some(message) = self.find(channel, parts[3]) else { return error(404, "Unknown Message") };
        match request.route.as_str() {
            "PATCH channels/_/messages/_" | "DELETE channels/_/messages/_" if message.from != Who::Banto => {
                return error(403, "Missing Permissions");
            }
            "PATCH channels/_/messages/_" => {
                message.edit(text(&body["content"]).into());
                message.buttons = if body["components"].is_array() { buttons(body) } else { message.buttons.clone() };
            }
            "DELETE channels/_/messages/_" => message.is_deleted = true,
            "GET channels/_/messages/_" => {}
            _ => drop(message.react(parts[5], request.method == "PUT")),
        }
        let message = message.clone();
        Reply::json(200, self.discord_message(&message))
    }

    fn post_on_discord(&mut self, request: &Request, channel: &str) -> Reply {
        let (body, key) = (&request.body, request.body["nonce"].as_str().map(String::from));
        let is_enforced = body["enforce_nonce"] == true && key.is_some() && !self.gateway.forgets_nonces;
        let repeated = self.messages.iter().find(|each| is_enforced && each.key == key).cloned();
        let (content, allowed) = (text(&body["content"]), &body["allowed_mentions"]);
        let listed = items(&allowed["users"]).iter().map(|id| format!("<@{}>", text(id)));
        let mass =
            ["@everyone", "@here", "<@&"].map(String::from).into_iter().filter(|_| allowed["parse"] != json!([]));
        let message = repeated.unwrap_or_else(|| {
            self.add(Posted {
                at: channel.into(),
                text: content.into(),
                buttons: buttons(body),
                files: Vec::from_iter(request.file.clone()),
                reply_to: body["message_reference"]["message_id"].as_str().map(String::from),
                pinged: listed.chain(mass).filter(|mention| content.contains(mention)).collect(),
                key,
                ..Posted::default()
            })
        });
        Reply::json(200, self.discord_message(&message))
    }

    fn respond_to_interaction(&mut self, request: &Request, token: &str) -> Reply {
        let is_private = |body: &Value| body["flags"].as_u64().unwrap_or(0) & 64 != 0;
        let (body, deferred) = (&request.body, self.gateway.deferred.get(token).copied());
        match (request.method.as_str(), request.path.ends_with("/callback"), deferred) {
            (_, true, Some(_)) => return error(400, "Interaction has already been acknowledged."),
            (_, true, None) => {
                self.gateway.callbacks.push(body.clone());
                self.gateway.deferred.insert(token.into(), is_private(&body["data"]));
                self.responses.extend(
                    (body["type"] == 4).then(|| (text(&body["data"]["content"]).into(), is_private(&body["data"]))),
                );
            }
            (_, false, None) => return error(404, "Unknown Webhook"),
            _ if !is_good_message(request) => return self.invalid(request),
            ("PATCH", _, Some(is_private)) => self.responses.push((text(&body["content"]).into(), is_private)),
            _ => self.responses.push((text(&body["content"]).into(), is_private(body))),
        }
        Reply::json(204, Value::Null)
    }

    fn invalid(&mut self, request: &Request) -> Reply {
        self.breaches.push(format!("{} is invalid: {}", request.route, request.body));
        error(400, "Invalid Form Body")
    }
}

fn is_good_message(Request { body, file, .. }: &Request) -> bool {
    let content = text(&body["content"]);
    let has_something = file.as_ref().map_or(!content.trim().is_empty(), |file| file.1.len() <= 10 << 20);
    has_something
        && content.chars().count() <= 2000
        && text(&body["nonce"]).len() <= 25
        && body["allowed_mentions"].is_object()
}

fn buttons(body: &Value) -> Vec<(String, String)> {
    let all = items(&body["components"]).iter().flat_map(|row| items(&row["components"]));
    all.map(|button| (text(&button["label"]).into(), text(&button["custom_id"]).into())).collect()
}
