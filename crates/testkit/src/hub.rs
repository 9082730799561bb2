//! Hugging Face's hub: listings in pages, and large files on a second host that serves ranges.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::Banto;
use crate::model::listen;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const PAGE: usize = 2;

pub type Files = BTreeMap<String, Bytes>;

pub struct FakeHub {
    pub origin: String,
    state: Arc<Mutex<Hub>>,
    servers: [JoinHandle<()>; 2],
}

/// What goes wrong with one request for a large file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    CutAfter(usize),
    StallAfter(usize),
    FlippedBit,
    RangeIgnored,
    Unavailable,
}

#[derive(Default)]
struct Hub {
    storage: String,
    /// Each repository's files, and their listing.
    repos: BTreeMap<String, (Files, Vec<Value>)>,
    mishaps: VecDeque<Mishap>,
    requests: Vec<String>,
}

impl FakeHub {
    pub fn start() -> Self {
        let state = Arc::<Mutex<Hub>>::default();
        let [(origin, front), (storage, back)] =
            [(); 2].map(|()| listen(Router::new().fallback(respond).with_state(state.clone())));
        state.lock().unwrap().storage = storage;
        Self { origin, state, servers: [front, back] }
    }

    pub fn with(self, repo: &str, files: Files) -> Self {
        let hex = |algorithm, bytes: &[u8]| {
            String::from_iter(digest(algorithm, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")))
        };
        let entry = |(name, bytes): (&String, &Bytes)| {
            let (field, sum) = match is_large(name) {
                true => ("lfs", json!({"oid": hex(&SHA256, bytes)})),
                false => (
                    "oid",
                    hex(&SHA1_FOR_LEGACY_USE_ONLY, &[format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat())
                        .into(),
                ),
            };
            json!({"type": "file", "path": name, "size": bytes.len(), field: sum})
        };
        let listing = files.iter().map(entry).collect();
        self.state.lock().unwrap().repos.insert(repo.into(), (files, listing));
        self
    }

    /// Has the listing give this size for the repository's large files.
    pub fn claim_size(&self, repo: &str, size: u64) {
        let mut hub = self.state.lock().unwrap();
        let large = hub.repos.get_mut(repo).unwrap().1.iter_mut().filter(|entry| entry["lfs"].is_object());
        large.for_each(|entry| entry["size"] = size.into());
    }

    pub fn suffer(&self, mishaps: &[Mishap]) {
        self.state.lock().unwrap().mishaps = mishaps.iter().copied().collect();
    }

    /// Each since the last call, as its path, range and authorization.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

impl Drop for FakeHub {
    fn drop(&mut self) {
        self.servers.iter().for_each(JoinHandle::abort);
    }
}

impl Banto {
    /// Its models take one core, since other tests want the rest.
    pub fn with_hub(self, hub: &FakeHub) -> Self {
        self.env("HF_ENDPOINT", &hub.origin).env("BUILT_IN_THREADS", "1")
    }
}

/// One of those in `BANTO_TEST_WEIGHTS`.
pub fn real_model(name: &str) -> Files {
    let folder = Path::new(&std::env::var("BANTO_TEST_WEIGHTS").unwrap()).join(name);
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let read = |name: String| Some((name.clone(), std::fs::read(folder.join(name)).ok()?.into()));
    names.chain(["1_Pooling/config.json".into()]).filter_map(read).collect()
}

fn is_large(name: &str) -> bool {
    name.ends_with(".safetensors") || name.ends_with(".gguf")
}

async fn respond(State(hub): State<Arc<Mutex<Hub>>>, request: Request) -> Response {
    let (mut hub, path) = (hub.lock().unwrap(), request.uri().path());
    let [range, token] =
        ["range", "authorization"].map(|name| request.headers().get(name).map_or("", |text| text.to_str().unwrap()));
    hub.requests.push(format!("{path} {range} {token}").trim().into());
    let (answer, parts) = (Response::builder(), Vec::from_iter(path.split('/').skip(1)));
    let repo = |owner, name| hub.repos.get(&format!("{owner}/{name}")).cloned();
    let file = |owner, name, file: &[&str]| repo(owner, name)?.0.remove(&file.join("/"));
    let found = match parts[..] {
        ["api", "models", owner, name, "revision", "main"] => {
            repo(owner, name).map(|_| answer.body(json!({"sha": COMMIT}).to_string().into()))
        }
        ["api", "models", owner, name, "tree", COMMIT] => repo(owner, name).map(|(_, listing)| {
            let start =
                request.uri().query().unwrap().split_once("cursor=").map_or(0, |(_, start)| start.parse().unwrap());
            let host = request.headers()["host"].to_str().unwrap();
            let link = format!("<http://{host}{path}?recursive=true&cursor={}>; rel=\"next\"", start + PAGE);
            let answer = if start + PAGE < listing.len() { answer.header("link", link) } else { answer };
            answer.body(Value::from_iter(listing.into_iter().skip(start).take(PAGE)).to_string().into())
        }),
        [_, _, "resolve", COMMIT, name] if is_large(name) => {
            Some(answer.status(302).header("location", format!("{}/stored{path}", hub.storage)).body(Body::empty()))
        }
        [owner, name, "resolve", COMMIT, ref rest @ ..] => {
            file(owner, name, rest).map(|bytes| answer.body(bytes.into()))
        }
        ["stored", owner, name, _, _, ref rest @ ..] => {
            file(owner, name, rest).map(|bytes| Ok(large(bytes, range, hub.mishaps.pop_front())))
        }
        _ => None,
    };
    // The real one does not say whether a repository is missing or private.
    found.unwrap_or_else(|| Response::builder().status(401).body(Body::empty())).unwrap()
}

fn large(bytes: Bytes, range: &str, mishap: Option<Mishap>) -> Response {
    let from = range.strip_prefix("bytes=").filter(|_| mishap != Some(Mishap::RangeIgnored));
    let (status, rest) = from.map_or((200, bytes.clone()), |from| {
        (206, bytes.slice(from.trim_end_matches('-').parse::<usize>().unwrap()..))
    });
    let first = |count| stream::iter([Ok::<_, std::io::Error>(rest.slice(..count))]);
    let (status, body) = match mishap {
        Some(Mishap::CutAfter(count)) => (status, Body::from_stream(first(count))),
        Some(Mishap::StallAfter(count)) => (status, Body::from_stream(first(count).chain(stream::pending()))),
        Some(Mishap::FlippedBit) => (status, [&rest[..rest.len() - 1], &[rest[rest.len() - 1] ^ 1]].concat().into()),
        Some(Mishap::Unavailable) => (503, Body::empty()),
        Some(Mishap::RangeIgnored) | None => (status, rest.into()),
    };
    Response::builder().status(status).body(body).unwrap()
}
