//! Jobs, reminders and the heartbeat. The scheduler only queues runs; the runtime works on them as on any other.

mod add;
mod asker;
mod config;
mod declared;
mod due;
mod engines;
mod file;
mod inherited;
mod job;
mod look;
mod manage;
mod phrase;
mod request;
mod review;
mod rewrite;
mod runs;
mod scheduler;
mod show;
mod terms;
mod tool;
mod view;
mod watch;
mod when;

use std::path::PathBuf;
use std::sync::Arc;

use banto_core::{Lang, PersonId, Place, Redactor, Role};
use banto_store::{Store, StoreError};
use jiff::tz::TimeZone;
use tokio::sync::Notify;

pub use asker::Asker;
pub use config::{Loops, ScheduleConfig};
pub use declared::{LOOP, POLL};
pub use engines::Hushed;
pub use inherited::{Arrival, InheritedJob};
pub use job::State;
pub use manage::{Done, Refused};
pub use phrase::{Timing, zone};
pub use request::{Draft, Request};
pub use show::at_each_start;
pub use terms::{Source, Task};
pub use view::{Delivery, JobView, OccurrenceView};
pub use when::{When, rfc3339};

pub struct Jobs {
    pub config: ScheduleConfig,
    pub store: Store,
    /// The folder with `HEARTBEAT.md` and `cron/`.
    pub home: PathBuf,
    pub zone: TimeZone,
    pub lang: Lang,
    pub redactor: Redactor,
    pub surroundings: Arc<dyn Surroundings>,
    /// This process has changed a job.
    pub changed: Notify,
}

/// What jobs need to know of the parts that this crate does not.
pub trait Surroundings: Send + Sync {
    /// The chat channel with this id. The error says what an id looks like.
    fn channel(&self, id: &str) -> Result<Place, String>;

    /// Whether the place is on a chat platform that is not set up.
    fn is_out_of_reach(&self, place: &Place) -> bool;

    /// Whether the operator lets banto post there unasked.
    fn is_listed(&self, place: &Place) -> bool;

    fn report_place(&self) -> Option<Place>;

    /// `None` if the heartbeat has no way to be heard, and `Some(None)` if it can only post with a tool.
    fn heartbeat_place(&self) -> Option<Option<Place>>;

    /// The role that the settings give an account now. `None` if they have no say in it.
    fn role_of(&self, person: &PersonId) -> Option<Role>;

    /// Takes a name, or a pattern that ends in `*`.
    fn has_tool(&self, declared: &str) -> bool;
}

type Result<T, E = StoreError> = std::result::Result<T, E>;
