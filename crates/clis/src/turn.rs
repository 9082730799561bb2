//! One turn of a CLI: its driver's signals become happenings, and its time and tokens are kept within bounds.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use banto_core::text::tokens;
use banto_core::{
    Ask, CliTurn, Event, Halt, Happening, Host, Response, Run, RunId, ToolCall, ToolResult, Usage, notice,
};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use crate::drivers::{Prompt, Signal};
use crate::engine::Engine;
use crate::fault::Failure;
use crate::pool::Lease;
use crate::process::{Heard, Process};

/// A run whose question has expired comes back within this time, to say so.
const AFTER_EXPIRY: Duration = Duration::from_secs(60);

pub(crate) struct Turn {
    engine: Engine,
    /// `None` once the turn has ended or is parked.
    held: Option<(Lease, Box<Process>)>,
    /// When the turn began, or was last answered after a wait.
    since: Instant,
}

/// What has to last while a turn is parked.
pub(crate) struct Progress {
    prompt: Prompt,
    run: Option<RunId>,
    /// Another turn may follow soon.
    is_worth_keeping: bool,
    may_be_empty: bool,
    is_shown: bool,
    has_session: bool,
    /// Since the last tool call, and before that.
    said: String,
    said_before: String,
    /// `said` is a whole message, so more text begins another.
    is_whole: bool,
    /// The CLI's own calls, by its ids, and whether each brings outside text.
    open_calls: HashMap<String, (ToolCall, bool)>,
    waiting: Option<Waiting>,
    spent: Usage,
    is_counted: bool,
}

enum Waiting {
    Driver(Ask, Value),
    Mcp(ToolCall, oneshot::Sender<ToolResult>),
}

impl Progress {
    pub fn new(prompt: Prompt, run: Option<&Run>, is_shown: bool) -> Self {
        let is_job = run.is_some_and(|run| run.duty().is_some());
        Self {
            prompt,
            run: run.map(|run| run.id.clone()),
            is_worth_keeping: run.is_some() && !is_job,
            may_be_empty: is_job,
            is_shown,
            has_session: false,
            said: String::new(),
            said_before: String::new(),
            is_whole: false,
            open_calls: HashMap::new(),
            waiting: None,
            spent: Usage::default(),
            is_counted: false,
        }
    }

    fn take_said(&mut self) -> String {
        let said = std::mem::take(&mut self.said);
        if !said.trim().is_empty() {
            self.said_before.clone_from(&said);
        }
        self.is_whole = false;
        said
    }

    fn show(&self, host: &dyn Host, event: Event) {
        if self.is_shown {
            host.emit(event);
        }
    }

    fn say(&mut self, host: &dyn Host, text: String) {
        if self.is_whole {
            self.take_said();
            self.show(host, Event::Discard);
        }
        self.said.push_str(&text);
        self.show(host, Event::Text(text));
    }

    fn request(&mut self) -> Option<Happening> {
        Some(match self.waiting.as_ref()? {
            // Without a plan file, the plan is what it has just said.
            Waiting::Driver(Ask::Plan(plan), _) if plan.is_empty() => {
                Happening::Asks(Ask::Plan(self.said_before.clone()))
            }
            Waiting::Driver(ask, _) => Happening::Asks(ask.clone()),
            Waiting::Mcp(call, _) => Happening::Calls { call: call.clone(), said: self.take_said() },
        })
    }

    /// Deals with a signal that does not end the turn.
    fn note(&mut self, signal: Signal, host: &dyn Host) -> Option<Happening> {
        match signal {
            Signal::Text(text) => self.say(host, text),
            Signal::Message(text) => {
                if self.said.is_empty() || self.is_whole {
                    self.say(host, text.clone());
                }
                (self.said, self.is_whole) = (text, true);
            }
            Signal::Reasoning(text) => self.show(host, Event::Reasoning(text)),
            Signal::Spent(usage) => (self.spent, self.is_counted) = (self.spent + usage, true),
            Signal::Began { id, call, is_from_outside } if !self.open_calls.contains_key(&id) => {
                self.open_calls.insert(id, (call.clone(), is_from_outside));
                return Some(Happening::Began { said: self.take_said(), call });
            }
            Signal::Ended { id, text, failed } => {
                let (call, is_from_outside) = self.open_calls.remove(&id)?;
                return Some(Happening::Ended {
                    result: ToolResult { failed, ..ToolResult::failure(&call, text) },
                    is_from_outside,
                });
            }
            Signal::Asks(ask, request) => self.waiting = Some(Waiting::Driver(ask, request)),
            _ => {}
        }
        None
    }
}

impl Process {
    pub fn begin(&mut self, progress: Progress) {
        self.out.signals.clear();
        self.driver.begin(&self.setup, progress.prompt.clone(), &mut self.out);
        self.progress = Some(progress);
    }
}

/// Why there is nothing more to wait for.
enum Stop {
    With(Happening),
    Done,
    Stale,
    Failed(Failure),
    Closed,
    Silent,
    Overran,
}

impl Turn {
    pub fn new(engine: Engine, lease: Lease, process: Box<Process>) -> Self {
        Self { engine, held: Some((lease, process)), since: Instant::now() }
    }

