//! Calls to Slack's Web API, within its rate limits.

use std::time::Duration;

use banto_core::json::{items, text};
use banto_core::text::preview;
use banto_net::header::HeaderMap;
use banto_net::{Client, Method, RequestBuilder, StatusCode, retry_after};
use serde_json::Value;
use url::Url;

use super::{Config, TITLE};
use crate::fault::{Fault, FaultKind, PATIENCE};
use crate::pace::{Pace, too_fast};

const POST_GAP: Duration = Duration::from_secs(1);
/// For a 429 that names no delay. Slack counts by the minute.
const USUAL_PAUSE: Duration = Duration::from_secs(60);
const TRIES: u32 = 3;
const PAGE: usize = 200;
const CONNECT: &str = "apps.connections.open";

pub(super) struct Api {
    pub config: Config,
    pub client: Client,
    pub pace: Pace,
}

impl Api {
    pub fn new(config: Config, client: Client) -> Self {
        Self { config, client, pace: Pace::default() }
    }

    pub async fn read(&self, method: &str, arguments: Value) -> Result<Value, Fault> {
        Ok(self.call(Method::GET, method, arguments).await?.0)
    }

    pub async fn write(&self, method: &str, arguments: Value) -> Result<Value, Fault> {
        Ok(self.call(Method::POST, method, arguments).await?.0)
    }

    /// The list `field` of page after page, until there are `enough`.
    pub async fn pages(&self, method: &str, mut query: Value, field: &str, enough: usize) -> Result<Vec<Value>, Fault> {
        let mut all = Vec::new();
        while all.len() < enough {
            query["limit"] = PAGE.min(enough - all.len()).into();
            let page = self.read(method, query.clone()).await?;
            all.extend_from_slice(items(&page[field]));
            match text(&page["response_metadata"]["next_cursor"]) {
                cursor if cursor.is_empty() || query["cursor"] == cursor => break,
                cursor => query["cursor"] = cursor.into(),
            }
        }
        Ok(all)
    }

    /// The address of a new socket, which is good for one connection.
    pub async fn socket_url(&self) -> Result<String, Fault> {
        Ok(text(&self.write(CONNECT, Value::Null).await?["url"]).into())
    }

    /// Keeps to one post a second in a channel, its threads included.
    pub async fn take_turn(&self, channel: &str) -> Result<(), Fault> {
        self.pace.wait(&[channel]).await?;
        self.pace.pause(channel, POST_GAP);
        Ok(())
    }

    /// A file that was shared from another service has that service's address, which must not be given the token.
    pub fn private_file(&self, url: &str) -> Result<RequestBuilder, Fault> {
        let (url, api) = (Url::parse(url).ok(), Url::parse(self.config.api.as_str()).ok());
        let is_slacks = |url: &Url, api: &Url| {
            let below = api.domain().map(|domain| format!(".{domain}"));
            url.origin() == api.origin()
                || (url.scheme() == "https"
                    && url.domain().zip(below).is_some_and(|(own, below)| own.ends_with(&below)))
        };
        match url.zip(api).filter(|(url, api)| is_slacks(url, api)) {
            Some((url, _)) => Ok(self.client.get(url).bearer_auth(self.config.bot_token.expose())),
            None => Err(Fault::new(FaultKind::Refused, "It is kept outside Slack.")),
        }
    }

    /// Arguments go as a form, the one encoding that every method takes.
    pub async fn call(&self, verb: Method, method: &str, arguments: Value) -> Result<(Value, HeaderMap), Fault> {
        let Config { bot_token, app_token, api, .. } = &self.config;
        let token = if method == CONNECT { app_token } else { bot_token };
        let url = format!("{api}{}/{method}", if api.has_path() { "" } else { "/api" });
        let given = arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let form: Vec<_> =
            given.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from))).collect();
        let (lost, mut wait) = (|error| Fault::transport(TITLE, error), Duration::ZERO);
        for _ in 0..TRIES {
            self.pace.wait(&[method]).await?;
            let request = self.client.request(verb.clone(), &url).bearer_auth(token.expose()).timeout(PATIENCE);
            let request = if verb == Method::GET { request.query(&form) } else { request.form(&form) };
            let response = request.send().await.map_err(lost)?;
            let (status, headers) = (response.status(), response.headers().clone());
            let answer: Value = serde_json::from_slice(&response.bytes().await.map_err(lost)?).unwrap_or_default();
            if status == StatusCode::TOO_MANY_REQUESTS
                || matches!(text(&answer["error"]), "ratelimited" | "rate_limited")
            {
                wait = retry_after(&headers).unwrap_or(USUAL_PAUSE);
                tracing::warn!("Slack's rate limit pauses {method} for {wait:?}");
                self.pace.pause(method, wait);
            } else if answer["ok"] == true {
                return Ok((answer, headers));
            } else {
                return Err(fault(method, status, &answer));
            }
        }
        Err(too_fast(wait))
    }
}

pub(super) fn is_about_blocks(fault: &Fault) -> bool {
    fault.kind == FaultKind::Refused && fault.why.contains("_blocks")
}

fn fault(method: &str, status: StatusCode, answer: &Value) -> Fault {
    let error = preview(text(&answer["error"]), 80);
    let said = format!("Slack answered {method} with {}.", if error.is_empty() { status.as_str() } else { &error });
    let (kind, advice) = match error.as_str() {
        "invalid_auth"
        | "not_authed"
        | "token_revoked"
        | "token_expired"
        | "account_inactive"
        | "not_allowed_token_type"
        | "missing_scope"
            if method == CONNECT =>
        {
            let fix =
                "Set SLACK_APP_TOKEN to an app-level token (xapp-…) with connections:write, from Basic Information.";
            (FaultKind::BadToken, fix.into())
        }
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive" => (
            FaultKind::BadToken,
            "Set SLACK_BOT_TOKEN to the Bot User OAuth Token (xoxb-…), from OAuth & Permissions.".into(),
        ),
        "missing_scope" => {
            let needed = preview(text(&answer["needed"]), 120);
            (FaultKind::Refused, format!("Add the scope {needed} under OAuth & Permissions, and reinstall the app."))
        }
        "not_in_channel" => (FaultKind::Refused, "Invite the bot to that channel.".into()),
        "message_not_found" | "thread_not_found" | "channel_not_found" => (FaultKind::Gone, String::new()),
        "service_unavailable" | "team_added_to_org" | "org_login_required" => (FaultKind::Later(None), String::new()),
        "internal_error" | "fatal_error" | "request_timeout" => (FaultKind::Unsure, String::new()),
        "" if !status.is_client_error() => (FaultKind::Unsure, String::new()),
        _ => (FaultKind::Refused, String::new()),
    };
    Fault::new(kind, format!("{said} {advice}").trim_end())
}
