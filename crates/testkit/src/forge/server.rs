//! What the fake GitHub and GitLab share: their state, git over HTTP, paging, ETags and faults.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;

use super::{At, FAKE_TOKEN, Item, Kind, git, github, gitlab, spec};
use crate::model::listen;

pub struct World {
    kind: Kind,
    pub(super) origin: String,
    /// Another host, which has the logs of GitHub Actions.
    pub(super) log_origin: String,
    folder: PathBuf,
    pub(super) entries: Vec<Entry>,
    pub labels: Vec<String>,
    /// Besides `acme/shop`, the organisation has this many that are empty.
    pub other_repositories: usize,
    /// A commit, whether it has passed, and the log. A later one replaces an earlier.
    pub(super) ci: Vec<(String, Option<bool>, String)>,
    /// What CI says of a commit that has no entry, in the forge's own word. Without one, it says nothing.
    pub ci_state: Option<&'static str>,
    last_id: u64,
    pub requests: Vec<Request>,
    /// Each answers one request whose `METHOD PATH` holds the text.
    pub faults: Vec<(&'static str, Fault)>,
    /// What becomes of the answer to each write, the first time that it is made.
    pub after_each_write: Option<Fault>,
    written: HashSet<String>,
    pub hung: usize,
    pub(super) breaches: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Fault {
    Answer(u16, Vec<(&'static str, String)>),
    Hang,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: HashMap<String, String>,
    pub body: Value,
    pub status: u16,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub item: Item,
    /// The event's id, who added a label, and which.
    pub labelled: Vec<(u64, String, String)>,
    pub notes: Vec<Note>,
}

#[derive(Clone)]
pub(super) struct Note {
    pub id: u64,
    pub by: String,
    pub text: String,
    pub kind: NoteKind,
}

#[derive(Clone, PartialEq)]
pub(super) enum NoteKind {
    Comment,
    Review,
    Remark { file: String, reply_to: Option<u64> },
}

pub(super) type Reply = Result<(u16, Value), (u16, &'static str)>;

pub(super) async fn start(kind: Kind, folder: &Path) -> (Arc<Mutex<World>>, String, JoinHandle<()>) {
    let world = Arc::new(Mutex::new(World {
        kind,
        origin: String::new(),
        log_origin: String::new(),
        folder: folder.into(),
        entries: Vec::new(),
        labels: Vec::new(),
        other_repositories: 0,
        ci: Vec::new(),
        ci_state: None,
        last_id: 100,
        requests: Vec::new(),
        faults: Vec::new(),
        after_each_write: None,
        written: HashSet::new(),
        hung: 0,
        breaches: Vec::new(),
    }));
    let (origin, server) =
        listen(Router::new().fallback(respond).layer(DefaultBodyLimit::disable()).with_state(world.clone()));
    let repository = {
        let mut world = world.lock().unwrap();
        (world.origin, world.log_origin) = (origin.clone(), origin.replace("127.0.0.1", "localhost"));
        world.repository()
    };
    assert!(
        git()
            .args(["init", "--quiet", "--bare", "--initial-branch=main"])
            .arg(repository)
            .status()
            .await
            .unwrap()
            .success()
    );
    (world, origin, server)
}

impl World {
    pub fn repository(&self) -> PathBuf {
        self.folder.join("acme/shop.git")
    }

    pub(super) fn repositories(&self) -> Vec<String> {
        ["acme/shop".into()]
            .into_iter()
            .chain((0..self.other_repositories).map(|number| format!("acme/other{number}")))
            .collect()
    }

    /// With a branch, it is a pull request.
    pub(super) fn add(&mut self, by: &str, title: &str, body: &str, branch: Option<&str>) -> At {
        let is_alike = |entry: &&Entry| self.kind == Kind::GitHub || entry.item.branch.is_empty() == branch.is_none();
        let number = self.entries.iter().filter(is_alike).count() as u64 + 1;
        let item = Item {
            at: if branch.is_some() { At::Pull(number) } else { At::Issue(number) },
            title: title.into(),
            body: body.into(),
            author: by.into(),
            labels: Vec::new(),
            assignees: Vec::new(),
            reviewers: Vec::new(),
            is_open: true,
            is_draft: false,
            branch: branch.unwrap_or_default().into(),
            comments: Vec::new(),
        };
        self.entries.push(Entry { item: item.clone(), labelled: Vec::new(), notes: Vec::new() });
        item.at
    }

    pub fn clear_labels(&mut self, at: At) {
        self.entry(at).item.labels.clear();
    }

    pub(super) fn entry(&mut self, at: At) -> &mut Entry {
        self.entries.iter_mut().find(|entry| entry.item.at == at).unwrap()
    }

    pub(super) fn label(&mut self, by: &str, at: At, name: &str) {
        self.last_id += 1;
        let (id, entry) = (self.last_id, self.entry(at));
        if !entry.item.labels.iter().any(|label| label == name) {
            entry.item.labels.push(name.into());
            entry.labelled.push((id, by.into(), name.into()));
        }
    }

    pub(super) fn note(&mut self, at: At, by: &str, text: &str, kind: NoteKind) -> Note {
        self.last_id += 1;
        let note = Note { id: self.last_id, by: by.into(), text: text.into(), kind };
        self.entry(at).notes.push(note.clone());
        note
    }

    pub(super) fn note_mut(&mut self, id: &str) -> Result<&mut Note, (u16, &'static str)> {
        self.entries
            .iter_mut()
            .flat_map(|entry| &mut entry.notes)
            .find(|note| note.id.to_string() == id)
            .ok_or((404, "Not Found"))
    }

    pub(super) fn commit_of(&self, branch: &str) -> Option<String> {
        Some(std::fs::read_to_string(self.repository().join("refs/heads").join(branch)).ok()?.trim().into())
    }

    /// With its place in the list, which serves as the id of its run and its job.
    pub(super) fn ci_of(&self, commit: &str) -> Option<(usize, Option<bool>)> {
        self.ci
            .iter()
            .rposition(|(own, ..)| own == commit)
            .map(|index| (index, self.ci[index].1))
            .or(self.ci_state.map(|_| (self.ci.len(), None)))
    }

    fn answer(&mut self, request: &mut Request, headers: &HeaderMap) -> Option<Response> {
        let name = format!("{} {}", request.method, request.path);
        if let Some(index) = self.faults.iter().position(|(part, _)| name.contains(part)) {
            let (_, fault) = self.faults.remove(index);
            return self.fail(fault);
        }
        let given = |name: &str| headers.get(name).map(|value| value.to_str().unwrap());
        if let Some(job) = request.path.strip_prefix("/logs/") {
            self.breaches.extend(given("authorization").map(|_| "the token went to the host of the logs".into()));
            return Some(Response::new(self.ci[job.parse::<usize>().unwrap()].2.clone().into()));
        }
        let reply = match self.kind {
            Kind::GitHub if given("authorization") == Some(&format!("Bearer {FAKE_TOKEN}")) => {
                github::route(self, request)
            }
            Kind::GitLab if given("private-token") == Some(FAKE_TOKEN) => gitlab::route(self, request),
            _ => Err((401, "Bad credentials")),
        };
        let (status, mut body) = reply.unwrap_or_else(|(status, message)| (status, json!({"message": message})));
        let mut response = Response::builder().status(status);
        if let Value::Array(all) = &mut body
            && request.method == "GET"
        {
            let number = |name: &str| request.query.get(name).map(|number| number.parse::<usize>().unwrap());
            let (page, size) = (number("page").unwrap_or(1), number("per_page").unwrap_or(20).min(100));
            if all.len() > page * size {
                let mut next = url::Url::parse(&format!("{}{}", self.origin, request.path)).unwrap();
                next.query_pairs_mut()
                    .extend_pairs(request.query.iter().filter(|(name, _)| *name != "page"))
                    .append_pair("page", &(page + 1).to_string());
                response = response.header("link", format!(r#"<{next}>; rel="next""#));
            }
            *all = all.iter().skip((page - 1) * size).take(size).cloned().collect();
        }
        self.breaches.extend(spec::breach(self.kind, request, status, &body));
        let (text, hash) = (
            body.as_str().map_or_else(|| body.to_string(), String::from),
            BuildHasherDefault::<DefaultHasher>::default(),
        );
        let etag = format!(r#"W/"{:x}""#, hash.hash_one(&text));
        match self.after_each_write.clone() {
            Some(fault)
                if request.method != "GET"
                    && !name.contains("/comments/")
                    && !name.contains("/notes/")
                    && self.written.insert(format!("{name} {}", request.body)) =>
            {
                self.fail(fault)
            }
            _ if status == 302 => Some(response.header("location", text).body(Body::empty()).unwrap()),
            _ if status != 200 || request.method != "GET" => Some(response.body(text.into()).unwrap()),
            _ if given("if-none-match") == Some(&etag) => {
                Some(Response::builder().status(304).body(Body::empty()).unwrap())
            }
            _ => Some(response.header("etag", etag).body(text.into()).unwrap()),
        }
    }

    /// `None` for no answer at all.
    fn fail(&mut self, fault: Fault) -> Option<Response> {
        let Fault::Answer(status, headers) = fault else {
            self.hung += 1;
            return None;
        };
        let response = headers
            .into_iter()
            .fold(Response::builder().status(status), |response, (name, value)| response.header(name, value));
        Some(response.body(json!({"message": "scripted trouble"}).to_string().into()).unwrap())
    }
}

async fn respond(
    State(world): State<Arc<Mutex<World>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if uri.path().contains(".git/") {
        return serve_git(&world, &method, &uri, &headers, body).await;
    }
    let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let mut request = Request { method: method.to_string(), path: uri.path().into(), query, body, status: 0 };
    let response = {
        let mut world = world.lock().unwrap();
        let response = world.answer(&mut request, &headers);
        request.status = response.as_ref().map_or(0, |response| response.status().as_u16());
        world.requests.push(request);
        response
    };
    match response {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

async fn serve_git(world: &Mutex<World>, method: &Method, uri: &Uri, headers: &HeaderMap, body: Bytes) -> Response {
    let (root, user) = {
        let world = world.lock().unwrap();
        (world.folder.clone(), if world.kind == Kind::GitLab { "oauth2" } else { "x-access-token" })
    };
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    if header("authorization") != format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{FAKE_TOKEN}"))) {
        return Response::builder().status(401).body(Body::empty()).unwrap();
    }
    let mut command = git();
    command.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "bot"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    tokio::spawn(async move { input.write_all(&body).await });
    let output = child.wait_with_output().await.unwrap().stdout;
    let (head, body) = output.split_at(output.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    let lines = std::str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": "));
    let response = lines.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(value.split(' ').next().unwrap()),
        _ => response.header(name, value),
    });
    response.body(body.to_vec().into()).unwrap()
}

pub(super) const PEOPLE: [&str; 3] = ["bot", "alice", "mallory"];

pub(super) fn id_of(login: &str) -> usize {
    PEOPLE.iter().position(|known| *known == login).map_or(99, |index| index + 1)
}

/// Later ids have later times.
pub(super) fn time_of(id: u64) -> String {
    format!("2026-01-01T00:{:02}:{:02}Z", id / 60, id % 60)
}

pub(super) fn text<'a>(request: &'a Request, field: &str) -> &'a str {
    request.body[field].as_str().unwrap_or_default()
}

pub(super) fn decoded(text: &str) -> String {
    url::form_urlencoded::parse(text.as_bytes()).map(|(name, _)| name).collect()
}
