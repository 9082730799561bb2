//! A Chat Completions server that answers at once. Unlike the tests' own, it takes any request, streamed or not.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub const REPLY: &str = "Noted, thank you.";
/// The first request with this is never answered.
pub const HELD: &str = "The parcel is behind the shed.";

#[derive(Clone)]
pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Model {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let model = Self { url: format!("http://{}/v1", listener.local_addr()?), requests: Arc::default() };
        let list = async || axum::Json(json!({"data": [{"id": "fake-model", "context_length": 128_000}]}));
        let router = Router::new().route("/v1/chat/completions", post(answer)).route("/v1/models", get(list));
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, router.with_state(model.clone())).into_future());
        Ok(model)
    }

    /// The bodies that have this text and offer tools. Those without are for titles and the like.
    pub fn turns_with(&self, text: &str) -> Vec<String> {
        let requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        requests.iter().filter(|body| body.contains(text) && body.contains("\"tools\"")).cloned().collect()
    }
}

async fn answer(State(model): State<Model>, body: String) -> ([(&'static str, &'static str); 1], String) {
    let is_streamed = body.parse::<Value>().is_ok_and(|request| request["stream"] == true);
    let is_held = body.contains(HELD) && model.turns_with(HELD).is_empty();
    model.requests.lock().unwrap_or_else(PoisonError::into_inner).push(body);
    if is_held {
        std::future::pending::<()>().await;
    }
    let (kind, field, object) = match is_streamed {
        true => ("text/event-stream", "delta", "chat.completion.chunk"),
        false => ("application/json", "message", "chat.completion"),
    };
    let reply = json!({
        "id": "c", "object": object, "created": 0, "model": "fake-model",
        "choices": [{"index": 0, field: {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 200, "completion_tokens": 5, "total_tokens": 205},
    });
    (
        [("content-type", kind)],
        if is_streamed { format!("data: {reply}\n\ndata: [DONE]\n\n") } else { reply.to_string() },
    )
}
