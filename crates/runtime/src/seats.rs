//! Elects one process for work that must not be done twice, such as holding a chat connection.

use std::collections::BTreeMap;
use std::sync::Mutex;

use banto_core::lock;
use banto_store::StoreError;
use tokio::sync::watch;

use crate::Runtime;

/// Each with whether this process holds it, once that is known.
pub(crate) type Seats = Mutex<BTreeMap<&'static str, watch::Sender<Option<bool>>>>;

/// A holder that was frozen learns only afterwards that it has lost the seat, so the work must still bear two at once.
#[derive(Clone)]
pub struct Seat(watch::Receiver<Option<bool>>);

impl Seat {
    pub fn is_held(&self) -> bool {
        *self.0.borrow() == Some(true)
    }

    pub async fn won(&self) {
        self.until(true).await;
    }

    /// Returns when another process has it.
    pub async fn lost(&self) {
        self.until(false).await;
    }

    async fn until(&self, is_held: bool) {
        if self.0.clone().wait_for(|held| *held == Some(is_held)).await.is_err() {
            std::future::pending().await
        }
    }
}

impl Runtime {
    /// From now on, this process stands for the seat.
    pub fn seat(&self, name: &'static str) -> Seat {
        self.look.notify_one();
        Seat(lock(&self.seats).entry(name).or_default().subscribe())
    }

    pub(crate) async fn tend_seats(&self) -> Result<(), StoreError> {
        let seats = lock(&self.seats).clone();
        for (name, held) in seats {
            // All who use one SQLite file are on one host, where a lock costs no writes and ends with its process.
            let is_held = match self.store().is_shared() {
                true => self.store().ahead().take_seat(name, &self.id).await?,
                false => self.presence.take_seat(name),
            };
            let was = *held.borrow();
            if was != Some(is_held) {
                held.send_replace(Some(is_held));
            }
            match (was, is_held) {
                (Some(false), true) => tracing::info!("{name}: this process has taken over"),
                (None | Some(true), false) => tracing::info!("{name}: another process has it, and this one stands by"),
                _ => {}
            }
        }
        Ok(())
    }
}
