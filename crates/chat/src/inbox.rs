//! Decides whether a message is for banto, and stores it. Nothing here waits for the network, so a platform can
//! acknowledge a message as soon as this returns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use banto_core::{
    Answer, Audience, ConversationId, Input, Lane, NewRun, Notice, Person, PersonId, Place, Role, RunKind, lock,
    notice, now_ms,
};
use banto_runtime::{Admitted, Link, Refusal, Runtime, StoreError};
use banto_store::Asked;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::catch_up::Hearing;
use crate::config::Admission;
use crate::platform::{Address, Author, Mark, Message, Outgoing};
use crate::reactions::Reactions;
use crate::{Chat, Origin, Station, delete};

/// How many messages from bots are answered in a row, before a person has to speak.
const MAX_BOT_TURNS: u32 = 5;
const REFUSAL_GAP_MS: i64 = 60_000;
/// Without the characters that are mistaken for each other.
const CODE_ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";

pub(crate) struct Inbox {
    pub(crate) chat: Arc<Chat>,
    pub(crate) station: Arc<Station>,
    pub(crate) runtime: Arc<Runtime>,
    /// Cancelled when the daemon stops, or another takes the connection over.
    pub closed: CancellationToken,
    /// Work that shutdown waits a little for.
    pub tasks: TaskTracker,
    pub(crate) hearing: Mutex<Hearing>,
    reactions: Arc<Reactions>,
    /// By channel, since a bot's every message may open a new thread.
    bot_turns: Mutex<HashMap<String, u32>>,
    refused_at: Mutex<HashMap<String, i64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Live,
    /// It was sent some time ago, and may have been seen before.
    Late,
}

impl Inbox {
    pub fn new(chat: &Arc<Chat>, station: &Arc<Station>, runtime: &Arc<Runtime>, reactions: &Arc<Reactions>) -> Self {
        let (hearing, bot_turns, refused_at) = Default::default();
        Self {
            chat: chat.clone(),
            station: station.clone(),
            runtime: runtime.clone(),
            closed: reactions.closed.child_token(),
            tasks: reactions.tasks.clone(),
            hearing,
            reactions: reactions.clone(),
            bot_turns,
            refused_at,
        }
    }

    pub fn set_link(&self, link: Link) {
        let is_up = link == Link::Up;
        if self.runtime.set_link(self.station.name, link) && is_up {
            tracing::info!("{} is connected", self.station.name);
        }
    }

    /// False if the message could not be taken now, and should come again.
    pub async fn receive(&self, message: Message, arrival: Arrival) -> bool {
        let (store, key) =
            (&self.chat.store, format!("{}:{}/{}", self.station.name, message.address.channel, message.id));
        if message.author.is_me || store.was_judged(&key).await.unwrap_or(false) {
            return true;
        }
        match self.take(&message, arrival).await {
            Ok(()) => {}
            // Messages that were sent at leisure come all at once after downtime.
            Err(Refusal::Throttled) if arrival == Arrival::Late => {
                lock(&self.hearing).note_gap();
                return false;
            }
            Err(Refusal::Storage(error)) => {
                tracing::warn!("a message cannot be stored: {error}");
                let later = notice!(
                    "I cannot store messages right now. I will pick this one up when I can.",
                    "現在メッセージを保存できません。復旧したら処理します。"
                );
                lock(&self.hearing).note_gap();
                self.explain(&message, &later);
                return false;
            }
            Err(refusal) => {
                tracing::warn!(from = message.author.id, "a message was refused: {}", refusal.notice().english);
                let (station, at, id) = (self.station.clone(), message.address.clone(), message.id.clone());
                self.tasks.spawn(async move { station.platform.react(&at, &id, Mark::Failed, true).await });
                self.explain(&message, &refusal.notice());
            }
        }
        // If this is lost, a message that made a run is still known by the run.
        let _ = store.note_judged(&key).await;
        true
    }

