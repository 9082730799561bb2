//! Makes finished turns searchable. That is left until they are needed, so that it adds nothing to a turn.

use banto_core::text::clip_middle;
use banto_core::{ConversationId, Run, RunId, RunKind, Status};
use banto_store::{Kind, NewRecord, StoreError};

use crate::{Memory, Source};

const TURNS_AT_ONCE: u32 = 20;
/// Of each side of a turn. The journal has the rest.
const MOST_TOKENS: u64 = 8_000;
/// How much a search does first of what the evaluator has not got to.
const CATCH_UP_BATCHES: usize = 500;

impl Memory {
    /// A search goes on without what could not be done.
    pub async fn catch_up(&self) {
        if let Err(why) = self.index_turns(None, CATCH_UP_BATCHES).await {
            tracing::warn!("the search index is behind: {why}");
        }
        self.grown.notify_one();
    }

    /// Returns whether that was all of them.
    pub(crate) async fn index_turns(
        &self,
        except: Option<&ConversationId>,
        batches: usize,
    ) -> Result<bool, StoreError> {
        for _ in 0..batches {
            let mut turns = Vec::new();
            for run in self.store.turns_to_index(except, TURNS_AT_ONCE).await? {
                let records = self.records_of(&run).await?;
                turns.push((run, records));
            }
            if !turns.is_empty() {
                self.store.index_turns(&turns, self.config.evaluates).await?;
                self.grown.notify_one();
            }
            if turns.len() < TURNS_AT_ONCE as usize {
                return Ok(true);
            }
            tokio::task::yield_now().await;
        }
        Ok(false)
    }

    /// An imported turn can be searched, but no model is paid to go through it.
    pub async fn index_past_turn(&self, run: &RunId) -> Result<(), StoreError> {
        let Some(run) = self.store.run(run).await? else { return Ok(()) };
        let records = self.records_of(&run).await?;
        self.store.index_turns(&[(run, records)], false).await
    }

    /// The person's own words are theirs whatever the model had read, so in a marked turn the reply is kept apart.
    async fn records_of(&self, run: &Run) -> Result<Vec<NewRecord>, StoreError> {
        // The world's notices come all day and are nobody's words. The diary gets the gist.
        if run.kind == RunKind::world() {
            return Ok(Vec::new());
        }
        let name = self.store.identity(run.person.id.as_str()).await?.map(|known| known.name);
        let name = name.filter(|name| !name.is_empty()).unwrap_or_else(|| "Person".into());
        let record = |text: &str, is_marked| {
            let source = Source::of(&run.person, &run.audience, Some(&run.id), is_marked);
            self.new_record(&source, Kind::Conversation, self.day_of(run.input.sent_at.unwrap_or(run.created_at)), text)
        };
        let said = format!("{name}: {}", clip_middle(&run.input.text, MOST_TOKENS));
        Ok(match reply_of(run).map(|reply| format!("You: {}", clip_middle(reply, MOST_TOKENS))) {
            None => vec![record(&said, false)],
            Some(reply) if run.untrusted => vec![record(&said, false), record(&reply, true)],
            Some(reply) => vec![record(&format!("{said}\n{reply}"), false)],
        })
    }
}

pub(crate) fn reply_of(run: &Run) -> Option<&str> {
    run.result.as_deref().filter(|_| run.status == Status::Done)
}
