//! A task: what was asked, and how far it has got. It is saved whole after each phase.

mod progress;

use banto_core::{
    Amount, Audience, ConversationId, Input, Lane, NewRun, Person, PersonId, Place, Role, RunId, RunKind,
};
use banto_store::{StoreError, TaskRow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::forges::{Item, Spot, User};
pub(crate) use progress::{Ci, Counts, Progress, TestsAlone, Thread};
pub use progress::{PlanStep, Proof, Ran, StepState};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: RunId,
    pub run: RunId,
    pub(crate) step: i64,
    pub(crate) created_at: i64,
    pub ended_at: Option<i64>,
    pub status: Status,
    pub(crate) phase: Phase,
    pub(crate) request: Request,
    pub(crate) reason: Reason,
    pub(crate) starter: User,
    /// Who pays for it.
    pub person: PersonId,
    pub(crate) chat: Option<Chat>,
    pub(crate) pull: Option<PullLink>,
    pub(crate) branch: Option<Branch>,
    #[serde(flatten)]
    pub(crate) progress: Progress,
}

/// As it stood when someone with write access asked for it, so that a later edit gives no orders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub forge: String,
    pub at: Spot,
    pub title: String,
    pub body: String,
    pub author: User,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Label,
    Chat,
    Retry,
    /// A comment on an earlier task's pull request.
    Review,
    /// CI failed after an earlier task had ended.
    Ci,
    /// coding_agent began it, and kept no copy of the request.
    Imported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TaskStatus")]
