//! Slack's JSON.

use banto_core::json::{items, text};
use serde_json::{Value, json};

use super::markup;
use crate::platform::{Address, Attachment, Author, Button, Channel, Message, Outgoing};

/// Begins the id of a message's first block, which Slack keeps, and which holds the message's key.
const KEY_PREFIX: &str = "banto:";

pub(super) struct Me {
    user: String,
    bot: String,
    team: String,
}

impl Me {
    pub fn read(auth: &Value) -> Self {
        Self {
            user: text(&auth["user_id"]).into(),
            bot: text(&auth["bot_id"]).into(),
            team: text(&auth["team_id"]).into(),
        }
    }
}

/// `None` for an edit, a deletion or Slack's own news, none of which is a new turn.
pub(super) fn message(json: &Value, channel: &str, me: &Me) -> Option<Message> {
    if !matches!(text(&json["subtype"]), "" | "file_share" | "thread_broadcast" | "me_message" | "bot_message") {
        return None;
    }
    let (id, raw) = (json["ts"].as_str()?, text(&json["text"]));
    let thread = json["thread_ts"].as_str().filter(|root| *root != id);
    let (words, mentions_me) = markup::to_plain(raw, &me.user);
    let author = Author {
        id: json["user"].as_str().unwrap_or(text(&json["bot_id"])).into(),
        name: text(&json["bot_profile"]["name"]).into(),
        is_bot: json["bot_id"].is_string() || json["user"] == "USLACKBOT",
        is_me: json["user"] == me.user || json["bot_id"] == me.bot,
    };
    let file = |file: &Value| Attachment {
        name: text(&file["name"]).into(),
        url: file["url_private_download"].as_str().unwrap_or(text(&file["url_private"])).into(),
        bytes: file["size"].as_u64().unwrap_or_default(),
    };
    let forwarded = items(&json["attachments"]).iter().find(|each| each["is_share"] == true).map(|shared| Message {
        id: text(&shared["ts"]).into(),
        author: Author {
            id: text(&shared["author_id"]).into(),
            name: text(&shared["author_name"]).into(),
            ..Author::default()
        },
        text: markup::to_plain(text(&shared["text"]), "").0,
        attachments: items(&shared["files"]).iter().map(file).collect(),
        ..Message::default()
    });
    Some(Message {
        id: id.into(),
        address: Address { channel: channel.into(), thread: thread.map(String::from) },
        sent_at: (id.parse::<f64>().ok()? * 1000.0) as i64,
        text: if author.is_me { words } else { as_command(words) },
        author,
        attachments: items(&json["files"]).iter().map(file).collect(),
        is_forward: forwarded.is_some(),
        quoted: forwarded.map(Box::new),
        is_direct: is_direct(channel),
        is_in_thread: thread.is_some(),
        has_thread: thread.is_none() && json["reply_count"].as_u64().is_some_and(|count| count > 0),
        mentions_me,
        replies_to_me: thread.is_some() && json["parent_user_id"] == me.user,
        key: text(&json["blocks"][0]["block_id"]).strip_prefix(KEY_PREFIX).map(String::from),
    })
}

/// Slash commands do not work in threads, so these words do.
fn as_command(text: String) -> String {
    let is_command = ["new", "clear", "stop", "delete"].iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_command { format!("/{text}") } else { text }
}

pub(super) fn is_direct(channel: &str) -> bool {
    channel.starts_with('D')
}

pub(super) fn channel(json: &Value, me: &Me) -> Channel {
    let [id, name, topic_by] = [&json["id"], &json["name"], &json["topic"]["creator"]].map(|each| text(each).into());
    // A shared channel has people from another workspace in it.
    let group = Some(me.team.clone()).filter(|_| json["is_shared"] != true && json["is_ext_shared"] != true);
    let is_open = json["is_private"] == false && json["is_mpim"] != true;
    Channel { id, name, group, is_open, topic: markup::to_plain(text(&json["topic"]["value"]), "").0, topic_by }
}

/// `verbatim` and `parse` keep Slack from making a mention of a bare `@channel`.
pub(super) fn body(message: &Outgoing<'_>) -> Value {
    let text = marked_up(message);
    let section = json!({
        "type": "section", "block_id": format!("{KEY_PREFIX}{}", message.key), "expand": true,
        "text": {"type": "mrkdwn", "text": text, "verbatim": true},
    });
    let button = |button: &Button| {
        let plain =
            json!({"type": "button", "action_id": button.id, "text": {"type": "plain_text", "text": button.label}});
        if button.is_negative { merged(plain, json!({"style": "danger"})) } else { plain }
    };
    let actions = json!({"type": "actions", "elements": Value::from_iter(message.buttons.iter().map(button))});
    let blocks = [section].into_iter().chain((!message.buttons.is_empty()).then_some(actions));
    json!({"text": text, "blocks": Value::from_iter(blocks), "parse": "none"})
}

/// The empty list takes away the blocks of a message that is edited.
pub(super) fn plain_body(message: &Outgoing<'_>) -> Value {
    json!({"text": marked_up(message), "blocks": [], "parse": "none"})
}

fn marked_up(message: &Outgoing<'_>) -> String {
    message.ping.map(|person| format!("<@{person}>\n")).unwrap_or_default() + &markup::from_markdown(message.text)
}

pub(super) fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

pub(super) fn timestamp(millisecond: i64) -> String {
    format!("{}.{:06}", millisecond / 1000, millisecond % 1000 * 1000)
}

/// Such as `https://team.slack.com/archives/CHANNEL/p1700000000123456`.
pub(super) fn links(text: &str) -> Vec<(Address, String)> {
    let read = |tail: &str| {
        let (channel, rest) = tail.split_once("/p")?;
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        let (seconds, fraction) = digits.split_at_checked(digits.len().checked_sub(6)?)?;
        super::is_id(channel).then(|| (Address::channel(channel), format!("{seconds}.{fraction}")))
    };
    text.split("slack.com/archives/").skip(1).filter_map(read).collect()
}
