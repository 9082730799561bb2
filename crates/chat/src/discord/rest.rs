//! Requests to Discord's API, within its rate limits.

use std::time::{Duration, Instant};

use banto_core::Secret;
use banto_core::json::text;
use banto_core::text::preview;
use banto_net::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, USER_AGENT};
use banto_net::multipart::{Form, Part};
use banto_net::{Client, Method, RequestBuilder, StatusCode, retry_after};
use serde_json::Value;
use twilight_http_ratelimiting::{self as limiting, Endpoint, RateLimitHeaders, RateLimiter};

use super::{Config, TITLE, is_id};
use crate::fault::{FILE_PATIENCE, Fault, FaultKind, PATIENCE};
use crate::pace::{Pace, too_fast};

pub(super) const BAD_TOKEN: &str = "Discord does not accept the token. In the Developer Portal, open Bot, press Reset Token, \
and set DISCORD_BOT_TOKEN to the new one.";
const AGENT: &str = concat!("DiscordBot (banto, ", env!("CARGO_PKG_VERSION"), ")");
const REQUESTS_A_SECOND: u16 = 50;
const EVERYTHING: &str = "";
/// A 429 that names no delay is a block by Discord's firewall, which more requests make longer.
const BLOCKED_PAUSE: Duration = Duration::from_secs(60);
const TRIES: u32 = 3;

pub(super) struct Rest {
    pub client: Client,
    base: String,
    token: Secret,
    limiter: RateLimiter,
    pace: Pace,
}

#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    None,
    Json(&'a Value),
    File { json: &'a Value, name: &'a str, bytes: &'a [u8] },
}

impl Rest {
    pub fn new(config: &Config, client: Client) -> Self {
        let base = format!("{}{}", config.api, if config.api.has_path() { "" } else { "/api/v10" });
        let limiter = RateLimiter::new(REQUESTS_A_SECOND);
        Self { client, base, token: config.token.clone(), limiter, pace: Pace::default() }
    }

    pub async fn get(&self, path: &str) -> Result<Value, Fault> {
        self.call(Method::GET, path, Body::None).await
    }

    pub async fn call(&self, method: Method, path: &str, body: Body<'_>) -> Result<Value, Fault> {
        let endpoint = endpoint(&method, path);
        let route = format!("{method} {}", endpoint.path);
        // Responses to a command have three seconds, and do not count towards the bot's limits.
        let is_response = path.starts_with("interactions/") || path.starts_with("webhooks/");
        let (scopes, mut wait) = ([route.as_str(), if is_response { &route } else { EVERYTHING }], Duration::ZERO);
        for _ in 0..TRIES {
            let permit = match is_response {
                true => None,
                false => {
                    let permit = tokio::time::timeout(PATIENCE, self.limiter.acquire(endpoint.clone())).await;
                    Some(permit.map_err(|_| too_fast(Duration::from_secs(1)))?)
                }
            };
            self.pace.wait(&scopes).await?;
            let lost = |error| Fault::transport(TITLE, error);
            let response = self.request(method.clone(), path, body).send().await.map_err(lost)?;
            let (status, headers) = (response.status(), response.headers().clone());
            let answer: Value = serde_json::from_slice(&response.bytes().await.map_err(lost)?).unwrap_or_default();
            if status == StatusCode::TOO_MANY_REQUESTS {
                let named =
                    answer["retry_after"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                let is_global =
                    named.is_none() || answer["global"] == true || headers.contains_key("x-ratelimit-global");
                wait = named.or_else(|| retry_after(&headers)).unwrap_or(BLOCKED_PAUSE);
                self.pace.pause(scopes[usize::from(is_global)], wait);
                tracing::warn!(
                    "Discord's rate limit pauses {} for {wait:?}",
                    if is_global { "all requests" } else { &route }
                );
            }
            if let Some(permit) = permit {
                permit.complete(bucket(&headers));
            }
            match status {
                StatusCode::TOO_MANY_REQUESTS => {}
                _ if status.is_success() => return Ok(answer),
                _ => return Err(fault(status, &answer)),
            }
        }
        Err(too_fast(wait))
    }

    fn request(&self, method: Method, path: &str, body: Body<'_>) -> RequestBuilder {
        let needs_length = matches!(method, Method::POST | Method::PUT);
        let request = self.client.request(method, format!("{}/{path}", self.base)).timeout(PATIENCE);
        let request = request.header(AUTHORIZATION, format!("Bot {}", self.token.expose())).header(USER_AGENT, AGENT);
        match body {
            Body::None if needs_length => request.header(CONTENT_LENGTH, 0),
            Body::None => request,
            Body::Json(json) => request.json(json),
            Body::File { json, name, bytes } => {
                let file = Part::bytes(bytes.to_vec()).file_name(name.to_owned());
                let form =
                    Form::new().percent_encode_noop().text("payload_json", json.to_string()).part("files[0]", file);
                request.multipart(form).timeout(FILE_PATIENCE)
            }
        }
    }
}

/// Limits go by the first id in a path. The other ids are left out, or each message would be remembered as a route.
fn endpoint(method: &Method, path: &str) -> Endpoint {
    let parts = path.split('?').next().unwrap_or_default().split('/').enumerate();
    let is_token = |index| index == 2 && (path.starts_with("interactions/") || path.starts_with("webhooks/"));
    let parts = parts.map(
        |(index, part)| if is_token(index) || (index > 1 && (is_id(part) || !part.is_ascii())) { "_" } else { part },
    );
    let method = match *method {
        Method::POST => limiting::Method::Post,
        Method::PUT => limiting::Method::Put,
        Method::PATCH => limiting::Method::Patch,
        Method::DELETE => limiting::Method::Delete,
        _ => limiting::Method::Get,
    };
    Endpoint { method, path: Vec::from_iter(parts).join("/") }
}

fn bucket(headers: &HeaderMap) -> Option<RateLimitHeaders> {
    let header = |name| headers.get(name)?.to_str().ok();
    let reset_after = header(RateLimitHeaders::RESET_AFTER)?.parse().ok().filter(|seconds| *seconds < 86_400.0)?;
    Some(RateLimitHeaders {
        bucket: header(RateLimitHeaders::BUCKET)?.into(),
        limit: header(RateLimitHeaders::LIMIT)?.parse().ok()?,
        remaining: header(RateLimitHeaders::REMAINING)?.parse().ok()?,
        reset_at: Instant::now() + Duration::try_from_secs_f64(reset_after).ok()?,
    })
}

/// A body that is not Discord's own JSON is never repeated.
fn fault(status: StatusCode, answer: &Value) -> Fault {
    let said = format!("Discord answered {status}. {}", preview(text(&answer["message"]), 200));
    let said = format!("{}.", said.trim_end_matches([' ', '.']));
    match status {
        StatusCode::UNAUTHORIZED => Fault::new(FaultKind::BadToken, BAD_TOKEN),
        StatusCode::NOT_FOUND => Fault::new(FaultKind::Gone, said),
        StatusCode::FORBIDDEN => Fault::new(FaultKind::Refused, said + " Check the bot's permissions in that channel."),
        _ if status.is_server_error() => Fault::new(FaultKind::Unsure, said),
        _ => Fault::new(FaultKind::Refused, said),
    }
}