pub enum Status {
    Queued,
    Running,
    /// For an answer, for CI, or for a service to come back.
    Waiting,
    Paused,
    Done,
    Failed,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Claim,
    Open,
    Gather,
    Ask {
        question: String,
        since: i64,
        then: Box<Phase>,
    },
    Plan,
    SetUp,
    MendSetUp {
        output: String,
    },
    Execute,
    Reflect,
    Replan {
        why: String,
    },
    Verify,
    /// One turn of the model, with no plan.
    Work(Errand),
    Commit,
    Prove,
    Publish,
    Watch {
        since: i64,
    },
    Close(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Errand {
    Request,
    Comments,
    Checks,
    /// Something keeps the files from being committed as they are.
    Tidy {
        ask: String,
    },
    Ci {
        logs: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Done,
    Failed(String),
    Stopped(String),
}

/// The conversation that asked for the task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chat {
    pub conversation: ConversationId,
    pub place: Option<Place>,
    pub person: Person,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PullLink {
    pub at: Spot,
    pub url: String,
    /// banto opened it. A person's stays a draft if they made it one, and only comments that name the bot start a task.
    pub is_own: bool,
    /// It is banto that made it a draft.
    pub is_held: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Branch {
    pub name: String,
    pub url: String,
    pub base: String,
    pub base_url: String,
}

impl Task {
    pub(crate) fn new(request: Request, reason: Reason, starter: User) -> Self {
        Self {
            id: RunId::new(""),
            run: RunId::new(""),
            step: 0,
            created_at: 0,
            ended_at: None,
            status: Status::Queued,
            phase: Phase::Claim,
            person: PersonId::new(format!("{}:{}", request.forge, starter.login)),
            request,
            reason,
            starter,
            chat: None,
            pull: None,
            branch: None,
            progress: Progress::default(),
        }
    }

    /// Another go at the same request.
    pub(crate) fn again(&self, reason: Reason, starter: User) -> Self {
        let Progress { heard, environment, setup, checks, proof, summary, counts, .. } = self.progress.clone();
        let progress = match reason {
            Reason::Review if self.status == Status::Failed => {
                Progress { is_after_failure: true, ..Progress::default() }
            }
            Reason::Review => Progress { heard, environment, setup, checks, proof, summary, ..Progress::default() },
            Reason::Ci => {
                let counts = Counts { ci_fixes: counts.ci_fixes, ..Counts::default() };
                Progress { heard, environment, setup, checks, proof, summary, counts, ..Progress::default() }
            }
            _ => Progress::default(),
        };
        let pull = self.pull.clone().filter(|_| reason != Reason::Retry);
        let mut task =
            Self { pull, chat: self.chat.clone(), progress, ..Self::new(self.request.clone(), reason, starter) };
        if matches!(reason, Reason::Ci | Reason::Retry) {
            task.person = self.person.clone();
        }
        task
    }

    /// It goes on from an earlier task's work, with no plan.
    pub(crate) fn is_follow_up(&self) -> bool {
        matches!(self.reason, Reason::Review | Reason::Ci) && !self.progress.is_after_failure
    }

    /// The issue, if there is one, and then the pull request.
    pub(crate) fn spots(&self) -> Vec<Spot> {
        let mut spots =
            Vec::from_iter([self.request.at.clone()].into_iter().chain(self.pull.iter().map(|pull| pull.at.clone())));
        spots.dedup();
        spots
    }

    pub(crate) fn main_spot(&self) -> &Spot {
        self.pull.as_ref().map_or(&self.request.at, |pull| &pull.at)
    }

    pub(crate) fn talks_at(&self) -> &Spot {
        self.progress.talks_at.as_ref().unwrap_or(if self.is_follow_up() { self.main_spot() } else { &self.request.at })
    }

    pub(crate) fn subject(&self) -> String {
        key_of(&self.request.forge, &self.request.at)
    }

    pub(crate) fn conversation(&self) -> ConversationId {
        ConversationId::new(format!("task:{}", self.subject()))
    }

    pub(crate) fn error(&self) -> Option<&str> {
        if let Phase::Close(Ending::Failed(why) | Ending::Stopped(why)) = &self.phase { Some(why) } else { None }
    }

    /// Text from the forge is in it from the start.
    pub(crate) fn new_run(&self, source_id: Option<String>, budget: Amount) -> NewRun {
        let Request { at, title, .. } = &self.request;
        let input = Input { budget: Some(budget), ..Input::text(format!("{at} {title}")) };
        let person = Person { id: self.person.clone(), role: Role::System };
        NewRun {
            kind: RunKind::task(),
            source_id,
            audience: Audience::Everyone,
            untrusted: true,
            lane: Lane::Background,
            ..NewRun::message(self.conversation(), person, input)
        }
    }

    pub(crate) fn row(&self) -> TaskRow {
        TaskRow {
            id: self.id.clone(),
            run: self.run.clone(),
            subject: self.subject(),
            pull: self.pull.as_ref().map(|pull| key_of(&self.request.forge, &pull.at)),
            status: self.status.name().into(),
            step: self.step,
            created_at: self.created_at,
            ended_at: self.ended_at,
            body: serde_json::json!(self).to_string(),
        }
    }

    pub(crate) fn from_row(row: &TaskRow) -> Result<Self, StoreError> {
        let TaskRow { id, run, step, created_at, ended_at, body, .. } = row.clone();
        Ok(Self { id, run, step, created_at, ended_at, ..serde_json::from_str(&body)? })
    }
}

/// Names an item in the store. Forges ignore letter case in a repository's name.
pub(crate) fn key_of(forge: &str, at: &Spot) -> String {
    format!("{forge}:{at}").to_lowercase()
}

impl Request {
    pub fn new(forge: &str, item: &Item) -> Self {
        let Item { at, title, body, author, url, .. } = item.clone();
        Self { forge: forge.into(), at, title, body, author, url }
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        ["queued", "running", "waiting", "paused", "done", "failed", "stopped"][self as usize]
    }
}

impl Ending {
    pub fn status(&self) -> Status {
        match self {
            Self::Done => Status::Done,
            Self::Failed(_) => Status::Failed,
            Self::Stopped(_) => Status::Stopped,
        }
    }
}
