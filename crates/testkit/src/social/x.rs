//! X's routes, and its three ways of signing in.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::hmac;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{ME, Post, Reply, Request, SOCIAL_TOKEN, State, Upload, escaped};

pub const REFRESH_TOKEN: &str = "made-up-refresh/token";
/// For the client `app`.
pub const CLIENT_SECRET: &str = "made-up-client-secret";
pub const SIGNING_KEYS: [(&str, &str); 3] = [
    ("X_API_KEY", "made-up-api-key"),
    ("X_API_SECRET", "made-up-api+secret"),
    ("X_ACCESS_TOKEN_SECRET", "made-up-token&secret"),
];

pub(super) fn route(request: &Request) -> &'static str {
    match (request.method.as_str(), &request.parts()[1..]) {
        ("POST", ["oauth2", "token"]) => "token",
        ("GET", ["users", "me"]) => "me",
        ("GET", ["users", ME, "tweets"]) => "own",
        ("GET", ["users", ME, "mentions"]) => "notifications",
        ("POST", ["users", ME, "likes"]) => "like",
        ("POST", ["users", ME, "retweets"]) => "repost",
        ("POST", ["tweets"]) => "post",
        ("GET", ["tweets", "search", "recent"]) => "thread",
        ("GET", ["tweets", _]) => "get",
        ("POST", ["media", "upload", "initialize"]) => "upload",
        ("POST", ["media", "upload", _, "append"]) => "append",
        ("POST", ["media", "upload", _, "finalize"]) | ("GET", ["media", "upload"]) => "media",
        ("POST", ["media", "metadata"]) => "metadata",
        _ => "unknown",
    }
}

impl State {
    pub(super) fn on_x(&mut self, route: &str, request: &Request) -> Reply {
        let problem = |status, detail: &str| (status, json!({"status": status, "detail": detail}));
        let data = match route {
            "token" => return self.rotate(request),
            _ if !request.has_bearer(&self.token) && !is_signed(request) => return problem(401, "Unauthorized"),
            "me" => json!({"id": ME, "username": "banto"}),
            "own" => return (200, self.page(self.own().rev().collect(), request)),
            "notifications" => {
                let posts =
                    self.mentions().rev().take(800).filter(|post| Some(post.number()) > request.number("since_id"));
                return (200, self.page(posts.collect(), request));
            }
            "thread" => {
                let root = self.find(request.query["query"].strip_prefix("conversation_id:").unwrap()).unwrap();
                return (
                    200,
                    self.page(
                        self.conversation(root).into_iter().rev().filter(|post| post.days_ago < 7).collect(),
                        request,
                    ),
                );
            }
            "get" => {
                let Some(post) = self.find(request.parts()[2]) else {
                    return (200, json!({"errors": [{"title": "Not Found Error", "detail": "Could not find tweet."}]}));
                };
                return (200, json!({"data": self.tweet(post), "includes": {"users": [user(post)]}}));
            }
            "post" => {
                let (text, media) = (request.field("/text").unwrap(), request.list("/media/media_ids"));
                if self.own().any(|own| own.text == text) {
                    return problem(403, "You are not allowed to create a Tweet with duplicate content.");
                } else if media.iter().any(|id| self.media[id.parse::<usize>().unwrap()].polls < 2) {
                    return problem(400, "Your media IDs are invalid.");
                }
                let (reply_to, quote) =
                    (request.field("/reply/in_reply_to_tweet_id"), request.field("/quote_tweet_id"));
                let post = self.add_own(Post { text, reply_to, quote, media, ..Post::default() });
                return (201, json!({"data": {"id": post.id, "text": post.text}}));
            }
            "like" | "repost" => {
                if route == "like" { &mut self.likes } else { &mut self.reposts }.extend(request.field("/tweet_id"));
                json!({if route == "like" { "liked" } else { "retweeted" }: true})
            }
            "upload" => {
                self.media.push(Upload::default());
                json!({"id": (self.media.len() - 1).to_string()})
            }
            "append" if request.bytes.len() > 5_000_000 => return problem(400, "The segment is too large."),
            "append" => {
                self.media
                    .last_mut()
                    .unwrap()
                    .bytes
                    .extend(BASE64_STANDARD.decode(request.field("/media").unwrap()).unwrap());
                json!({})
            }
            "media" => {
                let upload = self.media.last_mut().unwrap();
                upload.polls += 1;
                json!({"processing_info": {"state": if upload.polls < 2 { "pending" } else { "succeeded" }, "check_after_secs": 1}})
            }
            "metadata" => {
                self.media.last_mut().unwrap().alt_text = request.field("/metadata/alt_text/text").unwrap();
                json!({})
            }
            _ => return problem(404, "Not Found"),
        };
        (200, json!({"data": data}))
    }

