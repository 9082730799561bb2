//! The loop. Each step looks in the journal before it acts, so starting a run and resuming it are the same thing.

use banto_core::{Audience, Halt, Host, ModelError, Notice, Outcome, Reply, Request, Run, Step, notice};

use crate::Agent;
use crate::context::Context;
use crate::repeats::Repeats;
use crate::toolbox::Offered;

/// How often a request that overflows the model's window is made smaller and sent again.
const MAX_SHRINKS: u32 = 3;

pub(crate) struct Turn<'a> {
    pub agent: &'a Agent,
    pub run: &'a Run,
    pub audience: Audience,
    pub host: &'a dyn Host,
    pub context: Context,
    pub system: String,
    pub tools: Offered<'a>,
    /// The model calls no tools, and is so small that whatever else it is told leads it astray.
    pub only_chats: bool,
    pub repeats: Repeats,
}

/// How far a step that may need a person has got.
pub(crate) enum Progress<T> {
    Ready(T),
    /// For an answer, until this Unix millisecond at the latest.
    Waiting(i64),
}

impl<'a> Turn<'a> {
    pub async fn resume(agent: &'a Agent, run: &'a Run, host: &'a dyn Host) -> Result<Self, Halt> {
        let (mut tools, catalogues) = agent.tools.offer_to(run);
        let only_chats = agent.cli.is_none() && !agent.model.calls_tools().await;
        let system =
            if only_chats { agent.prompt.short() } else { agent.prompt.system(&catalogues) }.map_err(Halt::Failed)?;
        if only_chats {
            tools.specs.clear();
        }
        let mut context = Context::new(run, host.journal().await?);
        context.recalls_plainly = only_chats;
        let (audience, repeats) = (run.audience.clone(), Repeats::default());
        Ok(Self { agent, run, audience, host, context, system, tools, only_chats, repeats })
    }

    pub async fn finish(mut self) -> Result<Outcome, Halt> {
        let max_steps = self.agent.config.max_steps;
        for round in 1..=max_steps {
            let key = format!("reply/{round}");
            let calls = if let Some(Step::Replied(reply)) = self.context.own(&key) {
                reply.calls.clone()
            } else {
                let reply = match (self.typed_commands(), &self.agent.cli) {
                    (Some(reply), _) => reply,
                    (None, None) => self.ask_model(round).await.map(|reply| self.with_commands(reply))?,
                    (None, Some(cli)) => match self.delegate(cli.as_ref(), round).await? {
                        Progress::Ready(reply) => self.with_commands(reply),
                        Progress::Waiting(until) => return Ok(Outcome::Wait { until }),
                    },
                };
                if reply.calls.is_empty() {
                    return Ok(Outcome::reply(reply.text.clone(), &key, Step::Replied(reply)));
                }
                let calls = reply.calls.clone();
                self.record(&key, Step::Replied(reply)).await?;
                calls
            };
            for (index, call) in calls.iter().enumerate() {
                let key = format!("tool/{round}/{index}");
                if let Some(until) = self.use_tool(&key, call).await? {
                    return Ok(Outcome::Wait { until });
                } else if matches!(self.context.own(&key), Some(Step::ToolResult { origin, .. }) if origin.is_last) {
                    return Ok(Outcome::saying(None));
                }
            }
            if let Some(outcome) = self.outcome_of_commands(round) {
                return Ok(outcome);
            }
            if self.repeats.end_round_is_stuck() {
                return Err(self.give_up(notice!(
                    "Stopped, because the model kept making the same tool calls and getting the same results.",
                    "モデルが同じツール呼び出しを繰り返し、結果も変わらないため停止しました。",
                )));
            }
        }
        Err(self.give_up(notice!(
            "Stopped after {max_steps} steps without an answer. Say \"continue\" to go on, or raise MAX_STEPS.",
            "{max_steps} ステップで回答に至らなかったため停止しました。「続けて」と送るか、MAX_STEPS を増やしてください。",
        )))
    }

    pub async fn record(&mut self, key: &str, step: Step) -> Result<(), Halt> {
        self.context.push(self.host.append(key, step).await?);
        Ok(())
    }

    async fn ask_model(&mut self, round: u64) -> Result<Reply, Halt> {
        let error = match self.ask_until_it_fits().await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        // Left in the history, whatever the model or the budget cannot take would fail every later turn too.
        let is_at_fault = match error {
            ModelError::Halt(Halt::Failed(_) | Halt::Limit(_)) => round == 1,
            ModelError::Halt(_) => false,
            ModelError::TooLong { .. } | ModelError::Unanswerable(_) => true,
        };
        if is_at_fault {
            self.record(&format!("withdrawn/{round}"), Step::Withdrawn).await?;
        }
        Err(error.into())
    }

    async fn ask_until_it_fits(&mut self) -> Result<Reply, ModelError> {
        if !self.only_chats {
            self.tools.unlock(self.context.unlocked()).await;
        }
        let (mut refused_size, mut shrinks) = (None, 0);
        loop {
            let messages = self.messages_that_fit(refused_size).await?;
            let request = Request {
                system: &self.system,
                messages: &messages,
                tools: &self.tools.specs,
                schema: self.run.input.schema.as_ref(),
                hidden: false,
                may_be_empty: self.run.duty().is_some(),
            };
            match self.agent.model.complete(request, self.host).await {
                Err(ModelError::TooLong { window, .. }) if shrinks < MAX_SHRINKS => {
                    refused_size = Some(request.tokens().min(window.unwrap_or(u64::MAX)));
                    shrinks += 1;
                }
                result => return result,
            }
        }
    }

    fn give_up(&self, why: Notice) -> Halt {
        let calls = self.context.own_tool_counts();
        Halt::Limit(why.then(&notice!("Tool calls so far: {calls}.", "これまでのツール呼び出し: {calls}。")))
    }
}
