//! One turn of the agent's loop, inside the task's run. The agent takes each turn for a run of its own, in one conversation.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use banto_agent::{Agent, AgentConfig, Prompt};
use banto_core::{
    Approval, Duty, Engine, Entry, Event, Halt, Host, Input, Notice, Outcome, Picks, Question, Reservation, Run, RunId,
    Step, Usage, notice, now_ms,
};

use super::lookout::Lookout;
use super::{Keeper, Outcomes, Work, prompts, tools};
use crate::task::{Branch, Phase};

pub(super) enum Said {
    Reply(String),
    Question(String),
    GaveUp(String),
}

struct StageHost<'a> {
    host: &'a dyn Host,
    lookout: &'a Lookout<'a>,
    keeper: &'a Keeper,
    branch: Option<Branch>,
    turn: u64,
    max_calls: u64,
    /// It was a budget that said no, and not the loop that got stuck.
    is_spent: AtomicBool,
}

impl Work<'_> {
    /// Has the model do what `ask` says, or goes on with the turn in which it was doing so.
    pub(super) async fn stage(&mut self, ask: &str) -> Outcomes<Said> {
        let (host, turn) = (self.stage_host(), self.task.progress.turn);
        let journal = host.journal().await?;
        let mut run =
            Run { id: turn_id(&self.run.id, turn), picks: Picks::default(), untrusted: true, ..self.run.clone() };
        let reply = match final_reply(&journal, &run.id) {
            Some(reply) => Ok(reply),
            None => {
                self.checkout.settle().await?;
                let brief = if is_briefed(&journal) { None } else { Some(self.brief().await?) };
                let text = Vec::from_iter(brief.into_iter().chain(self.task.progress.news.clone()).chain([ask.into()]))
                    .join("\n\n");
                let (agent, tools) = self.agent(&run).await?;
                let duty = Duty {
                    job: "task".into(),
                    tools,
                    note: prompts::NOTE.into(),
                    has_checkout: true,
                    ..Duty::default()
                };
                run.input = Input { duty: Some(Box::new(duty)), sent_at: Some(now_ms()), ..Input::text(text) };
                take_turn(&agent, &run, &self.stage_host()).await?
            }
        };
        let signals = self.end_turn().await?;
        Ok(match (signals.question, signals.gave_up, reply) {
            (Some(question), ..) => Said::Question(question),
            (_, Some(why), _) | (.., Err(why)) => Said::GaveUp(why),
            (.., Ok(reply)) => Said::Reply(reply),
        })
    }

    /// Takes in what the model has asked of banto in this turn. A turn that has not begun keeps its news for the next.
    pub(super) async fn end_turn(&mut self) -> Outcomes<tools::Signals> {
        let (journal, progress) = (self.stage_host().journal().await?, &mut self.task.progress);
        let id = turn_id(&self.run.id, progress.turn);
        let own = Vec::from_iter(journal.into_iter().filter(|entry| entry.run == id).map(|entry| entry.step));
        if !own.is_empty() {
            progress.news.clear();
            progress.turn += 1;
        }
        Ok(tools::Signals::read(&own, progress, self.tasks.config.planning.max_questions))
    }

    /// The phase in which to wait for an answer, and then come back to this one.
    pub(super) fn asking(&mut self, question: String) -> Phase {
        self.task.progress.counts.questions += 1;
        Phase::Ask { question, since: now_ms(), then: Box::new(self.task.phase.clone()) }
    }

    /// Neither the persona nor memory belongs in a repository. Also returns the names of the tools.
    async fn agent(&mut self, run: &Run) -> Outcomes<(Agent, Vec<String>)> {
        let (usual, workshop) = (self.agent.agent_for(run, self.host).await?, self.workshop().await?);
        let (tools, names) = self.toolbox(&workshop);
        let agent = Agent {
            config: AgentConfig { max_steps: self.tasks.config.max_calls + 1, skip_permissions: false, ..usual.config },
            prompt: Prompt { role: Some(prompts::ROLE), extra: self.rules().await?, ..usual.prompt },
            tools,
            memory: None,
            venue: None,
            ..usual
        };
        Ok((agent, names))
    }
}

impl<'a> Work<'a> {
    fn stage_host(&self) -> StageHost<'a> {
        let (turn, max_calls) = (self.task.progress.turn, self.tasks.config.max_calls);
        StageHost {
            host: self.host,
            lookout: self.lookout,
            keeper: self.keeper,
            branch: self.task.branch.clone(),
            turn,
            max_calls,
            is_spent: AtomicBool::new(false),
        }
    }
}

