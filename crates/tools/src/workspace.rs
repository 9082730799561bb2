//! The folder in which tools work, and what is closed to them.

use std::path::{Path, PathBuf};

use banto_core::{Call, Redactor};
use banto_sandbox::Bounds;

use crate::fence::{Fence, INSTRUCTIONS, NESTED_SKILL_FOLDERS, SKILL_FOLDERS, resolve};
use crate::overflow::UNTRUSTED_OUTPUTS;
use crate::planted::Watch;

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
