//! The gateway connection: identify or resume, heartbeats, and events.

use std::sync::Arc;
use std::time::Duration;

use banto_core::json::{items, text};
use banto_core::lock;
use banto_net::{Backoff, Frame, WebSocket};
use banto_runtime::Link;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use twilight_model::gateway::payload::outgoing::identify::IdentifyProperties;
use twilight_model::gateway::payload::outgoing::{Heartbeat, Resume};
use twilight_model::gateway::{CloseCode, Intents, OpCode, SessionStartLimit};

use super::rest::BAD_TOKEN;
use super::setup::{NO_CONTENT_INTENT, has_content_intent};
use super::{Discord, commands, interactions, unless_closed};
use crate::fault::{Fault, FaultKind};
use crate::inbox::{Arrival, Inbox};

const RECONNECT: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(120) };
/// A connection that lasted this long was a good one, so the waits start short again.
const STABLE: Duration = Duration::from_secs(120);
const HELLO_PATIENCE: Duration = Duration::from_secs(10);
const READY_PATIENCE: Duration = Duration::from_secs(60);
const MAX_RESUMES: u32 = 3;
const IDENTIFY_GAP: Duration = Duration::from_secs(5);
/// Discord resets a token that identifies 1,000 times in a day, so banto waits while it still has this many.
const SPARE_IDENTIFIES: u32 = 10;
/// Any code but 1000 and 1001 keeps the session.
const CLOSE_TO_RESUME: u16 = 4000;
const CLOSE_FOR_GOOD: u16 = 1000;

struct Gateway<'a> {
    discord: Arc<Discord>,
    inbox: &'a Arc<Inbox>,
    session: Option<Session>,
    sequence: Option<u64>,
    next_identify: Instant,
    intents: Intents,
    /// Said once: a message came without its text.
    has_warned: bool,
}

struct Session {
    id: String,
    url: String,
    /// Tries since it last worked.
    resumes: u32,
}

enum End {
    Closed,
    /// Discord moves each connection now and then, and keeps its events for the resume.
    Moved,
    Lost(String),
    Fatal(String),
}

impl From<Fault> for End {
    fn from(fault: Fault) -> Self {
        if fault.kind == FaultKind::BadToken { Self::Fatal(fault.why) } else { Self::Lost(fault.why) }
    }
}

pub(super) async fn listen(discord: Arc<Discord>, inbox: &Arc<Inbox>) -> Result<(), String> {
    let (next_identify, intents) = (Instant::now(), Intents::empty());
    let mut gateway =
        Gateway { discord, inbox, session: None, sequence: None, next_identify, intents, has_warned: false };
    let mut failures = 0;
    loop {
        let (end, lasted) = gateway.connect().await;
        failures = if lasted > STABLE { 0 } else { failures };
        if !matches!(end, End::Moved) || failures > 0 {
            inbox.set_link(Link::Down);
        }
        match end {
            End::Closed => return Ok(()),
            End::Fatal(why) => return Err(why),
            End::Moved => tracing::info!("reconnecting, as Discord has asked"),
            End::Lost(why) => tracing::warn!("reconnecting to Discord: {why}"),
        }
        inbox.closed.run_until_cancelled(sleep(RECONNECT.delay(failures))).await;
        failures = failures.saturating_add(1);
    }
}

