//! What every social network has in common, and how each says what it can do.

use std::time::Duration;

use async_trait::async_trait;
use banto_core::Halt;
use banto_store::StoreError;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A new account's first round goes back this far from its latest notification, and not through its whole past.
const FIRST_LOOK: Duration = Duration::from_hours(72);

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// A method that goes with an ability is called only if the provider declares that.
#[async_trait]
pub(crate) trait Provider: Send + Sync {
    fn abilities(&self) -> &'static Abilities;

    /// Tries the credentials. Returns the account's handle, if the API tells it.
    async fn check(&self) -> Result<Option<String>>;

    /// Differs between accounts, so that one's cursor is not used for another. `None` if it has no cursor.
    async fn identity(&self) -> Result<Option<String>>;

    /// By the platform's own rule.
    async fn length(&self, text: &str) -> Length;

    /// `key` is the same each time that one post is sent.
    async fn post(&self, draft: &Draft, key: &str) -> Result<Posted>;

    /// The latest.
    async fn own_posts(&self) -> Result<Vec<Post>>;

    async fn get(&self, id: &str) -> Result<Post>;

    async fn thread(&self, id: &str) -> Result<Thread>;

    /// Doing it twice does no harm, and the same goes for a repost.
    async fn like(&self, id: &str) -> Result<()>;

    async fn repost(&self, _id: &str) -> Result<()> {
        Err(Fault::refused("It has no reposts."))
    }

    /// Returns the id once the file is ready to be posted.
    async fn upload(&self, _media: &Media) -> Result<String> {
        Err(Fault::refused("It takes no media."))
    }

    async fn notifications(&self, after: Cursor<'_>) -> Result<Batch>;

    /// For a provider that has no cursor, and keeps track itself.
    async fn mark_read(&self, _ids: &[&str]) -> Result<()> {
        Ok(())
    }

    async fn trends(&self) -> Result<Vec<Post>> {
        Ok(Vec::new())
    }
}

pub(crate) struct Abilities {
    pub title: &'static str,
    /// Otherwise every post is public.
    pub has_visibility: bool,
    pub has_quotes: bool,
    pub has_reposts: bool,
    pub has_media: bool,
    pub repeats: Repeats,
    /// For the model.
    pub length_rule: &'static str,
}

/// What the server does with a post that is sent twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeats {
    /// It knows it by its key, for a while.
    Keyed,
    Refused,
    Unnoticed,
}

pub(crate) struct Length {
    pub used: usize,
    pub most: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cursor<'a> {
    /// None has been handled yet. Going back until [`is_far_enough`] is enough.
    Unset,
    Start,
    After(&'a str),
}

/// From the most public to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Visibility {
    #[default]
    Public,
    Unlisted,
    Private,
    Direct,
}

impl Visibility {
    pub fn is_open(self) -> bool {
        self <= Self::Unlisted
    }
}

/// With the names that skills written for Karakuri-Agent expect.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Post {
    pub id: String,
    pub text: String,
    pub author_id: String,
    pub author_name: String,
    pub author_handle: String,
    pub created_at: String,
    pub url: String,
    pub visibility: Visibility,
    pub repost_count: u64,
    pub like_count: u64,
    pub reply_count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_reply_to_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub media_urls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reposted: Option<bool>,
    /// The ids of the accounts that it is addressed to.
    #[serde(skip)]
    pub mentions: Vec<String>,
}

/// Each oldest first.
#[derive(Default, Serialize)]
pub(crate) struct Thread {
    pub ancestors: Vec<Post>,
    pub descendants: Vec<Post>,
}

