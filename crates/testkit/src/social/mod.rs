//! Mastodon, X, ELYTH and karakuri-world, as servers that keep what is posted to them and can be made to fail.

mod elyth;
mod mastodon;
mod world;
mod x;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

pub use world::WORLD_KEY;
pub use x::{CLIENT_SECRET, REFRESH_TOKEN, SIGNING_KEYS};

use crate::Banto;
use crate::model::listen;

pub const SOCIAL_TOKEN: &str = "made-up-social-token";
/// The account's own id. Its handle is `banto`.
const ME: &str = "1";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    #[default]
    Mastodon,
    X,
    Elyth,
    ElythV1,
    World,
}

pub struct FakeSocial {
    pub network: Network,
    pub origin: String,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

#[derive(Default)]
pub struct State {
    network: Network,
    /// A Unix second.
    started_at: i64,
    /// Oldest first. Each that another wrote and that names `@banto` is a notification too.
    pub posts: Vec<Post>,
    /// One for each request, as for reposts.
    pub likes: Vec<String>,
    pub reposts: Vec<String>,
    pub media: Vec<Upload>,
    /// Each one's route.
    pub requests: Vec<String>,
    /// The access token that it takes.
    pub token: String,
    pub refresh_token: String,
    /// By their ids.
    pub notices: HashMap<String, Value>,
    pub commands: Vec<Value>,
    troubles: HashMap<&'static str, VecDeque<Trouble>>,
}

#[derive(Clone, Debug, Default)]
pub struct Post {
    pub id: String,
    /// A handle.
    pub by: String,
    pub text: String,
    pub visibility: String,
    pub reply_to: Option<String>,
    pub quote: Option<String>,
    pub media: Vec<String>,
    pub days_ago: i64,
    pub is_read: bool,
    /// The idempotency key that it came with.
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Upload {
    pub bytes: Vec<u8>,
    pub alt_text: String,
    polls: u32,
}

#[derive(Clone, Debug)]
pub enum Trouble {
    Answers(u16, Value),
    /// For this many seconds, said in the network's own way.
    RateLimit(i64),
    /// It is carried out, and never answered.
    DoesAndHangs,
    Hangs,
    /// This one goes as usual.
    None,
}

struct Request {
    method: String,
    uri: Uri,
    headers: HeaderMap,
    query: HashMap<String, String>,
    bytes: Bytes,
    body: Value,
}

type Reply = (u16, Value);

impl Network {
    /// As in tool names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mastodon => "mastodon",
            Self::X => "x",
            Self::Elyth | Self::ElythV1 => "elyth",
            Self::World => "world",
        }
    }
}

impl FakeSocial {
    pub fn start(network: Network) -> Self {
        let (token, refresh_token) = (SOCIAL_TOKEN.into(), REFRESH_TOKEN.into());
        let state = Arc::new(Mutex::new(State {
            network,
            started_at: Timestamp::now().as_second(),
            token,
            refresh_token,
            ..State::default()
        }));
        let shared = state.clone();
        let handle = move |method: Method, uri: Uri, headers, bytes: Bytes| {
            let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            let response = shared.lock().unwrap().respond(&Request {
                method: method.to_string(),
                uri,
                headers,
                query,
                bytes,
                body,
            });
            async move {
                match response {
                    Some(response) => response,
                    None => std::future::pending().await,
                }
            }
        };
        let (origin, server) = listen(Router::new().fallback(handle).layer(DefaultBodyLimit::disable()));
        Self { network, origin, state, server }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns its id.
    pub fn add(&self, post: Post) -> String {
        self.state().add(post).id
    }

    pub fn mention(&self, by: &str, text: &str) -> String {
        self.add(Post { by: by.into(), text: format!("@banto {text}"), ..Post::default() })
    }

    /// What banto has posted, oldest first.
    pub fn own(&self) -> Vec<Post> {
        self.state().own().cloned().collect()
    }

    /// The posts that banto has replied to, in order.
    pub fn answered(&self) -> Vec<String> {
        self.own().into_iter().filter_map(|post| post.reply_to).collect()
    }

    /// For the route's next request that has no trouble yet.
    pub fn trouble(&self, route: &'static str, trouble: Trouble) {
        self.state().troubles.entry(route).or_default().push_back(trouble);
    }

    pub fn count(&self, route: &str) -> usize {
        self.state().requests.iter().filter(|each| *each == route).count()
    }
}

impl Drop for FakeSocial {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Banto {
    pub fn on_network(self, fake: &FakeSocial) -> Self {
        let [address, secret] = match fake.network {
            Network::Mastodon => ["MASTODON_INSTANCE_URL", "MASTODON_ACCESS_TOKEN"],
            Network::X => ["X_API_URL", "X_ACCESS_TOKEN"],
            Network::Elyth | Network::ElythV1 => ["ELYTH_API_BASE", "ELYTH_API_KEY"],
            Network::World => {
                return self.env("KARAKURI_WORLD_API_BASE_URL", &fake.origin).env("KARAKURI_WORLD_API_KEY", WORLD_KEY);
            }
        };
        let banto = self.env(address, &fake.origin).env(secret, SOCIAL_TOKEN);
        if fake.network == Network::ElythV1 { banto.env("ELYTH_API_VERSION", "v1") } else { banto }
    }
}

impl State {
    /// `None` if it is never answered.
    fn respond(&mut self, request: &Request) -> Option<Response> {
        let route = match self.network {
            Network::Mastodon => mastodon::route(request),
            Network::X => x::route(request),
            Network::Elyth | Network::ElythV1 => elyth::route(request),
            Network::World => world::route(request),
        };
        self.requests.push(route.into());
        let trouble = self.troubles.get_mut(route).and_then(VecDeque::pop_front).unwrap_or(Trouble::None);
        let mut response = Response::builder().header("content-type", "application/json");
        let (status, body) = match (&trouble, self.network) {
            (Trouble::Hangs, _) => return None,
            (Trouble::Answers(status, body), _) => (*status, body.clone()),
            (Trouble::RateLimit(seconds), network) => {
                let reset = Timestamp::now() + seconds.seconds();
                response = match network {
                    Network::Mastodon => response.header("x-ratelimit-reset", reset.to_string()),
                    Network::X => response.header("x-rate-limit-reset", reset.as_second()),
                    _ => response,
                };
                (
                    429,
                    json!({"error": {"code": "RATE_LIMITED", "message": "Too many requests", "retry_after_seconds": seconds}}),
                )
            }
            (_, Network::Mastodon) => self.on_mastodon(route, request),
            (_, Network::X) => self.on_x(route, request),
            (_, Network::Elyth | Network::ElythV1) => self.on_elyth(route, request),
            (_, Network::World) => self.on_world(route, request),
        };
        (!matches!(trouble, Trouble::DoesAndHangs))
            .then(|| response.status(status).body(Body::from(body.to_string())).unwrap())
    }