impl Gateway<'_> {
    /// Also returns how long the socket was open.
    async fn connect(&mut self) -> (End, Duration) {
        let closed = self.inbox.closed.clone();
        let mut socket = match closed.run_until_cancelled(self.open()).await.unwrap_or(Err(End::Closed)) {
            Ok(socket) => socket,
            Err(end) => return (end, Duration::ZERO),
        };
        let opened = Instant::now();
        let Err(end) = self.converse(&mut socket).await;
        socket.close(if matches!(end, End::Closed) { CLOSE_FOR_GOOD } else { CLOSE_TO_RESUME }).await;
        (end, opened.elapsed())
    }

    async fn open(&mut self) -> Result<WebSocket, End> {
        self.session.take_if(|session| session.resumes >= MAX_RESUMES);
        let url = match &mut self.session {
            Some(session) => {
                session.resumes += 1;
                session.url.clone()
            }
            None => self.prepare_to_identify().await?,
        };
        let url = format!("{}/?v=10&encoding=json", url.split('?').next().unwrap_or_default().trim_end_matches('/'));
        WebSocket::connect(&self.discord.rest.client, &url).await.map_err(End::Lost)
    }

    /// Returns the gateway's address, once identifying is within Discord's limits.
    async fn prepare_to_identify(&mut self) -> Result<String, End> {
        let (rest, own_url) = (&self.discord.rest, &self.discord.config.gateway);
        let advice = match rest.get("gateway/bot").await {
            Err(fault) if fault.is_final() && own_url.is_some() => Value::Null,
            advice => advice?,
        };
        if let Ok(limit) = SessionStartLimit::deserialize(&advice["session_start_limit"])
            && limit.remaining < SPARE_IDENTIFIES
        {
            let wait = Duration::from_millis(limit.reset_after);
            tracing::error!("Discord allows only {} more logins today, so banto waits {wait:?}", limit.remaining);
            sleep(wait).await;
        }
        sleep_until(self.next_identify).await;

        // Asking for an intent that is off is fatal, while DMs and mentions work without it.
        let reads_all = has_content_intent(&unless_closed(rest.get("applications/@me").await)?);
        if !reads_all {
            tracing::warn!("{}", NO_CONTENT_INTENT.0);
        }
        self.intents = Intents::GUILDS | Intents::GUILD_MESSAGES | Intents::DIRECT_MESSAGES;
        self.intents.set(Intents::MESSAGE_CONTENT, reads_all);
        self.sequence = None;
        Ok(own_url.as_ref().map_or(text(&advice["url"]), |url| &url.0).into())
    }

    async fn converse(&mut self, socket: &mut WebSocket) -> Result<std::convert::Infallible, End> {
        let (began, lost) = (Instant::now(), |why: &str| End::Lost(why.into()));
        let (mut next_beat, mut interval) = (began + HELLO_PATIENCE, None);
        let (mut is_acknowledged, mut is_ready) = (true, false);
        loop {
            let frame = tokio::select! {
                biased;
                () = self.inbox.closed.cancelled() => return Err(End::Closed),
                () = sleep_until(next_beat) => {
                    next_beat = Instant::now() + interval.ok_or_else(|| lost("no Hello came"))?;
                    if !std::mem::replace(&mut is_acknowledged, false) {
                        return Err(lost("a heartbeat was not acknowledged"));
                    } else if !is_ready && began.elapsed() > READY_PATIENCE {
                        return Err(lost("the session never became ready"));
                    }
                    send(socket, &Heartbeat::new(self.sequence)).await?;
                    continue;
                }
                frame = socket.next() => frame,
            };
            let payload: Value = match frame {
                Frame::Text(json) => serde_json::from_str(&json).unwrap_or_default(),
                Frame::SignOfLife => continue,
                Frame::Closed(code) => return Err(self.closed_with(code)),
            };
            match OpCode::deserialize(&payload["op"]) {
                Ok(OpCode::Hello) => {
                    let gap = Duration::from_millis(
                        payload["d"]["heartbeat_interval"].as_u64().unwrap_or(41_250).clamp(50, 300_000),
                    );
                    (next_beat, interval) = (Instant::now() + gap.mul_f64(fastrand::f64()), Some(gap));
                    self.greet(socket).await?;
                }
                Ok(OpCode::Heartbeat) => send(socket, &Heartbeat::new(self.sequence)).await?,
                Ok(OpCode::HeartbeatAck) => {
                    is_acknowledged = true;
                    if is_ready {
                        self.inbox.heard_from();
                    }
                }
                Ok(OpCode::Reconnect) => return Err(End::Moved),
                Ok(OpCode::InvalidSession) => {
                    self.session.take_if(|_| payload["d"] != true);
                    return Err(lost("the session is no longer valid"));
                }
                Ok(OpCode::Dispatch) => {
                    is_ready |= matches!(text(&payload["t"]), "READY" | "RESUMED");
                    self.dispatch(text(&payload["t"]), &payload["d"]).await;
                    self.sequence = payload["s"].as_u64().or(self.sequence);
                }
                _ => {}
            }
        }
    }

    async fn greet(&mut self, socket: &mut WebSocket) -> Result<(), End> {
        let token = self.discord.config.token.expose();
        if let Some(session) = &self.session {
            return send(socket, &Resume::new(self.sequence.unwrap_or_default(), &session.id, token)).await;
        }
        self.next_identify = Instant::now() + IDENTIFY_GAP;
        let properties = IdentifyProperties::new("banto", "banto", std::env::consts::OS);
        let who = json!({"token": token, "intents": self.intents, "properties": properties});
        send(socket, &json!({"op": OpCode::Identify, "d": who})).await
    }

    fn closed_with(&mut self, code: Option<u16>) -> End {
        match code.map(CloseCode::try_from) {
            Some(Ok(CloseCode::AuthenticationFailed)) => End::Fatal(BAD_TOKEN.into()),
            Some(Ok(CloseCode::DisallowedIntents)) => End::Fatal(
                "Discord refuses the Message Content intent. In the Developer Portal, open Bot and turn it on, then restart banto.".into(),
            ),
            Some(Ok(code)) if !code.can_reconnect() => {
                End::Fatal(format!("Discord closed the connection for good: {code} ({}). Look for a newer banto.", code as u16))
            }
            Some(Ok(code @ (CloseCode::InvalidSequence | CloseCode::SessionTimedOut))) => {
                self.session = None;
                End::Lost(code.to_string())
            }
            _ => End::Lost(code.map_or("the connection broke".into(), |code| format!("it closed with code {code}"))),
        }
    }

    async fn dispatch(&mut self, event: &str, data: &Value) {
        let (discord, inbox) = (self.discord.clone(), self.inbox.clone());
        let me = self.discord.me.get().cloned().unwrap_or_default();
        match event {
            "READY" => {
                let _ = discord.me.set(text(&data["user"]["id"]).into());
                lock(&discord.known).objects.clear();
                lock(&discord.known).application = data["application"]["id"].as_str().map(String::from);
                let (id, url) = (text(&data["session_id"]).into(), text(&data["resume_gateway_url"]).into());
                self.session = Some(Session { id, url, resumes: 0 });
                inbox.connected_afresh();
                self.inbox.tasks.spawn(async move { commands::register(&discord, &inbox).await });
            }
            "RESUMED" => {
                self.session.iter_mut().for_each(|session| session.resumes = 0);
                inbox.set_link(Link::Up);
            }
            "GUILD_CREATE" | "THREAD_LIST_SYNC" => {
                let (mut known, id) = (lock(&discord.known), |each: &Value| text(&each["id"]).to_owned());
                known.threads.extend(items(&data["threads"]).iter().map(id));
                known
                    .own_roles
                    .extend(items(&data["roles"]).iter().filter(|role| role["tags"]["bot_id"] == me).map(id));
            }
            "THREAD_CREATE" | "THREAD_UPDATE" => drop(lock(&discord.known).threads.insert(text(&data["id"]).into())),
            "THREAD_DELETE" => drop(lock(&discord.known).threads.remove(text(&data["id"]))),
            "CHANNEL_UPDATE" | "GUILD_UPDATE" | "GUILD_ROLE_UPDATE" => lock(&discord.known).objects.clear(),
            "INTERACTION_CREATE" => drop(self.inbox.tasks.spawn(interactions::handle(discord, inbox, data.clone()))),
            "MESSAGE_CREATE" => {
                // The start of a thread is a copy of a message that has had its turn.
                let Some(message) = discord.read_message(data, &me).filter(|message| data["id"] == message.id) else {
                    return;
                };
                let parts = ["attachments", "embeds", "sticker_items", "components", "message_snapshots"];
                let is_blank = data["content"] == ""
                    && data["poll"].is_null()
                    && parts.iter().all(|part| items(&data[part]).is_empty());
                if is_blank && !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!("a message came without its text. {}", NO_CONTENT_INTENT.0);
                }
                inbox.receive(message, Arrival::Live).await;
            }
            _ => {}
        }
    }
}

async fn send(socket: &mut WebSocket, payload: &impl serde::Serialize) -> Result<(), End> {
    let is_sent = socket.send(json!(payload).to_string()).await;
    is_sent.then_some(()).ok_or_else(|| End::Lost("the connection broke".into()))
}
