//! Follows a run as server-sent events.

use std::convert::Infallible;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use banto_runtime::RunReport;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc;

use super::changes::{Change, Changes};
use super::prelude::*;
use super::{runs, timeline};
use crate::pages::markdown;
use crate::shapes::Events;

#[derive(Deserialize, JsonSchema)]
pub struct Options {
    /// With `true`, each `text` event also has the whole answer so far as safe `html`.
    html: Option<String>,
}

pub type Sender = mpsc::Sender<Event>;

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
