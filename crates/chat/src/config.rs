//! The chat settings, and who they admit.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use banto_core::settings::{Key, Limit, Seconds, Settings, Value, key};
use banto_core::{ConversationId, PersonId, Place, Role};
use banto_net::Client;

use crate::platform::{Address, Author};
use crate::{Station, discord, slack};

#[derive(Clone, Debug)]
pub struct ChatConfig {
    discord: Option<(discord::Config, Rules)>,
    slack: Option<(slack::Config, Rules)>,
    admins: Vec<ChatId>,
    members: Vec<ChatId>,
    pub(crate) post_channels: Vec<ChatId>,
    report_channel: Option<ChatId>,
    heartbeat_channel: Option<ChatId>,
    heartbeat_is_for_terminal: bool,
    pub(crate) attachment_folders: Vec<PathBuf>,
    pub(crate) is_quiet: bool,
    pub(crate) inject_topic: bool,
    /// A run that takes longer than this pings its asker when it ends.
    pub(crate) ping_after: Option<Duration>,
    world_bots: Vec<String>,
}

/// The settings that every platform has.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub allowed: Vec<ChatId>,
    auto_reply: Vec<ChatId>,
    pub streams: bool,
    pub shows_thinking: bool,
    pub allows_bots: bool,
}

/// A person or a channel. Its form shows which platform it is on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChatId {
    Any,
    On(&'static str, String),
}

pub(crate) enum Admission {
    As(Role),
    /// A guest in a server, and in a DM once they are paired.
    Stranger,
    No,
}

impl ChatConfig {
    /// The messages of `world_bots` on Discord are notices from karakuri-world.
    pub fn read(settings: &mut Settings, world_bots: Vec<String>) -> Self {
        let allowed: Vec<ChatId> = settings.list(key("chat.allowed_user", &["ALLOWED_USER"]));
        let (discord_rules, slack_rules) = (
            Rules::read(settings, discord::NAME, &["AUTO_REPLY_CHANNELS", "DISCORD_AUTO_REPLY_CHANNELS"]).or(&allowed),
            Rules::read(settings, slack::NAME, &["SLACK_AUTO_REPLY_CHANNELS"]).or(&allowed),
        );
        let report = key("chat.report_channel_id", &["REPORT_CHANNEL_ID"]);
        let heartbeat = key("heartbeat.channel_id", &["HEARTBEAT_CHANNEL_ID"]);
        let outlet = settings.optional(heartbeat.clone());
        let ping_after = Limit(Some(Seconds(Duration::from_secs(60))));
        let config = Self {
            discord: discord::Config::read(settings).map(|config| (config, discord_rules)),
            slack: slack::Config::read(settings).map(|config| (config, slack_rules)),
            admins: named_people(settings, key("chat.admin_user_ids", &["ADMIN_USER_IDS"])),
            members: named_people(settings, key("chat.member_user_ids", &["MEMBER_USER_IDS"])),
            post_channels: settings.list(key("chat.allowed_channel_ids", &["ALLOWED_CHANNEL_IDS"])),
            report_channel: settings.optional(report.clone()),
            heartbeat_is_for_terminal: matches!(outlet, Some(Outlet::Terminal)),
            heartbeat_channel: if let Some(Outlet::Channel(id)) = outlet { Some(id) } else { None },
            attachment_folders: settings.paths(key("chat.attachment_allowed_dirs", &["ATTACHMENT_ALLOWED_DIRS"])),
            is_quiet: settings.get(key("chat.quiet", &["QUIET_MODE"]), false),
            inject_topic: settings.get(key("chat.inject_channel_topic", &["INJECT_CHANNEL_TOPIC"]), true),
            ping_after: settings.get(key("chat.ping_after", &["PING_AFTER"]), ping_after).0.map(|seconds| seconds.0),
            world_bots,
        };
        for (key, channel) in [(report, &config.report_channel), (heartbeat, &config.heartbeat_channel)] {
            match channel {
                Some(ChatId::Any) => settings.reject(&key, "give one channel's id"),
                Some(ChatId::On(name, _)) if !config.has(name) => {
                    settings.warn(&key, &format!("has no effect until {name}'s token is set"));
                }
                _ => {}
            }
        }
        config
    }

