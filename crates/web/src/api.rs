//! The routes.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use banto_core::settings::Value as _;
use banto_core::{ConversationId, Input, Lane, NewRun, Person, RunId, Status};
use banto_runtime::{Answered, Line, RunReport, Runtime};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::ApiError;

type Shared = State<Arc<Runtime>>;
type Id<T> = Result<Path<T>, PathRejection>;

#[derive(Deserialize)]
struct NewMessage {
    text: String,
    id: Option<SourceId>,
    #[serde(default)]
    background: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`id` must be a string or a whole number")]
enum SourceId {
    Text(String),
    Number(u64),
}

#[derive(Deserialize)]
pub struct Options {
    wait: Option<String>,
}

pub async fn health(State(runtime): Shared) -> (StatusCode, &'static str) {
    if runtime.is_ready() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "unavailable") }
}

pub async fn post_message(
    State(runtime): Shared,
    conversation: Id<ConversationId>,
    options: Result<Query<Options>, QueryRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let bad = |why: String| ApiError::new(StatusCode::BAD_REQUEST, why);
    let Path(conversation) = conversation?;
    let wait =
        options?.0.wait.map_or(Ok(false), |wait| bool::parse(&wait)).map_err(|why| bad(format!("wait: {why}.")))?;
    let body = body?;
    let message: NewMessage = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
        .map_err(|error| bad(format!(r#"The body must be JSON like {{"text": "Hello"}}: {error}."#)))?;

    let new = NewRun {
        source_id: message.id.map(|id| match id {
            SourceId::Text(text) => text,
            SourceId::Number(number) => number.to_string(),
        }),
        lane: if message.background { Lane::Background } else { Lane::Interactive },
        ..NewRun::message(conversation.clone(), token_holder(), Input::text(message.text))
    };
    let run = runtime.accept(new).await.map_err(|refusal| ApiError::refused(&refusal, runtime.lang()))?;
    if !wait {
        return Ok((StatusCode::ACCEPTED, Json(json!({"run": run}))));
    }
    let ended = runtime.wait(&conversation, &run).await?;
    let status = match ended.status {
        Status::Done => {
            return Ok((StatusCode::OK, Json(json!({"run": run, "reply": ended.result.unwrap_or_default()}))));
        }
        Status::Waiting => {
            let approval = runtime.store().open_questions(Some(&conversation)).await?.pop();
            return Ok((StatusCode::ACCEPTED, Json(json!({"run": run, "status": ended.status, "approval": approval}))));
        }
        Status::Cancelled => StatusCode::CONFLICT,
        _ => StatusCode::BAD_GATEWAY,
    };
    Ok((status, Json(json!({"run": run, "status": ended.status, "error": ended.result}))))
}

pub async fn messages(State(runtime): Shared, conversation: Id<ConversationId>) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!({"messages": Line::transcript(runtime.store(), &conversation?.0).await?})))
}

pub async fn run(State(runtime): Shared, id: Id<RunId>) -> Result<Json<RunReport>, ApiError> {
    let run = runtime.store().run(&id?.0).await?.ok_or_else(no_such_run)?;
    Ok(Json(RunReport::load(runtime.store(), run).await?))
}

pub async fn cancel(State(runtime): Shared, id: Id<RunId>) -> Result<(StatusCode, Json<Value>), ApiError> {
    let run = runtime.store().run(&id?.0).await?.ok_or_else(no_such_run)?;
    if runtime.cancel(&run.id).await? {
        Ok((StatusCode::ACCEPTED, Json(json!({"run": run.id}))))
    } else {
        Err(ApiError::new(StatusCode::CONFLICT, "The run has already ended."))
    }
}

pub async fn approvals(State(runtime): Shared) -> Result<Json<Value>, ApiError> {
    let store = runtime.store();
    Ok(Json(json!({"open": store.open_questions(None).await?, "rules": store.rules().await?})))
}

pub async fn answer(
    State(runtime): Shared,
    id: Id<String>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, ApiError> {
    let body: Value = serde_json::from_slice(&body?).unwrap_or_default();
    let how = r#"The body must be JSON like {"answer": "once"}, or conversation, always or deny. A question with choices takes a number or words."#;
    let unclear = || ApiError::new(StatusCode::BAD_REQUEST, how);
    let text = body["answer"].as_str().map(String::from).or(body["answer"].as_u64().map(|number| number.to_string()));
    let text = text.ok_or_else(unclear)?;
    match runtime.answer(&id?.0, &text, &token_holder(), None).await? {
        Answered::Taken(answer) => Ok(Json(json!({"answer": answer}))),
        Answered::NotUnderstood => Err(unclear()),
        Answered::NotOpen => {
            Err(ApiError::new(StatusCode::CONFLICT, "No open question has that id. It may be answered or expired."))
        }
    }
}

pub async fn revoke(State(runtime): Shared, id: Id<String>) -> Result<StatusCode, ApiError> {
    let is_revoked = runtime.store().revoke(&id?.0).await?;
    is_revoked
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "No rule has that id."))
}

pub fn token_holder() -> Person {
    Person::admin("api")
}

fn no_such_run() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "There is no run with that id.")
}