    /// A refresh token works once.
    fn rotate(&mut self, request: &Request) -> Reply {
        let field =
            |name: &str| form_urlencoded::parse(&request.bytes).find(|(own, _)| own == name).map(|(_, value)| value);
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("app:{CLIENT_SECRET}")));
        if request.header("authorization") != Some(basic) && field("client_id").as_deref() != Some("app") {
            return (
                401,
                json!({"error": "unauthorized_client", "error_description": "Missing valid authorization header"}),
            );
        } else if field("refresh_token").as_deref() != Some(&self.refresh_token) {
            return (
                400,
                json!({"error": "invalid_request", "error_description": "Value passed for the token was invalid."}),
            );
        }
        (self.token, self.refresh_token) =
            ["access", "refresh"].map(|kind| format!("rotated-{kind}-{}", self.requests.len())).into();
        (
            200,
            json!({"token_type": "bearer", "expires_in": 7200, "access_token": self.token, "refresh_token": self.refresh_token}),
        )
    }

    /// It gives fewer than it is asked for, as X may.
    fn page(&self, newest_first: Vec<&Post>, request: &Request) -> Value {
        let (skipped, size) =
            (request.number("pagination_token").unwrap_or(0) as usize, request.number("max_results").unwrap().min(30));
        let posts = Vec::from_iter(newest_first.iter().copied().skip(skipped).take(size as usize));
        let mut page = json!({"meta": {"result_count": posts.len()}});
        if !posts.is_empty() {
            page["data"] = posts.iter().map(|post| self.tweet(post)).collect();
            page["includes"] = json!({"users": Value::from_iter(posts.iter().copied().map(user))});
        }
        if skipped + posts.len() < newest_first.len() {
            page["meta"]["next_token"] = (skipped + posts.len()).to_string().into();
        }
        page
    }

    /// X rewrites links, and puts the parent's author first.
    fn tweet(&self, post: &Post) -> Value {
        let words = post.text.split(' ').map(|word| if word.starts_with("http") { "https://t.co/Ab1" } else { word });
        let (text, parent) = (escaped(&Vec::from_iter(words).join(" ")), self.parent(post));
        json!({
            "id": post.id, "text": parent.map_or(text.clone(), |parent| format!("@{} {text}", parent.by)), "author_id": post.author_id(),
            "created_at": self.time(post), "conversation_id": self.root(post).id, "in_reply_to_user_id": parent.map(Post::author_id),
            "referenced_tweets": Value::from_iter(parent.map(|parent| json!({"type": "replied_to", "id": parent.id}))),
        })
    }
}

fn user(post: &Post) -> Value {
    json!({"id": post.author_id(), "name": post.by.to_uppercase(), "username": post.by})
}

/// Works the signature out from the request as it arrived.
fn is_signed(request: &Request) -> bool {
    let Some(header) = request.header("authorization").filter(|header| header.starts_with("OAuth ")) else {
        return false;
    };
    let encode = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())).replace('+', "%20");
    let fields = header.trim_start_matches("OAuth ").replace('"', "");
    let (signature, mut pairs): (Vec<_>, Vec<_>) =
        fields.split(", ").partition(|field| field.starts_with("oauth_signature="));
    pairs.extend(request.uri.query().into_iter().flat_map(|query| query.split('&')));
    pairs.sort_by_key(|pair| pair.split_once('='));
    let url = format!("http://{}{}", request.header("host").unwrap(), request.uri.path());
    let signed = [request.method.as_str(), &url, &pairs.join("&")].map(encode).join("&");
    let key = hmac::Key::new(
        hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        [1, 2].map(|index| encode(SIGNING_KEYS[index].1)).join("&").as_bytes(),
    );
    let expected = format!("oauth_signature={}", encode(&BASE64_STANDARD.encode(hmac::sign(&key, signed.as_bytes()))));
    signature == [expected] && fields.contains(SOCIAL_TOKEN) && fields.contains(SIGNING_KEYS[0].1)
}
