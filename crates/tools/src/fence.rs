//! Where a path really leads, and whether a tool may read or change it there. Errors are written for the model.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;
/// In the workspace, what is obeyed later. Commands cannot change these.
pub(crate) const SKILL_FOLDERS: &[&str] = &["skills", ".claude", ".codex", ".gemini"];
pub(crate) const NESTED_SKILL_FOLDERS: &[&str] = &[".claude/skills", ".codex/skills"];
pub(crate) const INSTRUCTIONS: &[&str] =
    &["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.override.md", "GEMINI.md", "MEMORY.md"];

/// The workspace with every link resolved, as it is at the time of one call.
pub(crate) struct Fence {
    pub root: PathBuf,
    pub open_in_home: Vec<PathBuf>,
    pub closed: Vec<PathBuf>,
    pub has_guards: bool,
}

pub(crate) enum Content {
    File(Vec<u8>),
    /// Its entries, with a slash after each folder.
    Folder(String),
}

impl Fence {
    /// Where `given` really leads, if tools may read there. It need not exist.
    pub fn locate(&self, given: &str) -> Result<PathBuf, String> {
        let outside =
            || format!("Refused: {given} is outside the workspace. Use a path inside it; `.` lists what is there.");
        let path = resolve(&self.root.join(given)).map_err(|_| outside())?;
        let base = self.base_of(&path).filter(|_| !Path::new(given).starts_with("~")).ok_or_else(outside)?;
        if self.is_closed(base, &path) {
            return Err(format!("Refused: {given} may hold keys or banto's own data, which no tool may touch."));
        }
        Ok(path)
    }

