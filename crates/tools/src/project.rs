//! A conversation's own folder: which may be picked, what it tells the model, and what has changed in it.

use std::path::{Path, PathBuf};

use banto_core::{Notice, notice};
use banto_sandbox::{Ended, Finished, Job, Sandbox};

use crate::Workspace;
use crate::fence::Content;
use crate::read::as_text;

/// Without a sandbox, nothing in the repository's own config is to start a program.
const DIFF: &str = r#"git() { command git --no-pager --no-optional-locks -c core.fsmonitor=false -c core.quotePath=false "$@"; }
git status --short -- . || exit
base=$(git rev-parse --verify --quiet HEAD || git hash-object -t tree /dev/null)
git diff --no-ext-diff --no-textconv --no-color "$base" -- . ':(exclude,glob)**/.env' ':(exclude,glob)**/.env.*'"#;

impl Workspace {
    /// Where `given` really leads, if tools may work there. It may begin with `~`, or lie below the workspace.
    pub fn project(&self, given: &str) -> Result<PathBuf, Notice> {
        let path = match (Path::new(given).strip_prefix("~"), &self.user_home) {
            (Ok(rest), Some(user_home)) => user_home.join(rest),
            _ => self.root.join(given),
        };
        let shown = path.display();
        let Some(root) = path.canonicalize().ok().filter(|root| root.is_dir() && root.to_str().is_some()) else {
            return Err(notice!("`{shown}` is not a folder.", "`{shown}` はフォルダーではありません。"));
        };
        let is_open = self.fence().is_ok_and(|fence| fence.may_work_in(&root));
        is_open.then_some(root).ok_or_else(|| {
            notice!(
                "`{shown}` holds keys or banto's own data. Pick a folder that has only the project.",
                "`{shown}` にはキーや banto のデータが含まれます。プロジェクトだけのフォルダーを指定してください。",
            )
        })
    }

    /// The text of a file such as `AGENTS.md`. `None` if it is missing or blank.
    pub fn instructions(&self, name: &str) -> Result<Option<String>, String> {
        if self.root.join(name).symlink_metadata().is_err() {
            return Ok(None);
        }
        let text = match self.fence()?.read(name)? {
            Content::File(bytes) => as_text(&bytes),
            Content::Folder(_) => None,
        };
        let text = text.ok_or_else(|| format!("{name} is not text. Save it as UTF-8."))?;
        Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    /// What git has to say of the changes since the last commit, which is nothing if there are none.
    pub async fn diff(&self, sandbox: &Sandbox) -> Result<String, String> {
        let bounds = &self.bounds(true)?;
        let job = Job { script: DIFF, bounds, network: false, environment: &[], deadline: sandbox.config.timeout };
        let Finished { ended, output } = sandbox.run(&job).await?;
        let output = self.redactor.redact(String::from_utf8_lossy(&output).trim_end());
        if matches!(ended, Ended::Exited(0) | Ended::TooMuchOutput) { Ok(output) } else { Err(output) }
    }
}
