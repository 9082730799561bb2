//! The one interface to a forge, in GitHub's words: a merge request is a pull request too.

mod api;
mod gitea;
mod github;
mod gitlab;

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use banto_core::json::items;
use banto_net::Client;
use banto_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{ForgeConfig, Product};
use api::Api;

pub(crate) type Result<T> = std::result::Result<T, ForgeError>;

#[async_trait]
pub(crate) trait Forge: Send + Sync {
    /// Whose token it is.
    async fn me(&self) -> Result<User>;

    /// An organisation's, group's or user's, less the archived ones.
    async fn repositories(&self, owner: &str) -> Result<Vec<String>>;

    async fn repository(&self, repo: &str) -> Result<Repository>;

    /// Open issues and pull requests. There may be others among them, so check the label again.
    async fn labelled(&self, repo: &str, label: &str) -> Result<Vec<Item>>;

    /// The same in any repository, for those that may be assigned to the login.
    async fn assigned(&self, login: &str, label: &str) -> Result<Vec<Item>>;

    async fn item(&self, at: &Spot) -> Result<Item>;

    /// The id of the event in which the label was last added, and who added it.
    async fn labeller(&self, at: &Spot, label: &str) -> Result<Option<(u64, User)>>;

    async fn can_write(&self, repo: &str, user: &User) -> Result<bool>;

    /// Makes the label to add if the repository lacks it, and leaves all others alone.
    async fn relabel(&self, at: &Spot, add: Option<&Label>, remove: &[&str]) -> Result<()>;

    /// With a pull request's reviews and their remarks on lines, oldest first.
    async fn comments(&self, at: &Spot) -> Result<Vec<Comment>>;

    /// Returns its id. With a `thread`, it goes there if the forge can do that.
    async fn comment(&self, at: &Spot, thread: Option<&str>, text: &str) -> Result<u64>;

    async fn edit_comment(&self, at: &Spot, id: u64, text: &str) -> Result<()>;

    async fn open_issue(&self, repo: &str, title: &str, body: &str) -> Result<Item>;

    async fn pull(&self, at: &Spot) -> Result<Pull>;

    /// Open or not, from this branch of the repository itself.
    async fn pulls_from(&self, repo: &str, branch: &str) -> Result<Vec<Pull>>;

    async fn open_pull(&self, repo: &str, new: &NewPull<'_>) -> Result<Pull>;

    async fn set_body(&self, at: &Spot, body: &str) -> Result<()>;

    async fn set_draft(&self, pull: &Pull, is_draft: bool) -> Result<()>;

    async fn assign(&self, at: &Spot, user: &User) -> Result<()>;

    async fn request_review(&self, at: &Spot, user: &User) -> Result<()>;

    /// What CI says of a commit, less what it skipped. `at` is its pull request, if it has one.
    async fn checks(&self, at: &Spot, commit: &str) -> Result<Vec<Check>>;

    /// The name of each job that failed on the commit, and the end of its log.
    async fn failed_logs(&self, at: &Spot, commit: &str) -> Result<Vec<(String, String)>>;
}

pub(crate) fn connect(config: &ForgeConfig, client: &Client, store: &Store) -> Box<dyn Forge> {
    let api = Api::new(config, client, store);
    match config.product {
        Product::GitHub => Box::new(github::GitHub(api)),
        Product::GitLab => Box::new(gitlab::GitLab(api)),
        Product::Gitea => Box::new(gitea::Gitea(github::GitHub(api))),
    }
}

#[derive(Debug)]
pub(crate) enum ForgeError {
    /// It may work later. A write may have taken effect.
    Later {
        why: String,
        wait: Option<Duration>,
    },
    Refused {
        status: u16,
        why: String,
    },
}

impl ForgeError {
    pub fn is(&self, statuses: &[u16]) -> bool {
        matches!(self, Self::Refused { status, .. } if statuses.contains(status))
    }
}

impl fmt::Display for ForgeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Later { why, .. } | Self::Refused { why, .. }) = self;
        f.write_str(why)
    }
}

/// `None` if the forge refused with one of these statuses.
pub(crate) fn unless<T>(statuses: &[u16], result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is(statuses) => Ok(None),
        result => result.map(Some),
    }
}

/// Where an issue or a pull request is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spot {
    pub repo: String,
    pub is_pull: bool,
    pub number: u64,
}

impl Spot {
    pub(crate) fn issue(repo: &str, number: u64) -> Self {
        Self { repo: repo.into(), is_pull: false, number }
    }
}

/// `owner/repo#7` for an issue, and `owner/repo!8` for a pull request.
impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.repo, if self.is_pull { '!' } else { '#' }, self.number)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct User {
    pub login: String,
    pub(crate) id: u64,
    pub(crate) is_bot: bool,
}

impl User {
    pub(crate) fn is(&self, login: &str) -> bool {
        self.login.eq_ignore_ascii_case(login)
    }
}

pub(crate) struct Repository {
    pub path: String,
    pub default_branch: String,
    pub clone_url: String,
    /// GitHub does not say.
    pub is_empty: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub at: Spot,
    pub title: String,
    pub body: String,
    pub url: String,
    pub author: User,
    pub labels: Vec<String>,
    pub assignees: Vec<User>,
    pub is_open: bool,
}

impl Item {
    pub fn has_label(&self, name: &str) -> bool {
        self.label(name).is_some()
    }

    /// As the item spells it.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().map(String::as_str).find(|label| same_label(label, name))
    }

    pub fn is_assigned_to(&self, login: &str) -> bool {
        self.assignees.iter().any(|user| user.is(login))
    }
}

pub(crate) fn same_label(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub name: String,
    /// Six hex digits.
    pub colour: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) struct Pull {
    pub item: Item,
    pub branch: String,
    pub base: String,
    pub head: String,
    pub source: Source,
    pub is_draft: bool,
    /// GitHub's id for it in GraphQL.
    pub node: String,
}

/// Where a pull request's branch is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Here,
    Fork(String),
    /// A fork that is gone, or that maintainers may not push to.
    OutOfReach,
}

pub(crate) struct NewPull<'a> {
    pub title: &'a str,
    pub body: &'a str,
    pub branch: &'a str,
    pub base: &'a str,
    pub is_draft: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Comment {
    pub id: u64,
    /// Unique on the forge. Reviews and comments are numbered apart.
    pub key: String,
    pub author: User,
    pub text: String,
    pub created_at: String,
    /// The file and line that it is about, and the code there.
    pub about: Option<String>,
    pub thread: Option<String>,
    /// It only says why the pull request is approved.
    pub is_approval: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub name: String,
    pub state: CheckState,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CheckState {
    Passed,
    Failed,
    Running,
    Cancelled,
    /// It waits for a person to approve or start it.
    Held,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// For one part of a path, or one value in a query.
fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

fn oldest_first(mut comments: Vec<Comment>) -> Vec<Comment> {
    comments.sort_by_cached_key(|comment| comment.created_at.parse::<jiff::Timestamp>().ok());
    comments
}

/// The title without any of the marks that make it a draft.
fn without_marks<'a>(title: &'a str, marks: &[&str]) -> &'a str {
    let cut = |mark: &&str| title.split_at_checked(mark.len()).filter(|(start, _)| start.eq_ignore_ascii_case(mark));
    marks.iter().find_map(cut).map_or(title, |(_, rest)| without_marks(rest.trim_start(), marks))
}
