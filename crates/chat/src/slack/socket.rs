//! Socket Mode. Each envelope is stored, then acknowledged, and only then worked on.

use std::sync::Arc;
use std::time::Duration;

use banto_core::json::text;
use banto_net::{Backoff, Frame, WebSocket};
use banto_runtime::Link;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Slack, markup, wire};
use crate::controls::Response;
use crate::fault::{Fault, FaultKind, PATIENCE};
use crate::inbox::{Arrival, Inbox};
use crate::platform::{Address, Author, Message};

const RECONNECT: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(60) };
const STABLE: Duration = Duration::from_secs(60);
const HELLO_PATIENCE: Duration = Duration::from_secs(10);
const PING_GAP: Duration = Duration::from_secs(5);
const MAX_UNANSWERED_PINGS: u32 = 2;
/// How long a socket that has been replaced may stay silent before it is closed.
const DRAIN: Duration = Duration::from_millis(100);
const CLOSE: u16 = 1000;
/// The command that takes any other, since Slack keeps names such as `/status` for itself.
pub(super) const ANY_COMMAND: &str = "/banto";

enum End {
    Closed,
    /// Slack is about to close this socket, and wants another opened first.
    Refresh,
    Lost(String),
    Fatal(String),
}

impl From<Fault> for End {
    fn from(fault: Fault) -> Self {
        if fault.kind == FaultKind::BadToken { Self::Fatal(fault.why) } else { Self::Lost(fault.why) }
    }
}

pub(super) async fn listen(slack: &Arc<Slack>, inbox: &Arc<Inbox>) -> Result<(), String> {
    let (listener, mut old, mut failures) = (Listener { slack, inbox }, None, 0u32);
    loop {
        let opened = inbox.closed.run_until_cancelled(listener.open(old.is_some())).await.unwrap_or(Err(End::Closed));
        match old.take() {
            Some(old) => listener.retire(old).await,
            None if opened.is_ok() => inbox.connected_afresh(),
            None => {}
        }
        let began = Instant::now();
        let end = match opened {
            Ok(mut socket) => {
                let end = listener.converse(&mut socket).await;
                if matches!(end, End::Refresh) {
                    old = Some(socket)
                } else {
                    socket.close(CLOSE).await
                }
                end
            }
            Err(end) => end,
        };
        failures = if began.elapsed() > STABLE { 0 } else { failures.saturating_add(1) };
        match end {
            End::Closed => return Ok(()),
            End::Fatal(why) => return Err(why),
            End::Refresh if failures <= 1 => continue,
            End::Refresh => {}
            End::Lost(why) => {
                inbox.set_link(Link::Down);
                tracing::warn!("reconnecting to Slack: {why}");
            }
        }
        inbox.closed.run_until_cancelled(sleep(RECONNECT.delay(failures.saturating_sub(1)))).await;
    }
}

struct Listener<'a> {
    slack: &'a Arc<Slack>,
    inbox: &'a Arc<Inbox>,
}

