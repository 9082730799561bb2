//! Keeps the files that people edit the same in every worker's home. Each is compared with what it was when this home last
//! agreed with the database, which shows the side that has changed.

mod folder;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::files::{private_file, replace_private};
use crate::memories::next_number;
use crate::sql::{Durability, Query, Row, Tx, no_row, query};
use crate::{Result, Store, StoreError};
use folder::{Listing, Stamp};

/// The topic at which writers take turns, and the counter that each of them raises.
pub(crate) const FILES: &str = "files";
/// The name of the state that tells one history of the files from another.
const HISTORY: &str = "files_history";
const INDEX: &str = "shared-files.json";
const CONFLICTS: &str = "conflicts";
const PAUSE: Duration = Duration::from_millis(100);
const LOCK_TRIES: u32 = 100;

pub(crate) struct Mirror {
    home: PathBuf,
    seen: Mutex<Seen>,
}

/// As of the last pass.
#[derive(Default)]
struct Seen {
    /// `None` if that pass left something undone.
    state: Option<(Version, Listing)>,
    warnings: HashSet<String>,
}

pub(crate) struct Content {
    pub body: Vec<u8>,
    pub is_executable: bool,
}

/// A file as it was when the home and the database last agreed on it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Agreed {
    digest: String,
    stamp: Option<Stamp>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Version {
    /// Differs between databases, and changes when one is put back to a backup.
    history: String,
    writes: i64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Index {
    version: Version,
    files: BTreeMap<String, Agreed>,
}

struct Pass<'a> {
    store: &'a Store,
    home: &'a Path,
    listing: &'a Listing,
    index: Index,
}

enum Fault {
    Store(StoreError),
    File(io::Error),
    /// It is left as it is on purpose, so trying again is no use.
    Kept(&'static str),
}

impl Mirror {
    pub fn new(home: &Path) -> Self {
        Self { home: home.into(), seen: Mutex::default() }
    }

    async fn list(&self) -> Listing {
        let list = async || {
            let home = self.home.clone();
            let unlisted = |error: tokio::task::JoinError| Listing {
                unknown: [(String::new(), error.to_string())].into(),
                ..Listing::default()
            };
            tokio::task::spawn_blocking(move || Listing::of(&home)).await.unwrap_or_else(unlisted)
        };
        match list().await {
            listing if !listing.is_settling => listing,
            _ => {
                tokio::time::sleep(PAUSE).await;
                list().await
            }
        }
    }

