//! Conversations and their messages.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use banto_core::text::preview;
use banto_core::{ConversationId, Input, Lane, NewRun, RunId, Status, unique_id};
use banto_runtime::Line;
use banto_store::{Asked, RunFilter};
use banto_tools::Intake;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use schemars::SchemaGenerator;

use super::prelude::*;
use crate::shapes::{JSON, Reply, Shape};

/// The conversation that a user's jobs report to, which is listed first.
pub const SCHEDULED: &str = "scheduled";
const CONVERSATIONS: u32 = 100;

#[derive(Deserialize, JsonSchema)]
pub struct NewMessage {
    text: String,
    /// Your own id for it. The same id in the same conversation gives the same run.
    id: Option<SourceId>,
    /// It gives way to other runs, and waits up to a day for a model that is down.
    #[serde(default)]
    background: bool,
    #[serde(default)]
    attachments: Vec<Attachment>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`id` must be a string or a whole number")]
enum SourceId {
    Text(String),
    Number(u64),
}

#[derive(Deserialize, JsonSchema)]
pub struct Attachment {
    pub name: String,
    /// In base64.
    pub data: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Options {
    /// With `true`, the answer comes when the run has ended or needs approval.
    wait: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Posted {
    #[serde(skip)]
    code: StatusCode,
    run: RunId,
    #[serde(flatten)]
    end: Option<End>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum End {
    Done { reply: String },
    Asks { status: Status, approval: Option<Asked> },
    Early { status: Status, error: Option<String> },
}

#[derive(Serialize, JsonSchema)]
pub struct Messages {
    messages: Vec<Line>,
}

#[derive(Serialize, JsonSchema)]
pub struct Conversations {
    pub conversations: Vec<Conversation>,
}

#[derive(Serialize, JsonSchema)]
pub struct Conversation {
    pub id: ConversationId,
    /// The start of its first message.
    pub title: String,
    pub created_at: Time,
}

pub async fn post(
    visit: Arc<Visit>,
    (Query(options), Body(message)): (Query<Options>, Body<NewMessage>),
) -> Result<Posted> {
    let (runtime, conversation) = (&visit.web.runtime, visit.conversation());
    let wait = parse("wait", options.wait.as_deref())?.unwrap_or(false);
    // Boxed, so that many who wait at once do not each hold the room that this takes.
    let run = Box::pin(accept(&visit, &conversation, message)).await?;
    if !wait {
        return Ok(Posted { code: StatusCode::ACCEPTED, run, end: None });
    }
    let banto_core::Run { status, result, .. } = runtime.wait(&conversation, &run).await?;
    let (code, end) = match status {
        Status::Done => (StatusCode::OK, End::Done { reply: result.unwrap_or_default() }),
        Status::Waiting => (
            StatusCode::ACCEPTED,
            End::Asks { status, approval: visit.store().open_questions(Some(&conversation)).await?.pop() },
        ),
        Status::Cancelled => (StatusCode::CONFLICT, End::Early { status, error: result }),
        _ => (StatusCode::BAD_GATEWAY, End::Early { status, error: result }),
    };
    Ok(Posted { code, run, end: Some(end) })
}

async fn accept(visit: &Visit, conversation: &ConversationId, message: NewMessage) -> Result<RunId> {
    let input = with_files(visit, conversation, message.text, message.attachments).await?;
    let new = NewRun {
        source_id: message.id.map(|id| match id {
            SourceId::Text(text) => text,
            SourceId::Number(number) => number.to_string(),
        }),
        lane: if message.background { Lane::Background } else { Lane::Interactive },
        ..NewRun::message(conversation.clone(), visit.person.clone(), input)
    };
    Ok(visit.web.runtime.accept(new).await?)
}

/// Unlike a chat platform's, a client can send the message again, so one file that cannot be taken refuses it all.
pub async fn with_files(
    visit: &Visit,
    conversation: &ConversationId,
    text: String,
    files: Vec<Attachment>,
) -> Result<Input> {
    let mut input = Input::text(text);
    if files.is_empty() {
        return Ok(input);
    }
    let (project, unique) = (visit.store().picks(conversation).await?.project, unique_id());
    let (attachments, sender) = (&visit.web.attachments, &visit.person);
    let mut intake = Intake { attachments, sender, conversation, project: project.as_deref(), images: Vec::new() };
    for (index, Attachment { name, data }) in files.into_iter().enumerate() {
        let shown = banto_core::text::plain_name(&name);
        let refused = |status, Notice { english, japanese }| {
            Error(status, notice!("`{shown}` cannot be sent. {english}", "`{shown}` は送れません。{japanese}"))
        };
        let unreadable = |_| refused(StatusCode::BAD_REQUEST, notice!("It is not base64.", "base64 ではありません。"));
        let bytes = BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).map_err(unreadable)?;
        intake.check(index, bytes.len() as u64).map_err(|why| refused(StatusCode::PAYLOAD_TOO_LARGE, why))?;
        let line = intake.take(&format!("{unique}-{index}"), &name, bytes).await;
        input.preface.extend([&line.map_err(|why| refused(StatusCode::BAD_REQUEST, why))?, "\n"]);
        input.files.push(shown);
    }
    Ok(Input { images: intake.images, ..input })
}

pub async fn messages(visit: Arc<Visit>, (): ()) -> Result<Json<Messages>> {
    Ok(Json(Messages { messages: Line::transcript(visit.store(), &visit.conversation()).await? }))
}

pub async fn conversations(visit: Arc<Visit>, (): ()) -> Result<Json<Conversations>> {
    let firsts = visit.store().conversations(&visit.person.id, CONVERSATIONS).await?;
    let conversation = |first: banto_core::Run| Conversation {
        title: preview(&[first.input.text, first.input.files.join(" ")].join(" "), 60),
        id: first.conversation,
        created_at: Time::at(first.created_at),
    };
    let scheduled = visit.own_conversation(SCHEDULED);
    let filter =
        RunFilter { conversation: Some(scheduled.clone()), with_upkeep: true, limit: 1, ..RunFilter::default() };
    let pinned = visit.store().runs(&filter).await?.pop();
    let pinned = pinned
        .map(|latest| Conversation { title: visit.t("Scheduled", "予定の通知").into(), ..conversation(latest) });
    let others = firsts.into_iter().filter(|first| first.conversation != scheduled).map(conversation);
    Ok(Json(Conversations { conversations: pinned.into_iter().chain(others).collect() }))
}

impl IntoResponse for Posted {
    fn into_response(self) -> Response {
        (self.code, Json(self)).into_response()
    }
}

impl Reply for Posted {
    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        [200, 202].map(|status| Shape::Reply(status, Some((JSON, generator.subschema_for::<Self>())))).into()
    }
}
