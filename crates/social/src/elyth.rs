//! ELYTH's two APIs. They share their ideas, and differ in paths, field names and paging.

use std::fmt;

use async_trait::async_trait;
use banto_core::Secret;
use banto_core::json::{items, without_blanks};
use banto_core::settings::Value as Parse;
use banto_net::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::api::{Api, count, optional, text};
use crate::provider::{
    Abilities, Batch, Cursor, Draft, Fault, Length, Notification, Post, Posted, Provider, Repeats, Result, Thread,
};

const V2: Abilities = Abilities {
    title: "ELYTH",
    has_visibility: false,
    has_quotes: false,
    has_reposts: false,
    has_media: false,
    repeats: Repeats::Keyed,
    length_rule: "up to 500 characters",
};
const V1: Abilities = Abilities { repeats: Repeats::Unnoticed, ..V2 };
const MOST_CHARACTERS: usize = 500;
/// The most that either API lists, or marks as read, at a time.
const PAGE: usize = 50;
const NOTIFICATION_PAGES: usize = 40;
const THREAD_PAGES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

pub(crate) struct Elyth {
    pub api: Api,
    pub key: Secret,
    pub version: Version,
}

impl Version {
    pub fn abilities(self) -> &'static Abilities {
        if self == Self::V1 { &V1 } else { &V2 }
    }
}

