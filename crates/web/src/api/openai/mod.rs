//! The agent as an OpenAI model, for existing chat clients.

mod request;

use axum::http::StatusCode;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use banto_core::{Run, RunId, Status, Step};
use banto_runtime::{RunReport, Runtime};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::changes::{Change, Changes};
use super::events::{Sender, stream_of};
use super::prelude::*;
use crate::shapes::{Events, Reply, Shape};
use request::{Request, Thread};

const MODEL: &str = "banto";

#[derive(Serialize, JsonSchema)]
pub struct Models {
    object: &'static str,
    data: [Model; 1],
}

#[derive(Serialize, JsonSchema)]
pub struct Model {
    id: &'static str,
    object: &'static str,
    created: i64,
    owned_by: &'static str,
}

pub enum Completion {
    Whole(Json<Value>),
    Streamed(Events),
}

/// Cancels the run if the client hangs up, which is how a chat client says stop.
struct Hangup(Option<(Arc<Runtime>, RunId)>);

struct Exchange {
    visit: Arc<Visit>,
    run: Run,
    thread: Thread,
    hangup: Hangup,
    /// Unix milliseconds. A run that this request answers has steps from before.
    began: i64,
}

const AGENT: Model = Model { id: MODEL, object: "model", created: 0, owned_by: MODEL };

pub async fn models(_: Arc<Visit>, (): ()) -> Result<Json<Models>> {
    Ok(Json(Models { object: "list", data: [AGENT] }))
}

pub async fn model(visit: Arc<Visit>, (): ()) -> Result<Json<Model>> {
    let missing = || Error::missing(notice!("The only model is `{MODEL}`.", "モデルは `{MODEL}` だけです。"));
    (visit.id() == MODEL).then_some(Json(AGENT)).ok_or_else(missing)
}

pub async fn complete(visit: Arc<Visit>, Body(request): Body<Request>) -> Result<Completion> {
    let (runtime, began) = (&visit.web.runtime, visit.store().now().await?);
    let (id, thread) = request.admit(&visit).await?;
    let hangup = Hangup(Some((runtime.clone(), id.clone())));
    let run = visit.store().run(&id).await?.ok_or_else(|| Error::conflict(Notice::plain("The run is gone.")))?;
    let exchange = Exchange { visit, run, thread, hangup, began };
    if request.stream == Some(true) {
        let with_usage = request.stream_options.is_some_and(|options| options.include_usage == Some(true));
        return Ok(Completion::Streamed(stream_of(move |sender| exchange.stream(sender, with_usage))));
    }
    let Exchange { visit, run, thread, mut hangup, .. } = exchange;
    let (text, usage) = outcome(&visit, &run, &mut hangup).await?;
    thread.remember(&visit, &text).await?;
    let message = json!({"role": "assistant", "content": text, "refusal": null});
    let mut completion = envelope(
        &run,
        "chat.completion",
        json!([{"index": 0, "message": message, "finish_reason": "stop", "logprobs": null}]),
    );
    completion["usage"] = usage;
    Ok(Completion::Whole(Json(completion)))
}

impl Exchange {
    async fn stream(self, sender: Sender, with_usage: bool) {
        let Self { visit, run, thread, mut hangup, began } = self;
        let send = async |data: String| drop(sender.send(Event::default().data(data)).await);
        let chunk = |choices| envelope(&run, "chat.completion.chunk", choices);
        let delta = |delta: Value, end: Option<&str>| {
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": end}])).to_string()
        };
        let streamed = async {
            send(delta(json!({"role": "assistant", "content": ""}), None)).await;
            let (mut changes, mut sent) = (Changes::of(&visit, &run), Sent::default());
            let mut is_at_rest = false;
            while !is_at_rest {
                // Asked first, so that the last look has every step.
                is_at_rest = visit.web.runtime.at_rest(&run.id).await?.is_some();
                let some = if is_at_rest { changes.now().await? } else { changes.next().await? };
                is_at_rest |= some.is_none();
                for change in some.into_iter().flatten() {
                    let answer = match change {
                        Change::Draft(draft) => draft,
                        // A draft is gone as soon as its tool call starts.
                        Change::Step(at, ref entry)
                            if at >= began
                                && let Step::Replied(reply) = &entry.step
                                && !reply.calls.is_empty() =>
                        {
                            reply.text.clone()
                        }
                        _ => continue,
                    };
                    if let Some(more) = sent.more(&answer) {
                        send(delta(json!({"content": more}), None)).await;
                    }
                }
            }
            let (text, usage) = outcome(&visit, &run, &mut hangup).await?;
            let rest = sent.more(&text);
            thread.remember(&visit, &sent.all).await?;
            send(delta(json!({"content": rest.unwrap_or_default()}), None)).await;
            send(delta(json!({}), Some("stop"))).await;
            if with_usage {
                let mut last = chunk(json!([]));
                last["usage"] = usage;
                send(last.to_string()).await;
            }
            Ok(())
        };
        if let Err(Error(status, why)) = streamed.await {
            send(error(status, why.text(visit.lang)).to_string()).await;
        }
        send("[DONE]".into()).await;
    }
}

/// What a client has been sent cannot be taken back, so an answer that starts afresh gets a paragraph of its own.
#[derive(Default)]
struct Sent {
    all: String,
    answer: String,
}

impl Sent {
    fn more(&mut self, answer: &str) -> Option<String> {
        let answer = answer.trim();
        let more = answer.strip_prefix(&self.answer).map_or_else(|| format!("\n\n{answer}"), String::from);
        (!self.answer.starts_with(answer)).then(|| {
            (self.all, self.answer) = (std::mem::take(&mut self.all) + &more, answer.into());
            more
        })
    }
}

/// The reply and the usage. A question that the run waits on is the reply, and the next message answers it.
async fn outcome(visit: &Visit, run: &Run, hangup: &mut Hangup) -> Result<(String, Value)> {
    let run = visit.web.runtime.wait(&run.conversation, &run.id).await?;
    hangup.0 = None;
    let RunReport { status, reply, error, approval, usage, .. } = RunReport::load(visit.store(), run).await?;
    if let Some(why) = error {
        return Err(Error(
            if status == Status::Cancelled { StatusCode::CONFLICT } else { StatusCode::BAD_GATEWAY },
            Notice::plain(why),
        ));
    }
    let usage = json!({"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.tokens()});
    Ok((reply.or(approval.map(|asked| asked.question)).unwrap_or_default(), usage))
}

fn envelope(run: &Run, object: &str, choices: Value) -> Value {
    json!({"id": format!("chatcmpl-{}", run.id), "object": object, "created": run.created_at / 1000, "model": MODEL, "choices": choices})
}

pub fn error(status: StatusCode, why: &str) -> Value {
    let kind = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
    json!({"error": {"message": why, "type": kind, "param": null, "code": null}})
}

impl Drop for Hangup {
    fn drop(&mut self) {
        // When the daemon is stopping, this task never runs, and the run goes on after the restart.
        if let (Some((runtime, run)), Ok(tokio)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            tokio.spawn(async move { runtime.cancel(&run).await });
        }
    }
}

impl IntoResponse for Completion {
    fn into_response(self) -> Response {
        match self {
            Self::Whole(json) => json.into_response(),
            Self::Streamed(events) => events.into_response(),
        }
    }
}

impl Reply for Completion {
    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        Json::<Value>::shapes(generator).into_iter().chain(Events::shapes(generator)).collect()
    }
}
