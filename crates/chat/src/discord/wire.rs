//! Discord's JSON. It is read field by field, so that a change in a part that banto does not use loses no message.

use std::fmt;

use banto_core::json::{items, text};
use banto_core::lock;
use banto_core::settings::Value as Setting;
use serde::Deserialize;
use serde_json::{Value, json};
use twilight_model::channel::ChannelType;
use twilight_model::channel::message::component::{ButtonStyle, ComponentType};
use twilight_model::channel::message::{MessageFlags, MessageType};
use twilight_model::guild::Permissions;

use super::{Discord, is_id};
use crate::platform::{Address, Attachment, Author, Button, Message, Outgoing};

/// The Unix millisecond from which ids count.
const EPOCH_MS: i64 = 1_420_070_400_000;

impl Discord {
    /// `None` for what Discord writes itself, such as the news of a pin.
    pub(super) fn read_message(&self, json: &Value, me: &str) -> Option<Message> {
        let kind = MessageType::deserialize(&json["type"]).unwrap_or(MessageType::Regular);
        if kind == MessageType::ThreadStarterMessage {
            return Some(&json["referenced_message"])
                .filter(|root| root.is_object())
                .and_then(|root| self.read_message(root, me));
        } else if !matches!(kind, MessageType::Regular | MessageType::Reply | MessageType::ChatInputCommand) {
            return None;
        }
        let forwarded = items(&json["message_snapshots"]).first().map(|snapshot| &snapshot["message"]);
        let quoted = Some(&json["referenced_message"]).filter(|quoted| quoted.is_object()).or(forwarded);
        let quoted = quoted.and_then(|quoted| self.read_message(quoted, me));

        let (channel, known) = (text(&json["channel_id"]), lock(&self.known));
        let roles = self.config.mention_roles.iter().map(|role| &role.0).chain(&known.own_roles);
        let roles = roles.filter(|role| items(&json["mention_roles"]).contains(&json!(role)));
        let mentions =
            [format!("<@{me}>"), format!("<@!{me}>")].into_iter().chain(roles.map(|role| format!("<@&{role}>")));
        let content = text(&json["content"]);
        let words = mentions.fold(content.to_owned(), |words, mention| words.replace(&mention, ""));
        // Other bots often say everything in embeds. In a person's message they are previews, which someone else wrote.
        let embeds =
            items(&json["embeds"]).iter().filter(|embed| embed["type"] == "rich" && json["author"]["bot"] == true);
        let embedded = embeds.flat_map(|embed| [&embed["title"], &embed["description"]]).filter_map(Value::as_str);
        Some(Message {
            id: text(&json["id"]).into(),
            address: Address::channel(channel),
            sent_at: time_of(&json["id"]),
            author: author(&json["author"], &json["member"], me),
            mentions_me: words != content,
            text: embedded.fold(words, |all, more| all + "\n" + more).trim().into(),
            attachments: items(&json["attachments"]).iter().map(attachment).collect(),
            replies_to_me: quoted.as_ref().is_some_and(|quoted| quoted.author.is_me),
            quoted: quoted.map(Box::new),
            is_forward: forwarded.is_some(),
            is_direct: json["guild_id"].is_null(),
            is_in_thread: is_thread(&json["channel_type"]) || known.threads.contains(channel),
            ..Message::default()
        })
    }
}

pub(super) fn author(user: &Value, member: &Value, me: &str) -> Author {
    let name = [&member["nick"], &user["global_name"], &user["username"]].into_iter().find_map(Value::as_str);
    Author {
        id: text(&user["id"]).into(),
        name: name.unwrap_or("someone").into(),
        is_bot: user["bot"] == true,
        is_me: user["id"] == me,
    }
}

fn attachment(json: &Value) -> Attachment {
    let bytes = json["size"].as_u64().unwrap_or_default();
    Attachment { name: text(&json["filename"]).into(), url: text(&json["url"]).into(), bytes }
}

