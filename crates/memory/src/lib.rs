//! What banto remembers: core memory, profiles, a diary and past conversations. Who may see what is the store's to enforce.

mod answer;
mod chronicle;
mod config;
mod core_file;
mod dates;
mod evaluator;
mod indexer;
mod lookup;
mod paragraphs;
mod passages;
mod recall;
mod search;
mod terms;
mod tidy;
mod tools;
mod turns;
mod vectors;

use std::path::PathBuf;
use std::sync::Arc;

use banto_core::{Audience, Embedder, Person, PersonId, Redactor, Role, RunId, now_ms};
use banto_store::{Change, Kind, NewRecord, Revised, Store, StoreError, Trust, audience_name};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use tokio::sync::Notify;

pub use config::MemoryConfig;
pub use dates::{ALL_DAYS, Day};
pub use evaluator::{Evaluator, Remembering};
pub use indexer::Indexer;
pub use lookup::Profile;
pub use paragraphs::heading_level;
pub use recall::CORE_SHARE;
pub use search::{Hit, Search};
pub use tidy::Tidy;

/// The most that one entry holds.
pub const MAX_ENTRY_BYTES: usize = 256 * 1024;
/// The most that a model may write in one.
const MAX_NOTE_CHARS: usize = 4000;

pub struct Memory {
    pub config: MemoryConfig,
    pub store: Store,
    pub core_file: PathBuf,
    pub embedder: Option<Arc<dyn Embedder>>,
    /// The day's budget, which embeddings count towards.
    pub daily_tokens: Option<u64>,
    pub zone: TimeZone,
    pub redactor: Redactor,
    /// There may be records without vectors.
    pub grown: Notify,
}

/// Where a new record comes from.
#[derive(Clone)]
pub struct Source {
    pub person: PersonId,
    /// From [`audience_name`].
    pub audience: String,
    pub trust: Trust,
    pub run: Option<RunId>,
}

impl Source {
    pub fn of(person: &Person, audience: &Audience, run: Option<&RunId>, is_marked: bool) -> Self {
        let trust = match person.role {
            _ if is_marked => Trust::Untrusted,
            Role::Admin | Role::System => Trust::Trusted,
            Role::Member | Role::Guest => Trust::Own,
        };
        Self { person: person.id.clone(), audience: audience_name(audience), trust, run: run.cloned() }
    }

    /// A trusted note for everyone goes into the core memory file, which only `share` may bring about.
    fn unshared(&self, kind: Kind) -> Self {
        let is_for_file =
            kind == Kind::Core && self.trust == Trust::Trusted && self.audience == audience_name(&Audience::Everyone);
        Self { trust: if is_for_file { Trust::Own } else { self.trust }, ..self.clone() }
    }
}

impl Memory {
    pub fn today(&self) -> Date {
        self.day_of(now_ms())
    }

    pub fn days_ago(&self, days: u64) -> String {
        self.today().saturating_sub(Span::new().days(days.min(36_500) as i64)).to_string()
    }

    fn day_of(&self, millisecond: i64) -> Date {
        self.zone.to_datetime(Timestamp::from_millisecond(millisecond).unwrap_or_default()).date()
    }

    pub fn new_record(&self, source: &Source, kind: Kind, day: Date, text: &str) -> NewRecord {
        let text = self.redactor.redact(text.trim());
        // In the core memory file, a blank line is where a note ends.
        let lines = || Vec::from_iter(text.lines().map(str::trim_end).filter(|line| !line.is_empty())).join("\n");
        let text = if kind == Kind::Core { lines() } else { text };
        let Source { person, audience, trust, run } = source;
        let terms = terms::counted(&text).into_iter().chain(dates::terms_of(day).map(|term| (term, 1))).collect();
        NewRecord {
            kind,
            audience: audience.clone(),
            person: person.clone(),
            trust: *trust,
            day: day.to_string(),
            run: run.clone(),
            text,
            terms,
        }
    }

    pub async fn revise(&self, change: &Change) -> Result<Revised, StoreError> {
        let revised = self.store.revise(change).await?;
        self.update_core_file().await;
        self.grown.notify_one();
        Ok(revised)
    }

    /// Who may later recall what is learnt in front of an audience.
    fn sharing<'a>(&self, audience: &'a Audience) -> &'a Audience {
        if self.config.is_public && matches!(audience, Audience::Group(_)) { &Audience::Everyone } else { audience }
    }
}