    async fn listen(engine: &Engine, since: Instant, process: &mut Process, host: &dyn Host) -> Stop {
        let config = &engine.clis.config;
        loop {
            let Some(progress) = &mut process.progress else { return Stop::Closed };
            if let Some(request) = progress.request() {
                return Stop::With(request);
            }
            match process.out.signals.pop_front() {
                Some(Signal::Session(session)) => {
                    (progress.has_session, process.served) =
                        (true, progress.run.clone().map(|run| (session.clone(), run)));
                    return Stop::With(Happening::Session(session));
                }
                Some(Signal::Done) => return Stop::Done,
                Some(Signal::Stale) => return Stop::Stale,
                Some(Signal::Failed(failure)) => return Stop::Failed(failure),
                Some(signal) => match progress.note(signal, host) {
                    Some(happening) => return Stop::With(happening),
                    None => continue,
                },
                None if since.elapsed() > config.deadline => return Stop::Overran,
                None => {}
            }
            match timeout(config.silence, process.hear()).await {
                Ok(Heard::Line(line)) => process.driver.read(&line, &mut process.out),
                Ok(Heard::Call(call, answer)) => {
                    let waiting = Some(Waiting::Mcp(call, answer));
                    process.progress = process.progress.take().map(|progress| Progress { waiting, ..progress });
                }
                Ok(Heard::Closed) => return Stop::Closed,
                Err(_) => return Stop::Silent,
            }
        }
    }

    /// `None` if the turn has begun again, in another protocol.
    async fn conclude(
        &mut self,
        stop: Stop,
        lease: Lease,
        mut process: Box<Process>,
        progress: Progress,
    ) -> Result<Option<Happening>, Halt> {
        let Engine { clis, program, .. } = &self.engine;
        let died = |why| {
            clis.pool.note_death(&program.name, &why);
            why
        };
        let outcome = match stop {
            Stop::With(happening) => Ok(happening),
            Stop::Done => {
                clis.pool.note_success(&program.name);
                let (name, text) =
                    (&program.name, if progress.said.trim().is_empty() { progress.said_before } else { progress.said });
                match text.trim() {
                    "" if !progress.may_be_empty => Err(Halt::Failed(notice!(
                        "{name} ended its turn without an answer.",
                        "{name} は回答せずに処理を終えました。"
                    ))),
                    text if clis.config.is_persistent && progress.is_worth_keeping && process.is_ready() => {
                        lease.rest(process, None, clis.config.idle_timeout);
                        return Ok(Some(Happening::Done { text: text.into(), model: self.engine.model_name() }));
                    }
                    text => Ok(Happening::Done { text: text.into(), model: self.engine.model_name() }),
                }
            }
            Stop::Stale => Ok(Happening::Stale),
            Stop::Failed(failure) => Err(program.failed(&failure)),
            Stop::Silent => Err(Halt::Failed(died(program.hung(clis.config.silence)))),
            Stop::Overran => Err(Halt::Limit(program.overran(clis.config.deadline))),
            Stop::Closed => match process.last_words().await {
                words if progress.has_session => Ok(Happening::Died(died(program.died(&words)))),
                words if process.driver.means_stale(&words) => Ok(Happening::Stale),
                words if process.driver.has_fallback() => {
                    tracing::warn!("using `codex exec`, because `codex app-server` did not start: {words}");
                    let mut next = self.engine.start(process.setup.clone(), true)?;
                    next.begin(progress);
                    self.held = Some((lease, next));
                    return Ok(None);
                }
                words => Err(Halt::Failed(died(program.did_not_start(words)))),
            },
        };
        lease.end(process);
        outcome.map(Some)
    }
}

#[async_trait]
impl CliTurn for Turn {
    async fn next(&mut self, host: &dyn Host) -> Result<Happening, Halt> {
        loop {
            let gone = || Halt::Failed(notice!("The AI CLI's turn is over.", "AI CLI の処理はすでに終わっています。"));
            let (_, process) = self.held.as_mut().ok_or_else(gone)?;
            let progress = process.progress.as_mut().ok_or_else(gone)?;
            if let Some(request) = progress.request() {
                return Ok(request);
            }
            // Nobody knows beforehand how many calls a CLI will make, so the budgets are asked again after each of its steps.
            let asked = tokens(&progress.prompt.text) + tokens(&process.setup.system);
            let reservation = host.reserve(&self.engine.model_name(), asked).await?;
            let stop = Self::listen(&self.engine, self.since, process, host).await;
            let progress = process.progress.as_mut().ok_or_else(gone)?;
            let estimate = Usage { input: asked, output: tokens(&progress.said), estimated: true, ..Usage::default() };
            let was_unreported = !progress.is_counted && matches!(stop, Stop::Done | Stop::Silent | Stop::Overran);
            host.settle(reservation, if was_unreported { estimate } else { std::mem::take(&mut progress.spent) })
                .await?;
            if let Stop::With(happening) = stop {
                return Ok(happening);
            }
            let (lease, mut process) = self.held.take().ok_or_else(gone)?;
            let progress = process.progress.take().ok_or_else(gone)?;
            if let Some(happening) = self.conclude(stop, lease, process, progress).await? {
                return Ok(happening);
            }
        }
    }

    fn respond(&mut self, response: Response) {
        let Some((_, process)) = &mut self.held else { return };
        match (process.progress.as_mut().and_then(|progress| progress.waiting.take()), response) {
            (Some(Waiting::Mcp(_, answer)), Response::Result(result)) => drop(answer.send(result)),
            (Some(Waiting::Driver(_, request)), response) => {
                process.driver.respond(request, response, &mut process.out)
            }
            _ => {}
        }
    }

    fn park(mut self: Box<Self>, until: i64) {
        let Some((lease, process)) = self.held.take() else { return };
        let wait = Duration::from_millis((until - Timestamp::now().as_millisecond()).max(0) as u64);
        let run = process.progress.as_ref().and_then(|progress| progress.run.clone());
        lease.rest(process, run, wait + AFTER_EXPIRY);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some((lease, process)) = self.held.take() {
            lease.end(process);
        }
    }
}
