//! Mastodon's routes.

use serde_json::{Value, json};

use super::{ME, Post, Reply, Request, State, Upload, account_id, escaped};

pub(super) fn route(request: &Request) -> &'static str {
    match (request.method.as_str(), &request.parts()[1..]) {
        ("GET", ["v1", "accounts", "verify_credentials"]) => "me",
        ("GET", ["v1", "accounts", ME, "statuses"]) => "own",
        ("GET", ["v2", "instance"]) => "instance",
        ("GET", ["v1", "notifications"]) => "notifications",
        ("GET", ["v1", "trends", "statuses"]) => "trends",
        ("POST", ["v1", "statuses"]) => "post",
        ("GET", ["v1", "statuses", _]) => "get",
        ("GET", ["v1", "statuses", _, "context"]) => "thread",
        ("POST", ["v1", "statuses", _, "favourite"]) => "like",
        ("POST", ["v1", "statuses", _, "reblog"]) => "repost",
        ("POST", ["v2", "media"]) => "upload",
        ("GET", ["v1", "media", _]) => "media",
        _ => "unknown",
    }
}

impl State {
    pub(super) fn on_mastodon(&mut self, route: &str, request: &Request) -> Reply {
        let (id, missing) =
            (request.parts().get(3).copied().unwrap_or_default(), (404, json!({"error": "Record not found"})));
        let body = match (route, self.find(id).cloned()) {
            _ if !request.has_bearer(&self.token) => return (401, json!({"error": "The access token is invalid"})),
            ("me", _) => json!({"id": ME, "acct": "banto"}),
            ("instance", _) => json!({"configuration": {"statuses": {"max_characters": 600}}}),
            ("own", _) => self.own().rev().take(40).map(|post| self.status(post)).collect(),
            ("trends", _) => {
                self.posts.iter().filter(|post| post.by == "trendy").map(|post| self.status(post)).collect()
            }
            ("notifications", _) => self.mastodon_notifications(request),
            ("post", _) => {
                let post = Post {
                    text: request.field("/status").unwrap(),
                    visibility: request.field("/visibility").unwrap_or_default(),
                    reply_to: request.field("/in_reply_to_id"),
                    quote: request.field("/quoted_status_id"),
                    media: request.list("/media_ids"),
                    key: request.header("idempotency-key"),
                    ..Post::default()
                };
                if post.media.iter().any(|id| self.media[id.parse::<usize>().unwrap()].polls < 2) {
                    return (422, json!({"error": "Cannot attach files that have not finished processing"}));
                }
                let post = self.add_own(post);
                self.status(&post)
            }
            ("get", Some(post)) => self.status(&post),
            ("thread", Some(post)) => {
                let side = |is_before: bool| {
                    let posts = self.conversation(&post).into_iter().filter(|other| other.id != post.id);
                    Value::from_iter(
                        posts
                            .filter(|other| (other.number() < post.number()) == is_before)
                            .map(|other| self.status(other)),
                    )
                };
                json!({"ancestors": side(true), "descendants": side(false)})
            }
            ("like" | "repost", Some(post)) => {
                if route == "like" { &mut self.likes } else { &mut self.reposts }.push(id.into());
                self.status(&post)
            }
            ("upload", _) => {
                let form = String::from_utf8_lossy(&request.bytes);
                let part = |name: &str| {
                    form.split(&format!("name=\"{name}\"")).nth(1)?.split_once("\r\n\r\n")?.1.split("\r\n--").next()
                };
                let (bytes, alt_text) = (part("file").unwrap().into(), part("description").unwrap_or_default().into());
                self.media.push(Upload { bytes, alt_text, polls: 0 });
                return (202, json!({"id": (self.media.len() - 1).to_string(), "url": null}));
            }
            ("media", _) => {
                let upload = &mut self.media[id.parse::<usize>().unwrap()];
                upload.polls += 1;
                let is_ready = upload.polls >= 2;
                return (
                    if is_ready { 200 } else { 206 },
                    json!({"id": id, "url": is_ready.then_some("https://files.test/a")}),
                );
            }
            _ => return missing,
        };
        (200, body)
    }

    /// Always newest first. Only `min_id` takes them from the old end.
    fn mastodon_notifications(&self, request: &Request) -> Value {
        let number = |post: &Post| post.number() - 900;
        let (after, before) = (request.number("min_id").or(request.number("since_id")), request.number("max_id"));
        let mut posts = Vec::from_iter(
            self.mentions().filter(|post| Some(number(post)) > after && before.is_none_or(|id| number(post) < id)),
        );
        let limit = request.number("limit").unwrap_or(40).min(80) as usize;
        if request.number("min_id").is_some() {
            posts.truncate(limit);
        }
        let item = |post: &&Post| json!({"id": number(post).to_string(), "type": "mention", "created_at": self.time(post), "status": self.status(post)});
        posts.iter().rev().take(limit).map(item).collect()
    }

    fn status(&self, post: &Post) -> Value {
        let mentions = post.text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
        json!({
            "id": post.id, "content": format!("<p>{}</p>", escaped(&post.text)), "spoiler_text": "", "created_at": self.time(post),
            "visibility": post.visibility, "url": format!("https://mastodon.test/@{}/{}", post.by, post.id), "reblog": null,
            "account": {"id": post.author_id(), "acct": post.by, "username": post.by, "display_name": post.by.to_uppercase()},
            "in_reply_to_id": post.reply_to, "in_reply_to_account_id": self.parent(post).map(Post::author_id),
            "mentions": Value::from_iter(mentions.map(|handle| json!({"id": account_id(handle), "acct": handle}))),
            "favourited": self.likes.contains(&post.id), "media_attachments": [],
        })
    }
}
