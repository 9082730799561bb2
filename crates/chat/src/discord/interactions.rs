//! Slash commands, their suggestions, and buttons. They come over the gateway or to the webhook, and are answered alike.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response as HttpResponse};
use axum::{Json, Router, routing};
use banto_core::json::{items, text};
use banto_core::{notice, now_ms};
use banto_net::Method;
use ring::signature::{ED25519, UnparsedPublicKey};
use serde::Deserialize;
use serde_json::{Value, json};
use twilight_model::application::interaction::InteractionType;
use twilight_model::channel::message::MessageFlags;
use twilight_model::http::interaction::InteractionResponseType as Callback;

use super::rest::Body;
use super::{Discord, commands, wire};
use crate::controls::Response;
use crate::fault::Fault;
use crate::inbox::Inbox;
use crate::platform::{Address, Author, Message, Outgoing, Platform};

const MAX_BODY_BYTES: usize = 1 << 20;
/// An older request is a replay.
const MAX_AGE_SECONDS: u64 = 300;
const MAX_CHOICES: usize = 25;
const MAX_CHOICE_LENGTH: usize = 100;

pub(super) fn webhook(discord: Arc<Discord>, inbox: Arc<Inbox>) -> Router {
    let receive = move |headers, body| std::future::ready(receive(&discord, &inbox, &headers, &body));
    Router::new().route("/webhooks/discord", routing::post(receive)).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

fn receive(discord: &Arc<Discord>, inbox: &Arc<Inbox>, headers: &HeaderMap, body: &Bytes) -> HttpResponse {
    let refuse = |status, why| (status, Json(json!({"error": why}))).into_response();
    let Some(key) = &discord.config.public_key else {
        return refuse(StatusCode::UNAUTHORIZED, "DISCORD_PUBLIC_KEY is not set, so no request can be checked.");
    };
    if verify(&key.0, headers, body).is_none() {
        return refuse(StatusCode::UNAUTHORIZED, "The signature is missing, wrong or too old.");
    }
    let interaction: Value = serde_json::from_slice(body).unwrap_or_default();
    match InteractionType::deserialize(&interaction["type"]) {
        Ok(InteractionType::Ping) => Json(json!({"type": Callback::Pong})).into_response(),
        Ok(_) => {
            inbox.tasks.spawn(handle(discord.clone(), inbox.clone(), interaction));
            // This tells Discord that the response comes as a request of its own.
            StatusCode::ACCEPTED.into_response()
        }
        Err(_) => refuse(StatusCode::BAD_REQUEST, "The body is not an interaction."),
    }
}

fn verify(key: &str, headers: &HeaderMap, body: &[u8]) -> Option<()> {
    let header = |name| headers.get(name)?.to_str().ok();
    let (signature, time) = (wire::from_hex(header("x-signature-ed25519")?)?, header("x-signature-timestamp")?);
    UnparsedPublicKey::new(&ED25519, wire::from_hex(key)?)
        .verify(&[time.as_bytes(), body].concat(), &signature)
        .ok()?;
    (time.parse::<i64>().ok()?.abs_diff(now_ms() / 1000) <= MAX_AGE_SECONDS).then_some(())
}

pub(super) async fn handle(discord: Arc<Discord>, inbox: Arc<Inbox>, json: Value) {
    let user = if json["user"].is_object() { &json["user"] } else { &json["member"]["user"] };
    let channel = json["channel_id"].as_str().unwrap_or(text(&json["channel"]["id"]));
    let (author, address) = (wire::author(user, &json["member"], ""), Address::channel(channel));
    let interaction = Interaction { discord: &discord, inbox: &inbox, json: &json, author, address };
    let result = match InteractionType::deserialize(&json["type"]) {
        Ok(InteractionType::ApplicationCommand) => interaction.command().await,
        Ok(InteractionType::ApplicationCommandAutocomplete) => interaction.suggest().await,
        Ok(InteractionType::MessageComponent) => interaction.press().await,
        _ => Ok(()),
    };
    if let Err(fault) = result {
        tracing::warn!("a response to a command on Discord was not shown: {fault}");
    }
}

struct Interaction<'a> {
    discord: &'a Discord,
    inbox: &'a Arc<Inbox>,
    json: &'a Value,
    author: Author,
    address: Address,
}

