//! Answers to a waiting run's question, from any surface.

use banto_core::{Answer, NewRun, Person, RunKind};
use banto_store::{Answered, Answering, StoreError};

use crate::{Admitted, Command, Runtime};

impl Runtime {
    /// No question is open to someone who is not an admin.
    pub async fn answer(
        &self,
        id: &str,
        text: &str,
        person: &Person,
        source_id: Option<&str>,
    ) -> Result<Answered, StoreError> {
        if !person.is_admin() {
            return Ok(Answered::NotOpen);
        }
        let text = &self.setup.redactor.redact(text);
        let answered =
            self.store().answer(&Answering { id, text, by: &person.id, source_id, owner: self.owner() }).await;
        self.wake.notify_one();
        answered
    }

    /// `None` unless the message answers the conversation's open question, or did when it was first sent.
    pub(crate) async fn take_as_answer(&self, message: &NewRun) -> Result<Option<Admitted>, StoreError> {
        let (conversation, source_id) = (&message.conversation, message.source_id.as_deref());
        let (text, person) = (&message.input.text, &message.person);
        // An answer is only words, so a message with a file takes the run's place.
        let has_files = message.input.has_files || !message.input.images.is_empty() || !message.input.files.is_empty();
        let is_words = message.kind == RunKind::chat() && Command::split(text).is_none() && !has_files;
        if !person.is_admin() || !(is_words || Answer::parse(text).is_some()) {
            return Ok(None);
        }
        // A message that is sent again was not written for the question that is open now.
        if let Some(source_id) = source_id {
            let earlier = self.store().answered_with(conversation, source_id).await?;
            if earlier.is_some() || self.store().has_source(conversation, source_id).await? {
                return Ok(earlier.map(Admitted::Repeat));
            }
        }
        let asked = self.store().open_questions(Some(conversation)).await?.pop();
        if let Some(asked) = asked.filter(|asked| message.input.sent_at.is_none_or(|sent_at| sent_at >= asked.asked_at))
            && let Answered::Taken(_) = self.answer(&asked.id, text, person, source_id).await?
        {
            return Ok(Some(Admitted::Answer(asked.run)));
        }
        // Another process may have been given the same message at the same time.
        let Some(source_id) = source_id else { return Ok(None) };
        Ok(self.store().answered_with(conversation, source_id).await?.map(Admitted::Repeat))
    }
}
