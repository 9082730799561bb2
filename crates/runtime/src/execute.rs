//! Takes one claimed run to its end, or back to the queue.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use banto_core::{Halt, Host, Lane, Notice, Outcome, PieceKind, RunKind, Status, lock, notice, now_ms};
use banto_net::Backoff;
use banto_store::{Claimed, Ending};
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::host::RunHost;
use crate::{BEAT, Command, Runtime, Update};

const MAX_CRASHES: i64 = 5;
const OUTAGE_WAIT: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(300) };
/// A background run that is this old fails at its next outage.
const OUTAGE_PATIENCE_MS: i64 = 24 * 60 * 60 * 1000;

impl Runtime {
    pub(crate) async fn execute(self: Arc<Self>, claimed: Claimed, cancel: CancellationToken) {
        let Claimed { run, lease, crashes, .. } = claimed;
        let run = Arc::new(run);
        let host = RunHost { runtime: &self, run: &run, lease: &lease, open_call: Mutex::default() };
        tracing::debug!(run = %run.id, claim = lease.fence, "started");
        self.announce(&run, &lease, Update::Started);

        let result = tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            result = think(&host, crashes) => Some(result),
        };
        let recorded = match result {
            Some(result) => record(&host, result).await,
            None => end(&host, Status::Cancelled, PieceKind::Stopped, &notice!("Stopped.", "停止しました。")).await,
        };
        let recorded = match recorded {
            // The result itself cannot be stored. The run must end all the same, or it would block its conversation.
            Err(Halt::Failed(why)) => end(&host, Status::Failed, PieceKind::Failure, &why).await,
            other => other,
        };
        if let Err(halt) = recorded {
            tracing::warn!(run = %run.id, "left unfinished: {halt:?}");
        }

        // A newer claim of the same run may have replaced this one's entry.
        let mut active = lock(&self.active);
        if active.get(&run.id).is_some_and(|active| active.fence == lease.fence) {
            active.remove(&run.id);
        }
        drop(active);
        self.announce(&run, &lease, Update::Released);
    }
}

async fn think(host: &RunHost<'_>, crashes: i64) -> Result<Outcome, Halt> {
    if crashes >= MAX_CRASHES {
        return Err(Halt::Failed(notice!(
            "banto gave up on this after being cut off {crashes} times at the same point. Its logs may show why.",
            "同じ箇所で {crashes} 回中断されたため、処理を諦めました。原因はログを確認してください。",
        )));
    }
    if let Some(flag) = host.run.input.insists_on.iter().find(|flag| !host.runtime.setup.provides.contains(flag)) {
        return Err(Halt::Failed(notice!(
            "This was asked with {flag}, by a process that has since ended. Ask it again.",
            "{flag} を指定して依頼されましたが、そのプロセスは終了しています。もう一度依頼してください。",
        )));
    }
    let bug = || {
        Halt::Failed(notice!(
            "A bug in banto stopped this. The details are in its logs.",
            "banto の不具合で処理が止まりました。詳細はログにあります。",
        ))
    };
    let work = async {
        match host.runtime.setup.engines.get(&host.run.kind) {
            Some(engine) => engine.run(host.run, host).await,
            None if host.run.kind == Command::kind() => {
                let was_tried = AtomicBool::new(host.lease.fence > 1);
                Box::pin(host.persist(|| host.runtime.obey(host.run, was_tried.swap(true, Ordering::Relaxed)))).await
            }
            None => Err(bug()),
        }
    };
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(bug()))
}

async fn record(host: &RunHost<'_>, result: Result<Outcome, Halt>) -> Result<(), Halt> {
    let RunHost { runtime, run, lease, .. } = host;
    let now = now_ms();
    match result {
        Ok(Outcome::Done { reply, last_step, follow_ups }) => {
            let (status, kind) = (Status::Done, PieceKind::Reply);
            host.finish(Ending { status, text: reply, kind, report: None, last_step, follow_ups }).await?;
            tracing::info!(run = %run.id, conversation = %run.conversation, "done");
            Ok(())
        }
        // What it was asked about may be in this worker's workspace, or in an AI CLI that is waiting here.
        Ok(Outcome::Wait { until })
            if runtime.store().is_shared() && runtime.owner().is_none() && run.kind != RunKind::task() =>
        {
            host.persist(|| runtime.store().keep_waiting(lease, until)).await
        }
        Ok(Outcome::Wait { until }) => host.persist(|| runtime.store().put_back(lease, Status::Waiting, until)).await,
        Ok(Outcome::Pause) => host.persist(|| runtime.store().put_back(lease, Status::Paused, 0)).await,
        Ok(Outcome::Requeue) => host.persist(|| runtime.store().put_back(lease, Status::Queued, 0)).await,
        Err(Halt::NoDatabase) => {
            host.settle_open_call().await?;
            let wake_at = now + BEAT.as_millis() as i64;
            host.persist(|| runtime.store().put_back(lease, Status::Queued, wake_at)).await
        }
        Err(Halt::Outage(why)) if run.lane == Lane::Background && now - run.created_at < OUTAGE_PATIENCE_MS => {
            let waiting = notice!("banto will keep trying for up to a day.", "最長 1 日、再試行を続けます。");
            host.notify("outage", why.then(&waiting)).await?;
            let wake_at = now + OUTAGE_WAIT.delay(lease.fence as u32 - 1).as_millis() as i64;
            host.persist(|| runtime.store().put_back(lease, Status::Queued, wake_at)).await
        }
        Err(Halt::Failed(why) | Halt::Outage(why)) => end(host, Status::Failed, PieceKind::Failure, &why).await,
        Err(Halt::Limit(why)) => end(host, Status::Failed, PieceKind::Stopped, &why).await,
        Err(Halt::LeaseLost) => Err(Halt::LeaseLost),
    }
}

async fn end(host: &RunHost<'_>, status: Status, kind: PieceKind, why: &Notice) -> Result<(), Halt> {
    host.runtime.setup.engines.get(&host.run.kind).inspect(|engine| engine.abandon(host.run));
    host.settle_open_call().await?;
    // The scheduler reports on its own runs.
    let report = host.runtime.report(host.run, why).filter(|_| status == Status::Failed && host.run.duty().is_none());
    host.finish(Ending { report, ..Ending::early(status, kind, why.text(host.runtime.lang()).into()) }).await?;
    tracing::warn!(run = %host.run.id, conversation = %host.run.conversation, "{}: {}", status.name(), why.english);
    Ok(())
}