impl Interaction<'_> {
    async fn command(&self) -> Result<(), Fault> {
        let (data, id) = (&self.json["data"], text(&self.json["id"]));
        // A skill's name goes before its request, in whichever order they were filled in.
        let mut options = Vec::from_iter(items(&data["options"]));
        options.sort_by_key(|option| option["name"] != "name");
        // A subcommand has a name and options of its own, in place of a value.
        let words = options.iter().flat_map(|option| {
            let nested = items(&option["options"]).iter().map(|nested| text(&nested["value"]));
            [option["value"].as_str().unwrap_or(text(&option["name"]))].into_iter().chain(nested)
        });
        let command = Message {
            id: id.into(),
            address: self.address.clone(),
            author: self.author.clone(),
            text: words.fold(format!("/{}", text(&data["name"])), |all, word| all + " " + word),
            is_direct: self.is_direct(),
            ..Message::default()
        };
        let response = self.inbox.command(command).await;
        let (is_private, is_result) =
            (!matches!(response, Response::Echo(..)), matches!(response, Response::Result(_)));
        let flags = if is_private { MessageFlags::EPHEMERAL } else { MessageFlags::empty() };
        let mut shown = self.call_back(Callback::DeferredChannelMessageWithSource, json!({"flags": flags})).await;
        for (index, text) in self.inbox.text_of(&response).await.iter().enumerate() {
            let outgoing = Outgoing { key: &format!("{id}#{index}"), text, ..Outgoing::default() };
            if shown.is_ok() {
                shown = if index == 0 { self.fill_in(&outgoing).await } else { self.whisper(text).await };
            }
            // The command was obeyed, so something is due even if its token has run out. Others must not see the result.
            if shown.is_err() && is_result && (index == 0 || self.is_direct()) {
                let withheld = notice!(
                    "That was done, but the result could not be shown to you alone.",
                    "実行しましたが、結果をあなただけに表示できませんでした。"
                );
                let text = if self.is_direct() { text } else { withheld.text(self.inbox.chat.lang) };
                self.discord.post(&self.address, &Outgoing { text, ..outgoing }).await?;
            }
        }
        if let Some(why) = self.inbox.undelivered(&response).await {
            self.whisper(&why).await?;
        }
        if data["name"] == "skills" {
            commands::register(self.discord, self.inbox).await;
        }
        shown
    }

    async fn suggest(&self) -> Result<(), Fault> {
        let focused = items(&self.json["data"]["options"]).iter().find(|option| option["focused"] == true);
        let typed = focused.map(|option| text(&option["value"]).to_lowercase()).unwrap_or_default();
        let mut skills = self.inbox.skills_for(&self.author, self.is_direct()).await;
        skills.retain(|skill| format!("{} {}", skill.name, skill.description).to_lowercase().contains(&typed));
        let names =
            skills.iter().map(|skill| &skill.name).filter(|name| crate::split::units(name) <= MAX_CHOICE_LENGTH);
        let choices = Value::from_iter(names.take(MAX_CHOICES).map(|name| json!({"name": name, "value": name})));
        self.call_back(Callback::ApplicationCommandAutocompleteResult, json!({"choices": choices})).await
    }

    async fn press(&self) -> Result<(), Fault> {
        match self.inbox.press(text(&self.json["data"]["custom_id"]), &self.author).await {
            Some(why) => self.call_back(Callback::ChannelMessageWithSource, private(&why)).await,
            None => self.call_back(Callback::DeferredUpdateMessage, Value::Null).await,
        }
    }

    fn is_direct(&self) -> bool {
        self.json["guild_id"].is_null()
    }

    async fn call_back(&self, kind: Callback, data: Value) -> Result<(), Fault> {
        let path = format!("interactions/{}/{}/callback", text(&self.json["id"]), text(&self.json["token"]));
        let body = if data.is_null() { json!({"type": kind}) } else { json!({"type": kind, "data": data}) };
        self.discord.rest.call(Method::POST, &path, Body::Json(&body)).await.map(drop)
    }

    async fn fill_in(&self, message: &Outgoing<'_>) -> Result<(), Fault> {
        let path = format!("{}/messages/@original", self.webhook());
        self.discord.rest.call(Method::PATCH, &path, Body::Json(&wire::body(message))).await.map(drop)
    }

    async fn whisper(&self, text: &str) -> Result<(), Fault> {
        self.discord.rest.call(Method::POST, &self.webhook(), Body::Json(&private(text))).await.map(drop)
    }

    fn webhook(&self) -> String {
        format!("webhooks/{}/{}", text(&self.json["application_id"]), text(&self.json["token"]))
    }
}

fn private(text: &str) -> Value {
    let mut body = wire::body(&Outgoing { text, ..Outgoing::default() });
    body["flags"] = json!(MessageFlags::EPHEMERAL | MessageFlags::SUPPRESS_EMBEDS);
    body
}
