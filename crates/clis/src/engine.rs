//! One CLI with one model: finds or starts a process for each turn.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use banto_core::text::{ask_for_json, defused, json_in};
use banto_core::{
    Assignment, Cli, CliTurn, Halt, Happening, Host, Message, Model, ModelError, Reply, Request, Response, Role, Run,
    ToolResult, notice, unique_id,
};
use tokio::time::timeout;

use crate::drivers::{self, Prompt, Setup};
use crate::pool::Lease;
use crate::process::Process;
use crate::state::TurnState;
use crate::turn::Running;
use crate::{Clis, Program};

/// Longer than a process takes to close.
const NOTICEABLE: Duration = Duration::from_secs(3);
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
        let Clis { places, pool, .. } = &*self.clis;
        pool.may_start(&self.program.name)?;
        Process::start(&self.program, places, setup, |setup, scratch| {
            drivers::launch(self.program.kind, is_fallback, setup, scratch, places)
        })
    }

    async fn slot(&self, key: &str, host: &dyn Host) -> Result<(Lease, Option<Box<Process>>), Halt> {
        let pool = &self.clis.pool;
        if let Ok(slot) = timeout(NOTICEABLE, pool.take(key)).await {
            return Ok(slot);
        }
        let full = notice!(
            "Every CLI process is at work or waiting for an answer, so this waits its turn (MAX_PROCESSES).",
            "CLI のプロセスがすべて処理中か回答待ちのため、順番を待っています (MAX_PROCESSES)。",
        );
        host.notify("pool", full).await?;
        Ok(pool.take(key).await)
    }

    async fn turn(
        &self,
        key: &str,
        host: &dyn Host,
        setup: Setup,
        state: TurnState,
        fits: impl Fn(&Process) -> bool,
    ) -> Result<Running, Halt> {
        let (lease, mut had_it) = self.slot(key, host).await?;
        let warm = had_it.take_if(|process| process.is_ready() && fits(process) && process.setup.is_like(&setup));
        if let Some(old) = had_it {
            old.close().await;
        }
        let mut process = warm.map_or_else(|| self.start(setup, false), Ok)?;
        process.begin(state);
        Ok(Running::new(self.clone(), lease, process))
    }
}

#[async_trait]
impl Cli for Engine {
    fn name(&self) -> &str {
        &self.program.name
    }

    fn has_picked_model(&self) -> bool {
        self.model.is_some()
    }

    async fn begin(&self, assignment: Assignment<'_>, host: &dyn Host) -> Result<Box<dyn CliTurn>, Halt> {
        let Assignment { run, resume, system, tools, has_own_tools, text, images } = assignment;
        let places = &self.clis.places;
        // A CLI reads its folder's instruction files, and whatever those name.
        let folder = match run.person.role {
            _ if run.duty().is_some_and(|duty| duty.has_checkout || duty.meets_strangers) => &places.empty,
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
        let state = TurnState::new(prompt, Some(run), true);
        let last = resume.map(|resume| (resume.session.clone(), resume.run.clone()));
        let fits = |process: &Process| last.is_some() && process.served == last;
        Ok(Box::new(self.turn(run.conversation.as_str(), host, setup, state, fits).await?))
    }

    fn rejoin(&self, run: &Run) -> Option<Box<dyn CliTurn>> {
        let (lease, process) = self.clis.pool.rejoin(run)?;
        Some(Box::new(Running::new(self.clone(), lease, process)))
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
        let schema = request.schema.map(ask_for_json);
        let text = Vec::from_iter(said.chain(schema)).join("\n\n");
        let state = TurnState::new(Prompt { text, images: Vec::new(), knows_system: false }, None, !request.hidden);
        let mut turn = self.turn(&unique_id(), host, setup, state, |_| false).await?;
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
