//! The folder in which tools work, and the fence around it. Errors are written for the model.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use banto_core::{Call, Redactor};
use banto_sandbox::Bounds;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::overflow::UNTRUSTED_OUTPUTS;
use crate::planted::Watch;

pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// Where programs keep their logins, below the user's home.
const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".config/gh",
    ".config/gcloud",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".claude.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    "Library/Keychains",
];
/// In the workspace, what is obeyed later. Commands cannot change these.
const SKILL_FOLDERS: &[&str] = &["skills", ".claude", ".codex", ".gemini"];
const NESTED_SKILL_FOLDERS: &[&str] = &[".claude/skills", ".codex/skills"];
const INSTRUCTIONS: &[&str] =
    &["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.override.md", "GEMINI.md", "MEMORY.md"];
/// What makes git run something later. A marked run's commands cannot change these either.
const GIT_SETTINGS: &[&str] = &[".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir"];
/// In banto's home, what tools and commands may read.
const OPEN_IN_HOME: &[&str] = &["skills", "system-skills", "outputs"];

#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub home: PathBuf,
    /// banto's own files, wherever they are. Its home is closed as a whole besides.
    pub private: Vec<PathBuf>,
    pub user_home: Option<PathBuf>,
    pub redactor: Redactor,
    /// Nothing in a coding task's checkout is obeyed or run outside the sandbox, so nothing in it is guarded.
    pub is_checkout: bool,
}

/// The workspace with every link resolved, as it is at the time of one call.
pub(crate) struct Fence {
    pub root: PathBuf,
    open_in_home: Vec<PathBuf>,
    closed: Vec<PathBuf>,
    has_guards: bool,
}

pub(crate) enum Content {
    File(Vec<u8>),
    /// Its entries, with a slash after each folder.
    Folder(String),
}

impl Workspace {
    /// The same fence around a conversation's own folder, if it has picked one.
    pub fn at(&self, project: Option<&Path>) -> Result<Self, String> {
        let Some(root) = project else { return Ok(self.clone()) };
        // A command may have put a link in its place.
        if !root.canonicalize().is_ok_and(|resolved| resolved == root) {
            return Err(format!("{} is gone, or has become a link. /project picks another folder.", root.display()));
        }
        Ok(Self { root: root.into(), ..self.clone() })
    }

    /// For a coding task that keeps its checkout, and all else, in `folder`.
    pub fn of_task(&self, folder: &Path, checkout: PathBuf) -> Self {
        let private = [&self.private[..], std::slice::from_ref(&self.home)].concat();
        Self { root: checkout, home: folder.into(), private, is_checkout: true, ..self.clone() }
    }

    pub(crate) fn of(&self, call: &Call) -> Result<Self, String> {
        self.at(call.project.as_deref())
    }

    pub(crate) fn fence(&self) -> Result<Fence, String> {
        let root = std::fs::create_dir_all(&self.root).and_then(|()| self.root.canonicalize());
        let root = root.map_err(|error| format!("The workspace cannot be opened: {error}."))?;
        let credentials = self.user_home.iter().flat_map(|home| CREDENTIALS.iter().map(|name| home.join(name)));
        let closed = self.private.iter().cloned().chain([self.home.clone()]).chain(credentials);
        let open = OPEN_IN_HOME.iter().map(|name| self.home.join(name));
        // The operator may keep a skill elsewhere, and link to it.
        let skills = ["skills", "system-skills"]
            .iter()
            .filter_map(|name| self.home.join(name).read_dir().ok())
            .flatten()
            .flatten();
        let linked = skills.map(|entry| entry.path()).filter(|path| path.is_symlink() && path.is_dir());
        let open_in_home = open.chain(linked).filter_map(|path| path.canonicalize().ok()).collect();
        let closed = closed.map(|path| resolve(&path).unwrap_or(path)).collect();
        Ok(Fence { root, open_in_home, closed, has_guards: !self.is_checkout })
    }

    /// The same fence, for a sandbox to keep.
    pub fn bounds(&self, marked: bool) -> Result<Bounds, String> {
        let fence = self.fence()?;
        if fence.closed.contains(&fence.root) {
            return Err("Refused: the workspace is banto's own home, which no command may see. Set WORKSPACE_PATH to another folder.".into());
        }
        let reserved = fence.guarded(SKILL_FOLDERS).collect();
        let files = fence.guarded(INSTRUCTIONS).filter(|path| path.is_file());
        let git = fence.guarded(if marked { GIT_SETTINGS } else { &[] });
        let read_only =
            files.chain(git).chain(fence.guarded(NESTED_SKILL_FOLDERS)).chain(fence.open_in_home.clone()).collect();
        // Reading these would bring outside text into a run without marking it.
        let outside_text = (!marked).then(|| self.home.join(UNTRUSTED_OUTPUTS));
        Ok(Bounds {
            workspace: fence.root,
            hidden: fence.closed.into_iter().chain(outside_text).collect(),
            read_only,
            reserved,
        })
    }

    /// Watches the guarded names that a sandbox cannot hold.
    pub(crate) fn watch(&self) -> Watch {
        let names = [SKILL_FOLDERS, INSTRUCTIONS, GIT_SETTINGS].concat();
        Watch::begin(names.iter().filter(|_| !self.is_checkout).map(|name| self.root.join(name)))
    }

    pub fn contains_home(&self) -> bool {
        resolve(&self.home).is_ok_and(|home| resolve(&self.root).is_ok_and(|root| home.starts_with(root)))
    }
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
    fn guarded<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = PathBuf> + 'a {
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
fn resolve(path: &Path) -> io::Result<PathBuf> {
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
