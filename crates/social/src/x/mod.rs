//! X's API, version 2.

mod oauth1;
mod oauth2;

use std::time::Duration;

use async_trait::async_trait;
use banto_core::Secret;
use banto_core::json::{items, without_blanks};
use banto_net::Method;
use banto_net::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub(crate) use oauth1::Keys;
pub(crate) use oauth2::{Grant, Rotation};

use crate::api::{Api, MEDIA_POLL_GAP, MEDIA_POLLS, UPLOAD_PATIENCE, count, optional, text};
use crate::length;
use crate::provider::{
    Abilities, Batch, Cursor, Draft, Fault, Length, Media, Notification, Post, Posted, Provider, Repeats, Result,
    Thread, Trouble, is_far_enough,
};

pub(crate) const ABILITIES: Abilities = Abilities {
    title: "X",
    has_visibility: false,
    has_quotes: true,
    has_reposts: true,
    has_media: true,
    repeats: Repeats::Refused,
    length_rule: "up to 280 characters, or 140 in Japanese",
};
const MOST_WEIGHT: usize = 280;
/// The timeline of mentions goes back no further.
const MOST_MENTIONS: usize = 800;
const MENTION_PAGES: usize = 50;
const MOST_ANCESTORS: usize = 10;
/// In base64 it is within X's 5 MB.
const CHUNK_BYTES: usize = 3 << 20;
const LONGEST_POLL_GAP: Duration = Duration::from_secs(5);
const FIELDS: [(&str, &str); 4] = [
    (
        "tweet.fields",
        "author_id,attachments,conversation_id,created_at,in_reply_to_user_id,note_tweet,public_metrics,referenced_tweets",
    ),
    ("expansions", "author_id,attachments.media_keys"),
    ("user.fields", "name,username"),
    ("media.fields", "url,preview_image_url"),
];

#[derive(Clone, Debug)]
pub(crate) enum Login<R> {
    Bearer(Secret),
    Signed(Keys),
    Rotating(R),
}

pub(crate) struct X {
    api: Api,
    login: Login<Rotation>,
    /// The account's id and handle.
    me: OnceCell<(String, String)>,
}

impl X {
    pub fn new(api: Api, login: Login<Rotation>) -> Self {
        Self { api, login, me: OnceCell::new() }
    }

    async fn call(&self, method: Method, path: &str, query: &[(&str, &str)], body: Option<&Value>) -> Result<Value> {
        let request = || {
            let request =
                body.iter().fold(self.api.request(method.clone(), path, query), |request, body| request.json(body));
            if path.starts_with("/2/media/") { request.timeout(UPLOAD_PATIENCE) } else { request }
        };
        let answer = match &self.login {
            Login::Bearer(token) => self.api.send(request().bearer_auth(token.expose())).await?,
            Login::Signed(keys) => {
                let header = keys.authorize(method.as_str(), &self.api.url(path, &[]), query);
                self.api.send(request().header(AUTHORIZATION, header)).await?
            }
            Login::Rotating(rotation) => {
                let token = rotation.token().await?;
                match self.api.send(request().bearer_auth(&token)).await {
                    Err(fault) if fault.trouble == Trouble::SignedOut => {
                        self.api.send(request().bearer_auth(rotation.replace(&token).await?)).await?
                    }
                    answer => answer?,
                }
            }
        };
        // A post that is gone gets HTTP 200.
        match answer["errors"][0]["detail"].as_str().filter(|_| answer["data"].is_null() && answer["meta"].is_null()) {
            Some(why) => Err(Fault::refused(format!("X says: {why}"))),
            None => Ok(answer),
        }
    }

    async fn write(&self, path: &str, body: Value) -> Result<Value> {
        self.call(Method::POST, path, &[], Some(&body)).await
    }

    async fn read_posts(&self, path: &str, query: &[(&str, &str)]) -> Result<Value> {
        let page = self.call(Method::GET, path, &[query, &FIELDS].concat(), None).await?;
        if page["data"].is_null() && page["meta"].is_null() { Err(self.api.unreadable()) } else { Ok(page) }
    }

