//! Vectors are made by a run of their own, so that no reply waits for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use banto_core::{
    ConversationId, Engine, Halt, Host, Input, Lane, NewRun, Notice, Outcome, Person, Run, RunKind, notice,
};
use banto_store::StoreError;

use crate::Memory;

/// After a run that got no further, so that its failure is not reported again for each turn.
const REST: Duration = Duration::from_secs(600);

pub struct Indexer(pub Arc<Memory>);

#[async_trait]
impl Engine for Indexer {
    async fn run(&self, _: &Run, _: &dyn Host) -> Result<Outcome, Halt> {
        let behind = notice!(
            "Until this is mended, new memories are found by their words alone.",
            "解消するまで、新しい記憶は単語の一致でのみ検索されます。",
        );
        self.0.embed_new(usize::MAX).await.map_err(|why| Halt::Failed(Notice::plain(why).then(&behind)))?;
        Ok(Outcome::saying(None))
    }
}

impl Memory {
    /// The id of the oldest record that lacks its vectors from the model that is set.
    pub async fn next_to_embed(&self) -> Result<Option<i64>, StoreError> {
        let Some(embedder) = &self.embedder else { return Ok(None) };
        Ok(self.store.unembedded(&embedder.name(), 1).await?.first().map(|record| record.id))
    }

    /// Has a run accepted whenever one is needed, from now on. They share a conversation, so one works at a time.
    pub async fn keep_indexed<F: Future<Output = ()>>(&self, accept: impl Fn(NewRun) -> F) {
        let (conversation, mut last) = (ConversationId::new("memory:index"), None::<(i64, Instant)>);
        while self.embedder.is_some() {
            let is_stuck = |next: &i64| last.is_some_and(|(tried, at)| tried == *next && at.elapsed() < REST);
            // A terminal takes over an earlier process's run only if one of its own is waiting behind that.
            if let Some(next) = self.next_to_embed().await.unwrap_or_default().filter(|next| !is_stuck(next))
                && (last.is_none() || !self.store.has_run_to_come(&conversation).await.unwrap_or(true))
            {
                let new = NewRun::message(conversation.clone(), Person::system(), Input::text("Index memory."));
                accept(NewRun { kind: RunKind::index(), lane: Lane::Background, ..new }).await;
                last = Some((next, Instant::now()));
            }
            self.grown.notified().await;
        }
    }
}
