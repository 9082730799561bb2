//! Requests to a forge: ETags, paging, retries and rate limits, which all three do much alike.

use std::time::Duration;

use banto_core::text::preview;
use banto_core::{Secret, now_ms};
use banto_net::header::{AUTHORIZATION, ETAG, HeaderMap, IF_NONE_MATCH, LINK, LOCATION};
use banto_net::{Backoff, Client, Method, Response, StatusCode, describe, retry_after};
use banto_store::{KeptAnswer, Store};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use super::{ForgeError, Result, items};
use crate::config::{ForgeConfig, Product};

const RETRIES: u32 = 3;
const RETRY_WAIT: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(8) };
const TIMEOUT: Duration = Duration::from_secs(60);
/// A longer rate limit gives the worker up.
const WAITED_OUT: Duration = Duration::from_secs(10);
/// What GitHub asks for when it names no wait.
const UNNAMED_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_hours(2);
const MAX_REDIRECTS: u32 = 3;
const MAX_PAGES: usize = 200;
const LOG_BYTES: usize = 64 * 1024;

pub(super) struct Api {
    pub base: String,
    name: String,
    product: Product,
    token: Secret,
    token_setting: String,
    client: Client,
    store: Store,
    /// When the next write may go out. Only github.com wants them a second apart.
    next_write: Option<Mutex<Instant>>,
}

struct Page {
    body: Value,
    next: Option<String>,
}

