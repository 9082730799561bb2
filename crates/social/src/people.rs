//! The authors whom a round meets: what is known of them, and remembering what they said.

use async_trait::async_trait;
use banto_core::text::{clip_middle, plain_name, preview};
use banto_core::{
    Audience, ConversationId, Engine, Halt, Host, Input, Lane, NewRun, Outcome, Person, Role, Run, RunKind,
};
use banto_store::StoreError;

use crate::provider::Post;
use crate::round::Round;
use crate::turn::POST_TOKENS;
use crate::{Account, Social};

const PROFILE_CHARS: usize = 400;

impl Social {
    /// Makes the author a person. False if the post names none.
    pub(crate) async fn meet_author(&self, account: &Account, post: &Post) -> Result<bool, StoreError> {
        if post.author_id.is_empty() {
            return Ok(false);
        }
        self.parts.store.introduce(&account.person(&post.author_id), &plain_name(&post.author_name)).await?;
        Ok(true)
    }
}

impl Round<'_> {
    /// The network is like one server with only open channels, and a private conversation like a closed channel there.
    pub fn audience_of(&self, private: Option<&Post>) -> Audience {
        let group = format!("sns:{}", self.account.name);
        match private {
            Some(post) => {
                Audience::Channel { id: self.account.person(&post.author_id).to_string(), group: Some(group) }
            }
            None => Audience::Group(group),
        }
    }

    fn author_of(&self, post: &Post) -> Person {
        Person { id: self.account.person(&post.author_id), role: Role::Guest }
    }

    pub async fn known_of(&self, post: &Post, audience: &Audience) -> Result<Option<String>, Halt> {
        let store = &self.social.parts.store;
        let reader = store.reader(&self.author_of(post), audience).await?;
        let facts = Vec::from_iter(store.profile(&reader, &reader.accounts).await?.into_iter().map(|fact| fact.text));
        Ok((!facts.is_empty()).then(|| preview(&facts.join(" "), PROFILE_CHARS)))
    }

    /// Makes the author a person, and their post something that they have said to banto.
    pub async fn hear(&self, notification: &str, post: &Post) -> Result<(), Halt> {
        if !self.social.meet_author(self.account, post).await? {
            return Ok(());
        }
        let (parts, author) = (&self.social.parts, self.author_of(post));
        let input = Input::text(parts.redactor.redact(clip_middle(&post.text, POST_TOKENS)));
        let heard = NewRun {
            kind: RunKind::heard(),
            source_id: Some(notification.into()),
            audience: self.audience_of(Some(post).filter(|post| !post.visibility.is_open())),
            lane: Lane::Background,
            ..NewRun::message(ConversationId::new(author.id.as_str()), author, input)
        };
        Ok(parts.store.enqueue(&heard).await?)
    }
}

/// For the runs that hold what someone has posted to banto. There is nothing to do, but memory takes them in as it does a chat.
pub struct Heard;

#[async_trait]
impl Engine for Heard {
    async fn run(&self, _: &Run, _: &dyn Host) -> Result<Outcome, Halt> {
        Ok(Outcome::saying(None))
    }
}
