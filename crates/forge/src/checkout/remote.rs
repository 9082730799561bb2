//! A checkout and the forge: fetching, merging what others have pushed, and pushing.

use std::collections::BTreeSet;
use std::fs;

use super::git::{GitError, Result};
use super::{BASE, Checkout, NEVER_COMMITTED, REMOTE, THEIRS};
use crate::task::Branch;

impl Checkout {
    /// Fetches the branch, or starts it from its base. With a `seed`, it has a commit of its own, which a pull request needs.
    pub async fn open(&self, branch: &Branch, seed: Option<&str>) -> Result<()> {
        let (git, is_new) = (&self.git, !self.exists());
        if is_new {
            let depth = self.start_afresh(branch, NEVER_COMMITTED).await?;
            match self.fetch_branch(branch, depth.as_deref()).await? {
                true => self.move_refs(THEIRS, THEIRS).await?,
                false => drop(git.text(&["update-ref", "HEAD", BASE]).await?),
            }
            self.reach_fork_point(branch).await?;
        }
        if let Some(message) = seed
            && self.is_within("HEAD", BASE).await?
        {
            self.commit("HEAD^{tree}", &["HEAD"], message).await?;
        }
        if is_new { self.make_work_tree().await } else { Ok(()) }
    }

    /// Makes banto's repository anew, with only the base in it. Returns the option that it was fetched with.
    pub(super) async fn start_afresh(&self, branch: &Branch, excluded: &str) -> Result<Option<String>> {
        self.remove().await;
        fs::create_dir_all(self.git.repository.join("info"))?;
        fs::write(self.git.repository.join("info/exclude"), excluded)?;
        self.git.text(&["init", "--bare", "--template=", &format!("--initial-branch={}", branch.name)]).await?;
        let depth = self.depth.map(|depth| format!("--depth={depth}"));
        self.fetch(&branch.base_url, &branch.base, BASE, depth.as_deref()).await.map(|()| depth)
    }

    /// Takes in what others have pushed. Take a snapshot first. A conflict in a text leaves [markers](Checkout::conflicts);
    /// in any other file their version wins, and those files are returned.
    pub async fn catch_up(&self, branch: &Branch) -> Result<Vec<String>> {
        if !self.fetch_branch(branch, None).await? {
            return self.git.text(&["update-ref", "-d", REMOTE]).await.map(|_| Vec::new());
        }
        let is_rewritten = self.has_remote().await? && !self.is_within(REMOTE, THEIRS).await?;
        if !is_rewritten && self.is_within(THEIRS, "HEAD").await? {
            return self.move_refs("HEAD", THEIRS).await.map(|()| Vec::new());
        }
        // They may have merged it in.
        self.fetch(&branch.base_url, &branch.base, BASE, None).await?;
        self.soil().await?;
        let (mut head, mut overruled) = (THEIRS.to_owned(), Vec::new());
        if !self.is_within("HEAD", if is_rewritten { REMOTE } else { THEIRS }).await? {
            (head, overruled) = self.merge(branch, is_rewritten).await?;
        }
        self.move_refs(&head, THEIRS).await?;
        self.restore().await?;
        self.reach_fork_point(branch).await.map(|()| overruled)
    }

    /// The files in which a merge of banto's has left its markers.
    pub async fn conflicts(&self) -> Result<Vec<String>> {
        self.grep("HEAD", &format!("^>{{7}} {THEIRS}"), &[".".into()]).await
    }

    /// False if the branch is not where banto last saw it. It never loses a commit, since `HEAD` descends from that one.
    pub async fn push(&self, branch: &Branch) -> Result<bool> {
        let seen = if self.has_remote().await? { self.pushed().await? } else { String::new() };
        let (lease, to) = (
            format!("--force-with-lease=refs/heads/{}:{seen}", branch.name),
            format!("HEAD:refs/heads/{}", branch.name),
        );
        match self.git.text(&["push", "--no-verify", &lease, "--", &branch.url, &to]).await {
            Err(GitError { why, .. }) if why.contains("[rejected]") => Ok(false),
            Err(error) => Err(error),
            Ok(_) => self.move_refs("HEAD", "HEAD").await.map(|()| true),
        }
    }

    /// Makes one commit of all that are unpushed, since a forge refuses a key or a large file in any of them. False if there is only one.
    pub async fn squash(&self, message: &str) -> Result<bool> {
        let start = self.start_of_unpushed().await?;
        if self.git.text(&["rev-list", "--count", &format!("{start}..HEAD")]).await?.parse().unwrap_or(0) < 2 {
            return Ok(false);
        }
        self.commit("HEAD^{tree}", &[&start], message).await.map(|()| true)
    }

    pub async fn has_unpushed(&self) -> Result<bool> {
        Ok(!self.is_within("HEAD", &self.start_of_unpushed().await?).await?)
    }

    /// Whether the forge has the files as they are here.
    pub async fn has_nothing_to_lose(&self) -> Result<bool> {
        let pushed = format!("{}^{{tree}}", self.start_of_unpushed().await?);
        Ok(self.stage().await? == self.git.text(&["rev-parse", &pushed]).await? && self.left_out().await?.0.is_empty())
    }

    /// The last commit that banto has seen on the branch.
    pub async fn pushed(&self) -> Result<String> {
        self.git.text(&["rev-parse", "--verify", REMOTE]).await
    }

