//! Shows which processes on this host are alive. The kernel drops a file lock when its process dies, however that
//! happens, whereas a process id may be given to another program.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use banto_core::{WorkerId, lock};

const EXTENSION: &str = "lock";

pub struct Presence {
    path: PathBuf,
    _lock: File,
    seats: Mutex<HashMap<&'static str, File>>,
}

impl Presence {
    pub fn announce(folder: &Path, worker: &WorkerId) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        // Locked before it gets its real name, so that nobody sees it unlocked and takes this process for dead.
        let draft = folder.join(worker.as_str());
        let lock = File::create_new(&draft)?;
        lock.lock()?;
        let path = draft.with_extension(EXTENSION);
        fs::rename(&draft, &path)?;
        Ok(Self { path, _lock: lock, seats: Mutex::default() })
    }

    /// Other workers whose files nobody holds.
    pub fn dead_workers(&self) -> Vec<WorkerId> {
        let others = self.path.parent().into_iter().flat_map(lock_files).filter(|path| *path != self.path);
        others
            .filter(|path| is_free(path))
            .filter_map(|path| Some(WorkerId::new(path.file_stem()?.to_str()?)))
            .collect()
    }

    /// False if another process has it. One that is taken is kept for good.
    pub fn take_seat(&self, name: &'static str) -> bool {
        let mut seats = lock(&self.seats);
        if !seats.contains_key(name) {
            // With no room for the file, two holders are better than none.
            let Ok(file) = File::create(self.path.with_file_name(name).with_extension("seat")) else { return true };
            seats.extend(file.try_lock().is_ok().then_some((name, file)));
        }
        seats.contains_key(name)
    }

    /// Call once the worker's runs are released. A file that stays behind is only found and forgotten again.
    pub fn forget(&self, worker: &WorkerId) {
        let _ = fs::remove_file(self.path.with_file_name(worker.as_str()).with_extension(EXTENSION));
    }
}

/// Whether a process that keeps its lock file in the folder is alive.
pub fn has_live_worker(folder: &Path) -> bool {
    lock_files(folder).any(|path| !is_free(&path))
}

fn lock_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION))
}

fn is_free(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
}