    async fn me(&self) -> Result<&(String, String)> {
        let ask = async || {
            let me = self.call(Method::GET, "/2/users/me", &[], None).await?;
            Ok((self.api.id(&me["data"]["id"])?, text(&me["data"]["username"])))
        };
        self.me.get_or_try_init(ask).await
    }

    async fn until_processed(&self, id: &str, mut answer: Value) -> Result<()> {
        for _ in 0..MEDIA_POLLS {
            let processing = &answer["data"]["processing_info"];
            match processing["state"].as_str() {
                None | Some("succeeded") => return Ok(()),
                Some("failed") => {
                    return Err(Fault::refused(format!(
                        "X cannot use the file: {}",
                        text(&processing["error"]["message"])
                    )));
                }
                Some(_) => {}
            }
            let asked = Duration::from_secs(count(&processing["check_after_secs"]));
            tokio::time::sleep(asked.clamp(MEDIA_POLL_GAP, LONGEST_POLL_GAP)).await;
            answer =
                self.call(Method::GET, "/2/media/upload", &[("command", "STATUS"), ("media_id", id)], None).await?;
        }
        Err(self.api.still_processing())
    }
}

#[async_trait]
impl Provider for X {
    fn abilities(&self) -> &'static Abilities {
        &ABILITIES
    }

    async fn check(&self) -> Result<Option<String>> {
        Ok(Some(self.me().await?.1.clone()))
    }

    async fn identity(&self) -> Result<Option<String>> {
        Ok(Some(self.me().await?.0.clone()))
    }

    async fn length(&self, text: &str) -> Length {
        Length { used: length::on_x(text), most: MOST_WEIGHT }
    }

    async fn post(&self, Draft { text, reply_to, quote, media, .. }: &Draft, _: &str) -> Result<Posted> {
        let reply = reply_to.as_ref().map(|parent| json!({"in_reply_to_tweet_id": parent}));
        let media = (!media.is_empty()).then(|| json!({"media_ids": media}));
        let body = without_blanks(json!({"text": text, "reply": reply, "quote_tweet_id": quote, "media": media}));
        let id = self.api.id(&self.write("/2/tweets", body).await?["data"]["id"])?;
        Ok(Posted { url: link(&id), id })
    }

    async fn own_posts(&self) -> Result<Vec<Post>> {
        let path = format!("/2/users/{}/tweets", self.me().await?.0);
        Ok(posts_in(&self.read_posts(&path, &[("max_results", "20")]).await?))
    }

    async fn get(&self, id: &str) -> Result<Post> {
        let page = self.read_posts(&format!("/2/tweets/{id}"), &[]).await?;
        Ok(post_from(&page["data"], &page))
    }

    /// Search covers only the last seven days, so what came before a post is read one at a time.
    async fn thread(&self, id: &str) -> Result<Thread> {
        let page = self.read_posts(&format!("/2/tweets/{id}"), &[]).await?;
        let query = format!("conversation_id:{}", optional(&page["data"]["conversation_id"]).as_deref().unwrap_or(id));
        let mut posts =
            match self.read_posts("/2/tweets/search/recent", &[("query", &query), ("max_results", "100")]).await {
                // Not every plan has search.
                Err(fault) if fault.is_final() => Vec::new(),
                found => posts_in(&found?),
            };
        posts.retain(|post| post.id != id);
        posts.push(post_from(&page["data"], &page));
        let mut parent = posts.last().and_then(|post| post.in_reply_to_id.clone());
        for _ in 0..MOST_ANCESTORS {
            let Some(id) = parent else { break };
            if posts.iter().all(|post| post.id != id) {
                posts.extend(self.get(&id).await.ok());
            }
            parent = posts.iter().find(|post| post.id == id).and_then(|post| post.in_reply_to_id.clone());
        }
        posts.sort_by_cached_key(|post| (post.id.len(), post.id.clone()));
        Ok(Thread::around(id, posts))
    }

    async fn like(&self, id: &str) -> Result<()> {
        self.write(&format!("/2/users/{}/likes", self.me().await?.0), json!({"tweet_id": id})).await.map(drop)
    }

    async fn repost(&self, id: &str) -> Result<()> {
        self.write(&format!("/2/users/{}/retweets", self.me().await?.0), json!({"tweet_id": id})).await.map(drop)
    }

    async fn upload(&self, Media { bytes, kind, alt_text }: &Media) -> Result<String> {
        let category = match kind.as_str() {
            "image/gif" => "tweet_gif",
            kind if kind.starts_with("video/") => "tweet_video",
            _ => "tweet_image",
        };
        let start = json!({"total_bytes": bytes.len(), "media_type": kind, "media_category": category});
        let id = self.api.id(&self.write("/2/media/upload/initialize", start).await?["data"]["id"])?;
        for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
            let segment = json!({"segment_index": index, "media": BASE64_STANDARD.encode(chunk)});
            self.write(&format!("/2/media/upload/{id}/append"), segment).await?;
        }
        let finalized = self.call(Method::POST, &format!("/2/media/upload/{id}/finalize"), &[], None).await?;
        self.until_processed(&id, finalized).await?;
        if let Some(alt_text) = alt_text {
            self.write("/2/media/metadata", json!({"id": id, "metadata": {"alt_text": {"text": alt_text}}})).await?;
        }
        Ok(id)
    }

    /// It pages only from the newest back, so all of them are read before any is handled.
    async fn notifications(&self, after: Cursor<'_>) -> Result<Batch> {
        let ((me, _), mut notifications, mut next) = (self.me().await?, Vec::new(), None::<String>);
        for _ in 0..MENTION_PAGES {
            let mut query = vec![("max_results", "100")];
            query.extend(if let Cursor::After(id) = after { Some(("since_id", id)) } else { None });
            query.extend(next.as_deref().map(|token| ("pagination_token", token)));
            let page = self.read_posts(&format!("/2/users/{me}/mentions"), &query).await?;
            for tweet in items(&page["data"]) {
                let kind = match referenced(tweet, "quoted") {
                    _ if text(&tweet["in_reply_to_user_id"]) == *me => "reply",
                    Some(_) => "quote",
                    None => "mention",
                };
                let post = Some(post_from(tweet, &page)).filter(|post| post.author_id != *me);
                let (id, created_at) = (self.api.id(&tweet["id"])?, text(&tweet["created_at"]));
                notifications.push(Notification { id, kind, created_at, post, is_cut: false });
            }
            next = optional(&page["meta"]["next_token"])
                .filter(|_| after != Cursor::Unset || !is_far_enough(&notifications));
            if next.is_none() {
                break;
            }
        }
        notifications.reverse();
        Ok(Batch { has_gap: next.is_some() || notifications.len() >= MOST_MENTIONS, notifications, has_more: false })
    }
}

