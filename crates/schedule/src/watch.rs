//! Notices edits to the files that declare jobs. Looking at a few each second costs the same however many there are, and
//! works on mounted folders that send no events.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crate::Jobs;
use crate::declared::HEARTBEAT;

const FILES_PER_LOOK: usize = 25;
/// A file that was written more recently may be only half saved.
const SETTLE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Watch {
    /// By job name: a hash of its files' sizes and times when they were last read.
    stamps: BTreeMap<String, u64>,
    folder: u64,
    /// The last name that was looked at in this round.
    place: Option<String>,
}

impl Watch {
    /// The names that are new, gone or edited. From now on they count as read.
    pub fn changes(&mut self, jobs: &Jobs) -> io::Result<Vec<String>> {
        let (mut changed, folder) = (Vec::new(), stamp(&jobs.cron_folder()).0);
        if self.place.is_none() || self.folder != folder {
            let names = jobs.declared_names()?;
            changed.extend(self.stamps.extract_if(.., |name, _| !names.contains(name)).map(|(name, _)| name));
            for name in names {
                self.stamps.entry(name).or_insert_with_key(|name| {
                    changed.push(name.clone());
                    stamp_of(jobs, name).0
                });
            }
            self.folder = folder;
        }
        let after = self.place.take().unwrap_or_default();
        let turn = Vec::from_iter(self.stamps.range(after..).map(|(name, _)| name.clone()).take(FILES_PER_LOOK));
        self.place = turn.last().filter(|_| turn.len() == FILES_PER_LOOK).cloned();
        changed.extend(turn.into_iter().filter(|name| self.is_edited(jobs, name)));
        Ok(changed)
    }

    /// From now on it counts as read.
    pub fn is_edited(&mut self, jobs: &Jobs, name: &str) -> bool {
        let (now, is_fresh) = stamp_of(jobs, name);
        !is_fresh && self.stamps.get_mut(name).is_some_and(|known| std::mem::replace(known, now) != now)
    }

    /// It is read again at its next turn.
    pub fn forget(&mut self, name: &str) {
        self.stamps.insert(name.into(), 1);
    }
}

fn stamp_of(jobs: &Jobs, name: &str) -> (u64, bool) {
    let (own, is_fresh) = stamp(&jobs.file_of(name));
    let heartbeat = if name == HEARTBEAT { stamp(&jobs.heartbeat_file()) } else { (0, false) };
    (own ^ heartbeat.0, is_fresh || heartbeat.1)
}

/// Also returns whether it was written just now.
fn stamp(path: &Path) -> (u64, bool) {
    let Ok(file) = path.metadata() else { return (0, false) };
    let age = file.modified().ok().and_then(|time| time.elapsed().ok());
    (
        hash((file.ino(), file.len(), file.modified().ok(), file.ctime(), file.ctime_nsec())),
        age.is_some_and(|age| age < SETTLE),
    )
}

/// The same in every process of one build. After an upgrade, the worst is a report that comes twice.
pub(crate) fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