    async fn take(&self, message: &Message, arrival: Arrival) -> Result<(), Refusal> {
        let (store, author) = (&self.chat.store, &message.author);
        if self.chat.config.is_world_bot(&self.station, author) {
            return self.take_world_notice(message).await;
        } else if !author.is_bot && arrival == Arrival::Live {
            lock(&self.bot_turns).remove(&message.address.channel);
        }
        let admission = self.chat.config.admit(&self.station, author);
        if matches!(admission, Admission::No) {
            return Ok(());
        }
        let address = self.station.platform.answer_at(message);
        let place = self.station.place(&address);
        let is_thread = message.is_in_thread || address.thread.is_some();
        let is_followed = is_thread && store.followed_at(&place, message.sent_at).await?;
        if !self.is_for_me(message, &place, is_followed, arrival).await? {
            return Ok(());
        }
        let Some(text) = words_of(message) else { return Ok(()) };
        let person = match self.person(author, message.is_direct).await? {
            Some(person) => person,
            None => return Ok(self.offer_pairing(message).await?),
        };
        if store.has_source(&conversation_at(&place), &message.id).await? || !self.bot_may_go_on(message) {
            return Ok(());
        }
        if is_thread || message.is_direct {
            store.follow(&place, message.sent_at).await?;
        }

        let origin =
            Origin { message: message.clone(), is_command: false, joins_thread: message.is_in_thread && !is_followed };
        let mut new = self.new_run(origin, text, person, &place);
        new.input.sent_at = (arrival == Arrival::Late).then_some(message.sent_at);
        if let Admitted::New(run) = self.runtime.admit(new).await? {
            self.reactions.begin(&run, &self.station, message);
        }
        Ok(())
    }

    /// The world has a history of its own, so that nothing which people say in the channel can be passed on there.
    async fn take_world_notice(&self, message: &Message) -> Result<(), Refusal> {
        let Some(text) = words_of(message) else { return Ok(()) };
        let (place, person) =
            (self.station.place(&message.address), Person { id: self.person_id(&message.author), role: Role::System });
        let origin = Origin { message: message.clone(), is_command: false, joins_thread: false };
        let input = Input { origin: origin.stored(), ..Input::text(text) };
        let notice = NewRun {
            kind: RunKind::world(),
            source_id: Some(message.id.clone()),
            audience: Audience::Everyone,
            untrusted: true,
            place: Some(place.clone()),
            ..NewRun::message(ConversationId::new(format!("world:{place}")), person, input)
        };
        if message.is_direct {
            self.chat.store.follow(&place, message.sent_at).await?;
        }
        if let Admitted::New(run) = self.runtime.admit(notice).await? {
            self.reactions.begin(&run, &self.station, message);
        }
        Ok(())
    }

    async fn is_for_me(
        &self,
        message: &Message,
        place: &Place,
        is_followed: bool,
        arrival: Arrival,
    ) -> Result<bool, StoreError> {
        let rules = &self.station.rules;
        // Replies and followed threads would let two bots keep each other going.
        if message.author.is_bot {
            return Ok(rules.allows_bots && message.mentions_me);
        }
        if message.is_direct || message.mentions_me || message.replies_to_me || (is_followed && !is_to_another(message))
        {
            return Ok(true);
        }
        Ok(rules.auto_replies_in(&message.address.channel) || self.answers_question(message, place, arrival).await?)
    }

    /// An admin's bare "yes" or "2" needs no mention while a question is open. An old one was about something else.
    async fn answers_question(&self, message: &Message, place: &Place, arrival: Arrival) -> Result<bool, StoreError> {
        if is_to_another(message) || !self.chat.config.is_admin(&self.station, &message.author.id) {
            return Ok(false);
        }
        let is_answered = |asked: &Asked| {
            let is_plain = Answer::parse(&message.text).is_some() || asked.choice(&message.text).is_some();
            is_plain && (arrival == Arrival::Live || asked.asked_at <= message.sent_at)
        };
        Ok(self.chat.store.open_questions(Some(&conversation_at(place))).await?.iter().any(is_answered))
    }

    /// `None` for someone who is not answered here.
    pub(crate) async fn person(&self, author: &Author, is_direct: bool) -> Result<Option<Person>, StoreError> {
        let id = self.person_id(author);
        Ok(match self.chat.config.admit(&self.station, author) {
            Admission::As(role) => Some(Person { id, role }),
            Admission::Stranger if !is_direct || self.chat.store.is_paired(&id).await? => {
                Some(Person { id, role: Role::Guest })
            }
            Admission::Stranger | Admission::No => None,
        })
    }

