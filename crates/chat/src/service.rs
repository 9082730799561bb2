//! The daemon's part: keeps the platforms connected, and hands each place's news and messages to its desk.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use banto_core::{Place, notice};
use banto_runtime::{BEAT, Link, News, Runtime, Seat, Update, next_beat};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::Chat;
use crate::desk::{Desk, Errand};
use crate::inbox::Inbox;
use crate::platform::{Mark, Outgoing};
use crate::reactions::{Reactions, mark_for};
use crate::surface::ChatSurface;

const SWEEP: Duration = Duration::from_secs(60);
/// How long the last messages get at shutdown. The rest stay in the outbox.
const GRACE: Duration = Duration::from_secs(4);

pub struct Service {
    reactions: Arc<Reactions>,
    /// Cancelled when no run will have more to say.
    runs_ended: CancellationToken,
    webhooks: axum::Router,
}

impl Service {
    /// Call it before the runtime's worker has a turn, so that no run's start is missed.
    pub fn start(chat: &Arc<Chat>, runtime: &Arc<Runtime>) -> Self {
        let (reactions, runs_ended) = (Reactions::new(chat), CancellationToken::new());
        let (mut webhooks, mut seats) = (axum::Router::new(), HashMap::new());
        for station in &chat.stations {
            let seat = runtime.seat(station.name);
            let (chat, own, runtime, marks) = (chat.clone(), station.clone(), runtime.clone(), reactions.clone());
            let new_inbox = move || Arc::new(Inbox::new(&chat, &own, &runtime, &marks));
            new_inbox().set_link(Link::Down);
            webhooks = webhooks.merge(station.platform.clone().webhooks(new_inbox()));
            seats.insert(station.name, seat.clone());
            reactions.tasks.spawn(hold(seat, new_inbox));
        }
        let (chat, desks) = (chat.clone(), HashMap::new());
        let dispatcher = Dispatcher { chat, runtime: runtime.clone(), reactions: reactions.clone(), seats, desks };
        reactions.tasks.spawn(dispatcher.work(runtime.watch_all(), runs_ended.clone()));
        Self { reactions, runs_ended, webhooks }
    }

    pub fn webhooks(&self) -> axum::Router {
        self.webhooks.clone()
    }

    pub fn stop_listening(&self) {
        self.reactions.closed.cancel();
    }

    /// Sends what the last runs left.
    pub async fn finish(self) {
        self.runs_ended.cancel();
        self.reactions.tasks.close();
        let _ = timeout(GRACE, self.reactions.tasks.wait()).await;
    }
}

/// Keeps a platform connected for as long as this process is the one elected for that.
async fn hold(seat: Seat, new_inbox: impl Fn() -> Arc<Inbox>) {
    loop {
        let inbox = new_inbox();
        let stand_by = async {
            seat.lost().await;
            inbox.set_link(Link::Standby);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = inbox.closed.cancelled() => return,
            () = seat.won() => inbox.set_link(Link::Down),
            () = stand_by => {}
        }
        let step_down = async {
            inbox.closed.run_until_cancelled(seat.lost()).await;
            inbox.closed.cancel();
        };
        tokio::join!(listen(inbox.clone()), step_down);
    }
}

/// One platform's end, even by a panic, is reported and leaves the others running.
async fn listen(inbox: Arc<Inbox>) {
    let (own, name) = (inbox.clone(), inbox.station.name);
    let why = match tokio::spawn(async move { own.station.platform.clone().listen(&own).await }).await {
        Ok(Ok(())) => return,
        Ok(Err(why)) => why,
        Err(_) => "A bug in banto ended the connection; restart it.".into(),
    };
    tracing::error!("{name} is stopped: {why}");
    inbox.set_link(Link::Stopped(why.clone()));
    let chat = &inbox.chat;
    if let Some((station, to)) = chat.config.report_place().and_then(|place| chat.locate(&place)) {
        let (key, text) =
            (banto_core::unique_id(), notice!("{name} is stopped: {why}", "{name} を停止しました: {why}"));
        let report = Outgoing { key: &key, text: text.text(chat.lang), ..Outgoing::default() };
        // The platform that stopped may be the very one that takes reports, and the log has it anyway.
        let _ = station.platform.post(&to, &report).await;
    }
}

