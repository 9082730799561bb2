//! Vectors are made by a run of their own, so that no reply waits for them.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::{ConversationId, Engine, Halt, Host, Input, Lane, NewRun, Outcome, Person, Run, RunKind};
use banto_store::StoreError;

use crate::Memory;

pub struct Indexer(pub Arc<Memory>);

#[async_trait]
impl Engine for Indexer {
    /// After a failure, the next record or search brings another run.
    async fn run(&self, _: &Run, _: &dyn Host) -> Result<Outcome, Halt> {
        if let Err(why) = self.0.embed_new(usize::MAX).await {
            tracing::warn!("the search index is behind: {why}");
        }
        Ok(Outcome::saying(None))
    }
}

impl Memory {
    /// Whether any record lacks its vectors from the model that is set.
    pub async fn lacks_vectors(&self) -> Result<bool, StoreError> {
        let Some(embedder) = &self.embedder else { return Ok(false) };
        Ok(!self.store.unembedded(&embedder.name(), 1).await?.is_empty())
    }

    /// Has a run accepted whenever one is needed, from now on. They share a conversation, so one works at a time.
    pub async fn keep_indexed<F: Future<Output = ()>>(&self, accept: impl Fn(NewRun) -> F) {
        let (conversation, mut is_first) = (ConversationId::new("memory:index"), true);
        while self.embedder.is_some() {
            // A terminal takes over an earlier process's run only if one of its own is waiting behind that.
            if self.lacks_vectors().await.unwrap_or_default()
                && (std::mem::take(&mut is_first) || !self.store.has_run_to_come(&conversation).await.unwrap_or(true))
            {
                let new = NewRun::message(conversation.clone(), Person::system(), Input::text("Index memory."));
                accept(NewRun { kind: RunKind::index(), lane: Lane::Background, ..new }).await;
            }
            self.grown.notified().await;
        }
    }
}
