//! Chat platforms as surfaces. What banto does there is written once; `discord` and `slack` hold only a protocol and
//! its limits, behind [`platform::Platform`].

mod brief;
mod catch_up;
mod config;
mod controls;
mod delete;
mod desk;
mod discord;
mod draft;
mod fault;
mod inbox;
mod pace;
mod platform;
mod reactions;
mod service;
mod shorthand;
mod slack;
mod split;
mod surface;
mod tools;

use std::sync::Arc;

use banto_core::{Engine, Finding, Lang, PersonId, Place, Redactor, Run, RunKind, Tool, notice};
use banto_net::Client;
use banto_runtime::Controls;
use banto_store::Store;
use banto_tools::{Attachments, Workspace};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use config::{ChatConfig, ChatId};
pub use service::Service;
pub use slack::manifest as slack_manifest;

use crate::config::Rules;
use crate::platform::{Address, Message, Platform};

/// What the tools, the engines' briefings and the daemon's connections share.
pub struct Chat {
    config: ChatConfig,
    stations: Vec<Arc<Station>>,
    store: Store,
    controls: Arc<Controls>,
    attachments: Attachments,
    redactor: Redactor,
    lang: Lang,
    zone: TimeZone,
    /// A tool has put something in the outbox.
    posted: Notify,
}

pub struct Parts {
    pub client: Client,
    pub store: Store,
    pub controls: Arc<Controls>,
    pub workspace: Workspace,
    pub lang: Lang,
    pub zone: TimeZone,
}

/// One configured platform.
struct Station {
    name: &'static str,
    platform: Arc<dyn Platform>,
    rules: Rules,
}

/// The message that a run came from. Its text is the run's own.
#[derive(Debug, Serialize, Deserialize)]
struct Origin {
    message: Message,
    /// It was a slash command, so there is no message to react or reply to.
    is_command: bool,
    /// It drew banto into a thread that was already under way.
    joins_thread: bool,
}

impl Chat {
    /// `None` if no platform is configured. Nothing connects until [`Service::start`].
    pub fn new(config: &ChatConfig, parts: Parts) -> Option<Arc<Self>> {
        let Parts { client, store, controls, workspace, lang, zone } = parts;
        let stations: Vec<_> = config.stations(&client).into_iter().map(Arc::new).collect();
        let redactor = workspace.redactor.clone();
        let attachments = Attachments { workspace, store: store.clone(), also_from: config.attachment_folders.clone() };
        let (config, posted) = (config.clone(), Notify::new());
        (!stations.is_empty())
            .then(|| Arc::new(Self { config, stations, store, controls, attachments, redactor, lang, zone, posted }))
    }

    pub fn tools(self: &Arc<Self>) -> Vec<Arc<dyn Tool>> {
        tools::all(self)
    }

    pub fn engine(self: &Arc<Self>) -> (RunKind, Arc<dyn Engine>) {
        (delete::kind(), Arc::new(delete::Delete(self.clone())))
    }

    /// `None` if the place is not on a configured platform.
    fn locate(&self, place: &Place) -> Option<(&Arc<Station>, Address)> {
        let (name, address) = place.split();
        Some((self.stations.iter().find(|station| station.name == name)?, Address::parse(address)))
    }
}

/// Tries each platform's tokens, rights and listed channels, without connecting or posting.
pub async fn check(
    config: &ChatConfig,
    client: &Client,
    lang: Lang,
    only: Option<&str>,
) -> Vec<(&'static str, Finding)> {
    let mut findings = Vec::new();
    for station in config.stations(client).into_iter().filter(|station| only.is_none_or(|name| name == station.name)) {
        let mut own = station.platform.check(lang, station.rules.allowed.is_empty()).await;
        if !own.iter().any(|finding| matches!(finding, Finding::Bad(_))) {
            for channel in config.channels_on(&station) {
                let Err(fault) = station.platform.channel(channel).await else { continue };
                let unseen = notice!(
                    "channel {channel} cannot be seen: {fault} Check the id, and add the bot to that channel.",
                    "チャンネル {channel} を参照できません: {fault} ID を確認し、ボットをそのチャンネルに追加してください。",
                );
                own.push(Finding::Bad(unseen.text(lang).into()));
            }
        }
        if config.admins_on(&station).is_empty() {
            let nobody = notice!(
                "nobody is an admin here, so nobody can use files or commands. Put your user id in ADMIN_USER_IDS.",
                "管理者がいないため、ファイルやコマンドを誰も使えません。ADMIN_USER_IDS に自分のユーザー ID を設定してください。",
            );
            own.push(Finding::Doubt(nobody.text(lang).into()));
        }
        findings.extend(own.into_iter().map(|finding| (station.name, finding)));
    }
    findings
}

impl Station {
    fn place(&self, address: &Address) -> Place {
        Place::new(format!("{}:{address}", self.name))
    }

    /// The platform's own id for a person, if they are on it.
    fn account<'a>(&self, person: &'a PersonId) -> Option<&'a str> {
        person.as_str().strip_prefix(self.name)?.strip_prefix(':')
    }

    /// Messages that each leave `spare` of the limit unused.
    fn split(&self, text: &str, spare: usize) -> Vec<String> {
        split::split(text, self.platform.limits().message - spare, &|text| self.platform.length(text))
    }
}

impl Origin {
    fn of(run: &Run) -> Option<Self> {
        Self::deserialize(run.input.origin.as_deref()?).ok()
    }

    /// Without the message's text, which the run has.
    fn stored(mut self) -> Option<Box<serde_json::Value>> {
        self.message.text.clear();
        serde_json::to_value(&self).ok().map(Box::new)
    }

    fn message_id(&self) -> Option<&str> {
        (!self.is_command).then_some(&self.message.id)
    }
}
