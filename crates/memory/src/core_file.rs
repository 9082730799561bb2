//! `memory/core/memory.md`. It belongs to whoever edits it: banto adds paragraphs, and takes out only those that still
//! read exactly as it wrote them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use banto_core::text;
use banto_store::{Change, CoreEdit, Kind, Record, StoreError};
use jiff::civil::Date;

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

/// The paragraphs that mean the same wherever they stand: those before any section, and those that are a whole outermost one.
fn self_contained(text: &str) -> Vec<&str> {
    let paragraphs = paragraphs_of(text);
    let top_headings = paragraphs.iter().flat_map(|paragraph| &paragraph.headings).filter(|level| **level == 1);
    let has_title = heading_level(text.trim_start()) == Some(1) && top_headings.count() == 1;
    let (mut outermost, mut goes_on) = (None, Vec::new());
    for Paragraph { text, headings, starts_in_code } in &paragraphs {
        let is_in_section = outermost.is_some_and(|open| heading_level(text).is_none_or(|level| level > open));
        goes_on.push(is_in_section || *starts_in_code);
        outermost = headings.iter().copied().filter(|level| !has_title || *level > 1).chain(outermost).min();
    }
    let stands_alone = |(index, paragraph): &(usize, &Paragraph)| {
        let has_text = paragraph.text.lines().count() > paragraph.headings.len();
        has_text && !goes_on.iter().skip(*index).take(2).any(|goes_on| *goes_on)
    };
    paragraphs.iter().enumerate().filter(stands_alone).map(|(_, paragraph)| paragraph.text).collect()
}

struct Paragraph<'a> {
    text: &'a str,
    /// Their levels. A comment in a code block is none.
    headings: Vec<usize>,
    starts_in_code: bool,
}

fn paragraphs_of(text: &str) -> Vec<Paragraph<'_>> {
    let (mut paragraphs, mut is_code) = (Vec::new(), false);
    for text in text.split("\n\n").map(str::trim).filter(|text| !text.is_empty()) {
        let mut paragraph = Paragraph { text, headings: Vec::new(), starts_in_code: is_code };
        for line in text.lines() {
            is_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
            paragraph.headings.extend(heading_level(line).filter(|_| !is_code));
        }
        paragraphs.push(paragraph);
    }
    paragraphs
}

/// People leave the space out of `##Ann`, but `#general` is a channel.
fn heading_level(line: &str) -> Option<usize> {
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    (level > 1 || (level == 1 && rest.starts_with(char::is_whitespace))).then_some(level)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_paragraph_is_parted_from_its_heading() {
        assert_eq!(self_contained("# Shop\n\nOpens at 9.\n\nTea is free."), ["Opens at 9.", "Tea is free."]);
        let people = "## Ann\n\nBorn in May\n\n## Bob\nBorn in June\n\n## Cy\nTall\n\nBorn in July";
        assert_eq!(self_contained(people), ["## Bob\nBorn in June"]);
        let nested = "## Ann\nTall\n\n### Birthday\nMay\n\n## Bob\n\n### Birthday\nJune";
        assert_eq!(self_contained(nested), [""; 0]);
        assert_eq!(self_contained("# Ann\n\nBorn in May\n\n# Bob\n\nBorn in June"), [""; 0]);
        assert_eq!(self_contained("##田中\n\n5月生まれ\n\n##佐藤\n\n6月生まれ"), [""; 0]);
    }

    #[test]
    fn a_code_block_has_no_headings_and_is_not_parted() {
        let sections = ["## Deploy\n~~~sh\n# build\nmake\n~~~", "## Staff\nAnn"];
        assert_eq!(self_contained(&sections.join("\n\n")), sections);
        assert_eq!(self_contained("```\nmake\n\nmake install\n```\n\nTea is free."), ["Tea is free."]);
    }

    #[test]
    fn a_paragraph_that_is_under_no_heading_stands_alone() {
        let notes = ["Opens at 9.", "#general is for orders.", "Tea is free.", "## Staff\nAnn"];
        assert_eq!(self_contained(&notes.join("\n\n")), notes);
        assert_eq!(self_contained(&format!("# Shop\n\n{}", notes.join("\n\n"))), notes);
    }
}
