//! Follows a run as server-sent events. They are read from the store, so a late or repeated listener misses nothing.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use banto_core::{Run, Status};
use banto_runtime::{RunReport, Update};
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::prelude::*;
use super::{runs, timeline};
use crate::pages::markdown;
use crate::shapes::Events;

/// Text that comes sooner than this after the last is sent with the next.
const GAP: Duration = Duration::from_millis(50);
/// Not every step is announced.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
pub struct Options {
    /// With `true`, each `text` event also has the whole answer so far as safe `html`.
    html: Option<String>,
}

pub type Sender = mpsc::Sender<Event>;

/// What has changed in a run since the last look.
pub enum Change {
    Status(Status),
    Step(i64, Box<banto_core::Entry>),
    /// The whole answer so far.
    Draft(String),
}

pub async fn follow(visit: Arc<Visit>, Query(options): Query<Options>) -> Result<Events> {
    let (run, with_html) = (runs::named(&visit).await?, parse("html", options.html.as_deref())?.unwrap_or(false));
    Ok(stream_of(move |sender| async move {
        let (mut changes, mut sent) = (Changes::of(&visit, &run), String::new());
        let send = async |name, data: serde_json::Value| {
            drop(sender.send(Event::default().event(name).data(data.to_string())).await)
        };
        while let Ok(Some(some)) = changes.next().await {
            for change in some {
                match change {
                    Change::Status(status) => send("status", json!({"status": status})).await,
                    Change::Step(at, entry) => {
                        for happening in timeline::happenings(at, *entry, &visit.web.redactor) {
                            send("step", json!(happening)).await;
                        }
                    }
                    Change::Draft(draft) => {
                        let more = draft.strip_prefix(&sent);
                        let mut data =
                            json!({"text": more.unwrap_or(&draft), "restart": more.is_none() || sent.is_empty()});
                        if with_html {
                            data["html"] = markdown::render(&draft).into_string().into();
                        }
                        send("text", data).await;
                        sent = draft;
                    }
                }
            }
        }
        // With no `end`, a client knows to connect again.
        if let Ok(Some(run)) = visit.store().run(&run.id).await
            && run.status.is_final()
            && let Ok(report) = RunReport::load(visit.store(), run).await
        {
            send("end", json!(report)).await;
        }
    }))
}

/// The events that `produce` sends. It is dropped when the client hangs up.
pub fn stream_of<F: Future<Output = ()> + Send + 'static>(produce: impl FnOnce(Sender) -> F) -> Events {
    let (sender, mut receiver) = mpsc::channel(16);
    let producing = produce(sender).into_stream().filter_map(async |()| None);
    let events = stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)), producing);
    Events(Sse::new(events.map(Ok::<_, Infallible>).boxed()).keep_alive(KeepAlive::default()).into_response())
}

pub struct Changes<'a> {
    visit: &'a Visit,
    run: &'a Run,
    watcher: banto_runtime::Watcher<'a>,
    status: Option<Status>,
    seq: i64,
    draft: String,
}

impl<'a> Changes<'a> {
    pub fn of(visit: &'a Visit, run: &'a Run) -> Self {
        Self {
            visit,
            run,
            watcher: visit.web.runtime.watch(&run.conversation),
            status: None,
            seq: 0,
            draft: String::new(),
        }
    }

    /// Waits for a while, so there may be none. `None` once the run has ended.
    pub async fn next(&mut self) -> Result<Option<Vec<Change>>> {
        let id = &self.run.id;
        match self.status {
            Some(status) if status.is_final() => return Ok(None),
            Some(_) if let Ok(Update::Progress(_)) = timeout(LOOK_AGAIN, self.watcher.next(id)).await => {
                sleep(GAP).await
            }
            _ => {}
        }
        self.now().await
    }

    pub async fn now(&mut self) -> Result<Option<Vec<Change>>> {
        let (store, id) = (self.visit.store(), &self.run.id);
        self.watcher.clear();
        // The status is read first, so that no step can come after a final one.
        let Some(status) = store.status(id).await? else { return Ok(None) };
        let mut changes = Vec::new();
        for (at, entry) in store.steps_after(id, self.seq).await? {
            self.seq = entry.seq;
            changes.push(Change::Step(at, Box::new(entry)));
        }
        let draft = self.visit.web.runtime.draft(id);
        if !status.is_final() && draft != self.draft {
            self.draft.clone_from(&draft);
            changes.push(Change::Draft(draft));
        }
        changes.extend((self.status.replace(status) != Some(status)).then_some(Change::Status(status)));
        Ok(Some(changes))
    }
}