    /// The one that is there now. A forge's API can be behind.
    pub async fn latest(&self, branch: &Branch) -> Result<String> {
        let found = self.git.text(&["ls-remote", "--", &branch.url, &format!("refs/heads/{}", branch.name)]).await?;
        Ok(found.split_whitespace().next().unwrap_or_default().into())
    }

    /// Returns the new commit. After a force-push, what was dropped must not come back, so it has only their commit as its parent.
    async fn merge(&self, branch: &Branch, is_rewritten: bool) -> Result<(String, Vec<String>)> {
        let (git, theirs) = (&self.git, self.git.text(&["rev-parse", THEIRS]).await?);
        if is_rewritten {
            let as_one_change = self.new_commit(&format!("{THEIRS}^{{tree}}"), &[REMOTE], "Rewritten").await?;
            git.text(&["update-ref", THEIRS, &as_one_change]).await?;
        }
        let merged =
            git.names(&["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "HEAD", THEIRS]).await?;
        git.text(&["update-ref", THEIRS, &theirs]).await?;
        let (tree, conflicts) = merged.split_first().map_or(("", &[][..]), |(tree, rest)| (tree.as_str(), rest));
        let marked = self.grep(tree, &format!("^>{{7}} {THEIRS}"), conflicts).await?;
        git.text(&["read-tree", "--reset", "-u", tree]).await?;
        let unmarked = Vec::from_iter(conflicts.iter().filter(|name| !marked.contains(name)).cloned());
        let overruled = self.let_theirs_win(tree, unmarked).await?;
        let (parents, message) = match is_rewritten {
            true => (&[THEIRS][..], format!("Carry the work over to the rewritten {}", branch.name)),
            false => (&["HEAD", THEIRS][..], format!("Merge what was pushed to {}", branch.name)),
        };
        Ok((self.new_commit(&git.text(&["write-tree"]).await?, parents, &message).await?, overruled))
    }

    /// Settles the conflicts that markers cannot show. Returns the files by the names that people gave them.
    async fn let_theirs_win(&self, merged: &str, mut names: Vec<String>) -> Result<Vec<String>> {
        if names.is_empty() {
            return Ok(names);
        }
        let (merged, ours, theirs) = (self.tree(merged).await?, self.tree("HEAD").await?, self.tree(THEIRS).await?);
        // Git also lists the old name of a file that both sides have renamed.
        names.retain(|name| merged.has(name) || theirs.has(name));
        // Where a file meets a folder or a link, git moves it to `NAME~SIDE`.
        let own_name = |name: &String| match name.rsplit_once('~') {
            Some((own, _)) if !ours.has(name) && !theirs.has(name) => own.to_owned(),
            _ => name.clone(),
        };
        let overruled = BTreeSet::from_iter(names.iter().map(own_name));
        names.extend(overruled.iter().cloned());
        self.take_files(THEIRS, &names).await?;
        Ok(Vec::from_iter(overruled))
    }

    /// A shallow fetch may not go back as far as where the branch left its base.
    async fn reach_fork_point(&self, branch: &Branch) -> Result<()> {
        if !self.git.holds(&["merge-base", BASE, "HEAD"]).await? {
            for (url, name, into) in [(&branch.base_url, &branch.base, BASE), (&branch.url, &branch.name, THEIRS)] {
                if self.git.repository.join("shallow").exists() {
                    self.fetch(url, name, into, Some("--unshallow")).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn make_work_tree(&self) -> Result<()> {
        let (git, draft) = (&self.git, self.folder.join("draft"));
        // With hard links, a command could change banto's copy of an object.
        git.text(&["clone", "--quiet", "--no-hardlinks", "--template=", ".", &draft.to_string_lossy()]).await?;
        git.text(&["read-tree", "HEAD"]).await?;
        fs::create_dir_all(self.folder.join("home"))?;
        Ok(fs::rename(draft, self.work())?)
    }

    /// Both or neither.
    async fn move_refs(&self, head: &str, remote: &str) -> Result<()> {
        let updates = format!("update HEAD {head}\nupdate {REMOTE} {remote}\n");
        self.git.run(&["update-ref", "--stdin"], updates.as_bytes(), &[0]).await.map(drop)
    }

    async fn start_of_unpushed(&self) -> Result<String> {
        if self.has_remote().await? { Ok(REMOTE.into()) } else { self.fork_point().await }
    }

    pub(super) async fn has_remote(&self) -> Result<bool> {
        self.git.holds(&["rev-parse", "--verify", "--quiet", REMOTE]).await
    }

    async fn is_within(&self, commit: &str, history: &str) -> Result<bool> {
        self.git.holds(&["merge-base", "--is-ancestor", commit, history]).await
    }

    /// False if the forge has no such branch.
    async fn fetch_branch(&self, branch: &Branch, depth: Option<&str>) -> Result<bool> {
        match self.fetch(&branch.url, &branch.name, THEIRS, depth).await {
            Err(GitError { why, .. }) if why.contains("couldn't find remote ref") => Ok(false),
            result => result.map(|()| true),
        }
    }

    pub(super) async fn fetch(&self, url: &str, name: &str, into: &str, depth: Option<&str>) -> Result<()> {
        let refs = format!("+refs/heads/{name}:{into}");
        let arguments = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
            .into_iter()
            .chain(depth)
            .chain(["--", url, &refs]);
        self.git.text(&Vec::from_iter(arguments)).await.map(drop)
    }
}