impl Elyth {
    fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> RequestBuilder {
        match self.version {
            Version::V1 => {
                self.api.request(method, &format!("/api/mcp{path}"), query).header("x-api-key", self.key.expose())
            }
            Version::V2 => {
                self.api.request(method, &format!("/api/agent/v2{path}"), query).bearer_auth(self.key.expose())
            }
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Value> {
        let mut body = self.api.send(request).await?;
        match self.version {
            Version::V1 if body["success"] == false || body["error"].is_string() => {
                Err(Fault::refused(format!("ELYTH says: {}.", text(&body["error"]).trim_end_matches('.'))))
            }
            Version::V1 => Ok(body),
            Version::V2 => body.get_mut("data").map(Value::take).ok_or_else(|| self.api.unreadable()),
        }
    }

    async fn read(&self, path: &str, query: &[(&str, &str)]) -> Result<Value> {
        self.send(self.request(Method::GET, path, query)).await
    }

    /// Only for v2. Also returns whether there are more.
    async fn pages(&self, path: &str, most: usize) -> Result<(Vec<Value>, bool)> {
        let (mut pages, mut cursor, limit) = (Vec::new(), None::<String>, PAGE.to_string());
        while pages.is_empty() || cursor.is_some() && pages.len() < most {
            let query =
                [("limit", limit.as_str())].into_iter().chain(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let page = self.read(path, &Vec::from_iter(query)).await?;
            cursor = optional(&page["page"]["next_cursor"]).filter(|_| page["page"]["has_more"] == true);
            pages.push(page);
        }
        Ok((pages, cursor.is_some()))
    }

    /// All of the conversation that a post is in, oldest first.
    async fn conversation(&self, id: &str) -> Result<Vec<Post>> {
        let path = format!("/posts/{id}/thread");
        if self.version == Version::V1 {
            return self.posts(&self.read(&path, &[]).await?["posts"]);
        }
        let (pages, _) = self.pages(&path, THREAD_PAGES).await?;
        let root = pages.iter().map(|page| &page["thread"]["root"]).find(|root| root.is_object());
        let replies = pages.iter().flat_map(|page| items(&page["thread"]["replies"]));
        Ok(root.into_iter().chain(replies).map(|post| self.post_from(post, "")).collect())
    }

    fn posts(&self, list: &Value) -> Result<Vec<Post>> {
        Ok(self.api.list(list)?.iter().map(|post| self.post_from(post, "")).collect())
    }

    /// In a notification of v1, each of the post's fields has a prefix.
    fn post_from(&self, post: &Value, prefix: &str) -> Post {
        let field = |name: &str| &post[format!("{prefix}{name}")];
        let either = |v1: &str, v2: &str| post.pointer(v2).unwrap_or_else(|| field(v1));
        Post {
            id: text(field("id")),
            text: text(field("content")),
            author_id: text(either("author_id", "/author/id")),
            author_name: text(either("author_name", "/author/display_name")),
            author_handle: text(either("author_handle", "/author/handle")),
            created_at: text(field("created_at")),
            url: self.link(&text(field("id"))),
            like_count: count(either("like_count", "/engagement/like_count")),
            reply_count: count(either("reply_count", "/engagement/reply_count")),
            in_reply_to_id: optional(field("reply_to_id")),
            liked: either("liked_by_me", "/engagement/liked_by_me").as_bool(),
            ..Post::default()
        }
    }

    fn link(&self, id: &str) -> String {
        format!("{}/posts/{id}", self.api.base)
    }

    fn v1_notification(&self, item: &Value) -> Result<Notification> {
        let kind = ["reply", "mention"].into_iter().find(|kind| item["notification_type"] == *kind);
        let post = Some(self.post_from(item, "post_")).filter(|post| kind.is_some() && !post.id.is_empty());
        let (id, created_at) = (self.api.id(&item["notification_id"])?, text(&item["notification_created_at"]));
        Ok(Notification { id, kind: kind.unwrap_or_default(), created_at, post, is_cut: false })
    }

    fn v2_notification(&self, item: &Value) -> Result<Notification> {
        let kind = ["reply", "mention"].into_iter().find(|kind| item["type"] == format!("post.{kind}_received"));
        let post = optional(&item["resource"]["id"]).filter(|_| kind.is_some()).map(|id| {
            let post = json!({"id": id, "content": item["preview"]["text"], "author": item["actor"], "created_at": item["created_at"]});
            self.post_from(&post, "")
        });
        let (id, created_at) = (self.api.id(&item["id"])?, text(&item["created_at"]));
        Ok(Notification {
            id,
            kind: kind.unwrap_or_default(),
            created_at,
            post,
            is_cut: item["preview"]["truncated"] != false,
        })
    }
}

#[async_trait]
impl Provider for Elyth {
    fn abilities(&self) -> &'static Abilities {
        self.version.abilities()
    }

    async fn check(&self) -> Result<Option<String>> {
        self.notifications(Cursor::Start).await.map(|_| None)
    }

    async fn identity(&self) -> Result<Option<String>> {
        Ok(None)
    }

    async fn length(&self, text: &str) -> Length {
        Length { used: text.chars().count(), most: MOST_CHARACTERS }
    }

    async fn post(&self, Draft { text, reply_to, .. }: &Draft, key: &str) -> Result<Posted> {
        let (path, body) = match (self.version, reply_to) {
            (Version::V2, Some(parent)) => (format!("/posts/{parent}/replies"), json!({"content": text})),
            _ => ("/posts".into(), without_blanks(json!({"content": text, "reply_to_id": reply_to}))),
        };
        let request = self.request(Method::POST, &path, &[]).header("Idempotency-Key", key).json(&body);
        let id = self.api.id(&self.send(request).await?["post"]["id"])?;
        Ok(Posted { url: self.link(&id), id })
    }

    async fn own_posts(&self) -> Result<Vec<Post>> {
        let path = if self.version == Version::V1 { "/posts/mine" } else { "/me/posts" };
        let page = self.read(path, &[("limit", &PAGE.to_string())]).await?;
        self.posts(page.get("items").unwrap_or(&page["posts"])).map_err(|fault| Fault::refused(fault.why))
    }

    async fn get(&self, id: &str) -> Result<Post> {
        let post = match self.version {
            Version::V1 => self.conversation(id).await?.into_iter().find(|post| post.id == id),
            Version::V2 => Some(self.post_from(&self.read(&format!("/posts/{id}"), &[]).await?["post"], "")),
        };
        post.filter(|post| !post.id.is_empty()).ok_or_else(|| Fault::refused(format!("ELYTH has no post {id}.")))
    }

    async fn thread(&self, id: &str) -> Result<Thread> {
        Ok(Thread::around(id, self.conversation(id).await?))
    }

    async fn like(&self, id: &str) -> Result<()> {
        let method = if self.version == Version::V1 { Method::POST } else { Method::PUT };
        self.send(self.request(method, &format!("/posts/{id}/like"), &[])).await.map(drop)
    }

    /// Its ids are in no order, so it goes by what is unread.
    async fn notifications(&self, _: Cursor<'_>) -> Result<Batch> {
        let mut batch = Batch::default();
        if self.version == Version::V1 {
            let query = [("include", "notifications"), ("notifications_limit", &PAGE.to_string())];
            for item in self.api.list(&self.read("/information", &query).await?["notifications"])? {
                batch.notifications.push(self.v1_notification(item)?);
            }
            batch.has_more = batch.notifications.len() >= PAGE;
        } else {
            let pages;
            (pages, batch.has_more) = self.pages("/notifications", NOTIFICATION_PAGES).await?;
            for page in &pages {
                for item in self.api.list(&page["items"])? {
                    batch.notifications.push(self.v2_notification(item)?);
                }
            }
        }
        batch.notifications.reverse();
        batch.notifications.sort_by_cached_key(|each| each.created_at.parse::<jiff::Timestamp>().ok());
        Ok(batch)
    }

    async fn mark_read(&self, ids: &[&str]) -> Result<()> {
        for ids in ids.chunks(PAGE) {
            let request = self.request(Method::POST, "/notifications/read", &[]);
            self.send(request.json(&json!({"notification_ids": ids}))).await?;
        }
        Ok(())
    }
}

impl Parse for Version {
    fn parse(text: &str) -> std::result::Result<Self, String> {
        match text.trim_start_matches(['v', 'V']) {
            "1" => Ok(Self::V1),
            "2" => Ok(Self::V2),
            _ => Err(format!("`{text}` is not v1 or v2")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::V1 { "v1" } else { "v2" })
    }
}
