//! A scripted model server that speaks all four wires, and refuses a malformed history as real ones do.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::task::JoinHandle;

use crate::{Answer, Seen, Wire, until};

pub struct FakeModel {
    /// Such as `http://127.0.0.1:1234`.
    pub origin: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    answer: Box<dyn Fn(&Seen) -> Answer + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    /// Whether the evaluator's requests are the test's business. If not, they are told that there is nothing to remember.
    evaluates: AtomicBool,
    embedded: Mutex<Vec<String>>,
}

impl FakeModel {
    /// What `/api/show` gives as the trained context length.
    pub const TRAINED_LENGTH: u64 = 12_000;

    pub fn start(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let (seen, evaluates, embedded) = Default::default();
        let shared = Arc::new(Shared { answer: Box::new(answer), seen, evaluates, embedded });
        let on = |wire| post(move |State(shared), headers, body| respond(shared, wire, headers, body));
        let shown =
            json!({"model_info": {"general.architecture": "fake", "fake.context_length": Self::TRAINED_LENGTH}});
        let tags = json!({"models": [{"name": "nomic-embed-text:latest"}, {"name": "fake:latest"}]});
        let router = Router::new()
            .route("/v1/chat/completions", on(Wire::Chat))
            .route("/v1/responses", on(Wire::Responses))
            .route("/v1/messages", on(Wire::Anthropic))
            .route("/api/chat", on(Wire::Ollama))
            .route("/v1/embeddings", post(embed))
            .route("/api/show", post(async || Json(shown)))
            .route("/api/tags", get(async || Json(tags)))
            .route("/v1/models", get(async || Json(json!({"data": [{"id": "fake"}]}))))
            .layer(DefaultBodyLimit::disable())
            .with_state(shared.clone());
        let (origin, server) = listen(router);
        Self { origin, shared, server }
    }

    /// Gives these answers in turn, and the last one ever after.
    pub fn script(answers: impl IntoIterator<Item = Answer>) -> Self {
        let (answers, next) = (Vec::from_iter(answers), AtomicUsize::new(0));
        Self::start(move |_| answers[next.fetch_add(1, Ordering::Relaxed).min(answers.len() - 1)].clone())
    }

    /// Answers `X` with `re: X`.
    pub fn echo() -> Self {
        Self::start(|seen| Answer::text(format!("re: {}", seen.said())))
    }

    pub fn evaluating(self) -> Self {
        self.shared.evaluates.store(true, Ordering::Relaxed);
        self
    }

    pub fn embedded(&self) -> Vec<String> {
        self.shared.embedded.lock().unwrap().clone()
    }

    /// The well-formed requests so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    pub fn last(&self) -> Seen {
        self.shared.seen.lock().unwrap().last().expect("the model was never called").clone()
    }

    pub fn count(&self) -> usize {
        self.shared.seen.lock().unwrap().len()
    }

    pub async fn until_called(&self, count: usize) {
        until(&format!("the model has been called {count} times"), async || self.count() >= count).await;
    }
}

impl Drop for FakeModel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// Returns the origin.
pub(crate) fn listen(router: Router) -> (String, JoinHandle<()>) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let listener = socket.listen(4096).unwrap().tap_io(|stream| stream.set_nodelay(true).unwrap());
    (origin, tokio::spawn(async { axum::serve(listener, router).await.unwrap() }))
}

/// One dimension for each of a few meanings, and one for all else. The word `unembeddable` is refused.
async fn embed(State(shared): State<Arc<Shared>>, Json(request): Json<Value>) -> Result<Json<Value>, StatusCode> {
    if request["input"].to_string().contains("unembeddable") {
        return Err(StatusCode::BAD_REQUEST);
    }
    let meanings = [["puppy", "dog"], ["automobile", "car"]];
    let texts =
        Vec::from_iter(request["input"].as_array().unwrap().iter().map(|text| text.as_str().unwrap().to_owned()));
    let row = |(index, text): (usize, &String)| {
        let has = meanings.map(|words| f64::from(words.iter().any(|word| text.contains(word))));
        json!({"index": index, "embedding": [has[0], has[1], 0.1]})
    };
    let data = Value::from_iter(texts.iter().enumerate().rev().map(row));
    shared.embedded.lock().unwrap().extend(texts);
    Ok(Json(json!({"data": data})))
}

async fn respond(shared: Arc<Shared>, wire: Wire, headers: HeaderMap, body: String) -> Response {
    let size = body.len();
    let answer = match Seen::read(wire, headers, body) {
        Ok(seen) if seen.is_for_evaluation() && !shared.evaluates.load(Ordering::Relaxed) => {
            Answer::text(r#"{"diaryEntry": ""}"#).usage(1, 1, 0)
        }
        Ok(seen) => {
            let answer = (shared.answer)(&seen);
            shared.seen.lock().unwrap().push(seen);
            answer
        }
        Err(why) => Answer::error(400, &format!("malformed history: {why}")),
    };
    stream(answer, Some(wire), size).await
}

pub(crate) async fn stream(answer: Answer, wire: Option<Wire>, size: usize) -> Response {
    if !answer.delay.is_zero() {
        tokio::time::sleep(answer.delay).await;
    }
    let response = Response::builder().status(answer.status.unwrap_or(200));
    let response = answer.headers.iter().fold(response, |response, (name, value)| response.header(*name, value));
    let chunks = futures_util::stream::iter(answer.chunks(wire, size)).enumerate().then(move |(index, chunk)| {
        let pause = answer.pause.clone().filter(|(at, _)| *at == index);
        async move {
            if !answer.between_chunks.is_zero() {
                tokio::time::sleep(answer.between_chunks).await;
            }
            if let Some((_, gate)) = pause {
                gate.pass().await;
            }
            Ok::<_, Infallible>(chunk)
        }
    });
    response.body(Body::from_stream(chunks)).unwrap()
}
