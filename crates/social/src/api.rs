//! Sends a request to a JSON API, and sorts what went wrong by what may be done about it.

use std::time::Duration;

use banto_core::text::preview;
use banto_net::header::{ACCEPT, HeaderMap};
use banto_net::{BaseUrl, Client, Method, RequestBuilder, Response};
use jiff::Timestamp;
use serde_json::Value;

use crate::provider::{Fault, Result, Trouble};

const MAX_ANSWER_BYTES: usize = 8 << 20;
/// For a rate limit that does not say when it ends.
const USUAL_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_hours(24);
pub(crate) const UPLOAD_PATIENCE: Duration = Duration::from_mins(3);
pub(crate) const MEDIA_POLLS: u32 = 30;
pub(crate) const MEDIA_POLL_GAP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Api {
    pub title: &'static str,
    /// The settings to check if it does not take the credentials.
    pub credentials: &'static str,
    pub base: BaseUrl,
    pub client: Client,
    pub patience: Duration,
}

pub(crate) struct Answer {
    pub status: u16,
    headers: HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
}

impl Api {
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> String {
        let pairs = Vec::from_iter(query.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))));
        format!("{}{path}{}{}", self.base, if pairs.is_empty() { "" } else { "?" }, pairs.join("&"))
    }

    pub fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> RequestBuilder {
        self.client.request(method, self.url(path, query)).header(ACCEPT, "application/json").timeout(self.patience)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Value> {
        let answer = self.exchange(request).await?;
        if (200..300).contains(&answer.status) { Ok(answer.body) } else { Err(self.fault(&answer)) }
    }

    /// Any status is an answer.
    pub async fn exchange(&self, request: RequestBuilder) -> Result<Answer> {
        let broken = |error: banto_net::Error| {
            let trouble = if error.is_connect() || error.is_builder() { Trouble::Later(None) } else { Trouble::Unsure };
            Fault {
                trouble,
                why: format!("{} did not answer at {}: {}.", self.title, self.base, banto_net::describe(error)),
            }
        };
        let mut response: Response = request.send().await.map_err(broken)?;
        let (body, is_cut) = banto_net::read_up_to(&mut response, MAX_ANSWER_BYTES).await.map_err(broken)?;
        if is_cut {
            return Err(self.unreadable());
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Answer { status, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    pub fn fault(&self, Answer { status, headers, body }: &Answer) -> Fault {
        let said = [
            "/error/message",
            "/error_description",
            "/message",
            "/error",
            "/detail",
            "/errors/0/message",
            "/errors/0/detail",
        ];
        let said = said.into_iter().find_map(|pointer| body.pointer(pointer)?.as_str());
        let said = said.map(|said| format!(": {}", preview(said.trim_end_matches('.'), 300))).unwrap_or_default();
        let (trouble, fix) = match status {
            429 => {
                let wait = reset_in(headers, body).unwrap_or(USUAL_WAIT).clamp(Duration::from_secs(1), LONGEST_WAIT);
                (Trouble::Later(Some(wait)), format!(" Its rate limit ends in {} s.", wait.as_secs()))
            }
            401 => (Trouble::SignedOut, format!(" Check {}.", self.credentials)),
            402 => (Trouble::Later(None), " Check the account's plan or credit.".into()),
            300..=399 => (Trouble::Later(None), format!(" Check that {} is its address.", self.base)),
            408 | 500.. => (Trouble::Unsure, String::new()),
            _ => (Trouble::Refused(Some(*status)), String::new()),
        };
        Fault { trouble, why: format!("{} answered HTTP {status}{said}.{fix}", self.title) }
    }

    pub fn unreadable(&self) -> Fault {
        let why =
            format!("{}'s answer is not what its API gives. Check that {} is its address.", self.title, self.base);
        Fault { trouble: Trouble::Unsure, why }
    }

    /// Something that is not a list must not pass for an empty one.
    pub fn list<'a>(&self, value: &'a Value) -> Result<&'a [Value]> {
        value.as_array().map(Vec::as_slice).ok_or_else(|| self.unreadable())
    }

    pub fn id(&self, value: &Value) -> Result<String> {
        Some(text(value)).filter(|id| !id.is_empty()).ok_or_else(|| self.unreadable())
    }

    pub fn still_processing(&self) -> Fault {
        Fault::later(format!("{} is still processing the file. Try again later, or use a smaller one.", self.title))
    }
}

/// Mastodon gives a date, X a Unix second, and ELYTH a number of seconds.
fn reset_in(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let on_x = header("x-rate-limit-reset").and_then(|second| Timestamp::from_second(second.parse().ok()?).ok());
    let reset = on_x.or_else(|| header("x-ratelimit-reset")?.parse().ok());
    let in_body = || Duration::try_from_secs_f64(body["error"]["retry_after_seconds"].as_f64()?).ok();
    let until_reset = reset.map(|time| time.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    banto_net::retry_after(headers).or(until_reset).or_else(in_body)
}

/// Empty unless it is a string or a number.
pub(crate) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

pub(crate) fn optional(value: &Value) -> Option<String> {
    Some(text(value)).filter(|text| !text.is_empty())
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// As RFC 3986 has it, which OAuth insists on.
pub(crate) fn encode(text: &str) -> String {
    let byte = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(byte).collect()
}
