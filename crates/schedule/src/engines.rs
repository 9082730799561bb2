//! The engines for the kinds of run that this crate adds.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::{Call, Engine, Halt, Host, NOTHING_TO_SAY, Outcome, Run, RunKind, Step, worth_saying};
use banto_runtime::Command;

use crate::asker::Asker;
use crate::manage::Refused;
use crate::request::Request;
use crate::{Jobs, Task};

impl Jobs {
    /// Those that need no model.
    pub fn engines(self: &Arc<Self>) -> [(RunKind, Arc<dyn Engine>); 3] {
        let command = Arc::new(ScheduleCommand(self.clone()));
        [
            (RunKind::schedule(), command),
            (Task::Reminder.kind(), Arc::new(AsItIs)),
            (RunKind::report(), Arc::new(AsItIs)),
        ]
    }
}

/// Any engine, for which having nothing to say is an outcome like another.
pub struct Hushed(pub Arc<dyn Engine>);

#[async_trait]
impl Engine for Hushed {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let mut outcome = self.0.run(run, host).await?;
        if let Outcome::Done { reply, last_step, .. } = &mut outcome {
            *reply = reply.as_deref().and_then(worth_saying);
            // Servers refuse a history with an empty reply in it.
            if let Some((_, Step::Replied(last))) = last_step.as_mut().filter(|_| reply.is_none())
                && last.text.is_empty()
            {
                last.text = NOTHING_TO_SAY.into();
            }
        }
        Ok(outcome)
    }
}

struct AsItIs;

#[async_trait]
impl Engine for AsItIs {
    async fn run(&self, run: &Run, _: &dyn Host) -> Result<Outcome, Halt> {
        Ok(Outcome::saying(Some(run.input.text.clone())))
    }
}

struct ScheduleCommand(Arc<Jobs>);

#[async_trait]
impl Engine for ScheduleCommand {
    async fn run(&self, run: &Run, _: &dyn Host) -> Result<Outcome, Halt> {
        let (jobs, words) = (&self.0, Command::parse(&run.input.text).map_or("", |(_, words)| words));
        // What the asker typed is their own, whatever the model has read in this conversation.
        let asker = Asker::of(&Call::new(run, "schedule", run.audience.clone(), false));
        let answer = match async { jobs.perform(&Request::read(words)?, &asker).await }.await {
            Ok(done) => done.answer,
            Err(Refused::Wrong(why)) => why.text(jobs.lang).into(),
            Err(Refused::Storage(error)) => return Err(error.into()),
        };
        Ok(Outcome::saying(Some(answer)))
    }
}