    /// Other processes may have the same home.
    async fn lock(&self) -> io::Result<std::fs::File> {
        let file = private_file().create(true).truncate(false).open(self.home.join(INDEX).with_extension("lock"))?;
        for _ in 0..LOCK_TRIES {
            if file.try_lock().is_ok() {
                return Ok(file);
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(io::Error::other("another process keeps it locked"))
    }
}

impl Store {
    /// Brings the home and the database in step. A file that cannot be is logged and left. It does nothing on SQLite.
    pub async fn sync_files(&self) -> Result<()> {
        match &self.mirror {
            Some(mirror) => Box::pin(self.sync(mirror)).await,
            None => Ok(()),
        }
    }

    /// Brings in what other workers have changed. While they have changed nothing, it does not look at the disk.
    pub async fn catch_up_on_files(&self) -> Result<()> {
        let Some(mirror) = &self.mirror else { return Ok(()) };
        let version = self.files_version().await?;
        let is_current =
            mirror.seen.try_lock().is_ok_and(|seen| seen.state.as_ref().is_some_and(|(seen, _)| *seen == version));
        if is_current { Ok(()) } else { self.sync_files().await }
    }

    async fn sync(&self, mirror: &Mirror) -> Result<()> {
        let (mut seen, home) = (mirror.seen.lock().await, &mirror.home);
        let now = (self.files_version().await?, mirror.list().await);
        if seen.state.as_ref() == Some(&now) {
            return Ok(());
        }
        let unusable = |error| StoreError::Unavailable(format!("{}: {error}", home.join(INDEX).display()));
        let _lock = mirror.lock().await.map_err(unusable)?;
        let listing = mirror.list().await;
        let mut saved: Index = std::fs::read(home.join(INDEX))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default();
        let before = self.still_true(&saved, &listing).await?;
        let mut save = |index: &Index| -> Result<()> {
            if *index != saved {
                replace_private(&home.join(INDEX), serde_json::to_vec(index)?).map_err(unusable)?;
                saved = index.clone();
            }
            Ok(())
        };
        // If this pass brought half of a missing folder back and was cut off, the other half would count as deleted.
        save(&before)?;

        let mut stored = BTreeMap::<String, Option<String>>::new();
        for row in self.db.read(query("SELECT path, digest FROM files")).await? {
            stored.insert(row.text("path")?, row.get("digest")?);
        }
        let paths = BTreeSet::from_iter(stored.keys().chain(listing.files.keys()).chain(before.files.keys()));
        let mut pass = Pass { store: self, home, listing: &listing, index: before.clone() };
        let (mut faults, mut outcome, mut is_done) = (listing.unknown.clone(), Ok(()), true);
        for path in paths.into_iter().filter(|path| folder::is_shared(path) && !listing.is_unknown(path)) {
            match pass.settle(path, stored.get(path)).await {
                Ok(()) => {}
                Err(Fault::Kept(why)) => drop(faults.insert(path.clone(), why.into())),
                Err(Fault::File(error)) => {
                    faults.insert(path.clone(), error.to_string());
                    is_done = false;
                }
                Err(Fault::Store(error)) => {
                    outcome = Err(error);
                    break;
                }
            }
        }
        save(&pass.index)?;
        let warnings =
            faults.iter().map(|(path, why)| format!("{path} is not kept in step with the other workers: {why}"));
        let warnings = HashSet::from_iter(warnings);
        warnings.difference(&seen.warnings).for_each(|warning| tracing::warn!("{warning}"));
        *seen = Seen { state: (is_done && outcome.is_ok()).then_some((now.0, listing)), warnings };
        outcome
    }

    /// What is left of the index. Where it has no entry, nothing counts as deleted, and a file that differs is put aside.
    async fn still_true(&self, saved: &Index, listing: &Listing) -> Result<Index> {
        let mut version = self.files_version().await?;
        if version.history == saved.version.history && version.writes < saved.version.writes {
            // Homes that look later, when the count has caught up, have to learn of it too.
            version.history = banto_core::unique_id();
            self.set_state(HISTORY, &version.history).await?;
        }
        let mut files = saved.files.clone();
        files.retain(|path, _| version.history == saved.version.history && !listing.is_missing(path));
        Ok(Index { version, files })
    }

    async fn files_version(&self) -> Result<Version> {
        let select = query(
            "SELECT (SELECT value FROM state WHERE name = $1) AS history,
                 COALESCE((SELECT value FROM counters WHERE name = $2), 0) AS writes",
        );
        let row = self.db.read(select.bind(HISTORY).bind(FILES)).await?.pop().ok_or_else(no_row)?;
        let history = match row.get("history")? {
            Some(history) => history,
            None => self.state_or(HISTORY, &banto_core::unique_id()).await?,
        };
        Ok(Version { history, writes: row.get("writes")? })
    }
}

impl Pass<'_> {
    /// `stored` is `None` for a file that the database has never had, and `Some(None)` for one that was deleted.
    async fn settle(&mut self, path: &str, stored: Option<&Option<String>>) -> std::result::Result<(), Fault> {
        let (file, stamp) = (self.home.join(path), self.listing.files.get(path).copied());
        let agreed = self.index.files.get(path).filter(|_| stored.is_some());
        let ours = match agreed {
            Some(agreed) if stamp.is_some() && agreed.stamp == stamp => Some(agreed.digest.clone()),
            _ => folder::read(&file)?.map(|content| content.digest()),
        };
        let (agreed, theirs) = (agreed.map(|agreed| agreed.digest.clone()), stored.cloned().flatten());
        if ours == theirs {
            self.agree(path, ours, stamp);
            return Ok(());
        }

        let mut tx = self.store.db.begin_in_turn(Durability::Synced, FILES).await?;
        let ours = folder::read(&file)?;
        let our_digest = ours.as_ref().map(Content::digest);
        let latest =
            tx.optional(query("SELECT digest FROM files WHERE path = $1 AND digest IS NOT NULL").bind(path)).await?;
        if latest.map(|row| row.text("digest")).transpose()? == agreed {
            let writes = store(&mut tx, path, ours).await?;
            tx.commit().await?;
            self.index.version.writes = writes;
            self.agree(path, our_digest, None);
            return Ok(());
        }
        drop(tx);

        let theirs = self.store.db.read(body_of(path)).await?.first().map(content_from).transpose()?;
        let (ours, their_digest) = (folder::read(&file)?, theirs.as_ref().map(Content::digest));
        let our_digest = ours.as_ref().map(Content::digest);
        if theirs.is_none() && ours.is_some() && folder::is_behind_link(self.home, path) {
            return Err(Fault::Kept("it was deleted elsewhere, and banto deletes nothing in a folder that is a link"));
        }
        // Named after its content, so that a file which cannot be replaced is not copied anew at each pass.
        let edited =
            ours.as_ref().zip(our_digest.clone()).filter(|_| our_digest != agreed && our_digest != their_digest);
        let mut aside = None;
        if let Some((ours, digest)) = edited {
            let copy = self.home.join(CONFLICTS).join(path).with_added_extension(digest.get(..8).unwrap_or_default());
            folder::write(aside.insert(copy), ours)?;
        }
        match (&theirs, &ours) {
            (Some(theirs), _) => folder::write(&file, theirs)?,
            (None, Some(_)) => folder::remove(self.home, path)?,
            (None, None) => {}
        }
        if let Some(aside) = aside {
            tracing::warn!(
                "{path} was also changed elsewhere, and that stands. This home's is now {}",
                aside.display()
            );
        }
        self.agree(path, their_digest, None);
        Ok(())
    }

    fn agree(&mut self, path: &str, digest: Option<String>, stamp: Option<Stamp>) {
        match digest {
            Some(digest) => self.index.files.insert(path.into(), Agreed { digest, stamp }),
            None => self.index.files.remove(path),
        };
    }
}

impl Content {
    fn digest(&self) -> String {
        let hex = banto_core::crypto::sha256(&self.body);
        hex + if self.is_executable { "+x" } else { "" }
    }
}

pub(crate) async fn stored(tx: &mut Tx, path: &str) -> Result<Option<Content>> {
    tx.optional(body_of(path)).await?.as_ref().map(content_from).transpose()
}

fn body_of(path: &str) -> Query {
    query("SELECT * FROM files WHERE path = $1 AND body IS NOT NULL").bind(path)
}

fn content_from(row: &Row) -> Result<Content> {
    Ok(Content { body: row.get("body")?, is_executable: row.get("is_executable")? })
}

/// With `None`, notes that the file is deleted. Returns how many writes there have been.
pub(crate) async fn store(tx: &mut Tx, path: &str, content: Option<Content>) -> Result<i64> {
    let upsert = query(
        "INSERT INTO files (path, digest, is_executable, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (path) DO UPDATE SET digest = $2, is_executable = $3, body = $4",
    );
    let upsert = upsert.bind(path).bind(content.as_ref().map(Content::digest));
    let is_executable = content.as_ref().is_some_and(|content| content.is_executable);
    tx.execute(upsert.bind(is_executable).bind(content.map(|content| content.body))).await?;
    next_number(tx, FILES).await
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}
