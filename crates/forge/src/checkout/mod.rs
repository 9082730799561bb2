//! A task's files, and their history.
//!
//! Commands can write all of `work/`, the `.git` in it included, so that one is only there for them to read diffs from. banto's own
//! is `git/`, beside it. No command that is used here looks into a nested repository, as `git add` and `git status` would.

mod folder;
mod git;
mod pack;
mod remote;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use banto_core::Secret;

use crate::Tasks;
use crate::config::Product;
use crate::project::Tree;
use crate::site::Site;
use crate::task::Task;
use folder::{folder_name, remove};
pub(crate) use git::GitError;
use git::{Git, Result};

pub(crate) const BASE: &str = "refs/banto/base";
/// The last commit of the task's branch on the forge that `HEAD` has taken in, and the last that was fetched.
const REMOTE: &str = "refs/banto/remote";
const THEIRS: &str = "refs/banto/theirs";
/// While this file exists, the checkout holds what a check or an install left, and nothing of the model's but
/// the nested repositories that it names, each ended with NUL.
const SOILED: &str = "soiled";
const NEVER_COMMITTED: &str = "node_modules/\n/.venv/\n/venv/\n__pycache__/\n.pytest_cache/\n*.egg-info/\n";

#[derive(Clone)]
pub(crate) struct Checkout {
    pub folder: PathBuf,
    git: Git,
    depth: Option<u64>,
}

impl Checkout {
    /// The folder goes by the issue, so that the next task on it finds what could not be pushed.
    pub fn new(tasks: &Tasks, site: &Site, task: &Task) -> Self {
        let bot = site.config.bot_name.as_deref().unwrap_or("banto");
        let (config, root) = (&tasks.config, &tasks.parts.folder);
        let root = fs::create_dir_all(root).and_then(|()| root.canonicalize()).unwrap_or_else(|_| root.clone());
        let folder = root.join(folder_name(&task.subject()));
        let (name, email) = (
            config.git_name.as_deref().unwrap_or(bot),
            config.git_email.clone().unwrap_or(format!("{bot}@users.noreply.invalid")),
        );
        let identity = ["AUTHOR", "COMMITTER"]
            .into_iter()
            .flat_map(|role| [(format!("GIT_{role}_NAME"), name.into()), (format!("GIT_{role}_EMAIL"), email.clone())]);
        let network = tasks
            .parts
            .tools
            .sandbox
            .network_environment
            .iter()
            .map(|(name, value)| (name.replace("SSL_CERT_FILE", "GIT_SSL_CAINFO"), value.clone()));
        let path = ("PATH".into(), banto_sandbox::trusted_path(&[&root, &tasks.parts.workspace.root]));
        let environment = identity.chain(network).map(|(name, value)| (name, value.into())).chain([path]).collect();
        let user = if site.config.product == Product::GitLab { "oauth2" } else { "x-access-token" };
        let login = Secret::new(format!("{user}:{}", site.config.token.expose()));
        Self {
            git: Git { repository: folder.join("git"), tree: folder.join("work"), environment, login },
            folder,
            depth: config.workshop.depth,
        }
    }

    pub fn work(&self) -> &Path {
        &self.git.tree
    }

    pub fn exists(&self) -> bool {
        self.work().is_dir()
    }

    /// The branch that the folder was made for.
    pub fn branch_name(&self) -> Option<String> {
        Some(fs::read_to_string(self.git.repository.join("HEAD")).ok()?.trim().strip_prefix("ref: refs/heads/")?.into())
    }

    /// A git that was killed leaves these, and only one task at a time works here.
    pub fn break_locks(&self) {
        let branch = format!("refs/heads/{}", self.branch_name().unwrap_or_default());
        for name in ["index", "HEAD", "shallow", "config", "packed-refs", BASE, REMOTE, THEIRS, &branch] {
            let _ = fs::remove_file(self.git.repository.join(format!("{name}.lock")));
        }
    }

    /// Commits whatever has changed.
    pub async fn snapshot(&self, message: &str) -> Result<()> {
        let tree = self.stage().await?;
        if tree != self.git.text(&["rev-parse", "HEAD^{tree}"]).await? {
            self.commit(&tree, &["HEAD"], message).await?;
        }
        Ok(())
    }

