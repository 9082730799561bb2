//! Puts the run's message in front of the model, with what surrounds it and what is remembered.

use banto_core::{Briefing, Halt, Occasion, Recalled, Step};

use crate::turn::Turn;

/// What is recalled takes at most one part in this many of a request.
const RECALL_SHARE: u64 = 4;

impl Turn<'_> {
    pub(crate) async fn open(&mut self) -> Result<(), Halt> {
        let (agent, run) = (self.agent, self.run);
        if self.context.own("said").is_some() {
            self.recall(self.is_marked()).await;
            return Ok(());
        }
        let Briefing { text, images, untrusted, private, audience } = match &agent.venue {
            Some(venue) => venue.brief(run, self.host).await?,
            None => Briefing::default(),
        };
        self.audience = audience.unwrap_or_else(|| run.audience.clone());
        // The mark costs an admin approvals, so memory alone does not bring it on them.
        let untrusted = untrusted | self.recall(untrusted || self.is_marked() || !run.person.is_trusted()).await;
        let text =
            text + &run.input.preface + &agent.prompt.message(run, agent.config.inject_timestamp && !self.only_chats);
        self.record(
            "said",
            Step::Said { text, images: [run.input.images.clone(), images].concat(), untrusted, private },
        )
        .await
    }

    /// Returns whether any of it is untrusted.
    async fn recall(&mut self, takes_untrusted: bool) -> bool {
        let Some(memory) = self.agent.memory.as_ref().filter(|_| self.typed_commands().is_none()) else { return false };
        let most_tokens = self.request_room().await / RECALL_SHARE;
        let (run, audience, in_context) = (self.run, &self.audience, self.context.runs());
        let recalled = memory.recall(&Occasion { run, audience, in_context, takes_untrusted, most_tokens }).await;
        self.context.recalled = Recalled { text: self.agent.prompt.redactor.redact(recalled.text), ..recalled };
        recalled.untrusted
    }
}