impl Thread {
    /// Sorts a whole conversation, which is oldest first, around one of its posts.
    pub fn around(id: &str, posts: Vec<Post>) -> Self {
        let (mut thread, mut rest) = (Self::default(), Vec::new());
        let mut parent = posts.iter().find(|post| post.id == id).and_then(|post| post.in_reply_to_id.clone());
        for post in posts {
            let is_below = |parent: &String| parent == id || thread.descendants.iter().any(|other| other.id == *parent);
            if post.in_reply_to_id.as_ref().is_some_and(is_below) { &mut thread.descendants } else { &mut rest }
                .push(post);
        }
        while let Some(index) = rest.iter().position(|post| Some(&post.id) == parent.as_ref()) {
            thread.ancestors.insert(0, rest.remove(index));
            parent.clone_from(&thread.ancestors[0].in_reply_to_id);
        }
        thread
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Draft {
    pub text: String,
    pub reply_to: Option<String>,
    pub quote: Option<String>,
    pub media: Vec<String>,
    pub visibility: Visibility,
}

pub(crate) struct Posted {
    pub id: String,
    pub url: String,
}

pub(crate) struct Media {
    pub bytes: Vec<u8>,
    /// Such as `image/png`.
    pub kind: String,
    pub alt_text: Option<String>,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// Oldest first.
    pub notifications: Vec<Notification>,
    /// Asking again, once these are handled, may give more.
    pub has_more: bool,
    /// Older ones are out of the API's reach.
    pub has_gap: bool,
}

#[derive(Clone)]
pub(crate) struct Notification {
    pub id: String,
    /// `mention`, `reply` or `quote`.
    pub kind: &'static str,
    pub created_at: String,
    /// `None` if there is nothing to answer, as with a new follower.
    pub post: Option<Post>,
    /// Only the start of the post came with it.
    pub is_cut: bool,
}

impl Notification {
    pub fn is_long_before(&self, latest: &Self) -> bool {
        let times = self.created_at.parse::<Timestamp>().ok().zip(latest.created_at.parse::<Timestamp>().ok());
        times.is_some_and(|(own, latest)| latest.as_second() - own.as_second() > FIRST_LOOK.as_secs() as i64)
    }
}

/// For a list that is newest first.
pub(crate) fn is_far_enough(notifications: &[Notification]) -> bool {
    notifications.last().zip(notifications.first()).is_some_and(|(oldest, latest)| oldest.is_long_before(latest))
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub trouble: Trouble,
    /// One or more sentences.
    pub why: String,
}

/// Sorted by what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    /// Nothing was done, and it may work later. A rate limit says when.
    Later(Option<Duration>),
    /// The credentials were not taken. Nothing was done, and it may work once they are renewed.
    SignedOut,
    /// It may have been done.
    Unsure,
    /// With the HTTP status, if a server said so.
    Refused(Option<u16>),
}

impl Fault {
    pub fn refused(why: impl Into<String>) -> Self {
        Self { trouble: Trouble::Refused(None), why: why.into() }
    }

    pub fn later(why: impl Into<String>) -> Self {
        Self { trouble: Trouble::Later(None), why: why.into() }
    }

    pub fn is_final(&self) -> bool {
        matches!(self.trouble, Trouble::Refused(_))
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::later(format!("The database cannot be used: {error}."))
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Failed(banto_core::Notice::plain(fault.why))
    }
}

/// It goes into paths, so it can hold nothing that means something there.
pub(crate) fn is_id(id: &str) -> bool {
    (1..=100).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_has_a_post_s_own_line_and_no_side_branch() {
        let post =
            |(id, parent): (&str, &str)| Post { id: id.into(), in_reply_to_id: Some(parent.into()), ..Post::default() };
        let posts = [("a", "-"), ("b", "a"), ("side", "a"), ("c", "b"), ("d", "c"), ("e", "d"), ("f", "side")];
        let thread = Thread::around("c", posts.map(post).into());
        let ids = |posts: Vec<Post>| Vec::from_iter(posts.into_iter().map(|post| post.id)).concat();
        assert_eq!([ids(thread.ancestors), ids(thread.descendants)], ["ab", "de"]);
    }
}
