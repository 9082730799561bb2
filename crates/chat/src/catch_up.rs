//! Picks up the messages that were sent while banto was not listening.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use banto_core::{lock, now_ms};
use banto_runtime::{Link, StoreError};

use crate::fault::{Fault, FaultKind};
use crate::inbox::{Arrival, Inbox};
use crate::platform::Address;

const FURTHEST_BACK_MS: i64 = 24 * 3600 * 1000;
/// Each look back overlaps what was heard by this much, for clocks that differ and messages still on their way.
const OVERLAP_MS: i64 = 5 * 60 * 1000;
const SAVE_GAP_MS: i64 = 60 * 1000;
const RETRY_GAP_MS: i64 = 15 * 1000;
const MAX_FOLLOWED: u32 = 100;
const MAX_MESSAGES: usize = 500;

#[derive(Default)]
pub(crate) struct Hearing {
    has_gap: bool,
    is_looking: bool,
    /// Unix milliseconds before which nothing is saved or tried again.
    rests_until: i64,
}

impl Hearing {
    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }
}

impl Inbox {
    /// The platform will not send what was said since banto last listened.
    pub fn connected_afresh(self: &Arc<Self>) {
        self.set_link(Link::Up);
        let mut hearing = lock(&self.hearing);
        (hearing.has_gap, hearing.rests_until) = (true, 0);
        drop(hearing);
        self.heard_from();
    }

    /// The platform has just shown that the connection is alive, so all that was said until now has arrived.
    pub fn heard_from(self: &Arc<Self>) {
        let (mut hearing, now) = (lock(&self.hearing), now_ms());
        if hearing.is_looking || now < hearing.rests_until {
            return;
        }
        let (inbox, had_gap) = (self.clone(), std::mem::take(&mut hearing.has_gap));
        (hearing.is_looking, hearing.rests_until) = (true, now + SAVE_GAP_MS);
        self.tasks.spawn(async move {
            let Some(result) = inbox.closed.run_until_cancelled(inbox.advance(now, had_gap)).await else { return };
            let mut hearing = lock(&inbox.hearing);
            hearing.is_looking = false;
            if let Err(why) = result {
                tracing::warn!("{}: messages that were missed cannot be picked up yet: {why}", inbox.station.name);
                (hearing.has_gap, hearing.rests_until) = (true, now_ms() + RETRY_GAP_MS);
            }
        });
    }

    /// Moves the stored mark, up to which everything has been heard. Nothing from before the first start is answered.
    async fn advance(&self, now: i64, had_gap: bool) -> Result<(), String> {
        let (store, name) = (&self.chat.store, format!("heard/{}", self.station.name));
        let unstored = |error: StoreError| error.to_string();
        let heard = store.state(&name).await.map_err(unstored)?.and_then(|text| text.parse::<i64>().ok());
        // A process that was paused may still find an old sign of life waiting for it.
        if let Some(heard) = heard.filter(|heard| had_gap || now - heard > OVERLAP_MS + 3 * SAVE_GAP_MS) {
            let since = heard.max(now - FURTHEST_BACK_MS);
            let followed = store.followed(self.station.name, MAX_FOLLOWED).await.map_err(unstored)?;
            let followed = followed.iter().map(|place| Address::parse(place.split().1)).collect();
            self.look_back(since, followed).await.map_err(|fault| fault.why)?;
        }
        let mark = heard.map_or(now, |heard| heard.clamp(now - OVERLAP_MS, now));
        store.set_state(&name, &mark.to_string()).await.map_err(unstored)?;
        store.drop_judged(self.station.name, mark - 2 * OVERLAP_MS).await.map_err(unstored)
    }

    async fn look_back(&self, since: i64, followed: Vec<Address>) -> Result<(), Fault> {
        let (platform, people) = (&self.station.platform, self.chat.config.people_on(&self.station));
        let mut places =
            VecDeque::from(patiently(|| platform.places_to_check(since, followed.clone(), &people)).await?);
        let (mut checked, mut outcome) = (HashSet::new(), Ok(()));
        while let Some(at) = places.pop_front() {
            if !checked.insert(at.clone()) {
                continue;
            }
            let messages = match patiently(|| platform.history(&at, since, MAX_MESSAGES)).await {
                Ok(messages) => messages,
                // A channel that banto may not read has nothing for it.
                Err(fault) if fault.is_final() => continue,
                Err(fault) => {
                    outcome = Err(fault);
                    continue;
                }
            };
            for message in messages {
                if message.has_thread {
                    places.push_back(Address { thread: Some(message.id.clone()), ..at.clone() });
                }
                if !self.receive(message, Arrival::Late).await {
                    outcome = Err(Fault::new(FaultKind::Later(None), "Some of them have to wait."));
                }
            }
        }
        outcome
    }
}

/// Waits out rate limits, since starting again would only meet them at the same point.
async fn patiently<T, F: Future<Output = Result<T, Fault>>>(call: impl Fn() -> F) -> Result<T, Fault> {
    loop {
        match call().await {
            Err(Fault { kind: FaultKind::Later(Some(wait)), .. }) => {
                tokio::time::sleep(wait.max(Duration::from_secs(1))).await;
            }
            result => return result,
        }
    }
}
