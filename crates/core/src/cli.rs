//! The seam between the agent and an AI CLI, which runs a loop and tools of its own.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::{Halt, Host, Image, Model, Notice, Run, RunId, ToolCall, ToolResult, ToolSpec};

/// As a [`Model`], it answers one request with no tools and remembers nothing.
#[async_trait]
pub trait Cli: Model {
    /// Such as `codex`. A session means something only to the CLI that made it.
    fn name(&self) -> &str;

    /// Otherwise it uses its own default.
    fn has_picked_model(&self) -> bool;

    /// Waits for a free process if need be.
    async fn begin(&self, assignment: Assignment<'_>, host: &dyn Host) -> Result<Box<dyn CliTurn>, Halt>;

    /// The turn that the run left waiting, if this process still has it.
    fn rejoin(&self, run: &Run) -> Option<Box<dyn CliTurn>>;
}

/// Dropping it before its end stops the CLI, and all that the CLI started.
#[async_trait]
pub trait CliTurn: Send {
    /// Streams to `host` and charges it until there is something to act on. A request comes again until it is answered.
    async fn next(&mut self, host: &dyn Host) -> Result<Happening, Halt>;

    fn respond(&mut self, response: Response);

    /// Leaves the CLI waiting for its answer, until this Unix millisecond at the latest.
    fn park(self: Box<Self>, until: i64);
}

pub struct Assignment<'a> {
    pub run: &'a Run,
    /// With none, the CLI starts afresh.
    pub resume: Option<&'a Resume>,
    pub system: &'a str,
    /// banto's, which it gets over MCP.
    pub tools: &'a [ToolSpec],
    pub has_own_tools: bool,
    pub text: String,
    pub images: Vec<Image>,
}

pub struct Resume {
    pub session: String,
    /// The run that used it last. A process that did not serve that run is behind.
    pub run: RunId,
    /// It was given the present system prompt.
    pub knows_system: bool,
}

#[derive(Debug)]
pub enum Happening {
    /// What to resume with from now on.
    Session(String),
    /// The CLI begins one of its own tools, having said this much.
    Began {
        said: String,
        call: ToolCall,
    },
    Ended {
        result: ToolResult,
        is_from_outside: bool,
    },
    /// It calls one of banto's tools, and waits for [`Response::Result`].
    Calls {
        said: String,
        call: ToolCall,
    },
    Asks(Ask),
    Done {
        text: String,
        model: String,
    },
    /// The CLI no longer has the session, and has done nothing.
    Stale,
    /// Its process ended in the middle of the turn.
    Died(Notice),
}

#[derive(Clone, Debug)]
pub enum Ask {
    /// Whether it may make this call to one of its own tools.
    Permission(ToolCall, Act),
    /// Each option is a label and what it means. Other words are an answer too.
    Question(String, Vec<(String, String)>),
    /// Whether to carry out this plan.
    Plan(String),
}

/// What a CLI's own tool would do, in terms that the gate knows.
#[derive(Clone, Debug)]
pub enum Act {
    Run {
        command: String,
        folder: PathBuf,
    },
    Change(Vec<PathBuf>),
    /// A CLI asks before reading only what is outside its folder.
    Read,
    SearchWeb,
    Other,
}

#[derive(Debug)]
pub enum Response {
    Allow,
    /// The reason is for the model.
    Deny(String),
    Words(String),
    Result(ToolResult),
}