    /// Whether the platform with this name is configured.
    pub fn has(&self, name: &str) -> bool {
        (name == discord::NAME && self.discord.is_some()) || (name == slack::NAME && self.slack.is_some())
    }

    pub fn report_place(&self) -> Option<Place> {
        self.report_channel.as_ref().and_then(ChatId::place).filter(|place| self.has(place.split().0))
    }

    pub fn heartbeat_place(&self) -> Option<Place> {
        let terminal = self.heartbeat_is_for_terminal.then(|| Place::terminal(&ConversationId::terminal()));
        terminal.or_else(|| self.heartbeat_channel.as_ref()?.place())
    }

    /// Whether banto may post there unasked, or with no place, anywhere at all.
    pub fn lets_post(&self, place: Option<&Place>) -> bool {
        let channel = place.map(|place| Address::parse(place.split().1).channel);
        self.post_channels.iter().any(|listed| channel.as_ref().is_none_or(|channel| listed.covers(channel)))
    }

    /// `None` unless the account is on a configured platform. Someone who is not answered there counts as a guest.
    pub fn role_of(&self, person: &PersonId) -> Option<Role> {
        let id = ChatId::parse(person.as_str()).ok()?;
        let rules = match id {
            ChatId::On(discord::NAME, _) => &self.discord.as_ref()?.1,
            _ => &self.slack.as_ref()?.1,
        };
        Some(if let Admission::As(role) = self.admit_person(rules, &id) { role } else { Role::Guest })
    }

    pub(crate) fn stations(&self, client: &Client) -> Vec<Station> {
        let discord = self.discord.clone().map(|(config, rules)| Station {
            name: discord::NAME,
            platform: Arc::new(discord::Discord::new(config, client.clone())),
            rules,
        });
        let slack = self.slack.clone().map(|(config, rules)| Station {
            name: slack::NAME,
            platform: Arc::new(slack::Slack::new(config, client.clone())),
            rules,
        });
        discord.into_iter().chain(slack).collect()
    }

    pub(crate) fn admit(&self, station: &Station, author: &Author) -> Admission {
        match self.admit_person(&station.rules, &ChatId::On(station.name, author.id.clone())) {
            Admission::As(_) | Admission::Stranger if author.is_bot => Admission::As(Role::Guest),
            admission => admission,
        }
    }

    fn admit_person(&self, Rules { allowed, .. }: &Rules, id: &ChatId) -> Admission {
        let is_open = allowed.contains(&ChatId::Any);
        if !allowed.is_empty() && !is_open && !allowed.contains(id) {
            Admission::No
        } else if self.admins.contains(id) || allowed.contains(id) {
            Admission::As(Role::Admin)
        } else if self.members.contains(id) {
            Admission::As(Role::Member)
        } else if is_open {
            Admission::As(Role::Guest)
        } else {
            Admission::Stranger
        }
    }

    pub(crate) fn is_world_bot(&self, station: &Station, author: &Author) -> bool {
        station.name == discord::NAME && self.world_bots.contains(&author.id)
    }

    pub(crate) fn is_admin(&self, station: &Station, user: &str) -> bool {
        self.admins_on(station).contains(&user)
    }

    pub(crate) fn admins_on<'a>(&'a self, station: &'a Station) -> Vec<&'a str> {
        ids_on(station, self.admins.iter().chain(&station.rules.allowed))
    }

    /// Everyone whom a setting names.
    pub(crate) fn people_on<'a>(&'a self, station: &'a Station) -> Vec<&'a str> {
        ids_on(station, self.admins.iter().chain(&self.members).chain(&station.rules.allowed))
    }