/// Previews are off because Discord fetches each link for one, which would carry out whatever was put in the address.
pub(super) fn body(message: &Outgoing<'_>) -> Value {
    let button = |button: &Button| {
        let style = if button.is_negative { ButtonStyle::Danger } else { ButtonStyle::Secondary };
        json!({"type": ComponentType::Button, "style": style, "label": button.label, "custom_id": button.id})
    };
    let row =
        json!({"type": ComponentType::ActionRow, "components": Vec::from_iter(message.buttons.iter().map(button))});
    json!({
        "content": message.ping.map(|person| format!("<@{person}>\n")).unwrap_or_default() + message.text,
        "allowed_mentions": {"parse": [], "users": message.ping.as_slice(), "replied_user": false},
        "components": Vec::from_iter((!message.buttons.is_empty()).then_some(row)),
        "flags": MessageFlags::SUPPRESS_EMBEDS,
    })
}

/// Within Discord's 25 characters.
pub(super) fn nonce(key: &str) -> String {
    banto_core::crypto::short_sha256(key, 12)
}

/// The Unix millisecond in an id, or zero if it is none.
pub(super) fn time_of(id: &Value) -> i64 {
    text(id).parse::<u64>().map_or(0, |id| (id >> 22) as i64 + EPOCH_MS)
}

pub(super) fn is_thread(kind: &Value) -> bool {
    ChannelType::deserialize(kind).is_ok_and(ChannelType::is_thread)
}

pub(super) fn is_private_thread(kind: &Value) -> bool {
    matches!(ChannelType::deserialize(kind), Ok(ChannelType::PrivateThread))
}

/// Whether everyone may view a channel, and no role or person is kept out.
pub(super) fn is_open(channel: &Value, everyone: &Value) -> bool {
    let views =
        |bits: &Value| Permissions::deserialize(bits).is_ok_and(|bits| bits.contains(Permissions::VIEW_CHANNEL));
    let overwrites = items(&channel["permission_overwrites"]);
    let is_let_in = views(&everyone["permissions"])
        || overwrites.iter().any(|each| each["id"] == channel["guild_id"] && views(&each["allow"]));
    is_let_in && !overwrites.iter().any(|each| views(&each["deny"]))
}

pub(super) fn is_text_channel(kind: &Value) -> bool {
    matches!(ChannelType::deserialize(kind), Ok(ChannelType::GuildText | ChannelType::GuildAnnouncement))
}

/// Such as `https://discord.com/channels/SERVER/CHANNEL/MESSAGE`.
pub(super) fn links(text: &str) -> Vec<(Address, String)> {
    let tails =
        ["discord.com/channels/", "discordapp.com/channels/"].into_iter().flat_map(|start| text.split(start).skip(1));
    let read = |tail: &str| {
        let mut parts = tail.splitn(3, '/').skip(1);
        let (channel, message) = (parts.next()?, parts.next()?.split(|c: char| !c.is_ascii_digit()).next()?);
        (is_id(channel) && is_id(message)).then(|| (Address::channel(channel), message.into()))
    };
    tails.filter_map(read).collect()
}

pub(super) fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits: Vec<u32> = text.chars().map(|c| c.to_digit(16)).collect::<Option<_>>()?;
    digits.chunks(2).map(|pair| Some((pair[0] * 16 + pair.get(1)?) as u8)).collect()
}

macro_rules! setting {
    ($name:ident, $is_good:expr, $advice:literal) => {
        #[derive(Clone, Debug)]
        pub(super) struct $name(pub String);

        impl Setting for $name {
            fn parse(text: &str) -> Result<Self, String> {
                let is_good: fn(&str) -> bool = $is_good;
                is_good(text).then(|| Self(text.into())).ok_or_else(|| $advice.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

setting!(Snowflake, is_id, "it is not an id; Discord's are numbers");
setting!(
    PublicKey,
    |text| from_hex(text).is_some_and(|bytes| bytes.len() == 32),
    "it is not 64 hexadecimal digits; copy the Public Key from the application's General Information"
);
setting!(
    GatewayUrl,
    |text| url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "ws" | "wss" | "http" | "https")),
    "it is not an address; write it like wss://gateway.discord.gg"
);
