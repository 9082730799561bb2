//! Sends one message for each run that is due. It reads them from the database, so it does not matter who queued them, or
//! whether the broker was there at the time.

use std::collections::HashSet;
use std::convert::Infallible;

use banto_core::RunId;
use banto_runtime::BROKER;
use serde_json::json;

use crate::line::{Line, Result};
use crate::{Broker, GAP, RUN};

const BATCH: usize = 500;

impl Broker {
    /// `published` has the open runs that have had their message. A producer that takes over sends those again.
    pub(crate) async fn publish(&self, line: &Line, published: &mut HashSet<RunId>) -> Result<Infallible> {
        let (seat, mut pulse) = (self.runtime.seat(BROKER), self.runtime.pulse());
        loop {
            seat.won().await;
            // The worker reports a database that is away.
            if let Ok(mut open) = self.runtime.store().open_work().await {
                let ids = HashSet::<_>::from_iter(open.iter().map(|(run, _)| run));
                published.retain(|run| ids.contains(run));
                open.retain(|(run, _)| !published.contains(run));
                open.sort_by(|a, b| a.0.as_str().cmp(b.0.as_str()));
                for batch in open.chunks(BATCH) {
                    let bodies = batch
                        .iter()
                        .map(|(run, kind)| json!({"type": RUN, "uuid": run, "kind": kind}).to_string().into());
                    line.publish(&self.config.queue, &Vec::from_iter(bodies), None).await?;
                    published.extend(batch.iter().map(|(run, _)| run.clone()));
                }
            }
            tokio::time::sleep(GAP).await;
            let _ = pulse.changed().await;
        }
    }
}
