//! A repository on a real Gitea, or on a fake GitHub or GitLab that serves real git, and what people do there.
//!
//! `bot` and `alice` can write to it, and `mallory` cannot.

mod gitea;
mod github;
mod gitlab;
mod server;
mod spec;

use std::sync::{Arc, Mutex, MutexGuard};

use ring::hmac;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::task::JoinHandle;

use crate::{Banto, Daemon};
pub use gitea::Gitea;
pub use server::{Fault, Request, World};
use server::{Note, NoteKind};

pub const LABEL: &str = "coding agent";
pub const WEBHOOK_SECRET: &str = "made-up-webhook-secret";
const FAKE_TOKEN: &str = "made-up-forge-token";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    GitHub,
    GitLab,
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    Issue(u64),
    Pull(u64),
}

/// An issue or a pull request, as it now is.
#[derive(Clone, Debug)]
pub struct Item {
    pub at: At,
    pub title: String,
    pub body: String,
    pub author: String,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    pub reviewers: Vec<String>,
    pub is_open: bool,
    pub is_draft: bool,
    pub branch: String,
    /// By whom, and what. Replies in threads are among them.
    pub comments: Vec<(String, String)>,
}

pub struct Forge {
    pub kind: Kind,
    pub repo: String,
    pub origin: String,
    pub token: String,
    backend: Backend,
    /// Has alice's clone, and a fake's repositories.
    folder: TempDir,
}

enum Backend {
    Fake(Arc<Mutex<World>>, JoinHandle<()>),
    Real(Gitea),
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["github", "gitlab", "gitea"][self as usize]
    }
}

impl At {
    pub fn number(self) -> u64 {
        let (Self::Issue(number) | Self::Pull(number)) = self;
        number
    }
}

impl Item {
    /// The bot's comments that hold this text.
    pub fn said(&self, part: &str) -> Vec<&str> {
        self.comments
            .iter()
            .filter(|(by, text)| by == "bot" && text.contains(part))
            .map(|(_, text)| text.as_str())
            .collect()
    }
}

impl Forge {
    pub async fn start(kind: Kind, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let forge = if kind == Kind::Gitea {
            let (gitea, repo) = Gitea::with_new_repository().await;
            Self {
                kind,
                repo,
                origin: gitea.origin.clone(),
                token: gitea.token("bot").into(),
                backend: Backend::Real(gitea),
                folder,
            }
        } else {
            let (world, origin, server) = server::start(kind, folder.path()).await;
            Self {
                kind,
                repo: "acme/shop".into(),
                origin,
                token: FAKE_TOKEN.into(),
                backend: Backend::Fake(world, server),
                folder,
            }
        };
        forge.git(&["init", "--initial-branch=main"]).await;
        forge.commit("main", files).await;
        forge
    }