impl Listener<'_> {
    /// Returns once Slack has said hello.
    async fn open(&self, has_another: bool) -> Result<WebSocket, End> {
        self.slack.me().await?;
        let url = self.slack.api.socket_url().await?;
        let mut socket = WebSocket::connect(&self.slack.api.client, &url).await.map_err(End::Lost)?;
        let hello = async {
            loop {
                match socket.next().await {
                    Frame::Text(json) => return serde_json::from_str::<Value>(&json).ok(),
                    Frame::Closed(_) => return None,
                    Frame::SignOfLife => {}
                }
            }
        };
        let hello = timeout(HELLO_PATIENCE, hello).await.ok().flatten().filter(|first| first["type"] == "hello");
        let connections = hello.ok_or_else(|| End::Lost("no hello came".into()))?["num_connections"].as_u64();
        if let Some(connections) = connections.filter(|all| *all > 1 + u64::from(has_another)) {
            tracing::warn!(
                "this Slack app has {connections} connections, and each event goes to only one. Stop any other program that uses SLACK_APP_TOKEN"
            );
        }
        Ok(socket)
    }

    async fn retire(&self, mut old: WebSocket) {
        while let Ok(Frame::Text(json)) = timeout(DRAIN, old.next()).await {
            self.take(&mut old, &serde_json::from_str(&json).unwrap_or_default()).await;
        }
        old.close(CLOSE).await;
    }

    async fn converse(&self, socket: &mut WebSocket) -> End {
        let (mut next_ping, mut unanswered) = (Instant::now() + PING_GAP, 0);
        loop {
            let frame = tokio::select! {
                biased;
                () = self.inbox.closed.cancelled() => return End::Closed,
                () = sleep_until(next_ping) => {
                    (next_ping, unanswered) = (Instant::now() + PING_GAP, unanswered + 1);
                    if unanswered > MAX_UNANSWERED_PINGS || !socket.ping().await {
                        return End::Lost("pings are not answered".into());
                    }
                    continue;
                }
                frame = socket.next() => frame,
            };
            let envelope: Value = match frame {
                Frame::Text(json) => serde_json::from_str(&json).unwrap_or_default(),
                Frame::Closed(_) => return End::Lost("the connection closed".into()),
                Frame::SignOfLife => {
                    unanswered = 0;
                    self.inbox.heard_from();
                    continue;
                }
            };
            match (text(&envelope["type"]), text(&envelope["reason"])) {
                ("disconnect", "link_disabled") => {
                    return End::Fatal(
                        "Socket Mode is off. Turn it on in the app's settings, then restart banto.".into(),
                    );
                }
                ("disconnect", _) => return End::Refresh,
                _ => self.take(socket, &envelope).await,
            }
        }
    }

    async fn take(&self, socket: &mut WebSocket, envelope: &Value) {
        let payload = &envelope["payload"];
        match text(&envelope["type"]) {
            "events_api" => {
                let is_retry = envelope["retry_attempt"].as_u64().is_some_and(|attempt| attempt > 0);
                // Without an acknowledgement, Slack sends it again.
                if !self.event(&payload["event"], if is_retry { Arrival::Late } else { Arrival::Live }).await {
                    return;
                }
            }
            "slash_commands" => {
                let id = payload["trigger_id"].as_str().unwrap_or(text(&envelope["envelope_id"]));
                self.respond(payload, self.inbox.command(command(id, payload)).await);
            }
            "interactive" if payload["type"] == "block_actions" => {
                let author = Author { id: text(&payload["user"]["id"]).into(), ..Author::default() };
                if let Some(why) = self.inbox.press(text(&payload["actions"][0]["action_id"]), &author).await {
                    self.respond(payload, Response::Refused(why));
                }
            }
            _ => {}
        }
        if let Some(id) = envelope["envelope_id"].as_str() {
            socket.send(json!({"envelope_id": id}).to_string()).await;
        }
    }

    /// A mention comes both as `app_mention` and as `message`. They have one timestamp, which is the message's id.
    async fn event(&self, event: &Value, arrival: Arrival) -> bool {
        let me = self.slack.me.get().filter(|_| matches!(text(&event["type"]), "message" | "app_mention"));
        match me.and_then(|me| wire::message(event, text(&event["channel"]), me)) {
            Some(message) => self.inbox.receive(message, arrival).await,
            None => true,
        }
    }

    fn respond(&self, payload: &Value, response: Response) {
        let (slack, inbox, url) = (self.slack.clone(), self.inbox.clone(), text(&payload["response_url"]).to_owned());
        let audience = if matches!(response, Response::Echo(..)) { "in_channel" } else { "ephemeral" };
        self.inbox.tasks.spawn(async move {
            for text in inbox.text_of(&response).await {
                respond_at(&slack, &url, audience, &text).await;
            }
            if let Some(why) = inbox.undelivered(&response).await {
                respond_at(&slack, &url, "ephemeral", &why).await;
            }
        });
    }
}

async fn respond_at(slack: &Slack, url: &str, audience: &str, text: &str) {
    let body = json!({
        "text": markup::from_markdown(text), "response_type": audience, "replace_original": false,
        "unfurl_links": false, "unfurl_media": false,
    });
    let sent = slack.api.client.post(url).json(&body).timeout(PATIENCE).send().await;
    if let Err(error) = sent.and_then(banto_net::Response::error_for_status) {
        tracing::warn!("a response to a command on Slack was not shown: {}", banto_net::describe(error));
    }
}

fn command(id: &str, payload: &Value) -> Message {
    let (channel, words) = (text(&payload["channel_id"]), markup::to_plain(text(&payload["text"]), "").0);
    Message {
        id: id.into(),
        address: Address::channel(channel),
        author: Author { id: text(&payload["user_id"]).into(), ..Author::default() },
        text: match text(&payload["command"]) {
            ANY_COMMAND if words.is_empty() => "/help".into(),
            ANY_COMMAND => format!("/{}", words.trim_start_matches('/')),
            name => format!("{name} {words}"),
        },
        is_direct: wire::is_direct(channel),
        ..Message::default()
    }
}