    pub fn read(&self, given: &str) -> Result<Content, String> {
        let path = self.locate(given)?;
        let read = || {
            // Without NONBLOCK, opening a named pipe would wait for ever.
            let mut options = OpenOptions::new();
            options.read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32);
            let (folder, relative) = self.handle(&path)?;
            let (file, mut bytes) = (folder.open_with(relative, &options)?, Vec::new());
            match file.metadata()? {
                kind if kind.is_dir() => list(&Dir::from_std_file(file.into_std())).map(Content::Folder),
                kind if !kind.is_file() => Err(io::Error::other("it is not a file or a folder")),
                kind if kind.len() > MAX_FILE_BYTES => {
                    Err(io::Error::other(format!("it is over the limit of {MAX_FILE_BYTES} bytes")))
                }
                _ => file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map(|_| Content::File(bytes)),
            }
        };
        read().map_err(|error| match error.kind() {
            ErrorKind::NotFound => format!("{given} does not exist. Read its folder to see what does."),
            _ => format!("{given} cannot be read: {error}."),
        })
    }

    /// Like [`Fence::locate`], for a file that is to be changed.
    pub fn locate_to_write(&self, given: &str) -> Result<PathBuf, String> {
        let path = self.locate(given)?;
        if self.base_of(&path) == Some(&self.root) {
            Ok(path)
        } else {
            Err(format!("Refused: {given} is in banto's home, which only its operator changes."))
        }
    }

    /// Leaves the old file or the whole new one, with the old one's permissions. `None` removes the file.
    pub fn write(&self, given: &str, content: Option<&[u8]>) -> Result<(), String> {
        let path = self.locate_to_write(given)?;
        let write = || {
            let (folder, relative) = self.handle(&path)?;
            let Some(content) = content else { return folder.remove_file(relative) };
            relative.parent().map(|parent| folder.create_dir_all(parent)).transpose()?;
            let draft = relative.with_file_name(format!(".{}.tmp", banto_core::unique_id()));
            let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
            let kept = folder.metadata(&relative).map_or(Ok(()), |old| file.set_permissions(old.permissions()));
            let written = kept.and_then(|()| file.write_all(content)).and_then(|()| file.sync_all());
            written
                .and_then(|()| folder.rename(&draft, &folder, &relative))
                .inspect_err(|_| drop(folder.remove_file(&draft)))
        };
        write().map_err(|error| format!("{given} cannot be written: {error}."))
    }

    /// Whether a located path is a skill, an instruction file or git's own, in the workspace or in a project below it.
    pub fn is_instruction(&self, path: &Path) -> bool {
        let named =
            [SKILL_FOLDERS, NESTED_SKILL_FOLDERS, INSTRUCTIONS].into_iter().flat_map(|names| self.guarded(names));
        let below = fold(path.strip_prefix(&self.root).unwrap_or(path));
        // Anywhere else, a folder `skills` is an ordinary one.
        let names = INSTRUCTIONS.iter().chain(&[".git", ".claude", ".codex", ".gemini", "SKILL.md"]);
        let is_special = |part: &std::ffi::OsStr| names.clone().any(|name| part.eq_ignore_ascii_case(name));
        (self.has_guards && below.iter().any(is_special))
            || named.into_iter().any(|guarded| fold(path).starts_with(fold(&guarded)))
    }

    /// Whether a resolved folder is in the workspace, or else has nothing that is closed in it or above it.
    pub fn may_work_in(&self, folder: &Path) -> bool {
        match folder.starts_with(&self.root) {
            true => !self.is_closed(&self.root, folder),
            false => !self.closed.iter().any(|closed| closed.starts_with(folder) || folder.starts_with(closed)),
        }
    }

    /// Whether a located path is where no command can change it.
    pub fn is_in_skill_folder(&self, path: &Path) -> bool {
        self.guarded(SKILL_FOLDERS).chain(self.guarded(NESTED_SKILL_FOLDERS)).any(|folder| path.starts_with(folder))
    }

    /// Where the names lead. A link that leads outside, to something closed or to the whole workspace guards nothing.
    pub fn guarded<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = PathBuf> + 'a {
        let names = names.iter().filter(|_| self.has_guards);
        names.filter_map(|name| self.locate_to_write(name).ok()).filter(|path| *path != self.root)
    }

    /// The innermost open folder that holds the path.
    fn base_of(&self, path: &Path) -> Option<&PathBuf> {
        let bases = [&self.root].into_iter().chain(&self.open_in_home);
        bases.filter(|base| path.starts_with(base)).max_by_key(|base| base.as_os_str().len())
    }

    /// Going through a folder's handle means that not even a link made meanwhile leads out of it.
    fn handle(&self, path: &Path) -> io::Result<(Dir, PathBuf)> {
        let base = self.base_of(path).ok_or(ErrorKind::NotFound)?;
        let relative = Path::new(".").join(path.strip_prefix(base).map_err(io::Error::other)?);
        Ok((Dir::open_ambient_dir(base, cap_std::ambient_authority())?, relative))
    }

    fn is_closed(&self, base: &Path, path: &Path) -> bool {
        let (base, path) = (fold(base), fold(path));
        let name = path.file_name().map(|name| name.to_string_lossy()).unwrap_or_default();
        let is_template = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
        let is_env_file = (name == ".env" || name.starts_with(".env.")) && !is_template;
        // By default the workspace lies inside banto's home, which does not close it.
        let mut closed =
            self.closed.iter().map(|each| fold(each)).filter(|each| *each == base || !base.starts_with(each));
        is_env_file || closed.any(|each| path.starts_with(each))
    }
}

/// Some file systems ignore letter case.
fn fold(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

/// Follows the links in the part of a path that exists. The rest must be plain names, and no link that leads nowhere.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let existing = path.ancestors().find(|each| each.symlink_metadata().is_ok()).ok_or(ErrorKind::NotFound)?;
    let rest = path.strip_prefix(existing).map_err(io::Error::other)?;
    let mut resolved = existing.canonicalize()?;
    for part in rest.components() {
        let Component::Normal(name) = part else { return Err(ErrorKind::NotFound.into()) };
        resolved.push(name);
    }
    Ok(resolved)
}

fn list(folder: &Dir) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in folder.entries()? {
        let entry = entry?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        names.push(format!("{}{slash}", entry.file_name().to_string_lossy()));
    }
    names.sort();
    Ok(names.join("\n"))
}
