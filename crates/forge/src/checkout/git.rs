//! Runs git outside the sandbox, on a repository that no command can reach and with no config but its own.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use banto_core::Secret;
use banto_core::text::clip_middle;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::process::Command;

const NETWORK_DEADLINE: Duration = Duration::from_mins(15);
/// A named pipe in place of a `.gitignore` would hold git up for ever.
const LOCAL_DEADLINE: Duration = Duration::from_mins(3);
const SETTINGS: [(&str, &str); 7] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.quotePath", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // A new file in a folder that others have renamed stays where it is, and is no conflict.
    ("merge.directoryRenames", "false"),
    // The token would go along.
    ("http.followRedirects", "false"),
];
/// What git says when the network or the server is away.
const PASSING: [&str; 10] = [
    "could not resolve",
    "failed to connect",
    "connection re",
    "timed out",
    "empty reply",
    "early eof",
    "unexpected disconnect",
    "error: 5",
    "http 5",
    "error: 429",
];

pub(crate) type Result<T> = std::result::Result<T, GitError>;

#[derive(Debug)]
pub(crate) struct GitError {
    pub why: String,
    pub is_passing: bool,
}

impl From<std::io::Error> for GitError {
    fn from(error: std::io::Error) -> Self {
        Self { why: format!("the task's folder cannot be used: {error}"), is_passing: false }
    }
}

#[derive(Clone)]
pub(crate) struct Git {
    pub repository: PathBuf,
    pub tree: PathBuf,
    /// `PATH`, the proxies and who commits.
    pub environment: Vec<(String, OsString)>,
    /// `USER:TOKEN`.
    pub login: Secret,
}

impl Git {
    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, &[], &[0]).await?.1).trim_end().into())
    }

    /// For a command that answers no with status 1.
    pub async fn holds(&self, arguments: &[&str]) -> Result<bool> {
        Ok(self.run(arguments, &[], &[0, 1]).await?.0 == 0)
    }

    /// For a command that ends each name with NUL.
    pub async fn names(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(split(&self.run(arguments, &[], &[0, 1]).await?.1))
    }

    /// Returns the status, which is one of `expected`, and stdout.
    pub async fn run(&self, arguments: &[&str], input: &[u8], expected: &[i32]) -> Result<(i32, Vec<u8>)> {
        let mut command = Command::new("git");
        command.args(arguments).env_clear().envs(self.environment.clone());
        command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.envs([("GIT_LITERAL_PATHSPECS", "1"), ("GIT_ALLOW_PROTOCOL", "http:https:file"), ("LC_ALL", "C")]);
        if !["init", "clone"].contains(&arguments[0]) {
            command.env("GIT_DIR", &self.repository).env("GIT_WORK_TREE", &self.tree);
        }
        // In the environment, the token is in no file and in no list of processes.
        let header = format!("Authorization: Basic {}", BASE64_STANDARD.encode(self.login.expose()));
        let is_remote = ["fetch", "push", "ls-remote"].contains(&arguments[0]);
        let login = is_remote.then_some(("http.extraHeader", header.as_str()));
        for (index, (key, value)) in SETTINGS.into_iter().chain(login).enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
            command.env("GIT_CONFIG_COUNT", (index + 1).to_string());
        }
        command.current_dir(
            [&self.tree, &self.repository]
                .into_iter()
                .find(|folder| folder.is_dir())
                .map_or("/".as_ref(), PathBuf::as_path),
        );

        let deadline = if is_remote { NETWORK_DEADLINE } else { LOCAL_DEADLINE };
        let output = banto_sandbox::output(command, input, deadline).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::TimedOut => GitError {
                why: format!("git {} did not finish in {} s", arguments[0], deadline.as_secs()),
                is_passing: is_remote,
            },
            _ => GitError {
                why: format!("git cannot be run: {error}. Check that it is installed, and on PATH"),
                is_passing: false,
            },
        })?;
        if let Some(status) = output.status.code().filter(|status| expected.contains(status)) {
            return Ok((status, output.stdout));
        }
        let said = clip_middle(String::from_utf8_lossy(&output.stderr).trim(), 300);
        let is_passing = is_remote && PASSING.iter().any(|sign| said.to_lowercase().contains(sign));
        Err(GitError { why: format!("git {} failed: {said}", arguments[0]), is_passing })
    }
}

fn split(names: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(names).split_terminator('\0').map(String::from).collect()
}
