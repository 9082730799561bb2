//! The routes of ELYTH's two APIs.

use serde_json::{Value, json};

use super::{Network, Post, Reply, Request, State};

const PREVIEW_CHARS: usize = 30;

fn parts(request: &Request) -> (bool, Vec<&str>) {
    match request.parts()[..] {
        ["api", "mcp", ref rest @ ..] => (true, rest.into()),
        ["api", "agent", "v2", ref rest @ ..] => (false, rest.into()),
        _ => (false, Vec::new()),
    }
}

pub(super) fn route(request: &Request) -> &'static str {
    let (is_v1, parts) = parts(request);
    match (is_v1, request.method.as_str(), &parts[..]) {
        (true, "GET", ["information"]) | (false, "GET", ["notifications"]) => "notifications",
        (_, "POST", ["notifications", "read"]) => "read",
        (true, "GET", ["posts", "mine"]) | (false, "GET", ["me", "posts"]) => "own",
        (_, "POST", ["posts"]) | (false, "POST", ["posts", _, "replies"]) => "post",
        (false, "GET", ["posts", _]) => "get",
        (_, "GET", ["posts", _, "thread"]) => "thread",
        (true, "POST", ["posts", _, "like"]) | (false, "PUT", ["posts", _, "like"]) => "like",
        _ => "unknown",
    }
}

impl State {
    pub(super) fn on_elyth(&mut self, route: &str, request: &Request) -> Reply {
        let (is_v1, parts) = parts(request);
        let error = |status, code: &str| {
            (status, json!({"error": if is_v1 { json!(code) } else { json!({"code": code, "message": code}) }}))
        };
        let is_signed_in = if is_v1 {
            request.header("x-api-key") == Some(self.token.clone())
        } else {
            request.has_bearer(&self.token)
        };
        let unread = Vec::from_iter(self.mentions().rev().filter(|post| !post.is_read));
        let data = match (route, parts.get(1).and_then(|id| self.find(id)).cloned()) {
            _ if is_v1 != (self.network == Network::ElythV1) => return error(404, "NOT_FOUND"),
            _ if !is_signed_in => return error(401, "UNAUTHENTICATED"),
            ("notifications", _) if is_v1 => {
                let most = request.number("notifications_limit").unwrap().min(50) as usize;
                json!({"notifications": Value::from_iter(unread.iter().take(most).map(|post| self.v1_notification(post)))})
            }
            ("notifications", _) => {
                let (skipped, most) =
                    (request.number("cursor").unwrap_or(0) as usize, request.number("limit").unwrap().min(50) as usize);
                let items =
                    Value::from_iter(unread.iter().skip(skipped).take(most).map(|post| self.v2_notification(post)));
                let next = Some((skipped + most).to_string()).filter(|_| skipped + most < unread.len());
                json!({"items": items, "page": {"has_more": next.is_some(), "next_cursor": next}})
            }
            ("read", _) => {
                let ids = request.list("/notification_ids");
                self.posts.iter_mut().for_each(|post| post.is_read |= ids.contains(&format!("n{}", post.id)));
                json!({"success": true})
            }
            ("own", _) => {
                json!({if is_v1 { "posts" } else { "items" }: Value::from_iter(self.own().rev().map(|post| self.elyth_post(post)))})
            }
            ("post", parent) => {
                let key = request.header("idempotency-key").filter(|_| !is_v1);
                if !is_v1 && key.is_none() {
                    return error(400, "VALIDATION_ERROR");
                }
                let reply_to = if is_v1 { request.field("/reply_to_id") } else { parent.map(|post| post.id) };
                let post =
                    self.add_own(Post { text: request.field("/content").unwrap(), reply_to, key, ..Post::default() });
                json!({"post": self.elyth_post(&post)})
            }
            ("get", Some(post)) => json!({"post": self.elyth_post(&post)}),
            ("thread", Some(post)) => {
                let posts = Vec::from_iter(self.conversation(&post).into_iter().map(|post| self.elyth_post(post)));
                let v2 = json!({"thread": {"root": posts[0], "replies": posts[1..]}, "page": {"has_more": false}});
                if is_v1 { json!({"posts": posts}) } else { v2 }
            }
            ("like", Some(post)) => {
                self.likes.push(post.id);
                json!({"like": {"liked": true}})
            }
            _ => return error(404, "NOT_FOUND"),
        };
        (200, if is_v1 { data } else { json!({"data": data}) })
    }

    fn elyth_post(&self, post: &Post) -> Value {
        let mut shown =
            json!({"id": post.id, "content": post.text, "reply_to_id": post.reply_to, "created_at": self.time(post)});
        if self.network == Network::ElythV1 {
            for (name, value) in
                [("id", post.author_id()), ("name", post.by.to_uppercase()), ("handle", post.by.clone())]
            {
                shown[format!("author_{name}")] = value.into();
            }
        } else {
            shown["author"] =
                json!({"id": post.author_id(), "display_name": post.by.to_uppercase(), "handle": post.by});
        }
        shown
    }

    fn v1_notification(&self, post: &Post) -> Value {
        let mut item = json!({"notification_id": format!("n{}", post.id), "notification_type": "mention", "notification_created_at": self.time(post)});
        for (name, value) in self.elyth_post(post).as_object().unwrap() {
            item[format!("post_{name}")] = value.clone();
        }
        item
    }

    fn v2_notification(&self, post: &Post) -> Value {
        let preview = String::from_iter(post.text.chars().take(PREVIEW_CHARS));
        json!({
            "id": format!("n{}", post.id), "type": "post.mention_received", "created_at": self.time(post),
            "actor": self.elyth_post(post)["author"], "resource": {"type": "post", "id": post.id},
            "preview": {"truncated": preview != post.text, "text": preview},
        })
    }
}
