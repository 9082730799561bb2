//! Accepts runs, works on them and delivers their results. Surfaces and engines meet here and nowhere else.

mod accept;
mod approvals;
mod beat;
mod budget;
mod commands;
mod config;
mod controls;
mod execute;
mod host;
mod leases;
mod obey;
mod outbox;
mod presence;
mod relay;
mod report;
mod seats;
mod tally;
mod transcript;
mod watch;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use banto_core::{Engine, Lang, Place, Redactor, RunId, RunKind, SkillIndex, WorkerId, lock};
use banto_store::{Share, Store};
use jiff::tz::TimeZone;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use accept::{Admitted, MAX_TEXT_BYTES, Refusal};
pub use banto_store::{Answered, StoreError};
pub use beat::{BEAT, next_beat};
pub use budget::{Budget, Budgets};
pub use commands::Command;
pub use config::RuntimeConfig;
pub use controls::{AUTO_RESTART, Controls, RestartCheck};
pub use obey::not_theirs_to_stop;
pub use presence::has_live_worker;
pub use report::{Line, RunReport, Speaker};
pub use seats::Seat;
pub use tally::Tally;
pub use watch::{News, Update, Watcher};

/// The name of the link to the broker. While that is not up, no new work is accepted.
pub const BROKER: &str = "rabbitmq";

/// Which runs a process claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everything,
    /// Only what needs no model and brings work in or steers it: commands, polls and reports.
    Intake,
    /// Everything but commands, which tell of the connections that another process holds.
    Work,
    /// A terminal owns the runs that it accepts, and claims only those and what they are waiting behind.
    Own,
    /// The same, and the evaluator's runs, for a terminal that stays open.
    OwnAndUpkeep,
    /// Coding tasks, whoever queued them, and nothing else.
    Tasks,
}

impl Scope {
    pub fn task_kinds() -> [RunKind; 3] {
        [RunKind::poll(), RunKind::task(), RunKind::report()]
    }
}

pub struct Setup {
    pub store: Store,
    pub config: RuntimeConfig,
    pub engines: HashMap<RunKind, Arc<dyn Engine>>,
    pub scope: Scope,
    /// Kinds with a limit of their own, so that they and the other runs never wait for each other.
    pub apart: Vec<Share>,
    /// What this process has, of the things that a run's input can insist on.
    pub provides: Vec<String>,
    /// The folder in which the processes on this host keep their lock files.
    pub locks: PathBuf,
    pub lang: Lang,
    pub zone: TimeZone,
    pub redactor: Redactor,
    /// The main model's name, for `/status`.
    pub model: String,
    pub skills: Option<Arc<dyn SkillIndex>>,
    pub controls: Arc<Controls>,
    /// Where the details of failures go.
    pub report_to: Option<Place>,
    /// The folder in which each turn is also written as xangi wrote it.
    pub transcripts: Option<PathBuf>,
}

/// How a surface's connection stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    /// It is being made, or made again.
    Down,
    /// Another process has it, and this one takes over if that stops.
    Standby,
    /// It will not be tried again, for this reason.
    Stopped(String),
}

pub struct Runtime {
    setup: Setup,
    id: WorkerId,
    presence: presence::Presence,
    /// Tells the worker that there may be something to claim.
    wake: Notify,
    /// Tells it not to wait for its next beat.
    look: Notify,
    /// Counts the turns of its loop.
    pulse: tokio::sync::watch::Sender<u64>,
    /// Until then, other workers keep leases that have run out.
    lenient_until: Mutex<Instant>,
    seats: seats::Seats,
    relay: relay::Relay,
    /// The runs being worked on.
    active: Mutex<HashMap<RunId, worker::Active>>,
    watchers: watch::Watchers,
    /// Cleared while the store refuses writes, and at shutdown.
    healthy: AtomicBool,
    links: Mutex<BTreeMap<&'static str, Link>>,
    tally: Mutex<Tally>,
}

impl Runtime {
    /// Nothing is worked on until [`Runtime::work`] is called.
    pub fn new(setup: Setup) -> std::io::Result<Arc<Self>> {
        let id = WorkerId::generate();
        let presence = presence::Presence::announce(&setup.locks, &id)?;
        let (wake, look, pulse, seats, relay, active, watchers, links, tally) = Default::default();
        let (healthy, lenient_until) = (AtomicBool::new(true), Mutex::new(Instant::now()));
        Ok(Arc::new(Self {
            setup,
            id,
            presence,
            wake,
            look,
            pulse,
            lenient_until,
            seats,
            relay,
            active,
            watchers,
            healthy,
            links,
            tally,
        }))
    }

    /// Changes at least once a beat while the worker lives, and soon after any run has come or gone.
    pub fn pulse(&self) -> tokio::sync::watch::Receiver<u64> {
        self.pulse.subscribe()
    }

    pub fn store(&self) -> &Store {
        &self.setup.store
    }

    /// This process, if it keeps the runs that it accepts for itself.
    pub fn owner(&self) -> Option<&WorkerId> {
        matches!(self.setup.scope, Scope::Own | Scope::OwnAndUpkeep).then_some(&self.id)
    }

    /// Call it after storing runs by another way than [`Runtime::accept`], so that they start at once.
    pub fn look_for_work(&self) {
        self.wake.notify_one();
    }

    /// Whether work can be stored, and every surface is connected.
    pub fn is_ready(&self) -> bool {
        self.is_healthy() && lock(&self.links).values().all(|link| matches!(link, Link::Up | Link::Standby))
    }

    /// Returns whether that is news.
    pub fn set_link(&self, surface: &'static str, link: Link) -> bool {
        lock(&self.links).insert(surface, link.clone()) != Some(link)
    }

    pub fn links(&self) -> BTreeMap<&'static str, Link> {
        lock(&self.links).clone()
    }

    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Ordering::Relaxed)
    }

    /// Returns whether it was healthy before.
    fn set_healthy(&self, healthy: bool) -> bool {
        self.healthy.swap(healthy, Ordering::Relaxed)
    }

    /// The day that budgets go by.
    pub fn today(&self) -> jiff::civil::Date {
        self.setup.zone.to_datetime(jiff::Timestamp::now()).date()
    }

    pub fn budgets(&self) -> &Budgets {
        &self.setup.config.budgets
    }

    /// The main model's name.
    pub fn model(&self) -> &str {
        &self.setup.model
    }

    pub fn lang(&self) -> Lang {
        self.setup.lang
    }
}
