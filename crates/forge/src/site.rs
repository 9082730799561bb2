//! One configured forge, and what banto does there in the same way on all of them.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use banto_core::{Redactor, lock};
use tokio::sync::OnceCell;

use crate::Parts;
use crate::config::ForgeConfig;
use crate::forges::{self, Comment, Forge, Label, Result, Spot, User, unless};
use crate::markup::{MARK, mark};

/// For how long someone's comments are passed over without asking about them again.
const OUTSIDER_KEPT: Duration = Duration::from_secs(300);

pub(crate) struct Site {
    pub config: ForgeConfig,
    pub forge: Box<dyn Forge>,
    redactor: Redactor,
    me: OnceCell<User>,
    /// By repository and login.
    outsiders: Mutex<HashMap<(String, String), Instant>>,
}

impl Site {
    pub fn new(config: &ForgeConfig, parts: &Parts) -> Self {
        let (forge, redactor) = (forges::connect(config, &parts.client, &parts.store), parts.redactor.clone());
        Self { config: config.clone(), forge, redactor, me: OnceCell::new(), outsiders: Mutex::default() }
    }

    pub async fn me(&self) -> Result<&User> {
        let ask = async || match (self.forge.me().await, &self.config.bot_name) {
            // An app's token belongs to no user.
            (Err(error), Some(login)) if error.is(&[403, 404]) => Ok(User { login: login.clone(), ..User::default() }),
            (result, _) => result,
        };
        self.me.get_or_try_init(ask).await
    }

    /// The login that people assign and mention.
    pub async fn bot_name(&self) -> Result<&str> {
        match &self.config.bot_name {
            Some(name) => Ok(name),
            None => Ok(&self.me().await?.login),
        }
    }

    pub async fn is_me(&self, user: &User) -> Result<bool> {
        Ok(user.is(&self.me().await?.login) || user.is(self.bot_name().await?))
    }

    /// Whether the comment's author may give orders. The bot's account counts only if a person is using it too, as its `starter`.
    pub async fn steers(&self, repo: &str, comment: &Comment, starter: &User) -> Result<bool> {
        let (author, key) = (&comment.author, (repo.to_owned(), comment.author.login.clone()));
        let is_own = self.is_me(author).await? && (comment.text.contains(MARK) || !starter.is(&author.login));
        if is_own || author.is_bot || comment.is_approval {
            return Ok(false);
        }
        lock(&self.outsiders).retain(|_, since| since.elapsed() < OUTSIDER_KEPT);
        if lock(&self.outsiders).contains_key(&key) {
            return Ok(false);
        }
        let can_write = self.forge.can_write(repo, author).await?;
        lock(&self.outsiders).extend((!can_write).then(|| (key, Instant::now())));
        Ok(can_write)
    }

    /// Posts a comment, unless banto's with this key is there already.
    pub async fn post_once(&self, at: &Spot, thread: Option<&str>, key: &str, text: &str) -> Result<()> {
        if self.find(at, key).await?.is_some() {
            return Ok(());
        }
        let text = self.signed(key, text);
        match self.forge.comment(at, thread, &text).await {
            Err(error) if thread.is_some() && error.is(&[404, 422]) => {
                self.forge.comment(at, None, &text).await.map(drop)
            }
            result => result.map(drop),
        }
    }

    /// Leaves one comment with this key and text, and returns its id.
    pub async fn put(&self, at: &Spot, key: &str, text: &str) -> Result<u64> {
        match self.find(at, key).await? {
            Some(comment) if comment.text == self.signed(key, text) => Ok(comment.id),
            Some(comment) => self.edit(at, comment.id, key, text).await.map(|_| comment.id),
            None => self.forge.comment(at, None, &self.signed(key, text)).await,
        }
    }

    /// False if somebody has deleted it.
    pub async fn edit(&self, at: &Spot, id: u64, key: &str, text: &str) -> Result<bool> {
        Ok(unless(&[404], self.forge.edit_comment(at, id, &self.signed(key, text)).await)?.is_some())
    }

    /// Leaves the item with this status label and no other.
    pub async fn show_status(&self, at: &Spot, status: &Label, takes_start: bool) -> Result<()> {
        let (item, labels) = (self.forge.item(at).await?, &self.config.labels);
        let others = labels.of_status().into_iter().chain(takes_start.then_some(&labels.start));
        let others = Vec::from_iter(others.filter(|label| label.name != status.name));
        let remove = Vec::from_iter(others.iter().filter_map(|label| item.label(&label.name)));
        match Some(status).filter(|status| !item.has_label(&status.name)) {
            None if remove.is_empty() => Ok(()),
            add => self.forge.relabel(at, add, &remove).await,
        }
    }

    /// The listed repositories, and those of the listed organisations.
    pub async fn repositories(&self) -> Result<Vec<String>> {
        let mut all = Vec::from_iter(self.config.repositories.iter().map(|watched| watched.name.clone()));
        for owner in &self.config.organisations {
            all.extend(self.forge.repositories(owner).await?);
        }
        all.sort_by_key(|repo| repo.to_lowercase());
        all.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        Ok(all)
    }

    /// Anyone can write a mark, and quoting a comment copies it.
    async fn find(&self, at: &Spot, key: &str) -> Result<Option<Comment>> {
        for comment in
            self.forge.comments(at).await?.into_iter().filter(|comment| comment.text.trim_end().ends_with(&mark(key)))
        {
            if self.is_me(&comment.author).await? {
                return Ok(Some(comment));
            }
        }
        Ok(None)
    }

    fn signed(&self, key: &str, text: &str) -> String {
        format!("{}\n\n{}", self.redactor.redact(text), mark(key))
    }
}
