//! The shared files as one home has them.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use super::Content;
use crate::files::{CORE_MEMORY, replace_private};

const FILES: [&str; 4] = ["AGENT.md", "RULES.md", "HEARTBEAT.md", CORE_MEMORY];
const FOLDERS: [&str; 3] = ["skills", "system-skills", "cron"];
/// They are made from the other files, and can be huge.
const DERIVED: [&str; 3] = ["node_modules", "__pycache__", "venv"];
const MAX_FILE_BYTES: u64 = 5 << 20;
/// Also ends a walk round a circle of links.
const MAX_DEPTH: usize = 10;
/// A file that was written more recently may be only half saved.
const SETTLE: Duration = Duration::from_millis(100);

/// Changes with each write.
pub(super) type Stamp = (u64, u64, i64, i64);

#[derive(Default, PartialEq)]
pub(super) struct Listing {
    pub files: BTreeMap<String, Stamp>,
    /// Files and folders that cannot be told about, each with why.
    pub unknown: BTreeMap<String, String>,
    /// Folders that are not there at all, as when a volume is not mounted. That deletes nothing.
    pub missing: Vec<&'static str>,
    pub is_settling: bool,
}

impl Listing {
    pub fn of(home: &Path) -> Self {
        let mut listing = Self::default();
        FILES.iter().chain(&FOLDERS).for_each(|path| listing.add(home, (*path).into()));
        listing.missing = FOLDERS.into_iter().chain(["memory"]).filter(|folder| !home.join(folder).exists()).collect();
        listing
    }

    pub fn is_unknown(&self, path: &str) -> bool {
        self.unknown.keys().any(|unknown| Path::new(path).starts_with(unknown))
    }

    pub fn is_missing(&self, path: &str) -> bool {
        self.missing.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    fn add(&mut self, home: &Path, path: String) {
        let why = match self.try_add(home, &path) {
            Err(error) if error.kind() != ErrorKind::NotFound => error.to_string(),
            // As when the disk that it leads to is not mounted.
            Err(_) if home.join(&path).is_symlink() => "it is a link that leads nowhere".into(),
            _ => return,
        };
        self.unknown.insert(path, why);
    }

    fn try_add(&mut self, home: &Path, path: &str) -> io::Result<()> {
        let metadata = fs::metadata(home.join(path))?;
        if metadata.is_dir() && !FILES.contains(&path) {
            for entry in fs::read_dir(home.join(path))? {
                let inner = entry?.file_name().to_str().map(|name| format!("{path}/{name}"));
                inner.into_iter().filter(|inner| is_shared(inner)).for_each(|inner| self.add(home, inner));
            }
        } else if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        } else if metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
        } else if is_shared(path) {
            self.is_settling |= metadata.modified()?.elapsed().is_ok_and(|age| age < SETTLE);
            self.files.insert(path.into(), stamp(&metadata));
        }
        Ok(())
    }
}

/// Also keeps a path from the database inside the home.
pub(super) fn is_shared(path: &str) -> bool {
    let parts = Vec::from_iter(path.split('/'));
    let is_own = |name: &&str| {
        !name.is_empty()
            && !name.starts_with('.')
            && !name.ends_with(".tmp")
            && !name.ends_with('~')
            && !DERIVED.contains(name)
    };
    FILES.contains(&path)
        || FOLDERS.contains(&parts[0]) && (2..=MAX_DEPTH).contains(&parts.len()) && parts.iter().all(is_own)
}

/// `None` if there is no such file.
pub(super) fn read(path: &Path) -> io::Result<Option<Content>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        metadata => Ok(Some(Content { is_executable: metadata?.mode() & 0o100 != 0, body: fs::read(path)? })),
    }
}

pub(super) fn write(path: &Path, content: &Content) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mode = fs::metadata(path).map_or(0o644, |old| old.mode());
    replace_private(path, &content.body)?;
    let mode = if content.is_executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 };
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Such a folder may be someone's own project.
pub(super) fn is_behind_link(home: &Path, path: &str) -> bool {
    inner_folders(path).any(|folder| home.join(folder).is_symlink())
}

/// Folders that it leaves empty go too, but for those at the top.
pub(super) fn remove(home: &Path, path: &str) -> io::Result<()> {
    fs::remove_file(home.join(path))?;
    for folder in inner_folders(path) {
        let _ = fs::remove_dir(home.join(folder));
    }
    Ok(())
}

/// Those that lead to the file from its top folder, innermost first.
fn inner_folders(path: &str) -> impl Iterator<Item = &Path> {
    Path::new(path).ancestors().skip(1).filter(|folder| folder.components().count() > 1)
}

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_people_write_for_the_agent_is_shared() {
        for path in ["AGENT.md", "memory/core/memory.md", "skills/天気/scripts/run.sh", "cron/news/CRON.md"] {
            assert!(is_shared(path), "{path}");
        }
        for path in [".env", "config.yaml", "skills", "skills/../.env", "/etc/passwd", "skills//a", "skills/a/.env", ""]
        {
            assert!(!is_shared(path), "{path}");
        }
    }
}
