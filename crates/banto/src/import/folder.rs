//! Reads an installation, and never writes to it. What cannot be read is noted, and passed over.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use banto_core::text::decode;
use jiff::Timestamp;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::haul::Content;
use crate::fault::Fault;

pub struct Folder {
    pub root: PathBuf,
    faults: RefCell<Vec<String>>,
}

/// A copy, because opening a database folds its log into it.
pub struct Database<'a> {
    folder: &'a Folder,
    path: PathBuf,
    connection: Connection,
    _copy: TempDir,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let root = path.canonicalize().and_then(|root| root.read_dir().map(|_| root));
        let root = root.map_err(|error| {
            Fault::Usage(format!("{} cannot be read: {error}. Name the installation's folder.", path.display()))
        })?;
        Ok(Self { root, faults: RefCell::default() })
    }

    /// For a place that the import writes to, which may not exist yet.
    pub fn refuse_inside(&self, path: &Path, setting: &str) -> Result<(), Fault> {
        match path.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default().starts_with(&self.root)
        {
            true => Err(Fault::Usage(format!(
                "{} lies in {}, which must not change. Point {setting} elsewhere.",
                path.display(),
                self.root.display()
            ))),
            false => Ok(()),
        }
    }

    pub fn skip(&self, path: &Path, why: impl Display) {
        self.faults.borrow_mut().push(format!("{}: {why}", path.strip_prefix(&self.root).unwrap_or(path).display()));
    }

    pub fn take_faults(&self) -> Vec<String> {
        self.faults.take()
    }

    /// The first of these that is a folder. A path in the settings may be one inside a container.
    pub fn first_of<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Option<PathBuf> {
        let user_home = std::env::home_dir().unwrap_or_default();
        let resolve =
            |path: &str| path.strip_prefix("~/").map_or_else(|| self.root.join(path), |rest| user_home.join(rest));
        paths.into_iter().filter_map(|path| resolve(path).canonicalize().ok()).find(|path| path.is_dir())
    }

    /// `None` if it is missing or unreadable.
    pub fn text(&self, path: &Path) -> Option<String> {
        let text = self.bytes(path).map(|bytes| decode(&bytes))?;
        text.or_else(|| self.lacks(path, "it is not text"))
    }

    pub fn json(&self, path: &Path) -> Option<Value> {
        serde_json::from_str(&self.text(path)?)
            .map_or_else(|error| self.lacks(path, format!("it is damaged ({error})")), Some)
    }

    /// The items of a list in the file at `path`. That it is missing is no fault.
    pub fn items<'a>(&self, path: &Path, what: &str, list: &'a Value) -> &'a [Value] {
        if !list.is_array() && !list.is_null() {
            self.skip(path, format!("its {what} are damaged"));
        }
        banto_core::json::items(list)
    }

    /// A file that holds one object. `Null` if it is missing or damaged.
    pub fn object(&self, path: &Path) -> Value {
        let checked = |value: Value| {
            if value.is_object() { Some(value) } else { self.lacks(path, "it is damaged (not an object)") }
        };
        self.json(path).and_then(checked).unwrap_or_default()
    }

    /// Each with the number of its line.
    pub fn json_lines(&self, path: &Path) -> Vec<(usize, Value)> {
        let bytes = self.bytes(path).unwrap_or_default();
        let lines = (1..).zip(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).split(|byte| *byte == b'\n'));
        let parse = |(number, line)| match serde_json::from_slice(line) {
            Ok(value @ Value::Object(_)) => Some((number, value)),
            _ => self.lacks(path, format!("line {number} is damaged")),
        };
        lines.filter(|(_, line)| !line.trim_ascii().is_empty()).filter_map(parse).collect()
    }

    /// The entries of a folder whose names end so, in order.
    pub fn list(&self, folder: &Path, end: &str) -> Vec<PathBuf> {
        let paths = self.present(folder, folder.read_dir()).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths = Vec::from_iter(paths.filter(|path| path.to_string_lossy().ends_with(end)));
        paths.sort();
        paths
    }

    /// A file, or all the files and links below a folder, to be copied to `to`.
    pub fn tree(&self, from: &Path, to: &str, is_wanted: impl Fn(&Path) -> bool) -> Vec<(PathBuf, Content)> {
        let (walk, mut files) = (WalkDir::new(from).sort_by_file_name().into_iter(), Vec::new());
        let below = |path: &Path| path.strip_prefix(from).unwrap_or(path).to_owned();
        for entry in walk.filter_entry(|entry| is_wanted(&below(entry.path()))) {
            let path =
                entry.as_ref().map_or_else(|error| error.path().unwrap_or(from), |entry| entry.path()).to_owned();
            let Some(entry) = self.present(&path, entry.map_err(io::Error::from)) else { continue };
            let name = Path::new(to).join(below(&path));
            match (entry.depth(), path.read_link()) {
                (0, _) => files
                    .extend(path.is_file().then(|| (to.into(), Content::Copy(path.canonicalize().unwrap_or(path))))),
                (depth, Ok(target)) => files.push((name, Content::Link(self.moved_link(&path, target, from, depth)))),
                _ if path.is_file() => files.push((name, Content::Copy(path))),
                _ if path.read_dir().is_ok_and(|mut inside| inside.next().is_none()) => {
                    files.push((name, Content::EmptyFolder))
                }
                _ => {}
            }
        }
        files
    }

    /// The target for the copy of a link that lies this deep in `tree`. One that led into the tree leads into its copy.
    fn moved_link(&self, link: &Path, target: PathBuf, tree: &Path, depth: usize) -> PathBuf {
        let (Ok(real), Ok(tree)) = (link.canonicalize(), tree.canonicalize()) else { return target };
        match real.strip_prefix(tree) {
            Ok(_) if target.is_relative() => target,
            Ok(below) => Path::new(".").join("../".repeat(depth - 1)).join(below),
            Err(_) => {
                self.skip(link, format!("it is a link to {}, which is not copied and stays in use", real.display()));
                real
            }
        }
    }

    pub fn database(&self, path: &Path) -> Option<Database<'_>> {
        let open = || {
            let copy = tempfile::tempdir()?;
            let (file, log) = (copy.path().join("copy.db"), path.with_extension("db-wal"));
            // With a plain copy it would be as read-only as the original may be.
            io::copy(&mut std::fs::File::open(path)?, &mut std::fs::File::create(&file)?)?;
            let frames = self.bytes(&log).unwrap_or_default();
            std::fs::write(file.with_extension("db-wal"), &frames)?;
            let connection = Connection::open(file).map_err(io::Error::other)?;
            // SQLite passes over a log from its first fault on, and says nothing.
            let read = connection.query_row("PRAGMA wal_checkpoint", [], |row| row.get::<_, i64>(1)).unwrap_or(0);
            if committed_frames(&frames).is_none_or(|committed| committed > read.max(0)) {
                self.skip(&log, "it is damaged or was being written, so the latest changes may be missing");
            }
            Ok(Database { folder: self, path: path.into(), connection, _copy: copy })
        };
        self.present(path, open())
    }

    fn bytes(&self, path: &Path) -> Option<Vec<u8>> {
        self.present(path, std::fs::read(path))
    }

    /// That something is missing is no fault.
    fn present<T>(&self, path: &Path, result: io::Result<T>) -> Option<T> {
        match result {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
            result => result.map_or_else(|error| self.lacks(path, error), Some),
        }
    }

    pub fn lacks<T>(&self, path: &Path, why: impl Display) -> Option<T> {
        self.skip(path, why);
        None
    }
}

