//! Who makes a request, and which jobs they may see and change.

use banto_core::{Audience, Call, ConversationId, Person, Place};
use banto_store::JobWrite;

use crate::job::Job;
use crate::terms::Destination;

pub struct Asker {
    pub(crate) person: Person,
    pub(crate) audience: Audience,
    pub(crate) at: Destination,
    /// The same when the request is repeated after a crash.
    pub(crate) key: Option<String>,
    pub(crate) is_marked: bool,
    /// The job whose run is asking.
    pub(crate) job: Option<String>,
    /// An admin at the command line or the console, where any channel may be named.
    pub(crate) is_operator: bool,
}

impl Asker {
    pub fn operator() -> Self {
        Self::direct(Person::operator(), Destination::Place(Place::terminal(&ConversationId::terminal())))
    }

    /// Someone at the console, who reads what their jobs say in `conversation`.
    pub fn at_console(person: Person, conversation: ConversationId) -> Self {
        Self::direct(person, Destination::Conversation(conversation))
    }

    fn direct(person: Person, at: Destination) -> Self {
        let (audience, is_operator) = (Audience::Person(person.id.clone()), person.is_admin());
        Self { person, audience, at, key: None, is_marked: false, job: None, is_operator }
    }

    pub(crate) fn of(call: &Call) -> Self {
        Self {
            person: call.person.clone(),
            audience: call.audience.clone(),
            at: call
                .reads_at
                .clone()
                .map_or_else(|| Destination::Conversation(call.conversation.clone()), Destination::Place),
            key: Some(call.key.clone()),
            is_marked: call.marked,
            job: call.duty.as_ref().map(|duty| duty.job.clone()),
            is_operator: false,
        }
    }

    /// An admin has a say in all jobs, a member in their own, and a job in itself and those that it made.
    pub(crate) fn has_say_in(&self, job: &Job) -> bool {
        match &self.job {
            Some(own) => job.name == *own || job.terms.made_by.as_ref().is_some_and(|maker| maker.name == *own),
            None => self.person.is_admin() || job.terms.owner.id == self.person.id,
        }
    }

    /// Whether the job's text is from outside, or from someone else who is no admin.
    pub(crate) fn must_doubt(&self, Job { terms, .. }: &Job) -> bool {
        terms.untrusted || (!terms.owner.is_trusted() && terms.owner.id != self.person.id)
    }

    pub(crate) fn is_alone(&self) -> bool {
        matches!(self.audience, Audience::Person(_))
    }

    /// A job that ends itself still finishes what it is doing.
    pub(crate) fn call_off(&self, job: &Job) -> Option<JobWrite> {
        (self.job.as_ref() != Some(&job.name)).then(|| JobWrite::CallOff(job.name.clone()))
    }

    /// Whether all who will read the answer may read the job's text.
    pub(crate) fn may_read(&self, job: &Job) -> bool {
        match &self.audience {
            Audience::Person(_) => !job.is_private() || job.terms.owner.id == self.person.id || self.is_operator,
            _ => job.terms.to.as_ref() == Some(&self.at) || job.terms.audience == self.audience,
        }
    }
}
