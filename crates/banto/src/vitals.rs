//! How a supervisor learns that the daemon is alive, or gets rid of one that is not.

use std::convert::Infallible;
use std::time::Duration;

use banto_runtime::Runtime;

use crate::config::{DaemonConfig, Role};

/// The watchdog counts its own looks and not the time, so a machine that slept or a process that was paused is not wedged.
const LOOKS: u32 = 10;

/// Writes the time to `producer.health` and `consumer.health`, as coding_agent did, for as long as the worker goes round.
pub async fn keep_health_files(config: &DaemonConfig, runtime: &Runtime) -> Infallible {
    let (role, mut pulse, mut has_warned) = (config.role, runtime.pulse(), false);
    let roles = [(Role::Producer, role.produces()), (Role::Consumer, role.consumes())];
    let files =
        roles.into_iter().filter(|(_, has)| *has).map(|(role, _)| config.health_folder.join(format!("{role}.health")));
    let files = Vec::from_iter(files);
    loop {
        let _ = pulse.changed().await;
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string();
        let made = std::fs::create_dir_all(&config.health_folder);
        if let Err(error) = made.and_then(|()| files.iter().try_for_each(|file| std::fs::write(file, &now)))
            && !std::mem::replace(&mut has_warned, true)
        {
            tracing::warn!("{} cannot be written to: {error}", config.health_folder.display());
        }
        tokio::time::sleep(config.health_interval).await;
    }
}

/// On a thread of its own, since what is stuck may be the one that does all the work.
pub fn start_watchdog(limit: Duration, runtime: &Runtime) {
    let pulse = runtime.pulse();
    std::thread::spawn(move || {
        let (mut last, mut still) = (0, 0);
        while still < LOOKS {
            std::thread::sleep(limit / LOOKS);
            let now = *pulse.borrow();
            still = if std::mem::replace(&mut last, now) == now { still + 1 } else { 0 };
        }
        // The log may be what it is stuck on.
        std::thread::spawn(move || tracing::error!("exiting, because the worker has stood still for {limit:?}"));
        std::thread::sleep(Duration::from_millis(500));
        std::process::exit(1);
    });
}
