//! How long journals, attachments, logs and checkouts are kept. What people said, memory and usage are kept for good.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use banto_core::now_ms;
use banto_core::settings::{Count, Limit, Settings, key};
use banto_forge::Tasks;
use banto_store::{Store, StoreError};

use crate::config::Config;

const DAY: Duration = Duration::from_hours(24);

/// In days. `None` is for ever.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    journal: Option<u64>,
    attachments: Option<u64>,
    logs: Option<u64>,
    checkouts: Option<u64>,
}

pub struct Pruner {
    retention: Retention,
    store: Store,
    tasks: Arc<Tasks>,
    logs: PathBuf,
    attachments: PathBuf,
}

impl Retention {
    pub fn read(settings: &mut Settings) -> Self {
        let mut days = |name: &str, usual| {
            let key = key(&format!("retention.{name}_days"), &[&format!("{}_RETENTION_DAYS", name.to_uppercase())]);
            settings.get(key, Limit(Some(Count(usual)))).0.map(|Count(days)| days)
        };
        Self {
            journal: days("journal", 365),
            attachments: days("attachment", 365),
            logs: days("log", 90),
            checkouts: days("checkout", 30),
        }
    }
}

impl Pruner {
    pub fn new(config: &Config, store: &Store, tasks: &Arc<Tasks>) -> Self {
        let (logs, attachments) = (config.home.logs(), config.workspace.join(banto_tools::RECEIVED));
        Self { retention: config.retention, store: store.clone(), tasks: tasks.clone(), logs, attachments }
    }

    /// Each daemon does this, since each has files of its own.
    pub async fn daily(self) -> Infallible {
        loop {
            match self.prune().await {
                Ok(deleted) if deleted.iter().all(|(_, count)| *count == 0) => {}
                Ok(deleted) => tracing::info!("deleted for their age: {deleted:?}"),
                Err(error) => tracing::warn!("old data is left for now: {error}"),
            }
            tokio::time::sleep(DAY).await;
        }
    }

    /// Returns how many of each thing were deleted.
    pub async fn prune(&self) -> Result<[(&'static str, u64); 4], StoreError> {
        // Rows go by the database's clock and files by this machine's, and neither may make the other's look older.
        let now = self.store.now().await?.min(now_ms());
        let Self { retention, store, .. } = self;
        let before =
            |days: Option<u64>| days.map_or(0, |days| (now - days.min(100_000) as i64 * DAY.as_millis() as i64).max(0));
        let shared = store.prune_attachments(before(retention.attachments)).await?;
        Ok([
            ("journal steps", store.prune_journal(before(retention.journal)).await?),
            ("attachments", shared + remove_files(&self.attachments, before(retention.attachments), |_| true).await),
            ("log files", remove_files(&self.logs, before(retention.logs), is_log).await),
            ("checkouts", self.tasks.prune_checkouts(before(retention.checkouts)).await?),
        ])
    }
}

/// `banto-DATE.log`, perhaps compressed, or `transcripts/DATE/CHANNEL.jsonl`. The folder may have others' files too.
fn is_log(path: &Path) -> bool {
    let mut names = path.iter().rev().map(|name| name.to_str().unwrap_or_default());
    let date = match (names.next(), names.next(), names.next()) {
        (Some(file), day, Some("transcripts")) if file.ends_with(".jsonl") => day,
        (file, ..) => file.and_then(|file| file.trim_end_matches(".gz").strip_prefix("banto-")?.strip_suffix(".log")),
    };
    date.is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok())
}

/// Those last changed before this Unix millisecond. No link is followed, since commands can make them.
async fn remove_files(folder: &Path, before: i64, is_ours: fn(&Path) -> bool) -> u64 {
    let (walk, before) = (walkdir::WalkDir::new(folder), UNIX_EPOCH + Duration::from_millis(before as u64));
    let is_old = move |entry: &walkdir::DirEntry| {
        let changed = entry.metadata().ok().filter(|file| file.is_file()).and_then(|file| file.modified().ok());
        changed.is_some_and(|changed| changed < before) && is_ours(entry.path())
    };
    let old = walk.follow_root_links(false).into_iter().flatten().filter(is_old);
    let remove = move || old.filter(|entry| std::fs::remove_file(entry.path()).is_ok()).count() as u64;
    tokio::task::spawn_blocking(remove).await.unwrap_or_default()
}