struct Dispatcher {
    chat: Arc<Chat>,
    runtime: Arc<Runtime>,
    reactions: Arc<Reactions>,
    /// Only a platform's holder sends there, so that one process keeps to its rate limits and edits its drafts.
    seats: HashMap<&'static str, Seat>,
    desks: HashMap<Place, UnboundedSender<Errand>>,
}

impl Dispatcher {
    async fn work(mut self, mut news: UnboundedReceiver<News>, runs_ended: CancellationToken) {
        let (mut tick, mut sweep, chat) = (Instant::now(), Instant::now(), self.chat.clone());
        let mut held = 0;
        loop {
            tokio::select! {
                biased;
                Some(news) = news.recv() => self.pass_on(news),
                () = runs_ended.cancelled() => break,
                () = chat.posted.notified() => self.look_at_outbox().await,
                () = sleep_until(sweep) => {
                    sweep = next_beat(SWEEP);
                    let _ = self.reactions.sweep(|place| self.holds(place)).await;
                }
                // For what other processes have put in the outbox.
                () = sleep_until(tick) => {
                    tick = next_beat(BEAT);
                    // The holder before this one may have left reactions behind.
                    let now_held = self.seats.values().filter(|seat| seat.is_held()).count();
                    if std::mem::replace(&mut held, now_held) < now_held {
                        sweep = Instant::now();
                    }
                    self.look_at_outbox().await;
                }
            }
        }
        self.look_at_outbox().await;
        // A desk's last delivery may still change a reaction.
        for desk in self.desks.values() {
            let _ = desk.send(Errand::Close);
        }
        for desk in self.desks.values() {
            desk.closed().await;
        }
        self.reactions.let_go();
    }

    fn pass_on(&mut self, (run, update): News) {
        let Some(place) = run.place.clone().filter(|place| self.holds(place)) else { return };
        let mark = match &update {
            Update::Started => Some(Mark::Thinking),
            Update::Progress(event) => mark_for(event),
            _ => None,
        };
        if let (Some(mark), Some((station, _))) = (mark, self.chat.locate(&place)) {
            self.reactions.set(station, &run, mark);
        }
        self.hand_over(place, Errand::News((run, update)));
    }

    async fn look_at_outbox(&mut self) {
        self.desks.retain(|_, desk| !desk.is_closed());
        for (_, desk) in self.desks.iter().filter(|(place, _)| !self.holds(place)) {
            let _ = desk.send(Errand::Close);
        }
        if !self.seats.values().any(Seat::is_held) {
            return self.reactions.let_go();
        }
        // The worker reports a database that cannot be read.
        for place in self.chat.store.places_to_deliver().await.unwrap_or_default() {
            if self.holds(&place) {
                self.hand_over(place, Errand::Deliver);
            }
        }
    }

    fn holds(&self, place: &Place) -> bool {
        self.seats.get(place.split().0).is_some_and(Seat::is_held)
    }

    fn hand_over(&mut self, place: Place, errand: Errand) {
        if self.desks.get(&place).is_none_or(UnboundedSender::is_closed) {
            let Some((station, address)) = self.chat.locate(&place) else { return };
            let (chat, reactions) = (self.chat.clone(), self.reactions.clone());
            let surface = ChatSurface { chat, station: station.clone(), address, reactions };
            let (sender, errands) = unbounded_channel();
            self.reactions.tasks.spawn(Desk::new(self.runtime.clone(), place.clone(), surface).work(errands));
            self.desks.insert(place.clone(), sender);
        }
        let _ = self.desks[&place].send(errand);
    }
}