    /// Returns the id of the tree that the files now make.
    pub async fn stage(&self) -> Result<String> {
        let git = &self.git;
        self.settle().await?;
        let changed = |filter| ["diff-files", "-z", "--name-only", "--ignore-submodules=all", filter];
        let gone = git.run(&changed("--diff-filter=D"), &[], &[0]).await?.1;
        git.run(&["update-index", "--force-remove", "-z", "--stdin"], &gone, &[0]).await?;
        let mut present = git.run(&changed("--diff-filter=d"), &[], &[0]).await?.1;
        let new = git.run(&["ls-files", "-z", "--others", "--exclude-standard"], &[], &[0]).await?.1;
        let (compiled, sources): (Vec<_>, Vec<_>) = new.split_inclusive(|byte| *byte == 0).partition(|name| {
            is_compiled(&self.work().join(OsStr::from_bytes(name.strip_suffix(b"\0").unwrap_or(name))))
        });
        present.extend(sources.concat());
        present.extend(self.only_moved(compiled).await?.concat());
        git.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &present, &[0]).await?;
        git.text(&["write-tree"]).await
    }

    /// What a snapshot has passed over: folders that are repositories or submodules, and then compiled files.
    pub async fn left_out(&self) -> Result<(Vec<String>, Vec<String>)> {
        let (mut folders, files): (Vec<_>, _) =
            self.untracked().await?.into_iter().partition(|name| name.ends_with('/'));
        let is_written_in = |folder: PathBuf| {
            !folder.join(".git").exists() && folder.read_dir().is_ok_and(|mut inside| inside.next().is_some())
        };
        folders.extend(
            self.tree("HEAD").await?.submodules.into_iter().filter(|name| is_written_in(self.work().join(name))),
        );
        Ok((folders, files))
    }

    pub async fn head(&self) -> Result<String> {
        self.git.text(&["rev-parse", "HEAD"]).await
    }

    /// Where the branch left its base.
    pub async fn fork_point(&self) -> Result<String> {
        self.git.text(&["merge-base", BASE, "HEAD"]).await
    }

    /// Since the fork point, with or without those that were deleted.
    pub async fn changed_files(&self, with_deleted: bool) -> Result<Vec<String>> {
        let filter = if with_deleted { "--diff-filter=ADMT" } else { "--diff-filter=AMT" };
        self.git.names(&["diff-tree", "-r", "-z", "--name-only", filter, &self.fork_point().await?, "HEAD"]).await
    }

    /// Those of the files in which a line matches.
    pub async fn grep(&self, tree: &str, pattern: &str, files: &[String]) -> Result<Vec<String>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let arguments =
            ["grep", "-z", "-l", "-E", pattern, tree, "--"].into_iter().chain(files.iter().map(String::as_str));
        let found = self.git.names(&Vec::from_iter(arguments)).await?;
        Ok(found.iter().filter_map(|name| Some(name.split_once(':')?.1.into())).collect())
    }

    /// `None` if there is no such file, or it is not text.
    pub async fn file(&self, tree: &str, name: &str) -> Result<Option<String>> {
        let (status, bytes) = self.git.run(&["cat-file", "blob", &format!("{tree}:{name}")], &[], &[0, 128]).await?;
        Ok(banto_core::text::decode(&bytes).filter(|_| status == 0))
    }

    pub async fn tree(&self, tree: &str) -> Result<Tree> {
        let entries = self.git.names(&["ls-tree", "-r", "-z", tree]).await?;
        let files = entries
            .iter()
            .filter_map(|entry| Some((entry.split_once('\t')?.1.to_owned(), entry.starts_with("100755"))));
        let submodules =
            entries.iter().filter_map(|entry| Some(entry.strip_prefix("160000")?.split_once('\t')?.1.into()));
        let mut found = Tree { files: files.collect(), submodules: submodules.collect(), ..Tree::default() };
        for name in Vec::from_iter(Tree::READ.into_iter().filter(|name| found.has(name))) {
            found.texts.extend(self.file(tree, name).await?.map(|text| (name, text)));
        }
        found.unittest_files =
            self.grep(tree, r"\(unittest\.[A-Za-z]*TestCase\)|\(TestCase\)", &found.python_tests()).await?;
        Ok(found)
    }

    /// From now until [`Checkout::restore`], nothing in the checkout is worth keeping but the nested repositories that are there now,
    /// which no snapshot holds.
    pub async fn soil(&self) -> Result<()> {
        let file = self.folder.join(SOILED);
        if !file.exists() {
            let nested = self.untracked().await?.into_iter().filter(|name| name.ends_with('/'));
            fs::write(file, String::from_iter(nested.map(|name| name + "\0")))?;
        }
        Ok(())
    }

    /// Puts the committed files back, and leaves the others.
    pub async fn reset(&self) -> Result<()> {
        self.git.text(&["read-tree", "--reset", "-u", "HEAD"]).await.map(drop)
    }

    /// Back to the last commit, but for ignored files.
    pub async fn restore(&self) -> Result<()> {
        self.reset().await?;
        let spared = Vec::from_iter(self.spared().iter().map(|name| format!("--exclude={}", pattern_for(name))));
        self.git.text(&Vec::from_iter(["clean", "-dffq"].into_iter().chain(spared.iter().map(String::as_str)))).await?;
        Ok(fs::remove_file(self.folder.join(SOILED))?)
    }

    /// Clears up after a check that was cut off.
    pub async fn settle(&self) -> Result<()> {
        if self.folder.join(SOILED).exists() { self.restore().await } else { Ok(()) }
    }

    /// Leaves only the last commit and an empty `HOME`, so that nothing passes for the sake of something that is not committed.
    pub async fn strip(&self) -> Result<()> {
        self.soil().await?;
        self.reset().await?;
        self.git.text(&["clean", "-dffqx"]).await?;
        let home = self.folder.join("home");
        remove(home.clone()).await;
        Ok(fs::create_dir(home)?)
    }

    /// Undoes the whole change but for these files.
    pub async fn keep_only(&self, files: &[String]) -> Result<()> {
        self.soil().await?;
        self.git.text(&["read-tree", "--reset", "-u", &self.fork_point().await?]).await?;
        self.take_files("HEAD", files).await
    }

    /// Keeps the patterns, and each file that is untracked now, out of every commit.
    pub async fn ignore_untracked(&self, patterns: &[&str]) -> Result<()> {
        let file = self.git.repository.join("info/exclude");
        let add =
            |lines: Vec<String>| fs::write(&file, format!("{}{}\n", fs::read_to_string(&file)?, lines.join("\n")));
        add(patterns.iter().map(|pattern| (*pattern).into()).collect())?;
        let (spared, mut names) = (self.spared(), self.untracked().await?);
        names.retain(|name| !name.contains('\n') && !spared.contains(name));
        Ok(add(names.iter().map(|name| pattern_for(name)).collect())?)
    }

    pub async fn remove(&self) {
        remove(self.folder.clone()).await;
    }

    /// Those of the new files that the last commit has under another name. Each name ends with NUL.
    async fn only_moved<'a>(&self, mut names: Vec<&'a [u8]>) -> Result<Vec<&'a [u8]>> {
        // Git takes these names a line each, and would unquote them.
        names.retain(|name| !name.starts_with(b"\"") && !name.contains(&b'\n') && !name.ends_with(b"\r\0"));
        if names.is_empty() {
            return Ok(names);
        }
        let lines = Vec::from_iter(names.concat().into_iter().map(|byte| if byte == 0 { b'\n' } else { byte }));
        let ids = self.git.run(&["hash-object", "--no-filters", "--stdin-paths"], &lines, &[0]).await?.1;
        let entries = self.git.names(&["ls-tree", "-r", "-z", "HEAD"]).await?;
        let known = HashSet::<_>::from_iter(entries.iter().filter_map(|entry| entry.split([' ', '\t']).nth(2)));
        let ids = String::from_utf8_lossy(&ids);
        Ok(names.into_iter().zip(ids.lines()).filter(|(_, id)| known.contains(id)).map(|(name, _)| name).collect())
    }

    fn spared(&self) -> Vec<String> {
        let names = fs::read_to_string(self.folder.join(SOILED)).unwrap_or_default();
        names.split_terminator('\0').map(String::from).collect()
    }

    async fn untracked(&self) -> Result<Vec<String>> {
        self.git.names(&["ls-files", "-z", "--others", "--exclude-standard"]).await
    }

    /// As they are in that commit, which may mean that they are gone.
    async fn take_files(&self, commit: &str, files: &[String]) -> Result<()> {
        let restore =
            ["restore", "--source", commit, "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul"];
        self.git.run(&restore, files.join("\0").as_bytes(), &[0]).await.map(drop)
    }

    async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<()> {
        self.git.text(&["update-ref", "HEAD", &self.new_commit(tree, parents, message).await?]).await.map(drop)
    }

    async fn new_commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let arguments =
            Vec::from_iter(["commit-tree", tree].into_iter().chain(parents.iter().flat_map(|parent| ["-p", parent])));
        let commit = self.git.run(&arguments, format!("{message}\n").as_bytes(), &[0]).await?.1;
        Ok(String::from_utf8_lossy(&commit).trim().into())
    }
}

/// As `.gitignore` would name that one path.
fn pattern_for(name: &str) -> String {
    let escaped = name.chars().flat_map(|c| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]));
    String::from_iter(['/'].into_iter().chain(escaped))
}

/// A build's output that no `.gitignore` names. Committed, `make` would take it for up to date.
fn is_compiled(file: &Path) -> bool {
    // ELF, Mach-O, a Java class and a static library.
    const STARTS: [&[u8; 4]; 4] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<ar"];
    let mut start = [0; 4];
    file.symlink_metadata().is_ok_and(|file| file.is_file())
        && fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && STARTS.contains(&&start)
}