impl Database<'_> {
    /// As far as they can be read, in the order in which they were added. An older file may lack the table.
    pub fn rows(&self, table: &'static str) -> Vec<Value> {
        let mut all = Vec::new();
        let mut read = || {
            let mut statement = self.connection.prepare(&format!("SELECT * FROM {table} ORDER BY rowid"))?;
            let columns = Vec::from_iter(statement.column_names().map(String::from));
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let cell = |(index, name): (usize, &String)| match row.get_ref(index) {
                    Ok(ValueRef::Integer(number)) => (name.clone(), number.into()),
                    Ok(ValueRef::Text(bytes)) => (name.clone(), String::from_utf8_lossy(bytes).into()),
                    _ => (name.clone(), Value::Null),
                };
                all.push(Map::from_iter(columns.iter().enumerate().map(cell)).into());
            }
            Ok::<_, rusqlite::Error>(())
        };
        if let Some(error) = read().err().filter(|error| !error.to_string().contains("no such table")) {
            self.skip(format!("{table} is damaged after {} rows ({error})", all.len()));
        }
        all
    }

    pub fn skip(&self, why: impl Display) {
        self.folder.skip(&self.path, why);
    }
}

/// How many frames of a write-ahead log belong to finished transactions, by their headers alone. `None` if those are damaged.
/// The format is at <https://sqlite.org/fileformat.html#the_write_ahead_log>.
fn committed_frames(log: &[u8]) -> Option<i64> {
    let Some((header, frames)) = log.split_first_chunk::<32>() else { return log.is_empty().then_some(0) };
    let page_size = u32::from_be_bytes(*header[8..].first_chunk()?) as usize;
    let frames = frames.chunks_exact(24 + page_size);
    // A frame with other salts is left over from before the log began again, which the first never is.
    let is_current = |frame: &[u8]| frame[8..16] == header[16..24];
    let is_commit = |frame: &[u8]| is_current(frame) && frame[4..8] != [0; 4];
    let is_whole = frames.remainder().is_empty() && frames.clone().next().is_none_or(is_current);
    is_whole.then(|| frames.clone().rposition(is_commit).map_or(0, |index| index as i64 + 1))
}

/// `None` if it is no text, or blank.
pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// In Unix milliseconds.
pub fn time(value: &Value) -> Option<i64> {
    text(value)?.parse().ok().map(Timestamp::as_millisecond)
}

/// The date in a file's name, which is `YYYY-MM-DD.md` or `YYYYMMDD.md`.
pub fn day_in_name(path: &Path) -> Option<jiff::civil::Date> {
    path.file_stem()?.to_str().filter(|stem| stem.len() <= 10)?.parse().ok()
}
