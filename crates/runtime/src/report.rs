//! Runs and conversations as scripts see them. The HTTP API and `--json` share these shapes.

use banto_core::{ConversationId, Entry, PersonId, Run, RunId, RunKind, Status, Step};
use banto_store::{Asked, Delivery, Store, StoreError, UsageRow};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Serialize, JsonSchema)]
pub struct RunReport {
    pub run: RunId,
    pub status: Status,
    pub kind: RunKind,
    pub conversation: ConversationId,
    pub person: PersonId,
    pub untrusted: bool,
    #[schemars(with = "Option<String>")]
    pub created_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    pub text: String,
    pub reply: Option<String>,
    pub error: Option<String>,
    /// The question that it is waiting for an answer to.
    pub approval: Option<Asked>,
    pub notices: Vec<String>,
    /// The tools that really ran, whatever the reply claims.
    pub tools: Vec<String>,
    pub usage: UsageRow,
    pub deliveries: Vec<Delivery>,
    #[serde(skip)]
    pub steps: Vec<Entry>,
}

impl RunReport {
    pub async fn load(store: &Store, run: Run) -> Result<Self, StoreError> {
        let steps = store.steps(&run.id).await?;
        let (mut notices, mut tools) = (Vec::new(), Vec::new());
        for entry in &steps {
            match &entry.step {
                Step::Notice { text } => notices.push(text.clone()),
                Step::ToolResult { result, .. } if !result.failed => tools.push(result.tool.clone()),
                _ => {}
            }
        }
        let (reply, error) = if run.status == Status::Done { (run.result, None) } else { (None, run.result) };
        let time = |millisecond| Timestamp::from_millisecond(millisecond).ok();
        Ok(Self {
            usage: UsageRow::total(&store.run_usage(&run.id).await?),
            approval: store
                .open_questions(Some(&run.conversation))
                .await?
                .into_iter()
                .find(|asked| asked.run == run.id),
            deliveries: store.deliveries(&run.id).await?,
            run: run.id,
            status: run.status,
            kind: run.kind,
            conversation: run.conversation,
            person: run.person.id,
            untrusted: run.untrusted,
            created_at: time(run.created_at),
            finished_at: run.finished_at.and_then(time),
            text: run.input.text,
            reply,
            error,
            notices,
            tools,
            steps,
        })
    }
}

/// Something that a person said or was told.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Line {
    pub role: Speaker,
    pub text: String,
    pub run: RunId,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    User,
    Assistant,
    /// banto itself, asking for approval or saying why there is no reply.
    Notice,
}

impl Line {
    /// The whole conversation, oldest first, with each answer after its message.
    pub async fn transcript(store: &Store, conversation: &ConversationId) -> Result<Vec<Self>, StoreError> {
        let (mut lines, questions) = (Vec::new(), store.questions(conversation).await?);
        for run in store.history(conversation).await? {
            if run.duty().is_none() {
                lines.push(Self { role: Speaker::User, text: run.input.text, run: run.id.clone() });
            }
            let asked = questions.iter().filter(|asked| asked.run == run.id);
            lines.extend(asked.map(|asked| Self {
                role: Speaker::Notice,
                text: asked.question.clone(),
                run: run.id.clone(),
            }));
            let role = if run.status == Status::Done { Speaker::Assistant } else { Speaker::Notice };
            lines.extend(run.result.map(|text| Self { role, text, run: run.id }));
        }
        Ok(lines)
    }
}