impl Api {
    pub fn new(config: &ForgeConfig, client: &Client, store: &Store) -> Self {
        Self {
            base: config.api_url.clone(),
            name: config.name.clone(),
            product: config.product,
            token: config.token.clone(),
            token_setting: config.token_setting.clone(),
            client: client.clone(),
            store: store.clone(),
            next_write: (config.api_url == "https://api.github.com").then(|| Mutex::new(Instant::now())),
        }
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.page(&self.url(path)).await?.body)
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        self.list_in(path, None).await
    }

    /// Every page. Some lists come in an object, under `field`.
    pub async fn list_in(&self, path: &str, field: Option<&str>) -> Result<Vec<Value>> {
        let (parameter, size) = if self.product == Product::Gitea { ("limit", 50) } else { ("per_page", 100) };
        let first = format!("{}{}{parameter}={size}", self.url(path), if path.contains('?') { '&' } else { '?' });
        let (mut url, mut all) = (first.clone(), Vec::new());
        for number in 2..=MAX_PAGES + 1 {
            let Page { body, next } = self.page(&url).await?;
            if field.is_none() && body.is_object() {
                return Err(self.is_not_the_api());
            }
            let page = items(field.map_or(&body, |field| &body[field]));
            // Some of Gitea's lists give everything, whichever page is asked for.
            if !page.is_empty() && page.first() == all.first() {
                return Ok(all);
            }
            all.extend_from_slice(page);
            url = match next {
                Some(next) if self.is_own(&next) => next,
                // Behind a proxy, a forge may not know its own address.
                Some(_) => format!("{first}&page={number}"),
                // A full last page keeps its ETag when another comes after it, and some of Gitea's have no links.
                None if page.len() == size => format!("{first}&page={number}"),
                None => return Ok(all),
            };
        }
        Err(ForgeError::Refused { status: 0, why: format!("{}: {path} has over {MAX_PAGES} pages", self.name) })
    }

    pub async fn write(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        if let Some(next_write) = &self.next_write {
            let mut next_write = next_write.lock().await;
            sleep_until(*next_write).await;
            *next_write = Instant::now() + Duration::from_secs(1);
        }
        let response = self.send(method, &self.url(path), Some(&body).filter(|body| !body.is_null()), None).await?;
        let text = self.text_of(response).await?;
        if text.trim().is_empty() { Ok(Value::Null) } else { self.parse(&text) }
    }

    /// The end of a plain text, which may be kept on another host.
    pub async fn log(&self, path: &str) -> Result<String> {
        let (mut response, mut tail) = (self.send(Method::GET, &self.url(path), None, None).await?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            tail.extend(chunk);
            tail.drain(..tail.len().saturating_sub(LOG_BYTES));
        }
        Ok(String::from_utf8_lossy(&tail).into())
    }

    fn url(&self, path: &str) -> String {
        if path.starts_with('/') { format!("{}{path}", self.base) } else { path.into() }
    }

    fn is_own(&self, url: &str) -> bool {
        let origin = |url| Url::parse(url).ok().map(|url| url.origin());
        origin(url) == origin(&self.base)
    }

    /// Answers are kept in the database, so that a process started by cron has the ETags too.
    async fn page(&self, url: &str) -> Result<Page> {
        let key = format!("{} {url}", self.name);
        let kept = self.store.kept_answer(&key).await.unwrap_or_default();
        let response = self.send(Method::GET, url, None, kept.as_ref().map(|kept| kept.etag.as_str())).await?;
        if let (StatusCode::NOT_MODIFIED, Some(kept)) = (response.status(), kept) {
            return Ok(Page { body: self.parse(&kept.body)?, next: kept.next });
        }
        let (etag, next) = (header(response.headers(), ETAG.as_str()).map(String::from), next_link(response.headers()));
        let body = self.text_of(response).await?;
        let page = Page { body: self.parse(&body)?, next: next.clone() };
        if let Some(etag) = etag {
            // Without it, the next request only costs more.
            let _ = self.store.keep_answer(&key, &KeptAnswer { etag, next, body }).await;
        }
        Ok(page)
    }

    /// A POST that may have arrived is not repeated here: its caller first looks for what it made.
    async fn send(&self, method: Method, url: &str, body: Option<&Value>, etag: Option<&str>) -> Result<Response> {
        let mut tries = 0;
        loop {
            self.wait_for_limit().await?;
            let (error, is_safe_to_repeat) = match self.follow(&method, url, body, etag).await {
                Ok(response) if response.status().is_success() || response.status() == StatusCode::NOT_MODIFIED => {
                    return Ok(response);
                }
                Ok(response) => match self.judge(&method, url, response).await {
                    limit @ ForgeError::Later { wait: Some(_), .. } => (limit, true),
                    later @ ForgeError::Later { .. } => (later, method != Method::POST),
                    refusal => return Err(refusal),
                },
                Err(error) => {
                    let is_safe_to_repeat = method != Method::POST || error.is_connect();
                    (self.unreachable(error), is_safe_to_repeat)
                }
            };
            if !is_safe_to_repeat || tries == RETRIES {
                return Err(error);
            }
            sleep(RETRY_WAIT.delay(tries)).await;
            tries += 1;
        }
    }

    /// The token goes only to the forge's own address, and so does a write.
    async fn follow(
        &self,
        method: &Method,
        url: &str,
        body: Option<&Value>,
        etag: Option<&str>,
    ) -> std::result::Result<Response, banto_net::Error> {
        let (mut url, mut redirects) = (url.to_owned(), 0);
        loop {
            let mut request = self.client.request(method.clone(), &url).timeout(TIMEOUT);
            if self.is_own(&url) {
                let token = self.token.expose();
                request = match self.product {
                    Product::GitHub => request
                        .bearer_auth(token)
                        .header("accept", "application/vnd.github+json")
                        .header("x-github-api-version", "2022-11-28"),
                    Product::GitLab => request.header("private-token", token),
                    Product::Gitea => request.header(AUTHORIZATION, format!("token {token}")),
                };
            }
            request = etag.iter().fold(request, |request, etag| request.header(IF_NONE_MATCH, *etag));
            let response = body.iter().fold(request, |request, body| request.json(body)).send().await?;
            let location = header(response.headers(), LOCATION.as_str()).filter(|_| response.status().is_redirection());
            match location.and_then(|location| response.url().join(location).ok()).map(String::from) {
                Some(to) if redirects < MAX_REDIRECTS && (method == Method::GET || self.is_own(&to)) => {
                    (url, redirects) = (to, redirects + 1);
                }
                _ => return Ok(response),
            }
        }
    }

    async fn judge(&self, method: &Method, url: &str, response: Response) -> ForgeError {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body: Value = response.json().await.unwrap_or_default();
        let said = ["message", "error", "errors"].iter().map(|field| &body[field]).filter(|said| !said.is_null());
        let said =
            Vec::from_iter(said.map(|said| said.as_str().map_or_else(|| said.to_string(), String::from))).join(" ");
        let path = url.strip_prefix(&self.base).unwrap_or(url).split('?').next().unwrap_or_default();
        let why = format!("{} answered {status} to {method} {path}: {}", self.name, preview(&said, 300));
        let (why, setting) = (why.trim_end_matches([':', ' ', '.']).to_owned(), &self.token_setting);
        match (status, rate_limit(status, &headers, &said)) {
            (_, Some(wait)) => {
                let until = now_ms() + wait.as_millis() as i64;
                let _ = self.store.set_state(&self.limit_key(), &until.to_string()).await;
                ForgeError::Later { why, wait: Some(wait) }
            }
            (408 | 500.., _) => ForgeError::Later { why, wait: None },
            (401, _) => ForgeError::Refused { status, why: format!("{why}. Check {setting}") },
            (404, _) => ForgeError::Refused {
                status,
                why: format!("{why}. Check the name, the API's address, and what {setting} gives access to"),
            },
            (403, _) => ForgeError::Refused { status, why: format!("{why}. Check what {setting} gives access to") },
            (405, _) => ForgeError::Refused {
                status,
                why: format!("{why}. If the repository has moved, give banto its new name"),
            },
            _ => ForgeError::Refused { status, why },
        }
    }

    /// A limit holds for every task and process with this token.
    async fn wait_for_limit(&self) -> Result<()> {
        let until = self.store.state(&self.limit_key()).await.unwrap_or_default();
        let left = until.and_then(|until| u64::try_from(until.parse::<i64>().ok()? - now_ms()).ok());
        match left.map(Duration::from_millis).filter(|left| *left <= LONGEST_WAIT) {
            Some(left) if left > WAITED_OUT => {
                let why = format!("{}'s rate limit is reached, for {} s more", self.name, left.as_secs());
                return Err(ForgeError::Later { why, wait: Some(left) });
            }
            Some(left) => sleep(left).await,
            None => {}
        }
        Ok(())
    }

    fn limit_key(&self) -> String {
        format!("forge.limited.{}", self.name)
    }

    async fn text_of(&self, response: Response) -> Result<String> {
        response.text().await.map_err(|error| self.unreachable(error))
    }

    fn parse(&self, text: &str) -> Result<Value> {
        serde_json::from_str(text).map_err(|_| self.is_not_the_api())
    }

    /// It may be a proxy's page, and pass.
    fn is_not_the_api(&self) -> ForgeError {
        let why = format!(
            "{} gave an answer that banto cannot read. Check that {} is its API's address",
            self.name, self.base
        );
        ForgeError::Later { why, wait: None }
    }

    fn unreachable(&self, error: banto_net::Error) -> ForgeError {
        let why = format!("{} cannot be reached at {}: {}", self.name, self.base, describe(error));
        ForgeError::Later { why, wait: None }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn next_link(headers: &HeaderMap) -> Option<String> {
    let link = header(headers, LINK.as_str())?.split('<').find(|link| link.contains(r#"rel="next""#))?;
    Some(link.split_once('>')?.0.into())
}

/// How long to wait, if the answer is a rate limit. GitHub's may come as 403.
fn rate_limit(status: u16, headers: &HeaderMap, said: &str) -> Option<Duration> {
    let number = |name: &str| {
        let text = header(headers, &format!("x-{name}")).or(header(headers, name))?;
        text.parse::<i64>().ok()
    };
    let reset = number("ratelimit-reset").filter(|_| number("ratelimit-remaining") == Some(0));
    let reset = reset.map(|second| Duration::from_millis((second.saturating_mul(1000) - now_ms()).max(1000) as u64));
    let unnamed = (status == 429 || said.to_lowercase().contains("rate limit")).then_some(UNNAMED_WAIT);
    retry_after(headers)
        .or(reset)
        .or(unnamed)
        .filter(|_| [403, 429].contains(&status))
        .map(|wait| wait.min(LONGEST_WAIT))
}
