//! A checkout as another worker can make it again: a bundle of all that its base branch lacks, with one more commit on top
//! for the files as they are now. Ignored files, dependencies and nested repositories stay behind.

use std::fs;

use banto_store::KeptWork;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::git::{GitError, Result};
use super::{BASE, Checkout, REMOTE, SOILED};
use crate::task::Branch;

const PACKED: &str = "refs/banto/packed";
const MAX_BUNDLE_BYTES: u64 = 64 << 20;
/// Holds the note that the checkout was last kept with, or made from.
const KEPT: &str = "kept";
/// While this file exists, the dependencies are yet to be installed here.
const BARE: &str = "bare";

#[derive(Serialize, Deserialize)]
struct Note {
    branch: Branch,
    head: String,
    tree: String,
    pushed: Option<String>,
    excluded: String,
}

impl Checkout {
    pub fn kept_as(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(KEPT)).ok().filter(|_| self.exists())
    }

    /// If this is lost, the checkout is only made again.
    pub fn note_kept(&self, note: &str) {
        let _ = fs::write(self.folder.join(KEPT), note);
    }

    pub fn lacks_dependencies(&self) -> bool {
        self.folder.join(BARE).exists()
    }

    pub fn note_dependencies(&self) {
        let _ = fs::remove_file(self.folder.join(BARE));
    }

    /// Leaves the files as they are.
    pub async fn uncommit_to(&self, head: &str) -> Result<()> {
        self.git.text(&["update-ref", "HEAD", head]).await.map(drop)
    }

    /// `None` if it is as it was last kept.
    pub async fn pack(&self, branch: &Branch) -> Result<Option<KeptWork>> {
        let (git, file) = (&self.git, self.folder.join("bundle"));
        let note = Note {
            branch: branch.clone(),
            head: self.head().await?,
            tree: self.tree_now().await?,
            pushed: if self.has_remote().await? { Some(self.pushed().await?) } else { None },
            excluded: fs::read_to_string(git.repository.join("info/exclude"))?,
        };
        let json = serde_json::to_string(&note).map_err(std::io::Error::from)?;
        if self.kept_as().as_ref() == Some(&json) {
            return Ok(None);
        }
        let parents = Vec::from_iter([&note.head].into_iter().chain(&note.pushed).map(String::as_str));
        let on_top = self.new_commit(&note.tree, &parents, "Work under way").await?;
        // A git that was killed leaves these.
        for lock in [git.repository.join(PACKED), file.clone()] {
            let _ = fs::remove_file(lock.with_added_extension("lock"));
        }
        git.text(&["update-ref", PACKED, &on_top]).await?;
        git.text(&["bundle", "create", "--quiet", &file.to_string_lossy(), PACKED, "--not", BASE]).await?;
        let take = move || {
            let bundle = (file.metadata()?.len() <= MAX_BUNDLE_BYTES).then(|| fs::read(&file)).transpose()?;
            fs::remove_file(file).map(|()| bundle)
        };
        let bundle = spawn_blocking(take).await.map_err(std::io::Error::from)??;
        let too_large =
            || GitError { why: format!("it is over the limit of {} MiB", MAX_BUNDLE_BYTES >> 20), is_passing: false };
        Ok(Some(KeptWork { note: json, bundle: bundle.ok_or_else(too_large)? }))
    }

    /// Replaces whatever is here. If the base branch has been rewritten so that the bundle no longer fits, there is no checkout.
    pub async fn unpack(&self, json: &str, bundle: Vec<u8>) -> Result<()> {
        let (git, file) = (&self.git, self.folder.join("bundle"));
        let Note { branch, head, tree, pushed, excluded } = serde_json::from_str(json).map_err(std::io::Error::from)?;
        self.start_afresh(&branch, &excluded).await?;
        let to = file.clone();
        spawn_blocking(move || fs::write(to, bundle)).await.map_err(std::io::Error::from)??;
        // The base may have moved on from the commits that the bundle builds on.
        let mut deeper = ["--deepen=100", "--unshallow"].into_iter();
        while !git.holds(&["bundle", "verify", "--quiet", &file.to_string_lossy()]).await? {
            let Some(option) = deeper.next().filter(|_| git.repository.join("shallow").exists()) else {
                tracing::warn!("the work on {} is not taken over, because {} was rewritten", branch.name, branch.base);
                self.remove().await;
                return Ok(());
            };
            self.fetch(&branch.base_url, &branch.base, BASE, Some(option)).await?;
        }
        git.text(&["bundle", "unbundle", &file.to_string_lossy()]).await?;
        fs::remove_file(file)?;
        git.text(&["update-ref", "HEAD", &head]).await?;
        if let Some(pushed) = pushed {
            git.text(&["update-ref", REMOTE, &pushed]).await?;
        }
        // Until the end it counts as another checkout's, so that one which is cut off here is not taken for work.
        fs::write(self.folder.join(KEPT), "")?;
        fs::write(self.folder.join(BARE), "")?;
        self.make_work_tree().await?;
        git.text(&["read-tree", "--reset", "-u", &tree]).await?;
        // A file that stayed in the index would be committed even if it is ignored by then.
        git.text(&["read-tree", "HEAD"]).await?;
        self.note_kept(json);
        Ok(())
    }

    /// In an index of its own, since a file that is there now may be ignored before the next commit.
    async fn tree_now(&self) -> Result<String> {
        if self.folder.join(SOILED).exists() {
            return self.git.text(&["rev-parse", "HEAD^{tree}"]).await;
        }
        let (mut aside, index) = (self.clone(), self.git.repository.join("index.packing"));
        let _ = fs::remove_file(index.with_added_extension("lock"));
        let original = self.git.repository.join("index");
        fs::copy(&original, &index)?;
        // Git compares the content of a file that is no older than its index, and trusts the size and time of any other.
        fs::File::options().write(true).open(&index)?.set_modified(original.metadata()?.modified()?)?;
        aside.git.environment.push(("GIT_INDEX_FILE".into(), index.into()));
        aside.stage().await
    }
}