    /// Every channel that a setting names.
    pub(crate) fn channels_on<'a>(&'a self, station: &'a Station) -> Vec<&'a str> {
        ids_on(
            station,
            self.post_channels
                .iter()
                .chain(&self.report_channel)
                .chain(&self.heartbeat_channel)
                .chain(&station.rules.auto_reply),
        )
    }
}

fn ids_on<'a>(station: &Station, ids: impl Iterator<Item = &'a ChatId>) -> Vec<&'a str> {
    let own = |id: &'a ChatId| match id {
        ChatId::On(name, id) if *name == station.name => Some(id.as_str()),
        _ => None,
    };
    let mut ids: Vec<_> = ids.filter_map(own).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn named_people(settings: &mut Settings, key: Key) -> Vec<ChatId> {
    let people = settings.list(key.clone());
    if people.contains(&ChatId::Any) {
        settings.reject(&key, "`*` cannot be given a role; list each person's id");
    }
    people
}

impl Rules {
    fn read(settings: &mut Settings, platform: &'static str, auto_reply_variables: &[&str]) -> Self {
        let own = |name: &str| key(&format!("{platform}.{name}"), &[&format!("{platform}_{name}").to_uppercase()]);
        let mut ids = |key: Key| {
            let ids: Vec<ChatId> = settings.list(key.clone());
            if let Some(foreign) = ids.iter().find(|id| matches!(id, ChatId::On(name, _) if *name != platform)) {
                settings.reject(&key, &format!("{foreign} is not an id on {platform}"));
            }
            ids
        };
        Self {
            allowed: ids(own("allowed_user")),
            auto_reply: ids(key(&format!("{platform}.auto_reply_channels"), auto_reply_variables)),
            streams: settings.get(own("streaming"), true),
            shows_thinking: settings.get(own("show_thinking"), true),
            allows_bots: settings.get(own("allow_bots"), false),
        }
    }

    /// Another platform's ids stay in the list, so that a platform with none of its own answers nobody.
    fn or(self, allowed: &[ChatId]) -> Self {
        if self.allowed.is_empty() { Self { allowed: allowed.into(), ..self } } else { self }
    }

    pub fn auto_replies_in(&self, channel: &str) -> bool {
        self.auto_reply.iter().any(|listed| listed.covers(channel))
    }
}

impl ChatId {
    pub(crate) fn covers(&self, id: &str) -> bool {
        !matches!(self, Self::On(_, own) if own != id)
    }

    pub fn place(&self) -> Option<Place> {
        (*self != Self::Any).then(|| Place::new(self.to_string()))
    }
}

enum Outlet {
    Terminal,
    Channel(ChatId),
}

impl Value for Outlet {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("terminal") { Ok(Self::Terminal) } else { ChatId::parse(text).map(Self::Channel) }
    }
}

impl fmt::Display for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Terminal => f.write_str("terminal"),
            Self::Channel(id) => id.fmt(f),
        }
    }
}

impl Value for ChatId {
    /// Also takes a mention as it is copied from a message, such as `<#C12|general>`.
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let mention = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')?.split('|').next());
        let bare = mention.map_or(text, |mention| mention.trim_start_matches(['#', '@', '!', '&']));
        let (prefix, id) = bare.split_once(':').map_or((None, bare), |(prefix, id)| (Some(prefix), id));
        let platform = [(discord::NAME, discord::is_id(id)), (slack::NAME, slack::is_id(id))]
            .into_iter()
            .find(|(name, fits)| *fits && prefix.is_none_or(|prefix| prefix.eq_ignore_ascii_case(name)));
        match platform {
            Some((name, _)) => Ok(Self::On(name, id.into())),
            None if text == "*" => Ok(Self::Any),
            None => Err(format!(
                "`{text}` is not an id. Discord's are numbers (turn on Developer Mode, then Copy ID), and Slack's look like U012AB3CD or, for a channel, C012AB3CD; a list has commas between them"
            )),
        }
    }
}

impl fmt::Display for ChatId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::On(platform, id) => write!(f, "{platform}:{id}"),
        }
    }
}
