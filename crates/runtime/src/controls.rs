//! The settings that can be changed from a chat, and restarting the daemons.

use std::time::Duration;

use banto_core::{Notice, notice};
use banto_store::{Store, StoreError};
use tokio::sync::Notify;

use crate::{BEAT, next_beat};

pub const AUTO_RESTART: &str = "autoRestart";
/// The state that changes at each request to restart, which is how the other daemons learn of it.
const RESTART: &str = "restart";

/// Lets the run that asked for a restart record that it did, so that it does not ask again afterwards.
const RESTART_DELAY: Duration = Duration::from_millis(500);

/// Says why banto would not come up again.
pub type RestartCheck = Box<dyn Fn() -> Result<(), String> + Send + Sync>;

pub struct Controls {
    store: Store,
    /// `None` in a process that is not the daemon.
    check: Option<RestartCheck>,
    restart: Notify,
}

impl Controls {
    pub fn new(store: Store, check: Option<RestartCheck>) -> Self {
        Self { store, check, restart: Notify::new() }
    }

    pub async fn auto_restart(&self) -> Result<bool, StoreError> {
        Ok(self.store.state(AUTO_RESTART).await?.is_none_or(|value| value == "true"))
    }

    pub async fn set_auto_restart(&self, is_on: bool) -> Result<(), StoreError> {
        self.store.set_state(AUTO_RESTART, &is_on.to_string()).await
    }

    /// The error says why there will be no restart.
    pub async fn restart(&self) -> Result<(), Notice> {
        let Some(check) = &self.check else {
            return Err(notice!("Only `banto serve` can be restarted.", "再起動できるのは `banto serve` だけです。"));
        };
        let unstored = |error| notice!("{error}.", "{error}。");
        if !self.auto_restart().await.map_err(unstored)? {
            return Err(notice!(
                "Restarting is turned off. `/settings {AUTO_RESTART} true` turns it on.",
                "再起動はオフになっています。`/settings {AUTO_RESTART} true` でオンにできます。",
            ));
        }
        check().map_err(|why| {
            notice!(
                "Not restarting, because banto would not start with the settings as they are now:\n{why}",
                "現在の設定では起動できないため、再起動しません:\n{why}",
            )
        })?;
        self.store.set_state(RESTART, &banto_core::unique_id()).await.map_err(unstored)?;
        self.restart.notify_one();
        Ok(())
    }

    pub async fn until_restart(&self) {
        tokio::select! {
            () = self.restart.notified() => {}
            () = self.until_asked_elsewhere() => {}
        }
        tokio::time::sleep(RESTART_DELAY).await;
    }

    async fn until_asked_elsewhere(&self) {
        let mut known = None;
        loop {
            if let Ok(latest) = self.store.state(RESTART).await
                && known.replace(latest.clone()).is_some_and(|known| known != latest)
            {
                match self.check.as_ref().map_or(Ok(()), |check| check()) {
                    Ok(()) => return,
                    Err(why) => tracing::warn!("not restarting with the others, because it would not start: {why}"),
                }
            }
            tokio::time::sleep_until(next_beat(BEAT)).await;
        }
    }
}
