//! All that a platform has to provide: its protocol and its limits. Text is Markdown in both directions.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use banto_core::{Finding, Lang};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::inbox::Inbox;

#[async_trait]
pub(crate) trait Platform: Send + Sync {
    fn limits(&self) -> Limits;

    /// How much of [`Limits::message`] a text takes, once it is in the platform's markup.
    fn length(&self, text: &str) -> usize;

    /// The messages that a text links to.
    fn links(&self, text: &str) -> Vec<(Address, String)>;

    fn answer_at(&self, message: &Message) -> Address {
        message.address.clone()
    }

    /// Feeds the inbox, and reconnects, until the inbox closes. An error says why trying again is of no use.
    async fn listen(self: Arc<Self>, inbox: &Arc<Inbox>) -> Result<(), String>;

    /// Routes on the daemon's server, which must check their callers themselves.
    fn webhooks(self: Arc<Self>, _inbox: Arc<Inbox>) -> axum::Router {
        axum::Router::new()
    }

    /// Returns the new message's id.
    async fn post(&self, to: &Address, message: &Outgoing<'_>) -> Result<String, Fault>;

    async fn edit(&self, at: &Address, id: &str, message: &Outgoing<'_>) -> Result<(), Fault>;

    /// Asked before a draft is edited, where all channels share a limit that the answers need too.
    fn has_edit_to_spare(&self) -> bool {
        true
    }

    async fn delete(&self, at: &Address, id: &str) -> Result<(), Fault>;

    /// Returns the new message's id, if the platform tells it.
    async fn upload(&self, to: &Address, key: &str, name: &str, bytes: &[u8]) -> Result<Option<String>, Fault>;

    async fn download(&self, attachment: &Attachment) -> Result<Vec<u8>, Fault>;

    async fn react(&self, at: &Address, id: &str, mark: Mark, is_on: bool) -> Result<(), Fault>;

    async fn show_typing(&self, _at: &Address) {}

    async fn message(&self, at: &Address, id: &str) -> Result<Message, Fault>;

    /// The latest `limit` messages from after the Unix millisecond `since`, oldest first.
    async fn history(&self, at: &Address, since: i64, limit: usize) -> Result<Vec<Message>, Fault>;

    async fn channel(&self, id: &str) -> Result<Channel, Fault>;

    /// Those of the server that `near` is in. From a DM, those of every server.
    async fn channels(&self, near: &Address) -> Result<Vec<Channel>, Fault>;

    /// For a platform whose messages name their authors only by id.
    async fn name_of(&self, author: &Author) -> String {
        author.name.clone()
    }

    /// Where there may be messages from after `since`, going by the platform and by the places and people that banto knows.
    async fn places_to_check(&self, since: i64, followed: Vec<Address>, people: &[&str])
    -> Result<Vec<Address>, Fault>;

    async fn check(&self, lang: Lang, admits_strangers: bool) -> Vec<Finding>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The platform's name in prose.
    pub title: &'static str,
    pub message: usize,
    pub file_bytes: usize,
    /// The least time between two edits of a draft.
    pub edit_gap: Duration,
    /// For this long, the platform drops a second post with the same key.
    pub drops_repeats_for: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Address {
    pub channel: String,
    /// On a platform where a thread is not a channel of its own.
    pub thread: Option<String>,
}

impl Address {
    pub fn channel(id: impl Into<String>) -> Self {
        Self { channel: id.into(), thread: None }
    }

    pub fn parse(text: &str) -> Self {
        match text.split_once(':') {
            Some((channel, thread)) => Self { channel: channel.into(), thread: Some(thread.into()) },
            None => Self::channel(text),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.channel)?;
        self.thread.iter().try_for_each(|thread| write!(f, ":{thread}"))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Message {
    pub id: String,
    pub address: Address,
    /// Unix milliseconds, by the platform's clock.
    pub sent_at: i64,
    pub author: Author,
    /// Without its mentions of the bot.
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// The message that it replies to or forwards.
    pub quoted: Option<Box<Message>>,
    pub is_forward: bool,
    pub is_direct: bool,
    pub is_in_thread: bool,
    #[serde(skip)]
    pub has_thread: bool,
    /// The mention was typed, and is not merely part of a reply.
    #[serde(skip)]
    pub mentions_me: bool,
    #[serde(skip)]
    pub replies_to_me: bool,
    /// [`Outgoing::key`], on a platform that keeps it.
    #[serde(skip)]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Author {
    pub id: String,
    pub name: String,
    pub is_bot: bool,
    pub is_me: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub name: String,
    pub url: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Channel {
    pub id: String,
    pub name: String,
    pub topic: String,
    /// The person who answers for the topic.
    pub topic_by: String,
    /// The server or workspace, if all who can read the channel belong to it.
    pub group: Option<String>,
    /// Everyone in the group can read it.
    pub is_open: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Outgoing<'a> {
    /// The same for each attempt at one message, and for no other.
    pub key: &'a str,
    pub text: &'a str,
    pub reply_to: Option<&'a str>,
    /// The one person to notify. Nothing in the text notifies anyone.
    pub ping: Option<&'a str>,
    pub buttons: Vec<Button>,
}

#[derive(Clone, Debug)]
pub(crate) struct Button {
    /// Comes back when it is pressed.
    pub id: String,
    pub label: String,
    pub is_negative: bool,
}

/// A status reaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mark {
    Queued,
    Thinking,
    Searching,
    Reading,
    Posting,
    Scheduling,
    Working,
    Waiting,
    Done,
    Stopped,
    Failed,
}

impl Mark {
    /// The character, and its usual short name.
    pub fn emoji(self) -> (&'static str, &'static str) {
        match self {
            Self::Queued => ("👀", "eyes"),
            Self::Thinking => ("💭", "thought_balloon"),
            Self::Searching => ("🔍", "mag"),
            Self::Reading => ("📖", "book"),
            Self::Posting => ("📣", "mega"),
            Self::Scheduling => ("⏰", "alarm_clock"),
            Self::Working => ("🔧", "wrench"),
            Self::Waiting => ("⏳", "hourglass_flowing_sand"),
            Self::Done => ("✅", "white_check_mark"),
            Self::Stopped => ("🛑", "octagonal_sign"),
            Self::Failed => ("❌", "x"),
        }
    }
}
