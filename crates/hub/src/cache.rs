//! One repository's part of the cache. A file is stored under its checksum, and a commit's folder links to it by name.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::api::{File, Plan, is_checksum};
use crate::error::at;
use crate::{HubError, Repo, files};

/// Is left free, since the database may be on the same disk.
const SPARE_BYTES: u64 = 100_000_000;

pub(crate) struct Shelf {
    folder: PathBuf,
    locks: PathBuf,
}

impl Shelf {
    pub fn new(cache: &Path, repo: &Repo) -> Self {
        let name = format!("models--{}", repo.id.replace('/', "--"));
        Self { folder: cache.join(&name), locks: cache.join(".locks").join(name) }
    }

    /// The latest commit comes first. An earlier one may hold a GGUF file that was not fetched again.
    pub fn find(&self, repo: &Repo) -> Option<PathBuf> {
        let (snapshots, latest) =
            (self.folder.join("snapshots"), fs::read_to_string(self.folder.join("refs/main")).ok()?);
        let others = fs::read_dir(&snapshots).ok()?.flatten().map(|entry| entry.path());
        let mut folders = is_checksum(latest.trim()).then(|| snapshots.join(latest.trim())).into_iter().chain(others);
        folders.find_map(|folder| files::find(&folder, repo.variant.as_deref()).ok())
    }

    pub fn blob(&self, file: &File) -> PathBuf {
        self.folder.join("blobs").join(&file.checksum)
    }

    pub fn partial(&self, file: &File) -> PathBuf {
        self.blob(file).with_extension("incomplete")
    }

    pub fn make_room(&self, plan: &Plan) -> Result<(), HubError> {
        let (blobs, length) = (self.folder.join("blobs"), |path: PathBuf| path.metadata().map_or(0, |file| file.len()));
        fs::create_dir_all(&blobs).map_err(at(&blobs))?;
        let present: u64 = plan.files.iter().map(|file| length(self.blob(file)).max(length(self.partial(file)))).sum();
        let needed = plan.bytes().saturating_sub(present);
        match rustix::fs::statvfs(&blobs).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
            Ok(free) if needed > free.saturating_sub(SPARE_BYTES) => {
                Err(HubError::NoRoom { needed: needed.saturating_add(SPARE_BYTES), free, folder: self.folder.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Waits for whichever other program is downloading the file.
    pub async fn lock(&self, file: &File) -> Result<fs::File, HubError> {
        let path = self.locks.join(format!("{}.lock", file.checksum));
        let lock = fs::create_dir_all(&self.locks).and_then(|()| fs::File::create(&path)).map_err(at(&path))?;
        // On a file system without locks, the checksum still keeps a muddled file from being used.
        while let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(lock)
    }

    /// Only this lets a model be found, and the weights are linked last.
    pub fn publish(&self, plan: &Plan) -> Result<(), HubError> {
        for file in &plan.files {
            let up = "../".repeat(2 + file.name.matches('/').count());
            let link = self.folder.join("snapshots").join(&plan.commit).join(&file.name);
            replace(&link, |new| std::os::unix::fs::symlink(format!("{up}blobs/{}", file.checksum), new))?;
        }
        replace(&self.folder.join("refs/main"), |new| fs::write(new, &plan.commit))
    }
}

fn replace(path: &Path, make: impl Fn(&Path) -> std::io::Result<()>) -> Result<(), HubError> {
    let new = path.with_added_extension(format!("{}.new", std::process::id()));
    let _ = fs::remove_file(&new);
    let made = fs::create_dir_all(path.with_file_name("")).and_then(|()| make(&new));
    made.and_then(|()| fs::rename(&new, path)).map_err(at(path))
}
