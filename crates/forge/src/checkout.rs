//! A task's files, and their history.
//!
//! Commands can write all of `work/`, the `.git` in it included, so that one is only there for them to read diffs from. banto's own
//! is `git/`, beside it. No command that is used here looks into a nested repository, as `git add` and `git status` would.

use std::fs;
use std::path::{Path, PathBuf};

use banto_core::Secret;

use crate::Tasks;
use crate::config::Product;
use crate::git::{Git, GitError, Result, split};
use crate::project::{DEPENDENCIES, Tree};
use crate::site::Site;
use crate::task::{Branch, Task};

pub(crate) const BASE: &str = "refs/banto/base";
/// The task's branch, as it last was on the forge.
const REMOTE: &str = "refs/banto/remote";
/// While this file exists, the checkout holds what a check or an install left, and nothing of the model's.
const SOILED: &str = "soiled";
const NEVER_COMMITTED: &str = "node_modules/\n/.venv/\n/venv/\n__pycache__/\n.pytest_cache/\n*.egg-info/\n";

pub(crate) struct Checkout {
    pub folder: PathBuf,
    git: Git,
    depth: Option<u64>,
}

impl Checkout {
    /// The folder goes by the issue, so that the next task on it finds what could not be pushed.
    pub fn new(tasks: &Tasks, site: &Site, task: &Task, bot: &str) -> Self {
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
        for name in ["index", "HEAD", "shallow", "config", BASE, REMOTE, &branch] {
            let _ = fs::remove_file(self.git.repository.join(format!("{name}.lock")));
        }
    }

