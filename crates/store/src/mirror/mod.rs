//! Keeps the files that people edit the same in every worker's home. Each is compared with what it was when this home last
//! agreed with the database, which shows the side that has changed.

mod folder;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::files::{private_file, replace_private};
use crate::memories::next_number;
use crate::sql::{Durability, Tx, query};
use crate::{Result, Store, StoreError};
use folder::{Listing, Stamp};

/// The topic at which writers take turns, and the counter that each of them raises.
pub(crate) const FILES: &str = "files";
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
    state: Option<(Option<i64>, Listing)>,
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

type Index = BTreeMap<String, Agreed>;

struct Pass<'a> {
    store: &'a Store,
    home: &'a Path,
    listing: &'a Listing,
    index: Index,
}

enum Fault {
    Store(StoreError),
    File(io::Error),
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
        // Without it, nothing counts as deleted, and a file that differs is put aside.
        let index = std::fs::read(home.join(INDEX)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let before: Index = index.unwrap_or_default();

        let mut stored = BTreeMap::<String, Option<String>>::new();
        for row in self.db.read(query("SELECT path, digest FROM files")).await? {
            stored.insert(row.text("path")?, row.get("digest")?);
        }
        let paths = BTreeSet::from_iter(stored.keys().chain(listing.files.keys()).chain(before.keys()));
        let mut pass = Pass { store: self, home, listing: &listing, index: before.clone() };
        let (mut faults, mut outcome) = (listing.unknown.clone(), Ok(()));
        for path in paths.into_iter().filter(|path| folder::is_shared(path) && !listing.is_unknown(path)) {
            match pass.settle(path, stored.get(path)).await {
                Ok(()) => {}
                Err(Fault::File(error)) => drop(faults.insert(path.clone(), error.to_string())),
                Err(Fault::Store(error)) => {
                    outcome = Err(error);
                    break;
                }
            }
        }
        if pass.index != before {
            replace_private(&home.join(INDEX), serde_json::to_vec(&pass.index)?).map_err(unusable)?;
        }
        let warnings =
            faults.iter().map(|(path, why)| format!("{path} is not kept in step with the other workers: {why}"));
        let warnings = HashSet::from_iter(warnings);
        warnings.difference(&seen.warnings).for_each(|warning| tracing::warn!("{warning}"));
        let is_done = outcome.is_ok() && faults.len() == listing.unknown.len();
        *seen = Seen { state: is_done.then_some((now.0, listing)), warnings };
        outcome
    }

    async fn files_version(&self) -> Result<Option<i64>> {
        let rows = self.db.read(query("SELECT value FROM counters WHERE name = $1").bind(FILES)).await?;
        rows.first().map(|row| row.get("value")).transpose()
    }
}

impl Pass<'_> {
    /// `stored` is `None` for a file that the database has never had, and `Some(None)` for one that was deleted.
    async fn settle(&mut self, path: &str, stored: Option<&Option<String>>) -> std::result::Result<(), Fault> {
        let (file, stamp) = (self.home.join(path), self.listing.files.get(path).copied());
        let agreed = self.index.get(path).filter(|_| stored.is_some() && !self.listing.is_missing(path));
        let ours = match agreed {
            Some(agreed) if stamp.is_some() && agreed.stamp == stamp => Some(agreed.digest.clone()),
            _ => folder::read(&file)?.map(|content| content.digest()),
        };
        let (agreed, theirs) = (agreed.map(|agreed| agreed.digest.clone()), stored.cloned().flatten());
        if ours == theirs {
            self.agree(path, ours, stamp);
            return Ok(());
        }

        let mut tx = self.store.db.begin(Durability::Synced).await?;
        tx.take_turn(FILES).await?;
        let (theirs, ours) = (self::stored(&mut tx, path).await?, folder::read(&file)?);
        let [their_digest, our_digest] = [&theirs, &ours].map(|content| content.as_ref().map(Content::digest));
        if their_digest == agreed {
            store(&mut tx, path, ours).await?;
            tx.commit().await?;
            self.agree(path, our_digest, None);
            return Ok(());
        }
        drop(tx);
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
            Some(digest) => self.index.insert(path.into(), Agreed { digest, stamp }),
            None => self.index.remove(path),
        };
    }
}

impl Content {
    fn digest(&self) -> String {
        let hex = digest(&SHA256, &self.body).as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        hex + if self.is_executable { "+x" } else { "" }
    }
}

pub(crate) async fn stored(tx: &mut Tx, path: &str) -> Result<Option<Content>> {
    let row = tx.optional(query("SELECT * FROM files WHERE path = $1 AND body IS NOT NULL").bind(path)).await?;
    row.map(|row| Ok(Content { body: row.get("body")?, is_executable: row.get("is_executable")? })).transpose()
}

/// With `None`, notes that the file is deleted.
pub(crate) async fn store(tx: &mut Tx, path: &str, content: Option<Content>) -> Result<()> {
    let upsert = query(
        "INSERT INTO files (path, digest, is_executable, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (path) DO UPDATE SET digest = $2, is_executable = $3, body = $4",
    );
    let upsert = upsert.bind(path).bind(content.as_ref().map(Content::digest));
    let is_executable = content.as_ref().is_some_and(|content| content.is_executable);
    tx.execute(upsert.bind(is_executable).bind(content.map(|content| content.body))).await?;
    next_number(tx, FILES).await.map(drop)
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