/// The inner error says how the loop got stuck, which another plan may get round.
async fn take_turn(agent: &Agent, run: &Run, host: &StageHost<'_>) -> Result<Result<String, String>, Halt> {
    match agent.run(run, host).await {
        Ok(Outcome::Done { reply, last_step: Some((key, Step::Replied(mut last))), .. }) => {
            // Servers refuse a history with an empty reply in it.
            last.text = if last.text.trim().is_empty() { "Done.".into() } else { last.text };
            host.append(&key, Step::Replied(last)).await?;
            Ok(Ok(reply.unwrap_or_default()))
        }
        Ok(_) => Ok(Err("The turn ended without a reply.".into())),
        Err(Halt::Limit(why)) if !host.is_spent.load(Ordering::Relaxed) => Ok(Err(why.english)),
        Err(halt) => Err(halt),
    }
}

fn turn_id(run: &RunId, turn: u64) -> RunId {
    RunId::new(format!("{run}.{turn}"))
}

/// It is there if banto died between the turn's end and saving the task.
fn final_reply(journal: &[Entry], turn: &RunId) -> Option<String> {
    journal.iter().filter(|entry| entry.run == *turn).find_map(|entry| match &entry.step {
        Step::Replied(reply) if reply.calls.is_empty() => Some(reply.text.clone()),
        _ => None,
    })
}

/// A summary is no substitute for the request's own words.
fn is_briefed(journal: &[Entry]) -> bool {
    let summarised = journal
        .iter()
        .filter_map(|entry| if let Step::Summary { through, .. } = entry.step { Some(through) } else { None })
        .max();
    let is_brief = |entry: &Entry| matches!(&entry.step, Step::Said { text, .. } if text.starts_with("<request>"));
    journal.iter().any(|entry| Some(entry.seq) > summarised && is_brief(entry))
}

/// Gives a step under `turn/N/KEY` to that turn, as `KEY`.
fn as_turns(mut entry: Entry) -> Entry {
    let parts = entry.key.strip_prefix("turn/").and_then(|rest| rest.split_once('/'));
    if let Some((turn, key)) = parts.and_then(|(turn, key)| Some((turn.parse().ok()?, key.to_owned()))) {
        (entry.run, entry.key) = (turn_id(&entry.run, turn), key);
    }
    entry
}

#[async_trait]
impl Host for StageHost<'_> {
    async fn journal(&self) -> Result<Vec<Entry>, Halt> {
        Ok(self.host.journal().await?.into_iter().map(as_turns).collect())
    }

    async fn append(&self, key: &str, step: Step) -> Result<Entry, Halt> {
        // Whoever reads in the journal that a file was changed must find it changed.
        if matches!(step, Step::ToolResult { .. }) {
            self.keeper.keep(self.branch.as_ref()).await?;
        }
        self.host.append(&format!("turn/{}/{key}", self.turn), step).await.map(as_turns)
    }

    /// Before a model call nothing is under way, so this is where a task is paused or steered.
    async fn reserve(&self, model: &str, input_tokens: u64) -> Result<Reservation, Halt> {
        self.lookout.checkpoint().await;
        let most = self.max_calls;
        let reserved = match self.host.reserve(model, input_tokens).await {
            Ok(reservation) if reservation.call as u64 > most => self.host.settle(reservation, Usage::default()).await.and(Err(Halt::Limit(notice!(
                "This task has called the model {most} times. Split the issue, or raise max_llm_process_num.",
                "このタスクはモデルを {most} 回呼び出しました。Issue を分けるか、max_llm_process_num を増やしてください。",
            )))),
            result => result,
        };
        self.is_spent.store(reserved.is_err(), Ordering::Relaxed);
        reserved
    }

    async fn settle(&self, reservation: Reservation, usage: Usage) -> Result<(), Halt> {
        self.host.settle(reservation, usage).await
    }

    async fn notify(&self, topic: &str, notice: Notice) -> Result<(), Halt> {
        self.host.notify(topic, notice).await
    }

    /// Nobody is there to ask.
    async fn approval(&self, _: &str, _: &Question) -> Result<Approval, Halt> {
        Ok(Approval::Expired)
    }

    fn emit(&self, event: Event) {
        self.host.emit(event);
    }
}