fn link(id: &str) -> String {
    format!("https://x.com/i/status/{id}")
}

fn referenced(tweet: &Value, how: &str) -> Option<String> {
    optional(&items(&tweet["referenced_tweets"]).iter().find(|other| other["type"] == how)?["id"])
}

fn posts_in(page: &Value) -> Vec<Post> {
    items(&page["data"]).iter().map(|tweet| post_from(tweet, page)).collect()
}

/// Its author and media come apart from it, in the page.
fn post_from(tweet: &Value, page: &Value) -> Post {
    let author = items(&page["includes"]["users"]).iter().find(|user| user["id"] == tweet["author_id"]);
    let (author, metrics) = (author.unwrap_or(&Value::Null), &tweet["public_metrics"]);
    let is_attached = |media: &&Value| items(&tweet["attachments"]["media_keys"]).contains(&media["media_key"]);
    let media = items(&page["includes"]["media"]).iter().filter(is_attached);
    let escaped = optional(&tweet["note_tweet"]["text"]).unwrap_or_else(|| text(&tweet["text"]));
    Post {
        id: text(&tweet["id"]),
        text: escaped.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        author_id: text(&tweet["author_id"]),
        author_name: text(&author["name"]),
        author_handle: text(&author["username"]),
        created_at: text(&tweet["created_at"]),
        url: link(&text(&tweet["id"])),
        repost_count: count(&metrics["retweet_count"]),
        like_count: count(&metrics["like_count"]),
        reply_count: count(&metrics["reply_count"]),
        in_reply_to_id: referenced(tweet, "replied_to"),
        media_urls: media
            .filter_map(|media| optional(&media["url"]).or(optional(&media["preview_image_url"])))
            .collect(),
        ..Post::default()
    }
}
