//! Whether a CLI is installed, and how new it is.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use banto_core::{Finding, Lang, Notice};
use banto_sandbox::trusted_path;
use tokio::process::Command;

use crate::Program;

const PATIENCE: Duration = Duration::from_secs(60);

impl Program {
    /// The error says how to install it.
    pub fn locate(&self, workspace: &Path) -> Result<PathBuf, Notice> {
        self.find(&[workspace]).ok_or_else(|| self.missing())
    }

    /// An older release than the tested one may work, so that is only a doubt.
    pub async fn check(&self, workspace: &Path, lang: Lang) -> Finding {
        let path = match self.locate(workspace) {
            Ok(path) => path,
            Err(why) => return Finding::Bad(why.text(lang).into()),
        };
        let Some(facts) = self.kind.facts() else { return Finding::Good(format!("{}: {}", self.name, path.display())) };
        let mut command = Command::new(&path);
        command.args(self.command.iter().skip(1)).arg("--version").env_clear().env("PATH", trusted_path(&[workspace]));
        command.envs(self.environment.iter().map(|(name, value)| (name, value.expose())));
        let output = tokio::time::timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let said = output
            .ok()
            .and_then(Result::ok)
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
            .unwrap_or_default();
        let version = said.split_whitespace().find(|word| numbers(word).len() >= 3).unwrap_or("?");
        let found = format!("{} {version}: {}", self.name, path.display());
        match numbers(version) < numbers(facts.tested) {
            true => Finding::Doubt(format!("{found}\n{}", self.how_to_update().text(lang))),
            false => Finding::Good(found),
        }
    }
}

fn numbers(version: &str) -> Vec<u64> {
    version.trim_start_matches('v').split(['.', '-']).map_while(|part| part.parse().ok()).collect()
}