    /// Numbers pass from three digits to four, and ELYTH's ids are in no order.
    fn add(&mut self, post: Post) -> Post {
        let number = 950 + self.posts.len();
        let is_elyth = matches!(self.network, Network::Elyth | Network::ElythV1);
        let id = if is_elyth { format!("{:x}-{number}", number * 7919 % 4096) } else { number.to_string() };
        let visibility = if post.visibility.is_empty() { "public".into() } else { post.visibility };
        self.posts.push(Post { id, visibility, ..post });
        self.posts.last().cloned().unwrap()
    }

    /// The earlier post, if one came with the same key.
    fn add_own(&mut self, post: Post) -> Post {
        let earlier = self.own().find(|own| own.key.is_some() && own.key == post.key).cloned();
        earlier.unwrap_or_else(|| self.add(Post { by: "banto".into(), ..post }))
    }

    fn own(&self) -> impl DoubleEndedIterator<Item = &Post> {
        self.posts.iter().filter(|post| post.by == "banto")
    }

    fn mentions(&self) -> impl DoubleEndedIterator<Item = &Post> {
        self.posts.iter().filter(|post| post.by != "banto" && post.text.contains("@banto"))
    }

    fn find(&self, id: &str) -> Option<&Post> {
        self.posts.iter().find(|post| post.id == id)
    }

    fn parent(&self, post: &Post) -> Option<&Post> {
        self.find(post.reply_to.as_ref()?)
    }

    fn root<'a>(&'a self, post: &'a Post) -> &'a Post {
        self.parent(post).map_or(post, |parent| self.root(parent))
    }

    fn conversation(&self, post: &Post) -> Vec<&Post> {
        self.posts.iter().filter(|other| self.root(other).id == self.root(post).id).collect()
    }

    fn time(&self, post: &Post) -> String {
        let index = self.posts.iter().position(|other| other.id == post.id).unwrap() as i64;
        Timestamp::from_second(self.started_at + index - post.days_ago * 86_400).unwrap().to_string()
    }
}

impl Post {
    pub fn author_id(&self) -> String {
        account_id(&self.by)
    }

    fn number(&self) -> u64 {
        self.id.parse().unwrap()
    }
}

fn account_id(handle: &str) -> String {
    if handle == "banto" { ME.into() } else { handle.bytes().map(u64::from).sum::<u64>().to_string() }
}

impl Request {
    fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name).map(|value| value.to_str().unwrap().into())
    }

    fn has_bearer(&self, token: &str) -> bool {
        self.header("authorization") == Some(format!("Bearer {token}"))
    }

    fn parts(&self) -> Vec<&str> {
        self.uri.path().split('/').skip(1).collect()
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.query.get(name).map(|number| number.parse().unwrap())
    }

    fn field(&self, pointer: &str) -> Option<String> {
        self.body.pointer(pointer).map(|value| value.as_str().unwrap().into())
    }

    fn list(&self, pointer: &str) -> Vec<String> {
        self.body.pointer(pointer).map_or(Vec::new(), |list| serde_json::from_value(list.clone()).unwrap())
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
