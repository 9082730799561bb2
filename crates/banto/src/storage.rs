//! Opens the database that the settings name, and keeps the home's shared files in step with it.

use std::sync::Arc;
use std::time::Duration;

use banto_net::Backoff;
use banto_runtime::{BEAT, Runtime, next_beat};
use banto_store::{Server, Store, StoreError};

use crate::config::Config;
use crate::fault::Fault;

const RETRY_WAIT: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(3) };

pub async fn open(config: &Config) -> Result<Store, Fault> {
    let Some(server) = &config.database else { return open_file(config).await };
    config.home.create()?;
    let store = connect(config, server).await.map_err(|error| unusable(server, &error))?;
    check_nothing_is_left_behind(config, server, &store).await.map(|()| store)
}

/// For the daemon, which may have been started before its server.
pub async fn open_patiently(config: &Config) -> Result<Store, Fault> {
    let Some(server) = &config.database else { return open_file(config).await };
    config.home.create()?;
    let mut waits = 0;
    loop {
        match connect(config, server).await {
            Err(StoreError::Unavailable(why)) if waits % 20 == 0 => tracing::error!("waiting for {server}: {why}"),
            Err(StoreError::Unavailable(_)) => {}
            Err(error) => return Err(unusable(server, &error)),
            Ok(store) => return check_nothing_is_left_behind(config, server, &store).await.map(|()| store),
        }
        tokio::time::sleep(RETRY_WAIT.delay(waits)).await;
        waits += 1;
    }
}

/// The one in the home, whatever the settings say.
pub async fn open_file(config: &Config) -> Result<Store, Fault> {
    config.home.create_database()?;
    let path = config.home.database();
    let store =
        Store::open(&path).await.map_err(|error| Fault::Failed(format!("cannot open {}: {error}.", path.display())));
    Ok(store?.with_lease(config.runtime.lease))
}

/// Where the data is, for people to read.
pub fn location(config: &Config) -> String {
    config.database.as_ref().map_or_else(|| config.home.database().display().to_string(), Server::to_string)
}

pub fn unusable(server: &Server, error: &StoreError) -> Fault {
    let fix = match error {
        StoreError::Unavailable(_) => {
            " Check that it runs, and its host and port. To use SQLite, unset DATABASE_URL and DATABASE_HOST."
        }
        StoreError::Refused(_) => {
            " Check the user, password, database and sslmode, and that the user may create a schema there."
        }
        _ => "",
    };
    Fault::Failed(format!("cannot use {server}: {error}.{fix}"))
}

/// People edit files at any time.
pub async fn keep_files_in_step(runtime: Arc<Runtime>) {
    let mut is_failing = false;
    loop {
        tokio::time::sleep_until(next_beat(BEAT)).await;
        let result = runtime.store().sync_files().await;
        // The worker reports a database that is away.
        if let Some(error) = result.as_ref().err().filter(|_| !is_failing && runtime.is_healthy()) {
            tracing::warn!("files are not kept in step with the other workers for now: {error}");
        }
        is_failing = result.is_err();
    }
}

pub async fn connect(config: &Config, server: &Server) -> Result<Store, StoreError> {
    Store::connect(server, &config.home.0, config.runtime.lease).await
}

/// banto would seem to have forgotten everything, and after one message it would be too late to copy it.
async fn check_nothing_is_left_behind(config: &Config, server: &Server, store: &Store) -> Result<(), Fault> {
    if !config.home.database().exists() || !store.is_unused().await? {
        return Ok(());
    }
    let file = open_file(config).await?;
    let is_unused = file.is_unused().await;
    file.close().await;
    if is_unused? {
        return Ok(());
    }
    Err(Fault::Usage(format!(
        "{server} is empty, and this home has data in {}. Copy it with `banto db migrate-to`, or move that file away to start afresh.",
        config.home.database().display()
    )))
}