    fn person_id(&self, author: &Author) -> PersonId {
        PersonId::new(format!("{}:{}", self.station.name, author.id))
    }

    pub(crate) fn new_run(&self, origin: Origin, text: String, person: Person, place: &Place) -> NewRun {
        let (is_direct, id) = (origin.message.is_direct, origin.message.id.clone());
        let channel = self.station.place(&Address::channel(&origin.message.address.channel));
        let has_files = !origin.message.attachments.is_empty();
        let input = Input { origin: origin.stored(), has_files, ..Input::text(text) };
        let mut new = NewRun::message(conversation_at(place), person, input);
        (new.source_id, new.place) = (Some(id), Some(place.clone()));
        if !is_direct {
            // The narrowest, until the run has asked the platform who can read the channel.
            new.audience = Audience::Channel { id: channel.to_string(), group: None };
        }
        if delete::is_asked_for(&self.station, &new.input.text) {
            (new.kind, new.lane) = (delete::kind(), Lane::Control);
        }
        new
    }

    fn bot_may_go_on(&self, message: &Message) -> bool {
        if !message.author.is_bot {
            return true;
        }
        let mut all = lock(&self.bot_turns);
        let turns = all.entry(message.address.channel.clone()).or_default();
        *turns = turns.saturating_add(1);
        *turns <= MAX_BOT_TURNS
    }

    async fn offer_pairing(&self, message: &Message) -> Result<(), StoreError> {
        // A code only names a request for the operator to approve, so it need not be hard to guess.
        let code: String =
            (0..8).filter_map(|_| fastrand::choice(CODE_ALPHABET)).map(|byte| char::from(*byte)).collect();
        let (person, name) = (self.person_id(&message.author), banto_core::text::preview(&message.author.name, 40));
        if self.chat.store.invite(&person, &name, &code).await? {
            tracing::info!("{person} sent a DM, and `banto pair` can let them in");
            let how = notice!(
                "I don't know you yet. Ask my operator to run `banto pair {code}` within an hour, and then write again.",
                "はじめまして。1 時間以内に運用者に `banto pair {code}` を実行してもらってから、もう一度送ってください。",
            );
            self.say_aside(message, "pairing", &how);
        }
        Ok(())
    }

    /// Someone who floods is told why they are refused only once a minute.
    fn explain(&self, message: &Message, why: &Notice) {
        let (mut refused_at, now) = (lock(&self.refused_at), now_ms());
        refused_at.retain(|_, at| now - *at < REFUSAL_GAP_MS);
        if !message.author.is_bot && !refused_at.contains_key(&message.author.id) {
            refused_at.insert(message.author.id.clone(), now);
            self.say_aside(message, "refusal", why);
        }
    }

    /// For a message that made no run, and so has no outbox. It is tried once.
    fn say_aside(&self, message: &Message, topic: &str, notice: &Notice) {
        let (station, key) = (self.station.clone(), format!("{}/{topic}", message.id));
        let (to, text) = (station.platform.answer_at(message), notice.text(self.chat.lang).to_owned());
        let reply_to = (!message.is_direct).then(|| message.id.clone());
        self.tasks.spawn(async move {
            let outgoing = Outgoing { key: &key, text: &text, reply_to: reply_to.as_deref(), ..Outgoing::default() };
            if let Err(fault) = station.platform.post(&to, &outgoing).await {
                tracing::warn!("a notice to {} was not sent: {fault}", station.place(&to));
            }
        });
    }
}

pub(crate) fn conversation_at(place: &Place) -> ConversationId {
    ConversationId::new(place.as_str())
}

/// It replies to another person, or begins by mentioning one.
fn is_to_another(message: &Message) -> bool {
    message.text.starts_with("<@")
        || message
            .quoted
            .as_ref()
            .is_some_and(|quoted| !quoted.author.is_me && quoted.author.id != message.author.id && !message.is_forward)
}

/// `None` if there is nothing to answer, as with a sticker.
fn words_of(message: &Message) -> Option<String> {
    match message.text.trim() {
        "" if !message.attachments.is_empty() || message.quoted.is_some() || message.mentions_me => {
            Some("[No text.]".into())
        }
        "" => None,
        text => Some(text.into()),
    }
}
