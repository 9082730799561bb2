//! What `banto serve` does, and how it shows that it is alive.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use banto_core::settings::{Limit, Seconds, Settings, Value, key};

/// The worker looks around once a second when it is idle.
const SHORTEST_WATCHDOG: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    All,
    /// Takes work in: the chat platforms, the scheduler, the forges and HTTP.
    Producer,
    /// Does the work.
    Consumer,
}

pub struct DaemonConfig {
    pub role: Role,
    pub health_folder: PathBuf,
    pub health_interval: Duration,
    /// How long the worker may stand still before the process exits.
    pub watchdog: Option<Duration>,
}

impl DaemonConfig {
    pub fn read(settings: &mut Settings, home: &Path) -> Self {
        let folder =
            settings.path(key("continuous.healthcheck.dir", &["HEALTHCHECK_DIR"]), Some(home.join("healthcheck")));
        let interval = key("continuous.healthcheck.update_interval_seconds", &["HEALTHCHECK_INTERVAL"]);
        let watchdog_key = key("worker.watchdog", &["WORKER_WATCHDOG"]);
        let watchdog =
            settings.get(watchdog_key.clone(), Limit(Some(Seconds(Duration::from_mins(5))))).0.map(|limit| limit.0);
        if watchdog.is_some_and(|limit| limit < SHORTEST_WATCHDOG) {
            settings.reject(&watchdog_key, "a healthy process would exit too; give 3 seconds or more, or off");
        }
        Self {
            role: settings.get(key("worker.role", &["BANTO_ROLE"]), Role::All),
            health_folder: folder.unwrap_or_default(),
            health_interval: settings.get(interval, Seconds(Duration::from_mins(1))).0,
            watchdog,
        }
    }
}

impl Role {
    pub fn produces(self) -> bool {
        self != Self::Consumer
    }

    pub fn consumes(self) -> bool {
        self != Self::Producer
    }
}

impl Value for Role {
    fn parse(text: &str) -> Result<Self, String> {
        let role = [Self::All, Self::Producer, Self::Consumer]
            .into_iter()
            .find(|role| role.to_string().eq_ignore_ascii_case(text));
        role.ok_or_else(|| format!("`{text}` is not all, producer or consumer"))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::All => "all",
            Self::Producer => "producer",
            Self::Consumer => "consumer",
        })
    }
}