    /// Fetches the branch, or starts it from its base. With a `seed`, it has a commit of its own, which a pull request needs.
    pub async fn open(&self, branch: &Branch, seed: Option<&str>) -> Result<()> {
        let (git, is_new) = (&self.git, !self.exists());
        if is_new {
            self.remove().await;
            fs::create_dir_all(git.repository.join("info"))?;
            fs::write(git.repository.join("info/exclude"), NEVER_COMMITTED)?;
            git.text(&["init", "--bare", "--template=", &format!("--initial-branch={}", branch.name)]).await?;
        }
        let depth = self.depth.filter(|_| is_new).map(|depth| format!("--depth={depth}"));
        self.fetch(&branch.base_url, &branch.base, BASE, depth.as_deref()).await?;
        let has_remote = self.fetch_branch(branch, depth.as_deref()).await?;
        if is_new {
            git.text(&["update-ref", "HEAD", if has_remote { REMOTE } else { BASE }]).await?;
        }
        if !git.holds(&["merge-base", BASE, "HEAD"]).await? {
            for (url, name, into) in [(&branch.base_url, &branch.base, BASE), (&branch.url, &branch.name, REMOTE)] {
                if git.repository.join("shallow").exists() {
                    self.fetch(url, name, into, Some("--unshallow")).await?;
                }
            }
        }
        if let Some(message) = seed
            && git.holds(&["merge-base", "--is-ancestor", "HEAD", BASE]).await?
        {
            self.commit("HEAD^{tree}", &["HEAD"], message).await?;
        }
        if is_new { self.make_work_tree().await } else { Ok(()) }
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
        if self.folder.join(SOILED).exists() {
            self.restore().await?;
        }
        let changed = |filter| ["diff-files", "-z", "--name-only", "--ignore-submodules=all", filter];
        let gone = git.run(&changed("--diff-filter=D"), &[], &[0]).await?.1;
        git.run(&["update-index", "--force-remove", "-z", "--stdin"], &gone, &[0]).await?;
        let mut present = git.run(&changed("--diff-filter=d"), &[], &[0]).await?.1;
        present.extend(git.run(&["ls-files", "-z", "--others", "--exclude-standard"], &[], &[0]).await?.1);
        git.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &present, &[0]).await?;
        git.text(&["write-tree"]).await
    }

    /// Merges in what others have pushed. Take a snapshot first, and look for [`Checkout::conflicts`] afterwards.
    pub async fn catch_up(&self, branch: &Branch) -> Result<()> {
        let git = &self.git;
        if !self.fetch_branch(branch, None).await?
            || git.holds(&["merge-base", "--is-ancestor", REMOTE, "HEAD"]).await?
        {
            return Ok(());
        }
        self.soil()?;
        if git.holds(&["merge-base", "--is-ancestor", "HEAD", REMOTE]).await? {
            git.text(&["update-ref", "HEAD", REMOTE]).await?;
        } else {
            let merged = git
                .names(&["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "HEAD", REMOTE])
                .await?;
            let tree = merged.first().map_or("", String::as_str);
            self.commit(tree, &["HEAD", REMOTE], &format!("Merge what was pushed to {}", branch.name)).await?;
        }
        self.restore().await
    }

    /// The files in which a merge of banto's has left its markers.
    pub async fn conflicts(&self) -> Result<Vec<String>> {
        self.grep("HEAD", &format!("^>{{7}} {REMOTE}"), &[".".into()]).await
    }

    /// Never by force. False if somebody else has pushed meanwhile.
    pub async fn push(&self, branch: &Branch) -> Result<bool> {
        let to = format!("HEAD:refs/heads/{}", branch.name);
        match self.git.text(&["push", "--no-verify", "--", &branch.url, &to]).await {
            Err(GitError { why, .. }) if why.contains("[rejected]") => Ok(false),
            Err(error) => Err(error),
            Ok(_) => self.git.text(&["update-ref", REMOTE, "HEAD"]).await.map(|_| true),
        }
    }

    pub async fn has_unpushed(&self) -> Result<bool> {
        let has_remote = self.git.holds(&["rev-parse", "--verify", "--quiet", REMOTE]).await?;
        Ok(!self.git.holds(&["merge-base", "--is-ancestor", "HEAD", if has_remote { REMOTE } else { BASE }]).await?)
    }

    pub async fn head(&self) -> Result<String> {
        self.git.text(&["rev-parse", "HEAD"]).await
    }

    /// The last commit that the forge is known to have on the branch.
    pub async fn pushed(&self) -> Result<String> {
        self.git.text(&["rev-parse", "--verify", REMOTE]).await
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
        let mut found = Tree { files: files.collect(), ..Tree::default() };
        for name in Vec::from_iter(Tree::READ.into_iter().filter(|name| found.has(name))) {
            found.texts.extend(self.file(tree, name).await?.map(|text| (name, text)));
        }
        found.unittest_files =
            self.grep(tree, r"\(unittest\.[A-Za-z]*TestCase\)|\(TestCase\)", &found.python_tests()).await?;
        Ok(found)
    }

    /// From now until [`Checkout::restore`], nothing in the checkout is worth keeping.
    pub fn soil(&self) -> Result<()> {
        Ok(fs::write(self.folder.join(SOILED), "")?)
    }

    /// Puts the committed files back, and leaves the others.
    pub async fn reset(&self) -> Result<()> {
        self.git.text(&["read-tree", "--reset", "-u", "HEAD"]).await.map(drop)
    }

    /// Back to the last commit, but for ignored files.
    pub async fn restore(&self) -> Result<()> {
        self.reset().await?;
        self.git.text(&["clean", "-dffq"]).await?;
        Ok(fs::remove_file(self.folder.join(SOILED))?)
    }

    /// Leaves only the last commit and installed dependencies, so that nothing passes for the sake of a file that is not committed.
    pub async fn strip(&self) -> Result<()> {
        self.soil()?;
        self.reset().await?;
        let kept = DEPENDENCIES.into_iter().flat_map(|name| ["-e", name]);
        self.git.text(&Vec::from_iter(["clean", "-dffqx"].into_iter().chain(kept))).await.map(drop)
    }

    /// Undoes the whole change but for these files.
    pub async fn keep_only(&self, files: &[String]) -> Result<()> {
        self.soil()?;
        self.git.text(&["read-tree", "--reset", "-u", &self.fork_point().await?]).await?;
        let restore =
            ["restore", "--source=HEAD", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul"];
        self.git.run(&restore, files.join("\0").as_bytes(), &[0]).await.map(drop)
    }

    /// Keeps these, and whatever is untracked now, out of every commit.
    pub async fn ignore_untracked(&self, patterns: &[&str]) -> Result<()> {
        let untracked = self
            .git
            .run(
                &["ls-files", "-z", "--others", "--directory", "--no-empty-directory", "--exclude-standard"],
                &[],
                &[0],
            )
            .await?
            .1;
        let untracked = split(&untracked)
            .into_iter()
            .filter(|name| !name.contains(['\n', '*', '?', '[', '\\']))
            .map(|name| format!("/{name}"));
        let file = self.git.repository.join("info/exclude");
        let lines = patterns.iter().map(|pattern| (*pattern).into()).chain(untracked);
        Ok(fs::write(&file, lines.fold(fs::read_to_string(&file)?, |all, line: String| all + &line + "\n"))?)
    }

    pub async fn remove(&self) {
        let folder = self.folder.clone();
        let _ = tokio::task::spawn_blocking(move || remove_tree(&folder)).await;
    }

    async fn make_work_tree(&self) -> Result<()> {
        let (git, draft) = (&self.git, self.folder.join("draft"));
        // With hard links, a command could change banto's copy of an object.
        git.text(&["clone", "--quiet", "--no-hardlinks", "--template=", ".", &draft.to_string_lossy()]).await?;
        git.text(&["read-tree", "HEAD"]).await?;
        fs::create_dir_all(self.folder.join("home"))?;
        Ok(fs::rename(draft, self.work())?)
    }

    async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<()> {
        let arguments =
            Vec::from_iter(["commit-tree", tree].into_iter().chain(parents.iter().flat_map(|parent| ["-p", parent])));
        let commit = self.git.run(&arguments, format!("{}\n", message.replace('\0', "")).as_bytes(), &[0]).await?.1;
        self.git.text(&["update-ref", "HEAD", String::from_utf8_lossy(&commit).trim()]).await.map(drop)
    }

    /// False if the forge has no such branch.
    async fn fetch_branch(&self, branch: &Branch, depth: Option<&str>) -> Result<bool> {
        match self.fetch(&branch.url, &branch.name, REMOTE, depth).await {
            Err(GitError { why, .. }) if why.contains("couldn't find remote ref") => Ok(false),
            result => result.map(|()| true),
        }
    }

    async fn fetch(&self, url: &str, name: &str, into: &str, depth: Option<&str>) -> Result<()> {
        let refs = format!("+refs/heads/{name}:{into}");
        let arguments = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
            .into_iter()
            .chain(depth)
            .chain(["--", url, &refs]);
        self.git.text(&Vec::from_iter(arguments)).await.map(drop)
    }
}

/// Readable, and one for each subject.
fn folder_name(subject: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, subject.as_bytes());
    let name = subject.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    digest.as_ref()[..4]
        .iter()
        .fold(name.chars().take(80).collect::<String>() + "-", |name, byte| format!("{name}{byte:02x}"))
}

/// Go makes the folders of its cache read-only.
fn remove_tree(folder: &Path) {
    fn open_up(folder: &Path) {
        let _ = fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let inside = fs::read_dir(folder).into_iter().flatten().flatten();
        inside
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| open_up(&entry.path()));
    }
    if fs::remove_dir_all(folder).is_err() && folder.exists() {
        open_up(folder);
        let _ = fs::remove_dir_all(folder).inspect_err(|error| tracing::warn!("{} is left: {error}", folder.display()));
    }
}
