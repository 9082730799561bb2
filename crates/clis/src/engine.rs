//! One CLI with one model: finds or starts a process for each turn.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::text::{defused, json_in};
use banto_core::{
    Assignment, Cli, CliTurn, Halt, Happening, Host, Message, Model, ModelError, Reply, Request, Response, Role, Run,
    ToolResult, notice, unique_id,
};

use crate::drivers::{self, Prompt, Setup};
use crate::process::Process;
use crate::turn::{Progress, Turn};
use crate::{Clis, Program};

const NO_TOOLS: &str = "There are no tools for this. Answer in text.";

#[derive(Clone)]
pub(crate) struct Engine {
    pub clis: Arc<Clis>,
    pub program: Program,
    pub model: Option<String>,
}

impl Engine {
    /// The name that usage and prices go by.
    pub fn model_name(&self) -> String {
        format!("{}/{}", self.program.name, self.model.as_deref().unwrap_or("default"))
    }

    /// With `is_fallback`, in the protocol for a CLI whose usual one does not start.
    pub fn start(&self, setup: Setup, is_fallback: bool) -> Result<Box<Process>, Halt> {
        let (Clis { places, pool, .. }, kind) = (&*self.clis, self.program.kind);
        pool.may_start(&self.program.name)?;
        Process::start(&self.program, places, setup, |setup, scratch| {
            drivers::launch(kind, is_fallback, setup, scratch, &places.banto)
        })
    }

    async fn turn(
        &self,
        key: &str,
        setup: Setup,
        progress: Progress,
        fits: impl Fn(&Process) -> bool,
    ) -> Result<Turn, Halt> {
        let (lease, mut had_it) = self.clis.pool.take(key).await;
        let warm = had_it.take_if(|process| process.is_ready() && fits(process) && process.setup.is_like(&setup));
        if let Some(old) = had_it {
            old.close().await;
        }
        let mut process = warm.map_or_else(|| self.start(setup, false), Ok)?;
        process.begin(progress);
        Ok(Turn::new(self.clone(), lease, process))
    }
}

#[async_trait]
impl Cli for Engine {
    fn name(&self) -> &str {
        &self.program.name
    }

    async fn begin(&self, assignment: Assignment<'_>) -> Result<Box<dyn CliTurn>, Halt> {
        let (Assignment { run, resume, system, tools, has_own_tools, text, images }, places) =
            (assignment, &self.clis.places);
        // A CLI reads the instruction files in its folder, which are for admins and their jobs.
        let folder = match run.person.role {
            Role::Admin | Role::System => run.picks.project.as_ref().unwrap_or(&places.workspace),
            Role::Member | Role::Guest => &places.empty,
        };
        let setup = Setup {
            cli: self.program.name.clone(),
            model: self.model.clone(),
            folder: folder.clone(),
            system: system.into(),
            tools: tools.into(),
            has_own_tools,
            is_throwaway: false,
            resume: resume.map(|resume| resume.session.clone()),
        };
        let prompt = Prompt { text, images, knows_system: resume.is_some_and(|resume| resume.knows_system) };
        let progress = Progress::new(prompt, Some(run), true);
        let last = resume.map(|resume| (resume.session.clone(), resume.run.clone()));
        let fits = |process: &Process| last.is_some() && process.served == last;
        Ok(Box::new(self.turn(run.conversation.as_str(), setup, progress, fits).await?))
    }

    fn rejoin(&self, run: &Run) -> Option<Box<dyn CliTurn>> {
        let (lease, process) = self.clis.pool.rejoin(run)?;
        Some(Box::new(Turn::new(self.clone(), lease, process)))
    }
}

#[async_trait]
impl Model for Engine {
    async fn complete(&self, request: Request<'_>, host: &dyn Host) -> Result<Reply, ModelError> {
        let setup = Setup {
            cli: self.program.name.clone(),
            model: self.model.clone(),
            folder: self.clis.places.empty.clone(),
            system: if request.system.is_empty() { NO_TOOLS } else { request.system }.into(),
            tools: Vec::new(),
            has_own_tools: false,
            is_throwaway: true,
            resume: None,
        };
        let said = request
            .messages
            .iter()
            .filter_map(|message| if let Message::User { text, .. } = message { Some(defused(text)) } else { None });
        let schema = request.schema.map(|schema| format!("Reply with only JSON that follows this schema: {schema}"));
        let text = Vec::from_iter(said.chain(schema)).join("\n\n");
        let progress = Progress::new(Prompt { text, images: Vec::new(), knows_system: false }, None, !request.hidden);
        let mut turn = self.turn(&unique_id(), setup, progress, |_| false).await?;
        loop {
            match turn.next(host).await? {
                Happening::Done { text, model } => {
                    let json = request.schema.and_then(|_| json_in(&text));
                    return Ok(Reply { text: json.map_or(text, |json| json.to_string()), model, ..Reply::default() });
                }
                Happening::Asks(_) => turn.respond(Response::Deny(NO_TOOLS.into())),
                Happening::Calls { call, .. } => turn.respond(Response::Result(ToolResult::failure(&call, NO_TOOLS))),
                Happening::Died(why) => return Err(Halt::Failed(why).into()),
                Happening::Stale => {
                    return Err(ModelError::Unanswerable(notice!(
                        "The AI CLI lost its session.",
                        "AI CLI のセッションが失われました。"
                    )));
                }
                Happening::Session(_) | Happening::Began { .. } | Happening::Ended { .. } => {}
            }
        }
    }

    async fn input_window(&self) -> Option<u64> {
        None
    }
}
