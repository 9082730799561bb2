//! A run is one accepted piece of work.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Amount, ConversationId, Duty, Image, PersonId, Place, RunId};

/// What a source of work hands to the runtime.
#[derive(Clone, Debug)]
pub struct NewRun {
    pub kind: RunKind,
    pub conversation: ConversationId,
    /// The source's own id for this work. A second run with the same id in the conversation is the first one.
    pub source_id: Option<String>,
    pub person: Person,
    pub audience: Audience,
    /// Text from someone other than the asker is, or has been, in front of the model.
    pub untrusted: bool,
    pub lane: Lane,
    /// Where the result is delivered. With none, the asker fetches it.
    pub place: Option<Place>,
    /// Unix milliseconds before which the run does not start.
    pub wake_at: i64,
    pub input: Input,
}

impl NewRun {
    /// Posts `text` with no model call.
    pub fn report(
        conversation: ConversationId,
        place: Option<Place>,
        person: Person,
        duty: Duty,
        text: String,
    ) -> Self {
        let input = Input { duty: Some(Box::new(duty)), ..Input::text(text) };
        Self { kind: RunKind::report(), lane: Lane::Control, place, ..Self::message(conversation, person, input) }
    }

    /// A private message to the agent, to be answered now.
    pub fn message(conversation: ConversationId, person: Person, input: Input) -> Self {
        Self {
            kind: RunKind::chat(),
            conversation,
            source_id: None,
            audience: Audience::Person(person.id.clone()),
            person,
            untrusted: !input.images.is_empty() || !input.preface.is_empty(),
            lane: Lane::Interactive,
            place: None,
            wake_at: 0,
            input,
        }
    }
}

/// A stored run.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub kind: RunKind,
    pub conversation: ConversationId,
    pub parent: Option<RunId>,
    pub person: Person,
    pub audience: Audience,
    pub untrusted: bool,
    pub lane: Lane,
    pub place: Option<Place>,
    pub input: Input,
    /// Its conversation's, when it was last claimed.
    pub picks: Picks,
    pub status: Status,
    /// The reply of a run that is done, or why it failed or was cancelled.
    pub result: Option<String>,
    /// Unix milliseconds.
    pub created_at: i64,
    pub finished_at: Option<i64>,
}

impl Run {
    pub fn duty(&self) -> Option<&Duty> {
        self.input.duty.as_deref()
    }
}

/// What `/backend`, `/model` and `/project` have set for a conversation. Whatever is `None` comes from the settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Picks {
    pub backend: Option<String>,
    pub model: Option<String>,
    /// With every link resolved.
    pub project: Option<PathBuf>,
}

/// Names the engine that works on a run. A process claims only the kinds that it has an engine for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct RunKind(pub String);

impl RunKind {
    pub fn chat() -> Self {
        Self("chat".into())
    }

    /// Updates memory after a person's turns.
    pub fn evaluate() -> Self {
        Self("evaluate".into())
    }

    /// Makes the vectors that memory lacks.
    pub fn index() -> Self {
        Self("index".into())
    }

    /// Merges and rewrites memory.
    pub fn tidy() -> Self {
        Self("tidy".into())
    }

    /// The commands that set or show a conversation's [`Picks`], and `/diff`.
    pub fn picks() -> Self {
        Self("picks".into())
    }

    /// The `/schedule` command.
    pub fn schedule() -> Self {
        Self("schedule".into())
    }

    /// A message that needs no model, and is delivered as it is.
    pub fn report() -> Self {
        Self("report".into())
    }

    /// Looks at the forges for work.
    pub fn poll() -> Self {
        Self("poll".into())
    }

    /// One round of a social account's loop.
    pub fn social() -> Self {
        Self("social".into())
    }

    /// Something that a person has posted to banto. Memory takes it in as it does a chat.
    pub fn heard() -> Self {
        Self("heard".into())
    }

    /// A notice from karakuri-world.
    pub fn world() -> Self {
        Self("world".into())
    }

    /// A coding task.
    pub fn task() -> Self {
        Self("task".into())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Goes before the text: what was attached, or what a client says came before. The asker may not have written it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub preface: String,
    /// The names of the attachments that the preface tells of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// A JSON Schema that the reply should follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Flags such as `--model ollama/qwen3`. A process that takes the run over and has other values must not answer it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub insists_on: Vec<String>,
    /// An admin has waived approvals for this one run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_approvals: bool,
    /// Unix milliseconds, for a message that arrived late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<i64>,
    /// What the surface needs in order to brief the engine and to answer. Erasing a person clears `message.quoted` in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Value>>,
    /// Where the asker reads later messages, if that is not the run's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_at: Option<Place>,
    /// The origin has attachments.
    #[serde(skip)]
    pub has_files: bool,
    /// Set if the scheduler queued the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duty: Option<Box<Duty>>,
    /// A coding task's, in place of the budget for one run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Amount>,
}

impl Input {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    pub id: PersonId,
    pub role: Role,
}

impl Person {
    /// Whoever is at the terminal.
    pub fn operator() -> Self {
        Self::admin("terminal")
    }

    pub fn admin(id: &str) -> Self {
        Self { id: PersonId::new(id), role: Role::Admin }
    }

    /// banto itself, at the operator's work.
    pub fn system() -> Self {
        Self { id: PersonId::new("system"), role: Role::System }
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// Their own words need no caution: an admin's, or those of a job that an admin made.
    pub fn is_trusted(&self) -> bool {
        matches!(self.role, Role::Admin | Role::System)
    }

    pub fn may_stop(&self, run: &Run) -> bool {
        self.is_admin() || self.id == run.person.id
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Member,
    Guest,
    System,
}

/// Who can read a run's reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    Person(PersonId),
    /// Everyone in one server or workspace.
    Group(String),
    /// Fewer than that. With a `group`, all who are here can read its open channels too.
    Channel {
        id: String,
        group: Option<String>,
    },
    Everyone,
}

/// Which runs go first when there are more than workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A command that is over at once, so it waits neither for its conversation nor for a worker.
    Control = -1,
    /// Someone is waiting for the answer, so an outage is reported at once.
    Interactive = 0,
    /// Nobody is waiting, so the run waits out an outage.
    Background = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Paused,
    Done,
    Failed,
    Cancelled,
}

impl Status {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
