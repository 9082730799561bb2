//! Where workers have different homes, each run first gets the files that the others have.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::{Engine, Halt, Host, Outcome, Run};
use banto_tools::Attachments;

pub struct WithSharedFiles {
    pub engine: Arc<dyn Engine>,
    pub attachments: Attachments,
}

#[async_trait]
impl Engine for WithSharedFiles {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        self.attachments.store.catch_up_on_files().await?;
        self.attachments.fetch(run).await?;
        self.engine.run(run, host).await
    }

    fn abandon(&self, run: &Run) {
        self.engine.abandon(run);
    }
}
