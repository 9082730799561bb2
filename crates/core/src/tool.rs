//! A tool is a name, a description, a schema, its effects and one call.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Audience, ConversationId, Duty, Image, Person, Place, Run, RunId};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// Other names that it answers to.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether it is worth its room in this run's requests. One that is not can still be called.
    fn suits(&self, _run: &Run) -> bool {
        true
    }

    /// What any call can do. The gate decides from these who may use it, and recovery whether to repeat a call.
    fn effects(&self) -> &'static [Effect];

    /// Whether a second call with the same key does nothing more, which makes it safe to repeat after a crash.
    fn is_idempotent(&self) -> bool {
        self.effects()
            .iter()
            .all(|effect| matches!(effect, Effect::ReadsPrivate | Effect::ReadsUntrusted | Effect::ReadsWeb))
    }

    /// What takes this call beyond ordinary work. An error is text for the model to act on.
    async fn concerns(&self, _arguments: &Map<String, Value>, _call: &Call) -> Result<Vec<Concern>, String> {
        Ok(Vec::new())
    }

    /// An error is text for the model to act on.
    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String>;
}

#[derive(Clone, Debug)]
pub struct Call {
    pub run: RunId,
    pub person: Person,
    pub audience: Audience,
    /// Where the run's result goes.
    pub place: Option<Place>,
    /// `RUN/KEY`: unique to this call, and the same when it is repeated.
    pub key: String,
    /// Untrusted text is in the context.
    pub marked: bool,
    pub conversation: ConversationId,
    /// Where the asker reads later messages.
    pub reads_at: Option<Place>,
    pub duty: Option<Duty>,
    /// The folder to work in, if that is not the workspace.
    pub project: Option<PathBuf>,
}

impl Call {
    pub fn new(run: &Run, key: &str, audience: Audience, marked: bool) -> Self {
        Self {
            run: run.id.clone(),
            person: run.person.clone(),
            audience,
            place: run.place.clone(),
            key: format!("{}/{key}", run.id),
            marked,
            conversation: run.conversation.clone(),
            reads_at: run.input.reads_at.clone().or_else(|| run.place.clone()),
            duty: run.duty().cloned(),
            project: run.picks.project.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of an object.
    pub parameters: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    ReadsPrivate,
    ReadsUntrusted,
    /// Reads public pages, which are untrusted too.
    ReadsWeb,
    Writes,
    Executes,
    SendsOutward,
    /// Posts to channels that the operator has listed.
    Posts,
    /// Acts on a social account. Such a tool can be had only through a skill, so the skill says who may use it.
    Publishes,
    /// Reads or writes memory, which the store holds to the run's audience.
    Remembers,
    /// Reads or changes jobs, which the scheduler holds to the asker's role.
    Schedules,
}

/// Something that one call would do, and that the gate may want a person to see first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Concern {
    Unsandboxed {
        command: String,
        workspace: String,
        why: Unconfined,
    },
    /// `granted` if the config lets commands have the network.
    Network {
        command: String,
        workspace: String,
        granted: bool,
    },
    /// Writes a skill, an instruction file or something else that is obeyed or run later.
    ChangesInstructions {
        path: String,
    },
    Fetches {
        url: String,
        host: String,
    },
    /// Acts on an outside service.
    SendsOutward,
    /// Does something on a social account, for anyone to see.
    Publishes,
    /// Posts or changes a message somewhere other than the run's own place.
    SendsElsewhere {
        place: Place,
    },
    /// Changes what is remembered for other people, or whose memory is whose.
    ChangesMemory,
    /// Makes, changes or starts a job.
    ChangesJobs,
    Restarts,
    /// Turns on something that an admin has turned off.
    LoosensSetting {
        name: String,
    },
    /// One of an AI CLI's own tools, whose effects banto does not know.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unconfined {
    /// The operator turned the sandbox off.
    Chosen,
    NoSandbox,
    /// An AI CLI runs the command itself.
    ByCli,
}

#[derive(Clone, Debug, Default)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    /// This result holds outside text, though the tool's results do not always.
    pub untrusted: bool,
    /// Tools from a [`Shelf`] to offer from now on.
    pub unlocks: Vec<String>,
    /// The turn ends here, with no reply.
    pub is_last: bool,
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Things that would make every request large, so that the model sees only a list and loads what it needs.
#[async_trait]
pub trait Shelf: Send + Sync {
    /// The list for the system prompt, and the tool that loads from it. `None` if this run has nothing here.
    fn catalogue(&self, run: &Run) -> Option<(String, Arc<dyn Tool>)>;

    /// `None` if the name is not one that this shelf has for the run. An error says why the tool cannot be had.
    async fn tool(&self, _name: &str, _run: &Run) -> Option<Result<Arc<dyn Tool>, String>> {
        None
    }
}

/// The skills, as commands see them.
pub trait SkillIndex: Send + Sync {
    fn visible_to(&self, person: &Person) -> Vec<SkillName>;
}

#[derive(Clone, Debug)]
pub struct SkillName {
    pub name: String,
    pub description: String,
    /// For everyone, as opposed to admins and jobs.
    pub is_shared: bool,
}

impl SkillName {
    /// Its own command's name, in the form that every platform takes. Empty if it has no ASCII letter or digit.
    pub fn command(&self) -> String {
        let words = self.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut command = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        command.truncate(32);
        command.trim_end_matches('-').into()
    }
}
