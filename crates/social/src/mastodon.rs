//! Mastodon's API.

use async_trait::async_trait;
use banto_core::Secret;
use banto_core::json::{items, without_blanks};
use banto_net::multipart::{Form, Part};
use banto_net::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::api::{Api, MEDIA_POLL_GAP, MEDIA_POLLS, UPLOAD_PATIENCE, count, optional, text};
use crate::length;
use crate::provider::{
    Abilities, Batch, Cursor, Draft, Fault, Length, Media, Notification, Post, Posted, Provider, Repeats, Result,
    Thread, Trouble, Visibility, is_far_enough,
};

pub(crate) const ABILITIES: Abilities = Abilities {
    title: "Mastodon",
    has_visibility: true,
    has_quotes: true,
    has_reposts: true,
    has_media: true,
    repeats: Repeats::Keyed,
    length_rule: "up to 500 characters on most servers",
};
const USUAL_LENGTH: usize = 500;
const PAGE: &str = "40";
const FIRST_PAGES: usize = 50;
/// Of a post from another server, which need not keep to any limit.
const MAX_HTML_CHARS: usize = 20_000;

pub(crate) struct Mastodon {
    api: Api,
    token: Secret,
    /// The account's id and handle.
    me: OnceCell<(String, String)>,
    most_characters: OnceCell<usize>,
}

impl Mastodon {
    pub fn new(api: Api, token: Secret) -> Self {
        Self { api, token, me: OnceCell::new(), most_characters: OnceCell::new() }
    }

    fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> RequestBuilder {
        self.api.request(method, path, query).bearer_auth(self.token.expose())
    }

    async fn read(&self, path: &str, query: &[(&str, &str)]) -> Result<Value> {
        self.api.send(self.request(Method::GET, path, query)).await
    }

    async fn me(&self) -> Result<&(String, String)> {
        let ask = async || {
            let account = self.read("/api/v1/accounts/verify_credentials", &[]).await?;
            Ok((self.api.id(&account["id"])?, text(&account["acct"])))
        };
        self.me.get_or_try_init(ask).await
    }

    /// Newest first.
    async fn page(&self, bound: Option<(&str, &str)>) -> Result<Vec<Notification>> {
        let query =
            Vec::from_iter([("limit", PAGE), ("types[]", "mention"), ("types[]", "quote")].into_iter().chain(bound));
        let ((me, _), page) = (self.me().await?, self.read("/api/v1/notifications", &query).await?);
        let notification = |item: &Value| {
            let status = &item["status"];
            let kind = match item["type"].as_str() {
                Some("quote") => Some("quote"),
                Some("mention") if text(&status["in_reply_to_account_id"]) == *me => Some("reply"),
                Some("mention") => Some("mention"),
                _ => None,
            };
            let post =
                Some(post_from(status)).filter(|post| kind.is_some() && status.is_object() && post.author_id != *me);
            let (id, created_at) = (self.api.id(&item["id"])?, text(&item["created_at"]));
            Ok(Notification { id, kind: kind.unwrap_or_default(), created_at, post, is_cut: false })
        };
        self.api.list(&page)?.iter().map(notification).collect()
    }
}

