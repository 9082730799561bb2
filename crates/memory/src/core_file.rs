//! `memory/core/memory.md`. It belongs to whoever edits it: banto adds paragraphs, and takes out only those that still
//! read exactly as it wrote them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use banto_core::text;
use banto_store::{Change, CoreEdit, Kind, Record, StoreError};
use jiff::civil::Date;

use crate::paragraphs::self_contained;
use crate::{MAX_ENTRY_BYTES, Memory, Source};

impl Memory {
    /// It is read anew each time. The error names the file and the fix.
    pub fn read_core_file(&self) -> Result<String, String> {
        let name = self.core_file.display();
        let bytes = read(&self.core_file).map_err(|error| format!("{name} cannot be read: {error}."))?;
        text::decode(&bytes)
            .map(|text| text.trim().into())
            .ok_or_else(|| format!("{name} is not text. Save it as UTF-8."))
    }

    /// Takes those paragraphs of `text` that are in the file for banto's own notes, which are searched and tidied.
    pub async fn adopt_notes(&self, text: &str, source: &Source, day: Date) -> Result<(), StoreError> {
        let file = self.read_core_file().unwrap_or_default();
        let notes =
            self_contained(text).into_iter().map(|paragraph| self.new_record(source, Kind::Core, day, paragraph));
        let add = notes.filter(|note| position(&file, &note.text).is_some()).collect();
        self.revise(&Change { add, ..Change::new(&source.person, "import") }).await.map(drop)
    }

    /// False for a note that has been changed in the file, or taken out of it, by hand.
    pub(crate) fn is_unedited(&self, record: &Record) -> bool {
        !record.is_in_core_file() || self.read_core_file().is_ok_and(|file| position(&file, &record.text).is_some())
    }

    /// Edits that cannot be made now stay in the store, for the next time.
    pub async fn update_core_file(&self) {
        let edit = |edits: &[CoreEdit], mut shared: Option<&mut Vec<u8>>| {
            edits.iter().try_for_each(|edit| match &mut shared {
                Some(bytes) => edited(bytes, edit).map(|new| new.into_iter().for_each(|new| **bytes = new)),
                None => apply(&self.core_file, edit),
            })
        };
        let update = async {
            if !self.store.has_core_edits().await? {
                return Ok(None);
            }
            // First, so that what was written here by hand is in the copy that is edited.
            self.store.sync_files().await?;
            let fault = self.store.edit_core(edit).await?;
            self.store.sync_files().await.map(|()| fault.map(|fault| fault.to_string()))
        };
        if let Some(why) = update.await.unwrap_or_else(|error| Some(error.to_string())) {
            tracing::warn!("{} is not up to date: {why}", self.core_file.display());
        }
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(4 * MAX_ENTRY_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ if bytes.len() > 4 * MAX_ENTRY_BYTES => Err(io::Error::other("it is over the limit of 1 MiB")),
        _ => Ok(bytes),
    }
}

/// Where the note stands as a whole paragraph.
fn position(file: &str, note: &str) -> Option<usize> {
    file.match_indices(note).map(|(at, _)| at).find(|at| {
        let (before, rest) = file.split_at(*at);
        let after = rest.split_at(note.len()).1;
        (matches!(before, "" | "\n") || before.ends_with("\n\n"))
            && (matches!(after, "" | "\n") || after.starts_with("\n\n"))
    })
}

/// `None` if that changes nothing, as when the same edit is made again.
fn edited(bytes: &[u8], edit: &CoreEdit) -> io::Result<Option<Vec<u8>>> {
    let old = text::decode(bytes).ok_or_else(|| io::Error::other("it is not text; save it as UTF-8"))?;
    let new = match (edit.is_added, position(&old, &edit.text)) {
        (true, None) => {
            let gap = if old.is_empty() || old.ends_with("\n\n") {
                ""
            } else if old.ends_with('\n') {
                "\n"
            } else {
                "\n\n"
            };
            format!("{old}{gap}{}\n", edit.text)
        }
        (false, Some(at)) => {
            let (before, rest) = old.split_at(at);
            match rest.split_at(edit.text.len()).1.trim_start_matches('\n') {
                "" => before.strip_suffix("\n\n").map_or(before.into(), |kept| format!("{kept}\n")),
                after => format!("{before}{after}"),
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(if bytes.contains(&b'\r') { new.replace('\n', "\r\n") } else { new }.into()))
}

fn apply(path: &Path, edit: &CoreEdit) -> io::Result<()> {
    let bytes = read(path)?;
    let Some(new) = edited(&bytes, edit)? else { return Ok(()) };
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    path.parent().map(fs::create_dir_all).transpose()?;
    let draft = path.with_added_extension("tmp");
    let mut file = File::create(&draft)?;
    fs::metadata(&path).map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
    file.write_all(&new)?;
    file.sync_all()?;
    // Someone may have saved it while the new one was being written.
    if read(&path)? != bytes {
        return fs::remove_file(&draft).and(Err(io::Error::other("it is being edited")));
    }
    fs::rename(&draft, &path)
}
