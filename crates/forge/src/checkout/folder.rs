//! Names the folders of checkouts, and removes them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Tasks;

impl Tasks {
    /// Removes the checkouts that no task has wanted since this Unix millisecond, with any work that could not be pushed. Returns how many.
    pub async fn prune_checkouts(&self, before: i64) -> std::result::Result<u64, banto_store::StoreError> {
        let wanted =
            Vec::from_iter(self.parts.store.prune_checkouts(before).await?.iter().map(|subject| folder_name(subject)));
        let (time, mut removed) = (std::time::UNIX_EPOCH + std::time::Duration::from_millis(before.max(0) as u64), 0);
        for entry in fs::read_dir(&self.parts.folder).into_iter().flatten().flatten() {
            // A newer one may be that of a task which has only just begun.
            let is_old = entry
                .metadata()
                .is_ok_and(|folder| folder.is_dir() && folder.modified().is_ok_and(|changed| changed < time));
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_checkout =
                name.rsplit_once('-').is_some_and(|(_, end)| end.len() == 8 && u32::from_str_radix(end, 16).is_ok());
            if is_old && is_checkout && !wanted.contains(&name) {
                remove(entry.path()).await;
                removed += 1;
            }
        }
        Ok(removed)
    }
}

/// Readable, and one for each subject.
pub(super) fn folder_name(subject: &str) -> String {
    let name = String::from_iter(subject.replace(|c: char| !c.is_ascii_alphanumeric(), "-").chars().take(80));
    format!("{name}-{}", banto_core::crypto::short_sha256(subject, 4))
}

pub(super) async fn remove(folder: PathBuf) {
    // Go makes the folders of its cache read-only.
    fn open_up(folder: &Path) {
        let _ = fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let inside = fs::read_dir(folder).into_iter().flatten().flatten();
        inside
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| open_up(&entry.path()));
    }
    let work = move || {
        if fs::remove_dir_all(&folder).is_err() && folder.exists() {
            open_up(&folder);
            let _ = fs::remove_dir_all(&folder)
                .inspect_err(|error| tracing::warn!("{} is left: {error}", folder.display()));
        }
    };
    let _ = tokio::task::spawn_blocking(work).await;
}
