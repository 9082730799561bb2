//! Takes messages, and acknowledges each when the database has its run's outcome.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use banto_core::text::preview;
use banto_core::{RunId, Status};
use banto_runtime::{BEAT, Refusal};
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions, BasicRejectOptions};
use lapin::types::FieldTable;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::line::{Line, Lost, Result};
use crate::{Broker, GAP, RUN, Translate};

/// How many messages one consumer holds at a time.
const PREFETCH: u16 = 256;
/// RabbitMQ closes the channel of a consumer that leaves a message unacknowledged for 30 minutes.
const LONGEST_HOLD: Duration = Duration::from_mins(10);
const MAX_MESSAGE_BYTES: usize = 64 << 10;

struct Held {
    run: RunId,
    message: Delivery,
    since: Instant,
}

impl Broker {
    pub(crate) async fn consume(&self, line: &Line) -> Result<Infallible> {
        let Some(translate) = &self.translate else { return std::future::pending().await };
        line.channel.basic_qos(PREFETCH, BasicQosOptions::default()).await?;
        let (queue, options) = (self.config.queue.clone().into(), BasicConsumeOptions::default());
        let mut messages = line.channel.basic_consume(queue, "".into(), options, FieldTable::default()).await?;
        let (mut held, mut pulse, mut next_look) = (Vec::new(), self.runtime.pulse(), Instant::now());
        loop {
            let has_changed = async {
                sleep_until(next_look).await;
                pulse.changed().await
            };
            tokio::select! {
                message = messages.next() => {
                    let message = message.ok_or_else(|| Lost("its queue was deleted".into()))??;
                    match self.run_for(&message.data, translate).await {
                        Ok(run) => held.push(Held { run, message, since: Instant::now() }),
                        Err(why) => self.bury(line, &message, &why).await?,
                    }
                    self.runtime.look_for_work();
                }
                _ = has_changed, if !held.is_empty() => {
                    held = self.settle(line, held).await?;
                    next_look = Instant::now() + GAP;
                }
            }
        }
    }

    /// Waits for as long as the database is away, and the message stays unacknowledged meanwhile.
    async fn run_for(&self, body: &[u8], translate: &Translate) -> std::result::Result<RunId, String> {
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(format!("it is over the limit of {MAX_MESSAGE_BYTES} bytes"));
        }
        let message: Value = serde_json::from_slice(body).map_err(|error| format!("it is not JSON: {error}"))?;
        if message["type"] == RUN {
            return message["uuid"].as_str().map(RunId::new).ok_or_else(|| "it has no `uuid`".into());
        }
        let new = translate(&message)?;
        loop {
            match self.runtime.accept(new.clone()).await {
                Err(Refusal::Storage(_)) => sleep(BEAT).await,
                accepted => return accepted.map_err(|refusal| refusal.notice().english),
            }
        }
    }

    /// Returns the messages whose runs are still queued or running.
    async fn settle(&self, line: &Line, held: Vec<Held>) -> Result<Vec<Held>> {
        let store = self.runtime.store();
        let Ok(open) = store.open_work().await else { return Ok(held) };
        let (open, mut still) = (HashSet::<_>::from_iter(open.into_iter().map(|(run, _)| run)), Vec::new());
        for Held { run, message, since } in held {
            match if open.contains(&run) { Ok(Some(Status::Queued)) } else { store.status(&run).await } {
                Err(_) | Ok(Some(Status::Queued | Status::Running)) => match since.elapsed() < LONGEST_HOLD {
                    true => still.push(Held { run, message, since }),
                    false if is_own(&message.data) => drop(message.reject(BasicRejectOptions { requeue: true }).await?),
                    // Another program's would come back as a second run, and the database has the first.
                    false => drop(message.ack(BasicAckOptions::default()).await?),
                },
                Ok(Some(Status::Failed)) => {
                    self.bury(line, &message, &format!("it failed; `banto runs show {run}` says why")).await?
                }
                Ok(None) => self.bury(line, &message, "the database has no such run").await?,
                Ok(Some(_)) => drop(message.ack(BasicAckOptions::default()).await?),
            }
        }
        Ok(still)
    }

    async fn bury(&self, line: &Line, message: &Delivery, why: &str) -> Result {
        let (queue, why) = (self.config.dead_queue(), preview(why, 300));
        tracing::warn!("a message goes to {queue}: {why}");
        line.publish(&queue, std::slice::from_ref(&message.data), Some(&why)).await?;
        Ok(message.ack(BasicAckOptions::default()).await.map(drop)?)
    }
}

fn is_own(body: &[u8]) -> bool {
    serde_json::from_slice::<Value>(body).is_ok_and(|message| message["type"] == RUN)
}