    /// A fake's state.
    pub fn world(&self) -> MutexGuard<'_, World> {
        let Backend::Fake(world, _) = &self.backend else { panic!("Gitea is real") };
        world.lock().unwrap()
    }

    pub fn gitea(&self) -> &Gitea {
        let Backend::Real(gitea) = &self.backend else { panic!("it is a fake") };
        gitea
    }

    pub async fn issue(&self, by: &str, title: &str, body: &str) -> At {
        match &self.backend {
            Backend::Real(gitea) => At::Issue(gitea.create(by, "issues", json!({"title": title, "body": body})).await),
            Backend::Fake(..) => self.world().add(by, title, body, None),
        }
    }

    pub async fn pull(&self, by: &str, title: &str, branch: &str) -> At {
        match &self.backend {
            Backend::Real(gitea) => {
                At::Pull(gitea.create(by, "pulls", json!({"title": title, "head": branch, "base": "main"})).await)
            }
            Backend::Fake(..) => self.world().add(by, title, "", Some(branch)),
        }
    }

    pub async fn label(&self, by: &str, at: At, name: &str) {
        match &self.backend {
            Backend::Real(gitea) => gitea.label(by, at, name).await,
            Backend::Fake(..) => self.world().label(by, at, name),
        }
    }

    pub async fn set_assignees(&self, at: At, logins: &[&str]) {
        match &self.backend {
            Backend::Real(gitea) => gitea.edit(at, json!({"assignees": logins})).await,
            Backend::Fake(..) => {
                self.world().entry(at).item.assignees = logins.iter().map(|login| (*login).into()).collect()
            }
        }
    }

    pub async fn close(&self, at: At) {
        match &self.backend {
            Backend::Real(gitea) => gitea.edit(at, json!({"state": "closed"})).await,
            Backend::Fake(..) => self.world().entry(at).item.is_open = false,
        }
    }

    pub async fn comment(&self, by: &str, at: At, text: &str) {
        match &self.backend {
            Backend::Real(gitea) => {
                _ = gitea.create(by, &format!("issues/{}/comments", at.number()), json!({"body": text})).await
            }
            Backend::Fake(..) => drop(self.world().note(at, by, text, NoteKind::Comment)),
        }
    }

    /// Asks for changes, with a remark on the first line of a file.
    pub async fn review(&self, by: &str, at: At, text: &str, file: &str, remark: &str) {
        match &self.backend {
            Backend::Real(gitea) => {
                let review = json!({"event": "REQUEST_CHANGES", "body": text, "comments": [{"path": file, "new_position": 1, "body": remark}]});
                gitea.create(by, &format!("pulls/{}/reviews", at.number()), review).await;
            }
            Backend::Fake(..) => {
                self.world().note(at, by, text, NoteKind::Review);
                self.world().note(at, by, remark, NoteKind::Remark { file: file.into(), reply_to: None });
            }
        }
    }

    /// What CI says of the branch's last commit. With no result, it is running. Only a fake has the log.
    pub async fn ci(&self, branch: &str, has_passed: Option<bool>, log: &str) {
        let commit = self.head(branch).await;
        match &self.backend {
            Backend::Real(gitea) => {
                let state = has_passed.map_or("pending", |has_passed| if has_passed { "success" } else { "failure" });
                gitea
                    .create(
                        "alice",
                        &format!("statuses/{commit}"),
                        json!({"context": "build", "state": state, "description": log}),
                    )
                    .await;
            }
            Backend::Fake(..) => self.world().ci.push((commit, has_passed, log.into())),
        }
    }

    pub async fn item(&self, at: At) -> Item {
        match &self.backend {
            Backend::Real(gitea) => gitea.item(at).await,
            Backend::Fake(..) => {
                let entry = self.world().entry(at).clone();
                Item {
                    comments: entry.notes.into_iter().map(|Note { by, text, .. }| (by, text)).collect(),
                    ..entry.item
                }
            }
        }
    }

    /// Oldest first.
    pub async fn pulls(&self) -> Vec<Item> {
        let all = match &self.backend {
            Backend::Real(gitea) => gitea.pulls().await,
            Backend::Fake(..) => {
                self.world().entries.iter().map(|entry| entry.item.at).filter(|at| matches!(at, At::Pull(_))).collect()
            }
        };
        futures_util::future::join_all(all.into_iter().map(|at| self.item(at))).await
    }

    pub async fn only_pull(&self) -> Item {
        let mut all = self.pulls().await;
        assert_eq!(all.len(), 1, "{all:#?}");
        all.remove(0)
    }

    /// As alice, on top of the branch, or of `main` if there is none yet.
    pub async fn commit(&self, branch: &str, files: &[(&str, &str)]) {
        let branches = self.branches().await;
        if let Some(start) = [branch, "main"].into_iter().find(|name| branches.iter().any(|known| known == name)) {
            self.git(&["checkout", "--detach", &format!("forge/{start}")]).await;
        }
        for (name, text) in files {
            let path = self.folder.path().join("clone").join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        self.git(&["add", "--all"]).await;
        self.git(&["commit", "--allow-empty", "--message=By alice"]).await;
        self.git(&["push", &self.clone_url(), &format!("HEAD:refs/heads/{branch}")]).await;
        if let Backend::Real(gitea) = &self.backend {
            gitea.until_it_knows(branch).await;
        }
    }

    pub async fn branches(&self) -> Vec<String> {
        if !self.git(&["ls-remote", &self.clone_url()]).await.is_empty() {
            self.git(&["fetch", "--prune", &self.clone_url(), "+refs/heads/*:refs/remotes/forge/*"]).await;
        }
        self.git(&["for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/forge"])
            .await
            .lines()
            .map(String::from)
            .collect()
    }

    pub async fn head(&self, branch: &str) -> String {
        self.read(&["rev-parse", &format!("forge/{branch}")]).await
    }

    pub async fn file(&self, branch: &str, name: &str) -> String {
        self.read(&["show", &format!("forge/{branch}:{name}")]).await
    }

    /// Runs git in a clone that has each branch as `forge/NAME`.
    pub async fn read(&self, arguments: &[&str]) -> String {
        self.branches().await;
        self.git(arguments).await
    }

    /// Tells the daemon that something has happened in the repository, and returns its answer's status.
    pub async fn send_webhook(&self, daemon: &Daemon, secret: &str) -> u16 {
        let body =
            json!({"repository": {"full_name": self.repo}, "project": {"path_with_namespace": self.repo}}).to_string();
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
        let signature = signature.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let request = daemon.request("POST", &format!("/webhooks/{}", self.kind.name())).body(body);
        let request = match self.kind {
            Kind::GitLab => request.header("x-gitlab-token", secret),
            _ => request.header("x-hub-signature-256", format!("sha256={signature}")),
        };
        request.send().await.unwrap().status().as_u16()
    }

    /// Has the real Gitea send its own.
    pub async fn add_webhook(&self, daemon: &Daemon) {
        let gitea = self.gitea();
        let config = json!({"url": format!("{}/webhooks/gitea", daemon.origin), "content_type": "json", "secret": WEBHOOK_SECRET});
        gitea
            .create(
                "alice",
                "hooks",
                json!({"type": "gitea", "active": true, "events": ["issues", "issue_label"], "config": config}),
            )
            .await;
    }

    fn clone_url(&self) -> String {
        match &self.backend {
            Backend::Real(gitea) => format!(
                "{}/{}.git",
                self.origin.replace("://", &format!("://alice:{}@", gitea.token("alice"))),
                self.repo
            ),
            Backend::Fake(..) => self.world().repository().display().to_string(),
        }
    }

    async fn git(&self, arguments: &[&str]) -> String {
        let (clone, mut command) = (self.folder.path().join("clone"), git());
        std::fs::create_dir_all(&clone).unwrap();
        let output = command
            .current_dir(clone)
            .args(["-c", "user.name=alice", "-c", "user.email=alice@example.test"])
            .args(arguments);
        let output = output.output().await.unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }
}

impl Drop for Forge {
    fn drop(&mut self) {
        if let Backend::Fake(world, server) = &self.backend {
            server.abort();
            if !std::thread::panicking() {
                assert_eq!(world.lock().unwrap().breaches, [""; 0]);
            }
        }
    }
}

impl Banto {
    /// It watches that repository.
    pub fn on_forge(self, forge: &Forge) -> Self {
        let values = [
            ("PERSONAL_ACCESS_TOKEN", forge.token.as_str()),
            ("API_URL", &forge.origin),
            ("BOT_NAME", "bot"),
            ("REPOSITORIES", &forge.repo),
            ("WEBHOOK_SECRET", WEBHOOK_SECRET),
        ];
        values.iter().fold(self, |banto, (name, value)| {
            banto.env(&format!("{}_{name}", forge.kind.name().to_uppercase()), value)
        })
    }
}

fn git() -> Command {
    let mut command = Command::new("git");
    command.env_clear().env("PATH", "/usr/bin:/bin:/usr/local/bin").env("GIT_CONFIG_NOSYSTEM", "1");
    command
}
