//! One turn of a CLI: its driver's signals become happenings, and its time and tokens are kept within bounds.

use std::time::Duration;

use async_trait::async_trait;
use banto_core::text::tokens;
use banto_core::{CliTurn, Halt, Happening, Host, Reservation, Response, Usage, notice, now_ms};
use tokio::time::{Instant, timeout};

use crate::drivers::Signal;
use crate::engine::Engine;
use crate::fault::Failure;
use crate::pool::Lease;
use crate::process::{Heard, Process};
use crate::state::{TurnState, Waiting};

/// A command that prints nothing is work too, so it gets at least this long.
const QUIET_COMMAND: Duration = Duration::from_secs(30 * 60);
/// A run whose question has expired comes back within this time, to say so.
const AFTER_EXPIRY: Duration = Duration::from_secs(60);

pub(crate) struct Running {
    engine: Engine,
    /// `None` once the turn has ended or is parked.
    held: Option<(Lease, Box<Process>)>,
    /// When the turn began, or was last answered after a wait.
    since: Instant,
}

/// Why there is nothing more to wait for.
enum Stop {
    With(Happening),
    Done,
    Stale,
    Failed(Failure),
    Closed,
    Silent(Duration),
    Overran,
}

impl Running {
    pub fn new(engine: Engine, lease: Lease, process: Box<Process>) -> Self {
        Self { engine, held: Some((lease, process)), since: Instant::now() }
    }

    async fn listen(engine: &Engine, since: Instant, process: &mut Process, host: &dyn Host) -> Stop {
        let config = &engine.clis.config;
        loop {
            let Some(state) = &mut process.state else { return Stop::Closed };
            if let Some(request) = state.request() {
                return Stop::With(request);
            }
            match process.out.signals.pop_front() {
                Some(Signal::Session(session)) => {
                    state.has_session = true;
                    process.served = state.run.clone().map(|run| (session.clone(), run));
                    return Stop::With(Happening::Session(session));
                }
                Some(Signal::Done) => return Stop::Done,
                // Not every CLI can be told to leave its tools alone, and what one has found must not come out.
                Some(Signal::Ended { id, failed: false, .. })
                    if !process.setup.has_own_tools && state.has_begun(&id) =>
                {
                    return Stop::Failed(Failure::new("it used a tool of its own, which only an admin's turn may"));
                }
                Some(Signal::Stale) => return Stop::Stale,
                Some(Signal::Failed(failure)) => return Stop::Failed(failure),
                Some(signal) => match state.note(signal, host) {
                    Some(happening) => return Stop::With(happening),
                    None => continue,
                },
                None if since.elapsed() > config.deadline => return Stop::Overran,
                None => {}
            }
            let patience = if state.is_using_a_tool() { config.silence.max(QUIET_COMMAND) } else { config.silence };
            let left = config.deadline.saturating_sub(since.elapsed());
            match timeout(patience.min(left), process.hear()).await {
                Ok(Heard::Line(line)) => process.driver.read(&line, &mut process.out),
                Ok(Heard::Call(call, answer)) => {
                    if let Some(state) = &mut process.state {
                        state.waiting = Some(Waiting::Mcp(call, answer));
                    }
                }
                Ok(Heard::Closed) => return Stop::Closed,
                Err(_) if left < patience => return Stop::Overran,
                Err(_) => return Stop::Silent(patience),
            }
        }
    }

    /// `None` if the turn has begun again, in another protocol.
    async fn conclude(
        &mut self,
        stop: Stop,
        lease: Lease,
        mut process: Box<Process>,
        state: TurnState,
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
                let name = &program.name;
                match state.answer() {
                    "" if !state.may_be_empty => Err(Halt::Failed(notice!(
                        "{name} ended its turn without an answer.",
                        "{name} は回答せずに処理を終えました。"
                    ))),
                    text if clis.config.is_persistent && state.is_worth_keeping && process.is_ready() => {
                        lease.rest(process, None, clis.config.idle_timeout);
                        return Ok(Some(Happening::Done { text: text.into(), model: self.engine.model_name() }));
                    }
                    text => Ok(Happening::Done { text: text.into(), model: self.engine.model_name() }),
                }
            }
            Stop::Stale => Ok(Happening::Stale),
            Stop::Failed(failure) => Err(program.failed(&failure)),
            Stop::Silent(time) => Err(Halt::Failed(died(program.hung(time)))),
            Stop::Overran => {
                // A process that is in a turn is interrupted before it is ended, so that its session can go on.
                process.state = Some(state);
                Err(Halt::Limit(program.overran(clis.config.deadline)))
            }
            Stop::Closed => match process.last_words().await {
                words if state.has_session => Ok(Happening::Died(died(program.died(&words)))),
                words if process.driver.means_stale(&words) => Ok(Happening::Stale),
                words if process.driver.has_fallback() => {
                    tracing::warn!("using `codex exec`, because `codex app-server` did not start: {words}");
                    let mut next = self.engine.start(process.setup.clone(), true)?;
                    next.begin(state);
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
impl CliTurn for Running {
    async fn next(&mut self, host: &dyn Host) -> Result<Happening, Halt> {
        loop {
            let gone = || Halt::Failed(notice!("The AI CLI's turn is over.", "AI CLI の処理はすでに終わっています。"));
            let (_, process) = self.held.as_mut().ok_or_else(gone)?;
            let state = process.state.as_mut().ok_or_else(gone)?;
            if let Some(request) = state.request() {
                return Ok(request);
            }
            // Nobody knows beforehand how many calls a CLI will make, so the budgets are asked again after each of its steps.
            let asked = tokens(&state.prompt.text) + tokens(&process.setup.system);
            let reservation =
                Reservation { discounts_cache: true, ..host.reserve(&self.engine.model_name(), asked).await? };
            let stop = Self::listen(&self.engine, self.since, process, host).await;
            let state = process.state.as_mut().ok_or_else(gone)?;
            let estimate = Usage { input: asked, output: tokens(&state.said), estimated: true, ..Usage::default() };
            let was_unreported = !state.is_counted && matches!(stop, Stop::Done | Stop::Silent(_) | Stop::Overran);
            host.settle(reservation, if was_unreported { estimate } else { std::mem::take(&mut state.spent) }).await?;
            if let Stop::With(happening) = stop {
                return Ok(happening);
            }
            let (lease, mut process) = self.held.take().ok_or_else(gone)?;
            let state = process.state.take().ok_or_else(gone)?;
            if let Some(happening) = self.conclude(stop, lease, process, state).await? {
                return Ok(happening);
            }
        }
    }

    fn respond(&mut self, response: Response) {
        let Some((_, process)) = &mut self.held else { return };
        match (process.state.as_mut().and_then(|state| state.waiting.take()), response) {
            (Some(Waiting::Mcp(_, answer)), Response::Result(result)) => drop(answer.send(result)),
            (Some(Waiting::Driver(_, request)), response) => {
                process.driver.respond(request, response, &mut process.out)
            }
            _ => {}
        }
    }

    fn park(mut self: Box<Self>, until: i64) {
        let Some((lease, process)) = self.held.take() else { return };
        let wait = Duration::from_millis((until - now_ms()).max(0) as u64);
        let run = process.state.as_ref().and_then(|state| state.run.clone());
        lease.rest(process, run, wait + AFTER_EXPIRY);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((lease, process)) = self.held.take() {
            lease.end(process);
        }
    }
}