#[async_trait]
impl Provider for Mastodon {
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
        let ask = async || match self.read("/api/v2/instance", &[]).await {
            Err(fault) if !fault.is_final() => Err(fault),
            instance => {
                let most = instance.unwrap_or_default()["configuration"]["statuses"]["max_characters"].as_u64();
                Ok(most.map_or(USUAL_LENGTH, |most| most as usize))
            }
        };
        let most = self.most_characters.get_or_try_init(ask).await.map_or(USUAL_LENGTH, |most| *most);
        Length { used: length::on_mastodon(text), most }
    }

    async fn post(&self, draft: &Draft, key: &str) -> Result<Posted> {
        let Draft { text: status, reply_to, quote, media, visibility } = draft;
        let body = json!({
            "status": status, "in_reply_to_id": reply_to, "quoted_status_id": quote, "media_ids": media, "visibility": visibility,
        });
        let request = self.request(Method::POST, "/api/v1/statuses", &[]).header("Idempotency-Key", key);
        let status = self.api.send(request.json(&without_blanks(body))).await?;
        Ok(Posted { id: self.api.id(&status["id"])?, url: text(&status["url"]) })
    }

    async fn own_posts(&self) -> Result<Vec<Post>> {
        let path = format!("/api/v1/accounts/{}/statuses", self.me().await?.0);
        let statuses = self.read(&path, &[("limit", PAGE), ("exclude_reblogs", "true")]).await?;
        Ok(self.api.list(&statuses)?.iter().map(post_from).collect())
    }

    async fn get(&self, id: &str) -> Result<Post> {
        let status = self.read(&format!("/api/v1/statuses/{id}"), &[]).await?;
        self.api.id(&status["id"]).map(|_| post_from(&status))
    }

    async fn thread(&self, id: &str) -> Result<Thread> {
        let context = self.read(&format!("/api/v1/statuses/{id}/context"), &[]).await?;
        let posts = |side: &str| Ok::<_, Fault>(self.api.list(&context[side])?.iter().map(post_from).collect());
        Ok(Thread { ancestors: posts("ancestors")?, descendants: posts("descendants")? })
    }

    async fn like(&self, id: &str) -> Result<()> {
        self.api.send(self.request(Method::POST, &format!("/api/v1/statuses/{id}/favourite"), &[])).await.map(drop)
    }

    async fn repost(&self, id: &str) -> Result<()> {
        self.api.send(self.request(Method::POST, &format!("/api/v1/statuses/{id}/reblog"), &[])).await.map(drop)
    }

    async fn upload(&self, media: &Media) -> Result<String> {
        let name = format!("file.{}", media.kind.rsplit('/').next().unwrap_or_default());
        let file = Part::bytes(media.bytes.clone()).file_name(name).mime_str(&media.kind);
        let form = Form::new().part("file", file.map_err(|error| Fault::refused(format!("{error}.")))?);
        let form = media.alt_text.iter().fold(form, |form, alt_text| form.text("description", alt_text.clone()));
        let request = self.request(Method::POST, "/api/v2/media", &[]).multipart(form).timeout(UPLOAD_PATIENCE);
        let mut state = self.api.send(request).await?;
        let id = self.api.id(&state["id"])?;
        for _ in 0..MEDIA_POLLS {
            if state["url"].is_string() {
                return Ok(id);
            }
            tokio::time::sleep(MEDIA_POLL_GAP).await;
            state = match self.read(&format!("/api/v1/media/{id}"), &[]).await {
                // Some servers do not find it until it is ready.
                Err(fault) if fault.trouble == Trouble::Refused(Some(404)) => Value::Null,
                state => state?,
            };
        }
        Err(self.api.still_processing())
    }

    async fn notifications(&self, after: Cursor<'_>) -> Result<Batch> {
        // `since_id` would give the newest, and leave a gap.
        let mut notifications = match after {
            Cursor::Unset => self.page(None).await?,
            Cursor::Start => self.page(Some(("min_id", "0"))).await?,
            Cursor::After(id) => self.page(Some(("min_id", id))).await?,
        };
        for _ in 1..FIRST_PAGES {
            let goes_on = after == Cursor::Unset && !is_far_enough(&notifications);
            let Some(oldest) = notifications.last().filter(|_| goes_on) else { break };
            let older = self.page(Some(("max_id", &oldest.id))).await?;
            if older.is_empty() {
                break;
            }
            notifications.extend(older);
        }
        notifications.reverse();
        // A page is short if the server has filtered it, so only an empty one is the end.
        Ok(Batch { has_more: after != Cursor::Unset && !notifications.is_empty(), notifications, has_gap: false })
    }

    async fn trends(&self) -> Result<Vec<Post>> {
        let statuses = self.read("/api/v1/trends/statuses", &[("limit", "3")]).await?;
        Ok(self.api.list(&statuses)?.iter().map(post_from).collect())
    }
}

fn post_from(status: &Value) -> Post {
    let status = if status["reblog"].is_object() { &status["reblog"] } else { status };
    let (account, warning) = (&status["account"], optional(&status["spoiler_text"]));
    Post {
        id: text(&status["id"]),
        text: warning.map(|warning| format!("[CW: {warning}]\n")).unwrap_or_default()
            + &plain(&text(&status["content"])),
        author_id: text(&account["id"]),
        author_name: optional(&account["display_name"]).unwrap_or_else(|| text(&account["username"])),
        author_handle: text(&account["acct"]),
        created_at: text(&status["created_at"]),
        url: optional(&status["url"]).unwrap_or_else(|| text(&status["uri"])),
        // Forks have more kinds, and none of those is for everyone.
        visibility: serde_json::from_value(status["visibility"].clone()).unwrap_or(Visibility::Direct),
        repost_count: count(&status["reblogs_count"]),
        like_count: count(&status["favourites_count"]),
        reply_count: count(&status["replies_count"]),
        in_reply_to_id: optional(&status["in_reply_to_id"]),
        media_urls: items(&status["media_attachments"]).iter().filter_map(|media| optional(&media["url"])).collect(),
        liked: status["favourited"].as_bool(),
        reposted: status["reblogged"].as_bool(),
        mentions: items(&status["mentions"]).iter().map(|mention| text(&mention["id"])).collect(),
    }
}

fn plain(html: &str) -> String {
    let html = String::from_iter(html.chars().take(MAX_HTML_CHARS));
    dom_query::Document::fragment(html.replace("<br", "\n<br").replace("</p>", "\n\n</p>")).text().trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_becomes_the_text_that_was_written() {
        let html = r#"<p><span class="h-card"><a href="x">@<span>banto</span></a></span> 1 &lt; 2<br />猫</p><p>&quot;b&quot;</p>"#;
        assert_eq!(plain(html), "@banto 1 < 2\n猫\n\n\"b\"");
    }
}
